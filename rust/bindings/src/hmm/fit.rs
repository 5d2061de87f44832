//! Baum-Welch, and the search among its optima.

use std::sync::OnceLock;

use ndarray::{ArrayViewD, IxDyn};
use numpy::PyArray1;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use statrs_py_core::Error;
use statrs_py_core::hmm::baum_welch::{self, Search, Source, Stop, Trainer};
use statrs_py_core::hmm::{self, Model};
use statrs_py_core::memory::copied;

use super::inputs::{ModelInput, RulesInput, SequencesInput};
use crate::arrays::{Input1, Input2, Output};
use crate::call::{exception, run};
use crate::seed::SeedInput;

/// The fields of `statrs_py.hmm._training.Training`.
#[derive(FromPyObject)]
struct TrainingInput<'py> {
    /// None if the data are partitioned.
    data: Option<SequencesInput<'py>>,
    labels: Option<Input1<'py, i64>>,
    /// For partitioned data: from a list of models to the sum of each one's `statistics`.
    sum_statistics: Option<Py<PyAny>>,
    rules: RulesInput<'py>,
    rows: usize,
    tol: f64,
}

impl TrainingInput<'_> {
    fn train<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(Trainer) -> Result<T, Error> + Send,
    ) -> PyResult<T> {
        let data = self.data.as_ref().map(SequencesInput::observations).transpose()?;
        let (labels, rules) = (self.labels.as_ref().map(Input1::slice), &self.rules.rules());
        let (function, raised) = (&self.sum_statistics, OnceLock::new());
        let remote = |models: &[&Model<'static>]| {
            crate::shutdown::attach(|py| sum_statistics(function.into_bound_py_any(py)?, models))
                .map_err(|error| {
                    raised.get_or_init(|| error);
                    Error::Interrupted
                })
        };
        let outcome = run(py, None, |context| {
            let source = match &data {
                Some(data) => Source::Local { data, labels },
                None => Source::Partitioned(&remote),
            };
            work(Trainer { context, source, rules })
        });
        raised.into_inner().map_or(outcome, Err)
    }
}

fn sum_statistics(
    function: Bound<'_, PyAny>,
    models: &[&Model<'static>],
) -> PyResult<Vec<Vec<f64>>> {
    let models =
        models.iter().map(|model| to_python(function.py(), model)).collect::<PyResult<Vec<_>>>()?;
    let totals: Vec<Input1<f64>> = function.call1((models,))?.extract()?;
    totals.iter().map(|own| copied(own.slice()).map_err(exception)).collect()
}

/// The model in the form of a [`ModelInput`].
fn to_python<'py>(py: Python<'py>, model: &Model) -> PyResult<Bound<'py, PyAny>> {
    let emission = model.emission.arrays().into_iter().map(|array| to_numpy(py, array));
    let start = to_numpy(py, model.start.view().into_dyn())?;
    let transitions = to_numpy(py, model.transitions.view().into_dyn())?;
    (model.emission.kind().name, start, transitions, emission.collect::<PyResult<Vec<_>>>()?)
        .into_bound_py_any(py)
}

fn to_numpy<'py>(py: Python<'py>, array: ArrayViewD<f64>) -> PyResult<Output<'py, f64, IxDyn>> {
    let mut copy = Output::new(py, array.raw_dim())?;
    copy.slice_mut().copy_from_slice(array.as_slice().expect("parameters are in C order"));
    Ok(copy)
}

/// One climb of Baum-Welch, which lives as long as one fit.
#[pyclass(module = "statrs_py._statrs.hmm")]
struct Run(baum_welch::Run);

#[pymethods]
impl Run {
    /// A run that follows the textbook, with no extrapolation.
    #[new]
    fn new(start: ModelInput) -> PyResult<Self> {
        baum_welch::Run::new(&start.model()?, false).map(Self).map_err(exception)
    }

    /// Goes on until it converges or has done that many iterations in all.
    fn advance(
        &mut self,
        py: Python<'_>,
        training: TrainingInput,
        iterations: usize,
    ) -> PyResult<()> {
        let (own, stop) = (&mut self.0, Stop { iterations, tolerance: training.tol });
        training.train(py, |trainer| trainer.advance([own], stop))
    }

    fn model<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        to_python(py, &self.0.model)
    }

    /// The log-likelihoods from iteration `first` on.
    fn history(&self, first: usize) -> &[f64] {
        self.0.history.get(first..).unwrap_or_default()
    }

    fn has_converged(&self, tolerance: f64) -> bool {
        self.0.has_converged(tolerance)
    }

    #[getter]
    fn iterations(&self) -> usize {
        self.0.history.len()
    }

    /// Each collapsed state, and whether it sits on equal values and not just on too few rows.
    #[getter]
    fn collapsed(&self) -> Vec<(usize, bool)> {
        self.0.collapsed.iter().map(|own| (own.state, own.is_on_ties)).collect()
    }

    #[getter]
    fn occupancy<'py>(&self, py: Python<'py>) -> PyResult<Output<'py, f64, IxDyn>> {
        to_numpy(py, self.0.occupancy.view().into_dyn())
    }
}

/// The best run that can be found from these starts.
#[pyfunction]
fn search(
    py: Python<'_>,
    training: TrainingInput,
    starts: Vec<ModelInput>,
    iterations: usize,
    may_rearrange: bool,
    rng: SeedInput,
) -> PyResult<Run> {
    let starts = starts.iter().map(ModelInput::model).collect::<PyResult<Vec<_>>>()?;
    let (stop, rows, seed) = (Stop { iterations, tolerance: training.tol }, training.rows, rng.0);
    training
        .train(py, |trainer| Search { trainer, stop, rows, may_rearrange, seed }.best(&starts))
        .map(Run)
}

#[pyfunction]
fn statistics<'py>(
    py: Python<'py>,
    model: ModelInput,
    data: SequencesInput,
) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let (model, data) = (model.model()?, data.observations()?);
    let statistics = run(py, None, |context| baum_welch::statistics(context, &model, &data))?;
    Ok(PyArray1::from_vec(py, statistics))
}

/// The cluster of each point. `columns` has a row for each coordinate.
#[pyfunction]
fn k_means<'py>(
    py: Python<'py>,
    columns: Input2<f64>,
    known: Input1<i64>,
    k: usize,
    rounds: usize,
    rng: SeedInput,
) -> PyResult<Bound<'py, PyArray1<i64>>> {
    let (values, mut clusters) = (columns.slice(), copied(known.slice()).map_err(exception)?);
    run(py, None, |context| hmm::k_means(context, values, k, rounds, rng.0, &mut clusters))?;
    Ok(PyArray1::from_vec(py, clusters))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Run>()?;
    module.add_function(wrap_pyfunction!(search, module)?)?;
    module.add_function(wrap_pyfunction!(statistics, module)?)?;
    module.add_function(wrap_pyfunction!(k_means, module)?)
}
