//! Sparse rows under the Chebyshev distance, or an exponent too large for sums of powers.
//!
//! The distance is at least the largest gap in a shared column, the query's largest value that the
//! row does not share, and the row's largest value unless the query shares it. Most rows tie with
//! many others on that bound. They are taken in rising order, so that a tie is never measured.

use std::collections::BinaryHeap;
use std::ops::Range;

use super::inverted::{Entries, InvertedIndex};
use crate::Result;
use crate::memory::{filled, reserve};
use crate::neighbors::collect::Neighbor;
use crate::neighbors::distance::Pair;
use crate::neighbors::metric::Kind;
use crate::neighbors::search::{Emit, Search};

/// What a row has in common with the query.
#[derive(Clone, Copy, Default)]
struct Overlap {
    largest_gap: f64,
    /// How many of the query's largest values, from the first on, the row shares.
    leading: u32,
    has_own_largest: bool,
}

pub fn search(
    index: &InvertedIndex,
    search: &Search,
    queries: Range<usize>,
    emit: Emit,
) -> Result<()> {
    let metric = &search.filter.metric;
    let rounding = if metric.kind == Kind::Minkowski(f64::INFINITY) { 1.0 } else { 0.999_999 };
    let (mut entries, mut pair) = (Entries::default(), Pair::sparse(metric));
    let mut overlaps = filled(Overlap::default(), index.n_rows())?;
    let (mut by_size, mut ranks, mut found) = (Vec::new(), Vec::new(), Vec::new());
    reserve(&mut ranks, search.k.min(index.n_rows()) + 1)?;
    for query in queries {
        search.context.check()?;
        let stored = entries.load(search.queries, query)?;
        pair.make_room(index.longest_row + stored.values.len())?;
        by_size.clear();
        reserve(&mut by_size, stored.values.len() + 1)?;
        by_size.extend(stored.columns.iter().zip(stored.values).map(|(&column, &value)| {
            (metric.factor(column as usize) * value.abs(), column, value)
        }));
        by_size.sort_unstable_by(|a, b| b.0.total_cmp(&a.0));
        for (rank, &(_, column, y)) in by_size.iter().enumerate() {
            let factor = metric.factor(column as usize);
            for posting in index.list(column).iter().filter(|posting| posting.column == column) {
                let (row, x) = (posting.row as usize, posting.value);
                let overlap = &mut overlaps[row];
                overlap.largest_gap = overlap.largest_gap.max(factor * (x - y).abs());
                overlap.leading += u32::from(overlap.leading == rank as u32);
                overlap.has_own_largest |= factor * x.abs() == index.totals[row];
            }
        }
        by_size.push((0.0, 0, 0.0));
        let (mut best, mut radius) = (BinaryHeap::from(ranks), search.radius(query));
        for (row, (overlap, &largest)) in overlaps.iter_mut().zip(&index.totals).enumerate() {
            let Overlap { largest_gap, leading, has_own_largest } = std::mem::take(overlap);
            let unshared = if has_own_largest { 0.0 } else { largest };
            let bound = largest_gap.max(unshared).max(by_size[leading as usize].0);
            if bound * rounding > radius || !search.duplicates.keeps(row as u32) {
                continue;
            }
            let distance = index.distance(&mut pair, row, stored);
            if distance <= radius {
                best.push((distance.to_bits(), row as u32));
                if best.len() > search.k {
                    best.pop();
                }
                if let Some(&(worst, _)) = best.peek().filter(|_| best.len() == search.k) {
                    radius = f64::from_bits(worst).next_down();
                }
            }
        }
        found.clear();
        reserve(&mut found, best.len())?;
        ranks = best.into_sorted_vec();
        found.extend(
            ranks.drain(..).map(|(bits, index)| Neighbor { distance: f64::from_bits(bits), index }),
        );
        let counted = if search.count_only { found.len() } else { 0 };
        emit(query, &mut found[counted..], counted)?;
    }
    Ok(())
}
