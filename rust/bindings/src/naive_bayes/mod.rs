//! Naive Bayes: statistics per class, and predictions from a model's terms.

mod inputs;

use ndarray::{Ix1, Ix2, Ix3, IxDyn};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use statrs_py_core::naive_bayes::{self as bayes, Counts, Slots, Term};
use statrs_py_core::prediction::answer::Answer;

use self::inputs::{LabelsInput, ReadingInput};
use crate::arrays::{Input, Input1, Input2, InputDyn, Output};
use crate::call::{exception, run};
use crate::table::DataInput;

#[pyfunction]
fn class_totals<'py>(py: Python<'py>, labels: LabelsInput<'py>) -> PyResult<Output<'py, f64, Ix1>> {
    let mut output = Output::new(py, labels.2)?;
    let (labels, totals) = (labels.labels().map_err(exception)?, output.slice_mut());
    run(py, None, |context| labels.totals(context, totals))?;
    Ok(output)
}

/// The weight, mean and variance of each class and column.
#[pyfunction]
fn class_moments<'py>(
    py: Python<'py>,
    data: DataInput<'py>,
    reading: ReadingInput,
    labels: LabelsInput<'py>,
) -> PyResult<Output<'py, f64, Ix3>> {
    let n_classes = labels.2;
    let (table, labels) = (data.table().map_err(exception)?, labels.labels().map_err(exception)?);
    let mut output = Output::new(py, (n_classes, table.shape().1, 3))?;
    let moments = output.slice_mut().as_chunks_mut().0;
    run(py, None, |context| bayes::class_moments(context, &table, reading.0, labels, moments))?;
    Ok(output)
}

/// The moments of each class and column over two sets of rows, and those of each column.
#[pyfunction]
fn merge_moments<'py>(
    py: Python<'py>,
    earlier: Input<'py, f64, Ix3>,
    later: Input<'py, f64, Ix3>,
) -> PyResult<(Output<'py, f64, Ix3>, Output<'py, f64, Ix2>)> {
    let mut by_class = Output::new(py, earlier.view().raw_dim())?;
    let mut by_column = Output::new(py, (later.shape()[1], 3))?;
    by_class.slice_mut().copy_from_slice(earlier.slice());
    let moments = by_class.slice_mut().as_chunks_mut().0;
    let (later, pooled) = (later.slice().as_chunks().0, by_column.slice_mut().as_chunks_mut().0);
    run(py, None, |_| bayes::merge_moments(moments, later, pooled))?;
    Ok((by_class, by_column))
}

#[pyfunction]
fn sum_features<'py>(
    py: Python<'py>,
    data: DataInput<'py>,
    reading: ReadingInput,
    labels: LabelsInput<'py>,
) -> PyResult<Output<'py, f64, Ix2>> {
    let features = data.features().map_err(exception)?;
    let mut output = Output::new(py, (labels.2, features.shape().1))?;
    let (labels, sums) = (labels.labels().map_err(exception)?, output.slice_mut());
    run(py, None, |context| bayes::sum_features(context, &features, reading.0, labels, sums))?;
    Ok(output)
}

#[pyfunction]
fn whole_number_ranges<'py>(
    py: Python<'py>,
    data: DataInput<'py>,
) -> PyResult<Output<'py, f64, Ix2>> {
    let table = data.table().map_err(exception)?;
    let mut output = Output::new(py, (table.shape().1, 2))?;
    let ranges = output.slice_mut().as_chunks_mut().0;
    run(py, None, |context| bayes::whole_number_ranges(context, &table, ranges))?;
    Ok(output)
}

#[pyfunction]
fn count_slots<'py>(
    py: Python<'py>,
    data: DataInput<'py>,
    ranges: Input2<'py, i64>,
    labels: LabelsInput<'py>,
) -> PyResult<Output<'py, f64, Ix2>> {
    let table = data.table().map_err(exception)?;
    let slots = Slots::new(ranges.slice().as_chunks().0).map_err(exception)?;
    let mut output = Output::new(py, (labels.2, slots.n_slots()))?;
    let (labels, counts) = (labels.labels().map_err(exception)?, output.slice_mut());
    run(py, None, |context| bayes::count_slots(context, &table, &slots, labels, counts))?;
    Ok(output)
}

#[pyfunction]
fn log<'py>(py: Python<'py>, values: InputDyn<'py, f64>) -> PyResult<Output<'py, f64, IxDyn>> {
    let mut output = Output::new(py, values.shape())?;
    let (values, out) = (values.slice(), output.slice_mut());
    run(py, None, |context| bayes::logarithms(context, values, out))?;
    Ok(output)
}

type Weights<'py> = Input2<'py, f64>;
type ByClass<'py> = Output<'py, f64, Ix1>;
type ByClassAndColumn<'py> = Output<'py, f64, Ix2>;

/// The log of each smoothed count's share of its class, and each class's smoothed total.
#[pyfunction]
fn log_shares<'py>(
    py: Python<'py>,
    counts: Input2<'py, f64>,
    alpha: Input1<'py, f64>,
) -> PyResult<(ByClassAndColumn<'py>, ByClass<'py>)> {
    let shape = counts.view().dim();
    let counts = Counts::new(counts.slice(), shape.1, alpha.slice()).map_err(exception)?;
    let (mut logs, mut totals) = (Output::new(py, shape)?, Output::new(py, shape.0)?);
    let outputs = (logs.slice_mut(), totals.slice_mut());
    run(py, None, |context| bayes::log_shares(context, counts, outputs.0, outputs.1))?;
    Ok((logs, totals))
}

/// Each feature's log probability and log odds, and the log probability that all are absent.
#[pyfunction]
fn bernoulli_logs<'py>(
    py: Python<'py>,
    counts: Input2<'py, f64>,
    alpha: Input1<'py, f64>,
    class_counts: Input1<'py, f64>,
) -> PyResult<(ByClassAndColumn<'py>, ByClassAndColumn<'py>, ByClass<'py>)> {
    let (shape, rows) = (counts.view().dim(), class_counts.slice());
    let counts = Counts::new(counts.slice(), shape.1, alpha.slice()).map_err(exception)?;
    let mut all = (Output::new(py, shape)?, Output::new(py, shape)?, Output::new(py, shape.0)?);
    let outputs = (all.0.slice_mut(), all.1.slice_mut(), all.2.slice_mut());
    run(py, None, |context| bayes::bernoulli_logs(context, counts, rows, outputs))?;
    Ok(all)
}

/// The answer of the given name, and whether all scores were regular.
#[pyfunction]
#[pyo3(signature = (answer, offsets, gaussian=None, linear=None, categorical=None))]
fn predict<'py>(
    py: Python<'py>,
    answer: &str,
    offsets: Input1<'py, f64>,
    gaussian: Option<(DataInput<'py>, ReadingInput, Weights<'py>, Weights<'py>)>,
    linear: Option<(DataInput<'py>, ReadingInput, Weights<'py>)>,
    categorical: Option<(DataInput<'py>, Input2<'py, i64>, Input1<'py, i64>, Weights<'py>)>,
) -> PyResult<(Bound<'py, PyAny>, bool)> {
    let mut terms = Vec::new();
    if let Some((data, ReadingInput(reading), means, variances)) = &gaussian {
        let (table, reading) = (data.table().map_err(exception)?, *reading);
        terms.push(Term::Gaussian {
            table,
            reading,
            means: means.view(),
            variances: variances.view(),
        });
    }
    if let Some((data, ReadingInput(reading), weights)) = &linear {
        let features = data.features().map_err(exception)?;
        terms.push(Term::Linear { features, reading: *reading, weights: weights.view() });
    }
    if let Some((data, ranges, columns, weights)) = &categorical {
        let table = data.table().map_err(exception)?;
        let slots = Slots::new(ranges.slice().as_chunks().0).map_err(exception)?;
        terms.push(Term::Categorical {
            table,
            slots,
            columns: columns.slice(),
            weights: weights.view(),
        });
    }
    let (n_rows, offsets) = (terms.first().map_or(0, Term::n_rows), offsets.slice());
    let fill =
        |answer: Answer| run(py, None, |context| bayes::predict(context, offsets, &terms, answer));
    if answer == "classes" {
        let mut output = Output::new(py, n_rows)?;
        let regular = fill(Answer::Classes(output.slice_mut()))?;
        return Ok((output.into_bound_py_any(py)?, regular));
    }
    let mut output = Output::new(py, (n_rows, offsets.len()))?;
    let regular = fill(match answer {
        "scores" => Answer::Scores(output.slice_mut()),
        "log probabilities" => Answer::LogProbabilities(output.slice_mut()),
        "probabilities" => Answer::Probabilities(output.slice_mut()),
        other => return Err(PyValueError::new_err(format!("unknown answer {other:?}"))),
    })?;
    Ok((output.into_bound_py_any(py)?, regular))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(class_totals, module)?)?;
    module.add_function(wrap_pyfunction!(class_moments, module)?)?;
    module.add_function(wrap_pyfunction!(merge_moments, module)?)?;
    module.add_function(wrap_pyfunction!(sum_features, module)?)?;
    module.add_function(wrap_pyfunction!(whole_number_ranges, module)?)?;
    module.add_function(wrap_pyfunction!(count_slots, module)?)?;
    module.add_function(wrap_pyfunction!(log, module)?)?;
    module.add_function(wrap_pyfunction!(log_shares, module)?)?;
    module.add_function(wrap_pyfunction!(bernoulli_logs, module)?)?;
    module.add_function(wrap_pyfunction!(predict, module)?)
}
