//! Eight doubles, and the elementary functions that the formulas need on them.

use std::f64::consts::{PI, SQRT_2};

use fearless_simd::prelude::*;
use fearless_simd::{f64x8, mask64x8};
use fearless_simd_macros::simd;

use crate::simd::elementary::{self, polynomial};

pub type V<S> = f64x8<S>;
pub type Mask<S> = mask64x8<S>;

/// `value` in every lane of a vector like `model`.
#[inline(always)]
pub fn like<S: Simd>(model: V<S>, value: f64) -> V<S> {
    V::splat(model.token(), value)
}

/// `value` where `condition` holds, and `rest` elsewhere.
#[inline(always)]
pub fn put<S: Simd>(condition: Mask<S>, value: f64, rest: V<S>) -> V<S> {
    condition.select(like(rest, value), rest)
}

/// `a` if `first`, else `b`.
#[inline(always)]
pub fn either<T>(first: bool, a: T, b: T) -> T {
    if first { a } else { b }
}

#[simd]
pub fn exp<S: Simd>(x: V<S>) -> V<S> {
    if x.abs().simd_lt(700.0).all_true() { elementary::exp_flushed(x) } else { elementary::exp(x) }
}

#[simd]
pub fn ln<S: Simd>(x: V<S>) -> V<S> {
    let is_normal = x.simd_ge(f64::MIN_POSITIVE) & x.simd_le(f64::MAX);
    if is_normal.all_true() { elementary::ln_normal(x) } else { elementary::ln(x) }
}

/// `ln(1 + x)`
#[simd]
pub fn ln_1p<S: Simd>(x: V<S>) -> V<S> {
    let sum = 1.0 + x;
    let (log, lost) = (ln(sum), (x - (sum - 1.0)) / sum);
    log.is_finite().select(log + lost, log)
}

/// `ln(1 + x) / x`, which is 1 at 0.
#[simd]
pub fn ln_1p_over<S: Simd>(x: V<S>) -> V<S> {
    put(x.simd_eq(0.0), 1.0, ln_1p(x) / x)
}

/// `ln(x / divisor)`, though the quotient may be out of range.
#[simd]
pub fn ln_quotient<S: Simd>(x: V<S>, divisor: V<S>) -> V<S> {
    let quotient = x / divisor;
    let (log, in_range) = (ln(quotient), quotient.is_normal());
    if in_range.all_true() { log } else { in_range.select(log, ln(x) - ln(divisor)) }
}

/// `factor × eˣ`, though the power may be out of range.
#[simd]
pub fn times_exp<S: Simd>(factor: V<S>, x: V<S>) -> V<S> {
    let power = exp(x);
    let (product, in_range) = (factor * power, power.is_normal());
    if in_range.all_true() { product } else { in_range.select(product, exp(x + ln(factor))) }
}

/// `eˣ − 1`
#[simd]
pub fn exp_m1<S: Simd>(x: V<S>) -> V<S> {
    const TAYLOR: [f64; 15] = {
        let (mut terms, mut k) = ([1.0; 15], 1);
        while k < terms.len() {
            terms[k] = terms[k - 1] / (k + 1) as f64;
            k += 1;
        }
        terms
    };
    x.abs().simd_lt(0.5).select(x * polynomial(x, &TAYLOR), exp(x) - 1.0)
}

/// 1, 1/3, 1/5, …: the series of `atanh(x) / x` in `x²`, and of `atan(x) / x` in `−x²`.
pub const ODD_RECIPROCALS: [f64; 20] = {
    let (mut terms, mut k) = ([0.0; 20], 0);
    while k < terms.len() {
        terms[k] = 1.0 / (2 * k + 1) as f64;
        k += 1;
    }
    terms
};

/// `atan(x) / π`, for `x` in [0, 1].
#[inline(always)]
pub fn atan_pi<S: Simd>(x: V<S>) -> V<S> {
    let turned = x.simd_gt(SQRT_2 - 1.0);
    let x = turned.select((x - 1.0) / (x + 1.0), x);
    let angle = x * polynomial(-x * x, &ODD_RECIPROCALS) / PI;
    turned.select(angle + 0.25, angle)
}

/// `sin x`, for `|x| ≤ π/2`.
#[inline(always)]
pub fn sin<S: Simd>(x: V<S>) -> V<S> {
    const TAYLOR: [f64; 11] = {
        let (mut terms, mut k) = ([1.0; 11], 1);
        while k < terms.len() {
            terms[k] = -terms[k - 1] / (2 * k * (2 * k + 1)) as f64;
            k += 1;
        }
        terms
    };
    x * polynomial(x * x, &TAYLOR)
}

/// The numerator and denominator of `tan(πx)`, for `x` in (−1/4, 1/4], by Lambert's fraction.
#[inline(always)]
pub fn tan_pi<S: Simd>(x: V<S>) -> (V<S>, V<S>) {
    let angle = x * PI;
    let (mut above, mut below) = (like(x, 19.0), like(x, 1.0));
    for k in (0..9).rev() {
        (above, below) = (above * f64::from(2 * k + 1) - angle * angle * below, above);
    }
    (x.simd_eq(0.25).select(above, angle * below), above)
}

/// The step to the root of `f`, from its value, its slope and `f″ / f′`. It is exact where `f` is
/// linear or exponential, as the logarithm of a tail nearly is, and of third order elsewhere.
#[inline(always)]
pub fn step_to_root<S: Simd>(f: V<S>, slope: V<S>, bend: V<S>) -> V<S> {
    let newton = -f / slope;
    newton * ln_1p_over((bend * newton).max_precise(-0.999))
}
