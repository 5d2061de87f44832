//! The standard normal's tail and quantile.

use std::f64::consts::SQRT_2;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::vector::*;
use crate::simd::elementary::polynomial;
use crate::simd::probit::probit;

pub const LN_SQRT_2PI: f64 = 0.9189385332046728;

/// Mills's ratio `Φ(−z) / φ(z)`, for `z ≥ 0`.
#[simd]
pub fn mills_ratio<S: Simd>(z: V<S>) -> V<S> {
    /// `(1 + z)` times the ratio, in `t = (z − 5) / (z + 5)`, by interpolation at Chebyshev nodes:
    /// the even powers and the odd ones.
    const EVEN: [f64; 12] = [
        1.1568486282918946,
        0.07778159886873764,
        -0.06617760077909461,
        -0.03802659218586716,
        -0.0042012903289861386,
        0.00045704392266072,
        -2.4805835828998953e-05,
        -1.7633721137504215e-07,
        3.2054886338682205e-07,
        -6.589393318333421e-08,
        9.094218432472913e-09,
        -7.077031841982677e-10,
    ];
    const ODD: [f64; 12] = [
        -0.2294875382521129,
        0.02507217930161715,
        0.06150504584074597,
        0.016348231274349995,
        1.9530682704042314e-05,
        -0.00013437445842160464,
        2.2710081536644496e-05,
        -3.2780889332747656e-06,
        4.92889412763629e-07,
        -7.821049220473805e-08,
        1.1281645525139734e-08,
        -9.99802240829343e-10,
    ];
    let t = 1.0 - 10.0 / (z + 5.0);
    polynomial(t * t, &ODD).mul_add_precise(t, polynomial(t * t, &EVEN)) / (z + 1.0)
}

/// `Φ(z)`
#[simd]
pub fn normal_cdf<S: Simd>(z: V<S>) -> V<S> {
    const INVERSE_SQRT_2PI: f64 = 0.3989422804014327;
    let distance = z.abs().min(40.0);
    let square = distance * distance;
    let height = exp(square * -0.5) * (1.0 - 0.5 * distance.mul_sub_precise(distance, square));
    let beyond = put(z.simd_eq(0.0), 0.5, mills_ratio(distance) * INVERSE_SQRT_2PI * height);
    z.simd_lt(0.0).select(beyond, 1.0 - beyond)
}

/// `Φ⁻¹(p)` for `0 < p < 1`.
#[simd]
pub fn normal_quantile<S: Simd>(p: V<S>) -> V<S> {
    probit(p - 0.5, p.min(1.0 - p))
}

/// `ln Φ(−z)`, for `z ≥ 0`.
#[simd]
pub fn ln_normal_beyond<S: Simd>(z: V<S>) -> V<S> {
    ln(mills_ratio(z)) - LN_SQRT_2PI - 0.5 * z * z
}

/// The inverse of that, for `z > 35`. Each round divides the error by `z²`.
#[simd]
pub fn far_normal_distance<S: Simd>(log_q: V<S>) -> V<S> {
    let mut z = SQRT_2 * (-log_q).sqrt();
    for _ in 0..5 {
        z = SQRT_2 * (ln(mills_ratio(z)) - LN_SQRT_2PI - log_q).sqrt();
    }
    z
}

/// `−Φ⁻¹(q)` for `q ≤ 1/2`, where a `q` of 0 stands for a far tail that has this logarithm.
#[inline(always)]
pub fn normal_distance<S: Simd>(q: V<S>, log_q: V<S>) -> V<S> {
    let (z, far) = (-normal_quantile(q), q.simd_eq(0.0));
    if far.any_true() { far.select(far_normal_distance(log_q), z) } else { z }
}
