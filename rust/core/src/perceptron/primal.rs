//! The fit whose weights are explicit: the perceptron's, or that of gradient descent.

use super::automatic;
use super::compact::CompactEstimate;
use super::epochs::Learner;
use super::problem::{Estimate, Examples, Settings};
use super::stopping::{Objective, Outcome, Report};
use crate::data::{Rows, UsedColumns};
use crate::memory::{collect, filled};
use crate::{Context, Result, ensure, with_rows};

/// From this width on, the empty columns of a sparse matrix are left out. So are those of a piece of
/// a stream that has fewer entries than there are weights.
const MANY_COLUMNS: usize = 1 << 16;

/// Learns the `last` weights. Gradient descent that averages also gives their `mean`.
pub fn fit<'a>(
    context: &Context,
    examples: Examples,
    settings: Settings,
    mut last: Estimate<'a>,
    mut mean: Option<Estimate<'a>>,
) -> Result<Vec<Report>> {
    let (x, n_outputs, rule) = (examples.x, examples.targets.n_outputs(), settings.rule);
    examples.check(rule.rate)?;
    rule.descent.map_or(Ok(()), |descent| descent.check())?;
    ensure!(
        mean.is_some() == rule.descent.is_some_and(|descent| descent.first_averaged.is_some()),
        "averaging, and nothing else, gives a mean"
    );
    last.check_shape(n_outputs, x.n_cols())?;
    mean.as_ref().map_or(Ok(()), |mean| mean.check_shape(n_outputs, x.n_cols()))?;
    let has_mean_start = mean.as_ref().is_some_and(|mean| mean.start.is_some());
    ensure!(last.start.is_some() || !has_mean_start, "a starting mean needs starting weights");
    let n_stored = with_rows!(x, rows => rows.values().len());
    let is_small_piece = last.start.is_some() && n_outputs * x.n_cols() > n_stored;
    let is_wide = x.n_cols() >= MANY_COLUMNS || is_small_piece;
    // The perceptron checks its weights against the rows, so it can keep no probes.
    let lacks_probes = rule.descent.is_none() && last.start.is_some() && rule.is_penalised();
    let used = if is_wide && !lacks_probes { UsedColumns::new(x)? } else { None };
    let Some(used) = used else {
        return learn(context, examples, settings, &mut last, mean.as_mut());
    };
    // Now, while the message would name the user's own column.
    x.check_finite(context, "X")?;
    let examples = Examples { x: used.compact(x), ..examples };
    let mut compact_last = CompactEstimate::of_last(&used, &last, rule)?;
    let mut compact_mean = mean
        .as_ref()
        .map(|mean| CompactEstimate::of_mean(&used, mean, &compact_last))
        .transpose()?;
    let reports = learn(
        context,
        examples,
        settings,
        &mut compact_last.view(),
        compact_mean.as_mut().map(CompactEstimate::view).as_mut(),
    )?;
    let starts = [last.start, mean.as_ref().and_then(|mean| mean.start)];
    compact_last.expand(context, starts, &mut last.model)?;
    if let (Some(compact), Some(mean)) = (compact_mean, &mut mean) {
        compact.expand(context, starts, &mut mean.model)?;
    }
    Ok(reports)
}

fn learn(
    context: &Context,
    examples: Examples,
    settings: Settings,
    last: &mut Estimate,
    mean: Option<&mut Estimate>,
) -> Result<Vec<Report>> {
    last.check_finite()?;
    mean.as_deref().map_or(Ok(()), Estimate::check_finite)?;
    if settings.limits.are_open() {
        let rule = settings.rule;
        ensure!(
            !rule.is_penalised() && rule.descent.is_none() && examples.split.is_none(),
            "gradient descent, a penalty or early stopping needs max_iter or tol"
        );
        if let Some(start) = last.start {
            last.model.coef.assign(&start.coef);
            last.model.intercept.assign(&start.intercept);
        }
        return automatic::fit(context, examples, settings, &mut last.model);
    }
    let mut reports = run_to_limits(context, examples, settings, last, mean)?;
    let all_separated = reports.iter().all(|report| report.outcome == Outcome::Separated);
    if all_separated && !last.model.predicts(context, examples)? {
        // A penalty has moved the weights since they met the row.
        let penalised = settings.rule.is_penalised();
        let outcome = if penalised { Outcome::OutOfEpochs } else { Outcome::Imprecise };
        reports.iter_mut().for_each(|report| report.outcome = outcome);
    }
    Ok(reports)
}

/// The rule and nothing else. Each output ends by itself.
fn run_to_limits(
    context: &Context,
    examples: Examples,
    settings: Settings,
    last: &mut Estimate,
    mut mean: Option<&mut Estimate>,
) -> Result<Vec<Report>> {
    let (Settings { rule, limits, .. }, n_outputs) = (settings, examples.targets.n_outputs());
    let mut learner = Learner::new(context, examples, settings, last.model.coef.ncols(), None)?;
    if let Some(start) = last.start {
        learner.start_at(start);
    }
    if let Some(start) = mean.as_ref().and_then(|mean| mean.start) {
        learner.start_mean_at(start);
    }
    let mut objectives = filled(Objective::START, n_outputs)?;
    let mut reports = filled(None, n_outputs)?;
    while reports.contains(&None) {
        learner.epoch(context)?;
        let epochs = learner.epochs;
        let is_last = limits.max_epochs.is_some_and(|limit| epochs >= limit);
        for (output, report) in reports.iter_mut().enumerate().filter(|(_, r)| r.is_none()) {
            let (mistakes, objective) = (learner.mistakes(output), &mut objectives[output]);
            let mut has_levelled = limits
                .plateau
                .is_some_and(|plateau| objective.has_levelled(learner.objective(output), plateau));
            if has_levelled && learner.slow_down(output) {
                objective.renew_patience();
                has_levelled = false;
            }
            let may_separate = rule.descent.is_none() && (is_last || !rule.is_penalised());
            let outcome = if mistakes == 0 && may_separate {
                Outcome::Separated
            } else if has_levelled {
                Outcome::Levelled
            } else if is_last {
                Outcome::OutOfEpochs
            } else {
                continue;
            };
            *report = Some(Report { outcome, epochs, mistakes });
            learner.retire(output);
            last.model.set(output, learner.last(output), None)?;
            if let Some(mean) = &mut mean {
                mean.model.set(output, learner.averaged(output), None)?;
            }
        }
    }
    collect(reports.into_iter().flatten())
}
