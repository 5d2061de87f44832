//! A beta law, or its limit the gamma law, in the terms that keep their digits at any shapes.
//!
//! The density of the log-odds `ln(x / y)`, with `y = 1 − x`, is the *front* `xᵃ yᵇ / B(a, b)`. As
//! `b → ∞` with `bx` fixed, it becomes the gamma's `(bx)ᵃ e^(−bx) / Γ(a)`. Its logarithm is taken
//! in Loader's form, the peak less a deviance, as in [`crate::random::saddle_point`].

use std::cell::OnceCell;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::normal::LN_SQRT_2PI;
use super::vector::*;
use crate::random::saddle_point::STIRLING_SERIES;
use crate::simd::elementary::polynomial;

/// Stirling's series is used from here on, and a smaller argument is first raised by this much.
pub const SHIFT: f64 = 8.0;

/// Beyond this, sums with a gamma law's point could overflow.
const FARTHEST: f64 = f64::MAX / 4.0;

pub const EXPANSION_TERMS: usize = 24;

/// The coefficients of `C` in Temme's form of the upper tail, `Φ(−z) + φ(z) C(z)`.
pub struct Expansion<S: Simd>(pub [V<S>; EXPANSION_TERMS]);

/// In each pair, side 0 belongs to `a` and the lower tail, and side 1 to `b` and the upper one.
pub struct Shapes<S: Simd> {
    /// `[a, b]`, where `b` is infinite for a gamma law.
    pub shapes: [V<S>; 2],
    pub is_gamma: bool,
    /// `σ² = ab / (a + b)`, about the variance of a point's excess.
    pub variance: V<S>,
    pub ln_peak: V<S>,
    leads: [OnceCell<V<S>>; 2],
    pub expansion: OnceCell<Box<Expansion<S>>>,
}

#[derive(Clone, Copy)]
pub struct Point<S: Simd> {
    /// `[x, y]`, which is `[0, 1]` for a gamma law.
    pub shares: [V<S>; 2],
    /// `[bx, ay]`
    pub scaled: [V<S>; 2],
    /// `δ = bx − ay`, which is 0 at the mean.
    pub excess: V<S>,
    /// `ln(true x / x)` and its like for `y`, where the true point is out of range and this one
    /// stands in for it.
    pub ln_offsets: [V<S>; 2],
}

impl<S: Simd> Shapes<S> {
    #[simd]
    pub fn beta(a: V<S>, b: V<S>) -> Self {
        let (least, most) = (a.min(b), a.max(b));
        let stirling = stirling_error(a + b) - stirling_error(a) - stirling_error(b);
        Self::new([a, b], false, least * (most / (a + b)), stirling)
    }

    #[simd]
    pub fn gamma(a: V<S>) -> Self {
        Self::new([a, like(a, f64::INFINITY)], true, a, -stirling_error(a))
    }

    #[inline(always)]
    fn new(shapes: [V<S>; 2], is_gamma: bool, variance: V<S>, stirling: V<S>) -> Self {
        let ln_peak = 0.5 * ln(variance) - LN_SQRT_2PI + stirling;
        let (leads, expansion) = Default::default();
        Self { shapes, is_gamma, variance, ln_peak, leads, expansion }
    }

    /// The point `x` of a beta law, or `bx` of a gamma law.
    #[inline(always)]
    pub fn at(&self, x: V<S>) -> Point<S> {
        self.at_quotient(x, like(x, 1.0))
    }

    /// The same for `x / scale`. Where `(a + b) x` would underflow, the front and the lower tail go
    /// as `xᵃ`, so they follow from those at the nearest point in range.
    #[inline(always)]
    pub fn at_quotient(&self, x: V<S>, scale: V<S>) -> Point<S> {
        let (mut z, mut ln_offset) = (x / scale, like(x, 0.0));
        let total = either(self.is_gamma, like(x, 1.0), self.shapes[0] + self.shapes[1]);
        let tiny = (z * total).simd_lt(f64::MIN_POSITIVE) & x.simd_gt(0.0);
        let moved = tiny | z.simd_gt(FARTHEST);
        if moved.any_true() {
            z = tiny.select(f64::MIN_POSITIVE / total, z.min(FARTHEST));
            ln_offset = moved.select(ln_quotient(x, scale) - ln(z), ln_offset);
        }
        Point { ln_offsets: [ln_offset, like(x, 0.0)], ..self.at_plain(z) }
    }

    #[inline(always)]
    fn at_plain(&self, x: V<S>) -> Point<S> {
        if !self.is_gamma {
            return self.at_shares(x, 1.0 - x);
        }
        let (x, a, zero) = (x.min(FARTHEST), self.shapes[0], like(x, 0.0));
        Point { shares: [zero, like(x, 1.0)], scaled: [x, a], excess: x - a, ln_offsets: [zero; 2] }
    }

    /// The point with finite odds `x / y`, or `bx` of a gamma law.
    #[inline(always)]
    pub fn at_odds(&self, odds: V<S>) -> Point<S> {
        if self.is_gamma {
            return self.at_plain(odds);
        }
        self.at_shares(odds / (1.0 + odds), 1.0 / (1.0 + odds))
    }

    /// The same for odds that may be out of range, and shapes up to 1e100. So far out, the front
    /// and the smaller tail are powers of the odds.
    #[inline(always)]
    pub fn at_any_odds(&self, odds: V<S>, ln_odds: impl Fn() -> V<S>) -> Point<S> {
        let nearest = odds.max(1e-200).min(1e200);
        let mut point = self.at_odds(nearest);
        if odds.simd_ne(nearest).any_true() {
            let gap = put(odds.simd_eq(nearest), 0.0, ln_odds() - ln(nearest));
            point.ln_offsets = [gap.min(0.0), (-gap).min(0.0)];
        }
        point
    }

    /// The excess `(a + b) x − a` is that of the smaller share, which is taken to be exact.
    #[inline(always)]
    fn at_shares(&self, x: V<S>, y: V<S>) -> Point<S> {
        let ([a, b], low, share) = (self.shapes, x.simd_le(y), x.min(y));
        let lost_from_sum = a.min(b) - ((a + b) - a.max(b));
        let excess = (a + b).mul_sub_precise(share, low.select(a, b)) + lost_from_sum * share;
        let excess = low.select(excess, -excess);
        Point { shares: [x, y], scaled: [b * x, a * y], excess, ln_offsets: [like(x, 0.0); 2] }
    }

    /// How far the logarithm of the front is below its peak.
    #[inline(always)]
    pub fn deviance(&self, point: &Point<S>) -> V<S> {
        let ([a, b], [x, y], [bx, ay]) = (self.shapes, point.shares, point.scaled);
        let first = deviance(a, bx + a * x, -point.excess) - a * point.ln_offsets[0];
        if self.is_gamma {
            return first;
        }
        first + (deviance(b, ay + b * y, point.excess) - b * point.ln_offsets[1])
    }

    #[simd]
    pub fn ln_front(&self, x: V<S>) -> V<S> {
        self.ln_peak - self.deviance(&self.at(x))
    }

    /// The `c` with which the lower tail starts as `eᶜ ((b + 8) x)ᵃ`, or its like for the upper.
    /// It is `−ln(a B(a, b)) − a ln(b + 8)`, to a few ulps of `a` however small that is.
    #[inline(always)]
    pub fn lead(&self, side: usize) -> V<S> {
        *self.leads[side].get_or_init(|| self.find_lead(self.shapes[side], self.shapes[1 - side]))
    }

    #[simd]
    fn find_lead(&self, a: V<S>, b: V<S>) -> V<S> {
        let mut small = -ln_rising(like(a, 1.0), a) - a * ln(like(a, 1.0 + SHIFT));
        let mut large = self.ln_peak - ln(a);
        if self.is_gamma {
            large += a * (1.0 - ln(a));
        } else {
            small += ln_rising(b, a);
            large += a * (ln_1p(b / a) - ln(b + SHIFT)) + b * ln_1p((a / b).min(f64::MAX));
        }
        a.simd_le(1.0).select(small, large)
    }
}

/// `ln x! − ln(√(2πx) (x/e)ˣ)`
#[simd]
fn stirling_error<S: Simd>(x: V<S>) -> V<S> {
    let small = x.simd_lt(SHIFT);
    let raised = small.select(x + SHIFT, x);
    let inverse = 1.0 / raised;
    let error = inverse * polynomial(inverse * inverse, &STIRLING_SERIES);
    if small.all_false() {
        return error;
    }
    let mut product = like(x, 1.0);
    for k in 1..SHIFT as u32 {
        product *= (x + f64::from(k)) * inverse;
    }
    small.select(error + (((x + 0.5) * ln(raised / x) - SHIFT) - ln(product)), error)
}

/// `ln Γ(b + a) − ln Γ(b) − a ln(b + 8)`, for `a ≤ 1`. Every term is in proportion to `a`.
#[simd]
pub fn ln_rising<S: Simd>(b: V<S>, a: V<S>) -> V<S> {
    // The divided difference of Stirling's series between these two points.
    let (r, s) = (1.0 / (b + SHIFT), 1.0 / (b + SHIFT + a));
    let (mut slope, mut of_power, mut power) = (like(a, 0.0), like(a, 1.0), r);
    for coefficient in STIRLING_SERIES {
        slope += of_power * coefficient;
        of_power = of_power * (s * s) + power * (r + s);
        power *= r * r;
    }
    // Π (1 + a / (b + k)) − 1
    let mut gain = like(a, 0.0);
    for k in 0..SHIFT as u32 {
        gain += a / (b + f64::from(k)) * (1.0 + gain);
    }
    a * ((1.0 + (a - 0.5) * r) * ln_1p_over(a * r) - 1.0 - slope * r * s) - ln_1p(gain)
}

/// `x ln(x / mean) − excess`, where `excess = x − mean` is known accurately.
#[simd]
pub fn deviance<S: Simd>(x: V<S>, mean: V<S>, excess: V<S>) -> V<S> {
    // ln(x / mean) = 2 atanh v.
    let v = excess / (x + mean);
    let series = excess * v + x * (2.0 * v * v * v * polynomial(v * v, &ODD_RECIPROCALS[1..12]));
    let near = v.abs().simd_lt(0.2);
    if near.all_true() {
        return series;
    }
    near.select(series, x * ln_quotient(x, mean) - excess)
}
