//! Kernel support vector machines.

use ndarray::{Array3, Dimension, Ix1, Ix2};
use numpy::{Element, PyArray1, PyArray2, PyArray3};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use statrs_py_core::kernels::{Finish, Queries, Source, Weight};
use statrs_py_core::memory::collect;
use statrs_py_core::svm::{
    self, Ballot, Calibration, Examples, Fold, Machine, Report, Response, Search, Settings,
    Sigmoids, Tube,
};
use statrs_py_core::{Context, Error, ensure};

use crate::arrays::{Input1, Output};
use crate::call::{exception, run};
use crate::kernels::model::{Expansion, KernelDataInput};
use crate::seed::SeedInput;
use crate::shutdown::attach;

#[derive(FromPyObject)]
struct SettingsInput {
    tol: f64,
    shrinking: bool,
    cache_bytes: usize,
    max_steps: Option<u64>,
}

impl From<SettingsInput> for Settings {
    fn from(SettingsInput { tol, shrinking, cache_bytes, max_steps }: SettingsInput) -> Self {
        Self { tol, shrinking, cache_bytes, max_steps }
    }
}

/// `balanced` says that each machine's multipliers sum to 0.
fn train<T: Send>(
    py: Python<'_>,
    mut data: KernelDataInput,
    balanced: bool,
    settings: SettingsInput,
    work: impl FnOnce(&Context, &Source, Settings) -> Result<T, Error> + Send,
) -> PyResult<T> {
    let (data, settings) = (data.take()?, settings.into());
    run(py, None, |context| work(context, &Source::new(context, data, balanced)?, settings))
}

fn array<T: Element>(
    py: Python<'_>,
    values: impl IntoIterator<Item = T>,
) -> PyResult<Bound<'_, PyArray1<T>>> {
    Ok(PyArray1::from_vec(py, collect(values).map_err(exception)?))
}

fn solution<'py>(
    py: Python<'py>,
    support: &[u32],
    coefficients: Vec<f64>,
    intercepts: Vec<f64>,
    solved_weights: impl Iterator<Item = Weight>,
    reports: &[Report],
) -> PyResult<Bound<'py, PyDict>> {
    let result = PyDict::new(py);
    result.set_item("support", array(py, support.iter().map(|&row| row as i32))?)?;
    result.set_item("coefficients", PyArray1::from_vec(py, coefficients))?;
    result.set_item("intercepts", PyArray1::from_vec(py, intercepts))?;
    let solved = solved_weights.flat_map(|w| [w.output as f64, w.column.into(), w.value]);
    result.set_item("solved_weights", array(py, solved)?)?;
    result.set_item("steps", array(py, reports.iter().map(|report| report.steps as i64))?)?;
    result.set_item("violation", reports.iter().map(|r| r.violation).fold(0.0, f64::max))?;
    let failure = reports.iter().find(|report| report.status != svm::Status::Optimal);
    result.set_item("failure", failure.map(|report| format!("{:?}", report.status)))?;
    Ok(result)
}

fn single_solution(py: Python<'_>, machine: Machine) -> PyResult<Bound<'_, PyDict>> {
    let Machine { support, coefficients, intercept, solved_weights, report, .. } = machine;
    let solved =
        solved_weights.into_iter().map(|(column, value)| Weight { output: 0, column, value });
    solution(py, &support, coefficients, vec![intercept], solved, &[report])
}

#[pyfunction]
#[allow(clippy::too_many_arguments)]
fn classify<'py>(
    py: Python<'py>,
    data: KernelDataInput<'py>,
    settings: SettingsInput,
    n_classes: usize,
    classes: Input1<'py, i32>,
    bounds: Input1<'py, f64>,
    nu: Option<f64>,
    calibration: Option<(Input1<'py, f64>, SeedInput)>,
) -> PyResult<Bound<'py, PyDict>> {
    let examples = Examples { n_classes, classes: classes.slice(), bounds: bounds.slice(), nu };
    let calibration = calibration
        .as_ref()
        .map(|(weights, seed)| Calibration { weights: weights.slice(), seed: seed.0 });
    let model = train(py, data, true, settings, |context, source, settings| {
        svm::classify(context, source, settings, examples, calibration)
    })?;
    let solved = model.solved_weights.into_iter();
    let result =
        solution(py, &model.support, model.coefficients, model.intercepts, solved, &model.reports)?;
    result.set_item("counts", array(py, model.counts.iter().map(|&count| count as i32))?)?;
    result.set_item("sigmoids", array(py, model.sigmoids.as_flattened().iter().copied())?)?;
    Ok(result)
}

#[derive(FromPyObject)]
struct FoldInput<'py> {
    train: Input1<'py, i64>,
    test: Input1<'py, i64>,
    class_weights: Input1<'py, f64>,
    gammas: Input1<'py, f64>,
}

#[derive(FromPyObject)]
struct SearchInput<'py> {
    n_classes: usize,
    classes: Input1<'py, i32>,
    weights: Input1<'py, f64>,
    costs: Input1<'py, f64>,
    folds: Vec<FoldInput<'py>>,
    response: String,
    seed: Option<SeedInput>,
    perfect: f64,
}

/// The scores by setting and fold, and how each fit ended that stopped short. `score` is called
/// on this thread, with a fold's number and its responses.
#[pyfunction]
fn search<'py>(
    py: Python<'py>,
    mut data: KernelDataInput<'py>,
    settings: SettingsInput,
    search: SearchInput<'py>,
    score: Py<PyAny>,
) -> PyResult<(Bound<'py, PyArray2<f64>>, Vec<String>)> {
    let folds = search.folds.iter().map(|fold| Fold {
        train: fold.train.slice(),
        test: fold.test.slice(),
        class_weights: fold.class_weights.slice(),
        gammas: fold.gammas.slice(),
    });
    let search = Search {
        n_classes: search.n_classes,
        classes: search.classes.slice(),
        weights: search.weights.slice(),
        costs: search.costs.slice(),
        folds: &collect(folds).map_err(exception)?,
        response: match search.response.as_str() {
            "class" => Response::Class { break_ties: false },
            "untied class" => Response::Class { break_ties: true },
            "pair values" => Response::PairValues,
            "class scores" => Response::ClassScores,
            "probabilities" => Response::Probabilities,
            other => return Err(PyValueError::new_err(format!("there is no response {other:?}"))),
        },
        seed: search.seed.as_ref().map(|seed| seed.0),
        perfect: search.perfect,
    };
    let (data, mut raised) = (data.take()?, None);
    let mut score = |fold: usize, responses: Array3<f64>| {
        let scores = attach(|py| {
            let scores = score.bind(py).call1((fold, PyArray3::from_owned_array(py, responses)))?;
            Ok(scores.extract::<Input1<f64>>()?.slice().to_vec())
        });
        scores.map_err(|error| {
            raised = Some(error);
            Error::Interrupted
        })
    };
    let findings = run(py, None, |context| {
        search.run(context, Source::new(context, data, true)?, settings.into(), &mut score)
    });
    let findings = raised.map_or(findings, Err)?;
    let failures = findings.failures.iter().map(|status| format!("{status:?}"));
    Ok((PyArray2::from_owned_array(py, findings.scores), collect(failures).map_err(exception)?))
}

/// `nu`, if there is one, sets the tube in place of `epsilon`.
#[pyfunction]
fn regress<'py>(
    py: Python<'py>,
    data: KernelDataInput<'py>,
    settings: SettingsInput,
    targets: Input1<'py, f64>,
    bounds: Input1<'py, f64>,
    epsilon: f64,
    nu: Option<f64>,
) -> PyResult<Bound<'py, PyDict>> {
    let (targets, bounds) = (targets.slice(), bounds.slice());
    let machine = train(py, data, true, settings, |context, source, settings| {
        svm::regress(
            context,
            source,
            settings,
            targets,
            bounds,
            nu.map_or(Tube::Epsilon(epsilon), Tube::Nu),
        )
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
    let machine = train(py, data, false, settings, |context, source, settings| {
        svm::enclose(context, source, settings, weights, nu)
    })?;
    single_solution(py, machine)
}

#[pyfunction]
fn pair_groups(counts: Input1<u32>) -> PyResult<Vec<(usize, Vec<usize>)>> {
    let groups = svm::pair_groups(counts.slice()).map_err(exception)?;
    Ok(groups.into_iter().map(|group| (group.len, group.outputs)).collect())
}

/// What gives the decision values of every pair of classes. They are counted a band of rows at a
/// time, and never held whole.
#[derive(FromPyObject)]
struct Decisions<'py> {
    expansion: Bound<'py, Expansion>,
    queries: Bound<'py, PyAny>,
    intercepts: Input1<'py, f64>,
}

impl<'py> Decisions<'py> {
    /// `shape` is that of the result for a number of rows, which `fill` writes.
    fn count<T: Element + Send, D: Dimension>(
        &self,
        n_classes: usize,
        shape: impl FnOnce(usize) -> D,
        fill: impl FnOnce(&Context, Queries, &mut [T]) -> Result<(), Error> + Send,
    ) -> PyResult<Output<'py, T, D>> {
        let (py, expansion) = (self.queries.py(), self.expansion.get());
        let mut input = expansion.queries(&self.queries)?;
        let queries = input.take()?;
        let mut result = Output::new(py, shape(queries.n_rows()))?;
        let (out, found) = (result.slice_mut(), expansion.model.n_outputs());
        run(py, None, |context| {
            ensure!(
                found == n_classes * (n_classes - 1) / 2,
                "classes_ does not match the {found} machines"
            );
            fill(context, queries, out)
        })?;
        Ok(result)
    }

    /// A value for each row and class, from `finish`.
    fn per_class(&self, n_classes: usize, finish: Finish<f64>) -> PyResult<Output<'py, f64, Ix2>> {
        let (model, intercepts) = (&self.expansion.get().model, self.intercepts.slice());
        self.count(
            n_classes,
            |n_rows| Ix2(n_rows, n_classes),
            |context, queries, out| model.evaluate(context, queries, intercepts, finish, out),
        )
    }
}

#[pyfunction]
fn winners<'py>(
    decisions: Decisions<'py>,
    n_classes: usize,
    break_ties: bool,
) -> PyResult<Output<'py, i64, Ix1>> {
    let ballot = Ballot::new(n_classes, break_ties).map_err(exception)?;
    let (model, intercepts) = (&decisions.expansion.get().model, decisions.intercepts.slice());
    decisions.count(n_classes, Ix1, |context, queries, out| {
        model.decide(context, queries, intercepts, &ballot, out)
    })
}

#[pyfunction]
fn scores<'py>(decisions: Decisions<'py>, n_classes: usize) -> PyResult<Output<'py, f64, Ix2>> {
    let ballot = Ballot::new(n_classes, true).map_err(exception)?;
    decisions.per_class(n_classes, &|values, out| {
        ballot.scores(values, out);
        Ok(())
    })
}

#[pyfunction]
fn probabilities<'py>(
    decisions: Decisions<'py>,
    has_weight: Input1<'py, bool>,
    slopes: Input1<'py, f64>,
    offsets: Input1<'py, f64>,
) -> PyResult<Output<'py, f64, Ix2>> {
    let has_weight = has_weight.slice();
    let sigmoids = Sigmoids::new(has_weight, slopes.slice(), offsets.slice()).map_err(exception)?;
    decisions.per_class(has_weight.len(), &|values, out| sigmoids.probabilities(values, out))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(classify, module)?)?;
    module.add_function(wrap_pyfunction!(search, module)?)?;
    module.add_function(wrap_pyfunction!(regress, module)?)?;
    module.add_function(wrap_pyfunction!(enclose, module)?)?;
    module.add_function(wrap_pyfunction!(pair_groups, module)?)?;
    module.add_function(wrap_pyfunction!(winners, module)?)?;
    module.add_function(wrap_pyfunction!(scores, module)?)?;
    module.add_function(wrap_pyfunction!(probabilities, module)?)
}
