//! The extension module `statrs_py._statrs`. Each family's file checks arrays, releases the GIL and
//! calls the core; there is no arithmetic here.

pub mod arrays;
pub mod call;
mod columns;
pub mod density;
pub mod kernels;
pub mod matrix;
mod predictor;
mod runtime;
pub mod seed;
pub mod shutdown;
mod string_views;
pub mod table;

// Families.
mod distributions;
mod fitting;
mod hmm;
mod kernel_density;
mod linear;
mod mcmc;
mod montecarlo;
mod naive_bayes;
mod neighbors;
mod pairs;
mod perceptron;
mod preprocessing;
mod sampling;
mod svm;

use pyo3::prelude::*;

type Register = fn(&Bound<'_, PyModule>) -> PyResult<()>;

/// Each becomes a submodule, whose types are in `python/statrs_py/_statrs/<name>.pyi`.
#[rustfmt::skip]
const SUBMODULES: &[(&str, Register)] = &[
    ("density", density::register),
    ("columns", columns::register),
    ("linear", linear::register),
    ("predictor", predictor::register),
    ("kernels", kernels::register),
    ("perceptron", perceptron::register),
    ("preprocessing", preprocessing::register),
    ("naive_bayes", naive_bayes::register),
    ("montecarlo", montecarlo::register),
    ("sampling", sampling::register),
    ("hmm", hmm::register),
    ("mcmc", mcmc::register),
    ("runtime", runtime::register),
    ("distributions", distributions::register),
    ("fitting", fitting::register),
    ("neighbors", neighbors::register),
    ("pairs", pairs::register),
    ("kernel_density", kernel_density::register),
    ("svm", svm::register),
];

// `density/unraisable.rs` and the borrowing of arrays rely on the GIL.
#[pymodule(gil_used = true)]
fn _statrs(root: &Bound<'_, PyModule>) -> PyResult<()> {
    root.setattr("__version__", env!("CARGO_PKG_VERSION"))?;
    let loaded = root.py().import("sys")?.getattr("modules")?;
    for (name, register) in SUBMODULES {
        let path = format!("statrs_py._statrs.{name}");
        let submodule = PyModule::new(root.py(), &path)?;
        register(&submodule)?;
        // PyO3 lists every function there, which the stubs would have to repeat.
        submodule.dict().call_method1("pop", ("__all__", root.py().None()))?;
        loaded.set_item(path, &submodule)?;
        root.setattr(name, submodule)?;
    }
    Ok(())
}
