//! An invertible map from a spherical Student t variable `z` to the target's free form.
//!
//! ```text
//! z → centre + L z → warps (skew and tails of one parameter) → bends (one follows another) → u
//! ```

use super::latent::Defended;
use super::shapes::{Bend, Warp};
use crate::linalg::solve_lower;
use crate::mcmc::chain::{Position, add_scaled, dot};
use crate::mcmc::triangle::Triangle;
use crate::{Result, ensure};

#[derive(Clone)]
pub struct FlowParts {
    /// The t's degrees of freedom.
    pub degrees: f64,
    pub centre: Vec<f64>,
    /// `L`, lower triangular and row-major.
    pub factor: Vec<f64>,
    pub warps: Vec<Warp>,
    /// Each after any that moves its parent.
    pub bends: Vec<Bend>,
}

impl FlowParts {
    pub fn linear(centre: Vec<f64>, factor: Vec<f64>, degrees: f64) -> Self {
        Self { degrees, centre, factor, warps: Vec::new(), bends: Vec::new() }
    }

    /// The logarithm of the part of `|du/dz|` that is the same everywhere.
    pub fn log_scale(&self) -> f64 {
        let diagonal = self.factor.iter().step_by(self.centre.len() + 1);
        diagonal.chain(self.warps.iter().map(|warp| &warp.scale)).map(|scale| scale.ln()).sum()
    }

    /// Turns each row from a free form into its latent form. Returns their log-volumes.
    pub fn invert(&self, rows: &mut [f64]) -> Vec<f64> {
        let log_volumes =
            rows.chunks_mut(self.centre.len()).map(|row| self.straighten(row)).collect();
        self.whiten(rows);
        log_volumes
    }

    /// Undoes the bends and warps. Returns the log-volume.
    #[inline]
    fn straighten(&self, row: &mut [f64]) -> f64 {
        let bent: f64 = self.bends.iter().rev().map(|bend| bend.undo(row)).sum();
        bent + self.warps.iter().map(|warp| warp.undo(row)).sum::<f64>()
    }

    /// Undoes the linear part alone.
    pub fn whiten(&self, rows: &mut [f64]) {
        let d = self.centre.len();
        rows.chunks_mut(d).for_each(|row| add_scaled(row, -1.0, &self.centre));
        solve_lower(&self.factor, d, rows);
    }
}

#[derive(Clone)]
pub struct Flow {
    log_scale: f64,
    parts: FlowParts,
    factor: Triangle,
    pub(super) latent: Defended,
}

impl Flow {
    pub fn new(parts: FlowParts, d: usize) -> Result<Self> {
        ensure!(
            (parts.centre.len(), parts.factor.len()) == (d, d * d)
                && (1.0..1e9).contains(&parts.degrees)
                && parts.warps.iter().all(|warp| warp.index < d)
                && parts.bends.iter().all(|bend| bend.child < d && bend.parent < d),
            "the saved proposal is damaged"
        );
        let latent = Defended::new(d, parts.degrees);
        Ok(Self {
            log_scale: parts.log_scale(),
            factor: Triangle::lower(&parts.factor, d),
            latent,
            parts,
        })
    }

    pub fn parts(&self) -> &FlowParts {
        &self.parts
    }

    pub fn log_scale(&self) -> f64 {
        self.log_scale
    }

    /// The inverse of [`generate`](Self::generate), which returns the same.
    #[inline]
    pub fn invert(&self, free: &[f64], latent: &mut [f64]) -> f64 {
        latent.copy_from_slice(free);
        let log_volume = self.parts.straighten(latent);
        for (i, row) in self.parts.factor.chunks(free.len()).enumerate() {
            latent[i] = (latent[i] - self.parts.centre[i] - dot(&row[..i], &latent[..i])) / row[i];
        }
        log_volume
    }

    /// That of an independent proposal, at a free form. `latent` is scratch space.
    #[inline]
    pub fn log_density(&self, free: &[f64], latent: &mut [f64]) -> f64 {
        let log_volume = self.invert(free, latent) + self.log_scale;
        // An overflow, far out, gives NaN.
        (self.latent.log_density(dot(latent, latent)) - log_volume).max(f64::NEG_INFINITY)
    }

    /// Brings a position's latent form and log-volume into line with its free form.
    #[inline]
    pub(super) fn locate(&self, position: &mut Position) {
        let parts = position.parts_mut();
        *parts.log_volume = self.invert(parts.free, parts.extra);
    }

    /// Writes the free form. Returns the log-volume: `ln |du/dz|` less the constant part.
    #[inline]
    pub fn generate(&self, latent: &[f64], free: &mut [f64]) -> f64 {
        self.factor.multiply(latent, free);
        add_scaled(free, 1.0, &self.parts.centre);
        let warped: f64 = self.parts.warps.iter().map(|warp| warp.apply(free)).sum();
        warped + self.parts.bends.iter().map(|bend| bend.apply(free)).sum::<f64>()
    }
}
