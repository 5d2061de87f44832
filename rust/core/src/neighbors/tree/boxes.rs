//! A tree's points again, with a box around each subtree, for work on many pairs at once.
//!
//! Nodes are in preorder, so a walk needs no stack: it enters a node by going to the one after it,
//! and passes over it by going to its `next`. The lowest nodes are *cells*. Their points are in
//! *panels* of [`LANES`], column by column, and copies of its last point fill a cell's last panel.

use std::ops::{Range, RangeInclusive};

use super::layout::{Extent, Link, Tree};
use super::split::EMPTY;
use crate::memory::{Buffer, collect, filled, push, with_capacity};
use crate::simd::Real;
use crate::{Context, Result, dispatch};

pub const LANES: usize = 8;

/// The most points in a cell. Measuring that many costs about as much as reaching them.
pub const CELL: usize = 64;

/// The row number of a copy that fills a panel.
pub const PADDING: i32 = -1;

/// Among coordinates that are 0 or of these magnitudes, no square of a gap underflows or overflows.
const MODERATE: RangeInclusive<f64> = 1e-70..=1e140;

/// One column of a panel.
pub type Column = [f64; LANES];

#[derive(Clone, Debug)]
pub struct BoxNode {
    pub panels: Range<usize>,
    /// The number of points, without padding.
    pub len: usize,
    /// The first node after this subtree.
    pub next: usize,
    /// Whether its points coincide, with their rows in rising order.
    pub is_flat: bool,
    /// No point of the left child has more than `cut` in this column.
    column: usize,
    cut: f64,
    /// Where its points start in the tree that this one was made from.
    source: usize,
}

impl BoxNode {
    #[inline(always)]
    pub fn is_cell(&self) -> bool {
        self.len <= CELL
    }

    #[inline(always)]
    pub fn positions(&self) -> Range<usize> {
        self.panels.start * LANES..self.panels.end * LANES
    }
}

pub struct BoxTree {
    pub nodes: Vec<BoxNode>,
    /// The row at each position.
    pub rows: Buffer<i32>,
    pub n_dims: usize,
    /// Whether all coordinates are [`MODERATE`].
    pub is_moderate: bool,
    points: Buffer<f64>,
    extents: Vec<Extent>,
}

/// The points' weights in a tree's order.
pub struct Weights {
    /// 0 for padding.
    pub at_position: Vec<f64>,
    pub of_node: Vec<f64>,
}

impl BoxTree {
    pub fn new<T: Real>(context: &Context, tree: &Tree<T>) -> Result<Self> {
        let (nodes, n_dims) = (preorder(tree)?, tree.n_dims());
        let n_positions = nodes[0].positions().len();
        let mut points = Buffer::zeros_2d(n_positions, n_dims)?;
        let mut rows = Buffer::zeros(n_positions)?;
        let mut extents = filled(EMPTY, nodes.len() * n_dims)?;

        let (mut free_points, mut free_rows) = (&mut points[..], &mut rows[..]);
        let chunk_len = (1024 / n_dims).max(2);
        let chunks = nodes.chunks(chunk_len).zip(extents.chunks_mut(chunk_len * n_dims));
        let shares = chunks.map(|(nodes, extents)| {
            let cells = nodes.iter().filter(|node| node.is_cell());
            let len: usize = cells.map(|cell| cell.positions().len()).sum();
            let points = free_points.split_off_mut(..len * n_dims).expect("each cell has room");
            let rows = free_rows.split_off_mut(..len).expect("each cell has room");
            Share { nodes, extents, points: points.as_chunks_mut().0, rows }
        });
        let moderate = context
            .map(shares, 2 * n_positions * n_dims, |share| Ok(dispatch!(_ => share.fill(tree))))?;

        for number in (0..nodes.len()).rev().filter(|&number| !nodes[number].is_cell()) {
            for column in 0..n_dims {
                let children = [number + 1, nodes[number + 1].next];
                let [left, right] = children.map(|child| extents[child * n_dims + column]);
                extents[number * n_dims + column] = [left[0].min(right[0]), left[1].max(right[1])];
            }
        }
        Ok(Self { nodes, rows, n_dims, is_moderate: !moderate.contains(&false), points, extents })
    }

    pub fn n_rows(&self) -> usize {
        self.nodes[0].len
    }

    #[inline(always)]
    pub fn extents(&self, node: usize) -> &[Extent] {
        &self.extents[node * self.n_dims..][..self.n_dims]
    }

    /// The panels, one after another.
    #[inline(always)]
    pub fn columns(&self) -> &[Column] {
        self.points.as_chunks().0
    }

    #[inline(always)]
    pub fn panel(&self, panel: usize) -> &[Column] {
        &self.columns()[panel * self.n_dims..][..self.n_dims]
    }

    #[inline(always)]
    pub fn point(&self, position: usize) -> impl Iterator<Item = f64> {
        self.panel(position / LANES).iter().map(move |column| column[position % LANES])
    }

    /// The numbers of a node's two children.
    #[inline(always)]
    pub fn children(&self, node: usize) -> [usize; 2] {
        [node + 1, self.nodes[node + 1].next]
    }

    /// The largest subtrees of at most `len` points, which is no less than [`CELL`].
    pub fn subtrees(&self, len: usize) -> Result<Vec<usize>> {
        let (mut found, mut number) = (Vec::new(), 0);
        while let Some(node) = self.nodes.get(number) {
            if node.len <= len {
                push(&mut found, number)?;
            }
            number = if node.len <= len { node.next } else { number + 1 };
        }
        Ok(found)
    }

    /// The cell on a point's side of every cut.
    #[inline(always)]
    pub fn home(&self, coordinate: impl Fn(usize) -> f64) -> &BoxNode {
        let mut number = 0;
        while !self.nodes[number].is_cell() {
            let BoxNode { column, cut, .. } = self.nodes[number];
            number = self.children(number)[usize::from(coordinate(column) > cut)];
        }
        &self.nodes[number]
    }

    pub fn weigh(&self, weight_of_row: impl Fn(usize) -> f64) -> Result<Weights> {
        let weight = |&row: &i32| if row == PADDING { 0.0 } else { weight_of_row(row as usize) };
        let at_position = collect(self.rows.iter().map(weight))?;
        let mut of_node = filled(0.0, self.nodes.len())?;
        for (number, node) in self.nodes.iter().enumerate().rev() {
            of_node[number] = match node.is_cell() {
                true => at_position[node.positions()].iter().sum(),
                false => self.children(number).iter().map(|&child| of_node[child]).sum(),
            };
        }
        Ok(Weights { at_position, of_node })
    }
}

/// The nodes of `tree` down to its cells. A long flat leaf is halved until it fits them.
fn preorder<T: Real>(tree: &Tree<T>) -> Result<Vec<BoxNode>> {
    let mut nodes: Vec<BoxNode> = with_capacity(tree.rows.len() / 20 + 1)?;
    let mut waiting: Vec<(Link, Range<usize>)> = vec![(tree.shape.root, 0..tree.rows.len())];
    let mut n_panels = 0;
    while let Some((link, positions)) = waiting.pop() {
        let (source, len) = (positions.start, positions.len());
        let (mut column, mut cut, first_panel) = (0, f64::INFINITY, n_panels);
        if len <= CELL {
            n_panels += len.div_ceil(LANES);
        } else {
            let (mut children, mut middle) = ([link; 2], source + (len / 2).next_multiple_of(CELL));
            if link.is_node() {
                let node = &tree.shape.nodes[link.first as usize];
                (children, middle) = (node.children, node.middle as usize);
                (column, cut) = (node.column as usize, node.cut());
            }
            push(&mut waiting, (children[1], middle..positions.end))?;
            push(&mut waiting, (children[0], source..middle))?;
        }
        let (panels, next) = (first_panel..n_panels, nodes.len() + 1);
        let is_flat = len > CELL && !link.is_node();
        push(&mut nodes, BoxNode { panels, len, next, is_flat, column, cut, source })?;
    }
    for number in (0..nodes.len()).rev() {
        if !nodes[number].is_cell() {
            let right = &nodes[nodes[number + 1].next];
            (nodes[number].panels.end, nodes[number].next) = (right.panels.end, right.next);
        }
    }
    Ok(nodes)
}

/// Consecutive nodes, and their cells' part of the arrays.
struct Share<'a> {
    nodes: &'a [BoxNode],
    extents: &'a mut [Extent],
    points: &'a mut [Column],
    rows: &'a mut [i32],
}

impl Share<'_> {
    /// Copies and measures the cells. Returns whether their coordinates are [`MODERATE`].
    #[inline(always)]
    fn fill<T: Real>(self, tree: &Tree<T>) -> bool {
        let (n_dims, mut first_panel) = (tree.n_dims(), 0);
        let mut values = [0.0; CELL];
        for (cell, extents) in self.nodes.iter().zip(self.extents.chunks_mut(n_dims)) {
            if !cell.is_cell() || cell.len == 0 {
                continue;
            }
            let rows = &mut self.rows[first_panel * LANES..][..cell.positions().len()];
            rows.fill(PADDING);
            rows[..cell.len]
                .copy_from_slice(bytemuck::cast_slice(&tree.rows[cell.source..][..cell.len]));
            for (column, extent) in extents.iter_mut().enumerate() {
                let mut done = 0;
                while done < cell.len {
                    let (first, count) = (cell.source + done, tree.run_len(cell.source + done));
                    let run = &tree.points[first * n_dims + column * count..][..count];
                    values[done..].iter_mut().zip(run).for_each(|(to, from)| *to = from.as_f64());
                    done += count;
                }
                let last = values[cell.len - 1];
                values[cell.len..rows.len()].fill(last);
                let (mut lows, mut highs) = ([last; LANES], [last; LANES]);
                for (panel, values) in values[..rows.len()].as_chunks().0.iter().enumerate() {
                    self.points[(first_panel + panel) * n_dims + column] = *values;
                    for ((low, high), &value) in lows.iter_mut().zip(&mut highs).zip(values) {
                        *low = if value < *low { value } else { *low };
                        *high = if value > *high { value } else { *high };
                    }
                }
                *extent =
                    [lows.into_iter().fold(last, f64::min), highs.into_iter().fold(last, f64::max)];
            }
            first_panel += cell.panels.len();
        }
        let (least, most) = MODERATE.into_inner();
        self.points.as_flattened().iter().fold(true, |all, value| {
            all & ((*value == 0.0) | (value.abs() >= least) & (value.abs() <= most))
        })
    }
}
