//! A set of rows prepared for searching, by whichever path suits them.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::collect::Neighbor;
use super::copies::Copies;
use super::filter::{Filter, Norm};
use super::fingerprints::{Fingerprints, changed_error};
use super::metric::{Kind, Metric};
use super::screen::{Plan, Screen};
use super::search::{Emit, Search};
use super::sparse::InvertedIndex;
use super::tree::Tree;
use super::{choose, precomputed, scan};
use crate::data::Matrix;
use crate::memory::reserve;
use crate::{Context, Result, ensure, invalid};

/// Row numbers are 32-bit.
const MOST_ROWS: usize = i32::MAX as usize;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Algorithm {
    /// Whichever should answer queries sooner.
    Auto,
    Tree,
    Brute,
}

pub(super) enum Path {
    TreeF32(Tree<f32>),
    TreeF64(Tree<f64>),
    Screen(Box<Screen>, Copies),
    Scan(Copies),
    Sparse(InvertedIndex, Copies),
    Precomputed,
}

pub struct Index {
    pub(super) filter: Filter,
    pub(super) path: Arc<Path>,
    pub(super) n_rows: usize,
    pub(super) fingerprints: Fingerprints,
    pub(super) successor: Option<Box<choose::Successor>>,
}

impl Index {
    /// An index for searches of about `k` neighbours. Sparse rows are always searched by brute
    /// force, and their columns must rise within each row. If dense rows `may_change`, searches that
    /// read them notice when they have.
    pub fn new(
        context: &Context,
        (data, may_change): (Matrix, bool),
        metric: Metric,
        (algorithm, k): (Algorithm, usize),
    ) -> Result<Self> {
        let (n_rows, n_cols) = (data.n_rows(), data.n_cols());
        ensure!(n_rows <= MOST_ROWS, "X has {n_rows} rows, but the limit is {MOST_ROWS}");
        ensure!(n_cols == metric.n_cols, "X has {n_cols} columns, not {}", metric.n_cols);
        let algorithm = match algorithm {
            _ if data.is_sparse() || metric.is_ratio() => Algorithm::Brute,
            _ if metric.kind == Kind::Precomputed => Algorithm::Brute,
            Algorithm::Auto if metric.n_dims() <= choose::ALWAYS_TREE_DIMS => Algorithm::Tree,
            _ => algorithm,
        };
        ensure!(
            n_cols > 0 && (n_rows > 0 || algorithm == Algorithm::Tree),
            "X is empty: it has {n_rows} rows and {n_cols} columns"
        );
        let is_copied = algorithm == Algorithm::Tree && !metric.is_spherical();
        let fingerprints = if may_change && !is_copied && !data.is_sparse() {
            Fingerprints::new(context, data)?
        } else {
            data.check_finite(context, "X").map(|()| Fingerprints::default())?
        };
        let index = Self::build(context, data, metric, algorithm, k.max(1))?;
        Ok(if index.holds_rows() { index } else { Self { fingerprints, ..index } })
    }

    fn build(
        context: &Context,
        data: Matrix,
        metric: Metric,
        algorithm: Algorithm,
        k: usize,
    ) -> Result<Self> {
        let (n_rows, n_cols) = (data.n_rows(), data.n_cols());
        if metric.kind == Kind::Precomputed {
            // Queries list their distances to as many rows as `data` has columns.
            return Ok(Self::on(Path::Precomputed, Filter::new(metric, Norm::Sum), n_cols));
        }
        if data.is_sparse() {
            ensure!(metric.kind != Kind::Haversine, "the haversine distance needs a dense X");
            ensure!(!metric.is_ratio(), "the Canberra and Bray-Curtis distances need a dense X");
            let norm = Norm::for_brute_force(&metric);
            let filter = Filter::new(metric, norm);
            let index = InvertedIndex::new(context, &filter, data)?;
            let path = Path::Sparse(index, Copies::new(context, data)?);
            return Ok(Self::on(path, filter, n_rows));
        }
        if algorithm == Algorithm::Tree {
            return Self::tree(context, data, metric);
        }
        let plan = Plan::new(context, &metric, data, k)?;
        if algorithm == Algorithm::Auto
            && let Some(tree) = choose::tree_if_faster(context, data, &metric, k, plan.as_ref())?
        {
            return Ok(tree);
        }
        Self::brute(context, data, metric, plan)
    }

    fn on(path: impl Into<Arc<Path>>, filter: Filter, n_rows: usize) -> Self {
        let fingerprints = Fingerprints::default();
        Self { filter, path: path.into(), n_rows, fingerprints, successor: None }
    }

    pub(super) fn brute(
        context: &Context,
        data: Matrix,
        metric: Metric,
        plan: Option<Plan>,
    ) -> Result<Self> {
        let (copies, norm) = (Copies::new(context, data)?, Norm::for_brute_force(&metric));
        let path = match plan {
            Some(plan) => Path::Screen(Screen::new(context, plan, data, &copies)?.into(), copies),
            None => Path::Scan(copies),
        };
        Ok(Self::on(path, Filter::new(metric, norm), data.n_rows()))
    }

    pub(super) fn tree(context: &Context, data: Matrix, metric: Metric) -> Result<Self> {
        let path = match data {
            _ if metric.is_spherical() => Path::TreeF64(Tree::spherical(context, &metric, data)?),
            Matrix::DenseF32(rows) => Path::TreeF32(Tree::new(context, &metric, rows)?),
            Matrix::DenseF64(rows) => Path::TreeF64(Tree::new(context, &metric, rows)?),
            _ => return Err(invalid!("a tree needs a dense X")),
        };
        Ok(Self::on_tree(path.into(), metric, data.n_rows()))
    }

    fn on_tree(path: Arc<Path>, metric: Metric, n_rows: usize) -> Self {
        let mut norm = Norm::closest_to(&metric);
        // Squares that all underflow or overflow would prune nothing.
        if let (Path::TreeF64(tree), Kind::Minkowski(_), Norm::Squares) =
            (&*path, metric.kind, norm)
            && !(1e-140..=1e150).contains(&tree.width())
        {
            norm = Norm::Largest;
        }
        Self::on(path, Filter::new(metric, norm), n_rows)
    }

    /// The same tree under another Minkowski distance.
    pub fn with_p(&self, p: f64) -> Result<Self> {
        let Metric { kind, factors, n_cols, .. } = &self.filter.metric;
        ensure!(
            self.holds_rows() && matches!(kind, Kind::Minkowski(_)) && factors.is_empty(),
            "only a tree under an unweighted Minkowski distance can change its p"
        );
        let metric = Metric::new(Kind::Minkowski(p), None, *n_cols)?;
        Ok(Self::on_tree(self.path.clone(), metric, self.n_rows))
    }

    pub fn n_rows(&self) -> usize {
        self.n_rows
    }

    pub fn n_cols(&self) -> usize {
        self.filter.metric.n_cols
    }

    pub fn is_tree(&self) -> bool {
        self.tree_bytes().is_some()
    }

    pub fn tree_bytes(&self) -> Option<usize> {
        match &*self.path {
            Path::TreeF32(tree) => Some(tree.n_bytes()),
            Path::TreeF64(tree) => Some(tree.n_bytes()),
            _ => None,
        }
    }

    /// Whether searches read the indexed rows, which the caller must then keep.
    pub fn needs_data(&self) -> bool {
        match &*self.path {
            Path::TreeF32(_) | Path::TreeF64(_) => {
                self.filter.metric.is_spherical() || self.successor.is_some()
            }
            Path::Screen(..) | Path::Scan(_) => true,
            Path::Sparse(..) | Path::Precomputed => false,
        }
    }

    /// Whether the index has its own copy of the rows, and no use for the caller's.
    pub fn holds_rows(&self) -> bool {
        self.is_tree() && !self.needs_data()
    }

    pub(super) fn check_shape(&self, data: Matrix) -> Result<()> {
        let fits = (data.n_rows(), data.n_cols()) == (self.n_rows, self.n_cols());
        if fits { Ok(()) } else { Err(changed_error()) }
    }

    /// Fails unless `data` is still what was indexed.
    pub fn check_unchanged(&self, context: &Context, data: Matrix) -> Result<()> {
        self.check_shape(data)?;
        self.fingerprints.check_all(context, data)
    }

    /// Writes out the rows of an index that [holds them](Self::holds_rows).
    pub fn copy_rows(&self, out: &mut [f64]) -> Result<()> {
        let fits = self.holds_rows() && out.len() == self.n_rows * self.n_cols();
        match &*self.path {
            Path::TreeF32(tree) if fits => tree.copy_points(out),
            Path::TreeF64(tree) if fits => tree.copy_points(out),
            _ => return Err(invalid!("this index holds no copy of its rows")),
        }
        Ok(())
    }

    /// How many queries to search together, and roughly the nanoseconds for all of them. Results
    /// do not depend on the former, so it may follow the number of threads.
    pub(super) fn batching(&self, n_queries: usize, threads: usize) -> (usize, usize) {
        let n_dims = self.filter.metric.n_dims();
        let (most, cycles) = match &*self.path {
            Path::TreeF32(_) | Path::TreeF64(_) => {
                let leaves = (1 << n_dims.min(12)).min(self.n_rows / 16 + 1);
                ((1 << 20) / n_dims.max(4), leaves as f64 * choose::leaf_cycles(n_dims))
            }
            Path::Screen(screen, _) => (screen.batch_len(), screen.cycles),
            Path::Scan(_) => (scan::QUERY_BLOCK, scan::cycles(self.n_rows, &self.filter.metric)),
            Path::Sparse(index, _) => (64, index.cycles()),
            Path::Precomputed => ((1 << 20) / self.n_rows, self.n_rows as f64),
        };
        // In a narrow tree, denser batches are worth more than a finer balance between threads.
        let is_dense = self.is_tree() && n_dims <= choose::ALWAYS_TREE_DIMS;
        let share =
            n_queries.div_ceil(if threads == 1 || is_dense { threads } else { 2 * threads });
        // Whole tiles.
        (
            share.next_multiple_of(6).min(most).max(1),
            (n_queries as f64 * (cycles / 3.0 + 50.0)) as usize,
        )
    }

    pub(super) fn search(&self, search: &Search, queries: Range<usize>, emit: Emit) -> Result<()> {
        let copies = match &*self.path {
            Path::Screen(_, copies) | Path::Scan(copies) | Path::Sparse(_, copies) => Some(copies),
            _ => None,
        };
        let copies = copies.filter(|copies| !copies.is_empty());
        if copies.is_none() && self.filter.metric.kind != Kind::Cosine {
            self.search_path(search, queries, emit)?;
        } else {
            let count_only = search.count_only && copies.is_none();
            let (inner, mut all) = (Search { count_only, ..*search }, Vec::new());
            self.search_path(&inner, queries, &mut |query, found, counted| {
                let all = if search.has_no_direction(query) {
                    let len = if search.radius_asked(query) < 1.0 { 0 } else { self.n_rows };
                    let rows = 0..len.min(search.k) as u32;
                    all.clear();
                    reserve(&mut all, rows.len())?;
                    all.extend(rows.map(|index| Neighbor { distance: 1.0, index }));
                    &mut all[..]
                } else if let Some(copies) = copies {
                    copies.restore(found, search.k, &mut all)?
                } else {
                    return emit(query, found, counted);
                };
                let counted = if search.count_only { all.len() } else { 0 };
                emit(query, &mut all[counted..], counted)
            })?;
        }
        if search.data_changed.load(Ordering::Relaxed) { Err(changed_error()) } else { Ok(()) }
    }

    fn search_path(&self, search: &Search, queries: Range<usize>, emit: Emit) -> Result<()> {
        match &*self.path {
            Path::TreeF32(tree) => tree.search(search, queries, emit).map(drop),
            Path::TreeF64(tree) => tree.search(search, queries, emit).map(drop),
            Path::Screen(screen, _) => screen.search(search, queries, emit),
            Path::Scan(copies) => scan::search(search, copies, queries, emit),
            Path::Sparse(index, copies) => index.search(search, copies, queries, emit),
            Path::Precomputed => precomputed::search(search, queries, emit),
        }
    }
}
