//! Donors for imputation: for each missing cell of a query, the nearest rows that have that column.
//!
//! A query's distances to all rows are computed once and serve all its missing cells. Rows are then
//! taken in rounds, nearest first. Each round considers only the rows that have a column which still
//! lacks donors, so a rare column costs one more round and not a sort of all rows.

use fearless_simd::prelude::*;
use fearless_simd::{f64x8, mask64x8};
use fearless_simd_macros::simd;

use super::filter::{BLOCK, at_most, load};
use super::metric::{load_row, power_of_two};
use super::missing::{block_squares, check_cells};
use super::order::{Neighbor, sort};
use crate::data::{Matrix, Rows};
use crate::memory::{Buffer, collect, filled, push, resize, with_capacity};
use crate::runtime::blocks;
use crate::simd::Real;
use crate::{Context, Result, dispatch, ensure, with_rows};

/// Queries that share each block of rows while it is in cache.
const GROUP: usize = 8;

/// The rows are scaled by a power of two to about this size, where no square overflows and gaps
/// down to 1e-230 of the largest value still count.
const SCALED_SIZE: f64 = (1u128 << 127) as f64 * (1u128 << 127) as f64;

/// Keeps the scale and its inverse finite.
const LARGEST_SCALE: f64 = 1e300;

/// Values that are compared between two looks for an interrupt.
const VALUES_PER_CHECK: usize = 1 << 20;

type Block = [f64; BLOCK];

/// Rows with missing cells, prepared to give their values.
pub struct Donors {
    n_rows: usize,
    n_cols: usize,
    scale: f64,
    /// Each block of rows in turn, column by column. The last is padded with missing cells.
    values: Buffer<Block>,
    /// Each column in turn, block by block: a bit for each row that has the column.
    present: Vec<u32>,
}

/// Room for `k` donors for each missing cell, nearest first. Cells are in row-major order. Where
/// fewer rows have both the column and a distance, the rest are infinitely far and give 0.
pub struct Donations<'a> {
    pub distances: &'a mut [f64],
    pub values: &'a mut [f64],
}

/// A missing cell that still lacks donors.
struct OpenCell {
    column: usize,
    /// The place of its next donor in the [`Donations`], and the end of its places.
    next: usize,
    end: usize,
}

/// One thread's working space.
#[derive(Default)]
struct Scratch {
    /// For each query of a group, its squared distances; infinite for a row that is used up.
    squares: Buffer<Block>,
    row: Vec<f64>,
    /// For each query of a group, its columns and scaled values, without the missing ones.
    cells: [Vec<(usize, f64)>; GROUP],
    open: Vec<OpenCell>,
    round: Round,
}

/// The nearest of the rows that are left.
#[derive(Default)]
struct Round {
    /// A bit for each row that has a column which is still open.
    useful: Vec<u32>,
    minima: Vec<Block>,
    found: Vec<Neighbor>,
}

/// The number of missing cells in these rows.
pub fn count_missing(rows: Matrix, range: std::ops::Range<usize>) -> usize {
    let cells = range.start * rows.n_cols()..range.end * rows.n_cols();
    with_rows!(rows, rows => {
        rows.values().get(cells).unwrap_or_default().iter().filter(|x| x.is_nan()).count()
    })
}

impl Donors {
    pub fn new(context: &Context, data: Matrix) -> Result<Self> {
        let (n_rows, n_cols) = (data.n_rows(), data.n_cols());
        ensure!(n_rows > 0 && n_cols > 0, "X is empty: it has {n_rows} rows and {n_cols} columns");
        ensure!(n_rows <= i32::MAX as usize, "X has {n_rows} rows, but the limit is {}", i32::MAX);
        check_cells(data, "X")?;
        let largest = with_rows!(data, rows => {
            rows.values().iter().fold(0.0, |largest, x| x.as_f64().abs().max(largest))
        });
        let scale = power_of_two((SCALED_SIZE / largest).min(LARGEST_SCALE));
        let n_blocks = n_rows.div_ceil(BLOCK);
        let mut values = Buffer::<Block>::zeros_2d(n_blocks, n_cols)?;
        let items = blocks(n_rows, BLOCK).zip(values.chunks_mut(n_cols));
        let new_row = || filled(0.0, n_cols);
        context.for_each_with(items, n_rows * n_cols, new_row, |row, (rows, block)| {
            block.fill([f64::NAN; BLOCK]);
            for (lane, index) in rows.enumerate() {
                load_row(data, index, row);
                block.iter_mut().zip(&*row).for_each(|(column, x)| column[lane] = x * scale);
            }
            Ok(())
        })?;
        let mut present = filled(0, values.len())?;
        dispatch!(simd => for (number, block) in values.chunks(n_cols).enumerate() {
            for (column, lanes) in block.iter().enumerate() {
                present[column * n_blocks + number] = at_most(&load(simd, lanes), f64::INFINITY);
            }
        });
        Ok(Self { n_rows, n_cols, scale, values, present })
    }

    fn n_blocks(&self) -> usize {
        self.n_rows.div_ceil(BLOCK)
    }

    /// Finds `k` donors for each missing cell of the queries, the lower row first among equals.
    pub fn nearest(
        &self,
        context: &Context,
        queries: Matrix,
        k: usize,
        out: Donations,
    ) -> Result<()> {
        let (n_cols, found) = (self.n_cols, queries.n_cols());
        ensure!(found == n_cols, "the queries have {found} columns, but the data has {n_cols}");
        ensure!(k > 0, "k must be at least 1");
        check_cells(queries, "X")?;
        let Donations { mut distances, mut values } = out;
        let nanos = queries.n_rows() * self.values.len() * 2 + 10 * values.len();
        let groups = blocks(queries.n_rows(), GROUP).map(|rows| {
            let len = k * count_missing(queries, rows.clone());
            let distances = distances.split_off_mut(..len).expect("each cell has its places");
            let values = values.split_off_mut(..len).expect("each cell has its places");
            (rows, Donations { distances, values })
        });
        let new_scratch = || {
            let squares = Buffer::zeros_2d(GROUP.min(queries.n_rows()), self.n_blocks())?;
            let (row, open) = (filled(0.0, n_cols)?, with_capacity(n_cols)?);
            Ok(Scratch { squares, row, open, ..Default::default() })
        };
        context.for_each_with(groups, nanos, new_scratch, |scratch, (rows, mut out)| {
            let Scratch { squares, row, cells, open, round } = scratch;
            for (query, cells) in rows.clone().zip(&mut *cells) {
                load_row(queries, query, row);
                let scaled = row.iter().map(|x| x * self.scale).enumerate();
                *cells = collect(scaled.filter(|(_, x)| !x.is_nan()))?;
            }
            dispatch!(simd => measure(simd, context, self, &cells[..rows.len()], squares))?;
            out.distances.fill(f64::INFINITY);
            out.values.fill(0.0);
            let mut starts = (0..).step_by(k);
            for (query, squares) in rows.zip(squares.chunks_mut(self.n_blocks())) {
                load_row(queries, query, row);
                let columns = (0..n_cols).filter(|&column| row[column].is_nan());
                open.clear();
                for (column, next) in columns.zip(&mut starts) {
                    open.push(OpenCell { column, next, end: next + k });
                }
                self.fill(context, squares, open, round, &mut out)?;
            }
            Ok(())
        })
    }

    /// Gives donors to one query's cells, until each has enough or no row is left.
    fn fill(
        &self,
        context: &Context,
        squares: &mut [Block],
        open: &mut Vec<OpenCell>,
        round: &mut Round,
        out: &mut Donations,
    ) -> Result<()> {
        let (n_blocks, unscale) = (self.n_blocks(), self.scale.recip());
        // A row serves only some of the cells, so several cells need more rows than each lacks.
        let mut rows_per_donor = 2;
        while let Some(most) = open.iter().map(|cell| cell.end - cell.next).max() {
            let lacking = open.iter().map(|cell| cell.end - cell.next).sum();
            let count = most.saturating_mul(rows_per_donor).min(lacking).min(self.n_rows);
            round.useful.clear();
            resize(&mut round.useful, n_blocks, 0)?;
            for cell in &*open {
                let present = &self.present[cell.column * n_blocks..][..n_blocks];
                round.useful.iter_mut().zip(present).for_each(|(useful, bits)| *useful |= bits);
            }
            let is_last = dispatch!(simd => take_nearest(simd, squares, count, round))?;
            round.found.iter_mut().for_each(|row| row.distance = row.distance.sqrt() * unscale);
            for cell in &mut *open {
                for &Neighbor { distance, index } in &round.found {
                    let (block, lane) = (index as usize / BLOCK, index as usize % BLOCK);
                    let value = self.values[block * self.n_cols + cell.column][lane];
                    // Without a branch, which would be as hard to predict as the missing cells.
                    (out.distances[cell.next], out.values[cell.next]) = (distance, value * unscale);
                    cell.next += usize::from(!value.is_nan());
                    if cell.next == cell.end {
                        break;
                    }
                }
            }
            open.retain(|cell| cell.next < cell.end);
            if is_last {
                for cell in open.drain(..) {
                    (out.distances[cell.next], out.values[cell.next]) = (f64::INFINITY, 0.0);
                }
            } else if !open.is_empty() {
                context.check()?;
            }
            rows_per_donor = rows_per_donor.saturating_mul(2);
        }
        Ok(())
    }
}

/// Writes each query's squared distances to all rows.
#[simd]
fn measure<S: Simd>(
    simd: S,
    context: &Context,
    donors: &Donors,
    queries: &[Vec<(usize, f64)>],
    squares: &mut [Block],
) -> Result<()> {
    let n_blocks = donors.n_blocks();
    let blocks_per_check = VALUES_PER_CHECK / (BLOCK * donors.n_cols) + 1;
    for first in (0..n_blocks).step_by(blocks_per_check) {
        if first > 0 {
            context.check()?;
        }
        for number in first..n_blocks.min(first + blocks_per_check) {
            let block = &donors.values[number * donors.n_cols..][..donors.n_cols];
            let block = bytemuck::cast_slice::<_, [[f64; 8]; BLOCK / 8]>(block);
            for (query, cells) in queries.iter().enumerate() {
                let found = block_squares(simd, cells.iter().copied(), block);
                let out = squares[query * n_blocks + number].as_chunks_mut().0;
                for i in 0..BLOCK / 8 {
                    found[i].store_array(&mut out[i]);
                }
            }
        }
    }
    Ok(())
}

/// Moves at least the `count` nearest useful rows from `squares` to `round.found`, in order.
/// Returns whether no useful row is left.
///
/// The rows are dealt into stripes. At least `count` rows are as near as the `count`-th of the
/// stripes' minima, and with twice as many stripes as that, few more are.
#[simd]
fn take_nearest<S: Simd>(
    simd: S,
    squares: &mut [Block],
    count: usize,
    round: &mut Round,
) -> Result<bool> {
    let Round { useful, minima, found } = round;
    let far = f64x8::splat(simd, f64::INFINITY);
    let period = (2 * count).div_ceil(BLOCK);
    minima.clear();
    resize(minima, period, [f64::INFINITY; BLOCK])?;
    for (first, minima) in minima.iter_mut().enumerate() {
        let mut least = [far; BLOCK / 8];
        for number in (first..squares.len()).step_by(period) {
            let block = load(simd, &squares[number]);
            for i in 0..BLOCK / 8 {
                let is_useful = mask64x8::from_bitmask(simd, u64::from(useful[number] >> (8 * i)));
                least[i] = is_useful.select(least[i].min(block[i]), least[i]);
            }
        }
        for (least, minima) in least.iter().zip(minima.as_chunks_mut().0) {
            least.store_array(minima);
        }
    }
    // Squares are never negative, so their bits order them.
    let bits: &mut [u64] = bytemuck::cast_slice_mut(minima.as_flattened_mut());
    let bound = f64::from_bits(*bits.select_nth_unstable(count - 1).1);
    let (mut limit, mut ties) = (bound.min(f64::MAX), 0);
    found.clear();
    for (number, (block, useful)) in squares.iter_mut().zip(&*useful).enumerate() {
        let mut lanes = at_most(&load(simd, block), limit) & useful;
        while lanes != 0 {
            let lane = lanes.trailing_zeros() as usize % BLOCK;
            lanes &= lanes - 1;
            let distance = std::mem::replace(&mut block[lane], f64::INFINITY);
            push(found, Neighbor { distance, index: (number * BLOCK + lane) as u32 })?;
            ties += usize::from(distance == bound);
        }
        // Later rows lose their ties, of which whole numbers can have thousands.
        if ties >= count {
            limit = bound.next_down();
        }
    }
    sort(found);
    Ok(bound == f64::INFINITY)
}
