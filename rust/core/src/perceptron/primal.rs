//! The perceptron whose weights are explicit.

use super::batch::Batch;
use super::pass::Pass;
use super::scaling::{self, ColumnScale};
use super::stopping::{Epoch, LEAST_EPOCHS, Limits, Monitor, Report};
pub use super::team::Rule;
use super::team::{TEAM_SIZE, Tally, Team};
use super::{OVERFLOW, Targets, overlap};
use crate::numeric::Matrix;
use crate::numeric::rows::first_non_finite;
use crate::random::Seed;
use crate::{Context, Result, ensure};

const AMPLE_EPOCHS: usize = 1000;

#[derive(Clone, Copy)]
pub struct Examples<'a> {
    pub x: Matrix<'a>,
    pub targets: Targets<'a>,
    /// The rows to learn from and the rows whose accuracy is the objective, for early stopping.
    pub split: Option<(&'a [u32], &'a [u32])>,
}

/// The weights, output after output, and the intercepts.
pub struct Model<T> {
    pub coef: T,
    pub intercept: T,
}

/// Learns from `start`, and writes all of `fitted`. The rows are shuffled if there is a seed.
///
/// A fit from 0 with no limits is asked only to separate the classes. If a fair trial has not done
/// so and the columns are badly scaled, it starts again on standardised ones. Proof that some
/// classes overlap cuts the trial short.
pub fn fit(
    context: &Context,
    examples: Examples,
    settings: (Rule, Limits, Option<Seed>),
    start: Model<&[f64]>,
    mut fitted: Model<&mut [f64]>,
) -> Result<Vec<Report>> {
    examples.check(&start)?;
    let (rule, limits, _) = settings;
    let mut learner = Learner::new(context, examples, settings, &start, None)?;
    let mut on_trial =
        limits.are_open() && start.coef.iter().chain(start.intercept).all(|&w| w == 0.0);
    let measure =
        || scaling::measure(context, examples.x, examples.targets.weights, rule.fit_intercept);
    let mut epochs = 0;
    while !learner.epoch(context, &mut fitted)? {
        epochs += 1;
        if on_trial && epochs == LEAST_EPOCHS && examples.x.n_cols() <= overlap::MOST_COLUMNS {
            learner.find_overlaps(context, examples, &measure()?.0)?;
        }
        if !on_trial || !learner.monitors.iter().any(Monitor::had_trial) {
            continue;
        }
        on_trial = false;
        if let (scales, true) = measure()? {
            let overlaps: Vec<_> = learner.monitors.iter().map(|m| m.overlaps).collect();
            drop(learner);
            let mut learner = Learner::new(context, examples, settings, &start, Some(&scales))?;
            learner.monitors.iter_mut().zip(overlaps).for_each(|(m, known)| m.overlaps = known);
            while !learner.epoch(context, &mut fitted)? {}
            let later = |report: Report| Report { epochs: epochs + report.epochs, ..report };
            return Ok(learner.reports.into_iter().flatten().map(later).collect());
        }
    }
    Ok(learner.reports.into_iter().flatten().collect())
}

/// A fit in progress.
struct Learner<'a> {
    rule: Rule,
    n_cols: usize,
    start: &'a Model<&'a [f64]>,
    scales: Option<&'a [ColumnScale]>,
    training: Pass<'a>,
    validation: Option<Pass<'a>>,
    teams: Vec<Team>,
    buffers: Vec<Batch>,
    /// The rest is per output.
    monitors: Vec<Monitor>,
    reports: Vec<Option<Report>>,
    tallies: Vec<Tally>,
    held_out: Vec<Tally>,
}

impl<'a> Learner<'a> {
    fn new(
        context: &Context,
        examples: Examples<'a>,
        (rule, limits, seed): (Rule, Limits, Option<Seed>),
        start: &'a Model<&'a [f64]>,
        scales: Option<&'a [ColumnScale]>,
    ) -> Result<Self> {
        let n_outputs = examples.targets.n_outputs();
        let (training, validation) = examples.split.unzip();
        let validation =
            validation.map(|rows| Pass::new(examples, Some(rows), scales, None, false));
        let teams = form_teams(examples, rule, start)?;
        // A team works on one batch at a time, so threads beyond these few per team would only wait.
        let threads = context.threads().min(2 + 2 * teams.len());
        Ok(Self {
            rule,
            n_cols: examples.x.n_cols(),
            start,
            scales,
            training: Pass::new(examples, training, scales, seed, true)?,
            validation: validation.transpose()?,
            teams,
            buffers: (0..threads).map(|_| Batch::default()).collect(),
            monitors: vec![Monitor::new(limits, AMPLE_EPOCHS); n_outputs],
            reports: vec![None; n_outputs],
            tallies: vec![Tally::default(); n_outputs],
            held_out: vec![Tally::default(); n_outputs],
        })
    }

    /// Tells each unfinished output's monitor if its classes can be shown to overlap.
    fn find_overlaps(
        &mut self,
        context: &Context,
        Examples { x, targets, .. }: Examples,
        scales: &[ColumnScale],
    ) -> Result<()> {
        for output in (0..self.reports.len()).filter(|&output| self.reports[output].is_none()) {
            let sign = |step: f64| if step == 0.0 { 0.0 } else { step.signum() };
            let signs: Vec<_> = targets.row_steps(output, 1.0).map(sign).collect();
            self.monitors[output].overlaps =
                overlap::is_proven(context, (x, scales), &signs, self.rule.fit_intercept)?;
        }
        Ok(())
    }

    /// Runs one epoch, and writes the outputs that end with it. Returns whether all have ended.
    fn epoch(&mut self, context: &Context, fitted: &mut Model<&mut [f64]>) -> Result<bool> {
        let (rule, n_cols, n_rows) = (self.rule, self.n_cols, self.training.n_rows);
        // Judged by the shape alone, so that dense and sparse rows stop at the same epoch.
        let active_teams = self.teams.iter().filter(|team| team.active != 0).count();
        let visits = n_rows * active_teams * (1 + n_cols.min(256) / 32);
        self.training.run(context, &mut self.buffers, &mut self.teams, &mut self.tallies)?;
        if let Some(validation) = &mut self.validation {
            validation.run(context, &mut self.buffers, &mut self.teams, &mut self.held_out)?;
        }
        for (output, report) in self.reports.iter_mut().enumerate().filter(|(_, r)| r.is_none()) {
            let (team, member) = (&mut self.teams[output / TEAM_SIZE], output % TEAM_SIZE);
            let Tally { mistakes, loss } = self.tallies[output];
            ensure!(loss.is_finite(), "{OVERFLOW}");
            let objective = match &self.validation {
                Some(validation) => self.held_out[output].loss / validation.total_weight,
                None => loss / n_rows as f64 + penalty(rule, team.weights(member, n_cols)),
            };
            let range = output * n_cols..(output + 1) * n_cols;
            let squared_distance = || {
                let pairs = team.weights(member, n_cols).zip(&self.start.coef[range.clone()]);
                let intercept = team.intercepts[member] - self.start.intercept[output];
                pairs.fold(intercept * intercept, |sum, (now, then)| sum + (now - then).powi(2))
            };
            let epoch = Epoch { mistakes, visits, penalised: rule.is_penalised(), objective };
            *report = self.monitors[output].after(epoch, squared_distance);
            if report.is_some() {
                let (coef, intercept) = (&mut fitted.coef[range], &mut fitted.intercept[output]);
                coef.iter_mut().zip(team.weights(member, n_cols)).for_each(|(to, w)| *to = w);
                *intercept = team.intercepts[member];
                if let Some(scales) = self.scales {
                    scaling::restore(scales, coef, intercept);
                }
                ensure!(are_finite(coef) && intercept.is_finite(), "{OVERFLOW}");
                team.active &= !(1 << member);
            }
        }
        Ok(!self.reports.contains(&None))
    }
}

fn are_finite(values: &[f64]) -> bool {
    first_non_finite(values).is_none()
}

fn penalty(rule: Rule, weights: impl Iterator<Item = f64>) -> f64 {
    if !rule.is_penalised() {
        return 0.0;
    }
    weights.map(|w| rule.l1 * w.abs() + 0.5 * rule.l2 * w * w).sum()
}

fn form_teams(examples: Examples, rule: Rule, start: &Model<&[f64]>) -> Result<Vec<Team>> {
    let n_cols = examples.x.n_cols();
    let mut teams = Vec::new();
    for (output, weights) in start.coef.chunks(n_cols).enumerate() {
        let member = output % TEAM_SIZE;
        if member == 0 {
            let size = if output + 1 == start.intercept.len() { 1 } else { TEAM_SIZE };
            teams.push(Team::new(rule, size, n_cols, examples.x.is_sparse())?);
        }
        let team = &mut teams[output / TEAM_SIZE];
        team.set_weights(member, weights);
        team.intercepts[member] = start.intercept[output];
        team.labels[member] = examples.targets.positive_label(output).into();
        team.steps[member] = examples.targets.steps(output, rule.rate);
        team.active |= 1 << member;
    }
    Ok(teams)
}

impl Examples<'_> {
    fn check(&self, start: &Model<&[f64]>) -> Result<()> {
        let (n_rows, n_cols, n_outputs) =
            (self.x.n_rows(), self.x.n_cols(), self.targets.n_outputs());
        ensure!(n_rows > 0 && n_cols > 0, "X must not be empty");
        self.targets.check(n_rows)?;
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
