//! `TableEncoder`: the moments of a table's numbers, and its cells as one matrix.

use ndarray::Ix2;
use numpy::Element;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use statrs_py_core::data::table_moments;
use statrs_py_core::preprocessing::{CsrOutput, Encoder, Layout};
use statrs_py_core::simd::Real;

use crate::arrays::{Input1, Output};
use crate::call::{exception, run};
use crate::table::DataInput;

/// A row for each column: the count, mean and standard deviation of the cells that are not NaN.
#[pyfunction]
fn column_moments<'py>(
    py: Python<'py>,
    numbers: DataInput<'py>,
) -> PyResult<Output<'py, f64, Ix2>> {
    let table = numbers.table().map_err(exception)?;
    let moments = run(py, None, |context| table_moments(context, &table))?;
    let mut output = Output::new(py, (moments.len(), 3))?;
    for (out, own) in output.slice_mut().as_chunks_mut().0.iter_mut().zip(moments) {
        *out = [own.weight, own.mean, own.sd];
    }
    Ok(output)
}

/// Python's `Layout`.
#[derive(FromPyObject)]
struct LayoutInput<'py> {
    is_numeric: Input1<'py, bool>,
    outputs: Input1<'py, i32>,
    lengths: Input1<'py, i64>,
    n_outputs: usize,
}

/// An array, or the `data`, `indices` and `indptr` of a CSR matrix, with room left after its entries.
#[pyfunction]
fn encode<'py>(
    numbers: Option<DataInput<'py>>,
    codes: Option<DataInput<'py>>,
    layout: Bound<'py, PyAny>,
    means: Input1<'py, f64>,
    scales: Input1<'py, f64>,
    sparse: bool,
    single_precision: bool,
) -> PyResult<Bound<'py, PyAny>> {
    let (py, layout) = (layout.py(), layout.extract::<LayoutInput>()?);
    let layout = Layout {
        is_numeric: layout.is_numeric.slice(),
        means: means.slice(),
        scales: scales.slice(),
        outputs: layout.outputs.slice(),
        lengths: layout.lengths.slice(),
        n_outputs: layout.n_outputs,
    };
    let numbers = numbers.as_ref().map(DataInput::table).transpose().map_err(exception)?;
    let codes = codes.as_ref().map(DataInput::table).transpose().map_err(exception)?;
    let encoder = Encoder::new(&layout, numbers, codes).map_err(exception)?;
    match (sparse, single_precision) {
        (true, true) => as_sparse::<f32>(py, &encoder),
        (true, false) => as_sparse::<f64>(py, &encoder),
        (false, true) => as_dense::<f32>(py, &encoder, layout.n_outputs),
        (false, false) => as_dense::<f64>(py, &encoder, layout.n_outputs),
    }
}

fn as_dense<'py, T: Real + Element>(
    py: Python<'py>,
    encoder: &Encoder,
    n_outputs: usize,
) -> PyResult<Bound<'py, PyAny>> {
    let mut output = Output::<T, _>::new(py, (encoder.n_rows(), n_outputs))?;
    let out = output.slice_mut();
    run(py, None, |context| encoder.write_dense(context, out))?;
    output.into_bound_py_any(py)
}

fn as_sparse<'py, T: Real + Element>(
    py: Python<'py>,
    encoder: &Encoder,
) -> PyResult<Bound<'py, PyAny>> {
    let mut values = Output::<T, _>::new(py, encoder.n_cells())?;
    let mut columns = Output::new(py, encoder.n_cells())?;
    let mut offsets = Output::new(py, encoder.n_rows() + 1)?;
    let out = CsrOutput {
        offsets: offsets.slice_mut(),
        columns: columns.slice_mut(),
        values: values.slice_mut(),
    };
    run(py, None, |context| encoder.write_sparse(context, out))?;
    (values, columns, offsets).into_bound_py_any(py)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(column_moments, module)?)?;
    module.add_function(wrap_pyfunction!(encode, module)?)
}
