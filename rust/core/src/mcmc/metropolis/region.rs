//! The regions of the target's mass that have been fitted, and what they leave unexplained.
//!
//! A region is a flow `qₖ` and a ceiling `cₖ` above its draws' importance weights `π / qₖ`. Wherever
//! `π` is under the *envelope* `E = maxₖ cₖ qₖ`, proposals come often enough for the chains to weigh
//! it. Wherever `π` is above, they may never come. That part is the [`Residual`].

use super::flow::Flow;
use crate::Result;
use crate::density::Density;
use crate::mcmc::chain::Site;
use crate::mcmc::space::Space;
use crate::mcmc::window::Window;
use crate::memory::{filled, reserve};

/// How far the ceiling is above the log-weights of a perfect fit.
const HEADROOM: f64 = 3.0;

/// Under the envelope, the residual is `π (π / E)` to this power.
const SUPPRESSION: f64 = 3.0;

pub struct Region {
    pub flow: Flow,
    pub log_mass: f64,
    log_ceiling: f64,
    /// The highest point seen there.
    pub mode: Site,
    /// Some of its draws.
    pub draws: Vec<Site>,
}

impl Region {
    /// From a `window` of draws that were made with `flow`.
    pub fn new(flow: Flow, window: &Window, mode: Site) -> Result<Self> {
        let (mut latent, mut logs) = (filled(0.0, window.dimension)?, Vec::new());
        reserve(&mut logs, window.visits().len())?;
        logs.extend(window.visits().map(|v| v.log_target - flow.log_density(v.free, &mut latent)));
        logs.sort_unstable_by(f64::total_cmp);
        // Only the low weights count: high ones may come from a chain that is stuck in what the
        // flow has missed. For normal log-weights, this is the headroom above their 99th percentile.
        let [low, quartile] = [20, 4].map(|part| logs[logs.len() / part]);
        let log_ceiling = quartile + 3.0 * (quartile - low) + HEADROOM;
        // Gelfand and Dey's estimate: the harmonic mean of the weights, here with the least clipped.
        let reciprocals: f64 = logs.iter().map(|log| (low - log).min(0.0).exp()).sum();
        let log_mass = low - (reciprocals / logs.len() as f64).ln();
        Ok(Self { flow, log_mass, log_ceiling, mode, draws: window.spaced_sites()? })
    }

    /// `latent` is scratch space.
    pub fn log_envelope(&self, free: &[f64], latent: &mut [f64]) -> f64 {
        self.log_ceiling + self.flow.log_density(free, latent)
    }

    /// Roughly the mass around a site, if the density stays as high there as far as the site is
    /// from this region along each latent axis.
    pub fn log_mass_around(&self, site: &Site, latent: &mut [f64]) -> f64 {
        let log_volume = self.flow.invert(&site.free, latent) + self.flow.log_scale();
        site.log_target + log_volume + latent.iter().map(|z| 1.0 + z.hypot(1.0).ln()).sum::<f64>()
    }
}

/// `ln E`. `latent` is scratch space.
pub fn log_envelope(regions: &[Region], free: &[f64], latent: &mut [f64]) -> f64 {
    regions.iter().map(|region| region.log_envelope(free, latent)).fold(f64::NEG_INFINITY, f64::max)
}

/// The density with `regions` cut out of it, so that chains on it explore what those have missed.
pub struct Residual<'a> {
    pub density: &'a dyn Density,
    pub space: &'a Space,
    pub regions: &'a [Region],
}

impl Density for Residual<'_> {
    fn dimension(&self) -> usize {
        self.density.dimension()
    }

    fn is_parallel(&self) -> bool {
        self.density.is_parallel()
    }

    fn is_batched(&self) -> bool {
        self.density.is_batched()
    }

    fn evaluate(&self, points: &[f64], values: &mut [f64], _: &mut [f64]) -> Result<()> {
        self.density.evaluate(points, values, &mut [])?;
        let d = self.dimension();
        let mut scratch = filled(0.0, 2 * d)?;
        let (free, scratch) = scratch.split_at_mut(d);
        for (point, value) in points.chunks(d).zip(values) {
            self.space.release(point, free);
            let log_target = *value + self.space.constrain(free, scratch);
            let depth = log_envelope(self.regions, free, scratch) - log_target;
            *value -= SUPPRESSION * depth.max(0.0);
        }
        Ok(())
    }
}
