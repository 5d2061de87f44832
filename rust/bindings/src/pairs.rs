//! Work on all pairs of two sets of points: lists and counts within a radius.

use ndarray::{Ix1, Ix2};
use pyo3::prelude::*;
use statrs_py_core::neighbors::pairs::{Join, Listing, PairWeights};

use crate::arrays::{Input1, Output};
use crate::call::{exception, run};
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

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(with_periods, module)?)?;
    module.add_function(wrap_pyfunction!(within, module)?)?;
    module.add_function(wrap_pyfunction!(counts, module)?)?;
    module.add_function(wrap_pyfunction!(weighted_counts, module)?)
}
