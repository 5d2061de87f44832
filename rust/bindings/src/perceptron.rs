//! Fitting perceptrons, and stochastic gradient descent.

use ndarray::{Ix1, Ix2};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use statrs_py_core::kernels::Source;
use statrs_py_core::perceptron::{
    Descent, Estimate, Examples, Limits, Loss, Model, Outcome, Plateau, Report, Rule, Schedule,
    Settings, Split, Start, Targets, dual, primal,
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

/// The fields of `statrs_py.linear_model._epochs.Descent`.
#[derive(FromPyObject)]
struct DescentInput {
    loss: String,
    epsilon: f64,
    learning_rate: String,
    alpha: f64,
    power: f64,
    first_visit: f64,
    first_averaged: Option<f64>,
}

impl DescentInput {
    fn descent(self) -> PyResult<Descent> {
        let Self { epsilon, alpha, power, first_visit, first_averaged, .. } = self;
        let unknown = |name, value| PyValueError::new_err(format!("unknown {name} {value:?}"));
        let loss = match self.loss.as_str() {
            "hinge" => Loss::Hinge { threshold: 1.0 },
            "perceptron" => Loss::Hinge { threshold: 0.0 },
            "log_loss" => Loss::Logistic,
            "squared_hinge" => Loss::SquaredHinge,
            "modified_huber" => Loss::ModifiedHuber,
            "squared_error" => Loss::Huber { epsilon: f64::INFINITY },
            "huber" => Loss::Huber { epsilon },
            "epsilon_insensitive" => Loss::Insensitive { epsilon },
            "squared_epsilon_insensitive" => Loss::SquaredInsensitive { epsilon },
            other => return Err(unknown("loss", other)),
        };
        let schedule = match self.learning_rate.as_str() {
            "constant" => Schedule::Constant,
            "optimal" => Schedule::Optimal { alpha },
            "invscaling" => Schedule::InverseScaling { power },
            "adaptive" => Schedule::Adaptive,
            "pa1" => Schedule::CappedAggressive,
            "pa2" => Schedule::DampedAggressive,
            other => return Err(unknown("learning_rate", other)),
        };
        Ok(Descent { loss, schedule, first_visit, first_averaged })
    }
}

/// The coefficients and the intercepts.
type WeightsInput<'py> = (Input2<'py, f64>, Input1<'py, f64>);
type Weights<'py> = (Output<'py, f64, Ix2>, Output<'py, f64, Ix1>);

fn estimate<'a>(
    start: &'a Option<WeightsInput>,
    (coef, intercept): &'a mut Weights,
) -> Estimate<'a> {
    Estimate {
        start: start.as_ref().map(|(w, b)| Start { coef: w.view(), intercept: b.view() }),
        model: Model { coef: coef.view_mut(), intercept: intercept.view_mut() },
    }
}

/// Returns the last weights, their mean if `descent` averages, and how the fit ended. `split` is the
/// training and the validation rows. The rows are shuffled unless `rng` is `None`.
#[pyfunction]
#[pyo3(signature = (
    x, targets, *, split, start, mean_start, rate, l1, l2, fit_intercept, descent, max_epochs, tol,
    patience, rng, n_jobs
))]
#[allow(clippy::too_many_arguments)]
fn fit_primal<'py>(
    py: Python<'py>,
    x: MatrixInput<'py>,
    targets: TargetsInput<'py>,
    split: Option<(Input1<'py, u32>, Input1<'py, u32>)>,
    start: Option<WeightsInput<'py>>,
    mean_start: Option<WeightsInput<'py>>,
    rate: f64,
    l1: f64,
    l2: f64,
    fit_intercept: bool,
    descent: Option<DescentInput>,
    max_epochs: Option<usize>,
    tol: Option<f64>,
    patience: usize,
    rng: Option<SeedInput>,
    n_jobs: Option<isize>,
) -> PyResult<(Weights<'py>, Option<Weights<'py>>, Reports)> {
    let limits = Limits { max_epochs, plateau: tol.map(|tol| Plateau { tol, patience }) };
    let descent = descent.map(DescentInput::descent).transpose()?;
    let rule = Rule { rate, l1, l2, fit_intercept, descent };
    let settings = Settings { rule, limits, seed: rng.map(|seed| seed.0) };
    // The L1 penalty, standardising and a row's norm are not linear in the stored values.
    let needs_norms = descent.is_some_and(|descent| descent.schedule.is_passive_aggressive());
    let x = if l1 > 0.0 || limits.are_open() || needs_norms { x.canonical()? } else { x };
    let split = split.as_ref().map(|(training, validation)| Split {
        training: training.slice(),
        validation: validation.slice(),
    });
    let examples = Examples { x: x.matrix()?, targets: targets.view(), split };
    let shape = (examples.targets.n_outputs(), examples.x.n_cols());
    // A start is carried over to every column, so that none needs clearing.
    let allocate = || -> PyResult<Weights<'py>> {
        let coef = if start.is_some() { Output::new(py, shape) } else { Output::zeros(py, shape) };
        Ok((coef?, Output::zeros(py, shape.0)?))
    };
    let averages = descent.is_some_and(|descent| descent.first_averaged.is_some());
    let (mut last, mut mean) = (allocate()?, averages.then(allocate).transpose()?);
    let last_estimate = estimate(&start, &mut last);
    let mean_estimate = mean.as_mut().map(|mean| estimate(&mean_start, mean));
    let reports = run(py, n_jobs, |context| {
        primal::fit(context, examples, settings, last_estimate, mean_estimate)
    })?;
    Ok((last, mean, describe(reports)))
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
