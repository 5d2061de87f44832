//! The epochs of the primal form, for all outputs together.

use super::OVERFLOW;
use super::batch::Batch;
use super::pass::Pass;
use super::primal::{Examples, Model, TRIAL_EPOCHS};
use super::scaling::{self, ColumnScale};
use super::separation::{Problem, Verdict, hulls, reflection};
use super::stopping::{AMPLE_VISITS, Epoch, Limits, Monitor, Report};
use super::team::{Rule, TEAM_SIZE, Tally, Team};
use crate::data::rows::first_non_finite;
use crate::random::Seed;
use crate::{Context, Result, ensure};

const BUDGET: (usize, usize) = (1000, AMPLE_VISITS);

/// Reflection is tried whenever doubling the epochs cuts the mistakes to this share.
const PROMISING_SHARE: f64 = 0.9;

/// A fit in progress.
pub struct Learner<'a> {
    rule: Rule,
    n_cols: usize,
    start: Model<&'a [f64]>,
    scales: Option<&'a [ColumnScale]>,
    training: Pass<'a>,
    validation: Option<Pass<'a>>,
    teams: Vec<Team>,
    buffers: Vec<Batch>,
    pub epochs: usize,
    /// The rest is per output.
    monitors: Vec<Monitor>,
    reports: Vec<Option<Report>>,
    tallies: Vec<Tally>,
    /// From about half as many epochs ago.
    earlier: Vec<Tally>,
    held_out: Vec<Tally>,
}

impl<'a> Learner<'a> {
    pub fn new(
        context: &Context,
        examples: Examples<'a>,
        (rule, limits, seed): (Rule, Limits, Option<Seed>),
        start: Model<&'a [f64]>,
        scales: Option<&'a [ColumnScale]>,
    ) -> Result<Self> {
        let n_outputs = examples.targets.n_outputs();
        let (training, validation) = examples.split.unzip();
        let validation =
            validation.map(|rows| Pass::new(examples, Some(rows), scales, None, false));
        let teams = form_teams(examples, rule, &start)?;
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
            epochs: 0,
            monitors: vec![Monitor::new(limits, BUDGET); n_outputs],
            reports: vec![None; n_outputs],
            tallies: vec![Tally::default(); n_outputs],
            earlier: Vec::new(),
            held_out: vec![Tally::default(); n_outputs],
        })
    }

    /// Goes on until there have been so many epochs and visits. Returns whether all outputs ended.
    pub fn run(
        &mut self,
        context: &Context,
        fitted: &mut Model<&mut [f64]>,
        (epochs, visits): (usize, usize),
    ) -> Result<bool> {
        while self.reports.contains(&None) {
            if self.epochs >= epochs && self.monitors.iter().any(|m| m.visits >= visits) {
                return Ok(false);
            }
            self.epoch(context, fitted)?;
        }
        Ok(true)
    }

    pub fn finish(
        mut self,
        context: &Context,
        fitted: &mut Model<&mut [f64]>,
    ) -> Result<Vec<Report>> {
        self.run(context, fitted, (usize::MAX, 0))?;
        Ok(self.reports.into_iter().flatten().collect())
    }

    /// An output with a verdict ends with its next epoch, which also checks the hyperplane.
    pub fn seek_separation(
        &mut self,
        context: &Context,
        Examples { x, targets, .. }: Examples,
        by_hulls: bool,
    ) -> Result<()> {
        let earlier = std::mem::replace(&mut self.earlier, self.tallies.clone());
        let is_promising = |output: usize| {
            self.tallies[output].mistakes as f64
                <= PROMISING_SHARE * earlier[output].mistakes as f64
        };
        let outputs: Vec<_> = (0..self.reports.len())
            .filter(|&output| self.reports[output].is_none() && (by_hulls || is_promising(output)))
            .collect();
        let (teams, scales, Rule { rate, fit_intercept, .. }) =
            (&self.teams, self.scales, self.rule);
        let nanos = outputs.len() * 4 * x.n_rows() * (8 + x.n_cols());
        let verdicts = context.map(outputs.iter(), nanos, |&output| {
            let steps = (0..).zip(targets.row_steps(output, 1.0)).filter(|(_, step)| *step != 0.0);
            let examples: Vec<_> = steps.map(|(row, step)| (row, step > 0.0)).collect();
            let problem = Problem { x, scales, examples: &examples, fit_intercept };
            if by_hulls {
                return hulls::decide(context, problem, rate);
            }
            let (team, member) = (&teams[output / TEAM_SIZE], output % TEAM_SIZE);
            let start = (team.weights(member, x.n_cols()).collect(), team.intercepts[member]);
            reflection::seek(context, problem, start)
        })?;
        for (output, verdict) in outputs.into_iter().zip(verdicts) {
            let (team, member) = (&mut self.teams[output / TEAM_SIZE], output % TEAM_SIZE);
            match verdict {
                Verdict::Separable(weights, intercept) => {
                    team.set_weights(member, &weights);
                    team.intercepts[member] = intercept;
                }
                Verdict::Overlapping => self.monitors[output].overlaps = true,
                Verdict::Unknown => {}
            }
        }
        Ok(())
    }

    /// Runs one epoch, and writes the outputs that end with it.
    fn epoch(&mut self, context: &Context, fitted: &mut Model<&mut [f64]>) -> Result<()> {
        self.epochs += 1;
        let (rule, n_cols, n_rows) = (self.rule, self.n_cols, self.training.n_rows);
        // Judged by the shape alone, so that dense and sparse rows stop at the same epoch.
        let active_teams = self.teams.iter().filter(|team| team.active != 0).count();
        let visits = n_rows * active_teams * (1 + n_cols.min(256) / 32);
        self.training.run(context, &mut self.buffers, &mut self.teams, &mut self.tallies)?;
        if self.epochs == TRIAL_EPOCHS / 2 {
            self.earlier.clone_from(&self.tallies);
        }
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
        Ok(())
    }
}

pub fn are_finite(values: &[f64]) -> bool {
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
