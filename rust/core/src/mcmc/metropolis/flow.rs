//! An invertible map from a spherical Student t variable `z` to the target's free form.
//!
//! ```text
//! z → centre + L z → warps (skew and tails of one parameter) → bends (one follows another) → u
//! ```

use ndarray::{Array1, Array2, ArrayViewMut2};

use super::latent::Defensive;
use crate::linalg::Cholesky;
use crate::linalg::vector::{add_to, dot};
use crate::mcmc::chain::Position;
use crate::mcmc::triangle::Triangle;
use crate::memory::{collect, copied_array};
use crate::transport::{Bend, Warp};
use crate::{Result, ensure};

pub struct FlowParts {
    /// The t's degrees of freedom.
    pub degrees: f64,
    pub centre: Array1<f64>,
    /// `L`
    pub factor: Cholesky,
    pub warps: Vec<Warp>,
    /// Each after any that moves its parent.
    pub bends: Vec<Bend>,
}

impl FlowParts {
    pub fn linear(centre: Array1<f64>, factor: Cholesky, degrees: f64) -> Self {
        Self { degrees, centre, factor, warps: Vec::new(), bends: Vec::new() }
    }

    pub fn try_clone(&self) -> Result<Self> {
        let factor = Cholesky::from_lower(copied_array(self.factor.lower())?);
        let (warps, bends) = (self.warps.clone(), self.bends.clone());
        Ok(Self { degrees: self.degrees, centre: self.centre.clone(), factor, warps, bends })
    }

    /// The logarithm of the part of `|du/dz|` that is the same everywhere.
    pub fn log_scale(&self) -> f64 {
        let of_warps: f64 = self.warps.iter().map(|warp| warp.scale.ln()).sum();
        self.factor.log_determinant() / 2.0 + of_warps
    }

    /// Turns each row from a free form into its latent form. Returns their log-volumes.
    pub fn invert(&self, rows: &mut Array2<f64>) -> Result<Vec<f64>> {
        let each_row = rows.as_slice_mut().expect("C order").chunks_mut(self.centre.len());
        let log_volumes = collect(each_row.map(|row| self.straighten(row)))?;
        self.whiten(rows.view_mut());
        Ok(log_volumes)
    }

    /// Undoes the bends and warps. Returns the log-volume.
    #[inline]
    fn straighten(&self, row: &mut [f64]) -> f64 {
        let bent: f64 = self.bends.iter().rev().map(|bend| bend.undo(row)).sum();
        bent + self.warps.iter().map(|warp| warp.undo(row)).sum::<f64>()
    }

    /// Undoes the linear part alone.
    pub fn whiten(&self, mut rows: ArrayViewMut2<f64>) {
        rows -= &self.centre;
        self.factor.solve_lower(rows);
    }
}

pub struct Flow {
    log_scale: f64,
    parts: FlowParts,
    factor: Triangle,
    pub(super) latent: Defensive,
}

impl Flow {
    pub fn new(parts: FlowParts, d: usize) -> Result<Self> {
        ensure!(
            (parts.centre.len(), parts.factor.lower().dim()) == (d, (d, d))
                && (1.0..1e9).contains(&parts.degrees)
                && parts.warps.iter().all(|warp| warp.index < d)
                && parts.bends.iter().all(|bend| bend.child < d && bend.parent < d),
            "the saved proposal is damaged"
        );
        let latent = Defensive::new(d, parts.degrees);
        Ok(Self {
            log_scale: parts.log_scale(),
            factor: Triangle::lower(parts.factor.lower())?,
            latent,
            parts,
        })
    }

    pub fn try_clone(&self) -> Result<Self> {
        Self::new(self.parts.try_clone()?, self.parts.centre.len())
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
        let lower = self.parts.factor.lower().to_slice().expect("C order");
        for (i, row) in lower.chunks(free.len()).enumerate() {
            latent[i] = (latent[i] - self.parts.centre[i] - dot(&row[..i], &latent[..i])) / row[i];
        }
        log_volume
    }

    /// That of an independent proposal, at a free form. `latent` is scratch space.
    #[inline]
    pub fn log_density(&self, free: &[f64], latent: &mut [f64]) -> f64 {
        let log_volume = self.invert(free, latent);
        self.log_density_from(latent, log_volume)
    }

    /// The same, from the latent form and log-volume.
    #[inline]
    pub fn log_density_from(&self, latent: &[f64], log_volume: f64) -> f64 {
        let log_volume = log_volume + self.log_scale;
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
        add_to(free, self.parts.centre.as_slice().expect("contiguous"));
        let warped: f64 = self.parts.warps.iter().map(|warp| warp.apply(free)).sum();
        warped + self.parts.bends.iter().map(|bend| bend.apply(free)).sum::<f64>()
    }
}
