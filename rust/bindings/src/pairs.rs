//! Work on all pairs of two sets of points: lists and counts within a radius, and kernel densities.

use ndarray::{Ix1, Ix2};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use statrs_py_core::neighbors::density::{self, Kernel, Tolerance, Window};
use statrs_py_core::neighbors::pairs::{Join, Listing, PairWeights};

use crate::arrays::{Input1, Input2, Output};
use crate::call::{exception, run};
use crate::matrix::MatrixInput;
use crate::neighbors::Index;

/// The same tree in a periodic box.
#[pyfunction]
fn with_periods(tree: &Index, periods: Input1<f64>) -> PyResult<Index> {
    Ok(Index { index: tree.index.with_periods(periods.slice()).map_err(exception)?, data: None })
}

/// One record for each pair within the radius, in order: the two rows, then the distance's bits.
#[pyfunction]
#[pyo3(signature = (first, second, radius, *, later_only=false, with_distances=false))]
fn within<'py>(
    py: Python<'py>,
    first: &Index,
    second: &Index,
    radius: f64,
    later_only: bool,
    with_distances: bool,
) -> PyResult<Output<'py, i64, Ix2>> {
    let listing = Listing { radius, later_only, with_distances };
    let lists = run(py, None, |context| {
        Join::new(context, &first.index, &second.index)?.lists(context, listing)
    })?;
    let mut records = Output::new(py, [lists.n_pairs(), lists.record_len()])?;
    let out = records.slice_mut();
    run(py, None, |context| lists.write(context, out))?;
    Ok(records)
}

/// The number of pairs beyond each radius but within the next.
#[pyfunction]
fn counts<'py>(
    py: Python<'py>,
    first: &Index,
    second: &Index,
    radii: Input1<f64>,
) -> PyResult<Output<'py, i64, Ix1>> {
    let radii = radii.slice();
    let mut counts = Output::new(py, radii.len())?;
    counts.slice_mut().copy_from_slice(&run(py, None, |context| {
        Join::new(context, &first.index, &second.index)?.counts(context, radii)
    })?);
    Ok(counts)
}

#[pyfunction]
fn weighted_counts<'py>(
    py: Python<'py>,
    first: &Index,
    second: &Index,
    radii: Input1<f64>,
    first_weights: Option<Input1<f64>>,
    second_weights: Option<Input1<f64>>,
) -> PyResult<Output<'py, f64, Ix1>> {
    let weights = PairWeights {
        first: first_weights.as_ref().map(Input1::slice),
        second: second_weights.as_ref().map(Input1::slice),
    };
    let radii = radii.slice();
    let mut counts = Output::new(py, radii.len())?;
    counts.slice_mut().copy_from_slice(&run(py, None, |context| {
        Join::new(context, &first.index, &second.index)?.weighted_counts(context, radii, weights)
    })?);
    Ok(counts)
}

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
#[pyclass(frozen, module = "statrs_py._statrs.pairs")]
struct Estimate(density::Estimate);

#[pymethods]
impl Estimate {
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
    module.add_class::<Estimate>()?;
    module.add_function(wrap_pyfunction!(with_periods, module)?)?;
    module.add_function(wrap_pyfunction!(within, module)?)?;
    module.add_function(wrap_pyfunction!(counts, module)?)?;
    module.add_function(wrap_pyfunction!(weighted_counts, module)?)?;
    module.add_function(wrap_pyfunction!(log_means_of_distances, module)?)
}
