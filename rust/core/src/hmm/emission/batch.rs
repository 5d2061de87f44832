//! The rows that an emission takes at once: a run of consecutive rows for each lane.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::Table;
use crate::hmm::lanes::{LANES, Lanes, Store, load, splat};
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
        let tile = self.columns.first(data.columns * self.steps)?;
        data.read(self.firsts, tile);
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
            for (x, row, column) in self.cells(&self.columns[..data.columns * self.steps]) {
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
