//! What every path is asked, and how it answers.

use std::borrow::Cow;
use std::ops::Range;

use super::collect::{Collector, Neighbor};
use super::filter::Filter;
use super::metric::{Pair, load_row};
use crate::numeric::buffer::filled;
use crate::numeric::simd::prefetch;
use crate::numeric::{Matrix, Rows};
use crate::{Context, Result, with_rows};

/// Receives a query's number, its neighbours, and the number of those that were only counted.
pub type Emit<'a> = &'a mut dyn FnMut(usize, &mut [Neighbor], usize) -> Result<()>;

/// The `k` nearest rows within a radius, for each of some checked queries.
#[derive(Clone, Copy)]
pub struct Search<'a> {
    pub context: &'a Context<'a>,
    pub filter: &'a Filter,
    /// The indexed rows, for the paths that keep no exact copy of them.
    pub data: Matrix<'a>,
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

    #[inline(always)]
    pub fn radius(&self, query: usize) -> f64 {
        self.radii[query.min(self.radii.len() - 1)]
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
        load_row(self.queries, query, &mut pair.query);
        let n_cols = self.filter.metric.n_cols;
        for candidate in &*candidates {
            let start = candidate.index as usize * n_cols;
            with_rows!(self.data, rows => rows.values().get(start).map_or((), prefetch));
        }
        for candidate in candidates {
            load_row(self.data, candidate.index as usize, &mut pair.point);
            candidate.distance = pair.distance();
        }
    }
}
