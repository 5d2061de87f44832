//! Exact nearest neighbours.
//!
//! A distance has one definition, in `metric`. Each path (`tree`, `screen`, `scan`, `sparse`) only
//! *estimates* distances, within the bounds of `filter`; `collect` keeps every row that could still
//! be a neighbour, and has those measured. So all paths return the same bits.

mod batch;
mod choose;
mod collect;
mod copies;
mod filter;
mod fingerprints;
mod grouping;
mod index;
mod metric;
mod precomputed;
mod scan;
mod screen;
mod search;
mod sparse;
mod tree;
pub mod vote;

pub use batch::{Ragged, Request, Skip};
pub use index::{Algorithm, Index};
pub use metric::{Kind, Metric};
