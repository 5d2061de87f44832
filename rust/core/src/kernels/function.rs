//! The kernels on vectors, as functions of the dot product of suitably scaled points.

use std::f64::consts::LOG2_E;

use fearless_simd::prelude::*;

use crate::simd::elementary::polynomial_each;
use crate::simd::{Real, has_wide_registers};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum VectorKernel {
    /// `x · y`
    Linear,
    /// `(γ x · y + coef0)^degree`
    Polynomial { gamma: f64, coef0: f64, degree: u32 },
    /// `exp(−γ |x − y|²)`
    Gaussian { gamma: f64 },
    /// `tanh(γ x · y + coef0)`
    Sigmoid { gamma: f64, coef0: f64 },
}

/// `2ʳ` on `|r| ≤ ½`, to about a unit in the last place of each format.
const SINGLE_SERIES: &[f32] =
    &[1.0, std::f32::consts::LN_2 - 2e-7, 0.24022242, 0.05550734, 0.009671513, 0.0013264727];
const DOUBLE_SERIES: &[f64] = &[
    1.0,
    std::f64::consts::LN_2,
    0.24022650695910078,
    0.05550410866482158,
    0.009618129107618665,
    0.0013333558146423213,
    0.00015403530424776526,
    1.5252733820795803e-05,
    1.3215451633221434e-06,
    1.0178067267449426e-07,
    7.070977866508139e-09,
    4.45410341058704e-10,
];

/// The same with one term fewer, and its relative error.
pub(super) const COARSE_SERIES: &[f32] =
    &[0.9999993, 0.6931218, 0.24024744, 0.055917863, 0.009570102];
pub(super) const COARSE_ERROR: f32 = 3e-6;

#[inline(always)]
fn full_series<T: Real>() -> &'static [T] {
    match size_of::<T>() {
        4 => bytemuck::cast_slice(SINGLE_SERIES),
        _ => bytemuck::cast_slice(DOUBLE_SERIES),
    }
}

/// [`exp2`] levels off here, far above the subnormals, which are slow.
#[inline(always)]
pub(super) fn exp2_floor<T: Real>() -> T {
    T::from_f64(if size_of::<T>() == 4 { -90.0 } else { -900.0 })
}

/// `2ˣ` for `x` up to about 0. It takes half the multiplications of a general `exp`, which is most
/// of a Gaussian kernel on few columns.
#[inline(always)]
pub(super) fn exp2_each<S: Simd, T: Real, V: SimdFloat<S, Element = T>, const N: usize>(
    mut x: [V; N],
    series: &[T],
) -> [V; N] {
    let mantissa_bits = if size_of::<T>() == 4 { 23 } else { 52 };
    // Adding this rounds to an integer `n`, and leaves `n` in the low bits.
    let rounder = T::from_f64(1.5 * (1u64 << mantissa_bits) as f64);
    let mut exponents = [x[0].to_bits(); N];
    for i in 0..N {
        x[i] = x[i].max(exp2_floor::<T>());
        let rounded = x[i] + rounder;
        x[i] -= rounded - rounder;
        exponents[i] = rounded.to_bits() << mantissa_bits;
    }
    let mut values = polynomial_each(x, series);
    for i in 0..N {
        values[i] = V::from_bits(values[i].to_bits() + exponents[i]);
    }
    values
}

#[inline(always)]
pub(super) fn exp2<S: Simd, T: Real, V: SimdFloat<S, Element = T>>(x: V) -> V {
    exp2_each([x], full_series())[0]
}

/// Raises 2 to each value of a line, plus a bias for all and its own.
#[inline(always)]
fn exp2_line<S: Simd, T: Real>(simd: S, line: &mut [T], biases: (T, &[T])) {
    let mut done = 0;
    if has_wide_registers(simd) {
        done = exp2_groups::<S, T, 8>(simd, (line, done), biases);
    }
    done = exp2_groups::<S, T, 3>(simd, (line, done), biases);
    exp2_groups::<S, T, 1>(simd, (line, done), biases);
}

/// Takes `N` vectors at a time from `start`, and returns where it stopped.
#[inline(always)]
fn exp2_groups<S: Simd, T: Real, const N: usize>(
    simd: S,
    (line, mut start): (&mut [T], usize),
    (bias, biases): (T, &[T]),
) -> usize {
    for group in line[start..].chunks_exact_mut(N * T::LANES) {
        let biases = &biases[start..][..N * T::LANES];
        let mut x = [T::Vector::<S>::splat(simd, bias); N];
        for i in 0..N {
            x[i] += T::load(simd, &biases[i * T::LANES..][..T::LANES]);
            x[i] += T::load(simd, &group[i * T::LANES..][..T::LANES]);
        }
        let values = exp2_each(x, full_series());
        for i in 0..N {
            values[i].store_slice(&mut group[i * T::LANES..][..T::LANES]);
        }
        start += N * T::LANES;
    }
    start
}

/// The rounding error of one operation, relative to its result.
pub fn roundoff<T: Real>() -> f64 {
    T::epsilon().as_f64() / 2.0
}

/// Beyond this squared length, `|x|² + |y|² − 2 x · y` loses too many digits of a small distance.
pub(super) fn far_square<T: Real>() -> f64 {
    if size_of::<T>() == 4 { 2e3 } else { 1e6 }
}

impl VectorKernel {
    /// The same kernel with another `γ`, if it has one.
    pub(super) fn with_gamma(self, gamma: f64) -> Option<Self> {
        match self {
            Self::Linear => None,
            Self::Polynomial { coef0, degree, .. } => {
                Some(Self::Polynomial { gamma, coef0, degree })
            }
            Self::Gaussian { .. } => Some(Self::Gaussian { gamma }),
            Self::Sigmoid { coef0, .. } => Some(Self::Sigmoid { gamma, coef0 }),
        }
    }

    /// The factor on the points that absorbs `γ`. The Gaussian kernel becomes `2^(−|x − y|² / 2)`.
    pub(super) fn scale(self) -> f64 {
        match self {
            Self::Linear => 1.0,
            Self::Gaussian { gamma } => (2.0 * LOG2_E).sqrt() * gamma.sqrt(),
            Self::Polynomial { gamma, .. } | Self::Sigmoid { gamma, .. } => gamma.sqrt(),
        }
    }

    /// A bound on the kernel between scaled points of at most this squared length.
    pub(super) fn magnitude(self, square: f64) -> f64 {
        match self {
            Self::Linear => square,
            Self::Polynomial { coef0, degree, .. } => {
                let bits =
                    (0..u32::BITS - degree.leading_zeros()).rev().map(|bit| degree >> bit & 1);
                let factors = [1.0, square + coef0.abs()];
                bits.fold(1.0, |power, bit| power * power * factors[bit as usize])
            }
            Self::Gaussian { .. } | Self::Sigmoid { .. } => 1.0,
        }
    }

    /// About the largest rounding error in a kernel value of a point with `depth` coordinates and
    /// this squared length, where no other point's exceeds `largest`.
    pub(super) fn rounding<T: Real>(self, square: f64, largest: f64, depth: usize) -> f64 {
        let growth = 1.0 + (depth as f64).sqrt() / 4.0;
        let product = || self.magnitude(square).sqrt() * self.magnitude(largest).sqrt();
        let operations = match self {
            Self::Linear => growth * product(),
            Self::Polynomial { degree, .. } => f64::from(degree + 1) * growth * product(),
            Self::Sigmoid { .. } => 3.0 + growth * (square * largest).sqrt(),
            // Only points of like length have a value that is not 0. Far ones are subtracted
            // directly, which leaves the rounding of their coordinates to single precision.
            Self::Gaussian { .. } => {
                let narrowing = if size_of::<T>() == 4 { square.sqrt() / 4.0 } else { 0.0 };
                3.0 + growth * square.min(2.0 * far_square::<T>()) + narrowing
            }
        };
        operations * roundoff::<T>()
    }

    /// How many times its [`rounding`](Self::rounding) beside a point of length 1 the error of a
    /// value is beside a point of this squared length.
    pub(super) fn rounding_factor(self, square: f64) -> f64 {
        match self {
            Self::Gaussian { .. } => 1.0,
            Self::Sigmoid { .. } => square.sqrt().max(1.0),
            _ => (self.magnitude(square) / self.magnitude(1.0)).sqrt().max(1e-6),
        }
    }

    /// Turns one point's dot products into kernel values. A bias is `−|x|² / 2`.
    #[inline(always)]
    pub(super) fn apply<S: Simd, T: Real>(self, simd: S, bias: T, biases: &[T], line: &mut [T]) {
        let one = T::Vector::<S>::splat(simd, T::one());
        match self {
            Self::Linear => {}
            Self::Gaussian { .. } => exp2_line(simd, line, (bias, biases)),
            Self::Polynomial { coef0, degree, .. } => {
                let (coef0, bits) = (T::from_f64(coef0), u32::BITS - degree.leading_zeros());
                for values in line.chunks_exact_mut(T::LANES) {
                    let base = T::load(simd, values) + coef0;
                    let power = match degree {
                        2 => base * base,
                        3 => base * base * base,
                        _ => {
                            let mut power = one;
                            for bit in (0..bits).rev() {
                                power =
                                    power * power * if degree >> bit & 1 == 1 { base } else { one };
                            }
                            power
                        }
                    };
                    power.store_slice(values);
                }
            }
            Self::Sigmoid { coef0, .. } => {
                for values in line.chunks_exact_mut(T::LANES) {
                    let z = T::load(simd, values) + T::from_f64(coef0);
                    let decay = exp2(z.abs() * T::from_f64(-2.0 * LOG2_E));
                    ((one - decay) / (one + decay)).copysign(z).store_slice(values);
                }
            }
        }
    }
}
