//! From the user's problem to the solver's, and back.

use std::f64::consts::LN_2;

use super::columns::{Columns, describe};
use super::data::Data;
use super::descent::{Descent, Goal};
use super::dual::{self, Geometry};
use super::loss::{Loss, Target};
use super::objective::Objective;
use super::row_gram::RowGram;
use super::row_space::RowSpace;
use super::vector::centre_rows;
use super::{
    Fit, LossKind, Method, Outcome, Problem, Settings, hinge, interior, separation, smooth,
};
use crate::linalg::product::Layout;
use crate::memory::filled;
use crate::{Context, Result, ensure};

/// The tolerance at which separation shows best: settled, but with curvature left to measure.
const SEPARATION_TOL: f64 = 1e-4;

/// A fit that fails within fewer iterations was cut short, and is not worth a second method.
const FAIR_TRIAL: usize = 1000;

/// The iterations that wide data gets before a [`RowSpace`], beyond what that would cost.
const SHORT_TRIAL: usize = 200;

pub fn fit(context: &Context, problem: Problem, settings: Settings) -> Result<Fit> {
    let class_weights = match problem.remote {
        Some(remote) => remote.class_weights.to_vec(),
        None => class_weights(problem)?,
    };
    let total_weight: f64 = class_weights.iter().sum();
    let strength = 1.0 / (problem.c * total_weight);
    ensure!(
        strength.is_finite() && total_weight.is_finite(),
        "C or the weights are too extreme: rescale them"
    );
    let targets = match (problem.n_classes, problem.loss) {
        (2, _) => vec![Target::Class(1)],
        (n_classes, LossKind::Logistic | LossKind::CrammerSinger) => vec![Target::Joint(n_classes)],
        (n_classes, _) => (0..n_classes as i32).map(Target::Class).collect(),
    };
    let shares = class_weights.iter().map(|weight| weight / total_weight).collect();
    let mut fit = Task { context, settings, strength, shares, targets }.fit(problem)?;
    if matches!(problem.loss, LossKind::Hinge | LossKind::CrammerSinger) {
        fit.clear_margins(settings.tol);
    }
    Ok(fit)
}

/// What does not depend on the columns.
#[derive(Clone)]
struct Task<'a> {
    context: &'a Context<'a>,
    settings: Settings<'a>,
    /// `1 / C Σ wᵢ`.
    strength: f64,
    /// Each class's share of the weight.
    shares: Vec<f64>,
    targets: Vec<Target>,
}

impl Task<'_> {
    /// Tries the methods that suit, from the quickest to the surest.
    fn fit(&self, problem: Problem) -> Result<Fit> {
        let Self { context, settings, strength, .. } = *self;
        // The coefficients are then a combination of the rows, and the search for it starts afresh.
        let is_in_row_space = problem.l1_ratio == 0.0
            && strength > 0.0
            && problem.remote.is_none()
            && settings.start.is_none()
            && settings.method == Method::QuasiNewton;
        if !is_in_row_space {
            return self.fit_primal(problem, Vec::new());
        }

        let duals = self.fit_duals(problem)?;
        if duals.iter().any(Option::is_none)
            && RowGram::suits(problem, settings.tol)
            && let Some(gram) = RowGram::of(context, problem)?
            && let square = (Problem { x: gram.matrix(), ..problem })
            && let fit = self.fit_primal(square, self.fit_duals(square)?)?
            && fit.outcome == Outcome::Converged
            && let Some(fit) = gram.restore(context, fit, settings.tol)?
        {
            return Ok(fit);
        }
        if settings.max_iter < FAIR_TRIAL || !RowSpace::suits(problem) {
            return self.fit_primal(problem, duals);
        }
        // Among fewer rows than columns the basis is much the surer way, so it does not wait long.
        let max_iter = match problem.x.n_rows() < problem.x.n_cols() {
            true => (SHORT_TRIAL + RowSpace::passes(problem)).min(settings.max_iter),
            false => settings.max_iter,
        };
        let trial = Task { settings: Settings { max_iter, ..settings }, ..self.clone() };
        let mut first = trial.fit_primal(problem, duals)?;
        if first.outcome == Outcome::Converged {
            return Ok(first);
        }
        let second =
            match RowSpace::of(context, problem)? {
                Some(space) => Some(space.restore(
                    self.fit_primal(Problem { x: space.matrix(), ..problem }, Vec::new())?,
                )?),
                None => None,
            };
        let is_solved = second.as_ref().is_some_and(|fit| fit.outcome == Outcome::Converged);
        if !is_solved && max_iter < settings.max_iter {
            first = self.fit_primal(problem, Vec::new())?;
        }
        let is_better = |fit: &Fit| {
            is_solved || (first.outcome != Outcome::Converged && fit.violation < first.violation)
        };
        Ok(second.filter(is_better).unwrap_or(first))
    }

    fn nanos(&self, problem: Problem) -> usize {
        10 * problem.data().n_stored() * self.targets.len()
    }

    /// For each target its fit, if the dual is quick to solve.
    fn fit_duals(&self, problem: Problem) -> Result<Vec<Option<Fit>>> {
        let geometry =
            if Geometry::suits(problem) { Geometry::of(self.context, problem)? } else { None };
        let most_epochs = match RowGram::suits(problem, self.settings.tol) {
            true => RowGram::passes(problem, self.targets.len()),
            false => f64::INFINITY,
        };
        self.context.map(self.targets.iter(), self.nanos(problem), |&target| {
            match (&geometry, target) {
                (Some(geometry), Target::Class(class)) => {
                    let (_, baseline) = null_model(problem, target, &self.shares);
                    dual::fit(
                        self.context,
                        problem,
                        geometry,
                        class,
                        self.settings,
                        baseline,
                        most_epochs,
                    )
                }
                _ => Ok(None),
            }
        })
    }

    /// Fits the targets that are not among the `done`.
    fn fit_primal(&self, problem: Problem, mut done: Vec<Option<Fit>>) -> Result<Fit> {
        let Problem { n_classes, loss, l1_ratio, fit_intercept, .. } = problem;
        let (context, data) = (self.context, problem.data());
        // For two classes, Crammer and Singer's two rows are plus and minus half of the one here.
        let halved = if loss == LossKind::CrammerSinger && n_classes == 2 { 0.5 } else { 1.0 };
        let (ridge, lasso) = (self.strength * (1.0 - l1_ratio) * halved, self.strength * l1_ratio);
        done.resize_with(self.targets.len(), || None);
        let (columns, shift) = match done.iter().all(Option::is_some) {
            true => Default::default(),
            false => describe(context, data, fit_intercept, (4.0 * ridge, lasso))?,
        };
        let fits = context.map(
            self.targets.iter().zip(done),
            self.nanos(problem),
            |(&target, done)| {
                let objective = Objective {
                    context,
                    data: Data { shift: &shift, ..data },
                    columns: &columns,
                    fit_intercept,
                    // The hinges bring their own.
                    loss: if loss == LossKind::Logistic {
                        Loss::Logistic
                    } else {
                        Loss::SquaredHinge
                    },
                    target,
                    ridge,
                    lasso,
                    stride: 1,
                };
                let null = null_model(problem, target, &self.shares);
                done.map_or_else(|| solve(&objective, loss, null, self.settings), Ok)
            },
        )?;
        Ok(fits.into_iter().reduce(Fit::join).expect("there are classes"))
    }
}

/// Checks the labels and weights on the way.
fn class_weights(Problem { x, labels, n_classes, weights, .. }: Problem) -> Result<Vec<f64>> {
    let n_rows = x.n_rows();
    ensure!(
        labels.len() == n_rows
            && weights.is_none_or(|weights| weights.len() == n_rows)
            && x.n_cols() > 0,
        "X must have columns, and one label and weight for each row"
    );
    // Four sums per class, so that a run of one label does not wait on itself.
    let mut sums = filled([0.0; 4], n_classes)?;
    for (row, &label) in labels.iter().enumerate() {
        ensure!((label as usize) < n_classes, "label {label} is not among {n_classes} classes");
        sums[label as usize][row % 4] += weights.map_or(1.0, |weights| weights[row]);
    }
    let sums: Vec<f64> = sums.iter().map(|sums| sums.iter().sum()).collect();
    ensure!(
        n_classes >= 2 && sums.iter().all(|&sum| sum > 0.0),
        "there must be at least 2 classes, each with some weight"
    );
    Ok(sums)
}

fn solve(
    objective: &Objective,
    kind: LossKind,
    (intercepts, baseline): (Vec<f64>, f64),
    settings: Settings,
) -> Result<Fit> {
    let mut theta = filled(0.0, objective.n_parameters())?;
    for (row, intercept) in theta.chunks_mut(objective.width()).zip(intercepts) {
        row[objective.columns.len()] = intercept;
    }
    let mut descent = Descent::new(settings.method, settings.max_iter);
    let by_interior = |is_wanted: bool| match is_wanted {
        true => interior::minimise(objective, kind, (settings.tol, settings.max_iter), baseline),
        false => Ok(None),
    };
    let is_interior_first = interior::suits(objective, kind, &theta)?;
    let mut inside = by_interior(is_interior_first)?;
    let (mut outcome, curve) = if inside.is_some() {
        (Outcome::Converged, Vec::new())
    } else if matches!(kind, LossKind::Hinge | LossKind::CrammerSinger) {
        (hinge::minimise(objective, &mut theta, &mut descent, settings.tol, baseline)?, Vec::new())
    } else {
        let (outcome, first) = minimise(objective, &mut theta, &mut descent, settings, baseline)?;
        // The last steps may differ by rounding alone.
        let values = [first].into_iter().chain(std::mem::take(&mut descent.curve));
        let lowest_yet = |least: &mut f64, value: f64| {
            *least = value.min(*least);
            Some(*least)
        };
        (outcome, values.scan(first, lowest_yet).collect())
    };
    if outcome != Outcome::Converged && settings.max_iter >= FAIR_TRIAL && !is_interior_first {
        inside = by_interior(interior::can_solve(objective, kind))?;
    }
    if let Some((found, steps, violation)) = inside {
        (theta, outcome) = (found, Outcome::Converged);
        (descent.steps_left, descent.violation) = (settings.max_iter - steps, violation);
    }

    let (n_outputs, n_cols) = (objective.n_outputs(), objective.data.x.n_cols());
    let mut model = objective.model(&theta, Layout::by_output(n_outputs, n_cols))?;
    for (intercept, weights) in model.intercepts.iter_mut().zip(model.weights.chunks(n_cols)) {
        *intercept -=
            weights.iter().zip(objective.data.shift).map(|(w, shift)| w * shift).sum::<f64>();
    }
    if n_outputs > 1 {
        centre_rows(&mut model.intercepts, 1);
    }
    Ok(Fit {
        coefficients: model.weights,
        intercepts: model.intercepts,
        outcome,
        n_iter: settings.max_iter - descent.steps_left,
        violation: descent.violation,
        curve,
    })
}

/// For a smooth loss. Also returns the objective at the start.
fn minimise(
    objective: &Objective,
    theta: &mut Vec<f64>,
    descent: &mut Descent,
    settings: Settings,
    baseline: f64,
) -> Result<(Outcome, f64)> {
    let cold = std::mem::take(theta);
    let warm = settings
        .start
        .map(|start| objective.evaluate(coordinates(objective, start)?))
        .transpose()?;
    let mut point = match warm.filter(|point| point.value <= baseline) {
        Some(point) => point,
        None if settings.method == Method::GradientDescent => objective.evaluate(cold)?,
        None => smooth::warm_up(objective, cold, descent, baseline)?,
    };
    let first = point.value;
    let mut outcome = Outcome::Converged;
    if objective.ridge == 0.0 && objective.lasso == 0.0 {
        // A row on the wrong side alone would lose more than this.
        let floor = LN_2 * objective.data.least_weight() / point.weight;
        let goal = Goal { floor: 0.5 * floor, ..Goal::new(SEPARATION_TOL, baseline) };
        outcome = descent.run(objective, &mut point, goal)?;
        if outcome == Outcome::Converged
            && separation::is_separated(objective, &mut point, descent)?
        {
            outcome = Outcome::Separated;
        }
    }
    if outcome != Outcome::Separated {
        let aim = match settings.method {
            // Its estimate of the gap knows nothing of the flat directions.
            Method::GradientDescent => 0.1 * settings.tol,
            Method::QuasiNewton if smooth::is_tiny(objective) => {
                settings.tol * settings.tol.min(1.0)
            }
            Method::QuasiNewton => settings.tol,
        };
        // Few rows leave directions so flat that no estimate of the gap sees how far they go.
        let is_doubtful = objective.is_wide() && objective.ridge + objective.lasso > 0.0;
        let certainty = if is_doubtful { settings.tol } else { f64::INFINITY };
        outcome = smooth::descend(
            objective,
            &mut point,
            descent,
            Goal { certainty, ..Goal::new(aim, baseline) },
        )?;
        if descent.violation <= settings.tol {
            outcome = Outcome::Converged;
        }
    }
    *theta = point.theta;
    Ok((outcome, first))
}

/// The best intercepts for coefficients of 0, and the objective there.
fn null_model(problem: Problem, target: Target, shares: &[f64]) -> (Vec<f64>, f64) {
    let even = vec![1.0 / shares.len() as f64; shares.len()];
    let rest =
        |class: usize| shares.iter().enumerate().filter(|&(k, _)| k != class).map(|(_, p)| p).sum();
    let shares = match (target, problem.fit_intercept) {
        (Target::Class(class), true) => vec![rest(class as usize), shares[class as usize]],
        (Target::Class(_), false) => vec![0.5; 2],
        (Target::Joint(_), true) => shares.to_vec(),
        (Target::Joint(_), false) => even,
    };
    let mut logs: Vec<f64> = shares.iter().map(|&share| libm::log(share)).collect();
    let entropy = -shares.iter().zip(&logs).map(|(share, log)| share * log).sum::<f64>();
    let largest = shares.iter().copied().fold(0.0, f64::max);
    match (problem.loss, target) {
        (LossKind::Logistic, Target::Class(_)) => (vec![logs[1] - logs[0]], entropy),
        (LossKind::Logistic, Target::Joint(_)) => {
            centre_rows(&mut logs, 1);
            (logs, entropy)
        }
        (LossKind::SquaredHinge, _) => (vec![shares[1] - shares[0]], 4.0 * shares[0] * shares[1]),
        // A hinge starts from intercepts of 0, where every row has curvature.
        _ => (Vec::new(), (2.0 * (1.0 - largest)).min(1.0)),
    }
}

/// The `θ` of the user's coefficients and intercepts.
fn coordinates(
    objective: &Objective,
    (coefficients, intercepts): (&[f64], &[f64]),
) -> Result<Vec<f64>> {
    let (data, n_cols) = (objective.data, objective.data.x.n_cols());
    ensure!(
        intercepts.len() == objective.n_outputs()
            && coefficients.len() == intercepts.len() * n_cols,
        "warm_start: coef_ and intercept_ do not have the shapes that this data needs"
    );
    let mut theta = Vec::with_capacity(objective.n_parameters());
    for (weights, &intercept) in coefficients.chunks(n_cols).zip(intercepts) {
        let mut intercept = if objective.fit_intercept { intercept } else { 0.0 };
        let Columns { indices, centres, scales, .. } = objective.columns;
        for ((&j, centre), scale) in indices.iter().zip(centres).zip(scales) {
            theta.push(weights[j] / scale);
            intercept += weights[j] * (centre + data.shift.get(j).unwrap_or(&0.0));
        }
        theta.push(intercept);
    }
    if objective.is_symmetric() {
        centre_rows(&mut theta, objective.width());
    }
    Ok(theta)
}

impl Fit {
    /// Near a hard margin a hinge's objective is so small that a shortfall the size of a rounding
    /// error outweighs it. A stretch, too slight to matter otherwise, keeps the rows on the margin
    /// beyond it in the user's coordinates, where scores cancel against the intercept.
    fn clear_margins(&mut self, tol: f64) {
        let largest = self.intercepts.iter().fold(0.0, |largest, b| b.abs().max(largest));
        let factor = 1.0 + (tol * tol + 4.0 * f64::EPSILON * largest).min(0.02 * tol.min(1e-2));
        self.coefficients.iter_mut().chain(&mut self.intercepts).for_each(|entry| *entry *= factor);
    }

    fn join(mut self, other: Self) -> Self {
        self.coefficients.extend(other.coefficients);
        self.intercepts.extend(other.intercepts);
        Self {
            outcome: self.outcome.max(other.outcome),
            n_iter: self.n_iter.max(other.n_iter),
            violation: self.violation.max(other.violation),
            curve: if other.n_iter > self.n_iter { other.curve } else { self.curve },
            ..self
        }
    }
}
