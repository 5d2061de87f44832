//! Batches of binomial and Poisson variates: the vector form of [`crate::random::counts`].

use fearless_simd::prelude::*;
use fearless_simd::{f64x8, i64x8, mask64x8};
use fearless_simd_macros::simd;

use super::batch::*;
use crate::random::counts::{CountLaw, EXPANSION_REACH, Expansion, NEGLIGIBLE, WIDE_VARIANCE};

/// Adding it to a whole number within ±2⁵¹ leaves that number in the low bits.
const ROUNDER: f64 = (3u64 << 51) as f64;

/// Below this mean a count is well within that range.
const LARGEST_VECTOR_MEAN: f64 = (1u64 << 50) as f64;

/// From this variance on, one error bound for all moderate `z` leaves few counts unsettled.
pub const VERY_WIDE_VARIANCE: f64 = 300.0;

#[inline(always)]
pub fn to_integers<S: Simd>(whole: f64x8<S>) -> i64x8<S> {
    ((whole + ROUNDER).to_bits() - ROUNDER.to_bits()).cast_signed()
}

/// The lesser of the chances of success and of failure, negated if it is that of failure. This
/// keeps the digits of both.
#[inline(always)]
pub fn signed_chance(success: f64, failure: f64) -> f64 {
    if success <= failure { success.abs() } else { -failure }
}

/// Binomial draws, for chances from [`signed_chance`].
#[simd]
#[inline(never)]
pub fn fill_binomial<S: Simd>(
    simd: S,
    source: &mut Source<S>,
    trials: &Batch<i64>,
    chances: &Batch,
    out: &mut [[i64; LANES]],
) {
    let (means, rarer) = (&mut { ZEROS }, &mut { ZEROS });
    for i in 0..out.len() {
        let p = load(simd, &chances[i]).abs();
        rarer[i] = *p;
        means[i] = *(i64x8::load_array_ref(simd, &trials[i]).to_float::<f64x8<S>>() * p);
    }
    fill_counts(simd, source, means, Some((trials, rarer)), out);
    for i in 0..out.len() {
        let n = i64x8::load_array_ref(simd, &trials[i]);
        // Rounding can carry a search one step past the end.
        let count = i64x8::load_array_ref(simd, &out[i]).min(n);
        out[i] = *load(simd, &chances[i]).is_sign_negative().select(n - count, count);
    }
}

/// Poisson draws; or binomial ones, given their trials and `p ≤ 1/2`.
#[simd]
#[inline(never)]
pub fn fill_counts<S: Simd>(
    simd: S,
    source: &mut Source<S>,
    means: &Batch,
    binomial: Option<(&Batch<i64>, &Batch)>,
    out: &mut [[i64; LANES]],
) {
    let len = out.len();
    let p = binomial.map_or(&ZEROS, |(_, p)| p);
    let common = match (common_value(simd, &means[..len]), binomial) {
        (Some(mean), None) => Some((mean, 0.0)),
        (Some(mean), Some(_)) => common_value(simd, &p[..len]).map(|p| (mean, p)),
        (None, _) => None,
    };
    let (mut narrow, mut any_wide) = (Marks::default(), false);
    for i in 0..if common.is_some() { 1 } else { len } {
        let wide = is_wide(load(simd, &means[i]), load(simd, &p[i]));
        narrow.0[i] = !wide.to_bitmask() as u8;
        any_wide |= wide.any_true();
    }
    if !any_wide {
        return fill_narrow(simd, source, means, binomial.map(|(_, p)| p), out);
    }

    let (normals, mut unsettled) = (&mut { ZEROS }, Marks::default());
    fill_normal(simd, source, &mut normals[..len]);
    let very_wide = |&(mean, p): &(f64, f64)| {
        mean * (1.0 - p) >= VERY_WIDE_VARIANCE && mean < LARGEST_VECTOR_MEAN
    };
    if let Some((mean, p)) = common.filter(very_wide) {
        expand_one_law(simd, mean, p, normals, out, &mut unsettled);
    } else {
        expand(simd, means, p, normals, out, &mut unsettled);
    }
    let (out, means, p) = (out.as_flattened_mut(), means.as_flattened(), p.as_flattened());
    unsettled.for_each(|place| {
        let most = binomial.map_or(i64::MAX, |(trials, _)| trials.as_flattened()[place]);
        let law = CountLaw { mean: means[place], p: p[place], most };
        out[place] = law.quantile_at_normal(normals.as_flattened()[place]);
    });

    // The narrow laws among wide ones are gathered, so that their search runs on full vectors.
    if narrow.0 != Marks::default().0 {
        let (their_means, their_p, mut count) = (&mut { ZEROS }, &mut { ZEROS }, 0usize);
        narrow.for_each(|place| {
            their_means.as_flattened_mut()[count] = means[place];
            their_p.as_flattened_mut()[count] = p[place];
            count += 1;
        });
        let (draws, their_p) = (&mut Batch::<i64>::default(), binomial.map(|_| &*their_p));
        fill_narrow(simd, source, their_means, their_p, &mut draws[..count.div_ceil(LANES)]);
        let mut draws = draws.as_flattened().iter();
        narrow.for_each(|place| out[place] = draws.next().copied().unwrap_or(0));
    }
}

/// Draws from narrow laws, which are Poisson if there is no `p`.
#[simd]
#[inline(never)]
fn fill_narrow<S: Simd>(
    simd: S,
    source: &mut Source<S>,
    means: &Batch,
    p: Option<&Batch>,
    out: &mut [[i64; LANES]],
) {
    // P(0) is e^(−mean), or (1 − p)ⁿ.
    let (len, masses, uniforms) =
        (out.len(), &mut [[1.0; LANES]; BATCH_LEN / LANES], &mut { ZEROS });
    if let Some(p) = p {
        hazard_per_probability(simd, p, &mut masses[..len]);
    }
    combine(&mut masses[..len], means, |hazard, mean| -hazard * mean);
    exp_in_place(simd, &mut masses[..len]);
    fill_uniform(simd, source, &mut uniforms[..len]);
    for i in 0..len {
        let (mean, p) = (load(simd, &means[i]), load(simd, &p.unwrap_or(&ZEROS)[i]));
        out[i] = *search_from_zero(mean, p, load(simd, &masses[i]), load(simd, &uniforms[i]));
    }
}

#[inline(always)]
fn is_wide<S: Simd>(mean: f64x8<S>, p: f64x8<S>) -> mask64x8<S> {
    (mean * (-p + 1.0)).simd_ge(WIDE_VARIANCE)
}

/// The wide laws' counts at the normal variates, with a mark on each that is unsettled.
#[inline(always)]
fn expand<S: Simd>(
    simd: S,
    means: &Batch,
    p: &Batch,
    normals: &Batch,
    out: &mut [[i64; LANES]],
    unsettled: &mut Marks,
) {
    for i in 0..out.len() {
        let (mean, p, z) = (load(simd, &means[i]), load(simd, &p[i]), load(simd, &normals[i]));
        let (sd, whole) = ((mean * (-p + 1.0)).sqrt(), mean.floor());
        let expansion = Expansion::new(p, sd, f64x8::splat(simd, 1.0) / sd);
        let (offset, error) = (expansion.at(z) + (mean - whole), expansion.error_at(z));
        let floor = (offset + error).floor();
        let sure = (offset - error).simd_ge(floor)
            & z.abs().simd_lt(sd * EXPANSION_REACH)
            & mean.simd_lt(LARGEST_VECTOR_MEAN);
        out[i] = *to_integers(whole + floor);
        unsettled.0[i] = (is_wide(mean, p) & !sure).to_bitmask() as u8;
    }
}

/// [`expand`] for a batch from one very wide law, whose coefficients are worked out once.
#[inline(always)]
fn expand_one_law<S: Simd>(
    simd: S,
    mean: f64,
    p: f64,
    normals: &Batch,
    out: &mut [[i64; LANES]],
    unsettled: &mut Marks,
) {
    const MODERATE_Z: f64 = 3.8;
    let (sd, whole) = (f64x8::splat(simd, (mean * (1.0 - p)).sqrt()), mean.floor());
    let expansion = Expansion::new(f64x8::splat(simd, p), sd, f64x8::splat(simd, 1.0) / sd);
    let error = expansion.error_at(f64x8::splat(simd, MODERATE_Z));
    let [c0, c1, c2, c3] = expansion.coefficients;
    let c0 = c0 + error + (mean - whole);
    for i in 0..out.len() {
        let z = load(simd, &normals[i]);
        let highest = c3.mul_add_precise(z, c2).mul_add_precise(z, c1).mul_add_precise(z, c0);
        let floor = highest.floor();
        let is_close = (highest - floor).simd_lt(error * 2.0) | z.abs().simd_gt(MODERATE_Z);
        out[i] = *(to_integers(floor) + whole as i64);
        if is_close.any_true() {
            unsettled.0[i] = is_close.to_bitmask() as u8;
        }
    }
}

/// The number of probabilities, from `mass = P(0)` on, that can be taken from `u`.
#[inline(always)]
fn search_from_zero<S: Simd>(
    mean: f64x8<S>,
    p: f64x8<S>,
    mut mass: f64x8<S>,
    mut u: f64x8<S>,
) -> i64x8<S> {
    const STEPS_PER_TEST: usize = 4;
    /// `1 / (k + 1)`, to well past where every narrow law is negligible.
    const RECIPROCALS: [f64; 96] = {
        let (mut reciprocals, mut k) = ([0.0; 96], 0);
        while k < reciprocals.len() {
            reciprocals[k] = 1.0 / (k + 1) as f64;
            k += 1;
        }
        reciprocals
    };
    // P(k + 1) / P(k) = gain / (k + 1) − loss
    let inverse_q = f64x8::splat(p.token(), 1.0) / (-p + 1.0);
    let (gain, loss) = ((mean + p) * inverse_q, p * inverse_q);
    let mut count = i64x8::splat(p.token(), 0);
    for reciprocals in RECIPROCALS.as_chunks::<STEPS_PER_TEST>().0 {
        for &reciprocal in reciprocals {
            u -= mass;
            count -= u.simd_gt(0.0).to_vector();
            mass *= gain * reciprocal - loss;
        }
        if (u.simd_gt(mass) & mass.simd_gt(NEGLIGIBLE)).all_false() {
            break;
        }
    }
    count
}
