//! The loop that runs chains against a density, and keeps their draws.
//!
//! A chain's path depends only on its own generator, so neither threads nor the cuts between rounds
//! change any draw.

use std::cell::Cell;
use std::ops::Range;
use std::time::Instant;

use super::chain::{Chain, Position, Step, Walker, check_log_density, show};
use super::space::{Space, all_finite};
use super::window::Window;
use crate::density::{Density, evaluate_all};
use crate::memory::{Buffer, collect, filled, with_capacity, zeros_array};
use crate::random::{Generator, Seed};
use crate::{Context, Result, ensure};

/// The draws of about this many nanoseconds are what an interruption loses.
const ROUND_NANOS: f64 = 25e6;

/// The kept draws, chain by chain.
pub struct Draws<'a> {
    pub points: &'a mut [f64],
    pub log_densities: &'a mut [f64],
    /// Empty unless the sampler can diverge.
    pub diverging: &'a mut [bool],
    /// How many each chain has so far.
    pub made: usize,
}

pub struct Driver<'a> {
    pub(super) context: &'a Context<'a>,
    pub(super) density: &'a dyn Density,
    chains: usize,
    /// The length of a gradient: 0 if the density has none.
    gradient_len: usize,
    /// What one transition of one chain has lately cost. It steers the scheduling, never a result.
    transition_nanos: Cell<f64>,
}

impl<'a> Driver<'a> {
    pub fn new(
        context: &'a Context<'a>,
        density: &'a dyn Density,
        chains: usize,
        has_gradient: bool,
    ) -> Self {
        let gradient_len = if has_gradient { density.dimension() } else { 0 };
        Self { context, density, chains, gradient_len, transition_nanos: Cell::new(ROUND_NANOS) }
    }

    /// The same chains on another density, which has no gradient.
    pub(super) fn with_density<'b>(&'b self, density: &'b dyn Density) -> Driver<'b> {
        Driver::new(self.context, density, self.chains, false)
    }

    /// Walkers at each of these free forms in turn.
    pub(super) fn start_at_each<'s>(
        &self,
        space: &Space,
        frees: impl Iterator<Item = &'s [f64]> + Clone,
        seed: Seed,
    ) -> Result<Vec<Walker>> {
        let mut initial = filled(0.0, self.chains * space.dimension())?;
        for (point, free) in initial.chunks_mut(space.dimension()).zip(frees.cycle()) {
            space.constrain(free, point);
        }
        self.start_at(space, &initial, "warm-up's point", seed)
    }

    /// The log-density at one point per chain, and its gradients if it has them.
    pub fn evaluate(&self, points: &[f64]) -> Result<(Vec<f64>, Vec<f64>)> {
        let fits = points.len() == self.chains * self.density.dimension();
        ensure!(fits, "there must be one point per chain");
        let mut values = filled(0.0, self.chains)?;
        let mut gradients = filled(0.0, self.chains * self.gradient_len)?;
        self.density.evaluate(points, &mut values, &mut gradients)?;
        Ok((values, gradients))
    }

    /// A walker at each row of `initial`, where the density must be positive.
    pub(super) fn start(&self, space: &Space, initial: &[f64], seed: Seed) -> Result<Vec<Walker>> {
        self.start_at(space, initial, "initial =", seed)
    }

    /// `name` introduces a point in a message.
    fn start_at(
        &self,
        space: &Space,
        initial: &[f64],
        name: &str,
        seed: Seed,
    ) -> Result<Vec<Walker>> {
        let (chains, dimension) = (self.chains, space.dimension());
        ensure!(chains > 0 && initial.len() == chains * dimension, "initial has the wrong shape");
        let mut walkers = with_capacity(chains)?;
        for (chain, point) in initial.chunks(dimension).enumerate() {
            let mut position = Position::new(dimension)?;
            let parts = position.parts_mut();
            space.release(point, parts.free);
            *parts.log_jacobian = space.constrain(parts.free, parts.point);
            ensure!(
                parts.log_jacobian.is_finite(),
                "initial must be strictly inside the bounds, got {}",
                show(point)
            );
            parts.point.copy_from_slice(point);
            walkers.push(Walker::new(position, Generator::new(seed, chain as u64)));
        }
        let (values, gradients) = self.evaluate(initial)?;
        for (chain, (walker, value)) in walkers.iter_mut().zip(values).enumerate() {
            let parts = walker.position.parts_mut();
            check_log_density(value, parts.point)?;
            ensure!(
                value.is_finite(),
                "the log-density is -inf at {name} {}: start where the density is positive",
                show(parts.point)
            );
            *parts.log_density = value;
            if self.gradient_len > 0 {
                parts.extra.copy_from_slice(&gradients[chain * dimension..][..dimension]);
                ensure!(
                    all_finite(parts.extra),
                    "the gradient at {name} {} has a NaN or an infinity: {}",
                    show(parts.point),
                    show(parts.extra)
                );
                space.pull_back(parts.point, parts.extra);
            }
        }
        Ok(walkers)
    }

    /// The density at any number of points. A batched function still gets one row per chain.
    pub(super) fn probe(&self, points: &[f64]) -> Result<Vec<f64>> {
        let dimension = self.density.dimension();
        let mut values = filled(0.0, points.len() / dimension)?;
        if values.is_empty() {
            return Ok(values);
        }
        if !self.density.is_batched() {
            evaluate_all(self.context, self.density, points, &mut values)?;
            return Ok(values);
        }
        let (batch_len, mut results) = (self.chains * dimension, filled(0.0, self.chains)?);
        for (points, values) in points.chunks(batch_len).zip(values.chunks_mut(self.chains)) {
            let batch = collect(points.iter().copied().cycle().take(batch_len))?;
            self.density.evaluate(&batch, &mut results, &mut [])?;
            values.copy_from_slice(&results[..values.len()]);
        }
        Ok(values)
    }

    /// The log-density of each of these free forms.
    pub(super) fn log_targets(&self, space: &Space, frees: &[f64]) -> Result<Vec<f64>> {
        let d = space.dimension();
        let (mut points, mut logs) = (filled(0.0, frees.len())?, filled(0.0, frees.len() / d)?);
        let mut inside = 0;
        for (free, log) in frees.chunks(d).zip(&mut logs) {
            *log = space.constrain(free, &mut points[inside * d..][..d]);
            inside += usize::from(log.is_finite());
        }
        self.add_log_densities(&points[..inside * d], logs)
    }

    /// Adds the density at each of `points`, in turn, to those of `logs` that are finite.
    pub(super) fn add_log_densities(&self, points: &[f64], mut logs: Vec<f64>) -> Result<Vec<f64>> {
        let inside = logs.iter_mut().filter(|log| log.is_finite());
        inside.zip(self.probe(points)?).for_each(|(log, value)| *log += value);
        Ok(logs)
    }

    /// Makes `steps` transitions and keeps nothing.
    pub(super) fn skip<C: Chain>(&self, chains: &mut [C], steps: usize) -> Result<()> {
        let runs = chains.iter_mut().map(|chain| Run::new(chain, steps, 1, Trace::default()));
        self.advance(&mut collect(runs)?)
    }

    /// Makes `steps` transitions, and keeps at most `most` evenly spaced positions of each chain.
    pub(super) fn observe<C: Chain>(
        &self,
        chains: &mut [C],
        steps: usize,
        most: usize,
    ) -> Result<Window> {
        let (dimension, thin) = (self.density.dimension(), steps.div_ceil(most));
        let (part, kept) = (Position::learning_part(dimension), steps / thin);
        let mut rows = zeros_array((chains.len() * kept, part.len()))?;
        let of_chains = rows.as_slice_mut().expect("C order").chunks_mut(kept * part.len());
        let runs = chains.iter_mut().zip(of_chains).map(|(chain, rows)| {
            Run::new(chain, steps, thin, Trace { part: part.clone(), rows, ..Trace::default() })
        });
        self.advance(&mut collect(runs)?)?;
        Ok(Window::new(rows, dimension, kept))
    }

    /// Fills `draws`, keeping every `thin`th position. After an error, the walkers stand where they
    /// stood at the last of the draws made.
    pub fn sample<C: Chain>(&self, chains: &mut [C], thin: usize, draws: &mut Draws) -> Result<()> {
        let (dimension, wanted) =
            (self.density.dimension(), draws.log_densities.len() / self.chains);
        let row_len = Position::row_len(dimension);
        let (mut saved_rows, mut round) = (Buffer::zeros_2d(self.chains, row_len)?, 1);
        while draws.made < wanted {
            let kept = draws.made..wanted.min(draws.made + round);
            let mut saved = with_capacity(chains.len())?;
            let mut runs = with_capacity(chains.len())?;
            let mut diverging = draws.diverging.chunks_mut(wanted);
            let outputs = draws.points.chunks_mut(wanted * dimension);
            let outputs = outputs.zip(draws.log_densities.chunks_mut(wanted));
            for ((chain, row), (points, log_densities)) in
                chains.iter_mut().zip(saved_rows.chunks_mut(row_len)).zip(outputs)
            {
                chain.mark()?;
                let walker = chain.walker();
                row.copy_from_slice(walker.position.row());
                saved.push((&*row, walker.generator.clone(), walker.accepted));
                let trace = Trace {
                    part: 0..dimension,
                    rows: &mut points[kept.start * dimension..kept.end * dimension],
                    log_densities: &mut log_densities[kept.clone()],
                    diverging: diverging.next().map_or(&mut [], |flags| &mut flags[kept.clone()]),
                };
                runs.push(Run::new(chain, kept.len().saturating_mul(thin), thin, trace));
            }
            let started = Instant::now();
            if let Err(error) = self.advance(&mut runs) {
                for (run, (row, generator, accepted)) in runs.iter_mut().zip(saved) {
                    let walker = run.chain.walker();
                    walker.position.set_row(row);
                    (walker.generator, walker.accepted) = (generator, accepted);
                }
                return Err(error);
            }
            let growth = (ROUND_NANOS / started.elapsed().as_nanos() as f64).min(32.0);
            round = ((round as f64 * growth) as usize).clamp(1, wanted);
            draws.made = kept.end;
            self.context.report_progress(draws.made as f64 / wanted as f64);
        }
        Ok(())
    }

    fn advance<C: Chain>(&self, runs: &mut [Run<C>]) -> Result<()> {
        let Some(first) = runs.first().filter(|run| run.steps_left > 0) else { return Ok(()) };
        let transitions = first.steps_left as f64 * runs.len() as f64;
        let in_parallel = self.density.is_parallel() && !first.chain.calls_back();
        let (context, density, gradient_len) = (self.context, self.density, self.gradient_len);
        let (started, nanos) = (Instant::now(), self.transition_nanos.get());
        for run in runs.iter_mut() {
            run.check_mask = if nanos < 1e5 { 63 } else { 0 };
        }
        let mut threads = 1;
        if in_parallel {
            threads = context.threads().min(runs.len());
            context.for_each(runs.iter_mut(), (nanos * transitions) as usize, |run| {
                let (mut value, mut gradient) = ([0.0], Buffer::zeros(gradient_len)?);
                let mut waiting = run.begin(context)?;
                while waiting {
                    density.evaluate(run.chain.request(), &mut value, &mut gradient)?;
                    waiting = run.resume(context, value[0], &gradient)?;
                }
                Ok(())
            })?;
        } else {
            self.advance_together(runs)?;
        }
        let nanos = started.elapsed().as_nanos() as f64 * threads as f64;
        self.transition_nanos.set(nanos / transitions);
        Ok(())
    }

    /// Each call of the density serves one request of every chain that has one.
    fn advance_together<C: Chain>(&self, runs: &mut [Run<C>]) -> Result<()> {
        let (dimension, gradient_len) = (self.density.dimension(), self.gradient_len);
        let mut waiting = with_capacity(runs.len())?;
        for run in runs.iter_mut() {
            waiting.push(run.begin(self.context)?);
        }
        let mut points = filled(0.0, runs.len() * dimension)?;
        let mut values = filled(0.0, runs.len())?;
        let mut gradients = filled(0.0, runs.len() * gradient_len)?;
        let is_batched = self.density.is_batched();
        while waiting.contains(&true) {
            let mut count = 0;
            for (run, &waiting) in runs.iter_mut().zip(&waiting) {
                if waiting || is_batched {
                    // A batch has a row for each chain, so one that has finished repeats its point.
                    let chain = &mut run.chain;
                    let point =
                        if waiting { chain.request() } else { chain.walker().position.point() };
                    points[count * dimension..][..dimension].copy_from_slice(point);
                    count += 1;
                }
            }
            let (points, values) = (&points[..count * dimension], &mut values[..count]);
            self.density.evaluate(points, values, &mut gradients[..count * gradient_len])?;
            let mut row = 0;
            for (run, waiting) in runs.iter_mut().zip(&mut waiting) {
                let has_row = *waiting || is_batched;
                if *waiting {
                    let gradient = &gradients[row * gradient_len..][..gradient_len];
                    *waiting = run.resume(self.context, values[row], gradient)?;
                }
                row += usize::from(has_row);
            }
        }
        Ok(())
    }
}

/// Where one chain's positions go. Any of the outputs may be empty.
#[derive(Default)]
struct Trace<'a> {
    /// The part of a position's row that `rows` keeps.
    part: Range<usize>,
    rows: &'a mut [f64],
    log_densities: &'a mut [f64],
    diverging: &'a mut [bool],
}

/// A number of transitions of one chain.
#[repr(align(128))]
struct Run<'a, C> {
    chain: &'a mut C,
    trace: Trace<'a>,
    steps_left: usize,
    thin: usize,
    since_kept: usize,
    kept: usize,
    ticks: usize,
    /// Ctrl-C is looked for whenever `ticks` has none of these bits.
    check_mask: usize,
}

impl<'a, C: Chain> Run<'a, C> {
    fn new(chain: &'a mut C, steps_left: usize, thin: usize, trace: Trace<'a>) -> Self {
        Self { chain, trace, steps_left, thin, since_kept: 0, kept: 0, ticks: 0, check_mask: 0 }
    }

    /// Runs to the first request. False if the run ends without one.
    fn begin(&mut self, context: &Context) -> Result<bool> {
        let step = self.chain.begin()?;
        self.go_on(context, step)
    }

    /// Answers a request and runs to the next. False if the run ends first.
    #[inline]
    fn resume(&mut self, context: &Context, log_density: f64, gradient: &[f64]) -> Result<bool> {
        let step = self.chain.resume(log_density, gradient)?;
        self.go_on(context, step)
    }

    #[inline]
    fn go_on(&mut self, context: &Context, mut step: Step) -> Result<bool> {
        loop {
            self.ticks += 1;
            if self.ticks & self.check_mask == 0 {
                context.check()?;
            }
            if step == Step::Evaluate {
                return Ok(true);
            }
            self.since_kept += 1;
            if self.since_kept == self.thin {
                self.keep();
            }
            self.steps_left -= 1;
            if self.steps_left == 0 {
                return Ok(false);
            }
            step = self.chain.begin()?;
        }
    }

    #[inline]
    fn keep(&mut self) {
        let (walker, trace, index) = (self.chain.walker(), &mut self.trace, self.kept);
        let part = &walker.position.row()[trace.part.clone()];
        trace.rows[index * part.len()..][..part.len()].copy_from_slice(part);
        if let Some(log_density) = trace.log_densities.get_mut(index) {
            *log_density = walker.position.log_density();
        }
        let diverged = std::mem::take(&mut walker.diverged);
        if let Some(flag) = trace.diverging.get_mut(index) {
            *flag = diverged;
        }
        (self.kept, self.since_kept) = (index + 1, 0);
    }
}
