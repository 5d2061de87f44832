//! Logistic regression and linear support vector machines.

use std::sync::OnceLock;

use ndarray::Ix4;
use numpy::{PyArray1, PyArray2};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use statrs_py_core::Error;
use statrs_py_core::linear::{
    self, Covariance, Examples, Fold, Grid, Inference, Labels, LossKind, Outcome, Partitions,
    Passes, Penalty, Prepared, Problem, Regression, Route, Settings, Solver, Tube,
};
use statrs_py_core::memory::{collect, copied};

use crate::arrays::{Input1, Input2, Output};
use crate::call::{exception, run};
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

/// The fields of `statrs_py._base.linear_fit.Partitions`.
#[derive(FromPyObject)]
struct PartitionsInput {
    n_rows: usize,
    n_stored: usize,
    class_weights: Vec<f64>,
    least_weight: f64,
    ask: Py<PyAny>,
}

impl PartitionsInput {
    fn ask(&self, question: &[&[f64]]) -> PyResult<Vec<f64>> {
        crate::shutdown::attach(|py| {
            let copy =
                |vector: &&[f64]| Ok(PyArray1::from_vec(py, run(py, Some(1), |_| copied(vector))?));
            let question = question.iter().map(copy).collect::<PyResult<Vec<_>>>()?;
            let merged: Input1<f64> = self.ask.bind(py).call1((question,))?.extract()?;
            let merged = merged.slice();
            run(py, Some(1), |_| copied(merged))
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

type Table<'py> = Bound<'py, PyArray2<f64>>;

/// The fields of `statrs_py._base.linear_fit.Solution`.
#[derive(IntoPyObject)]
struct Solution<'py> {
    coef: Table<'py>,
    intercept: Vector<'py>,
    outcome: &'static str,
    n_iter: usize,
    violation: f64,
    losses: Vector<'py>,
    separating_columns: Vec<usize>,
    is_combination: bool,
}

/// With `partitions`, `x` is a few of their rows.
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
    partitions: Option<PartitionsInput>,
) -> PyResult<Solution<'py>> {
    let Options { c, l1_ratio, fit_intercept, tol, max_iter, .. } = options;
    let loss = match options.loss.as_str() {
        "logistic" => LossKind::Logistic,
        "squared_hinge" => LossKind::SquaredHinge,
        "hinge" => LossKind::Hinge,
        "crammer_singer" => LossKind::CrammerSinger,
        other => return Err(PyValueError::new_err(format!("unknown loss {other:?}"))),
    };
    let x = without_repeats(py, x)?;
    let (x, labels, weights) =
        (x.matrix()?, Labels::Classes(labels.slice()), weights.as_ref().map(Input1::slice));
    let raised = OnceLock::new();
    let ask = |question: &[&[f64]]| {
        partitions.as_ref().expect("only partitions are asked").ask(question).map_err(|error| {
            raised.get_or_init(|| error);
            Error::Interrupted
        })
    };
    let partitions = partitions.as_ref().map(|input| Partitions {
        sample: x,
        n_rows: input.n_rows,
        n_stored: input.n_stored,
        class_weights: &input.class_weights,
        least_weight: input.least_weight,
        ask: &ask,
    });
    let rows = partitions
        .as_ref()
        .map_or(Passes::Local(Examples { x, labels, weights }), Passes::Partitioned);
    let start = start.as_ref().map(|(coef, intercept)| (coef.view(), intercept.view()));
    let (penalty, settings) = (Penalty { c, l1_ratio }, Settings { tol, max_iter, start });
    let fit = run(py, options.n_jobs, |context| {
        let prepared = Prepared::new(Problem { rows, n_classes, loss, fit_intercept })?;
        let route = match options.gradient_descent {
            true => Route::only(Solver::GradientDescent),
            false => linear::choose(&prepared.problem(), penalty, &settings),
        };
        prepared.fit(context, penalty, &settings, route)
    });
    Ok(solution(py, raised.into_inner().map_or(fit, Err)?))
}

/// Support vector regression. The `options` name the hinge that is on each side of the tube.
#[pyfunction]
fn regress<'py>(
    py: Python<'py>,
    x: MatrixInput<'py>,
    targets: Input1<'py, f64>,
    epsilon: f64,
    weights: Option<Input1<'py, f64>>,
    options: Options,
) -> PyResult<Solution<'py>> {
    let Options { c, fit_intercept, tol, max_iter, n_jobs, .. } = options;
    let x = without_repeats(py, x)?;
    let regression = Regression {
        x: x.matrix()?,
        tube: Tube { targets: targets.slice(), epsilon },
        weights: weights.as_ref().map(Input1::slice),
        is_squared: options.loss == "squared_hinge",
        fit_intercept,
    };
    let settings = Settings { tol, max_iter, start: None };
    Ok(solution(py, run(py, n_jobs, |context| regression.fit(context, c, &settings))?))
}

fn solution(py: Python<'_>, fit: linear::Fit) -> Solution<'_> {
    Solution {
        coef: PyArray2::from_owned_array(py, fit.coefficients),
        intercept: PyArray1::from_owned_array(py, fit.intercepts),
        outcome: name_of(fit.outcome),
        n_iter: fit.n_iter,
        violation: fit.violation,
        losses: PyArray1::from_vec(py, fit.curve),
        is_combination: fit.separation.as_ref().is_some_and(|found| found.is_combination),
        separating_columns: fit.separation.map_or(Vec::new(), |found| found.columns),
    }
}

fn name_of(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Converged => "converged",
        Outcome::Stalled => "stalled",
        Outcome::OutOfSteps => "out_of_steps",
        Outcome::Separated => "separated",
    }
}

/// The fields of `statrs_py.linear_model._paths.TrainingRows`.
#[derive(FromPyObject)]
struct FoldInput<'py> {
    rows: Input1<'py, i64>,
    labels: Input1<'py, i32>,
    weights: Option<Input1<'py, f64>>,
    n_classes: usize,
}

/// By path and `C`: the coefficients, and each fit's outcome, violation and iterations. Then by path
/// and column, whether it has a coefficient anywhere.
type FoundPaths<'py> = (
    Output<'py, f64, Ix4>,
    Vec<&'static str>,
    Vector<'py>,
    Bound<'py, PyArray1<i32>>,
    Bound<'py, PyArray1<bool>>,
);

/// Logistic regression on each fold, at each of the `l1_ratios` and `cs`.
#[pyfunction]
fn fit_paths<'py>(
    py: Python<'py>,
    x: MatrixInput<'py>,
    folds: Vec<FoldInput<'py>>,
    n_outputs: usize,
    cs: Input1<'py, f64>,
    l1_ratios: Input1<'py, f64>,
    options: Options,
) -> PyResult<FoundPaths<'py>> {
    let Options { fit_intercept, tol, max_iter, gradient_descent, .. } = options;
    let (x, cs, l1_ratios) = (without_repeats(py, x)?, cs.slice(), l1_ratios.slice());
    let (x, grid) =
        (x.matrix()?, Grid { cs, l1_ratios, fit_intercept, tol, max_iter, gradient_descent });
    let folds = folds.iter().map(|fold| Fold {
        rows: fold.rows.slice(),
        labels: fold.labels.slice(),
        weights: fold.weights.as_ref().map(Input1::slice),
        n_classes: fold.n_classes,
    });
    let (n_paths, width) = (folds.len() * l1_ratios.len(), x.n_cols() + usize::from(fit_intercept));
    let mut coefficients = Output::zeros(py, (n_paths, cs.len(), n_outputs, width))?;
    let (folds, out) = (collect(folds).map_err(exception)?, coefficients.view_mut());
    let (outcomes, violations, n_iter, is_used) = run(py, options.n_jobs, |context| {
        let paths = linear::fit_paths(context, x, &folds, &grid, out)?;
        let endings = || paths.iter().flat_map(|path| &path.endings);
        Ok((
            collect(endings().map(|ending| name_of(ending.outcome)))?,
            collect(endings().map(|ending| ending.violation))?,
            collect(endings().map(|ending| ending.n_iter as i32))?,
            collect(paths.iter().flat_map(|path| path.is_used.iter().copied()))?,
        ))
    })?;
    let (violations, n_iter) = (PyArray1::from_vec(py, violations), PyArray1::from_vec(py, n_iter));
    Ok((coefficients, outcomes, violations, n_iter, PyArray1::from_vec(py, is_used)))
}

#[derive(IntoPyObject)]
enum Inferred<'py> {
    StepAndStandardErrors(Table<'py>, Table<'py>),
    CollinearSets(Vec<Vec<usize>>),
}

/// See `linear::infer`. `repeats` count only if the errors are to be `robust`.
#[pyfunction]
#[allow(clippy::too_many_arguments)]
fn infer<'py>(
    py: Python<'py>,
    x: MatrixInput<'py>,
    labels: Input1<'py, i32>,
    weights: Option<Input1<'py, f64>>,
    probabilities: Input2<'py, f64>,
    robust: bool,
    repeats: Option<Input1<'py, f64>>,
    options: Options,
) -> PyResult<Inferred<'py>> {
    let x = without_repeats(py, x)?;
    let weights = weights.as_ref().map(Input1::slice);
    let rows = Examples { x: x.matrix()?, labels: Labels::Classes(labels.slice()), weights };
    let covariance = match robust {
        true => Covariance::Sandwich { repeats: repeats.as_ref().map(Input1::slice) },
        false => Covariance::InverseInformation,
    };
    let probabilities = probabilities.view();
    let found = run(py, options.n_jobs, |context| {
        linear::infer(context, rows, probabilities, options.fit_intercept, covariance)
    })?;
    let table = |values| PyArray2::from_owned_array(py, values);
    Ok(match found {
        Inference::Estimates { step, standard_errors } => {
            Inferred::StepAndStandardErrors(table(step), table(standard_errors))
        }
        Inference::Collinear(sets) => Inferred::CollinearSets(sets),
    })
}

/// A partition's answer to a question that `fit` has asked.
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
    let weights = weights.as_ref().map(Input1::slice);
    let rows = Examples { x: x.matrix()?, labels: Labels::Classes(labels.slice()), weights };
    let question: Vec<&[f64]> = question.iter().map(Input1::slice).collect();
    let answer = run(py, n_jobs, |context| linear::answer(context, rows, &question))?;
    Ok(PyArray1::from_vec(py, answer))
}

/// Two answers as one. `topic` is the first number of their question.
#[pyfunction]
fn merge<'py>(
    py: Python<'py>,
    topic: f64,
    first: Input1<'py, f64>,
    second: Input1<'py, f64>,
) -> PyResult<Vector<'py>> {
    let (first, second) = (first.slice(), second.slice());
    Ok(PyArray1::from_vec(py, run(py, Some(1), |_| linear::merge(topic, first, second))?))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(infer, module)?)?;
    module.add_function(wrap_pyfunction!(regress, module)?)?;
    module.add_function(wrap_pyfunction!(merge, module)?)?;
    module.add_function(wrap_pyfunction!(fit_paths, module)?)?;
    module.add_function(wrap_pyfunction!(answer, module)?)?;
    module.add_function(wrap_pyfunction!(fit, module)?)
}
