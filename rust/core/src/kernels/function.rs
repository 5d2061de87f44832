//! The kernels on vectors, as functions of the dot product of suitably scaled points.

use std::f64::consts::LOG2_E;

use fearless_simd::prelude::*;

use crate::numeric::Real;
use crate::numeric::elementary::polynomial;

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
const SINGLE_SERIES: &[f64] = &[
    1.0,
    0.6931469775984723,
    0.24022242084919232,
    0.05550733744244496,
    0.009671512660563115,
    0.0013264726899079975,
];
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

/// `2ˣ` for `x` up to about 0. It takes half the multiplications of a general `exp`, which is most
/// of a Gaussian kernel on few columns. It levels off far above the subnormals, which are slow.
#[inline(always)]
pub(super) fn exp2<S: Simd, T: Real, V: SimdFloat<S, Element = T>>(x: V) -> V {
    let (mantissa_bits, bias, floor, series) = match size_of::<T>() {
        4 => (23, 127.0, -90.0, SINGLE_SERIES),
        _ => (52, 1023.0, -900.0, DOUBLE_SERIES),
    };
    // Adding this rounds to an integer `n`, and leaves `n + bias` in the low bits.
    let rounder = T::from_f64(1.5 * (1u64 << mantissa_bits) as f64 + bias);
    let x = x.max(T::from_f64(floor));
    let rounded = x + rounder;
    polynomial(x - (rounded - rounder), series) * V::from_bits(rounded.to_bits() << mantissa_bits)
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
                libm::pow(square + coef0.abs(), degree.into())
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

    /// Turns one point's dot products into kernel values. A bias is `−|x|² / 2`.
    #[inline(always)]
    pub(super) fn apply<S: Simd, T: Real>(self, simd: S, bias: T, biases: &[T], line: &mut [T]) {
        let one = T::Vector::<S>::splat(simd, T::one());
        let vectors = line.chunks_exact_mut(T::LANES);
        match self {
            Self::Linear => {}
            Self::Gaussian { .. } => {
                for (values, biases) in vectors.zip(biases.chunks_exact(T::LANES)) {
                    let biases = T::Vector::<S>::from_slice(simd, biases) + bias;
                    exp2(T::Vector::<S>::from_slice(simd, values) + biases).store_slice(values);
                }
            }
            Self::Polynomial { coef0, degree, .. } => {
                for values in vectors {
                    let mut base = T::Vector::<S>::from_slice(simd, values) + T::from_f64(coef0);
                    let mut power = if degree & 1 == 1 { base } else { one };
                    let mut bits = degree >> 1;
                    while bits > 0 {
                        base = base * base;
                        if bits & 1 == 1 {
                            power *= base;
                        }
                        bits >>= 1;
                    }
                    power.store_slice(values);
                }
            }
            Self::Sigmoid { coef0, .. } => {
                for values in vectors {
                    let z = T::Vector::<S>::from_slice(simd, values) + T::from_f64(coef0);
                    let decay = exp2(z.abs() * T::from_f64(-2.0 * LOG2_E));
                    ((one - decay) / (one + decay)).copysign(z).store_slice(values);
                }
            }
        }
    }
}
