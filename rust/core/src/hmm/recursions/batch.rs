//! The rows that an emission takes at once: a run of consecutive rows for each lane.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::lanes::{LANES, Lanes, Store, from_pairs, load, splat};
use crate::data::{Table, with_slice};
use crate::{Result, dispatch, ensure};

/// Squares of values up to this cannot overflow.
const LARGEST_VALUE: f64 = 1e150;

#[derive(Default)]
pub struct Batch {
    /// Where each run begins. Spare lanes repeat the first.
    pub firsts: [usize; LANES],
    pub lanes: usize,
    pub steps: usize,
    /// A tile of the data, with a strip for each column.
    pub columns: Store,
    /// Whether a cell is missing, once [`read_reals`](Self::read_reals) has filled that tile.
    gaps: Option<bool>,
    /// Working memory for an emission, and for a mixture of such.
    pub spare: Store,
    pub shares: Store,
}

impl Batch {
    pub fn aim(&mut self, firsts: impl Iterator<Item = usize>, steps: usize) {
        (self.lanes, self.steps, self.gaps) = (0, steps, None);
        for first in firsts {
            self.firsts[self.lanes] = first;
            self.lanes += 1;
        }
        let first = self.firsts[0];
        self.firsts[self.lanes..].fill(first);
    }

    /// Hands `work` batches that hold each of `rows` once: eight runs, and then the rest.
    pub fn cover(
        &mut self,
        rows: Range<usize>,
        mut work: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let steps = rows.len() / LANES;
        if steps > 0 {
            self.aim((0..LANES).map(|lane| rows.start + lane * steps), steps);
            work(self)?;
        }
        if rows.len() > LANES * steps {
            self.aim(rows.start + LANES * steps..rows.end, 1);
            work(self)?;
        }
        Ok(())
    }

    /// Fills `columns` with values that are finite or missing, and returns whether any is missing.
    pub fn read_reals(&mut self, data: &Table) -> Result<bool> {
        if let Some(gaps) = self.gaps {
            return Ok(gaps);
        }
        let tile = self.columns.first(data.n_cols * self.steps)?;
        read_tile(data, self.firsts, tile);
        let (gaps, too_large) = dispatch!(simd => {
            let mut gaps = splat(simd, 0.0).is_nan();
            let mut too_large = gaps;
            for x in &*tile {
                gaps |= load(simd, x).is_nan();
                too_large |= load(simd, x).abs().simd_gt(LARGEST_VALUE);
            }
            (gaps.any_true(), too_large.any_true())
        });
        if too_large {
            for (x, row, column) in self.cells(&self.columns[..data.n_cols * self.steps]) {
                ensure!(
                    x.is_nan() || x.abs() <= LARGEST_VALUE,
                    "X must be finite and at most {LARGEST_VALUE:e} in size, or NaN where missing; \
                     got {x:e} at row {row}, column {column}"
                );
            }
        }
        self.gaps = Some(gaps);
        Ok(gaps)
    }

    /// Each value of a tile of the data with its row and column, row by row.
    pub fn cells(&self, tile: &[Lanes]) -> impl Iterator<Item = (f64, usize, usize)> {
        let rows = (0..self.lanes).flat_map(|lane| (0..self.steps).map(move |t| (lane, t)));
        rows.flat_map(move |(lane, t)| {
            let row = tile[t..].iter().step_by(self.steps).enumerate();
            row.map(move |(column, values)| (values[lane], self.firsts[lane] + t, column))
        })
    }
}

/// Fills a tile, which has a strip for each column, with the rows from each lane's first on.
#[allow(clippy::unnecessary_cast, reason = "one of the types is f64 already")]
pub fn read_tile(data: &Table, firsts: [usize; LANES], mut tile: &mut [Lanes]) {
    let steps = tile.len() / data.n_cols;
    for panel in data.panels() {
        let own = tile.split_off_mut(..panel.n_cols * steps).expect("each column has a strip");
        let firsts = firsts.map(|first| panel.start + first * panel.n_cols);
        with_slice!(panel.cells, values => interleave(values, firsts, steps, own, |x| x as f64));
    }
}

fn interleave<T: Copy>(
    values: &[T],
    firsts: [usize; LANES],
    steps: usize,
    tile: &mut [Lanes],
    widen: impl Fn(T) -> f64,
) {
    dispatch!(simd => {
        let (len, mut at) = (tile.len(), 0);
        let mut runs: [&[[T; 2]]; LANES] = [&[]; LANES];
        for lane in 0..LANES {
            runs[lane] = &values[firsts[lane]..].as_chunks().0[..len / 2];
        }
        for index in 0..len / 2 {
            let pair = from_pairs(simd, #[inline(always)] |lane| {
                let [first, second] = runs[lane][index];
                [widen(first), widen(second)]
            });
            for cells in pair {
                cells.store_array(&mut tile[at]);
                // The next column of this step, or the first of the next.
                at = if at + steps < len { at + steps } else { at + steps + 1 - len };
            }
        }
        if len % 2 == 1 {
            for lane in 0..LANES {
                tile[len - 1][lane] = widen(values[firsts[lane] + len - 1]);
            }
        }
    });
}
