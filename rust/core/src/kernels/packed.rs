//! A few hundred points, arranged to be the columns of blocks of kernel values.

use fearless_simd::prelude::*;

use super::function::{VectorKernel, exp2, exp2_floor, far_square, roundoff};
use super::gram::padded;
use super::points::Points;
use super::postings::Postings;
use crate::memory::{Buffer, copied};
use crate::simd::Real;
use crate::simd::tile::{Panels, TILE_ROWS, for_each_tile};
use crate::{Result, dispatch};

#[derive(Debug)]
pub(super) struct Packed<T> {
    kernel: VectorKernel,
    heads: Panels<T>,
    biases: Buffer<T>,
    tail_biases: Vec<T>,
    tails: Postings<T>,
    /// The tails that are too long for their products to give a distance, by lane.
    long_tails: Vec<(usize, Vec<(u32, T)>)>,
}

impl<T: Real> Packed<T> {
    pub fn new(kernel: VectorKernel, points: &Points<T>, chosen: &[u32]) -> Result<Self> {
        let heads = points.head_panels(chosen)?;
        let mut biases = Buffer::zeros(padded::<T>(chosen.len()))?;
        let mut tail_biases = biases.to_vec();
        let mut long_tails = Vec::new();
        for (lane, &point) in chosen.iter().enumerate() {
            biases[lane] = points.bias(point);
            let square = points.tail_square(point);
            tail_biases[lane] = T::from_f64(-0.5 * square);
            if square > far_square::<T>() && matches!(kernel, VectorKernel::Gaussian { .. }) {
                long_tails.push((lane, copied(points.tail(point))?));
            }
        }
        Ok(Self {
            kernel,
            heads,
            biases,
            tail_biases,
            tails: Postings::new(points, chosen)?,
            long_tails,
        })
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
                    if !self.tails.is_empty() {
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
        let (mut heads, mut rest) = ([&[][..]; ROWS], out);
        // Lines of one length share their bounds checks.
        let mut lines: [&mut [T]; ROWS] = std::array::from_fn(|_| Default::default());
        for r in 0..ROWS {
            heads[r] = points.head(rows[r]);
            (lines[r], rest) = rest.split_at_mut(stride);
        }
        for_each_tile(
            simd,
            heads,
            &self.heads,
            0..self.heads.n_panels(),
            #[inline(always)]
            |panel, sums| {
                for r in 0..ROWS {
                    sums[r].store_slice(&mut lines[r][panel * T::LANES..][..T::LANES]);
                }
            },
        );
    }

    /// From the heads' products to the Gaussian kernel of a point far from the origin. Wherever a
    /// value may be above 0, it comes from the differences of coordinates.
    #[inline(always)]
    fn fill_far<S: Simd>(&self, simd: S, points: &Points<T>, row: u32, line: &mut [T]) {
        let (tails, bias) = (self.tail_exponents(points, row), points.bias(row));
        let (tail_bias, has_tails) =
            (T::from_f64(-0.5 * points.tail_square(row)), !tails.is_empty());
        let rounding = T::from_f64((2 * points.depth + 16) as f64 * roundoff::<T>());
        let (floor, zero) = (exp2_floor::<T>(), T::Vector::<S>::splat(simd, T::zero()));
        for (panel, values) in line.chunks_exact_mut(T::LANES).enumerate() {
            let lanes = panel * T::LANES..(panel + 1) * T::LANES;
            let biases = T::load(simd, &self.biases[lanes.clone()]) + bias;
            let head_biases =
                biases - (T::load(simd, &self.tail_biases[lanes.clone()]) + tail_bias);
            if (T::load(simd, values) + head_biases - biases * rounding).simd_lt(floor).all_true() {
                zero.store_slice(values);
                continue;
            }
            let mut square = zero;
            for (column, &x) in self.heads.panel(panel).chunks_exact(T::LANES).zip(points.head(row))
            {
                let difference = T::load(simd, column) - x;
                square = difference.mul_add_precise(difference, square);
            }
            let tails = if has_tails { T::load(simd, &tails[lanes]) } else { zero };
            exp2(square.mul_add_precise(T::from_f64(-0.5), tails)).store_slice(values);
        }
    }

    /// `−|x − y|² / 2` over the tails alone, or nothing if there are none.
    #[inline(never)]
    fn tail_exponents(&self, points: &Points<T>, row: u32) -> Vec<T> {
        if self.tails.is_empty() && points.tail(row).is_empty() {
            return Vec::new();
        }
        let mut line = vec![T::zero(); self.biases.len()];
        self.tails.add_products(points.tail(row), &mut line);
        let bias = T::from_f64(-0.5 * points.tail_square(row));
        for (value, &other) in line.iter_mut().zip(&self.tail_biases) {
            *value = (*value + (other + bias)).min(T::zero());
        }
        for (lane, tail) in &self.long_tails {
            // Most pairs are far apart beyond any rounding, and their value is 0.
            let is_apart = line[*lane] < (bias + self.tail_biases[*lane]) / T::from_f64(2.0);
            if !is_apart {
                line[*lane] = T::from_f64(-0.5 * squared_distance(points.tail(row), tail));
            }
        }
        line
    }
}

/// Between two sparse vectors whose columns increase.
fn squared_distance<T: Real>(mut x: &[(u32, T)], mut y: &[(u32, T)]) -> f64 {
    let mut sum = 0.0;
    while let Some(column) = x.first().into_iter().chain(y.first()).map(|entry| entry.0).min() {
        let take = |entries: &mut &[(u32, T)]| match entries.first() {
            Some(entry) if entry.0 == column => {
                entries.split_off_first().map_or(0.0, |e| e.1.as_f64())
            }
            _ => 0.0,
        };
        sum += (take(&mut x) - take(&mut y)).powi(2);
    }
    sum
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
        let other = T::load(simd, other);
        for i in 0..LINES {
            let line = T::load(simd, &each[i][index * T::LANES..][..T::LANES]);
            sums[i] = line.mul_add_precise(other, sums[i]);
        }
    }
    let mut totals = [T::zero(); LINES];
    for i in 0..LINES {
        totals[i] = sums[i].reduce_sum();
    }
    totals
}
