//! Warm-up of the no-U-turn sampler: windows of growing length, each of which tunes the step size
//! and then refits the metric to all the chains, and last ones for the step size alone.

use super::dispersal::{Dispersal, MOST_SEARCHED_DIMENSIONS};
use super::kernel::{Adaptation, Kernel};
use super::metric::{MOST_DENSE, Metric, draws_for_dense};
use crate::Result;
use crate::mcmc::chain::{Tuned, Walker};
use crate::mcmc::driver::Driver;
use crate::mcmc::space::Space;
use crate::mcmc::step_size::{StepTuner, geometric_mean};
use crate::mcmc::window::Window;
use crate::memory::{collect, filled};
use crate::random::Seed;

/// The acceptance rate aimed at, and the one for a target on which trajectories nearly diverge.
const USUAL_TARGET: f64 = 0.8;
const CAUTIOUS_TARGET: f64 = 0.97;

/// Transitions per chain, unless the user says how many.
const MOST_STEPS: usize = 2000;

pub struct Settings {
    /// The acceptance rate to aim at, or `None` to choose it.
    pub target_accept: Option<f64>,
    pub max_depth: usize,
}

struct Warmup<'a> {
    driver: &'a Driver<'a>,
    space: &'a Space,
    walkers: Vec<Walker>,
    kernel: Kernel,
    steps: usize,
}

/// Runs `steps` transitions of each chain, or if `None` as many as the target needs.
pub fn warm_up(
    driver: &Driver,
    space: &Space,
    initial: &[f64],
    seed: Seed,
    steps: Option<usize>,
    Settings { target_accept: target, max_depth }: Settings,
) -> Result<Tuned<Kernel>> {
    let walkers = driver.start(space, initial, seed)?;
    let (d, chains) = (space.dimension(), walkers.len());
    // At first no parameter moves by much more than 1 in a step, however steep the start.
    let steepest =
        |i: usize| walkers.iter().fold(1.0, |most: f64, w| most.max(w.position.extra()[i].abs()));
    let scales = collect((0..d).map(|i| steepest(i).sqrt().recip()))?.into();
    let step_sizes = filled(0.5 / (d as f64).powf(0.25), chains)?;
    let kernel = Kernel { metric: Metric::diagonal(scales), step_sizes, max_depth, mixture: None };
    let mut warmup = Warmup { driver, space, walkers, kernel, steps: 0 };

    let most_steps = steps.unwrap_or(MOST_STEPS);
    let usual_last = (300 / chains).max(30);
    let last = steps.map_or(usual_last, |steps| usual_last.max(steps / 8).min(steps / 4));
    // The length of a window whose last three quarters have the draws for a dense metric.
    let dense_length =
        if d <= MOST_DENSE { (draws_for_dense(d).div_ceil(chains) + 2) * 4 / 3 } else { 0 };
    let (mut length, mut height, mut close_calls) = (8, f64::NEG_INFINITY, 0);
    for round in 0.. {
        let left = most_steps.saturating_sub(2 * last + warmup.steps);
        if left == 0 {
            break;
        }
        // Long trajectories are wasted on a metric that is about to change.
        warmup.kernel.max_depth = max_depth.min(4 + round / 2);
        let tuner = StepTuner::new(target.unwrap_or(USUAL_TARGET), 2.0);
        let window;
        (window, close_calls) = warmup.run(if 2 * length > left { left } else { length }, tuner)?;
        let old_scales = warmup.kernel.metric.scales()?;
        warmup.kernel.metric = warmup.kernel.metric.refit(driver.context, &window)?;
        let scales = warmup.kernel.metric.scales()?.into_iter().zip(old_scales);
        let change = scales.map(|(new, old)| (new / old).ln().abs()).fold(0.0, f64::max);
        let old_height = std::mem::replace(&mut height, lowest_mean_height(&window)?);
        let has_arrived = round > 4 && (height - old_height).abs() < 2.0 + (d as f64).sqrt();
        let has_settled = change < if length * chains >= enough_draws(d) { 0.4 } else { 0.03 };
        if steps.is_none() && has_arrived && has_settled {
            break;
        }
        length = (length + length / 3).max(if round >= 3 { dense_length } else { 0 });
    }
    warmup.kernel.max_depth = max_depth;
    if last > 0 {
        let scales = warmup.kernel.metric.scales()?;
        let disperse = || {
            Dispersal::new(driver, space, initial, &warmup.walkers, scales.view(), seed.child(0))
        };
        let (dispersal, mixture) =
            (d <= MOST_SEARCHED_DIMENSIONS).then(disperse).transpose()?.unzip();
        warmup.kernel.mixture = mixture.flatten();
        if let Some(dispersal) = &dispersal {
            warmup.walkers = dispersal.walkers(driver, space, seed.child(1))?;
        }
        let tuner = |target| StepTuner::new(target, 0.25 / (1.0 - target));
        close_calls += warmup.run(last, tuner(target.unwrap_or(USUAL_TARGET)))?.1;
        // Energy errors that come near a divergence are far commoner than divergences.
        let fallback = if close_calls > 1 { CAUTIOUS_TARGET } else { USUAL_TARGET };
        warmup.run(last, tuner(target.unwrap_or(fallback)))?;
        // A chain may have left its region since, by a way that it would seldom find back.
        if let Some(dispersal) = dispersal.filter(|dispersal| dispersal.has_several_regions) {
            warmup.walkers = dispersal.walkers(driver, space, seed.child(2))?;
        }
    }
    Ok(Tuned { kernel: warmup.kernel, walkers: warmup.walkers, steps: warmup.steps })
}

impl Warmup<'_> {
    /// Tunes the step sizes for a number of transitions. Returns them, and the close calls.
    fn run(&mut self, steps: usize, tuner: StepTuner) -> Result<(Window, usize)> {
        let rows = 3 * enough_draws(self.space.dimension()) / 2;
        let most_rows = rows.div_ceil(self.walkers.len()).max(8);
        let mut chains = self.kernel.chains(self.space, &mut self.walkers)?;
        // The first transitions only bring the step size near, and count for nothing else.
        let settling = steps / 4;
        for chain in &mut chains {
            chain.adaptation = Some(Adaptation { tuner, close_calls: 0 });
        }
        self.driver.skip(&mut chains, settling)?;
        chains.iter_mut().flat_map(|chain| &mut chain.adaptation).for_each(|a| a.close_calls = 0);
        let window = self.driver.observe(&mut chains, steps - settling, most_rows)?;
        let close_calls = chains.iter().flat_map(|c| &c.adaptation).map(|a| a.close_calls).sum();
        // Averaging removes each chain's noise, but one that is in a tight spot keeps its own.
        let typical = geometric_mean(chains.iter().map(|chain| chain.step_size));
        let pooled = |own: f64| if (own / typical).ln().abs() < 1.0 { typical } else { own };
        self.kernel.step_sizes = collect(chains.iter().map(|chain| pooled(chain.step_size)))?;
        self.steps += steps;
        Ok((window, close_calls))
    }
}

/// The draws on which a metric can be trusted, whatever the target.
fn enough_draws(d: usize) -> usize {
    if d <= MOST_DENSE { 200 + 3 * d } else { 200 }
}

/// The mean log-density of the chain that has the lowest.
fn lowest_mean_height(window: &Window) -> Result<f64> {
    let heights = collect(window.visits().map(|visit| visit.log_target))?;
    let sums = heights.chunks(window.per_chain).map(|chain| chain.iter().sum::<f64>());
    Ok(sums.fold(f64::INFINITY, f64::min) / window.per_chain as f64)
}
