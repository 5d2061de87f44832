//! A kd-tree that holds its own copy of the points, leaf by leaf, each leaf column by column:
//!
//! ```text
//! points:  | x₀ x₁ x₂  y₀ y₁ y₂ | x₃ x₄ x₅ x₆  y₃ y₄ y₅ y₆ | …
//! rows:    | r₀ r₁ r₂           | r₃ r₄ r₅ r₆              | …
//! ```
//!
//! A leaf has [`SMALLEST_LEAF`] to [`BLOCK`] points, so nodes and row numbers take under 10 bytes a
//! point. A longer leaf is *flat*: its points coincide, and its rows are in rising order. A tree of
//! no points is one empty leaf.

use crate::memory::Buffer;
use crate::neighbors::filter::BLOCK;
use crate::simd::Real;

pub const SMALLEST_LEAF: usize = 8;

/// The leaf of `count` points from position `first`, or else node number `first`.
#[derive(Clone, Copy, Debug, Default)]
#[repr(align(8))]
pub struct Link {
    pub first: u32,
    pub count: u32,
}

impl Link {
    pub fn node(number: usize) -> Self {
        Self { first: number as u32, count: u32::MAX }
    }

    #[inline(always)]
    pub fn is_node(self) -> bool {
        self.count == u32::MAX
    }

    #[inline(always)]
    pub fn positions(self) -> std::ops::Range<usize> {
        self.first as usize..self.first as usize + self.count as usize
    }
}

/// Splits its points on `column`: `left_end` and `right_start` are the values on either side of
/// the cut. Children have higher numbers than their parent.
#[derive(Clone, Copy, Debug)]
pub struct Node {
    pub left_end: f64,
    pub right_start: f64,
    pub children: [Link; 2],
    pub column: u32,
    /// The position of the right child's first point.
    pub middle: u32,
}

impl Node {
    /// A value that no point on the left exceeds, and that distinct points on the right do.
    pub fn cut(&self) -> f64 {
        let halfway = 0.5 * self.left_end + 0.5 * self.right_start;
        if halfway >= self.left_end && halfway < self.right_start { halfway } else { self.left_end }
    }
}

/// The least and the greatest value of a column.
pub type Extent = [f64; 2];

/// A tree without its points.
#[derive(Debug, Default)]
pub struct Shape {
    pub nodes: Vec<Node>,
    pub root: Link,
    /// The most nodes above a leaf.
    pub depth: usize,
    pub extents: Vec<Extent>,
}

impl Shape {
    pub fn leaves(&self) -> impl Iterator<Item = Link> {
        let links = self.nodes.iter().flat_map(|node| node.children).chain([self.root]);
        links.filter(|link| !link.is_node())
    }
}

pub struct Tree<T> {
    pub shape: Shape,
    /// Padded so that a whole block can be read from any position.
    pub points: Buffer<T>,
    pub rows: Buffer<u32>,
    /// One bit for each position that starts one of a leaf's [`runs`], and one for the end.
    pub run_starts: Vec<u64>,
    /// Whether the rows of each flat leaf are equal as well as their embeddings.
    pub flat_rows_tie: bool,
}

impl<T: Real> Tree<T> {
    pub fn n_dims(&self) -> usize {
        self.shape.extents.len()
    }

    pub fn n_bytes(&self) -> usize {
        size_of_val(&*self.points)
            + size_of_val(&*self.rows)
            + size_of_val(&*self.shape.nodes)
            + size_of_val(&*self.run_starts)
    }

    /// The longest side of the box around the points.
    pub fn width(&self) -> f64 {
        self.shape.extents.iter().map(|[low, high]| high - low).fold(0.0, f64::max)
    }

    #[inline(always)]
    pub fn run_len(&self, first: usize) -> usize {
        let word = |i: usize| u128::from(*self.run_starts.get(i).unwrap_or(&0));
        let later_starts = (word(first / 64) | word(first / 64 + 1) << 64) >> (first % 64 + 1);
        later_starts.trailing_zeros() as usize + 1
    }

    /// Starts with the coordinates of the point at `position`.
    pub fn point(&self, position: usize) -> impl Iterator<Item = T> {
        let starts_run = |&p: &usize| self.run_starts[p / 64] >> (p % 64) & 1 == 1;
        let first = (0..=position).rev().find(starts_run).unwrap_or(0);
        let count = self.run_len(first);
        self.points[first * self.n_dims() + position - first..].iter().step_by(count).copied()
    }

    /// Writes the points in their original order.
    pub fn copy_points(&self, out: &mut [f64]) {
        let n_dims = self.n_dims();
        for run in self.shape.leaves().flat_map(runs) {
            let columns = self.points[run.start * n_dims..run.end * n_dims].chunks(run.len());
            for (column, values) in columns.enumerate() {
                for (&row, value) in self.rows[run.clone()].iter().zip(values) {
                    out[row as usize * n_dims + column] = value.as_f64();
                }
            }
        }
    }
}

/// The parts of a leaf that are each stored column by column. Only a flat leaf has several.
pub fn runs(leaf: Link) -> impl Iterator<Item = std::ops::Range<usize>> {
    let positions = leaf.positions();
    positions.clone().step_by(BLOCK).map(move |start| start..positions.end.min(start + BLOCK))
}
