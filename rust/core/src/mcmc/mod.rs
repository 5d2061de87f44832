//! Markov chain Monte Carlo: three samplers, the loop that runs them, and the diagnostics.
//!
//! A sampler is a [`Chain`]: a state machine that pauses whenever it needs the density. So one
//! [`Driver`] serves a compiled density (each chain on its own thread) and a Python one (all chains
//! in one call). Warm-up turns starting points into a fixed kernel and [`Walker`]s, both plain
//! data, from which any number of draws can then be made.

mod chain;
pub mod diagnostics;
mod driver;
pub mod gibbs;
mod laplace;
pub mod metropolis;
pub mod nuts;
mod space;
mod step_size;
mod triangle;
mod window;

pub use chain::{Chain, Position, Tuned, Walker};
pub use driver::{Draws, Driver};
pub use space::Space;
