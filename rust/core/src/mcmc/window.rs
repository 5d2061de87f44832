//! A stretch of warm-up, as the adaptation sees it.

use super::chain::{Position, Site, add_scaled};
use crate::Result;
use crate::linalg::add_transposed_product;
use crate::memory::{Buffer, copied, filled};

/// Equally many positions of each chain, chain by chain.
pub struct Window {
    rows: Buffer<f64>,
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
}

impl Visit<'_> {
    pub fn site(self) -> Result<Site> {
        Ok(Site { free: copied(self.free)?, log_target: self.log_target })
    }
}

impl Window {
    pub fn new(rows: Buffer<f64>, dimension: usize, per_chain: usize) -> Self {
        Self { rows, dimension, per_chain }
    }

    pub fn visits(&self) -> impl ExactSizeIterator<Item = Visit<'_>> {
        let d = self.dimension;
        self.rows.chunks(Position::learning_part(d).len()).map(move |row| Visit {
            free: &row[..d],
            extra: &row[d..2 * d],
            log_target: row[2 * d] + row[2 * d + 1],
        })
    }

    /// A few dozen visits, evenly spaced.
    pub fn spaced_sites(&self) -> Result<Vec<Site>> {
        self.visits().step_by(self.visits().len().div_ceil(32)).map(Visit::site).collect()
    }

    /// One part of every visit, less its chain's mean, and those means. Chains in different modes
    /// then show the shape of a mode, not the distance between them.
    pub fn centred(&self, part: impl Fn(Visit<'_>) -> &[f64]) -> Result<(Vec<f64>, Vec<f64>)> {
        let d = self.dimension;
        let mut rows = filled(0.0, self.visits().len() * d)?;
        for (row, visit) in rows.chunks_mut(d).zip(self.visits()) {
            row.copy_from_slice(part(visit));
        }
        let chains = rows.chunks_mut(self.per_chain * d);
        let means = chains.flat_map(|chain| subtract_mean(chain, d, |_| 1.0)).collect();
        Ok((rows, means))
    }
}

/// Centres `rows` on their weighted mean, and returns it. A constant column becomes exactly 0.
pub fn subtract_mean(rows: &mut [f64], d: usize, weight: impl Fn(usize) -> f64) -> Vec<f64> {
    let origin = rows[..d].to_vec();
    let (mut mean, mut total) = (vec![0.0; d], 0.0);
    for (index, row) in rows.chunks_mut(d).enumerate() {
        add_scaled(row, -1.0, &origin);
        add_scaled(&mut mean, weight(index), row);
        total += weight(index);
    }
    mean.iter_mut().for_each(|sum| *sum /= total);
    rows.chunks_mut(d).for_each(|row| add_scaled(row, -1.0, &mean));
    add_scaled(&mut mean, 1.0, &origin);
    mean
}

/// `RᵀR / divisor` for the matrix `R` of `rows`.
pub fn second_moments(rows: &[f64], d: usize, divisor: f64) -> Vec<f64> {
    let mut moments = vec![0.0; d * d];
    add_transposed_product(&mut moments, rows, d, rows, d);
    moments.iter_mut().for_each(|sum| *sum /= divisor);
    moments
}
