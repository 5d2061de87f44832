//! A few hundred points, arranged to be the columns of blocks of kernel values.

use fearless_simd::prelude::*;

use super::VectorKernel;
use super::function::{exp2, far_square};
use super::points::Points;
use crate::numeric::Real;
use crate::numeric::buffer::filled;
use crate::numeric::tile::{Panels, TILE_ROWS, for_each_tile, write_row};
use crate::{Result, dispatch};

/// Columns packed at a time.
const STRIP: usize = 128;

/// The length of a line of `count` kernel values: whole vectors. The padding is finite.
pub fn padded<T: Real>(count: usize) -> usize {
    count.next_multiple_of(T::LANES)
}

#[derive(Debug)]
pub(super) struct Packed<T> {
    kernel: VectorKernel,
    heads: Panels<T>,
    biases: Vec<T>,
    tail_biases: Vec<T>,
    tails: Postings<T>,
}

impl<T: Real> Packed<T> {
    pub fn new(kernel: VectorKernel, points: &Points<T>, chosen: &[u32]) -> Result<Self> {
        let mut heads = Panels::zeros(chosen.len(), points.depth)?;
        let mut biases = vec![T::zero(); padded::<T>(chosen.len())];
        let mut tail_biases = biases.clone();
        for (panel, members) in heads.chunks_mut(1).zip(chosen.chunks(T::LANES)) {
            // A strip of the panel at a time, which stays in the L1 cache.
            for (strip, values) in panel.chunks_mut(STRIP * T::LANES).enumerate() {
                for (lane, &point) in members.iter().enumerate() {
                    let head = &points.head(point)[strip * STRIP..];
                    write_row(values, values.len() / T::LANES, lane, head.iter().copied());
                }
            }
        }
        for (lane, &point) in chosen.iter().enumerate() {
            biases[lane] = points.bias(point);
            tail_biases[lane] = points.tail_bias(point);
        }
        Ok(Self { kernel, heads, biases, tail_biases, tails: Postings::new(points, chosen)? })
    }

    /// Writes one [`padded`] line of kernel values for each of `rows`.
    pub fn fill(&self, points: &Points<T>, rows: &[u32], out: &mut [T]) {
        let stride = self.biases.len();
        let is_gaussian = matches!(self.kernel, VectorKernel::Gaussian { .. });
        dispatch!(simd => {
            for (rows, out) in rows.chunks(TILE_ROWS).zip(out.chunks_mut(TILE_ROWS * stride)) {
                if let Ok(rows) = rows.try_into() {
                    self.multiply::<_, TILE_ROWS>(simd, points, rows, out);
                } else {
                    for (&row, line) in rows.iter().zip(out.chunks_mut(stride)) {
                        self.multiply(simd, points, [row], line);
                    }
                }
                for (&row, line) in rows.iter().zip(out.chunks_mut(stride)) {
                    if is_gaussian && points.squares[row as usize] > far_square::<T>() {
                        self.fill_far(simd, points, row, line);
                        continue;
                    }
                    if !self.tails.entries.is_empty() {
                        self.tails.add_products(points.tail(row), line);
                    }
                    self.kernel.apply(simd, points.bias(row), &self.biases, line);
                }
            }
        });
    }

    #[inline(always)]
    fn multiply<S: Simd, const ROWS: usize>(
        &self,
        simd: S,
        points: &Points<T>,
        rows: [u32; ROWS],
        out: &mut [T],
    ) {
        let stride = self.biases.len();
        let mut heads = [&[][..]; ROWS];
        for r in 0..ROWS {
            heads[r] = points.head(rows[r]);
        }
        for_each_tile(
            simd,
            heads,
            &self.heads,
            0..self.heads.n_panels(),
            #[inline(always)]
            |panel, sums| {
                for r in 0..ROWS {
                    sums[r].store_slice(&mut out[r * stride + panel * T::LANES..][..T::LANES]);
                }
            },
        );
    }

    /// The Gaussian kernel of a point far from the origin, from the differences of coordinates.
    #[inline(always)]
    fn fill_far<S: Simd>(&self, simd: S, points: &Points<T>, row: u32, line: &mut [T]) {
        line.fill(T::zero());
        self.tails.add_products(points.tail(row), line);
        let tail_bias = points.tail_bias(row);
        let lanes = line.chunks_exact_mut(T::LANES).zip(self.tail_biases.chunks_exact(T::LANES));
        for (panel, (values, biases)) in lanes.enumerate() {
            let mut square = T::Vector::<S>::splat(simd, T::zero());
            for (column, &x) in self.heads.panel(panel).chunks_exact(T::LANES).zip(points.head(row))
            {
                let difference = T::Vector::<S>::from_slice(simd, column) - x;
                square = difference.mul_add_precise(difference, square);
            }
            let biases = T::Vector::<S>::from_slice(simd, biases) + tail_bias;
            let tails = (T::Vector::<S>::from_slice(simd, values) + biases).min(T::zero());
            exp2(square.mul_add_precise(T::from_f64(-0.5), tails)).store_slice(values);
        }
    }
}

/// The entries of the tails, in buckets by a hash of their column. So its size does not depend on
/// the number of columns.
#[derive(Debug, Default)]
struct Postings<T> {
    shift: u32,
    starts: Vec<usize>,
    /// Column, lane and value.
    entries: Vec<(u32, u32, T)>,
}

impl<T: Real> Postings<T> {
    fn new(points: &Points<T>, chosen: &[u32]) -> Result<Self> {
        let count: usize = chosen.iter().map(|&point| points.tail(point).len()).sum();
        if count == 0 {
            return Ok(Self::default());
        }
        let buckets = (2 * count).next_power_of_two().min(1 << 20);
        let mut postings = Self {
            shift: 32 - buckets.ilog2(),
            starts: filled(0, buckets + 1)?,
            entries: filled((0, 0, T::zero()), count)?,
        };
        for &(column, _) in chosen.iter().flat_map(|&point| points.tail(point)) {
            let bucket = postings.bucket(column);
            postings.starts[bucket] += 1;
        }
        for bucket in 0..buckets {
            postings.starts[bucket + 1] += postings.starts[bucket];
        }
        for (lane, &point) in chosen.iter().enumerate() {
            for &(column, value) in points.tail(point) {
                let bucket = postings.bucket(column);
                postings.starts[bucket] -= 1;
                postings.entries[postings.starts[bucket]] = (column, lane as u32, value);
            }
        }
        Ok(postings)
    }

    #[inline(always)]
    fn bucket(&self, column: u32) -> usize {
        (column.wrapping_mul(0x9E37_79B1) >> self.shift) as usize
    }

    #[inline(never)]
    fn add_products(&self, tail: &[(u32, T)], line: &mut [T]) {
        if self.entries.is_empty() {
            return;
        }
        for &(column, x) in tail {
            let bucket = self.bucket(column);
            for &(other, lane, y) in &self.entries[self.starts[bucket]..self.starts[bucket + 1]] {
                if other == column {
                    line[lane as usize] += x * y;
                }
            }
        }
    }
}

/// `sums[i × k + j]` becomes line `i` of `lines` times line `j` of the `k` in `coefficients`.
pub(super) fn dot_lines<T: Real>(lines: &[T], coefficients: &[T], stride: usize, sums: &mut [T]) {
    let width = coefficients.len() / stride;
    dispatch!(simd => {
        for (lines, sums) in lines.chunks(TILE_ROWS * stride).zip(sums.chunks_mut(TILE_ROWS * width)) {
            if lines.len() == TILE_ROWS * stride {
                for (j, coefficients) in coefficients.chunks(stride).enumerate() {
                    let dots = dots::<_, T, TILE_ROWS>(simd, lines, coefficients);
                    for i in 0..TILE_ROWS {
                        sums[i * width + j] = dots[i];
                    }
                }
                continue;
            }
            // With few lines, it is the coefficients that give independent sums.
            for (line, sums) in lines.chunks(stride).zip(sums.chunks_mut(width)) {
                let (groups, rest) = sums.as_chunks_mut::<TILE_ROWS>();
                let done = groups.len() * TILE_ROWS * stride;
                for (sums, group) in groups.iter_mut().zip(coefficients.chunks(TILE_ROWS * stride)) {
                    *sums = dots(simd, group, line);
                }
                for (sum, coefficients) in rest.iter_mut().zip(coefficients[done..].chunks(stride)) {
                    [*sum] = dots(simd, coefficients, line);
                }
            }
        }
    });
}

#[inline(always)]
fn dots<S: Simd, T: Real, const LINES: usize>(simd: S, lines: &[T], other: &[T]) -> [T; LINES] {
    let len = other.len() / T::LANES * T::LANES;
    let mut each = [&[][..]; LINES];
    for i in 0..LINES {
        each[i] = &lines[i * len..][..len];
    }
    let mut sums = [T::Vector::<S>::splat(simd, T::zero()); LINES];
    for (index, other) in other.chunks_exact(T::LANES).enumerate() {
        let other = T::Vector::<S>::from_slice(simd, other);
        for i in 0..LINES {
            let line = T::Vector::<S>::from_slice(simd, &each[i][index * T::LANES..][..T::LANES]);
            sums[i] = line.mul_add_precise(other, sums[i]);
        }
    }
    let mut totals = [T::zero(); LINES];
    for i in 0..LINES {
        totals[i] = sums[i].reduce_sum();
    }
    totals
}
