//! An allocator that can be told to fail, to show that running out of memory is an error.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use statrs_py_core::{Error, Result};

/// Smaller requests always succeed. A test's input must be large enough to cause larger ones.
const LARGE: usize = 16 << 10;

thread_local! {
    /// How many more large requests this thread is granted.
    static GRANTED: Cell<usize> = const { Cell::new(usize::MAX) };
}

struct Rationed;

#[global_allocator]
static ALLOCATOR: Rationed = Rationed;

// SAFETY: every request is either refused, or passed on to the system unchanged.
unsafe impl GlobalAlloc for Rationed {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if layout.size() >= LARGE {
            let Some(left) = GRANTED.get().checked_sub(1) else { return std::ptr::null_mut() };
            GRANTED.set(left);
        }
        // SAFETY: the caller's promises are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the system allocated it.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// Runs `work`, which must stay on this thread, with each of its large allocations failing in turn.
/// One that does not go through `memory` aborts the tests.
pub fn fail_each_allocation<T>(work: impl Fn() -> Result<T>) {
    // faer's workspace is guarded by asking for as much memory first, which a count cannot model.
    work().expect("there is enough memory");
    for granted in 0.. {
        GRANTED.set(granted);
        let outcome = work();
        GRANTED.set(usize::MAX);
        match outcome {
            Ok(_) => return assert!(granted > 0, "the work made no large allocation"),
            Err(error) => assert!(matches!(error, Error::OutOfMemory { .. }), "{error}"),
        }
    }
}
