//! The relaxation method of Motzkin and Schoenberg, from weights that are mostly right.
//!
//! The rule's step is far too long for a row that is barely wrong, and undoes as much as it mends.
//! Here a row whose margin `m` is short of the goal `g` moves the weights just far enough to
//! mirror that shortfall, or nearly:
//!
//! ```text
//! (w, b) ← (w, b) + ω (g − m) y (x, 1) / ‖(x, 1)‖²
//! ```

use super::{Example, Problem, Verdict, product};
use crate::random::{Generator, Seed};
use crate::{Context, Result, dispatch};

/// The `ω` above.
const OVERSHOOT: f64 = 1.9;

/// The goal is this share of the mean size of the starting scores.
const GOAL_SHARE: f64 = 0.02;

/// As multiples of the goal: the margin that will do, and that below which a row is near.
const ENOUGH: f64 = 0.05;
const NEAR: f64 = 8.0;

/// A round makes progress if its wrong rows are at most this share of the fewest so far.
const PROGRESS: f64 = 0.95;

/// Each round scores all rows, and then spends as long again on the near ones. The search gives up
/// once most rounds have made no progress.
pub fn seek(context: &Context, problem: Problem, start: (Vec<f64>, f64)) -> Result<Verdict> {
    let (weights, intercept) = start;
    let mut plane = Plane { problem, weights, intercept, scratch: Vec::new() };
    let (mut generator, examples) = (Generator::new(Seed([1, 2, 3, 4]), 0), problem.examples);
    let (mut first_goal, mut fewest, mut lead) = (None, f64::INFINITY, -1);
    loop {
        let margins = plane.margins(context)?;
        let mean_size = || margins.iter().map(|m| m.abs()).sum::<f64>() / margins.len() as f64;
        let goal = *first_goal.get_or_insert_with(|| GOAL_SHARE * mean_size());
        let n_wrong = margins.len() - margins.iter().filter(|&&m| m > ENOUGH * goal).count();
        if n_wrong == 0 {
            return Ok(Verdict::Separable(plane.weights, plane.intercept));
        }
        let is_progress = n_wrong as f64 <= PROGRESS * fewest;
        (fewest, lead) = if is_progress { (n_wrong as f64, lead + 1) } else { (fewest, lead - 1) };
        if lead < 0 || !goal.is_normal() {
            return Ok(Verdict::Unknown);
        }
        let near = examples.iter().zip(margins).filter(|(_, margin)| *margin < NEAR * goal);
        let mut near: Vec<_> = near.map(|(&example, _)| (example, None)).collect();
        for last in (1..near.len()).rev() {
            near.swap(last, generator.below(last as u64 + 1) as usize);
        }
        for _ in 0..examples.len().div_ceil(near.len().max(1)) {
            if plane.relax(context, &mut near, goal)? > 0.5 * goal {
                break;
            }
        }
    }
}

struct Plane<'a> {
    problem: Problem<'a>,
    weights: Vec<f64>,
    intercept: f64,
    scratch: Vec<f64>,
}

/// Rows between checks for an interruption.
const CHUNK: usize = 256;

impl Plane<'_> {
    fn margins(&mut self, context: &Context) -> Result<Vec<f64>> {
        let mut margins = Vec::with_capacity(self.problem.examples.len());
        for examples in self.problem.examples.chunks(CHUNK) {
            context.check()?;
            dispatch!(simd => for &(index, positive) in examples {
                let row = self.problem.row(index, &mut self.scratch);
                let score = product(simd, row, &self.weights) + self.intercept;
                margins.push(if positive { score } else { -score });
            });
        }
        Ok(margins)
    }

    /// One pass over the examples, which keep their squared lengths. Returns the lowest margin.
    fn relax(
        &mut self,
        context: &Context,
        examples: &mut [(Example, Option<f64>)],
        goal: f64,
    ) -> Result<f64> {
        let (one, mut lowest) = (f64::from(self.problem.fit_intercept), f64::INFINITY);
        for examples in examples.chunks_mut(CHUNK) {
            context.check()?;
            dispatch!(simd => for ((index, positive), square) in examples {
                let row = self.problem.row(*index, &mut self.scratch);
                let sign = if *positive { 1.0 } else { -1.0 };
                let margin = sign * (product(simd, row, &self.weights) + self.intercept);
                lowest = lowest.min(margin);
                if margin < goal {
                    let square = *square.get_or_insert_with(|| {
                        let mut sum = one;
                        row.for_each(|_, value| sum += value * value);
                        sum
                    });
                    let step = if square > 0.0 { OVERSHOOT * (goal - margin) / square } else { 0.0 };
                    row.add_scaled_to(sign * step, &mut self.weights);
                    self.intercept += sign * step * one;
                }
            });
        }
        Ok(lowest)
    }
}
