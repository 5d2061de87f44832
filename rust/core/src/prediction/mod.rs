//! From a classifier's scores to labels and probabilities.

pub mod answer;
pub mod linear;
