//! The epochs of the primal rule.
//!
//! A `learner` runs one `pass` per epoch. A pass copies the rows, a `batch` at a time, and each
//! `group` of up to four outputs learns from the copy.

mod batch;
mod blocks;
mod group;
mod learner;
mod pass;
mod row;
mod truncation;

pub use learner::Learner;
