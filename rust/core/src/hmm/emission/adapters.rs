//! Emissions that are given outright, or are views of another.

use std::ops::Range;

use super::{Emission, Table};
use crate::hmm::quad::{NEVER, Quad, quads_for};
use crate::{Result, ensure};

/// The table holds the log-likelihoods themselves.
pub struct Given<'a>(pub Table<'a>);

impl Emission for Given<'_> {
    fn states(&self) -> usize {
        self.0.columns
    }

    fn row_nanos(&self) -> usize {
        2 * self.0.columns
    }

    fn log_likelihoods(&self, rows: Range<usize>, tile: &mut [Quad], stride: usize) -> Result<()> {
        let (states, values) = (self.states(), self.0.doubles(&rows));
        let is_valid = |log: &f64| *log < f64::INFINITY;
        if !values.iter().fold(true, |all, log| all & is_valid(log)) {
            for (cell, log) in values.iter().enumerate() {
                let (row, state) = (rows.start + cell / states, cell % states);
                ensure!(is_valid(log), "log_likelihoods has {log} at row {row}, column {state}");
            }
        }
        for (logs, out) in values.chunks_exact(states).zip(tile.chunks_mut(stride)) {
            for (quad, out) in out[..quads_for(states)].iter_mut().enumerate() {
                *out = std::array::from_fn(|lane| *logs.get(4 * quad + lane).unwrap_or(&NEVER));
            }
        }
        Ok(())
    }
}

/// Rules out every other state wherever a row's state is known, that is, not negative.
pub struct Labelled<'a> {
    pub inner: &'a dyn Emission,
    pub labels: &'a [i64],
}

impl Emission for Labelled<'_> {
    fn states(&self) -> usize {
        self.inner.states()
    }

    fn row_nanos(&self) -> usize {
        self.inner.row_nanos() + self.states()
    }

    fn log_likelihoods(&self, rows: Range<usize>, tile: &mut [Quad], stride: usize) -> Result<()> {
        self.inner.log_likelihoods(rows.clone(), tile, stride)?;
        for (&label, row) in self.labels[rows].iter().zip(tile.chunks_mut(stride)) {
            if let Ok(state) = usize::try_from(label) {
                let row = &mut row.as_flattened_mut()[..self.states()];
                let own = row[state];
                row.fill(NEVER);
                row[state] = own;
            }
        }
        Ok(())
    }

    fn statistics_per_state(&self) -> usize {
        self.inner.statistics_per_state()
    }

    fn accumulate(
        &self,
        rows: Range<usize>,
        weights: &[Quad],
        stride: usize,
        totals: &mut [Quad],
    ) -> Result<()> {
        self.inner.accumulate(rows, weights, stride, totals)
    }
}

/// The same `rows` rows, from last to first.
pub struct Reversed<'a> {
    pub inner: &'a dyn Emission,
    pub rows: usize,
}

impl Reversed<'_> {
    fn mirror(&self, rows: &Range<usize>) -> Range<usize> {
        self.rows - rows.end..self.rows - rows.start
    }

    fn flip(&self, count: usize, tile: &mut [Quad], stride: usize) {
        for quad in 0..quads_for(self.states()) {
            for t in 0..count / 2 {
                tile.swap(t * stride + quad, (count - 1 - t) * stride + quad);
            }
        }
    }
}

impl Emission for Reversed<'_> {
    fn states(&self) -> usize {
        self.inner.states()
    }

    fn row_nanos(&self) -> usize {
        self.inner.row_nanos()
    }

    fn log_likelihoods(&self, rows: Range<usize>, tile: &mut [Quad], stride: usize) -> Result<()> {
        self.inner.log_likelihoods(self.mirror(&rows), tile, stride)?;
        self.flip(rows.len(), tile, stride);
        Ok(())
    }

    fn likelihoods(&self, rows: Range<usize>, tile: &mut [Quad], stride: usize) -> Result<f64> {
        let log_scale = self.inner.likelihoods(self.mirror(&rows), tile, stride)?;
        self.flip(rows.len(), tile, stride);
        Ok(log_scale)
    }
}
