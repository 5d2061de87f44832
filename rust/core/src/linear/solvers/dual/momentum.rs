//! Nesterov's momentum between epochs, with restarts (O'Donoghue and Candès, 2015).
//!
//! Where epochs crawl, each goes much the same way as the last. Adding most of the last move takes
//! about the square root of their number, and unlike conjugate gradients it is not upset by bounds.

use crate::memory::{collect, copied};
use crate::{Result, dispatch};

/// The largest share of a move that is repeated.
const MOST_SHARE: f64 = 0.96;

pub struct Momentum {
    tracks: Vec<Track>,
    /// `Σ aᵢ xᵢ` after the last epoch.
    sums: Vec<f64>,
    /// Since the last restart.
    epochs: f64,
    share: f64,
}

/// Where one variable was.
struct Track {
    /// After the last epoch.
    reached: f64,
    /// After the extrapolation from there.
    carried: f64,
}

impl Momentum {
    pub fn at_rest(values: impl Iterator<Item = f64>, sums: &[f64]) -> Result<Self> {
        let tracks = collect(values.map(|value| Track { reached: value, carried: value }))?;
        Ok(Self { tracks, sums: copied(sums)?, epochs: 0.0, share: 0.0 })
    }

    /// Takes each variable's index, its value after an epoch, and its curvature. Restarts if that epoch
    /// shortened the move that the momentum had begun.
    pub fn review(&mut self, variables: impl Iterator<Item = (usize, f64, f64)>) {
        let lengthening = |(index, value, curvature): (usize, f64, f64)| {
            let Track { reached, carried } = self.tracks[index];
            curvature * ((value - reached).powi(2) - (carried - reached).powi(2))
        };
        let is_gaining = variables.map(lengthening).sum::<f64>() > 0.0;
        self.epochs = if is_gaining { self.epochs + 1.0 } else { 0.0 };
        self.share = (self.epochs / (self.epochs + 3.0)).min(MOST_SHARE);
    }

    /// Moves the sums as if no variable met an end, which reads no rows.
    pub fn carry_sums(&mut self, sums: &mut [f64]) {
        dispatch!(_ => for (sum, reached) in sums.iter_mut().zip(&mut self.sums) {
            (*sum, *reached) = (*sum + self.share * (*sum - *reached), *sum);
        });
    }

    /// Where a variable that has reached `value` goes on to within these ends, and how far they have
    /// pushed it back.
    #[inline(always)]
    pub fn carry(&mut self, index: usize, value: f64, [least, most]: [f64; 2]) -> (f64, f64) {
        let track = &mut self.tracks[index];
        let unbounded = value + self.share * (value - track.reached);
        let carried = unbounded.max(least).min(most);
        *track = Track { reached: value, carried };
        (carried, carried - unbounded)
    }
}
