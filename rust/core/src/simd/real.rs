//! `f32` and `f64` behind one trait, so that each algorithm is written once.

use fearless_simd::prelude::*;
use fearless_simd::{f32x8, f32x16, f64x8};
use ndarray::NdFloat;

pub trait Real: SimdFloatElement + NdFloat + bytemuck::Pod {
    /// 512 bits of `Self`: one register on AVX-512, two on AVX2, four on NEON.
    type Vector<S: Simd>: SimdFloat<S, Element = Self>;

    /// The length of [`Vector`](Self::Vector).
    const LANES: usize = 64 / size_of::<Self>();

    /// Rounds to the nearest `Self`.
    fn from_f64(value: f64) -> Self;

    fn as_f64(self) -> f64;

    /// Exactly [`LANES`](Self::LANES) values.
    #[inline(always)]
    fn load<S: Simd>(simd: S, values: &[Self]) -> Self::Vector<S> {
        Self::Vector::<S>::from_slice(simd, values)
    }

    /// Eight values, widened if need be.
    fn load_f64x8<S: Simd>(simd: S, values: &[Self; 8]) -> f64x8<S>;
}

impl Real for f32 {
    type Vector<S: Simd> = f32x16<S>;

    #[inline(always)]
    fn from_f64(value: f64) -> Self {
        value as f32
    }

    #[inline(always)]
    fn as_f64(self) -> f64 {
        self.into()
    }

    #[inline(always)]
    fn load_f64x8<S: Simd>(simd: S, values: &[Self; 8]) -> f64x8<S> {
        let (low, high) = f32x8::load_array_ref(simd, values).widen();
        low.combine(high)
    }
}

impl Real for f64 {
    type Vector<S: Simd> = f64x8<S>;

    #[inline(always)]
    fn from_f64(value: f64) -> Self {
        value
    }

    #[inline(always)]
    fn as_f64(self) -> f64 {
        self
    }

    #[inline(always)]
    fn load_f64x8<S: Simd>(simd: S, values: &[Self; 8]) -> f64x8<S> {
        f64x8::load_array_ref(simd, values)
    }
}
