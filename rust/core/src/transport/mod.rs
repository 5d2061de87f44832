//! The layers from which a map from a simple law to a target is made, and their fitting.
//!
//! Metropolis, NUTS and adaptive integration all fit `simple law → linear map → bends → target`.
//! They differ in the simple law: a chain's moves need a spherical one, and Sobol points need one
//! with independent axes.

pub mod covariance;
mod shapes;

pub use shapes::{Bend, Quantiles, Warp};
