//! Neighbours from given distances. A sparse row lists only some, and its stored zeros count.

use std::ops::Range;

use super::collect::Neighbor;
use super::filter::{BLOCK, first, load};
use super::search::{Emit, Search};
use crate::data::{Row, Rows};
use crate::memory::reserve;
use crate::simd::Real;
use crate::{Result, dispatch, ensure, with_rows};

pub fn search(search: &Search, queries: Range<usize>, emit: Emit) -> Result<()> {
    let mut collector = search.collector();
    let mut distances = Vec::new();
    for query in queries {
        distances.clear();
        let columns = with_rows!(&search.queries, rows => {
            let (columns, values) = match rows.row(query) {
                Row::Dense(values) => (None, values),
                Row::Sparse { columns, values } => (Some(columns), values),
            };
            reserve(&mut distances, values.len().next_multiple_of(BLOCK))?;
            // Adding zero turns −0 into 0.
            distances.extend(values.iter().map(|value| value.as_f64() + 0.0));
            columns
        });
        ensure!(
            !distances.iter().fold(false, |negative, &distance| negative | (distance < 0.0)),
            "Negative values in data passed to X: row {query} has a negative precomputed distance"
        );
        let len = distances.len();
        distances.resize(len.next_multiple_of(BLOCK), 0.0);
        let measure = &mut |candidates: &mut [Neighbor]| {
            if let Some(columns) = columns {
                candidates.iter_mut().for_each(|c| c.index = columns[c.index as usize]);
            }
        };
        collector.start(search.radius(query), search.filter.slack);
        dispatch!(simd => for (i, block) in distances.as_chunks().0.iter().enumerate() {
            collector.offer(&load(simd, block), first(len - i * BLOCK), i * BLOCK, measure);
        });
        let (found, counted) = collector.finish(measure)?;
        emit(query, found, counted)?;
    }
    Ok(())
}
