//! On tall data the descent starts from a fit to growing samples of the rows.

use super::descent::Descent;
use super::objective::{Objective, Point};
use crate::Result;
use crate::linear::certificate::{Certificate, History};
use crate::linear::columns::Columns;
use crate::memory::copied;

/// Each sample is this many times the one before.
const GROWTH: usize = 6;

/// The least size of a sample, in rows per parameter and in runs.
const ROWS_PER_PARAMETER: usize = 15;
const LEAST_RUNS: usize = 24;

/// The fewest values of a column that keep its coefficient in a sample sensible.
const LEAST_ENTRIES: usize = 30;

/// `theta` has no coefficients, and `baseline` is the objective there.
pub fn warm_up(
    objective: &Objective,
    theta: Vec<f64>,
    baseline: f64,
    descent: &mut Descent,
    history: &mut History,
) -> Result<Point> {
    let widest = widest_stride(objective);
    if widest < 3 || history.left() < 2 {
        return objective.evaluate(theta);
    }
    let larger = |stride: &usize| Some(stride * GROWTH).filter(|&stride| stride <= widest);
    let strides: Vec<usize> = std::iter::successors(Some(widest.min(8)), larger).collect();
    let mut start = copied(&theta)?;
    for &stride in strides.iter().rev() {
        let sample = Objective { stride, ..*objective };
        let mut point = sample.evaluate(start)?;
        // Going much below the sample's own error gains nothing.
        let error = 0.1 * (objective.n_parameters() * stride) as f64 / objective.n_rows() as f64;
        let goal = |found: Certificate| found.excess / (error * found.value.abs()).max(1e-300);
        descent.run(&sample, &mut point, &mut History::new(10, baseline), &goal)?;
        start = point.theta;
    }
    // All the samples together cost about one iteration, and count as one.
    let point = objective.evaluate(start)?;
    history.record(point.value)?;
    if point.value <= 1.1 * baseline {
        return Ok(point);
    }
    descent.forget();
    objective.evaluate(theta)
}

/// The smallest sample has one run of rows in so many.
fn widest_stride(objective: &Objective) -> usize {
    let n_rows = objective.n_rows();
    let widest = (n_rows / (ROWS_PER_PARAMETER * objective.n_parameters()))
        .min(objective.rows.n_runs() / LEAST_RUNS);
    // A column that a sample barely holds would run away, unless a penalty holds it.
    let Columns { densities, .. } = objective.columns;
    let is_loose = |&(j, density): &(usize, &f64)| {
        objective.ridge_at(j) < 0.01 / (n_rows as f64 * density)
            && objective.lasso_at(j) < 0.1 / (n_rows as f64 * density.sqrt())
    };
    let loose = densities.iter().enumerate().take_while(|_| widest > 1).filter(is_loose);
    let rarest = loose.fold(1.0, |rarest, (_, density)| density.min(rarest));
    widest.min((rarest * n_rows as f64) as usize / LEAST_ENTRIES)
}
