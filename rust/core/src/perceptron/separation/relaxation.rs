//! The relaxation method of Motzkin and Schoenberg, from weights that are mostly right.
//!
//! The rule's step is far too long for a row that is barely wrong, and undoes as much as it mends.
//! Here a row whose margin `m` is short of the goal `g` moves the weights just far enough to
//! mirror that shortfall, or nearly:
//!
//! ```text
//! (w, b) ← (w, b) + ω (g − m) y (x, 1) / ‖(x, 1)‖²
//! ```
//!
//! Each step comes nearer to every hyperplane that meets the goal. So if there is one, the squared
//! lengths of the steps have a finite sum, and must fall faster than one over their number.

use super::problem::{CHUNK, Example, Hyperplane, Problem, Verdict};
use crate::memory::collect;
use crate::perceptron::order::shuffle;
use crate::perceptron::stopping::Trend;
use crate::random::{Generator, Seed};
use crate::{Context, Result, dispatch};

/// The `ω` above.
const OVERSHOOT: f64 = 1.9;

/// The goal is this share of the mean size of the starting scores.
const GOAL_SHARE: f64 = 0.02;

/// As multiples of the goal: the margin that will do, and that below which a row is in the working
/// set.
const ENOUGH: f64 = 0.05;
const NEAR: f64 = 8.0;

const LEAST_ROUNDS: usize = 4;
const MOST_ROUNDS: usize = 1 << 8;

/// Starts from a hyperplane and its `margins`. Each round spends the time of one pass over all rows
/// on the working set, and then scores all rows. The search gives up once doubling the rounds fails to
/// cut the squared steps to the share `fall`. Also returns the number of passes.
pub fn seek(
    context: &Context,
    problem: Problem,
    mut plane: Hyperplane,
    mut margins: Vec<f64>,
    fall: f64,
) -> Result<(Verdict, usize)> {
    let (mut generator, mut trend) = (Generator::new(Seed([1, 2, 3, 4]), 0), Trend::default());
    let goal = GOAL_SHARE * margins.iter().map(|m| m.abs()).sum::<f64>() / margins.len() as f64;
    let mut has_stalled = false;
    loop {
        if margins.iter().all(|&margin| margin > ENOUGH * goal) {
            return Ok((Verdict::Separable(plane), 2 * trend.len()));
        }
        if (has_stalled && trend.len() >= LEAST_ROUNDS) || trend.len() == MOST_ROUNDS {
            return Ok((Verdict::Unknown, 2 * trend.len()));
        }
        let near = problem.examples.iter().zip(margins).filter(|(_, margin)| *margin < NEAR * goal);
        let mut working_set = collect(near.map(|(&example, _)| (example, None)))?;
        shuffle(&mut working_set, &mut generator);
        let (mut passes, mut squared_steps) = (0, 0.0);
        while passes < problem.examples.len().div_ceil(working_set.len().max(1)) {
            let pass = relax(context, problem, &mut plane, &mut working_set, goal)?;
            (passes, squared_steps) = (passes + 1, squared_steps + pass.squared_steps);
            if pass.lowest_margin > 0.5 * goal {
                break;
            }
        }
        has_stalled = trend.push(squared_steps / passes as f64).is_some_and(|share| share > fall);
        margins = problem.margins(context, &plane, problem.examples)?;
    }
}

struct Pass {
    lowest_margin: f64,
    squared_steps: f64,
}

/// One pass over the working set, whose rows keep their squared lengths.
fn relax(
    context: &Context,
    problem: Problem,
    plane: &mut Hyperplane,
    working_set: &mut [(Example, Option<f64>)],
    goal: f64,
) -> Result<Pass> {
    let mut pass = Pass { lowest_margin: f64::INFINITY, squared_steps: 0.0 };
    let mut scratch = Vec::new();
    for chunk in working_set.chunks_mut(CHUNK) {
        context.check()?;
        dispatch!(simd => {
            for (example, square) in chunk {
                let (row, sign) = (problem.row(example.row, &mut scratch)?, f64::from(example.sign));
                let margin = sign * plane.score(simd, row);
                pass.lowest_margin = pass.lowest_margin.min(margin);
                if margin < goal {
                    let square = *square.get_or_insert_with(|| problem.squared_length(row));
                    let step = OVERSHOOT * (goal - margin) / square;
                    row.add_scaled_to(sign * step, &mut plane.weights);
                    plane.intercept += sign * step * f64::from(problem.fit_intercept);
                    pass.squared_steps += step * step * square;
                }
            }
            Result::Ok(())
        })?;
    }
    Ok(pass)
}
