//! The search for a single query: depth first, nearer child first.
//!
//! `terms[j]` is the least that column `j` adds to the estimate of any point in the current cell,
//! and a cell's bound is their total. Crossing a cut replaces one term.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::layout::{Link, Tree, runs};
use crate::memory::filled;
use crate::neighbors::collect::{Collector, Measure};
use crate::neighbors::filter::{BLOCK, Estimates, Filter, Norm, first, load};
use crate::neighbors::search::Search;
use crate::simd::Real;
use crate::{Result, dispatch};

/// A far child that waits for its turn.
#[derive(Clone, Copy, Default)]
struct Waiting {
    /// NaN once it has been entered.
    bound: f64,
    link: Link,
    column: usize,
    term: f64,
    term_before: f64,
}

pub struct DepthFirst<'a> {
    filter: &'a Filter,
    k: usize,
    pub collector: Collector<'a>,
    stack: Vec<Waiting>,
    terms: Vec<f64>,
    pub leaves_visited: usize,
}

impl<'a> DepthFirst<'a> {
    pub fn new<T: Real>(tree: &Tree<T>, search: &Search<'a>) -> Result<Self> {
        Ok(Self {
            filter: search.filter,
            k: search.k,
            collector: search.collector(),
            stack: filled(Waiting::default(), tree.shape.depth + 1)?,
            terms: filled(0.0, tree.n_dims())?,
            leaves_visited: 0,
        })
    }

    /// Leaves the candidates of one query in the collector.
    pub fn search<T: Real>(
        &mut self,
        tree: &Tree<T>,
        query: &[f64],
        radius: f64,
        measure: Measure,
    ) {
        self.collector.start(radius, self.filter.slack);
        dispatch!(simd => match self.filter.is_plain() {
            true => descend::<_, T, true>(simd, tree, self, query, measure),
            false => descend::<_, T, false>(simd, tree, self, query, measure),
        });
    }
}

/// Offers every leaf that could hold a neighbour. `PLAIN` promises [`Filter::is_plain`].
#[simd]
fn descend<S: Simd, T: Real, const PLAIN: bool>(
    simd: S,
    tree: &Tree<T>,
    state: &mut DepthFirst,
    query: &[f64],
    measure: Measure,
) {
    let DepthFirst { filter, k, collector, stack, terms, leaves_visited } = state;
    let (filter, k, stack, terms) = (*filter, *k, &mut stack[..], &mut terms[..query.len()]);
    let (nodes, points) = (&tree.shape.nodes[..], &tree.points[..]);
    let norm = if PLAIN { Norm::Squares } else { filter.norm };
    // Kept finite, so that terms can be subtracted.
    let term_of = |gap: f64, column: usize| {
        let factor = if PLAIN { 1.0 } else { filter.metric.factor(column) };
        let term = if factor > 0.0 { norm.term(gap * factor) } else { 0.0 };
        if term < 1e300 { term } else { 1e300 }
    };
    let with_term = |bound: f64, term: f64, before: f64| match norm {
        Norm::Largest => bound.max(term),
        _ => bound + (term - before),
    };
    let mut bound = 0.0;
    for (column, (&[low, high], &value)) in tree.shape.extents.iter().zip(query).enumerate() {
        let gap = if low - value > value - high { low - value } else { value - high };
        terms[column] = term_of(if gap > 0.0 { gap } else { 0.0 }, column);
        bound = with_term(bound, terms[column], 0.0);
    }
    let (mut link, mut top) = (tree.shape.root, 0);
    loop {
        while link.is_node() {
            let node = &nodes[link.first as usize];
            let column = node.column as usize;
            let (to_left, to_right) =
                (query[column] - node.left_end, node.right_start - query[column]);
            let [left, right] = node.children;
            let (near, far, gap) =
                if to_left < to_right { (left, right, to_right) } else { (right, left, to_left) };
            let (term, term_before) = (term_of(gap, column), terms[column]);
            let bound = with_term(bound, term, term_before);
            stack[top] = Waiting { bound, link: far, column, term, term_before };
            top += usize::from(bound <= collector.limit);
            link = near;
        }
        *leaves_visited += 1;
        let (start, count) = (link.first as usize, link.count as usize);
        let block = &points[start * query.len()..];
        let estimates = filter.estimate::<S, T, PLAIN>(simd, query, block, count.min(BLOCK));
        if count > BLOCK {
            let wanted = if tree.flat_rows_tie { count.min(k) } else { count };
            offer_flat(
                simd,
                estimates[0][0],
                Link { count: wanted as u32, ..link },
                collector,
                measure,
            );
        } else {
            if k <= 8 && collector.limit == f64::INFINITY {
                collector.tighten(bound_on_kth(simd, estimates, count, k));
            }
            collector.offer(&estimates, first(count), start, measure);
        }
        loop {
            let Some(waiting) = stack[..top].last_mut() else { return };
            if waiting.bound <= collector.limit {
                terms[waiting.column] = waiting.term;
                (link, bound) = (waiting.link, std::mem::replace(&mut waiting.bound, f64::NAN));
                break;
            }
            terms[waiting.column] = waiting.term_before;
            top -= 1;
        }
    }
}

#[simd]
fn offer_flat<S: Simd>(
    simd: S,
    estimate: f64,
    leaf: Link,
    collector: &mut Collector,
    measure: Measure,
) {
    if estimate <= collector.limit {
        let estimates = load(simd, &[estimate; BLOCK]);
        for run in runs(leaf) {
            collector.offer(&estimates, first(run.len()), run.start, measure);
        }
    }
}

/// The largest of the minima of at least `k ≤ 8` disjoint parts of the first `count` estimates.
/// It spares the collector most of the first leaf.
#[inline(always)]
fn bound_on_kth<S: Simd>(simd: S, estimates: Estimates<S>, count: usize, k: usize) -> f64 {
    static PADDING: [[f64; BLOCK]; 2] = [[0.0; BLOCK], [f64::INFINITY; BLOCK]];
    let padding = PADDING.as_flattened()[BLOCK - count..].first_chunk().expect("count ≤ BLOCK");
    let padding = load(simd, padding);
    let mut eight = estimates[0].max(padding[0]);
    for i in 1..BLOCK / 8 {
        eight = eight.min(estimates[i].max(padding[i]));
    }
    let (low, high) = eight.split();
    let four = low.min(high);
    match k {
        1 => four.reduce_min(),
        2 => four.split().0.min(four.split().1).reduce_max(),
        3 | 4 => four.reduce_max(),
        _ => eight.reduce_max(),
    }
}
