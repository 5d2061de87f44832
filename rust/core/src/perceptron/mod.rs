//! Perceptrons: on each row with `y f(x) ≤ 0`, move `f` towards `y`.
//!
//! More than two classes are learnt one against the rest, each as an output of its own.

mod batch;
mod order;
pub mod primal;
mod relay;
mod stopping;
mod team;

pub use stopping::{Limits, Outcome, Plateau, Report};
