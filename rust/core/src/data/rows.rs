//! Borrowed data matrices, dense or sparse, `f32` or `f64`, seen row by row.
//!
//! A solver is written once, generic over [`Rows`], and entered through
//! [`with_rows!`](crate::with_rows).

use fearless_simd::f64x8;
use fearless_simd::prelude::*;
use ndarray::ArrayView2;

use crate::runtime::blocks;
use crate::simd::Real;
use crate::{Context, Result, dispatch, ensure, invalid};

#[derive(Clone, Copy, Debug)]
pub enum Row<'a, T> {
    Dense(&'a [T]),
    /// Columns are in range, but may repeat or be out of order: see [`Csr::is_canonical`].
    Sparse {
        columns: &'a [u32],
        values: &'a [T],
    },
}

impl<T: Real> Row<'_, T> {
    /// Calls `visit(column, value)` on each stored entry.
    #[inline(always)]
    pub fn for_each(self, mut visit: impl FnMut(usize, T)) {
        match self {
            Row::Dense(values) => {
                for (column, &value) in values.iter().enumerate() {
                    visit(column, value);
                }
            }
            Row::Sparse { columns, values } => {
                for (&column, &value) in columns.iter().zip(values) {
                    visit(column as usize, value);
                }
            }
        }
    }

    /// `row · weights`, summed in `f64`.
    #[inline(always)]
    pub fn dot<S: Simd>(self, simd: S, weights: &[f64]) -> f64 {
        let mut total = 0.0;
        if let Row::Dense(values) = self {
            let (vectors, tail) = values.as_chunks::<8>();
            let (weight_vectors, weight_tail) = weights[..values.len()].as_chunks::<8>();
            let mut sums = f64x8::splat(simd, 0.0);
            for (x, w) in vectors.iter().zip(weight_vectors) {
                sums = T::load_f64x8(simd, x).mul_add_precise(f64::load_f64x8(simd, w), sums);
            }
            for (x, w) in tail.iter().zip(weight_tail) {
                total += x.as_f64() * w;
            }
            return sums.reduce_sum() + total;
        }
        self.for_each(
            #[inline(always)]
            |column, value| total += value.as_f64() * weights[column],
        );
        total
    }

    /// `sums += scale × row`. Vectorises when inlined into a kernel.
    #[inline(always)]
    pub fn add_scaled_to(self, scale: f64, sums: &mut [f64]) {
        if let Row::Dense(values) = self {
            for (sum, value) in sums.iter_mut().zip(values) {
                *sum += scale * value.as_f64();
            }
            return;
        }
        self.for_each(
            #[inline(always)]
            |column, value| sums[column] += scale * value.as_f64(),
        );
    }
}

pub trait Rows: Copy + Send + Sync {
    type Value: Real;
    const SPARSE: bool;

    fn n_rows(&self) -> usize;
    fn n_cols(&self) -> usize;
    fn row(&self, index: usize) -> Row<'_, Self::Value>;

    /// Every stored value, row after row.
    fn values(&self) -> &[Self::Value];

    /// The row and column of `values()[position]`.
    fn locate(&self, position: usize) -> (usize, usize);

    /// Fails on the first NaN or infinity, saying where in the argument `name` it is.
    ///
    /// This is a pass over the data. A kernel bound by memory can skip it, and call it only for the
    /// message once its own result turns out not to be finite.
    fn check_finite(&self, context: &Context, name: &str) -> Result<()> {
        let values = self.values();
        context.for_each(blocks(values.len(), 1 << 17), values.len() / 4, |range| {
            let Some(offset) = first_non_finite(&values[range.clone()]) else { return Ok(()) };
            let value = values[range.start + offset].as_f64();
            let what = if value.is_nan() { "NaN" } else { "infinity" };
            let (row, column) = self.locate(range.start + offset);
            Err(invalid!("{name} contains {what} at row {row}, column {column}"))
        })
    }
}

pub fn first_non_finite<T: Real>(values: &[T]) -> Option<usize> {
    // Without an early exit the common, clean case vectorises.
    let clean = dispatch!(_ => values.iter().fold(true, |clean, value| clean & value.is_finite()));
    if clean { None } else { values.iter().position(|value| !value.is_finite()) }
}

/// A C-ordered matrix.
#[derive(Clone, Copy, Debug)]
pub struct Dense<'a, T> {
    values: &'a [T],
    n_rows: usize,
    n_cols: usize,
}

impl<'a, T> Dense<'a, T> {
    pub fn new(array: ArrayView2<'a, T>) -> Result<Self> {
        let (n_rows, n_cols) = array.dim();
        let values = array.to_slice().ok_or_else(|| invalid!("the matrix is not in C order"))?;
        Ok(Self { values, n_rows, n_cols })
    }

    /// The whole rows in `values`.
    pub fn from_slice(values: &'a [T], n_cols: usize) -> Self {
        let n_rows = values.len().checked_div(n_cols).unwrap_or(0);
        Self { values: &values[..n_rows * n_cols], n_rows, n_cols }
    }

    pub fn slice(&self, rows: std::ops::Range<usize>) -> Self {
        Self::from_slice(
            &self.values[rows.start * self.n_cols..rows.end * self.n_cols],
            self.n_cols,
        )
    }

    #[inline(always)]
    pub fn row_slice(&self, index: usize) -> &'a [T] {
        &self.values[index * self.n_cols..][..self.n_cols]
    }
}

impl<T: Real> Rows for Dense<'_, T> {
    type Value = T;
    const SPARSE: bool = false;

    #[inline(always)]
    fn n_rows(&self) -> usize {
        self.n_rows
    }

    #[inline(always)]
    fn n_cols(&self) -> usize {
        self.n_cols
    }

    #[inline(always)]
    fn row(&self, index: usize) -> Row<'_, T> {
        Row::Dense(self.row_slice(index))
    }

    #[inline(always)]
    fn values(&self) -> &[T] {
        self.values
    }

    fn locate(&self, position: usize) -> (usize, usize) {
        (position / self.n_cols, position % self.n_cols)
    }
}

/// A matrix in compressed sparse rows, whose offsets and columns are known to be in range.
#[derive(Clone, Copy, Debug)]
pub struct Csr<'a, T> {
    offsets: &'a [i64],
    columns: &'a [u32],
    values: &'a [T],
    n_cols: usize,
}

impl<'a, T> Csr<'a, T> {
    /// From SciPy's `indptr`, `indices` and `data`.
    pub fn new(
        context: &Context,
        (offsets, columns, values): (&'a [i64], &'a [i32], &'a [T]),
        n_cols: usize,
    ) -> Result<Self> {
        let stored = offsets.last().map_or(0, |&end| end as usize);
        ensure!(
            offsets.first() == Some(&0)
                && offsets.is_sorted()
                && stored <= columns.len().min(values.len()),
            "the sparse matrix is malformed: indptr must rise from 0 to the number of entries"
        );
        // Seen as unsigned, a negative column is too large.
        let columns: &[u32] = bytemuck::cast_slice(&columns[..stored]);
        context.for_each(columns.chunks(1 << 18), stored / 8, |block| {
            let largest = dispatch!(_ => block.iter().fold(0, |largest, &c| c.max(largest)));
            ensure!(
                (largest as usize) < n_cols.min(1 << 31),
                "the sparse matrix is malformed: it has {n_cols} columns but an entry in column {}",
                largest as i32
            );
            Ok(())
        })?;
        Ok(Self { offsets, columns, values: &values[..stored], n_cols })
    }

    /// The same entries in other columns, all below `n_cols`.
    pub(super) fn with_columns(self, columns: &'a [u32], n_cols: usize) -> Self {
        assert_eq!(columns.len(), self.columns.len());
        Self { columns, n_cols, ..self }
    }

    /// The columns and values of one row.
    #[inline(always)]
    pub fn row_slices(&self, index: usize) -> (&'a [u32], &'a [T]) {
        let range = self.offsets[index] as usize..self.offsets[index + 1] as usize;
        (&self.columns[range.clone()], &self.values[range])
    }

    /// The columns and values of this row and all later ones.
    #[inline(always)]
    pub fn entries_from(&self, index: usize) -> (&'a [u32], &'a [T]) {
        let start = self.offsets[index] as usize;
        (&self.columns[start..], &self.values[start..])
    }

    /// Whether each row's columns strictly increase. A repeated column stands for the sum of its
    /// values, which only code that is linear in the values gets right by itself.
    pub fn is_canonical(&self) -> bool {
        (0..self.offsets.len() - 1).all(|row| self.row_slices(row).0.is_sorted_by(|a, b| a < b))
    }

    fn repeats_a_column(&self) -> Result<bool> {
        if self.is_canonical() {
            return Ok(false);
        }
        // A bit for each column, set while a row is read.
        let mut seen = crate::memory::zeros::<u64>(self.n_cols.min(1 << 31).div_ceil(64))?;
        Ok((0..self.offsets.len() - 1).any(|row| {
            let (columns, mut repeats) = (self.row_slices(row).0, 0);
            for &column in columns {
                repeats |= seen[column as usize / 64] & (1 << (column % 64));
                seen[column as usize / 64] |= 1 << (column % 64);
            }
            columns.iter().for_each(|&column| seen[column as usize / 64] = 0);
            repeats != 0
        }))
    }
}

impl<T: Real> Rows for Csr<'_, T> {
    type Value = T;
    const SPARSE: bool = true;

    #[inline(always)]
    fn n_rows(&self) -> usize {
        self.offsets.len() - 1
    }

    #[inline(always)]
    fn n_cols(&self) -> usize {
        self.n_cols
    }

    #[inline(always)]
    fn row(&self, index: usize) -> Row<'_, T> {
        let (columns, values) = self.row_slices(index);
        Row::Sparse { columns, values }
    }

    #[inline(always)]
    fn values(&self) -> &[T] {
        self.values
    }

    fn locate(&self, position: usize) -> (usize, usize) {
        let row = self.offsets.partition_point(|&start| start as usize <= position) - 1;
        (row, self.columns[position] as usize)
    }
}

/// A data matrix in any of the storages that users bring.
#[derive(Clone, Copy, Debug)]
pub enum Matrix<'a> {
    DenseF32(Dense<'a, f32>),
    DenseF64(Dense<'a, f64>),
    CsrF32(Csr<'a, f32>),
    CsrF64(Csr<'a, f64>),
}

/// `with_rows!(matrix, rows => solve(rows))` evaluates the expression on a [`Matrix`]'s own storage.
#[macro_export]
macro_rules! with_rows {
    ($matrix:expr, $rows:ident => $body:expr) => {
        match $matrix {
            $crate::data::Matrix::DenseF32($rows) => $body,
            $crate::data::Matrix::DenseF64($rows) => $body,
            $crate::data::Matrix::CsrF32($rows) => $body,
            $crate::data::Matrix::CsrF64($rows) => $body,
        }
    };
}

impl Matrix<'_> {
    pub fn n_rows(&self) -> usize {
        with_rows!(self, rows => rows.n_rows())
    }

    pub fn n_cols(&self) -> usize {
        with_rows!(self, rows => rows.n_cols())
    }

    pub fn n_stored(&self) -> usize {
        with_rows!(self, rows => rows.values().len())
    }

    pub fn is_sparse(&self) -> bool {
        matches!(self, Self::CsrF32(_) | Self::CsrF64(_))
    }

    /// Whether some sparse row stores a column twice.
    pub fn repeats_a_column(&self) -> Result<bool> {
        match self {
            Self::CsrF32(x) => x.repeats_a_column(),
            Self::CsrF64(x) => x.repeats_a_column(),
            _ => Ok(false),
        }
    }

    /// See [`Rows::check_finite`].
    pub fn check_finite(&self, context: &Context, name: &str) -> Result<()> {
        with_rows!(self, rows => rows.check_finite(context, name))
    }
}
