//! The continuous laws whose tails and quantiles are elementary, or those of the normal.

use std::f64::consts::LN_2;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::formulas::Formulas;
use super::normal::{
    LN_SQRT_2PI, far_normal_distance, ln_normal_beyond, normal_cdf, normal_quantile,
};
use super::vector::*;

const LN_PI: f64 = 1.1447298858494002;

/// The ends.
pub struct Uniform<S: Simd>(pub V<S>, pub V<S>);

impl<S: Simd> Formulas<S> for Uniform<S> {
    #[simd]
    fn ends(&self, _: S) -> [V<S>; 2] {
        [self.0, self.1]
    }

    #[simd]
    fn density(&self, _: V<S>) -> V<S> {
        1.0 / (self.1 - self.0)
    }

    #[simd]
    fn log_density(&self, _: V<S>) -> V<S> {
        -ln(self.1 - self.0)
    }

    #[simd]
    fn tail(&self, x: V<S>, upper: bool) -> V<S> {
        either(upper, self.1 - x, x - self.0) / (self.1 - self.0)
    }

    #[simd]
    fn quantile(&self, q: V<S>, upper: bool) -> V<S> {
        let (start, end) = either(upper, (self.1, self.0), (self.0, self.1));
        q.simd_le(0.5).select(start + q * (end - start), end - (1.0 - q) * (end - start))
    }

    #[simd]
    fn far_log_tail(&self, x: V<S>, upper: bool) -> V<S> {
        ln_quotient(either(upper, self.1 - x, x - self.0), self.1 - self.0)
    }

    #[simd]
    fn far_quantile(&self, log_q: V<S>, upper: bool) -> V<S> {
        let distance = times_exp(self.1 - self.0, log_q);
        either(upper, self.1 - distance, self.0 + distance)
    }
}

#[derive(Clone, Copy)]
pub enum Curve {
    Normal,
    Cauchy,
    Laplace,
}

/// A curve that is symmetric about 0, shifted and scaled.
pub struct Symmetric<S: Simd> {
    curve: Curve,
    centre: V<S>,
    scale: V<S>,
    ln_scale: V<S>,
}

impl<S: Simd> Symmetric<S> {
    #[inline(always)]
    pub fn new(curve: Curve, centre: V<S>, scale: V<S>) -> Self {
        Self { curve, centre, scale, ln_scale: ln(scale) }
    }
}

impl<S: Simd> Formulas<S> for Symmetric<S> {
    #[simd]
    fn ends(&self, simd: S) -> [V<S>; 2] {
        [V::splat(simd, f64::NEG_INFINITY), V::splat(simd, f64::INFINITY)]
    }

    #[simd]
    fn log_density(&self, x: V<S>) -> V<S> {
        let z = (x - self.centre) / self.scale;
        let fall = match self.curve {
            Curve::Normal => 0.5 * z * z + LN_SQRT_2PI,
            Curve::Cauchy => {
                let (mut log, far) = (ln_1p(z * z), (z * z).is_infinite());
                if far.any_true() {
                    log = far.select(2.0 * ln_quotient((x - self.centre).abs(), self.scale), log);
                }
                log + LN_PI
            }
            Curve::Laplace => z.abs() + LN_2,
        };
        -fall - self.ln_scale
    }

    #[simd]
    fn tail(&self, x: V<S>, upper: bool) -> V<S> {
        let z = either(upper, self.centre - x, x - self.centre) / self.scale;
        let beyond = match self.curve {
            Curve::Normal => return normal_cdf(z),
            Curve::Cauchy => {
                let angle = atan_pi(z.abs().min(1.0 / z.abs()));
                z.abs().simd_gt(1.0).select(angle, 0.5 - angle)
            }
            Curve::Laplace => 0.5 * exp(-z.abs()),
        };
        z.simd_lt(0.0).select(beyond, 1.0 - beyond)
    }

    #[simd]
    fn quantile(&self, q: V<S>, upper: bool) -> V<S> {
        let (tail, offset) = (q.min(1.0 - q), q - 0.5);
        let z = match self.curve {
            Curve::Normal => normal_quantile(q),
            Curve::Cauchy => {
                let ((sine, cosine), far) = (tan_pi(tail.min(offset.abs())), tail.simd_lt(0.25));
                (far.select(cosine, sine) / far.select(sine, cosine)).copysign(offset)
            }
            Curve::Laplace => ln(2.0 * tail).copysign(offset),
        };
        self.centre + either(upper, -self.scale, self.scale) * z
    }

    #[simd]
    fn far_log_tail(&self, x: V<S>, _: bool) -> V<S> {
        let distance = (x - self.centre).abs();
        match self.curve {
            Curve::Normal => ln_normal_beyond(distance / self.scale),
            Curve::Cauchy => ln_quotient(self.scale, distance) - LN_PI,
            Curve::Laplace => -distance / self.scale - LN_2,
        }
    }

    #[simd]
    fn far_quantile(&self, log_q: V<S>, upper: bool) -> V<S> {
        let distance = match self.curve {
            Curve::Normal => self.scale * far_normal_distance(log_q),
            Curve::Cauchy => times_exp(self.scale, -log_q - LN_PI),
            Curve::Laplace => self.scale * (-log_q - LN_2),
        };
        self.centre + either(upper, distance, -distance)
    }
}

/// The law of the logarithm.
pub struct LogNormal<S: Simd>(pub Symmetric<S>);

impl<S: Simd> Formulas<S> for LogNormal<S> {
    #[simd]
    fn log_density(&self, x: V<S>) -> V<S> {
        let log = ln(x);
        put(x.simd_eq(0.0), f64::NEG_INFINITY, self.0.log_density(log) - log)
    }

    #[simd]
    fn tail(&self, x: V<S>, upper: bool) -> V<S> {
        self.0.tail(ln(x), upper)
    }

    #[simd]
    fn quantile(&self, q: V<S>, upper: bool) -> V<S> {
        exp(self.0.quantile(q, upper))
    }

    #[simd]
    fn far_log_tail(&self, x: V<S>, upper: bool) -> V<S> {
        self.0.far_log_tail(ln(x), upper)
    }

    #[simd]
    fn far_quantile(&self, log_q: V<S>, upper: bool) -> V<S> {
        exp(self.0.far_quantile(log_q, upper))
    }
}

#[inline(always)]
pub fn exponential_tail<S: Simd>(z: V<S>, upper: bool) -> V<S> {
    if upper { exp(-z) } else { -exp_m1(-z) }
}

#[inline(always)]
pub fn exponential_quantile<S: Simd>(q: V<S>, upper: bool) -> V<S> {
    -if upper { ln(q) } else { ln_1p(-q) }
}

/// Without a shape, it is the exponential law.
pub struct Weibull<S: Simd> {
    shape: Option<V<S>>,
    scale: V<S>,
    ln_factor: V<S>,
}

impl<S: Simd> Weibull<S> {
    #[inline(always)]
    pub fn new(shape: Option<V<S>>, scale: V<S>) -> Self {
        Self { shape, scale, ln_factor: ln(shape.unwrap_or(like(scale, 1.0))) - ln(scale) }
    }
}

impl<S: Simd> Formulas<S> for Weibull<S> {
    #[simd]
    fn log_density(&self, x: V<S>) -> V<S> {
        let Some(shape) = self.shape else { return self.ln_factor - x / self.scale };
        let log = ln_quotient(x, self.scale);
        let (rise, power) = (put(shape.simd_eq(1.0), 0.0, (shape - 1.0) * log), exp(shape * log));
        put(power.is_infinite(), f64::NEG_INFINITY, self.ln_factor + rise - power)
    }

    #[simd]
    fn tail(&self, x: V<S>, upper: bool) -> V<S> {
        let Some(shape) = self.shape else { return exponential_tail(x / self.scale, upper) };
        exponential_tail(exp(shape * ln_quotient(x, self.scale)), upper)
    }

    #[simd]
    fn quantile(&self, q: V<S>, upper: bool) -> V<S> {
        let z = exponential_quantile(q, upper);
        let Some(shape) = self.shape else { return self.scale * z };
        times_exp(self.scale, ln(z) / shape)
    }

    #[simd]
    fn far_log_tail(&self, x: V<S>, upper: bool) -> V<S> {
        let log = ln_quotient(x, self.scale);
        let Some(shape) = self.shape else { return either(upper, -x / self.scale, log) };
        either(upper, -exp(shape * log), shape * log)
    }

    #[simd]
    fn far_quantile(&self, log_q: V<S>, upper: bool) -> V<S> {
        match self.shape {
            None if upper => self.scale * -log_q,
            None => times_exp(self.scale, log_q),
            Some(shape) => times_exp(self.scale, either(upper, ln(-log_q), log_q) / shape),
        }
    }
}

/// `ln(x / scale)` is an exponential variate whose rate is the shape.
pub struct Pareto<S: Simd> {
    shape: V<S>,
    scale: V<S>,
    ln_factor: V<S>,
}

impl<S: Simd> Pareto<S> {
    #[inline(always)]
    pub fn new(shape: V<S>, scale: V<S>) -> Self {
        Self { shape, scale, ln_factor: ln_quotient(shape, scale) }
    }

    /// `ln(x / scale)`, with its digits beside the end of the support.
    #[inline(always)]
    fn log(&self, x: V<S>) -> V<S> {
        let log = ln_1p((x - self.scale) / self.scale);
        let far = log.is_infinite();
        if far.any_true() { far.select(ln_quotient(x, self.scale), log) } else { log }
    }
}

impl<S: Simd> Formulas<S> for Pareto<S> {
    #[simd]
    fn ends(&self, simd: S) -> [V<S>; 2] {
        [self.scale, V::splat(simd, f64::INFINITY)]
    }

    #[simd]
    fn log_density(&self, x: V<S>) -> V<S> {
        self.ln_factor - (self.shape + 1.0) * self.log(x)
    }

    #[simd]
    fn tail(&self, x: V<S>, upper: bool) -> V<S> {
        exponential_tail(self.shape * self.log(x), upper)
    }

    #[simd]
    fn quantile(&self, q: V<S>, upper: bool) -> V<S> {
        times_exp(self.scale, exponential_quantile(q, upper) / self.shape)
    }

    #[simd]
    fn far_log_tail(&self, x: V<S>, upper: bool) -> V<S> {
        if upper { -self.shape * self.log(x) } else { ln(self.shape) + ln(self.log(x)) }
    }

    #[simd]
    fn far_quantile(&self, log_q: V<S>, upper: bool) -> V<S> {
        times_exp(self.scale, either(upper, -log_q / self.shape, exp(log_q - ln(self.shape))))
    }
}
