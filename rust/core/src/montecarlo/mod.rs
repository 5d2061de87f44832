//! The inner loops of Monte Carlo estimates: running moments, the weight of a tail, scrambled Sobol
//! points, and the proposals of adaptive integration.

pub mod adaptive;
mod extremes;
mod moments;
mod pareto;
mod sobol;

pub use extremes::extreme_indices;
pub use moments::{Column, Moments, describe_columns};
pub use pareto::pareto_shape;
pub use sobol::sobol_points;
