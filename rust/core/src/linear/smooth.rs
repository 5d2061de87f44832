//! Ways to spare the [`Descent`] most of the data: samples of the rows to start with, and under a
//! lasso term a working set of the columns.

use super::columns::Columns;
use super::data::Data;
use super::descent::{Descent, Goal};
use super::loss::Loss;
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
pub const FIRST_WORKING_SET: usize = 64;

/// Of the rows with curvature, the values that are always cheap to copy, and the most to be copied.
const FEW_SWEPT_VALUES: f64 = 1e5;
const MOST_SWEPT_VALUES: f64 = 1e6;

/// Newton steps by coordinate descent that have not arrived after so many are not going to.
const MOST_SWEEPING_STEPS: usize = 300;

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
    let Columns { scales, densities, .. } = objective.columns;
    let is_loose = |(scale, density): &(&f64, &f64)| {
        objective.ridge * scale.powi(2) < 0.01 / (n_rows as f64 * *density)
            && objective.lasso * *scale < 0.1 / (n_rows as f64 * density.sqrt())
    };
    let loose = scales.iter().zip(densities).filter(is_loose);
    let rarest = loose.fold(1.0, |rarest, (_, density)| density.min(rarest));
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
    if objective.lasso == 0.0 || !objective.is_wide() {
        return Ok(point);
    }
    let reach = if can_sweep(objective) { 2000.0 } else { 100.0 };
    let mut factor = strongest_pull(objective, &point).min(1e15) / reach;
    if factor <= 2.0 {
        return Ok(point);
    }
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

/// The largest gradient, as a multiple of the lasso term's.
pub fn strongest_pull(objective: &Objective, point: &Point) -> f64 {
    let pulls =
        point.gradient.iter().zip(objective.lasso_factors()).filter(|(_, lasso)| *lasso > 0.0);
    pulls.map(|(g, lasso)| g.abs() / lasso).fold(0.0, f64::max)
}

/// Whether [coordinate descent](super::coordinates) applies.
fn can_sweep(objective: &Objective) -> bool {
    let data = objective.data;
    data.x.is_sparse()
        && data.remote.is_none()
        && objective.n_outputs() == 1
        && !matches!(objective.loss, Loss::Hinge(_))
}

/// It pays once few rows hold the curvature: they are then cheap to copy, and quasi-Newton steps slow.
fn should_sweep(objective: &Objective, point: &Point) -> bool {
    let participation = point.curvatures[0] / objective.peak_curvature();
    let n_values = participation * objective.data.n_stored() as f64;
    can_sweep(objective)
        && n_values < if participation < 0.3 { MOST_SWEPT_VALUES } else { FEW_SWEPT_VALUES }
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
    let (mut is_solved, mut least_size, mut has_swept) = (false, FIRST_WORKING_SET, false);
    loop {
        if !has_swept && should_sweep(objective, point) && descent.start_sweeping() {
            let outcome =
                descent.run(objective, point, Goal { most_steps: MOST_SWEEPING_STEPS, ..goal })?;
            if outcome == Outcome::Converged && descent.violation <= goal.gradient {
                return Ok(outcome);
            }
            (is_solved, has_swept) = (false, true);
        }
        let (kept, is_complete) = working_set(objective, point, least_size);
        let gradient = objective.largest_entry(&objective.steepest(point));
        if is_solved
            && gradient <= goal.gradient.max(descent.violation)
            && excluded_gap(objective, point) <= 0.1 * goal.gap * goal.scale(point.value)
            && goal.uncertainty(objective, point) <= goal.certainty.max(descent.violation)
        {
            return Ok(Outcome::Converged);
        }
        if point.theta.iter().filter(|&&theta| theta != 0.0).count() >= goal.most_columns {
            return Ok(Outcome::OutOfSteps);
        }
        // While columns are still waiting to enter, a rough answer will do.
        let rough = Goal {
            gradient: (0.1 * gradient).max(1e-12),
            gap: goal.gap.max(1e-3),
            certainty: f64::INFINITY,
            ..goal
        };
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
pub fn working_set(objective: &Objective, point: &Point, least_size: usize) -> (Vec<usize>, bool) {
    let n = objective.columns.len();
    let (mut pulls, mut sizes) = (vec![0.0f64; n], vec![0.0f64; n]);
    for (gradient, theta) in point.gradient.chunks(n + 1).zip(point.theta.chunks(n + 1)) {
        pulls.iter_mut().zip(gradient).for_each(|(pull, g)| *pull = pull.max(g.abs()));
        sizes.iter_mut().zip(theta).for_each(|(size, theta)| *size += theta.abs());
    }
    let (mut kept, mut waiting, mut n_eager) = (Vec::new(), Vec::new(), 0);
    for (j, ((pull, size), scale)) in
        pulls.iter().zip(sizes).zip(&objective.columns.scales).enumerate()
    {
        let lasso = objective.lasso * scale;
        if size != 0.0 {
            kept.push(j);
        } else if *pull > 0.9 * lasso {
            // A column that is nearly eager may well become so.
            n_eager += usize::from(*pull > lasso);
            waiting.push((pull - lasso, j));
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
    let mut columns = objective.columns.select(kept);
    let per_row =
        if data.x.is_sparse() { columns.densities.iter().sum() } else { kept.len() as f64 };
    let n_stored = per_row * data.n_rows() as f64;
    let copy;
    if data.remote.is_none() && !kept.is_empty() && n_stored < 0.4 * data.n_stored() as f64 {
        copy = data.copy_columns(objective.context, &columns.indices, n_stored as usize)?;
        data = Data { x: copy.matrix(objective.context, kept.len())?, shift: &[], ..data };
        columns.indices = (0..kept.len()).collect();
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
