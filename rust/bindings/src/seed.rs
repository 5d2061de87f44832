//! The `rng` argument.

use numpy::npyffi::bitgen_t;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyCapsule, PyType};
use statrs_py_core::random::Seed;

use crate::arrays::Input1;

/// The seed that `statrs_py._stats.seeds.draw_seed` takes from an `rng`, which advances a `Generator`.
pub struct SeedInput(pub Seed);

impl<'py> FromPyObject<'_, 'py> for SeedInput {
    type Error = PyErr;

    fn extract(rng: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        static GENERATOR: PyOnceLock<Py<PyType>> = PyOnceLock::new();
        static DRAW_SEED: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        crate::shutdown::protect_thread();
        let py = rng.py();
        if rng.is_exact_instance(GENERATOR.import(py, "numpy.random", "Generator")?) {
            return raw_words(&rng.getattr(intern!(py, "bit_generator"))?).map(Seed).map(Self);
        }
        let words = DRAW_SEED.import(py, "statrs_py._stats.seeds", "draw_seed")?.call1((rng,))?;
        let words: Input1<u64> = words.extract()?;
        Ok(Self(Seed(words.slice().try_into()?)))
    }
}

/// `bit_generator.random_raw(4)` through NumPy's C interface, which matters to a single draw.
#[allow(unsafe_code)]
fn raw_words(bit_generator: &Bound<'_, PyAny>) -> PyResult<[u64; 4]> {
    let py = bit_generator.py();
    let capsule = bit_generator.getattr(intern!(py, "capsule"))?.cast_into::<PyCapsule>()?;
    let source = capsule.pointer_checked(Some(c"BitGenerator"))?.cast::<bitgen_t>().as_ptr();
    let lock = bit_generator.getattr(intern!(py, "lock"))?;
    lock.call_method0(intern!(py, "acquire"))?;
    // SAFETY: a capsule of that name points to the `bitgen_t` of `bit_generator`, which we keep
    // alive, and whose lock we hold.
    let words = [(); 4].map(|()| unsafe { ((*source).next_raw)((*source).state) });
    lock.call_method0(intern!(py, "release"))?;
    Ok(words)
}
