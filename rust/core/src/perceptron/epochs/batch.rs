//! A few rows, copied side by side in the order of their visit.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use crate::data::{Csr, Dense, Matrix, Rows, Standardiser};
use crate::linalg::vector::dot;
use crate::memory::{Buffer, reserve, resize};
use crate::perceptron::descent::Schedule;
use crate::perceptron::scaling::standardise_row;
use crate::simd::{Real, prefetch, prefetch_address};
use crate::{Result, dispatch, with_rows};

/// Rows are padded with zeros to whole quads.
pub type Quad = [f64; 4];

/// How many cache lines to ask for ahead of the copy: a little more than a core keeps in flight.
const LINES_AHEAD: usize = 48;

/// Sparse rows are copied so many entries at a time, which spares the branches on their lengths.
const CHUNK: usize = 16;

#[derive(Default)]
#[repr(align(128))]
pub struct Batch {
    pub rows: Vec<u32>,
    /// The rows that this thread will probably fetch next, if they are long enough for a [`Prefetch`].
    pub upcoming: Vec<u32>,
    pub labels: Vec<i32>,
    /// Empty if every row has the weight 1.
    pub weights: Vec<f64>,
    /// How many quads each row has.
    pub lens: Vec<usize>,
    pub values: Buffer<Quad>,
    /// The columns of `values`, if the matrix is sparse.
    pub columns: Buffer<[u32; 4]>,
    /// If measured, the largest magnitude among the values and the most quads in a row.
    pub extent: Option<(f64, usize)>,
    /// For gradient descent: the `t` of the first row's visit, and each row's rate.
    pub first_visit: f64,
    pub rates: Vec<f64>,
    /// Each row's, if the schedule is passive-aggressive, and otherwise empty.
    pub squared_norms: Vec<f64>,
}

impl Batch {
    /// Empties the batch, and makes room for `n_rows`.
    pub fn clear(&mut self, n_rows: usize) -> Result<()> {
        fn clear<T>(values: &mut Vec<T>, room: usize) -> Result<()> {
            values.clear();
            reserve(values, room)
        }
        clear(&mut self.rows, n_rows)?;
        clear(&mut self.upcoming, n_rows)?;
        clear(&mut self.labels, n_rows)?;
        clear(&mut self.weights, n_rows)?;
        clear(&mut self.lens, n_rows)
    }

    /// Copies what belongs to the `rows`, which are all that the batch holds so far.
    pub fn fetch(&mut self, x: Matrix, labels: &[i32], weights: Option<&[f64]>) -> Result<()> {
        self.labels.extend(self.rows.iter().map(|&row| labels[row as usize]));
        if let Some(weights) = weights {
            self.weights.extend(self.rows.iter().map(|&row| weights[row as usize]));
        }
        self.extent = None;
        dispatch!(simd => match x {
            Matrix::DenseF32(x) => self.copy_dense(simd, x),
            Matrix::DenseF64(x) => self.copy_dense(simd, x),
            Matrix::CsrF32(x) => self.copy_sparse(simd, x),
            Matrix::CsrF64(x) => self.copy_sparse(simd, x),
        })
    }

    pub fn standardise(&mut self, standardiser: &Standardiser, sparse: bool) {
        let values = self.values[..self.lens.iter().sum()].as_flattened_mut();
        dispatch!(_ => if sparse {
            standardise_row(standardiser, Some(self.columns.as_flattened()), values);
        } else {
            for row in values.chunks_exact_mut(standardiser.factors.len().next_multiple_of(4)) {
                standardise_row(standardiser, None, row);
            }
        });
    }

    /// Sets the rates of the rows that have been fetched.
    pub fn schedule(&mut self, schedule: Schedule, rate: f64, first_visit: f64) -> Result<()> {
        self.first_visit = first_visit;
        resize(&mut self.rates, self.rows.len().next_multiple_of(4), 0.0)?;
        dispatch!(simd => schedule.rates(simd, rate, first_visit, self.rates.as_chunks_mut().0));
        if !schedule.is_passive_aggressive() {
            return Ok(());
        }
        resize(&mut self.squared_norms, self.rows.len(), 0.0)?;
        let mut start = 0;
        dispatch!(_ => for (index, &len) in self.lens.iter().enumerate() {
            let row = self.values[start..start + len].as_flattened();
            start += len;
            self.squared_norms[index] = dot(row, row);
            if schedule == Schedule::CappedAggressive && self.squared_norms[index] == 0.0 {
                self.rates[index] = 0.0;
            }
        });
        Ok(())
    }

    /// Sets the extent, and returns whether every value is finite.
    pub fn measure(&mut self) -> bool {
        let values = self.values[..self.lens.iter().sum()].as_flattened();
        // As integers, the upper halves of magnitudes keep their order, with NaN on top.
        let halves: &[u64] = bytemuck::cast_slice(values);
        let top = dispatch!(_ => halves.iter().fold(0, |top, &x| top.max((x << 1 >> 33) as u32)));
        let longest = self.lens.iter().fold(0, |longest, &len| len.max(longest));
        let largest = f64::from_bits(u64::from(top) << 32 | u64::from(u32::MAX));
        self.extent = Some((largest, longest));
        largest.is_finite()
    }

    #[simd]
    fn copy_dense<S: Simd, T: Real>(&mut self, _simd: S, x: Dense<T>) -> Result<()> {
        let quads = x.n_cols().div_ceil(4);
        self.lens.resize(self.rows.len(), quads);
        if self.values.len() < self.rows.len() * quads {
            self.values = Buffer::zeros_2d(self.rows.len(), quads)?;
        }
        let ahead = LINES_AHEAD.div_ceil(1 + x.n_cols() * size_of::<T>() / 64);
        let rows = &self.rows[..];
        for (place, (&row, copy)) in
            rows.iter().zip(self.values.chunks_exact_mut(quads)).enumerate()
        {
            let later = rows.get(place + ahead).map_or(row, |&later| later);
            // The padding is still zero from the allocation.
            copy_row(
                x.row_slice(row as usize),
                copy.as_flattened_mut(),
                x.row_slice(later as usize),
            );
        }
        Ok(())
    }

    #[simd]
    fn copy_sparse<S: Simd, T: Real>(&mut self, _simd: S, x: Csr<T>) -> Result<()> {
        self.lens
            .extend(self.rows.iter().map(|&row| x.row_slices(row as usize).0.len().div_ceil(4)));
        let end: usize = self.lens.iter().sum();
        if self.values.len() < end + CHUNK / 4 {
            let len = 2 * end + CHUNK / 4;
            (self.values, self.columns) = (Buffer::zeros(len)?, Buffer::zeros(len)?);
        }
        // The same for each row, since a loop of varying length costs a mispredicted branch.
        let usual = 5 * end / self.rows.len().max(1);
        let ahead = LINES_AHEAD.div_ceil(2 + usual / 5);
        let (columns, values) = (self.columns.as_flattened_mut(), self.values.as_flattened_mut());
        // Different columns, so that a step does not wait for itself as it passes over them.
        let padding = [0, 1, 2, 3].map(|column: usize| column.min(x.n_cols() - 1) as u32);
        let mut start = 0;
        for (place, &row) in self.rows.iter().enumerate() {
            let later = x.entries_from(self.rows.get(place + ahead).map_or(row, |&r| r) as usize);
            prefetch_first(later.0, usual);
            prefetch_first(later.1, usual);
            let (columns, values) = (&mut columns[start..], &mut values[start..]);
            let len = x.row_slices(row as usize).0.len();
            copy_entries(x.entries_from(row as usize), len, columns, values);
            columns[len..len + 4].copy_from_slice(&padding);
            values[len..len + 4].fill(0.0);
            start += len.next_multiple_of(4);
        }
        Ok(())
    }
}

/// Asks for part of each upcoming dense row while a group computes, since the memory would otherwise
/// stand idle.
#[derive(Clone, Copy)]
pub struct Prefetch<'a> {
    rows: &'a [u32],
    /// The matrix from the start of that part in the first row.
    bytes: &'a [u8],
    row_bytes: usize,
    lines: usize,
}

impl<'a> Prefetch<'a> {
    /// Each row is cut into parts of so many cache `lines`.
    pub fn new(x: &'a Matrix, batch: &'a Batch, part: usize, lines: usize) -> Self {
        let bytes: &[u8] = with_rows!(x, x => bytemuck::cast_slice(x.values()));
        let row_bytes = bytes.len() / x.n_rows();
        let start = row_bytes.min(64 * part * lines);
        let lines = lines.min((row_bytes - start).div_ceil(64));
        let rows = if lines > 0 { &batch.upcoming[..] } else { &[] };
        Self { rows, bytes: &bytes[start..], row_bytes, lines }
    }

    #[inline(always)]
    pub fn row(self, place: usize) {
        let Some(&row) = self.rows.get(place) else { return };
        let start = self.bytes.as_ptr().wrapping_add(row as usize * self.row_bytes);
        (0..self.lines).for_each(|line| prefetch_address(start.wrapping_add(64 * line)));
    }
}

/// Widens `row` into the start of `copy`, and asks for `later`, which is as long.
#[inline(always)]
fn copy_row<T: Real>(row: &[T], copy: &mut [f64], later: &[T]) {
    let (copy, later) = (&mut copy[..row.len()], &later[..row.len()]);
    let quad = |&[a, b, c, d]: &[T; 4]| [a.as_f64(), b.as_f64(), c.as_f64(), d.as_f64()];
    let quads = row.as_chunks().0.iter().zip(later.as_chunks::<4>().0);
    for (to, (from, later)) in copy.as_chunks_mut().0.iter_mut().zip(quads) {
        prefetch(later);
        *to = quad(from);
    }
    later.last().into_iter().for_each(prefetch);
    match (copy.last_chunk_mut(), row.last_chunk()) {
        (Some(to), Some(from)) => *to = quad(from),
        _ => widen(row, copy),
    }
}

/// Copies at least `len` entries, in whole chunks where the matrix has enough after them.
#[inline(always)]
fn copy_entries<T: Real>(
    from: (&[u32], &[T]),
    len: usize,
    columns: &mut [u32],
    values: &mut [f64],
) {
    let padded = len.next_multiple_of(CHUNK);
    let (Some(from_columns), Some(from_values)) = (from.0.get(..padded), from.1.get(..padded))
    else {
        columns[..len].copy_from_slice(&from.0[..len]);
        return widen(&from.1[..len], values);
    };
    let from = from_columns.as_chunks::<CHUNK>().0.iter().zip(from_values.as_chunks::<CHUNK>().0);
    let to = columns.as_chunks_mut().0.iter_mut().zip(values.as_chunks_mut::<CHUNK>().0);
    for ((&from_columns, &from_values), (columns, values)) in from.zip(to) {
        *columns = from_columns;
        widen(&from_values, values);
    }
}

#[inline(always)]
fn widen<T: Real>(source: &[T], copy: &mut [f64]) {
    copy.iter_mut().zip(source).for_each(|(to, from)| *to = from.as_f64());
}

#[inline(always)]
fn prefetch_first<T>(values: &[T], count: usize) {
    for line in 0..=(count * size_of::<T>()).div_ceil(64) {
        prefetch_address(values.as_ptr().cast::<u8>().wrapping_add(64 * line));
    }
}
