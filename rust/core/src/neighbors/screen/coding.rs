//! The ways to write a row `u` as integers `m` times a step `s`, and the errors that they leave.
//!
//! Each gives a row a `base`, and estimates its distance from `v` by one pairwise tile:
//!
//! ```text
//! estimate = base(u) + base(v) − 2 s(u) s(v) Σ m(u)ⱼ ∘ m(v)ⱼ
//! ```
//!
//! **Words** are 16 bits, `∘` is the product, and the base is `‖û‖²` for the rounded row `û = s m`.
//! Each row has its own `s`, so an outlier costs the others no precision: `‖û − u‖ ≤ ε ‖û‖`. In `f32`
//! the estimate of `D² = ‖û − v̂‖²` is biased low by at most `2δ (‖û‖² + ‖v̂‖²)`. Since
//! `‖û‖ ≤ ‖v̂‖ + D`, both errors are bounded by the query alone:
//!
//! ```text
//! estimate ≤ D² ≤ (estimate + 6δ ‖v̂‖²) / (1 − 4δ)        | ‖u − v‖ − D | ≤ ε (2 ‖v̂‖ + D)
//! ```
//!
//! The other two are coarser, so each row accounts for its own error, its *doubt*:
//!
//! ```text
//! estimate ≤ distance ≤ estimate + doubt(u) + doubt(v)
//! ```
//!
//! **Bytes** estimate `‖u − v‖²`. With `e = ‖û − u‖`, and for any `λ > 0`,
//!
//! ```text
//! 2 |u·v − û·v̂| ≤ 2 e(u) ‖v‖ + 2 e(v) ‖û‖ ≤ b(u) + b(v),      b(u) = e² / λ + λ (‖u‖ + e)²
//! ```
//!
//! so the base is `‖u‖² − b` and the doubt is `2 b`.
//!
//! **Minima** estimate the Manhattan distance, since `|x − y| = x + y − 2 min(x, y)`. Every step is
//! 1. Values beyond 16 bits are clamped, which only shortens distances, and adds to the doubt.

use fearless_simd::prelude::*;
use fearless_simd::{f64x8, i16x32, i32x16, u16x32};

use crate::numeric::Row;
use crate::numeric::tile::Element;

/// `δ`: eight roundings to `f32`.
pub const SINGLE_ERROR: f64 = 4.0 * f32::EPSILON as f64;

/// Lengths, relative to a typical row's, whose squares `f32` holds. Shorter rows are rounded to
/// zero. Longer ones are only known to be far from any query of ordinary length.
pub const SHORTEST: f64 = 1e-15;
pub const LONGEST: f64 = 1e15;

/// The length of each `m` in words. Entries fit `i16` and products `i32`.
pub const WORDS_LENGTH: f64 = 32_000.0;

/// `λ`, which is best near the usual `e / ‖u‖`.
const BYTES_ERROR: f64 = 1.0 / 160.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Coding {
    Words,
    Bytes,
    Minima,
}

/// What is known of a rounded row besides its integers.
#[derive(Clone, Copy, Default)]
pub struct Size {
    pub step: f32,
    pub base: f64,
    pub doubt: f64,
    /// `‖u‖`, nearly; 0 for minima.
    pub length: f64,
    /// What the offset of packed [`ByteQuad`]s adds to every product with this row.
    pub excess: i32,
}

impl Coding {
    /// The number of 32-bit elements in a rounded row.
    pub fn depth(self, n_dims: usize) -> usize {
        n_dims.div_ceil(if self == Self::Bytes { 4 } else { 2 })
    }

    /// Beyond this, the error of words is too large, or the others' sums could overflow.
    pub fn most_dims(self) -> usize {
        if self == Self::Words { 1 << 20 } else { 1 << 15 }
    }

    /// Writes the `m` of `point`, which it spoils. `point` is padded with zeros to whole vectors.
    #[inline(always)]
    pub fn round<S: Simd>(self, simd: S, point: &mut [f64], rounded: &mut [u32]) -> Size {
        if self == Self::Minima {
            return to_minima(simd, point, bytemuck::cast_slice_mut(rounded));
        }
        let length = Row::Dense(point).dot(simd, point).sqrt();
        if !(SHORTEST..LONGEST).contains(&length) {
            rounded.fill(0);
            let length = if length < SHORTEST { 0.0 } else { LONGEST };
            return Size { base: length * length, length, ..Size::default() };
        }
        match self {
            Self::Words => to_words(point, length, bytemuck::cast_slice_mut(rounded)),
            _ => to_bytes(simd, point, length, bytemuck::cast_slice_mut(rounded)),
        }
    }
}

/// Adding 1.5 × 2⁵² leaves the nearest integer in the low bits.
const ROUNDER: f64 = 6_755_399_441_055_744.0;

#[inline(always)]
fn to_words(point: &[f64], length: f64, rounded: &mut [i16]) -> Size {
    let step = (length / WORDS_LENGTH) as f32;
    let (per_step, mut square) = (f64::from(step).recip(), 0);
    for (integer, value) in rounded.iter_mut().zip(point) {
        *integer = (value * per_step + ROUNDER).to_bits() as i16;
        square += i32::from(*integer).pow(2);
    }
    let base = f64::from(square) * f64::from(step).powi(2);
    Size { step, base, length: base.sqrt(), ..Size::default() }
}

#[inline(always)]
fn to_bytes<S: Simd>(simd: S, point: &mut [f64], length: f64, rounded: &mut [i8]) -> Size {
    let mut largest = f64x8::splat(simd, 0.0);
    for values in point.as_chunks().0 {
        largest = largest.max(f64x8::load_array_ref(simd, values).abs());
    }
    let step = (largest.reduce_max() / 127.0) as f32;
    let (per_step, mut total) = (f64::from(step).recip(), 0);
    for (integer, value) in rounded.iter_mut().zip(&mut *point) {
        let shifted = *value * per_step + ROUNDER;
        *integer = shifted.to_bits() as i8;
        total += shifted.to_bits() as i32;
        *value -= (shifted - ROUNDER) * f64::from(step);
    }
    let error = Row::Dense(point).dot(simd, point).sqrt();
    // A hundredth more covers the roundings to `f32`.
    let bias = 1.01 * (error * error / BYTES_ERROR + BYTES_ERROR * (length + error).powi(2));
    Size { step, base: length * length - bias, doubt: 2.0 * bias, length, excess: 128 * total }
}

#[inline(always)]
fn to_minima<S: Simd>(simd: S, point: &[f64], rounded: &mut [i16]) -> Size {
    const END: f64 = i16::MAX as f64;
    let mut clamped = f64x8::splat(simd, 0.0);
    for values in point.as_chunks().0 {
        clamped += (f64x8::load_array_ref(simd, values).abs() - END).max(0.0);
    }
    let (mut total, mut magnitude) = (0, 0);
    for (integer, value) in rounded.iter_mut().zip(point) {
        *integer = (value.clamp(-END, END) + ROUNDER).to_bits() as i16;
        total += i32::from(*integer);
        magnitude += i32::from(*integer).abs();
    }
    let bias = 0.501 * rounded.len() as f64 + 4.0 * SINGLE_ERROR * f64::from(magnitude);
    let doubt = 2.0 * bias + 1.001 * clamped.reduce_sum();
    Size { step: 1.0, base: f64::from(total) - bias, doubt, ..Size::default() }
}

/// Four adjacent columns. A query's are signed; those in panels are unsigned, and 128 too large.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(transparent)]
pub struct ByteQuad(u32);

impl ByteQuad {
    /// Whether bytes multiply faster than words do.
    pub fn is_fast() -> bool {
        crate::dispatch!(simd => crate::numeric::simd::has_wide_registers(simd))
    }
}

#[cfg(target_arch = "x86_64")]
fearless_simd::kernel!(
    #[inline(always)]
    fn add_products_of_bytes(
        simd: Avx512,
        sums: [i32; 16],
        unsigned: [u32; 16],
        signed: u32,
    ) -> [i32; 16] {
        use std::arch::x86_64::{_mm512_dpbusd_epi32, _mm512_set1_epi32};
        let signed = _mm512_set1_epi32(signed as i32);
        let sums: i32x16<_> = sums.simd_into(simd);
        let unsigned: fearless_simd::u32x16<_> = unsigned.simd_into(simd);
        let sums: i32x16<_> =
            _mm512_dpbusd_epi32(sums.into(), unsigned.into(), signed).simd_into(simd);
        sums.to_array()
    }
);

impl Element for ByteQuad {
    type Sums<S: Simd> = i32x16<S>;

    #[inline(always)]
    fn multiply_add<S: Simd>(sums: i32x16<S>, value: Self, column: &[Self]) -> i32x16<S> {
        let simd = sums.token();
        #[cfg(target_arch = "x86_64")]
        if let fearless_simd::Level::Avx512(avx512) = simd.level() {
            let column = fearless_simd::u32x16::from_slice(simd, bytemuck::cast_slice(column));
            let sums = add_products_of_bytes(avx512, sums.to_array(), column.to_array(), value.0);
            return i32x16::load_array(simd, sums);
        }
        let value: i16x32<S> = i32x16::splat(simd, value.0 as i32).bitcast();
        let column = u16x32::from_slice(simd, bytemuck::cast_slice(column));
        let [low, high]: [i16x32<S>; 2] = [(column & 0xFF).bitcast(), (column >> 8).bitcast()];
        sums + low.pairwise_dot_product((value << 8) >> 8) + high.pairwise_dot_product(value >> 8)
    }
}

/// Two adjacent columns as 16-bit integers, whose "product" is the lesser.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(transparent)]
pub struct LesserPair(i32);

impl Element for LesserPair {
    type Sums<S: Simd> = i32x16<S>;

    #[inline(always)]
    fn multiply_add<S: Simd>(sums: i32x16<S>, value: Self, column: &[Self]) -> i32x16<S> {
        let simd = sums.token();
        let value: i16x32<S> = i32x16::splat(simd, value.0).bitcast();
        let lesser = i16x32::from_slice(simd, bytemuck::cast_slice(column)).min(value);
        sums + lesser.pairwise_dot_product(i16x32::splat(simd, 1))
    }
}
