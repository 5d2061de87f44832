//! Sparse rows under the Chebyshev distance, or an exponent too large for sums of powers.
//!
//! The distance is at least the largest gap in a shared column, the query's largest value that the
//! row does not share, and the row's largest value unless the query shares it. Most rows tie with
//! many others on that bound. They are taken in rising order, so that a tie is never measured.

use std::collections::BinaryHeap;
use std::ops::Range;

use super::{Entries, InvertedIndex};
use crate::Result;
use crate::memory::{filled, reserve};
use crate::neighbors::collect::Neighbor;
use crate::neighbors::copies::Copies;
use crate::neighbors::metric::{Kind, Pair};
use crate::neighbors::search::{Emit, Search};

/// What a row has in common with the query.
#[derive(Clone, Copy, Default)]
struct Overlap {
    largest_gap: f64,
    /// How many of the query's largest values, from the first on, the row shares.
    leading: u32,
    has_own_largest: bool,
}

impl InvertedIndex {
    pub(super) fn search_by_largest_gap(
        &self,
        search: &Search,
        copies: &Copies,
        queries: Range<usize>,
        emit: Emit,
    ) -> Result<()> {
        let metric = &search.filter.metric;
        let rounding = if metric.kind == Kind::Minkowski(f64::INFINITY) { 1.0 } else { 0.999_999 };
        let (mut entries, mut pair) = (Entries::default(), Pair::sparse(metric));
        let mut overlaps = filled(Overlap::default(), self.n_rows())?;
        let (mut by_size, mut found) = (Vec::new(), Vec::new());
        for query in queries {
            search.context.check()?;
            let stored = entries.load(search.queries, query);
            by_size.clear();
            by_size.extend(stored.0.iter().zip(stored.1).map(|(&column, &value)| {
                (metric.factor(column as usize) * value.abs(), column, value)
            }));
            by_size.sort_unstable_by(|a, b| b.0.total_cmp(&a.0));
            for (rank, &(_, column, y)) in by_size.iter().enumerate() {
                let factor = metric.factor(column as usize);
                for posting in self.list(column).iter().filter(|posting| posting.column == column) {
                    let (row, x) = (posting.row as usize, posting.value);
                    let overlap = &mut overlaps[row];
                    overlap.largest_gap = overlap.largest_gap.max(factor * (x - y).abs());
                    overlap.leading += u32::from(overlap.leading == rank as u32);
                    overlap.has_own_largest |= factor * x.abs() == self.totals[row];
                }
            }
            by_size.push((0.0, 0, 0.0));
            let (mut best, mut radius) = (BinaryHeap::new(), search.radius(query));
            for (row, (overlap, &largest)) in overlaps.iter_mut().zip(&self.totals).enumerate() {
                let Overlap { largest_gap, leading, has_own_largest } = std::mem::take(overlap);
                let unshared = if has_own_largest { 0.0 } else { largest };
                let bound = largest_gap.max(unshared).max(by_size[leading as usize].0);
                if bound * rounding > radius || !copies.keeps(row as u32) {
                    continue;
                }
                let distance = self.distance(&mut pair, row, stored);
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
            let nearest_first = best.into_sorted_vec().into_iter();
            found.extend(
                nearest_first
                    .map(|(bits, index)| Neighbor { distance: f64::from_bits(bits), index }),
            );
            let counted = if search.count_only { found.len() } else { 0 };
            emit(query, &mut found[counted..], counted)?;
        }
        Ok(())
    }
}
