//! The laws on the counts.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::closed_form::{exponential_quantile, exponential_tail};
use super::formulas::Formulas;
use super::normal::normal_quantile;
use super::shapes::Shapes;
use super::vector::*;
use crate::random::counts::{EXPANSION_REACH, Expansion, WIDE_VARIANCE};

/// This count stands in for larger ones, which could overflow.
const LARGEST_SHAPE: f64 = 1e307;

/// Probabilities of trials whose chance has few binary digits are whole multiples of a power of two.
/// Rounding to that restores the exact ties, such as a fair coin's, that decide quantiles.
#[simd]
fn snap<S: Simd>(probability: V<S>, p: V<S>, trials: V<S>) -> V<S> {
    const MOST_DIGITS: u32 = 6;
    let short =
        (p * f64::from(1 << MOST_DIGITS)).fract().simd_eq(0.0) & trials.fract().simd_eq(0.0);
    if short.all_false() {
        return probability;
    }
    let mut bits = like(p, 0.0);
    for digit in 0..MOST_DIGITS {
        bits += put((p * f64::from(1 << digit)).fract().simd_eq(0.0), 0.0, trials);
    }
    let grains = V::from_bits((bits + (1023 + (1u64 << 52)) as f64).to_bits() << 52);
    let rounded = (probability * grains).round_ties_even() / grains;
    (short & bits.simd_lt(1000.0)).select(rounded, probability)
}

/// The least count of each `wanted` lane at which the tail reaches `q`, just as `tail` computes it.
#[inline(always)]
pub fn search<S: Simd>(
    wanted: Mask<S>,
    law: &dyn Formulas<S>,
    q: V<S>,
    upper: bool,
    k: V<S>,
) -> V<S> {
    search_tail(wanted, law, &|k| law.tail(k, upper), q, upper, k)
}

/// The same for the logarithm of the tail, in every lane.
#[inline(always)]
pub fn search_log<S: Simd>(law: &dyn Formulas<S>, log_q: V<S>, upper: bool, k: V<S>) -> V<S> {
    search_tail(Mask::splat(k.token(), true), law, &|k| law.log_tail(k, upper), log_q, upper, k)
}

/// Steps from the guess `k` double until they cross the level, and then halve.
#[simd]
#[inline(never)]
fn search_tail<S: Simd>(
    wanted: Mask<S>,
    law: &dyn Formulas<S>,
    tail_at: &dyn Fn(V<S>) -> V<S>,
    q: V<S>,
    upper: bool,
    k: V<S>,
) -> V<S> {
    let [low, high] = law.ends(q.token());
    let (mut below, mut above) = (low - 1.0, high.min(f64::MAX));
    let mut probe = wanted.select(k.floor(), low).max_precise(low).min(above);
    let (mut step, mut going) = ((probe * f64::EPSILON).floor().max(1.0), wanted);
    while going.any_true() {
        let tail = tail_at(probe);
        let reached = either(upper, tail.simd_le(q), tail.simd_ge(q)) | probe.simd_ge(high);
        above = (going & reached).select(probe, above);
        below = (going & !reached).select(probe, below);
        let middle = (0.5 * below + 0.5 * above).floor();
        let next = reached.select((above - step).max(middle), (below + step).min(middle));
        going &= below.simd_lt(next) & next.simd_lt(above);
        (probe, step) = (going.select(next, probe), 2.0 * step);
    }
    wanted.select(above, k)
}

/// The quantile of a law with `P(k + 1) / P(k) = (mean − pk) / ((1 − p)(k + 1))`: binomial for
/// `0 < p ≤ 1/2`, Poisson for `p = 0`, negative binomial for `p < 0`. Where `mirrored`, those are the
/// mean and `p` of the distance from the upper end.
#[simd]
fn recurrent_quantile<S: Simd>(
    mirrored: Mask<S>,
    law: &dyn Formulas<S>,
    [mean, p]: [V<S>; 2],
    q: V<S>,
    upper: bool,
) -> V<S> {
    let (from_above, z) = (mirrored ^ Mask::splat(q.token(), upper), normal_quantile(q));
    let (u, z) = (from_above.select(1.0 - q, q), from_above.select(-z, z));
    let first_mass = exp(-mean * ln_1p_over(-p));
    let mut k = u;
    for lane in 0..8 {
        k[lane] = screen(mean[lane], p[lane], first_mass[lane], u[lane], z[lane]);
    }
    // By Cornish and Fisher's expansion.
    let guess = mean + (mean * (1.0 - p)).sqrt() * z + (1.0 - 2.0 * p) * (z * z - 1.0) / 6.0 + 0.5;
    let start = k.is_nan().select(guess.floor(), k);
    let start = mirrored.select(law.ends(q.token())[1] - start, start);
    // From 2⁵³ on, that difference is rounded, perhaps across the step.
    search(k.is_nan() | start.simd_ge((1u64 << 53) as f64), law, q, upper, start)
}

/// Such a quantile at `u = Φ(z)`. It is NaN where it is not quickly found, or lies so near a step
/// that rounding could matter.
#[inline(never)]
fn screen(mean: f64, p: f64, mut mass: f64, mut u: f64, z: f64) -> f64 {
    const MARGIN: f64 = 1e-11;
    const MOST_STEPS: f64 = 300.0;
    let (q, sd) = (1.0 - p, (mean * (1.0 - p)).sqrt());
    if p >= 0.0 && sd * sd >= WIDE_VARIANCE {
        let expansion = Expansion::new(p, sd, 1.0 / sd);
        let (offset, error) = (expansion.at(z), expansion.error_at(z) + 1e-8 * sd + 1e-15 * mean);
        let count = (mean + offset + error) as i64 as f64;
        let sure = mean + offset - error > count && z.abs() < (EXPANSION_REACH * sd).min(5.0);
        return if sure { count } else { f64::NAN };
    }
    let mut k = 0.0;
    while k < MOST_STEPS && mean < MOST_STEPS && mass.is_normal() {
        if u < mass {
            return if u > MARGIN && u < mass - MARGIN { k } else { f64::NAN };
        }
        u -= mass;
        mass *= (mean - p * k) / (q * (k + 1.0));
        k += 1.0;
    }
    f64::NAN
}

/// The trials and the chance of success.
pub struct Binomial<S: Simd>(pub V<S>, pub V<S>);

impl<S: Simd> Formulas<S> for Binomial<S> {
    #[simd]
    fn ends(&self, _: S) -> [V<S>; 2] {
        [self.0 * self.1.floor(), self.0 * self.1.ceil()]
    }

    #[simd]
    fn density(&self, k: V<S>) -> V<S> {
        snap(exp(self.log_density(k)), self.1, self.0)
    }

    #[simd]
    fn log_density(&self, k: V<S>) -> V<S> {
        let Self(n, p) = *self;
        let shapes = Shapes::beta(k, n - k);
        let (log, none, all) =
            (shapes.ln_front(p) - ln(shapes.variance), k.simd_eq(0.0), k.simd_eq(n));
        if (none | all).all_false() {
            return log;
        }
        none.select(put(all, 0.0, n * ln_1p(-p)), all.select(n * ln(p), log))
    }

    #[simd]
    fn tail(&self, k: V<S>, upper: bool) -> V<S> {
        let Self(n, p) = *self;
        let tail = snap(Shapes::beta(k + 1.0, (n - k).max(1.0)).tail(p, !upper).value(), p, n);
        n.simd_eq(1.0).select(either(upper, p, 1.0 - p), tail)
    }

    #[simd]
    fn quantile(&self, q: V<S>, upper: bool) -> V<S> {
        let rarer = self.1.min(1.0 - self.1);
        recurrent_quantile(self.1.simd_gt(0.5), self, [self.0 * rarer, rarer], q, upper)
    }

    #[simd]
    fn far_log_tail(&self, k: V<S>, upper: bool) -> V<S> {
        Shapes::beta(k + 1.0, (self.0 - k).max(1.0)).tail(self.1, !upper).ln()
    }
}

pub struct Bernoulli<S: Simd>(pub V<S>);

impl<S: Simd> Formulas<S> for Bernoulli<S> {
    #[simd]
    fn ends(&self, _: S) -> [V<S>; 2] {
        [self.0.floor(), self.0.ceil()]
    }

    #[simd]
    fn density(&self, k: V<S>) -> V<S> {
        k.simd_eq(1.0).select(self.0, 1.0 - self.0)
    }

    #[simd]
    fn log_density(&self, k: V<S>) -> V<S> {
        k.simd_eq(1.0).select(ln(self.0), ln_1p(-self.0))
    }

    #[simd]
    fn tail(&self, _: V<S>, upper: bool) -> V<S> {
        either(upper, self.0, 1.0 - self.0)
    }

    #[simd]
    fn quantile(&self, q: V<S>, upper: bool) -> V<S> {
        put(either(upper, self.0.simd_gt(q), (1.0 - self.0).simd_lt(q)), 1.0, like(q, 0.0))
    }

    #[simd]
    fn far_log_tail(&self, k: V<S>, upper: bool) -> V<S> {
        ln(self.tail(k, upper))
    }
}

pub struct Poisson<S: Simd>(pub V<S>);

impl<S: Simd> Formulas<S> for Poisson<S> {
    #[simd]
    fn ends(&self, simd: S) -> [V<S>; 2] {
        [V::splat(simd, 0.0), put(self.0.simd_gt(0.0), f64::INFINITY, V::splat(simd, 0.0))]
    }

    #[simd]
    fn log_density(&self, k: V<S>) -> V<S> {
        k.simd_eq(0.0).select(-self.0, Shapes::gamma(k).ln_front(self.0) - ln(k))
    }

    #[simd]
    fn tail(&self, k: V<S>, upper: bool) -> V<S> {
        Shapes::gamma(k.min(LARGEST_SHAPE) + 1.0).tail(self.0, !upper).value()
    }

    #[simd]
    fn quantile(&self, q: V<S>, upper: bool) -> V<S> {
        recurrent_quantile(Mask::splat(q.token(), false), self, [self.0, like(q, 0.0)], q, upper)
    }

    #[simd]
    fn far_log_tail(&self, k: V<S>, upper: bool) -> V<S> {
        Shapes::gamma(k.min(LARGEST_SHAPE) + 1.0).tail(self.0, !upper).ln()
    }
}

/// The successes and the chance of each.
pub struct NegativeBinomial<S: Simd>(pub V<S>, pub V<S>);

impl<S: Simd> Formulas<S> for NegativeBinomial<S> {
    #[simd]
    fn ends(&self, simd: S) -> [V<S>; 2] {
        Poisson(1.0 - self.1).ends(simd)
    }

    #[simd]
    fn log_density(&self, k: V<S>) -> V<S> {
        let Self(n, p) = *self;
        k.simd_eq(0.0).select(n * ln(p), Shapes::beta(n, k).ln_front(p) - ln(k))
    }

    #[simd]
    fn tail(&self, k: V<S>, upper: bool) -> V<S> {
        let Self(n, p) = *self;
        let trials = put(n.fract().simd_ne(0.0), f64::NAN, n + k);
        snap(Shapes::beta(n, k.min(LARGEST_SHAPE) + 1.0).tail(p, upper).value(), p, trials)
    }

    #[simd]
    fn quantile(&self, q: V<S>, upper: bool) -> V<S> {
        let odds = (1.0 - self.1) / self.1;
        recurrent_quantile(Mask::splat(q.token(), false), self, [self.0 * odds, -odds], q, upper)
    }

    #[simd]
    fn far_log_tail(&self, k: V<S>, upper: bool) -> V<S> {
        Shapes::beta(self.0, k.min(LARGEST_SHAPE) + 1.0).tail(self.1, upper).ln()
    }
}

/// One more than the whole part of an exponential variate with this `rate`.
pub struct Geometric<S: Simd> {
    p: V<S>,
    rate: V<S>,
}

impl<S: Simd> Geometric<S> {
    #[inline(always)]
    pub fn new(p: V<S>) -> Self {
        Self { p, rate: -ln_1p(-p) }
    }
}

impl<S: Simd> Formulas<S> for Geometric<S> {
    #[simd]
    fn ends(&self, simd: S) -> [V<S>; 2] {
        [V::splat(simd, 1.0), Poisson(1.0 - self.p).ends(simd)[1] + 1.0]
    }

    #[simd]
    fn density(&self, k: V<S>) -> V<S> {
        self.p * put(k.simd_eq(1.0), 1.0, self.tail(k - 1.0, true))
    }

    #[simd]
    fn log_density(&self, k: V<S>) -> V<S> {
        ln(self.p) - put(k.simd_eq(1.0), 0.0, (k - 1.0) * self.rate)
    }

    #[simd]
    fn tail(&self, k: V<S>, upper: bool) -> V<S> {
        let tail = snap(exponential_tail(k * self.rate, upper), self.p, k);
        k.simd_eq(1.0).select(either(upper, 1.0 - self.p, self.p), tail)
    }

    #[simd]
    fn quantile(&self, q: V<S>, upper: bool) -> V<S> {
        let trials = exponential_quantile(q, upper) / self.rate;
        let k = trials.ceil();
        // The closed form stands unless rounding, of it or of the cdf, could move it past a step.
        let margin = 1e-14 * (trials + either(upper, like(q, 1.0), q / (1.0 - q)) / self.p);
        let sure = (k - trials).simd_gt(margin) & (trials - (k - 1.0)).simd_gt(margin);
        search(!sure, self, q, upper, k)
    }

    #[simd]
    fn far_log_tail(&self, k: V<S>, _: bool) -> V<S> {
        // The lower tail is at least `p`, so it is never far.
        -k * self.rate
    }

    #[simd]
    fn far_quantile(&self, log_q: V<S>, upper: bool) -> V<S> {
        either(upper, (-log_q / self.rate).ceil(), like(log_q, 1.0))
    }
}
