//! Elementary functions on vectors of any width, within 2 ulp, with the same bits at every level.

use std::f64::consts::{LN_2, LOG2_E, SQRT_2};

use fearless_simd::prelude::*;

use crate::simd::Real;

/// `Σ coefficients[i] xⁱ`, by Horner's rule.
#[inline(always)]
pub fn polynomial<S: Simd, T: Real, V: SimdFloat<S, Element = T>>(x: V, coefficients: &[f64]) -> V {
    let (highest, lower) = coefficients.split_last().expect("a polynomial has a coefficient");
    let mut sum = V::splat(x.token(), T::from_f64(*highest));
    for &coefficient in lower.iter().rev() {
        sum = sum.mul_add_precise(x, T::from_f64(coefficient));
    }
    sum
}

/// [`polynomial`] of each. They advance in turn, so that none waits on its own last step.
#[inline(always)]
pub fn polynomial_each<S: Simd, T: Real, V: SimdFloat<S, Element = T>, const N: usize>(
    x: [V; N],
    coefficients: &[T],
) -> [V; N] {
    let (highest, lower) = coefficients.split_last().expect("a polynomial has a coefficient");
    let mut sums = [V::splat(x[0].token(), *highest); N];
    // Were the loop unrolled, the compiler would put the polynomials one after another again.
    let lower = if N > 1 { std::hint::black_box(lower) } else { lower };
    for &coefficient in lower.iter().rev() {
        for i in 0..N {
            sums[i] = sums[i].mul_add_precise(x[i], coefficient);
        }
    }
    sums
}

/// What [`exp`] needs to know of a floating-point format.
struct Format {
    mantissa_bits: u32,
    exponent_bias: f64,
    /// `ln 2` as the nearest number of the format, and the remainder.
    ln_2: (f64, f64),
    /// `eʳ` on `|r| ≤ ln 2 / 2`, by interpolation at Chebyshev nodes.
    exp_series: &'static [f64],
}

const SINGLE: Format = Format {
    mantissa_bits: 23,
    exponent_bias: 127.0,
    ln_2: (LN_2 as f32 as f64, LN_2 - LN_2 as f32 as f64),
    exp_series: &[
        1.0,
        1.0,
        0.5,
        0.1666657702559799,
        0.041666554662050534,
        0.008363173074513711,
        0.001392617611993558,
    ],
};

const DOUBLE: Format = Format {
    mantissa_bits: 52,
    exponent_bias: 1023.0,
    ln_2: (LN_2, 2.3190468138462996e-17),
    exp_series: &[
        1.0,
        1.0,
        0.5000000000000001,
        0.16666666666666669,
        0.041666666666624164,
        0.008333333333330065,
        0.0013888888917196719,
        0.00019841269863040545,
        2.4801521322368692e-05,
        2.7557268480310024e-06,
        2.7620075879983367e-07,
        2.5100375832561234e-08,
    ],
};

impl Format {
    #[inline(always)]
    fn of<T>() -> Self {
        if size_of::<T>() == 4 { SINGLE } else { DOUBLE }
    }

    /// Adding this rounds a small number to an integer `n`, and leaves `n + bias` in the low bits.
    #[inline(always)]
    fn rounder<T: Real>(&self) -> T {
        T::from_f64(1.5 * (1u64 << self.mantissa_bits) as f64 + self.exponent_bias)
    }

    /// `2ⁿ`, from `n + rounder`.
    #[inline(always)]
    fn power_of_two<S: Simd, V: SimdFloat<S>>(&self, rounded: V) -> V {
        V::from_bits(rounded.to_bits() << self.mantissa_bits)
    }

    /// `eˣ = 2ⁿ eʳ` with `n = round(x / ln 2)`. Returns `n + rounder` and `eʳ`.
    #[inline(always)]
    fn split_exp<S: Simd, T: Real, V: SimdFloat<S, Element = T>>(&self, x: V) -> (V, V) {
        let (rounded, r) = self.reduce(x);
        (rounded, polynomial(r, self.exp_series))
    }

    /// `n + rounder` and `r`.
    #[inline(always)]
    fn reduce<S: Simd, T: Real, V: SimdFloat<S, Element = T>>(&self, x: V) -> (V, V) {
        let rounded = x.mul_add_precise(T::from_f64(LOG2_E), self.rounder::<T>());
        let n = rounded - self.rounder::<T>();
        let r = n.mul_add_precise(T::from_f64(-self.ln_2.0), x);
        (rounded, n.mul_add_precise(T::from_f64(-self.ln_2.1), r))
    }
}

/// `eˣ` for every `x`, with gradual underflow.
#[inline(always)]
pub fn exp<S: Simd, T: Real, V: SimdFloat<S, Element = T>>(x: V) -> V {
    let format = Format::of::<T>();
    // Well past overflow and underflow, yet half of the exponent is still in range.
    let limit = V::splat(x.token(), T::from_f64(format.exponent_bias));
    let x = x.simd_gt(limit).select(limit, x.simd_lt(-limit).select(-limit, x));
    let (rounded, fraction) = format.split_exp(x);
    let n = rounded - format.rounder::<T>();
    let half = n.mul_add_precise(T::from_f64(0.5), format.rounder::<T>());
    let rest = rounded - (half - format.rounder::<T>());
    fraction * format.power_of_two(half) * format.power_of_two(rest)
}

/// A cheaper [`exp`] for `x` below the overflow threshold less one (708 or 87), such as `x ≤ 0`.
/// Results that would be subnormal are 0.
#[inline(always)]
pub fn exp_flushed<S: Simd, T: Real, V: SimdFloat<S, Element = T>>(x: V) -> V {
    let format = Format::of::<T>();
    let (rounded, fraction) = format.split_exp(x);
    let underflows = x.simd_lt(T::from_f64((1.0 - format.exponent_bias) * LN_2));
    underflows.select(V::splat(x.token(), T::zero()), fraction * format.power_of_two(rounded))
}

/// `eˣ` of each, for `|x| ≤ 708`; any other gives an arbitrary result.
#[inline(always)]
pub fn exp_each<S: Simd, V: SimdFloat<S, Element = f64>, const N: usize>(x: [V; N]) -> [V; N] {
    let (mut powers, mut rests) = (x, x);
    for i in 0..N {
        let rounded;
        (rounded, rests[i]) = DOUBLE.reduce(x[i]);
        powers[i] = DOUBLE.power_of_two(rounded);
    }
    let mut sums = polynomial_each(rests, DOUBLE.exp_series);
    for i in 0..N {
        sums[i] *= powers[i];
    }
    sums
}

/// `ln x` for every `x`.
#[inline(always)]
pub fn ln<S: Simd, V: SimdFloat<S, Element = f64>>(x: V) -> V {
    let simd = x.token();
    let tiny = x.simd_lt(f64::MIN_POSITIVE);
    let scaled = tiny.select(x * (1u64 << 54) as f64, x);
    let regular = ln_scaled(scaled, tiny.select(V::splat(simd, -54.0), V::splat(simd, 0.0)));
    let unless_small = x.simd_lt(f64::INFINITY).select(regular, x);
    let at_most_zero =
        x.simd_eq(0.0).select(V::splat(simd, f64::NEG_INFINITY), V::splat(simd, f64::NAN));
    x.simd_le(0.0).select(at_most_zero, unless_small)
}

/// A cheaper [`ln`] for finite `x ≥ f64::MIN_POSITIVE`.
#[inline(always)]
pub fn ln_normal<S: Simd, V: SimdFloat<S, Element = f64>>(x: V) -> V {
    ln_scaled(x, V::splat(x.token(), 0.0))
}

/// `ln(x 2^shift)`. With `x = 2ᵉ (1 + f)`, `1 + f` within a factor `√2` of 1, and `s = f / (2 + f)`:
/// `ln(1 + f) = 2 atanh s = f − s (f − s² P(s²))`.
#[inline(always)]
fn ln_scaled<S: Simd, V: SimdFloat<S, Element = f64>>(x: V, shift: V) -> V {
    const SERIES: &[f64] = &[
        0.666666666666667,
        0.39999999999899505,
        0.28571428625975487,
        0.2222221113479508,
        0.18182889125261723,
        0.15331721600556042,
        0.14616449685043406,
    ];
    const TWO_52: f64 = (1u64 << 52) as f64;
    let lowest = (SQRT_2 / 2.0).to_bits();
    let bits = x.to_bits() + (1f64.to_bits() - lowest);
    let exponent = V::from_bits((bits >> 52) | TWO_52.to_bits()) - (TWO_52 + 1023.0) + shift;
    let f = V::from_bits((bits & ((1u64 << 52) - 1)) + lowest) - 1.0;
    let s = f / (f + 2.0);
    let square = s * s;
    let ln_mantissa = s.mul_add_precise(square.mul_sub_precise(polynomial(square, SERIES), f), f);
    exponent.mul_add_precise(DOUBLE.ln_2.0, exponent.mul_add_precise(DOUBLE.ln_2.1, ln_mantissa))
}
