//! The kd-tree: its `layout`, its `build`, and a `search` that goes `depth_first` or by `packet`.

mod build;
mod depth_first;
mod layout;
mod packet;
mod router;
mod search;
mod split;

use std::ops::Range;
use std::sync::Arc;

use self::layout::Tree;
use super::filter::{Filter, Norm};
use super::metric::{Kind, Metric};
use super::search::{Emit, Search};
use crate::data::Matrix;
use crate::{Context, Result, invalid};

/// A tree in the precision of its points.
pub enum KdTree {
    Single(Tree<f32>),
    Double(Tree<f64>),
}

macro_rules! with_tree {
    ($either:expr, $tree:ident => $body:expr) => {
        match $either {
            KdTree::Single($tree) => $body,
            KdTree::Double($tree) => $body,
        }
    };
}

impl KdTree {
    pub fn new(context: &Context, metric: &Metric, data: Matrix) -> Result<Self> {
        match data {
            _ if metric.is_spherical() => Tree::spherical(context, metric, data).map(Self::Double),
            Matrix::DenseF32(rows) => Tree::new(context, metric, rows).map(Self::Single),
            Matrix::DenseF64(rows) => Tree::new(context, metric, rows).map(Self::Double),
            _ => Err(invalid!("a tree needs a dense X")),
        }
    }

    /// The estimates by which to search this tree under `metric`.
    pub fn filter(&self, metric: Arc<Metric>) -> Filter {
        let mut norm = Norm::closest_to(&metric);
        // Squares that all underflow or overflow would prune nothing.
        if let (Self::Double(tree), Kind::Minkowski(_), Norm::Squares) = (self, metric.kind, norm)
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
        with_tree!(self, tree => tree.search(search, queries, emit))
    }
}
