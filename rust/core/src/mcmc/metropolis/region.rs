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
use crate::mcmc::window::{Visit, Window};
use crate::memory::{collect, filled};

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
    /// Whether it is only the tail of other regions, whose chains reach it without its flow.
    pub is_tail: bool,
}

/// The importance weights of a window's draws under a flow, as logarithms in increasing order.
pub struct Weights(Vec<f64>);

impl Weights {
    pub fn new(flow: &Flow, window: &Window) -> Result<Self> {
        let mut latent = filled(0.0, window.dimension)?;
        let log_weight =
            |visit: Visit| visit.log_target - flow.log_density(visit.free, &mut latent);
        let mut logs = collect(window.visits().map(log_weight))?;
        logs.sort_unstable_by(f64::total_cmp);
        Ok(Self(logs))
    }

    fn quantile(&self, share: f64) -> f64 {
        self.0[(share * self.0.len() as f64) as usize]
    }

    /// Gelfand and Dey's estimate: the weights' harmonic mean, here with the least of them clipped.
    pub fn log_mass(&self) -> f64 {
        let low = self.quantile(0.05);
        let reciprocals: f64 = self.0.iter().map(|log| (low - log).min(0.0).exp()).sum();
        low - (reciprocals / self.0.len() as f64).ln()
    }

    /// Only the low weights count: high ones may come from a chain that is stuck in what the flow has
    /// missed. For normal log-weights, this is the headroom above their 99th percentile.
    fn log_ceiling(&self) -> f64 {
        let (low, quartile) = (self.quantile(0.05), self.quantile(0.25));
        quartile + 3.0 * (quartile - low) + HEADROOM
    }
}

impl Region {
    /// From a `window` of draws that were made with `flow`.
    pub fn new(flow: Flow, window: &Window, mode: Site) -> Result<Self> {
        let (weights, draws) = (Weights::new(&flow, window)?, window.spaced_sites()?);
        let (log_mass, log_ceiling) = (weights.log_mass(), weights.log_ceiling());
        Ok(Self { flow, log_mass, log_ceiling, mode, draws, is_tail: false })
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
