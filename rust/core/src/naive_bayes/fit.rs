//! What every fit shares: the labels, and the division of the rows among threads.

use std::ops::Range;

use fearless_simd::f64x8;
use fearless_simd::prelude::*;

use crate::numeric::Buffer;
use crate::numeric::elementary::ln;
use crate::runtime::blocks;
use crate::{Context, Result, dispatch, ensure};

/// Each row's class and weight.
#[derive(Clone, Copy)]
pub struct Labels<'a> {
    codes: &'a [u32],
    weights: Option<&'a [f64]>,
    pub(super) n_classes: usize,
}

impl<'a> Labels<'a> {
    pub fn new(codes: &'a [i32], weights: Option<&'a [f64]>, n_classes: usize) -> Result<Self> {
        let codes: &[u32] = bytemuck::cast_slice(codes);
        let largest = dispatch!(_ => codes.iter().fold(0, |largest, &code| code.max(largest)));
        ensure!((largest as usize) < n_classes, "a label is not one of the {n_classes} classes");
        ensure!(weights.is_none_or(|w| w.len() == codes.len()), "expected one weight per row");
        Ok(Self { codes, weights, n_classes })
    }

    #[inline(always)]
    pub(super) fn get(&self, row: usize) -> (usize, f64) {
        (self.codes[row] as usize, self.weights.map_or(1.0, |weights| weights[row]))
    }

    pub(super) fn require_rows(&self, n_rows: usize) -> Result<()> {
        ensure!(self.codes.len() == n_rows, "X has {n_rows} rows, y has {}", self.codes.len());
        Ok(())
    }

    /// The weight of each class.
    pub fn totals(&self, context: &Context, totals: &mut [f64]) -> Result<()> {
        // Rows take turns among several tallies, so that no addition waits for the one before.
        const TALLIES: usize = 8;
        let n_rows = self.codes.len();
        let tallies =
            sum_over_rows(context, n_rows, n_rows, TALLIES * self.n_classes, |rows, sums| {
                let sums = sums.as_chunks_mut::<TALLIES>().0;
                for row in rows {
                    let (class, weight) = self.get(row);
                    sums[class][row % TALLIES] += weight;
                }
                Ok(())
            })?;
        for (total, tallies) in totals.iter_mut().zip(tallies.chunks(TALLIES)) {
            *total = tallies.iter().sum();
        }
        Ok(())
    }
}

/// Cuts the rows into shares, each of which gathers `state` statistics from its part of `cells`.
/// The number of shares weighs the threads that can help against the statistics to be merged.
pub(super) fn shares(
    n_rows: usize,
    cells: usize,
    state: usize,
) -> impl ExactSizeIterator<Item = Range<usize>> + Send {
    let most = (cells >> 15).min((cells / state.max(1)).isqrt()).max(1);
    blocks(n_rows, n_rows.div_ceil(1 << most.ilog2()))
}

/// The total of the `len` sums that `add` gathers from each share of the rows.
pub(super) fn sum_over_rows(
    context: &Context,
    n_rows: usize,
    cells: usize,
    len: usize,
    add: impl Fn(Range<usize>, &mut [f64]) -> Result<()> + Sync,
) -> Result<Buffer<f64>> {
    let gather = |rows| {
        let mut sums = Buffer::zeros(len)?;
        add(rows, &mut sums).map(|()| sums)
    };
    let merge = |total: &mut Option<Buffer<f64>>, sums: Buffer<f64>| match total {
        Some(total) => total.iter_mut().zip(sums.iter()).for_each(|(total, sum)| *total += sum),
        None => *total = Some(sums),
    };
    let total = context.fold(shares(n_rows, cells, len), cells / 2, gather, None, merge)?;
    total.map_or_else(|| Buffer::zeros(len), Ok)
}

/// `out = ln(values)`. On a large vocabulary NumPy's logarithm would take longer than counting.
pub fn logarithms(context: &Context, values: &[f64], out: &mut [f64]) -> Result<()> {
    const CHUNK: usize = 1 << 14;
    context.for_each(values.chunks(CHUNK).zip(out.chunks_mut(CHUNK)), values.len(), |(x, out)| {
        fill_with_ln(x, out);
        Ok(())
    })
}

pub(super) fn fill_with_ln(values: &[f64], out: &mut [f64]) {
    let ((vectors, tail), (logs, tail_logs)) = (values.as_chunks::<8>(), out.as_chunks_mut::<8>());
    let (mut last, mut last_logs) = ([1.0; 8], [0.0; 8]);
    last[..tail.len()].copy_from_slice(tail);
    dispatch!(simd => for (x, out) in vectors.iter().zip(logs).chain([(&last, &mut last_logs)]) {
        ln(f64x8::load_array_ref(simd, x)).store_array(out);
    });
    tail_logs.copy_from_slice(&last_logs[..tail.len()]);
}
