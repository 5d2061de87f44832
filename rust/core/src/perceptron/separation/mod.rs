//! Whether a hyperplane separates two classes, which the rule can take millions of epochs to show.
//!
//! [`hulls`] always finds out, but is for few columns. [`reflection`] suits any number, but cannot
//! prove an overlap. Like the rule's, the weights of both are a sum of rows `yᵢ xᵢ` with multipliers
//! `≥ 0`, and have the same bits for dense and sparse rows.

pub mod hulls;
mod mixture;
pub mod reflection;

use fearless_simd::f64x8;
use fearless_simd::prelude::*;

use super::scaling::ColumnScale;
use crate::data::{Matrix, Row, Rows};
use crate::simd::Real;
use crate::with_rows;

/// A row's index, and whether it is positive.
pub type Example = (u32, bool);

#[derive(Clone, Copy)]
pub struct Problem<'a> {
    /// Sparse rows must be canonical.
    pub x: Matrix<'a>,
    /// If given, weights are those of the standardised columns.
    pub scales: Option<&'a [ColumnScale]>,
    pub examples: &'a [Example],
    pub fit_intercept: bool,
}

pub enum Verdict {
    /// The weights and the intercept of a hyperplane.
    Separable(Vec<f64>, f64),
    Overlapping,
    Unknown,
}

impl Problem<'_> {
    /// A row as the weights see it.
    #[inline(always)]
    fn row<'s>(&'s self, index: u32, scratch: &'s mut Vec<f64>) -> Row<'s, f64> {
        match (&self.x, self.scales) {
            (Matrix::DenseF64(x), None) => x.row(index as usize),
            (Matrix::CsrF64(x), None) => x.row(index as usize),
            (x, scales) => with_rows!(x, x => convert(x.row(index as usize), scales, scratch)),
        }
    }
}

#[inline(always)]
fn convert<'s, T: Real>(
    row: Row<'s, T>,
    scales: Option<&[ColumnScale]>,
    scratch: &'s mut Vec<f64>,
) -> Row<'s, f64> {
    let (Row::Dense(stored) | Row::Sparse { values: stored, .. }) = row;
    scratch.resize(scratch.len().max(stored.len()), 0.0);
    let values = &mut scratch[..stored.len()];
    for (to, from) in values.iter_mut().zip(stored) {
        *to = from.as_f64();
    }
    let Row::Sparse { columns, .. } = row else {
        for (value, scale) in values.iter_mut().zip(scales.unwrap_or(&[])) {
            *value = scale.apply(*value);
        }
        return Row::Dense(values);
    };
    if let Some(scales) = scales {
        for (value, &column) in values.iter_mut().zip(columns) {
            *value = scales[column as usize].apply(*value);
        }
    }
    Row::Sparse { columns, values }
}

/// `row · weights`, with the same bits whether the row is dense or sparse.
#[inline(always)]
fn product<S: Simd, T: Real>(simd: S, row: Row<T>, weights: &[f64]) -> f64 {
    let (vectors, last) = weights.as_chunks::<8>();
    let (mut sums, mut rest) = (f64x8::splat(simd, 0.0), 0.0);
    if let Row::Dense(values) = row {
        let (whole, tail) = values.as_chunks::<8>();
        for (x, w) in whole.iter().zip(vectors) {
            sums += T::load_f64x8(simd, x) * f64x8::load_array_ref(simd, w);
        }
        tail.iter().zip(last).for_each(|(x, w)| rest += x.as_f64() * w);
    } else {
        let mut lanes = [0.0; 9];
        row.for_each(
            #[inline(always)]
            |column, x| {
                let lane = if column < 8 * vectors.len() { column % 8 } else { 8 };
                lanes[lane] += x.as_f64() * weights[column];
            },
        );
        (sums, rest) = (f64x8::from_slice(simd, &lanes[..8]), lanes[8]);
    }
    sums.reduce_sum() + rest
}
