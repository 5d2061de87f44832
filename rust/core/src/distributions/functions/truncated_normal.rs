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

/// The integral of the density from `near` to `near + width`, over the density at `near`.
#[simd]
fn outward_mass<S: Simd>(near: V<S>, width: V<S>) -> V<S> {
    let drop = fall(near, width);
    let mut mass = mills_ratio(near) - exp(-drop) * mills_ratio(near + width);
    let narrow = drop.simd_lt(0.1);
    if narrow.any_true() {
        // The Taylor series of the density, whose terms obey Hermite's recurrence.
        let (mut before, mut term, mut sum) = (like(near, 0.0), like(near, 1.0), like(near, 1.0));
        for n in 1..18 {
            let n = f64::from(n);
            (before, term) = (term, (near * term + width * before) * width * (-1.0 / n));
            sum += term * (1.0 / (n + 1.0));
        }
        mass = narrow.select(width * sum, mass);
    }
    mass
}

impl<S: Simd> TruncatedNormal<S> {
    #[simd]
    pub fn new(mean: V<S>, sd: V<S>, low: V<S>, high: V<S>) -> Self {
        let mode = mean.max(low).min(high);
        let a = (mode - mean).abs() / sd;
        let halves = [outward_mass(a, (mode - low) / sd), outward_mass(a, (high - mode) / sd)];
        let ln_divisor = ln(halves[0] + halves[1]) + ln(sd);
        Self { mean, sd, ends: [low, high], mode, a, halves, ln_divisor }
    }

    /// The relative mass of a tail, as a mass and a fall that multiplies it by `exp(−fall)`.
    #[simd]
    fn tail_parts(&self, x: V<S>, upper: Mask<S>) -> (V<S>, V<S>) {
        let ([low, high], [below, above]) = (self.ends, self.halves);
        let offset = ((x - self.mode).abs() / self.sd).min(1e160);
        let holds_mode = upper ^ x.simd_gt(self.mode);
        let to_end = upper.select(high - x, x - low) / self.sd;
        let start = put(holds_mode, 0.0, offset);
        let part = outward_mass(self.a + start, holds_mode.select(offset, to_end));
        (part + put(!holds_mode, 0.0, upper.select(above, below)), fall(self.a, start))
    }

    #[inline(always)]
    fn total(&self) -> V<S> {
        self.halves[0] + self.halves[1]
    }

    #[inline(always)]
    fn tail_on(&self, x: V<S>, upper: Mask<S>) -> V<S> {
        let (mass, drop) = self.tail_parts(x, upper);
        (mass * exp(-drop) / self.total()).min(1.0)
    }

    /// The point at which the log-density has fallen by `drop`, on the side that `toward` has.
    #[inline(always)]
    fn after_fall(&self, drop: V<S>, toward: V<S>) -> V<S> {
        let t = 2.0 * drop / (self.a + (self.a * self.a + 2.0 * drop).sqrt());
        self.mode + (self.sd * t).copysign(toward)
    }

    /// Close to the end `start`, where a guess loses its digits, the density is nearly level, and
    /// the quantile is `width` from that end.
    #[inline(always)]
    fn or_level(&self, guess: V<S>, width: V<S>, start: V<S>, other: V<S>) -> V<S> {
        let steepness = ((start - self.mean) / self.sd).abs() + 1.0;
        let level = (width / self.sd * steepness).simd_lt(1e-3);
        level.select(start + width.copysign(other - start), guess)
    }

    /// Improves a guess at a quantile. `compare` gives the logarithm of a point's tail over the
    /// level, and the density over the tail in standard units.
    #[inline(always)]
    fn refine(&self, guess: V<S>, upper: Mask<S>, compare: impl Fn(V<S>) -> (V<S>, V<S>)) -> V<S> {
        let [low, high] = self.ends;
        let mut x = guess.max_precise(low).min(high);
        let mut going = Mask::splat(x.token(), true);
        for _ in 0..MOST_STEPS {
            let (miss, hazard) = compare(x);
            let slope = upper.select(-hazard, hazard);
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
            x = far.select(self.after_fall(drop, self.mode - self.mean), x);
        }
        self.or_level(x, q * exp(-self.log_density(start)), start, other)
    }

    /// The same for a far tail. The normal's own tails, beyond the point and beyond `start`, are
    /// each about their density over `z`, and differ by the mass that is wanted.
    #[inline(always)]
    fn far_guess(&self, log_q: V<S>, start: V<S>, other: V<S>) -> V<S> {
        let z = self.a + (-log_q).sqrt();
        let wanted = -log_q - ln(self.total() * z);
        let beyond = fall(self.a, (start - self.mode).abs() / self.sd);
        let drop = wanted.min(beyond) - ln_1p(exp(-(wanted - beyond).abs()));
        let width = exp(log_q - self.log_density(start));
        self.or_level(self.after_fall(drop, start - other), width, start, other)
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
        let guess = self.guess(q, upper.select(high, low), upper.select(low, high));
        self.refine(
            guess,
            upper,
            #[inline(always)]
            |x| {
                let tail = self.tail_on(x, upper);
                (ln(tail / q), exp(self.log_density(x) + ln(self.sd)) / tail)
            },
        )
    }

    #[simd]
    fn far_log_tail(&self, x: V<S>, upper: bool) -> V<S> {
        let (mass, drop) = self.tail_parts(x, Mask::splat(x.token(), upper));
        ln_quotient(mass, self.total()) - drop
    }

    #[simd]
    fn far_quantile(&self, log_q: V<S>, upper: bool) -> V<S> {
        let guess =
            self.far_guess(log_q, self.ends[usize::from(upper)], self.ends[usize::from(!upper)]);
        let upper = Mask::splat(log_q.token(), upper);
        self.refine(
            guess,
            upper,
            #[inline(always)]
            |x| {
                // So small a tail has the density of its inner end, or of the mode next to it.
                let (mass, drop) = self.tail_parts(x, upper);
                (ln_quotient(mass, self.total()) - drop - log_q, 1.0 / mass)
            },
        )
    }
}
