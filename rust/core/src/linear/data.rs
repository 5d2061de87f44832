//! The training rows, and the one parallel pass over them or over a sample of them.

use std::ops::Range;

use super::vector::add_to;
use super::{Problem, Remote};
use crate::data::{Csr, Dense, Matrix, Row, Rows};
use crate::linalg::product::run_length;
use crate::memory::{Buffer, reserve};
use crate::simd::Real;
use crate::{Context, Result, dispatch, with_rows};

#[derive(Clone, Copy)]
pub struct Data<'a> {
    pub x: Matrix<'a>,
    pub labels: &'a [i32],
    pub weights: Option<&'a [f64]>,
    /// Subtracted from each column's stored values as they are read. Empty for none.
    pub shift: &'a [f64],
    /// If set, passes go there, and `x` holds just a few rows: too few runs to take samples of.
    pub remote: Option<&'a Remote<'a>>,
}

/// A few consecutive rows, which stay in the cache while they are used several times.
pub struct Run<'a> {
    pub rows: Range<usize>,
    /// A matrix whose rows `within` are the shifted rows.
    pub x: Matrix<'a>,
    pub within: Range<usize>,
}

/// What a pass reads and what that costs.
#[derive(Clone, Copy)]
pub struct Pass {
    /// One run in every `stride` is read.
    pub stride: usize,
    /// The whole pass on one thread.
    pub nanos: f64,
    /// Numbers in a partial result, which each block of runs must clear and merge.
    pub result_len: usize,
}

impl<'a> Problem<'a> {
    pub(super) fn data(self) -> Data<'a> {
        let Self { x, labels, weights, remote, .. } = self;
        Data { x, labels, weights, shift: &[], remote }
    }

    /// The mean of the rows, if an intercept can make up for subtracting it; otherwise 0.
    pub(super) fn mean_row(self, context: &Context) -> Result<Buffer<f64>> {
        let (data, n_cols) = (self.data(), self.x.n_cols());
        if !self.fit_intercept {
            return Buffer::zeros(n_cols);
        }
        let share = 1.0 / data.n_rows() as f64;
        data.fold(
            context,
            Pass { stride: 1, nanos: 0.4 * data.n_stored() as f64, result_len: n_cols },
            || Buffer::zeros(n_cols),
            |mean, Run { rows, .. }| {
                with_rows!(self.x, x => dispatch!(_ => for row in rows {
                    x.row(row).add_scaled_to(share, mean);
                }));
                Ok(())
            },
            |total, part| add_to(total, &part),
        )
    }
}

impl Data<'_> {
    pub fn n_rows(&self) -> usize {
        self.remote.map_or(self.labels.len(), |remote| remote.n_rows)
    }

    pub fn n_stored(&self) -> usize {
        let here = with_rows!(self.x, rows => rows.values().len());
        self.remote.map_or(here, |remote| remote.n_stored)
    }

    pub fn run_length(&self) -> usize {
        run_length(self.x)
    }

    pub fn n_runs(&self) -> usize {
        self.labels.len().div_ceil(self.run_length())
    }

    #[inline(always)]
    pub fn weight(&self, row: usize) -> f64 {
        self.weights.map_or(1.0, |weights| weights[row])
    }

    /// The smallest positive weight.
    pub fn least_weight(&self) -> f64 {
        let positive = self.weights.unwrap_or(&[1.0]).iter().filter(|&&weight| weight > 0.0);
        let here = positive.fold(f64::INFINITY, |least, &weight| weight.min(least));
        self.remote.map_or(here, |remote| remote.least_weight)
    }

    /// Calls `visit(column, value)` on the stored, shifted values of a row.
    #[inline(always)]
    pub fn for_each_entry(&self, row: usize, mut visit: impl FnMut(usize, f64)) {
        with_rows!(self.x, rows => rows.row(row).for_each(
            #[inline(always)]
            |column, value| visit(column, value.as_f64() - self.shift.get(column).unwrap_or(&0.0))
        ))
    }

    /// Calls `work` on each run of the pass. Blocks of runs each start from `new()`, and are merged
    /// in order.
    pub fn fold<T: Send>(
        &self,
        context: &Context,
        pass: Pass,
        new: impl Fn() -> Result<T> + Sync,
        work: impl Fn(&mut T, Run) -> Result<()> + Sync,
        merge: impl Fn(&mut T, T) + Sync,
    ) -> Result<T> {
        let n_runs = (self.n_runs() / pass.stride).max(1);
        let n_blocks = pass.n_blocks().min(n_runs);
        let runs_per_check = (n_runs as f64 * 1e6 / pass.nanos.max(1.0)) as usize + 1;
        let total = context.fold(
            0..n_blocks,
            pass.nanos as usize,
            |block| {
                let (mut result, mut copy) = (new()?, Copied::default());
                for number in block * n_runs / n_blocks..(block + 1) * n_runs / n_blocks {
                    if number % runs_per_check == 0 {
                        context.check()?;
                    }
                    work(&mut result, self.run(context, number, pass.stride, &mut copy)?)?;
                }
                Ok(result)
            },
            None,
            |total, result| match total {
                Some(total) => merge(total, result),
                None => *total = Some(result),
            },
        )?;
        Ok(total.expect("a pass has a block"))
    }

    fn run<'b>(
        &'b self,
        context: &Context,
        number: usize,
        stride: usize,
        copy: &'b mut Copied,
    ) -> Result<Run<'b>> {
        // An irregular offset keeps a sample from falling in step with a period in the rows.
        let offset = ((number as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) as usize % stride;
        let index = (number * stride + offset).min(self.n_runs() - 1);
        let rows =
            index * self.run_length()..self.labels.len().min((index + 1) * self.run_length());
        if self.shift.is_empty() {
            return Ok(Run { rows: rows.clone(), x: self.x, within: rows });
        }
        copy.clear();
        with_rows!(self.x, x => rows.clone().for_each(|i| copy.push_shifted(x.row(i), self.shift)));
        let x = copy.matrix(context, self.x.n_cols())?;
        Ok(Run { within: 0..rows.len(), rows, x })
    }

    /// The shifted columns `kept`, which increase and have `n_stored` values in all.
    pub fn copy_columns(
        &self,
        context: &Context,
        kept: &[usize],
        n_stored: usize,
    ) -> Result<Copied> {
        let mut copy = Copied::default();
        reserve(&mut copy.values, n_stored)?;
        let slots = self.slots(kept);
        for row in 0..self.labels.len() {
            if row % 256 == 0 {
                context.check()?;
            }
            with_rows!(self.x, x => match x.row(row) {
                Row::Dense(values) => copy.values.extend(kept.iter().map(|&column| {
                    values[column].as_f64() - self.shift.get(column).unwrap_or(&0.0)
                })),
                Row::Sparse { .. } => {
                    self.for_each_entry(row, |column, value| {
                        if slots[column] != NO_SLOT {
                            copy.columns.push(slots[column] as i32);
                            copy.values.push(value);
                        }
                    });
                    copy.end_sparse_row();
                }
            });
        }
        Ok(copy)
    }

    /// Each column's position in `kept`, or [`NO_SLOT`].
    pub fn slots(&self, kept: &[usize]) -> Vec<u32> {
        let mut slots = vec![NO_SLOT; self.x.n_cols()];
        for (slot, &column) in kept.iter().enumerate() {
            slots[column] = slot as u32;
        }
        slots
    }
}

#[inline(always)]
pub fn stored<T>(row: Row<'_, T>) -> &[T] {
    let (Row::Dense(values) | Row::Sparse { values, .. }) = row;
    values
}

pub const NO_SLOT: u32 = u32::MAX;

impl Pass {
    /// A power of two, which divides evenly among the usual numbers of threads.
    fn n_blocks(self) -> usize {
        let overhead = self.result_len as f64;
        let least = if self.nanos > 100_000.0 + 3.0 * overhead { 2 } else { 1 };
        let affordable = (self.nanos / (40_000.0 + 24.0 * overhead)) as usize;
        1 << affordable.clamp(least, 256).ilog2()
    }
}

/// Rows copied out of the data: dense, or sparse if there are offsets.
#[derive(Default)]
pub struct Copied {
    offsets: Vec<i64>,
    columns: Vec<i32>,
    values: Vec<f64>,
}

impl Copied {
    fn clear(&mut self) {
        self.offsets.clear();
        self.columns.clear();
        self.values.clear();
    }

    fn push_shifted<T: Real>(&mut self, row: Row<T>, shift: &[f64]) {
        match row {
            Row::Dense(values) => dispatch!(_ => {
                self.values.extend(values.iter().zip(shift).map(|(x, shift)| x.as_f64() - shift))
            }),
            Row::Sparse { columns, values } => {
                self.columns.extend(columns.iter().map(|&column| column as i32));
                let entries = columns.iter().zip(values);
                self.values.extend(entries.map(|(&j, x)| x.as_f64() - shift[j as usize]));
                self.end_sparse_row();
            }
        }
    }

    fn end_sparse_row(&mut self) {
        if self.offsets.is_empty() {
            self.offsets.push(0);
        }
        self.offsets.push(self.values.len() as i64);
    }

    pub fn matrix(&self, context: &Context, n_cols: usize) -> Result<Matrix<'_>> {
        if self.offsets.is_empty() {
            return Ok(Matrix::DenseF64(Dense::from_slice(&self.values, n_cols)));
        }
        Csr::new(context, (&self.offsets, &self.columns, &self.values), n_cols).map(Matrix::CsrF64)
    }
}
