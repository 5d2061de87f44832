//! One epoch of the primal form.

use super::batch::{Batch, Prefetch};
use super::group::{Group, Tally};
use crate::data::{Rows, Standardiser};
use crate::memory::collect;
use crate::perceptron::order::Order;
use crate::perceptron::problem::{Examples, Rule};
use crate::random::Seed;
use crate::runtime::pipeline::{Pipeline, Work};
use crate::{Context, Error, Result, ensure, with_rows};

/// A batch fits the L2 cache, unless the weights that follow it from core to core are many.
const LEAST_BATCH_VALUES: usize = 3 << 13;
const MOST_BATCH_VALUES: usize = 1 << 17;
const BATCH_VALUES_PER_COLUMN: usize = 8;

/// A cache line arrives while a group works on about so many values. A lone output is too quick.
const VALUES_PER_PREFETCH: usize = 16;

/// The rows that are visited epoch after epoch, to learn from or to score on.
pub struct Pass<'a> {
    examples: Examples<'a>,
    /// All rows, if `None`.
    chosen: Option<&'a [u32]>,
    standardiser: Option<&'a Standardiser>,
    pub n_rows: usize,
    pub total_weight: f64,
    stored_per_row: usize,
    batch_len: usize,
    order: Order,
    pipeline: Pipeline,
    /// None for rows that are only scored.
    rule: Option<Rule>,
    /// Those that have ended. The first checks and measures the values as it meets them.
    epochs: usize,
}

impl<'a> Pass<'a> {
    pub fn new(
        examples: Examples<'a>,
        chosen: Option<&'a [u32]>,
        standardiser: Option<&'a Standardiser>,
        seed: Option<Seed>,
        rule: Option<Rule>,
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
        let batch_values =
            (BATCH_VALUES_PER_COLUMN * x.n_cols()).clamp(LEAST_BATCH_VALUES, MOST_BATCH_VALUES);
        let order = Order::new(n_rows, seed)?;
        Ok(Self {
            examples,
            chosen,
            standardiser,
            n_rows,
            total_weight,
            stored_per_row,
            batch_len: (batch_values / (stored_per_row + 8)).max(4),
            order,
            pipeline: Pipeline::default(),
            rule,
            epochs: 0,
        })
    }

    /// One epoch for every group that is still active. Leaves each output's result in `tallies`.
    pub fn run(
        &mut self,
        context: &Context,
        buffers: &mut [Batch],
        groups: &mut [Group],
        tallies: &mut [Tally],
    ) -> Result<()> {
        self.order.start_epoch();
        let mut active =
            collect(groups.iter_mut().filter(|group| group.outputs.active != 0).enumerate())?;
        let values_per_nano = if self.examples.x.is_sparse() { 1 } else { 4 };
        let nanos = active.len() * self.n_rows * (8 + self.stored_per_row / values_per_nano);
        // Passing many sparse weights between cores costs more than fetching the rows twice, so each
        // thread then keeps its own groups.
        let n_parts = if self.examples.x.is_sparse() { buffers.len().min(active.len()) } else { 1 };
        let prefetches = !self.examples.x.is_sparse() && active[0].1.shape.size > 1;
        let lines = if prefetches { self.stored_per_row / VALUES_PER_PREFETCH } else { 0 };
        let buffers = buffers.chunks_mut(if n_parts > 1 { 1 } else { buffers.len() });
        let part_len = active.len().div_ceil(n_parts);
        let parts = active.chunks_mut(part_len).zip(buffers);
        let outcome = context.for_each(parts, nanos, |(groups, buffers)| {
            let work = Work { n_batches: self.n_rows.div_ceil(self.batch_len), nanos };
            // Threads take the batches in turn.
            let stride = buffers.len();
            let load = |index, batch: &mut Batch| {
                self.load(index, batch)?;
                if lines > 0 {
                    self.list(index + stride, &mut batch.upcoming);
                }
                Ok(())
            };
            let visit = |(part, group): &mut (usize, &mut Group), batch: &Batch| {
                group.visit(
                    batch,
                    Prefetch::new(&self.examples.x, batch, *part, lines),
                    self.rule.is_some(),
                );
            };
            self.pipeline.run(context, work, buffers, groups, load, visit)
        });
        if let Err(Error::Invalid(_)) = outcome {
            self.examples.x.check_finite(context, "X")?;
        }
        outcome?;
        self.epochs += 1;
        let taken = groups.iter_mut().flat_map(Group::take_tallies);
        tallies.iter_mut().zip(taken).for_each(|(to, tally)| *to = tally);
        Ok(())
    }

    /// The rows of a batch, and none beyond the last.
    fn list(&self, index: usize, rows: &mut Vec<u32>) {
        let start = |index: usize| self.n_rows.min(index * self.batch_len);
        self.order.list(start(index)..start(index + 1), rows);
        if let Some(chosen) = self.chosen {
            rows.iter_mut().for_each(|row| *row = chosen[*row as usize]);
        }
    }

    fn load(&self, index: usize, batch: &mut Batch) -> Result<()> {
        batch.clear(self.batch_len.min(self.n_rows))?;
        self.list(index, &mut batch.rows);
        let Examples { x, targets, .. } = self.examples;
        batch.fetch(x, targets.labels, targets.weights)?;
        if let Some(standardiser) = self.standardiser {
            batch.standardise(standardiser, x.is_sparse());
        }
        if let Some(Rule { rate, descent: Some(descent), .. }) = self.rule {
            let earlier_visits = self.epochs * self.n_rows + index * self.batch_len;
            batch.schedule(descent.schedule, rate, descent.first_visit + earlier_visits as f64)?;
        }
        // `run` then finds where, for the message.
        ensure!(self.epochs > 0 || batch.measure(), "X contains NaN or infinity");
        Ok(())
    }
}
