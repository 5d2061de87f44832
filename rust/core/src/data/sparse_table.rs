//! Compressed sparse rows in SciPy's dtypes, checked and read a block at a time.

use std::ops::Range;

use super::cells::Cells;
use super::table::block_rows;
use crate::memory::{Buffer, reserve};
use crate::{Result, dispatch, ensure};

#[derive(Clone, Copy, Debug)]
pub enum Indices<'a> {
    Narrow(&'a [i32]),
    Wide(&'a [i64]),
}

impl<'a> Indices<'a> {
    fn cells(self) -> Cells<'a> {
        match self {
            Self::Narrow(indices) => Cells::I32(indices),
            Self::Wide(indices) => Cells::I64(indices),
        }
    }
}

pub struct SparseTable<'a> {
    offsets: Indices<'a>,
    columns: Indices<'a>,
    values: Cells<'a>,
    pub n_rows: usize,
    pub n_cols: usize,
}

/// Rows of entries: row `i` has those in `offsets[i]..offsets[i + 1]`.
#[derive(Clone, Copy)]
pub struct Entries<'a> {
    pub offsets: &'a [usize],
    pub columns: &'a [u32],
    /// Empty where every value is 1.
    pub values: &'a [f64],
    /// The memory that the next block will come from.
    pub upcoming: [&'a [u8]; 2],
}

#[derive(Default)]
pub struct SparseScratch {
    offsets: Vec<usize>,
    columns: Vec<u32>,
    values: Buffer<f64>,
    /// For each column, the entry that last had it.
    last_seen: Buffer<usize>,
}

impl<'a> SparseTable<'a> {
    /// From SciPy's `indptr`, `indices`, `data` and `shape`.
    pub fn new(
        offsets: Indices<'a>,
        columns: Indices<'a>,
        values: Cells<'a>,
        [n_rows, n_cols]: [usize; 2],
    ) -> Result<Self> {
        ensure!(
            offsets.cells().len().checked_sub(1) == Some(n_rows)
                && columns.cells().len() == values.len(),
            "the sparse matrix is malformed: its arrays do not match its shape"
        );
        ensure!(n_cols <= 1 << 31, "X has {n_cols} columns; the limit is 2**31");
        Ok(Self { offsets, columns, values, n_rows, n_cols })
    }

    pub fn n_entries(&self) -> usize {
        self.values.len()
    }

    pub fn block_rows(&self) -> usize {
        block_rows(1 << 11, self.n_entries() / self.n_rows.max(1))
    }

    /// The entries of `rows`. With `sums_repeats`, a column that a row stores twice has its whole
    /// value in one entry. `finish` may change the values, which it gets padded to whole vectors.
    pub fn read<'s>(
        &'s self,
        rows: Range<usize>,
        sums_repeats: bool,
        scratch: &'s mut SparseScratch,
        finish: impl FnOnce(&mut [f64]),
    ) -> Result<Entries<'s>> {
        let SparseScratch { offsets, columns, values, last_seen } = scratch;
        let stored = self.read_offsets(rows, offsets)?;
        let columns = self.read_columns(stored.clone(), columns)?;
        let padded = stored.len().next_multiple_of(8);
        if values.len() < padded {
            *values = Buffer::zeros(padded + padded / 4)?;
        }
        self.values.convert(stored.start, &mut values[..stored.len()]);
        if sums_repeats && !columns_rise(offsets, columns) {
            if last_seen.is_empty() {
                *last_seen = Buffer::zeros(self.n_cols)?;
            }
            sum_repeats(offsets, columns, values, last_seen);
        }
        finish(&mut values[..padded]);
        let next = stored.end..stored.end + stored.len();
        let upcoming = [self.columns.cells().bytes(next.clone()), self.values.bytes(next)];
        Ok(Entries { offsets, columns, values: &values[..stored.len()], upcoming })
    }

    /// Fills `offsets`, counting from the block's first entry, and returns the block's entries.
    fn read_offsets(&self, rows: Range<usize>, offsets: &mut Vec<usize>) -> Result<Range<usize>> {
        offsets.clear();
        let rows = rows.start..=rows.end;
        match self.offsets {
            Indices::Narrow(all) => offsets.extend(all[rows].iter().map(|&at| at as usize)),
            Indices::Wide(all) => offsets.extend(all[rows].iter().map(|&at| at as usize)),
        }
        let stored = offsets[0]..offsets[offsets.len() - 1];
        ensure!(
            offsets.is_sorted() && stored.end <= self.n_entries(),
            "the sparse matrix is malformed: indptr must rise from 0 to the number of entries"
        );
        offsets.iter_mut().for_each(|offset| *offset -= stored.start);
        Ok(stored)
    }

    fn read_columns<'s>(
        &'s self,
        at: Range<usize>,
        scratch: &'s mut Vec<u32>,
    ) -> Result<&'s [u32]> {
        // Seen as unsigned, a negative column is too large.
        let columns: &[u32] = match self.columns {
            Indices::Narrow(all) => bytemuck::cast_slice(&all[at]),
            Indices::Wide(all) => {
                scratch.clear();
                reserve(scratch, at.len())?;
                scratch.resize(at.len(), 0);
                dispatch!(_ => for (narrow, &wide) in scratch.iter_mut().zip(&all[at]) {
                    *narrow = (wide as u64).min(u32::MAX.into()) as u32;
                });
                scratch
            }
        };
        let largest = dispatch!(_ => columns.iter().fold(0, |largest, &c| c.max(largest)));
        ensure!(
            (largest as usize) < self.n_cols,
            "the sparse matrix is malformed: it has an entry outside its {} columns",
            self.n_cols
        );
        Ok(columns)
    }
}

/// Whether the columns fail to rise only where a row starts, so that none repeats in a row.
fn columns_rise(offsets: &[usize], columns: &[u32]) -> bool {
    let pairs = columns.iter().zip(columns.iter().skip(1));
    let falls: usize = dispatch!(_ => pairs.map(|(a, b)| usize::from(a >= b)).sum());
    let starts = offsets.windows(2).filter(|ends| 0 < ends[0] && ends[0] < ends[1]);
    falls == starts.filter(|ends| columns[ends[0] - 1] >= columns[ends[0]]).count()
}

/// A column that repeats in a row stands for the sum of its values. Moves that to its last entry.
fn sum_repeats(offsets: &[usize], columns: &[u32], values: &mut [f64], last_seen: &mut [usize]) {
    for ends in offsets.windows(2) {
        for at in ends[0]..ends[1] {
            let earlier = std::mem::replace(&mut last_seen[columns[at] as usize], at);
            // `earlier` may be left over from another block. One test, as it nearly always fails.
            let is_in_row = earlier.wrapping_sub(ends[0]) < at - ends[0];
            if is_in_row && columns[earlier] == columns[at] {
                values[at] += std::mem::take(&mut values[earlier]);
            }
        }
    }
}
