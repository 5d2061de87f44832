//! Splits a set of points that fits the cache, down to its leaves.
//!
//! A cell is cut in the middle of its widest column, which keeps cells square. Where that would be
//! lopsided it is cut near the median, and between distinct values if possible.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{f64x8, mask32x8, u32x8};

use super::layout::{Extent, Link, Node, SMALLEST_LEAF, Shape};
use crate::memory::{copied, filled, reserve, resize};
use crate::neighbors::filter::BLOCK;
use crate::neighbors::metric::Metric;
use crate::simd::Real;
use crate::{Context, Result, dispatch};

pub const EMPTY: Extent = [f64::INFINITY, f64::NEG_INFINITY];

/// Lengthens `values` to at least `len`.
pub fn grow<T: Copy + Default>(values: &mut Vec<T>, len: usize) -> Result<()> {
    resize(values, len.max(values.len()), T::default())
}

/// Writes the extents of the points in `rows`, each of which holds up to `abreast` whole points.
#[inline(always)]
fn measure<'a, T: Real>(
    rows: impl Iterator<Item = &'a [T]>,
    abreast: usize,
    extents: &mut [Extent],
) -> Result<()> {
    let n_dims = extents.len();
    let mut lows = filled(T::infinity(), abreast * n_dims)?;
    let mut highs = filled(T::neg_infinity(), abreast * n_dims)?;
    for values in rows {
        for ((low, high), &value) in lows.iter_mut().zip(&mut highs).zip(values) {
            *low = if value < *low { value } else { *low };
            *high = if value > *high { value } else { *high };
        }
    }
    extents.fill(EMPTY);
    for (lows, highs) in lows.chunks(n_dims).zip(highs.chunks(n_dims)) {
        for (extent, (low, high)) in extents.iter_mut().zip(lows.iter().zip(highs)) {
            *extent = [extent[0].min(low.as_f64()), extent[1].max(high.as_f64())];
        }
    }
    Ok(())
}

/// The number of points on the left of a cut, and the values on either side.
struct Cut {
    left: usize,
    left_end: f64,
    right_start: f64,
}

/// A cell that is still to be split.
struct Pending {
    cell: Range<usize>,
    /// The number of its parent, and which child it is.
    parent: Option<(usize, usize)>,
    depth: usize,
}

/// Scratch space. The vectors have a vector's length to spare.
#[derive(Default)]
pub struct Splitter {
    /// The point at each position.
    pub order: Vec<u32>,
    /// One column of the cell being split.
    values: Vec<f64>,
    sides: [Vec<u32>; 2],
    pairs: Vec<(f64, u32)>,
    /// Whether cuts are kept near the median, at the cost of less square cells.
    is_balanced: bool,
}

impl Splitter {
    /// For the top of a tree, through which every point is routed.
    pub fn balanced() -> Self {
        Self { is_balanced: true, ..Self::default() }
    }

    /// The tree of `points`, which lie one after another.
    pub fn split<T: Real>(
        &mut self,
        context: &Context,
        metric: &Metric,
        points: &[T],
    ) -> Result<Shape> {
        let n_dims = metric.n_dims();
        let len = points.len() / n_dims;
        grow(&mut self.values, len + 8)?;
        for indices in self.sides.iter_mut().chain([&mut self.order]) {
            grow(indices, len + 8)?;
        }
        self.order.iter_mut().zip(0..len as u32).for_each(|(to, i)| *to = i);
        let mut shape = Shape { extents: filled(EMPTY, n_dims)?, ..Shape::default() };
        // Narrow points are read several at a time, to fill the vectors.
        let abreast = if n_dims < 16 { 16 } else { 1 };
        dispatch!(_ => measure(points.chunks(abreast * n_dims), abreast, &mut shape.extents))?;
        // The cells' extents wait on a second stack. They are inherited, so may be too wide.
        let mut waiting = vec![Pending { cell: 0..len, parent: None, depth: 0 }];
        let mut extents = copied(&shape.extents)?;
        while let Some(Pending { cell, parent, depth }) = waiting.pop() {
            if cell.len() * n_dims > 1 << 16 {
                context.check()?;
            }
            let own = extents.len() - n_dims;
            let column = match cell.len() > BLOCK {
                true => self.choose_column(metric, points, cell.clone(), &mut extents[own..])?,
                false => None,
            };
            let link = if let Some(column) = column {
                let Cut { left, left_end, right_start } =
                    self.cut(cell.clone(), extents[own + column])?;
                let (number, middle) = (shape.nodes.len(), cell.start + left);
                let children = [Link::default(); 2];
                reserve(&mut shape.nodes, 1)?;
                reserve(&mut waiting, 2)?;
                reserve(&mut extents, n_dims)?;
                shape.nodes.push(Node {
                    left_end,
                    right_start,
                    children,
                    column: column as u32,
                    middle: middle as u32,
                });
                for (side, cell) in [(1, middle..cell.end), (0, cell.start..middle)] {
                    waiting.push(Pending { cell, parent: Some((number, side)), depth: depth + 1 });
                }
                extents.extend_from_within(own..);
                extents[own + column][0] = right_start;
                extents[own + n_dims + column][1] = left_end;
                Link::node(number)
            } else {
                if cell.len() > BLOCK {
                    self.order[cell.clone()].sort_unstable();
                }
                extents.truncate(own);
                shape.depth = shape.depth.max(depth);
                Link { first: cell.start as u32, count: cell.len() as u32 }
            };
            match parent {
                Some((number, side)) => shape.nodes[number].children[side] = link,
                None => shape.root = link,
            }
        }
        Ok(shape)
    }

    /// A wide column, with its values gathered and its extent exact; `None` if the points coincide.
    fn choose_column<T: Real>(
        &mut self,
        metric: &Metric,
        points: &[T],
        cell: Range<usize>,
        extents: &mut [Extent],
    ) -> Result<Option<usize>> {
        let mut misses = 0;
        loop {
            let (mut widest, mut most) = (None, -1.0);
            for (column, [low, high]) in extents.iter().enumerate() {
                let (factor, width) = (metric.factor(column), high - low);
                let width = if factor > 0.0 && width > 0.0 { factor * width } else { -1.0 };
                (widest, most) = if width > most { (Some(column), width) } else { (widest, most) };
            }
            let Some(column) = widest else { return Ok(None) };
            let [low, high] = self.gather(&points[column..], extents.len(), cell.clone());
            let [claimed_low, claimed_high] = std::mem::replace(&mut extents[column], [low, high]);
            if high > low && high - low >= 0.6 * (claimed_high - claimed_low) {
                return Ok(Some(column));
            }
            misses += 1;
            if misses == 3 {
                let n_dims = extents.len();
                let point = |&point: &u32| &points[point as usize * n_dims..][..n_dims];
                measure(self.order[cell.clone()].iter().map(point), 1, extents)?;
            }
        }
    }

    /// Fills `values` from a column, and returns their extent.
    fn gather<T: Real>(&mut self, column: &[T], stride: usize, cell: Range<usize>) -> Extent {
        let len = cell.len();
        for (value, &point) in self.values.iter_mut().zip(&self.order[cell]) {
            *value = column[point as usize * stride].as_f64();
        }
        let padding = self.values[0];
        self.values[len..len + 8].fill(padding);
        let vectors = self.values[..len + 7].as_chunks().0;
        dispatch!(simd => {
            let (mut lows, mut highs) = (f64x8::splat(simd, padding), f64x8::splat(simd, padding));
            for values in vectors {
                let values = f64::load_f64x8(simd, values);
                (lows, highs) = (lows.min(values), highs.max(values));
            }
            [lows.reduce_min(), highs.reduce_max()]
        })
    }

    /// Reorders a cell whose column has been gathered.
    fn cut(&mut self, cell: Range<usize>, [low, high]: Extent) -> Result<Cut> {
        let len = cell.len();
        let fewest = SMALLEST_LEAF.max(len / if self.is_balanced { 5 } else { 32 });
        let is_lopsided = |cut: &Cut| cut.left.min(len - cut.left) < fewest;
        let mut cut = self.partition(cell.clone(), 0.5 * low + 0.5 * high);
        if is_lopsided(&cut) {
            let mut sample: [f64; 7] =
                std::array::from_fn(|i| self.values[(i * len + len / 2) / 7]);
            sample.sort_unstable_by(f64::total_cmp);
            cut = self.partition(cell.clone(), sample[3]);
        }
        if is_lopsided(&cut) {
            return self.cut_at_median(cell);
        }
        let (left, right) = self.order[cell].split_at_mut(cut.left);
        left.copy_from_slice(&self.sides[0][..cut.left]);
        right.copy_from_slice(&self.sides[1][..len - cut.left]);
        Ok(cut)
    }

    /// Deals the cell's points to `sides`: to the left if their value is at most `pivot`.
    fn partition(&mut self, cell: Range<usize>, pivot: f64) -> Cut {
        let len = cell.len();
        let values = self.values[..len + 7].as_chunks().0;
        let points = self.order[cell.start..cell.end + 7].as_chunks().0;
        let [lefts, rights] = self.sides.each_mut().map(|side| &mut side[..]);
        dispatch!(simd => {
            let [above, below] = [f64x8::splat(simd, EMPTY[0]), f64x8::splat(simd, EMPTY[1])];
            let (mut left_ends, mut right_starts, mut left) = (below, above, 0);
            for (i, (values, points)) in values.iter().zip(points).enumerate() {
                let values = f64::load_f64x8(simd, values);
                let is_left = values.simd_le(pivot);
                left_ends = left_ends.max(is_left.select(values, below));
                right_starts = right_starts.min(is_left.select(above, values));
                let bits = is_left.to_bitmask() & ((1 << (len - 8 * i).min(8)) - 1);
                let mask = mask32x8::from_bitmask(simd, bits);
                let points = u32x8::load_array_ref(simd, points);
                points.compress(mask).store_slice(&mut lefts[left..][..8]);
                points.compress(!mask).store_slice(&mut rights[8 * i - left..][..8]);
                left += bits.count_ones() as usize;
            }
            Cut { left, left_end: left_ends.reduce_max(), right_start: right_starts.reduce_min() }
        })
    }

    fn cut_at_median(&mut self, cell: Range<usize>) -> Result<Cut> {
        let (len, order) = (cell.len(), &mut self.order[cell]);
        let by_value = |a: &(f64, u32), b: &(f64, u32)| a.0.total_cmp(&b.0);
        self.pairs.clear();
        reserve(&mut self.pairs, len)?;
        self.pairs.extend(self.values.iter().copied().zip(order.iter().copied()));
        let median = self.pairs.select_nth_unstable_by(len / 2, by_value).1.0;
        let below = self.values[..len].iter().filter(|&&value| value < median).count();
        let above = self.values[..len].iter().filter(|&&value| value > median).count();
        let left = if below >= above { below } else { len - above };
        let left = left.clamp(SMALLEST_LEAF, len - SMALLEST_LEAF);
        if left != len / 2 {
            self.pairs.select_nth_unstable_by(left, by_value);
        }
        order.iter_mut().zip(&self.pairs).for_each(|(to, pair)| *to = pair.1);
        let left_end =
            self.pairs[..left].iter().fold(f64::NEG_INFINITY, |end, pair| end.max(pair.0));
        Ok(Cut { left, left_end, right_start: self.pairs[left].0 })
    }
}
