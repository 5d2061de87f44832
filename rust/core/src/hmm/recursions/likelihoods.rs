//! What the recursions know of the data: likelihoods for each state, and weighted statistics back.

use fearless_simd::i64x8;
use fearless_simd::prelude::*;

use super::batch::{Batch, read_tile};
use super::lanes::{
    LANES, Lanes, NEVER, centre_tile, exponentiate, load, splat, split, store_where,
};
use crate::data::Table;
use crate::{Result, dispatch, ensure};

/// Each method works on a batch of rows, and a tile with a strip for each state.
pub trait Likelihoods: Sync {
    /// A rough time for the likelihoods of one row.
    fn row_nanos(&self) -> usize;

    /// Writes `ln b`, which is never NaN or +∞.
    fn log_likelihoods(&self, batch: &mut Batch, tile: &mut [Lanes]) -> Result<()>;

    /// Writes `b`, each row divided by a constant that leaves it at most 1. Returns each lane's sum
    /// of the logarithms of those constants.
    fn likelihoods(&self, batch: &mut Batch, tile: &mut [Lanes]) -> Result<Lanes> {
        self.log_likelihoods(batch, tile)?;
        Ok(exponentiate(tile, batch.steps))
    }

    /// The same as mantissas near 1 and whole exponents, which cannot underflow.
    fn split_likelihoods(
        &self,
        batch: &mut Batch,
        [mantissas, exponents]: [&mut [Lanes]; 2],
    ) -> Result<Lanes> {
        self.log_likelihoods(batch, mantissas)?;
        let log_scales = centre_tile(mantissas, batch.steps);
        split(mantissas, exponents);
        Ok(log_scales)
    }

    fn statistics_per_state(&self) -> usize {
        0
    }

    /// Adds the weighted rows to `totals`. That has a row for each statistic, with an entry for each
    /// state, padded to an even length. Spare lanes have no weight.
    fn accumulate(
        &self,
        _batch: &mut Batch,
        _weights: &[Lanes],
        _totals: &mut [f64],
    ) -> Result<()> {
        Ok(())
    }
}

/// The table holds the log-likelihoods themselves.
pub struct Given<'a>(pub &'a Table<'a>);

impl Likelihoods for Given<'_> {
    fn row_nanos(&self) -> usize {
        self.0.n_cols
    }

    fn log_likelihoods(&self, batch: &mut Batch, tile: &mut [Lanes]) -> Result<()> {
        read_tile(self.0, batch.firsts, tile);
        let all_valid = dispatch!(simd => {
            let mut valid = splat(simd, 0.0).simd_eq(0.0);
            for log in &*tile {
                valid &= load(simd, log).simd_lt(f64::INFINITY);
            }
            valid.all_true()
        });
        if !all_valid {
            for (log, row, state) in batch.cells(tile) {
                let is_valid = log < f64::INFINITY;
                ensure!(is_valid, "log_likelihoods has {log} at row {row}, column {state}");
            }
        }
        Ok(())
    }
}

/// Rules out every other state wherever a row's state is known, that is, not negative.
pub struct Labelled<'a> {
    pub inner: &'a dyn Likelihoods,
    pub labels: &'a [i64],
}

impl Likelihoods for Labelled<'_> {
    fn row_nanos(&self) -> usize {
        self.inner.row_nanos() + 2
    }

    fn log_likelihoods(&self, batch: &mut Batch, tile: &mut [Lanes]) -> Result<()> {
        self.inner.log_likelihoods(batch, tile)?;
        dispatch!(simd => for t in 0..batch.steps {
            let mut labels = [0; LANES];
            for lane in 0..LANES {
                labels[lane] = self.labels[batch.firsts[lane] + t];
            }
            let labels = i64x8::load_array(simd, labels);
            for (state, strip) in (0..).zip(tile.chunks_exact_mut(batch.steps)) {
                let is_ruled_out = labels.simd_ge(0) & !labels.simd_eq(i64x8::splat(simd, state));
                store_where(is_ruled_out, splat(simd, NEVER), &mut strip[t]);
            }
        });
        Ok(())
    }

    fn statistics_per_state(&self) -> usize {
        self.inner.statistics_per_state()
    }

    fn accumulate(&self, batch: &mut Batch, weights: &[Lanes], totals: &mut [f64]) -> Result<()> {
        self.inner.accumulate(batch, weights, totals)
    }
}

/// The same `rows` rows, from last to first.
pub struct Reversed<'a> {
    pub inner: &'a dyn Likelihoods,
    pub rows: usize,
}

impl Reversed<'_> {
    fn mirrored<T, const TILES: usize>(
        &self,
        batch: &mut Batch,
        mut tiles: [&mut [Lanes]; TILES],
        fill: impl FnOnce(&mut Batch, [&mut [Lanes]; TILES]) -> Result<T>,
    ) -> Result<T> {
        let Batch { firsts, lanes, steps, .. } = *batch;
        batch.aim(firsts[..lanes].iter().map(|first| self.rows - first - steps), steps);
        let outcome = fill(batch, tiles.each_mut().map(|tile| &mut **tile))?;
        batch.aim(firsts.into_iter().take(lanes), steps);
        dispatch!(simd => for strip in tiles.into_iter().flat_map(|tile| tile.chunks_exact_mut(steps)) {
            let (early, late) = strip.split_at_mut(steps / 2);
            for (early, late) in early.iter_mut().zip(late.iter_mut().rev()) {
                let (a, b) = (load(simd, early), load(simd, late));
                b.store_array(early);
                a.store_array(late);
            }
        });
        Ok(outcome)
    }
}

impl Likelihoods for Reversed<'_> {
    fn row_nanos(&self) -> usize {
        self.inner.row_nanos()
    }

    fn log_likelihoods(&self, batch: &mut Batch, tile: &mut [Lanes]) -> Result<()> {
        self.mirrored(batch, [tile], |batch, [tile]| self.inner.log_likelihoods(batch, tile))
    }

    fn likelihoods(&self, batch: &mut Batch, tile: &mut [Lanes]) -> Result<Lanes> {
        self.mirrored(batch, [tile], |batch, [tile]| self.inner.likelihoods(batch, tile))
    }

    fn split_likelihoods(&self, batch: &mut Batch, tiles: [&mut [Lanes]; 2]) -> Result<Lanes> {
        self.mirrored(batch, tiles, |batch, tiles| self.inner.split_likelihoods(batch, tiles))
    }
}
