//! The tables that users bring, as every family reads them.
//!
//! A solver that passes over its data many times takes a [`Matrix`]: dense or sparse rows of
//! floats. Code that passes once takes a [`Table`] or a [`SparseTable`], in any dtype and order,
//! and so needs no copy.

pub mod categories;
mod cells;
mod moments;
pub mod recompress;
pub mod rows;
pub mod sparse_table;
mod standardise;
mod statistics;
pub mod strings;
pub mod table;
mod table_moments;
pub mod transpose;
mod used_columns;

pub use cells::Cells;
pub(crate) use cells::with_slice;
pub use moments::Moments;
pub use rows::{Csr, Dense, Matrix, Row, Rows};
pub use sparse_table::SparseTable;
pub use standardise::Standardiser;
pub use statistics::{ColumnStatistics, RobustStatistics, median};
pub use table::Table;
pub use table_moments::table_moments;
pub use used_columns::UsedColumns;
