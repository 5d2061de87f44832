//! A data matrix argument: a dense array or a SciPy sparse one, in `float32` or `float64`.

use numpy::prelude::*;
use numpy::{Element, PyUntypedArray};
use pyo3::exceptions::PyValueError;
use pyo3::intern;
use pyo3::prelude::*;
use statrs_py_core::data::{Csr, Dense, Matrix};
use statrs_py_core::{Context, Error};

use crate::arrays::{Input1, Input2};
use crate::call::{exception, run};

/// `float32` stays `float32`; every other dtype becomes `float64`.
pub enum MatrixInput<'py> {
    DenseF32(Input2<'py, f32>),
    DenseF64(Input2<'py, f64>),
    CsrF32(CsrInput<'py, f32>),
    CsrF64(CsrInput<'py, f64>),
}

pub struct CsrInput<'py, T: Element> {
    source: Bound<'py, PyAny>,
    offsets: Input1<'py, i64>,
    columns: Input1<'py, i32>,
    values: Input1<'py, T>,
    n_cols: usize,
}

fn holds_float32(array: &Bound<'_, PyAny>) -> bool {
    let dtype = array.cast::<PyUntypedArray>().map(|array| array.dtype());
    dtype.is_ok_and(|dtype| dtype.kind() == b'f' && dtype.itemsize() == 4)
}

impl<'py> FromPyObject<'_, 'py> for MatrixInput<'py> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let py = object.py();
        if object.is_instance_of::<PyUntypedArray>() || !object.hasattr(intern!(py, "tocsr"))? {
            return Ok(match holds_float32(&object) {
                true => Self::DenseF32(object.extract()?),
                false => Self::DenseF64(object.extract()?),
            });
        }
        crate::shutdown::protect_thread();
        let sparse = object.call_method0(intern!(py, "tocsr"))?;
        Ok(match holds_float32(&sparse.getattr(intern!(py, "data"))?) {
            true => Self::CsrF32(CsrInput::new(sparse)?),
            false => Self::CsrF64(CsrInput::new(sparse)?),
        })
    }
}

impl<'py, T: Element + Sync> CsrInput<'py, T> {
    fn new(source: Bound<'py, PyAny>) -> PyResult<Self> {
        let py = source.py();
        let (n_rows, n_cols): (usize, usize) = source.getattr(intern!(py, "shape"))?.extract()?;
        let offsets: Input1<i64> = source.getattr(intern!(py, "indptr"))?.extract()?;
        if offsets.slice().len() != n_rows + 1 {
            let message = "the sparse matrix is malformed: indptr does not match its shape";
            return Err(PyValueError::new_err(message));
        }
        let columns = source.getattr(intern!(py, "indices"))?.extract().map_err(|error| {
            let limit = "sparse columns must be below 2**31: drop the empty ones, or hash to fewer";
            if n_cols > 1 << 31 { PyValueError::new_err(limit) } else { error }
        })?;
        let values = source.getattr(intern!(py, "data"))?.extract()?;
        Ok(Self { source, offsets, columns, values, n_cols })
    }

    /// Checks the structure, then runs `then` on it, both without the GIL.
    fn checked<'a, R: Send>(&'a self, then: fn(Csr<'a, T>) -> R) -> PyResult<R> {
        let arrays = (self.offsets.slice(), self.columns.slice(), self.values.slice());
        let n_cols = self.n_cols;
        let check =
            |context: &Context| -> Result<R, Error> { Csr::new(context, arrays, n_cols).map(then) };
        run(self.source.py(), Some(1), check)
    }

    fn canonical(self) -> PyResult<Self> {
        if self.checked(|csr| csr.is_canonical())? {
            return Ok(self);
        }
        let copy = self.source.call_method0("copy")?;
        copy.call_method0("sum_duplicates")?;
        Self::new(copy)
    }
}

impl MatrixInput<'_> {
    /// The core's view. For a sparse matrix this checks every index, so take it once.
    pub fn matrix(&self) -> PyResult<Matrix<'_>> {
        match self {
            Self::DenseF32(x) => Dense::new(x.view()).map(Matrix::DenseF32).map_err(exception),
            Self::DenseF64(x) => Dense::new(x.view()).map(Matrix::DenseF64).map_err(exception),
            Self::CsrF32(x) => x.checked(Matrix::CsrF32),
            Self::CsrF64(x) => x.checked(Matrix::CsrF64),
        }
    }

    /// The same matrix with each sparse row's columns sorted and distinct, copied only if they were
    /// not. Code that is not linear in the stored values needs this.
    pub fn canonical(self) -> PyResult<Self> {
        match self {
            Self::CsrF32(x) => x.canonical().map(Self::CsrF32),
            Self::CsrF64(x) => x.canonical().map(Self::CsrF64),
            dense => Ok(dense),
        }
    }
}
