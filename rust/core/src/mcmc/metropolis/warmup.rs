//! Warm-up of the Metropolis sampler, in three stages.
//!
//! 1. A survey from the best start finds a peak and its shape.
//! 2. Chains that started elsewhere walk until they have *gathered* there. Chains that never do are
//!    in other modes: they are left to walk, since a proposal fitted to some of them would lure the
//!    others away and hide the disagreement from the diagnostics.
//! 3. Windows of growing length each refit the flow to all the chains, until the fit is good or
//!    rests on enough draws. A last window settles the steps and the mix of moves.

use super::fit::{Fitter, Sample, blend, factor_of, most_degrees};
use super::{Flow, FlowParts, INDEPENDENT, Kernel, Tally, WALK};
use crate::mcmc::chain::{Position, Walker, add_scaled, dot};
use crate::mcmc::driver::Driver;
use crate::mcmc::space::Space;
use crate::mcmc::step_size::{geometric_mean, walk_step};
use crate::mcmc::survey::{MOST_DIMENSIONS, survey};
use crate::mcmc::window::{Window, second_moments, subtract_mean};
use crate::random::Seed;
use crate::{Result, ensure};

const ONLY_WALK: [f64; 3] = [0.0, 0.0, 1.0];

/// The least share of each move while all are being tuned, and afterwards.
const TUNING_FLOORS: [f64; 3] = [0.2, 0.2, 0.15];
const FINAL_FLOORS: [f64; 3] = [0.05, 0.04, 0.04];

struct Warmup<'a> {
    driver: &'a Driver<'a>,
    space: &'a Space,
    walkers: Vec<Walker>,
    kernel: Kernel,
    fitter: Fitter,
    /// Transitions per chain: so far, and at most.
    steps: usize,
    most_steps: usize,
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
        let peak_height = warmup.find_peak()?;
        if warmup.gather(peak_height)? {
            warmup.fit(steps.is_none())?;
        }
    }
    Ok((warmup.kernel, warmup.walkers, warmup.steps))
}

impl Warmup<'_> {
    fn dimension(&self) -> usize {
        self.space.dimension()
    }

    /// Changes the flow, and so each walker's latent form.
    fn adopt(&mut self, flow: FlowParts) -> Result<()> {
        for walker in &mut self.walkers {
            let parts = walker.position.parts_mut();
            parts.extra.copy_from_slice(parts.free);
            *parts.log_volume = flow.invert(parts.extra)[0];
        }
        self.kernel.flow = Flow::new(flow, self.dimension())?;
        Ok(())
    }

    /// Tunes the steps for a number of transitions. Returns them, and how each move fared.
    fn run(&mut self, steps: usize) -> Result<(Window, [Tally; 3])> {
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

    /// The position at the peak above a chain, and the covariance there.
    fn climb(&self, chain: usize) -> Result<(Position, Vec<f64>)> {
        let (d, space, driver) = (self.dimension(), self.space, self.driver);
        let probe = |frees: &[f64]| {
            let (mut points, mut point) = (Vec::with_capacity(frees.len()), vec![0.0; d]);
            let mut logs = Vec::new();
            for free in frees.chunks(d) {
                let log_jacobian = space.constrain(free, &mut point);
                points.extend(point.iter().filter(|_| log_jacobian.is_finite()));
                logs.push(log_jacobian);
            }
            driver.add_log_densities(&points, logs)
        };
        let start = &self.walkers[chain].position;
        let peak = survey(&probe, start.free(), start.log_target())?;
        let mut top = Position::new(d)?;
        top.set_row(start.row());
        if peak.centre != start.free() {
            let parts = top.parts_mut();
            parts.free.copy_from_slice(&peak.centre);
            *parts.log_jacobian = space.constrain(parts.free, parts.point);
            *parts.log_density = driver.probe(parts.point)?[0];
        }
        Ok((top, second_moments(&peak.axes, d, 1.0)))
    }

    /// Fits the flow to the peak above the best start, and moves there the chains that share it.
    /// Returns its height.
    fn find_peak(&mut self) -> Result<f64> {
        let d = self.dimension();
        let height = |chain: &usize| self.walkers[*chain].position.log_target();
        let best = (0..self.walkers.len()).max_by(|a, b| height(a).total_cmp(&height(b)));
        let best = best.expect("there is a chain");
        let (top, covariance) = self.climb(best)?;
        let Some(factor) = factor_of(&covariance, d) else { return Ok(top.log_target()) };
        let start = self.walkers[best].position.free().to_vec();
        let mut flow = FlowParts::linear(start, factor, most_degrees(d));
        for walker in &mut self.walkers {
            let mut offset = walker.position.free().to_vec();
            flow.whiten(&mut offset);
            if dot(&offset, &offset) < 1.0 {
                walker.position.set_row(top.row());
            }
        }
        flow.centre = top.free().to_vec();
        self.fitter.covariance = covariance;
        self.adopt(flow)?;
        Ok(top.log_target())
    }

    /// How many standard deviations each chain is from the flow's centre.
    fn distances(&self) -> Vec<f64> {
        let latents = self.walkers.iter().map(|walker| walker.position.extra());
        latents.map(|latent| dot(latent, latent).sqrt()).collect()
    }

    /// Walks until the chains are in one mode. False if the steps run out first.
    fn gather(&mut self, peak_height: f64) -> Result<bool> {
        let (d, chains) = (self.dimension(), self.walkers.len());
        let (reach, mut length) = ((d as f64).sqrt() + 3.0, 15 + 5 * d);
        let (mut astray, mut has_climbed) = (vec![true; chains], vec![false; chains]);
        let mut earlier = vec![f64::INFINITY; chains];
        loop {
            let distances = self.distances();
            (0..chains).for_each(|chain| astray[chain] &= distances[chain] > reach);
            if !astray.contains(&true) {
                break;
            }
            if self.steps == self.most_steps {
                return Ok(false);
            }
            // A chain that is closing in takes strides to match its distance. One that is not may
            // be in another mode, or only slow in the peak's frame: a survey of its own tells.
            let (mut is_closing, mut climbs) = (false, 0);
            for chain in (0..chains).filter(|&chain| astray[chain]) {
                if distances[chain] < 0.7 * earlier[chain] {
                    // One that is as high as the peak must not stride out of its own mode.
                    let depth = peak_height - self.walkers[chain].position.log_target();
                    let distance = distances[chain].min((2.0 * depth.max(0.0)).sqrt());
                    self.kernel.walk_steps[chain] = walk_step(d).max(distance / (d + 2) as f64);
                    is_closing = true;
                } else if !has_climbed[chain] && 4 * climbs < chains {
                    self.walkers[chain].position = self.climb(chain)?.0;
                    self.kernel.walk_steps[chain] = walk_step(d);
                    (has_climbed[chain], climbs) = (true, climbs + 1);
                }
            }
            earlier = distances;
            self.adopt(self.kernel.flow.parts().clone())?;
            let (window, tallies) = self.run(length.min(self.most_steps - self.steps))?;
            if is_closing {
                continue;
            }
            length += length / 2;
            clear_those_in_touch(&window, &mut astray);
            let (deviations, means) = window.centred(|visit| visit.free)?;
            let within = second_moments(&deviations, d, window.visits().len() as f64);
            if overlap(means, &within, d) {
                break;
            }
            if climbs == 0 && 2 * self.steps < self.most_steps {
                let effective = tallies[WALK].accepted / d as f64;
                let share = effective / (effective + 10.0 * d as f64);
                let covariance = blend(&self.fitter.covariance, &within, share);
                if let Some(factor) = factor_of(&covariance, d) {
                    self.fitter.covariance = covariance;
                    self.adopt(FlowParts { factor, ..self.kernel.flow.parts().clone() })?;
                    earlier.fill(0.0);
                }
            }
        }
        self.kernel.walk_steps.fill(walk_step(d));
        Ok(true)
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
        let excess = (self.kernel.mix[INDEPENDENT] - (0.3 + 0.85 * accepted / tried)).max(0.0);
        add_scaled(&mut self.kernel.mix, excess, &[-1.0, 0.4, 0.6]);
    }
}

fn sample_len(windows: &[Window]) -> f64 {
    windows.iter().map(|window| window.visits().len()).sum::<usize>() as f64
}

/// A chain is no longer astray once it has come near the path of one that is not. So
/// chains strung out along a curved ridge count as one mode.
fn clear_those_in_touch(window: &Window, astray: &mut [bool]) {
    let reach = (2.0 * window.dimension as f64).sqrt() + 0.5;
    let latents: Vec<&[f64]> = window.visits().map(|visit| visit.extra).collect();
    let path = |chain: usize| {
        let path = &latents[chain * window.per_chain..][..window.per_chain];
        path.iter().step_by(window.per_chain.div_ceil(16))
    };
    let are_near = |a: &[f64], b: &[f64]| {
        a.iter().zip(b).map(|(a, b)| (a - b).powi(2)).sum::<f64>() < reach * reach
    };
    let mut guides: Vec<usize> = (0..astray.len()).filter(|&chain| !astray[chain]).collect();
    // With very many chains, a few of them are guides enough.
    for _ in 0..64 {
        let Some(guide) = guides.pop() else { break };
        for chain in 0..astray.len() {
            if astray[chain] && path(chain).any(|a| path(guide).any(|b| are_near(a, b))) {
                astray[chain] = false;
                guides.push(chain);
            }
        }
    }
}

/// Whether each chain's mean is near the others', by the covariance `within` the chains.
fn overlap(mut means: Vec<f64>, within: &[f64], d: usize) -> bool {
    let Some(factor) = factor_of(within, d) else { return false };
    subtract_mean(&mut means, d, |_| 1.0);
    FlowParts::linear(vec![0.0; d], factor, 1.0).whiten(&mut means);
    means.chunks(d).all(|offset| dot(offset, offset) < 6.0 + d as f64)
}
