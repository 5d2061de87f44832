//! From the user's problem to the solver's, and back.

use std::f64::consts::LN_2;

use super::columns::describe;
use super::data::Data;
use super::descent::{Descent, Goal};
use super::dual::{self, Geometry};
use super::loss::{Loss, Target};
use super::objective::Objective;
use super::row_space::RowSpace;
use super::vector::centre_rows;
use super::{Fit, LossKind, Method, Outcome, Problem, Settings, hinge, separation, smooth};
use crate::numeric::buffer::filled;
use crate::numeric::product::Layout;
use crate::{Context, Result, ensure};

/// The tolerance at which separation shows best: settled, but with curvature left to measure.
const SEPARATION_TOL: f64 = 1e-4;

/// A fit that fails within fewer iterations was cut short, and is not worth a [`RowSpace`].
const FAIR_TRIAL: usize = 1000;

pub fn fit(context: &Context, problem: Problem, settings: Settings) -> Result<Fit> {
    let first = fit_columns(context, problem, settings)?;
    if first.outcome != Outcome::Converged
        && settings.max_iter >= FAIR_TRIAL
        && RowSpace::suits(problem)
        && let Some(space) = RowSpace::of(context, problem)?
    {
        let second = fit_columns(context, Problem { x: space.matrix(), ..problem }, settings)?;
        if second.violation < first.violation || second.outcome == Outcome::Converged {
            return space.restore(second);
        }
    }
    Ok(first)
}

fn fit_columns(context: &Context, problem: Problem, settings: Settings) -> Result<Fit> {
    let Problem { x, labels, n_classes, weights, loss, l1_ratio, fit_intercept, .. } = problem;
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
    // For two classes, Crammer and Singer's two rows are plus and minus half of the one here.
    let halved = if loss == LossKind::CrammerSinger && n_classes == 2 { 0.5 } else { 1.0 };
    let (ridge, lasso) = (strength * (1.0 - l1_ratio) * halved, strength * l1_ratio);

    let targets = match (n_classes, loss) {
        (2, _) => vec![Target::Class(1)],
        (_, LossKind::Logistic | LossKind::CrammerSinger) => vec![Target::Joint(n_classes)],
        _ => (0..n_classes as i32).map(Target::Class).collect(),
    };
    let shares: Vec<f64> = class_weights.iter().map(|weight| weight / total_weight).collect();
    let data = Data { x, labels, weights, shift: &[], remote: problem.remote };
    let nanos = 10 * data.n_stored() * targets.len();

    let geometry = Geometry::if_suitable(context, problem)?;
    let duals = context.map(targets.iter(), nanos, |&target| match (&geometry, target) {
        (Some(geometry), Target::Class(class)) => {
            let (_, baseline) = null_model(problem, target, &shares);
            dual::fit(context, problem, geometry, class, settings, baseline)
        }
        _ => Ok(None),
    })?;
    let (columns, shift) = match duals.iter().all(Option::is_some) {
        true => Default::default(),
        false => describe(context, data, fit_intercept, 4.0 * ridge)?,
    };
    let fits = context.map(targets.into_iter().zip(duals), nanos, |(target, dual)| {
        let objective = Objective {
            context,
            data: Data { shift: &shift, ..data },
            columns: &columns,
            fit_intercept,
            // The hinges bring their own.
            loss: if loss == LossKind::Logistic { Loss::Logistic } else { Loss::SquaredHinge },
            target,
            ridge,
            lasso,
            stride: 1,
        };
        let primal = || solve(&objective, loss, null_model(problem, target, &shares), settings);
        dual.map_or_else(primal, Ok)
    })?;
    Ok(fits.into_iter().reduce(Fit::join).expect("there are classes"))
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
    let (outcome, curve) = if matches!(kind, LossKind::Hinge | LossKind::CrammerSinger) {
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
        outcome = smooth::descend(objective, &mut point, descent, Goal::new(aim, baseline))?;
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
        for column in objective.columns {
            let weight = weights[column.index];
            theta.push(weight / column.scale);
            intercept += weight * (column.centre + data.shift.get(column.index).unwrap_or(&0.0));
        }
        theta.push(intercept);
    }
    if objective.is_symmetric() {
        centre_rows(&mut theta, objective.width());
    }
    Ok(theta)
}

impl Fit {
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
