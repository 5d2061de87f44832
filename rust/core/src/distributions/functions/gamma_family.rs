//! The continuous laws that rest on the incomplete gamma and beta functions.

use std::f64::consts::LN_2;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::formulas::Formulas;
use super::shapes::{SHIFT, Shapes};
use super::vector::*;

/// The log-density at an end, toward which it goes as the power `shape − 1` times a factor.
#[simd]
fn at_end<S: Simd>(shape: V<S>, ln_factor: V<S>) -> V<S> {
    shape.simd_eq(1.0).select(ln_factor, (1.0 - shape) * f64::INFINITY)
}

pub struct Gamma<S: Simd> {
    pub shapes: Shapes<S>,
    pub scale: V<S>,
}

impl<S: Simd> Formulas<S> for Gamma<S> {
    #[simd]
    fn log_density(&self, x: V<S>) -> V<S> {
        let point = self.shapes.at_quotient(x, self.scale);
        // Past a point that stands in for a farther one, the exponential goes on falling.
        let fall = self.shapes.deviance(&point) + (x / self.scale - point.scaled[0]);
        let (log, first) = (self.shapes.ln_peak - fall - ln(x), x.simd_eq(0.0));
        if first.all_false() {
            return log;
        }
        first.select(at_end(self.shapes.shapes[0], -ln(self.scale)), log)
    }

    #[simd]
    fn tail(&self, x: V<S>, upper: bool) -> V<S> {
        let point = self.shapes.at_quotient(x, self.scale);
        self.shapes.tail_and_front(Mask::splat(x.token(), upper), &point).0
    }

    #[simd]
    fn quantile(&self, q: V<S>, upper: bool) -> V<S> {
        let odds = self.shapes.quantile(q, upper);
        odds.factor * times_exp(self.scale, odds.exponent)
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
        self.0.tail(x, upper)
    }

    #[simd]
    fn quantile(&self, q: V<S>, upper: bool) -> V<S> {
        let odds = self.0.quantile(q, upper).value();
        odds.simd_gt(3.0).select(1.0 - 1.0 / (1.0 + odds), odds / (1.0 + odds))
    }
}

/// `t² / df` is the odds of a beta variate with shapes `1/2` and `df / 2`.
pub struct StudentT<S: Simd> {
    df: V<S>,
    shapes: Shapes<S>,
}

impl<S: Simd> StudentT<S> {
    #[inline(always)]
    pub fn new(df: V<S>) -> Self {
        // With more degrees of freedom the tails are the normal's, and the odds could underflow.
        Self { df, shapes: Shapes::beta(like(df, 0.5), 0.5 * df.min(1e30)) }
    }
}

impl<S: Simd> Formulas<S> for StudentT<S> {
    #[simd]
    fn ends(&self, simd: S) -> [V<S>; 2] {
        [V::splat(simd, f64::NEG_INFINITY), V::splat(simd, f64::INFINITY)]
    }

    #[simd]
    fn log_density(&self, t: V<S>) -> V<S> {
        let half = self.shapes.shapes[1];
        let peak = self.shapes.lead(0) + 0.5 * ln(1.0 + SHIFT / half) - 1.5 * LN_2;
        peak - 0.5 * (self.df + 1.0) * ln_1p_square(t, self.df)
    }

    #[simd]
    fn tail(&self, t: V<S>, upper: bool) -> V<S> {
        const FARTHEST: f64 = 1e200;
        let half = self.shapes.shapes[1];
        let odds = t * (t / (2.0 * half));
        let point = self.shapes.at_odds(odds.min(FARTHEST));
        let mut both = self.shapes.tail_and_front(Mask::splat(t.token(), true), &point).0;
        let far = odds.simd_gt(FARTHEST);
        if far.any_true() {
            let ln_share = ln(2.0 * half * (0.5 + SHIFT)) - 2.0 * ln(t.abs());
            both = far.select(exp(self.shapes.lead(1) + half * ln_share), both);
        }
        either(upper, -t, t).simd_lt(0.0).select(0.5 * both, 1.0 - 0.5 * both)
    }

    #[simd]
    fn quantile(&self, q: V<S>, upper: bool) -> V<S> {
        let both = 2.0 * q.min(1.0 - q);
        let odds = self.shapes.invert(both.simd_le(0.5), both.min(1.0 - both));
        let (df, root) = (2.0 * self.shapes.shapes[1], exp(0.25 * odds.exponent));
        let t = df.sqrt() * odds.factor.sqrt() * root * root;
        t.copysign(either(upper, 0.5 - q, q - 0.5))
    }
}
