//! Dense linear algebra, and products with a data matrix.

pub mod product;

pub use statrs_py_linalg::*;
