//! The arguments of naive Bayes: features, labels and how cells are read.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use statrs_py_core::naive_bayes::{Features, Indices, Labels, Reading, Sparse};
use statrs_py_core::{Result, invalid};

use crate::arrays::Input1;
use crate::table::{CellsInput, DataInput};

impl CellsInput<'_> {
    fn indices(&self) -> Result<Indices<'_>> {
        match self {
            Self::I32(x) => Ok(Indices::Narrow(x.slice())),
            Self::I64(x) => Ok(Indices::Wide(x.slice())),
            _ => Err(invalid!("the sparse matrix is malformed: indices must be int32 or int64")),
        }
    }
}

impl DataInput<'_> {
    pub fn features(&self) -> Result<Features<'_>> {
        let Self::Sparse([offsets, columns, values], shape) = self else {
            return self.table().map(Features::Dense);
        };
        let arrays = (offsets.indices()?, columns.indices()?, values.cells());
        Sparse::new(arrays, *shape).map(Features::Sparse)
    }
}

/// Each row's class, its weight if there are any, and the number of classes.
#[derive(FromPyObject)]
pub struct LabelsInput<'py>(Input1<'py, i32>, Option<Input1<'py, f64>>, pub usize);

impl LabelsInput<'_> {
    pub fn labels(&self) -> Result<Labels<'_>> {
        Labels::new(self.0.slice(), self.1.as_ref().map(Input1::slice), self.2)
    }
}

/// The name of a [`Reading`], or a threshold.
pub struct ReadingInput(pub Reading);

impl<'py> FromPyObject<'_, 'py> for ReadingInput {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let Ok(name) = object.cast::<pyo3::types::PyString>() else {
            return Ok(Self(Reading::Above(object.extract()?)));
        };
        match name.to_str()? {
            "number" => Ok(Self(Reading::Number)),
            "number or missing" => Ok(Self(Reading::NumberOrMissing)),
            "count" => Ok(Self(Reading::Count)),
            "share" => Ok(Self(Reading::Share)),
            other => Err(PyValueError::new_err(format!("unknown reading {other:?}"))),
        }
    }
}
