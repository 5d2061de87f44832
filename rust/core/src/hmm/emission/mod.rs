//! What the recursions know of the data: likelihoods for each state, and weighted statistics back.

mod adapters;
mod categorical;
mod counts;
mod diagonal;
mod full;
mod mixture;
mod table;

use std::ops::Range;

pub(super) use adapters::{Given, Labelled, Reversed};
pub(super) use categorical::Categorical;
pub(super) use counts::Counts;
pub(super) use diagonal::Diagonal;
pub(super) use full::{Full, cholesky_factor, triangle};
pub(super) use mixture::Mixture;
pub use table::{Table, Values};

use super::quad::{Quad, exponentiate};
use crate::Result;

/// Each method works on a few `rows` of the data. In a tile, row `t` of them begins at `t * stride`.
pub(super) trait Emission: Sync {
    fn states(&self) -> usize;

    /// A rough time for the likelihoods of one row.
    fn row_nanos(&self) -> usize;

    /// Writes `ln b`: never NaN or +∞, and −∞ in the padding.
    fn log_likelihoods(&self, rows: Range<usize>, tile: &mut [Quad], stride: usize) -> Result<()>;

    /// Writes `b`, each row divided by a constant that leaves it at most 1. Returns the sum of the
    /// logarithms of those constants.
    fn likelihoods(&self, rows: Range<usize>, tile: &mut [Quad], stride: usize) -> Result<f64> {
        self.log_likelihoods(rows.clone(), tile, stride)?;
        Ok(exponentiate(tile, stride, rows.len(), self.states()))
    }

    fn statistics_per_state(&self) -> usize {
        0
    }

    /// Adds the rows, weighted for each state, to `totals`: a padded row for each statistic.
    fn accumulate(
        &self,
        _rows: Range<usize>,
        _weights: &[Quad],
        _stride: usize,
        _totals: &mut [Quad],
    ) -> Result<()> {
        Ok(())
    }
}
