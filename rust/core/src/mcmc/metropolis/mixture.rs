//! A mixture of flows, `q = Σ wₖ qₖ`.

use super::flow::Flow;
use crate::random::Generator;
use crate::{Result, ensure};

pub struct Mixture {
    flows: Vec<Flow>,
    weights: Vec<f64>,
    log_weights: Vec<f64>,
}

impl Mixture {
    /// The weights must sum to 1.
    pub fn new(flows: Vec<Flow>, weights: Vec<f64>) -> Result<Self> {
        ensure!(
            flows.len() == weights.len()
                && weights.iter().all(|&weight| weight > 0.0)
                && (weights.iter().sum::<f64>() - 1.0).abs() < 1e-9,
            "the saved proposal is damaged"
        );
        Ok(Self { flows, log_weights: weights.iter().map(|weight| weight.ln()).collect(), weights })
    }

    /// With weights near the flows' shares of these `masses`, but none so small that an
    /// underestimate would starve its flow of proposals.
    pub fn weighing(flows: Vec<Flow>, mut masses: Vec<f64>) -> Result<Self> {
        let (total, count) = (masses.iter().sum::<f64>(), masses.len() as f64);
        masses.iter_mut().for_each(|mass| *mass = 0.85 * *mass / total + 0.15 / count);
        Self::new(flows, masses)
    }

    pub fn single(flow: Flow) -> Self {
        Self { flows: vec![flow], weights: vec![1.0], log_weights: vec![0.0] }
    }

    pub fn flows(&self) -> &[Flow] {
        &self.flows
    }

    pub fn log_weights(&self) -> &[f64] {
        &self.log_weights
    }

    pub fn weights(&self) -> &[f64] {
        &self.weights
    }

    /// Writes a draw's latent form and free form.
    pub fn draw(&self, generator: &mut Generator, latent: &mut [f64], free: &mut [f64]) {
        let flow = &self.flows[draw_label(&self.log_weights, generator)];
        let scale = flow.latent.draw_scale(generator);
        latent.fill_with(|| scale * generator.normal());
        flow.generate(latent, free);
    }

    /// `ln q` at a free form. Writes each flow's `ln (wₖ qₖ)`. `latent` is scratch space.
    pub fn log_density(&self, free: &[f64], latent: &mut [f64], logs: &mut [f64]) -> f64 {
        for ((log, flow), log_weight) in logs.iter_mut().zip(&self.flows).zip(&self.log_weights) {
            *log = log_weight + flow.log_density(free, latent);
        }
        let most = logs.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        most + logs.iter().map(|log| (log - most).exp()).sum::<f64>().ln()
    }

    /// Writes each flow's `ln (wₖ qₖ / q)` at a free form. `latent` is scratch space.
    pub fn log_responsibilities(&self, free: &[f64], latent: &mut [f64], logs: &mut [f64]) {
        let log_total = self.log_density(free, latent, logs);
        logs.iter_mut().for_each(|log| *log -= log_total);
    }
}

/// The index of a flow, drawn with these log-probabilities.
pub fn draw_label(logs: &[f64], generator: &mut Generator) -> usize {
    let mut rest = generator.uniform();
    let is_passed = |log: &&f64| {
        rest -= log.exp();
        rest > 0.0
    };
    logs[..logs.len() - 1].iter().take_while(is_passed).count()
}
