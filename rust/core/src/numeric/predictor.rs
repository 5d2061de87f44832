//! Predictions of any linear classifier from its scores `X Wᵀ + b`.
//!
//! `W` has one row per class, or one row in all: the second class's score against the first's 0.

use std::ops::Range;

use fearless_simd::f64x8;
use fearless_simd::prelude::*;
use ndarray::ArrayView2;

use super::buffer::filled;
use super::elementary::{exp, ln_normal};
use super::product::{Layout, multiply, run_length};
use super::rows::first_non_finite;
use super::{Matrix, Rows};
use crate::runtime::blocks;
use crate::{Context, Result, dispatch, ensure, invalid, with_rows};

#[derive(Clone, Copy, Debug)]
pub struct LinearPredictor<'a> {
    x: Matrix<'a>,
    weights: &'a [f64],
    intercepts: &'a [f64],
}

impl<'a> LinearPredictor<'a> {
    pub fn new(x: Matrix<'a>, weights: ArrayView2<'a, f64>, intercepts: &'a [f64]) -> Result<Self> {
        let (n_outputs, n_cols) = weights.dim();
        ensure!(
            n_cols == x.n_cols() && n_cols > 0 && n_outputs > 0,
            "coef_ has shape ({n_outputs}, {n_cols}), but X has {} columns",
            x.n_cols()
        );
        ensure!(
            intercepts.len() == n_outputs,
            "intercept_ has {} entries, but coef_ has {n_outputs} rows",
            intercepts.len()
        );
        let weights = weights.to_slice().ok_or_else(|| invalid!("coef_ is not in C order"))?;
        Ok(Self { x, weights, intercepts })
    }

    pub fn n_outputs(&self) -> usize {
        self.intercepts.len()
    }

    pub fn n_classes(&self) -> usize {
        self.n_outputs().max(2)
    }

    /// `out` has [`n_outputs`](Self::n_outputs) values per row.
    pub fn scores(&self, context: &Context, out: &mut [f64]) -> Result<()> {
        let width = self.n_outputs();
        self.for_each_run(context, out, width, |scores, stride, out| {
            transpose(&scores[scores.len() - width * stride..], stride, out);
        })
    }

    /// Each row's class of highest score; the first of equals.
    pub fn classes(&self, context: &Context, out: &mut [i64]) -> Result<()> {
        self.for_each_run(context, out, 1, |scores, stride, out| {
            dispatch!(simd => for (first, out) in (0..stride).step_by(8).zip(out.chunks_mut(8)) {
                let (_, classes) = best(simd, &scores[first..], stride);
                for (out, class) in out.iter_mut().zip(classes.to_array()) {
                    *out = class as i64;
                }
            });
        })
    }

    /// The softmax of the scores or its logarithm, [`n_classes`](Self::n_classes) values per row.
    pub fn probabilities(&self, context: &Context, log: bool, out: &mut [f64]) -> Result<()> {
        self.for_each_run(context, out, self.n_classes(), |scores, stride, out| {
            dispatch!(simd => for first in (0..stride).step_by(8) {
                softmax(simd, &mut scores[first..], stride, log);
            });
            transpose(scores, stride, out);
        })
    }

    /// Calls `finish(scores, stride, out)` on runs of rows, with `scores[class * stride + row]` and
    /// the run's `width` values per row of `out`.
    fn for_each_run<T: Send>(
        &self,
        context: &Context,
        out: &mut [T],
        width: usize,
        finish: impl Fn(&mut [f64], usize, &mut [T]) + Sync,
    ) -> Result<()> {
        let (x, n_outputs) = (self.x, self.n_outputs());
        let stored = with_rows!(x, rows => rows.values().len());
        // Rearranging the weights pays only if most of them will be used.
        let layout = match stored > x.n_cols() {
            true => Layout::best_for(x, n_outputs),
            false => Layout::by_output(n_outputs, x.n_cols()),
        };
        let weights = layout.arrange(self.weights)?;
        let stride = run_length(x).min(x.n_rows().max(1).next_multiple_of(8));
        let nanos = stored * (n_outputs + 4) / 8 + x.n_rows() * n_outputs * 2;
        let block_rows = (x.n_rows() * 50_000 / nanos.max(1)).max(1).next_multiple_of(stride);
        context.for_each_with(
            blocks(x.n_rows(), block_rows).zip(out.chunks_mut(block_rows * width)),
            nanos,
            || filled(0.0, self.n_classes() * stride),
            |scores, (block, out)| {
                for (run, out) in blocks(block.len(), stride).zip(out.chunks_mut(stride * width)) {
                    let rows = block.start + run.start..block.start + run.end;
                    scores.fill(0.0);
                    let products = &mut scores[(self.n_classes() - n_outputs) * stride..];
                    multiply(x, rows.clone(), layout, &weights, products);
                    self.add_intercepts(context, rows, products)?;
                    finish(scores, stride, out);
                }
                Ok(())
            },
        )
    }

    /// Also finds bad input, which shows in the products. An intercept of −∞ rules its class out.
    fn add_intercepts(
        &self,
        context: &Context,
        rows: Range<usize>,
        scores: &mut [f64],
    ) -> Result<()> {
        let stride = scores.len() / self.n_outputs();
        if let Some(position) = first_non_finite(scores) {
            self.x.check_finite(context, "X")?;
            ensure!(first_non_finite(self.weights).is_none(), "coef_ contains NaN or infinity");
            return Err(invalid!(
                "the score of row {} of X overflows",
                rows.start + position % stride
            ));
        }
        for (scores, intercept) in scores.chunks_mut(stride).zip(self.intercepts) {
            ensure!(!intercept.is_nan(), "intercept_ contains NaN");
            scores.iter_mut().for_each(|score| *score += intercept);
        }
        Ok(())
    }
}

fn transpose(by_output: &[f64], stride: usize, by_row: &mut [f64]) {
    let width = by_output.len() / stride;
    for (output, values) in by_output.chunks(stride).enumerate() {
        for (row, &value) in by_row.chunks_exact_mut(width).zip(values) {
            row[output] = value;
        }
    }
}

/// The highest score of eight rows, and its class.
#[inline(always)]
fn best<S: Simd>(simd: S, scores: &[f64], stride: usize) -> (f64x8<S>, f64x8<S>) {
    let (mut top, mut classes) = (f64x8::splat(simd, f64::NEG_INFINITY), f64x8::splat(simd, 0.0));
    for (class, scores) in scores.chunks(stride).enumerate() {
        let score = f64x8::from_slice(simd, &scores[..8]);
        let higher = score.simd_gt(top);
        classes = higher.select(f64x8::splat(simd, class as f64), classes);
        top = higher.select(score, top);
    }
    (top, classes)
}

/// `score − best`, but never so near 0 that a lower score would get the best one's probability.
#[inline(always)]
pub(crate) fn gap<S: Simd>(score: f64x8<S>, best: f64x8<S>) -> f64x8<S> {
    let least = f64x8::splat(best.token(), -2.0 * f64::EPSILON);
    score.simd_lt(best).select((score - best).min(least), f64x8::splat(best.token(), 0.0))
}

#[inline(always)]
fn softmax<S: Simd>(simd: S, scores: &mut [f64], stride: usize, log: bool) {
    let (top, _) = best(simd, scores, stride);
    let mut total = f64x8::splat(simd, 0.0);
    for scores in scores.chunks_mut(stride) {
        let score = f64x8::from_slice(simd, &scores[..8]);
        let gap = gap(score, top);
        let odds = exp(gap);
        total += odds;
        if log { gap } else { odds }.store_slice(&mut scores[..8]);
    }
    let normaliser = if log { ln_normal(total) } else { f64x8::splat(simd, 1.0) / total };
    for scores in scores.chunks_mut(stride) {
        let value = f64x8::from_slice(simd, &scores[..8]);
        if log { value - normaliser } else { value * normaliser }.store_slice(&mut scores[..8]);
    }
}
