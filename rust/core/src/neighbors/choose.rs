//! Chooses between a tree and brute force by counting the leaves that trial queries visit.
//!
//! The number of columns says little: wide data near a surface suits a tree. Trees on two samples
//! predict the cost of the full tree, which is built, and then tried too, only if it may win.

use std::sync::Arc;

use super::grouping::sampled_rows;
use super::metric::{Metric, load_row};
use super::scan;
use super::screen::Plan;
use super::search::Search;
use super::tree::KdTree;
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

/// A tree that is much quicker to build than the screen is kept while its queries are forecast to
/// take up to this many times as long. The screen would need about a query per row to catch up.
const MOST_SLOWDOWN: f64 = 2.0;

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
    metric: &Arc<Metric>,
    k: usize,
    plan: Option<&Plan>,
) -> Result<Option<KdTree>> {
    let (n_rows, n_dims) = (data.n_rows(), metric.n_dims());
    // Brute force also pays for the many candidates that it meets before the near ones. A screen's
    // guess of the radius spares it most of them.
    let candidates = k as f64 * if plan.is_some() { 150.0 } else { 400.0 };
    let all_rows = plan.map_or(scan::cycles(n_rows, metric), |plan| plan.cycles);
    let brute_cycles = all_rows + candidates;
    let screen_build = plan.map_or(0.0, Plan::build_cycles);
    let slowdown = if screen_build > 1.5 * build_cycles(n_dims) { MOST_SLOWDOWN } else { 1.0 };
    let affordable = (slowdown * all_rows + candidates) / leaf_cycles(n_dims);
    if affordable < FEWEST_LEAVES {
        return Ok(None);
    }
    let trials = sample(data, n_rows.min(32))?;
    let queries = Matrix::DenseF64(Dense::from_slice(&trials, metric.n_cols));
    let trials = Trials { context, metric, queries, k };
    let leaves_in_sample = |n_sampled: usize| {
        let rows = sample(data, n_sampled)?;
        let rows = Matrix::DenseF64(Dense::from_slice(&rows, metric.n_cols));
        trials.mean_leaves(&KdTree::new(context, metric, rows)?, rows, 0.0)
    };
    let small = (n_rows / THINNING.pow(3)).max(SMALLEST_SAMPLE);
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
    let tree = KdTree::new(context, metric, data)?;
    Ok((trials.mean_leaves(&tree, data, affordable)? <= affordable).then_some(tree))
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

/// Some of the rows, as queries for their `k` neighbours.
struct Trials<'a> {
    context: &'a Context<'a>,
    metric: &'a Arc<Metric>,
    queries: Matrix<'a>,
    k: usize,
}

impl Trials<'_> {
    /// The mean number of leaves that they visit in the tree of `data`. It stops early once that is
    /// well above `enough`.
    fn mean_leaves(&self, tree: &KdTree, data: Matrix, enough: f64) -> Result<f64> {
        let search = Search {
            context: self.context,
            filter: &tree.filter(self.metric.clone()),
            data,
            duplicates: &Default::default(),
            fingerprints: &Default::default(),
            data_changed: &false.into(),
            queries: self.queries,
            // One more, because a trial may find itself.
            k: self.k.saturating_add(1).min(tree.n_rows()),
            radii: &[f64::INFINITY],
            count_only: false,
        };
        let (mut visited, mut tried) = (0.0, 0.0);
        let hopeless = (2.0 * enough).max(0.5 * tree.n_leaves() as f64);
        // In strides, so that the first few already come from all over the data.
        for trial in (0..4).flat_map(|offset| (offset..self.queries.n_rows()).step_by(4)) {
            visited += tree.search(&search, trial..trial + 1, &mut |_, _, _| Ok(()))? as f64;
            tried += 1.0;
            if tried >= 8.0 && visited > tried * hopeless {
                break;
            }
        }
        Ok(visited / tried)
    }
}
