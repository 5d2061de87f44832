//! The order in which an epoch visits the rows.

use std::ops::Range;

use crate::numeric::buffer::filled;
use crate::random::{Generator, Seed};
use crate::{Result, ensure};

/// Fewer rows than this are shuffled one by one.
const MANY_ROWS: usize = 1 << 15;

/// A batch of 128 runs of 128 values fits the L2 cache with room to spare.
const RUN_VALUES: usize = 128;
const RUNS_PER_BATCH: usize = 128;
const LONGEST_RUN: usize = 8;

/// The rows in batches.
///
/// Fetching a short row from a random place wastes most of each cache line. So many short rows are
/// shuffled in runs of neighbours, and a batch takes one row from each of its runs in turn. The
/// order depends on the seed and the shape alone, never on the storage.
pub struct Order {
    n_rows: usize,
    run_len: usize,
    runs: Vec<u32>,
    runs_per_batch: usize,
    generator: Option<Generator>,
}

impl Order {
    /// Without a seed the rows come as they lie. `stored` is the mean number of values per row.
    pub fn new(
        (n_rows, n_cols): (usize, usize),
        stored: usize,
        seed: Option<Seed>,
    ) -> Result<Self> {
        ensure!(n_rows < 1 << 32, "X must have under 2**32 rows");
        let in_runs = seed.is_some() && n_rows >= MANY_ROWS;
        let run_len = if in_runs { (RUN_VALUES / n_cols.max(1)).clamp(1, LONGEST_RUN) } else { 1 };
        let runs_per_batch = match run_len {
            1 => (RUN_VALUES * RUNS_PER_BATCH / stored.max(1)).clamp(4, 1024),
            _ => RUNS_PER_BATCH,
        };
        let mut runs = filled(0, n_rows.div_ceil(run_len))?;
        runs.iter_mut().zip(0..).for_each(|(run, index)| *run = index);
        let generator = seed.map(|seed| Generator::new(seed, 0));
        Ok(Self { n_rows, run_len, runs, runs_per_batch, generator })
    }

    pub fn start_epoch(&mut self) {
        let Some(generator) = &mut self.generator else { return };
        let mut local = generator.clone();
        for last in (1..self.runs.len()).rev() {
            self.runs.swap(last, local.below(last as u64 + 1) as usize);
        }
        *generator = local;
    }

    pub fn n_batches(&self) -> usize {
        self.runs.len().div_ceil(self.runs_per_batch)
    }

    fn runs_of(&self, batch: usize) -> Range<usize> {
        batch * self.runs_per_batch..self.runs.len().min((batch + 1) * self.runs_per_batch)
    }

    /// Replaces `rows` with those of one batch.
    pub fn list(&self, batch: usize, rows: &mut Vec<u32>) {
        rows.clear();
        let (runs, run_len) = (&self.runs[self.runs_of(batch)], self.run_len as u32);
        for place in 0..run_len {
            rows.extend(runs.iter().map(|run| run * run_len + place));
        }
        if !self.n_rows.is_multiple_of(self.run_len) && runs.contains(&(self.runs.len() as u32 - 1))
        {
            rows.retain(|&row| (row as usize) < self.n_rows);
        }
    }
}
