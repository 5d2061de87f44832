//! Sums of outer products `Σ r rᵀ`, of which only the lower triangle counts.

use std::ops::Range;

use fearless_simd::f64x8;
use fearless_simd::prelude::*;
use ndarray::Array2;

use crate::linalg::vector::add_to;
use crate::memory::{Buffer, zeros_array};
use crate::runtime::blocks;
use crate::simd::has_wide_registers;
use crate::{Context, Result, dispatch};

/// Terms that are added together.
pub const BATCH: usize = 48;

/// The `order × order` sum over `n_terms` vectors, which `fill` writes as in [`OuterProducts::add`].
pub fn sum_of_outer_products(
    context: &Context,
    order: usize,
    n_terms: usize,
    fill: impl Fn(Range<usize>, usize, &mut [f64]) + Sync,
) -> Result<Array2<f64>> {
    let nanos = n_terms * (order + 8).pow(2) / 40;
    term_blocks(context, order, n_terms, nanos, |block, sums| sums.add(context, block, &fill))
}

/// The sum of what `add` adds for each block of the terms, in parallel.
pub fn term_blocks(
    context: &Context,
    order: usize,
    n_terms: usize,
    nanos: usize,
    add: impl Fn(Range<usize>, &mut OuterProducts) -> Result<()> + Sync,
) -> Result<Array2<f64>> {
    // Each block must clear and merge a matrix.
    let n_blocks = 1 << (n_terms / 500).min(nanos / (12 * order * order + 1)).clamp(1, 16).ilog2();
    let sum_block = |block| {
        let mut sums = OuterProducts::new(order)?;
        add(block, &mut sums).map(|()| sums)
    };
    let (terms, total) =
        (blocks(n_terms, n_terms.div_ceil(n_blocks)), zeros_array((order, order))?);
    context.fold(terms, nanos, sum_block, total, |total, sums| sums.add_to_matrix(total))
}

/// A sum in progress.
pub struct OuterProducts {
    order: usize,
    /// The distance between the rows of both buffers.
    side: usize,
    sums: Buffer<f64>,
    batch: Buffer<f64>,
}

impl OuterProducts {
    pub fn new(order: usize) -> Result<Self> {
        // An odd number of cache lines spreads a column of the batch over the whole cache.
        let side = 8 * (order.div_ceil(8) | 1);
        let sums = Buffer::zeros_2d(order.next_multiple_of(8), side)?;
        Ok(Self { order, side, sums, batch: Buffer::zeros_2d(BATCH, side)? })
    }

    /// `fill(terms, side, batch)` writes some of the vectors, `side` apart, over whatever the last
    /// batch left there.
    pub fn add(
        &mut self,
        context: &Context,
        terms: Range<usize>,
        fill: impl Fn(Range<usize>, usize, &mut [f64]),
    ) -> Result<()> {
        let (side, sums) = (self.side, &mut *self.sums);
        for part in blocks(terms.len(), BATCH) {
            context.check()?;
            let batch = &mut self.batch[..part.len() * side];
            fill(terms.start + part.start..terms.start + part.end, side, batch);
            add_outer_products(batch, side, sums);
        }
        Ok(())
    }

    /// Adds `size` times the product of a vector with these entries, whose positions increase.
    #[inline(always)]
    pub fn add_sparse(&mut self, size: f64, entries: &[(usize, f64)]) {
        let (side, sums) = (self.side, &mut *self.sums);
        for (position, &(j, value)) in entries.iter().enumerate() {
            let (sums, factor) = (&mut sums[j * side..][..side], size * value);
            entries[..=position].iter().for_each(|&(l, other)| sums[l] += factor * other);
        }
    }

    pub fn merge(&mut self, other: &Self) {
        other.add_lower_to(&mut self.sums, self.side);
    }

    pub fn add_to_matrix(&self, total: &mut Array2<f64>) {
        self.add_lower_to(total.as_slice_mut().expect("it is in C order"), self.order);
    }

    fn add_lower_to(&self, total: &mut [f64], side: usize) {
        for j in 0..self.order {
            add_to(&mut total[j * side..][..=j], &self.sums[j * self.side..][..=j]);
        }
    }
}

/// Adds the outer products of the rows of `batch` to `sums`, whose rows and `side` are multiples of 8.
fn add_outer_products(batch: &[f64], side: usize, sums: &mut [f64]) {
    dispatch!(simd => match has_wide_registers(simd) {
        true => add_tiles::<_, 8>(simd, batch, side, sums),
        false => add_tiles::<_, 4>(simd, batch, side, sums),
    });
}

#[inline(always)]
fn add_tiles<S: Simd, const ROWS: usize>(simd: S, batch: &[f64], side: usize, sums: &mut [f64]) {
    let rows = batch.chunks_exact(side);
    for j in (0..sums.len() / side).step_by(ROWS) {
        for l in (0..=j).step_by(8) {
            let mut tile = [f64x8::splat(simd, 0.0); ROWS];
            for row in rows.clone() {
                let (left, right) = (&row[j..j + ROWS], f64x8::from_slice(simd, &row[l..l + 8]));
                for r in 0..ROWS {
                    tile[r] = right.mul_add_precise(left[r], tile[r]);
                }
            }
            for r in 0..ROWS {
                let sums = &mut sums[(j + r) * side + l..][..8];
                (f64x8::from_slice(simd, sums) + tile[r]).store_slice(sums);
            }
        }
    }
}
