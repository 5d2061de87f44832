//! Vector arithmetic and the views of data that every family shares.

pub mod answer;
pub mod buffer;
pub mod elementary;
pub mod factorize;
pub mod predictor;
pub mod probit;
pub mod product;
pub mod real;
pub mod recompress;
pub mod rows;
pub mod simd;
pub mod tile;
pub mod transpose;

pub use buffer::Buffer;
pub use real::Real;
pub use rows::{Csr, Dense, Matrix, Row, Rows};
pub use statrs_py_linalg as linalg;
