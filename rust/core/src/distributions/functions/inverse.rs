//! The inverses of the incomplete beta and gamma functions.
//!
//! The logarithm of either tail is concave in the log-odds. So steps on the smaller tail converge
//! from anywhere, and from a good guess in two or three.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::incomplete::Tail;
use super::normal::normal_distance;
use super::shapes::{Point, SHIFT, Shapes};
use super::vector::*;

/// Enough to bisect the whole range of the floats.
const MOST_STEPS: usize = 80;

/// The odds `x / y`, or a gamma law's `bx`, as `factor × exp(exponent)`: they can be out of range.
pub struct Odds<S: Simd> {
    pub factor: V<S>,
    pub exponent: V<S>,
}

impl<S: Simd> Odds<S> {
    /// `x`
    #[inline(always)]
    pub fn share(&self) -> V<S> {
        let odds = self.factor * exp(self.exponent);
        odds.simd_gt(3.0).select(1.0 - 1.0 / (1.0 + odds), odds / (1.0 + odds))
    }
}

impl<S: Simd> Shapes<S> {
    /// The odds at which the upper or the lower tail is `q`.
    #[inline(always)]
    pub fn quantile(&self, q: V<S>, upper: bool) -> Odds<S> {
        let smaller = q.min(1.0 - q);
        self.invert(Mask::splat(q.token(), upper) ^ q.simd_gt(0.5), smaller, ln(smaller))
    }

    /// The odds at which a far tail has this logarithm.
    #[inline(always)]
    pub fn far_quantile(&self, log_q: V<S>, upper: bool) -> Odds<S> {
        self.invert(Mask::splat(log_q.token(), upper), like(log_q, 0.0), log_q)
    }

    /// Either of those, for `q ≤ 1/2`, which for far tails is 0 in every lane.
    #[simd]
    #[inline(never)]
    fn invert(&self, upper: Mask<S>, q: V<S>, log_q: V<S>) -> Odds<S> {
        let [a, b] = self.shapes;
        let (own, other, is_far) = (log_q, ln_1p(-q), q.simd_eq(0.0).all_true());
        let (ln_lower, ln_upper) = (upper.select(other, own), upper.select(own, other));

        // Each tail is under its leading power, which brackets the odds, and near an end is exact.
        let span = if self.is_gamma { like(a, 1.0) } else { b + SHIFT };
        let start = (ln_lower - self.lead(0)) / a;
        let (mut exponent, mut is_power) = (start - ln(span), start.simd_lt(-40.0));
        let mut least = exp(exponent);
        let mut most = a + (2.0 * a).sqrt() * (-ln_upper).sqrt() - ln_upper;
        let z = normal_distance(q, log_q);
        let mut odds = self.paulson(upper.select(z, -z));
        if !self.is_gamma {
            let end = (ln_upper - self.lead(1)) / b;
            let ln_most = ln(a + SHIFT) - end;
            exponent = is_power.select(exponent, ln_most);
            is_power |= end.simd_lt(-40.0);
            most = exp(ln_most);
            let next_term = (a + b) / (b + 1.0) / most;
            odds = next_term.simd_lt(0.3).select(most * (1.0 - next_term), odds);
        }
        let next_term = least * if self.is_gamma { like(a, 1.0) } else { a + b } / (a + 1.0);
        odds = next_term.simd_lt(0.3).select(least / (1.0 - next_term), odds);
        least = (least * 0.999).max_precise(5e-324).min(f64::MAX);
        most = (most * 1.001).min_precise(f64::MAX);
        odds =
            odds.simd_gt(0.0).select(odds, self.variance.max(0.1) / either(self.is_gamma, span, b));
        odds = odds.max(least).min(most);

        let (mut going, sd) = (!is_power, self.variance.sqrt().max(1.0));
        for _ in 0..MOST_STEPS {
            if going.all_false() {
                break;
            }
            let point = self.at_odds(going.select(odds, like(a, 1.0)));
            let tail = self.tail_at(upper, &point);
            let (miss, hazard) = if is_far {
                (tail.ln() - log_q, tail.hazard())
            } else {
                (ln(tail.value() / q), exp(tail.ln_front) / tail.value())
            };
            let (too_high, slope) = (miss.simd_gt(0.0) ^ upper, upper.select(-hazard, hazard));
            (least, most) = (too_high.select(least, odds), too_high.select(odds, most));
            let bend = if is_far { far_bend(&point, &tail, slope) } else { -point.excess - slope };
            let step = step_to_root(miss, slope, bend);
            let next = step.abs().simd_lt(0.5).select(odds + odds * exp_m1(step), odds * exp(step));
            let settled = (step.abs() * sd).simd_lt(3e-6) | step.abs().simd_lt(4e-16);
            let usable = settled | (next.simd_gt(least) & next.simd_lt(most));
            odds = going.select(usable.select(next, least.sqrt() * most.sqrt()), odds);
            going &= !settled & most.simd_gt(least * (1.0 + 4e-16));
        }
        Odds { factor: put(is_power, 1.0, odds), exponent: put(!is_power, 0.0, exponent) }
    }

    /// The odds at the normal score `z`, if the cube roots of gamma variates were normal (Paulson;
    /// Wilson and Hilferty). It may be negative or NaN.
    #[inline(always)]
    fn paulson(&self, z: V<S>) -> V<S> {
        let [a, b] = self.shapes;
        let (u, v) = (1.0 / (9.0 * a), 1.0 / (9.0 * b));
        let (m, n) = (1.0 - u, 1.0 - v);
        let root =
            (m * n + z * (m * m * v + n * n * u - u * v * z * z).sqrt()) / (n * n - v * z * z);
        root * root * root * if self.is_gamma { a } else { a / b }
    }
}

/// `f″ / f′` of the logarithm of a tail. Far out its two terms cancel, and the slope is nearly `−δ`.
#[inline(always)]
fn far_bend<S: Simd>(point: &Point<S>, tail: &Tail<S>, slope: V<S>) -> V<S> {
    let ([x, y], [bx, ay]) = (point.shares, point.scaled);
    tail.exponent.simd_lt(-500.0).select((bx * y + ay * x) / point.excess, -point.excess - slope)
}
