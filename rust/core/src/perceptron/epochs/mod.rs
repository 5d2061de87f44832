//! The epochs of the primal rule, for the perceptron and for gradient descent.
//!
//! A `learner` runs one `pass` per epoch. A pass copies the rows, a `batch` at a time, and each
//! `group` of up to four outputs learns from the copy, in one `visit` to each `row`. Its `route`
//! is the loop that suits the rule.

mod batch;
mod blocks;
mod group;
mod learner;
mod pass;
mod route;
mod row;
mod truncation;
mod visit;

pub use learner::Learner;
