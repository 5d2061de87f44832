//! Logistic regression and linear support vector machines.

use std::sync::OnceLock;

use numpy::PyArray1;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use statrs_py_core::Error;
use statrs_py_core::linear::{self, LossKind, Merge, Method, Outcome, Problem, Remote, Settings};

use crate::arrays::{Input1, Input2};
use crate::call::run;
use crate::matrix::MatrixInput;

/// The fields of `statrs_py._base.linear_fit.Options`.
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

/// The fields of `statrs_py._base.linear_fit.Remote`.
#[derive(FromPyObject)]
struct RemoteInput {
    n_rows: usize,
    n_stored: usize,
    class_weights: Vec<f64>,
    least_weight: f64,
    relay: Py<PyAny>,
}

impl RemoteInput {
    fn ask(&self, question: &[&[f64]], merge: Merge) -> PyResult<Vec<f64>> {
        crate::shutdown::attach(|py| {
            let question: Vec<_> = question.iter().map(|v| PyArray1::from_slice(py, v)).collect();
            let merged = self.relay.bind(py).call1((question, merge == Merge::Maximum))?;
            Ok(merged.extract::<Input1<f64>>()?.slice().to_vec())
        })
    }
}

/// A vectoriser's rows are out of order but need no copy: only a repeated column does.
fn without_repeats<'py>(py: Python<'py>, x: MatrixInput<'py>) -> PyResult<MatrixInput<'py>> {
    let matrix = x.matrix()?;
    if matrix.is_sparse() && run(py, Some(1), |_| matrix.repeats_a_column())? {
        x.canonical()
    } else {
        Ok(x)
    }
}

type Vector<'py> = Bound<'py, PyArray1<f64>>;

/// Returns the flat coefficients, the intercepts, the outcome, the iterations, the violation and
/// the loss curve.
#[pyfunction]
#[allow(clippy::too_many_arguments)]
fn fit<'py>(
    py: Python<'py>,
    x: MatrixInput<'py>,
    labels: Input1<'py, i32>,
    n_classes: usize,
    weights: Option<Input1<'py, f64>>,
    start: Option<(Input2<'py, f64>, Input1<'py, f64>)>,
    options: Options,
    remote: Option<RemoteInput>,
) -> PyResult<(Vector<'py>, Vector<'py>, &'static str, usize, f64, Vector<'py>)> {
    let Options { c, l1_ratio, fit_intercept, tol, max_iter, .. } = options;
    let loss = match options.loss.as_str() {
        "logistic" => LossKind::Logistic,
        "squared_hinge" => LossKind::SquaredHinge,
        "hinge" => LossKind::Hinge,
        "crammer_singer" => LossKind::CrammerSinger,
        other => return Err(PyValueError::new_err(format!("unknown loss {other:?}"))),
    };
    let x = without_repeats(py, x)?;
    let (x, labels, weights) = (x.matrix()?, labels.slice(), weights.as_ref().map(Input1::slice));
    let raised = OnceLock::new();
    let relay = |question: &[&[f64]], merge| {
        let remote = remote.as_ref().expect("only remote rows are asked");
        remote.ask(question, merge).map_err(|error| {
            raised.get_or_init(|| error);
            Error::Interrupted
        })
    };
    let remote = remote.as_ref().map(|remote| Remote {
        n_rows: remote.n_rows,
        n_stored: remote.n_stored,
        class_weights: &remote.class_weights,
        least_weight: remote.least_weight,
        relay: &relay,
    });
    let remote = remote.as_ref();
    let problem =
        Problem { x, labels, n_classes, weights, remote, loss, c, l1_ratio, fit_intercept };
    let method =
        if options.gradient_descent { Method::GradientDescent } else { Method::QuasiNewton };
    let start = start.as_ref().map(|(coef, intercept)| (coef.slice(), intercept.slice()));
    let settings = Settings { method, tol, max_iter, start };
    let fit = run(py, options.n_jobs, |context| linear::fit(context, problem, settings));
    let fit = raised.into_inner().map_or(fit, Err)?;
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

/// A partition's answer to a question that `fit` has given to the relay.
#[pyfunction]
fn answer<'py>(
    py: Python<'py>,
    x: MatrixInput<'py>,
    labels: Input1<'py, i32>,
    weights: Option<Input1<'py, f64>>,
    question: Vec<Input1<'py, f64>>,
    n_jobs: Option<isize>,
) -> PyResult<Vector<'py>> {
    let x = without_repeats(py, x)?;
    let rows = (x.matrix()?, labels.slice(), weights.as_ref().map(Input1::slice));
    let question: Vec<&[f64]> = question.iter().map(Input1::slice).collect();
    let answer = run(py, n_jobs, |context| linear::answer(context, rows, &question))?;
    Ok(PyArray1::from_vec(py, answer))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(answer, module)?)?;
    module.add_function(wrap_pyfunction!(fit, module)?)
}
