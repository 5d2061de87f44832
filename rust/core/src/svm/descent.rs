//! Optimisation in one precision, a block at a time.
//!
//! Each round optimises a block of the worst violators, and then updates every residual from the
//! multipliers that moved. Points that are settled at a bound are set aside while the rest are
//! worked on, recursively, and then catch up on the net change in one product.

use super::block::Block;
use super::solver::{Progress, Settings, Status};
use super::variables::{Slopes, Variables, pick, positions_where};
use crate::kernels::{Gram, RowCache, add_product};
use crate::numeric::Real;
use crate::{Context, Result, ensure};

/// A block of this size has its Gram matrix in the L2 cache, nearly.
const USUAL_BLOCK: usize = 512;

/// Rounds between two checks that the work is getting anywhere.
const ROUNDS_PER_REVIEW: usize = 64;

pub(super) struct Descent<'a, T> {
    context: &'a Context<'a>,
    gram: &'a dyn Gram<T>,
    settings: &'a Settings,
    progress: &'a mut Progress,
    cache: RowCache<'a, T>,
    block: Block<T>,
    /// It grows where small blocks make slow progress.
    least_block: usize,
    /// The sum of squares of each move times its point's rounding error.
    squared_noise: f64,
    /// Why the descent had to stop short, if it had to.
    pub halt: Option<Status>,
}

/// What one set of points has achieved so far.
struct History {
    rounds: usize,
    best_gap: f64,
    /// The objective and the best gap at the last review.
    reviewed: (f64, f64),
    /// The gap when it last halved, and the places in blocks used since.
    halved: (f64, usize),
}

impl<'a, T: Real> Descent<'a, T> {
    pub fn new(
        context: &'a Context<'a>,
        gram: &'a dyn Gram<T>,
        settings: &'a Settings,
        (n_variables, progress): (usize, &'a mut Progress),
    ) -> Result<Self> {
        let for_rows = settings.cache_bytes.saturating_sub(USUAL_BLOCK.pow(2) * size_of::<T>());
        Ok(Self {
            context,
            gram,
            settings,
            progress,
            cache: RowCache::new(gram, n_variables, for_rows)?,
            block: Block::default(),
            least_block: 0,
            squared_noise: 0.0,
            halt: None,
        })
    }

    /// About the largest error that rounding has put into any residual.
    pub fn noise(&self) -> f64 {
        self.squared_noise.sqrt()
    }

    /// The gap to aim for. Small noise is allowed for; large noise is not worth going below.
    fn target(&self) -> f64 {
        let (tol, noise) = (self.settings.tol, self.noise());
        (tol - 2.0 * noise).max(0.75 * tol).max(noise / 2.0)
    }

    /// Moves the multipliers to `start`, if there is one, and optimises from there.
    pub fn run(&mut self, variables: &mut Variables, start: Option<&[f64]>) -> Result<()> {
        self.cache.reset(&variables.points);
        if let Some(start) = start {
            let all: Vec<u32> = (0..variables.len() as u32).collect();
            self.apply(variables, &all, start)?;
            // Multipliers that do not cancel carry the relative error of their whole sum.
            let sums =
                variables.targets.iter().zip(&variables.residuals).map(|(t, r)| (t - r).abs());
            self.squared_noise += (sums.fold(0.0, f64::max) * 4.0 * T::epsilon().as_f64()).powi(2);
        }
        self.descend(variables, 0.0)
    }

    /// Narrows the gap to the target, or to `floor` if that is larger.
    fn descend(&mut self, variables: &mut Variables, floor: f64) -> Result<()> {
        let (mut slopes, mut chosen) = (Slopes::default(), Vec::new());
        let mut history = History {
            rounds: 0,
            best_gap: f64::INFINITY,
            reviewed: (f64::NEG_INFINITY, f64::INFINITY),
            halved: (f64::INFINITY, 0),
        };
        loop {
            variables.update_slopes(&mut slopes);
            let (gap, target) = (slopes.gap(), self.target().max(floor));
            if gap <= target || self.halt.is_some() {
                return Ok(());
            }
            self.review(variables, gap, &mut history)?;
            if let Some(unsettled) = self.worth_narrowing_to(&slopes) {
                self.narrow(variables, &unsettled, floor.max(gap / 16.0))?;
                continue;
            }
            let size = self.block_size(variables.len());
            choose_block(variables, &slopes, size, &mut chosen);
            history.halved.1 += chosen.len();
            self.block.load(self.context, &self.cache, (variables, &chosen), slopes.level())?;
            // A part is not worth solving well, for the rest will move it again.
            let share = if size >= variables.len() { 64.0 * T::epsilon().as_f64() } else { 0.25 };
            let steps_left =
                self.settings.max_steps.map_or(u64::MAX, |most| most - self.progress.steps);
            let effort =
                self.block.optimise(self.context, (0.9 * target).max(share * gap), steps_left)?;
            self.progress.steps += effort.steps;
            self.progress.work += effort.work;
            let beta = std::mem::take(&mut self.block.beta);
            let moved = self.apply(variables, &chosen, &beta)?;
            self.halt = self.progress.verdict(self.settings, variables).or(self.halt);
            self.halt = self.halt.or((moved == 0).then_some(Status::Rounding));
        }
    }

    /// Sets the multipliers at `positions`, and updates the residuals. Returns how many moved.
    fn apply(
        &mut self,
        variables: &mut Variables,
        positions: &[u32],
        beta: &[f64],
    ) -> Result<usize> {
        let (moved, falls) = assign(variables, positions, beta);
        for (&position, fall) in moved.iter().zip(&falls) {
            let error = fall * self.gram.rounding(variables.points[position as usize]);
            self.squared_noise += error * error;
        }
        ensure!(
            self.squared_noise.is_finite(),
            "the solution overflows: lower C, or rescale the data"
        );
        self.progress.work += (variables.len() * moved.len().min(64)) as f64;
        self.cache.add_product(self.context, (&moved, &falls), &mut variables.residuals)?;
        Ok(moved.len())
    }

    /// The points that may still move, if enough of the others can be set aside.
    fn worth_narrowing_to(&self, slopes: &Slopes) -> Option<Vec<u32>> {
        let len = slopes.rising.len();
        if !self.settings.shrinking || len <= self.block_size(len) {
            return None;
        }
        let least_slack = -0.0 * slopes.gap();
        let unsettled = positions_where(len, |i| slopes.slack(i) <= least_slack);
        let settled = 1.0 - unsettled.len() as f64 / len as f64;
        // Kept rows are lost, so wait until the settled points have cost as much as those.
        let repays = self.cache.nanos_spent() * settled >= self.cache.nanos_kept() * 0.5;
        (settled >= 0.3 && repays).then_some(unsettled)
    }

    fn narrow(&mut self, variables: &mut Variables, unsettled: &[u32], floor: f64) -> Result<()> {
        let mut part = variables.subset(unsettled);
        self.cache.reset(&part.points);
        self.descend(&mut part, floor)?;
        let (moved, falls) = assign(variables, unsettled, &part.beta);
        let mut is_settled = vec![true; variables.len()];
        for (&position, &residual) in unsettled.iter().zip(&part.residuals) {
            variables.residuals[position as usize] = residual;
            is_settled[position as usize] = false;
        }
        let settled = positions_where(variables.len(), |i| is_settled[i]);
        let mut residuals = pick(&variables.residuals, &settled);
        let (rows, columns) = (pick(&variables.points, &settled), pick(&variables.points, &moved));
        add_product(self.context, self.gram, &rows, (&columns, &falls), &mut residuals)?;
        for (&position, residual) in settled.iter().zip(residuals) {
            variables.residuals[position as usize] = residual;
        }
        self.cache.reset(&variables.points);
        Ok(())
    }

    fn block_size(&self, len: usize) -> usize {
        let size = (len / 8).clamp(128, 512).max(self.least_block).next_multiple_of(16);
        if len <= size * 2 { len } else { size }
    }

    /// Enlarges the blocks if the gap is slow to fall, and halts if nothing improves at all.
    fn review(&mut self, variables: &Variables, gap: f64, history: &mut History) -> Result<()> {
        history.best_gap = history.best_gap.min(gap);
        if gap <= history.halved.0 / 2.0 {
            history.halved = (gap, 0);
        }
        let size = self.block_size(variables.len());
        if history.halved.1 > 3 * variables.len() {
            history.halved.1 = 0;
            let free = (0..variables.len()).filter(|&i| variables.is_free(i)).count();
            // The largest block, up to twice this size, shares the room with its Cholesky factor.
            let bytes = (4 * size).min(variables.len()).pow(2) * (size_of::<T>() + 4);
            if free > size / 2
                && size < variables.len()
                && (bytes <= self.settings.cache_bytes || size < USUAL_BLOCK / 2)
            {
                self.least_block = 2 * size;
                if self.least_block > USUAL_BLOCK {
                    let for_rows = self.settings.cache_bytes - bytes;
                    self.cache = RowCache::new(self.gram, variables.len(), for_rows)?;
                    self.cache.reset(&variables.points);
                }
            }
        }
        history.rounds += 1;
        if history.rounds.is_multiple_of(ROUNDS_PER_REVIEW) {
            let (objective, before) = (variables.objective(), history.reviewed);
            if objective <= before.0 && history.best_gap >= before.1 {
                self.halt = Some(Status::Rounding);
            }
            history.reviewed = (objective.max(before.0), history.best_gap);
        }
        Ok(())
    }
}

/// Sets the multipliers at `positions`. Returns those that moved, and how far each fell.
fn assign(variables: &mut Variables, positions: &[u32], beta: &[f64]) -> (Vec<u32>, Vec<f64>) {
    let (mut moved, mut falls) = (Vec::with_capacity(beta.len()), Vec::with_capacity(beta.len()));
    for (&position, &new) in positions.iter().zip(beta) {
        let old = std::mem::replace(&mut variables.beta[position as usize], new);
        if old != new {
            moved.push(position);
            falls.push(old - new);
        }
    }
    (moved, falls)
}

/// Replaces `chosen` by the next block, in increasing order: the free multipliers of the last one,
/// up to half of the places, and then the steepest of the others in each direction.
fn choose_block(variables: &Variables, slopes: &Slopes, size: usize, chosen: &mut Vec<u32>) {
    let len = variables.len();
    if size >= len {
        return *chosen = (0..len as u32).collect();
    }
    chosen.retain(|&position| variables.is_free(position as usize));
    let (free, places) = (chosen.len(), (size as f64 * 0.5) as usize);
    if free > places {
        *chosen = (0..places).map(|place| chosen[place * free / places]).collect();
    }
    let level = slopes.level();
    let mut keys = vec![0u64; len];
    for (side, sign) in [(&slopes.rising, -1.0), (&slopes.falling, 1.0)] {
        let wanted = if sign < 0.0 { (size - chosen.len()) / 2 } else { size - chosen.len() };
        // Offsets from the steepest are not negative, so their bits sort as they do.
        let steepest = if sign < 0.0 { slopes.top } else { slopes.bottom };
        let scale = sign / (steepest - level).abs().max(f64::MIN_POSITIVE);
        dispatch_keys(side, steepest, scale, &mut keys);
        chosen.iter().for_each(|&position| keys[position as usize] = u64::MAX);
        let (best, ..) = keys.select_nth_unstable(wanted);
        let can_move = |key: &&u64| ((**key >> 32) as u32) < f32::INFINITY.to_bits();
        chosen
            .extend(best.iter().filter(can_move).map(|&key| (key as u32).wrapping_mul(UNSCRAMBLE)));
    }
    chosen.sort_unstable();
}

/// Multiplying positions by this breaks ties evenly over the data, however that is sorted.
const SCRAMBLE: u32 = 0x9E37_79B1;
const UNSCRAMBLE: u32 = 0x0E8B_2F51;
const _: () = assert!(SCRAMBLE.wrapping_mul(UNSCRAMBLE) == 1);

fn dispatch_keys(slopes: &[f64], steepest: f64, scale: f64, keys: &mut [u64]) {
    crate::dispatch!(_ => for (position, (key, slope)) in keys.iter_mut().zip(slopes).enumerate() {
        let offset = (((slope - steepest) * scale) as f32).abs();
        *key = u64::from(offset.to_bits()) << 32 | u64::from((position as u32).wrapping_mul(SCRAMBLE));
    });
}
