//! Whether an unpenalised logistic regression has no minimum.
//!
//! That is so if some direction raises a row's margin over another class and lowers none. Where
//! every margin can rise, the descent itself finds that out. Otherwise it seems to converge, yet
//! Newton's step keeps raising the separated rows' margins by about 1 while the others settle.

use super::Outcome;
use super::data::Data;
use super::descent::{Descent, Goal};
use super::hessian::{Hessian, Plan};
use super::line_search::{Direction, search};
use super::loss::{Target, Workspace};
use super::objective::{Objective, Point};
use super::vector::{difference, dot};
use crate::memory::filled;
use crate::{Context, Result};

const MOST_STEPS: usize = 25;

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

/// Tests a `point` at which the descent has converged, and may move it on.
pub fn is_separated(
    objective: &Objective,
    point: &mut Point,
    descent: &mut Descent,
) -> Result<bool> {
    for step in 0..MOST_STEPS {
        // A sampled Hessian is enough to acquit.
        let plan = Plan::new(objective, point, if step == 0 { 1.0 } else { f64::INFINITY });
        let Some(plan) = plan.filter(|plan| plan.coupled) else {
            return Ok(has_separating_column(objective)? || drifts(objective, point, descent)?);
        };
        let hessian = Hessian::estimate(objective, point, plan)?;
        let factor = hessian.factor(objective.context)?;
        let mut newton: Vec<f64> = point.gradient.iter().map(|g| -g).collect();
        factor.solve(&mut newton);
        let stepping = margin_changes(objective, &point.theta, &newton, OUT_OF_SIGHT)?;
        let mut coasting = Changes::default();
        if stepping.widest > OUT_OF_SIGHT / 2.0 {
            // Separated rows may have lost their curvature already. Then the part of `θ` that the
            // Hessian cannot see is what separates them.
            let unseen = |vector: &[f64]| {
                let mut seen = hessian.times(vector);
                factor.solve(&mut seen);
                difference(vector, &seen)
            };
            let direction = unseen(&unseen(&point.theta));
            coasting = margin_changes(objective, &point.theta, &direction, f64::INFINITY)?;
        }
        if stepping.separate() || coasting.separate() {
            return Ok(true);
        }
        if stepping.rise < SETTLED && (coasting.rise < SETTLED || plan.is_exact()) {
            return Ok(false);
        }
        if step == 0 && has_separating_column(objective)? {
            return Ok(true);
        }
        if plan.is_exact() {
            let slope = dot(&newton, &point.gradient);
            let direction = Direction { step: newton, slope, keeps_signs: false };
            let Some((next, _)) = search(objective, point, &direction)? else { break };
            descent.step(objective, point, next);
        }
    }
    Ok(false)
}

/// Without a Hessian, the descent stands in for Newton's steps. As it gains digits, separated rows'
/// margins keep rising, while the others change less and less.
fn drifts(objective: &Objective, point: &mut Point, descent: &mut Descent) -> Result<bool> {
    for gradient in DRIFT_GRADIENTS {
        let before = point.theta.clone();
        let goal = Goal { gradient, most_steps: MOST_DRIFT_STEPS, ..Goal::new(1.0, f64::INFINITY) };
        if descent.run(objective, point, goal)? == Outcome::OutOfSteps {
            break;
        }
        let changes =
            margin_changes(objective, &before, &difference(&point.theta, &before), f64::INFINITY)?;
        if changes.rise >= 1.0 && changes.fall <= NO_DRIFTING_FALL * changes.rise {
            return Ok(true);
        }
        if changes.rise < SETTLED && gradient < DRIFT_GRADIENTS[0] {
            break;
        }
    }
    Ok(false)
}

/// What a direction does to the margins.
#[derive(Default)]
pub struct Changes {
    pub rise: f64,
    pub fall: f64,
    /// The largest margin before it.
    pub widest: f64,
}

impl Changes {
    fn separate(&self) -> bool {
        self.rise >= SETTLED && self.fall <= NO_FALL * self.rise
    }

    fn include(&mut self, other: Self) {
        self.rise = self.rise.max(other.rise);
        self.fall = self.fall.max(other.fall);
        self.widest = self.widest.max(other.widest);
    }
}

/// The rise of a margin beyond `horizon` is not counted.
pub fn margin_changes(
    objective: &Objective,
    theta: &[f64],
    step: &[f64],
    horizon: f64,
) -> Result<Changes> {
    let (data, outputs) = (&objective.data, objective.n_outputs());
    if let Some(remote) = data.remote {
        let largest = remote.margins(objective, theta, step, horizon)?;
        return Ok(Changes { rise: largest[0], fall: largest[1], widest: largest[2] });
    }
    let (model, change) = (objective.model_for_pass(theta)?, objective.model_for_pass(step)?);
    let (_, _, changes) = data.fold(
        objective.context,
        objective.pass(),
        || Ok((Workspace::new(data, outputs)?, Workspace::new(data, outputs)?, Changes::default())),
        |(now, moved, changes), run| {
            now.score(data, &run, &model);
            moved.score(data, &run, &change);
            for (i, row) in run.rows.enumerate().filter(|&(_, row)| data.weight(row) > 0.0) {
                let label = data.labels[row];
                let margin = |of: &Workspace, k: usize| match objective.target {
                    Target::Class(class) => of.scores[i] * if label == class { 1.0 } else { -1.0 },
                    Target::Joint(_) => {
                        of.scores[label as usize * of.stride + i] - of.scores[k * of.stride + i]
                    }
                };
                for k in 0..outputs {
                    let (widest, change) = (margin(now, k), margin(moved, k));
                    let rise = if widest < horizon { change } else { 0.0 };
                    changes.include(Changes { rise, fall: -change, widest });
                }
            }
            Ok(())
        },
        |total, part| total.2.include(part.2),
    )?;
    Ok(changes)
}

const POSITIVE: u8 = 1;
const NEGATIVE: u8 = 2;

/// For each column and class, the signs that its values take.
pub fn signs_by_class(context: &Context, data: Data, n_classes: usize) -> Result<Vec<u8>> {
    if let Some(remote) = data.remote {
        return remote.signs(n_classes);
    }
    let mut signs = filled(0u8, n_classes * data.x.n_cols())?;
    for row in (0..data.labels.len()).filter(|&row| data.weight(row) > 0.0) {
        context.check()?;
        data.for_each_entry(row, |column, value| {
            let sign = u8::from(value > 0.0) * POSITIVE + u8::from(value < 0.0) * NEGATIVE;
            signs[column * n_classes + data.labels[row] as usize] |= sign;
        });
    }
    Ok(signs)
}

/// The commonest kind, found without a Hessian: a column whose sign alone tells one class from the
/// rest wherever it is not 0, such as a word that one class never uses.
fn has_separating_column(objective: &Objective) -> Result<bool> {
    let (data, n_classes) = (Data { shift: &[], ..objective.data }, objective.n_outputs().max(2));
    let signs = signs_by_class(objective.context, data, n_classes)?;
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
    Ok(signs.chunks(n_classes).any(separates))
}
