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
use crate::data::median;
use crate::memory::collect;
use crate::perceptron::order::shuffle;
use crate::perceptron::stopping::Trend;
use crate::random::{Generator, Seed};
use crate::{Context, Result, dispatch};

/// The `ω` above.
const OVERSHOOT: f64 = 1.9;

/// The goal is this share of the median size of the starting scores, which no outlier can inflate.
const GOAL_SHARE: f64 = 0.02;

/// As multiples of the goal: the margin that will do, and that below which a row is in the working
/// set.
const ENOUGH: f64 = 0.05;
const NEAR: f64 = 8.0;

const LEAST_ROUNDS: usize = 4;
const MOST_ROUNDS: usize = 1 << 8;

/// The search goes on while doubling its rounds cuts its squared steps to this share: the larger one
/// once the classes are nearly separated.
const FALL: f64 = 0.5;
const HOPEFUL_FALL: f64 = 0.8;

/// A hyperplane has the freedom to mend about as many rows as there are columns.
const COLUMNS_PER_WRONG_ROW: usize = 3;

pub struct Attempt {
    pub verdict: Verdict,
    /// Its work, in passes over all rows.
    pub passes: usize,
    /// Whether it met a hyperplane with so few rows wrong that the classes are probably separable.
    pub nearly_separated: bool,
}

/// Starts from a hyperplane and its `margins`. Each round spends the time of one pass over all rows
/// on the working set, and then scores all rows.
pub fn seek(
    context: &Context,
    problem: Problem,
    mut plane: Hyperplane,
    mut margins: Vec<f64>,
) -> Result<Attempt> {
    let (mut generator, mut trend) = (Generator::new(Seed([1, 2, 3, 4]), 0), Trend::default());
    let mut sizes = collect(margins.iter().map(|margin| margin.abs()).filter(|&size| size > 0.0))?;
    let goal = GOAL_SHARE * if sizes.is_empty() { 1.0 } else { median(&mut sizes) };
    let (mut share, mut nearly_separated) = (None, false);
    let verdict = loop {
        if margins.iter().all(|&margin| margin > ENOUGH * goal) {
            break Verdict::Separable(plane);
        }
        let n_wrong = margins.iter().filter(|&&margin| margin <= 0.0).count();
        nearly_separated |= COLUMNS_PER_WRONG_ROW * n_wrong <= problem.x.n_cols();
        let fall = if nearly_separated { HOPEFUL_FALL } else { FALL };
        let has_stalled = share.is_some_and(|share| share > fall);
        if (has_stalled && trend.len() >= LEAST_ROUNDS) || trend.len() == MOST_ROUNDS {
            break Verdict::Unknown;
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
        share = trend.push(squared_steps / passes as f64);
        margins = problem.margins(context, &plane, problem.examples)?;
    };
    Ok(Attempt { verdict, passes: 2 * trend.len(), nearly_separated })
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
