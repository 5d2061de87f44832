//! Counts pairs by their distance: bin `i` has those with `radii[i − 1] < distance ≤ radii[i]`.
//!
//! Each cell of the first tree walks the second. A node whose whole box falls into one bin is counted
//! at once (Gray and Moore, 2000). Between two cells every pair is measured, and the distances are
//! dealt to their bins by halving the range of bins, eight distances at a time.

use std::ops::{Range, RangeInclusive};

use fearless_simd::prelude::*;
use fearless_simd::{f64x8, mask64x8};
use fearless_simd_macros::simd;

use super::join::{Join, Limits};
use crate::memory::{collect, copied, filled, resize, zeros};
use crate::neighbors::distance::Pair;
use crate::neighbors::filter::first;
use crate::neighbors::tree::boxes::{BoxNode, BoxTree, CELL, LANES, Weights};
use crate::{Context, Result, dispatch, ensure};

/// Cells of the first tree that share one set of bins.
const CELLS_PER_TASK: usize = 4;

/// One weight for each row of either tree, where `None` is all ones. A pair weighs their product.
#[derive(Clone, Copy, Default)]
pub struct PairWeights<'a> {
    pub first: Option<&'a [f64]>,
    pub second: Option<&'a [f64]>,
}

impl Join<'_> {
    /// The number of pairs in each bin. `radii` must not fall.
    pub fn counts(&self, context: &Context, radii: &[f64]) -> Result<Vec<i64>> {
        // One task's counts are far below 2⁵³, so they are exact.
        self.tally(context, radii, PairWeights::default(), |total, count| *total += count as i64)
    }

    /// The weight of the pairs in each bin.
    pub fn weighted_counts(
        &self,
        context: &Context,
        radii: &[f64],
        weights: PairWeights,
    ) -> Result<Vec<f64>> {
        self.tally(context, radii, weights, |total, weight| *total += weight)
    }

    fn tally<T: Clone + Default + Send>(
        &self,
        context: &Context,
        radii: &[f64],
        weights: PairWeights,
        add: fn(&mut T, f64),
    ) -> Result<Vec<T>> {
        ensure!(
            radii.is_sorted() && !radii.iter().any(|radius| radius.is_nan()),
            "r must be numbers that never fall"
        );
        let totals = filled(T::default(), radii.len())?;
        let weighed = [weigh(self.first, weights.first)?, weigh(self.second, weights.second)?];
        if self.is_empty() || radii.is_empty() {
            return Ok(totals);
        }
        let limits = self.all_limits(radii)?;
        let counting = Counting {
            context,
            join: self,
            edges: match self.is_exact {
                true => collect(limits.iter().map(|limits| limits.certain))?,
                false => copied(radii)?,
            },
            limits,
            weights: weighed,
            is_weighted: weights.first.or(weights.second).is_some(),
            is_symmetric: self.is_with_itself() && weights.first == weights.second,
        };
        let cells = self.first.subtrees(CELL)?;
        let count = |cells: &[usize]| {
            let mut tally = Tally::new(&counting)?;
            for &cell in cells {
                dispatch!(simd => count_cell(simd, &counting, cell, &mut tally))?;
            }
            Ok(tally.bins)
        };
        let nanos = self.first.n_rows() * self.second.n_rows().min(500);
        context.fold(cells.chunks(CELLS_PER_TASK), nanos, count, totals, |totals, bins| {
            totals.iter_mut().zip(bins).for_each(|(total, weight)| add(total, weight));
        })
    }
}

fn weigh(tree: &BoxTree, weights: Option<&[f64]>) -> Result<Weights> {
    let (n_rows, found) = (tree.n_rows(), weights.map_or(tree.n_rows(), <[f64]>::len));
    ensure!(found == n_rows, "there are {found} weights for a tree of {n_rows} points");
    tree.weigh(|row| weights.map_or(1.0, |weights| weights[row]))
}

struct Counting<'a> {
    context: &'a Context<'a>,
    join: &'a Join<'a>,
    limits: Vec<Limits>,
    /// The radii, in the form in which a [`Tally`] holds distances: reduced if the join is exact.
    edges: Vec<f64>,
    weights: [Weights; 2],
    is_weighted: bool,
    /// Whether each pair of cells is visited once, and counted twice.
    is_symmetric: bool,
}

struct Tally<'a> {
    /// The last is for pairs beyond all radii.
    bins: Vec<f64>,
    /// A stack of lists of distances, each with a vector to spare, and their pairs' weights if any.
    distances: Vec<f64>,
    weights: Vec<f64>,
    pair: Pair<'a>,
}

impl<'a> Tally<'a> {
    fn new(counting: &Counting<'a>) -> Result<Self> {
        let pair = Pair::dense(&counting.join.filter.metric)?;
        Ok(Self {
            bins: zeros(counting.edges.len() + 1)?,
            distances: vec![],
            weights: vec![],
            pair,
        })
    }

    #[inline(always)]
    fn make_room(&mut self, counting: &Counting, len: usize) -> Result<()> {
        if self.distances.len() < len + LANES {
            resize(&mut self.distances, len + LANES, 0.0)?;
            resize(&mut self.weights, if counting.is_weighted { len + LANES } else { 0 }, 0.0)?;
        }
        Ok(())
    }
}

/// Counts the pairs of one cell of the first tree.
#[simd]
fn count_cell<S: Simd>(simd: S, counting: &Counting, cell: usize, tally: &mut Tally) -> Result<()> {
    let (Join { first, second, ruler, .. }, limits) = (counting.join, &counting.limits[..]);
    let mut number = 0;
    while let Some(node) = second.nodes.get(number) {
        if counting.is_symmetric && number < cell {
            number = if node.next <= cell { node.next } else { number + 1 };
            continue;
        }
        let copies = if counting.is_symmetric && number != cell { 2.0 } else { 1.0 };
        let bounds = ruler.box_to_box(simd, first.extents(cell), second.extents(number));
        let lowest = limits.partition_point(|limits| limits.possible < bounds.near[0]);
        if limits.get(lowest).is_none_or(|limits| bounds.far[0] <= limits.certain) {
            let [ours, theirs] = &counting.weights;
            tally.bins[lowest] += copies * ours.of_node[cell] * theirs.of_node[number];
            number = node.next;
            continue;
        }
        // Our box may be much larger than the balls around its points.
        let mut near_panels = 0;
        for (i, panel) in first.nodes[cell].panels.clone().enumerate() {
            let near = ruler.panel_to_box(simd, first.panel(panel), second.extents(number)).near;
            near_panels |=
                u32::from(near.simd_le(limits[limits.len() - 1].possible).any_true()) << i;
            if near_panels != 0 && !node.is_cell() {
                break;
            }
        }
        if near_panels == 0 {
            number = node.next;
            continue;
        }
        if node.is_cell() {
            counting.context.check()?;
            let highest = limits.partition_point(|limits| limits.certain < bounds.far[0]);
            let len = measure_cells(simd, counting, &first.nodes[cell], near_panels, node, tally)?;
            // An exact join has already dropped the pairs beyond all radii.
            let highest = highest.min(limits.len() - usize::from(counting.join.is_exact));
            deal(simd, counting, tally, 0..len, lowest..=highest, copies)?;
        }
        number += 1;
    }
    Ok(())
}

/// Starts the stack with the pairs of two cells that may be within the last radius. Returns their
/// number. `near_panels` has a bit for each of our panels that may have any.
#[simd]
fn measure_cells<S: Simd>(
    simd: S,
    counting: &Counting,
    ours: &BoxNode,
    near_panels: u32,
    theirs: &BoxNode,
    tally: &mut Tally,
) -> Result<usize> {
    tally.make_room(counting, CELL * CELL)?;
    let Join { first: one, second: other, ruler, is_exact, .. } = *counting.join;
    let limits = &counting.limits[..];
    let limit = limits[limits.len() - 1].possible;
    let [our_weights, their_weights] = counting.weights.each_ref().map(|w| &w.at_position[..]);
    let (distances, mut len) = (&mut tally.distances[..], 0);
    for (i, across) in ours.panels.clone().enumerate().filter(|(i, _)| near_panels >> i & 1 == 1) {
        let present = u64::from(first(ours.len - i * LANES));
        let weights = f64x8::from_slice(simd, &our_weights[across * LANES..][..LANES]);
        for (j, panel) in theirs.panels.clone().enumerate() {
            let tile = ruler.tile(simd, one.panel(across), other.panel(panel));
            for (lane, reduced) in tile.into_iter().enumerate() {
                let present = if j * LANES + lane < theirs.len { present } else { 0 };
                let mut bits = reduced.simd_le(limit).to_bitmask() & present;
                let (mask, position) = (mask64x8::from_bitmask(simd, bits), panel * LANES + lane);
                reduced.compress(mask).store_slice(&mut distances[len..][..LANES]);
                if counting.is_weighted {
                    let products = (weights * their_weights[position]).compress(mask);
                    products.store_slice(&mut tally.weights[len..][..LANES]);
                }
                if is_exact {
                    len += bits.count_ones() as usize;
                    continue;
                }
                while bits != 0 {
                    let bin = limits.partition_point(|limits| limits.possible < distances[len]);
                    // Where the estimate settles the bin, the bin's radius stands for the distance.
                    distances[len] = if distances[len] <= limits[bin].certain {
                        counting.edges[bin]
                    } else {
                        let point = one.point(across * LANES + bits.trailing_zeros() as usize);
                        ruler.distance(&mut tally.pair, point, other.point(position))
                    };
                    (len, bits) = (len + 1, bits & (bits - 1));
                }
            }
        }
    }
    Ok(len)
}

/// Adds `copies` of each pair in `list`, the top of the stack, to whichever of `bins` it is in.
#[simd]
fn deal<S: Simd>(
    simd: S,
    counting: &Counting,
    tally: &mut Tally,
    list: Range<usize>,
    bins: RangeInclusive<usize>,
    copies: f64,
) -> Result<()> {
    let ((lowest, mut highest), Range { start, mut end }) = (bins.into_inner(), list);
    while lowest < highest && start < end {
        // The nearer pairs close up in place, and the farther ones go above them on the stack.
        let (middle, above) = (lowest.midpoint(highest), end + LANES);
        tally.make_room(counting, above + end - start)?;
        let (edge, mut ends) = (counting.edges[middle], [start, above]);
        let (distances, weights) = (&mut tally.distances[..], &mut tally.weights[..]);
        for from in (start..end).step_by(LANES) {
            let values = f64x8::from_slice(simd, &distances[from..][..LANES]);
            let (is_near, present) = (values.simd_le(edge), (1 << (end - from).min(LANES)) - 1);
            values.compress(is_near).store_slice(&mut distances[ends[0]..][..LANES]);
            values.compress(!is_near).store_slice(&mut distances[ends[1]..][..LANES]);
            if counting.is_weighted {
                let values = f64x8::from_slice(simd, &weights[from..][..LANES]);
                values.compress(is_near).store_slice(&mut weights[ends[0]..][..LANES]);
                values.compress(!is_near).store_slice(&mut weights[ends[1]..][..LANES]);
            }
            ends[0] += (is_near.to_bitmask() & present).count_ones() as usize;
            ends[1] += (!is_near.to_bitmask() & present).count_ones() as usize;
        }
        deal(simd, counting, tally, above..ends[1], middle + 1..=highest, copies)?;
        (highest, end) = (middle, ends[0]);
    }
    tally.bins[lowest] += copies
        * match counting.is_weighted {
            true => sum(simd, &tally.weights[start..end]),
            false => (end - start) as f64,
        };
    Ok(())
}

#[inline(always)]
fn sum<S: Simd>(simd: S, values: &[f64]) -> f64 {
    let (vectors, rest) = values.as_chunks();
    let mut sums = f64x8::splat(simd, 0.0);
    for vector in vectors {
        sums += f64x8::load_array_ref(simd, vector);
    }
    sums.reduce_sum() + rest.iter().sum::<f64>()
}
