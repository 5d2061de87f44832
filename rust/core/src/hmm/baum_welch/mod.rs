//! Baum-Welch: expected counts, then the parameters that best explain them and the priors.
//!
//! - `expectation` and `maximisation` are the two steps, and `squarem` extrapolates from them.
//! - A `run` is one climb from one start, and the `trainer` takes runs onward side by side.
//! - `search` looks for the best optimum, from several starts and by the `moves` between optima.

mod expectation;
mod maximisation;
mod moves;
mod run;
mod search;
mod squarem;
mod trainer;

pub use expectation::statistics;
pub use maximisation::Collapse;
pub use run::{Run, Stop};
pub use search::Search;
pub use trainer::{Source, Trainer};
