//! The primal fit for which the user has set no limit.
//!
//! 1. The rule runs for as long as its mistakes fall fast, and its weights are averaged over all
//!    visits (Freund and Schapire).
//! 2. If mistakes remain and the columns are badly scaled, it starts again on standardised ones.
//! 3. If mistakes still remain, the methods of `separation` try to finish.
//! 4. If they cannot, the result is the averaged weights. The last ones would depend much on the
//!    last few rows.

use std::cmp::Reverse;

use super::epochs::Learner;
use super::problem::{Examples, Model, Rule, Settings, Start};
use super::scaling;
use super::separation::relaxation::{self, Attempt};
use super::separation::{Example, Hyperplane, Problem, Verdict, hulls};
use super::stopping::{Outcome, Report, Trend};
use crate::data::ColumnStatistics;
use crate::memory::collect;
use crate::{Context, Result};

/// The rule runs for at least this many epochs and visits to rows. Whoever fixes the order of the
/// rows wants the rule's own run, which therefore gets longer.
const LEAST_EPOCHS: usize = 4;
const LEAST_VISITS: usize = 1 << 12;
const LEAST_UNSHUFFLED_VISITS: usize = 1 << 18;

/// After that it goes on while doubling the epochs cuts the mistakes to this share.
const FAST_FALL: f64 = 0.5;

/// Comparing the hulls may take this long, plus so many times the work before it: far more if the
/// classes are nearly separated, and so probably slow only by their conditioning.
const HULLS_NANOS: usize = 1_000_000;
const HULLS_COST_RATIO: usize = 2;
const HOPEFUL_HULLS_COST_RATIO: usize = 100;

pub fn fit(
    context: &Context,
    examples: Examples,
    settings: Settings,
    model: &mut Model,
) -> Result<Vec<Report>> {
    let (Examples { x, targets, .. }, outputs) = (examples, 0..examples.targets.n_outputs());
    let standardiser;
    let new_learner = |start: &Model, standardiser| -> Result<Learner> {
        let mut learner = Learner::new(context, examples, settings, x.n_cols(), standardiser)?;
        learner.start_at(Start { coef: start.coef.view(), intercept: start.intercept.view() });
        Ok(learner)
    };
    let mut learner = new_learner(model, None)?;
    let visits = if settings.seed.is_some() { LEAST_VISITS } else { LEAST_UNSHUFFLED_VISITS };
    let mut is_done = run_rule(context, &mut learner, examples, visits, model)?;
    let (mut outcome, mut earlier_epochs) = (Outcome::Separated, 0);
    if !is_done {
        let statistics = ColumnStatistics::new(context, x, targets.weights)?;
        let may_centre = settings.rule.fit_intercept;
        standardiser = scaling::choose(x, targets.weights, &statistics, may_centre)?;
        if let Some(standardiser) = &standardiser {
            for (weights, intercept) in model.coef.rows_mut().into_iter().zip(&mut model.intercept)
            {
                standardiser.to_standard(weights, intercept);
            }
            earlier_epochs = learner.epochs;
            drop(learner);
            learner = new_learner(model, Some(standardiser))?;
            is_done = run_rule(context, &mut learner, examples, LEAST_VISITS, model)?;
        }
        if !is_done {
            // Zeros do not count, so that dense and sparse rows choose alike.
            let pass_nanos = x.n_rows() * (8 + (statistics.densities.sum() + 0.01) as usize / 4);
            let finish = Finish { learner: &learner, examples, rule: settings.rule, pass_nanos };
            outcome = finish.all_outputs(context, model)?;
        }
    }
    if matches!(outcome, Outcome::Stalled | Outcome::Overlapping) {
        for output in outputs.clone() {
            model.set(output, learner.averaged(output), learner.standardiser)?;
        }
    }
    let epochs = earlier_epochs + learner.epochs;
    collect(outputs.map(|output| Report { outcome, epochs, mistakes: learner.mistakes(output) }))
}

/// Runs epochs while the mistakes fall fast. If they end, writes the weights to `model`, and
/// returns whether it predicts every row.
fn run_rule(
    context: &Context,
    learner: &mut Learner,
    examples: Examples,
    least_visits: usize,
    model: &mut Model,
) -> Result<bool> {
    let least_epochs = LEAST_EPOCHS.max(least_visits / examples.x.n_rows());
    let (outputs, mut trend) = (0..examples.targets.n_outputs(), Trend::default());
    loop {
        learner.epoch(context)?;
        let mut mistakes = 0;
        for output in outputs.clone() {
            match learner.mistakes(output) {
                0 => learner.retire(output),
                count => mistakes += count,
            }
        }
        if mistakes == 0 {
            break;
        }
        let is_slow = trend.push(mistakes as f64).is_some_and(|share| share > FAST_FALL);
        if is_slow && learner.epochs >= least_epochs {
            return Ok(false);
        }
    }
    for output in outputs {
        model.set(output, learner.last(output), learner.standardiser)?;
    }
    model.predicts(context, examples)
}

/// The search for the hyperplanes that the rule has not found.
struct Finish<'a> {
    learner: &'a Learner<'a>,
    examples: Examples<'a>,
    rule: Rule,
    /// About how long one pass over the rows takes.
    pass_nanos: usize,
}

impl Finish<'_> {
    fn all_outputs(&self, context: &Context, model: &mut Model) -> Result<Outcome> {
        let (learner, outputs) = (self.learner, 0..self.examples.targets.n_outputs());
        // If none makes mistakes, some row lies too near the boundary of one for prediction.
        let least_mistakes = usize::from(outputs.clone().any(|k| learner.mistakes(k) > 0));
        let mut unfinished =
            collect(outputs.clone().filter(|&k| learner.mistakes(k) >= least_mistakes))?;
        unfinished.sort_unstable_by_key(|&k| (Reverse(learner.mistakes(k)), k));
        for output in outputs.filter(|&k| learner.mistakes(k) < least_mistakes) {
            model.set(output, learner.last(output), learner.standardiser)?;
        }
        // One failure settles the whole fit, so the likeliest comes first, and alone.
        for some in [&unfinished[..1], &unfinished[1..]] {
            let nanos = 4 * self.pass_nanos * some.len();
            let verdicts = context.map(some.iter(), nanos, |&k| self.one_output(context, k))?;
            for (&output, verdict) in some.iter().zip(verdicts) {
                let Hyperplane { weights, intercept } = match verdict {
                    Verdict::Separable(plane) => plane,
                    Verdict::Overlapping => return Ok(Outcome::Overlapping),
                    Verdict::Unknown => return Ok(Outcome::Stalled),
                };
                model.set(output, (weights.into_iter(), intercept), learner.standardiser)?;
            }
        }
        let is_right = model.predicts(context, self.examples)?;
        Ok(if is_right { Outcome::Separated } else { Outcome::Imprecise })
    }

    fn one_output(&self, context: &Context, output: usize) -> Result<Verdict> {
        let (Examples { x, targets, .. }, learner) = (self.examples, self.learner);
        let steps = (0..).zip(targets.row_steps(output, 1.0)).filter(|(_, step)| *step != 0.0);
        let examples =
            collect(steps.map(|(row, step)| Example { row, sign: step.signum() as f32 }))?;
        let Rule { rate, fit_intercept, .. } = self.rule;
        let problem =
            Problem { x, standardiser: learner.standardiser, examples: &examples, fit_intercept };
        let (weights, intercept) = learner.averaged(output);
        // The hulls know nothing of an intercept that is given and fixed.
        let hulls_cost = hulls::cost(problem).filter(|_| fit_intercept || intercept == 0.0);
        let affords_hulls = |ratio: usize, passes: usize| {
            let allowance = HULLS_NANOS + ratio * passes * self.pass_nanos;
            hulls_cost.is_some_and(|cost| cost <= allowance)
        };
        if !affords_hulls(HULLS_COST_RATIO, learner.epochs) {
            let start = Hyperplane { weights: collect(weights)?, intercept };
            let margins = problem.margins(context, &start, &examples)?;
            if problem.has_duplicate(&margins)? {
                return Ok(Verdict::Overlapping);
            }
            let Attempt { verdict, passes, nearly_separated } =
                relaxation::seek(context, problem, start, margins)?;
            let ratio = if nearly_separated { HOPEFUL_HULLS_COST_RATIO } else { HULLS_COST_RATIO };
            if verdict != Verdict::Unknown || !affords_hulls(ratio, learner.epochs + passes) {
                return Ok(verdict);
            }
        }
        hulls::decide(context, problem, rate)
    }
}
