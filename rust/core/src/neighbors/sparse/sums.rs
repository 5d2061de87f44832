//! Sparse rows under a distance that is estimated by a sum over the columns.
//!
//! With `t` the term that one column adds to the estimate, and `T(x) = Σ t(xⱼ)`:
//!
//! ```text
//! Σ t(xⱼ − yⱼ) = T(x) + T(y) − Σ [t(xⱼ) + t(yⱼ) − t(xⱼ − yⱼ)]
//! ```
//!
//! where the last sum is over just the columns that both rows store. Its rounding is relative to
//! `T(x) + T(y)`, and `T(x)` is at most `2ᵖ⁻¹` times `T(y)` plus the estimate.

use std::ops::Range;

use fearless_simd::f64x8;
use fearless_simd::prelude::*;

use super::inverted::{Entries, InvertedIndex, embed};
use crate::memory::filled;
use crate::neighbors::collect::{Collector, Measure, Neighbor};
use crate::neighbors::distance::Pair;
use crate::neighbors::filter::{BLOCK, Norm, Slack, first, load};
use crate::neighbors::metric::{Kind, power};
use crate::neighbors::search::{Emit, Search};
use crate::{Result, dispatch};

/// Sums beyond this could overflow. All estimates are then 0, and every row is measured.
const LARGEST_TOTAL: f64 = 1e300;

/// Marks a row that shares no column with the query. Terms that cancel give +0.
const UNTOUCHED: f64 = -0.0;

pub fn search(
    index: &InvertedIndex,
    search: &Search,
    queries: Range<usize>,
    emit: Emit,
) -> Result<()> {
    let filter = search.filter;
    let (mut collector, mut pair) = (search.collector(), Pair::sparse(&filter.metric));
    let mut shared = filled(UNTOUCHED, index.totals.len())?;
    let (mut entries, mut embedded) = (Entries::default(), vec![]);
    for query in queries {
        search.context.check()?;
        let stored = entries.load(search.queries, query)?;
        pair.make_room(index.longest_row + stored.values.len())?;
        let total = embed(filter, stored, &mut embedded)?;
        let measure = &mut |candidates: &mut [Neighbor]| {
            for candidate in candidates {
                candidate.distance = index.distance(&mut pair, candidate.index as usize, stored);
            }
        };
        if index.largest_total.max(total) > LARGEST_TOTAL {
            collector.start(search.radius(query), Slack { floor: f64::INFINITY, ..filter.slack });
            offer_all(index, search, &mut collector, measure);
        } else {
            let n_terms = filter.metric.n_cols.min(index.n_entries() + stored.columns.len());
            let mut rounding = 16.0 * (n_terms + 16) as f64 * f64::EPSILON;
            if let Norm::Power(p) = filter.norm {
                rounding = (rounding + 1e-12) * libm::exp2(p - 1.0);
            }
            let (ratio, floor) = (filter.slack.ratio + rounding, filter.slack.floor);
            let slack = Slack { ratio, floor: floor + rounding * total, ..filter.slack };
            collector.start(search.radius(query), slack);
            for (&column, &value) in stored.columns.iter().zip(&embedded) {
                add_column(index, filter.norm, column, value, &mut shared);
            }
            offer(index, search, total, &mut shared, &mut collector, measure);
        }
        let (found, counted) = collector.finish(measure)?;
        emit(query, found, counted)?;
    }
    Ok(())
}

fn add_column(index: &InvertedIndex, norm: Norm, column: u32, y: f64, shared: &mut [f64]) {
    if let Norm::Power(p) = norm {
        let own = norm.term(y);
        return dispatch!(simd => for postings in index.list(column).chunks(8) {
            let x = f64x8::from_fn(simd, |i| postings[i.min(postings.len() - 1)].value);
            let terms = power(x.abs(), p) + own - power((x - y).abs(), p);
            for (posting, term) in postings.iter().zip(terms.to_array()) {
                if posting.column == column {
                    shared[posting.row as usize] += term;
                }
            }
        });
    }
    for posting in index.list(column).iter().filter(|posting| posting.column == column) {
        let x = posting.value;
        shared[posting.row as usize] += match norm {
            Norm::Squares => 2.0 * x * y,
            _ => norm.term(x) + norm.term(y) - norm.term(x - y),
        };
    }
}

/// Offers every row's estimate, and resets `shared`.
fn offer(
    index: &InvertedIndex,
    search: &Search,
    total: f64,
    shared: &mut [f64],
    collector: &mut Collector,
    measure: Measure,
) {
    // Under the cosine all untouched rows tie, so only the first `k` of them can matter.
    let untouched_tie = search.filter.metric.kind == Kind::Cosine;
    let mut untouched_seen = 0;
    let blocks = index.totals.as_chunks().0.iter().zip(shared.as_chunks_mut().0).enumerate();
    dispatch!(simd => for (i, (totals, shared)) in blocks {
        let (mut estimates, overlaps) = (load(simd, totals), load(simd, shared));
        *shared = [UNTOUCHED; BLOCK];
        for (estimate, overlap) in estimates.iter_mut().zip(overlaps) {
            *estimate = (*estimate + total - overlap).max(f64x8::splat(simd, 0.0));
        }
        let mut lanes = first(index.n_rows() - i * BLOCK) & search.duplicates.kept_in(i);
        if untouched_tie && collector.limit >= 2.0 {
            let mut untouched = 0;
            for (j, overlap) in overlaps.iter().enumerate() {
                let bits = overlap.to_bits().simd_eq(UNTOUCHED.to_bits()).to_bitmask();
                untouched |= (bits as u32) << (8 * j);
            }
            if untouched_seen >= search.k {
                lanes &= !untouched;
            }
            untouched_seen += untouched.count_ones() as usize;
        }
        collector.offer(&estimates, lanes, i * BLOCK, measure);
    });
}

fn offer_all(index: &InvertedIndex, search: &Search, collector: &mut Collector, measure: Measure) {
    for start in (0..index.n_rows()).step_by(BLOCK) {
        let lanes = first(index.n_rows() - start) & search.duplicates.kept_in(start / BLOCK);
        dispatch!(simd => collector.admit(simd, &[0.0; BLOCK], lanes, start as u32, measure));
    }
}
