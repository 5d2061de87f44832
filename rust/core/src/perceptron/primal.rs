//! The perceptron whose weights are explicit.

use ndarray::{ArrayView1, ArrayView2};

use super::automatic;
use super::epochs::Learner;
use super::problem::{Examples, Model, Settings};
use super::stopping::{Objective, Outcome, Report};
use crate::data::UsedColumns;
use crate::memory::{collect, filled, zeros_array};
use crate::{Context, Result, ensure};

/// From this width on, the empty columns of a sparse matrix are left out.
const MANY_COLUMNS: usize = 1 << 16;

#[derive(Clone, Copy)]
pub struct Start<'a> {
    pub coef: ArrayView2<'a, f64>,
    pub intercept: ArrayView1<'a, f64>,
}

/// Learns from `start`, or else from 0, and writes the result to `model`, which holds zeros.
pub fn fit(
    context: &Context,
    examples: Examples,
    settings: Settings,
    start: Option<Start>,
    mut model: Model,
) -> Result<Vec<Report>> {
    let (x, n_outputs) = (examples.x, examples.targets.n_outputs());
    examples.check(settings.rule.rate)?;
    if let Some(Start { coef, intercept }) = start {
        ensure!(
            coef.dim() == model.coef.dim() && intercept.len() == n_outputs,
            "the starting weights must have {n_outputs} rows and {} columns",
            x.n_cols()
        );
        model.coef.assign(&coef);
        model.intercept.assign(&intercept);
        ensure!(model.is_finite(), "the starting coefficients and intercepts must be finite");
    }
    // A penalty also shrinks the starting weights of empty columns.
    let may_compact =
        x.n_cols() >= MANY_COLUMNS && !(start.is_some() && settings.rule.is_penalised());
    let used = if may_compact { UsedColumns::new(x)? } else { None };
    let Some(used) = used else {
        return learn(context, examples, settings, &mut model);
    };
    // Now, while the message would name the user's own column.
    x.check_finite(context, "X")?;
    let column = |kept: usize| used.columns()[kept] as usize;
    let mut coef = zeros_array((n_outputs, used.columns().len()))?;
    if let Some(start) = start {
        coef.indexed_iter_mut().for_each(|((k, j), weight)| *weight = start.coef[[k, column(j)]]);
    }
    let mut compact = Model { coef: coef.view_mut(), intercept: model.intercept.view_mut() };
    let examples = Examples { x: used.compact(x), ..examples };
    let reports = learn(context, examples, settings, &mut compact)?;
    coef.indexed_iter().for_each(|((k, j), &weight)| model.coef[[k, column(j)]] = weight);
    Ok(reports)
}

fn learn(
    context: &Context,
    examples: Examples,
    settings: Settings,
    model: &mut Model,
) -> Result<Vec<Report>> {
    if settings.limits.are_open() {
        ensure!(
            !settings.rule.is_penalised() && examples.split.is_none(),
            "a penalty or early stopping needs max_iter or tol"
        );
        return automatic::fit(context, examples, settings, model);
    }
    let mut reports = run_to_limits(context, examples, settings, model)?;
    let all_separated = reports.iter().all(|report| report.outcome == Outcome::Separated);
    if all_separated && !model.predicts(context, examples)? {
        // A penalty has moved the weights since they met the row.
        let penalised = settings.rule.is_penalised();
        let outcome = if penalised { Outcome::OutOfEpochs } else { Outcome::Imprecise };
        reports.iter_mut().for_each(|report| report.outcome = outcome);
    }
    Ok(reports)
}

/// The plain rule. Each output ends by itself, with its last weights.
fn run_to_limits(
    context: &Context,
    examples: Examples,
    settings: Settings,
    model: &mut Model,
) -> Result<Vec<Report>> {
    let (Settings { rule, limits, .. }, n_outputs) = (settings, examples.targets.n_outputs());
    let mut learner = Learner::new(context, examples, settings, model, None)?;
    let mut objectives = filled(Objective::START, n_outputs)?;
    let mut reports = filled(None, n_outputs)?;
    while reports.contains(&None) {
        learner.epoch(context)?;
        let epochs = learner.epochs;
        let is_last = limits.max_epochs.is_some_and(|limit| epochs >= limit);
        for (output, report) in reports.iter_mut().enumerate().filter(|(_, r)| r.is_none()) {
            let mistakes = learner.mistakes(output);
            let has_levelled =
                |plateau| objectives[output].has_levelled(learner.objective(output), plateau);
            let outcome = if mistakes == 0 && (is_last || !rule.is_penalised()) {
                Outcome::Separated
            } else if limits.plateau.is_some_and(has_levelled) {
                Outcome::Levelled
            } else if is_last {
                Outcome::OutOfEpochs
            } else {
                continue;
            };
            *report = Some(Report { outcome, epochs, mistakes });
            learner.retire(output);
            model.set(output, learner.last(output), None)?;
        }
    }
    collect(reports.into_iter().flatten())
}
