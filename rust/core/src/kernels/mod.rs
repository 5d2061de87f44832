//! Kernels on vectors and on strings.
//!
//! A learner takes a [`Source`], and reaches its [`Gram`] matrix through a [`RowCache`] and
//! [`add_product`]. A fitted model predicts through an [`Expansion`].
//!
//! The many fits of a search share a `table` of the points' pairs.
//!
//! For vectors, rows become `points`, a few hundred of which are `packed` (their sparse tails as
//! `postings`) to be multiplied with others; `function` turns the products into kernel values.

mod cache;
mod exact_sum;
mod expansion;
mod function;
mod gram;
mod groups;
mod packed;
mod points;
mod postings;
mod product;
mod source;
mod stored_gram;
mod string_gram;
pub mod strings;
mod table;
mod variance;
mod vector_gram;
mod weights;

pub use cache::RowCache;
pub use exact_sum::ExactSum;
pub use expansion::{Expansion, Finish, Queries, Rule, Support};
pub use function::{VectorKernel, roundoff};
pub use gram::{Filler, Gram, Terms, padded};
pub use groups::Group;
pub use product::{add_product, add_products};
pub use source::{KernelData, Source};
pub use variance::total_variance;
pub use vector_gram::Vectors;
pub use weights::{Weight, combine_rows, linear_weights};
