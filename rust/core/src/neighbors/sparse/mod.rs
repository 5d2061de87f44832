//! Brute force on sparse rows, through an inverted index.
//!
//! With `t` the term that one column adds to the estimate, and `T(x) = Σ t(xⱼ)`:
//!
//! ```text
//! Σ t(xⱼ − yⱼ) = T(x) + T(y) − Σ [t(xⱼ) + t(yⱼ) − t(xⱼ − yⱼ)]
//! ```
//!
//! where the last sum is over just the columns that both rows store. Its rounding is relative to
//! `T(x) + T(y)`, and `T(x)` is at most `2ᵖ⁻¹` times `T(y)` plus the estimate.

mod largest;

use std::ops::Range;

use fearless_simd::f64x8;
use fearless_simd::prelude::*;

use super::collect::{Collector, Measure, Neighbor};
use super::copies::Copies;
use super::filter::{BLOCK, Filter, Norm, Slack, first, load};
use super::metric::{Kind, Pair, normalise, power};
use super::search::{Emit, Search};
use crate::data::{Matrix, Rows};
use crate::memory::{filled, reserve};
use crate::simd::Real;
use crate::{Context, Result, dispatch, with_rows};

/// Sums beyond this could overflow. All estimates are then 0, and every row is measured.
const LARGEST_TOTAL: f64 = 1e300;

/// Marks a row that shares no column with the query. Terms that cancel give +0.
const UNTOUCHED: f64 = -0.0;

#[derive(Clone, Copy, Default)]
struct Posting {
    row: u32,
    column: u32,
    value: f64,
}

/// The non-zero entries of some rows.
#[derive(Default)]
struct Entries {
    columns: Vec<u32>,
    values: Vec<f64>,
}

impl Entries {
    fn append(&mut self, matrix: Matrix, row: usize) {
        with_rows!(matrix, rows => rows.row(row).for_each(|column, value| {
            if value != 0.0 {
                self.columns.push(column as u32);
                self.values.push(value.as_f64());
            }
        }));
    }

    /// Replaces the entries with those of one row.
    fn load(&mut self, matrix: Matrix, row: usize) -> (&[u32], &[f64]) {
        self.columns.clear();
        self.values.clear();
        self.append(matrix, row);
        (&self.columns, &self.values)
    }

    fn get(&self, range: Range<usize>) -> (&[u32], &[f64]) {
        (&self.columns[range.clone()], &self.values[range])
    }
}

pub struct InvertedIndex {
    entries: Entries,
    row_starts: Vec<usize>,
    /// `T` of each row, or under [`Norm::Largest`] its largest term; padded to whole blocks.
    totals: Vec<f64>,
    overflows: bool,
    /// Columns share a list if they are equal in their low bits, so that a billion empty columns
    /// take no room.
    list_starts: Vec<usize>,
    postings: Vec<Posting>,
}

/// Writes a row's values as the estimate sees them, and returns their `T`.
fn embed(filter: &Filter, (columns, values): (&[u32], &[f64]), embedded: &mut Vec<f64>) -> f64 {
    embedded.clear();
    embedded.extend_from_slice(values);
    if filter.metric.kind == Kind::Cosine {
        normalise(embedded);
        // Rows of zeros too, which puts them at a right angle to all rows.
        return 1.0;
    }
    let factors = columns.iter().map(|&column| filter.metric.factor(column as usize));
    if filter.norm == Norm::Largest {
        return factors.zip(values).map(|(factor, x)| factor * x.abs()).fold(0.0, f64::max);
    }
    embedded.iter_mut().zip(factors).for_each(|(value, factor)| *value *= factor);
    embedded.iter().map(|&value| filter.norm.term(value)).sum()
}

impl InvertedIndex {
    pub fn new(context: &Context, filter: &Filter, data: Matrix) -> Result<Self> {
        let (n_rows, stored) = (data.n_rows(), with_rows!(data, rows => rows.values().len()));
        let mut entries = Entries::default();
        reserve(&mut entries.columns, stored)?;
        reserve(&mut entries.values, stored)?;
        let n_lists = data.n_cols().min(stored).next_power_of_two();
        let (mut row_starts, mut list_starts) = (filled(0, n_rows + 1)?, filled(0, n_lists + 2)?);
        for row in 0..n_rows {
            if row % 1024 == 0 {
                context.check()?;
            }
            entries.append(data, row);
            row_starts[row + 1] = entries.values.len();
            for &column in &entries.columns[row_starts[row]..] {
                list_starts[(column as usize & (n_lists - 1)) + 2] += 1;
            }
        }
        for list in 2..list_starts.len() {
            list_starts[list] += list_starts[list - 1];
        }
        let mut postings = filled(Posting::default(), entries.values.len())?;
        let (mut totals, mut embedded) = (filled(0.0, n_rows.next_multiple_of(BLOCK))?, vec![]);
        for row in 0..n_rows {
            if row % 1024 == 0 {
                context.check()?;
            }
            let (columns, values) = entries.get(row_starts[row]..row_starts[row + 1]);
            totals[row] = embed(filter, (columns, values), &mut embedded);
            for (&column, &value) in columns.iter().zip(&embedded) {
                let next = &mut list_starts[(column as usize & (n_lists - 1)) + 1];
                postings[*next] = Posting { row: row as u32, column, value };
                *next += 1;
            }
        }
        list_starts.pop();
        let overflows = totals.iter().any(|&total| total > LARGEST_TOTAL);
        Ok(Self { entries, row_starts, totals, overflows, list_starts, postings })
    }

    fn n_rows(&self) -> usize {
        self.row_starts.len() - 1
    }

    /// Roughly, the processor cycles for one query.
    pub fn cycles(&self) -> f64 {
        self.n_rows() as f64 + 0.1 * self.postings.len() as f64
    }

    pub fn search(
        &self,
        search: &Search,
        copies: &Copies,
        queries: Range<usize>,
        emit: Emit,
    ) -> Result<()> {
        let filter = search.filter;
        if filter.norm == Norm::Largest {
            return self.search_by_largest_gap(search, copies, queries, emit);
        }
        let (mut collector, mut pair) = (search.collector(), Pair::sparse(&filter.metric));
        let mut shared = filled(UNTOUCHED, self.totals.len())?;
        let (mut entries, mut embedded) = (Entries::default(), vec![]);
        for query in queries {
            search.context.check()?;
            let stored = entries.load(search.queries, query);
            let total = embed(filter, stored, &mut embedded);
            let measure = &mut |candidates: &mut [Neighbor]| {
                for candidate in candidates {
                    candidate.distance = self.distance(&mut pair, candidate.index as usize, stored);
                }
            };
            if self.overflows || total > LARGEST_TOTAL {
                collector
                    .start(search.radius(query), Slack { floor: f64::INFINITY, ..filter.slack });
                self.offer_all(copies, &mut collector, measure);
            } else {
                let n_terms = filter.metric.n_cols.min(self.postings.len() + stored.0.len());
                let mut rounding = 16.0 * (n_terms + 16) as f64 * f64::EPSILON;
                if let Norm::Power(p) = filter.norm {
                    rounding = (rounding + 1e-12) * libm::exp2(p - 1.0);
                }
                let (ratio, floor) = (filter.slack.ratio + rounding, filter.slack.floor);
                let slack = Slack { ratio, floor: floor + rounding * total, ..filter.slack };
                collector.start(search.radius(query), slack);
                for (&column, &value) in stored.0.iter().zip(&embedded) {
                    self.add_column(filter.norm, column, value, &mut shared);
                }
                self.offer((search, copies), total, &mut shared, &mut collector, measure);
            }
            let (found, counted) = collector.finish(measure)?;
            emit(query, found, counted)?;
        }
        Ok(())
    }

    fn distance(&self, pair: &mut Pair, row: usize, query: (&[u32], &[f64])) -> f64 {
        pair.merge(self.entries.get(self.row_starts[row]..self.row_starts[row + 1]), query);
        pair.distance()
    }

    /// The postings of a column, among those of any others that share its list.
    fn list(&self, column: u32) -> &[Posting] {
        let list = column as usize & (self.list_starts.len() - 2);
        &self.postings[self.list_starts[list]..self.list_starts[list + 1]]
    }

    fn add_column(&self, norm: Norm, column: u32, y: f64, shared: &mut [f64]) {
        if let Norm::Power(p) = norm {
            let own = norm.term(y);
            return dispatch!(simd => for postings in self.list(column).chunks(8) {
                let x = f64x8::from_fn(simd, |i| postings[i.min(postings.len() - 1)].value);
                let terms = power(x.abs(), p) + own - power((x - y).abs(), p);
                for (posting, term) in postings.iter().zip(terms.to_array()) {
                    if posting.column == column {
                        shared[posting.row as usize] += term;
                    }
                }
            });
        }
        for posting in self.list(column).iter().filter(|posting| posting.column == column) {
            let x = posting.value;
            shared[posting.row as usize] += match norm {
                Norm::Squares => 2.0 * x * y,
                _ => norm.term(x) + norm.term(y) - norm.term(x - y),
            };
        }
    }

    /// Offers every row's estimate, and resets `shared`.
    fn offer(
        &self,
        (search, copies): (&Search, &Copies),
        total: f64,
        shared: &mut [f64],
        collector: &mut Collector,
        measure: Measure,
    ) {
        // Under the cosine all untouched rows tie, so only the first `k` of them can matter.
        let untouched_tie = search.filter.metric.kind == Kind::Cosine;
        let mut untouched_seen = 0;
        let blocks = self.totals.as_chunks().0.iter().zip(shared.as_chunks_mut().0).enumerate();
        dispatch!(simd => for (i, (totals, shared)) in blocks {
            let (mut estimates, overlaps) = (load(simd, totals), load(simd, shared));
            *shared = [UNTOUCHED; BLOCK];
            for (estimate, overlap) in estimates.iter_mut().zip(overlaps) {
                *estimate = (*estimate + total - overlap).max(f64x8::splat(simd, 0.0));
            }
            let mut lanes = first(self.n_rows() - i * BLOCK) & copies.kept_in(i);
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

    fn offer_all(&self, copies: &Copies, collector: &mut Collector, measure: Measure) {
        for start in (0..self.n_rows()).step_by(BLOCK) {
            let lanes = first(self.n_rows() - start) & copies.kept_in(start / BLOCK);
            dispatch!(simd => collector.admit(simd, &[0.0; BLOCK], lanes, start as u32, measure));
        }
    }
}
