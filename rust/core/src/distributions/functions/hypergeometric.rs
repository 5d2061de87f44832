//! The hypergeometric law, as one cell of a 2 × 2 table with fixed margins.
//!
//! A probability is the margins' factorials over those of the cells and the total. With
//! `ln x! = x ln x − x + R(x)`, the large terms add up to the cells' deviances from their expected
//! counts, as in Loader's form. A tail is summed from its inner end.

use std::f64::consts::TAU;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::counts::search;
use super::formulas::Formulas;
use super::normal::{LN_SQRT_2PI, normal_quantile};
use super::shapes::deviance;
use super::vector::*;
use crate::random::saddle_point::STIRLING_SERIES;
use crate::simd::elementary::polynomial;

/// Well past nine standard deviations of the widest law.
const MOST_TERMS: usize = 200_000;

/// Fewer possible samples than this can be counted exactly from their logarithm.
const FEW_SAMPLES: f64 = 1e11;

/// The sum of `R(x) = ln x! − x ln x + x` over whole numbers.
#[inline(always)]
fn remainders<S: Simd, const N: usize>(counts: [V<S>; N]) -> V<S> {
    /// `R(x) − ln √(2π max(x, 1))`, where Stirling's series is too rough.
    const FIRST_ERRORS: [f64; 8] = [
        -LN_SQRT_2PI,
        0.08106146679532726,
        0.0413406959554093,
        0.02767792568499834,
        0.020790672103765093,
        0.016644691189821193,
        0.013876128823070748,
        0.01189670994589177,
    ];
    let (mut product, mut sum) = (like(counts[0], 1.0), like(counts[0], 0.0));
    for x in counts {
        let inverse = 1.0 / x;
        let mut error = inverse * polynomial(inverse * inverse, &STIRLING_SERIES);
        if x.simd_lt(FIRST_ERRORS.len() as f64).any_true() {
            for (whole, value) in FIRST_ERRORS.into_iter().enumerate() {
                error = put(x.simd_eq(whole as f64), value, error);
            }
        }
        (product, sum) = (product * (TAU * x.max(1.0)), sum + error);
    }
    0.5 * ln(product) + sum
}

/// The numbers of good items, of bad ones, and of those drawn.
#[derive(Clone, Copy)]
pub struct Urn<S: Simd> {
    pub good: V<S>,
    pub bad: V<S>,
    pub drawn: V<S>,
}

impl<S: Simd> Urn<S> {
    #[inline(always)]
    pub fn mean(&self) -> V<S> {
        self.good * self.drawn / (self.good + self.bad).max(1.0)
    }

    #[inline(always)]
    pub fn variance(&self) -> V<S> {
        let total = self.good + self.bad;
        self.mean() * self.bad * (total - self.drawn) / (total * (total - 1.0)).max(1.0)
    }

    /// Good and drawn; bad and left; good and left; bad and drawn.
    #[inline(always)]
    pub fn cells(&self, k: V<S>) -> [V<S>; 4] {
        [k, self.bad - self.drawn + k, self.good - k, self.drawn - k]
    }

    /// `ln P(k)`, but for the remainders of the margins and the total. `k` need not be whole if
    /// every cell is at least 8.
    #[simd]
    #[inline(never)]
    pub fn log_weight(&self, k: V<S>) -> V<S> {
        let (&Self { good, bad, drawn }, cells) = (self, self.cells(k));
        let (per_item, left) = (1.0 / (good + bad), good + bad - drawn);
        // `k` less its mean, from a determinant whose products are not rounded.
        let cross = cells[2] * cells[3];
        let lost = cells[2].mul_sub_precise(cells[3], cross);
        let excess = (cells[0].mul_sub_precise(cells[1], cross) - lost) * per_item;
        let products = [good * drawn, bad * left, good * left, bad * drawn];
        let mut log = -remainders(cells);
        for i in 0..4 {
            // An empty cell's deviance is its expected count.
            let (expected, excess) = (products[i] * per_item, either(i < 2, excess, -excess));
            log -= cells[i]
                .simd_eq(0.0)
                .select(expected, deviance(cells[i].max(1.0), expected, excess));
        }
        log
    }

    /// `ln P(0)`, if no more are drawn than are bad. Half the factorials cancel.
    #[inline(always)]
    pub fn log_mass_at_zero(&self) -> V<S> {
        let &Self { good, bad, drawn } = self;
        let (total, rest, per_item) = (good + bad, bad - drawn, 1.0 / (good + bad).max(1.0));
        remainders([bad, total - drawn]) - remainders([rest, total])
            + rest * ln_1p(good * drawn * per_item / rest.max(1.0))
            + drawn * ln_1p(-good * per_item)
            + good * ln_1p(-drawn * per_item)
    }
}

pub struct Hypergeometric<S: Simd> {
    urn: Urn<S>,
    /// The remainders of the margins, less that of the total.
    ln_margins: V<S>,
}

impl<S: Simd> Hypergeometric<S> {
    #[simd]
    pub fn new(good: V<S>, bad: V<S>, drawn: V<S>) -> Self {
        let total = good + bad;
        let ln_margins = remainders([good, bad, drawn, total - drawn]) - remainders([total]);
        Self { urn: Urn { good, bad, drawn }, ln_margins }
    }

    /// Probabilities are whole multiples of one over the number of possible samples. Where those
    /// are few, rounding to that restores the exact ties that decide quantiles.
    #[simd]
    fn snap(&self, probability: V<S>) -> V<S> {
        let total = self.urn.good + self.urn.bad;
        let fewer = self.urn.drawn.min(total - self.urn.drawn);
        // There are at least 2 to that power.
        if fewer.simd_gt(40.0).all_true() {
            return probability;
        }
        let more = total - fewer;
        let log = remainders([total]) - remainders([fewer, more])
            + fewer * ln(total / fewer.max(1.0))
            + more * ln_1p(fewer / more);
        let samples = exp(log).round_ties_even();
        samples
            .simd_lt(FEW_SAMPLES)
            .select((probability * samples).round_ties_even() / samples, probability)
    }

    /// Of the two tails at `k`, the one away from the mean: whether it is the upper, the logarithm
    /// of its first term, and its sum over that term.
    #[simd]
    fn outer_tail(&self, k: V<S>) -> (Mask<S>, V<S>, V<S>) {
        let is_upper = (k + 0.5).simd_gt(self.urn.mean());
        let first = is_upper.select(k + 1.0, k);
        let [a, b, c, d] = self.urn.cells(first);
        let mut falling = [is_upper.select(c, a), is_upper.select(d, b)];
        let mut rising = [is_upper.select(a, c), is_upper.select(b, d)];
        let (mut term, mut sum) = (like(k, 1.0), like(k, 1.0));
        let mut going = falling[0].min(falling[1]).simd_gt(0.0);
        for _ in 0..MOST_TERMS {
            if going.all_false() {
                break;
            }
            rising = [rising[0] + 1.0, rising[1] + 1.0];
            term *= falling[0] * falling[1] / (rising[0] * rising[1]);
            falling = [falling[0] - 1.0, falling[1] - 1.0];
            sum = going.select(sum + term, sum);
            going &= term.simd_gt(1e-17);
        }
        (is_upper, self.log_density(first), sum)
    }
}

impl<S: Simd> Formulas<S> for Hypergeometric<S> {
    #[simd]
    fn ends(&self, _: S) -> [V<S>; 2] {
        [(self.urn.drawn - self.urn.bad).max(0.0), self.urn.drawn.min(self.urn.good)]
    }

    #[simd]
    fn density(&self, k: V<S>) -> V<S> {
        self.snap(exp(self.log_density(k)))
    }

    #[simd]
    fn log_density(&self, k: V<S>) -> V<S> {
        let [low, high] = self.ends(k.token());
        put(low.simd_eq(high), 0.0, (self.ln_margins + self.urn.log_weight(k)).min(0.0))
    }

    #[simd]
    fn tail(&self, k: V<S>, upper: bool) -> V<S> {
        let (is_upper, log, sum) = self.outer_tail(k);
        let outer = exp(log) * sum;
        let tail = self.snap(either(upper, is_upper, !is_upper).select(outer, 1.0 - outer));
        let (even_kinds, half_drawn) = (
            self.urn.good.simd_eq(self.urn.bad),
            (self.urn.good + self.urn.bad).simd_eq(2.0 * self.urn.drawn),
        );
        let is_middle = (even_kinds & self.urn.drawn.simd_eq(2.0 * k + 1.0))
            | (half_drawn & self.urn.good.simd_eq(2.0 * k + 1.0));
        put(is_middle, 0.5, tail)
    }

    #[simd]
    fn quantile(&self, q: V<S>, upper: bool) -> V<S> {
        let z = either(upper, -normal_quantile(q), normal_quantile(q));
        let guess = self.urn.mean() + self.urn.variance().sqrt() * z + 0.5;
        search(Mask::splat(q.token(), true), self, q, upper, guess)
    }

    #[simd]
    fn far_log_tail(&self, k: V<S>, _: bool) -> V<S> {
        let (_, log, sum) = self.outer_tail(k);
        log + ln(sum)
    }
}
