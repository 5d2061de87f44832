//! Rows of a data matrix as the kernels want them: centred, scaled, and in one precision.
//!
//! A point has a dense *head*, which goes through the tile product, and a sparse *tail*. The head
//! takes the columns that many rows use: those are quicker dense, and they are the only ones that
//! can have an offset worth removing. If that is a large part of the columns, it takes them all.

use std::ops::Range;

use fearless_simd::f64x8;
use fearless_simd::prelude::*;

use super::function::VectorKernel;
use super::gram::MOST_COLUMNS;
use crate::data::{Matrix, Row, Rows, UsedColumns};
use crate::memory::{Buffer, collect, filled, reserve, zeros};
use crate::simd::Real;
use crate::simd::tile::Panels;
use crate::{Context, Result, dispatch, ensure, with_rows};

/// A column belongs to the head if at least one row in so many has it.
const HEAD_SPARSITY: usize = 6;

/// A column of the tail that one point in so many has is stored as a whole line, for vectors to multiply.
pub(super) const LINE_SPARSITY: usize = 20;

/// Dense data is judged by so many rows.
const DENSE_SAMPLE: usize = 128;

/// Tails must make the head this many times narrower.
const LEAST_NARROWING: usize = 3;

/// The origin is the median of so many rows, which no outlier can drag away from the rest.
const ORIGIN_SAMPLE: usize = 31;

/// The map from rows to points. Sparse rows must be canonical.
#[derive(Clone, Debug)]
pub(super) struct Embedding {
    pub kernel: VectorKernel,
    pub n_cols: usize,
    /// In increasing order.
    head_columns: Vec<u32>,
    origin: Vec<f64>,
    /// About how many columns are stored densely once points are arranged, head and tail together.
    breadth: usize,
}

impl Embedding {
    pub fn new(kernel: VectorKernel, x: Matrix, centred: bool) -> Result<Self> {
        let (n_rows, n_cols) = (x.n_rows(), x.n_cols());
        ensure!(n_rows.max(n_cols) <= 1 << 31, "X must have at most 2**31 rows and columns");
        ensure!(n_cols > 0, "X must have a column");
        let (head_columns, breadth) = head_columns(x)?;
        let depth = head_columns.len().max(1);
        let mut embedding =
            Self { kernel, n_cols, head_columns, origin: filled(0.0, depth)?, breadth };
        if centred && n_rows > 0 {
            let count = ORIGIN_SAMPLE.min(n_rows);
            let stride = depth.next_multiple_of(8);
            let mut sample = Buffer::<f64>::zeros_2d(count, stride)?;
            for (index, head) in sample.chunks_mut(stride).enumerate() {
                let row = index * n_rows / count;
                with_rows!(x, rows => embedding.write_head(rows.row(row), 1.0, &mut head[..depth]));
            }
            dispatch!(simd => for (strip, origin) in embedding.origin.chunks_mut(8).enumerate() {
                let mut values = [f64x8::splat(simd, 0.0); ORIGIN_SAMPLE];
                for (value, row) in values.iter_mut().zip(sample.chunks(stride)) {
                    *value = f64x8::from_slice(simd, &row[8 * strip..][..8]);
                }
                origin.copy_from_slice(&medians(&mut values[..count]).as_slice()[..origin.len()]);
            });
        }
        Ok(embedding)
    }

    /// The most points to arrange as columns at once, so that they stay within the L2 cache.
    pub fn most_columns<T: Real>(&self) -> usize {
        let panels = (1 << 19) / (64 * self.breadth.max(1)) / 4 * 4;
        // Each segment looks up every entry of a tail, which narrow ones would not repay.
        let least = if self.has_tails() { 16 } else { 4 };
        (panels.max(least) * T::LANES).min(MOST_COLUMNS)
    }

    pub fn has_tails(&self) -> bool {
        self.head_columns.len() < self.n_cols
    }

    pub fn depth(&self) -> usize {
        self.origin.len()
    }

    /// The dot product of the origin with a vector that has an entry per column.
    pub fn origin_dot(&self, weights: &[f64]) -> f64 {
        let terms = self.head_columns.iter().zip(&self.origin);
        terms.map(|(&column, origin)| weights[column as usize] * origin).sum()
    }

    /// Calls `visit(slot in the head, column, value)` on each entry that is not 0.
    #[inline(always)]
    fn split<V: Real>(&self, row: Row<V>, mut visit: impl FnMut(Option<usize>, usize, f64)) {
        let heads = &self.head_columns[..];
        let mut slot = 0;
        row.for_each(|column, value| {
            if value.is_zero() {
                return;
            }
            if heads.get(slot).is_some_and(|&head| (head as usize) < column) {
                slot += heads[slot..].partition_point(|&head| (head as usize) < column);
            }
            let in_head = heads.get(slot) == Some(&(column as u32));
            visit(in_head.then_some(slot), column, value.as_f64());
            slot += usize::from(in_head);
        });
    }

    #[inline(always)]
    fn write_head<V: Real, T: Real>(&self, row: Row<V>, scale: f64, head: &mut [T]) {
        match row {
            Row::Dense(values) if self.head_columns.len() == self.n_cols => {
                for ((out, value), origin) in head.iter_mut().zip(values).zip(&self.origin) {
                    *out = T::from_f64((value.as_f64() - origin) * scale);
                }
            }
            Row::Dense(values) => {
                let columns = self.head_columns.iter().zip(&self.origin);
                for (out, (&column, origin)) in head.iter_mut().zip(columns) {
                    *out = T::from_f64((values[column as usize].as_f64() - origin) * scale);
                }
            }
            _ => self.scatter_head(row, scale, head),
        }
    }

    #[inline(never)]
    fn scatter_head<V: Real, T: Real>(&self, row: Row<V>, scale: f64, head: &mut [T]) {
        for (out, origin) in head.iter_mut().zip(&self.origin) {
            *out = T::from_f64(-origin * scale);
        }
        self.split(row, |slot, _, value| {
            if let Some(slot) = slot {
                head[slot] = T::from_f64((value - self.origin[slot]) * scale);
            }
        });
    }

    /// The given rows of `x` as points.
    pub fn points<T: Real>(&self, context: &Context, x: Matrix, rows: &[u32]) -> Result<Points<T>> {
        let (depth, scale) = (self.depth(), self.kernel.scale());
        // A whole vector can be loaded from anywhere in a head.
        let mut heads = Buffer::zeros_2d(rows.len() + T::LANES.div_ceil(depth), depth)?;
        let mut squares = filled(0.0, rows.len())?;
        let run = (16_384 / depth).max(1);
        let runs = rows.chunks(run).zip(heads.chunks_mut(run * depth)).zip(squares.chunks_mut(run));
        context.for_each(runs, rows.len() * (depth + 10), |((rows, heads), squares)| {
            dispatch!(simd => for ((&row, head), square) in
                rows.iter().zip(heads.chunks_mut(depth)).zip(squares)
            {
                with_rows!(x, x => self.write_head(x.row(row as usize), scale, head));
                *square = squared_length(simd, head);
            });
            Ok(())
        })?;
        let mut points = Points {
            depth,
            n_cols: self.n_cols,
            heads,
            squares,
            tail_starts: vec![],
            tails: vec![],
        };
        if self.has_tails() {
            with_rows!(x, x => self.add_tails(context, x, rows, &mut points)?);
        }
        Ok(points)
    }

    fn add_tails<T: Real>(
        &self,
        context: &Context,
        x: impl Rows,
        rows: &[u32],
        points: &mut Points<T>,
    ) -> Result<()> {
        let scale = self.kernel.scale();
        reserve(&mut points.tail_starts, rows.len() + 1)?;
        points.tail_starts.push(0);
        for (index, &row) in rows.iter().enumerate() {
            if index % 1024 == 1023 {
                context.check()?;
            }
            let row = x.row(row as usize);
            let (Row::Dense(values) | Row::Sparse { values, .. }) = row;
            reserve(&mut points.tails, values.len())?;
            self.split(row, |slot, column, value| {
                if slot.is_none() {
                    let value = T::from_f64(value * scale);
                    points.tails.push((column as u32, value));
                    points.squares[index] += value.as_f64() * value.as_f64();
                }
            });
            points.tail_starts.push(points.tails.len());
        }
        Ok(())
    }
}

/// The median of each lane. Each pass of a bubble sort takes out the largest that is left.
#[inline(always)]
fn medians<S: Simd>(values: &mut [f64x8<S>]) -> f64x8<S> {
    let mut largest = values[0];
    for last in (values.len() / 2..values.len()).rev() {
        largest = values[last];
        for value in &mut values[..last] {
            (*value, largest) = (value.min(largest), value.max(largest));
        }
    }
    largest
}

/// The head's columns, and the breadth.
fn head_columns(x: Matrix) -> Result<(Vec<u32>, usize)> {
    let n_cols = x.n_cols();
    if n_cols >= 16 * LEAST_NARROWING {
        let used = UsedColumns::new(x)?;
        let x = used.as_ref().map_or(x, |used| used.compact(x));
        let most = n_cols / LEAST_NARROWING;
        if let Some((mut columns, breadth)) = with_rows!(x, x => frequent_columns(x, most)?) {
            if let Some(used) = &used {
                columns.iter_mut().for_each(|column| *column = used.columns()[*column as usize]);
            }
            return Ok((columns, breadth));
        }
    }
    Ok((points_of(0..n_cols)?, n_cols))
}

/// The columns that enough rows have for the head, unless there are over `most`; and the breadth.
fn frequent_columns<R: Rows>(x: R, most: usize) -> Result<Option<(Vec<u32>, usize)>> {
    let step = if R::SPARSE { 1 } else { (x.n_rows() / DENSE_SAMPLE) | 1 };
    let mut counts = zeros::<u32>(x.n_cols())?;
    let [enough, enough_for_line] =
        [HEAD_SPARSITY, LINE_SPARSITY].map(|share| x.n_rows().div_ceil(step * share).max(1) as u32);
    let (mut n_frequent, mut breadth) = (0, 0);
    for row in (0..x.n_rows()).step_by(step) {
        x.row(row).for_each(|column, value| {
            let is_used = value.as_f64() != 0.0;
            counts[column] += u32::from(is_used);
            breadth += usize::from(is_used & (counts[column] == enough_for_line));
            n_frequent += usize::from(is_used & (counts[column] == enough));
        });
        if n_frequent > most {
            return Ok(None);
        }
    }
    let frequent = (0..).zip(counts).filter(|&(_, count)| count >= enough);
    Ok(Some((collect(frequent.take(n_frequent).map(|(column, _)| column))?, breadth)))
}

pub(super) fn points_of(range: Range<usize>) -> Result<Vec<u32>> {
    collect(range.start as u32..range.end as u32)
}

#[inline(always)]
fn squared_length<S: Simd, T: Real>(simd: S, values: &[T]) -> f64 {
    let (vectors, rest) = values.as_chunks::<8>();
    let mut sums = f64x8::splat(simd, 0.0);
    for vector in vectors {
        let vector = T::load_f64x8(simd, vector);
        sums = vector.mul_add_precise(vector, sums);
    }
    let mut sum = sums.reduce_sum();
    for value in rest {
        sum += value.as_f64() * value.as_f64();
    }
    sum
}

#[derive(Debug)]
pub(super) struct Points<T> {
    pub depth: usize,
    pub n_cols: usize,
    heads: Buffer<T>,
    /// Each point's squared length.
    pub squares: Vec<f64>,
    /// Empty if there are no tails.
    tail_starts: Vec<usize>,
    tails: Vec<(u32, T)>,
}

impl<T: Real> Points<T> {
    #[inline(always)]
    pub fn head(&self, point: u32) -> &[T] {
        &self.heads[point as usize * self.depth..][..self.depth]
    }

    /// The heads of the `chosen`, packed for the tile product.
    pub fn head_panels(&self, chosen: &[u32]) -> Result<Panels<T>> {
        let mut panels = Panels::zeros(chosen.len(), self.depth)?;
        dispatch!(simd => for (panel, members) in panels.chunks_mut(1).zip(chosen.chunks(T::LANES)) {
            for (strip, columns) in panel.chunks_mut(T::LANES * T::LANES).enumerate() {
                self.transpose(simd, members, strip * T::LANES, columns);
            }
        });
        Ok(panels)
    }

    /// Writes up to a vector's worth of columns, from `first`, of as many points.
    #[inline(always)]
    fn transpose<S: Simd>(&self, simd: S, members: &[u32], first: usize, columns: &mut [T]) {
        let mut square = [T::Vector::<S>::splat(simd, T::zero()); 16];
        for lane in 0..T::LANES {
            if let Some(&point) = members.get(lane) {
                let values = &self.heads[point as usize * self.depth + first..][..T::LANES];
                square[lane] = T::load(simd, values);
            }
        }
        // As many perfect shuffles as an index has bits swap the row's index with the column's.
        for _ in 0..T::LANES.ilog2() {
            let before = square;
            for i in 0..T::LANES / 2 {
                (square[2 * i], square[2 * i + 1]) = before[i].interleave(before[i + T::LANES / 2]);
            }
        }
        for lane in 0..T::LANES {
            if let Some(column) = columns.get_mut(lane * T::LANES..(lane + 1) * T::LANES) {
                square[lane].store_slice(column);
            }
        }
    }

    /// Columns and values.
    #[inline(always)]
    pub fn tail(&self, point: u32) -> &[(u32, T)] {
        match self.tail_starts.get(point as usize..point as usize + 2) {
            Some(ends) => &self.tails[ends[0]..ends[1]],
            None => &[],
        }
    }

    /// `−|x|² / 2`.
    #[inline(always)]
    pub fn bias(&self, point: u32) -> T {
        T::from_f64(-0.5 * self.squares[point as usize])
    }

    /// The squared length of the tail.
    pub fn tail_square(&self, point: u32) -> f64 {
        self.tail(point).iter().map(|(_, value)| value.as_f64().powi(2)).sum()
    }

    pub fn largest_square(&self) -> f64 {
        self.squares.iter().copied().fold(0.0, f64::max)
    }

    /// The rough time of one kernel value between such points.
    pub fn nanos_per_value(&self) -> f64 {
        let tail = self.tails.len() as f64 / self.squares.len().max(1) as f64;
        (self.depth + 12) as f64 / (3 * T::LANES) as f64 + tail / 8.0
    }
}
