//! Kernel density estimates, on a tree or from given distances.

use ndarray::Ix1;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use statrs_py_core::neighbors::density::{self, Kernel, Tolerance, Window};

use crate::arrays::{Input1, Input2, Output};
use crate::call::run;
use crate::matrix::MatrixInput;
use crate::neighbors::Index;

fn window(kernel: &str, bandwidth: f64) -> PyResult<Window> {
    let kernel = match kernel {
        "gaussian" => Kernel::Gaussian,
        "exponential" => Kernel::Exponential,
        "tophat" => Kernel::Tophat,
        "epanechnikov" => Kernel::Epanechnikov,
        "linear" => Kernel::Linear,
        "cosine" => Kernel::Cosine,
        _ => return Err(PyValueError::new_err(format!("unknown kernel {kernel:?}"))),
    };
    Ok(Window { kernel, bandwidth })
}

/// A tree's points with their shares of the weight. Immutable, so any number of threads may use it.
#[pyclass(frozen, module = "statrs_py._statrs.kernel_density")]
struct DensityEstimate(density::Estimate);

#[pymethods]
impl DensityEstimate {
    #[new]
    fn new(py: Python<'_>, tree: &Index, shares: Option<Input1<f64>>) -> PyResult<Self> {
        let shares = shares.as_ref().map(Input1::slice);
        run(py, None, |context| density::Estimate::new(context, &tree.index, shares)).map(Self)
    }

    fn log_means<'py>(
        &self,
        py: Python<'py>,
        queries: MatrixInput<'py>,
        kernel: &str,
        bandwidth: f64,
        log_atol: f64,
        rtol: f64,
    ) -> PyResult<Output<'py, f64, Ix1>> {
        let (queries, window) = (queries.matrix()?, window(kernel, bandwidth)?);
        let tolerance = Tolerance { log_absolute: log_atol, relative: rtol };
        let mut means = Output::new(py, queries.n_rows())?;
        let out = means.slice_mut();
        run(py, None, |context| self.0.log_means(context, queries, window, tolerance, out))?;
        Ok(means)
    }
}

#[pyfunction]
fn log_means_of_distances<'py>(
    py: Python<'py>,
    distances: Input2<f64>,
    shares: Input1<f64>,
    kernel: &str,
    bandwidth: f64,
) -> PyResult<Output<'py, f64, Ix1>> {
    let (distances, shares, window) =
        (distances.view(), shares.slice(), window(kernel, bandwidth)?);
    let mut means = Output::new(py, distances.nrows())?;
    let out = means.slice_mut();
    run(py, None, |context| {
        density::log_means_of_distances(context, distances, shares, window, out)
    })?;
    Ok(means)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<DensityEstimate>()?;
    module.add_function(wrap_pyfunction!(log_means_of_distances, module)?)
}
