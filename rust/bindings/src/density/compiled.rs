//! A density behind a C function pointer.

#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::mem::transmute;

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use statrs_py_core::memory::filled;

use super::unraisable;
use crate::call::exception;
use crate::shutdown;

type Number = unsafe extern "C" fn(f64) -> f64;
type NumberData = unsafe extern "C" fn(f64, *mut c_void) -> f64;
type Vector = unsafe extern "C" fn(c_int, *mut f64) -> f64;
type VectorData = unsafe extern "C" fn(c_int, *mut f64, *mut c_void) -> f64;
type Gradient = unsafe extern "C" fn(c_int, *mut f64, *mut f64) -> f64;
type GradientData = unsafe extern "C" fn(c_int, *mut f64, *mut f64, *mut c_void) -> f64;

#[derive(Clone, Copy)]
enum Entry {
    Number(Number),
    NumberData(NumberData),
    Vector(Vector),
    VectorData(VectorData),
    Gradient(Gradient),
    GradientData(GradientData),
}

pub struct Compiled {
    entry: Entry,
    /// The address of the user's data, or 0.
    data: usize,
    _owner: Py<PyAny>,
}

/// Points up to this long are copied to the stack.
const SHORT_POINT: usize = 32;

impl Compiled {
    /// From SciPy's kind of capsule: its name is the C signature, and its context the user's data.
    pub fn new(
        capsule: &Bound<'_, PyCapsule>,
        owner: Py<PyAny>,
        name: &str,
        has_gradient: bool,
    ) -> PyResult<Self> {
        // SAFETY: the name is only read here, while we hold the GIL and the capsule.
        let label = capsule.name()?.map(|label| unsafe { label.as_cstr() });
        let address = capsule.pointer_checked(label)?.as_ptr();
        let signature = label.unwrap_or_default().to_string_lossy();
        // SAFETY: the address is not null, and its owner vouches for the signature.
        let entry = unsafe {
            match (signature.replace("const", "").replace(' ', "").as_str(), has_gradient) {
                ("double(double)", false) => {
                    Entry::Number(transmute::<*mut c_void, Number>(address))
                }
                ("double(double,void*)", false) => {
                    Entry::NumberData(transmute::<*mut c_void, NumberData>(address))
                }
                ("double(int,double*)", false) => {
                    Entry::Vector(transmute::<*mut c_void, Vector>(address))
                }
                ("double(int,double*,void*)", false) => {
                    Entry::VectorData(transmute::<*mut c_void, VectorData>(address))
                }
                ("double(int,double*,double*)", true) => {
                    Entry::Gradient(transmute::<*mut c_void, Gradient>(address))
                }
                ("double(int,double*,double*,void*)", true) => {
                    Entry::GradientData(transmute::<*mut c_void, GradientData>(address))
                }
                _ => return Err(wrong_signature(name, &signature, has_gradient)),
            }
        };
        let data = capsule.context()?.expose_provenance();
        if data != 0 && matches!(entry, Entry::Number(_) | Entry::Vector(_) | Entry::Gradient(_)) {
            return Err(PyTypeError::new_err(format!(
                "{name} was given data, but its signature `{signature}` has no `void *data`"
            )));
        }
        Ok(Self { entry, data, _owner: owner })
    }

    pub fn check_dimension(&self, name: &str, dimension: usize) -> PyResult<()> {
        let takes_number = matches!(self.entry, Entry::Number(_) | Entry::NumberData(_));
        if dimension > if takes_number { 1 } else { c_int::MAX as usize } {
            return Err(PyValueError::new_err(format!(
                "the signature of {name} cannot take a point of {dimension} numbers; for more \
                 than one, use `double f(int n, double *x, void *data)`"
            )));
        }
        Ok(())
    }

    pub fn evaluate(
        &self,
        name: &str,
        dimension: usize,
        points: &[f64],
        values: &mut [f64],
        gradients: &mut [f64],
    ) -> PyResult<()> {
        // The function may enter Python, as a ctypes callback does, and this may be a worker.
        shutdown::protect_thread();
        shutdown::check_running()?;
        // The function gets a copy of each point, since it may write to it.
        let (mut short, mut long);
        let copy = if dimension <= SHORT_POINT {
            short = [0.0; SHORT_POINT];
            &mut short[..dimension]
        } else {
            long = filled(0.0, dimension).map_err(exception)?;
            &mut long
        };
        // So a function may accumulate its gradient, and one that it leaves unset is not stale.
        gradients.fill(0.0);
        let (n, data) = (dimension as c_int, std::ptr::with_exposed_provenance_mut(self.data));
        let outcome = unraisable::watch(values.len(), |index| {
            let row = index * dimension..(index + 1) * dimension;
            let mut x = || {
                copy.copy_from_slice(&points[row.clone()]);
                copy.as_mut_ptr()
            };
            let mut gradient = || gradients[row.clone()].as_mut_ptr();
            // SAFETY: the signature was checked, `x` and `gradient` point to `n` numbers that
            // nothing else is using, and the owner keeps the code and its data alive.
            values[index] = unsafe {
                match self.entry {
                    Entry::Number(f) => f(points[index]),
                    Entry::NumberData(f) => f(points[index], data),
                    Entry::Vector(f) => f(n, x()),
                    Entry::VectorData(f) => f(n, x(), data),
                    Entry::Gradient(f) => f(n, x(), gradient()),
                    Entry::GradientData(f) => f(n, x(), gradient(), data),
                }
            };
        });
        outcome.or_else(|(index, error)| {
            let point = &points[index * dimension..][..dimension.min(SHORT_POINT)];
            let note = format!("Raised inside the compiled {name} at {point:?}.");
            shutdown::attach(|py| error.add_note(py, note))?;
            Err(error)
        })
    }
}

fn wrong_signature(name: &str, signature: &str, has_gradient: bool) -> PyErr {
    let wanted = if has_gradient {
        "`double f(int n, double *x, double *gradient, void *data)`"
    } else {
        "`double f(int n, double *x, void *data)` or, in one dimension, \
         `double f(double x, void *data)`"
    };
    PyTypeError::new_err(format!(
        "a compiled {name} must have the signature {wanted}, where `data` may be left out and \
         numba's `int` is `intc`; got `{signature}`"
    ))
}
