//! The inner loops of the emissions: the likelihoods of a batch of rows, and their weighted sums.
//! They own no parameters.

pub mod counts;
pub mod diagonal;
pub mod full;
pub mod mixture;
