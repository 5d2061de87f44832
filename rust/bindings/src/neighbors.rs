//! Nearest neighbours: the search index, donors for imputation, and work on lists of neighbours.

use ndarray::{Ix1, Ix2, IxDyn};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use statrs_py_core::neighbors::donors::{self, Donations};
use statrs_py_core::neighbors::vote::{self, Ballots, Lists};
use statrs_py_core::neighbors::{
    self as core, Algorithm, Answers, Kind, Layout, Metric, Options, Request, Route, Skip, graph,
};

use crate::arrays::{Input1, Input2, InputDyn, Output};
use crate::call::{exception, run};
use crate::matrix::MatrixInput;

type Floats<'py> = Output<'py, f64, Ix1>;
type Integers<'py> = Output<'py, i64, Ix1>;

/// Immutable, so any number of threads may search it.
#[pyclass(frozen, module = "statrs_py._statrs.neighbors")]
pub struct Index {
    pub index: core::Index,
    /// The indexed rows, unless the index has its own copy.
    pub data: Option<Py<PyAny>>,
}

/// The arrays of one search.
struct Arrays<'py> {
    queries: MatrixInput<'py>,
    data: Option<MatrixInput<'py>>,
}

impl Arrays<'_> {
    fn request<'a>(&'a self, radii: &'a [f64], skip: Skip) -> PyResult<Request<'a>> {
        let data = self.data.as_ref().map(MatrixInput::matrix).transpose()?;
        Ok(Request { queries: self.queries.matrix()?, data, radii, skip })
    }
}

impl Index {
    fn arrays<'py>(&self, py: Python<'py>, queries: MatrixInput<'py>) -> PyResult<Arrays<'py>> {
        let data = self.data.as_ref().filter(|_| self.index.needs_data());
        let data = data.map(|data| data.bind(py).extract()).transpose()?;
        let is_graph = self.index.route() == Route::Precomputed;
        Ok(Arrays { queries: searchable(queries, is_graph)?, data })
    }
}

/// Sparse rows need rising columns. A graph's need only be distinct, and usually go by distance.
fn searchable(input: MatrixInput<'_>, is_graph: bool) -> PyResult<MatrixInput<'_>> {
    let serves = is_graph && !input.matrix()?.repeats_a_column().map_err(exception)?;
    if serves { Ok(input) } else { input.canonical() }
}

#[pymethods]
impl Index {
    #[new]
    #[pyo3(signature = (rows, metric, p, weights, algorithm, k, n_jobs, may_change=false))]
    #[allow(clippy::too_many_arguments)]
    fn new(
        rows: Bound<'_, PyAny>,
        metric: &str,
        p: f64,
        weights: Option<Input1<f64>>,
        algorithm: &str,
        k: usize,
        n_jobs: Option<isize>,
        may_change: bool,
    ) -> PyResult<Self> {
        let kind = match metric {
            "minkowski" => Kind::Minkowski(p),
            "sqeuclidean" => Kind::SquaredEuclidean,
            "canberra" => Kind::Canberra,
            "braycurtis" => Kind::BrayCurtis,
            "cosine" => Kind::Cosine,
            "haversine" => Kind::Haversine,
            "hamming" => Kind::Hamming,
            "nan_euclidean" => Kind::NanEuclidean,
            "precomputed" => Kind::Precomputed,
            _ => return Err(PyValueError::new_err(format!("unknown metric {metric:?}"))),
        };
        let algorithm = match algorithm {
            "auto" => Algorithm::Auto,
            "brute" => Algorithm::Brute,
            _ => Algorithm::Tree,
        };
        let input = searchable(rows.extract()?, kind == Kind::Precomputed)?;
        let (matrix, weights) = (input.matrix()?, weights.as_ref().map(Input1::slice));
        let index = run(rows.py(), n_jobs, |context| {
            let metric = Metric::new(kind, weights, matrix.n_cols())?;
            core::Index::new(context, matrix, metric, Options { algorithm, k, may_change })
        })?;
        Ok(Self { data: (!index.holds_rows()).then(|| rows.unbind()), index })
    }

    #[getter]
    fn tree_bytes(&self) -> Option<usize> {
        self.index.tree_bytes()
    }

    fn with_p(&self, p: f64) -> PyResult<Self> {
        Ok(Self { index: self.index.with_p(p).map_err(exception)?, data: None })
    }

    /// The rows as they were indexed.
    fn rows<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        if let Some(data) = &self.data {
            let input: MatrixInput = data.bind(py).extract()?;
            let matrix = input.matrix()?;
            run(py, None, |context| self.index.check_unchanged(context, matrix))?;
            return Ok(data.bind(py).clone());
        }
        let mut rows = Output::new(py, [self.index.n_rows(), self.index.n_cols()])?;
        let out = rows.slice_mut();
        run(py, None, |_| self.index.copy_rows(out))?;
        Ok(rows.into_pyobject(py)?.into_any())
    }

    /// `first_row` is given when the queries are indexed rows, which then skip themselves.
    fn nearest<'py>(
        &self,
        py: Python<'py>,
        queries: MatrixInput<'py>,
        k: usize,
        radius: f64,
        first_row: Option<u32>,
        n_jobs: Option<isize>,
    ) -> PyResult<(Output<'py, f64, Ix2>, Output<'py, i64, Ix2>)> {
        let (arrays, radii) = (self.arrays(py, queries)?, [radius]);
        let skip = first_row.map_or(Skip::Nothing, |row| Skip::Itself(row as usize));
        let request = arrays.request(&radii, skip)?;
        let shape = [request.queries.n_rows(), k];
        let (mut distances, mut indices) = (Output::new(py, shape)?, Output::new(py, shape)?);
        let out = Answers { distances: distances.slice_mut(), indices: indices.slice_mut() };
        run(py, n_jobs, |context| self.index.nearest(context, request, k, out))?;
        Ok((distances, indices))
    }

    fn count<'py>(
        &self,
        py: Python<'py>,
        queries: MatrixInput<'py>,
        radii: Input1<f64>,
        n_jobs: Option<isize>,
    ) -> PyResult<Integers<'py>> {
        let arrays = self.arrays(py, queries)?;
        let request = arrays.request(radii.slice(), Skip::Nothing)?;
        let mut counts = Output::new(py, request.queries.n_rows())?;
        let out = counts.slice_mut();
        run(py, n_jobs, |context| self.index.count(context, request, out))?;
        Ok(counts)
    }

    /// Distances, indices and offsets, as in a CSR matrix.
    #[pyo3(signature = (
        queries, radii, n_jobs, *, first_row=None, later_only=false, with_distances=false,
        by_distance=false
    ))]
    #[allow(clippy::too_many_arguments)]
    fn within<'py>(
        &self,
        py: Python<'py>,
        queries: MatrixInput<'py>,
        radii: Input1<f64>,
        n_jobs: Option<isize>,
        first_row: Option<u32>,
        later_only: bool,
        with_distances: bool,
        by_distance: bool,
    ) -> PyResult<(Floats<'py>, Integers<'py>, Integers<'py>)> {
        let skip = if later_only { Skip::ItselfAndEarlier } else { Skip::Itself };
        let skip = first_row.map_or(Skip::Nothing, |row| skip(row as usize));
        let arrays = self.arrays(py, queries)?;
        let request = arrays.request(radii.slice(), skip)?;
        let layout = Layout { with_distances, by_distance };
        let lists = run(py, n_jobs, |context| self.index.within(context, request, layout))?;
        let mut distances = Output::new(py, if with_distances { lists.n_neighbors() } else { 0 })?;
        let mut indices = Output::new(py, lists.n_neighbors())?;
        let mut offsets = Output::new(py, request.queries.n_rows() + 1)?;
        let starts = offsets.slice_mut();
        let out = Answers { distances: distances.slice_mut(), indices: indices.slice_mut() };
        run(py, n_jobs, |context| lists.write(context, starts, out))?;
        Ok((distances, indices, offsets))
    }
}

/// Rows with missing cells, which are NaN.
#[pyclass(frozen, module = "statrs_py._statrs.neighbors")]
struct Donors(donors::Donors);

#[pymethods]
impl Donors {
    #[new]
    fn new(py: Python<'_>, rows: MatrixInput<'_>) -> PyResult<Self> {
        let rows = rows.matrix()?;
        run(py, None, |context| donors::Donors::new(context, rows)).map(Self)
    }

    /// For each missing cell of the queries, its donors' distances and values.
    fn nearest<'py>(
        &self,
        py: Python<'py>,
        queries: MatrixInput<'py>,
        k: usize,
    ) -> PyResult<(Output<'py, f64, Ix2>, Output<'py, f64, Ix2>)> {
        let queries = queries.matrix()?;
        let shape = [donors::count_missing(queries, 0..queries.n_rows()), k];
        let (mut distances, mut values) = (Output::new(py, shape)?, Output::new(py, shape)?);
        let out = Donations { distances: distances.slice_mut(), values: values.slice_mut() };
        run(py, None, |context| self.0.nearest(context, queries, k, out))?;
        Ok((distances, values))
    }
}

/// Lists are the rows of a matrix, unless there are offsets.
fn lists<'a>(shape: &[usize], offsets: &'a Option<Input1<i64>>) -> Lists<'a> {
    let width = shape.last().copied().unwrap_or(0);
    offsets.as_ref().map_or(Lists::Even(width), |offsets| Lists::Ragged(offsets.slice()))
}

#[pyfunction]
fn inverse_distances<'py>(
    py: Python<'py>,
    distances: InputDyn<f64>,
    offsets: Option<Input1<i64>>,
) -> PyResult<Output<'py, f64, IxDyn>> {
    let mut weights = Output::new(py, distances.shape())?;
    let (lists, out) = (lists(distances.shape(), &offsets), weights.slice_mut());
    let distances = distances.slice();
    run(py, None, |_| vote::inverse_distances(lists, distances, out))?;
    Ok(weights)
}

#[pyfunction]
fn neighbor_means<'py>(
    py: Python<'py>,
    neighbors: Input2<i64>,
    values: Input1<f64>,
    floors: Option<Input2<f64>>,
    n_jobs: Option<isize>,
) -> PyResult<Floats<'py>> {
    let mut means = Output::new(py, neighbors.shape()[0])?;
    let (neighbors, values, out) = (neighbors.slice(), values.slice(), means.slice_mut());
    let floors = floors.as_ref().map(Input2::slice);
    run(py, n_jobs, |context| graph::neighbor_means(context, neighbors, values, floors, out))?;
    Ok(means)
}

#[pyfunction]
fn order_by_value<'py>(
    py: Python<'py>,
    values: Input1<f64>,
    offsets: Input1<i64>,
) -> PyResult<Integers<'py>> {
    let (lists, values) = (Lists::Ragged(offsets.slice()), values.slice());
    let mut order = Output::new(py, values.len())?;
    let out = order.slice_mut();
    run(py, None, |context| graph::order_by_value(context, lists, values, out))?;
    Ok(order)
}

/// The fields of [`Ballots`], as attributes.
#[derive(FromPyObject)]
struct BallotsInput<'py> {
    neighbors: InputDyn<'py, i64>,
    offsets: Option<Input1<'py, i64>>,
    weights: Option<InputDyn<'py, f64>>,
    classes: Input1<'py, i32>,
    n_classes: usize,
}

impl BallotsInput<'_> {
    fn ballots(&self) -> Ballots<'_> {
        Ballots {
            lists: lists(self.neighbors.shape(), &self.offsets),
            neighbors: self.neighbors.slice(),
            weights: self.weights.as_ref().map(InputDyn::slice),
            classes: self.classes.slice(),
            n_classes: self.n_classes,
        }
    }
}

#[pyfunction]
fn winners<'py>(
    py: Python<'py>,
    ballots: BallotsInput,
    prefixes: Input1<usize>,
    n_jobs: Option<isize>,
) -> PyResult<Output<'py, i32, Ix2>> {
    let (ballots, prefixes) = (ballots.ballots(), prefixes.slice());
    let mut winners = Output::new(py, [ballots.n_queries().map_err(exception)?, prefixes.len()])?;
    let out = winners.slice_mut();
    run(py, n_jobs, |context| ballots.winners(context, prefixes, out))?;
    Ok(winners)
}

#[pyfunction]
fn shares<'py>(
    py: Python<'py>,
    ballots: BallotsInput,
    n_jobs: Option<isize>,
) -> PyResult<Output<'py, f64, Ix2>> {
    let ballots = ballots.ballots();
    let mut shares = Output::new(py, [ballots.n_queries().map_err(exception)?, ballots.n_classes])?;
    let out = shares.slice_mut();
    run(py, n_jobs, |context| ballots.shares(context, out))?;
    Ok(shares)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Index>()?;
    module.add_class::<Donors>()?;
    module.add_function(wrap_pyfunction!(neighbor_means, module)?)?;
    module.add_function(wrap_pyfunction!(order_by_value, module)?)?;
    module.add_function(wrap_pyfunction!(inverse_distances, module)?)?;
    module.add_function(wrap_pyfunction!(winners, module)?)?;
    module.add_function(wrap_pyfunction!(shares, module)?)
}
