//! The von Mises law, on the turn from `μ − π` to `μ + π`.
//!
//! At the angle `θ` from `μ`, the log-density has fallen from its peak by `2κ sin²(θ/2)`. A tail is
//! integrated outward from its own point, relative to the density there, so it keeps its digits at
//! any `κ`. In `v = tan(w/4)` of the further angle `w`, the integrand needs no sines.

use std::f64::consts::{PI, TAU};

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::formulas::Formulas;
use super::normal::normal_distance;
use super::vector::*;

/// The first half of the 32 Gauss-Legendre nodes on [0, 1], with their weights.
const RULE: [(f64, f64); 16] = [
    (0.4758461671561308, 0.0482700442573639),
    (0.42776401920860174, 0.04781936003963743),
    (0.38035631887393145, 0.04692219954040228),
    (0.33406569885893617, 0.045586939347881945),
    (0.2893243619346823, 0.043826046502201906),
    (0.2465500455338853, 0.041655962113473374),
    (0.20614212137961885, 0.039096947893535156),
    (0.1684778665348924, 0.03617289705442425),
    (0.13390894062985517, 0.032911111388180925),
    (0.1027581020160288, 0.029342046739267772),
    (0.07531619313371501, 0.025499029631188087),
    (0.05183942211697394, 0.02141794901111334),
    (0.03254696203113015, 0.017136931456510716),
    (0.017618872206246784, 0.01269603265463103),
    (0.007194244227365833, 0.008137197365452835),
    (0.0013680690752592183, 0.003509305004735048),
];

/// A tail is integrated until the log-density has fallen by this much more.
const REACH: f64 = 38.0;

/// Enough to bisect the half turn.
const MOST_STEPS: usize = 60;

/// `2π − TAU`
const TAU_ERROR: f64 = 2.4492935982947064e-16;

/// The mass from `θ` to `π` over the density at `θ`, from the sine and cosine of `θ/2`.
#[simd]
#[inline(never)]
fn outward_mass<S: Simd>(kappa: V<S>, s: V<S>, c: V<S>) -> V<S> {
    let (sine, cosine, level) = (2.0 * s * c, (c - s) * (c + s), 0.5 * REACH / kappa);
    // At `u = tan(w/2)` the fall is `2κ u (sin θ + u cos θ) / (1 + u²)`.
    let u = 2.0 * level / (sine + (sine * sine + 4.0 * level * (cosine - level)).sqrt());
    let (reach, whole) = (u / (1.0 + (1.0 + u * u).sqrt()), c / (1.0 + s));
    let end = ((c * c).simd_gt(level) & reach.simd_lt(whole)).select(reach, whole);
    let mut sum = like(kappa, 0.0);
    for (node, weight) in RULE {
        for v in [end * node, end * (1.0 - node)] {
            let share = 1.0 / (1.0 + v * v);
            let (half_sine, half_cosine) = (2.0 * v * share, 2.0 * share - 1.0);
            let fall = 2.0 * kappa * half_sine * (sine * half_cosine + cosine * half_sine);
            sum += weight * share * exp(-fall);
        }
    }
    4.0 * end * sum
}

pub struct VonMises<S: Simd> {
    mu: V<S>,
    kappa: V<S>,
    /// One over the density at `μ`.
    total: V<S>,
    ln_total: V<S>,
}

impl<S: Simd> VonMises<S> {
    #[inline(always)]
    pub fn new(mu: V<S>, kappa: V<S>) -> Self {
        let total = 2.0 * outward_mass(kappa, like(mu, 0.0), like(mu, 1.0));
        Self { mu, kappa, total, ln_total: ln(total) }
    }

    /// The mass beyond `x` over the density there, and the fall of the log-density.
    #[inline(always)]
    fn beyond(&self, x: V<S>) -> (V<S>, V<S>) {
        let [low, high] = self.ends(x.token());
        let (s, c) = (sin(0.5 * (x - self.mu).abs()), sin(0.5 * (x - low).min(high - x)));
        (outward_mass(self.kappa, s, c), 2.0 * self.kappa * s * s)
    }

    /// The angle beyond which lies the share `q ≤ 1/2`, which is 0 for a far tail.
    #[simd]
    fn angle(&self, q: V<S>, log_q: V<S>) -> V<S> {
        // The density is least at the end, and the tail is under that of the uniform law.
        let mut least = (PI - exp(log_q + self.ln_total + 2.0 * self.kappa)).max(0.0);
        let mut most = PI * (1.0 - 2.0 * q);
        // `2√κ sin(θ/2)` is nearly normal.
        let s = normal_distance(q, log_q) / (2.0 * self.kappa.sqrt());
        let guess = 4.0 * PI * atan_pi(s / (1.0 + (1.0 - s * s).sqrt()));
        let mut angle = s.simd_lt(1.0).select(guess.max(least), least).min(most);
        let mut going = least.simd_lt(most);
        for _ in 0..MOST_STEPS {
            if going.all_false() {
                break;
            }
            let (s, c) = (sin(0.5 * angle), sin(0.5 * (PI - angle)));
            let mass = outward_mass(self.kappa, s, c);
            let miss = ln(mass / self.total) - 2.0 * self.kappa * s * s - log_q;
            let too_far = miss.simd_lt(0.0);
            (least, most) = (too_far.select(least, angle), too_far.select(angle, most));
            let step = step_to_root(miss, -1.0 / mass, 1.0 / mass - 2.0 * self.kappa * s * c);
            let next = angle + step;
            let settled = miss.abs().simd_lt(3e-6) | step.abs().simd_lt(4e-16 * angle);
            let usable = settled | (next.simd_gt(least) & next.simd_lt(most));
            angle = going.select(usable.select(next, 0.5 * (least + most)), angle);
            going &= !settled & most.simd_gt(least * (1.0 + 4e-16));
        }
        angle.min(PI)
    }
}

impl<S: Simd> Formulas<S> for VonMises<S> {
    #[simd]
    fn ends(&self, _: S) -> [V<S>; 2] {
        [self.mu - PI, self.mu + PI]
    }

    /// At any angle.
    #[simd]
    fn log_density(&self, x: V<S>) -> V<S> {
        let turns = ((x - self.mu) * (1.0 / TAU)).round_ties_even();
        let angle = turns.mul_add_precise(like(x, -TAU), x - self.mu) - turns * TAU_ERROR;
        let s = sin(0.5 * angle.abs().min(PI));
        -2.0 * self.kappa * s * s - self.ln_total
    }

    #[simd]
    fn tail(&self, x: V<S>, upper: bool) -> V<S> {
        let (mass, fall) = self.beyond(x);
        let beyond = put(x.simd_eq(self.mu), 0.5, mass / self.total * exp(-fall));
        either(upper, x.simd_gt(self.mu), x.simd_lt(self.mu)).select(beyond, 1.0 - beyond)
    }

    #[simd]
    fn quantile(&self, q: V<S>, upper: bool) -> V<S> {
        let smaller = q.min(1.0 - q);
        self.mu + self.angle(smaller, ln(smaller)).copysign(either(upper, 0.5 - q, q - 0.5))
    }

    #[simd]
    fn far_log_tail(&self, x: V<S>, _: bool) -> V<S> {
        let (mass, fall) = self.beyond(x);
        ln(mass / self.total) - fall
    }

    #[simd]
    fn far_quantile(&self, log_q: V<S>, upper: bool) -> V<S> {
        let angle = self.angle(like(log_q, 0.0), log_q);
        self.mu + either(upper, angle, -angle)
    }
}
