//! The regions of the target's mass that have been fitted, and what they leave unexplained.
//!
//! A region is a flow `qₖ` and a ceiling `cₖ` above its draws' importance weights `π / qₖ`. Wherever
//! `π` is under the *envelope* `E = maxₖ cₖ qₖ`, proposals come often enough for the chains to weigh
//! it. Wherever `π` is above, they may never come. That part is the [`Residual`].

use ndarray::Array2;

use super::flow::Flow;
use crate::Result;
use crate::density::Density;
use crate::linalg::vector::{add_scaled, dot};
use crate::mcmc::chain::Site;
use crate::mcmc::space::Space;
use crate::mcmc::window::{Visit, Window};
use crate::memory::{collect, copied, filled, try_collect, zeros_array};
use crate::random::Generator;

/// How far the ceiling is above the log-weights of a perfect fit.
const HEADROOM: f64 = 3.0;

/// A tail rises no further than this above the envelope, in log-density.
pub const TAIL_EXCESS: f64 = 2.0;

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

/// The importance weights of a window's draws under the flow that made them, as logarithms.
pub struct Weights {
    of_visits: Vec<f64>,
    sorted: Vec<f64>,
}

impl Weights {
    pub fn new(flow: &Flow, window: &Window) -> Result<Self> {
        let log_weight =
            |visit: Visit| visit.log_target - flow.log_density_from(visit.extra, visit.log_volume);
        let of_visits = collect(window.visits().map(log_weight))?;
        let mut sorted = copied(&of_visits)?;
        sorted.sort_unstable_by(f64::total_cmp);
        Ok(Self { of_visits, sorted })
    }

    /// The `count` different draws of the window that weigh most.
    pub fn heaviest(&self, window: &Window, count: usize) -> Result<Vec<Site>> {
        let different = self.sorted.chunk_by(|a, b| a == b).rev().take(count);
        let place = |equal: &[f64]| self.of_visits.iter().position(|log| *log == equal[0]);
        let visits = different.filter_map(|equal| window.visits().nth(place(equal)?));
        try_collect(visits.map(Visit::site))
    }

    fn quantile(&self, share: f64) -> f64 {
        self.sorted[(share * self.sorted.len() as f64) as usize]
    }

    /// Gelfand and Dey's estimate: the weights' harmonic mean, here with the least of them clipped.
    pub fn log_mass(&self) -> f64 {
        let low = self.quantile(0.05);
        let reciprocals: f64 = self.sorted.iter().map(|log| (low - log).min(0.0).exp()).sum();
        low - (reciprocals / self.sorted.len() as f64).ln()
    }

    /// Only the low weights count: high ones may come from a chain that is stuck in what the flow has
    /// missed. For normal log-weights, this is the headroom above their 99th percentile.
    fn log_ceiling(&self) -> f64 {
        let (low, quartile) = (self.quantile(0.05), self.quantile(0.25));
        quartile + 3.0 * (quartile - low) + HEADROOM
    }
}

impl Region {
    /// From a `window` of draws that were made with `flow`, and their `weights` under it.
    pub fn new(flow: Flow, window: &Window, weights: &Weights, mode: Site) -> Result<Self> {
        let draws = window.spaced_sites()?;
        let (log_mass, log_ceiling) = (weights.log_mass(), weights.log_ceiling());
        Ok(Self { flow, log_mass, log_ceiling, mode, draws, is_tail: false })
    }

    /// `latent` is scratch space.
    pub fn log_envelope(&self, free: &[f64], latent: &mut [f64]) -> f64 {
        self.log_ceiling + self.flow.log_density(free, latent)
    }

    /// The excess over its envelope of a draw of usual weight, which is negative.
    pub fn usual_excess(&self) -> f64 {
        self.log_mass - self.log_ceiling
    }

    /// Steps of one standard deviation along the difference of two draws of the flow: in one
    /// parameter, in several with random factors that undo their correlation, or as it is.
    pub fn directions(&self, count: usize, generator: &mut Generator) -> Result<Array2<f64>> {
        let d = self.mode.free.len();
        let mut directions = zeros_array((count, d))?;
        let mut scratch = filled(0.0, 4 * d)?;
        let (frees, latents) = scratch.split_at_mut(2 * d);
        let ((from, to), (latent_from, latent_to)) =
            (frees.split_at_mut(d), latents.split_at_mut(d));
        let draw = |latent: &mut [f64], free: &mut [f64], generator: &mut Generator| {
            latent.fill_with(|| generator.normal());
            self.flow.generate(latent, free);
        };
        for (index, mut direction) in directions.outer_iter_mut().enumerate() {
            draw(latent_from, from, generator);
            draw(latent_to, to, generator);
            if let Some(share) = [Some(0.0), Some(generator.uniform().sqrt()), None][index % 3] {
                for i in (0..d).filter(|&i| i != index / 3 % d) {
                    let factor = if generator.uniform() < share { generator.normal() } else { 0.0 };
                    to[i] = from[i] + factor * (to[i] - from[i]);
                }
                self.flow.invert(to, latent_to);
            }
            add_scaled(latent_to, -1.0, latent_from);
            let length = dot(latent_to, latent_to).sqrt();
            (0..d).for_each(|i| direction[i] = (to[i] - from[i]) / length);
        }
        Ok(directions)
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
