//! Kernels on vectors and on strings.
//!
//! A learner takes a [`Source`], and reaches its Gram matrix through a [`RowCache`] and
//! [`add_product`]. A fitted model predicts through an [`Expansion`].

mod cache;
mod expansion;
mod function;
mod moments;
mod packed;
mod points;
mod postings;
mod product;
mod source;
pub mod strings;

pub use cache::RowCache;
pub use expansion::{Expansion, Finish, Group, Queries, Rule, Support};
pub use function::{VectorKernel, roundoff};
pub use moments::{linear_weights, total_variance};
pub use packed::padded;
pub use product::add_product;
pub use source::{Filler, Gram, KernelData, Source, Terms};
