//! Exact nearest neighbours, by filter and refine.
//!
//! A distance has one definition, in `distance`. Each path (`tree`, `screen`, `scan`, `sparse`) only
//! *estimates* distances, within the bounds of `filter`; `collect` keeps every row that could still
//! be a neighbour, and has those measured. So all paths return the same bits.
//!
//! `index` builds a path, with `choose` to weigh a tree against brute force. `batch` shares the
//! queries of a `request` among threads, and `vote` and `graph` work on the neighbours found.
//! `order` sorts them. `donors` is the search for imputation, under the distance of `missing`.
//!
//! `pairs` lists and counts the pairs between two trees, and `density` sums a kernel over one. Both
//! measure many pairs at once, with `tree::ruler`.

mod batch;
mod choose;
mod collect;
pub mod density;
mod distance;
pub mod donors;
mod duplicates;
mod filter;
mod fingerprints;
pub mod graph;
mod grouping;
mod index;
mod metric;
mod missing;
mod order;
pub mod pairs;
mod precomputed;
mod ragged;
mod request;
mod scan;
mod screen;
mod search;
mod sparse;
mod tree;
pub mod vote;

pub use index::{Algorithm, Index, Options, Route};
pub use metric::{Kind, Metric};
pub use ragged::{Layout, Ragged};
pub use request::{Answers, Request, Skip};
pub use screen::Coding;
