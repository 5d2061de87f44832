//! Warm-up of the Metropolis sampler, in three stages.
//!
//! 1. A survey from the best start finds a peak and its shape.
//! 2. Chains that started elsewhere walk until they have gathered there.
//! 3. Windows of growing length each refit the flow to all the chains, until the fit is good or
//!    rests on enough draws. A last window settles the steps and the mix of moves.

use super::fit::{Fitter, Sample, most_degrees};
use super::{Flow, FlowParts, INDEPENDENT, Kernel, Tally};
use crate::mcmc::chain::{Walker, add_scaled};
use crate::mcmc::driver::Driver;
use crate::mcmc::space::Space;
use crate::mcmc::step_size::{geometric_mean, walk_step};
use crate::mcmc::survey::MOST_DIMENSIONS;
use crate::mcmc::window::Window;
use crate::random::Seed;
use crate::{Result, ensure};

const ONLY_WALK: [f64; 3] = [0.0, 0.0, 1.0];

/// The least share of each move while all are being tuned, and afterwards.
const TUNING_FLOORS: [f64; 3] = [0.2, 0.2, 0.15];
const FINAL_FLOORS: [f64; 3] = [0.05, 0.04, 0.04];

pub(super) struct Warmup<'a> {
    pub driver: &'a Driver<'a>,
    pub space: &'a Space,
    pub walkers: Vec<Walker>,
    pub kernel: Kernel,
    pub fitter: Fitter,
    /// Transitions per chain: so far, and at most.
    pub steps: usize,
    pub most_steps: usize,
}

/// Runs `steps` transitions of each chain, or if `None` as many as the target needs. Returns the
/// kernel, the walkers and that number.
pub fn warm_up(
    driver: &Driver,
    space: &Space,
    initial: &[f64],
    seed: Seed,
    steps: Option<usize>,
) -> Result<(Kernel, Vec<Walker>, usize)> {
    let d = space.dimension();
    ensure!(
        d <= MOST_DIMENSIONS,
        "metropolis tunes at most {MOST_DIMENSIONS} parameters, got {d}: use nuts, or pass proposal="
    );
    let walkers = driver.start(space, initial, seed)?;
    let mut identity = vec![0.0; d * d];
    identity.iter_mut().step_by(d + 1).for_each(|entry| *entry = 1.0);
    let flow =
        FlowParts::linear(walkers[0].position.free().to_vec(), identity.clone(), most_degrees(d));
    let kernel = Kernel {
        flow: Flow::new(flow.clone(), d)?,
        mix: ONLY_WALK,
        crank_step: 0.5,
        walk_steps: vec![walk_step(d); walkers.len()],
    };
    let most_steps = steps.unwrap_or(((40_000 + 10_000 * d) / walkers.len()).max(1000 + 100 * d));
    let fitter = Fitter { covariance: identity };
    let mut warmup = Warmup { driver, space, walkers, kernel, fitter, steps: 0, most_steps };
    warmup.adopt(flow)?;
    if most_steps > 0 {
        let peak = warmup.find_peak()?;
        if warmup.gather(&peak)? {
            warmup.fit(steps.is_none())?;
        }
    }
    Ok((warmup.kernel, warmup.walkers, warmup.steps))
}

impl Warmup<'_> {
    pub fn dimension(&self) -> usize {
        self.space.dimension()
    }

    /// Changes the flow, and so each walker's latent form.
    pub fn adopt(&mut self, flow: FlowParts) -> Result<()> {
        self.walkers.iter_mut().for_each(|walker| flow.locate(&mut walker.position));
        self.kernel.flow = Flow::new(flow, self.dimension())?;
        Ok(())
    }

    /// Tunes the steps for a number of transitions. Returns them, and how each move fared.
    pub fn run(&mut self, steps: usize) -> Result<(Window, [Tally; 3])> {
        let most_rows = (700 + 60 * self.dimension()).min(10_000).div_ceil(self.walkers.len());
        let mut chains = self.kernel.chains(self.space, &mut self.walkers)?;
        chains.iter_mut().for_each(|chain| chain.start_adapting());
        let window = self.driver.observe(&mut chains, steps, most_rows.max(8))?;
        let mut totals = [Tally::default(); 3];
        for adaptation in chains.iter().filter_map(|chain| chain.adaptation.as_ref()) {
            for (total, tally) in totals.iter_mut().zip(adaptation.tallies) {
                total.tried += tally.tried;
                total.accepted += tally.accepted;
                total.travelled += tally.travelled;
            }
        }
        let crank_step = geometric_mean(chains.iter().map(|chain| chain.crank_step));
        self.kernel.walk_steps = chains.iter().map(|chain| chain.walk_step).collect();
        self.kernel.crank_step = crank_step;
        self.steps += steps;
        Ok((window, totals))
    }

    fn fit(&mut self, may_stop_early: bool) -> Result<()> {
        let (d, chains) = (self.dimension(), self.walkers.len());
        let shortest = (200 + 40 * d).div_ceil(chains).max(16);
        let left = self.most_steps - self.steps;
        let mut last = (2 * shortest).min(left.div_ceil(4));
        let (mut length, mut windows) = (shortest, Vec::new());
        self.kernel.mix = [0.4, 0.3, 0.3];
        while self.steps + last < self.most_steps {
            let left = self.most_steps - last - self.steps;
            let (window, tallies) = self.run(if 2 * length > left { left } else { length })?;
            length += length / 2;
            self.pool_steps(tallies, TUNING_FLOORS);
            if windows.len() == 2 {
                windows.remove(0);
            }
            windows.push(window);
            let sample = Sample::new(&windows);
            let flow = self.fitter.refit(self.driver.context, &sample, self.kernel.flow.parts())?;
            flow.map(|flow| self.adopt(flow)).transpose()?;
            // The worse the fit, the more a better one is worth.
            let acceptance = tallies[INDEPENDENT].accepted / tallies[INDEPENDENT].tried;
            let enough = match acceptance {
                0.75.. => 100 + 15 * d,
                _ => 600 + 35 * d,
            } as f64;
            let is_due = sample.effective > enough.min(0.6 * sample_len(&windows));
            if may_stop_early && windows.len() == 2 && is_due {
                break;
            }
        }
        last = last.min(self.most_steps - self.steps);
        if last > 0 {
            let (_, tallies) = self.run(last)?;
            self.pool_steps(tallies, FINAL_FLOORS);
        }
        Ok(())
    }

    /// Gives all chains one walk step, and favours the moves that have travelled furthest.
    fn pool_steps(&mut self, tallies: [Tally; 3], floors: [f64; 3]) {
        let walk_step = geometric_mean(self.kernel.walk_steps.iter().copied());
        self.kernel.walk_steps.fill(walk_step);
        let merits = tallies.map(|tally| (tally.travelled / tally.tried).max(1e-30).powi(3));
        let spare = (1.0 - floors.iter().sum::<f64>()) / merits.iter().sum::<f64>();
        self.kernel.mix = floors;
        add_scaled(&mut self.kernel.mix, spare, &merits);
        // The poorer the fit, the more often a chain sticks until a local move frees it.
        let Tally { accepted, tried, .. } = tallies[INDEPENDENT];
        let excess = (self.kernel.mix[INDEPENDENT] - (0.1 + 0.9 * accepted / tried)).max(0.0);
        add_scaled(&mut self.kernel.mix, excess, &[-1.0, 0.6, 0.4]);
    }
}

fn sample_len(windows: &[Window]) -> f64 {
    windows.iter().map(|window| window.visits().len()).sum::<usize>() as f64
}
