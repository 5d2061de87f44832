//! Hidden Markov models: a Markov chain of states, each of which emits one row of the data.
//!
//! Each layer uses only those above it:
//!
//! - `recursions`: forward, forward-backward and Viterbi, on the likelihoods of each row.
//! - `emission`: the laws of a row given its state, one to a file.
//! - `model`: a chain and an emission together.
//! - `inference`, `sample` and `baum_welch`: what is done with a model. `k_means` serves its starts.

pub mod baum_welch;
pub mod emission;
mod inference;
mod k_means;
mod model;
mod recursions;
mod sample;

pub use inference::Inference;
pub use k_means::k_means;
pub use model::{MOST_STATES, Model};
pub use sample::{sample_rows, sample_states};
