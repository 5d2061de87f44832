//! What every kernel learner passes in, and the prepared model that it predicts with.

use ndarray::Ix2;
use numpy::PyArray1;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use statrs_py_core::kernels::strings::{StringKernel, Strings};
use statrs_py_core::kernels::{self, Group, KernelData, Queries, Support, VectorKernel, Weight};
use statrs_py_core::memory::{collect, with_capacity};
use statrs_py_core::{Context, Error};

use super::strings::{StringKernelInput, StringsInput};
use crate::arrays::{Input1, Input2, Output};
use crate::call::{exception, run};
use crate::matrix::MatrixInput;

/// A string kernel, or the tuple `(name, gamma, degree, coef0)`.
#[derive(Clone, Copy)]
enum Kernel {
    Vectors(VectorKernel),
    Precomputed,
    Strings(StringKernel),
}

impl<'py> FromPyObject<'_, 'py> for Kernel {
    type Error = PyErr;

    fn extract(kernel: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        if !kernel.is_instance_of::<PyTuple>() {
            return Ok(Self::Strings(kernel.extract::<StringKernelInput>()?.0));
        }
        let (name, gamma, degree, coef0): (String, f64, u32, f64) = kernel.extract()?;
        Ok(Self::Vectors(match name.as_str() {
            "linear" => VectorKernel::Linear,
            "poly" => VectorKernel::Polynomial { gamma, coef0, degree },
            "rbf" => VectorKernel::Gaussian { gamma },
            "sigmoid" => VectorKernel::Sigmoid { gamma, coef0 },
            "precomputed" => return Ok(Self::Precomputed),
            _ => return Err(PyValueError::new_err(format!("there is no kernel {name:?}"))),
        }))
    }
}

/// A matrix or strings, whichever the kernel takes.
pub enum PointsInput<'py> {
    Rows(MatrixInput<'py>),
    Strings(Strings),
}

impl<'py> PointsInput<'py> {
    fn new(kernel: Kernel, points: &Bound<'py, PyAny>) -> PyResult<Self> {
        Ok(match kernel {
            Kernel::Strings(_) => Self::Strings(points.extract::<StringsInput>()?.0),
            _ => Self::Rows(points.extract::<MatrixInput>()?.canonical()?),
        })
    }

    /// The core's view, which can be taken once.
    pub fn take(&mut self) -> PyResult<Queries<'_>> {
        match self {
            Self::Rows(x) => x.matrix().map(Queries::Rows),
            Self::Strings(strings) => Ok(Queries::Strings(std::mem::take(strings))),
        }
    }
}

/// The pair `(kernel, points)`, as `KernelModel._fit_kernel` returns it.
pub struct KernelDataInput<'py>(Kernel, PointsInput<'py>);

impl<'py> FromPyObject<'_, 'py> for KernelDataInput<'py> {
    type Error = PyErr;

    fn extract(pair: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let (kernel, points): (Kernel, Bound<'py, PyAny>) = pair.extract()?;
        Ok(Self(kernel, PointsInput::new(kernel, &points)?))
    }
}

impl KernelDataInput<'_> {
    /// The core's view, which can be taken once.
    pub fn take(&mut self) -> PyResult<KernelData<'_>> {
        Ok(match (self.0, self.1.take()?) {
            (Kernel::Vectors(kernel), Queries::Rows(x)) => KernelData::Vectors(kernel, x),
            (Kernel::Strings(kernel), Queries::Strings(x)) => KernelData::Strings(kernel, x),
            (_, Queries::Rows(x)) => KernelData::Precomputed(x),
            (_, Queries::Strings(_)) => unreachable!("only a string kernel reads strings"),
        })
    }
}

/// Each group is a number of consecutive points, and the output that each row of their coefficients
/// feeds.
type GroupsInput = Vec<(usize, Vec<usize>)>;

fn as_groups(groups: GroupsInput) -> Vec<Group> {
    groups.into_iter().map(|(len, outputs)| Group { len, outputs }).collect()
}

/// `Σⱼ coefficients[r, j] k(support[j], x)`, for outputs that share their kernel values.
#[pyclass(frozen, module = "statrs_py._statrs.kernels")]
pub struct Expansion {
    kernel: Kernel,
    pub model: kernels::Expansion,
}

impl Expansion {
    pub fn queries<'py>(&self, x: &Bound<'py, PyAny>) -> PyResult<PointsInput<'py>> {
        PointsInput::new(self.kernel, x)
    }
}

#[pymethods]
impl Expansion {
    /// For a precomputed kernel, `support` is the points' indices.
    #[new]
    fn new(
        kernel: Kernel,
        support: &Bound<'_, PyAny>,
        coefficients: Input2<'_, f64>,
        groups: GroupsInput,
        for_signs: bool,
    ) -> PyResult<Self> {
        let py = support.py();
        let (columns, mut data): (Input1<i64>, _);
        let support = if let Kernel::Precomputed = kernel {
            columns = support.extract()?;
            Support::Columns(columns.slice())
        } else {
            data = KernelDataInput(kernel, PointsInput::new(kernel, support)?);
            Support::Data(data.take()?)
        };
        let groups = as_groups(groups);
        let coefficients = coefficients.view();
        let build = |context: &Context| {
            kernels::Expansion::new(context, support, coefficients, groups, for_signs)
        };
        Ok(Self { kernel, model: run(py, None, build)? })
    }

    /// A linear model, from a dense or sparse row of weights for each output.
    #[staticmethod]
    fn from_weights(py: Python<'_>, weights: MatrixInput<'_>) -> PyResult<Self> {
        let weights = weights.matrix()?;
        let model = run(py, None, |context| kernels::Expansion::from_weights(context, weights))?;
        Ok(Self { kernel: Kernel::Vectors(VectorKernel::Linear), model })
    }

    fn values<'py>(
        &self,
        x: &Bound<'py, PyAny>,
        intercepts: Input1<'py, f64>,
    ) -> PyResult<Output<'py, f64, Ix2>> {
        let mut input = self.queries(x)?;
        let (queries, intercepts) = (input.take()?, intercepts.slice());
        let mut values = Output::new(x.py(), (queries.n_rows(), self.model.n_outputs()))?;
        let out = values.slice_mut();
        let copy = |values: &[f64], out: &mut [f64]| {
            out.copy_from_slice(values);
            Ok(())
        };
        run(x.py(), None, |context| self.model.evaluate(context, queries, intercepts, &copy, out))?;
        Ok(values)
    }
}

#[pyfunction]
fn total_variance(py: Python, x: MatrixInput, weights: Option<Input1<f64>>) -> PyResult<f64> {
    let x = x.canonical()?;
    let (x, weights) = (x.matrix()?, weights.as_ref().map(Input1::slice));
    run(py, None, |context| kernels::total_variance(context, x, weights))
}

/// SciPy's `(data, indices, indptr)`.
type CsrOutput<'py> =
    (Bound<'py, PyArray1<f64>>, Bound<'py, PyArray1<i32>>, Bound<'py, PyArray1<i64>>);

/// `solved` has a row `(output, column, value)` for each weight that is given rather than summed.
#[pyfunction]
fn linear_weights<'py>(
    py: Python<'py>,
    x: MatrixInput<'py>,
    coefficients: Input2<'py, f64>,
    groups: GroupsInput,
    balanced: bool,
    solved: Input2<'py, f64>,
) -> PyResult<CsrOutput<'py>> {
    let (x, coefficients, groups) = (x.matrix()?, coefficients.view(), as_groups(groups));
    let weight = |&[output, column, value]: &[f64; 3]| Weight {
        output: output as usize,
        column: column as u32,
        value,
    };
    let solved = collect(solved.slice().as_chunks().0.iter().map(weight)).map_err(exception)?;
    let (values, columns, offsets) = run(py, None, |context| {
        let lines = kernels::linear_weights(context, x, coefficients, &groups, balanced, &solved)?;
        let count = lines.iter().map(Vec::len).sum();
        let (mut values, mut columns) = (with_capacity(count)?, with_capacity(count)?);
        let mut offsets = with_capacity(lines.len() + 1)?;
        offsets.push(0);
        for line in lines {
            columns.extend(line.iter().map(|&(column, _)| column as i32));
            values.extend(line.iter().map(|&(_, value)| value));
            offsets.push(values.len() as i64);
        }
        Ok::<_, Error>((values, columns, offsets))
    })?;
    Ok((
        PyArray1::from_vec(py, values),
        PyArray1::from_vec(py, columns),
        PyArray1::from_vec(py, offsets),
    ))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Expansion>()?;
    module.add_function(wrap_pyfunction!(total_variance, module)?)?;
    module.add_function(wrap_pyfunction!(linear_weights, module)?)
}
