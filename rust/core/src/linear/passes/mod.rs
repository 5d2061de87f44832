//! Everything that a primal solver learns from the rows, wherever they are.
//!
//! `query` has the questions and answers. `examples` holds rows in memory and loops over them;
//! `local`, `hessian` and `many_classes` are the passes in that loop, and `loss` what they apply to
//! each row. `partitioned` sends the questions to other machines, which run the same passes.

mod examples;
mod gram;
mod hessian;
mod local;
mod loss;
mod many_classes;
mod outer;
mod partitioned;
mod query;

pub use examples::{Copied, Examples, Labels, Pass, Shape, Tube, prefetch_row, stored};
pub use gram::Gram;
pub use local::{HingeTotals, RowLosses};
pub use outer::sum_of_outer_products;
pub use partitioned::{Partitions, answer, merge};
pub use query::*;

use super::columns::Statistics;
use crate::data::RobustStatistics;
use crate::{Context, Result};

/// The rows from which a column's typical size is taken.
const ROBUST_ROWS: usize = 16;

/// What a question to other machines costs beyond its arithmetic, in the same operations.
const ROUND_TRIP: f64 = 5e8;

#[derive(Clone, Copy)]
pub enum Passes<'a> {
    Local(Examples<'a>),
    /// For the logistic loss only.
    Partitioned(&'a Partitions<'a>),
}

impl<'a> Passes<'a> {
    /// The rows, for a method that must visit them one by one.
    pub(super) fn local(self) -> Option<Examples<'a>> {
        match self {
            Self::Local(examples) => Some(examples),
            Self::Partitioned(_) => None,
        }
    }

    pub(super) fn shape(self) -> Shape {
        match self {
            Self::Local(examples) => examples.shape(),
            Self::Partitioned(&Partitions { sample, n_rows, n_stored, .. }) => {
                Shape { n_rows, n_cols: sample.n_cols(), n_stored, is_sparse: sample.is_sparse() }
            }
        }
    }

    /// The work of [`totals`](Self::totals) on all the rows.
    pub(super) fn operations(self, n_outputs: usize) -> f64 {
        self.shape().operations(n_outputs) + self.local().map_or(ROUND_TRIP, |_| 0.0)
    }

    /// The number of runs that a sample can be drawn from.
    pub(super) fn n_runs(self) -> usize {
        self.local().map_or(1, |rows| rows.labels.len().div_ceil(rows.pass(&[], 1).run_length))
    }

    /// Whether [`Query::in_float32`] makes a difference.
    pub(super) fn can_use_float32(self, query: Query) -> bool {
        self.local().is_some() && many_classes::suits(self.shape(), query)
    }

    /// The smallest positive weight of a row.
    pub(super) fn least_weight(self) -> f64 {
        match self {
            Self::Local(examples) => {
                let weights = examples.weights.unwrap_or(&[1.0]).iter().copied();
                weights.filter(|&weight| weight > 0.0).fold(f64::INFINITY, f64::min)
            }
            Self::Partitioned(partitions) => partitions.least_weight,
        }
    }

    /// Fails on a value that is not finite. Partitions have looked already.
    pub(super) fn check_finite(self, context: &Context) -> Result<()> {
        self.local().map_or(Ok(()), |examples| examples.x.check_finite(context, "X"))
    }

    pub(super) fn statistics(self, context: &Context) -> Result<Statistics> {
        let (moments, x, weights) = match self {
            Self::Local(examples) => (examples.moments(context)?, examples.x, examples.weights),
            Self::Partitioned(partitions) => (partitions.moments()?, partitions.sample, None),
        };
        let robust = RobustStatistics::new(x, weights, ROBUST_ROWS)?;
        Ok(Statistics { moments, robust, is_sparse: x.is_sparse() })
    }

    pub(super) fn totals(self, context: &Context, query: Query) -> Result<Totals> {
        match self {
            Self::Local(examples) => examples.totals(context, query),
            Self::Partitioned(partitions) => partitions.totals(query),
        }
    }

    pub(super) fn hessian(
        self,
        context: &Context,
        query: Query,
        sampling: Sampling,
        terms_per_row: f64,
    ) -> Result<HessianSum> {
        match self {
            Self::Local(examples) => examples.hessian(context, query, sampling, terms_per_row),
            Self::Partitioned(partitions) => partitions.hessian(query, sampling),
        }
    }

    pub(super) fn margin_changes(
        self,
        context: &Context,
        query: Query,
        step: &[f64],
        horizon: f64,
    ) -> Result<MarginChanges> {
        match self {
            Self::Local(examples) => examples.margin_changes(context, query, step, horizon),
            Self::Partitioned(partitions) => partitions.margin_changes(query, step, horizon),
        }
    }

    pub(super) fn extents(self, context: &Context, n_classes: usize) -> Result<Vec<[f64; 2]>> {
        match self {
            Self::Local(examples) => examples.extents(context, n_classes),
            Self::Partitioned(partitions) => partitions.extents(n_classes),
        }
    }
}
