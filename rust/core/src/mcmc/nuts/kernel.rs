//! The no-U-turn sampler (Hoffman and Gelman), with multinomial choice of the draw (Betancourt).
//!
//! With a metric `Σ = L Lᵀ` and a standard normal momentum `p`, a leapfrog step of size `ε` is
//!
//! ```text
//! p += ε/2 Lᵀ ∇ln π(u);   u += ε L p;   p += ε/2 Lᵀ ∇ln π(u)
//! ```
//!
//! The trajectory doubles, forwards or backwards at random, until any aligned span of it turns back
//! on itself. Its spans are kept on a stack and merged like the carries of a binary counter, so that
//! the chain can pause at every step.

use super::jump::Jump;
use super::metric::Metric;
use crate::linalg::vector::{add_scaled, dot};
use crate::mcmc::chain::{Chain, Position, Step, Walker, check_log_density, show};
use crate::mcmc::metropolis::Mixture;
use crate::mcmc::space::Space;
use crate::mcmc::step_size::StepTuner;
use crate::memory::{Buffer, try_collect};
use crate::{Result, ensure};

/// A step whose energy rises by more than this has diverged.
const DIVERGENCE: f64 = 1000.0;

pub struct Kernel {
    pub metric: Metric,
    /// For each chain.
    pub step_sizes: Vec<f64>,
    /// A trajectory doubles at most this many times.
    pub max_depth: usize,
    /// The proposal of the jumps, if there are any.
    pub mixture: Option<Mixture>,
}

impl Kernel {
    pub fn chains<'a>(
        &'a self,
        space: &'a Space,
        walkers: &'a mut [Walker],
    ) -> Result<Vec<Nuts<'a>>> {
        ensure!((1..=30).contains(&self.max_depth), "max_depth must be from 1 to 30");
        ensure!(self.step_sizes.len() == walkers.len(), "the kernel is for other chains");
        let d = space.dimension();
        let new_end = || -> Result<End> {
            let (momentum, force) = (Buffer::zeros(d)?, Buffer::zeros(d)?);
            Ok(End { position: Position::new(d)?, momentum, force })
        };
        let new_chain = |(walker, &step_size): (&'a mut Walker, &f64)| {
            Ok(Nuts {
                kernel: self,
                space,
                walker,
                step_size,
                ends: [new_end()?, new_end()?],
                candidate: Position::new(d)?,
                velocity: Buffer::zeros(d)?,
                spans: Buffer::zeros_2d(self.max_depth + 1, 3 * d)?,
                tree: Tree::default(),
                jump: self.mixture.as_ref().map(|mixture| Jump::new(mixture, space)).transpose()?,
                adaptation: None,
            })
        };
        try_collect(walkers.iter_mut().zip(&self.step_sizes).map(new_chain))
    }
}

/// One end of the trajectory.
struct End {
    position: Position,
    momentum: Buffer<f64>,
    /// `Lᵀ ∇ln π`
    force: Buffer<f64>,
}

/// The progress of one transition.
#[derive(Default)]
struct Tree {
    depth: usize,
    /// The end that is growing: 0 backwards, 1 forwards.
    side: usize,
    /// The steps so far in this doubling.
    leaves: usize,
    /// The spans on the stack. The first is the trajectory before this doubling.
    height: usize,
    initial_energy: f64,
    /// The weights are `exp(least_energy − energy)`, summed over the old part and the new.
    least_energy: f64,
    old_weight: f64,
    new_weight: f64,
    steps: f64,
    acceptance: f64,
    worst_error: f64,
}

pub struct Adaptation {
    pub tuner: StepTuner,
    /// The transitions whose energy error came near a divergence.
    pub close_calls: usize,
}

#[repr(align(128))]
pub struct Nuts<'a> {
    kernel: &'a Kernel,
    space: &'a Space,
    walker: &'a mut Walker,
    pub(super) step_size: f64,
    ends: [End; 2],
    /// The draw from the new part of the trajectory.
    candidate: Position,
    velocity: Buffer<f64>,
    /// For each span: its first momentum, its last, and the sum of all.
    spans: Buffer<f64>,
    tree: Tree,
    jump: Option<Jump<'a>>,
    pub(super) adaptation: Option<Adaptation>,
}

impl Nuts<'_> {
    fn signed_step(&self) -> f64 {
        if self.tree.side == 1 { self.step_size } else { -self.step_size }
    }

    fn start_trajectory(&mut self) -> Step {
        let Walker { position, generator, .. } = &mut *self.walker;
        let [back, front] = &mut self.ends;
        back.momentum.fill_with(|| generator.normal());
        self.kernel.metric.force(position.extra(), &mut back.force);
        front.momentum.copy_from_slice(&back.momentum);
        front.force.copy_from_slice(&back.force);
        back.position.set_row(position.row());
        front.position.set_row(position.row());
        let d = self.space.dimension();
        self.spans[2 * d..3 * d].copy_from_slice(&back.momentum);
        let energy = dot(&back.momentum, &back.momentum) / 2.0 - position.log_target();
        self.tree = Tree {
            initial_energy: energy,
            least_energy: energy,
            old_weight: 1.0,
            ..Tree::default()
        };
        self.start_doubling()
    }

    fn start_doubling(&mut self) -> Step {
        let (d, tree) = (self.space.dimension(), &mut self.tree);
        tree.side = (self.walker.generator.bits() >> 63) as usize;
        (tree.leaves, tree.height, tree.new_weight) = (0, 1, 0.0);
        self.spans[..d].copy_from_slice(&self.ends[1 - tree.side].momentum);
        self.spans[d..2 * d].copy_from_slice(&self.ends[tree.side].momentum);
        self.start_step()
    }

    /// The leapfrog step, up to where it needs the gradient.
    fn start_step(&mut self) -> Step {
        let step = self.signed_step();
        let End { position, momentum, force } = &mut self.ends[self.tree.side];
        add_scaled(momentum, step / 2.0, force);
        self.kernel.metric.velocity(momentum, &mut self.velocity);
        let parts = position.parts_mut();
        add_scaled(parts.free, step, &self.velocity);
        *parts.log_jacobian = self.space.constrain(parts.free, parts.point);
        self.tree.steps += 1.0;
        if parts.log_jacobian.is_finite() { Step::Evaluate } else { self.diverge() }
    }

    /// Gives the growing end its chance of being the draw.
    fn weigh(&mut self, energy: f64) {
        let tree = &mut self.tree;
        let error = energy - tree.initial_energy;
        tree.acceptance += if error > 0.0 { (-error).exp() } else { 1.0 };
        tree.worst_error = tree.worst_error.max(error);
        let mut weight = (-(energy - tree.least_energy).abs()).exp();
        if energy < tree.least_energy {
            (tree.old_weight, tree.new_weight) =
                (tree.old_weight * weight, tree.new_weight * weight);
            (tree.least_energy, weight) = (energy, 1.0);
        }
        tree.new_weight += weight;
        if self.walker.generator.uniform() * tree.new_weight <= weight {
            self.candidate.set_row(self.ends[tree.side].position.row());
        }
    }

    /// Joins the two top spans. False if the whole has turned, or either with one step of the other.
    fn merge(&mut self) -> bool {
        let d = self.space.dimension();
        self.tree.height -= 1;
        let (earlier, later) = self.spans[(self.tree.height - 1) * 3 * d..].split_at_mut(3 * d);
        let (first, rest) = earlier.split_at_mut(d);
        let (last, sum) = rest.split_at_mut(d);
        let [next, end, later_sum] = [0, 1, 2].map(|part| &later[part * d..][..d]);
        let (first, last, sum) = (&first[..d], &mut last[..d], &mut sum[..d]);
        let mut progress = [0.0; 6];
        for i in 0..d {
            let (whole, head, tail) =
                (sum[i] + later_sum[i], sum[i] + next[i], later_sum[i] + last[i]);
            let spans = [whole, whole, head, head, tail, tail];
            let momenta = [first[i], end[i], first[i], next[i], last[i], end[i]];
            (0..6).for_each(|k| progress[k] += spans[k] * momenta[k]);
            (sum[i], last[i]) = (whole, end[i]);
        }
        progress.iter().all(|&along| along > 0.0)
    }

    fn diverge(&mut self) -> Step {
        self.walker.diverged = true;
        self.tree.worst_error = f64::INFINITY;
        self.finish()
    }

    fn finish(&mut self) -> Step {
        let acceptance = self.tree.acceptance / self.tree.steps;
        self.walker.accepted += acceptance;
        if let Some(adaptation) = &mut self.adaptation {
            adaptation.tuner.update(&mut self.step_size, acceptance);
            adaptation.close_calls += usize::from(self.tree.worst_error > DIVERGENCE / 100.0);
        }
        Step::Done
    }
}

impl Chain for Nuts<'_> {
    fn begin(&mut self) -> Result<Step> {
        let jumps = self.jump.as_mut().is_some_and(|jump| jump.propose(&mut self.walker.generator));
        Ok(if jumps { Step::Evaluate } else { self.start_trajectory() })
    }

    fn request(&self) -> &[f64] {
        match &self.jump {
            Some(jump) if jump.is_pending => jump.request(),
            _ => self.ends[self.tree.side].position.point(),
        }
    }

    fn resume(&mut self, log_density: f64, gradient: &[f64]) -> Result<Step> {
        if let Some(jump) = self.jump.as_mut().filter(|jump| jump.is_pending) {
            jump.decide(self.walker, log_density, gradient);
            return Ok(self.start_trajectory());
        }
        let (d, step) = (self.space.dimension(), self.signed_step());
        let End { position, momentum, force } = &mut self.ends[self.tree.side];
        let parts = position.parts_mut();
        *parts.log_density = log_density;
        parts.extra.copy_from_slice(gradient);
        self.space.pull_back(parts.point, parts.extra);
        self.kernel.metric.force(parts.extra, force);
        add_scaled(momentum, step / 2.0, force);
        let energy = dot(momentum, momentum) / 2.0 - position.log_target();
        if !(energy.is_finite() && energy - self.tree.initial_energy < DIVERGENCE) {
            // An untuned step may fly so far that any density overflows.
            if self.adaptation.is_none() {
                check_log_density(log_density, position.point())?;
                let has_mass = -log_density - self.tree.initial_energy < DIVERGENCE;
                ensure!(
                    !(has_mass && gradient.iter().any(|slope| slope.is_nan())),
                    "the gradient at {} has a NaN: {}",
                    show(position.point()),
                    show(gradient)
                );
            }
            return Ok(self.diverge());
        }
        for part in self.spans[self.tree.height * 3 * d..][..3 * d].chunks_mut(d) {
            part.copy_from_slice(momentum);
        }
        self.tree.height += 1;
        self.tree.leaves += 1;
        self.weigh(energy);
        if !(0..self.tree.leaves.trailing_zeros()).all(|_| self.merge()) {
            return Ok(self.finish());
        }
        if self.tree.leaves < 1 << self.tree.depth {
            return Ok(self.start_step());
        }
        // The new part is favoured beyond its share, which carries the draw further from the start.
        if self.walker.generator.uniform() * self.tree.old_weight < self.tree.new_weight {
            std::mem::swap(&mut self.walker.position, &mut self.candidate);
        }
        self.tree.old_weight += self.tree.new_weight;
        self.tree.depth += 1;
        let goes_on = self.merge() && self.tree.depth < self.kernel.max_depth;
        Ok(if goes_on { self.start_doubling() } else { self.finish() })
    }

    fn walker(&mut self) -> &mut Walker {
        self.walker
    }
}
