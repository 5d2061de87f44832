//! A table argument in its own dtype and order, for code that reads it faster than it converts.

use ndarray::IxDyn;
use numpy::PyUntypedArray;
use numpy::prelude::*;
use pyo3::exceptions::PyValueError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyList;
use statrs_py_core::data::sparse_table::Indices;
use statrs_py_core::data::{Cells, SparseTable, Table};
use statrs_py_core::memory::collect;
use statrs_py_core::{Result, invalid};

use crate::arrays::Input;

pub enum CellsInput<'py> {
    F64(Input<'py, f64, IxDyn>),
    F32(Input<'py, f32, IxDyn>),
    I64(Input<'py, i64, IxDyn>),
    I32(Input<'py, i32, IxDyn>),
    I16(Input<'py, i16, IxDyn>),
    I8(Input<'py, i8, IxDyn>),
    U8(Input<'py, u8, IxDyn>),
    Bool(Input<'py, bool, IxDyn>),
}

impl<'py> FromPyObject<'_, 'py> for CellsInput<'py> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let dtype = object.cast::<PyUntypedArray>()?.dtype();
        Ok(match (dtype.kind(), dtype.itemsize()) {
            (b'f', 4) => Self::F32(object.extract()?),
            (b'i', 8) => Self::I64(object.extract()?),
            (b'i', 4) => Self::I32(object.extract()?),
            (b'i', 2) => Self::I16(object.extract()?),
            (b'i', 1) => Self::I8(object.extract()?),
            (b'u', 1) => Self::U8(object.extract()?),
            (b'b', 1) => Self::Bool(object.extract()?),
            _ => Self::F64(object.extract()?),
        })
    }
}

impl CellsInput<'_> {
    pub fn cells(&self) -> Cells<'_> {
        match self {
            Self::F64(x) => Cells::F64(x.slice()),
            Self::F32(x) => Cells::F32(x.slice()),
            Self::I64(x) => Cells::I64(x.slice()),
            Self::I32(x) => Cells::I32(x.slice()),
            Self::I16(x) => Cells::I16(x.slice()),
            Self::I8(x) => Cells::I8(x.slice()),
            Self::U8(x) => Cells::U8(x.slice()),
            Self::Bool(x) => Cells::from_booleans(x.slice()),
        }
    }

    fn indices(&self) -> Result<Indices<'_>> {
        match self {
            Self::I32(x) => Ok(Indices::Narrow(x.slice())),
            Self::I64(x) => Ok(Indices::Wide(x.slice())),
            _ => Err(invalid!("the sparse matrix is malformed: indices must be int32 or int64")),
        }
    }
}

/// A two-dimensional array, a list of columns, or a matrix in compressed sparse rows.
pub enum DataInput<'py> {
    Rows(CellsInput<'py>, (usize, usize)),
    Transpose(CellsInput<'py>, (usize, usize)),
    Columns(Vec<CellsInput<'py>>),
    Sparse([CellsInput<'py>; 3], (usize, usize)),
}

impl<'py> FromPyObject<'_, 'py> for DataInput<'py> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let py = object.py();
        if let Ok(array) = object.cast::<PyUntypedArray>() {
            let &[n_rows, n_cols] = array.shape() else {
                return Err(PyValueError::new_err("X must be two-dimensional"));
            };
            // Whatever lies between the rows, a slice of a column-major array is read by column.
            if !array.is_c_contiguous() && array.strides()[0].abs() < array.strides()[1].abs() {
                let transpose = object.getattr(intern!(py, "T"))?;
                return Ok(Self::Transpose(transpose.extract()?, (n_rows, n_cols)));
            }
            return Ok(Self::Rows(object.extract()?, (n_rows, n_cols)));
        }
        if object.is_instance_of::<PyList>() {
            return Ok(Self::Columns(object.extract()?));
        }
        let arrays = [
            object.getattr(intern!(py, "indptr"))?.extract()?,
            object.getattr(intern!(py, "indices"))?.extract()?,
            object.getattr(intern!(py, "data"))?.extract()?,
        ];
        Ok(Self::Sparse(arrays, object.getattr(intern!(py, "shape"))?.extract()?))
    }
}

impl DataInput<'_> {
    pub fn table(&self) -> Result<Table<'_>> {
        match self {
            Self::Rows(x, (n_rows, n_cols)) => Table::from_rows(x.cells(), *n_rows, *n_cols),
            Self::Transpose(x, (n_rows, n_cols)) => {
                Table::from_transpose(x.cells(), *n_rows, *n_cols)
            }
            Self::Columns(all) => Table::from_columns(collect(all.iter().map(CellsInput::cells))?),
            Self::Sparse(..) => Err(invalid!("this model needs dense data, but X is sparse")),
        }
    }

    /// None if the data is dense.
    pub fn sparse_table(&self) -> Result<Option<SparseTable<'_>>> {
        let Self::Sparse([offsets, columns, values], shape) = self else { return Ok(None) };
        SparseTable::new(offsets.indices()?, columns.indices()?, values.cells(), (*shape).into())
            .map(Some)
    }
}
