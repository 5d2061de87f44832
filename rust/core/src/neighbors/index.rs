//! A set of rows prepared for searching, by whichever path suits them.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::collect::{ALL, Neighbor};
use super::duplicates::Duplicates;
use super::filter::{Filter, Norm};
use super::fingerprints::{Fingerprints, changed_error};
use super::metric::{Kind, Metric};
use super::request::{Request, Wanted};
use super::screen::{Coding, Plan, Screen};
use super::search::{Emit, Search};
use super::sparse::{self, InvertedIndex};
use super::tree::KdTree;
use super::{choose, missing, precomputed, scan};
use crate::data::Matrix;
use crate::memory::reserve;
use crate::{Context, Result, ensure, invalid};

/// Row numbers are 32-bit.
const MOST_ROWS: usize = i32::MAX as usize;

/// A tree's box takes memory for each column, which no points would otherwise bound.
const MOST_COLUMNS_WITHOUT_ROWS: usize = 1 << 20;

/// How to search dense rows. Sparse rows and ratios are always searched by brute force.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Algorithm {
    /// Whichever should answer queries sooner.
    Auto,
    Tree,
    /// The screen or the scan, whichever should be faster.
    Brute,
    /// The screen in this coding, or the scan if the coding cannot serve.
    Screen(Coding),
}

#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub algorithm: Algorithm,
    /// About how many neighbours will be asked for.
    pub k: usize,
    /// Whether dense rows may change. Searches that read them then notice when they have.
    pub may_change: bool,
}

/// The path that an index has taken.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Route {
    Tree,
    Screen { coding: Coding, has_cells: bool },
    Scan,
    InvertedIndex,
    Precomputed,
}

enum Path {
    Tree(Arc<KdTree>),
    Screen(Box<Screen>),
    Scan,
    Sparse(InvertedIndex),
    Precomputed,
}

pub struct Index {
    filter: Filter,
    path: Path,
    n_rows: usize,
    duplicates: Duplicates,
    fingerprints: Fingerprints,
}

/// How to share some queries among threads.
pub(super) struct Batching {
    pub chunk_len: usize,
    /// Roughly, the time for all of them on one thread.
    pub nanos: usize,
}

impl Index {
    /// The columns of sparse rows must rise. Only a tree may have no rows.
    pub fn new(context: &Context, data: Matrix, metric: Metric, options: Options) -> Result<Self> {
        let (n_rows, n_cols) = (data.n_rows(), data.n_cols());
        ensure!(n_rows <= MOST_ROWS, "X has {n_rows} rows, but the limit is {MOST_ROWS}");
        ensure!(n_cols == metric.n_cols, "X has {n_cols} columns, not {}", metric.n_cols);
        let algorithm = match options.algorithm {
            _ if data.is_sparse() || metric.is_ratio() => Algorithm::Brute,
            _ if metric.kind == Kind::Precomputed => Algorithm::Brute,
            Algorithm::Auto if metric.n_dims() <= choose::ALWAYS_TREE_DIMS => Algorithm::Tree,
            algorithm => algorithm,
        };
        ensure!(
            n_cols > 0 && (n_rows > 0 || algorithm == Algorithm::Tree),
            "X is empty: it has {n_rows} rows and {n_cols} columns"
        );
        ensure!(
            n_rows > 0 || n_cols <= MOST_COLUMNS_WITHOUT_ROWS,
            "a tree of no points can have {MOST_COLUMNS_WITHOUT_ROWS} columns, but X has {n_cols}"
        );
        let is_copied = algorithm == Algorithm::Tree && !metric.is_spherical();
        let fingerprints = if metric.kind == Kind::NanEuclidean {
            missing::check_cells(data, "X").map(|()| Fingerprints::default())?
        } else if options.may_change && !is_copied && !data.is_sparse() {
            Fingerprints::new(context, data)?
        } else {
            data.check_finite(context, "X").map(|()| Fingerprints::default())?
        };
        let index = Self::build(context, data, metric.into(), algorithm, options.k.max(1))?;
        Ok(if index.holds_rows() { index } else { Self { fingerprints, ..index } })
    }

    fn build(
        context: &Context,
        data: Matrix,
        metric: Arc<Metric>,
        algorithm: Algorithm,
        k: usize,
    ) -> Result<Self> {
        if metric.kind == Kind::Precomputed {
            // Queries list their distances to as many rows as `data` has columns.
            return Ok(Self::on(Path::Precomputed, Filter::new(metric, Norm::Sum), data.n_cols()));
        }
        if algorithm == Algorithm::Tree {
            return Ok(Self::on_tree(KdTree::new(context, &metric, data)?.into(), metric));
        }
        let plan = match algorithm {
            _ if data.is_sparse() => None,
            Algorithm::Screen(coding) => Plan::in_coding(context, &metric, data, k, coding)?,
            _ => Plan::fastest(context, &metric, data, k)?,
        };
        if algorithm == Algorithm::Auto
            && let Some(tree) = choose::tree_if_faster(context, data, &metric, k, plan.as_ref())?
        {
            return Ok(Self::on_tree(tree.into(), metric));
        }
        let filter = Filter::new(metric.clone(), Norm::for_brute_force(&metric));
        let duplicates = Duplicates::new(context, data)?;
        let path = match plan {
            Some(plan) => Path::Screen(Screen::new(context, plan, data, &duplicates)?.into()),
            None if data.is_sparse() => Path::Sparse(InvertedIndex::new(context, &filter, data)?),
            None => Path::Scan,
        };
        Ok(Self { duplicates, ..Self::on(path, filter, data.n_rows()) })
    }

    fn on(path: Path, filter: Filter, n_rows: usize) -> Self {
        let (duplicates, fingerprints) = Default::default();
        Self { filter, path, n_rows, duplicates, fingerprints }
    }

    pub(super) fn on_tree(tree: Arc<KdTree>, metric: Arc<Metric>) -> Self {
        let (filter, n_rows) = (tree.filter(metric), tree.n_rows());
        Self::on(Path::Tree(tree), filter, n_rows)
    }

    /// The same tree under another Minkowski distance.
    pub fn with_p(&self, p: f64) -> Result<Self> {
        let Metric { kind, factors, n_cols, .. } = &*self.filter.metric;
        let (Path::Tree(tree), Kind::Minkowski(_), []) = (&self.path, kind, &factors[..]) else {
            return Err(invalid!(
                "only a tree under an unweighted Minkowski distance can change p"
            ));
        };
        Ok(Self::on_tree(tree.clone(), Metric::new(Kind::Minkowski(p), None, *n_cols)?.into()))
    }

    pub fn n_rows(&self) -> usize {
        self.n_rows
    }

    pub fn n_cols(&self) -> usize {
        self.filter.metric.n_cols
    }

    pub fn route(&self) -> Route {
        match &self.path {
            Path::Tree(_) => Route::Tree,
            Path::Screen(screen) => {
                Route::Screen { coding: screen.coding(), has_cells: screen.has_cells() }
            }
            Path::Scan => Route::Scan,
            Path::Sparse(_) => Route::InvertedIndex,
            Path::Precomputed => Route::Precomputed,
        }
    }

    pub(super) fn tree(&self) -> Option<&Arc<KdTree>> {
        if let Path::Tree(tree) = &self.path { Some(tree) } else { None }
    }

    pub(super) fn filter(&self) -> &Filter {
        &self.filter
    }

    pub fn tree_bytes(&self) -> Option<usize> {
        if let Path::Tree(tree) = &self.path { Some(tree.n_bytes()) } else { None }
    }

    /// Whether searches read the indexed rows, which the caller must then keep.
    pub fn needs_data(&self) -> bool {
        match self.path {
            Path::Tree(_) => self.filter.metric.is_spherical(),
            Path::Screen(_) | Path::Scan => true,
            Path::Sparse(_) | Path::Precomputed => false,
        }
    }

    /// Whether the index has its own copy of the rows, and no use for the caller's.
    pub fn holds_rows(&self) -> bool {
        self.route() == Route::Tree && !self.needs_data()
    }

    /// Requires values that the distance can take.
    pub(super) fn check_queries(&self, context: &Context, queries: Matrix) -> Result<()> {
        const NAME: &str = "the query array X";
        match self.filter.metric.kind {
            Kind::NanEuclidean => missing::check_cells(queries, NAME),
            _ => queries.check_finite(context, NAME),
        }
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
        match &self.path {
            Path::Tree(tree) if fits => tree.copy_points(out),
            _ => return Err(invalid!("this index holds no copy of its rows")),
        }
        Ok(())
    }

    /// Results do not depend on the chunks, so they may follow the number of threads.
    pub(super) fn batching(&self, n_queries: usize, threads: usize) -> Batching {
        let n_dims = self.filter.metric.n_dims();
        let (most, cycles) = match &self.path {
            Path::Tree(_) => {
                let leaves = (1 << n_dims.min(12)).min(self.n_rows / 16 + 1);
                ((1 << 20) / n_dims.max(4), leaves as f64 * choose::leaf_cycles(n_dims))
            }
            Path::Screen(screen) => (screen.batch_len(), screen.cycles),
            Path::Scan => (scan::QUERY_BLOCK, scan::cycles(self.n_rows, &self.filter.metric)),
            Path::Sparse(index) => (64, index.cycles()),
            Path::Precomputed => ((1 << 20) / self.n_rows, self.n_rows as f64),
        };
        // In a narrow tree, denser batches are worth more than a finer balance between threads.
        let is_dense = self.route() == Route::Tree && n_dims <= choose::ALWAYS_TREE_DIMS;
        let n_chunks = if threads == 1 || is_dense { threads } else { 2 * threads };
        Batching {
            // Whole tiles.
            chunk_len: n_queries.div_ceil(n_chunks).next_multiple_of(6).min(most).max(1),
            nanos: (n_queries as f64 * (cycles / 3.0 + 50.0)) as usize,
        }
    }

    /// Answers some of the queries of a checked request.
    pub(super) fn search(
        &self,
        context: &Context,
        request: &Request,
        wanted: Wanted,
        queries: Range<usize>,
        emit: Emit,
    ) -> Result<()> {
        let (has_duplicates, data_changed) = (!self.duplicates.is_empty(), AtomicBool::new(false));
        let search = Search {
            context,
            filter: &self.filter,
            data: request.data.unwrap_or(request.queries),
            duplicates: &self.duplicates,
            fingerprints: &self.fingerprints,
            data_changed: &data_changed,
            queries: request.queries,
            k: if let Wanted::Nearest(k) = wanted { k } else { ALL },
            radii: request.radii,
            // A row's duplicates can only be counted if the row is known.
            count_only: wanted == Wanted::Count && !has_duplicates,
        };
        if !has_duplicates && self.filter.metric.kind != Kind::Cosine {
            self.search_path(&search, queries, emit)?;
        } else {
            let mut all = Vec::new();
            self.search_path(&search, queries, &mut |query, found, counted| {
                let all = if search.has_no_direction(query) {
                    let len = if search.radius_asked(query) < 1.0 { 0 } else { self.n_rows };
                    let rows = 0..len.min(search.k) as u32;
                    all.clear();
                    reserve(&mut all, rows.len())?;
                    all.extend(rows.map(|index| Neighbor { distance: 1.0, index }));
                    &mut all[..]
                } else if has_duplicates {
                    self.duplicates.restore(found, search.k, &mut all)?
                } else {
                    return emit(query, found, counted);
                };
                let counted = if wanted == Wanted::Count { all.len() } else { 0 };
                emit(query, &mut all[counted..], counted)
            })?;
        }
        if data_changed.into_inner() { Err(changed_error()) } else { Ok(()) }
    }

    fn search_path(&self, search: &Search, queries: Range<usize>, emit: Emit) -> Result<()> {
        match &self.path {
            Path::Tree(tree) => tree.search(search, queries, emit).map(drop),
            Path::Screen(screen) => screen.search(search, queries, emit),
            Path::Scan => scan::search(search, queries, emit),
            Path::Sparse(index) => sparse::search(index, search, queries, emit),
            Path::Precomputed => precomputed::search(search, queries, emit),
        }
    }
}
