//! Hidden Markov models. A model is `(kind, start, transitions, emission arrays)`, and data are
//! `(X, lengths, trials)`.

use std::borrow::Cow;

use ndarray::{Ix1, Ix2};
use numpy::prelude::*;
use numpy::{PyArray1, PyUntypedArray};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use statrs_py_core::Error;
use statrs_py_core::hmm::emission::{Table, Values};
use statrs_py_core::hmm::learn::{self, Prior, Rules, Tie, Training};
use statrs_py_core::hmm::{self, Inference, Kind, Model, Observations};

use crate::arrays::{Input1, Input2, InputDyn, Output};
use crate::call::{exception, run};
use crate::seed::SeedInput;

type Floats<'py> = InputDyn<'py, f64>;

#[derive(FromPyObject)]
struct ModelInput<'py>(String, Floats<'py>, Floats<'py>, Vec<Floats<'py>>);

impl ModelInput<'_> {
    fn model(&self) -> PyResult<Model<'_>> {
        let Self(kind, start, transitions, emission) = self;
        let kind = match kind.as_str() {
            "categorical" => Kind::Categorical,
            "poisson" => Kind::Poisson,
            "multinomial" => Kind::Multinomial,
            "diagonal" => Kind::Diagonal,
            "full" => Kind::Full,
            "given" => Kind::Given,
            _ => return Err(PyValueError::new_err(format!("unknown emission {kind:?}"))),
        };
        let emission = emission.iter().map(|array| Cow::from(array.slice())).collect();
        let (start, transitions) = (start.slice().into(), transitions.slice().into());
        Ok(Model { kind, start, transitions, emission })
    }
}

/// The common dtypes are borrowed as they are; any other becomes `float64` or `int64`.
enum ValuesInput<'py> {
    F64(Input2<'py, f64>),
    F32(Input2<'py, f32>),
    I64(Input2<'py, i64>),
    I32(Input2<'py, i32>),
    U8(Input2<'py, u8>),
}

impl<'py> FromPyObject<'_, 'py> for ValuesInput<'py> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let dtype = object.cast::<PyUntypedArray>()?.dtype();
        Ok(match (dtype.kind(), dtype.itemsize()) {
            (b'f', ..=4) => Self::F32(object.extract()?),
            (b'b' | b'u', 1) => Self::U8(object.extract()?),
            (b'i', ..=4) | (b'u', 2) => Self::I32(object.extract()?),
            (b'i', _) => Self::I64(object.extract()?),
            _ => Self::F64(object.extract()?),
        })
    }
}

/// The values, and whether they are those of the transpose: column-major data are not copied.
struct TableInput<'py>(ValuesInput<'py>, bool);

impl<'py> FromPyObject<'_, 'py> for TableInput<'py> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let array = object.cast::<PyUntypedArray>()?;
        if array.is_fortran_contiguous() && !array.is_c_contiguous() {
            return Ok(Self(array.getattr("T")?.extract()?, true));
        }
        Ok(Self(object.extract()?, false))
    }
}

#[derive(FromPyObject)]
struct DataInput<'py>(TableInput<'py>, Option<Input1<'py, i64>>, Option<Floats<'py>>);

impl DataInput<'_> {
    fn observations(&self) -> PyResult<Observations<'_>> {
        let &Self(TableInput(ref table, by_column), ref lengths, ref trials) = self;
        let (values, shape) = match table {
            ValuesInput::F64(array) => (Values::F64(array.slice()), array.shape()),
            ValuesInput::F32(array) => (Values::F32(array.slice()), array.shape()),
            ValuesInput::I64(array) => (Values::I64(array.slice()), array.shape()),
            ValuesInput::I32(array) => (Values::I32(array.slice()), array.shape()),
            ValuesInput::U8(array) => (Values::U8(array.slice()), array.shape()),
        };
        let (rows, columns) = if by_column { (shape[1], shape[0]) } else { (shape[0], shape[1]) };
        let table = Table { values, rows, columns, by_column };
        let trials = trials.as_ref().map_or(&[][..], Floats::slice);
        Observations::new(table, lengths.as_ref().map(Input1::slice), trials).map_err(exception)
    }
}

/// Runs `work`, which fills a new array of the shape that `shape` gives.
fn infer<'py, T: numpy::Element, D: ndarray::Dimension, R: Send>(
    py: Python<'py>,
    (model, data): (ModelInput, DataInput),
    shape: impl FnOnce(&Model, &Observations) -> D,
    work: impl FnOnce(&mut Inference, &mut [T]) -> Result<R, Error> + Send,
) -> PyResult<(R, Output<'py, T, D>)> {
    let (model, data) = (model.model()?, data.observations()?);
    let mut output = Output::new(py, shape(&model, &data))?;
    let out = output.slice_mut();
    let result = run(py, None, |context| work(&mut Inference::new(context, &model, &data)?, out))?;
    Ok((result, output))
}

fn row_by_state(model: &Model, data: &Observations) -> Ix2 {
    Ix2(data.rows(), model.states())
}

#[pyfunction]
fn log_likelihoods<'py>(
    py: Python<'py>,
    model: ModelInput,
    data: DataInput,
) -> PyResult<(f64, Output<'py, f64, Ix1>)> {
    infer(py, (model, data), |_, data| Ix1(data.sequences()), |hmm, out| hmm.log_likelihoods(out))
}

#[pyfunction]
fn log_predictions<'py>(
    py: Python<'py>,
    model: ModelInput,
    data: DataInput,
    state: Option<Input1<f64>>,
) -> PyResult<Output<'py, f64, Ix2>> {
    let state = state.as_ref().map(Input1::slice);
    let shape = |model: &Model, data: &Observations| Ix2(data.sequences(), model.states());
    let ((), output) = infer(py, (model, data), shape, |hmm, out| {
        state.map_or(Ok(()), |state| hmm.resume_from(state))?;
        hmm.log_predictions(out)
    })?;
    Ok(output)
}

#[pyfunction]
fn filter<'py>(
    py: Python<'py>,
    model: ModelInput,
    data: DataInput,
    state: Option<Input1<f64>>,
) -> PyResult<(f64, Output<'py, f64, Ix2>)> {
    let state = state.as_ref().map(Input1::slice);
    infer(py, (model, data), row_by_state, |hmm, out| {
        state.map_or(Ok(()), |state| hmm.resume_from(state))?;
        hmm.filter(out)
    })
}

#[pyfunction]
fn posteriors<'py>(
    py: Python<'py>,
    model: ModelInput,
    data: DataInput,
) -> PyResult<(f64, Output<'py, f64, Ix2>)> {
    infer(py, (model, data), row_by_state, |hmm, out| hmm.posteriors(out))
}

#[pyfunction]
fn decode<'py>(
    py: Python<'py>,
    model: ModelInput,
    data: DataInput,
    stepwise: bool,
) -> PyResult<(f64, Output<'py, i64, Ix1>)> {
    infer(
        py,
        (model, data),
        |_, data| Ix1(data.rows()),
        |hmm, path| if stepwise { hmm.best_states(path) } else { hmm.best_path(path) },
    )
}

#[pyfunction]
fn sample_paths<'py>(
    py: Python<'py>,
    model: ModelInput,
    data: DataInput,
    count: usize,
    rng: SeedInput,
) -> PyResult<Output<'py, i64, Ix2>> {
    let shape = |_: &Model, data: &Observations| Ix2(count, data.rows());
    Ok(infer(py, (model, data), shape, |hmm, paths| hmm.sample_paths(rng.0, paths))?.1)
}

#[pyfunction]
fn sample<'py>(
    py: Python<'py>,
    model: ModelInput,
    rows: std::num::NonZeroUsize,
    first: Option<usize>,
    trials: u64,
    rng: SeedInput,
) -> PyResult<(Bound<'py, PyAny>, Output<'py, i64, Ix1>)> {
    let model = model.model()?;
    let shape = (rows.get(), model.columns().map_err(exception)?);
    let mut states = Output::new(py, rows.get())?;
    let path = states.slice_mut();
    run(py, None, |context| hmm::sample_states(context, &model, first, rng.0, path))?;
    let along = (&*path, rng.0);
    let values = if matches!(model.kind, Kind::Diagonal | Kind::Full) {
        let mut values = Output::new(py, shape)?;
        let out = values.slice_mut();
        run(py, None, |context| hmm::sample_reals(context, &model, along, out))?;
        values.into_bound_py_any(py)?
    } else {
        let mut values = Output::new(py, shape)?;
        let out = values.slice_mut();
        run(py, None, |context| hmm::sample_counts(context, &model, along, trials, out))?;
        values.into_bound_py_any(py)?
    };
    Ok((values, states))
}

#[derive(FromPyObject)]
struct RulesInput<'py> {
    letters: String,
    start: Floats<'py>,
    transitions: Floats<'py>,
    probabilities: Floats<'py>,
    mean: Floats<'py>,
    mean_weight: Floats<'py>,
    scatter: Floats<'py>,
    scatter_weight: Floats<'py>,
    floor: Floats<'py>,
    tie: String,
}

impl RulesInput<'_> {
    fn rules(&self) -> Rules<'_> {
        Rules {
            letters: &self.letters,
            start: Prior(self.start.slice()),
            transitions: Prior(self.transitions.slice()),
            probabilities: Prior(self.probabilities.slice()),
            mean: Prior(self.mean.slice()),
            mean_weight: Prior(self.mean_weight.slice()),
            scatter: Prior(self.scatter.slice()),
            scatter_weight: Prior(self.scatter_weight.slice()),
            floor: Prior(self.floor.slice()),
            tie: match self.tie.as_str() {
                "columns" => Tie::Columns,
                "components" => Tie::Components,
                "states" => Tie::States,
                _ => Tie::Nothing,
            },
        }
    }
}

/// One start of Baum-Welch, which lives as long as one fit.
#[pyclass(module = "statrs_py._statrs.hmm")]
struct Run(learn::Run);

#[pymethods]
impl Run {
    #[new]
    fn new(start: ModelInput, leaps: bool) -> PyResult<Self> {
        learn::Run::new(&start.model()?, leaps).map(Self).map_err(exception)
    }

    /// The flattened start, transitions and emission arrays.
    fn arrays<'py>(&self, py: Python<'py>) -> Vec<Bound<'py, PyArray1<f64>>> {
        arrays(py, &self.0.model)
    }

    /// The same of the model whose statistics `update` wants next.
    fn candidate<'py>(&self, py: Python<'py>) -> Vec<Bound<'py, PyArray1<f64>>> {
        arrays(py, self.0.candidate())
    }

    /// The log-likelihoods from iteration `first` on.
    fn history(&self, first: usize) -> Vec<f64> {
        self.0.history.get(first..).unwrap_or_default().to_vec()
    }

    #[getter]
    fn iterations(&self) -> usize {
        self.0.history.len()
    }

    #[getter]
    fn degenerate(&self) -> bool {
        self.0.degenerate
    }

    #[getter]
    fn converged(&self) -> bool {
        self.0.converged
    }

    #[setter]
    fn set_converged(&mut self, converged: bool) {
        self.0.converged = converged;
    }

    /// Takes the sum of `statistics` over the partitions.
    fn update(
        &mut self,
        py: Python<'_>,
        rules: RulesInput,
        statistics: Input1<f64>,
        tolerance: f64,
    ) -> PyResult<()> {
        let (own, rules, statistics) = (&mut self.0, rules.rules(), statistics.slice());
        run(py, None, |context| learn::update(context, own, &rules, statistics, tolerance))
    }
}

/// Takes each run on until it converges or has done that many iterations in all.
#[pyfunction]
fn fit(
    py: Python<'_>,
    mut runs: Vec<PyRefMut<Run>>,
    data: DataInput,
    labels: Option<Input1<i64>>,
    rules: RulesInput,
    iterations: usize,
    tolerance: f64,
) -> PyResult<()> {
    let runs = runs.iter_mut().map(|run| &mut run.0).collect();
    let (data, labels) = (&data.observations()?, labels.as_ref().map(Input1::slice));
    let training = Training { data, labels, rules: rules.rules(), iterations, tolerance };
    run(py, None, |context| training.fit(context, runs))
}

fn arrays<'py>(py: Python<'py>, model: &Model) -> Vec<Bound<'py, PyArray1<f64>>> {
    let arrays = [&model.start, &model.transitions].into_iter().chain(&model.emission);
    arrays.map(|array| PyArray1::from_slice(py, array)).collect()
}

#[pyfunction]
fn statistics<'py>(
    py: Python<'py>,
    model: ModelInput,
    data: DataInput,
    first: bool,
) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let (model, data) = (model.model()?, data.observations()?);
    let statistics = run(py, None, |context| learn::statistics(context, &model, &data, first))?;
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
    let (values, mut clusters) = (columns.slice(), known.slice().to_vec());
    run(py, None, |context| learn::k_means(context, values, (k, rounds), rng.0, &mut clusters))?;
    Ok(PyArray1::from_vec(py, clusters))
}

#[pyfunction]
fn first_improper_row(probabilities: Floats) -> Option<usize> {
    hmm::first_improper_row(probabilities.slice(), *probabilities.shape().last()?)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("MOST_STATES", hmm::MOST_STATES)?;
    module.add_function(wrap_pyfunction!(log_likelihoods, module)?)?;
    module.add_function(wrap_pyfunction!(log_predictions, module)?)?;
    module.add_function(wrap_pyfunction!(filter, module)?)?;
    module.add_function(wrap_pyfunction!(posteriors, module)?)?;
    module.add_function(wrap_pyfunction!(decode, module)?)?;
    module.add_function(wrap_pyfunction!(sample_paths, module)?)?;
    module.add_function(wrap_pyfunction!(sample, module)?)?;
    module.add_function(wrap_pyfunction!(fit, module)?)?;
    module.add_function(wrap_pyfunction!(statistics, module)?)?;
    module.add_function(wrap_pyfunction!(k_means, module)?)?;
    module.add_class::<Run>()?;
    module.add_function(wrap_pyfunction!(first_improper_row, module)?)
}
