//! The continuous laws that rest on the incomplete gamma and beta functions.

use std::cell::OnceCell;
use std::f64::consts::LN_2;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::formulas::Formulas;
use super::incomplete::Tail;
use super::inverse::Odds;
use super::normal::LN_SQRT_2PI;
use super::shapes::{Point, SHIFT, Shapes, ln_rising};
use super::vector::*;

/// The log-density at an end, toward which it goes as the power `shape − 1` times a factor.
#[simd]
fn at_end<S: Simd>(shape: V<S>, ln_factor: V<S>) -> V<S> {
    shape.simd_eq(1.0).select(ln_factor, (1.0 - shape) * f64::INFINITY)
}

/// The law of `scale × G`, or if `is_inverse` of `scale / G`, for a standard gamma variate `G`.
pub struct Gamma<S: Simd> {
    shapes: Shapes<S>,
    scale: V<S>,
    is_inverse: bool,
}

impl<S: Simd> Gamma<S> {
    #[inline(always)]
    pub fn new(shape: V<S>, scale: V<S>) -> Self {
        Self { shapes: Shapes::gamma(shape), scale, is_inverse: false }
    }

    #[inline(always)]
    pub fn inverse(shape: V<S>, scale: V<S>) -> Self {
        Self { is_inverse: true, ..Self::new(shape, scale) }
    }

    /// The point of `G`, and how far `G` lies past it, where it stands in for a farther one.
    #[inline(always)]
    fn at(&self, x: V<S>) -> (Point<S>, V<S>) {
        let (above, below) = either(self.is_inverse, (self.scale, x), (x, self.scale));
        let point = self.shapes.at_quotient(above, below);
        (point, above / below - point.scaled[0])
    }

    #[inline(always)]
    fn tail_at(&self, point: &Point<S>, upper: bool) -> Tail<S> {
        self.shapes.tail_at(Mask::splat(self.scale.token(), upper ^ self.is_inverse), point)
    }

    #[inline(always)]
    fn value(&self, odds: Odds<S>) -> V<S> {
        if self.is_inverse {
            return times_exp(self.scale, -odds.exponent) / odds.factor;
        }
        odds.factor * times_exp(self.scale, odds.exponent)
    }
}

impl<S: Simd> Formulas<S> for Gamma<S> {
    #[simd]
    fn log_density(&self, x: V<S>) -> V<S> {
        let (point, past) = self.at(x);
        let fall = self.shapes.deviance(&point) + past;
        let (log, first) = (self.shapes.ln_peak - fall - ln(x), x.simd_eq(0.0));
        if first.all_false() {
            return log;
        }
        if self.is_inverse {
            return put(first, f64::NEG_INFINITY, log);
        }
        first.select(at_end(self.shapes.shapes[0], -ln(self.scale)), log)
    }

    #[simd]
    fn tail(&self, x: V<S>, upper: bool) -> V<S> {
        self.tail_at(&self.at(x).0, upper).value()
    }

    #[simd]
    fn quantile(&self, q: V<S>, upper: bool) -> V<S> {
        self.value(self.shapes.quantile(q, upper ^ self.is_inverse))
    }

    #[simd]
    fn far_log_tail(&self, x: V<S>, upper: bool) -> V<S> {
        let (point, past) = self.at(x);
        self.tail_at(&point, upper).ln() - past
    }

    #[simd]
    fn far_quantile(&self, log_q: V<S>, upper: bool) -> V<S> {
        self.value(self.shapes.far_quantile(log_q, upper ^ self.is_inverse))
    }
}

pub struct Beta<S: Simd>(pub Shapes<S>);

impl<S: Simd> Formulas<S> for Beta<S> {
    #[simd]
    fn ends(&self, simd: S) -> [V<S>; 2] {
        [V::splat(simd, 0.0), V::splat(simd, 1.0)]
    }

    #[simd]
    fn log_density(&self, x: V<S>) -> V<S> {
        let ([a, b], first, last) = (self.0.shapes, x.simd_eq(0.0), x.simd_eq(1.0));
        let log = self.0.ln_front(x) - ln(x * (1.0 - x));
        if (first | last).all_false() {
            return log;
        }
        first.select(at_end(a, ln(b)), last.select(at_end(b, ln(a)), log))
    }

    #[simd]
    fn tail(&self, x: V<S>, upper: bool) -> V<S> {
        self.0.tail(x, upper).value()
    }

    #[simd]
    fn quantile(&self, q: V<S>, upper: bool) -> V<S> {
        self.0.quantile(q, upper).share()
    }

    #[simd]
    fn far_log_tail(&self, x: V<S>, upper: bool) -> V<S> {
        self.0.tail(x, upper).ln()
    }

    #[simd]
    fn far_quantile(&self, log_q: V<S>, upper: bool) -> V<S> {
        self.0.far_quantile(log_q, upper).share()
    }
}

/// `x d₁ / d₂` is the odds of a beta variate with shapes `d₁ / 2` and `d₂ / 2`.
pub struct F<S: Simd> {
    shapes: Shapes<S>,
    /// `d₂ / d₁`
    scale: V<S>,
}

impl<S: Simd> F<S> {
    #[inline(always)]
    pub fn new(first: V<S>, second: V<S>) -> Self {
        Self { shapes: Shapes::beta(0.5 * first, 0.5 * second), scale: second / first }
    }

    #[inline(always)]
    fn at(&self, x: V<S>) -> Point<S> {
        self.shapes.at_any_odds(
            x / self.scale,
            #[inline(always)]
            || ln_quotient(x, self.scale),
        )
    }

    #[inline(always)]
    fn value(&self, odds: Odds<S>) -> V<S> {
        odds.factor * times_exp(self.scale, odds.exponent)
    }
}

impl<S: Simd> Formulas<S> for F<S> {
    #[simd]
    fn log_density(&self, x: V<S>) -> V<S> {
        let log = self.shapes.ln_peak - self.shapes.deviance(&self.at(x)) - ln(x);
        x.simd_eq(0.0).select(at_end(self.shapes.shapes[0], like(x, 0.0)), log)
    }

    #[simd]
    fn tail(&self, x: V<S>, upper: bool) -> V<S> {
        self.shapes.tail_at(Mask::splat(x.token(), upper), &self.at(x)).value()
    }

    #[simd]
    fn quantile(&self, q: V<S>, upper: bool) -> V<S> {
        self.value(self.shapes.quantile(q, upper))
    }

    #[simd]
    fn far_log_tail(&self, x: V<S>, upper: bool) -> V<S> {
        self.shapes.tail_at(Mask::splat(x.token(), upper), &self.at(x)).ln()
    }

    #[simd]
    fn far_quantile(&self, log_q: V<S>, upper: bool) -> V<S> {
        self.value(self.shapes.far_quantile(log_q, upper))
    }
}

/// With `t = (x − centre) / scale`, `t² / df` is the odds of a beta variate with shapes `1/2` and
/// `df / 2`.
pub struct StudentT<S: Simd> {
    df: V<S>,
    centre: V<S>,
    scale: V<S>,
    /// `df`, up to where the tails are the normal's. With more, the odds could underflow.
    capped_df: V<S>,
    // The density needs only the first of these, and the tails only the second.
    ln_peak: OnceCell<V<S>>,
    shapes: OnceCell<Shapes<S>>,
}

impl<S: Simd> StudentT<S> {
    #[inline(always)]
    pub fn new(df: V<S>, centre: V<S>, scale: V<S>) -> Self {
        let (ln_peak, shapes) = Default::default();
        Self { df, centre, scale, capped_df: df.min(1e100), ln_peak, shapes }
    }

    #[simd]
    fn find_ln_peak(&self, df: V<S>) -> V<S> {
        let half = 0.5 * df;
        ln_rising(half, like(df, 0.5)) + 0.5 * ln(1.0 + SHIFT / half) - LN_SQRT_2PI - ln(self.scale)
    }

    #[simd]
    fn find_shapes(df: V<S>) -> Shapes<S> {
        Shapes::beta(like(df, 0.5), 0.5 * df)
    }

    #[inline(always)]
    fn shapes(&self) -> &Shapes<S> {
        self.shapes.get_or_init(|| Self::find_shapes(self.capped_df))
    }

    /// `ln(t² / df)`, though `t` may be out of range.
    #[simd]
    fn ln_odds(&self, x: V<S>, df: V<S>) -> V<S> {
        2.0 * ln_quotient((x - self.centre).abs(), self.scale) - ln(df)
    }

    /// The two tails beyond `x` and its mirror image together.
    #[inline(always)]
    fn both_tails(&self, x: V<S>) -> Tail<S> {
        let (t, df) = ((x - self.centre) / self.scale, self.capped_df);
        let point = self.shapes().at_any_odds(
            t * (t / df),
            #[inline(always)]
            || self.ln_odds(x, df),
        );
        self.shapes().tail_at(Mask::splat(x.token(), true), &point)
    }

    /// The distance from the centre.
    #[inline(always)]
    fn distance(&self, odds: Odds<S>) -> V<S> {
        let (df, root) = (self.capped_df, exp(0.25 * odds.exponent));
        df.sqrt() * odds.factor.sqrt() * root * self.scale * root
    }
}

impl<S: Simd> Formulas<S> for StudentT<S> {
    #[simd]
    fn ends(&self, simd: S) -> [V<S>; 2] {
        [V::splat(simd, f64::NEG_INFINITY), V::splat(simd, f64::INFINITY)]
    }

    #[simd]
    fn log_density(&self, x: V<S>) -> V<S> {
        let t = (x - self.centre) / self.scale;
        let mut log = ln_1p(t * (t / self.df));
        if log.is_infinite().any_true() {
            log = log.is_infinite().select(self.ln_odds(x, self.df), log);
        }
        *self.ln_peak.get_or_init(|| self.find_ln_peak(self.df)) - 0.5 * (self.df + 1.0) * log
    }

    #[simd]
    fn tail(&self, x: V<S>, upper: bool) -> V<S> {
        let beyond = 0.5 * self.both_tails(x).value();
        either(upper, x.simd_gt(self.centre), x.simd_lt(self.centre)).select(beyond, 1.0 - beyond)
    }

    #[simd]
    fn quantile(&self, q: V<S>, upper: bool) -> V<S> {
        // The median is the centre, so any level may stand in for it.
        let (is_median, both) = (q.simd_eq(0.5), 2.0 * q.min(1.0 - q));
        let odds = self.shapes().quantile(put(is_median, 0.5, both), true);
        let distance = put(is_median, 0.0, self.distance(odds));
        self.centre + distance.copysign(either(upper, 0.5 - q, q - 0.5))
    }

    #[simd]
    fn far_log_tail(&self, x: V<S>, _: bool) -> V<S> {
        self.both_tails(x).ln() - LN_2
    }

    #[simd]
    fn far_quantile(&self, log_q: V<S>, upper: bool) -> V<S> {
        let distance = self.distance(self.shapes().far_quantile(log_q + LN_2, true));
        self.centre + either(upper, distance, -distance)
    }
}
