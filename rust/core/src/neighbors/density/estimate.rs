//! Walks a tree for eight nearby queries at once.
//!
//! The order of the walk is fixed, and each lane decides for itself which boxes to open. So a query's
//! result has the same bits whichever others come with it.

use fearless_simd::prelude::*;
use fearless_simd::{f64x8, mask64x8};
use fearless_simd_macros::simd;
use ndarray::ArrayView2;

use super::profile::{Profile, Reduced, Window};
use super::sums::Sums;
use crate::data::Matrix;
use crate::memory::{collect, zeros};
use crate::neighbors::filter::Norm;
use crate::neighbors::index::Index;
use crate::neighbors::metric::{Kind, Metric, power_of_two};
use crate::neighbors::tree::KdTree;
use crate::neighbors::tree::boxes::{BoxTree, CELL, Column, LANES, PADDING, Weights};
use crate::neighbors::tree::ruler::Ruler;
use crate::runtime::blocks;
use crate::{Context, Result, dispatch, ensure, invalid};

/// If the bandwidth's power has a logarithm beyond this, gaps are scaled to keep theirs in range.
const LARGEST_LOG_POWER: f64 = 100.0;

/// Values measured between checks for Ctrl-C, and at most in one task unless it is a single panel.
const VALUES_PER_TASK: usize = 1 << 20;

/// The error allowed to the kernel's mean: `exp(log_absolute)`, and `relative` times the mean.
#[derive(Clone, Copy, Debug)]
pub struct Tolerance {
    pub log_absolute: f64,
    pub relative: f64,
}

/// A tree's points and their shares of the weight.
pub struct Estimate {
    index: Index,
    shares: Weights,
}

impl Estimate {
    /// `index` is a tree under a Minkowski, haversine or Hamming distance. `shares` are positive and
    /// add up to 1; `None` is equal shares.
    pub fn new(context: &Context, index: &Index, shares: Option<&[f64]>) -> Result<Self> {
        let (metric, n_rows) = (&index.filter().metric, index.n_rows());
        let suits = matches!(metric.kind, Kind::Minkowski(_) | Kind::Haversine | Kind::Hamming);
        let tree = index.tree().filter(|tree| suits && n_rows > 0 && tree.periods().is_empty());
        let tree = tree.ok_or_else(|| invalid!("this index cannot estimate a density"))?;
        shares.map_or(Ok(()), |shares| check_shares(shares, n_rows))?;
        let equal = (n_rows as f64).recip();
        let shares =
            tree.boxes(context)?.weigh(|row| shares.map_or(equal, |shares| shares[row]))?;
        Ok(Self { index: Index::on_tree(tree.clone(), metric.clone()), shares })
    }

    /// Writes the logarithm of the kernel's mean at each query.
    pub fn log_means(
        &self,
        context: &Context,
        queries: Matrix,
        window: Window,
        tolerance: Tolerance,
        out: &mut [f64],
    ) -> Result<()> {
        let metric = &self.index.filter().metric;
        let (n_cols, found) = (metric.n_cols, queries.n_cols());
        ensure!(found == n_cols, "the queries have {found} columns, but the data has {n_cols}");
        check_window(window)?;
        ensure!(
            tolerance.relative >= 0.0 && !tolerance.log_absolute.is_nan(),
            "atol and rtol must be at least 0"
        );
        queries.check_finite(context, "the query array X")?;
        let tree = self.index.tree().expect("an estimate has a tree").boxes(context)?;
        // Their own tree brings nearby queries together.
        let queries = KdTree::new(context, metric, queries)?;
        let queries = queries.boxes(context)?;

        let Units { norm, factors, profile } = Units::new(metric, window)?;
        let ruler =
            Ruler { norm, n_dims: tree.n_dims, factors: &factors, periods: &[], is_fused: true };
        let walk = Walk { context, tree, shares: &self.shares, ruler, profile, tolerance };
        let mut in_order: Vec<Column> = zeros(queries.rows.len() / LANES)?;
        let values_per_panel = LANES * tree.n_rows() * (tree.n_dims + 8);
        let chunk_len = (VALUES_PER_TASK / values_per_panel).max(4 / tree.n_dims).max(1);
        let nanos = in_order.len().saturating_mul(values_per_panel / 24);
        context.for_each(in_order.chunks_mut(chunk_len).enumerate(), nanos, |(i, chunk)| {
            for (panel, out) in (i * chunk_len..).zip(chunk) {
                *out = dispatch!(simd => sum_panel(simd, &walk, queries.panel(panel)))?;
            }
            Ok(())
        })?;
        for (&row, &value) in queries.rows.iter().zip(in_order.as_flattened()) {
            if row != PADDING {
                out[row as usize] = value;
            }
        }
        Ok(())
    }
}

/// As [`Estimate::log_means`], exactly, for queries that list their distances to all points.
pub fn log_means_of_distances(
    context: &Context,
    distances: ArrayView2<f64>,
    shares: &[f64],
    window: Window,
    out: &mut [f64],
) -> Result<()> {
    check_shares(shares, distances.ncols())?;
    check_window(window)?;
    let profile = Profile::new(window, Reduced::Power(1.0));
    context.for_each(out.chunks_mut(LANES).enumerate(), distances.len(), |(panel, out)| {
        let queries: [_; LANES] =
            std::array::from_fn(|lane| distances.row(panel * LANES + lane.min(out.len() - 1)));
        let logarithms = dispatch!(simd => {
            let mut sums = Sums::new(simd, &profile, f64::NEG_INFINITY, 0.0);
            let mut values = [f64x8::splat(simd, 0.0); CELL];
            for points in blocks(shares.len(), CELL) {
                for (value, point) in values.iter_mut().zip(points.clone()) {
                    *value = f64x8::load_array(simd, queries.each_ref().map(|row| row[point]));
                }
                profile.to_arguments(simd, &mut values[..points.len()]);
                sums.add(mask64x8::splat(simd, true), &values[..points.len()], &shares[points]);
            }
            sums.logarithms()
        });
        out.copy_from_slice(&logarithms[..out.len()]);
        Ok(())
    })
}

fn check_shares(shares: &[f64], n_rows: usize) -> Result<()> {
    ensure!(shares.len() == n_rows, "there are {} weights for {n_rows} points", shares.len());
    ensure!(
        shares.iter().all(|&share| share > 0.0 && share <= 1.0),
        "each point's share of the weight must be in (0, 1]"
    );
    Ok(())
}

fn check_window(Window { bandwidth, .. }: Window) -> Result<()> {
    ensure!(
        bandwidth.is_normal() && bandwidth > 0.0,
        "the bandwidth must be finite and at least 2.3e-308, got {bandwidth:?}"
    );
    Ok(())
}

/// How a metric's distances are measured for one window.
struct Units {
    norm: Norm,
    factors: Vec<f64>,
    profile: Profile,
}

impl Units {
    fn new(metric: &Metric, window: Window) -> Result<Self> {
        let (norm, reduced) = match metric.kind {
            Kind::Minkowski(1.0) => (Norm::Sum, Reduced::Power(1.0)),
            Kind::Minkowski(2.0) => (Norm::Squares, Reduced::Power(2.0)),
            Kind::Minkowski(f64::INFINITY) => (Norm::Largest, Reduced::Power(1.0)),
            Kind::Minkowski(p) => (Norm::Power(p), Reduced::Power(p)),
            Kind::Haversine => (Norm::Squares, Reduced::SquaredChord),
            _ => (Norm::Count, Reduced::Multiple(metric.n_cols as f64)),
        };
        let unit = match reduced {
            Reduced::Power(p) if (p * window.bandwidth.ln()).abs() > LARGEST_LOG_POWER => {
                power_of_two(window.bandwidth)
            }
            _ => 1.0,
        };
        let n_factors = if unit == 1.0 { metric.factors.len() } else { metric.n_cols };
        let factors = collect((0..n_factors).map(|j| (metric.factor(j) / unit).min(f64::MAX)))?;
        let window = Window { bandwidth: window.bandwidth / unit, ..window };
        Ok(Self { norm, factors, profile: Profile::new(window, reduced) })
    }
}

struct Walk<'a> {
    context: &'a Context<'a>,
    tree: &'a BoxTree,
    shares: &'a Weights,
    ruler: Ruler<'a>,
    profile: Profile,
    tolerance: Tolerance,
}

#[simd]
fn sum_panel<S: Simd>(simd: S, walk: &Walk, queries: &[Column]) -> Result<Column> {
    let Walk { tree, shares, ruler, profile, tolerance, .. } = walk;
    let mut sums = Sums::new(simd, profile, tolerance.log_absolute, tolerance.relative);
    if !profile.has_edge() {
        let homes: [usize; LANES] =
            std::array::from_fn(|lane| tree.home(|column| queries[column][lane]).panels.start);
        let mut nearby = ruler.between(
            simd,
            #[inline(always)]
            |column| {
                let points = f64x8::load_array(simd, homes.map(|home| tree.panel(home)[column][0]));
                [f64x8::load_array_ref(simd, &queries[column]) - points]
            },
        );
        profile.to_arguments(simd, &mut nearby);
        let weights = homes.map(|home| shares.at_position[home * LANES]);
        sums.anticipate(nearby[0], f64x8::load_array(simd, weights));
    }
    let mut values = [[f64x8::splat(simd, 0.0); LANES]; CELL / LANES];
    // For each lane, the node after the last subtree that it has settled.
    let mut resume_at = f64x8::splat(simd, 0.0);
    let (mut number, mut unchecked) = (0, 0);
    while let Some(node) = tree.nodes.get(number) {
        let bounds = ruler.panel_to_box(simd, queries, tree.extents(number));
        let mut bounds = [bounds.near, bounds.far];
        profile.to_arguments(simd, &mut bounds);
        let active = resume_at.simd_le(number as f64);
        let settled = sums.settle(active, bounds, shares.of_node[number]);
        let open = active & !settled;
        if !open.any_true() {
            number = node.next;
            continue;
        }
        resume_at = settled.select(f64x8::splat(simd, node.next as f64), resume_at);
        number += 1;
        if node.is_cell() {
            for (tile, panel) in values.iter_mut().zip(node.panels.clone()) {
                *tile = ruler.tile(simd, queries, tree.panel(panel));
            }
            let values = &mut values.as_flattened_mut()[..node.len];
            profile.to_arguments(simd, values);
            sums.add(open, values, &shares.at_position[node.positions()]);
            unchecked += LANES * node.len * tree.n_dims;
            if unchecked > VALUES_PER_TASK {
                unchecked = 0;
                walk.context.check()?;
            }
        }
    }
    Ok(sums.logarithms())
}
