//! Predictions of any linear classifier from its scores `X Wᵀ + b`.
//!
//! `W` has one row per class, or one row in all: the second class's score against the first's 0.

use std::ops::Range;

use ndarray::ArrayView2;

use crate::data::rows::first_non_finite;
use crate::data::{Matrix, Rows};
use crate::linalg::product::{Layout, multiply, run_length};
use crate::memory::filled;
use crate::prediction::answer::{Answer, LANES};
use crate::runtime::blocks;
use crate::{Context, Result, ensure, invalid, with_rows};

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
        self.answer(context, self.n_outputs(), Answer::Scores(out))
    }

    /// Each row's class of highest score; the first of equals.
    pub fn classes(&self, context: &Context, out: &mut [i64]) -> Result<()> {
        self.answer(context, self.n_classes(), Answer::Classes(out))
    }

    /// The softmax of the scores or its logarithm, [`n_classes`](Self::n_classes) values per row.
    pub fn probabilities(&self, context: &Context, log: bool, out: &mut [f64]) -> Result<()> {
        let answer = if log { Answer::LogProbabilities(out) } else { Answer::Probabilities(out) };
        self.answer(context, self.n_classes(), answer)
    }

    /// From `width` scores per row: the outputs, after a 0 if there is room for it.
    fn answer(&self, context: &Context, width: usize, answer: Answer) -> Result<()> {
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
            blocks(x.n_rows(), block_rows).zip(answer.split(block_rows, width)?),
            nanos,
            || filled([0.0; LANES], (n_outputs + width) * stride / LANES),
            |scratch, (block, answer)| {
                let (products, scores) = scratch.split_at_mut(n_outputs * stride / LANES);
                for (run, answer) in blocks(block.len(), stride).zip(answer.split(stride, width)?) {
                    let rows = block.start + run.start..block.start + run.end;
                    products.fill([0.0; LANES]);
                    multiply(x, rows.clone(), layout, &weights, products.as_flattened_mut());
                    self.check(context, rows, products.as_flattened())?;
                    let scores = &mut scores[..run.len().div_ceil(LANES) * width];
                    for (group, scores) in scores.chunks_exact_mut(width).enumerate() {
                        scores[0] = [0.0; LANES];
                        let outputs = scores[width - n_outputs..].iter_mut().zip(self.intercepts);
                        for (output, (score, intercept)) in outputs.enumerate() {
                            *score =
                                products[output * stride / LANES + group].map(|p| p + intercept);
                        }
                    }
                    answer.write(scores, width);
                }
                Ok(())
            },
        )
    }

    /// Finds bad input, which shows in the products. An intercept of −∞ rules its class out.
    fn check(&self, context: &Context, rows: Range<usize>, products: &[f64]) -> Result<()> {
        if let Some(position) = first_non_finite(products) {
            self.x.check_finite(context, "X")?;
            ensure!(first_non_finite(self.weights).is_none(), "coef_ contains NaN or infinity");
            let row = rows.start + position % (products.len() / self.n_outputs());
            return Err(invalid!("the score of row {row} of X overflows"));
        }
        ensure!(!self.intercepts.iter().any(|b| b.is_nan()), "intercept_ contains NaN");
        Ok(())
    }
}
