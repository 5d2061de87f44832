//! The continuous laws whose tails and quantiles are elementary, or those of the normal.

use std::f64::consts::LN_2;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::formulas::Formulas;
use super::normal::{LN_SQRT_2PI, normal_cdf, normal_quantile};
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
}
