//! Chooses between a tree and brute force by counting the leaves that trial queries visit.
//!
//! The number of columns says little: wide data near a surface suits a tree. Trees on two samples
//! predict the cost of the full tree, which is built, and then tried too, only if it may win.

use super::grouping::sampled_rows;
use super::index::{Index, Path};
use super::metric::{Metric, load_row};
use super::search::Search;
use crate::numeric::buffer::filled;
use crate::numeric::{Dense, Matrix};
use crate::{Context, Result};

/// A tree always wins in this many dimensions or fewer.
pub const ALWAYS_TREE_DIMS: usize = 4;

/// Each sample is this many times smaller than the next.
const THINNING: usize = 6;

/// The fewest rows whose tree says anything about a larger one.
const SMALLEST_SAMPLE: usize = 128;

/// A tree is quicker to build, so it is chosen even if its queries take this much longer.
const TREE_HANDICAP: f64 = 1.25;

/// Processor cycles to reach and estimate one leaf.
pub fn leaf_cycles(n_dims: usize) -> f64 {
    9.0 * n_dims as f64 + 80.0
}

pub fn tree_if_faster(
    context: &Context,
    data: Matrix,
    metric: &Metric,
    k: usize,
    brute_cycles: f64,
) -> Result<Option<Index>> {
    let (n_rows, n_dims) = (data.n_rows(), metric.n_dims());
    // Brute force also pays for the many candidates that it meets before the near ones.
    let affordable = TREE_HANDICAP * (brute_cycles + 400.0 * k as f64) / leaf_cycles(n_dims);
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
        if more * libm::pow(more / few, 0.7 * steps) > affordable {
            return Ok(None);
        }
    }
    let index = Index::tree(context, data, metric.clone())?;
    let leaves = mean_leaves(context, &index, data, trials, k, affordable)?;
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
    let (filter, radii) = (&index.filter, &[f64::INFINITY]);
    let search = Search { context, filter, data, queries, k, radii, count_only: false };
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
