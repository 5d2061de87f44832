//! Draws from a law that the user can only write down.
//!
//! Numerical inversion has two stages. [`integrate_density`], [`integrate_log_density`] or
//! [`tabulate_cdf`] calls the user's function, in batches, until a piecewise model of the
//! distribution function is accurate. Then [`invert`] turns that model into [`Quantiles`] without
//! further calls.

mod cdf;
mod chebyshev;
mod function;
mod ladder;
mod log_density;
mod model;
mod probe;
mod quadrature;
mod quantiles;
mod rejection;

pub use cdf::tabulate_cdf;
pub use function::Function;
pub use log_density::integrate_log_density;
pub use model::CdfModel;
pub use quadrature::integrate_density;
pub use quantiles::{PIECE_LEN, Quantiles, invert};
pub use rejection::{Decision, Proposals, accept};
