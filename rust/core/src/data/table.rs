//! Dense data in any dtype, by rows or by columns, read as blocks of `f64` rows.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::cells::{Cells, with_slice};
use crate::memory::{Buffer, collect};
use crate::runtime::blocks;
use crate::simd::lanes::transpose_pairs;
use crate::simd::lookahead::Lookahead;
use crate::{Context, Result, dispatch, ensure};

/// How far past the end of a row a kernel may load. What it finds there it must ignore.
const OVERHANG: usize = 8;

pub struct Table<'a> {
    layout: Layout<'a>,
    pub(crate) n_rows: usize,
    pub(crate) n_cols: usize,
}

enum Layout<'a> {
    Rows(Cells<'a>),
    /// Each column's cells, and where among them it starts.
    Columns(Vec<(Cells<'a>, usize)>),
}

/// Adjacent columns of a table, stored row after row from `start` on.
pub(crate) struct Panel<'a> {
    pub cells: Cells<'a>,
    pub start: usize,
    pub n_cols: usize,
}

/// Consecutive rows of a table.
#[derive(Clone, Copy)]
pub(crate) struct Block<'a> {
    /// Row after row, and then the overhang.
    pub values: &'a [f64],
    pub n_rows: usize,
    pub n_cols: usize,
    /// The memory that the next block will come from.
    upcoming: &'a [u8],
}

impl<'a> Block<'a> {
    /// The row as vectors of `N ≤ OVERHANG` cells, the last of which may overhang.
    #[inline(always)]
    pub fn row<const N: usize>(&self, index: usize) -> &'a [[f64; N]] {
        self.values[index * self.n_cols..][..self.n_cols.next_multiple_of(N)].as_chunks().0
    }

    /// For a kernel that takes `n_steps` steps over this block.
    #[inline(always)]
    pub fn lookahead(&self, n_steps: usize) -> Lookahead {
        let fallback = bytemuck::cast_slice(&self.values[..0]);
        Lookahead::new(if self.upcoming.is_empty() { fallback } else { self.upcoming }, n_steps)
    }
}

/// The rows, a multiple of eight, that make about so many cells.
pub(crate) fn block_rows(cells_per_block: usize, width: usize) -> usize {
    (cells_per_block / width.max(1)).clamp(8, 512).next_multiple_of(8)
}

impl<'a> Table<'a> {
    pub fn from_rows(cells: Cells<'a>, n_rows: usize, n_cols: usize) -> Result<Self> {
        ensure!(n_cols > 0 && cells.len() == n_rows * n_cols, "X has no columns");
        Ok(Self { layout: Layout::Rows(cells), n_rows, n_cols })
    }

    /// From a matrix in column-major order.
    pub fn from_transpose(cells: Cells<'a>, n_rows: usize, n_cols: usize) -> Result<Self> {
        let columns = collect((0..n_cols).map(|column| (cells, column * n_rows)))?;
        Ok(Self { layout: Layout::Columns(columns), ..Self::from_rows(cells, n_rows, n_cols)? })
    }

    pub fn from_columns(columns: Vec<Cells<'a>>) -> Result<Self> {
        ensure!(!columns.is_empty(), "X has no columns");
        let (n_rows, n_cols) = (columns[0].len(), columns.len());
        ensure!(columns.iter().all(|c| c.len() == n_rows), "the columns of X differ in length");
        let columns = collect(columns.into_iter().map(|cells| (cells, 0)))?;
        Ok(Self { layout: Layout::Columns(columns), n_rows, n_cols })
    }

    pub fn shape(&self) -> (usize, usize) {
        (self.n_rows, self.n_cols)
    }

    /// The cells where they lie, from left to right, for a reader with a layout of its own.
    pub(crate) fn panels(&self) -> impl Iterator<Item = Panel<'a>> {
        let (whole, columns) = match &self.layout {
            &Layout::Rows(cells) => (Some(Panel { cells, start: 0, n_cols: self.n_cols }), &[][..]),
            Layout::Columns(columns) => (None, &columns[..]),
        };
        let column = |&(cells, start)| Panel { cells, start, n_cols: 1 };
        whole.into_iter().chain(columns.iter().map(column))
    }

    /// Blocks of rows stay in the L1 cache. Blocks of columns are longer, for the prefetcher's sake.
    pub(crate) fn block_rows(&self) -> usize {
        match self.layout {
            Layout::Rows(_) => block_rows(1 << 10, self.n_cols),
            Layout::Columns(_) => block_rows(1 << 14, self.n_cols).max(32),
        }
    }

    pub(crate) fn read<'s>(
        &'s self,
        rows: Range<usize>,
        scratch: &'s mut Buffer<f64>,
    ) -> Result<Block<'s>> {
        let (n_rows, n_cols) = (rows.len(), self.n_cols);
        let (start, len) = (rows.start * n_cols, n_rows * n_cols);
        let upcoming = match self.layout {
            Layout::Rows(cells) => cells.bytes(start + len..start + 2 * len),
            Layout::Columns(_) => &[],
        };
        if let Layout::Rows(Cells::F64(values)) = self.layout
            && let Some(values) = values.get(start..start + len + OVERHANG)
        {
            return Ok(Block { values, n_rows, n_cols, upcoming });
        }
        let needed = len + OVERHANG + 4 * n_rows;
        if scratch.len() < needed {
            *scratch = Buffer::zeros(needed)?;
        }
        let (values, strip) = scratch.split_at_mut(len + OVERHANG);
        match &self.layout {
            Layout::Rows(cells) => cells.convert(start, &mut values[..len]),
            Layout::Columns(columns) => columns_to_rows(columns, rows, strip, values),
        }
        Ok(Block { values, n_rows, n_cols, upcoming })
    }

    /// Fills `out` with the cells of one column, from `first_row` on.
    pub(crate) fn copy_column(&self, column: usize, first_row: usize, out: &mut [f64]) {
        match &self.layout {
            Layout::Columns(columns) => {
                let (cells, start) = columns[column];
                cells.convert(start + first_row, out);
            }
            #[allow(clippy::unnecessary_cast)]
            &Layout::Rows(cells) => with_slice!(cells, values => {
                let cells = values[first_row * self.n_cols + column..].iter().step_by(self.n_cols);
                out.iter_mut().zip(cells).for_each(|(out, &cell)| *out = cell as f64);
            }),
        }
    }

    /// Calls `visit(first_row, block)` on each block of `rows`, in order.
    pub(crate) fn for_each_block(
        &self,
        context: &Context,
        rows: Range<usize>,
        visit: &mut dyn FnMut(usize, Block) -> Result<()>,
    ) -> Result<()> {
        let mut scratch = Buffer::default();
        for (index, block) in blocks(rows.len(), self.block_rows()).enumerate() {
            if index % 16 == 15 {
                context.check()?;
            }
            let first = rows.start + block.start;
            visit(first, self.read(first..first + block.len(), &mut scratch)?)?;
        }
        Ok(())
    }
}

/// Copies `rows` of the columns into `out`, four columns at a time by way of `strip`.
fn columns_to_rows(
    columns: &[(Cells, usize)],
    rows: Range<usize>,
    strip: &mut [f64],
    out: &mut [f64],
) {
    let (n_rows, n_cols) = (rows.len(), columns.len());
    // From right to left: a last strip that is short spills into the start of the following row.
    for first in (0..n_cols).step_by(4).rev() {
        let mut lines: [&[f64]; 4] = [&[]; 4];
        for (offset, scratch) in strip.chunks_exact_mut(n_rows).take(4).enumerate() {
            lines[offset] = match columns.get(first + offset) {
                Some(&(cells, start)) => cells.read(start + rows.start, scratch),
                None => lines[0],
            };
        }
        let out = &mut out[first..];
        dispatch!(simd => {
            let [a, b, c, d] = lines.map(|line| &line.as_chunks::<2>().0[..n_rows / 2]);
            for i in 0..n_rows / 2 {
                let [even, odd] = transpose_pairs(simd, [&a[i], &b[i], &c[i], &d[i]]);
                even.store_slice(&mut out[2 * i * n_cols..][..4]);
                odd.store_slice(&mut out[(2 * i + 1) * n_cols..][..4]);
            }
        });
        if n_rows % 2 == 1 {
            out[(n_rows - 1) * n_cols..][..4].copy_from_slice(&lines.map(|line| line[n_rows - 1]));
        }
    }
}
