//! The hinge losses, by the method of multipliers.
//!
//! Each round minimises the objective with a smoothed [`Loss::Hinge`], then takes that loss's
//! derivatives as the new multipliers. The smoothed loss is nowhere above the hinge, so its
//! minimum bounds the true one from below: the duality gap closes as the multipliers settle.

use super::descent::Descent;
use super::objective::Objective;
use super::start::warm_up;
use super::stretch::stretch;
use super::working_set::descend;
use crate::Result;
use crate::linalg::product::LONGEST_RUN;
use crate::linear::certificate::{Certificate, History, STRICTEST_GAP};
use crate::linear::passes::{HingeTotals, Loss, Multipliers};
use crate::linear::problem::Task;
use crate::memory::{copied, zeros};

/// The multipliers converge faster under a stiffer smoothing, but each round gets harder.
const STIFFENING: f64 = 3.0;
const MOST_STIFFNESS: f64 = 1e5;

/// The objective is about the size of the mean multiplier.
const STIFFNESS_PER_VALUE: f64 = 1e7;

/// A round must leave no more than this share of the excess, or the next is stiffer.
const GOOD_ROUND: f64 = 0.03;

/// A round's own error may be this share of the last excess; or, at the end, of `tol`.
const SHARE_OF_EXCESS: f64 = 0.05;
const SHARE_OF_TOL: f64 = 0.03;

const MOST_ROUNDS: usize = 200;

/// Rounds at the greatest stiffness that may fail to improve on the best.
const PATIENCE: usize = 8;

/// Returns the best `θ` that it has found.
pub fn minimise(
    objective: &Objective,
    task: &Task,
    mut theta: Vec<f64>,
    descent: &mut Descent,
    history: &mut History,
) -> Result<(Vec<f64>, Certificate)> {
    let examples = objective.rows.local().expect("a hinge has local rows");
    let mut derivatives = zeros((objective.n_rows() + LONGEST_RUN) * objective.n_outputs())?;
    let (rule, least_weight) = (task.stopping_rule(), objective.rows.least_weight());
    // On a tiny problem more digits are free, as far as rounding allows.
    let aim = if objective.is_tiny() { 1e-4 * task.tol } else { task.tol }.max(1e-11);
    // Outliers that several columns share make a valley too narrow for a Hessian to see, so the
    // estimate of the excess is blind to it. The gradient is not.
    let has_outliers = objective.columns.strictness.iter().any(|&strictness| strictness > 1.0);
    let (mut stiffness, mut value, mut excess) = (1.0, task.baseline, task.baseline);
    let (mut on_kink, mut sure_least, mut idle_rounds) = (f64::MIN_POSITIVE, 0.0f64, 0);
    let mut best: Option<(Vec<f64>, Certificate)> = None;
    for round in 0..MOST_ROUNDS {
        let loss = Loss::Hinge(Multipliers { derivatives: &derivatives, stiffness });
        let smoothed = Objective { loss, ..*objective };
        let allowed = |tol: f64| SHARE_OF_TOL * tol * rule.scale(value);
        let error = (SHARE_OF_EXCESS * excess).max(allowed(aim));
        // An error in the scores of the rows on the kink counts fully in the hinge, but only by its
        // square in the smoothed loss.
        let most_excess = (0.5 * error).min(stiffness * error * error / on_kink).min(0.01 * value);
        let most_gap = if round == 0 {
            f64::INFINITY
        } else {
            5.0 * error.max(allowed(task.tol.max(STRICTEST_GAP)))
        };
        let steepest = if has_outliers { task.tol.max(STRICTEST_GAP) } else { f64::INFINITY };
        let goal = |found: Certificate| {
            (found.excess / most_excess)
                .max(found.gap / most_gap)
                .max((found.gradient / steepest).powi(2))
        };
        descent.forget();
        let mut point = match round {
            0 => warm_up(&smoothed, theta, task.baseline, descent, history)?,
            _ => smoothed.evaluate(theta)?,
        };
        let inner = descend(&smoothed, &mut point, descent, history, &goal)?;
        let HingeTotals { mean_loss, loss, derivatives: updated } =
            examples.hinge_totals(objective.context, smoothed.query(&point.theta))?;
        let (factor, saving) = match task.has_margin() {
            true => stretch(loss / least_weight, mean_loss, point.penalty),
            false => (1.0, 0.0),
        };
        let last_excess = excess;
        value = mean_loss + point.penalty - saving;
        excess = (value - point.value).abs() + inner.excess;
        sure_least = sure_least.max(point.value - smoothed.duality_gap(&point));
        let certificate = Certificate {
            value,
            gradient: if has_outliers && inner.gradient > steepest { inner.gradient } else { 0.0 },
            excess,
            gap: if inner.gap > 0.0 { value - sure_least } else { 0.0 },
        };
        let violation = rule.violation(certificate);
        // Near a hard margin the multipliers are tiny, and a stiffness far beyond them would drown
        // them in the scores' rounding errors.
        let ceiling = MOST_STIFFNESS.min(STIFFNESS_PER_VALUE * value);
        idle_rounds += usize::from(stiffness >= ceiling);
        if best.as_ref().is_none_or(|best| violation < rule.violation(best.1)) {
            let mut stretched = copied(&point.theta)?;
            stretched.iter_mut().for_each(|entry| *entry *= factor);
            (best, idle_rounds) = (Some((stretched, certificate)), 0);
        }
        let is_enough =
            rule.violation(Certificate { gap: 0.0, ..certificate }) <= aim || goal(inner) > 1.0;
        if (violation <= task.tol && is_enough) || history.left() == 0 || idle_rounds > PATIENCE {
            break;
        }
        on_kink = point.curvature() / stiffness;
        stiffness = ceiling
            .min(stiffness * if excess > GOOD_ROUND * last_excess { STIFFENING } else { 1.0 });
        derivatives[..updated.len()].copy_from_slice(&updated);
        theta = point.theta;
    }
    Ok(best.expect("there is a round"))
}
