//! The unit in which the gap is compared with `tol`.
//!
//! A margin is 1 wide, and in that unit `tol` is what LIBSVM means by it. But a small `C` or `nu`
//! gives a function that varies by far less than 1, and any multipliers would then pass as optimal.
//! So the unit is no larger than the variation of the function itself.
//!
//! A ν-classifier finds its margin as it goes, and that is its unit.

use super::budget::Budget;
use super::variables::{Slopes, Variables};
use crate::Result;

/// No gap is asked for that is a smaller share than this of the targets or the function.
const FINEST: f64 = 1e-11;

#[derive(Clone, Copy, Debug)]
pub(super) struct Scale {
    /// The unit where the function varies enough.
    pub largest_unit: f64,
    /// See [`Source::spread`](crate::kernels::Source::spread).
    pub spread: f64,
    /// A ν-classifier's margin counts as none below this.
    pub least_margin: f64,
}

impl Scale {
    pub fn new(largest_unit: f64, spread: f64) -> Self {
        Self { largest_unit, spread, least_margin: 0.0 }
    }

    pub fn unit(self, variables: &Variables, tol: f64) -> Result<f64> {
        Ok(match variables.budget {
            Budget::Exact => self.margin(&variables.slopes()?),
            _ => self.variation(variables, tol),
        })
    }

    pub fn margin(self, slopes: &Slopes) -> f64 {
        (-slopes.epsilon).max(self.least_margin)
    }

    fn variation(self, variables: &Variables, tol: f64) -> f64 {
        let count = variables.beta.iter().filter(|&&beta| beta != 0.0).count();
        // The best function may be constant, so the unit stays above what one multiplier does to it.
        let one_term = variables.mass() / count as f64 * self.spread;
        if count == 0 || one_term >= self.largest_unit {
            return self.largest_unit;
        }
        let (mut least, mut most, mut size) = (f64::INFINITY, f64::NEG_INFINITY, 0f64);
        for (i, target) in variables.targets.iter().enumerate() {
            let value = variables.fitted(i);
            (least, most) = (least.min(value), most.max(value));
            if most - least >= self.largest_unit {
                return self.largest_unit;
            }
            size = size.max(value.abs()).max(target.abs());
        }
        let unit = (most - least).max(one_term).max(FINEST * size / tol);
        if unit > 0.0 { unit.min(self.largest_unit) } else { self.largest_unit }
    }
}
