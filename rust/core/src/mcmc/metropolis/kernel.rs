//! The moves of the Metropolis sampler.
//!
//! A [`Flow`] is a map under which the target `π` looks like a spherical Student t, `q`. The chain
//! moves in the flow's latent variable `z`, by one of three moves chosen at random:
//!
//! - *independent*: `z′ ~ q`, here mixed with a little of a wider law;
//! - *crank* (preconditioned Crank–Nicolson): `z′ = √(1 − β²) z + β s ξ`, where `ξ` is standard
//!   normal and `s²` is drawn given `z` from the t's mixing law, so that `q` is left invariant;
//! - *walk*: `z′ = z + σ ξ`.
//!
//! The first two are accepted on the ratio of `π / q`, and so nearly always where the fit is good.
//! The walk is accepted on that of `π`, and gets a chain out of wherever the fit is bad.
//!
//! With one flow, the kept draws are antithetic: an independent `z′` is negated if `z′ · z > 0`. That
//! doubles `q` on a half-space, both ways alike, so the ratio stays the same. Successive draws then
//! fall on opposite sides of the centre, which lowers the error of a mean or a median.
//!
//! With a mixture of flows, the chain samples `π(u) rₖ(u)` over points and labels, where `rₖ` is flow
//! `k`'s responsibility. A local move draws the label given the point, and an independent one
//! proposes it by the weights. Either way the ratio gains the factor `rₖ(u′) / rₖ(u)`.

use super::flow::Flow;
use super::mixture::{Mixture, draw_label};
use crate::linalg::vector::dot;
use crate::mcmc::chain::{Chain, Position, Step, Walker, chance, check_log_density};
use crate::mcmc::space::Space;
use crate::mcmc::step_size::StepTuner;
use crate::memory::{Buffer, try_collect};
use crate::random::Generator;
use crate::{Result, ensure};

pub const INDEPENDENT: usize = 0;
const CRANK: usize = 1;
const WALK: usize = 2;

/// Longer crank steps would do little but repeat the independent move.
const LONGEST_CRANK: f64 = 0.7;

pub struct Kernel {
    pub mixture: Mixture,
    /// The chance of each move: independent, crank, walk.
    pub mix: [f64; 3],
    /// `β`
    pub crank_step: f64,
    /// `σ`, for each chain.
    pub walk_steps: Vec<f64>,
    /// Whether the flows cover all the mass that warm-up came upon.
    pub is_complete: bool,
}

/// What warm-up notes of one move.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub tried: f64,
    pub accepted: f64,
    /// The sum of the expected squared jumps, each relative to an independent draw's.
    pub travelled: f64,
}

pub struct Tuning {
    pub tallies: [Tally; 3],
    crank_tuner: StepTuner,
    walk_tuner: StepTuner,
}

/// A proposal at which the density is NaN, and the search along the way to it.
struct Fault {
    point: Vec<f64>,
    latent: Vec<f64>,
    share: f64,
    stride: f64,
}

#[repr(align(128))]
pub struct Metropolis<'a> {
    kernel: &'a Kernel,
    space: &'a Space,
    walker: &'a mut Walker,
    proposal: Position,
    pub(super) crank_step: f64,
    pub(super) walk_step: f64,
    /// The flow of this transition, and its label.
    flow: &'a Flow,
    label: usize,
    /// With several flows, their log-responsibilities for the walker and for the proposal.
    log_shares: [Buffer<f64>; 2],
    scratch: Buffer<f64>,
    chosen: usize,
    /// The proposal is taken if its chance exceeds this.
    threshold: f64,
    /// The walker's `|z|²`, and once it is needed the independent proposal's log-density there.
    squared_radius: f64,
    log_proposal: Option<f64>,
    pub(super) tuning: Option<Tuning>,
    fault: Option<Fault>,
}

impl Kernel {
    pub fn chains<'a>(
        &'a self,
        space: &'a Space,
        walkers: &'a mut [Walker],
    ) -> Result<Vec<Metropolis<'a>>> {
        ensure!(self.walk_steps.len() == walkers.len(), "the kernel is for other chains");
        let new_chain = |(walker, &walk_step): (&'a mut Walker, &f64)| {
            let (flows, mut scratch) = (self.mixture.flows(), Buffer::zeros(space.dimension())?);
            let mut log_shares = [Buffer::zeros(flows.len())?, Buffer::zeros(flows.len())?];
            self.mixture.log_responsibilities(
                walker.position.free(),
                &mut scratch,
                &mut log_shares[0],
            );
            Ok(Metropolis {
                flow: &flows[0],
                label: 0,
                log_shares,
                scratch,
                kernel: self,
                space,
                proposal: Position::new(space.dimension())?,
                crank_step: self.crank_step,
                walk_step,
                chosen: WALK,
                threshold: 0.0,
                squared_radius: dot(walker.position.extra(), walker.position.extra()),
                log_proposal: None,
                walker,
                tuning: None,
                fault: None,
            })
        };
        try_collect(walkers.iter_mut().zip(&self.walk_steps).map(new_chain))
    }
}

impl Metropolis<'_> {
    pub(super) fn start_tuning(&mut self) {
        self.tuning = Some(Tuning {
            tallies: Default::default(),
            crank_tuner: StepTuner::new(0.35, 1.0),
            walk_tuner: StepTuner::for_walk(self.space.dimension()),
        });
    }

    #[inline]
    fn has_labels(&self) -> bool {
        self.kernel.mixture.flows().len() > 1
    }

    /// Draws the label for the chosen move, and puts the walker in that flow's terms.
    fn choose_flow(&mut self) {
        let (mixture, Walker { position, generator, .. }) =
            (&self.kernel.mixture, &mut *self.walker);
        let logs =
            if self.chosen == INDEPENDENT { mixture.log_weights() } else { &self.log_shares[0] };
        self.label = draw_label(logs, generator);
        self.flow = &mixture.flows()[self.label];
        self.flow.locate(position);
        (self.squared_radius, self.log_proposal) = (dot(position.extra(), position.extra()), None);
    }

    /// The part of the log-ratio that a mixture adds.
    fn log_share_ratio(&mut self) -> f64 {
        let [old, new] = &mut self.log_shares;
        self.kernel.mixture.log_responsibilities(self.proposal.free(), &mut self.scratch, new);
        new[self.label] - old[self.label]
    }

    /// Completes the proposal from its latent form. False if it is out of bounds.
    #[inline]
    fn locate_proposal(&mut self) -> bool {
        let proposal = self.proposal.parts_mut();
        *proposal.log_volume = self.flow.generate(proposal.extra, proposal.free);
        *proposal.log_jacobian = self.space.constrain(proposal.free, proposal.point);
        proposal.log_jacobian.is_finite()
    }

    /// Far out, a formula such as `0 × ln 0` has no value. That is a rejection if the target dies
    /// away well before it, which bisection of the way there shows; any other NaN is an error. Warm-up
    /// keeps no draws, and so rejects without looking.
    #[cold]
    fn look_before_nan(&mut self, log_density: f64) -> Result<Step> {
        const DEAD: f64 = 12.0;
        const LEAST_STRIDE: f64 = 1e-9;
        let mut fault = self.fault.take().unwrap_or_else(|| Fault {
            point: self.proposal.point().to_vec(),
            latent: self.proposal.extra().to_vec(),
            share: 1.0,
            stride: 0.5,
        });
        *self.proposal.parts_mut().log_density = log_density;
        // The mass at a radius is the density times the volume there. It is compared with that at
        // the usual radius, as the walker's density and the fitted law put it.
        let (d, law) = (self.space.dimension() as f64, &self.flow.latent.fitted);
        let usual = self.walker.position.log_target() + law.log_density(d)
            - law.log_density(self.squared_radius);
        let volume =
            d / 2.0 * (dot(self.proposal.extra(), self.proposal.extra()) / d).max(1.0).ln();
        if self.tuning.is_some() || self.proposal.log_target() + volume < usual - DEAD {
            return Ok(self.decide(f64::NEG_INFINITY));
        }
        fault.share += if log_density.is_nan() { -fault.stride } else { fault.stride };
        fault.stride /= 2.0;
        let ends = self.walker.position.extra().iter().zip(&fault.latent);
        for (z, (from, to)) in self.proposal.parts_mut().extra.iter_mut().zip(ends) {
            *z = from + fault.share * (to - from);
        }
        if fault.stride < LEAST_STRIDE.max(fault.share / 50.0) || !self.locate_proposal() {
            check_log_density(f64::NAN, &fault.point)?;
        }
        self.fault = Some(fault);
        Ok(Step::Evaluate)
    }

    /// Ends the transition, given the proposal's log-density.
    #[inline]
    fn decide(&mut self, log_density: f64) -> Step {
        *self.proposal.parts_mut().log_density = log_density;
        let law = &self.flow.latent;
        let (old, new) = (self.squared_radius, dot(self.proposal.extra(), self.proposal.extra()));
        let log_proposal = (self.chosen == INDEPENDENT).then(|| law.log_density(new));
        let log_hastings = match log_proposal {
            Some(forth) => *self.log_proposal.get_or_insert_with(|| law.log_density(old)) - forth,
            None if self.chosen == CRANK => {
                law.fitted.log_density(old) - law.fitted.log_density(new)
            }
            None => 0.0,
        };
        let mut log_ratio =
            self.proposal.log_target() - self.walker.position.log_target() + log_hastings;
        if self.has_labels() {
            log_ratio += self.log_share_ratio();
        }
        if self.tuning.is_some() {
            self.adapt(chance(log_ratio), new);
        }
        // Since `eˣ ≥ 1 + x`, most acceptances need no exponential.
        if 1.0 + log_ratio > self.threshold || chance(log_ratio) > self.threshold {
            std::mem::swap(&mut self.walker.position, &mut self.proposal);
            (self.squared_radius, self.log_proposal) = (new, log_proposal);
            self.log_shares.swap(0, 1);
            self.walker.accepted += 1.0;
        }
        Step::Done
    }

    fn adapt(&mut self, chance: f64, squared_radius: f64) {
        let Some(tuning) = &mut self.tuning else { return };
        let tally = &mut tuning.tallies[self.chosen];
        tally.tried += 1.0;
        tally.accepted += chance;
        if chance > 0.0 {
            let overlap = dot(self.proposal.extra(), self.walker.position.extra());
            tally.travelled +=
                chance * (1.0 - 2.0 * overlap / (self.squared_radius + squared_radius));
        }
        match self.chosen {
            CRANK => {
                tuning.crank_tuner.update(&mut self.crank_step, chance);
                self.crank_step = self.crank_step.min(LONGEST_CRANK);
            }
            WALK => tuning.walk_tuner.update(&mut self.walk_step, chance),
            _ => {}
        }
    }
}

/// Half the time, a shorter step: where the target narrows, only a short one frees a chain.
#[inline]
fn vary(step: f64, generator: &mut Generator) -> f64 {
    step * (0.2 + 1.6 * generator.uniform()).min(1.0)
}

impl Chain for Metropolis<'_> {
    #[inline]
    fn begin(&mut self) -> Result<Step> {
        let (generator, mix) = (&mut self.walker.generator, self.kernel.mix);
        self.threshold = generator.uniform();
        let choice = generator.uniform();
        self.chosen = usize::from(choice >= mix[0]) + usize::from(choice >= mix[0] + mix[1]);
        if self.has_labels() {
            self.choose_flow();
        }
        let is_antithetic =
            self.chosen == INDEPENDENT && self.tuning.is_none() && !self.has_labels();
        let (flow, Walker { position, generator, .. }) = (self.flow, &mut *self.walker);
        let (kept, spread) = match self.chosen {
            INDEPENDENT => (0.0, flow.latent.draw_scale(generator)),
            CRANK => {
                let step = vary(self.crank_step, generator);
                let scale = flow.latent.fitted.draw_scale_given(self.squared_radius, generator);
                ((1.0 - step * step).sqrt(), step * scale)
            }
            _ => (1.0, vary(self.walk_step, generator)),
        };
        let proposal = self.proposal.parts_mut();
        let mut overlap = 0.0;
        for (new, old) in proposal.extra.iter_mut().zip(position.extra()) {
            *new = kept * old + spread * generator.normal();
            overlap += *new * old;
        }
        if is_antithetic {
            let sign = 1f64.copysign(-overlap);
            proposal.extra.iter_mut().for_each(|new| *new *= sign);
        }
        Ok(if self.locate_proposal() { Step::Evaluate } else { self.decide(f64::NEG_INFINITY) })
    }

    #[inline]
    fn request(&self) -> &[f64] {
        self.proposal.point()
    }

    #[inline]
    fn resume(&mut self, log_density: f64, _: &[f64]) -> Result<Step> {
        if log_density.is_nan() || self.fault.is_some() {
            return self.look_before_nan(log_density);
        }
        check_log_density(log_density, self.proposal.point())?;
        Ok(self.decide(log_density))
    }

    #[inline]
    fn walker(&mut self) -> &mut Walker {
        self.walker
    }
}
