//! A table of numbers and categories as one matrix of floats, dense or sparse.
//!
//! Each cell sets at most one entry of its row: a number `x` becomes `(x − mean) / scale`, a category
//! a 1 in its level's column, and a missing cell a 1 in its column's flag. The caller says which
//! output column each of these has, if any, and so decides what is dropped or pooled.

mod encoder;
mod layout;

pub use encoder::{CsrOutput, Encoder};
pub use layout::Layout;
