//! The proposals of adaptive integration.

use ndarray::{Ix1, Ix2};
use numpy::PyArray1;
use pyo3::prelude::*;
use statrs_py_core::memory::try_collect;
use statrs_py_core::montecarlo::adaptive::{self, Draws, Mixture, Side};

use crate::arrays::{Input1, Input2, Output};
use crate::call::{exception, run};

/// One law of a mixture.
#[pyclass(frozen, module = "statrs_py._statrs.montecarlo")]
struct Component(adaptive::Component);

#[pyfunction]
fn normal_component(centre: Input1<f64>, scales: Input1<f64>) -> PyResult<Component> {
    adaptive::Component::normal(centre.slice(), scales.slice()).map(Component).map_err(exception)
}

#[pyfunction]
fn fit_proposal(
    py: Python<'_>,
    free_forms: Input2<f64>,
    weights: Input1<f64>,
    groups: Input1<i8>,
    most: usize,
) -> PyResult<(Vec<Component>, Vec<f64>)> {
    let (rows, weights, groups) = (free_forms.view(), weights.slice(), groups.slice());
    let (components, shares) =
        run(py, None, |context| adaptive::fit(context, rows, weights, groups, most))?;
    Ok((components.into_iter().map(Component).collect(), shares))
}

type Rows<'py> = Output<'py, f64, Ix2>;
type Numbers<'py, T = f64> = Output<'py, T, Ix1>;

/// The fields of [`Draws`].
type Drawn<'py> = (Rows<'py>, Rows<'py>, Numbers<'py>, Numbers<'py>, Numbers<'py, u32>);

#[pyfunction]
fn draw_proposal<'py>(
    py: Python<'py>,
    components: Vec<PyRef<'py, Component>>,
    shares: Vec<f64>,
    sides: Vec<[f64; 2]>,
    uniforms: Input2<f64>,
    with_free_forms: bool,
) -> PyResult<Drawn<'py>> {
    let components: Vec<_> = components.iter().map(|component| &component.0).collect();
    let (shape @ (count, d), uniforms) = (uniforms.view().dim(), uniforms.slice());
    let mut free_forms = Output::new(py, (if with_free_forms { count } else { 0 }, d))?;
    let mut points = Output::new(py, shape)?;
    let (mut log_densities, mut log_slopes) = (Output::new(py, count)?, Output::new(py, count)?);
    let mut labels = Output::new(py, count)?;
    let sides = checked_sides(&sides)?;
    let out = Draws {
        free_forms: free_forms.slice_mut(),
        points: points.slice_mut(),
        log_densities: log_densities.slice_mut(),
        log_slopes: log_slopes.slice_mut(),
        labels: labels.slice_mut(),
    };
    run(py, None, |context| {
        Mixture::new(&components, &shares)?.draw(context, &sides, uniforms, out)
    })?;
    Ok((free_forms, points, log_densities, log_slopes, labels))
}

#[pyfunction]
fn to_region<'py>(
    py: Python<'py>,
    sides: Vec<[f64; 2]>,
    free_forms: Input2<f64>,
) -> PyResult<(Rows<'py>, Bound<'py, PyArray1<f64>>)> {
    let (rows, sides) = (free_forms.view(), checked_sides(&sides)?);
    let mut points = Output::new(py, rows.dim())?;
    let out = points.view_mut();
    let log_slopes = run(py, None, |_| adaptive::to_region(&sides, rows, out))?;
    Ok((points, PyArray1::from_vec(py, log_slopes)))
}

fn checked_sides(ends: &[[f64; 2]]) -> PyResult<Vec<Side>> {
    try_collect(ends.iter().map(|&[low, high]| Side::new(low, high))).map_err(exception)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("REACH", Side::REACH)?;
    module.add_class::<Component>()?;
    module.add_function(wrap_pyfunction!(draw_proposal, module)?)?;
    module.add_function(wrap_pyfunction!(fit_proposal, module)?)?;
    module.add_function(wrap_pyfunction!(to_region, module)?)?;
    module.add_function(wrap_pyfunction!(normal_component, module)?)
}
