//! Fitting perceptrons.

use ndarray::{Ix1, Ix2};
use pyo3::prelude::*;
use statrs_py_core::kernels::Source;
use statrs_py_core::perceptron::primal::{self, Examples, Model, Rule};
use statrs_py_core::perceptron::{Limits, Outcome, Plateau, Report, Targets, dual};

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
        Outcome::Levelled => "levelled",
        Outcome::Stalled => "stalled",
        Outcome::Overlapping => "overlapping",
        Outcome::OutOfEpochs => "out of epochs",
    };
    reports.iter().map(|report| (name(report.outcome), report.epochs, report.mistakes)).collect()
}

/// `(labels, row weights or None, each output's factors on negative and positive rows)`.
#[derive(FromPyObject)]
struct TargetsInput<'py>(Input1<'py, i32>, Option<Input1<'py, f64>>, Input2<'py, f64>);

impl TargetsInput<'_> {
    fn view(&self) -> Targets<'_> {
        let (labels, weights) = (self.0.slice(), self.1.as_ref().map(Input1::slice));
        Targets { labels, weights, class_weights: self.2.slice().as_chunks().0 }
    }
}

/// The rows are shuffled unless `rng` is `None`.
#[pyfunction]
#[pyo3(signature = (x, targets, *, split, start, rule, max_epochs, plateau, rng, n_jobs))]
#[allow(clippy::too_many_arguments)]
fn fit_primal<'py>(
    py: Python<'py>,
    x: MatrixInput<'py>,
    targets: TargetsInput<'py>,
    split: Option<(Input1<'py, u32>, Input1<'py, u32>)>,
    start: (Input2<'py, f64>, Input1<'py, f64>),
    rule: (f64, f64, f64, bool),
    max_epochs: Option<usize>,
    plateau: Option<(f64, usize)>,
    rng: Option<SeedInput>,
    n_jobs: Option<isize>,
) -> PyResult<Fitted<'py>> {
    let (rate, l1, l2, fit_intercept) = rule;
    let plateau = plateau.map(|(tol, patience)| Plateau { tol, patience });
    let limits = Limits { max_epochs, plateau };
    // The L1 penalty and standardising are not linear in the stored values.
    let x = if l1 > 0.0 || limits.are_open() { x.canonical()? } else { x };
    let examples = Examples {
        x: x.matrix()?,
        targets: targets.view(),
        split: split.as_ref().map(|(training, validation)| (training.slice(), validation.slice())),
    };
    let rule = Rule { rate, l1, l2, fit_intercept };
    let settings = (rule, limits, rng.map(|seed| seed.0));
    let n_outputs = examples.targets.n_outputs();
    let mut coef = Output::new(py, (n_outputs, examples.x.n_cols()))?;
    let mut intercept = Output::new(py, n_outputs)?;
    let start = Model { coef: start.0.slice(), intercept: start.1.slice() };
    let fitted = Model { coef: coef.slice_mut(), intercept: intercept.slice_mut() };
    let reports =
        run(py, n_jobs, |context| primal::fit(context, examples, settings, start, fitted))?;
    Ok((coef, intercept, describe(reports)))
}

#[pyfunction]
#[pyo3(signature = (data, targets, *, rule, max_epochs, rng, cache_bytes))]
fn fit_dual<'py>(
    py: Python<'py>,
    mut data: KernelDataInput<'py>,
    targets: TargetsInput<'py>,
    rule: (f64, bool),
    max_epochs: Option<usize>,
    rng: Option<SeedInput>,
    cache_bytes: usize,
) -> PyResult<Fitted<'py>> {
    let (data, targets, seed) = (data.take()?, targets.view(), rng.map(|seed| seed.0));
    let (rate, fit_intercept) = rule;
    let settings = dual::Settings { rate, fit_intercept, max_epochs, seed, cache_bytes };
    let mut coefficients = Output::new(py, (targets.n_outputs(), targets.labels.len()))?;
    let mut intercepts = Output::new(py, targets.n_outputs())?;
    let fitted = (coefficients.slice_mut(), intercepts.slice_mut());
    let reports = run(py, None, |context| {
        dual::fit(context, &Source::new(context, data, false)?, targets, settings, fitted)
    })?;
    Ok((coefficients, intercepts, describe(reports)))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(fit_dual, module)?)?;
    module.add_function(wrap_pyfunction!(fit_primal, module)?)
}
