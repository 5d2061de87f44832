//! Logistic regression and linear support vector machines.

use numpy::PyArray1;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use statrs_py_core::linear::{self, LossKind, Method, Outcome, Problem, Settings};

use crate::arrays::{Input1, Input2};
use crate::call::run;
use crate::matrix::MatrixInput;

/// The fields of `statrs_py._linear_solver.Options`.
#[derive(FromPyObject)]
struct Options {
    loss: String,
    c: f64,
    l1_ratio: f64,
    fit_intercept: bool,
    gradient_descent: bool,
    tol: f64,
    max_iter: usize,
    n_jobs: Option<isize>,
}

type Vector<'py> = Bound<'py, PyArray1<f64>>;

/// Returns the flat coefficients, the intercepts, the outcome, the iterations, the violation and
/// the loss curve.
#[pyfunction]
fn fit<'py>(
    py: Python<'py>,
    x: MatrixInput<'py>,
    labels: Input1<'py, i32>,
    n_classes: usize,
    weights: Option<Input1<'py, f64>>,
    start: Option<(Input2<'py, f64>, Input1<'py, f64>)>,
    options: Options,
) -> PyResult<(Vector<'py>, Vector<'py>, &'static str, usize, f64, Vector<'py>)> {
    let Options { c, l1_ratio, fit_intercept, tol, max_iter, .. } = options;
    let loss = match options.loss.as_str() {
        "logistic" => LossKind::Logistic,
        "squared_hinge" => LossKind::SquaredHinge,
        "hinge" => LossKind::Hinge,
        "crammer_singer" => LossKind::CrammerSinger,
        other => return Err(PyValueError::new_err(format!("unknown loss {other:?}"))),
    };
    let x = x.canonical()?;
    let (x, labels, weights) = (x.matrix()?, labels.slice(), weights.as_ref().map(Input1::slice));
    let problem = Problem { x, labels, n_classes, weights, loss, c, l1_ratio, fit_intercept };
    let method =
        if options.gradient_descent { Method::GradientDescent } else { Method::QuasiNewton };
    let start = start.as_ref().map(|(coef, intercept)| (coef.slice(), intercept.slice()));
    let settings = Settings { method, tol, max_iter, start };
    let fit = run(py, options.n_jobs, |context| linear::fit(context, problem, settings))?;
    let outcome = match fit.outcome {
        Outcome::Converged => "converged",
        Outcome::Stalled => "stalled",
        Outcome::OutOfSteps => "out_of_steps",
        Outcome::Separated => "separated",
    };
    let vector = |values| PyArray1::from_vec(py, values);
    let (coef, intercept) = (vector(fit.coefficients), vector(fit.intercepts));
    Ok((coef, intercept, outcome, fit.n_iter, fit.violation, vector(fit.curve)))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(fit, module)?)
}
