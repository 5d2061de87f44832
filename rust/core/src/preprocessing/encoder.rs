//! Writes the output, a block of rows at a time.

use std::ops::Range;

use super::layout::{Column, Layout};
use crate::data::Table;
use crate::data::table::block_rows;
use crate::memory::Buffer;
use crate::runtime::blocks;
use crate::simd::Real;
use crate::{Context, Result, ensure};

pub struct Encoder<'a> {
    /// NaN is a missing cell.
    numbers: Option<Table<'a>>,
    /// Each cell's level. −1 is a missing cell, and any other code that is no level sets nothing.
    codes: Option<Table<'a>>,
    columns: Vec<Column<'a>>,
    n_rows: usize,
    n_outputs: usize,
}

/// Room for compressed sparse rows: `n_rows + 1` offsets, and an entry for every cell.
pub struct CsrOutput<'a, T> {
    pub offsets: &'a mut [i64],
    pub columns: &'a mut [i32],
    pub values: &'a mut [T],
}

impl<'a> Encoder<'a> {
    pub fn new(
        layout: &Layout<'a>,
        numbers: Option<Table<'a>>,
        codes: Option<Table<'a>>,
    ) -> Result<Self> {
        let heights = [&numbers, &codes].map(|table| table.as_ref().map(|table| table.n_rows));
        let n_rows = heights[0].or(heights[1]).unwrap_or(0);
        ensure!(heights[1].is_none_or(|own| own == n_rows), "the columns of X differ in length");
        let columns = layout.columns(width(&numbers), width(&codes))?;
        ensure!(layout.n_outputs > 0 && !columns.is_empty(), "there is no column to write");
        Ok(Self { numbers, codes, columns, n_rows, n_outputs: layout.n_outputs })
    }

    pub fn n_rows(&self) -> usize {
        self.n_rows
    }

    /// The most entries that the output can have.
    pub fn n_cells(&self) -> usize {
        self.n_rows * self.columns.len()
    }

    /// Fills `out`, row after row.
    pub fn write_dense<T: Real>(&self, context: &Context, out: &mut [T]) -> Result<()> {
        ensure!(out.len() == self.n_rows * self.n_outputs, "the output has the wrong size");
        let nanos = 2 * self.n_cells() + out.len() / 2;
        let step = self.block_rows();
        let parts = blocks(self.n_rows, step).zip(out.chunks_mut(step * self.n_outputs));
        let new_scratch = || Ok(Default::default());
        context.for_each_with(parts, nanos, new_scratch, |scratch, (rows, out)| {
            let cells = self.read(rows, scratch)?;
            for (row, out) in out.chunks_exact_mut(self.n_outputs).enumerate() {
                out.fill(T::zero());
                self.for_each_entry(&cells, row, |column, value: T| out[column] += value)?;
            }
            Ok(())
        })
    }

    /// Stores no zeros, so the entries may end before the room does.
    pub fn write_sparse<T: Real>(&self, context: &Context, out: CsrOutput<T>) -> Result<()> {
        let CsrOutput { offsets, columns, values } = out;
        let (n_cells, step) = (self.n_cells(), self.block_rows());
        ensure!(
            offsets.len() == self.n_rows + 1 && columns.len() == n_cells && values.len() == n_cells,
            "the output has the wrong size"
        );
        // Each block starts where it would if every cell had an entry, and counts from there.
        let room = step * self.columns.len();
        let entries = columns.chunks_mut(room).zip(values.chunks_mut(room));
        let parts = blocks(self.n_rows, step).zip(offsets[1..].chunks_mut(step)).zip(entries);
        let new_scratch = || Ok(Default::default());
        context.for_each_with(parts, 3 * n_cells, new_scratch, |scratch, part| {
            let ((rows, ends), (columns, values)) = part;
            let (cells, mut len) = (self.read(rows, scratch)?, 0);
            for (row, end) in ends.iter_mut().enumerate() {
                self.for_each_entry(&cells, row, |column, value: T| {
                    (columns[len], values[len]) = (column as i32, value);
                    len += usize::from(value != T::zero());
                })?;
                *end = len as i64;
            }
            Ok(())
        })?;
        offsets[0] = 0;
        let mut n_entries = 0;
        for (block, ends) in offsets[1..].chunks_mut(step).enumerate() {
            let own = block * room..block * room + ends[ends.len() - 1] as usize;
            if own.start > n_entries {
                columns.copy_within(own.clone(), n_entries);
                values.copy_within(own.clone(), n_entries);
            }
            ends.iter_mut().for_each(|end| *end += n_entries as i64);
            n_entries += own.len();
        }
        Ok(())
    }

    fn block_rows(&self) -> usize {
        block_rows(1 << 14, self.columns.len()).max(32)
    }

    fn read<'s>(
        &'s self,
        rows: Range<usize>,
        [for_numbers, for_codes]: &'s mut [Buffer<f64>; 2],
    ) -> Result<BlockOfCells<'s>> {
        let read = |table: &'s Option<Table>, scratch| match table {
            Some(table) => table.read(rows.clone(), scratch).map(|block| block.values),
            None => Ok(&[][..]),
        };
        let (numbers, codes) = (read(&self.numbers, for_numbers)?, read(&self.codes, for_codes)?);
        Ok(BlockOfCells { first_row: rows.start, numbers, codes })
    }

    /// Calls `set(output column, value)` for each cell of a row. A cell that sets nothing gives 0 in
    /// column 0, since a branch on the data would be mispredicted.
    #[inline(always)]
    fn for_each_entry<T: Real>(
        &self,
        cells: &BlockOfCells,
        row: usize,
        mut set: impl FnMut(usize, T),
    ) -> Result<()> {
        let numbers = &cells.numbers[row * width(&self.numbers)..];
        let codes = &cells.codes[row * width(&self.codes)..];
        for column in &self.columns {
            let (output, value) = match *column {
                Column::Numeric { index, flag, .. } if numbers[index].is_nan() => (flag, T::one()),
                Column::Numeric { index, mean, scale, output, .. } => {
                    let value = T::from_f64((numbers[index] - mean) / scale);
                    if !value.is_finite() {
                        return too_far(numbers[index], cells.first_row + row);
                    }
                    (output, value)
                }
                Column::Categorical { index, outputs } => {
                    let slot = (codes[index] + 1.0) as i32 as usize;
                    (outputs.get(slot).copied().unwrap_or(-1), T::one())
                }
            };
            set(output.max(0) as usize, [value, T::zero()][usize::from(output < 0)]);
        }
        Ok(())
    }
}

/// Consecutive rows of both tables, each row after row.
struct BlockOfCells<'a> {
    first_row: usize,
    numbers: &'a [f64],
    codes: &'a [f64],
}

fn width(table: &Option<Table>) -> usize {
    table.as_ref().map_or(0, |table| table.n_cols)
}

#[cold]
fn too_far(value: f64, row: usize) -> Result<()> {
    Err(crate::invalid!(
        "X has {value:e} at row {row}, which is too far from its column's mean to be standardised"
    ))
}
