//! The process-wide settings: SIMD level and thread limit.

use pyo3::prelude::*;
use statrs_py_core::{runtime, simd};

use crate::call::{OWN_THREAD_LIMIT, exception};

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
    runtime::thread_limit(OWN_THREAD_LIMIT.get())
}

#[pyfunction]
fn set_thread_limit(threads: usize) {
    runtime::set_thread_limit(threads);
}

#[pyfunction]
fn own_thread_limit() -> Option<usize> {
    OWN_THREAD_LIMIT.get()
}

#[pyfunction]
fn set_own_thread_limit(threads: Option<usize>) {
    OWN_THREAD_LIMIT.set(threads);
}

#[pyfunction]
fn lower_thread_ceiling(threads: usize) {
    runtime::lower_thread_ceiling(threads);
}

#[pyfunction]
fn set_job_cores(cores: Vec<usize>) {
    runtime::set_job_cores(cores);
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(simd_level, module)?)?;
    module.add_function(wrap_pyfunction!(supported_simd_levels, module)?)?;
    module.add_function(wrap_pyfunction!(limit_simd_level, module)?)?;
    module.add_function(wrap_pyfunction!(thread_limit, module)?)?;
    module.add_function(wrap_pyfunction!(own_thread_limit, module)?)?;
    module.add_function(wrap_pyfunction!(set_own_thread_limit, module)?)?;
    module.add_function(wrap_pyfunction!(lower_thread_ceiling, module)?)?;
    module.add_function(wrap_pyfunction!(set_job_cores, module)?)?;
    module.add_function(wrap_pyfunction!(set_thread_limit, module)?)
}
