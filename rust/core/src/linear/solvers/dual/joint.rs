//! The dual variables for a score per class: `aᵢ = Cᵢ (e_y − qᵢ)`, with shares `qᵢ` on the simplex.
//!
//! The dual's term is `−Cᵢ` times the entropy of `qᵢ` for the multinomial loss, and `−Cᵢ (1 − q_y)`
//! for Crammer and Singer's. A step moves all of a row's shares at once.

use fearless_simd::f64x4;
use fearless_simd::prelude::*;

use super::state::{DualRow, LOOKAHEAD, State, Tally, Variables, Visit};
use crate::data::{Row, Rows};
use crate::linear::passes::prefetch_row;
use crate::linear::problem::LossKind;
use crate::memory::{Buffer, filled};
use crate::simd::elementary::exp_flushed;
use crate::simd::{Real, prefetch};
use crate::{Result, dispatch, with_rows};

/// The logarithm of a share that is still 0, and the score of the classes that only fill a vector.
const NEVER: f64 = -1e4;

type Four = [f64; 4];

pub struct Joint {
    is_logistic: bool,
    /// For each visitor the shares, and for the multinomial loss then their logarithms.
    variables: Buffer<f64>,
    /// A row's scores, its shares before the step, and room for more; each in whole vectors.
    scores: Vec<Four>,
    before: Vec<Four>,
    residuals: Vec<Four>,
}

impl Joint {
    pub fn new(loss: LossKind, state: &State) -> Result<Self> {
        let (is_logistic, padded) = (loss == LossKind::Logistic, state.layout.padded_outputs());
        let len = padded * if is_logistic { 2 } else { 1 };
        let mut variables = Buffer::zeros_2d(state.visitors.len(), len)?;
        for (own, visitor) in variables.chunks_mut(len).zip(&state.visitors) {
            let (shares, logs) = own.split_at_mut(padded);
            shares[visitor.label as usize] = 1.0;
            logs.iter_mut().zip(&*shares).for_each(|(log, share)| *log = NEVER * (1.0 - share));
        }
        let vectors = || filled([NEVER; 4], padded / 4);
        Ok(Self {
            is_logistic,
            variables,
            scores: vectors()?,
            before: vectors()?,
            residuals: vectors()?,
        })
    }

    #[inline(always)]
    fn visit_rows<S: Simd, R: Rows>(
        &mut self,
        simd: S,
        x: R,
        state: &mut State,
        order: &[u32],
        visit: Visit,
    ) -> Result<Tally> {
        let (mut tally, n_vectors) = (Tally::default(), self.scores.len());
        let len = self.variables.len() / state.visitors.len();
        for (position, &index) in order.iter().enumerate() {
            if position % 256 == 255 {
                state.context.check()?;
            }
            if let Some(&[near, .., far]) =
                order.get(position + LOOKAHEAD / 2..position + 2 * LOOKAHEAD)
            {
                let row = x.row(state.visitors[near as usize].row);
                prefetch_row(row);
                prefetch(&state.visitors[far as usize]);
                self.variables[near as usize * len..][..len].iter().step_by(8).for_each(prefetch);
            }
            let per_imbalance = state.per_imbalance(state.visitors[index as usize].along_mean);
            let visitor = &mut state.visitors[index as usize];
            let row = x.row(visitor.row);
            for (score, centring) in self.scores.as_flattened_mut().iter_mut().zip(&state.centrings)
            {
                *score = centring.offset(per_imbalance);
            }
            self.scores.as_flattened_mut()[state.centrings.len()..].fill(NEVER);
            add_products(simd, row, &state.sums, &mut self.scores);

            let (shares, logs) = self.variables[index as usize * len..][..len]
                .as_chunks_mut::<4>()
                .0
                .split_at_mut(n_vectors);
            self.before.copy_from_slice(shares);
            match (self.is_logistic, visit) {
                (true, Visit::Measure) => {
                    measure_multinomial(simd, visitor, &self.scores, shares, logs, &mut tally)
                }
                (true, _) => {
                    let step = Step {
                        scores: &self.scores,
                        before: &self.before,
                        residuals: &mut self.residuals,
                    };
                    step.multinomial(simd, visitor, shares, logs, &mut tally);
                }
                (false, _) => visit_crammer_singer(
                    visitor,
                    self.scores.as_flattened_mut(),
                    shares.as_flattened_mut(),
                    visit,
                    &mut tally,
                ),
            }
            if self.before != shares {
                let changes = self.before.as_flattened_mut();
                changes
                    .iter_mut()
                    .zip(shares.as_flattened())
                    .for_each(|(change, share)| *change = visitor.cost * (*change - share));
                state
                    .centrings
                    .iter_mut()
                    .zip(&*changes)
                    .for_each(|(centring, &change)| centring.add(change, visitor.along_mean));
                add_row(simd, row, &self.before, &mut state.sums);
            }
        }
        Ok(tally)
    }
}

impl Variables for Joint {
    fn epoch(&mut self, state: &mut State, order: &[u32], visit: Visit) -> Result<Tally> {
        with_rows!(state.examples.x, x => dispatch!(simd => self.visit_rows(simd, x, state, order, visit)))
    }
}

#[inline(always)]
fn load<S: Simd>(simd: S, values: &Four) -> f64x4<S> {
    f64x4::load_array_ref(simd, values)
}

/// `scores += row × sums`, whose layout is the best for that kind of row.
#[inline(always)]
fn add_products<S: Simd, T: Real>(simd: S, row: Row<T>, sums: &[f64], scores: &mut [Four]) {
    match row {
        Row::Dense(values) => {
            for (score, sums) in scores.as_flattened_mut().iter_mut().zip(sums.chunks(values.len()))
            {
                *score += row.dot(simd, sums);
            }
        }
        Row::Sparse { columns, values } => {
            let (sums, n_vectors) = (sums.as_chunks::<4>().0, scores.len());
            for (&column, value) in columns.iter().zip(values) {
                for (score, sums) in scores.iter_mut().zip(&sums[column as usize * n_vectors..]) {
                    (load(simd, score) + load(simd, sums) * value.as_f64()).store_array(score);
                }
            }
        }
    }
}

/// `sums += rowᵀ × changes`.
#[inline(always)]
fn add_row<S: Simd, T: Real>(simd: S, row: Row<T>, changes: &[Four], sums: &mut [f64]) {
    match row {
        Row::Dense(values) => {
            for (&change, sums) in changes.as_flattened().iter().zip(sums.chunks_mut(values.len()))
            {
                if change != 0.0 {
                    row.add_scaled_to(change, sums);
                }
            }
        }
        Row::Sparse { columns, values } => {
            let sums = sums.as_chunks_mut::<4>().0;
            for (&column, value) in columns.iter().zip(values) {
                for (change, sums) in
                    changes.iter().zip(&mut sums[column as usize * changes.len()..])
                {
                    (load(simd, sums) + load(simd, change) * value.as_f64()).store_array(sums);
                }
            }
        }
    }
}

/// The row's part of the gap is the divergence of its shares from its probabilities.
#[inline(always)]
fn measure_multinomial<S: Simd>(
    simd: S,
    visitor: &DualRow,
    scores: &[Four],
    shares: &[Four],
    logs: &[Four],
    tally: &mut Tally,
) {
    let top = scores.as_flattened().iter().fold(f64::NEG_INFINITY, |top, score| score.max(top));
    let (mut odds, mut divergence) = (f64x4::splat(simd, 0.0), f64x4::splat(simd, 0.0));
    for ((score, share), log) in scores.iter().zip(shares).zip(logs) {
        let score = load(simd, score) - top;
        odds += exp_flushed(score);
        divergence += load(simd, share) * (load(simd, log) - score);
    }
    let ln_sum = libm::log(odds.reduce_sum());
    tally.loss += visitor.cost * (ln_sum + (top - scores.as_flattened()[visitor.label as usize]));
    tally.gap += visitor.cost * (ln_sum + divergence.reduce_sum());
}

struct Step<'a> {
    scores: &'a [Four],
    before: &'a [Four],
    residuals: &'a mut [Four],
}

impl Step<'_> {
    /// Newton's method on the logarithms `u`, for `u + slope (q − before) = scores − level`, where
    /// the level makes the shares sum to 1.
    #[inline(always)]
    fn multinomial<S: Simd>(
        self,
        simd: S,
        visitor: &mut DualRow,
        shares: &mut [Four],
        logs: &mut [Four],
        tally: &mut Tally,
    ) {
        let (zero, one, slope) =
            (f64x4::splat(simd, 0.0), f64x4::splat(simd, 1.0), visitor.square * visitor.cost);
        let (own, mut knee) = (self.scores.as_flattened()[visitor.label as usize], None);
        tally.loss += visitor.cost * (1.0 - shares.as_flattened()[visitor.label as usize]);
        for iteration in 0..30 {
            let (mut weights, mut weighted, mut mean, mut square) = (zero, zero, zero, zero);
            for k in 0..shares.len() {
                let share = load(simd, &shares[k]);
                let moved = (share - load(simd, &self.before[k])) * slope;
                let residual = load(simd, &self.scores[k]) - own - moved - load(simd, &logs[k]);
                let weight = share / (one + share * slope);
                residual.store_array(&mut self.residuals[k]);
                (weights, weighted) = (weights + weight, weighted + weight * residual);
                (mean, square) = (mean + share * residual, square + share * residual * residual);
            }
            if iteration == 0 {
                tally.gap += 0.5 * visitor.cost * (square.reduce_sum() - mean.reduce_sum().powi(2));
            }
            let level = weighted.reduce_sum() / weights.reduce_sum();
            let (mut total, mut error) = (zero, zero);
            for k in 0..shares.len() {
                let log = load(simd, &logs[k]);
                let step = (load(simd, &self.residuals[k]) - level)
                    / (one + load(simd, &shares[k]) * slope);
                let mut next = log + step;
                if step.simd_gt(1.0).any_true() {
                    // Past `1 / slope` a share's own growth holds it back, which the step cannot know.
                    let knee = *knee.get_or_insert_with(|| -libm::log(slope.max(1.0)));
                    next = next.min(log.max(f64x4::splat(simd, knee)) + 1.0);
                }
                let share = exp_flushed(next);
                next.store_array(&mut logs[k]);
                share.store_array(&mut shares[k]);
                (total, error) =
                    (total + share, error + share * (step * step).min(f64x4::splat(simd, 25.0)));
            }
            let total = total.reduce_sum();
            let excess = total - 1.0;
            let ln_total = if excess.abs() < 1e-4 {
                excess * (1.0 - excess * (0.5 - excess / 3.0))
            } else {
                libm::log(total)
            };
            let (mut spread, scale) = (zero, 1.0 / total);
            for (share, log) in shares.iter_mut().zip(&mut *logs) {
                let scaled = load(simd, share) * scale;
                scaled.store_array(share);
                (load(simd, log) - ln_total).store_array(log);
                spread += scaled * (one - scaled);
            }
            visitor.urgency = slope * spread.reduce_sum();
            if error.reduce_sum() * (1.0 + slope) < 0.1 {
                break;
            }
        }
    }
}

/// Uses up the `scores`.
#[inline(always)]
fn visit_crammer_singer(
    visitor: &mut DualRow,
    scores: &mut [f64],
    shares: &mut [f64],
    visit: Visit,
    tally: &mut Tally,
) {
    let (label, slope) = (visitor.label as usize, (visitor.square * visitor.cost).max(1e-100));
    let own = scores[label];
    scores.iter_mut().for_each(|score| *score += 1.0 - own);
    scores[label] = 0.0;
    // The largest shortfall, and the extremes among the classes with and without a share.
    let (mut worst, mut least_held, mut most_idle, mut attained) =
        (0.0f64, f64::INFINITY, f64::NEG_INFINITY, 0.0);
    for (&shortfall, &share) in scores.iter().zip(&*shares) {
        (worst, attained) = (worst.max(shortfall), attained + share * shortfall);
        if share > 0.0 {
            least_held = least_held.min(shortfall)
        } else {
            most_idle = most_idle.max(shortfall)
        }
    }
    tally.loss += visitor.cost * worst;
    tally.gap += visitor.cost * (worst - attained);
    tally.worst = tally.worst.max(worst);
    let Visit::Step { firm } = visit else { return };
    tally.steepest = tally.steepest.max(worst - least_held);
    let is_vertex = shares.contains(&1.0);
    visitor.is_shrunk = is_vertex && least_held - most_idle > firm;
    if is_vertex && least_held >= most_idle {
        return;
    }
    // The projection of `q + shortfalls / slope` on the simplex: its parts above a level, which
    // Michelot's iteration raises until the same classes stay above it.
    let mut level = f64::NEG_INFINITY;
    for (target, share) in scores.iter_mut().zip(&*shares) {
        *target = share + (*target - worst) / slope;
        level = level.max(*target - 1.0);
    }
    let mut count = 0.0;
    for _ in 0..=scores.len() {
        let (mut sum, mut above) = (-1.0, 0.0);
        for &target in &*scores {
            sum += if target > level { target } else { 0.0 };
            above += f64::from(target > level);
        }
        if above == count {
            break;
        }
        (level, count) = (level.max(sum / above), above);
    }
    for (share, target) in shares.iter_mut().zip(&*scores) {
        *share = if count == 1.0 { f64::from(*target > level) } else { (target - level).max(0.0) };
    }
}
