//! The inner loops of Monte Carlo estimates: running moments, the weight of a tail, and
//! scrambled Sobol points.

mod moments;
mod pareto;
mod sobol;

pub use moments::{Column, Moments};
pub use pareto::pareto_shape;
pub use sobol::sobol_points;
