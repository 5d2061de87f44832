//! The kd-tree: its `layout`, its `build`, and a `search` that goes `depth_first` or by `packet`.
//!
//! `boxes` lays it out again for work on many pairs, which a `ruler` measures; and for searches in a
//! `periodic` box.

pub mod boxes;
mod build;
mod depth_first;
pub mod layout;
mod packet;
pub mod periodic;
mod router;
pub mod ruler;
mod search;
mod split;

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use self::boxes::BoxTree;
use self::layout::Tree;
use super::filter::{Filter, Norm};
use super::metric::{Kind, Metric};
use super::search::{Emit, Search};
use crate::data::Matrix;
use crate::memory::copied;
use crate::{Context, Result, invalid};

pub struct KdTree {
    tree: Arc<Precision>,
    /// Made on first use.
    boxes: OnceLock<BoxTree>,
    /// Each column's period, or 0 if it is open. Empty if all are.
    periods: Vec<f64>,
}

/// A tree in the precision of its points.
enum Precision {
    Single(Tree<f32>),
    Double(Tree<f64>),
}

macro_rules! with_tree {
    ($either:expr, $tree:ident => $body:expr) => {
        match &*$either.tree {
            Precision::Single($tree) => $body,
            Precision::Double($tree) => $body,
        }
    };
}

impl KdTree {
    pub fn new(context: &Context, metric: &Metric, data: Matrix) -> Result<Self> {
        let tree = match data {
            _ if metric.is_spherical() => {
                Tree::spherical(context, metric, data).map(Precision::Double)
            }
            Matrix::DenseF32(rows) => Tree::new(context, metric, rows).map(Precision::Single),
            Matrix::DenseF64(rows) => Tree::new(context, metric, rows).map(Precision::Double),
            _ => Err(invalid!("a tree needs a dense X")),
        };
        Ok(Self { tree: tree?.into(), boxes: OnceLock::new(), periods: Vec::new() })
    }

    /// The same points in a periodic box. It serves only unweighted Minkowski distances.
    pub fn with_periods(&self, periods: &[f64]) -> Result<Self> {
        with_tree!(self, tree => periodic::check_box("data", periods, &tree.shape.extents))?;
        let periods = if periods.iter().any(|&period| period > 0.0) { periods } else { &[] };
        Ok(Self { tree: self.tree.clone(), boxes: OnceLock::new(), periods: copied(periods)? })
    }

    pub fn periods(&self) -> &[f64] {
        &self.periods
    }

    /// Fails unless the points of `other` lie in this tree's periodic box, if it has one.
    pub fn check_holds(&self, other: &BoxTree) -> Result<()> {
        match self.periods() {
            [] => Ok(()),
            periods => periodic::check_box("other", periods, other.extents(0)),
        }
    }

    pub fn boxes(&self, context: &Context) -> Result<&BoxTree> {
        if let Some(boxes) = self.boxes.get() {
            return Ok(boxes);
        }
        // Made outside the lock, so that no thread waits where Ctrl-C cannot reach it.
        let boxes = with_tree!(self, tree => BoxTree::new(context, tree))?;
        Ok(self.boxes.get_or_init(|| boxes))
    }

    /// The estimates by which to search this tree under `metric`.
    pub fn filter(&self, metric: Arc<Metric>) -> Filter {
        let mut norm = Norm::closest_to(&metric);
        // Squares that all underflow or overflow would prune nothing.
        if let (Precision::Double(tree), Kind::Minkowski(_), Norm::Squares) =
            (&*self.tree, metric.kind, norm)
            && !(1e-140..=1e150).contains(&tree.width())
        {
            norm = Norm::Largest;
        }
        Filter::new(metric, norm)
    }

    pub fn n_rows(&self) -> usize {
        with_tree!(self, tree => tree.rows.len())
    }

    pub fn n_leaves(&self) -> usize {
        with_tree!(self, tree => tree.shape.nodes.len() + 1)
    }

    pub fn n_bytes(&self) -> usize {
        with_tree!(self, tree => tree.n_bytes())
    }

    /// Writes the points in their original order.
    pub fn copy_points(&self, out: &mut [f64]) {
        with_tree!(self, tree => tree.copy_points(out))
    }

    /// Returns the number of leaves that single queries visited.
    pub fn search(&self, search: &Search, queries: Range<usize>, emit: Emit) -> Result<usize> {
        if self.periods.is_empty() {
            return self.search_open(search, queries, emit);
        }
        let (boxes, len) = (self.boxes(search.context)?, queries.len());
        periodic::search(boxes, &self.periods, search, queries, emit, |wrapped, emit| {
            self.search_open(wrapped, 0..len, emit)
        })
    }

    fn search_open(&self, search: &Search, queries: Range<usize>, emit: Emit) -> Result<usize> {
        with_tree!(self, tree => tree.search(search, queries, emit))
    }
}
