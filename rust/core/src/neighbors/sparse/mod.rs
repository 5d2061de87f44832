//! Brute force on sparse rows, through an inverted index: a query touches only its own columns.

mod inverted;
mod largest;
mod sums;

use std::ops::Range;

pub use self::inverted::InvertedIndex;
use super::filter::Norm;
use super::search::{Emit, Search};
use crate::Result;

pub fn search(
    index: &InvertedIndex,
    search: &Search,
    queries: Range<usize>,
    emit: Emit,
) -> Result<()> {
    match search.filter.norm {
        Norm::Largest => largest::search(index, search, queries, emit),
        _ => sums::search(index, search, queries, emit),
    }
}
