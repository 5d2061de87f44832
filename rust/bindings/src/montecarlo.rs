//! Streaming moments, the weight of a tail, and Sobol points.

mod adaptive;

use ndarray::{Array2, Ix2};
use numpy::PyArray1;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use statrs_py_core::montecarlo::{self, Column};
use statrs_py_core::random::Seed;

use crate::arrays::{Input1, Input2, Output};
use crate::call::{exception, run};

/// The running means and covariances of some columns.
#[pyclass(module = "statrs_py._statrs.montecarlo")]
#[derive(Default)]
struct Moments(montecarlo::Moments);

/// The count, the other fields of each column, and the products.
type State = (u64, Vec<(f64, f64, f64, f64, u64, f64)>, Vec<f64>);

#[pymethods]
impl Moments {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    fn add(&mut self, py: Python<'_>, columns: Vec<Input1<f64>>) -> PyResult<()> {
        let columns: Vec<&[f64]> = columns.iter().map(Input1::slice).collect();
        run(py, None, |context| self.0.add(context, &columns))
    }

    fn merged(&self, other: &Self) -> PyResult<Self> {
        self.0.merged(&other.0).map(Self).map_err(exception)
    }

    fn __getstate__(&self) -> State {
        let columns =
            self.0.columns.iter().map(|c| (c.pivot, c.offset, c.least, c.most, c.binary, c.cubes));
        (self.0.count(), columns.collect(), self.0.products.iter().copied().collect())
    }

    fn __setstate__(&mut self, state: State) -> PyResult<()> {
        let (count, columns, products) = state;
        let products = Array2::from_shape_vec((columns.len(), columns.len()), products)
            .map_err(|_| PyValueError::new_err("the saved moments are damaged"))?;
        let column = |((pivot, offset, least, most, binary, cubes), &squares)| Column {
            count,
            pivot,
            offset,
            least,
            most,
            binary,
            squares,
            cubes,
        };
        let columns = columns.into_iter().zip(products.diag()).map(column).collect();
        self.0 = montecarlo::Moments { columns, products };
        Ok(())
    }

    #[getter]
    fn count(&self) -> u64 {
        self.0.count()
    }

    /// The [`summary`] of each column.
    #[getter]
    fn columns(&self) -> Vec<Summary> {
        self.0.columns.iter().map(summary).collect()
    }

    /// The sums of products of deviations, each in its column's scale.
    #[getter]
    fn products<'py>(&self, py: Python<'py>) -> PyResult<Output<'py, f64, Ix2>> {
        let mut out = Output::new(py, self.0.products.dim())?;
        out.slice_mut().iter_mut().zip(&self.0.products).for_each(|(out, x)| *out = *x);
        Ok(out)
    }
}

type Summary = [f64; 7];

/// The fields of `statrs_py._stats.tally.Column`.
fn summary(c: &Column) -> Summary {
    [c.mean(), c.scale(), c.squares, c.cubes, c.least, c.most, c.binary as f64]
}

/// The [`summary`] of each column of a table, a row for each.
#[pyfunction]
fn summarize<'py>(py: Python<'py>, table: Input2<f64>) -> PyResult<Output<'py, f64, Ix2>> {
    let table = table.view();
    if table.is_empty() {
        return Err(PyValueError::new_err("there are no values"));
    }
    let columns = run(py, None, |context| montecarlo::describe_columns(context, table))?;
    let mut out = Output::new(py, [columns.len(), size_of::<Summary>() / size_of::<f64>()])?;
    for (row, column) in out.slice_mut().as_chunks_mut().0.iter_mut().zip(&columns) {
        *row = summary(column);
    }
    Ok(out)
}

#[pyfunction]
fn sobol_points<'py>(
    py: Python<'py>,
    directions: Input2<f64>,
    seed: [u64; 4],
    start: u64,
    count: usize,
) -> PyResult<Output<'py, f64, Ix2>> {
    let (dimension, directions) = (directions.shape()[1], directions.slice());
    let mut points = Output::new(py, [count, dimension])?;
    let out = points.slice_mut();
    run(py, None, |_| montecarlo::sobol_points(directions, dimension, Seed(seed), start, out))?;
    Ok(points)
}

#[pyfunction]
fn pareto_shape(
    py: Python<'_>,
    values: Input1<f64>,
    tail_len: usize,
    centred: bool,
) -> PyResult<f64> {
    let values = values.slice();
    run(py, None, |_| montecarlo::pareto_shape(values, tail_len, centred))
}

#[pyfunction]
fn extreme_indices<'py>(
    py: Python<'py>,
    values: Input1<f64>,
    count: usize,
) -> PyResult<Bound<'py, PyArray1<usize>>> {
    let values = values.slice();
    Ok(PyArray1::from_vec(py, run(py, None, |_| montecarlo::extreme_indices(values, count))?))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    adaptive::register(module)?;
    module.add_class::<Moments>()?;
    module.add_function(wrap_pyfunction!(extreme_indices, module)?)?;
    module.add_function(wrap_pyfunction!(pareto_shape, module)?)?;
    module.add_function(wrap_pyfunction!(summarize, module)?)?;
    module.add_function(wrap_pyfunction!(sobol_points, module)?)
}
