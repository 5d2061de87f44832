//! `statrs_py._statrs.fitting`: maximum-likelihood fits of the distributions.

use numpy::{IntoPyArray, PyArray1, PyArray2};
use pyo3::prelude::*;
use statrs_py_core::distributions::fit::{self as core, Data, Fit, Model};

use crate::arrays::{Input1, Input2};
use crate::call::{exception, run};

/// The law's name in the core and in messages, each parameter's name and fixed value, and the window.
type ModelInput = (String, String, Vec<(String, Option<f64>)>, [Option<f64>; 2]);

/// The values, their weights, and which are censored.
type DataInput<'py> = (Input1<'py, f64>, Option<Input1<'py, f64>>, Option<Input1<'py, bool>>);

/// The parameters and their standard errors, padded to three, and the same for the window.
type FitOutput = ([f64; 3], [f64; 3], [f64; 2], [f64; 2]);

fn to_model((law, name, parameters, window): ModelInput) -> PyResult<Model> {
    law.parse().and_then(|law| Model::new(law, name, parameters, window)).map_err(exception)
}

fn to_data<'a>((values, weights, censored): &'a DataInput) -> Data<'a> {
    Data {
        values: values.slice(),
        weights: weights.as_ref().map(Input1::slice),
        censored: censored.as_ref().map(Input1::slice),
    }
}

fn from_fit(fit: Fit) -> FitOutput {
    (fit.values, fit.errors, fit.window, fit.window_errors)
}

#[pyfunction]
fn fit(py: Python<'_>, model: ModelInput, data: DataInput) -> PyResult<FitOutput> {
    let (model, data) = (to_model(model)?, to_data(&data));
    run(py, None, |context| core::fit(context, &model, data)).map(from_fit)
}

/// The components, their shares, and the standard errors of those.
#[pyfunction]
fn fit_mixture(
    py: Python<'_>,
    models: Vec<ModelInput>,
    data: DataInput,
    guess: Option<Vec<([f64; 3], f64)>>,
) -> PyResult<(Vec<FitOutput>, Vec<f64>, Vec<f64>)> {
    let models = models.into_iter().map(to_model).collect::<PyResult<Vec<_>>>()?;
    let data = to_data(&data);
    let fit = run(py, None, |context| core::fit_mixture(context, &models, data, guess.as_deref()))?;
    Ok((fit.components.into_iter().map(from_fit).collect(), fit.shares, fit.share_errors))
}

#[pyfunction]
fn column_means<'py>(
    py: Python<'py>,
    rows: Input2<f64>,
    weights: Option<Input1<f64>>,
) -> PyResult<(Bound<'py, PyArray1<f64>>, f64)> {
    let (rows, weights) = (rows.view(), weights.as_ref().map(Input1::slice));
    let (means, total) = run(py, None, |context| core::column_means(context, rows, weights))?;
    Ok((means.into_pyarray(py), total))
}

#[pyfunction]
fn covariance<'py>(
    py: Python<'py>,
    rows: Input2<f64>,
    weights: Option<Input1<f64>>,
    centre: Input1<f64>,
) -> PyResult<Bound<'py, PyArray2<f64>>> {
    let (rows, weights, centre) =
        (rows.view(), weights.as_ref().map(Input1::slice), centre.slice());
    Ok(run(py, None, |context| core::covariance(context, rows, weights, centre))?.into_pyarray(py))
}

#[pyfunction]
fn fit_dirichlet(
    py: Python<'_>,
    rows: Input2<f64>,
    weights: Option<Input1<f64>>,
) -> PyResult<[Vec<f64>; 2]> {
    let (rows, weights) = (rows.view(), weights.as_ref().map(Input1::slice));
    run(py, None, |context| core::fit_dirichlet(context, rows, weights))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(fit, module)?)?;
    module.add_function(wrap_pyfunction!(fit_mixture, module)?)?;
    module.add_function(wrap_pyfunction!(column_means, module)?)?;
    module.add_function(wrap_pyfunction!(covariance, module)?)?;
    module.add_function(wrap_pyfunction!(fit_dirichlet, module)?)
}
