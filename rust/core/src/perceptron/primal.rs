//! The perceptron whose weights are explicit.

use super::batch::{Batch, Preview};
use super::order::Order;
use super::relay::{Course, relay};
use super::stopping::{Epoch, Limits, Monitor, Report};
pub use super::team::Rule;
use super::team::{TEAM_SIZE, Tally, Team};
use super::{OVERFLOW, Targets};
use crate::numeric::rows::first_non_finite;
use crate::numeric::{Matrix, Rows};
use crate::random::Seed;
use crate::{Context, Error, Result, ensure, with_rows};

/// A dense batch fits the L2 cache. A sparse one is larger, since the weights that follow it from
/// core to core are many.
const DENSE_BATCH_VALUES: usize = 1 << 14;
const SPARSE_BATCH_VALUES: usize = 1 << 17;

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
pub fn fit(
    context: &Context,
    examples: Examples,
    (rule, limits, seed): (Rule, Limits, Option<Seed>),
    start: Model<&[f64]>,
    fitted: Model<&mut [f64]>,
) -> Result<Vec<Report>> {
    let (n_cols, n_outputs) = (examples.x.n_cols(), examples.targets.n_outputs());
    examples.check(&start)?;
    let (training_rows, validation_rows) = examples.split.unzip();
    let mut training = Pass::new(examples, training_rows, seed, true)?;
    let validation = validation_rows.map(|rows| Pass::new(examples, Some(rows), None, false));
    let mut validation = validation.transpose()?;
    let mut teams = form_teams(examples, rule, &start)?;
    // A team works on one batch at a time, so threads beyond these few per team would only wait.
    let mut buffers = Vec::new();
    buffers.resize_with(context.threads().min(2 + 2 * teams.len()), Batch::default);

    let mut monitors = vec![Monitor::new(limits, AMPLE_EPOCHS); n_outputs];
    let mut reports = vec![None; n_outputs];
    let mut tallies = vec![Tally::default(); n_outputs];
    let mut held_out = tallies.clone();
    while reports.contains(&None) {
        training.run(context, &mut buffers, &mut teams, &mut tallies)?;
        if let Some(validation) = &mut validation {
            validation.run(context, &mut buffers, &mut teams, &mut held_out)?;
        }
        for (output, report) in reports.iter_mut().enumerate().filter(|(_, r)| r.is_none()) {
            let (team, member) = (&mut teams[output / TEAM_SIZE], output % TEAM_SIZE);
            let Tally { mistakes, loss } = tallies[output];
            ensure!(loss.is_finite(), "{OVERFLOW}");
            let objective = match &validation {
                Some(validation) => held_out[output].loss / validation.total_weight,
                None => loss / training.n_rows as f64 + penalty(rule, team.weights(member, n_cols)),
            };
            let range = output * n_cols..(output + 1) * n_cols;
            let squared_distance = || {
                let pairs = team.weights(member, n_cols).zip(&start.coef[range.clone()]);
                let intercept = team.intercepts[member] - start.intercept[output];
                pairs.fold(intercept * intercept, |sum, (now, then)| sum + (now - then).powi(2))
            };
            let epoch = Epoch {
                mistakes,
                visits: training.n_rows,
                penalised: rule.is_penalised(),
                objective,
            };
            *report = monitors[output].after(epoch, squared_distance);
            if report.is_some() {
                let coef = &mut fitted.coef[range];
                coef.iter_mut().zip(team.weights(member, n_cols)).for_each(|(to, w)| *to = w);
                fitted.intercept[output] = team.intercepts[member];
                ensure!(are_finite(coef) && team.intercepts[member].is_finite(), "{OVERFLOW}");
                team.active &= !(1 << member);
            }
        }
    }
    Ok(reports.into_iter().flatten().collect())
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

/// The rows that are visited epoch after epoch, to learn from or to score on.
struct Pass<'a> {
    examples: Examples<'a>,
    /// All rows, if `None`.
    chosen: Option<&'a [u32]>,
    n_rows: usize,
    total_weight: f64,
    stored_per_row: usize,
    batch_len: usize,
    order: Order,
    learning: bool,
    /// The first epoch checks and measures the values as it meets them.
    first: bool,
}

impl<'a> Pass<'a> {
    fn new(
        examples: Examples<'a>,
        chosen: Option<&'a [u32]>,
        seed: Option<Seed>,
        learning: bool,
    ) -> Result<Self> {
        let x = examples.x;
        let n_rows = chosen.map_or(x.n_rows(), <[u32]>::len);
        let total_weight = match (chosen, examples.targets.weights) {
            (Some(rows), Some(weights)) => rows.iter().map(|&row| weights[row as usize]).sum(),
            _ => n_rows as f64,
        };
        ensure!(
            total_weight > 0.0,
            "early stopping leaves the training or the validation rows without weight: \
             change validation_fraction or random_state"
        );
        let stored_per_row = with_rows!(x, rows => rows.values().len()) / x.n_rows();
        let batch_values = if x.is_sparse() { SPARSE_BATCH_VALUES } else { DENSE_BATCH_VALUES };
        let order = Order::new(n_rows, seed)?;
        Ok(Self {
            examples,
            chosen,
            n_rows,
            total_weight,
            stored_per_row,
            batch_len: (batch_values / (stored_per_row + 8)).max(4),
            order,
            learning,
            first: true,
        })
    }

    /// One epoch for every team that is still active. Leaves each output's result in `tallies`.
    fn run(
        &mut self,
        context: &Context,
        buffers: &mut [Batch],
        teams: &mut [Team],
        tallies: &mut [Tally],
    ) -> Result<()> {
        self.order.start_epoch();
        let mut active: Vec<_> = teams.iter_mut().filter(|team| team.active != 0).collect();
        let team_nanos = self.n_rows * (8 + self.stored_per_row / 4);
        // Passing a team's many sparse weights between cores costs more than fetching rows twice.
        let squads = if self.examples.x.is_sparse() { buffers.len().min(active.len()) } else { 1 };
        let (nanos, per_squad) = (team_nanos * active.len(), active.len().div_ceil(squads));
        let buffers = buffers.chunks_mut(if squads > 1 { 1 } else { buffers.len() });
        let pass = &*self;
        let size = (self.n_rows.div_ceil(self.batch_len), nanos);
        let squads = active.chunks_mut(per_squad).zip(buffers);
        let outcome = context
            .for_each(squads, nanos, |(squad, buffers)| relay(context, pass, size, buffers, squad));
        if let Err(Error::Invalid(_)) = outcome {
            self.examples.x.check_finite(context, "X")?;
        }
        outcome?;
        self.first = false;
        let taken = teams.iter_mut().flat_map(|team| std::mem::take(&mut team.tallies));
        tallies.iter_mut().zip(taken).for_each(|(to, tally)| *to = tally);
        Ok(())
    }
}

impl Course for Pass<'_> {
    type Batch = Batch;
    type Stage = Team;

    fn plan(&self, index: usize, batch: &mut Batch) {
        let steps = index * self.batch_len..self.n_rows.min((index + 1) * self.batch_len);
        self.order.list(steps, &mut batch.upcoming);
        if let Some(chosen) = self.chosen {
            batch.upcoming.iter_mut().for_each(|row| *row = chosen[*row as usize]);
        }
    }

    fn fetch(&self, batch: &mut Batch) -> Result<()> {
        let Examples { x, targets, .. } = self.examples;
        batch.fetch(x, targets.labels, targets.weights)?;
        // `run` then finds where, for the message.
        ensure!(!self.first || batch.measure(), "X contains NaN or infinity");
        Ok(())
    }

    fn apply(&self, number: usize, team: &mut Team, batch: &Batch) {
        // About as many lines as arrive while the team works on one row.
        let lines = if team.size == 1 {
            2 + self.stored_per_row / 32
        } else {
            3 + self.stored_per_row / 12
        };
        team.visit(batch, Preview::new(&self.examples.x, batch, number, lines), self.learning);
    }
}
