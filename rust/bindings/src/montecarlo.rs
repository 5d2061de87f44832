//! Streaming moments.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use statrs_py_core::montecarlo::{self, Column};

use crate::arrays::Input1;
use crate::call::run;

/// The running means and covariances of some columns.
#[pyclass(module = "statrs_py._statrs.montecarlo")]
#[derive(Default)]
struct Moments(montecarlo::Moments);

/// The count, the fields of each column, and the products.
type State = (u64, Vec<(f64, f64, f64, f64, u64)>, Vec<f64>);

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
        let columns = self.0.columns.iter().map(|c| (c.pivot, c.offset, c.least, c.most, c.binary));
        (self.0.count, columns.collect(), self.0.products.clone())
    }

    fn __setstate__(&mut self, state: State) {
        let (count, columns, products) = state;
        let column =
            |(pivot, offset, least, most, binary)| Column { pivot, offset, least, most, binary };
        self.0 = montecarlo::Moments {
            count,
            columns: columns.into_iter().map(column).collect(),
            products,
        };
    }

    #[getter]
    fn count(&self) -> u64 {
        self.0.count
    }

    /// Per column: the mean, the scale, the least and greatest value, and how many are 0 or 1.
    #[getter]
    fn columns(&self) -> Vec<(f64, f64, f64, f64, u64)> {
        self.0.columns.iter().map(|c| (c.mean(), c.scale(), c.least, c.most, c.binary)).collect()
    }

    /// The sums of products of deviations, each in its column's scale, row after row.
    #[getter]
    fn products(&self) -> Vec<f64> {
        self.0.products.clone()
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Moments>()
}
