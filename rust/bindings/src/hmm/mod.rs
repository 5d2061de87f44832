//! Hidden Markov models.

mod fit;
mod inference;
mod inputs;

use pyo3::prelude::*;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("MOST_STATES", statrs_py_core::hmm::MOST_STATES)?;
    module.add_function(wrap_pyfunction!(inputs::first_improper_row, module)?)?;
    inference::register(module)?;
    fit::register(module)
}
