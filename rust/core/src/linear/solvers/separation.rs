//! Whether an unpenalised logistic regression has no minimum.
//!
//! That is so if some direction raises a row's margin over another class and lowers none. Where
//! every margin can rise, the loss falls towards 0. Otherwise the descent seems to converge, yet
//! Newton's step keeps raising the separated rows' margins by about 1 while the others settle.

use std::f64::consts::LN_2;

use ndarray::{Array2, ArrayViewMut1};

use super::curvature::{Plan, factor, mean_hessian};
use super::descent::Descent;
use super::line_search::{Direction, search};
use super::objective::{Objective, Point, difference};
use crate::Result;
use crate::linalg::Cholesky;
use crate::linalg::vector::dot;
use crate::linear::certificate::{Certificate, History, Standard};
use crate::linear::passes::{MarginChanges, NEGATIVE, POSITIVE, Sampling};
use crate::memory::{collect, copied};

/// The tolerance at which separation shows best: settled, but with curvature left to measure.
const SETTLED_TOL: f64 = 1e-4;

/// A descent that has not settled is examined after so many steps, and each time they have doubled.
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

/// Descends from `point` until that is clear.
pub fn is_separated(
    objective: &Objective,
    standard: Standard,
    point: &mut Point,
    descent: &mut Descent,
    history: &mut History,
) -> Result<bool> {
    // A row on the wrong side alone would lose twice this.
    let floor = 0.5 * LN_2 * objective.rows.least_weight() / point.weight;
    let goal = |found: Certificate| {
        if found.value < floor { 0.0 } else { (standard.violation(found) / SETTLED_TOL).powi(2) }
    };
    let mut steps = FIRST_STEPS;
    loop {
        let limit = history.limit;
        history.limit = limit.min(history.n_iter() + steps);
        let is_settled =
            goal(descent.run(objective, point, history, &goal)?) <= 1.0 || history.left() > 0;
        history.limit = limit;
        if point.value < floor {
            return Ok(true);
        }
        if is_settled {
            return by_newtons_steps(objective, point, descent, history);
        }
        if by_undecided_rows(objective, point)? {
            return Ok(true);
        }
        if history.left() == 0 {
            return Ok(false);
        }
        steps *= 2;
    }
}

/// Tries the part of `θ` that moves none of the rows which hold the curvature.
fn by_undecided_rows(objective: &Objective, point: &Point) -> Result<bool> {
    if Plan::new(objective, point, 1.0).is_none_or(|plan| plan.is_shared)
        || point.curvature() > 0.1 * objective.peak_curvature()
    {
        return Ok(false);
    }
    let threshold = point.curvature() * point.weight / objective.n_rows() as f64;
    let sampling = Sampling { is_shared: false, threshold, drops_small: true };
    let mut hessian = mean_hessian(objective, objective.query(&point.theta), sampling)?;
    hessian.diag_mut().mapv_inplace(|entry| entry.max(1e-30));
    let Some(factor) = Cholesky::with_raised_diagonal(hessian.view(), [1e-5])? else {
        return Ok(false);
    };
    Ok(separates(unseen_changes(objective, point, &hessian, &factor)?))
}

/// What the part of `θ` that `hessian` cannot see does to the margins. `factor` is of that matrix
/// with its diagonal slightly raised.
fn unseen_changes(
    objective: &Objective,
    point: &Point,
    hessian: &Array2<f64>,
    factor: &Cholesky,
) -> Result<MarginChanges> {
    let mut direction = copied(&point.theta)?;
    for _ in 0..2 {
        let rows = hessian.as_slice().expect("it is in C order").chunks(direction.len());
        let mut seen = collect(rows.map(|row| dot(row, &direction)))?;
        factor.solve(ArrayViewMut1::from(&mut seen));
        direction = difference(&direction, &seen)?;
    }
    margin_changes(objective, &point.theta, &direction, f64::INFINITY)
}

/// Tests a `point` at which the descent has settled, and may move it on.
fn by_newtons_steps(
    objective: &Objective,
    point: &mut Point,
    descent: &mut Descent,
    history: &mut History,
) -> Result<bool> {
    for step in 0..MOST_NEWTON_STEPS {
        // A sampled Hessian is enough to acquit.
        let plan = Plan::new(objective, point, if step == 0 { 1.0 } else { f64::INFINITY });
        let Some(plan) = plan.filter(|plan| !plan.is_shared) else {
            return Ok(by_one_column(objective)? || by_drift(objective, point, descent, history)?);
        };
        let hessian = plan.hessian(objective, point)?;
        let factor = factor(hessian.view(), false)?;
        let mut newton = collect(point.gradient.iter().map(|g| -g))?;
        factor.solve(ArrayViewMut1::from(&mut newton));
        let stepping = margin_changes(objective, &point.theta, &newton, OUT_OF_SIGHT)?;
        // Separated rows may have lost their curvature already.
        let unseen = match stepping.widest > OUT_OF_SIGHT / 2.0 {
            true => unseen_changes(objective, point, &hessian, &factor)?,
            false => MarginChanges::default(),
        };
        if separates(stepping) || separates(unseen) {
            return Ok(true);
        }
        if stepping.rise < SETTLED && (unseen.rise < SETTLED || plan.is_exact()) {
            return Ok(false);
        }
        if step == 0 && by_one_column(objective)? {
            return Ok(true);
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
    Ok(false)
}

/// Without a Hessian, the descent stands in for Newton's steps. As it gains digits, separated rows'
/// margins keep rising, while the others change less and less.
fn by_drift(
    objective: &Objective,
    point: &mut Point,
    descent: &mut Descent,
    history: &mut History,
) -> Result<bool> {
    for gradient in DRIFT_GRADIENTS {
        let (before, limit) = (copied(&point.theta)?, history.limit);
        history.limit = limit.min(history.n_iter() + MOST_DRIFT_STEPS);
        descent.run(objective, point, history, &|found| (found.gradient / gradient).powi(2))?;
        let is_slow = history.left() == 0;
        history.limit = limit;
        let changes =
            margin_changes(objective, &before, &difference(&point.theta, &before)?, f64::INFINITY)?;
        if changes.rise >= 1.0 && changes.fall <= NO_DRIFTING_FALL * changes.rise {
            return Ok(true);
        }
        if is_slow || (changes.rise < SETTLED && gradient < DRIFT_GRADIENTS[0]) {
            break;
        }
    }
    Ok(false)
}

/// The commonest kind, found without a Hessian: a column whose sign alone tells one class from the
/// rest wherever it is not 0, such as a word that one class never uses.
fn by_one_column(objective: &Objective) -> Result<bool> {
    let n_classes = objective.n_outputs().max(2);
    // A class's coefficient can grow for ever if only its rows go `up`, and none of them `down`.
    let separates = |signs: &[u8]| {
        let count = |sign: u8| signs.iter().filter(|&signs| signs & sign != 0).count();
        let one_way = |up: u8, down: u8| {
            let n_up = count(up);
            signs.iter().any(|own| own & down == 0 && n_up == usize::from(own & up != 0))
        };
        count(POSITIVE | NEGATIVE) > 0
            && (one_way(POSITIVE, NEGATIVE) || one_way(NEGATIVE, POSITIVE))
    };
    Ok(objective.rows.signs(objective.context, n_classes)?.chunks(n_classes).any(separates))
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
