//! Gamma variates, by Marsaglia and Tsang's method.
//!
//! For a shape of at least 1, let `d = shape − 1/3` and `t = z / √(9d)` with `z` normal. Then
//! `d (1 + t)³` is accepted with probability `exp(−3d R(t))`, where
//! `R(t) = t − t²/2 + t³/3 − ln(1 + t)`. As `R(t) ≤ t⁴ / (4 min(1, 1 + t))`, and only just, the
//! logarithms are needed for little more than the rejected trials.

use fearless_simd::f64x8;
use fearless_simd::prelude::*;

use super::{Generator, LaneGenerator};

/// Whether the bound on `R` already accepts the trial, for a uniform `u`.
#[inline(always)]
fn surely_accepted(d: f64, t: f64, u: f64) -> bool {
    (1.0 - u) * (1.0 + t).min(1.0) > 0.75 * d * (t * t) * (t * t)
}

/// Completes a draw whose first trial is `(t, u)`. Returns the accepted `t`.
#[inline]
fn settle(generator: &mut Generator, d: f64, mut t: f64, mut u: f64) -> f64 {
    loop {
        let remainder = || t * (1.0 + t * (t / 3.0 - 0.5)) - libm::log1p(t);
        let rejected =
            !surely_accepted(d, t, u) && (t <= -1.0 || libm::log(u) > -3.0 * (d * remainder()));
        if !rejected {
            return t;
        }
        (t, u) = (generator.normal() / (3.0 * d.sqrt()), generator.uniform());
    }
}

impl Generator {
    /// Gamma with a positive, finite `shape` and scale 1.
    pub fn gamma(&mut self, shape: f64) -> f64 {
        if shape < 1.0 {
            // Γ(a) is Γ(a + 1) U^(1/a).
            return self.gamma(shape.max(0.0) + 1.0) * libm::exp(-self.exponential() / shape);
        }
        let d = shape - 1.0 / 3.0;
        let (t, u) = (self.normal() / (3.0 * d.sqrt()), self.uniform());
        let root = 1.0 + settle(self, d, t, u);
        d * root * (root * root)
    }
}

impl<S: Simd> LaneGenerator<S> {
    /// Gamma with scale 1 and a finite `shape` of at least 1. The few lanes whose first trial
    /// fails go on with `spare`.
    #[inline(always)]
    pub fn gamma(&mut self, shape: f64x8<S>, spare: &mut Generator) -> f64x8<S> {
        let d = shape - 1.0 / 3.0;
        let mut t = self.normal() * (f64x8::splat(d.token(), 1.0 / 3.0) / d.sqrt());
        let u = self.uniform();
        // `surely_accepted`, in each lane.
        let sure = ((-u + 1.0) * (t + 1.0).min(1.0)).simd_gt(d * 0.75 * (t * t) * (t * t));
        if !sure.all_true() {
            t = settle_lanes(spare, !sure.to_bitmask() as u8, *d, *t, *u).simd_into(d.token());
        }
        let root = t + 1.0;
        d * root * (root * root)
    }
}

#[cold]
#[inline(never)]
fn settle_lanes(
    spare: &mut Generator,
    mut unsettled: u8,
    d: [f64; 8],
    mut t: [f64; 8],
    u: [f64; 8],
) -> [f64; 8] {
    while unsettled != 0 {
        let lane = unsettled.trailing_zeros() as usize;
        t[lane] = settle(spare, d[lane], t[lane], u[lane]);
        unsettled &= unsettled - 1;
    }
    t
}
