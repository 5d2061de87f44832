//! String kernels, and the arguments through which other families take them.

use ndarray::Ix2;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyString;
use pyo3::{ffi, intern};
use statrs_py_core::kernels::strings::{self, StringKernel, Strings};

use crate::arrays::Output;
use crate::call::{exception, run};

/// A `statrs_py.kernels.StringKernel`, with its parameters checked.
pub struct StringKernelInput(pub StringKernel);

impl<'py> FromPyObject<'_, 'py> for StringKernelInput {
    type Error = PyErr;

    fn extract(kernel: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        crate::shutdown::protect_thread();
        let parameters = kernel.call_method0(intern!(kernel.py(), "_checked_parameters"))?;
        let (length, decay, normalize) = parameters.extract()?;
        StringKernel::new(length, decay, normalize).map(Self).map_err(exception)
    }
}

/// Whatever `statrs_py.kernels.check_strings` accepts: a list, an array or a column of strings.
pub struct StringsInput(pub Strings);

impl<'py> FromPyObject<'_, 'py> for StringsInput {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        static CHECK: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        let py = object.py();
        crate::shutdown::protect_thread();
        let checked = CHECK.import(py, "statrs_py.kernels", "check_strings")?.call1((object,))?;
        let mut strings = Strings::default();
        for item in checked.try_iter()? {
            let text = item?.cast_into::<PyString>();
            push(&mut strings, &text.map_err(|_| PyTypeError::new_err("expected strings"))?)?;
        }
        Ok(Self(strings))
    }
}

/// Copies the code points, which unlike UTF-8 can hold a lone surrogate.
#[allow(unsafe_code)]
fn push(strings: &mut Strings, text: &Bound<'_, PyString>) -> PyResult<()> {
    // SAFETY: `text` is a live `str`, whose length is never negative.
    let len = unsafe { ffi::PyUnicode_GetLength(text.as_ptr()) };
    let symbols = strings.push(len as usize).map_err(exception)?;
    // SAFETY: `symbols` has room for `len` code points, and no terminator is asked for.
    let copied = unsafe { ffi::PyUnicode_AsUCS4(text.as_ptr(), symbols.as_mut_ptr(), len, 0) };
    if copied.is_null() { Err(PyErr::fetch(text.py())) } else { Ok(()) }
}

#[pyfunction]
fn string_gram<'py>(
    py: Python<'py>,
    kernel: StringKernelInput,
    rows: StringsInput,
    columns: Option<StringsInput>,
) -> PyResult<Output<'py, f64, Ix2>> {
    let (rows, columns) = (rows.0, columns.map(|columns| columns.0));
    let mut gram = Output::new(py, (rows.len(), columns.as_ref().unwrap_or(&rows).len()))?;
    let out = gram.slice_mut();
    run(py, None, |context| strings::gram(context, kernel.0, rows, columns, out))?;
    Ok(gram)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(string_gram, module)?)
}
