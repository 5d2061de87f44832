//! Chooses between a tree and brute force by counting the leaves that trial queries visit.
//!
//! The number of columns says little: wide data near a surface suits a tree. Trees on two samples
//! predict the cost of the full tree, which is built, and then tried too, only if it may win.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::grouping::sampled_rows;
use super::index::{Index, Path};
use super::metric::{Metric, load_row};
use super::scan;
use super::screen::Plan;
use super::search::Search;
use crate::data::{Dense, Matrix};
use crate::memory::filled;
use crate::{Context, Result};

/// A tree always wins in this many dimensions or fewer.
pub const ALWAYS_TREE_DIMS: usize = 4;

/// The leaves that a query visits even on the easiest data.
const FEWEST_LEAVES: f64 = 2.0;

/// Each sample is this many times smaller than the next.
const THINNING: usize = 6;

/// The fewest rows whose tree says anything about a larger one.
const SMALLEST_SAMPLE: usize = 128;

/// A tree that is much quicker to build than the screen is kept while its queries take up to this
/// many times as long, and has the screen as its [`Successor`].
const MOST_SLOWDOWN: f64 = 2.0;

/// The screen, built once there have been enough queries to repay it.
pub struct Successor {
    k: usize,
    repaid_after: usize,
    queries_seen: AtomicUsize,
    index: OnceLock<Index>,
}

impl Index {
    /// The index that should answer the next `n_queries`. Both give the same answers.
    pub(super) fn for_batch(
        &self,
        context: &Context,
        data: Matrix,
        n_queries: usize,
    ) -> Result<&Self> {
        let Some(successor) = &self.successor else { return Ok(self) };
        let before = successor.queries_seen.fetch_add(n_queries, Ordering::Relaxed);
        // Only the batch that crosses the line builds it, so no caller waits for another.
        if (before..before + n_queries).contains(&successor.repaid_after) {
            self.check_unchanged(context, data)?;
            let metric = self.filter.metric.clone();
            let plan = Plan::new(context, &metric, data, successor.k)?;
            let index = Self::brute(context, data, metric, plan)?;
            return Ok(successor.index.get_or_init(|| index));
        }
        Ok(successor.index.get().unwrap_or(self))
    }
}

/// Processor cycles to build a tree, for each row.
fn build_cycles(n_dims: usize) -> f64 {
    120.0 + 16.0 * n_dims as f64
}

/// Processor cycles to reach and estimate one leaf.
pub fn leaf_cycles(n_dims: usize) -> f64 {
    12.0 * n_dims as f64 + 65.0
}

pub fn tree_if_faster(
    context: &Context,
    data: Matrix,
    metric: &Metric,
    k: usize,
    plan: Option<&Plan>,
) -> Result<Option<Index>> {
    let (n_rows, n_dims) = (data.n_rows(), metric.n_dims());
    // Brute force also pays for the many candidates that it meets before the near ones.
    let brute_cycles =
        plan.map_or(scan::cycles(n_rows, metric), |plan| plan.cycles) + 400.0 * k as f64;
    let screen_build = plan.map_or(0.0, Plan::build_cycles);
    let slowdown = if screen_build > 1.5 * build_cycles(n_dims) { MOST_SLOWDOWN } else { 1.0 };
    let affordable = slowdown * brute_cycles / leaf_cycles(n_dims);
    if affordable < FEWEST_LEAVES {
        return Ok(None);
    }
    let trials = sample(data, n_rows.min(32))?;
    let trials = Dense::from_slice(&trials, metric.n_cols);
    let leaves_in_sample = |n_sampled: usize| {
        let rows = sample(data, n_sampled)?;
        let rows = Matrix::DenseF64(Dense::from_slice(&rows, metric.n_cols));
        let index = Index::tree(context, rows, metric.clone())?;
        mean_leaves(context, &index, rows, trials, k, 0.0)
    };
    let small = n_rows / THINNING.pow(3);
    let small = small.max(SMALLEST_SAMPLE);
    let large = small * THINNING;
    if 4 * large <= n_rows {
        let (few, more) = (leaves_in_sample(small)?, leaves_in_sample(large)?);
        // The growth slows as cells come to surround a query, so the forecast is high.
        let steps = libm::log(n_rows as f64 / large as f64) / libm::log(THINNING as f64);
        let forecast = more * libm::pow(more / few, 0.7 * steps);
        if forecast * leaf_cycles(n_dims) > MOST_SLOWDOWN * brute_cycles {
            return Ok(None);
        }
    }
    let mut index = Index::tree(context, data, metric.clone())?;
    let leaves = mean_leaves(context, &index, data, trials, k, affordable)?;
    let excess = leaves * leaf_cycles(n_dims) - brute_cycles;
    if excess > 0.0 {
        let repaid_after = (screen_build * n_rows as f64 / excess) as usize;
        let successor =
            Successor { k, repaid_after, queries_seen: 0.into(), index: OnceLock::new() };
        index.successor = Some(successor.into());
    }
    Ok((leaves <= affordable).then_some(index))
}

fn sample(data: Matrix, count: usize) -> Result<Vec<f64>> {
    let mut values = filled(0.0, count * data.n_cols())?;
    for (row, values) in
        sampled_rows(count, data.n_rows()).zip(values.chunks_exact_mut(data.n_cols()))
    {
        load_row(data, row, values);
    }
    Ok(values)
}

/// The mean number of leaves that the trials visit. It stops early once that is well above `enough`.
fn mean_leaves(
    context: &Context,
    index: &Index,
    data: Matrix,
    trials: Dense<f64>,
    k: usize,
    enough: f64,
) -> Result<f64> {
    let queries = Matrix::DenseF64(trials);
    // One more, because a trial may find itself.
    let k = k.saturating_add(1).min(index.n_rows);
    let search = Search {
        context,
        filter: &index.filter,
        data,
        fingerprints: &index.fingerprints,
        data_changed: &false.into(),
        queries,
        k,
        radii: &[f64::INFINITY],
        count_only: false,
    };
    let (mut visited, mut tried) = (0, 0);
    // In strides, so that the first few already come from all over the data.
    for trial in (0..4).flat_map(|offset| (offset..queries.n_rows()).step_by(4)) {
        let (trial, ignore) = (trial..trial + 1, &mut |_, _: &mut [_], _| Ok(()));
        let (leaves, n_leaves) = match &*index.path {
            Path::TreeF32(tree) => (tree.search(&search, trial, ignore)?, tree.n_leaves()),
            Path::TreeF64(tree) => (tree.search(&search, trial, ignore)?, tree.n_leaves()),
            _ => unreachable!("only trees are tried"),
        };
        (visited, tried) = (visited + leaves, tried + 1);
        if tried >= 8 && visited as f64 > tried as f64 * (2.0 * enough).max(0.5 * n_leaves as f64) {
            break;
        }
    }
    Ok(visited as f64 / tried as f64)
}
