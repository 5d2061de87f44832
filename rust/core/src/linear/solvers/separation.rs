//! Whether an unpenalised logistic regression has no minimum, and which columns are the cause.
//!
//! That is so if some direction raises a row's margin over another class and lowers none. Where
//! every margin can rise, the loss falls towards 0. Otherwise the descent seems to converge, yet
//! Newton's step keeps raising the separated rows' margins by about 1 while the others settle.

use std::cmp::Ordering;
use std::f64::consts::LN_2;

use ndarray::{Array2, ArrayViewMut1};

use super::curvature::{Plan, factor, mean_hessian};
use super::descent::Descent;
use super::line_search::{Direction, search};
use super::objective::{Objective, Point, difference};
use crate::Result;
use crate::linalg::Cholesky;
use crate::linalg::vector::dot;
use crate::linear::certificate::{Certificate, History, StoppingRule};
use crate::linear::passes::{MarginChanges, Sampling};
use crate::linear::problem::Separation;
use crate::memory::{collect, copied, push};

/// The tolerance at which separation shows best: settled, but with curvature left to measure.
const SETTLED_TOL: f64 = 1e-4;

/// A descent that has not settled is examined after so many steps, and less often later on.
const FIRST_STEPS: usize = 10;

const MOST_NEWTON_STEPS: usize = 25;

/// A step that raises no margin by this much is converging.
const SETTLED: f64 = 0.1;

/// The largest fall of a margin, relative to the largest rise, that counts as none.
const NO_FALL: f64 = 1e-5;

/// The same for a stretch of the descent, in which the other rows are still settling.
const NO_DRIFTING_FALL: f64 = 1e-3;

/// Where those stretches end.
const DRIFT_GRADIENTS: [f64; 4] = [1e-6, 1e-7, 1e-8, 1e-9];
const MOST_DRIFT_STEPS: usize = 300;

/// A row with a larger margin no longer affects the fit.
const OUT_OF_SIGHT: f64 = 36.0;

/// A column is named as part of a direction if its entry is this large beside the largest.
const CHIEF_PART: f64 = 0.2;

/// Descends from `point` until that is clear.
pub fn find(
    objective: &Objective,
    rule: StoppingRule,
    point: &mut Point,
    descent: &mut Descent,
    history: &mut History,
) -> Result<Option<Separation>> {
    // A row on the wrong side alone would lose twice this.
    let floor = 0.5 * LN_2 * objective.rows.least_weight() / point.weight;
    let goal = |found: Certificate| {
        if found.value < floor { 0.0 } else { (rule.violation(found) / SETTLED_TOL).powi(2) }
    };
    let mut steps = FIRST_STEPS;
    loop {
        let limit = history.limit;
        history.limit = limit.min(history.n_iter() + steps);
        let is_settled =
            goal(descent.run(objective, point, history, &goal)?) <= 1.0 || history.left() > 0;
        history.limit = limit;
        if point.value < floor {
            return along(objective, &point.theta);
        }
        if is_settled {
            return by_newtons_steps(objective, point, descent, history);
        }
        if let Some(found) = by_undecided_rows(objective, point)? {
            return Ok(Some(found));
        }
        if history.left() == 0 {
            return Ok(None);
        }
        steps = steps.max(history.n_iter() / 4);
    }
}

/// Tries the part of `θ` that moves none of the rows which hold the curvature.
fn by_undecided_rows(objective: &Objective, point: &Point) -> Result<Option<Separation>> {
    if Plan::new(objective, point, 1.0).is_none_or(|plan| plan.is_shared)
        || point.curvature() > 0.1 * objective.peak_curvature()
    {
        return Ok(None);
    }
    let threshold = point.curvature() * point.weight / objective.n_rows() as f64;
    let sampling = Sampling { is_shared: false, threshold, drops_small: true };
    let mut hessian = mean_hessian(objective, objective.query(&point.theta), sampling, 1.0)?;
    hessian.diag_mut().mapv_inplace(|entry| entry.max(1e-30));
    let Some(factor) = Cholesky::with_raised_diagonal(hessian.view(), [1e-5])? else {
        return Ok(None);
    };
    let (direction, changes) = unseen_part(objective, point, &hessian, &factor)?;
    if separates(changes) { along(objective, &direction) } else { Ok(None) }
}

/// The part of `θ` that `hessian` cannot see, and what it does to the margins. `factor` is of that
/// matrix with its diagonal slightly raised.
fn unseen_part(
    objective: &Objective,
    point: &Point,
    hessian: &Array2<f64>,
    factor: &Cholesky,
) -> Result<(Vec<f64>, MarginChanges)> {
    let mut direction = copied(&point.theta)?;
    for _ in 0..2 {
        let rows = hessian.as_slice().expect("it is in C order").chunks(direction.len());
        let mut seen = collect(rows.map(|row| dot(row, &direction)))?;
        factor.solve(ArrayViewMut1::from(&mut seen));
        direction = difference(&direction, &seen)?;
    }
    let changes = margin_changes(objective, &point.theta, &direction, f64::INFINITY)?;
    Ok((direction, changes))
}

/// Tests a `point` at which the descent has settled, and may move it on.
fn by_newtons_steps(
    objective: &Objective,
    point: &mut Point,
    descent: &mut Descent,
    history: &mut History,
) -> Result<Option<Separation>> {
    for step in 0..MOST_NEWTON_STEPS {
        // A sampled Hessian is enough to acquit.
        let plan = Plan::new(objective, point, if step == 0 { 1.0 } else { f64::INFINITY });
        let Some(plan) = plan.filter(|plan| !plan.is_shared) else {
            return match by_one_column(objective)? {
                None => by_drift(objective, point, descent, history),
                found => Ok(found),
            };
        };
        let hessian = plan.hessian(objective, point)?;
        let factor = factor(hessian.view(), false)?;
        let mut newton = collect(point.gradient.iter().map(|g| -g))?;
        factor.solve(ArrayViewMut1::from(&mut newton));
        let stepping = margin_changes(objective, &point.theta, &newton, OUT_OF_SIGHT)?;
        if separates(stepping) {
            return along(objective, &newton);
        }
        // Separated rows may have lost their curvature already.
        let (direction, unseen) = match stepping.widest > OUT_OF_SIGHT / 2.0 {
            true => unseen_part(objective, point, &hessian, &factor)?,
            false => Default::default(),
        };
        if separates(unseen) {
            return along(objective, &direction);
        }
        if stepping.rise < SETTLED && (unseen.rise < SETTLED || plan.is_exact()) {
            return Ok(None);
        }
        if step == 0
            && let Some(found) = by_one_column(objective)?
        {
            return Ok(Some(found));
        }
        if plan.is_exact() {
            let direction = Direction {
                slope: dot(&newton, &point.gradient),
                step: newton,
                keeps_signs: false,
            };
            let next =
                if history.left() > 0 { search(objective, point, &direction)? } else { None };
            let Some((next, _)) = next else { break };
            *point = next;
            history.record(point.value)?;
        }
    }
    Ok(None)
}

/// Without a Hessian, the descent stands in for Newton's steps. As it gains digits, separated rows'
/// margins keep rising, while the others change less and less.
fn by_drift(
    objective: &Objective,
    point: &mut Point,
    descent: &mut Descent,
    history: &mut History,
) -> Result<Option<Separation>> {
    for gradient in DRIFT_GRADIENTS {
        let (before, limit) = (copied(&point.theta)?, history.limit);
        history.limit = limit.min(history.n_iter() + MOST_DRIFT_STEPS);
        descent.run(objective, point, history, &|found| (found.gradient / gradient).powi(2))?;
        let is_slow = history.left() == 0;
        history.limit = limit;
        let drift = difference(&point.theta, &before)?;
        let changes = margin_changes(objective, &before, &drift, f64::INFINITY)?;
        if changes.rise >= 1.0 && changes.fall <= NO_DRIFTING_FALL * changes.rise {
            return along(objective, &drift);
        }
        if is_slow || (changes.rise < SETTLED && gradient < DRIFT_GRADIENTS[0]) {
            break;
        }
    }
    Ok(None)
}

/// The commonest kind, found without a Hessian: a column with a threshold that no class straddles,
/// such as a word that one class never uses.
fn by_one_column(objective: &Objective) -> Result<Option<Separation>> {
    let n_classes = objective.n_outputs().max(2);
    let extents = objective.rows.extents(objective.context, n_classes)?;
    // Without an intercept the threshold is 0, which a range that is stretched to hold it enforces.
    let reach = if objective.fit_intercept { f64::NEG_INFINITY } else { 0.0 };
    let (mut columns, mut ranges) = (Vec::new(), copied(&extents[..n_classes])?);
    for (column, extents) in extents.chunks(n_classes).enumerate() {
        for (range, [low, high]) in ranges.iter_mut().zip(extents) {
            *range = [-low.max(reach), high.max(reach)];
        }
        ranges.sort_unstable_by(|a, b| a.partial_cmp(b).unwrap_or(Ordering::Equal));
        let mut highest = f64::NEG_INFINITY;
        let has_threshold = ranges.windows(2).any(|pair| {
            highest = highest.max(pair[0][1]);
            highest <= pair[1][0]
        });
        if has_threshold && ranges[0][0] < ranges[n_classes - 1][1] {
            push(&mut columns, column)?;
        }
    }
    Ok((!columns.is_empty()).then_some(Separation { columns, is_combination: false }))
}

/// The cause, given a `direction` that separates. Single columns are the plainer one, if any will do.
fn along(objective: &Objective, direction: &[f64]) -> Result<Option<Separation>> {
    if let Some(found) = by_one_column(objective)? {
        return Ok(Some(found));
    }
    let part = |j: usize| {
        direction[j..].iter().step_by(objective.width()).fold(0.0, |most, d| d.abs().max(most))
    };
    let mut parts = collect(
        objective.columns.indices.iter().enumerate().map(|(j, &column)| (part(j), column)),
    )?;
    parts.sort_unstable_by(|a, b| b.0.total_cmp(&a.0));
    let chief = parts.iter().take_while(|(part, _)| *part >= CHIEF_PART * parts[0].0);
    Ok(Some(Separation {
        columns: collect(chief.map(|&(_, column)| column))?,
        is_combination: true,
    }))
}

fn margin_changes(
    objective: &Objective,
    theta: &[f64],
    step: &[f64],
    horizon: f64,
) -> Result<MarginChanges> {
    objective.rows.margin_changes(objective.context, objective.query(theta), step, horizon)
}

fn separates(changes: MarginChanges) -> bool {
    changes.rise >= SETTLED && changes.fall <= NO_FALL * changes.rise
}
