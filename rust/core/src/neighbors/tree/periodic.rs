//! Searches in a box whose opposite walls are joined.
//!
//! The search of the open box comes first. Its answer stands if the ball that holds it touches no
//! wall. Any other query walks the [`BoxTree`], nearer child first, under the periodic distance.

use std::ops::Range;

use fearless_simd::f64x8;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::boxes::{BoxTree, LANES};
use super::layout::Extent;
use super::ruler::Ruler;
use crate::data::{Dense, Matrix};
use crate::memory::{collect, extend, push};
use crate::neighbors::collect::{Collector, Measure, Neighbor};
use crate::neighbors::distance::Pair;
use crate::neighbors::filter::{BLOCK, first};
use crate::neighbors::search::{Emit, Search};
use crate::{Result, dispatch, ensure};

/// Fails unless `periods` describes a box that holds points of these extents.
pub fn check_box(name: &str, periods: &[f64], extents: &[Extent]) -> Result<()> {
    let (found, n_dims) = (periods.len(), extents.len());
    ensure!(found == n_dims, "boxsize has {found} sides, but {name} has {n_dims} columns");
    for (column, (&period, &[low, high])) in periods.iter().zip(extents).enumerate() {
        ensure!(
            (0.0..f64::INFINITY).contains(&period),
            "boxsize must be finite and at least 0, got {period}"
        );
        ensure!(
            period == 0.0 || (low >= 0.0 && high < period),
            "{name} must lie in the periodic box, but column {column} has {:?}, outside \
             [0, {period:?}): wrap the points with `x % boxsize % boxsize`, twice because \
             a tiny negative value first rounds up to the side",
            if low < 0.0 { low } else { high }
        );
    }
    Ok(())
}

/// `search_open` is the search that ignores the periods.
pub fn search(
    tree: &BoxTree,
    periods: &[f64],
    search: &Search,
    queries: Range<usize>,
    emit: Emit,
    search_open: impl FnOnce(&Search, Emit) -> Result<usize>,
) -> Result<usize> {
    let (filter, n_dims) = (search.filter, tree.n_dims);
    let points = search.embedded(queries.clone())?;
    let points = collect(points.iter().zip(periods.iter().cycle()).map(|(&x, &by)| wrap(x, by)))?;
    let radii = collect(queries.clone().map(|query| search.radius(query)))?;
    let wrapped = Matrix::DenseF64(Dense::from_slice(&points, n_dims));

    let ruler = Ruler { norm: filter.norm, n_dims, factors: &[], periods, is_fused: false };
    let mut pair = Pair::dense(&filter.metric)?;
    let (collector, k) = (search.collector(), search.k);
    let mut walk = Walk { tree, ruler, k, collector, query: Vec::new(), waiting: Vec::new() };
    search_open(&Search { queries: wrapped, radii: &radii, ..*search }, &mut |i, found, counted| {
        let point = &points[i * n_dims..][..n_dims];
        let reach = if found.len() == k { found[k - 1].distance } else { radii[i] };
        if tree.n_rows() == 0 || !touches_a_wall(point.iter().map(|&x| [x; 2]), reach, periods) {
            return emit(queries.start + i, found, counted);
        }
        let measure: Measure = &mut |candidates| {
            for candidate in candidates {
                let position = candidate.index as usize;
                let distance = filter.distance_from(candidate.distance).unwrap_or_else(|| {
                    ruler.distance(&mut pair, tree.point(position), point.iter().copied())
                });
                *candidate = Neighbor { distance, index: tree.rows[position] as u32 };
            }
        };
        search.context.check()?;
        walk.query.clear();
        extend(&mut walk.query, point.iter().map(|&value| [value; 2]))?;
        // Joining the walls brings no point farther, so the open search's reach bounds this one.
        walk.collector.start(radii[i].min(reach * (1.0 + ROUNDING)), filter.slack);
        dispatch!(simd => descend(simd, &mut walk, measure))?;
        let (found, counted) = walk.collector.finish(measure)?;
        emit(queries.start + i, found, counted)
    })
}

/// Far more than the relative error of a distance.
const ROUNDING: f64 = 1e-9;

/// The image of `value` in `[0, period)`.
fn wrap(value: f64, period: f64) -> f64 {
    if period == 0.0 || (0.0..period).contains(&value) {
        return value;
    }
    Some(value.rem_euclid(period)).filter(|&image| image < period).unwrap_or(0.0)
}

/// Whether anything within `reach` of a box may be beyond a wall. If not, the periods do not matter.
pub fn touches_a_wall(extents: impl Iterator<Item = Extent>, reach: f64, periods: &[f64]) -> bool {
    let touches = |([low, high], &period): (Extent, &f64)| {
        period > 0.0 && reach + ROUNDING * period >= low.min(period - high)
    };
    extents.zip(periods).any(touches)
}

struct Walk<'a> {
    tree: &'a BoxTree,
    ruler: Ruler<'a>,
    k: usize,
    collector: Collector<'a>,
    /// As a box.
    query: Vec<Extent>,
    /// Nodes, each with its least estimate.
    waiting: Vec<(usize, f64)>,
}

/// Offers every cell that could hold a neighbour.
#[simd]
fn descend<S: Simd>(simd: S, walk: &mut Walk, measure: Measure) -> Result<()> {
    const PANELS: usize = BLOCK / LANES;
    let Walk { tree, ruler, k, collector, query, waiting } = walk;
    push(waiting, (0, 0.0))?;
    while let Some((number, bound)) = waiting.pop() {
        let node = &tree.nodes[number];
        if bound > collector.limit {
            continue;
        }
        if !node.is_cell() && !node.is_flat {
            let mut children = tree.children(number).map(|child| (child, 0.0));
            for (child, bound) in &mut children {
                *bound = ruler.box_to_box(simd, query, tree.extents(*child)).near[0];
            }
            let nearer = usize::from(children[1].1 < children[0].1);
            push(waiting, children[1 - nearer])?;
            push(waiting, children[nearer])?;
            continue;
        }
        let wanted = if node.is_flat { node.len.min(*k) } else { node.len };
        for done in (0..wanted).step_by(BLOCK) {
            let panel = node.panels.start + done / LANES;
            let panels: [_; PANELS] =
                std::array::from_fn(|i| tree.panel((panel + i).min(node.panels.end - 1)));
            let estimates = ruler.between(
                simd,
                #[inline(always)]
                |column| {
                    let mut gaps = [f64x8::splat(simd, query[column][0]); PANELS];
                    for i in 0..PANELS {
                        gaps[i] -= f64x8::load_array_ref(simd, &panels[i][column]);
                    }
                    gaps
                },
            );
            collector.offer(&estimates, first(wanted - done), panel * LANES, measure);
        }
    }
    Ok(())
}
