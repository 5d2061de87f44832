//! What the recursions know of the data: likelihoods for each state, and weighted statistics back.

mod adapters;
mod batch;
mod categorical;
mod counts;
mod diagonal;
mod full;
mod mixture;
mod table;

pub(super) use adapters::{Given, Labelled, Reversed};
pub(super) use batch::Batch;
pub(super) use categorical::Categorical;
pub(super) use counts::Counts;
pub(super) use diagonal::Diagonal;
pub(super) use full::{Full, cholesky_factor, triangle};
pub(super) use mixture::Mixture;
pub use table::{Table, Values};

use super::lanes::{Lanes, centre_tile, exponentiate, split};
use crate::Result;

/// Each method works on a batch of rows, and a tile with a strip for each state.
pub(super) trait Emission: Sync {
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
