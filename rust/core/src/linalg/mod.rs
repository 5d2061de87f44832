//! Linear algebra: vectors, dense factorisations through faer, and products with a data matrix.
//!
//! faer chooses its own instructions, so its results agree between processors only to rounding.

mod cholesky;
mod dense;
mod pivoted_cholesky;
pub mod product;
mod updated_cholesky;
pub mod vector;
mod workspace;

pub use cholesky::Cholesky;
pub use dense::{Eigen, add_product, matrix_product};
pub use pivoted_cholesky::PivotedCholesky;
pub use updated_cholesky::UpdatedCholesky;
