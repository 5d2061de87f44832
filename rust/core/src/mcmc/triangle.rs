//! A triangular matrix, packed for products with one vector at a time.

use std::ops::Range;

use fearless_simd::f64x8;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use crate::dispatch;

const LANES: usize = 8;

/// Panels of eight rows, each stored column by column without its columns of zeros.
#[derive(Clone)]
pub struct Triangle {
    columns: Vec<[f64; LANES]>,
    /// For each panel, the columns that it has.
    spans: Vec<Range<usize>>,
}

impl Triangle {
    /// From the lower triangle `L` of a row-major `n × n` matrix.
    pub fn lower(l: &[f64], n: usize) -> Self {
        let entry = |row, column| if column <= row { l[row * n + column] } else { 0.0 };
        Self::pack(n, |top| 0..n.min(top + LANES), entry)
    }

    /// `Lᵀ`, from the same.
    pub fn transposed(l: &[f64], n: usize) -> Self {
        Self::pack(
            n,
            |top| top..n,
            |row, column| if row <= column { l[column * n + row] } else { 0.0 },
        )
    }

    fn pack(
        n: usize,
        span: impl Fn(usize) -> Range<usize>,
        entry: impl Fn(usize, usize) -> f64,
    ) -> Self {
        let tops = (0..n).step_by(LANES);
        let mut columns = Vec::new();
        for top in tops.clone() {
            for column in span(top) {
                let in_lane = |lane| if top + lane < n { entry(top + lane, column) } else { 0.0 };
                columns.push(std::array::from_fn(in_lane));
            }
        }
        Self { columns, spans: tops.map(span).collect() }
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
