//! Streaming moments, the weight of a tail, and Sobol points.

use ndarray::Ix2;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use statrs_py_core::montecarlo::{self, Column};
use statrs_py_core::random::Seed;

use crate::arrays::{Input1, Input2, Output};
use crate::call::run;

/// The running means and covariances of some columns.
#[pyclass(module = "statrs_py._statrs.montecarlo")]
#[derive(Default)]
struct Moments(montecarlo::Moments);

/// The count, the fields of each column, and the products.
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
        if self.0.columns.len() != other.0.columns.len() {
            return Err(PyValueError::new_err("the moments are of different columns"));
        }
        let mut merged = self.0.clone();
        merged.merge(other.0.clone());
        Ok(Self(merged))
    }

    fn __getstate__(&self) -> State {
        let columns =
            self.0.columns.iter().map(|c| (c.pivot, c.offset, c.least, c.most, c.binary, c.cubes));
        (self.0.count, columns.collect(), self.0.products.clone())
    }

    fn __setstate__(&mut self, state: State) -> PyResult<()> {
        let (count, columns, products) = state;
        if products.len() != columns.len() * columns.len() || (count == 0) != columns.is_empty() {
            return Err(PyValueError::new_err("the saved moments are damaged"));
        }
        let column = |(pivot, offset, least, most, binary, cubes)| Column {
            pivot,
            offset,
            least,
            most,
            binary,
            cubes,
        };
        self.0 = montecarlo::Moments {
            count,
            columns: columns.into_iter().map(column).collect(),
            products,
        };
        Ok(())
    }

    #[getter]
    fn count(&self) -> u64 {
        self.0.count
    }

    /// The [`summary`] of each column.
    #[getter]
    fn columns(&self) -> Vec<Summary> {
        (0..self.0.columns.len()).map(|index| summary(&self.0, index)).collect()
    }

    /// The sums of products of deviations, each in its column's scale, row after row.
    #[getter]
    fn products(&self) -> Vec<f64> {
        self.0.products.clone()
    }
}

type Summary = [f64; 7];

/// A column's mean and scale, its sums of squares and of cubes in that scale, its least and
/// greatest value, and how many are 0 or 1.
fn summary(moments: &montecarlo::Moments, index: usize) -> Summary {
    let (c, squares) =
        (moments.columns[index], moments.products[index * (moments.columns.len() + 1)]);
    [c.mean(), c.scale(), squares, c.cubes, c.least, c.most, c.binary as f64]
}

/// The [`summary`] of each column of a table, a row for each.
#[pyfunction]
fn summarize<'py>(py: Python<'py>, table: Input2<f64>) -> PyResult<Output<'py, f64, Ix2>> {
    let (width, table) = (table.shape()[1], table.slice());
    if table.is_empty() {
        return Err(PyValueError::new_err("there are no values"));
    }
    let each = run(py, None, |context| montecarlo::Moments::of_each(context, table, width))?;
    let mut out = Output::new(py, [width, size_of::<Summary>() / size_of::<f64>()])?;
    for (row, moments) in out.slice_mut().as_chunks_mut().0.iter_mut().zip(&each) {
        *row = summary(moments, 0);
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

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Moments>()?;
    module.add_function(wrap_pyfunction!(pareto_shape, module)?)?;
    module.add_function(wrap_pyfunction!(summarize, module)?)?;
    module.add_function(wrap_pyfunction!(sobol_points, module)?)
}
