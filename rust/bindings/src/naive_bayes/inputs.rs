//! The arguments of naive Bayes: labels, statistics, terms, and how cells are read.

use ndarray::{Array2, Ix3};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use statrs_py_core::data::Moments;
use statrs_py_core::memory::collect;
use statrs_py_core::naive_bayes::{Features, Labels, Levels, NumberSummary, Reading, Slots, Term};
use statrs_py_core::{Result, ensure};

use crate::arrays::{Input, Input1, Input2};
use crate::table::DataInput;

/// A struct that is read from a named tuple with the same fields. PyO3's derive would turn a field's
/// own error, a `MemoryError` included, into a `TypeError`.
macro_rules! named_tuple {
    (pub struct $name:ident<$py:lifetime> { $($shown:vis $field:ident: $kind:ty,)+ }) => {
        pub struct $name<$py> { $($shown $field: $kind,)+ }

        impl<$py> FromPyObject<'_, $py> for $name<$py> {
            type Error = PyErr;

            fn extract(object: Borrowed<'_, $py, PyAny>) -> PyResult<Self> {
                let ($($field,)+) = object.extract::<($($kind,)+)>()?;
                Ok(Self { $($field,)+ })
            }
        }
    };
}

pub fn features<'a>(data: &'a DataInput) -> Result<Features<'a>> {
    match data.sparse_table()? {
        Some(sparse) => Ok(Features::Sparse(sparse)),
        None => data.table().map(Features::Dense),
    }
}

named_tuple! {
    pub struct LabelsInput<'py> {
        codes: Input1<'py, i32>,
        weights: Option<Input1<'py, f64>>,
        pub n_classes: usize,
    }
}

impl LabelsInput<'_> {
    pub fn labels(&self) -> Result<Labels<'_>> {
        Labels::new(self.codes.slice(), self.weights.as_ref().map(Input1::slice), self.n_classes)
    }
}

named_tuple! {
    pub struct SummaryInput<'py> {
        moments: Input<'py, f64, Ix3>,
        levels: Input1<'py, f64>,
        level_counts: Input1<'py, u8>,
    }
}

impl SummaryInput<'_> {
    pub fn summary(&self) -> Result<NumberSummary<'_>> {
        let ((n_classes, n_cols, width), counts) =
            (self.moments.view().dim(), self.level_counts.slice());
        ensure!(width == 3 && n_cols == counts.len(), "the fitted moments do not match X");
        let triples = self.moments.slice().as_chunks().0.iter();
        let moments = collect(triples.map(|&[weight, mean, sd]| Moments { weight, mean, sd }))?;
        Ok(NumberSummary {
            moments: Array2::from_shape_vec((n_classes, n_cols), moments)
                .expect("a triple for each"),
            levels: Levels::new(self.levels.slice(), counts)?,
        })
    }
}

named_tuple! {
    pub struct GaussianInput<'py> {
        data: DataInput<'py>,
        reading: ReadingInput,
        means: Input2<'py, f64>,
        variances: Input2<'py, f64>,
    }
}

impl GaussianInput<'_> {
    pub fn term(&self) -> Result<Term<'_>> {
        let (means, variances) = (self.means.view(), self.variances.view());
        Ok(Term::Gaussian { table: self.data.table()?, reading: self.reading.0, means, variances })
    }
}

named_tuple! {
    pub struct LinearInput<'py> {
        data: DataInput<'py>,
        reading: ReadingInput,
        weights: Input2<'py, f64>,
    }
}

impl LinearInput<'_> {
    pub fn term(&self) -> Result<Term<'_>> {
        let features = features(&self.data)?;
        Ok(Term::Linear { features, reading: self.reading.0, weights: self.weights.view() })
    }
}

named_tuple! {
    pub struct CategoricalInput<'py> {
        data: DataInput<'py>,
        ranges: Input2<'py, i64>,
        columns: Input1<'py, i64>,
        weights: Input2<'py, f64>,
    }
}

impl CategoricalInput<'_> {
    pub fn term(&self) -> Result<Term<'_>> {
        Ok(Term::Categorical {
            table: self.data.table()?,
            slots: Slots::new(self.ranges.slice().as_chunks().0)?,
            columns: self.columns.slice(),
            weights: self.weights.view(),
        })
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
