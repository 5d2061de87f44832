//! Kernels on vectors and on strings.

pub mod model;
mod strings;

use pyo3::prelude::*;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    model::register(module)?;
    strings::register(module)
}
