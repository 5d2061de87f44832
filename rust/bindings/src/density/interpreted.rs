//! A density that is a Python function, of one point or of a batch.

use ndarray::IntoDimension;
use numpy::PyArray1;
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyFloat, PyTuple};

use super::point::Point;
use crate::arrays::{InputDyn, Output};

pub struct Interpreted {
    pub function: Py<PyAny>,
    pub args: Py<PyTuple>,
    pub vectorized: bool,
}

const BATCH_HINT: &str = "If it takes one point at a time, pass vectorized=False.";

impl Interpreted {
    /// The function gets new arrays each time, which it may keep or change.
    pub fn evaluate(
        &self,
        py: Python<'_>,
        name: &str,
        point: Point,
        points: &[f64],
        values: &mut [f64],
        gradients: &mut [f64],
    ) -> PyResult<()> {
        let (count, dimension) = (values.len(), point.dimension());
        if self.vectorized {
            let batch = match point {
                Point::Number => copy_for_python(py, points, count)?,
                Point::Vector(_) => copy_for_python(py, points, [count, dimension])?,
            };
            let result = self.call(batch).inspect_err(|error| {
                // What `math.exp(x)` and `if x > 0` raise on an array.
                if error.is_instance_of::<PyTypeError>(py)
                    || error.is_instance_of::<PyValueError>(py)
                {
                    let note = format!("{name} was called on a batch of points. {BATCH_HINT}");
                    let _ = error.add_note(py, note);
                }
            })?;
            let gradients = Slot { shape: &[count, dimension], out: gradients };
            return read(result, name, Slot { shape: &[count], out: values }, gradients);
        }
        let mut gradients = gradients.chunks_mut(dimension);
        for (x, value) in points.chunks(dimension).zip(values.chunks_mut(1)) {
            let x = match point {
                Point::Number => PyFloat::new(py, x[0]).into_any(),
                Point::Vector(_) => PyArray1::from_slice(py, x).into_any(),
            };
            let gradient = Slot { shape: &[dimension], out: gradients.next().unwrap_or_default() };
            read(self.call(x)?, name, Slot { shape: &[], out: value }, gradient)?;
            // A function written in C never looks for Ctrl-C itself.
            py.check_signals()?;
        }
        Ok(())
    }

    fn call<'py>(&self, x: Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let py = x.py();
        let (function, args) = (self.function.bind(py), self.args.bind(py));
        if args.is_empty() {
            return function.call1((x,));
        }
        function.call1(PyTuple::new(py, std::iter::once(x).chain(args).collect::<Vec<_>>())?)
    }
}

fn copy_for_python<'py>(
    py: Python<'py>,
    values: &[f64],
    shape: impl IntoDimension,
) -> PyResult<Bound<'py, PyAny>> {
    let mut copy = Output::new(py, shape)?;
    copy.slice_mut().copy_from_slice(values);
    copy.into_bound_py_any(py)
}

/// The shape that a result must have, and where it goes.
struct Slot<'a> {
    shape: &'a [usize],
    out: &'a mut [f64],
}

/// Stores a result, which is a pair if there is room for a gradient.
fn read(result: Bound<'_, PyAny>, name: &str, values: Slot, gradients: Slot) -> PyResult<()> {
    if gradients.out.is_empty() {
        return read_numbers(&result, name, "value", values);
    }
    let Ok((value, gradient)) = result.extract::<(Bound<PyAny>, Bound<PyAny>)>() else {
        let found = result.get_type().name()?;
        return Err(PyTypeError::new_err(format!(
            "{name} must return a tuple of two, (value, gradient); got a {found}"
        )));
    };
    read_numbers(&value, name, "value", Slot { shape: values.shape, out: values.out })?;
    // Outside the support there is no gradient, so anything will do.
    if values.out.iter().all(|&value| value == f64::NEG_INFINITY) {
        gradients.out.fill(0.0);
        return Ok(());
    }
    read_numbers(&gradient, name, "gradient", gradients)
}

fn read_numbers(result: &Bound<'_, PyAny>, name: &str, what: &str, slot: Slot) -> PyResult<()> {
    let (py, Slot { shape, out }) = (result.py(), slot);
    if let (Ok(number), [only]) = (result.cast::<PyFloat>(), &mut *out) {
        *only = number.value();
        return Ok(());
    }
    // NumPy would convert it to NaN.
    if result.is_none() {
        return Err(PyTypeError::new_err(format!("{name} returned None as its {what}")));
    }
    let array: InputDyn<f64> = result.extract().inspect_err(|error: &PyErr| {
        let _ = error.add_note(py, format!("This is about the {what} that {name} returned."));
    })?;
    // Axes of length 1 change no meaning, and come and go in code for one point or one parameter.
    let is_long = |length: &&usize| **length != 1;
    if !array.shape().iter().filter(is_long).eq(shape.iter().filter(is_long)) {
        let (wanted, found) = (PyTuple::new(py, shape)?, PyTuple::new(py, array.shape())?);
        return Err(PyValueError::new_err(match (what, shape) {
            ("value", []) => format!("{name} must return one number, got shape {found}"),
            ("value", _) => format!(
                "{name} must return one value per point, shape {wanted}, got shape {found}. \
                 {BATCH_HINT}"
            ),
            _ => format!("{name} must return a {what} of shape {wanted}, got shape {found}"),
        }));
    }
    out.copy_from_slice(array.slice());
    Ok(())
}
