//! Which loop takes a group through a batch.

use std::ops::Range;

use super::batch::{Batch, Prefetch};
use super::blocks::{self, BLOCK};
use super::group::Group;
use super::row::GROUP_SIZE;
use super::visit::{self, HINGE, PERCEPTRON, SMOOTH, Span, TEXTBOOK};
use crate::dispatch;
use crate::perceptron::descent::Loss;

impl Group {
    /// If `learning`, takes the steps on a batch; otherwise only tallies its mistakes.
    pub fn visit(&mut self, batch: &Batch, prefetch: Prefetch, learning: bool) {
        if let Some((largest, quads)) = batch.extent {
            self.largest_value = self.largest_value.max(largest);
            self.most_terms = self.most_terms.max(4.0 * quads as f64);
        }
        let span = |rows: Range<usize>| Span { batch, rows, prefetch, learning };
        let (n_rows, mistakes_before) = (batch.labels.len(), self.outputs.tallies[0].mistakes);
        let is_textbook =
            batch.weights.is_empty() && !self.rule.is_penalised() && !self.shape.averages;
        match self.rule.descent.map(|descent| descent.loss) {
            _ if !learning => self.visit_as::<PERCEPTRON>(span(0..n_rows)),
            Some(Loss::Hinge { .. }) => self.visit_as::<HINGE>(span(0..n_rows)),
            Some(_) => self.visit_as::<SMOOTH>(span(0..n_rows)),
            None if !is_textbook => self.visit_as::<PERCEPTRON>(span(0..n_rows)),
            None => {
                let (blocks_bound, mut next) = (self.blocks_bound(batch), 0);
                while next < n_rows {
                    let mut rows = next..n_rows;
                    if let Some(bound) = blocks_bound {
                        next = self.visit_blocks(batch, next, bound);
                        rows = next..n_rows.min(next + BLOCK);
                    }
                    next = rows.end;
                    self.visit_as::<TEXTBOOK>(span(rows));
                }
            }
        }
        self.errs_often = 8 * (self.outputs.tallies[0].mistakes - mistakes_before) > n_rows;
    }

    fn visit_as<const KIND: u8>(&mut self, span: Span) {
        dispatch!(simd => match (self.shape.size, self.shape.sparse) {
            (1, false) => visit::rows::<_, 1, false, KIND>(simd, self, span),
            (1, true) => visit::rows::<_, 1, true, KIND>(simd, self, span),
            (_, false) => visit::rows::<_, GROUP_SIZE, false, KIND>(simd, self, span),
            (_, true) => visit::rows::<_, GROUP_SIZE, true, KIND>(simd, self, span),
        });
    }

    /// A bound on the rounding of any score in the batch, if [`blocks`] suit it. They would not
    /// notice an overflow.
    fn blocks_bound(&self, batch: &Batch) -> Option<f64> {
        let [negative, positive] = self.outputs.steps[0];
        let travel = positive.max(-negative) * batch.labels.len() as f64;
        let weight = self.progress.largest_weight + travel * self.largest_value;
        let score =
            self.most_terms * self.largest_value * weight + self.intercepts[0].abs() + travel;
        let pays = self.errs_often
            && !self.shape.sparse
            && self.shape.size == 1
            && self.most_terms <= blocks::MOST_TERMS;
        let is_safe =
            negative != 0.0 && positive != 0.0 && score < 1e300 && self.largest_value < 1e150;
        (pays && is_safe)
            .then_some(2.0 * f64::EPSILON * (self.most_terms + 2.0 * BLOCK as f64) * score)
    }

    fn visit_blocks(&mut self, batch: &Batch, first: usize, rounding_bound: f64) -> usize {
        let mut output = blocks::Output {
            weights: self.weights.as_chunks_mut().0,
            intercept: self.intercepts[0],
            fit_intercept: self.rule.fit_intercept,
            label: self.outputs.labels[0],
            steps: self.outputs.steps[0],
            rounding_bound,
            mistakes: 0,
            loss: 0.0,
        };
        let next = dispatch!(simd => blocks::visit(simd, &mut output, batch, first));
        let largest_step = output.steps[1].max(-output.steps[0]);
        self.progress.largest_weight += output.mistakes as f64 * largest_step * self.largest_value;
        self.intercepts[0] = output.intercept;
        self.outputs.tallies[0].mistakes += output.mistakes;
        self.outputs.tallies[0].loss += output.loss;
        next
    }
}
