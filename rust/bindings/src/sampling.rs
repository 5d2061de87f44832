//! Numerical inversion and the rejection step.

use std::cmp::Ordering;

use ndarray::{Array2, Ix1};
use numpy::{IntoPyArray, PyArray1, PyArray2};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use statrs_py_core::invalid;
use statrs_py_core::sampling::{self, Decision, Function, PIECE_LEN, Proposals, Quantiles};

use crate::arrays::{Input1, Input2, Output};
use crate::call::run;
use crate::density::{Callback, Point};
use crate::seed::SeedInput;

/// The pieces of the quantile function, the total mass over `exp(shift)`, the shift, the u-error
/// and any worrying peak.
type Inversion<'py> = (Bound<'py, PyArray2<f64>>, f64, f64, f64, Option<f64>);

#[pyfunction]
fn invert<'py>(
    py: Python<'py>,
    function: &Callback,
    kind: &str,
    domain: (f64, f64),
    points: Vec<f64>,
) -> PyResult<Inversion<'py>> {
    if domain.0.partial_cmp(&domain.1) != Some(Ordering::Less)
        || !points.iter().all(|x| x.is_finite())
    {
        return Err(PyValueError::new_err(
            "domain must have low < high, and points must be finite",
        ));
    }
    let (model, shift) = function.run(py, Point::Number, false, |context, density| {
        let function = Function { context, density };
        match kind {
            "pdf" => Ok((sampling::integrate_density(function, domain, &points)?, 0.0)),
            "logpdf" => sampling::integrate_log_density(function, domain, &points),
            "cdf" => Ok((sampling::tabulate_cdf(function, domain, &points)?, 0.0)),
            _ => Err(invalid!("kind must be pdf, logpdf or cdf, got {kind:?}")),
        }
    })?;
    let (pieces, error) = run(py, None, |context| sampling::invert(context, &model))?;
    let pieces = Array2::from_shape_vec((pieces.len() / PIECE_LEN, PIECE_LEN), pieces);
    let pieces = pieces.expect("pieces are whole").into_pyarray(py);
    Ok((pieces, model.mass, shift, error, model.narrow_peak))
}

#[pyfunction]
fn quantiles<'py>(
    py: Python<'py>,
    pieces: Input2<f64>,
    uniforms: Input1<f64>,
    domain: (f64, f64),
) -> PyResult<Output<'py, f64, Ix1>> {
    let mut result = Output::new(py, uniforms.slice().len())?;
    let (pieces, uniforms, out) = (pieces.slice(), uniforms.slice(), result.slice_mut());
    run(py, None, |context| Quantiles::new(pieces)?.ppf(context, uniforms, domain, out))?;
    Ok(result)
}

#[pyfunction]
fn draw<'py>(
    py: Python<'py>,
    pieces: Input2<f64>,
    count: usize,
    rng: SeedInput,
) -> PyResult<Output<'py, f64, Ix1>> {
    let mut result = Output::new(py, count)?;
    let (pieces, out) = (pieces.slice(), result.slice_mut());
    run(py, None, |context| Quantiles::new(pieces)?.sample(context, rng.0, out))?;
    Ok(result)
}

/// The indices of the accepted proposals, and the first at which the bound fails, if any.
#[pyfunction]
fn accept<'py>(
    py: Python<'py>,
    densities: Input1<f64>,
    log_proposals: Input1<f64>,
    uniforms: Input1<f64>,
    log_bound: f64,
) -> PyResult<(Bound<'py, PyArray1<i64>>, Option<usize>)> {
    let proposals = Proposals {
        densities: densities.slice(),
        log_proposals: log_proposals.slice(),
        uniforms: uniforms.slice(),
    };
    let (kept, failure) =
        match run(py, None, |context| sampling::accept(context, proposals, log_bound))? {
            Decision::Accepted(indices) => (indices, None),
            Decision::BoundFails(index) => (Vec::new(), Some(index)),
        };
    Ok((kept.into_pyarray(py), failure))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(invert, module)?)?;
    module.add_function(wrap_pyfunction!(quantiles, module)?)?;
    module.add_function(wrap_pyfunction!(draw, module)?)?;
    module.add_function(wrap_pyfunction!(accept, module)?)
}
