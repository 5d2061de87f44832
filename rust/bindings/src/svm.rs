//! Kernel support vector machines.

use ndarray::{Ix1, Ix2};
use numpy::{Element, PyArray1};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use statrs_py_core::kernels::{self, Finish, Queries, Source};
use statrs_py_core::svm::{self, Ballot, Machine, Report, Settings};
use statrs_py_core::{Context, Error, ensure};

use crate::arrays::{Input1, Input2, Output};
use crate::call::{exception, run};
use crate::kernels::model::{Expansion, KernelDataInput};
use crate::seed::SeedInput;

/// `(tol, shrinking, cache bytes, most steps or None)`.
type SettingsInput = (f64, bool, usize, Option<u64>);

fn train<T: Send>(
    py: Python<'_>,
    (mut data, balanced): (KernelDataInput, bool),
    (tol, shrinking, cache_bytes, max_steps): SettingsInput,
    work: impl FnOnce(&Context, &Source, &Settings) -> Result<T, Error> + Send,
) -> PyResult<T> {
    let (data, settings) = (data.take()?, Settings { tol, shrinking, cache_bytes, max_steps });
    run(py, None, |context| work(context, &Source::new(context, data, balanced)?, &settings))
}

fn solution<'py>(
    py: Python<'py>,
    (support, coefficients): (Vec<u32>, Vec<f64>),
    intercepts: Vec<f64>,
    reports: &[Report],
) -> PyResult<Bound<'py, PyDict>> {
    let result = PyDict::new(py);
    result.set_item("support", PyArray1::from_iter(py, support.iter().map(|&row| row as i32)))?;
    result.set_item("coefficients", PyArray1::from_vec(py, coefficients))?;
    result.set_item("intercepts", PyArray1::from_vec(py, intercepts))?;
    result.set_item("steps", PyArray1::from_iter(py, reports.iter().map(|r| r.steps as i64)))?;
    result.set_item("gaps", PyArray1::from_iter(py, reports.iter().map(|report| report.gap)))?;
    let failure = reports.iter().find(|report| report.status != svm::Status::Optimal);
    result.set_item("failure", failure.map(|report| format!("{:?}", report.status)))?;
    Ok(result)
}

fn single_solution(py: Python<'_>, machine: Machine) -> PyResult<Bound<'_, PyDict>> {
    let Machine { support, coefficients, intercept, report } = machine;
    solution(py, (support, coefficients), vec![intercept], &[report])
}

#[pyfunction]
fn classify<'py>(
    py: Python<'py>,
    data: KernelDataInput<'py>,
    settings: SettingsInput,
    classes: Input1<'py, i32>,
    bounds: Input1<'py, f64>,
    calibration: Option<(Input1<'py, f64>, SeedInput)>,
) -> PyResult<Bound<'py, PyDict>> {
    let examples = (classes.slice(), bounds.slice());
    let calibration = calibration.as_ref().map(|(weights, seed)| (weights.slice(), seed.0));
    let model = train(py, (data, true), settings, |context, source, settings| {
        svm::classify(context, source, settings, examples, calibration)
    })?;
    let result =
        solution(py, (model.support, model.coefficients), model.intercepts, &model.reports)?;
    result.set_item("counts", PyArray1::from_iter(py, model.counts.iter().map(|&n| n as i32)))?;
    result.set_item("sigmoids", PyArray1::from_slice(py, model.sigmoids.as_flattened()))?;
    Ok(result)
}

#[pyfunction]
fn regress<'py>(
    py: Python<'py>,
    data: KernelDataInput<'py>,
    settings: SettingsInput,
    targets: Input1<'py, f64>,
    bounds: Input1<'py, f64>,
    epsilon: f64,
) -> PyResult<Bound<'py, PyDict>> {
    let examples = (targets.slice(), bounds.slice());
    let machine = train(py, (data, true), settings, |context, source, settings| {
        svm::regress(context, source, settings, examples, epsilon)
    })?;
    single_solution(py, machine)
}

#[pyfunction]
fn enclose<'py>(
    py: Python<'py>,
    data: KernelDataInput<'py>,
    settings: SettingsInput,
    weights: Input1<'py, f64>,
    nu: f64,
) -> PyResult<Bound<'py, PyDict>> {
    let weights = weights.slice();
    let machine = train(py, (data, false), settings, |context, source, settings| {
        svm::enclose(context, source, settings, weights, nu)
    })?;
    single_solution(py, machine)
}

#[pyfunction]
fn pair_groups(counts: Input1<u32>) -> PyResult<Vec<(usize, Vec<usize>)>> {
    let groups = svm::pair_groups(counts.slice()).map_err(exception)?;
    Ok(groups.into_iter().map(|group| (group.len, group.outputs)).collect())
}

/// The decision values of every pair of classes: ready made, or `(expansion, X, intercepts)`.
#[derive(FromPyObject)]
enum Decisions<'py> {
    Pending(Bound<'py, Expansion>, Bound<'py, PyAny>, Bound<'py, PyAny>),
    Ready(Input2<'py, f64>),
}

impl<'py> Decisions<'py> {
    /// `allocate` makes the result for a number of rows, which `finish` fills from ready values,
    /// and `evaluate` from pending ones.
    fn count<T: Element + Send, D: ndarray::Dimension>(
        &self,
        py: Python<'py>,
        ballot: Ballot,
        allocate: impl FnOnce(usize) -> PyResult<Output<'py, T, D>>,
        finish: Finish<T>,
        evaluate: impl FnOnce(
            &Context,
            &kernels::Expansion,
            (Queries, &[f64]),
            &mut [T],
        ) -> Result<(), Error>
        + Send,
    ) -> PyResult<Output<'py, T, D>> {
        let check = |found: usize| {
            ensure!(found == ballot.n_pairs(), "classes_ does not match the {found} machines");
            Ok(())
        };
        let mut result;
        match self {
            Self::Pending(expansion, x, intercepts) => {
                let (expansion, intercepts) =
                    (expansion.get(), intercepts.extract::<Input1<f64>>()?);
                check(expansion.model.n_outputs()).map_err(exception)?;
                let mut input = expansion.queries(x)?;
                let arguments = (input.take()?, intercepts.slice());
                result = allocate(arguments.0.n_rows())?;
                let out = result.slice_mut();
                run(py, None, |context| evaluate(context, &expansion.model, arguments, out))?;
            }
            Self::Ready(values) => {
                check(values.shape()[1]).map_err(exception)?;
                result = allocate(values.shape()[0])?;
                let (values, out) = (values.slice(), result.slice_mut());
                run(py, None, |context| ballot.count_rows(context, values, finish, out))?;
            }
        }
        Ok(result)
    }
}

#[pyfunction]
fn winners<'py>(
    py: Python<'py>,
    decisions: Decisions<'py>,
    n_classes: usize,
    break_ties: bool,
) -> PyResult<Output<'py, i64, Ix1>> {
    let ballot = Ballot::new(n_classes, break_ties).map_err(exception)?;
    let finish = |values: &[f64], out: &mut [i64]| out[0] = ballot.winner(values) as i64;
    decisions.count(
        py,
        ballot,
        |n_rows| Output::new(py, n_rows),
        &finish,
        |context, model, arguments, out| model.decide(context, arguments, &ballot, out),
    )
}

#[pyfunction]
fn scores<'py>(
    py: Python<'py>,
    decisions: Decisions<'py>,
    n_classes: usize,
) -> PyResult<Output<'py, f64, Ix2>> {
    let ballot = Ballot::new(n_classes, true).map_err(exception)?;
    let finish = |values: &[f64], out: &mut [f64]| ballot.scores(values, out);
    decisions.count(
        py,
        ballot,
        |n_rows| Output::new(py, (n_rows, n_classes)),
        &finish,
        |context, model, arguments, out| model.evaluate(context, arguments, &finish, out),
    )
}

#[pyfunction]
fn probabilities<'py>(
    py: Python<'py>,
    decisions: Decisions<'py>,
    n_classes: usize,
    break_ties: bool,
    sigmoids: (Input1<'py, f64>, Input1<'py, f64>),
) -> PyResult<Output<'py, f64, Ix2>> {
    let ballot = Ballot::new(n_classes, break_ties).map_err(exception)?;
    let sigmoids = (sigmoids.0.slice(), sigmoids.1.slice());
    ballot.check_sigmoids(sigmoids).map_err(exception)?;
    let finish = |values: &[f64], out: &mut [f64]| ballot.probabilities(values, sigmoids, out);
    decisions.count(
        py,
        ballot,
        |n_rows| Output::new(py, (n_rows, n_classes)),
        &finish,
        |context, model, arguments, out| model.evaluate(context, arguments, &finish, out),
    )
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(classify, module)?)?;
    module.add_function(wrap_pyfunction!(regress, module)?)?;
    module.add_function(wrap_pyfunction!(enclose, module)?)?;
    module.add_function(wrap_pyfunction!(pair_groups, module)?)?;
    module.add_function(wrap_pyfunction!(winners, module)?)?;
    module.add_function(wrap_pyfunction!(scores, module)?)?;
    module.add_function(wrap_pyfunction!(probabilities, module)?)
}
