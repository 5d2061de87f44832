//! The decomposition method, in one precision.
//!
//! Each round optimises a working set of violators, and then updates every residual from the
//! multipliers that moved. *Shrinking* sets aside the points that are settled at a bound while the
//! rest are worked on, recursively; they then catch up on the net change in one product.

use super::budget::Budget;
use super::few_points;
use super::selection::{Selector, Side};
use super::settings::{Progress, Settings, Status};
use super::subproblem::optimise;
use super::tolerance::Scale;
use super::variables::{Slopes, Variables, pick, positions_where};
use super::working_set::WorkingSet;
use crate::kernels::{Gram, add_product, padded, roundoff};
use crate::memory::{collect, filled, with_capacity};
use crate::simd::Real;
use crate::{Context, Result, ensure};

const LEAST_SIZE: usize = 512;

/// A round narrows its working set's gap to this share of the whole gap: a part is not worth solving
/// well, for the rest will move it again.
const PART_SHARE: f64 = 0.25;
const WHOLE_SHARE: f64 = 0.125;

/// So few points are never set aside, and in single precision one round solves them.
const SMALL_SIZE: usize = 128;

/// The share of the points that must be settled before they are set aside.
const LEAST_SETTLED: f64 = 0.3;

/// Points that were set aside are looked at again once the gap has fallen by this factor.
const SHRUNK_GAIN: f64 = 64.0;

/// The most rounds, and steps per variable, between two checks that the work is getting anywhere.
const ROUNDS_PER_REVIEW: usize = 32;
const STEPS_PER_REVIEW: u64 = 64;

/// Reading one kernel value in the course of a working set's steps takes about this long.
const READ_NANOS: f64 = 0.1;

pub(super) struct Decomposition<'a, T> {
    context: &'a Context<'a>,
    gram: &'a dyn Gram<T>,
    settings: &'a Settings,
    scale: Scale,
    /// The gap that counts as optimal.
    tolerance: f64,
    progress: &'a mut Progress,
    set: WorkingSet<'a, T>,
    selector: Selector,
    /// It grows where small working sets make slow progress.
    least_size: usize,
    /// The share of a working set whose rows are expected to be needed.
    open_share: f64,
    /// The share of the whole problem whose rows must fit at once, since settled ones can make room.
    whole_share: f64,
    /// The sum of squares of each move times its point's rounding error.
    squared_noise: f64,
    /// Why the method had to stop short, if it had to.
    pub halt: Option<Status>,
}

/// What one set of points has achieved so far.
struct History {
    rounds: usize,
    best_gap: f64,
    /// At the last review.
    reviewed_objective: f64,
    reviewed_gap: f64,
    reviewed_steps: u64,
    /// The gap when it last halved, and the places in working sets used since.
    halved_gap: f64,
    places_used: usize,
    /// The work of the steps, if the working set has held the whole problem.
    whole_work: Option<f64>,
}

impl<'a, T: Real> Decomposition<'a, T> {
    pub fn new(
        context: &'a Context<'a>,
        gram: &'a dyn Gram<T>,
        settings: &'a Settings,
        scale: Scale,
        storage: &'a mut [T],
        progress: &'a mut Progress,
    ) -> Self {
        Self {
            context,
            gram,
            settings,
            scale,
            tolerance: 0.0,
            progress,
            set: WorkingSet::new(gram, storage),
            selector: Selector::default(),
            least_size: 0,
            open_share: 0.5,
            whole_share: 0.25,
            squared_noise: 0.0,
            halt: None,
        }
    }

    /// About the largest error that rounding has put into any residual.
    pub fn noise(&self) -> f64 {
        self.squared_noise.sqrt()
    }

    /// The gap to aim for. Small noise is allowed for; large noise is not worth going below.
    fn target(&self) -> f64 {
        let (tol, noise) = (self.tolerance, self.noise());
        (tol - 2.0 * noise).max(0.75 * tol).max(noise / 2.0)
    }

    /// Moves the multipliers to `start`, if there is one, and optimises from there.
    pub fn run(&mut self, variables: &mut Variables, start: Option<&[f64]>) -> Result<()> {
        if let Some(start) = start {
            let all = collect(0..variables.len() as u32)?;
            let (moved, falls) = assign(variables, &all, start)?;
            self.note_noise(&moved, &falls)?;
            self.update_others(variables, &[], (&moved, &falls))?;
            // Multipliers that do not cancel carry the relative error of their whole sum.
            let sums =
                variables.targets.iter().zip(&variables.residuals).map(|(t, r)| (t - r).abs());
            self.squared_noise += (sums.fold(0.0, f64::max) * 8.0 * roundoff::<T>()).powi(2);
        }
        let (tol, scale) = (self.settings.tol, self.scale);
        self.tolerance = tol * scale.unit(variables, tol)?;
        loop {
            // Double precision is for hard problems, on which these steps would crawl.
            let is_tiny = variables.len() <= few_points::MOST_POINTS;
            if is_tiny && size_of::<T>() == 4 && !matches!(variables.budget, Budget::AtMost { .. })
            {
                self.step_directly(variables)?;
            }
            self.reduce_gap(variables, 0.0)?;
            // The function's own scale is known only once there is a function.
            let tolerance = tol * scale.unit(variables, tol)?;
            if tolerance >= self.tolerance || self.halt.is_some() {
                return Ok(());
            }
            self.tolerance = 0.9 * tolerance;
        }
    }

    fn steps_left(&self) -> u64 {
        self.settings.max_steps.map_or(u64::MAX, |most| most - self.progress.steps)
    }

    /// It aims below the target, which the noise of its steps will lower.
    fn step_directly(&mut self, variables: &mut Variables) -> Result<()> {
        // A ν-classifier's margin, which is its unit, has yet to settle.
        let share = if variables.budget == Budget::Exact { 0.1 } else { 0.5 };
        let (target, steps_left) = (share * self.target(), self.steps_left());
        let (steps, falls) =
            few_points::optimise(self.context, self.gram, variables, target, steps_left)?;
        self.progress.steps += steps;
        self.halt = self.progress.limit(self.settings, variables);
        self.note_noise(&variables.points, &falls)
    }

    /// Narrows the gap to the target, or to `floor` if that is larger.
    fn reduce_gap(&mut self, variables: &mut Variables, floor: f64) -> Result<()> {
        let (mut slopes, mut chosen) = (Slopes::default(), Vec::new());
        let mut history = History {
            rounds: 0,
            best_gap: f64::INFINITY,
            reviewed_objective: f64::NEG_INFINITY,
            reviewed_gap: f64::INFINITY,
            reviewed_steps: self.progress.steps,
            halved_gap: f64::INFINITY,
            places_used: 0,
            whole_work: None,
        };
        loop {
            self.context.check()?;
            variables.update_slopes(&mut slopes)?;
            if variables.budget == Budget::Exact {
                self.tolerance = self.settings.tol * self.scale.margin(&slopes);
            }
            let (gap, target) = (slopes.gap(), self.target().max(floor));
            if gap <= target || self.halt.is_some() {
                return Ok(());
            }
            self.review(variables, gap, &mut history);
            if let Some(unsettled) = self.worth_shrinking_to(&slopes, history.whole_work)? {
                self.shrink(variables, &unsettled, floor.max(gap / SHRUNK_GAIN))?;
                history.whole_work = None;
                continue;
            }
            let level = self.choose_working_set(variables, &slopes, &mut chosen)?;
            let is_whole = chosen.len() == variables.len();
            let share = match is_whole {
                true if chosen.len() <= SMALL_SIZE && size_of::<T>() == 4 => 0.0,
                true => WHOLE_SHARE,
                false => PART_SHARE,
            };
            // A part is solved below the target, or the rounds would creep up on it.
            let least = if is_whole { 0.95 * target } else { 0.5 * target };
            self.set.load(variables, &chosen, level, slopes.epsilon)?;
            let work = self.round(variables, &chosen, gap, least.max(share * gap))?;
            history.places_used += chosen.len();
            history.whole_work = is_whole.then(|| history.whole_work.unwrap_or(0.0) + work);
        }
    }

    /// Optimises the working set to `target`, and updates every residual. Returns the work of its steps.
    fn round(
        &mut self,
        variables: &mut Variables,
        chosen: &[u32],
        gap: f64,
        target: f64,
    ) -> Result<f64> {
        let steps_left = self.steps_left();
        let finest = if chosen.len() == variables.len() { 0.5 * self.target() } else { target };
        let effort = optimise(self.context, &mut self.set, target, finest, steps_left)?;
        let (moved, falls) = assign(variables, chosen, &self.set.beta)?;
        variables.budget = self.set.budget;
        self.note_noise(&moved, &falls)?;
        if self.gram.has_product() && size_of::<T>() == 8 {
            // It is quick, and more exact than the working set's running slopes.
            self.update_others(variables, &[], (&moved, &falls))?;
        } else {
            for (&position, change) in chosen.iter().zip(self.set.slope_changes()) {
                variables.residuals[position as usize] += change;
            }
            self.squared_noise += (gap * roundoff::<T>()).powi(2) * effort.steps as f64;
            self.update_others(variables, chosen, (&moved, &falls))?;
        }
        if self.set.rows.room() == 0 {
            let share = self.set.rows.kept().len() as f64 / chosen.len() as f64;
            self.open_share = (1.5 * share).clamp(self.open_share, 1.0);
            self.whole_share = self.open_share;
        }
        self.progress.steps += effort.steps;
        self.progress.work += effort.work + (variables.len() * 64) as f64;
        self.halt = self.progress.limit(self.settings, variables).or(self.halt);
        self.halt = self.halt.or(moved.is_empty().then_some(Status::Rounding));
        Ok(effort.work)
    }

    fn note_noise(&mut self, moved: &[u32], falls: &[f64]) -> Result<()> {
        for (&point, fall) in moved.iter().zip(falls) {
            self.squared_noise += (fall * self.gram.rounding(point)).powi(2);
        }
        ensure!(
            self.squared_noise.is_finite(),
            "the solution overflows: lower C, or rescale the data"
        );
        Ok(())
    }

    /// Updates the residuals, but for those at the positions `done`, from how far points fell.
    fn update_others(
        &self,
        variables: &mut Variables,
        done: &[u32],
        falls: (&[u32], &[f64]),
    ) -> Result<()> {
        if done.len() == variables.len() {
            return Ok(());
        }
        let mut is_due = filled(true, variables.len())?;
        done.iter().for_each(|&position| is_due[position as usize] = false);
        let due = positions_where(variables.len(), |i| is_due[i])?;
        let mut residuals = pick(&variables.residuals, &due)?;
        add_product(
            self.context,
            self.gram,
            &pick(&variables.points, &due)?,
            falls,
            &mut residuals,
        )?;
        for (&position, residual) in due.iter().zip(residuals) {
            variables.residuals[position as usize] = residual;
        }
        Ok(())
    }

    /// The points that may still move, if enough of the others can be set aside.
    fn worth_shrinking_to(
        &self,
        slopes: &Slopes,
        whole_work: Option<f64>,
    ) -> Result<Option<Vec<u32>>> {
        let len = slopes.rising.len();
        // Rows of the whole problem would be lost, so wait until settled points have cost much more.
        let rows = (self.set.rows.kept().len() * len) as f64 * self.gram.nanos_per_value();
        let least_share = whole_work.map_or(0.0, |work| 4.0 * rows / (work * READ_NANOS));
        if !self.settings.shrinking || len <= SMALL_SIZE || least_share > 1.0 {
            return Ok(None);
        }
        let unsettled = positions_where(len, |i| slopes.slack(i) <= 0.0)?;
        let settled = 1.0 - unsettled.len() as f64 / len as f64;
        Ok((settled >= least_share.max(LEAST_SETTLED)).then_some(unsettled))
    }

    fn shrink(&mut self, variables: &mut Variables, unsettled: &[u32], floor: f64) -> Result<()> {
        let mut part = variables.subset(unsettled)?;
        self.reduce_gap(&mut part, floor)?;
        let (moved, falls) = assign(variables, unsettled, &part.beta)?;
        variables.budget = part.budget;
        for (&position, &residual) in unsettled.iter().zip(&part.residuals) {
            variables.residuals[position as usize] = residual;
        }
        self.update_others(variables, unsettled, (&moved, &falls))
    }

    /// A step runs on one thread and costs in proportion to the working set. So the dearer the kernel
    /// values that a larger working set saves, the larger it is.
    fn working_set_size(&self, len: usize) -> usize {
        let nanos = self.gram.nanos_per_value() * if self.gram.has_product() { 0.1 } else { 1.0 };
        let usual = ((len.min(16_000) as f64 * nanos * 0.3) as usize).max(LEAST_SIZE);
        let size = usual.max(self.least_size);
        // A working set of the whole problem keeps its rows from round to round, which repays a larger one.
        let capacity = self.set.rows.capacity() as f64;
        let fits = (len * padded::<T>(len)) as f64 * self.whole_share <= capacity;
        if fits && len <= (3 * usual).max(size + size / 4) {
            return len;
        }
        size.min((capacity / self.open_share).sqrt() as usize / 16 * 16)
    }

    /// Replaces `chosen` by the next working set, in increasing order: free multipliers of the last one,
    /// in up to half of the places, and as many that want to rise as to fall. Returns the level
    /// that violations were measured from.
    fn choose_working_set(
        &mut self,
        variables: &Variables,
        slopes: &Slopes,
        chosen: &mut Vec<u32>,
    ) -> Result<f64> {
        let (len, size) = (variables.len(), self.working_set_size(variables.len()));
        if size >= len {
            *chosen = collect(0..len as u32)?;
            return Ok(slopes.level());
        }
        chosen.retain(|&position| variables.is_free(position as usize));
        let (free, places) = (std::mem::take(chosen), size / 2);
        let kept = free.len().min(places);
        *chosen = collect((0..kept).map(|place| free[place * free.len() / kept]))?;
        let level = mean_level(slopes, &free);
        if variables.budget.is_spent() {
            let mut own = Slopes::default();
            for (sign, size) in [(1.0, (size + kept) / 2), (-1.0, size)] {
                variables.update_slopes_of_side(sign, slopes.epsilon, &mut own)?;
                self.add_violators(&own, mean_level(&own, &free), slopes.gap(), size, chosen)?;
            }
        } else {
            self.add_violators(slopes, level, slopes.gap(), size, chosen)?;
        }
        chosen.sort_unstable();
        Ok(level)
    }

    /// Fills `chosen` up to `size`, with as many that want to rise as to fall.
    fn add_violators(
        &mut self,
        slopes: &Slopes,
        level: f64,
        gap: f64,
        size: usize,
        chosen: &mut Vec<u32>,
    ) -> Result<()> {
        let side = |sign: f64| Side { level, scale: sign / gap };
        let wanted = (size - chosen.len()) / 2;
        self.selector.add_sample((&slopes.rising, slopes.top), side(1.0), wanted, chosen)?;
        let wanted = size - chosen.len();
        self.selector.add_sample((&slopes.falling, slopes.bottom), side(-1.0), wanted, chosen)
    }

    /// Enlarges the working sets if the gap is slow to fall, and halts if nothing improves at all.
    fn review(&mut self, variables: &Variables, gap: f64, history: &mut History) {
        history.best_gap = history.best_gap.min(gap);
        if gap <= history.halved_gap / 2.0 {
            (history.halved_gap, history.places_used) = (gap, 0);
        }
        if history.places_used > 2 * variables.len() {
            history.places_used = 0;
            let size = self.working_set_size(variables.len());
            if (0..variables.len()).filter(|&i| variables.is_free(i)).count() > size / 4 {
                self.least_size = self.least_size.max(2 * size);
            }
        }
        history.rounds += 1;
        let steps = self.progress.steps - history.reviewed_steps;
        if history.rounds >= ROUNDS_PER_REVIEW || steps >= STEPS_PER_REVIEW * variables.len() as u64
        {
            (history.rounds, history.reviewed_steps) = (0, self.progress.steps);
            let (objective, before) = (variables.objective(), history.reviewed_objective);
            let gains = objective > before + variables.objective_noise(self.noise());
            if !gains && history.best_gap >= 0.9 * history.reviewed_gap {
                self.halt = Some(Status::Rounding);
            }
            (history.reviewed_objective, history.reviewed_gap) =
                (objective.max(before), history.best_gap);
        }
    }
}

/// The mean slope of those `free` multipliers that have one, or else the middle of the extremes.
fn mean_level(slopes: &Slopes, free: &[u32]) -> f64 {
    let own = free.iter().map(|&i| slopes.rising[i as usize]).filter(|slope| slope.is_finite());
    let (sum, count) = own.fold((0.0, 0.0), |(sum, count), slope| (sum + slope, count + 1.0));
    if count > 0.0 { sum / count } else { slopes.level() }
}

/// Sets the multipliers at `positions`. Returns the points that moved, and how far each fell.
fn assign(
    variables: &mut Variables,
    positions: &[u32],
    beta: &[f64],
) -> Result<(Vec<u32>, Vec<f64>)> {
    let changed =
        positions_where(beta.len(), |i| variables.beta[positions[i] as usize] != beta[i])?;
    let (mut moved, mut falls) = (with_capacity(changed.len())?, with_capacity(changed.len())?);
    for i in changed {
        let (position, new) = (positions[i as usize] as usize, beta[i as usize]);
        moved.push(variables.points[position]);
        falls.push(std::mem::replace(&mut variables.beta[position], new) - new);
    }
    Ok((moved, falls))
}
