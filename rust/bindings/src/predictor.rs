//! Predictions of any linear classifier, from `X`, `coef` (outputs × columns) and `intercept`.

use ndarray::{Ix1, Ix2};
use pyo3::prelude::*;
use statrs_py_core::prediction::linear::LinearPredictor;

use crate::arrays::{Input1, Input2, Output};
use crate::call::{exception, run};
use crate::matrix::MatrixInput;

fn predictor<'a>(
    x: &'a MatrixInput,
    coef: &'a Input2<f64>,
    intercept: &'a Input1<f64>,
) -> PyResult<(usize, LinearPredictor<'a>)> {
    let x = x.matrix()?;
    Ok((x.n_rows(), LinearPredictor::new(x, coef.view(), intercept.slice()).map_err(exception)?))
}

#[pyfunction]
fn scores<'py>(
    py: Python<'py>,
    x: MatrixInput<'py>,
    coef: Input2<'py, f64>,
    intercept: Input1<'py, f64>,
    n_jobs: Option<isize>,
) -> PyResult<Output<'py, f64, Ix2>> {
    let (n_rows, predictor) = predictor(&x, &coef, &intercept)?;
    let mut result = Output::new(py, (n_rows, predictor.n_outputs()))?;
    let out = result.slice_mut();
    run(py, n_jobs, |context| predictor.scores(context, out))?;
    Ok(result)
}

#[pyfunction]
fn classes<'py>(
    py: Python<'py>,
    x: MatrixInput<'py>,
    coef: Input2<'py, f64>,
    intercept: Input1<'py, f64>,
    n_jobs: Option<isize>,
) -> PyResult<Output<'py, i64, Ix1>> {
    let (n_rows, predictor) = predictor(&x, &coef, &intercept)?;
    let mut result = Output::new(py, n_rows)?;
    let out = result.slice_mut();
    run(py, n_jobs, |context| predictor.classes(context, out))?;
    Ok(result)
}

#[pyfunction]
fn probabilities<'py>(
    py: Python<'py>,
    x: MatrixInput<'py>,
    coef: Input2<'py, f64>,
    intercept: Input1<'py, f64>,
    n_jobs: Option<isize>,
    log: bool,
) -> PyResult<Output<'py, f64, Ix2>> {
    let (n_rows, predictor) = predictor(&x, &coef, &intercept)?;
    let mut result = Output::new(py, (n_rows, predictor.n_classes()))?;
    let out = result.slice_mut();
    run(py, n_jobs, |context| predictor.probabilities(context, log, out))?;
    Ok(result)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(scores, module)?)?;
    module.add_function(wrap_pyfunction!(classes, module)?)?;
    module.add_function(wrap_pyfunction!(probabilities, module)?)
}
