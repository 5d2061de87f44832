//! What every path is asked, and how it answers.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use super::collect::{Collector, Neighbor};
use super::distance::Pair;
use super::duplicates::Duplicates;
use super::filter::Filter;
use super::fingerprints::Fingerprints;
use super::metric::{Kind, load_row};
use crate::data::{Matrix, Row, Rows};
use crate::memory::filled;
use crate::simd::prefetch;
use crate::{Context, Result, dispatch, with_rows};

/// How many candidates ahead of the one being measured are fetched.
const ROWS_AHEAD: usize = 4;

/// Receives a query's number, its neighbours, and the number of those that were only counted.
pub type Emit<'a> = &'a mut dyn FnMut(usize, &mut [Neighbor], usize) -> Result<()>;

/// The `k` nearest rows within a radius, for each of some checked queries.
pub struct Search<'a> {
    pub context: &'a Context<'a>,
    pub filter: &'a Filter,
    /// The indexed rows, for the paths that keep no exact copy of them.
    pub data: Matrix<'a>,
    /// The rows that brute force passes over.
    pub duplicates: &'a Duplicates,
    pub fingerprints: &'a Fingerprints,
    /// Set when a row of `data` is found to have changed, which voids the answers.
    pub data_changed: &'a AtomicBool,
    pub queries: Matrix<'a>,
    pub k: usize,
    /// One for all queries, or one each.
    pub radii: &'a [f64],
    pub count_only: bool,
}

impl<'a> Search<'a> {
    pub fn collector(&self) -> Collector<'a> {
        Collector::new(self.filter, self.k, self.count_only)
    }

    /// The radius for a path to search.
    #[inline(always)]
    pub fn radius(&self, query: usize) -> f64 {
        if self.has_no_direction(query) { 0.0 } else { self.radius_asked(query) }
    }

    #[inline(always)]
    pub fn radius_asked(&self, query: usize) -> f64 {
        self.radii[query.min(self.radii.len() - 1)]
    }

    /// Under the cosine, a query of zeros is at distance 1 from every row, and needs no search.
    #[inline(always)]
    pub fn has_no_direction(&self, query: usize) -> bool {
        self.filter.metric.kind == Kind::Cosine
            && with_rows!(self.queries, rows => match rows.row(query) {
                Row::Dense(values) | Row::Sparse { values, .. } => values.iter().all(|&x| x == 0.0),
            })
    }

    /// Some queries as points of the searched space, one after another.
    pub fn embedded(&self, queries: Range<usize>) -> Result<Cow<'_, [f64]>> {
        let metric = &self.filter.metric;
        let n_dims = metric.n_dims();
        if let (Matrix::DenseF64(rows), false) = (&self.queries, metric.is_spherical()) {
            return Ok(rows.values()[queries.start * n_dims..queries.end * n_dims].into());
        }
        let mut points = filled(0.0, queries.len() * n_dims)?;
        for (query, point) in queries.zip(points.chunks_exact_mut(n_dims)) {
            metric.embed(self.queries, query, point);
        }
        Ok(points.into())
    }

    /// Measures candidates whose positions are row numbers of `data`.
    pub fn measure_rows(&self, pair: &mut Pair, query: usize, candidates: &mut [Neighbor]) {
        let prefetch_row = |candidate: Option<&Neighbor>| {
            if let Some(candidate) = candidate {
                prefetch_row(self.data, candidate.index as usize);
            }
        };
        (0..ROWS_AHEAD).for_each(|i| prefetch_row(candidates.get(i)));
        dispatch!(simd => {
            load_row(self.queries, query, &mut pair.query);
            for i in 0..candidates.len() {
                prefetch_row(candidates.get(i + ROWS_AHEAD));
                let row = candidates[i].index as usize;
                candidates[i].distance = if self.fingerprints.matches(self.data, row) {
                    let in_place = with_rows!(&self.data, rows => {
                        pair.distance_in_place(simd, &rows.values()[row * rows.n_cols()..])
                    });
                    in_place.unwrap_or_else(|| {
                        load_row(self.data, row, &mut pair.point);
                        pair.distance()
                    })
                } else {
                    self.data_changed.store(true, Ordering::Relaxed);
                    0.0
                };
            }
        });
    }
}

/// Asks for the start of a dense row, if there is such a row.
#[inline(always)]
pub fn prefetch_row(data: Matrix, row: usize) {
    let n_cols = data.n_cols();
    let bytes: &[u8] = with_rows!(&data, rows => {
        bytemuck::cast_slice(rows.values().get(row * n_cols..(row + 1) * n_cols).unwrap_or_default())
    });
    for line in bytes[..bytes.len().min(1024)].chunks(64) {
        prefetch(&line[0]);
    }
    bytes.last().into_iter().for_each(prefetch);
}
