//! What every fit shares: the labels, and the division of the rows among threads.

use std::ops::Range;

use crate::memory::Buffer;
use crate::runtime::blocks;
use crate::{Context, Result, dispatch, ensure};

/// Each row's class and weight.
#[derive(Clone, Copy)]
pub struct Labels<'a> {
    codes: &'a [u32],
    pub(super) weights: Option<&'a [f64]>,
    pub(super) n_classes: usize,
}

impl<'a> Labels<'a> {
    pub fn new(codes: &'a [i32], weights: Option<&'a [f64]>, n_classes: usize) -> Result<Self> {
        let codes: &[u32] = bytemuck::cast_slice(codes);
        let largest = dispatch!(_ => codes.iter().fold(0, |largest, &code| code.max(largest)));
        ensure!((largest as usize) < n_classes, "a label is not one of the {n_classes} classes");
        ensure!(!codes.is_empty(), "there are no rows");
        ensure!(weights.is_none_or(|w| w.len() == codes.len()), "expected one weight per row");
        Ok(Self { codes, weights, n_classes })
    }

    /// The class and weight of each of `rows`. A class is read a row early, since a processor may
    /// hold a load back until it knows where the stores for the row before will go.
    #[inline(always)]
    pub(super) fn of(self, rows: Range<usize>) -> impl Iterator<Item = (usize, f64)> {
        let mut next = self.codes[rows.start];
        rows.map(
            #[inline(always)]
            move |row| {
                let class = std::mem::replace(&mut next, *self.codes.get(row + 1).unwrap_or(&0));
                (class as usize, self.weights.map_or(1.0, |weights| weights[row]))
            },
        )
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
        let mut tallies = Buffer::zeros_2d(self.n_classes, TALLIES)?;
        sum_over_rows(context, n_rows, n_rows, &mut tallies, |rows, sums| {
            let sums = sums.as_chunks_mut::<TALLIES>().0;
            for (turn, (class, weight)) in self.of(rows).enumerate() {
                sums[class][turn % TALLIES] += weight;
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

/// Sets `total` to the total of the sums that `add` gathers from each share of the rows.
pub(super) fn sum_over_rows<'t>(
    context: &Context,
    n_rows: usize,
    cells: usize,
    total: &'t mut [f64],
    add: impl Fn(Range<usize>, &mut [f64]) -> Result<()> + Sync,
) -> Result<()> {
    enum Sums<'a> {
        Total(&'a mut [f64]),
        Share(Buffer<f64>),
    }
    // The first share works in the total itself, which may be as large as the data.
    let len = total.len();
    let mut unclaimed = Some(total);
    let tasks = shares(n_rows, cells, len).map(|rows| (rows, unclaimed.take()));
    let gather = |(rows, total): (_, Option<&'t mut [f64]>)| match total {
        Some(total) => {
            total.fill(0.0);
            add(rows, total).map(|()| Sums::Total(total))
        }
        None => {
            let mut sums = Buffer::zeros(len)?;
            add(rows, &mut sums).map(|()| Sums::Share(sums))
        }
    };
    let merged = context.fold(tasks, cells / 2, gather, &mut [][..], |total, sums| match sums {
        Sums::Total(first) => *total = first,
        Sums::Share(sums) => total.iter_mut().zip(&*sums).for_each(|(total, sum)| *total += sum),
    });
    merged.map(drop)
}
