//! Daemon threads that are still in our code when Python exits.
//!
//! Before 3.14, Python ends such a thread with `pthread_exit` when it next wants the GIL. glibc
//! does that by unwinding the stack, which aborts the process at the first Rust frame. So the
//! thread is parked instead, as Python 3.14 does itself.

#![allow(unsafe_code)]

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

/// Call this on a thread before it runs Python code under Rust frames. It lasts as long as the
/// thread.
#[inline]
pub fn protect_thread() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    glibc::install_handler();
}

/// Fails once Python is exiting, when a call into it may crash.
#[inline]
pub fn check_running() -> PyResult<()> {
    if is_running() { Ok(()) } else { Err(exiting()) }
}

/// `Python::attach`, but an error and not a panic once Python is exiting.
pub fn attach<T>(work: impl FnOnce(Python<'_>) -> PyResult<T>) -> PyResult<T> {
    Python::try_attach(work).unwrap_or_else(|| Err(exiting()))
}

fn is_running() -> bool {
    // SAFETY: it only reads a flag, and may be called at any time without the GIL.
    unsafe { pyo3::ffi::Py_IsInitialized() != 0 }
}

#[cold]
fn exiting() -> PyErr {
    PyRuntimeError::new_err("Python is shutting down")
}

/// A thread's cancellation handler. glibc runs it once unwinding has passed the address of its
/// record, and one outside the stack counts as passed from the start: so before any frame is left.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod glibc {
    use std::ffi::{c_int, c_void};

    /// Room for a `struct _pthread_cleanup_buffer` of `<pthread.h>`.
    type Record = [usize; 4];

    unsafe extern "C" {
        fn _pthread_cleanup_push(
            record: *mut Record,
            routine: extern "C" fn(*mut c_void),
            argument: *mut c_void,
        );
        fn _pthread_cleanup_pop(record: *mut Record, execute: c_int);
    }

    struct Handler(*mut Record);

    #[inline]
    pub fn install_handler() {
        thread_local!(static HANDLER: Handler = Handler::push());
        // This fails only on a thread that is already ending.
        let _ = HANDLER.try_with(|_| ());
    }

    impl Handler {
        fn push() -> Self {
            let record = Box::into_raw(Box::default());
            // SAFETY: the record stays in place until it is popped.
            unsafe { _pthread_cleanup_push(record, park_if_exiting, std::ptr::null_mut()) };
            Self(record)
        }
    }

    impl Drop for Handler {
        fn drop(&mut self) {
            // SAFETY: this thread pushed the record, which came from a box.
            unsafe {
                _pthread_cleanup_pop(self.0, 0);
                drop(Box::from_raw(self.0));
            }
        }
    }

    extern "C" fn park_if_exiting(_: *mut c_void) {
        while !super::is_running() {
            std::thread::park();
        }
    }
}
