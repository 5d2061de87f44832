//! A transition that updates blocks of parameters in turn: Gibbs sampling, and with one block the
//! textbook Metropolis–Hastings step. Parameters keep their own units, and a proposal outside the
//! bounds is rejected.

use super::chain::{Chain, Site, Step, Walker, chance, check_log_density, show};
use super::driver::Driver;
use super::laplace::{MOST_DIMENSIONS, approximate};
use super::space::Space;
use super::step_size::{StepTuner, walk_step};
use crate::linalg::vector::add_scaled;
use crate::memory::{Buffer, collect, try_collect, with_capacity};
use crate::random::Seed;
use crate::{Result, ensure};

/// The sweeps of a warm-up whose length the user leaves open.
pub const USUAL_WARMUP: usize = 1000;

/// A block's draws are seldom further below its mode than this, and 1 for each parameter.
const FAR_OUT: f64 = 10.0;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rule {
    /// The user draws the block from its conditional law.
    Conditional,
    /// The user proposes, and gives the Hastings ratio.
    Proposal,
    /// A normal step, which warm-up leaves as it is.
    FixedWalk,
    /// A normal step, whose shape and size warm-up finds.
    TunedWalk,
}

pub struct Block {
    pub indices: Vec<usize>,
    pub rule: Rule,
}

/// The user's conditionals and proposals.
pub trait Moves: Sync {
    /// Writes new values for a block of one chain. Returns `ln q(old | new) − ln q(new | old)`.
    fn draw(&self, block: usize, chain: usize, point: &[f64], values: &mut [f64]) -> Result<f64>;

    /// Notes where one chain's own generator stands, as for [`Chain::mark`].
    fn mark(&self, chain: usize) -> Result<()>;
}

/// For each chain and block, the axes of its walk, one per row; or only their diagonal.
pub type Walks = Vec<Vec<Vec<f64>>>;

pub struct Kernel<'a> {
    pub space: &'a Space,
    pub blocks: &'a [Block],
    pub moves: &'a dyn Moves,
    pub walks: Walks,
}

#[repr(align(128))]
pub struct Gibbs<'a> {
    kernel: &'a Kernel<'a>,
    index: usize,
    walker: &'a mut Walker,
    proposal: Buffer<f64>,
    values: Buffer<f64>,
    /// The block whose turn it is.
    turn: usize,
    /// Whether a conditional has moved the walker since its density was last known.
    is_stale: bool,
    log_hastings: f64,
    /// The steps in this sweep that could be rejected, and those that were.
    tried: f64,
    rejected: f64,
    /// In warm-up, each block's multiple of its axes, and what tunes it.
    tuning: Vec<(f64, StepTuner)>,
}

impl Kernel<'_> {
    pub fn chains<'a>(&'a self, walkers: &'a mut [Walker]) -> Result<Vec<Gibbs<'a>>> {
        let d = self.space.dimension();
        let fits = |(block, axes): (&Block, &Vec<f64>)| {
            let len = block.indices.len();
            (1..=d).contains(&len)
                && block.indices.iter().all(|&index| index < d)
                && [len, len * len].contains(&axes.len())
        };
        let all_fit = |walks: &Vec<_>| {
            walks.len() == self.blocks.len() && self.blocks.iter().zip(walks).all(fits)
        };
        ensure!(
            self.walks.len() == walkers.len() && self.walks.iter().all(all_fit),
            "the blocks do not match the chains"
        );
        let new_chain = |(index, walker)| {
            Ok(Gibbs {
                kernel: self,
                index,
                walker,
                proposal: Buffer::zeros(d)?,
                values: Buffer::zeros(d)?,
                turn: 0,
                is_stale: false,
                log_hastings: 0.0,
                tried: 0.0,
                rejected: 0.0,
                tuning: Vec::new(),
            })
        };
        try_collect(walkers.iter_mut().enumerate().map(new_chain))
    }

    /// Runs `steps` sweeps from each row of `initial`, and tunes the walks that ask for it.
    pub fn warm_up(
        &mut self,
        driver: &Driver,
        initial: &[f64],
        seed: Seed,
        steps: usize,
    ) -> Result<Vec<Walker>> {
        let d = self.space.dimension();
        for point in initial.chunks(d) {
            ensure!(self.space.contains(point), "initial = {} is out of bounds", show(point));
        }
        let mut walkers = driver.start(&Space::unbounded(d), initial, seed)?;
        // This checks the blocks, before their shapes rely on them.
        self.chains(&mut walkers)?;
        // A block's shape depends on the others, so it is measured again once they have settled.
        for steps in [steps / 10, steps / 5, steps - steps / 10 - steps / 5] {
            if steps == 0 {
                continue;
            }
            for (chain, walker) in walkers.iter_mut().enumerate() {
                self.shape_walks(driver, chain, walker)?;
            }
            let mut chains = self.chains(&mut walkers)?;
            for chain in &mut chains {
                let tuner = |block: &Block| (1.0, StepTuner::for_walk(block.indices.len()));
                chain.tuning = collect(self.blocks.iter().map(tuner))?;
            }
            driver.skip(&mut chains, steps)?;
            let tunings = collect(chains.into_iter().flat_map(|chain| chain.tuning))?;
            for (axes, (multiple, _)) in self.walks.iter_mut().flatten().zip(tunings) {
                axes.iter_mut().for_each(|entry| *entry *= multiple);
            }
        }
        Ok(walkers)
    }

    /// Takes each tuned block's axes from its Laplace approximation, given the others. The chain
    /// moves there only from far out in a tail: moving it otherwise could empty a wide region into a
    /// narrow one, and hide that the chains disagree.
    fn shape_walks(&mut self, driver: &Driver, chain: usize, walker: &mut Walker) -> Result<()> {
        let blocks = self.blocks.iter().zip(&mut self.walks[chain]);
        for (Block { indices, .. }, axes) in blocks.filter(|(b, _)| b.rule == Rule::TunedWalk) {
            ensure!(
                indices.len() <= MOST_DIMENSIONS,
                "a block without a conditional may have at most {MOST_DIMENSIONS} parameters"
            );
            let parts = walker.position.parts_mut();
            let probe = |rows: &[f64]| {
                let (count, d) = (rows.len() / indices.len(), parts.point.len());
                let (mut points, mut logs) = (with_capacity(count * d)?, with_capacity(count)?);
                for values in rows.chunks(indices.len()) {
                    let first = points.len();
                    points.extend_from_slice(parts.point);
                    place(&mut points[first..], indices, values);
                    let is_inside = self.space.contains(&points[first..]);
                    points.truncate(if is_inside { first + d } else { first });
                    logs.push(if is_inside { 0.0 } else { f64::NEG_INFINITY });
                }
                driver.add_log_densities(&points, logs)
            };
            let free = indices.iter().map(|&index| parts.point[index]).collect();
            let laplace = approximate(&probe, &Site { free, log_target: *parts.log_density })?;
            let masses = laplace.path.iter().map(|stage| stage.log_mass);
            let gain = masses.fold(f64::NEG_INFINITY, f64::max) - laplace.path[0].log_mass;
            if gain > FAR_OUT + indices.len() as f64 {
                place(parts.point, indices, &laplace.centre);
                *parts.log_density = driver.probe(parts.point)?[0];
            }
            *axes = collect(laplace.axes.iter().map(|entry| entry * walk_step(indices.len())))?;
        }
        Ok(())
    }
}

fn place(point: &mut [f64], indices: &[usize], values: &[f64]) {
    indices.iter().zip(values).for_each(|(&index, &value)| point[index] = value);
}

impl Gibbs<'_> {
    /// Updates blocks until one needs the density, or the sweep is over.
    fn go_on(&mut self) -> Result<Step> {
        let Kernel { space, blocks, moves, walks } = self.kernel;
        while let Some(Block { indices, rule }) = blocks.get(self.turn) {
            let Walker { position, generator, .. } = &mut *self.walker;
            let (point, values) = (position.parts_mut().point, &mut self.values[..indices.len()]);
            if *rule == Rule::Conditional {
                moves.draw(self.turn, self.index, point, values)?;
                place(point, indices, values);
                ensure!(
                    space.contains(point),
                    "the conditional for parameters {indices:?} gave {}, which is not finite or is \
                     out of bounds",
                    show(values)
                );
                (self.turn, self.is_stale) = (self.turn + 1, true);
                continue;
            }
            if self.is_stale {
                return Ok(Step::Evaluate);
            }
            if *rule == Rule::Proposal {
                self.log_hastings = moves.draw(self.turn, self.index, point, values)?;
                ensure!(
                    !self.log_hastings.is_nan() && !values.iter().any(|value| value.is_nan()),
                    "the proposal from {} has a NaN: {}, with log Hastings ratio {}",
                    show(point),
                    show(values),
                    self.log_hastings
                );
            } else {
                let axes = &walks[self.index][self.turn];
                let multiple = self.tuning.get(self.turn).map_or(1.0, |tuning| tuning.0);
                values.iter_mut().zip(indices).for_each(|(value, &index)| *value = point[index]);
                if axes.len() == values.len() {
                    let steps = values.iter_mut().zip(axes);
                    steps.for_each(|(value, step)| *value += multiple * step * generator.normal());
                } else {
                    for axis in axes.chunks(values.len()) {
                        add_scaled(values, multiple * generator.normal(), axis);
                    }
                }
                self.log_hastings = 0.0;
            }
            self.proposal.copy_from_slice(point);
            place(&mut self.proposal, indices, values);
            if space.contains(&self.proposal) {
                return Ok(Step::Evaluate);
            }
            self.decide(f64::NEG_INFINITY);
        }
        if self.is_stale {
            return Ok(Step::Evaluate);
        }
        self.walker.accepted += 1.0 - self.rejected / self.tried.max(1.0);
        Ok(Step::Done)
    }

    /// Ends a block's turn, given the proposal's log-density.
    fn decide(&mut self, log_density: f64) {
        let parts = self.walker.position.parts_mut();
        let log_ratio = log_density - *parts.log_density + self.log_hastings;
        let chance = chance(log_ratio);
        if chance > self.walker.generator.uniform() {
            parts.point.copy_from_slice(&self.proposal);
            *parts.log_density = log_density;
        } else {
            self.rejected += 1.0;
        }
        if let Some((multiple, tuner)) = self.tuning.get_mut(self.turn)
            && self.kernel.blocks[self.turn].rule == Rule::TunedWalk
        {
            tuner.update(multiple, chance);
        }
        self.tried += 1.0;
        self.turn += 1;
    }
}

impl Chain for Gibbs<'_> {
    fn begin(&mut self) -> Result<Step> {
        (self.turn, self.tried, self.rejected) = (0, 0.0, 0.0);
        self.go_on()
    }

    fn request(&self) -> &[f64] {
        if self.is_stale { self.walker.position.point() } else { &self.proposal }
    }

    fn resume(&mut self, log_density: f64, _: &[f64]) -> Result<Step> {
        check_log_density(log_density, self.request())?;
        if std::mem::take(&mut self.is_stale) {
            ensure!(
                log_density.is_finite(),
                "the conditionals led to {}, where the log-density is -inf",
                show(self.walker.position.point())
            );
            *self.walker.position.parts_mut().log_density = log_density;
        } else {
            self.decide(log_density);
        }
        self.go_on()
    }

    fn walker(&mut self) -> &mut Walker {
        self.walker
    }

    fn mark(&mut self) -> Result<()> {
        if self.calls_back() { self.kernel.moves.mark(self.index) } else { Ok(()) }
    }

    fn calls_back(&self) -> bool {
        self.kernel
            .blocks
            .iter()
            .any(|block| matches!(block.rule, Rule::Conditional | Rule::Proposal))
    }
}
