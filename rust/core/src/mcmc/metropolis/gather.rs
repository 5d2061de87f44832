//! The first stages of warm-up: finding a peak, and bringing the chains together there.
//!
//! Chains that are in other modes are left to walk. A proposal fitted to some of the chains would
//! lure the others away, and so hide their disagreement from the diagnostics.

use super::fit::{blend, factor_of, most_degrees};
use super::warmup::Warmup;
use super::{FlowParts, WALK};
use crate::Result;
use crate::mcmc::chain::{Position, dot};
use crate::mcmc::step_size::walk_step;
use crate::mcmc::survey::survey;
use crate::mcmc::window::{Window, second_moments, subtract_mean};

/// A peak lower than the first by more than this, in log-density, need not be remembered.
const NEGLIGIBLE_DEPTH: f64 = 10.0;

/// Where a survey ended.
pub(super) struct Top {
    position: Position,
    covariance: Vec<f64>,
    is_summit: bool,
}

impl Warmup<'_> {
    /// The peak above a chain.
    fn climb(&self, chain: usize) -> Result<Top> {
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
        let mut position = Position::new(d)?;
        position.set_row(start.row());
        if peak.centre != start.free() {
            let parts = position.parts_mut();
            parts.free.copy_from_slice(&peak.centre);
            *parts.log_jacobian = space.constrain(parts.free, parts.point);
            *parts.log_density = driver.probe(parts.point)?[0];
        }
        let covariance = second_moments(&peak.axes, d, 1.0);
        Ok(Top { position, covariance, is_summit: peak.is_summit })
    }

    /// Fits the flow to the peak above the best start, and moves there the chains that share it.
    pub fn find_peak(&mut self) -> Result<Top> {
        let d = self.dimension();
        let height = |chain: &usize| self.walkers[*chain].position.log_target();
        let best = (0..self.walkers.len()).max_by(|a, b| height(a).total_cmp(&height(b)));
        let best = best.expect("there is a chain");
        let top = self.climb(best)?;
        let Some(factor) = factor_of(&top.covariance, d) else { return Ok(top) };
        let start = self.walkers[best].position.free().to_vec();
        let mut flow = FlowParts::linear(start, factor, most_degrees(d));
        for walker in &mut self.walkers {
            let mut offset = walker.position.free().to_vec();
            flow.whiten(&mut offset);
            if dot(&offset, &offset) < 1.0 {
                walker.position.set_row(top.position.row());
            }
        }
        flow.centre = top.position.free().to_vec();
        self.fitter.covariance.clone_from(&top.covariance);
        self.adopt(flow)?;
        Ok(top)
    }

    /// How many standard deviations a chain is from the flow's centre.
    fn distance(&self, chain: usize) -> f64 {
        let latent = self.walkers[chain].position.extra();
        dot(latent, latent).sqrt()
    }

    /// Walks until the chains are in one mode. False if they are not when the steps run out.
    pub fn gather(&mut self, peak: &Top) -> Result<bool> {
        let (d, chains) = (self.dimension(), self.walkers.len());
        let (reach, height) = ((d as f64).sqrt() + 3.0, peak.position.log_target());
        let (mut astray, mut has_climbed) = (vec![true; chains], vec![false; chains]);
        let (mut earlier, mut length) = (vec![f64::INFINITY; chains], 15 + 5 * d);
        // The chains that have climbed to other peaks, and whether one is surely another mode.
        let (mut other_peaks, mut is_split) = (Vec::new(), false);
        let home = (0..chains).find(|&chain| self.distance(chain) <= reach);
        let has_gathered = loop {
            let distances: Vec<f64> = (0..chains).map(|chain| self.distance(chain)).collect();
            (0..chains).for_each(|chain| astray[chain] &= distances[chain] > reach);
            let has_gathered = !is_split && !astray.contains(&true);
            if has_gathered || self.steps == self.most_steps {
                break has_gathered;
            }
            // A chain that is closing in takes strides to match its distance. One that is not may
            // be in another mode, or only slow in the peak's frame: a survey of its own tells.
            let (mut is_closing, mut climbs) = (false, 0);
            for chain in (0..chains).filter(|&chain| astray[chain]) {
                if distances[chain] < 0.7 * earlier[chain] {
                    // One that is as high as the peak must not stride out of its own mode.
                    let depth = height - self.walkers[chain].position.log_target();
                    let distance = distances[chain].min((2.0 * depth.max(0.0)).sqrt());
                    self.kernel.walk_steps[chain] = walk_step(d).max(distance / (d + 2) as f64);
                    is_closing = true;
                } else if !has_climbed[chain] && 4 * climbs < chains {
                    let top = self.climb(chain)?;
                    self.place(chain, &top.position);
                    self.kernel.walk_steps[chain] = walk_step(d);
                    (has_climbed[chain], climbs) = (true, climbs + 1);
                    let distance = self.distance(chain);
                    if distance > reach && top.position.log_target() > height - NEGLIGIBLE_DEPTH {
                        is_split |= peak.is_summit && top.is_summit && distance > reach + 4.0;
                        other_peaks.push((chain, top.position));
                    }
                }
            }
            earlier = distances;
            let (window, tallies) = self.run(length.min(self.most_steps - self.steps))?;
            if is_closing {
                continue;
            }
            length += length / 2;
            if is_split {
                continue;
            }
            clear_those_in_touch(&window, &mut astray);
            let (deviations, means) = window.centred(|visit| visit.free)?;
            let within = second_moments(&deviations, d, window.visits().len() as f64);
            if overlap(means, &within, d) {
                break true;
            }
            if climbs == 0 && 2 * self.steps < self.most_steps {
                self.learn_covariance(&within, tallies[WALK].accepted)?;
                earlier.fill(0.0);
            }
        };
        // A chain may have hopped out of its mode by luck, and the mode must not be forgotten.
        if let Some(chain) = home.filter(|_| is_split) {
            self.place(chain, &peak.position);
        }
        for (chain, position) in other_peaks {
            self.place(chain, &position);
        }
        if has_gathered {
            self.kernel.walk_steps.fill(walk_step(d));
        }
        Ok(has_gathered)
    }

    /// Moves the flow's covariance towards that `within` the chains, which made this many `moves`.
    fn learn_covariance(&mut self, within: &[f64], moves: f64) -> Result<()> {
        let d = self.dimension();
        let covariance =
            blend(&self.fitter.covariance, within, moves / (moves + (10 * d * d) as f64));
        let Some(factor) = factor_of(&covariance, d) else { return Ok(()) };
        self.fitter.covariance = covariance;
        self.adopt(FlowParts { factor, ..self.kernel.flow.parts().clone() })
    }

    fn place(&mut self, chain: usize, position: &Position) {
        self.walkers[chain].position.set_row(position.row());
        self.kernel.flow.parts().locate(&mut self.walkers[chain].position);
    }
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
