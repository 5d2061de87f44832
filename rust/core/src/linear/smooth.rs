//! Ways to spare the [`Descent`] most of the data: samples of the rows to start with, and under a
//! lasso term a working set of the columns.

use super::columns::Column;
use super::data::Data;
use super::descent::{Descent, Goal};
use super::objective::{Objective, Point};
use super::{Method, Outcome};
use crate::Result;

/// Each sample is this many times the one before.
const GROWTH: usize = 6;

/// The least size of a sample, in rows per parameter and in runs.
const ROWS_PER_PARAMETER: usize = 15;
const LEAST_RUNS: usize = 24;

/// The fewest values of a column that keep its coefficient in a sample sensible.
const LEAST_ENTRIES: usize = 30;

/// The columns of the first working set.
const FIRST_WORKING_SET: usize = 64;

/// Whether a few more steps cost less than the call does, so that digits are free.
pub fn is_tiny(objective: &Objective) -> bool {
    objective.pass().nanos < 40_000.0 && objective.n_parameters() <= 200
}

/// A point on all the rows, found from `theta` by fitting larger and larger samples. `baseline` is
/// the objective at `theta`.
pub fn warm_up(
    objective: &Objective,
    theta: Vec<f64>,
    descent: &mut Descent,
    baseline: f64,
) -> Result<Point> {
    let n_rows = objective.data.n_rows();
    let widest = (n_rows / (ROWS_PER_PARAMETER * objective.n_parameters()))
        .min(objective.data.n_runs() / LEAST_RUNS);
    // A column that a sample barely holds would run away, unless a penalty holds it.
    let is_loose = |column: &&Column| {
        objective.ridge * column.scale.powi(2) < 0.01 / (n_rows as f64 * column.density)
            && objective.lasso * column.scale < 0.1 / (n_rows as f64 * column.density.sqrt())
    };
    let rarest =
        objective.columns.iter().filter(is_loose).fold(1.0, |rarest, c| c.density.min(rarest));
    let widest = widest.min((rarest * n_rows as f64) as usize / LEAST_ENTRIES);
    if widest < 3 || descent.steps_left == 0 {
        return follow_path(objective, objective.evaluate(theta)?, descent);
    }
    let larger = |stride: &usize| Some(stride * GROWTH).filter(|&stride| stride <= widest);
    let strides: Vec<usize> = std::iter::successors(Some(widest.min(8)), larger).collect();
    let mut start = theta.clone();
    for &stride in strides.iter().rev() {
        let sample = Objective { stride, ..*objective };
        let mut point = sample.evaluate(start)?;
        // Going much below the sample's own error gains nothing.
        let gap = 0.1 * (objective.n_parameters() * stride) as f64 / n_rows as f64;
        let goal =
            Goal { gradient: f64::INFINITY, gap, most_steps: 10, ..Goal::new(0.0, f64::INFINITY) };
        descent.run(&sample, &mut point, goal)?;
        start = point.theta;
    }
    let point = objective.evaluate(start)?;
    if point.value <= 1.1 * baseline {
        return Ok(point);
    }
    descent.forget();
    objective.evaluate(theta)
}

/// With about as many parameters as rows, a weak lasso term is nearly a linear programme, on which
/// steps from afar zigzag. So it is approached through stronger ones.
fn follow_path(objective: &Objective, mut point: Point, descent: &Descent) -> Result<Point> {
    if objective.lasso == 0.0 || 4 * objective.n_parameters() < objective.data.n_rows() {
        return Ok(point);
    }
    let pulls =
        point.gradient.iter().zip(objective.lasso_factors()).filter(|(_, lasso)| *lasso > 0.0);
    let strongest = pulls.map(|(g, lasso)| g.abs() / lasso).fold(0.0, f64::max);
    let mut factor = strongest.min(1e15) / 100.0;
    while factor > 2.0 {
        let stage = Objective {
            ridge: objective.ridge * factor,
            lasso: objective.lasso * factor,
            ..*objective
        };
        point = stage.evaluate(point.theta)?;
        let mut descent = Descent::new(Method::QuasiNewton, descent.steps_left.min(200));
        let gradient = 0.01 * stage.largest_entry(&stage.steepest(&point));
        descend(
            &stage,
            &mut point,
            &mut descent,
            Goal { gradient, ..Goal::new(1e-2, f64::INFINITY) },
        )?;
        factor /= GROWTH as f64;
    }
    objective.evaluate(point.theta)
}

/// Moves `point` to the minimum.
pub fn descend(
    objective: &Objective,
    point: &mut Point,
    descent: &mut Descent,
    goal: Goal,
) -> Result<Outcome> {
    if objective.lasso == 0.0 || objective.columns.len() <= 4 * FIRST_WORKING_SET {
        return descent.run(objective, point, goal);
    }
    let (mut is_solved, mut least_size) = (false, FIRST_WORKING_SET);
    loop {
        let (kept, is_complete) = working_set(objective, point, least_size);
        let gradient = objective.largest_entry(&objective.steepest(point));
        if is_solved
            && gradient <= goal.gradient.max(descent.violation)
            && excluded_gap(objective, point) <= 0.1 * goal.gap * goal.scale(point.value)
        {
            return Ok(Outcome::Converged);
        }
        // While columns are still waiting to enter, a rough answer will do.
        let rough = Goal { gradient: (0.1 * gradient).max(1e-12), gap: goal.gap.max(1e-3), ..goal };
        let steps_before = descent.steps_left;
        let outcome = descend_within(
            objective,
            &kept,
            point,
            descent,
            if is_complete { goal } else { rough },
        )?;
        let stood_still = descent.steps_left == steps_before;
        if outcome != Outcome::Converged || (is_complete && stood_still) {
            return Ok(outcome);
        }
        is_solved = is_complete;
        least_size = if stood_still { 2 * kept.len() } else { least_size };
    }
}

/// Roughly what the entries at 0 could still gain.
fn excluded_gap(objective: &Objective, point: &Point) -> f64 {
    let entries = objective.steepest(point).into_iter().zip(&point.theta);
    let squares: f64 = entries.filter(|(_, theta)| **theta == 0.0).map(|(g, _)| g * g).sum();
    squares / (point.value.min(1.0) * 0.01)
}

/// The columns in use and those most eager to enter, and whether that is all that want to.
fn working_set(objective: &Objective, point: &Point, least_size: usize) -> (Vec<usize>, bool) {
    let (width, steepest) = (objective.width(), objective.steepest(point));
    let lasso = objective.lasso_factors();
    let (mut kept, mut waiting, mut n_eager) = (Vec::new(), Vec::new(), 0);
    for j in 0..width - 1 {
        let entries = || (j..point.theta.len()).step_by(width);
        if entries().any(|entry| point.theta[entry] != 0.0) {
            kept.push(j);
            continue;
        }
        let excess =
            entries().map(|entry| point.gradient[entry].abs() - lasso[j]).fold(f64::MIN, f64::max);
        n_eager += usize::from(entries().any(|entry| steepest[entry] != 0.0));
        // A column that is nearly eager may well become so.
        if excess > -0.1 * lasso[j] {
            waiting.push((excess, j));
        }
    }
    // No more columns than rows are in use at a minimum.
    let growth = kept.len().min(objective.data.n_rows() / 3);
    let room = (kept.len() + growth).max(least_size) - kept.len();
    if waiting.len() > room {
        waiting.select_nth_unstable_by(room, |a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
        waiting.truncate(room);
    }
    kept.extend(waiting.iter().map(|&(_, j)| j));
    kept.sort_unstable();
    (kept, 4 * n_eager <= room)
}

/// Minimises over the columns `kept`, copied out of the data if they are a small part of it.
fn descend_within(
    objective: &Objective,
    kept: &[usize],
    point: &mut Point,
    descent: &mut Descent,
    goal: Goal,
) -> Result<Outcome> {
    let (mut data, width) = (objective.data, objective.width());
    let mut columns: Vec<Column> = kept.iter().map(|&j| objective.columns[j]).collect();
    let n_stored = columns
        .iter()
        .map(|column| if data.x.is_sparse() { column.density } else { 1.0 })
        .sum::<f64>()
        * data.n_rows() as f64;
    let copy;
    if data.remote.is_none() && !kept.is_empty() && n_stored < 0.4 * data.n_stored() as f64 {
        let indices: Vec<usize> = columns.iter().map(|column| column.index).collect();
        copy = data.copy_columns(objective.context, &indices, n_stored as usize)?;
        data = Data { x: copy.matrix(objective.context, kept.len())?, shift: &[], ..data };
        columns.iter_mut().enumerate().for_each(|(slot, column)| column.index = slot);
    }
    let part = Objective { data, columns: &columns, ..*objective };
    let row = |k: usize| kept.iter().copied().chain([width - 1]).map(move |j| k * width + j);
    let entries: Vec<usize> = (0..objective.n_outputs()).flat_map(row).collect();
    let mut inner = part.evaluate(entries.iter().map(|&entry| point.theta[entry]).collect())?;
    descent.forget();
    let outcome = descent.run(&part, &mut inner, goal)?;
    let mut theta = std::mem::take(&mut point.theta);
    entries.iter().zip(inner.theta).for_each(|(&entry, value)| theta[entry] = value);
    *point = objective.evaluate(theta)?;
    Ok(outcome)
}
