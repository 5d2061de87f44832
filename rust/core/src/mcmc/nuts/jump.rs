//! Jumps between the regions of the target's mass, which a trajectory seldom leaves.
//!
//! A jump is a Metropolis–Hastings move before a trajectory. It proposes `u′ ~ q` from the mixture
//! that warm-up's search has fitted, and accepts on the ratio of `π / q`. Without it, a chain that
//! drifts out of a narrow region may never find back, and then all the chains agree and are wrong.

use crate::Result;
use crate::mcmc::chain::{Position, Walker, chance};
use crate::mcmc::metropolis::Mixture;
use crate::mcmc::space::{Space, all_finite};
use crate::memory::Buffer;
use crate::random::Generator;

/// The share of transitions that try a jump if the mixture is one flow. Trajectories mostly do
/// better there, but a heavy-tailed flow may span two scales that they cannot pass between.
const SHARE_WITH_ONE_FLOW: f64 = 0.25;

pub struct Jump<'a> {
    mixture: &'a Mixture,
    space: &'a Space,
    proposal: Position,
    latent: Buffer<f64>,
    log_terms: Buffer<f64>,
    /// Whether the proposal awaits its density.
    pub is_pending: bool,
}

impl<'a> Jump<'a> {
    pub fn new(mixture: &'a Mixture, space: &'a Space) -> Result<Self> {
        Ok(Self {
            mixture,
            space,
            proposal: Position::new(space.dimension())?,
            latent: Buffer::zeros(space.dimension())?,
            log_terms: Buffer::zeros(mixture.flows().len())?,
            is_pending: false,
        })
    }

    /// False if this transition has no jump, or one that is out of bounds.
    pub fn propose(&mut self, generator: &mut Generator) -> bool {
        if self.mixture.flows().len() == 1 && generator.uniform() >= SHARE_WITH_ONE_FLOW {
            return false;
        }
        let parts = self.proposal.parts_mut();
        self.mixture.draw(generator, &mut self.latent, parts.free);
        *parts.log_jacobian = self.space.constrain(parts.free, parts.point);
        self.is_pending = parts.log_jacobian.is_finite();
        self.is_pending
    }

    pub fn request(&self) -> &[f64] {
        self.proposal.point()
    }

    /// Proposals reach far into the tails, where any formula may overflow, so a value that is not
    /// finite is a rejection. Where there is mass, a trajectory will meet it and report it.
    pub fn decide(&mut self, walker: &mut Walker, log_density: f64, gradient: &[f64]) {
        self.is_pending = false;
        let parts = self.proposal.parts_mut();
        *parts.log_density = log_density;
        parts.extra.copy_from_slice(gradient);
        self.space.pull_back(parts.point, parts.extra);
        if !(log_density.is_finite() && all_finite(parts.extra)) {
            return;
        }
        let [old, new] = [&walker.position, &self.proposal].map(|position| {
            position.log_target()
                - self.mixture.log_density(position.free(), &mut self.latent, &mut self.log_terms)
        });
        if walker.generator.uniform() < chance(new - old) {
            std::mem::swap(&mut walker.position, &mut self.proposal);
        }
    }
}
