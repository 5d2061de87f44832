//! The tables that users bring, as every family reads them.

pub mod categories;
pub mod recompress;
pub mod rows;
pub mod transpose;

pub use rows::{Csr, Dense, Matrix, Row, Rows};
