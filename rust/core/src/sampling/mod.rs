//! Draws from a law that the user can only write down.
//!
//! Numerical inversion has two stages. [`integrate_density`] or [`tabulate_cdf`] calls the user's
//! function, in batches, until a piecewise model of the distribution function is accurate. Then
//! [`invert`] turns that model into [`Quantiles`] without further calls.

mod cdf;
mod chebyshev;
mod ladder;
mod model;
mod probe;
mod quadrature;
mod quantiles;
mod rejection;

pub use cdf::tabulate_cdf;
pub use model::CdfModel;
pub use quadrature::integrate_density;
pub use quantiles::{PIECE_LEN, Quantiles, invert};
pub use rejection::accept;

use crate::density::{Density, evaluate_all};
use crate::{Context, Result};

/// The user's function of one variable.
#[derive(Clone, Copy)]
pub struct Function<'a> {
    pub context: &'a Context<'a>,
    pub density: &'a dyn Density,
}

impl Function<'_> {
    fn at(&self, points: &[f64]) -> Result<Vec<f64>> {
        self.context.check()?;
        let mut values = vec![0.0; points.len()];
        evaluate_all(self.context, self.density, points, &mut values)?;
        Ok(values)
    }
}

/// Refinement stops short of this many function values, and reports the error that is left.
const MOST_EVALUATIONS: usize = 4_000_000;

/// A panel is accurate once its error is below this share of the total mass.
const PANEL_TOLERANCE: f64 = 2e-14;
