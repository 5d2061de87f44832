//! Perceptrons: on each row with `y f(x) ≤ 0`, move `f` towards `y`.
//!
//! More than two classes are learnt one against the rest, each as an output of its own.
//!
//! - [`primal`] fits explicit weights, and [`dual`] the multipliers of a kernel.
//! - `epochs` is the primal rule itself, `order` its shuffle, and `stopping` says when it ends.
//!   `duplicates` lets either form end early, and `compact` leaves out empty columns.
//! - `descent` gives the same epochs another loss and a changing rate: stochastic gradient descent.
//! - `automatic` is the primal fit for which the user has set no limit. It may standardise the
//!   columns (`scaling`), and finishes a separation that the rule would take long over
//!   ([`separation`]).

mod automatic;
mod compact;
mod descent;
pub mod dual;
mod duplicates;
mod epochs;
mod order;
pub mod primal;
mod problem;
mod scaling;
pub mod separation;
mod stopping;

pub use descent::{Descent, Loss, Schedule};
pub use problem::{Estimate, Examples, Model, Rule, Settings, Split, Start, Targets};
pub use stopping::{Limits, Outcome, Plateau, Report};
