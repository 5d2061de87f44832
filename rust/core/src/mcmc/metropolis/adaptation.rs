//! Adapting a kernel to the draws of its chains.
//!
//! For one region, the chains set out from its Laplace approximation. Windows of growing length each
//! refit the flow to all of them, until the fit is good or rests on enough draws. A last window
//! settles the steps and the mix of moves. For a mixture, the flows stay and the weights are fitted.

use std::mem::replace;

use super::fit::{Fitter, Sample, most_degrees};
use super::flow::{Flow, FlowParts};
use super::kernel::{INDEPENDENT, Kernel, Tally};
use super::mixture::Mixture;
use super::region::{Region, Weights};
use crate::Result;
use crate::linalg::Cholesky;
use crate::linalg::vector::add_scaled;
use crate::mcmc::chain::{Site, Walker};
use crate::mcmc::driver::Driver;
use crate::mcmc::laplace::Laplace;
use crate::mcmc::space::Space;
use crate::mcmc::step_size::{geometric_mean, walk_step};
use crate::mcmc::window::Window;
use crate::memory::{collect, filled, try_collect};
use crate::transport::covariance::{factor_of, identity, second_moments};

const FIRST_MIX: [f64; 3] = [0.4, 0.3, 0.3];
const ONLY_WALK: [f64; 3] = [0.0, 0.0, 1.0];

/// The least share of each move while all are being tuned, and afterwards.
const TUNING_FLOORS: [f64; 3] = [0.2, 0.2, 0.15];
const FINAL_FLOORS: [f64; 3] = [0.05, 0.04, 0.04];

/// A number of transitions of each chain.
#[derive(Clone, Copy)]
pub enum Length {
    Exactly(usize),
    AtMost(usize),
}

/// What the fit of one flow leaves.
pub struct Fit {
    pub region: Region,
    /// Some of the sites that the chains passed on the way.
    pub visited: Vec<Site>,
    /// The transitions of each chain.
    pub steps: usize,
}

pub struct Adaptation<'a> {
    driver: &'a Driver<'a>,
    space: &'a Space,
    pub walkers: Vec<Walker>,
    pub kernel: Kernel,
    /// The transitions of each chain so far.
    pub steps: usize,
}

impl<'a> Adaptation<'a> {
    pub fn new(
        driver: &'a Driver<'a>,
        space: &'a Space,
        mut walkers: Vec<Walker>,
        mixture: Mixture,
    ) -> Result<Self> {
        walkers.iter_mut().for_each(|walker| mixture.flows()[0].locate(&mut walker.position));
        let walk_steps = filled(walk_step(space.dimension()), walkers.len())?;
        let kernel =
            Kernel { mixture, mix: FIRST_MIX, crank_step: 0.5, walk_steps, is_complete: true };
        Ok(Self { driver, space, walkers, kernel, steps: 0 })
    }

    /// A plain random walk from where the walkers are.
    pub fn untuned(driver: &'a Driver<'a>, space: &'a Space, walkers: Vec<Walker>) -> Result<Self> {
        let d = space.dimension();
        let centre = walkers[0].position.free().to_vec().into();
        let flow = FlowParts::linear(centre, Cholesky::from_lower(identity(d)?), most_degrees(d));
        let mut adaptation =
            Self::new(driver, space, walkers, Mixture::single(Flow::new(flow, d)?))?;
        adaptation.kernel.mix = ONLY_WALK;
        Ok(adaptation)
    }

    /// Moves the walkers to the centre of a Laplace approximation, and takes that as the flow.
    pub fn at_mode(
        driver: &'a Driver<'a>,
        space: &'a Space,
        mut walkers: Vec<Walker>,
        laplace: &Laplace,
    ) -> Result<Self> {
        let d = space.dimension();
        let parts = walkers[0].position.parts_mut();
        if parts.free != laplace.centre {
            parts.free.copy_from_slice(&laplace.centre);
            *parts.log_jacobian = space.constrain(parts.free, parts.point);
            *parts.log_density = driver.probe(parts.point)?[0];
        }
        let row = walkers[0].position.row().to_vec();
        walkers.iter_mut().for_each(|walker| walker.position.set_row(&row));
        let mut adaptation = Self::untuned(driver, space, walkers)?;
        adaptation.kernel.mix = FIRST_MIX;
        if let Some(factor) = factor_of(second_moments(laplace.axes.view(), 1.0)?.view())? {
            adaptation.adopt(FlowParts::linear(
                laplace.centre.clone().into(),
                factor,
                most_degrees(d),
            ))?;
        }
        Ok(adaptation)
    }

    fn flow(&self) -> &Flow {
        &self.kernel.mixture.flows()[0]
    }

    /// Changes the flow, and so each walker's latent form.
    fn adopt(&mut self, parts: FlowParts) -> Result<()> {
        let flow = Flow::new(parts, self.space.dimension())?;
        self.walkers.iter_mut().for_each(|walker| flow.locate(&mut walker.position));
        self.kernel.mixture = Mixture::single(flow);
        Ok(())
    }

    /// Tunes the steps for a number of transitions. Returns them, and how each move fared.
    fn run(&mut self, steps: usize) -> Result<(Window, [Tally; 3])> {
        let most_rows =
            (700 + 60 * self.space.dimension()).min(10_000).div_ceil(self.walkers.len());
        let mut chains = self.kernel.chains(self.space, &mut self.walkers)?;
        chains.iter_mut().for_each(|chain| chain.start_tuning());
        let window = self.driver.observe(&mut chains, steps, most_rows.max(8))?;
        let mut totals = [Tally::default(); 3];
        for tuning in chains.iter().filter_map(|chain| chain.tuning.as_ref()) {
            for (total, tally) in totals.iter_mut().zip(tuning.tallies) {
                total.tried += tally.tried;
                total.accepted += tally.accepted;
                total.travelled += tally.travelled;
            }
        }
        let crank_step = geometric_mean(chains.iter().map(|chain| chain.crank_step));
        self.kernel.walk_steps = collect(chains.iter().map(|chain| chain.walk_step))?;
        self.kernel.crank_step = crank_step;
        self.steps += steps;
        Ok((window, totals))
    }

    /// The transitions of each chain in the first window.
    fn shortest_window(&self) -> usize {
        (200 + 40 * self.space.dimension()).div_ceil(self.walkers.len()).max(16)
    }

    /// Fits the flow, in at least one transition.
    ///
    /// A region whose log-mass settles under `minor` is not worth a close fit.
    pub fn fit(&mut self, length: Length, minor: f64) -> Result<Fit> {
        let (d, shortest) = (self.space.dimension(), self.shortest_window());
        let may_stop_early = matches!(length, Length::AtMost(_));
        let (Length::Exactly(most_steps) | Length::AtMost(most_steps)) = length;
        let mut last = (2 * shortest).min(most_steps.div_ceil(4));
        let (mut length, mut windows) = (shortest, Vec::new());
        let mut log_mass = f64::NEG_INFINITY;
        let mut fitter = Fitter::new(self.flow().parts())?;
        let mut visited = vec![self.walkers[0].position.site()?];
        while self.steps + last < most_steps {
            let left = most_steps - last - self.steps;
            let (window, tallies) = self.run(if 2 * length > left { left } else { length })?;
            length += length / 2;
            self.pool_steps(tallies, TUNING_FLOORS);
            if windows.len() == 2 {
                windows.remove(0);
            }
            let weights = Weights::new(self.flow(), &window)?;
            remember(&window, &weights, &mut visited)?;
            let earlier = replace(&mut log_mass, weights.log_mass());
            let is_minor = log_mass < minor.min(earlier + 0.5);
            windows.push(window);
            let sample = Sample::new(self.driver.context, &windows)?;
            let flow = fitter.refit(self.driver.context, &sample, self.flow().parts())?;
            flow.map(|flow| self.adopt(flow)).transpose()?;
            // The worse the fit, the more a better one is worth.
            let acceptance = tallies[INDEPENDENT].accepted / tallies[INDEPENDENT].tried;
            let enough = match acceptance {
                0.75.. => 100 + 15 * d,
                _ => 600 + 35 * d,
            } as f64;
            let is_due = sample.effective > enough.min(0.6 * sample.len() as f64);
            if may_stop_early && windows.len() == 2 && (is_due || is_minor) {
                if is_minor {
                    last = last.div_ceil(4);
                }
                break;
            }
        }
        let (window, tallies) = self.run(last)?;
        self.pool_steps(tallies, FINAL_FLOORS);
        let weights = Weights::new(self.flow(), &window)?;
        remember(&window, &weights, &mut visited)?;
        let mode = visited.iter().max_by(|a, b| a.log_target.total_cmp(&b.log_target));
        let mode = mode.expect("the start is there").clone();
        let region = Region::new(self.flow().try_clone()?, &window, &weights, mode)?;
        Ok(Fit { region, visited, steps: self.steps })
    }

    /// Fits a mixture's weights to its flows' mean responsibilities for the draws.
    pub fn weigh(&mut self) -> Result<()> {
        let count = self.kernel.mixture.flows().len();
        let (mut latent, mut logs) = (filled(0.0, self.space.dimension())?, filled(0.0, count)?);
        for floors in [TUNING_FLOORS, FINAL_FLOORS] {
            let (window, tallies) = self.run(2 * self.shortest_window())?;
            self.pool_steps(tallies, floors);
            let (mixture, mut masses) = (&self.kernel.mixture, filled(0.0, count)?);
            for visit in window.visits() {
                mixture.log_responsibilities(visit.free, &mut latent, &mut logs);
                masses.iter_mut().zip(&logs).for_each(|(mass, log)| *mass += log.exp().max(0.0));
            }
            self.kernel.mixture = Mixture::weighing(
                try_collect(mixture.flows().iter().map(Flow::try_clone))?,
                masses,
            )?;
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
        let excess = (self.kernel.mix[INDEPENDENT] - (0.1 + 1.2 * accepted / tried)).max(0.0);
        add_scaled(&mut self.kernel.mix, excess, &[-1.0, 0.6, 0.4]);
    }
}

/// Notes some of a window's visits, with its highest and its heaviest, in case the last flow does
/// not cover them.
fn remember(window: &Window, weights: &Weights, visited: &mut Vec<Site>) -> Result<()> {
    let highest = window.visits().max_by(|a, b| a.log_target.total_cmp(&b.log_target));
    visited.push(highest.expect("a window has visits").site()?);
    visited.append(&mut window.spaced_sites()?);
    visited.append(&mut weights.heaviest(window, 12)?);
    Ok(())
}
