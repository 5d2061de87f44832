//! Von Mises angles, by Best and Fisher's rejection from a wrapped Cauchy law.
//!
//! A trial proposes `tan(θ/2) = γ C` for a Cauchy variate `C`, and is accepted with probability
//! `c e^(1 − c)`, where `c = c₀ + 2κ sin²(θ/2)`. At least 65% are. Only the accepted tangents are
//! turned into angles, and a small angle keeps its digits.

use std::f64::consts::TAU;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::batch::*;
use super::functions::vector::{Mask, V, atan_pi, tan_pi};
use crate::random::LaneGenerator;
use crate::simd::elementary::exp_flushed;

/// Angles in [−π, π], about 0.
#[simd]
#[inline(never)]
pub fn fill_von_mises<S: Simd>(
    simd: S,
    source: &mut Source<S>,
    kappa: &Batch,
    out: &mut [[f64; LANES]],
) {
    let (least, width) = (&mut { ZEROS }, &mut { ZEROS });
    let is_one_law = common_value(simd, &kappa[..out.len()]).is_some();
    let (mut lanes, mut rejected) = (source.lanes.clone(), Marks::default());
    for i in 0..out.len() {
        (least[i], width[i]) = if is_one_law && i > 0 {
            (least[0], width[0])
        } else {
            let (least, width) = envelope(load(simd, &kappa[i]));
            (*least, *width)
        };
        let law = [load(simd, &kappa[i]), load(simd, &least[i]), load(simd, &width[i])];
        let (tangents, failed) = trial(&mut lanes, law);
        (out[i], rejected.0[i]) = (*tangents, failed.to_bitmask() as u8);
    }
    draw_until_accepted(
        &rejected,
        out.as_flattened_mut(),
        #[inline(always)]
        |places| {
            let law = [
                gather(simd, kappa, places),
                gather(simd, least, places),
                gather(simd, width, places),
            ];
            trial(&mut lanes, law)
        },
    );
    source.lanes = lanes;
    for x in out {
        let tangent = load(simd, x);
        let turns = atan_pi(tangent.abs().min(1.0 / tangent.abs()));
        *x = *(TAU * tangent.abs().simd_gt(1.0).select(0.5 - turns, turns)).copysign(tangent);
    }
}

/// The `c₀` and `γ` that reject the fewest trials.
#[inline(always)]
fn envelope<S: Simd>(kappa: V<S>) -> (V<S>, V<S>) {
    let least = 0.5 + 0.25 / ((0.25 + kappa * kappa).sqrt() + kappa);
    (least, (least / (least + 2.0 * kappa)).sqrt())
}

/// Proposals of `tan(θ/2)`, and those that are rejected.
#[inline(always)]
fn trial<S: Simd>(
    lanes: &mut LaneGenerator<S>,
    [kappa, least, width]: [V<S>; 3],
) -> (V<S>, Mask<S>) {
    // `C` is the tangent of twice this angle.
    let (sine, cosine) = tan_pi(0.5 * lanes.uniform() - 0.25);
    let tangent = 2.0 * width * sine * cosine / ((cosine - sine) * (cosine + sine));
    let c = least + 2.0 * kappa * (tangent * tangent / (1.0 + tangent * tangent));
    (tangent, lanes.uniform().simd_gt(c * exp_flushed(1.0 - c)))
}
