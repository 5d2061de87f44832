//! Finding a hyperplane between two classes, which the rule can take millions of epochs over.
//!
//! [`hulls`] always finds one or proves that there is none, but takes the cube of the columns.
//! [`relaxation`] suits any number, but proves nothing. Like the rule's, the weights of both are a
//! sum of rows `yᵢ xᵢ` with multipliers `≥ 0`, and have the same bits for dense and sparse rows.

pub mod hulls;
mod nnls;
mod problem;
pub mod relaxation;

pub use problem::{Example, Hyperplane, Problem, Verdict};
