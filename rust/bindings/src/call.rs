//! The one way into the core: without the GIL, open to Ctrl-C, with a progress bar, and with
//! errors as exceptions.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;

use pyo3::exceptions::{PyKeyboardInterrupt, PyMemoryError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use statrs_py_core::runtime::thread_limit;
use statrs_py_core::{Context, Error};

use crate::shutdown::protect_thread;

thread_local! {
    /// The thread limit that this thread has set for its own calls.
    pub static OWN_THREAD_LIMIT: Cell<Option<usize>> = const { Cell::new(None) };
}

pub fn exception(error: Error) -> PyErr {
    match error {
        Error::Invalid(message) => PyValueError::new_err(message),
        Error::OutOfMemory { .. } => PyMemoryError::new_err(error.to_string()),
        Error::Interrupted => PyKeyboardInterrupt::new_err(()),
    }
}

/// Runs `work` with the GIL released, on the threads that scikit-learn's `n_jobs` asks for, except
/// that `None` means all. The thread limit always applies.
pub fn run<T: Send>(
    py: Python<'_>,
    n_jobs: Option<isize>,
    work: impl FnOnce(&Context) -> Result<T, Error> + Send,
) -> PyResult<T> {
    protect_thread();
    let threads = thread_count(n_jobs)?;
    let raised = OnceLock::new();
    let bar = ProgressBar::default();
    let poll = |share| {
        let outcome =
            Python::try_attach(|py| py.check_signals().and_then(|()| bar.show(py, share)));
        outcome.unwrap_or(Ok(())).map_err(|error| raised.set(error)).is_err()
    };
    let outcome = py.detach(|| {
        let context = Context::interruptible(threads, &poll);
        catch_unwind(AssertUnwindSafe(|| work(&context)))
    });
    bar.close(py)?;
    // The signal has been consumed, so its exception is raised even if the work got to its end.
    if let Some(error) = raised.into_inner() {
        return Err(error);
    }
    // PyO3 would turn a panic into a `BaseException`, which `except Exception` does not catch.
    outcome.map_err(|panic| internal_error(&*panic))?.map_err(exception)
}

/// A `statrs_py._progress.Bar`, made at the first poll so that short calls pay nothing.
#[derive(Default)]
struct ProgressBar(OnceLock<Py<PyAny>>);

impl ProgressBar {
    fn show(&self, py: Python<'_>, share: Option<f64>) -> PyResult<()> {
        let bar = match self.0.get() {
            Some(bar) => bar,
            None => {
                let bar = py.import("statrs_py._progress")?.call_method0("Bar")?;
                self.0.get_or_init(|| bar.unbind())
            }
        };
        bar.call_method1(py, "show", (share,)).map(drop)
    }

    fn close(self, py: Python<'_>) -> PyResult<()> {
        self.0.into_inner().map_or(Ok(()), |bar| bar.call_method0(py, "close").map(drop))
    }
}

fn thread_count(n_jobs: Option<isize>) -> PyResult<usize> {
    let limit = thread_limit(OWN_THREAD_LIMIT.get());
    match n_jobs.unwrap_or(-1) {
        0 => Err(PyValueError::new_err("n_jobs must not be 0: use 1 for one thread, -1 for all")),
        jobs @ 1.. => Ok(limit.min(jobs.unsigned_abs())),
        jobs => Ok((limit + 1).saturating_sub(jobs.unsigned_abs()).max(1)),
    }
}

fn internal_error(panic: &(dyn std::any::Any + Send)) -> PyErr {
    let formatted = panic.downcast_ref::<String>().map(String::as_str);
    let message = formatted.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
    PyRuntimeError::new_err(format!("internal error in statrs_py, please report it: {message}"))
}
