//! The order in which an epoch visits the rows.

use std::ops::Range;

use crate::memory::filled;
use crate::random::{Generator, Seed};
use crate::{Result, ensure};

/// Fewer rows than this are shuffled one by one.
const MANY_ROWS: usize = 1 << 15;

const RUN_LEN: usize = 16;
const RUNS_PER_WINDOW: usize = 16;

/// The weights depend most on the last rows, so those come from at least this many places.
const RUNS_IN_LAST_WINDOW: usize = 512;

/// A permutation of the rows that depends on the seed and their number alone.
///
/// Fetching a row from a random place wastes much of each cache line. So many rows are shuffled in
/// runs of neighbours, and each window of runs gives up one row from each of its runs in turn.
pub struct Order {
    n_rows: usize,
    run_len: usize,
    /// The first row of each whole run. The few rows left over come first, where they matter least.
    runs: Vec<u32>,
    generator: Option<Generator>,
}

impl Order {
    /// Without a seed the rows come as they lie.
    pub fn new(n_rows: usize, seed: Option<Seed>) -> Result<Self> {
        ensure!(n_rows < 1 << 32, "X must have under 2**32 rows");
        let run_len = if seed.is_some() && n_rows >= MANY_ROWS { RUN_LEN } else { 1 };
        let mut runs = filled(0, n_rows / run_len)?;
        for (run, first) in runs.iter_mut().zip((n_rows % run_len..).step_by(run_len)) {
            *run = first as u32;
        }
        Ok(Self { n_rows, run_len, runs, generator: seed.map(|seed| Generator::new(seed, 0)) })
    }

    pub fn start_epoch(&mut self) {
        if let Some(generator) = &mut self.generator {
            shuffle(&mut self.runs, generator);
        }
    }

    /// Replaces `rows` with those visited at the given steps of the epoch.
    pub fn list(&self, steps: Range<usize>, rows: &mut Vec<u32>) {
        let left_over = self.n_rows % self.run_len;
        rows.clear();
        rows.extend(steps.start as u32..steps.end.min(left_over) as u32);
        let window_len = RUNS_PER_WINDOW * self.run_len;
        let early_runs = self.runs.len().saturating_sub(RUNS_IN_LAST_WINDOW);
        let last_window = if self.run_len == 1 { 0 } else { early_runs / RUNS_PER_WINDOW };
        while rows.len() < steps.len() {
            let step = steps.start + rows.len() - left_over;
            let index = (step / window_len).min(last_window);
            let window = &self.runs[index * RUNS_PER_WINDOW..];
            let window = if index < last_window { &window[..RUNS_PER_WINDOW] } else { window };
            let step = step - index * window_len;
            let (round, first) = (step / window.len(), step % window.len());
            let wanted = steps.len() - rows.len();
            rows.extend(window[first..].iter().take(wanted).map(|run| run + round as u32));
        }
    }
}

/// Fisher and Yates's.
pub fn shuffle<T>(items: &mut [T], generator: &mut Generator) {
    for last in (1..items.len()).rev() {
        items.swap(last, generator.below(last as u64 + 1) as usize);
    }
}
