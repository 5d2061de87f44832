//! Brute force for any metric: rows are transposed a block at a time, for many queries to share.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::collect::{Collector, Neighbor};
use super::distance::Pair;
use super::filter::{BLOCK, Norm, first};
use super::metric::{Metric, is_whole_power};
use super::search::{Emit, Search};
use crate::memory::{Buffer, collect};
use crate::runtime::blocks;
use crate::{Result, dispatch};

/// Queries that share each transposition.
pub const QUERY_BLOCK: usize = 128;

/// Processor cycles to compare one query with every row.
pub fn cycles(n_rows: usize, metric: &Metric) -> f64 {
    let per_value = match Norm::for_brute_force(metric) {
        Norm::Power(p) if is_whole_power(p) => 0.3 + 0.1 * p,
        Norm::Power(_) => 5.0,
        Norm::Canberra => 0.8,
        _ => 0.3,
    };
    n_rows as f64 * (per_value * metric.n_dims() as f64 + 0.8)
}

pub fn search(search: &Search, queries: Range<usize>, emit: Emit) -> Result<()> {
    let (filter, metric) = (search.filter, &search.filter.metric);
    let n_dims = metric.n_dims();
    let points = search.embedded(queries.clone())?;
    let mut collectors = collect(queries.clone().map(|_| search.collector()))?;
    for (query, collector) in queries.clone().zip(&mut collectors) {
        collector.start(search.radius(query), filter.slack);
    }
    let mut pair = Pair::dense(metric)?;
    let mut measure = |query: usize, candidates: &mut [Neighbor]| {
        for candidate in candidates {
            match filter.distance_from(candidate.distance) {
                Some(distance) => candidate.distance = distance,
                None => search.measure_rows(&mut pair, query, std::slice::from_mut(candidate)),
            }
        }
    };
    let (mut row, mut block) = (Buffer::zeros(n_dims)?, Buffer::zeros_2d(n_dims, BLOCK)?);
    let blocks_per_check = (1 << 14) / (n_dims * queries.len()) + 1;
    for (number, rows) in blocks(search.data.n_rows(), BLOCK).enumerate() {
        if number % blocks_per_check == 0 {
            search.context.check()?;
        }
        search.fingerprints.check(search.data, rows.clone())?;
        let lanes = first(rows.len()) & search.duplicates.kept_in(number);
        if lanes == 0 {
            continue;
        }
        for (lane, index) in rows.clone().enumerate() {
            metric.embed(search.data, index, &mut row);
            for (column, &value) in block.as_chunks_mut::<BLOCK>().0.iter_mut().zip(&*row) {
                column[lane] = value;
            }
        }
        let measure = &mut |i, candidates: &mut [Neighbor]| measure(queries.start + i, candidates);
        let block = Transposed { columns: &block, lanes, first_row: rows.start };
        dispatch!(simd => offer(simd, search, block, &points, &mut collectors, measure));
    }
    for (query, collector) in queries.zip(&mut collectors) {
        let (found, counted) = collector.finish(&mut |candidates| measure(query, candidates))?;
        emit(query, found, counted)?;
    }
    Ok(())
}

/// A block of rows, column by column.
struct Transposed<'a> {
    columns: &'a [f64],
    /// One bit for each row that is to be searched.
    lanes: u32,
    first_row: usize,
}

#[simd]
fn offer<S: Simd>(
    simd: S,
    search: &Search,
    block: Transposed,
    points: &[f64],
    collectors: &mut [Collector],
    measure: &mut dyn FnMut(usize, &mut [Neighbor]),
) {
    let filter = search.filter;
    let points = points.chunks_exact(filter.metric.n_dims());
    for (i, (point, collector)) in points.zip(collectors).enumerate() {
        let estimates = filter.estimate_block(simd, point, block.columns);
        collector.offer(&estimates, block.lanes, block.first_row, &mut |found| measure(i, found));
    }
}
