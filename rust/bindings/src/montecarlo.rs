//! Streaming moments.

use pyo3::prelude::*;
use statrs_py_core::montecarlo;

use crate::arrays::Input1;
use crate::call::run;

/// The running means and covariances of some columns.
#[pyclass(module = "statrs_py._statrs.montecarlo")]
#[derive(Default)]
struct Moments(montecarlo::Moments);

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
