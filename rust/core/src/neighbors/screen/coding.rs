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
//! The other two are coarser, so each row accounts for its own error, by an *error bound* `r`:
//!
//! ```text
//! estimate ≤ distance ≤ estimate + r(u) + r(v)
//! ```
//!
//! **Bytes** estimate `‖u − v‖²`. With `e = ‖û − u‖`, and for any `λ > 0`,
//!
//! ```text
//! 2 |u·v − û·v̂| ≤ 2 e(u) ‖v‖ + 2 e(v) ‖û‖ ≤ b(u) + b(v),      b(u) = e² / λ + λ (‖u‖ + e)²
//! ```
//!
//! so the base is `‖u‖² − b` and `r` is `2 b`.
//!
//! **Minima** estimate the Manhattan distance, since `|x − y| = x + y − 2 min(x, y)`. Every step is
//! 1. Values beyond 16 bits are clamped, which only shortens distances, and adds to `r`.

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::{__m512i, _mm512_dpbusd_epi32};

use fearless_simd::prelude::*;
use fearless_simd::{f32x16, f64x8, i16x16, i16x32, i32x16, u16x32};

use crate::simd::tile::Element;

/// Values that are rounded at once.
pub const LANES: usize = 16;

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
pub struct RowSummary {
    pub step: f32,
    pub base: f64,
    pub error_bound: f64,
    /// `‖u‖`, nearly; 0 for minima.
    pub length: f64,
    /// For bytes, `e`; for minima, the total by which its values were clamped.
    pub error: f64,
    /// What the offset of packed [`ByteQuad`]s adds to every product with this row.
    pub excess: i32,
}

/// The greatest `length` and `error` in the summaries of some rows.
#[derive(Clone, Copy, Default)]
pub struct Extremes {
    pub length: f64,
    pub error: f64,
}

impl Coding {
    /// The number of 32-bit elements in a rounded row.
    pub(super) fn depth(self, n_dims: usize) -> usize {
        n_dims.div_ceil(if self == Self::Bytes { 4 } else { 2 })
    }

    /// Beyond this, the error of words is too large, or the others' sums could overflow.
    pub(super) fn most_dims(self) -> usize {
        if self == Self::Words { 1 << 20 } else { 1 << 15 }
    }

    /// Narrows the error bound of a query far outside the rows.
    pub(super) fn sharpen(self, query: RowSummary, rows: Extremes) -> RowSummary {
        let Extremes { length, error } = rows;
        let (gain, error_bound) = match self {
            Self::Words => return query,
            Self::Bytes => {
                let products = error * query.length + query.error * (length + error);
                let bias = 2.02 * products + 4.0 * SINGLE_ERROR * query.length.powi(2);
                (0.5 * query.error_bound - bias, 2.0 * bias)
            }
            // Where only the query is clamped, the gap falls short by exactly that much.
            Self::Minima => {
                let gain = (1.0 - 4.0 * SINGLE_ERROR) * query.error - 1.001 * error;
                (gain, query.error_bound - gain)
            }
        };
        let helps = gain > 0.0 && gain.is_finite();
        if helps { RowSummary { base: query.base + gain, error_bound, ..query } } else { query }
    }

    /// Writes the `m` of `u`. Both are padded to a multiple of [`LANES`] values, `u` with zeros.
    #[inline(always)]
    pub(super) fn round<S: Simd>(
        self,
        simd: S,
        u: &[f64],
        n_dims: usize,
        m: &mut [u32],
    ) -> RowSummary {
        let [mut squares, mut largest] = [[f64x8::splat(simd, 0.0); 2]; 2];
        let u = u.as_chunks::<8>().0.as_chunks::<2>().0;
        for halves in u {
            for i in 0..2 {
                let values = f64x8::load_array_ref(simd, &halves[i]);
                squares[i] = values.mul_add(values, squares[i]);
                largest[i] = largest[i].max(values.abs());
            }
        }
        let length = (squares[0] + squares[1]).reduce_sum().sqrt();
        let largest = largest[0].max(largest[1]).reduce_max();
        match self {
            Self::Minima => to_minima(simd, u, largest, n_dims, bytemuck::cast_slice_mut(m)),
            _ if !(SHORTEST..LONGEST).contains(&length) => {
                m[..self.depth(n_dims)].fill(0);
                let (length, error_bound) =
                    if length < SHORTEST { (0.0, 0.0) } else { (LONGEST, f64::INFINITY) };
                let error_bound = if self == Self::Bytes { error_bound } else { 0.0 };
                RowSummary { base: length * length, error_bound, length, ..RowSummary::default() }
            }
            Self::Words => to_words(simd, u, length, bytemuck::cast_slice_mut(m)),
            Self::Bytes => to_bytes(simd, u, largest, length, bytemuck::cast_slice_mut(m)),
        }
    }
}

type Halves = [[f64; 8]; 2];

/// Its rounding is far below that of any coding, whose bounds leave room for it.
#[inline(always)]
fn single<S: Simd>(simd: S, [low, high]: &Halves) -> f32x16<S> {
    f64x8::load_array_ref(simd, low).narrow(f64x8::load_array_ref(simd, high))
}

/// The nearest integers, and what is left over.
#[inline(always)]
fn nearest_integers<S: Simd>(values: f32x16<S>) -> (i32x16<S>, f32x16<S>) {
    // Adding 1.5 × 2²³ leaves the nearest integer in the low bits.
    const ROUNDER: f32 = 12_582_912.0;
    let shifted = values + ROUNDER;
    (shifted.bitcast::<i32x16<S>>() - ROUNDER.to_bits() as i32, values - (shifted - ROUNDER))
}

#[inline(always)]
fn words<S: Simd>(integers: i32x16<S>) -> i16x16<S> {
    let (low, high) = integers.split();
    low.narrow(high)
}

#[inline(always)]
fn to_words<S: Simd>(simd: S, u: &[Halves], length: f64, m: &mut [i16]) -> RowSummary {
    let step = (length / WORDS_LENGTH) as f32;
    let (per_step, mut squares) = (step.recip(), i32x16::splat(simd, 0));
    for (m, values) in m.as_chunks_mut::<LANES>().0.iter_mut().zip(u) {
        let (integers, _) = nearest_integers(single(simd, values) * per_step);
        words(integers).store_array(m);
        squares += integers * integers;
    }
    let base = f64::from(squares.reduce_sum()) * f64::from(step).powi(2);
    RowSummary { step, base, length: base.sqrt(), ..RowSummary::default() }
}

#[inline(always)]
fn to_bytes<S: Simd>(simd: S, u: &[Halves], largest: f64, length: f64, m: &mut [i8]) -> RowSummary {
    let step = (largest / 127.0) as f32;
    let per_step = step.recip();
    let (mut totals, mut errors) = (i32x16::splat(simd, 0), f32x16::splat(simd, 0.0));
    for (m, values) in m.as_chunks_mut::<LANES>().0.iter_mut().zip(u) {
        let (integers, rest) = nearest_integers(single(simd, values) * per_step);
        let (low, high) = words(integers).split();
        low.narrow(high).store_array(m);
        (totals, errors) = (totals + integers, rest.mul_add(rest, errors));
    }
    let error = f64::from(errors.reduce_sum().sqrt() * step);
    // A hundredth more covers the roundings to `f32`.
    let bias = 1.01 * (error * error / BYTES_ERROR + BYTES_ERROR * (length + error).powi(2));
    let excess = 128 * totals.reduce_sum();
    RowSummary {
        step,
        base: length * length - bias,
        error_bound: 2.0 * bias,
        length,
        error,
        excess,
    }
}

#[inline(always)]
fn to_minima<S: Simd>(
    simd: S,
    u: &[Halves],
    largest: f64,
    n_dims: usize,
    m: &mut [i16],
) -> RowSummary {
    const END: f32 = i16::MAX as f32;
    let [mut totals, mut magnitudes] = [i32x16::splat(simd, 0); 2];
    for (m, values) in m.as_chunks_mut::<LANES>().0.iter_mut().zip(u) {
        let (integers, _) = nearest_integers(single(simd, values).max(-END).min(END));
        words(integers).store_array(m);
        (totals, magnitudes) = (totals + integers, magnitudes + integers.max(-integers));
    }
    let beyond = |value: &f64| (value.abs() - f64::from(END)).max(0.0);
    let values = u.as_flattened().as_flattened();
    let clamped = if largest > END.into() { values.iter().map(beyond).sum() } else { 0.0 };
    let bias = 0.505 * n_dims as f64 + 4.0 * SINGLE_ERROR * f64::from(magnitudes.reduce_sum());
    let (base, error_bound) =
        (f64::from(totals.reduce_sum()) - bias, 2.0 * bias + (1.0 + 4.0 * SINGLE_ERROR) * clamped);
    RowSummary { step: 1.0, base, error_bound, error: clamped, ..RowSummary::default() }
}

/// Four adjacent columns. A query's are signed; those in panels are unsigned, and 128 too large.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(transparent)]
pub struct ByteQuad(u32);

impl ByteQuad {
    /// Whether bytes multiply faster than words do.
    pub fn is_fast() -> bool {
        crate::dispatch!(simd => crate::simd::has_wide_registers(simd))
    }
}

#[cfg(target_arch = "x86_64")]
fearless_simd::kernel!(
    #[inline(always)]
    fn add_quad_products(_avx512: Avx512, sums: __m512i, a: __m512i, b: __m512i) -> __m512i {
        _mm512_dpbusd_epi32(sums, a, b)
    }
);

impl Element for ByteQuad {
    type Sums<S: Simd> = i32x16<S>;

    #[inline(always)]
    fn multiply_add<S: Simd>(sums: i32x16<S>, value: Self, column: &[Self]) -> i32x16<S> {
        let simd = sums.token();
        let value: i16x32<S> = i32x16::splat(simd, value.0 as i32).bitcast();
        let column = u16x32::from_slice(simd, bytemuck::cast_slice(column));
        #[cfg(target_arch = "x86_64")]
        if let Some(avx512) = simd.level().as_avx512() {
            let sums = add_quad_products(avx512, sums.into(), column.into(), value.into());
            return sums.simd_into(simd);
        }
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
