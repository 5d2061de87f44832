//! A triangular matrix, packed for products with one vector at a time.

use std::ops::Range;

use fearless_simd::f64x8;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;
use ndarray::ArrayView2;

use crate::memory::push;
use crate::{Result, dispatch};

const LANES: usize = 8;

/// Panels of eight rows, each stored column by column without its columns of zeros.
pub struct Triangle {
    columns: Vec<[f64; LANES]>,
    /// For each panel, the columns that it has.
    spans: Vec<Range<usize>>,
}

impl Triangle {
    /// From a square matrix that is zero above its diagonal.
    pub fn lower(matrix: ArrayView2<f64>) -> Result<Self> {
        Self::pack(matrix, |top| 0..matrix.nrows().min(top + LANES))
    }

    /// From one that is zero below it.
    pub fn upper(matrix: ArrayView2<f64>) -> Result<Self> {
        Self::pack(matrix, |top| top..matrix.nrows())
    }

    fn pack(matrix: ArrayView2<f64>, span: impl Fn(usize) -> Range<usize>) -> Result<Self> {
        let tops = (0..matrix.nrows()).step_by(LANES);
        let mut columns = Vec::new();
        for top in tops.clone() {
            for column in span(top) {
                let in_lane = |lane| matrix.get((top + lane, column)).copied().unwrap_or(0.0);
                push(&mut columns, std::array::from_fn(in_lane))?;
            }
        }
        Ok(Self { columns, spans: tops.map(span).collect() })
    }

    #[inline]
    pub fn multiply(&self, vector: &[f64], product: &mut [f64]) {
        dispatch!(simd => multiply(simd, self, vector, product));
    }
}

#[simd]
fn multiply<S: Simd>(simd: S, matrix: &Triangle, vector: &[f64], product: &mut [f64]) {
    let mut columns = &matrix.columns[..];
    for (span, product) in matrix.spans.iter().zip(product.chunks_mut(LANES)) {
        let (panel, rest) = columns.split_at(span.len());
        columns = rest;
        let (column_pairs, last_column) = panel.as_chunks::<2>();
        let (value_pairs, last_value) = vector[span.clone()].as_chunks::<2>();
        // Two sums, since each addition waits for the one before.
        let (mut even, mut odd) = (f64x8::splat(simd, 0.0), f64x8::splat(simd, 0.0));
        for (pair, values) in column_pairs.iter().zip(value_pairs) {
            even += f64x8::from_slice(simd, &pair[0]) * values[0];
            odd += f64x8::from_slice(simd, &pair[1]) * values[1];
        }
        if let ([column], &[value]) = (last_column, last_value) {
            even += f64x8::from_slice(simd, column) * value;
        }
        let sums: [f64; LANES] = (even + odd).into();
        match product.first_chunk_mut::<LANES>() {
            Some(whole) => *whole = sums,
            None => product.iter_mut().zip(sums).for_each(|(out, sum)| *out = sum),
        }
    }
}
