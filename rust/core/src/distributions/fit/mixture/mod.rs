//! The fit of a mixture, whose likelihood has many peaks, and spikes on single points.
//!
//! A pilot sample is divided among the components in many ways. Each division starts a few steps of EM,
//! in which a component's update is its own weighted fit. Newton's method finishes the best of them,
//! first on the pilot and then on all the points.

mod division;
mod em;
mod finish;
mod likelihood;
mod search;

pub use search::{MixtureFit, fit_mixture};
