//! A fitted kernel model, `f(x) = intercept + Σⱼ coefficientⱼ k(xⱼ, x)`, prepared for prediction.
//!
//! There may be many outputs, which share their kernel values. `model` arranges the points, or for
//! the `linear` kernel their weight vectors. `evaluate` gives the outputs, a band of rows at a time.
//! `decide` gives what follows from their signs, first through `coarse`.

mod coarse;
mod decide;
mod evaluate;
mod linear;
mod model;

pub use decide::Rule;
pub use evaluate::{Finish, Queries};
pub use model::{Expansion, Support};
