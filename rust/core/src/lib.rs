//! The algorithms of statrs_py. Nothing here knows of Python.
//!
//! A family may use the shared layers, never another family.

// Shared layers.
pub mod data;
pub mod density;
pub mod distributions;
pub mod error;
pub mod kernels;
pub mod linalg;
pub mod memory;
pub mod prediction;
pub mod random;
pub mod runtime;
pub mod simd;
pub mod transport;

pub use error::{Error, Result};
pub use runtime::Context;

// Families.
pub mod hmm;
pub mod linear;
pub mod mcmc;
pub mod montecarlo;
pub mod naive_bayes;
pub mod neighbors;
pub mod perceptron;
pub mod preprocessing;
pub mod sampling;
pub mod svm;
