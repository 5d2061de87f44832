//! The inner loops of Monte Carlo estimates: running moments, and scrambled Sobol points.

mod moments;
mod sobol;

pub use moments::{Column, Moments};
pub use sobol::sobol_points;
