//! The `rng` argument.

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use statrs_py_core::random::Seed;

use crate::arrays::Input1;

/// The seed that `statrs_py._random.draw_seed` takes from an `rng`, which advances a `Generator`.
pub struct SeedInput(pub Seed);

impl<'py> FromPyObject<'_, 'py> for SeedInput {
    type Error = PyErr;

    fn extract(rng: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        static DRAW_SEED: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        let words = DRAW_SEED.import(rng.py(), "statrs_py._random", "draw_seed")?.call1((rng,))?;
        let words: Input1<u64> = words.extract()?;
        Ok(Self(Seed(words.slice().try_into()?)))
    }
}
