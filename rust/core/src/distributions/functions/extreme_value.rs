//! The generalised extreme value law.
//!
//! With `z = (x − location) / scale`, `t = (1 − cz)^(1/c)` is a standard exponential variate, which
//! falls as `x` rises. At `c = 0` it is `e^(−z)`, and the law is Gumbel's.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::closed_form::{exponential_quantile, exponential_tail};
use super::formulas::Formulas;
use super::vector::*;

/// `z`, from `ln t`.
#[inline(always)]
pub fn standard_extreme_value<S: Simd>(c: V<S>, ln_t: V<S>) -> V<S> {
    let power = c * ln_t;
    power.abs().simd_gt(1e-17).select(-exp_m1(power) / c, -ln_t)
}

pub struct ExtremeValue<S: Simd> {
    c: V<S>,
    location: V<S>,
    scale: V<S>,
    ln_scale: V<S>,
}

impl<S: Simd> ExtremeValue<S> {
    #[inline(always)]
    pub fn new(c: V<S>, location: V<S>, scale: V<S>) -> Self {
        Self { c, location, scale, ln_scale: ln(scale) }
    }

    #[simd]
    fn ln_t(&self, x: V<S>) -> V<S> {
        let (c, z) = (self.c, (x - self.location) / self.scale);
        // The base is rounded once, and what that lost is added back as in `ln_1p`.
        let base = (-c).mul_add_precise(z, like(z, 1.0)).max_precise(0.0);
        let lost = (-c).mul_add_precise(z, 1.0 - base) / base;
        let mut log = ln(base) + put(base.simd_lt(0.5), 0.0, lost);
        let overflowed = base.is_infinite();
        if overflowed.any_true() {
            let ln_z = ln_quotient((x - self.location).abs(), self.scale);
            log = overflowed.select(ln(c.abs()) + ln_z, log);
        }
        (c * z).abs().simd_gt(1e-17).select(log / c, -z)
    }

    #[inline(always)]
    fn point(&self, ln_t: V<S>) -> V<S> {
        self.location + self.scale * standard_extreme_value(self.c, ln_t)
    }
}

impl<S: Simd> Formulas<S> for ExtremeValue<S> {
    #[simd]
    fn ends(&self, _: S) -> [V<S>; 2] {
        let end = self.location + self.scale * (1.0 / self.c);
        [
            put(self.c.simd_ge(0.0), f64::NEG_INFINITY, end),
            put(self.c.simd_le(0.0), f64::INFINITY, end),
        ]
    }

    #[simd]
    fn log_density(&self, x: V<S>) -> V<S> {
        let ln_t = self.ln_t(x);
        let (rise, t) = (put(self.c.simd_eq(1.0), 0.0, (1.0 - self.c) * ln_t), exp(ln_t));
        put(t.is_infinite(), f64::NEG_INFINITY, rise - t - self.ln_scale)
    }

    #[simd]
    fn tail(&self, x: V<S>, upper: bool) -> V<S> {
        exponential_tail(exp(self.ln_t(x)), !upper)
    }

    #[simd]
    fn quantile(&self, q: V<S>, upper: bool) -> V<S> {
        self.point(ln(exponential_quantile(q, !upper)))
    }

    #[simd]
    fn far_log_tail(&self, x: V<S>, upper: bool) -> V<S> {
        if upper { self.ln_t(x) } else { -exp(self.ln_t(x)) }
    }

    #[simd]
    fn far_quantile(&self, log_q: V<S>, upper: bool) -> V<S> {
        self.point(either(upper, log_q, ln(-log_q)))
    }
}
