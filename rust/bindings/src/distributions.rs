//! `statrs_py._statrs.distributions`. A `shape` of `None` asks for one value, as a Python number.

use std::fmt::Debug;

use ndarray::{Ix1, IxDyn};
use numpy::{Element, IntoPyArray, PyArray2};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyFloat, PyTuple};
use statrs_py_core::distributions::{self as core, Function, Law, Parameter};
use statrs_py_core::linalg::PivotedCholesky;
use statrs_py_core::{Context, Result, random};

use crate::arrays::{Input1, Input2, InputDyn, Output};
use crate::call::{exception, run};
use crate::seed::SeedInput;

type Filled<'py> = PyResult<Bound<'py, PyAny>>;

/// The factor, the order of its pivots, and the rank.
type Factorisation<'py> = (Bound<'py, PyArray2<f64>>, Output<'py, i64, Ix1>, usize);

/// A number, or `(values, repeat, least, most)` as for [`Parameter::new`].
enum ParameterInput<'py, T: Element> {
    Constant(T),
    Array(Input1<'py, T>, usize, T, T),
}

impl<'py, T: Element + FromPyObjectOwned<'py>> FromPyObject<'_, 'py> for ParameterInput<'py, T> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        if !object.is_exact_instance_of::<PyTuple>() {
            return object.extract().map(Self::Constant).map_err(Into::into);
        }
        let (values, repeat, least, most) = object.extract()?;
        Ok(Self::Array(values, repeat, least, most))
    }
}

impl<T: Element + Copy + Default + PartialOrd + Debug> ParameterInput<'_, T> {
    fn view(&self) -> PyResult<Parameter<'_, T>> {
        match self {
            Self::Constant(value) => Ok(Parameter::constant(value)),
            Self::Array(values, repeat, least, most) => {
                Parameter::new(values.slice(), *repeat, (*least, *most)).map_err(exception)
            }
        }
    }
}

fn fill<'py, T: Element + Default + Copy + IntoPyObject<'py>>(
    py: Python<'py>,
    shape: Option<Vec<usize>>,
    work: impl Fn(&Context, &mut [T]) -> Result<()> + Sync,
) -> Filled<'py> {
    let Some(shape) = shape else {
        let mut one = [T::default()];
        run(py, None, |context| work(context, &mut one))?;
        return one[0].into_bound_py_any(py);
    };
    let mut out = Output::<T, IxDyn>::new(py, shape)?;
    let values = out.slice_mut();
    run(py, None, |context| work(context, values))?;
    out.into_bound_py_any(py)
}

/// Draws from a law of one variable whose parameters are all real.
#[pyfunction]
fn sample<'py>(
    py: Python<'py>,
    law: &str,
    parameters: Vec<ParameterInput<'py, f64>>,
    shape: Option<Vec<usize>>,
    rng: SeedInput,
) -> Filled<'py> {
    let parameters: Vec<_> = parameters.iter().map(|p| p.view()).collect::<PyResult<_>>()?;
    match law.parse().map_err(exception)? {
        Law::Continuous(law) => fill(py, shape, |context, out| {
            core::sample_continuous(context, law, &parameters, rng.0, out)
        }),
        Law::Discrete(law) => fill(py, shape, |context, out| {
            core::sample_discrete(context, law, &parameters, rng.0, out)
        }),
        Law::Binomial | Law::Hypergeometric => {
            Err(PyValueError::new_err(format!("{law} draws need whole numbers: use sample_{law}")))
        }
    }
}

#[pyfunction]
fn sample_binomial<'py>(
    py: Python<'py>,
    n: ParameterInput<'py, i64>,
    p: ParameterInput<'py, f64>,
    shape: Option<Vec<usize>>,
    rng: SeedInput,
) -> Filled<'py> {
    let (n, p) = (n.view()?, p.view()?);
    fill(py, shape, |context, out| core::sample_binomial(context, n, p, rng.0, out))
}

#[pyfunction]
fn sample_hypergeometric<'py>(
    py: Python<'py>,
    good: ParameterInput<'py, i64>,
    bad: ParameterInput<'py, i64>,
    drawn: ParameterInput<'py, i64>,
    shape: Option<Vec<usize>>,
    rng: SeedInput,
) -> Filled<'py> {
    let urn = [good.view()?, bad.view()?, drawn.view()?];
    fill(py, shape, |context, out| core::sample_hypergeometric(context, urn, rng.0, out))
}

/// A categorical law, prepared for drawing.
#[pyclass(frozen, module = "statrs_py._statrs.distributions")]
struct AliasTable(random::AliasTable);

#[pymethods]
impl AliasTable {
    #[new]
    fn new(py: Python<'_>, weights: Input1<f64>) -> PyResult<Self> {
        let weights = weights.slice();
        run(py, None, |_| random::AliasTable::new(weights)).map(Self)
    }

    fn sample<'py>(
        &self,
        py: Python<'py>,
        shape: Option<Vec<usize>>,
        rng: SeedInput,
    ) -> Filled<'py> {
        fill(py, shape, |context, out| core::sample_alias(context, &self.0, 0, rng.0, out))
    }
}

#[pyfunction]
fn sample_categorical_rows<'py>(
    py: Python<'py>,
    cumulative: Input2<f64>,
    rows: ParameterInput<'py, i64>,
    shape: Option<Vec<usize>>,
    rng: SeedInput,
) -> Filled<'py> {
    let (table, width, rows) = (cumulative.slice(), cumulative.shape()[1], rows.view()?);
    fill(py, shape, |context, out| {
        core::sample_categorical_rows(context, table, width, rows, rng.0, out)
    })
}

#[pyfunction]
fn count_labels(py: Python<'_>, labels: Input1<i64>, components: usize) -> PyResult<Vec<usize>> {
    let labels = labels.slice();
    run(py, None, |_| core::count_labels(labels, components))
}

#[pyfunction]
fn interleave<'py>(py: Python<'py>, labels: Input1<i64>, draws: Vec<Input1<i64>>) -> Filled<'py> {
    let (labels, draws): (_, Vec<_>) = (labels.slice(), draws.iter().map(|d| d.slice()).collect());
    fill(py, Some(vec![labels.len()]), |_, out| core::interleave(labels, &draws, out))
}

#[pyfunction]
fn sample_dirichlet<'py>(
    py: Python<'py>,
    alpha: ParameterInput<'py, f64>,
    shape: Vec<usize>,
    rng: SeedInput,
) -> Filled<'py> {
    let (alpha, width) = (alpha.view()?, shape.last().copied().unwrap_or(0));
    fill(py, Some(shape), |context, out| core::sample_dirichlet(context, alpha, width, rng.0, out))
}

#[pyfunction]
fn sample_multinomial<'py>(
    py: Python<'py>,
    n: ParameterInput<'py, i64>,
    pvals: Input2<f64>,
    rows: ParameterInput<'py, i64>,
    shape: Vec<usize>,
    rng: SeedInput,
) -> Filled<'py> {
    let (n, table, width, rows) = (n.view()?, pvals.slice(), pvals.shape()[1], rows.view()?);
    fill(py, Some(shape), |context, out| {
        core::sample_multinomial(context, n, table, width, rows, rng.0, out)
    })
}

#[pyfunction]
fn sample_normal_vectors<'py>(
    py: Python<'py>,
    mean: Input1<f64>,
    factor: Input2<f64>,
    order: Input1<i64>,
    shape: Vec<usize>,
    rng: SeedInput,
) -> Filled<'py> {
    let (mean, factor, order) = (mean.slice(), factor.slice(), order.slice());
    fill(py, Some(shape), |context, out| {
        core::sample_normal_vectors(context, mean, factor, order, rng.0, out)
    })
}

#[pyfunction]
fn pivoted_cholesky<'py>(
    py: Python<'py>,
    matrix: Input2<f64>,
    tolerance: f64,
) -> PyResult<Factorisation<'py>> {
    let matrix = matrix.view();
    let found = run(py, None, |context| PivotedCholesky::new(context, matrix, tolerance))?;
    let mut order = Output::new(py, found.order.len())?;
    order.slice_mut().iter_mut().zip(found.order).for_each(|(out, row)| *out = row as i64);
    Ok((found.factor.into_pyarray(py), order, found.rank))
}

#[pyfunction]
fn all_within(py: Python<'_>, values: InputDyn<f64>, least: f64, most: f64) -> PyResult<bool> {
    let values = values.slice();
    run(py, None, |_| Ok(core::all_within(values, (least, most))))
}

#[pyfunction]
fn rescale_probabilities<'py>(
    py: Python<'py>,
    vectors: InputDyn<f64>,
) -> PyResult<(Output<'py, f64, IxDyn>, f64)> {
    let (rows, width) = (vectors.slice(), vectors.shape().last().copied().unwrap_or(0));
    let mut out = Output::new(py, vectors.shape())?;
    let values = out.slice_mut();
    let error = run(py, None, |_| core::rescale_probabilities(rows, width, values))?;
    Ok((out, error))
}

/// The named function of a law at `points`, which are a float or an array.
#[pyfunction]
fn evaluate<'py>(
    py: Python<'py>,
    law: &str,
    function: &str,
    parameters: Vec<ParameterInput<'py, f64>>,
    points: Bound<'py, PyAny>,
) -> Filled<'py> {
    let (law, function) = (law.parse().map_err(exception)?, function.parse().map_err(exception)?);
    let parameters: Vec<_> = parameters.iter().map(|p| p.view()).collect::<PyResult<_>>()?;
    let at = |points: &[f64], shape| {
        fill(py, shape, |context, out| {
            core::evaluate(context, law, function, &parameters, points, out)
        })
    };
    if let Ok(point) = points.cast::<PyFloat>() {
        return at(&[point.value()], None);
    }
    let points: InputDyn<f64> = points.extract()?;
    at(points.slice(), Some(points.shape().to_vec()))
}

#[pyfunction]
fn search_steps<'py>(
    py: Python<'py>,
    steps: Input1<f64>,
    falling: bool,
    ends: [f64; 2],
    levels: InputDyn<f64>,
) -> Filled<'py> {
    let (steps, shape, levels) = (steps.slice(), levels.shape().to_vec(), levels.slice());
    fill(py, Some(shape), |context, out| {
        core::search_steps(
            context,
            steps,
            Function::Quantile { upper: falling },
            0.0,
            ends,
            levels,
            out,
        )
    })
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<AliasTable>()?;
    module.add_function(wrap_pyfunction!(sample, module)?)?;
    module.add_function(wrap_pyfunction!(sample_binomial, module)?)?;
    module.add_function(wrap_pyfunction!(sample_hypergeometric, module)?)?;
    module.add_function(wrap_pyfunction!(sample_categorical_rows, module)?)?;
    module.add_function(wrap_pyfunction!(count_labels, module)?)?;
    module.add_function(wrap_pyfunction!(interleave, module)?)?;
    module.add_function(wrap_pyfunction!(sample_dirichlet, module)?)?;
    module.add_function(wrap_pyfunction!(sample_multinomial, module)?)?;
    module.add_function(wrap_pyfunction!(sample_normal_vectors, module)?)?;
    module.add_function(wrap_pyfunction!(pivoted_cholesky, module)?)?;
    module.add_function(wrap_pyfunction!(all_within, module)?)?;
    module.add_function(wrap_pyfunction!(rescale_probabilities, module)?)?;
    module.add_function(wrap_pyfunction!(evaluate, module)?)?;
    module.add_function(wrap_pyfunction!(search_steps, module)?)
}
