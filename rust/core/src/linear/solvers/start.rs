//! A good point to start the descent from, found by easier problems: on tall data by samples of the
//! rows, and on wide data under a lasso term by stronger penalties.

use super::descent::Descent;
use super::objective::{Objective, Point};
use super::working_set::descend;
use crate::Result;
use crate::linear::certificate::{Certificate, History};
use crate::linear::columns::Columns;
use crate::memory::copied;

/// Each sample is this many times the one before, and each penalty this many times weaker.
const GROWTH: usize = 6;

/// The least size of a sample, in rows per parameter and in runs.
const ROWS_PER_PARAMETER: usize = 15;
const LEAST_RUNS: usize = 24;

/// The fewest values of a column that keep its coefficient in a sample sensible.
const LEAST_ENTRIES: usize = 30;

/// A lasso term this many times weaker than the strongest gradient can be reached in one go.
const REACH: f64 = 100.0;
const SPARSE_REACH: f64 = 2000.0;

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
        return follow_path(objective, objective.evaluate(theta)?, descent, history);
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

/// With about as many parameters as rows, a weak lasso term is nearly a linear programme, on which
/// steps from afar zigzag.
fn follow_path(
    objective: &Objective,
    mut point: Point,
    descent: &mut Descent,
    history: &mut History,
) -> Result<Point> {
    if objective.lasso == 0.0 || !objective.is_wide {
        return Ok(point);
    }
    let rows = point.gradient.chunks(objective.width());
    let pulls = rows.flat_map(|row| {
        row.iter().zip(&objective.columns.scales).map(|(g, scale)| g.abs() / scale)
    });
    let is_sparse = objective.rows.shape().is_sparse && objective.n_outputs() == 1;
    let reach = if is_sparse { SPARSE_REACH } else { REACH };
    let mut factor = (pulls.fold(0.0, f64::max) / objective.lasso).min(1e15) / reach;
    while factor > 2.0 {
        let (ridge, lasso) = (objective.ridge * factor, objective.lasso * factor);
        let stage = Objective { ridge, lasso, ..*objective };
        point = stage.evaluate(point.theta)?;
        let mut steps = History::new(history.left().min(200), point.value);
        let steepest = 0.01 * stage.largest_gradient(&point);
        let goal = |found: Certificate| {
            (found.excess / (1e-3 * found.value.abs())).max((found.gradient / steepest).powi(2))
        };
        descend(&stage, &mut point, descent, &mut steps, &goal)?;
        history.skip(steps.n_iter())?;
        descent.forget();
        factor /= GROWTH as f64;
        if factor <= 2.0 {
            point = objective.evaluate(point.theta)?;
        }
    }
    Ok(point)
}
