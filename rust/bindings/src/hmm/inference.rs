//! What a model says about data, and draws from it.

use ndarray::{Ix1, Ix2};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use statrs_py_core::Error;
use statrs_py_core::hmm::emission::{Observations, RowSampler, Sampler};
use statrs_py_core::hmm::{self, Inference};
use statrs_py_core::random::Seed;

use super::inputs::{ModelInput, SequencesInput};
use crate::arrays::{Input1, Output};
use crate::call::run;
use crate::seed::SeedInput;

/// Runs `work`, which fills a new array whose `shape` follows from the states and the data.
fn infer<'py, T: numpy::Element, D: ndarray::Dimension, R: Send>(
    py: Python<'py>,
    input: &ModelInput,
    data: &SequencesInput,
    shape: impl FnOnce(usize, &Observations) -> D,
    work: impl FnOnce(&mut Inference, &mut [T]) -> Result<R, Error> + Send,
) -> PyResult<(R, Output<'py, T, D>)> {
    let model = if input.is_chain_alone() { None } else { Some(input.model()?) };
    let (start, transitions, data) = (input.1.view(), input.2.view(), data.observations()?);
    let mut output = Output::new(py, shape(start.len(), &data))?;
    let out = output.slice_mut();
    let result = run(py, None, |context| {
        let mut inference = match &model {
            Some(model) => Inference::new(context, model, &data)?,
            None => Inference::of_log_likelihoods(context, start, transitions, &data)?,
        };
        work(&mut inference, out)
    })?;
    Ok((result, output))
}

fn row_by_state(states: usize, data: &Observations) -> Ix2 {
    Ix2(data.rows(), states)
}

#[pyfunction]
fn log_likelihoods<'py>(
    py: Python<'py>,
    model: ModelInput,
    data: SequencesInput,
) -> PyResult<(f64, Output<'py, f64, Ix1>)> {
    infer(py, &model, &data, |_, data| Ix1(data.sequences()), |hmm, out| hmm.log_likelihoods(out))
}

#[pyfunction]
fn log_predictions<'py>(
    py: Python<'py>,
    model: ModelInput,
    data: SequencesInput,
    state: Option<Input1<f64>>,
) -> PyResult<Output<'py, f64, Ix2>> {
    let state = state.as_ref().map(Input1::slice);
    let shape = |states, data: &Observations| Ix2(data.sequences(), states);
    let ((), output) = infer(py, &model, &data, shape, |hmm, out| {
        state.map_or(Ok(()), |state| hmm.resume_from(state))?;
        hmm.log_predictions(out)
    })?;
    Ok(output)
}

#[pyfunction]
fn filter<'py>(
    py: Python<'py>,
    model: ModelInput,
    data: SequencesInput,
    state: Option<Input1<f64>>,
) -> PyResult<(f64, Output<'py, f64, Ix2>)> {
    let state = state.as_ref().map(Input1::slice);
    infer(py, &model, &data, row_by_state, |hmm, out| {
        state.map_or(Ok(()), |state| hmm.resume_from(state))?;
        hmm.filter(out)
    })
}

#[pyfunction]
fn posteriors<'py>(
    py: Python<'py>,
    model: ModelInput,
    data: SequencesInput,
) -> PyResult<(f64, Output<'py, f64, Ix2>)> {
    infer(py, &model, &data, row_by_state, |hmm, out| hmm.posteriors(out))
}

#[pyfunction]
fn decode<'py>(
    py: Python<'py>,
    model: ModelInput,
    data: SequencesInput,
    stepwise: bool,
) -> PyResult<(f64, Output<'py, i64, Ix1>)> {
    infer(
        py,
        &model,
        &data,
        |_, data| Ix1(data.rows()),
        |hmm, path| if stepwise { hmm.best_states(path) } else { hmm.best_path(path) },
    )
}

#[pyfunction]
fn sample_paths<'py>(
    py: Python<'py>,
    model: ModelInput,
    data: SequencesInput,
    count: usize,
    rng: SeedInput,
) -> PyResult<Output<'py, i64, Ix2>> {
    let shape = |_, data: &Observations| Ix2(count, data.rows());
    Ok(infer(py, &model, &data, shape, |hmm, paths| hmm.sample_paths(rng.0, paths))?.1)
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
    let (model, mut states) = (model.model()?, Output::new(py, rows.get())?);
    let (path, columns) = (states.slice_mut(), model.emission.columns());
    let sampler = run(py, None, |context| {
        hmm::sample_states(context, &model, first, rng.0, path)?;
        model.emission.sampler(context, path, trials)
    })?;
    let values = match &sampler {
        Sampler::Counts(fill) => sample_rows(py, fill, path, columns, rng.0)?,
        Sampler::Reals(fill) => sample_rows(py, fill, path, columns, rng.0)?,
    };
    Ok((values, states))
}

fn sample_rows<'py, T: numpy::Element>(
    py: Python<'py>,
    fill: &RowSampler<T>,
    path: &[i64],
    columns: usize,
    seed: Seed,
) -> PyResult<Bound<'py, PyAny>> {
    let mut values = Output::new(py, (path.len(), columns))?;
    let out = values.slice_mut();
    run(py, None, |context| hmm::sample_rows(context, fill, path, seed, out))?;
    values.into_bound_py_any(py)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(log_likelihoods, module)?)?;
    module.add_function(wrap_pyfunction!(log_predictions, module)?)?;
    module.add_function(wrap_pyfunction!(filter, module)?)?;
    module.add_function(wrap_pyfunction!(posteriors, module)?)?;
    module.add_function(wrap_pyfunction!(decode, module)?)?;
    module.add_function(wrap_pyfunction!(sample_paths, module)?)?;
    module.add_function(wrap_pyfunction!(sample, module)?)
}
