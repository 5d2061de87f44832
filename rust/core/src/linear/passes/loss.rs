//! The losses, with their first and second derivatives in the scores, on eight rows at a time.
//!
//! With one score `z` and the label's sign `y`, the shortfall is `u = 1 − y z`:
//!
//! - logistic: `ln(1 + exp(−y z))`;
//! - squared hinge: `max(u, 0)²`;
//! - hinge: `max a u` over `0 ≤ a ≤ 1`.
//!
//! For a label that is a value, with the residual `r = y − z`:
//!
//! - squared hinge: `max(|r| − ε, 0)²`;
//! - hinge: `max a r − ε |a|` over `−1 ≤ a ≤ 1`.
//!
//! With a score per class, the shortfalls are `uₖ = 1 + zₖ − z_y`, and `u_y = 0`:
//!
//! - multinomial: `ln Σ exp zₖ − z_y`;
//! - Crammer and Singer's hinge: `max a · u` over the simplex.
//!
//! The hinges are smoothed by subtracting `‖a − α‖² / 2σ` inside the maximum, where `α` are the
//! current [`Multipliers`]. The Hessian in several scores is always
//! `c Σₖ<ₗ pₖ pₗ (eₖ − eₗ)(eₖ − eₗ)ᵀ`, for a factor `c` and shares `p`.

use std::ops::Range;

use fearless_simd::f64x8;
use fearless_simd::prelude::*;

use super::examples::{Examples, Labels, Run};
use super::query::{Loss, Model, Multipliers, Target};
use crate::linalg::product::{multiply, run_length};
use crate::linalg::vector::add_to;
use crate::memory::zeros;
use crate::simd::elementary::{exp_flushed, ln_normal};
use crate::{Result, dispatch};

type Lanes = [f64; 8];

/// One run's numbers, output by output, and running totals over the runs.
pub struct Workspace {
    pub stride: usize,
    labels: Vec<f64>,
    /// Of the tube about labels that are values.
    epsilon: f64,
    /// 0 past the run's end.
    weights: Vec<f64>,
    /// The scores, which [`apply`](Self::apply) replaces by the weighted derivatives.
    pub scores: Vec<f64>,
    /// `c`, times the weight; with one score, the whole second derivative.
    pub factors: Vec<f64>,
    /// `p`.
    pub shares: Vec<f64>,
    /// The run's next [`Multipliers::derivatives`].
    pub multipliers: Vec<f64>,
    /// Whether some weight of the run is neither 0 nor 1.
    is_weighted: bool,
    /// The weight, the loss and the unsmoothed loss.
    totals: [Lanes; 3],
    /// By output: the derivative, and the second derivative.
    output_totals: Vec<[Lanes; 2]>,
}

#[inline(always)]
fn get<S: Simd>(simd: S, values: &[f64], start: usize) -> f64x8<S> {
    f64x8::from_slice(simd, &values[start..start + 8])
}

#[inline(always)]
fn put<S: Simd>(vector: f64x8<S>, values: &mut [f64], start: usize) {
    vector.store_slice(&mut values[start..start + 8]);
}

#[inline(always)]
fn accumulate<S: Simd>(total: &mut Lanes, term: f64x8<S>) {
    put(get(term.token(), total, 0) + term, total, 0);
}

/// `ln(a + b)` and `1 / (a + b)`, keeping the digits of a tiny `b` beside `a = 1`.
#[inline(always)]
fn ln_and_reciprocal<S: Simd>(a: f64x8<S>, b: f64x8<S>) -> (f64x8<S>, f64x8<S>) {
    let sum = a + b;
    let reciprocal = f64x8::splat(a.token(), 1.0) / sum;
    ((b - (sum - a)).mul_add_precise(reciprocal, ln_normal(sum)), reciprocal)
}

impl Workspace {
    pub fn new(data: &Examples, n_outputs: usize) -> Result<Self> {
        let stride = run_length(data.x);
        Ok(Self {
            stride,
            labels: vec![0.0; stride],
            epsilon: data.labels.tube().map_or(0.0, |tube| tube.epsilon),
            weights: vec![0.0; stride],
            scores: zeros(n_outputs * stride)?,
            factors: vec![0.0; stride],
            shares: zeros(n_outputs * stride)?,
            multipliers: zeros(n_outputs * stride)?,
            is_weighted: false,
            totals: Default::default(),
            output_totals: zeros(n_outputs)?,
        })
    }

    /// Takes in a run's labels and weights, and computes its scores.
    pub fn score(&mut self, data: &Examples, run: &Run, model: &Model) {
        multiply(run.x, run.within.clone(), model.layout, &model.weights, &mut self.scores);
        self.load(data, run.rows.clone(), &model.intercepts);
    }

    /// The same, where the scores lack only their `intercepts`.
    pub fn load(&mut self, data: &Examples, rows: Range<usize>, intercepts: &[f64]) {
        let n_rows = rows.len();
        dispatch!(_ => {
            match data.labels {
                Labels::Classes(codes) => for (label, &code) in self.labels.iter_mut().zip(&codes[rows.clone()]) {
                    *label = code.into();
                },
                Labels::Values(tube) => self.labels[..n_rows].copy_from_slice(&tube.targets[rows.clone()]),
            }
            match data.weights {
                Some(weights) => {
                    let weights = &weights[rows.clone()];
                    self.weights[..n_rows].copy_from_slice(weights);
                    self.is_weighted = weights.iter().fold(false, |any, &w| any | ((w != 0.0) & (w != 1.0)));
                }
                None => self.weights.fill(1.0),
            }
            for (scores, intercept) in self.scores.chunks_mut(self.stride).zip(intercepts) {
                for (score, &weight) in scores.iter_mut().zip(&self.weights) {
                    // A row without weight may hold anything finite, even if its loss would overflow.
                    *score = (*score + intercept) * if weight > 0.0 { 1.0 } else { 0.0 };
                }
            }
        });
        if n_rows < self.stride {
            self.weights[n_rows..].fill(0.0);
            self.scores.chunks_mut(self.stride).for_each(|scores| scores[n_rows..].fill(0.0));
        }
    }

    /// Adds the loss of the run at `first_row` to the totals, and leaves its derivatives. A score that is
    /// not finite makes the loss NaN.
    pub fn apply(&mut self, loss: Loss, target: Target, first_row: usize) {
        dispatch!(simd => {
            // `Π (1 + odds) − 1`: rows of equal weight share one logarithm.
            let mut compound = f64x8::splat(simd, 0.0);
            for i in (0..self.stride).step_by(8) {
                let value = match (target, loss) {
                    (Target::Class(class), _) => {
                        self.binary(simd, i, loss, class, first_row, &mut compound)
                    }
                    (Target::Value, _) => self.tube(simd, i, loss, first_row),
                    (Target::Joint(_), Loss::Hinge(multipliers)) => {
                        self.crammer_singer(simd, i, multipliers, first_row)
                    }
                    (Target::Joint(_), _) => self.multinomial(simd, i),
                };
                let weight = get(simd, &self.weights, i);
                accumulate(&mut self.totals[0], weight);
                accumulate(&mut self.totals[1], weight * value);
            }
            if matches!((target, loss), (Target::Class(_), Loss::Logistic)) {
                accumulate(&mut self.totals[1], ln_and_reciprocal(f64x8::splat(simd, 1.0), compound).0);
            }
        });
    }

    #[inline(always)]
    fn binary<S: Simd>(
        &mut self,
        simd: S,
        i: usize,
        loss: Loss,
        class: i32,
        first_row: usize,
        compound: &mut f64x8<S>,
    ) -> f64x8<S> {
        let (zero, one) = (f64x8::splat(simd, 0.0), f64x8::splat(simd, 1.0));
        let sign = get(simd, &self.labels, i).simd_eq(f64::from(class)).select(one, -one);
        let (weight, margin) = (get(simd, &self.weights, i), sign * get(simd, &self.scores, i));
        let shortfall = one - margin;
        // `pull` is minus the derivative in the margin.
        let (value, pull, curvature) = match loss {
            Loss::Logistic => {
                let odds = exp_flushed(-margin.abs());
                let (ln_sum, likelier) = if self.is_weighted {
                    ln_and_reciprocal(one, odds)
                } else {
                    *compound = (*compound + 1.0).mul_add_precise(weight * odds, *compound);
                    (zero, one / (one + odds))
                };
                let (wrong, unlikelier) = (margin.simd_lt(0.0), odds * likelier);
                let value = ln_sum - wrong.select(margin, zero);
                (value, wrong.select(likelier, unlikelier), likelier * unlikelier)
            }
            Loss::SquaredHinge => {
                let short = shortfall.max(zero);
                (short * short, short + short, shortfall.simd_gt(0.0).select(one + one, zero))
            }
            Loss::Hinge(Multipliers { derivatives, stiffness }) => {
                let last = -sign * get(simd, derivatives, first_row + i);
                let unclipped = shortfall.mul_add_precise(stiffness, last);
                let pull = unclipped.max(zero).min(one);
                put(-sign * pull, &mut self.multipliers, i);
                accumulate(&mut self.totals[2], weight * shortfall.max(zero));
                let value = pull * shortfall - (pull - last) * (pull - last) * (0.5 / stiffness);
                (value, pull, pull.simd_eq(unclipped).select(f64x8::splat(simd, stiffness), zero))
            }
        };
        put(weight * curvature, &mut self.factors, i);
        self.set_output(0, i, -sign * weight * pull, weight * curvature);
        margin.mul_add_precise(zero, value)
    }

    #[inline(always)]
    fn tube<S: Simd>(&mut self, simd: S, i: usize, loss: Loss, first_row: usize) -> f64x8<S> {
        let (zero, one) = (f64x8::splat(simd, 0.0), f64x8::splat(simd, 1.0));
        let weight = get(simd, &self.weights, i);
        let residual = get(simd, &self.labels, i) - get(simd, &self.scores, i);
        let excess = residual.abs() - self.epsilon;
        let outside = excess.max(zero);
        // `pull` is minus the derivative in the score.
        let (value, pull, curvature) = match loss {
            Loss::Hinge(Multipliers { derivatives, stiffness }) => {
                let last = -get(simd, derivatives, first_row + i);
                // Each hinge by itself, so that a wide tube cancels before it is stiffened.
                let up = (residual - self.epsilon).mul_add_precise(stiffness, last);
                let down = (residual + self.epsilon).mul_add_precise(stiffness, last);
                let pull = up.max(zero).min(one) + down.min(zero).max(-one);
                put(-pull, &mut self.multipliers, i);
                accumulate(&mut self.totals[2], weight * outside);
                let attained = pull * residual - pull.abs() * self.epsilon;
                let is_free = pull.simd_eq(up) | pull.simd_eq(down);
                let value = attained - (pull - last) * (pull - last) * (0.5 / stiffness);
                (value, pull, is_free.select(f64x8::splat(simd, stiffness), zero))
            }
            _ => {
                let pull = (outside + outside).copysign(residual);
                (outside * outside, pull, excess.simd_ge(0.0).select(one + one, zero))
            }
        };
        put(weight * curvature, &mut self.factors, i);
        self.set_output(0, i, -weight * pull, weight * curvature);
        residual.mul_add_precise(zero, value)
    }

    #[inline(always)]
    fn multinomial<S: Simd>(&mut self, simd: S, i: usize) -> f64x8<S> {
        let zero = f64x8::splat(simd, 0.0);
        let (label, weight) = (get(simd, &self.labels, i), get(simd, &self.weights, i));
        let (own_score, top) = self.own_and_top_score(simd, i);
        let (mut own, mut others) = (zero, zero);
        for k in 0..self.output_totals.len() {
            let odds = exp_flushed(get(simd, &self.scores, k * self.stride + i) - top);
            let is_own = label.simd_eq(k as f64);
            own = is_own.select(odds, own);
            others += is_own.select(zero, odds);
            put(odds, &mut self.shares, k * self.stride + i);
        }
        let (ln_sum, reciprocal) = ln_and_reciprocal(own, others);
        for k in 0..self.output_totals.len() {
            let share = get(simd, &self.shares, k * self.stride + i) * reciprocal;
            put(share, &mut self.shares, k * self.stride + i);
            let derivative = label.simd_eq(k as f64).select(-others * reciprocal, share);
            self.set_output(k, i, weight * derivative, weight * (share - share * share));
        }
        put(weight, &mut self.factors, i);
        ln_sum + (top - own_score)
    }

    #[inline(always)]
    fn crammer_singer<S: Simd>(
        &mut self,
        simd: S,
        i: usize,
        Multipliers { derivatives, stiffness }: Multipliers,
        first_row: usize,
    ) -> f64x8<S> {
        let (zero, one) = (f64x8::splat(simd, 0.0), f64x8::splat(simd, 1.0));
        let (label, weight) = (get(simd, &self.labels, i), get(simd, &self.weights, i));
        let (n_classes, derivatives) =
            (self.output_totals.len(), &derivatives[(first_row + i) * self.output_totals.len()..]);
        let (own_score, _) = self.own_and_top_score(simd, i);
        // `a` is the projection of `α + σ u` on the simplex: its parts above a level.
        let (mut worst, mut level) = (zero, -one);
        for k in 0..n_classes {
            let (at, is_own) = (k * self.stride + i, label.simd_eq(k as f64));
            let shortfall = is_own.select(zero, get(simd, &self.scores, at) - own_score + 1.0);
            let last = get(simd, derivatives, 8 * k) + is_own.select(one, zero);
            let unclipped = shortfall.mul_add_precise(stiffness, last);
            put(shortfall, &mut self.scores, at);
            put(unclipped, &mut self.shares, at);
            (worst, level) = (worst.max(shortfall), level.max(unclipped - 1.0));
        }
        // Michelot's iteration raises the level until the same classes stay above it.
        let mut count = zero;
        for _ in 0..=n_classes {
            let (mut sum, mut above) = (-one, zero);
            for k in 0..n_classes {
                let unclipped = get(simd, &self.shares, k * self.stride + i);
                sum += unclipped.simd_gt(level).select(unclipped, zero);
                above += unclipped.simd_gt(level).select(one, zero);
            }
            if above.simd_eq(count).all_true() {
                break;
            }
            (level, count) = (level.max(sum / above), above);
        }
        let factor = weight * stiffness / count;
        let (mut attained, mut moved) = (zero, zero);
        for k in 0..n_classes {
            let at = k * self.stride + i;
            let part = (get(simd, &self.shares, at) - level).max(zero);
            let derivative = part - label.simd_eq(k as f64).select(one, zero);
            let change = derivative - get(simd, derivatives, 8 * k);
            attained += part * get(simd, &self.scores, at);
            moved += change * change;
            let share = part.simd_gt(0.0).select(one, zero);
            put(share, &mut self.shares, at);
            put(derivative, &mut self.multipliers, i * n_classes + 8 * k);
            self.set_output(k, i, weight * derivative, factor * share * (count - 1.0));
        }
        put(factor, &mut self.factors, i);
        accumulate(&mut self.totals[2], weight * worst);
        attained - moved * (0.5 / stiffness)
    }

    /// The label's score, NaN if any score is not finite; and the highest score.
    #[inline(always)]
    fn own_and_top_score<S: Simd>(&self, simd: S, i: usize) -> (f64x8<S>, f64x8<S>) {
        let (zero, label) = (f64x8::splat(simd, 0.0), get(simd, &self.labels, i));
        let (mut own, mut top) = (zero, f64x8::splat(simd, f64::NEG_INFINITY));
        for k in 0..self.output_totals.len() {
            let score = get(simd, &self.scores, k * self.stride + i);
            own += label.simd_eq(k as f64).select(score, score * zero);
            top = top.max(score);
        }
        (own, top)
    }

    #[inline(always)]
    fn set_output<S: Simd>(
        &mut self,
        k: usize,
        i: usize,
        derivative: f64x8<S>,
        curvature: f64x8<S>,
    ) {
        put(derivative, &mut self.scores, k * self.stride + i);
        accumulate(&mut self.output_totals[k][0], derivative);
        accumulate(&mut self.output_totals[k][1], curvature);
    }

    /// Adds the totals of another workspace.
    pub fn merge(&mut self, other: &Self) {
        add_to(self.totals.as_flattened_mut(), other.totals.as_flattened());
        add_to(
            self.output_totals.as_flattened_mut().as_flattened_mut(),
            other.output_totals.as_flattened().as_flattened(),
        );
    }

    /// The weight, the loss, and the hinge loss without its smoothing.
    pub fn totals(&self) -> [f64; 3] {
        self.totals.map(|lanes| lanes.iter().sum())
    }

    /// For each output, the first and the second derivative in its score.
    pub fn output_totals(&self) -> impl Iterator<Item = [f64; 2]> {
        self.output_totals.iter().map(|totals| totals.map(|lanes| lanes.iter().sum()))
    }
}
