//! Rows of a data matrix as the kernels want them: centred, scaled, and in one precision.
//!
//! A point has a dense *head*, which goes through the tile product, and a sparse *tail*. Dense data
//! is all head. Of sparse data the head takes the columns that many rows use: those are quicker
//! dense, and they are the only ones that can have an offset worth removing.

use fearless_simd::f64x8;
use fearless_simd::prelude::*;

use super::VectorKernel;
use crate::numeric::buffer::{filled, reserve};
use crate::numeric::{Buffer, Matrix, Real, Row, Rows};
use crate::{Context, Result, dispatch, ensure, with_rows};

/// A sparse column belongs to the head if at least one row in so many has it.
const HEAD_SPARSITY: usize = 6;

/// The origin is the median of so many rows, which no outlier can drag away from the rest.
const ORIGIN_SAMPLE: usize = 31;

/// The map from rows to points. Sparse rows must be canonical.
#[derive(Debug)]
pub(super) struct Embedding {
    pub kernel: VectorKernel,
    pub n_cols: usize,
    /// In increasing order.
    head_columns: Vec<u32>,
    origin: Vec<f64>,
}

impl Embedding {
    pub fn new(kernel: VectorKernel, x: Matrix, centred: bool) -> Result<Self> {
        let (n_rows, n_cols) = (x.n_rows(), x.n_cols());
        ensure!(n_rows.max(n_cols) <= 1 << 31, "X must have at most 2**31 rows and columns");
        let head_columns = with_rows!(x, rows => frequent_columns(rows)?);
        let depth = head_columns.len().max(1);
        let mut embedding = Self { kernel, n_cols, head_columns, origin: filled(0.0, depth)? };
        if centred && n_rows > 0 {
            let count = ORIGIN_SAMPLE.min(n_rows);
            let mut sample = Buffer::<f64>::zeros_2d(count, depth)?;
            for (index, head) in sample.chunks_mut(depth).enumerate() {
                let row = index * n_rows / count;
                with_rows!(x, rows => embedding.write_head(rows.row(row), 1.0, head));
            }
            let mut column = vec![0.0; count];
            for slot in 0..depth {
                column.iter_mut().zip(sample.chunks(depth)).for_each(|(c, row)| *c = row[slot]);
                embedding.origin[slot] =
                    *column.select_nth_unstable_by(count / 2, f64::total_cmp).1;
            }
        }
        Ok(embedding)
    }

    pub fn depth(&self) -> usize {
        self.origin.len()
    }

    /// The dot product of the origin with a vector that has an entry per column.
    pub fn origin_dot(&self, weights: &[f64]) -> f64 {
        let terms = self.head_columns.iter().zip(&self.origin);
        terms.map(|(&column, origin)| weights[column as usize] * origin).sum()
    }

    /// Calls `visit(slot in the head, column, value)` on each entry.
    #[inline(always)]
    fn split<V: Real>(&self, row: Row<V>, mut visit: impl FnMut(Option<usize>, usize, f64)) {
        let heads = &self.head_columns[..];
        let mut slot = 0;
        row.for_each(|column, value| {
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
        let mut heads = Buffer::zeros_2d(rows.len(), depth)?;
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
        let mut points = Points { depth, heads, squares, tail_starts: vec![], tails: vec![] };
        if self.head_columns.len() < self.n_cols {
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
        points.tail_starts.push(0);
        for (index, &row) in rows.iter().enumerate() {
            if index % 1024 == 1023 {
                context.check()?;
            }
            let row = x.row(row as usize);
            let (Row::Dense(values) | Row::Sparse { values, .. }) = row;
            reserve(&mut points.tails, values.len())?;
            self.split(row, |slot, column, value| {
                if slot.is_none() && value != 0.0 {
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

fn frequent_columns<R: Rows>(x: R) -> Result<Vec<u32>> {
    if !R::SPARSE {
        return Ok((0..x.n_cols() as u32).collect());
    }
    let mut counts = Buffer::<u32>::zeros(x.n_cols())?;
    let (mut frequent, enough) = (Vec::new(), x.n_rows().div_ceil(HEAD_SPARSITY) as u32);
    for row in 0..x.n_rows() {
        x.row(row).for_each(|column, _| {
            counts[column] += 1;
            if counts[column] == enough {
                frequent.push(column as u32);
            }
        });
    }
    frequent.sort_unstable();
    Ok(frequent)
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

    /// The tail's part of the bias, rounded just as the tail's product with itself is.
    pub fn tail_bias(&self, point: u32) -> T {
        let square = self.tail(point).iter().fold(T::zero(), |sum, &(_, v)| sum + v * v);
        square * T::from_f64(-0.5)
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
