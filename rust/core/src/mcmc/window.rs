//! A stretch of warm-up, as the adaptation sees it.

use ndarray::{Array2, ArrayView2, s};

use super::chain::Site;
use crate::Result;
use crate::memory::copied;

/// Equally many positions of each chain, chain by chain.
pub struct Window {
    /// The learning part of each position.
    rows: Array2<f64>,
    pub dimension: usize,
    pub per_chain: usize,
}

/// One position in a [`Window`].
#[derive(Clone, Copy)]
pub struct Visit<'a> {
    pub free: &'a [f64],
    /// The latent form, or the gradient.
    pub extra: &'a [f64],
    /// The log-density of the free form.
    pub log_target: f64,
    /// That of the Metropolis flow.
    pub log_volume: f64,
}

impl Visit<'_> {
    pub fn site(self) -> Result<Site> {
        Ok(Site { free: copied(self.free)?, log_target: self.log_target })
    }
}

impl Window {
    pub fn new(rows: Array2<f64>, dimension: usize, per_chain: usize) -> Self {
        Self { rows, dimension, per_chain }
    }

    pub fn visits(&self) -> impl ExactSizeIterator<Item = Visit<'_>> {
        let (d, rows) = (self.dimension, self.rows.as_slice().expect("C order"));
        rows.chunks(self.rows.ncols()).map(move |row| Visit {
            free: &row[..d],
            extra: &row[d..2 * d],
            log_target: row[2 * d] + row[2 * d + 1],
            log_volume: row[2 * d + 2],
        })
    }

    pub fn frees(&self) -> ArrayView2<'_, f64> {
        self.rows.slice(s![.., ..self.dimension])
    }

    pub fn extras(&self) -> ArrayView2<'_, f64> {
        self.rows.slice(s![.., self.dimension..2 * self.dimension])
    }

    /// A few dozen visits, evenly spaced.
    pub fn spaced_sites(&self) -> Result<Vec<Site>> {
        self.visits().step_by(self.visits().len().div_ceil(32)).map(Visit::site).collect()
    }
}
