//! The perceptron whose weights are explicit.

use super::learner::{Learner, are_finite};
use super::separation::hulls;
use super::stopping::{Limits, Report};
pub use super::team::Rule;
use super::{Targets, scaling};
use crate::data::Matrix;
use crate::random::Seed;
use crate::{Context, Result, ensure};

/// The rule's trial takes at least this many epochs and visits. Whoever fixes the order of the rows
/// wants the rule's own run, which therefore gets longer.
pub(super) const TRIAL_EPOCHS: usize = 6;
const TRIAL_VISITS: usize = 1 << 14;
const UNSHUFFLED_TRIAL_VISITS: usize = 1 << 18;

/// The hulls are compared once that would take at most this many times as long as the epochs so far.
const HULLS_COST_RATIO: usize = 3;

#[derive(Clone, Copy)]
pub struct Examples<'a> {
    pub x: Matrix<'a>,
    pub targets: Targets<'a>,
    /// The rows to learn from and the rows whose accuracy is the objective, for early stopping.
    pub split: Option<(&'a [u32], &'a [u32])>,
}

/// The weights, output after output, and the intercepts.
#[derive(Clone, Copy)]
pub struct Model<T> {
    pub coef: T,
    pub intercept: T,
}

/// Learns from `start`, and writes all of `fitted`. The rows are shuffled if there is a seed.
///
/// A fit with no limits is asked only to separate the classes. If a trial has not done so
/// and the columns are badly scaled, it starts again on standardised ones. For each output
/// that is still unfinished, it then seeks a separating hyperplane, or proof that there is none.
pub fn fit(
    context: &Context,
    examples: Examples,
    settings: (Rule, Limits, Option<Seed>),
    start: Model<&[f64]>,
    mut fitted: Model<&mut [f64]>,
) -> Result<Vec<Report>> {
    examples.check(&start, settings.0.rate)?;
    let (Examples { x, targets, .. }, (rule, limits, seed)) = (examples, settings);
    let mut learner = Learner::new(context, examples, settings, start, None)?;
    let has_fixed_offset = !rule.fit_intercept && start.intercept.iter().any(|&b| b != 0.0);
    if !limits.are_open() || has_fixed_offset {
        return learner.finish(context, &mut fitted);
    }
    let visits = if seed.is_some() { TRIAL_VISITS } else { UNSHUFFLED_TRIAL_VISITS };
    if learner.run(context, &mut fitted, (TRIAL_EPOCHS, visits))? {
        return learner.finish(context, &mut fitted);
    }
    let survey = scaling::survey(context, x, targets.weights, rule.fit_intercept)?;
    let (mut coef, mut intercept);
    let (mut learner, mut earlier_epochs) = (learner, 0);
    if let Some(scales) = &survey.scales {
        earlier_epochs = learner.epochs;
        drop(learner);
        (coef, intercept) = (start.coef.to_vec(), start.intercept.to_vec());
        for (weights, intercept) in coef.chunks_mut(x.n_cols()).zip(&mut intercept) {
            scaling::standardise(scales, weights, intercept);
        }
        let start = Model { coef: &coef[..], intercept: &intercept[..] };
        learner = Learner::new(context, examples, settings, start, Some(scales))?;
    }
    // Zeros do not count, so that dense and sparse rows decide at the same epoch.
    let epoch_nanos = 8 * x.n_rows() + survey.n_nonzero / 4;
    let hulls_epoch =
        hulls::cost(x.n_cols()).map_or(usize::MAX, |cost| cost / (HULLS_COST_RATIO * epoch_nanos));
    let mut epochs = TRIAL_EPOCHS;
    while !learner.run(context, &mut fitted, (epochs, TRIAL_VISITS))? {
        let is_last = learner.epochs >= hulls_epoch;
        learner.seek_separation(context, examples, is_last)?;
        if is_last {
            break;
        }
        epochs = hulls_epoch.min(2 * learner.epochs);
    }
    let mut reports = learner.finish(context, &mut fitted)?;
    reports.iter_mut().for_each(|report| report.epochs += earlier_epochs);
    Ok(reports)
}

impl Examples<'_> {
    fn check(&self, start: &Model<&[f64]>, rate: f64) -> Result<()> {
        let (n_rows, n_cols, n_outputs) =
            (self.x.n_rows(), self.x.n_cols(), self.targets.n_outputs());
        ensure!(n_rows > 0 && n_cols > 0, "X must not be empty");
        self.targets.check(n_rows, rate)?;
        let mut chosen = self.split.iter().flat_map(|(a, b)| a.iter().chain(*b));
        ensure!(chosen.all(|&row| (row as usize) < n_rows), "the split names a row that X lacks");
        ensure!(
            start.intercept.len() == n_outputs && start.coef.len() == n_outputs * n_cols,
            "the starting weights must have {n_outputs} rows and {n_cols} columns"
        );
        ensure!(
            are_finite(start.coef) && are_finite(start.intercept),
            "the starting coefficients and intercepts must be finite"
        );
        Ok(())
    }
}
