//! Catches the exceptions that cannot cross a C function pointer.
//!
//! A numba `cfunc` or a ctypes callback that raises hands the exception to `sys.unraisablehook`,
//! on the thread that called it, and returns a meaningless number. So while any compiled density
//! is in use that hook is ours, and it keeps what arrives on a thread that is inside one.

use std::cell::Cell;
use std::sync::{Mutex, MutexGuard, PoisonError};

use pyo3::prelude::*;

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Outside,
    Inside,
    Raised,
}

thread_local! {
    static STATE: Cell<State> = const { Cell::new(State::Outside) };
    static EXCEPTION: Cell<Option<PyErr>> = const { Cell::new(None) };
}

/// Runs `call` on `0..count`, up to the first index at which it raises. Needs a live [`Hook`].
#[inline(always)]
pub fn watch(count: usize, mut call: impl FnMut(usize)) -> Result<(), (usize, PyErr)> {
    STATE.with(|state| {
        let outer = state.replace(State::Inside);
        let failed = (0..count).find(|&index| {
            call(index);
            state.get() == State::Raised
        });
        state.set(outer);
        failed.and_then(|index| Some((index, EXCEPTION.take()?))).map_or(Ok(()), Err)
    })
}

/// The hook that we displaced, and how many calls rely on ours.
struct Displaced {
    hook: Option<Py<PyAny>>,
    users: usize,
}

/// Locked only under the GIL, and never while Python code runs.
fn displaced() -> MutexGuard<'static, Displaced> {
    static DISPLACED: Mutex<Displaced> = Mutex::new(Displaced { hook: None, users: 0 });
    DISPLACED.lock().unwrap_or_else(PoisonError::into_inner)
}

#[pyfunction]
fn unraisable_hook(py: Python<'_>, report: &Bound<'_, PyAny>) -> PyResult<()> {
    match STATE.get() {
        State::Inside => {
            EXCEPTION.set(Some(PyErr::from_value(report.getattr("exc_value")?)));
            STATE.set(State::Raised);
        }
        State::Raised => {}
        State::Outside => {
            let hook = displaced().hook.as_ref().map(|hook| hook.clone_ref(py));
            hook.map(|hook| hook.call1(py, (report,))).transpose()?;
        }
    }
    Ok(())
}

/// Keeps our hook in place until it is dropped.
pub struct Hook<'py> {
    sys: Bound<'py, PyModule>,
}

impl<'py> Hook<'py> {
    pub fn install(py: Python<'py>) -> PyResult<Self> {
        let sys = py.import("sys")?;
        let ours = wrap_pyfunction!(unraisable_hook, py)?;
        let current = sys.getattr("unraisablehook")?;
        let mut displaced = displaced();
        if displaced.users == 0 {
            sys.setattr("unraisablehook", ours)?;
            displaced.hook = Some(current.unbind());
        }
        displaced.users += 1;
        Ok(Self { sys })
    }
}

impl Drop for Hook<'_> {
    fn drop(&mut self) {
        let mut displaced = displaced();
        displaced.users -= 1;
        if displaced.users == 0 {
            let hook = displaced.hook.take();
            drop(displaced);
            // Assigning to an existing attribute of a module cannot fail.
            let _ = self.sys.setattr("unraisablehook", hook);
        }
    }
}
