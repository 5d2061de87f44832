//! How far to go along a direction. The first trial, a full step, is nearly always taken.

use super::objective::{Objective, Point};
use crate::Result;
use crate::linalg::vector::{add_scaled, dot};
use crate::memory::copied;

const MOST_TRIALS: usize = 50;

/// The share of the promised decrease that a step must deliver.
const SUFFICIENT: f64 = 1e-4;

/// The share of the slope that may remain after a step.
const FLAT: f64 = 0.8;

pub struct Direction {
    pub step: Vec<f64>,
    /// The change of the objective that the first derivatives promise for the full step.
    pub slope: f64,
    /// Whether an entry that would change its sign stops at 0.
    pub keeps_signs: bool,
}

#[derive(Clone, Copy)]
struct Trial {
    length: f64,
    value: f64,
    slope: f64,
}

/// A better point and the step's length, by Wolfe's conditions; under a lasso term, by backtracking alone.
pub fn search(
    objective: &Objective,
    start: &Point,
    direction: &Direction,
) -> Result<Option<(Point, f64)>> {
    let noise = objective.noise() * start.value.abs();
    let mut short = Trial { length: 0.0, value: start.value, slope: direction.slope };
    let (mut long, mut best, mut length) = (None, None, 1.0);
    for _ in 0..MOST_TRIALS {
        let point = objective.evaluate(advance(objective, start, direction, length)?)?;
        let trial =
            Trial { length, value: point.value, slope: dot(&point.gradient, &direction.step) };
        let decreased = point.value <= start.value + SUFFICIENT * length * direction.slope + noise;
        if decreased && (objective.lasso > 0.0 || trial.slope.abs() <= FLAT * -direction.slope) {
            return Ok(Some((point, length)));
        }
        let fell_short = decreased && trial.slope < 0.0;
        if fell_short {
            (short, best) = (trial, Some((point, length)));
        } else {
            long = Some(trial);
        }
        length = long.map_or(4.0 * length, |long| interpolate(short, long, fell_short));
    }
    Ok(best)
}

fn advance(
    objective: &Objective,
    start: &Point,
    direction: &Direction,
    length: f64,
) -> Result<Vec<f64>> {
    let mut theta = copied(&start.theta)?;
    add_scaled(&mut theta, length, &direction.step);
    if direction.keeps_signs {
        let width = objective.width();
        for (row, before) in theta.chunks_mut(width).zip(start.theta.chunks(width)) {
            for (entry, before) in row[..width - 1].iter_mut().zip(before) {
                *entry = if *entry * before < 0.0 { 0.0 } else { *entry };
            }
        }
    }
    Ok(theta)
}

/// The minimum of a parabola; or, where that has fallen short, the corner of the two tangents, for
/// the function is then more like a wall at the end of a slope.
fn interpolate(short: Trial, long: Trial, fell_short: bool) -> f64 {
    let width = long.length - short.length;
    let excess = long.value - short.value - short.slope * width;
    let share = match fell_short {
        true => 1.0 - excess / ((long.slope - short.slope) * width),
        false => -short.slope * width / (2.0 * excess),
    };
    let most = if fell_short { 0.95 } else { 0.6 };
    short.length + width * if share > 0.0 { share.clamp(0.01, most) } else { 0.25 }
}
