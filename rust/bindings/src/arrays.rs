//! The one checked entry for arrays, and the one way to allocate results.
//!
//! rust-numpy's `as_slice` also accepts Fortran order, and its views misread unaligned data such as
//! a field of a packed record array. So no other file touches them.

use ndarray::{ArrayView, ArrayViewMut, Dimension, IntoDimension, Ix1, Ix2, IxDyn};
use numpy::prelude::*;
use numpy::{Element, PyArray, PyReadonlyArray, PyReadwriteArray, PyUntypedArray};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{IntoPyDict, PyTuple};

/// An argument as an aligned, C-ordered array of native `T`. One that already is such an array is
/// borrowed; anything else is converted once, and refused if that would change a value's meaning.
pub struct Input<'py, T: Element, D: Dimension>(PyReadonlyArray<'py, T, D>);

pub type Input1<'py, T> = Input<'py, T, Ix1>;
pub type Input2<'py, T> = Input<'py, T, Ix2>;
pub type InputDyn<'py, T> = Input<'py, T, IxDyn>;

impl<'py, T: Element, D: Dimension> FromPyObject<'_, 'py> for Input<'py, T, D> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let array = match object.cast_exact::<PyArray<T, D>>() {
            Ok(array) if array.is_c_contiguous() && array.is_aligned() => array.to_owned(),
            _ => convert(&object, T::get_dtype(object.py()).as_any(), D::NDIM)?.cast_into()?,
        };
        Ok(Self(array.try_readonly()?))
    }
}

fn convert<'py>(
    object: &Bound<'py, PyAny>,
    dtype: &Bound<'py, PyAny>,
    ndim: Option<usize>,
) -> PyResult<Bound<'py, PyAny>> {
    crate::shutdown::protect_thread();
    let py = object.py();
    let numpy = py.import("numpy")?;
    if numpy.getattr("ma")?.call_method1("is_masked", (object,))?.is_truthy()? {
        return Err(PyValueError::new_err("the array has masked entries: fill or drop them"));
    }
    let source = numpy.call_method1("asarray", (object,))?.cast_into::<PyUntypedArray>()?;
    if let Some(ndim) = ndim.filter(|&ndim| ndim != source.ndim()) {
        let shape = source.getattr("shape")?;
        return Err(PyValueError::new_err(format!("expected a {ndim}D array, got shape {shape}")));
    }
    if !b"biufO".contains(&source.dtype().kind()) {
        let found = source.dtype();
        return Err(PyTypeError::new_err(format!("expected real numbers, got dtype {found}")));
    }
    let options = [("requirements", ["C", "A"])].into_py_dict(py)?;
    let converted = numpy.call_method("require", (&source, dtype), Some(&options))?;
    // Floats may round, but an integer must not be truncated or wrapped.
    let keeps_values = dtype.getattr("kind")?.eq("f")?
        || numpy.call_method1("can_cast", (source.dtype(), dtype))?.is_truthy()?
        || numpy.call_method1("array_equal", (&source, &converted))?.is_truthy()?;
    if !keeps_values {
        return Err(PyValueError::new_err(format!("expected whole numbers that fit {dtype}")));
    }
    Ok(converted)
}

impl<T: Element, D: Dimension> Input<'_, T, D> {
    pub fn view(&self) -> ArrayView<'_, T, D> {
        self.0.as_array()
    }

    pub fn slice(&self) -> &[T] {
        self.0.as_slice().expect("an input is contiguous and aligned")
    }

    pub fn shape(&self) -> &[usize] {
        self.0.shape()
    }
}

/// A new, C-ordered result array with arbitrary contents, every element of which must be written.
///
/// NumPy allocates it, which brings huge pages and a `MemoryError` for an absurd size. Its pages
/// are faulted in by the threads that fill them.
pub struct Output<'py, T: Element, D: Dimension>(PyReadwriteArray<'py, T, D>);

impl<'py, T: Element, D: Dimension> Output<'py, T, D> {
    pub fn new(py: Python<'py>, shape: impl IntoDimension<Dim = D>) -> PyResult<Self> {
        static EMPTY: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        crate::shutdown::protect_thread();
        Self::made_by(EMPTY.import(py, "numpy", "empty")?, shape.into_dimension())
    }

    /// For a result that is mostly 0. Pages that are never written cost nothing.
    pub fn zeros(py: Python<'py>, shape: impl IntoDimension<Dim = D>) -> PyResult<Self> {
        static ZEROS: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        crate::shutdown::protect_thread();
        Self::made_by(ZEROS.import(py, "numpy", "zeros")?, shape.into_dimension())
    }

    fn made_by(function: &Bound<'py, PyAny>, shape: D) -> PyResult<Self> {
        let py = function.py();
        let shape = PyTuple::new(py, shape.slice())?;
        let array = function.call1((shape, T::get_dtype(py)))?;
        Ok(Self(array.cast_into::<PyArray<T, D>>()?.try_readwrite()?))
    }

    pub fn view_mut(&mut self) -> ArrayViewMut<'_, T, D> {
        self.0.as_array_mut()
    }

    pub fn slice_mut(&mut self) -> &mut [T] {
        self.0.as_slice_mut().expect("a new array is contiguous and aligned")
    }
}

impl<'py, T: Element, D: Dimension> IntoPyObject<'py> for Output<'py, T, D> {
    type Target = PyArray<T, D>;
    type Output = Bound<'py, PyArray<T, D>>;
    type Error = std::convert::Infallible;

    fn into_pyobject(self, _: Python<'py>) -> Result<Self::Output, Self::Error> {
        Ok(Bound::clone(&self.0))
    }
}
