//! Naive Bayes: statistics per class, and predictions from a model's terms.

mod inputs;

use ndarray::{Ix1, Ix2, Ix3, IxDyn};
use numpy::PyArray1;
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use statrs_py_core::naive_bayes::{
    self as bayes, BernoulliLogs, Counts, NumberSummary, Slots, Term,
};
use statrs_py_core::prediction::answer::Answer;

use self::inputs::{
    CategoricalInput, GaussianInput, LabelsInput, LinearInput, ReadingInput, SummaryInput, features,
};
use crate::arrays::{Input1, Input2, InputDyn, Output};
use crate::call::{exception, run};
use crate::table::DataInput;

#[pyfunction]
fn class_totals<'py>(py: Python<'py>, labels: LabelsInput<'py>) -> PyResult<Output<'py, f64, Ix1>> {
    let mut output = Output::new(py, labels.n_classes)?;
    let (labels, totals) = (labels.labels().map_err(exception)?, output.slice_mut());
    run(py, None, |context| labels.totals(context, totals))?;
    Ok(output)
}

/// The fields of Python's `NumberSummary`.
type SummaryOutput<'py> = (Output<'py, f64, Ix3>, Bound<'py, PyArray1<f64>>, Output<'py, u8, Ix1>);

fn summary_output<'py>(py: Python<'py>, summary: NumberSummary) -> PyResult<SummaryOutput<'py>> {
    let ((n_classes, n_cols), levels) = (summary.moments.dim(), summary.levels);
    let mut moments = Output::new(py, (n_classes, n_cols, 3))?;
    for (out, own) in moments.slice_mut().as_chunks_mut().0.iter_mut().zip(&summary.moments) {
        *out = [own.weight, own.mean, own.sd];
    }
    let mut counts = Output::new(py, levels.counts().len())?;
    counts.slice_mut().copy_from_slice(levels.counts());
    Ok((moments, PyArray1::from_vec(py, levels.into_values()), counts))
}

#[pyfunction]
fn summarise_numbers<'py>(
    py: Python<'py>,
    data: DataInput<'py>,
    reading: ReadingInput,
    labels: LabelsInput<'py>,
) -> PyResult<SummaryOutput<'py>> {
    let (table, labels) = (data.table().map_err(exception)?, labels.labels().map_err(exception)?);
    let summary = run(py, None, |context| NumberSummary::new(context, &table, reading.0, labels))?;
    summary_output(py, summary)
}

#[pyfunction]
fn merge_summaries<'py>(
    py: Python<'py>,
    earlier: SummaryInput<'py>,
    later: SummaryInput<'py>,
) -> PyResult<SummaryOutput<'py>> {
    let merged = earlier.summary().and_then(|earlier| earlier.merge(&later.summary()?));
    summary_output(py, merged.map_err(exception)?)
}

/// Three rows: each column's mean and standard deviation over all classes, and its step.
#[pyfunction]
fn pool_classes<'py>(
    py: Python<'py>,
    summary: SummaryInput<'py>,
) -> PyResult<Output<'py, f64, Ix2>> {
    let summary = summary.summary().map_err(exception)?;
    let pooled = summary.pooled().map_err(exception)?;
    let mut output = Output::new(py, (3, pooled.len()))?;
    let (means, sds) = (pooled.iter().map(|all| all.mean), pooled.iter().map(|all| all.sd));
    let values = means.chain(sds).chain(summary.steps().map_err(exception)?);
    output.slice_mut().iter_mut().zip(values).for_each(|(out, value)| *out = value);
    Ok(output)
}

#[pyfunction]
fn sum_features<'py>(
    py: Python<'py>,
    data: DataInput<'py>,
    reading: ReadingInput,
    labels: LabelsInput<'py>,
) -> PyResult<Output<'py, f64, Ix2>> {
    let features = features(&data).map_err(exception)?;
    let mut output = Output::new(py, (labels.n_classes, features.shape().1))?;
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
    let mut output = Output::new(py, (labels.n_classes, slots.n_slots()))?;
    let (labels, counts) = (labels.labels().map_err(exception)?, output.slice_mut());
    run(py, None, |context| bayes::count_slots(context, &table, &slots, labels, counts))?;
    Ok(output)
}

#[pyfunction]
fn largest_unseen_share<'py>(
    py: Python<'py>,
    data: DataInput<'py>,
    ranges: Input2<'py, i64>,
    columns: Input1<'py, i64>,
) -> PyResult<f64> {
    let (table, columns) = (data.table().map_err(exception)?, columns.slice());
    let slots = Slots::new(ranges.slice().as_chunks().0).map_err(exception)?;
    run(py, None, |context| bayes::largest_unseen_share(context, &table, &slots, columns))
}

#[pyfunction]
fn log<'py>(py: Python<'py>, values: InputDyn<'py, f64>) -> PyResult<Output<'py, f64, IxDyn>> {
    let mut output = Output::new(py, values.shape())?;
    let (values, out) = (values.slice(), output.slice_mut());
    run(py, None, |context| bayes::logarithms(context, values, out))?;
    Ok(output)
}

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
    let outputs = BernoulliLogs {
        log_present: all.0.slice_mut(),
        log_odds: all.1.slice_mut(),
        log_all_absent: all.2.slice_mut(),
    };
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
    gaussian: Option<GaussianInput<'py>>,
    linear: Option<LinearInput<'py>>,
    categorical: Option<CategoricalInput<'py>>,
) -> PyResult<(Bound<'py, PyAny>, bool)> {
    let terms = [
        gaussian.as_ref().map(GaussianInput::term),
        linear.as_ref().map(LinearInput::term),
        categorical.as_ref().map(CategoricalInput::term),
    ];
    let terms: Vec<Term> =
        terms.into_iter().flatten().collect::<Result<_, _>>().map_err(exception)?;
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
    module.add("MOST_LEVELS", bayes::MOST_LEVELS)?;
    module.add_function(wrap_pyfunction!(class_totals, module)?)?;
    module.add_function(wrap_pyfunction!(summarise_numbers, module)?)?;
    module.add_function(wrap_pyfunction!(pool_classes, module)?)?;
    module.add_function(wrap_pyfunction!(merge_summaries, module)?)?;
    module.add_function(wrap_pyfunction!(sum_features, module)?)?;
    module.add_function(wrap_pyfunction!(whole_number_ranges, module)?)?;
    module.add_function(wrap_pyfunction!(count_slots, module)?)?;
    module.add_function(wrap_pyfunction!(largest_unseen_share, module)?)?;
    module.add_function(wrap_pyfunction!(log, module)?)?;
    module.add_function(wrap_pyfunction!(log_shares, module)?)?;
    module.add_function(wrap_pyfunction!(bernoulli_logs, module)?)?;
    module.add_function(wrap_pyfunction!(predict, module)?)
}
