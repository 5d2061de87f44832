//! The normal law on an interval.
//!
//! Differences of Φ vanish in a far tail and cancel on a narrow interval. So everything here is
//! measured from the mode, the point of the interval nearest the mean, and relative to the density
//! there. With the mode `a` sd from the mean, the density `t` sd further out is `exp(−t (a + t/2))`.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::formulas::Formulas;
use super::normal::{mills_ratio, normal_cdf, normal_quantile};
use super::vector::*;

const MOST_STEPS: usize = 40;

pub struct TruncatedNormal<S: Simd> {
    mean: V<S>,
    sd: V<S>,
    ends: [V<S>; 2],
    mode: V<S>,
    a: V<S>,
    /// The mass below the mode and that above it.
    halves: [V<S>; 2],
    ln_divisor: V<S>,
}

/// How far the log-density falls from `a` to `a + t`.
#[inline(always)]
fn fall<S: Simd>(a: V<S>, t: V<S>) -> V<S> {
    t * (a + 0.5 * t)
}

/// The integral of the relative density over offsets from `start` to `start + width`.
#[simd]
fn outward_mass<S: Simd>(a: V<S>, start: V<S>, width: V<S>) -> V<S> {
    let near = a + start;
    let drop = fall(near, width);
    let mut mass = mills_ratio(near) - exp(-drop) * mills_ratio(near + width);
    let narrow = drop.simd_lt(0.1);
    if narrow.any_true() {
        // The Taylor series of the density, whose terms obey Hermite's recurrence.
        let (mut before, mut term, mut sum) = (like(a, 0.0), like(a, 1.0), like(a, 1.0));
        for n in 1..18 {
            let n = f64::from(n);
            (before, term) = (term, (near * term + width * before) * width * (-1.0 / n));
            sum += term * (1.0 / (n + 1.0));
        }
        mass = narrow.select(width * sum, mass);
    }
    mass * exp(-fall(a, start))
}

impl<S: Simd> TruncatedNormal<S> {
    #[simd]
    pub fn new(mean: V<S>, sd: V<S>, low: V<S>, high: V<S>) -> Self {
        let mode = mean.max(low).min(high);
        let (a, zero) = ((mode - mean).abs() / sd, like(mean, 0.0));
        let halves =
            [outward_mass(a, zero, (mode - low) / sd), outward_mass(a, zero, (high - mode) / sd)];
        let ln_divisor = ln(halves[0] + halves[1]) + ln(sd);
        Self { mean, sd, ends: [low, high], mode, a, halves, ln_divisor }
    }

    #[simd]
    fn tail_on(&self, x: V<S>, upper: Mask<S>) -> V<S> {
        let ([low, high], [below, above]) = (self.ends, self.halves);
        let offset = ((x - self.mode).abs() / self.sd).min(1e150);
        let holds_mode = upper ^ x.simd_gt(self.mode);
        let to_end = upper.select(high - x, x - low) / self.sd;
        let start = put(holds_mode, 0.0, offset);
        let part = outward_mass(self.a, start, holds_mode.select(offset, to_end));
        let half = put(!holds_mode, 0.0, upper.select(above, below));
        ((part + half) / (below + above)).min(1.0)
    }

    /// A point with about the share `q ≤ 1/2` between it and the end `start`.
    #[inline(always)]
    fn guess(&self, q: V<S>, start: V<S>, other: V<S>) -> V<S> {
        let (z_start, z_other) = ((start - self.mean) / self.sd, (other - self.mean) / self.sd);
        // Φ(z) is (1 − q) Φ(start) + q Φ(other), and likewise 1 − Φ(z). The smaller has the digits.
        let below = (1.0 - q) * normal_cdf(z_start) + q * normal_cdf(z_other);
        let above = (1.0 - q) * normal_cdf(-z_start) + q * normal_cdf(-z_other);
        let z = normal_quantile(below.min(above).max(f64::MIN_POSITIVE)).copysign(below - above);
        let mut x = self.mean + self.sd * z;
        let far = self.a.simd_gt(5.0);
        if far.any_true() {
            // The fall from the mode is nearly an exponential variate.
            let whole = fall(self.a, (other - start).abs() / self.sd);
            let inside = -q * exp_m1(-whole);
            let drop = -start.simd_eq(self.mode).select(ln_1p(-inside), ln(exp(-whole) + inside));
            let t = 2.0 * drop / (self.a + (self.a * self.a + 2.0 * drop).sqrt());
            x = far.select(self.mode + (self.sd * t).copysign(self.mode - self.mean), x);
        }
        // Close to the end, where those lose their digits, the density is nearly level.
        let width = q * exp(-self.log_density(start));
        let level = (width / self.sd * (z_start.abs() + 1.0)).simd_lt(1e-3);
        level.select(start + width.copysign(other - start), x)
    }
}

impl<S: Simd> Formulas<S> for TruncatedNormal<S> {
    #[simd]
    fn ends(&self, _: S) -> [V<S>; 2] {
        self.ends
    }

    #[simd]
    fn log_density(&self, x: V<S>) -> V<S> {
        -fall(self.a, (x - self.mode).abs() / self.sd) - self.ln_divisor
    }

    #[simd]
    fn tail(&self, x: V<S>, upper: bool) -> V<S> {
        self.tail_on(x, Mask::splat(x.token(), upper))
    }

    #[simd]
    fn quantile(&self, q: V<S>, upper: bool) -> V<S> {
        let (upper, q) = (Mask::splat(q.token(), upper) ^ q.simd_gt(0.5), q.min(1.0 - q));
        let [low, high] = self.ends;
        let mut x = self.guess(q, upper.select(high, low), upper.select(low, high));
        x = x.max_precise(low).min(high);
        let mut going = Mask::splat(q.token(), true);
        for _ in 0..MOST_STEPS {
            let tail = self.tail_on(x, upper);
            let density = exp(self.log_density(x) + ln(self.sd));
            let (miss, slope) = (ln(tail / q), upper.select(-density, density) / tail);
            let next = x + self.sd * step_to_root(miss, slope, (self.mean - x) / self.sd - slope);
            let next = next.simd_le(low).select(0.5 * (x + low), next);
            let next = next.simd_ge(high).select(0.5 * (x + high), next);
            going &= next.is_finite() & next.simd_ne(x);
            x = going.select(next, x);
            going &= miss.abs().simd_gt(3e-6);
            if going.all_false() {
                break;
            }
        }
        x
    }
}
