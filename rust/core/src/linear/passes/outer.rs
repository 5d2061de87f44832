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
const BATCH: usize = 48;

/// The `order × order` sum over `n_terms` vectors. `fill(terms, side, batch)` writes some of them,
/// `side` apart, over whatever the last batch left there.
pub fn sum_of_outer_products(
    context: &Context,
    order: usize,
    n_terms: usize,
    fill: impl Fn(Range<usize>, usize, &mut [f64]) + Sync,
) -> Result<Array2<f64>> {
    // An odd number of cache lines spreads a column of the batch over the whole cache.
    let side = 8 * (order.div_ceil(8) | 1);
    let n_blocks = 1 << (n_terms / 500).clamp(1, 16).ilog2();
    let sum_block = |block: Range<usize>| {
        let (mut sums, mut batch) = (Buffer::zeros_2d(side, side)?, Buffer::zeros_2d(BATCH, side)?);
        for terms in blocks(block.len(), BATCH) {
            context.check()?;
            let batch = &mut batch[..terms.len() * side];
            fill(block.start + terms.start..block.start + terms.end, side, batch);
            add_outer_products(batch, side, &mut sums);
        }
        Ok(sums)
    };
    let merge = |total: &mut Array2<f64>, sums: Buffer<f64>| {
        let total = total.as_slice_mut().expect("it is in C order");
        for (j, (total, sums)) in total.chunks_mut(order).zip(sums.chunks(side)).enumerate() {
            add_to(&mut total[..=j], &sums[..=j]);
        }
    };
    let (terms, nanos) = (blocks(n_terms, n_terms.div_ceil(n_blocks)), n_terms * side * side / 40);
    context.fold(terms, nanos, sum_block, zeros_array((order, order))?, merge)
}

/// Adds the outer products of the rows of `batch` to `sums`. `side` is a multiple of 8.
fn add_outer_products(batch: &[f64], side: usize, sums: &mut [f64]) {
    dispatch!(simd => match has_wide_registers(simd) {
        true => add_tiles::<_, 8>(simd, batch, side, sums),
        false => add_tiles::<_, 4>(simd, batch, side, sums),
    });
}

#[inline(always)]
fn add_tiles<S: Simd, const ROWS: usize>(simd: S, batch: &[f64], side: usize, sums: &mut [f64]) {
    let rows = batch.chunks_exact(side);
    for j in (0..side).step_by(ROWS) {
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
