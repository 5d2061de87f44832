//! The observations as the user holds them, read a few rows at a time.

use std::borrow::Cow;
use std::ops::Range;

use fearless_simd::f64x4;
use fearless_simd::prelude::*;

use crate::hmm::quad::{Quad, load, splat};
use crate::{Result, dispatch, ensure};

/// Rows that a kernel takes at once, to reuse each parameter that it loads.
pub const BATCH: usize = 4;

/// Squares of values up to this cannot overflow.
const LARGEST_VALUE: f64 = 1e150;

#[derive(Clone, Copy)]
pub enum Values<'a> {
    F64(&'a [f64]),
    F32(&'a [f32]),
    I64(&'a [i64]),
    I32(&'a [i32]),
    U8(&'a [u8]),
}

/// Row by row. NaN is a missing cell.
#[derive(Clone, Copy)]
pub struct Table<'a> {
    pub values: Values<'a>,
    pub rows: usize,
    pub columns: usize,
}

impl<'a> Table<'a> {
    pub(super) fn doubles(&self, rows: &Range<usize>) -> Cow<'a, [f64]> {
        let cells = rows.start * self.columns..rows.end * self.columns;
        match self.values {
            Values::F64(values) => Cow::Borrowed(&values[cells]),
            Values::F32(values) => values[cells].iter().map(|&x| f64::from(x)).collect(),
            Values::I64(values) => values[cells].iter().map(|&x| x as f64).collect(),
            Values::I32(values) => values[cells].iter().map(|&x| f64::from(x)).collect(),
            Values::U8(values) => values[cells].iter().map(|&x| f64::from(x)).collect(),
        }
    }

    /// The rows, checked to be finite or missing, and whether any cell is missing.
    pub(super) fn reals(&self, rows: &Range<usize>) -> Result<(Cow<'a, [f64]>, bool)> {
        let values = self.doubles(rows);
        let ordinary = |all: bool, x: &f64| all & (x.abs() <= LARGEST_VALUE);
        if dispatch!(_ => values.iter().fold(true, ordinary)) {
            return Ok((values, false));
        }
        for (cell, x) in values.iter().enumerate() {
            ensure!(
                x.is_nan() || x.abs() <= LARGEST_VALUE,
                "X must be finite and at most {LARGEST_VALUE:e} in size, or NaN where missing; got \
                 {x:e} at row {}, column {}",
                rows.start + cell / self.columns,
                cell % self.columns
            );
        }
        Ok((values, true))
    }
}

/// Up to [`BATCH`] consecutive rows. A short batch repeats its last row, with no weight.
pub struct Batch<'a> {
    pub rows: [&'a [f64]; BATCH],
    /// Where each row begins in a tile.
    at: [usize; BATCH],
    len: usize,
}

/// Hands `work` each batch of the rows in `values`.
#[inline(always)]
pub fn for_each_batch(values: &[f64], columns: usize, stride: usize, mut work: impl FnMut(&Batch)) {
    let (mut whole, mut first) = (values.chunks_exact(BATCH * columns), 0);
    for cells in &mut whole {
        work(&Batch::new(cells, columns, first, stride, BATCH));
        first += BATCH * stride;
    }
    let cells = whole.remainder();
    if !cells.is_empty() {
        work(&Batch::new(cells, columns, first, stride, cells.len() / columns));
    }
}

impl<'a> Batch<'a> {
    #[inline(always)]
    fn new(cells: &'a [f64], columns: usize, first: usize, stride: usize, len: usize) -> Self {
        let mut batch = Self { rows: [&[]; BATCH], at: [0; BATCH], len };
        for r in 0..BATCH {
            let row = r.min(len - 1);
            (batch.rows[r], batch.at[r]) =
                (&cells[row * columns..][..columns], first + row * stride);
        }
        batch
    }

    #[inline(always)]
    pub fn store<S: Simd>(&self, values: [f64x4<S>; BATCH], tile: &mut [Quad], quad: usize) {
        for r in 0..BATCH {
            values[r].store_array(&mut tile[self.at[r] + quad]);
        }
    }

    #[inline(always)]
    pub fn weights<S: Simd>(&self, simd: S, tile: &[Quad], quad: usize) -> [f64x4<S>; BATCH] {
        let mut weights = [splat(simd, 0.0); BATCH];
        for r in 0..BATCH {
            if r < self.len {
                weights[r] = load(simd, &tile[self.at[r] + quad]);
            }
        }
        weights
    }
}

#[inline(always)]
pub fn sum<S: Simd>([a, b, c, d]: [f64x4<S>; BATCH]) -> f64x4<S> {
    (a + b) + (c + d)
}

#[inline(always)]
pub fn dot<S: Simd>(a: [f64x4<S>; BATCH], b: [f64x4<S>; BATCH]) -> f64x4<S> {
    a[1].mul_add_precise(b[1], a[0] * b[0]) + a[3].mul_add_precise(b[3], a[2] * b[2])
}
