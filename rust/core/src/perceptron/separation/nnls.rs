//! Non-negative least squares (Lawson and Hanson) for the target `e = (0, …, 0, 1)`, by updates of
//! the factors `Q R` of the points in use. `Q` is square, so its further axes give the residual to
//! full relative precision however short that is.

use fearless_simd::f64x8;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use crate::Result;
use crate::data::Row;
use crate::memory::{Buffer, with_capacity};

pub struct Nnls {
    len: usize,
    /// Lines are padded with zeros to this many values.
    stride: usize,
    /// A line for each column of `Q`.
    axes: Buffer<f64>,
    /// A line for each row of `R`.
    triangle: Buffer<f64>,
    /// Each point's `λ`.
    shares: Vec<f64>,
    hyperplane: Buffer<f64>,
    scratch: Buffer<f64>,
}

impl Nnls {
    /// For points of `len` coordinates.
    pub fn new(len: usize) -> Result<Self> {
        let stride = len.next_multiple_of(8);
        let mut axes = Buffer::zeros_2d(len, stride)?;
        (0..len).for_each(|axis| axes[axis * stride + axis] = 1.0);
        Ok(Self {
            len,
            stride,
            axes,
            triangle: Buffer::zeros_2d(len, stride)?,
            shares: with_capacity(len)?,
            hyperplane: Buffer::zeros(stride)?,
            scratch: Buffer::zeros(2 * stride)?,
        })
    }

    /// The residual `r` without its last coordinate, over minus that coordinate.
    pub fn hyperplane(&self) -> &[f64] {
        &self.hyperplane[..self.len - 1]
    }

    /// Moves the shares towards the least-squares ones, and drops each point whose share reaches 0.
    /// Returns the residual's length, or `None` if the point cannot shorten it.
    #[simd]
    pub fn add<S: Simd>(&mut self, simd: S, point: &[f64]) -> Option<f64> {
        self.append(simd, point)?;
        loop {
            self.solve(simd);
            let pairs = self.shares.iter().zip(&*self.scratch).enumerate();
            let blocking = (pairs.filter(|(_, (_, goal))| **goal < 0.0))
                .map(|(index, (share, goal))| (share / (share - goal), index))
                .min_by(|a, b| a.0.total_cmp(&b.0));
            let fraction = blocking.map_or(1.0, |(fraction, _)| fraction);
            for (share, goal) in self.shares.iter_mut().zip(&*self.scratch) {
                *share = (*share + fraction * (goal - *share)).max(0.0);
            }
            let Some((_, index)) = blocking else { break };
            self.remove(simd, index);
        }
        let last = self.len - 1;
        let unused = self.axes[self.shares.len() * self.stride..].chunks(self.stride);
        let square: f64 = unused.clone().map(|axis| axis[last] * axis[last]).sum();
        self.hyperplane.fill(0.0);
        for axis in unused {
            add_scaled(simd, -axis[last] / square, axis, &mut self.hyperplane);
        }
        Some(square.sqrt())
    }

    /// Reflects the unused axes so that only the first of them has a part of the point.
    #[inline(always)]
    fn append<S: Simd>(&mut self, simd: S, point: &[f64]) -> Option<()> {
        let (len, stride, used) = (self.len, self.stride, self.shares.len());
        let (along, line) = self.scratch.split_at_mut(stride);
        line[..len].copy_from_slice(point);
        for (along, axis) in along.iter_mut().zip(self.axes.chunks(stride)) {
            *along = Row::Dense(axis).dot(simd, line);
        }
        let (column, normal) = along[..len].split_at_mut(used);
        let unused = &mut self.axes[used * stride..];
        let gain: f64 = normal.iter().zip(unused.chunks(stride)).map(|(v, q)| v * q[len - 1]).sum();
        let first = *normal.first().filter(|_| gain > 0.0)?;
        let pivot = -Row::Dense(normal).dot(simd, normal).sqrt().copysign(first);
        normal[0] -= pivot;
        line.fill(0.0);
        for (&factor, axis) in normal.iter().zip(unused.chunks(stride)) {
            add_scaled(simd, factor, axis, line);
        }
        let scale = (pivot * normal[0]).recip();
        for (&factor, axis) in normal.iter().zip(unused.chunks_mut(stride)) {
            add_scaled(simd, factor * scale, line, axis);
        }
        for (row, &entry) in self.triangle.chunks_mut(stride).zip(column.iter().chain([&pivot])) {
            row[used] = entry;
        }
        self.shares.push(0.0);
        Some(())
    }

    /// Leaves the least-squares shares, `R⁻¹ Qᵀ e`, at the start of the scratch space.
    #[inline(always)]
    fn solve<S: Simd>(&mut self, simd: S) {
        let (stride, used) = (self.stride, self.shares.len());
        let goal = &mut self.scratch[..used.next_multiple_of(8)];
        goal.fill(0.0);
        // Within a block the shares wait on each other, so the later blocks' part comes first.
        for first in (0..used).step_by(8).rev() {
            let (block, later) = goal[first..].split_at_mut(8);
            let rows = (used - first).min(8);
            let row = |index: usize| &self.triangle[(first + index) * stride + first..];
            for index in 0..rows {
                let known = Row::Dense(&row(index)[8..][..later.len()]).dot(simd, later);
                block[index] = self.axes[(first + index) * stride + self.len - 1] - known;
            }
            for index in (0..rows).rev() {
                block[index] *= row(index)[index].recip();
                for earlier in 0..index {
                    block[earlier] -= row(earlier)[index] * block[index];
                }
            }
        }
    }

    /// Takes a column out of `R`, and rotates pairs of rows until it is a triangle again.
    #[inline(always)]
    fn remove<S: Simd>(&mut self, simd: S, index: usize) {
        self.shares.remove(index);
        let (stride, used) = (self.stride, self.shares.len());
        for (number, row) in self.triangle.chunks_mut(stride).take(used + 1).enumerate() {
            let first = number.max(index + 1);
            row.copy_within(first..used + 1, first - 1);
            row[used] = 0.0;
        }
        for row in index..used {
            let (upper, lower) = self.triangle[row * stride..].split_at_mut(stride);
            let inverse = (upper[row] * upper[row] + lower[row] * lower[row]).sqrt().recip();
            let turn = (upper[row] * inverse, lower[row] * inverse);
            let span = row / 8 * 8..used.next_multiple_of(8);
            rotate(simd, turn, &mut upper[span.clone()], &mut lower[span]);
            lower[row] = 0.0;
            let (upper, lower) = self.axes[row * stride..].split_at_mut(stride);
            rotate(simd, turn, upper, &mut lower[..stride]);
        }
    }
}

#[inline(always)]
fn rotate<S: Simd>(simd: S, (cos, sin): (f64, f64), upper: &mut [f64], lower: &mut [f64]) {
    for (upper, lower) in upper.as_chunks_mut().0.iter_mut().zip(lower.as_chunks_mut().0) {
        let (a, b) = (f64x8::load_array_ref(simd, upper), f64x8::load_array_ref(simd, lower));
        a.mul_add_precise(cos, b * sin).store_array(upper);
        b.mul_add_precise(cos, a * -sin).store_array(lower);
    }
}

/// `sums += factor × line`.
#[inline(always)]
fn add_scaled<S: Simd>(simd: S, factor: f64, line: &[f64], sums: &mut [f64]) {
    for (sum, x) in sums.as_chunks_mut().0.iter_mut().zip(line.as_chunks().0) {
        let (so_far, x) = (f64x8::load_array_ref(simd, sum), f64x8::load_array_ref(simd, x));
        x.mul_add_precise(factor, so_far).store_array(sum);
    }
}
