//! Platt's probabilities: a sigmoid fitted to cross-validated decision values.

use fearless_simd::f64x8;
use fearless_simd::prelude::*;

use super::machine::optimise;
use super::settings::Settings;
use super::solver::{Memory, Solver};
use super::variables::Variables;
use crate::data::Moments;
use crate::memory::{collect, copied, resize, zeros};
use crate::random::{Generator, Seed};
use crate::simd::elementary::{exp_flushed, ln_normal};
use crate::{Result, dispatch};

const FOLDS: usize = 5;

/// A sigmoid cannot tell decision values this close apart, so the folds stop here.
const FOLD_TOLERANCE: f64 = 0.02;

/// The log odds rise by at least this much over one standard deviation of the decision values. Where
/// the folds find no signal, the probabilities then stay near the base rate, yet in order.
const LEAST_SLOPE: f64 = 0.01;

/// `(A, B)` of `P(target is 1) = 1 / (1 + exp(A f + B))` for a solved machine.
pub(super) fn calibrate(
    solver: &Solver,
    memory: &mut Memory,
    solved: &Variables,
    weights: &[f64],
    seed: Seed,
) -> Result<[f64; 2]> {
    let len = solved.len();
    // Shuffling within each class, and dealing in turn, gives every fold its share of both.
    let (mut order, mut generator) = (collect(0..len)?, Generator::new(seed, 0));
    let positives = solved.targets.iter().filter(|&&target| target > 0.0).count();
    for i in 0..len {
        let first = if i < positives { 0 } else { positives };
        order.swap(i, first + generator.below((i - first + 1) as u64) as usize);
    }
    let settings = Settings { tol: solver.settings.tol.max(FOLD_TOLERANCE), ..solver.settings };
    let solver = Solver { settings, ..*solver };
    let fitted = collect((0..len).map(|i| solved.fitted(i)))?;
    let Moments { mean, sd, .. } = Moments::of(&fitted);
    // Below this, differences are rounding.
    let sd = sd.max(1e-12);
    let mut decisions = zeros(len)?;
    for fold in 0..FOLDS.min(len) {
        let held_out = || order[fold..].iter().copied().step_by(FOLDS);
        let (mut variables, mut start) = (solved.copy()?, copied(&solved.beta)?);
        // Held at 0, these points have no say, but their residuals follow the solution.
        held_out()
            .for_each(|i| (variables.lower[i], variables.upper[i], start[i]) = (0.0, 0.0, 0.0));
        solved.rebalance(order.iter().copied(), &mut start);
        optimise(&solver, memory, &mut variables, Some(&start))?;
        // At a small C, one row more or less moves a fold's own intercept across the whole margin.
        // So its function is made level with the full one, on the points that both have seen.
        let seen = (0..len).filter(|&i| variables.bound(i) > 0.0);
        let count = seen.clone().count().max(1) as f64;
        let shift = seen.map(|i| fitted[i] - variables.fitted(i)).sum::<f64>() / count;
        held_out().for_each(|i| decisions[i] = (variables.fitted(i) + shift - mean) / sd);
    }
    let weights = collect(solved.points.iter().map(|&point| weights[point as usize]))?;
    let [slope, offset] = fit_sigmoid(decisions, positives, weights)?;
    Ok([slope / sd, offset - slope / sd * (mean + solved.intercept()?)])
}

/// Minimises the cross-entropy by Newton's method. The first `positives` are the positive examples.
fn fit_sigmoid(
    mut decisions: Vec<f64>,
    positives: usize,
    mut weights: Vec<f64>,
) -> Result<[f64; 2]> {
    let (len, total) = (decisions.len(), weights.iter().sum::<f64>());
    weights.iter_mut().for_each(|weight| *weight /= total);
    // Laplace's rule keeps the slope finite when the classes are separated.
    let ends =
        [1.0 / (len - positives + 2) as f64, (positives + 1) as f64 / (positives + 2) as f64];
    let mut targets = collect((0..len).map(|i| ends[usize::from(i < positives)]))?;
    let prior: f64 = targets.iter().zip(&weights).map(|(target, weight)| target * weight).sum();
    let flat = [0.0, libm::log((1.0 - prior) / prior)];
    for values in [&mut decisions, &mut targets, &mut weights] {
        resize(values, len.next_multiple_of(8), 0.0)?;
    }
    let evaluate =
        |at| dispatch!(simd => cross_entropy(simd, at, [&decisions, &targets, &weights]));
    let (mut at, mut sums) = (flat, evaluate(flat));
    for _ in 0..100 {
        let [loss, slope_a, slope_b, aa, ab, bb] = sums;
        let (aa, bb) = (aa * (1.0 + 1e-9) + 1e-12, bb * (1.0 + 1e-9) + 1e-12);
        let determinant = aa * bb - ab * ab;
        let step =
            [ab * slope_b - bb * slope_a, ab * slope_a - aa * slope_b].map(|s| s / determinant);
        let decrease = -(slope_a * step[0] + slope_b * step[1]);
        let trials = (0..30).take_while(|_| decrease > 1e-12).map(|halvings| {
            let size = 1.0 / f64::from(1 << halvings);
            let trial = [at[0] + size * step[0], at[1] + size * step[1]];
            (size, trial, evaluate(trial))
        });
        let Some(next) =
            { trials }.find(|(size, _, sums)| sums[0] <= loss - 1e-4 * size * decrease)
        else {
            break;
        };
        (_, at, sums) = next;
    }
    Ok(if at[0] < -LEAST_SLOPE { at } else { [-LEAST_SLOPE, flat[1]] })
}

/// The loss, its gradient, and the three entries of its Hessian.
#[inline(always)]
fn cross_entropy<S: Simd>(simd: S, [a, b]: [f64; 2], columns: [&[f64]; 3]) -> [f64; 6] {
    let (zero, one) = (f64x8::splat(simd, 0.0), f64x8::splat(simd, 1.0));
    let mut sums = [zero; 6];
    for start in (0..columns[0].len()).step_by(8) {
        let f = f64x8::from_slice(simd, &columns[0][start..][..8]);
        let target = f64x8::from_slice(simd, &columns[1][start..][..8]);
        let weight = f64x8::from_slice(simd, &columns[2][start..][..8]);
        let z = f.mul_add_precise(a, b);
        let decay = exp_flushed(-z.abs());
        let probability = z.simd_gt(0.0).select(decay, one) / (one + decay);
        let slope = weight * (target - probability);
        let curvature = weight * probability * (one - probability);
        sums[0] +=
            weight * ((target - one) * z + z.simd_gt(0.0).select(z, zero) + ln_normal(one + decay));
        sums[1] += slope * f;
        sums[2] += slope;
        sums[3] += curvature * f * f;
        sums[4] += curvature * f;
        sums[5] += curvature;
    }
    let mut totals = [0.0; 6];
    for i in 0..6 {
        totals[i] = sums[i].reduce_sum();
    }
    totals
}
