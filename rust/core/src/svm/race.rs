//! Which folds of a search are worth fitting.
//!
//! A setting's *loss* on a fold is what its score lacks of a perfect one. Once its losses so far
//! exceed those of another setting on all the folds, it cannot win, and it is dropped. Forecasts only
//! choose the order of the work, so the winner is always that of the whole grid.

use std::ops::Range;

use ndarray::{Array2, s};

use crate::Result;
use crate::memory::{collect, zeros, zeros_array};

/// Totals this close may differ only by rounding.
const TIE: f64 = 1e-9;

/// The first heat has this share of the folds.
const FIRST_SHARE: usize = 5;

pub(super) struct Race {
    /// By setting and fold; NaN until it is known.
    pub scores: Array2<f64>,
    /// No score is higher. If it is infinite, nothing is dropped.
    perfect: f64,
    /// Each setting takes the folds in order, and has been given so many.
    folds_run: Vec<usize>,
}

impl Race {
    pub fn new(n_settings: usize, n_folds: usize, perfect: f64) -> Result<Self> {
        let mut scores = zeros_array((n_settings, n_folds))?;
        scores.fill(f64::NAN);
        Ok(Self { scores, perfect, folds_run: zeros(n_settings)? })
    }

    /// Each setting's next folds, whose scores must be entered before the next call: as many as it
    /// is forecast to need before it can be dropped. The race is over once there are none.
    pub fn next_heat(&mut self) -> Result<Vec<Range<usize>>> {
        let n_folds = self.scores.ncols();
        let losses = collect(self.folds_run.iter().enumerate().map(|(setting, &run)| {
            self.scores.slice(s![setting, ..run]).iter().map(|score| self.perfect - score).sum()
        }))?;
        // The forecast of a setting that has finished is its total.
        let forecast = |(loss, &run): (&f64, &usize)| loss * (n_folds as f64 / run as f64);
        let least = losses.iter().zip(&self.folds_run).map(forecast).fold(f64::INFINITY, f64::min);
        let bar = least + TIE * (n_folds as f64 + least.abs());
        collect(self.folds_run.iter_mut().zip(losses).map(|(run, loss)| {
            let wanted = match *run {
                _ if self.perfect.is_infinite() => n_folds,
                0 => n_folds.div_ceil(FIRST_SHARE),
                _ if loss > bar => 0,
                _ if loss > 0.0 => (((bar - loss) / loss * *run as f64) as usize).saturating_add(1),
                _ => n_folds,
            };
            let first = *run;
            *run += wanted.min(n_folds - first);
            first..*run
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::{Generator, Seed};

    #[test]
    fn every_winner_finishes_and_hopeless_settings_do_not() -> Result<()> {
        let mut dropped = 0;
        for trial in 0..300 {
            let mut generator = Generator::new(Seed([1, 2, 3, 4]), trial);
            let shape = (1 + trial as usize % 9, 1 + trial as usize % 13);
            // Few distinct scores make ties.
            let truth = Array2::from_shape_fn(shape, |(setting, _)| {
                1.0 - generator.below(2 + setting as u64 % 4) as f64 / 10.0
            });
            let mut race = Race::new(shape.0, shape.1, 1.0)?;
            loop {
                let heat = race.next_heat()?;
                if heat.iter().all(Range::is_empty) {
                    break;
                }
                for (setting, folds) in heat.into_iter().enumerate() {
                    folds.for_each(|fold| race.scores[[setting, fold]] = truth[[setting, fold]]);
                }
            }
            let best = truth.rows().into_iter().map(|row| row.sum()).fold(0.0, f64::max);
            for (found, row) in race.scores.rows().into_iter().zip(truth.rows()) {
                assert!(found == row || row.sum() < best - 1e-6);
                dropped += usize::from(found != row);
            }
        }
        assert!(dropped > 300);
        Ok(())
    }
}
