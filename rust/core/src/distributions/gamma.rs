//! Batches of gamma variates: the vector form of [`Generator::gamma`](crate::random::Generator).
//!
//! One pass makes a trial for each and accepts nearly all by the bound. The few others are gathered
//! into vectors for the exact test, and tried again until they pass.

use fearless_simd::prelude::*;
use fearless_simd::{f64x8, mask64x8};
use fearless_simd_macros::simd;

use super::batch::*;

/// Gamma variates with scale 1.
#[inline(always)]
pub fn fill_gamma<S: Simd>(source: &mut Source<S>, shape: &Batch, out: &mut [[f64; LANES]]) {
    let boost = &mut { ZEROS };
    if fill_gamma_parts(source.simd, source, shape, out, boost) {
        scale_by_exp(source.simd, out, boost);
    }
}

/// Gamma variates as `out × exp(boost)`, since those of a tiny shape underflow while their ratios
/// do not. Returns false, and leaves `boost` alone, if no shape is below 1. Shape 0 gives 0.
#[simd]
#[inline(never)]
pub fn fill_gamma_parts<S: Simd>(
    simd: S,
    source: &mut Source<S>,
    shape: &Batch,
    out: &mut [[f64; LANES]],
    boost: &mut Batch,
) -> bool {
    let (len, t, u) = (out.len(), &mut { ZEROS }, &mut { ZEROS });
    fill_normal(simd, source, &mut t[..len]);
    fill_uniform(simd, source, &mut u[..len]);
    let mut unsettled = Marks::default();
    // In the first of these loops, what depends on the shape alone is worked out once.
    let boosted = if let Some(shape) = common_value(simd, &shape[..len]) {
        for i in 0..len {
            unsettled.0[i] = first_trial(f64x8::splat(simd, shape), &mut t[i], &u[i], &mut out[i]);
        }
        shape < 1.0
    } else {
        for i in 0..len {
            unsettled.0[i] = first_trial(load(simd, &shape[i]), &mut t[i], &u[i], &mut out[i]);
        }
        shape[..len].as_flattened().iter().fold(false, |any, &shape| any | (shape < 1.0))
    };
    let (mut places, mut count) = ([0; BATCH_LEN], 0);
    unsettled.for_each(|place| {
        places[count] = place as u8;
        count += 1;
    });
    for places in places[..count].chunks(LANES) {
        settle(source, places, [shape, t, u], out.as_flattened_mut());
    }

    if boosted {
        fill_exponential(simd, source, &mut boost[..len]);
        combine(&mut boost[..len], shape, |e, shape| {
            let boost = if shape < 1.0 { -e / shape } else { 0.0 };
            if shape > 0.0 { boost } else { f64::NEG_INFINITY }
        });
    }
    boosted
}

/// Turns the normals `z` into `t`, and returns a bit for each trial that the bound leaves open.
#[inline(always)]
fn first_trial<S: Simd>(
    shape: f64x8<S>,
    z: &mut [f64; LANES],
    u: &[f64; LANES],
    out: &mut [f64; LANES],
) -> u8 {
    let (simd, d) = (shape.token(), offset_shape(shape));
    let t = load(simd, z) * step(d);
    let (root, bound) = (t + 1.0, d * 0.75 * ((t * t) * (t * t)));
    (*z, *out) = (*t, *(d * root * (root * root)));
    ((-load(simd, u) + 1.0) * root.min(1.0)).simd_le(bound).to_bitmask() as u8
}

/// `d`
#[inline(always)]
fn offset_shape<S: Simd>(shape: f64x8<S>) -> f64x8<S> {
    shape.simd_lt(1.0).select(shape + 2.0 / 3.0, shape - 1.0 / 3.0)
}

/// `t / z`
#[inline(always)]
fn step<S: Simd>(d: f64x8<S>) -> f64x8<S> {
    f64x8::splat(d.token(), 1.0 / 3.0) / d.sqrt()
}

/// Completes the draws at up to eight places, from their shapes and first trials `(t, u)`.
#[inline(always)]
fn settle<S: Simd>(source: &mut Source<S>, places: &[u8], batches: [&Batch; 3], out: &mut [f64]) {
    const { assert!(BATCH_LEN <= 1 << u8::BITS) };
    let simd = source.simd;
    let mut gathered = [f64x8::splat(simd, 0.0); 3];
    for (vector, batch) in gathered.iter_mut().zip(batches) {
        for lane in 0..LANES {
            vector[lane] = batch.as_flattened()[usize::from(places[lane.min(places.len() - 1)])];
        }
    }
    let [shape, mut t, mut u] = gathered;
    let d = offset_shape(shape);
    let mut rejected = mask64x8::from_bitmask(simd, (1 << places.len()) - 1);
    loop {
        let root = t + 1.0;
        let mut logs = [*root.max(f64::MIN_POSITIVE), *u];
        ln_in_place(simd, &mut logs);
        // The `t` that the rounded root stands for.
        let exact = root - 1.0;
        let remainder = exact * (exact * (exact * (1.0 / 3.0) - 0.5) + 1.0) - load(simd, &logs[0]);
        rejected &= root.simd_le(0.0) | load(simd, &logs[1]).simd_gt(d * remainder * -3.0);
        if rejected.all_false() {
            let x = d * root * (root * root);
            places.iter().zip(*x).for_each(|(&place, x)| out[usize::from(place)] = x);
            return;
        }
        t = rejected.select(source.lanes.normal() * step(d), t);
        u = source.lanes.uniform();
    }
}
