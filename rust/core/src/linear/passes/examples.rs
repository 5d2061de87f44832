//! Labelled rows in memory, and the one parallel loop over them or over a sample of them.

use std::ops::{Index, Range};

use crate::data::{Csr, Dense, Matrix, Row, Rows};
use crate::linalg::product::run_length;
use crate::memory::{collect, filled, push, reserve};
use crate::simd::{Real, prefetch};
use crate::{Context, Result, dispatch, ensure, with_rows};

#[derive(Clone, Copy)]
pub struct Examples<'a> {
    /// If sparse, no row holds a column twice.
    pub x: Matrix<'a>,
    pub labels: Labels<'a>,
    pub weights: Option<&'a [f64]>,
}

/// What each row's scores are to match.
#[derive(Clone, Copy)]
pub enum Labels<'a> {
    Classes(&'a [i32]),
    /// For either hinge.
    Values(Tube<'a>),
}

/// A score within `epsilon` of its row's target has no loss.
#[derive(Clone, Copy)]
pub struct Tube<'a> {
    pub targets: &'a [f64],
    pub epsilon: f64,
}

impl<'a> Labels<'a> {
    pub(crate) fn len(self) -> usize {
        match self {
            Self::Classes(classes) => classes.len(),
            Self::Values(tube) => tube.targets.len(),
        }
    }

    #[inline(always)]
    pub(crate) fn tube(self) -> Option<Tube<'a>> {
        match self {
            Self::Classes(_) => None,
            Self::Values(tube) => Some(tube),
        }
    }
}

/// A row's class. Values are all of class 0.
impl Index<usize> for Labels<'_> {
    type Output = i32;

    #[inline(always)]
    fn index(&self, row: usize) -> &i32 {
        match self {
            Self::Classes(classes) => &classes[row],
            Self::Values(_) => &0,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Shape {
    pub n_rows: usize,
    pub n_cols: usize,
    pub n_stored: usize,
    pub is_sparse: bool,
}

impl Shape {
    /// The work of one pass for the loss and its gradient, in dense multiply-adds: reading a value
    /// counts as a few, a sparse one as three times that, and a row's loss as thirty.
    pub fn operations(self, n_outputs: usize) -> f64 {
        let per_value = (4 + n_outputs) * if self.is_sparse { 3 } else { 1 };
        self.n_stored as f64 * per_value as f64 + self.n_rows as f64 * 30.0 * (1 + n_outputs) as f64
    }
}

/// A few consecutive rows, which stay in the cache while they are used several times.
pub struct Run<'a> {
    pub rows: Range<usize>,
    /// A matrix whose rows `within` are the shifted rows.
    pub x: Matrix<'a>,
    pub within: Range<usize>,
}

/// What a pass reads, and how it is cut into blocks for the threads.
#[derive(Clone, Copy)]
pub struct Pass<'a> {
    pub shift: &'a [f64],
    pub run_length: usize,
    /// One run in every `stride` is read.
    pub stride: usize,
    /// As [`Shape::operations`], for all the rows.
    pub operations: f64,
    /// Numbers in a partial result, which each block must clear and merge.
    pub result_len: usize,
}

impl<'a> Examples<'a> {
    /// Fails unless there are rows and columns, and a label below `n_classes` for each row.
    pub fn check(&self, n_classes: usize) -> Result<()> {
        let n_rows = self.x.n_rows();
        ensure!(
            self.labels.len() == n_rows
                && self.weights.is_none_or(|weights| weights.len() == n_rows)
                && n_rows.min(self.x.n_cols()) > 0,
            "X must have rows and columns, and one label and weight for each row"
        );
        let Labels::Classes(classes) = self.labels else { return Ok(()) };
        let highest = dispatch!(_ => classes.iter().fold(0, |most, &k| most.max(k as u32)));
        ensure!((highest as usize) < n_classes, "label {highest} is not among {n_classes} classes");
        Ok(())
    }

    pub fn shape(&self) -> Shape {
        let (x, n_stored) = (self.x, with_rows!(self.x, rows => rows.values().len()));
        Shape { n_rows: x.n_rows(), n_cols: x.n_cols(), n_stored, is_sparse: x.is_sparse() }
    }

    #[inline(always)]
    pub fn weight(&self, row: usize) -> f64 {
        self.weights.map_or(1.0, |weights| weights[row])
    }

    /// Calls `visit(column, value)` on the stored values of a row, less their `shift`.
    #[inline(always)]
    pub fn for_each_entry(&self, row: usize, shift: &[f64], mut visit: impl FnMut(usize, f64)) {
        with_rows!(self.x, rows => rows.row(row).for_each(
            #[inline(always)]
            |column, value| visit(column, value.as_f64() - shift.get(column).unwrap_or(&0.0))
        ))
    }

    /// A pass over all the rows, with a small result.
    pub fn pass<'b>(&self, shift: &'b [f64], n_outputs: usize) -> Pass<'b> {
        let operations = self.shape().operations(n_outputs);
        Pass { shift, run_length: run_length(self.x), stride: 1, operations, result_len: 0 }
    }

    /// Calls `work` on each run of the pass. Blocks of runs each start from `new()`, and are merged
    /// in order.
    pub fn fold<T: Send>(
        &self,
        context: &Context,
        pass: Pass,
        new: impl Fn() -> Result<T> + Sync,
        work: impl Fn(&mut T, Run) -> Result<()> + Sync,
        merge: impl Fn(&mut T, T) -> Result<()> + Sync,
    ) -> Result<T> {
        let n_runs = (self.labels.len().div_ceil(pass.run_length) / pass.stride).max(1);
        let nanos = (0.1 * pass.operations) as usize / pass.stride;
        // A power of two divides evenly among the usual numbers of threads.
        let least = if nanos > 100_000 + 3 * pass.result_len { 2 } else { 1 };
        let affordable = nanos / (40_000 + 24 * pass.result_len);
        let n_blocks = n_runs.min(1 << affordable.clamp(least, 256).ilog2());
        let runs_per_check = n_runs * 1_000_000 / nanos.max(1) + 1;
        let work_on_block = |block: usize| {
            let (mut result, mut copy) = (new()?, Copied::default());
            for number in block * n_runs / n_blocks..(block + 1) * n_runs / n_blocks {
                if number % runs_per_check == 0 {
                    context.check()?;
                }
                work(&mut result, self.run(context, pass, number, &mut copy)?)?;
            }
            Ok(result)
        };
        let take_in = |total: &mut Option<Result<T>>, part| {
            *total = Some(match total.take() {
                Some(total) => total.and_then(|mut total| merge(&mut total, part).map(|()| total)),
                None => Ok(part),
            });
        };
        context.fold(0..n_blocks, nanos, work_on_block, None, take_in)?.expect("a pass has a block")
    }

    fn run<'b>(
        &self,
        context: &Context,
        Pass { shift, run_length, stride, .. }: Pass,
        number: usize,
        copy: &'b mut Copied,
    ) -> Result<Run<'b>>
    where
        'a: 'b,
    {
        // An irregular offset keeps a sample from falling in step with a period in the rows.
        let offset = ((number as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) as usize % stride;
        let index = (number * stride + offset).min((self.labels.len() - 1) / run_length);
        let rows = index * run_length..self.labels.len().min((index + 1) * run_length);
        if shift.is_empty() {
            return Ok(Run { rows: rows.clone(), x: self.x, within: rows });
        }
        let x = with_rows!(self.x, x => copy.rows_of(context, x, rows.clone(), shift))?;
        Ok(Run { within: 0..rows.len(), rows, x })
    }
}

#[inline(always)]
pub fn stored<T>(row: Row<'_, T>) -> &[T] {
    let (Row::Dense(values) | Row::Sparse { values, .. }) = row;
    values
}

/// Asks memory for the start of a row.
#[inline(always)]
pub fn prefetch_row<T: Real>(row: Row<T>) {
    stored(row).iter().step_by(T::LANES).take(16).for_each(prefetch);
    if let Row::Sparse { columns, .. } = row {
        columns.iter().step_by(16).take(8).for_each(prefetch);
    }
}

/// Room for part of the data, less its shift.
#[derive(Default)]
pub struct Copied {
    offsets: Vec<i64>,
    columns: Vec<i32>,
    values: Vec<f64>,
}

impl Copied {
    /// The columns `kept`, which are at least one. Only for a new copy.
    pub fn columns_of(
        &mut self,
        context: &Context,
        x: Matrix,
        kept: &[usize],
        shift: &[f64],
    ) -> Result<Matrix<'_>> {
        let shifts = collect(kept.iter().map(|&j| shift.get(j).copied().unwrap_or(0.0)))?;
        let mut slots = filled(-1, x.n_cols())?;
        kept.iter().zip(0..).for_each(|(&column, slot)| slots[column] = slot);
        reserve(&mut self.values, if x.is_sparse() { 0 } else { x.n_rows() * kept.len() })?;
        self.offsets.push(0);
        for row in 0..x.n_rows() {
            if row % 256 == 0 {
                context.check()?;
            }
            with_rows!(x, x => match x.row(row) {
                Row::Dense(values) => self.values.extend(kept.iter().zip(&shifts).map(|(&j, shift)| values[j].as_f64() - shift)),
                Row::Sparse { columns, values } => {
                    reserve(&mut self.columns, columns.len())?;
                    reserve(&mut self.values, columns.len())?;
                    for (&j, value) in columns.iter().zip(values).filter(|(j, _)| slots[**j as usize] >= 0) {
                        self.columns.push(slots[j as usize]);
                        self.values.push(value.as_f64() - shifts[slots[j as usize] as usize]);
                    }
                    push(&mut self.offsets, self.values.len() as i64)?;
                }
            });
        }
        self.matrix(context, kept.len())
    }

    pub fn rows_of(
        &mut self,
        context: &Context,
        x: impl Rows,
        rows: impl Iterator<Item = usize> + Clone,
        shift: &[f64],
    ) -> Result<Matrix<'_>> {
        self.offsets.clear();
        self.offsets.push(0);
        self.columns.clear();
        self.values.clear();
        reserve(&mut self.values, rows.clone().map(|row| stored(x.row(row)).len()).sum())?;
        for row in rows.map(|row| x.row(row)) {
            match row {
                Row::Dense(values) => dispatch!(_ => {
                    self.values.extend(values.iter().zip(shift).map(|(x, shift)| x.as_f64() - shift))
                }),
                Row::Sparse { columns, values } => {
                    reserve(&mut self.columns, columns.len())?;
                    self.columns.extend(columns.iter().map(|&column| column as i32));
                    let entries = columns.iter().zip(values);
                    self.values.extend(entries.map(|(&j, x)| x.as_f64() - shift[j as usize]));
                    push(&mut self.offsets, self.values.len() as i64)?;
                }
            }
        }
        self.matrix(context, x.n_cols())
    }

    fn matrix(&self, context: &Context, n_cols: usize) -> Result<Matrix<'_>> {
        if self.offsets.len() == 1 {
            return Ok(Matrix::DenseF64(Dense::from_slice(&self.values, n_cols)));
        }
        Csr::new(context, (&self.offsets, &self.columns, &self.values), n_cols).map(Matrix::CsrF64)
    }
}
