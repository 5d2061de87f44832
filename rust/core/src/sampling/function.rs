//! The user's function, and how much of it is asked for.

use crate::density::{Density, evaluate_all};
use crate::memory::zeros;
use crate::{Context, Result};

/// The user's function of one variable.
#[derive(Clone, Copy)]
pub struct Function<'a> {
    pub context: &'a Context<'a>,
    pub density: &'a dyn Density,
}

impl Function<'_> {
    pub(super) fn at(&self, points: &[f64]) -> Result<Vec<f64>> {
        self.context.check()?;
        let mut values = zeros(points.len())?;
        evaluate_all(self.context, self.density, points, &mut values)?;
        Ok(values)
    }
}

/// Refinement stops short of this many function values, and reports the error that is left.
pub(super) const MOST_EVALUATIONS: usize = 4_000_000;

/// A panel is accurate once its error is below this share of the total mass.
pub(super) const PANEL_TOLERANCE: f64 = 2e-14;
