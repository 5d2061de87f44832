//! Fitting perceptrons.

use ndarray::{Ix1, Ix2};
use pyo3::prelude::*;
use statrs_py_core::kernels::Source;
use statrs_py_core::perceptron::primal::{self, Start};
use statrs_py_core::perceptron::{
    Examples, Limits, Model, Outcome, Plateau, Report, Rule, Settings, Split, Targets, dual,
};

use crate::arrays::{Input1, Input2, Output};
use crate::call::run;
use crate::kernels::model::KernelDataInput;
use crate::matrix::MatrixInput;
use crate::seed::SeedInput;

/// Per output: how it ended, after how many epochs, and with how many mistakes in the last.
type Reports = Vec<(&'static str, usize, usize)>;

/// The coefficients and intercepts, and how their fit ended.
type Fitted<'py> = (Output<'py, f64, Ix2>, Output<'py, f64, Ix1>, Reports);

fn describe(reports: Vec<Report>) -> Reports {
    let name = |outcome| match outcome {
        Outcome::Separated => "separated",
        Outcome::Imprecise => "imprecise",
        Outcome::Levelled => "levelled",
        Outcome::Stalled => "stalled",
        Outcome::Overlapping => "overlapping",
        Outcome::OutOfEpochs => "out of epochs",
    };
    reports.iter().map(|report| (name(report.outcome), report.epochs, report.mistakes)).collect()
}

/// See [`Targets`].
#[derive(FromPyObject)]
struct TargetsInput<'py> {
    labels: Input1<'py, i32>,
    weights: Option<Input1<'py, f64>>,
    class_weights: Input2<'py, f64>,
}

impl TargetsInput<'_> {
    fn view(&self) -> Targets<'_> {
        let (labels, weights) = (self.labels.slice(), self.weights.as_ref().map(Input1::slice));
        Targets { labels, weights, class_weights: self.class_weights.slice().as_chunks().0 }
    }
}

/// `split` is the training and the validation rows, and `start` the weights and the intercepts. The
/// rows are shuffled unless `rng` is `None`.
#[pyfunction]
#[pyo3(signature = (
    x, targets, *, split, start, rate, l1, l2, fit_intercept, max_epochs, tol, patience, rng, n_jobs
))]
#[allow(clippy::too_many_arguments)]
fn fit_primal<'py>(
    py: Python<'py>,
    x: MatrixInput<'py>,
    targets: TargetsInput<'py>,
    split: Option<(Input1<'py, u32>, Input1<'py, u32>)>,
    start: Option<(Input2<'py, f64>, Input1<'py, f64>)>,
    rate: f64,
    l1: f64,
    l2: f64,
    fit_intercept: bool,
    max_epochs: Option<usize>,
    tol: Option<f64>,
    patience: usize,
    rng: Option<SeedInput>,
    n_jobs: Option<isize>,
) -> PyResult<Fitted<'py>> {
    let limits = Limits { max_epochs, plateau: tol.map(|tol| Plateau { tol, patience }) };
    let rule = Rule { rate, l1, l2, fit_intercept };
    let settings = Settings { rule, limits, seed: rng.map(|seed| seed.0) };
    // The L1 penalty and standardising are not linear in the stored values.
    let x = if l1 > 0.0 || limits.are_open() { x.canonical()? } else { x };
    let split = split.as_ref().map(|(training, validation)| Split {
        training: training.slice(),
        validation: validation.slice(),
    });
    let examples = Examples { x: x.matrix()?, targets: targets.view(), split };
    let start = start.as_ref().map(|(w, b)| Start { coef: w.view(), intercept: b.view() });
    let n_outputs = examples.targets.n_outputs();
    let mut coef = Output::zeros(py, (n_outputs, examples.x.n_cols()))?;
    let mut intercept = Output::zeros(py, n_outputs)?;
    let model = Model { coef: coef.view_mut(), intercept: intercept.view_mut() };
    let reports =
        run(py, n_jobs, |context| primal::fit(context, examples, settings, start, model))?;
    Ok((coef, intercept, describe(reports)))
}

#[pyfunction]
#[pyo3(signature = (data, targets, *, rate, fit_intercept, max_epochs, rng, cache_bytes))]
#[allow(clippy::too_many_arguments)]
fn fit_dual<'py>(
    py: Python<'py>,
    mut data: KernelDataInput<'py>,
    targets: TargetsInput<'py>,
    rate: f64,
    fit_intercept: bool,
    max_epochs: Option<usize>,
    rng: Option<SeedInput>,
    cache_bytes: usize,
) -> PyResult<Fitted<'py>> {
    let (data, targets, seed) = (data.take()?, targets.view(), rng.map(|seed| seed.0));
    let settings = dual::Settings { rate, fit_intercept, max_epochs, seed, cache_bytes };
    let mut coef = Output::new(py, (targets.n_outputs(), targets.labels.len()))?;
    let mut intercept = Output::new(py, targets.n_outputs())?;
    let model = Model { coef: coef.view_mut(), intercept: intercept.view_mut() };
    let reports = run(py, None, |context| {
        dual::fit(context, &Source::new(context, data, false)?, targets, settings, model)
    })?;
    Ok((coef, intercept, describe(reports)))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(fit_dual, module)?)?;
    module.add_function(wrap_pyfunction!(fit_primal, module)?)
}
