//! The process-wide settings: SIMD level and thread limit.

use pyo3::prelude::*;
use statrs_py_core::{runtime, simd};

use crate::call::exception;

#[pyfunction]
fn simd_level() -> &'static str {
    simd::level_name()
}

#[pyfunction]
fn supported_simd_levels() -> Vec<&'static str> {
    simd::supported_levels().to_vec()
}

#[pyfunction]
fn limit_simd_level(name: &str) -> PyResult<()> {
    simd::limit_level(name).map_err(exception)
}

#[pyfunction]
fn thread_limit() -> usize {
    runtime::thread_limit()
}

#[pyfunction]
fn set_thread_limit(threads: usize) {
    runtime::set_thread_limit(threads);
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(simd_level, module)?)?;
    module.add_function(wrap_pyfunction!(supported_simd_levels, module)?)?;
    module.add_function(wrap_pyfunction!(limit_simd_level, module)?)?;
    module.add_function(wrap_pyfunction!(thread_limit, module)?)?;
    module.add_function(wrap_pyfunction!(set_thread_limit, module)?)
}
