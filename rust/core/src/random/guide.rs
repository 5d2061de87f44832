//! Chen and Asau's guide table: the inverse of a cumulative distribution in constant expected time.

use crate::memory::Buffer;
use crate::{Result, ensure};

/// Enough that most cells hold no step, so that the search within one is well predicted.
const CELLS_PER_STEP: usize = 16;
const FEWEST_CELLS: usize = 1 << 10;
/// Past the cache, more cells than steps cost more than they save.
const MOST_SPARE_CELLS: usize = 1 << 16;

/// Equal cells over the range of an ascending sequence, each with the first step that reaches it.
#[derive(Debug)]
pub struct GuideTable<'a> {
    steps: &'a [f64],
    cells_per_unit: f64,
    /// For each cell, and one past the last: how many steps lie in earlier cells.
    starts: Buffer<u32>,
}

impl<'a> GuideTable<'a> {
    /// `steps` is finite and does not fall, like cumulative probabilities or weights.
    /// The table has no more cells than that many `searches` repay.
    pub fn new(steps: &'a [f64], searches: usize) -> Result<Self> {
        ensure!(
            (1..=u32::MAX as usize).contains(&steps.len()),
            "a guide table needs from 1 to 2**32 - 1 steps, got {}",
            steps.len()
        );
        let range = steps[steps.len() - 1] - steps[0];
        ensure!(
            range.is_finite() && steps.is_sorted(),
            "cumulative probabilities must be finite and must not fall"
        );
        let cells =
            (steps.len() * CELLS_PER_STEP).clamp(FEWEST_CELLS, MOST_SPARE_CELLS).max(steps.len());
        let cells = cells.min(searches.saturating_mul(CELLS_PER_STEP)).max(2);
        let cells_per_unit = ((cells - 1) as f64 / range).min(f64::MAX);
        let mut table = Self { steps, cells_per_unit, starts: Buffer::zeros(cells + 1)? };
        for &step in steps {
            let cell = table.cell(step);
            table.starts[cell + 1] += 1;
        }
        let mut earlier = 0;
        for start in table.starts.iter_mut() {
            earlier += *start;
            *start = earlier;
        }
        Ok(table)
    }

    /// Monotone in `value`, rounding included, which is all that the search relies on.
    #[inline(always)]
    fn cell(&self, value: f64) -> usize {
        let position = (value - self.steps[0]) * self.cells_per_unit;
        (position as u32 as usize).min(self.starts.len() - 2)
    }

    /// The first index whose step is at least `value`, or the last index if there is none.
    #[inline(always)]
    pub fn search(&self, value: f64) -> usize {
        let cell = self.cell(value);
        let (start, end) = (self.starts[cell] as usize, self.starts[cell + 1] as usize);
        let index = start + self.steps[start..end].partition_point(|&step| step < value);
        index.min(self.steps.len() - 1)
    }

    /// [`search`](Self::search) for a run of values, at about twice the rate inside a SIMD kernel:
    /// the cells are found as vectors, and a cell's first step is passed without a branch.
    #[inline(always)]
    pub fn search_each(&self, values: &[f64], indices: &mut [u32]) {
        /// Adding this leaves a small number, rounded, in the low bits.
        const ROUNDER: f64 = (3u64 << 51) as f64;
        let (steps, starts) = (self.steps, &*self.starts);
        let (last_step, last_cell) = (steps.len() - 1, (starts.len() - 2) as f64);
        for (cell, value) in indices.iter_mut().zip(values) {
            // Never above `cell(value)`, so no step that could be the answer is skipped.
            let position = (value - steps[0]) * self.cells_per_unit - 0.5;
            let position = if position > 0.0 { position } else { 0.0 };
            let position = if position < last_cell { position } else { last_cell };
            *cell = (position + ROUNDER).to_bits() as u32;
        }
        for (slot, &value) in indices.iter_mut().zip(values) {
            let start = (starts[*slot as usize] as usize).min(last_step);
            let index = (start + usize::from(steps[start] < value)).min(last_step);
            *slot = if steps[index] < value { self.search(value) } else { index } as u32;
        }
    }
}
