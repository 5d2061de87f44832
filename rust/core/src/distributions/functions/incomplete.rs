//! The regularised incomplete beta and gamma functions: the tails of [`Shapes`].
//!
//! Each tail keeps its relative precision. A lane stops as soon as it has converged, so its result
//! does not depend on its neighbours.

use std::sync::OnceLock;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::normal::{LN_SQRT_2PI, mills_ratio};
use super::shapes::{EXPANSION_TERMS, Expansion, Point, SHIFT, Shapes};
use super::vector::*;

/// The expansion serves from this lesser shape on, up to a deviance of this share of that shape.
const LARGE_SHAPE: f64 = 12.0;
const EXPANSION_REACH: f64 = 0.32;

/// Well past what the series and the fraction need where they are used.
const MOST_TERMS: u32 = 400;

/// A tail, in parts that do not underflow: it is `exp(exponent) × factor / divisor`, or where
/// `is_rest` one less that.
pub struct Tail<S: Simd> {
    pub exponent: V<S>,
    factor: V<S>,
    divisor: V<S>,
    is_rest: Mask<S>,
    pub ln_front: V<S>,
    /// `ln_front − exponent`, without the cancellation.
    ln_front_ratio: V<S>,
}

impl<S: Simd> Tail<S> {
    #[inline(always)]
    pub fn value(&self) -> V<S> {
        let part = exp(self.exponent) * self.factor / self.divisor;
        self.is_rest.select(1.0 - part, part)
    }

    #[inline(always)]
    pub fn ln(&self) -> V<S> {
        let log = self.exponent + ln(self.factor / self.divisor);
        if self.is_rest.all_false() { log } else { self.is_rest.select(ln_1p(-exp(log)), log) }
    }

    /// The front over the tail.
    #[inline(always)]
    pub fn hazard(&self) -> V<S> {
        let own = exp(self.ln_front_ratio) * self.divisor / self.factor;
        self.is_rest.select(exp(self.ln_front) / self.value(), own)
    }
}

impl<S: Simd> Shapes<S> {
    /// The upper or the lower tail at `x`, as [`at`](Self::at) takes it.
    #[simd]
    pub fn tail(&self, x: V<S>, upper: bool) -> Tail<S> {
        self.tail_at(Mask::splat(x.token(), upper), &self.at(x))
    }

    #[simd]
    #[inline(never)]
    pub fn tail_at(&self, upper: Mask<S>, point: &Point<S>) -> Tail<S> {
        let ([a, b], [x, y]) = (self.shapes, point.shares);
        let deviance = self.deviance(point);
        let ln_front = self.ln_peak - deviance;
        let (mut exponent, mut ln_front_ratio) = (ln_front, like(a, 0.0));
        let (mut factor, mut divisor) = (like(a, 1.0), like(a, 1.0));
        let (mut is_rest, mut left) = (Mask::splat(a.token(), false), Mask::splat(a.token(), true));

        let central = a.min(b).simd_ge(LARGE_SHAPE) & deviance.simd_le(a.min(b) * EXPANSION_REACH);
        if central.any_true() {
            let z = (2.0 * deviance).sqrt().copysign(point.excess);
            exponent = central.select(-0.5 * z * z - LN_SQRT_2PI, exponent);
            ln_front_ratio = put(!central, 0.0, self.ln_peak + LN_SQRT_2PI);
            factor = put(!central, 1.0, self.by_expansion(z));
            is_rest = central & (upper ^ point.excess.is_sign_positive());
            left = !central;
        }
        for (side, is_own) in [!upper, upper].into_iter().enumerate() {
            let (share, scaled) = (point.shares[side], point.scaled[side]);
            let near =
                left & self.shapes[side].simd_le(1.0) & share.simd_le(0.5) & scaled.simd_le(2.0);
            if near.any_true() {
                let log = self.ln_by_series(near, side, point);
                exponent = near.select(put(!is_own, 0.0, log), exponent);
                ln_front_ratio = near.select(ln_front - exponent, ln_front_ratio);
                factor = (near & !is_own).select(-exp_m1(log), factor);
                left &= !near;
            }
        }
        if left.any_true() {
            let past_middle = point.excess.simd_gt(y - x);
            divisor = put(!left, 1.0, self.fraction(left, past_middle, point));
            is_rest |= left & (upper ^ past_middle);
        }
        let is_half = a.simd_eq(b) & x.simd_eq(y);
        Tail {
            exponent: put(is_half, 0.0, exponent),
            factor: put(is_half, 0.5, factor),
            divisor: put(is_half, 1.0, divisor),
            is_rest,
            ln_front,
            ln_front_ratio: is_half.select(ln_front, ln_front_ratio),
        }
    }

    /// The tail beyond `z`, the signed root of twice the deviance, over `φ(z)`.
    #[inline(always)]
    fn by_expansion(&self, z: V<S>) -> V<S> {
        let terms = &self.expansion.get_or_init(|| self.expand(self.variance.sqrt())).0;
        let mut sum = like(z, 0.0);
        for &term in terms.iter().rev() {
            sum = sum.mul_add_precise(z, term);
        }
        mills_ratio(z.abs()) + z.is_sign_positive().select(sum, -sum)
    }

    /// The series of `z / u`, integrated against `φ` by parts.
    #[simd]
    fn expand(&self, sd: V<S>) -> Box<Expansion<S>> {
        /// A gamma law's series is that of shape 1, rescaled.
        static GAMMA_SERIES: OnceLock<[f64; EXPANSION_TERMS + 1]> = OnceLock::new();
        let ([a, b], zero) = (self.shapes, like(sd, 0.0));
        let mut series = [zero; EXPANSION_TERMS + 1];
        if self.is_gamma {
            let standard =
                GAMMA_SERIES.get_or_init(|| density_series(like(sd, 1.0), zero).map(|c| c[0]));
            let (mut power, alpha) = (like(sd, 1.0), 1.0 / sd);
            for (term, &coefficient) in series.iter_mut().zip(standard) {
                (*term, power) = (power * coefficient, power * alpha);
            }
        } else {
            series = density_series(sd / a, sd / b);
        }
        let mut terms = [zero; EXPANSION_TERMS];
        for n in (0..EXPANSION_TERMS).rev() {
            terms[n] = series[n + 1] + *terms.get(n + 2).unwrap_or(&zero) * (n + 2) as f64;
        }
        let scale = 1.0 / (1.0 + terms[1]);
        for term in &mut terms {
            *term *= scale;
        }
        Box::new(Expansion(terms))
    }

    /// The logarithm of one side's tail, `xᵃ / (a B) × (1 + a Σ (1 − b)ₙ xⁿ / (n! (a + n)))`. It is
    /// exact to ulps of `a`, so that the other tail, which is about as small as `a`, follows.
    #[simd]
    fn ln_by_series(&self, wanted: Mask<S>, side: usize, point: &Point<S>) -> V<S> {
        let (a, x, bx) = (self.shapes[side], point.shares[side], point.scaled[side]);
        let (mut sum, mut term, mut going) = (like(a, 0.0), like(a, 1.0), wanted);
        for n in 1..MOST_TERMS {
            let n = f64::from(n);
            term *= x - bx * (1.0 / n);
            sum = going.select(sum + term / (a + n), sum);
            going &= term.abs().simd_gt(2e-17);
            if going.all_false() {
                break;
            }
        }
        a * (ln(bx + SHIFT * x) + point.ln_offsets[side]) + self.lead(side) + ln_1p(a * sum)
    }

    /// The front over the lower tail, or where `mirrored` the upper, by DiDonato and Morris's
    /// continued fraction and Steed's algorithm. With an infinite `a` it is Legendre's fraction.
    #[simd]
    fn fraction(&self, wanted: Mask<S>, mirrored: Mask<S>, point: &Point<S>) -> V<S> {
        let a = mirrored.select(self.shapes[1], self.shapes[0]);
        let x = mirrored.select(point.shares[1], point.shares[0]);
        let bx = mirrored.select(point.scaled[1], point.scaled[0]);
        let offset = 1.0 + mirrored.select(point.excess, -point.excess);
        // 1 / (a + 2m − 1)
        let mut r = 1.0 / (a + 1.0);
        let (mut sum, mut going) = (offset * (1.0 - r), wanted);
        let (mut change, mut quotient) = (like(a, -1.0), like(a, 1.0));
        for m in 1..MOST_TERMS {
            let m = f64::from(m);
            let (rest, next_r) = (bx - m * x, 1.0 / (a + (2.0 * m + 1.0)));
            let above = (1.0 - m * r) * (m * rest) * (x + rest * r) * quotient;
            let below = m + m * (rest * r) + (1.0 - (m + 1.0) * next_r) * (offset + m * (2.0 - x));
            quotient = 1.0 / if m > 1.0 { below + above } else { below };
            change *= -above * quotient;
            sum = going.select(sum + change, sum);
            going &= change.abs().simd_gt(sum * 1e-16);
            if going.all_false() {
                break;
            }
            r = next_r;
        }
        sum
    }
}

/// The power series of `z / u`, where `u = δ / σ`. The law's density is in proportion to `φ(z) z / u`,
/// and with `α = σ / a` and `β = σ / b`, `u u′ = z (1 + αu) (1 − βu)` gives `u / z` term by term.
#[simd]
fn density_series<S: Simd>(alpha: V<S>, beta: V<S>) -> [V<S>; EXPANSION_TERMS + 1] {
    let (zero, one) = (like(alpha, 0.0), like(alpha, 1.0));
    let (mut ratio, mut reciprocal) = ([one; EXPANSION_TERMS + 1], [one; EXPANSION_TERMS + 1]);
    // The last two terms of the square of `u / z`.
    let mut squares = (zero, one);
    for n in 1..=EXPANSION_TERMS {
        let change = (alpha - beta) * ratio[n - 1] - alpha * beta * squares.0;
        squares = (squares.1, change * (2.0 / (n + 2) as f64));
        // From the middle outwards, so that the latest terms are needed last.
        let (mut half_square, mut products) = (zero, [zero; 2]);
        if n % 2 == 0 {
            half_square = 0.5 * ratio[n / 2] * ratio[n / 2];
            products[0] = ratio[n / 2] * reciprocal[n / 2];
        }
        for i in n / 2 + 1..n {
            half_square = ratio[i].mul_add_precise(ratio[n - i], half_square);
            products[0] = ratio[i].mul_add_precise(reciprocal[n - i], products[0]);
            products[1] = reciprocal[i].mul_add_precise(ratio[n - i], products[1]);
        }
        ratio[n] = 0.5 * squares.1 - half_square;
        reciprocal[n] = -(ratio[n] + products[0] + products[1]);
    }
    reciprocal
}
