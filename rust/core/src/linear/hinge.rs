//! The hinge losses, by the method of multipliers.
//!
//! Each round minimises the objective with a smoothed [loss](super::loss), then takes that loss's
//! derivatives as the new multipliers. The smoothed loss is nowhere above the hinge, so its
//! minimum bounds the true one from below: the duality gap closes as the multipliers settle.

use super::Outcome;
use super::descent::{Descent, Goal};
use super::loss::{Loss, Multipliers, Totals, Workspace};
use super::objective::Objective;
use super::smooth;
use crate::Result;
use crate::linalg::product::LONGEST_RUN;
use crate::memory::filled;

/// The multipliers converge faster under a stiffer smoothing, but each round gets harder.
const STIFFENING: f64 = 3.0;
const MOST_STIFFNESS: f64 = 1e5;

/// The objective is about the size of the mean multiplier.
const STIFFNESS_PER_VALUE: f64 = 1e7;

const MOST_ROUNDS: usize = 200;

/// The rounding error of a mean hinge loss.
const RESOLUTION: f64 = 1e-14;

/// The duality gap that a `tol` of 1 allows at an objective of `value`. The coefficients may gain
/// nothing at all over the `baseline`, so their gain is not the only measure.
pub fn unit_gap(value: f64, baseline: f64) -> f64 {
    0.1 * Goal::new(1.0, baseline).scale(value).max(1e-3 * value)
}

/// Under a huge `C` the last rounding errors of the margins outweigh the penalty. Stretching the
/// model removes the loss if no shortfall exceeds `worst`. Returns the factor and what it saves.
pub fn stretch(worst: f64, loss: f64, penalty: f64) -> (f64, f64) {
    let factor = 1.0 / (1.0 - worst.min(0.5) - 1e-13);
    let saving = loss - penalty * (factor * factor - 1.0);
    if worst < 0.5 && saving > 0.0 { (factor, saving) } else { (1.0, 0.0) }
}

pub fn minimise(
    objective: &Objective,
    theta: &mut Vec<f64>,
    descent: &mut Descent,
    tol: f64,
    baseline: f64,
) -> Result<Outcome> {
    let len = (objective.data.labels.len() + LONGEST_RUN) * objective.n_outputs();
    let mut derivatives = filled(0.0, len)?;
    let (mut stiffness, mut value, mut gap) = (1.0, baseline, baseline);
    let allowed = |value: f64, tol: f64| tol.max(1e-11) * unit_gap(value, baseline);
    let aim = if smooth::is_tiny(objective) { tol * 1e-4 } else { tol };
    let (mut on_kink, least_weight) = (f64::MIN_POSITIVE, objective.data.least_weight());
    // Outliers that several columns share make a valley too narrow for a Hessian to see, so the
    // estimate of the gap is blind to it. The gradient is not.
    let has_outliers = objective.columns.strictness.iter().any(|&strictness| strictness > 1.0);
    let steepest = if has_outliers { tol.max(1e-6) } else { f64::INFINITY };
    // Few rows leave flat directions too. Under a ridge, a tenth of a sure bound then backs it up.
    let is_doubtful = objective.is_wide() && objective.lasso == 0.0;
    let mut sure_least: f64 = 0.0;
    for round in 0..=MOST_ROUNDS {
        let loss = Loss::Hinge(Multipliers { derivatives: &derivatives, stiffness });
        let smoothed = Objective { loss, ..*objective };
        // An error in the scores of the rows on the kink counts fully in the hinge, but only by its
        // square in the smoothed loss.
        let error = (0.05 * gap).max(0.3 * allowed(value, aim));
        let inner_gap = (0.5 * error).min(stiffness * error * error / on_kink);
        let goal = Goal {
            // Without a ridge the objective can be flat for a long way, and its gap is then
            // in proportion to the gradient, not to its square.
            gradient: if objective.ridge == 0.0 { 0.5 * error } else { steepest },
            gap: (inner_gap / value).min(0.01),
            certainty: if is_doubtful && round > 0 {
                0.1 * (5.0 * error.max(0.3 * allowed(value, tol)) / value).sqrt()
            } else {
                f64::INFINITY
            },
            ..Goal::new(tol, f64::INFINITY)
        };
        descent.forget();
        let mut point = match round {
            0 => smooth::warm_up(&smoothed, std::mem::take(theta), descent, baseline)?,
            _ => smoothed.evaluate(std::mem::take(theta))?,
        };
        let outcome = smooth::descend(&smoothed, &mut point, descent, goal)?;
        let (updated, totals) = update_multipliers(&smoothed, &point.theta)?;
        let (last_gap, inner_violation) = (gap, descent.violation);
        on_kink = point.curvatures.iter().sum::<f64>() / stiffness;
        let hinge_loss = totals.unsmoothed / totals.weight;
        let (factor, saving) = stretch(totals.unsmoothed / least_weight, hinge_loss, point.penalty);
        value = hinge_loss + point.penalty - saving;
        gap = (value - point.value).abs() + descent.gap;
        if is_doubtful {
            sure_least = sure_least.max(point.value - smoothed.gap_bound(&point));
        }
        let doubt = if is_doubtful { 0.1 * (value - sure_least) } else { 0.0 };
        (derivatives, *theta) = (updated, point.theta);
        derivatives.resize(len, 0.0);
        descent.violation = gap.max(doubt) / unit_gap(value, baseline);
        // Near a hard margin the multipliers are tiny, and a stiffness far beyond them would drown
        // them in the scores' rounding errors.
        let ceiling = MOST_STIFFNESS.min(STIFFNESS_PER_VALUE * value);
        let is_stuck = round == MOST_ROUNDS
            || outcome != Outcome::Converged
            || (stiffness >= ceiling && gap >= last_gap);
        let at_worst = allowed(value, tol.max(1e-8)).max(RESOLUTION.min(hinge_loss));
        let is_credible = outcome == Outcome::Converged || !has_outliers;
        if !is_credible {
            descent.violation = descent.violation.max(inner_violation);
        } else if gap <= if is_stuck { at_worst } else { allowed(value, aim) }
            && doubt <= allowed(value, tol.max(1e-6))
        {
            theta.iter_mut().for_each(|entry| *entry *= factor);
            return Ok(Outcome::Converged);
        }
        if outcome == Outcome::OutOfSteps {
            return Ok(outcome);
        }
        if gap > 0.03 * last_gap {
            stiffness *= STIFFENING;
        }
        stiffness = stiffness.min(ceiling);
    }
    Ok(Outcome::Stalled)
}

fn update_multipliers(objective: &Objective, theta: &[f64]) -> Result<(Vec<f64>, Totals)> {
    let (data, model) = (&objective.data, objective.model_for_pass(theta)?);
    let (workspace, derivatives) = data.fold(
        objective.context,
        objective.pass(),
        || Ok((Workspace::new(data, objective.n_outputs())?, Vec::new())),
        |(workspace, derivatives), run| {
            workspace.score(data, &run, &model);
            workspace.apply(objective.loss, objective.target, run.rows.start);
            derivatives.extend_from_slice(&workspace.multipliers);
            Ok(())
        },
        |total, part| {
            total.0.merge(&part.0);
            total.1.extend(part.1);
        },
    )?;
    Ok((derivatives, workspace.totals()))
}
