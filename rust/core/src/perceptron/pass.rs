//! One epoch of the primal form.

use super::batch::{Batch, Preview};
use super::order::Order;
use super::primal::Examples;
use super::relay::{Course, Crowding, relay};
use super::scaling::ColumnScale;
use super::team::{Tally, Team};
use crate::data::Rows;
use crate::random::Seed;
use crate::{Context, Error, Result, ensure, with_rows};

/// A dense batch fits the L2 cache. A sparse one is larger, since the weights that follow it from
/// core to core are many.
const DENSE_BATCH_VALUES: usize = 3 << 13;
const SPARSE_BATCH_VALUES: usize = 1 << 17;

/// The rows that are visited epoch after epoch, to learn from or to score on.
pub struct Pass<'a> {
    examples: Examples<'a>,
    /// All rows, if `None`.
    chosen: Option<&'a [u32]>,
    scales: Option<&'a [ColumnScale]>,
    pub n_rows: usize,
    pub total_weight: f64,
    stored_per_row: usize,
    batch_len: usize,
    order: Order,
    crowding: Crowding,
    learning: bool,
    /// The first epoch checks and measures the values as it meets them.
    first: bool,
}

impl<'a> Pass<'a> {
    pub fn new(
        examples: Examples<'a>,
        chosen: Option<&'a [u32]>,
        scales: Option<&'a [ColumnScale]>,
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
            scales,
            n_rows,
            total_weight,
            stored_per_row,
            batch_len: (batch_values / (stored_per_row + 8)).max(4),
            order,
            crowding: Crowding::new(),
            learning,
            first: true,
        })
    }

    /// One epoch for every team that is still active. Leaves each output's result in `tallies`.
    pub fn run(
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

    fn crowding(&self) -> &Crowding {
        &self.crowding
    }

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
        if let Some(scales) = self.scales {
            batch.standardise(scales, x.is_sparse());
        }
        // `run` then finds where, for the message.
        ensure!(!self.first || batch.measure(), "X contains NaN or infinity");
        Ok(())
    }

    fn apply(&self, number: usize, team: &mut Team, batch: &Batch) {
        // About as many lines as arrive while the team works on one row.
        let lines = self.stored_per_row / if team.size == 1 { 48 } else { 16 };
        team.visit(batch, Preview::new(&self.examples.x, batch, number, lines), self.learning);
    }
}
