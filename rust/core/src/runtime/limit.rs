//! How many threads a call may use.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::placement::count_cores;

/// Zero until it is set, or the cores are counted.
static THREAD_LIMIT: AtomicUsize = AtomicUsize::new(0);

/// No limit counts as higher than this.
static CEILING: AtomicUsize = AtomicUsize::new(1024);

/// The most threads that one call may use: `own`, the calling thread's limit, if it has one; or the
/// process's, which by default is the number of cores.
pub fn thread_limit(own: Option<usize>) -> usize {
    let of_process = || {
        if THREAD_LIMIT.load(Relaxed) == 0 {
            // A limit that another thread has set meanwhile stands.
            let _ = THREAD_LIMIT.compare_exchange(0, count_cores(), Relaxed, Relaxed);
        }
        THREAD_LIMIT.load(Relaxed)
    };
    own.unwrap_or_else(of_process).clamp(1, CEILING.load(Relaxed))
}

pub fn set_thread_limit(threads: usize) {
    THREAD_LIMIT.store(threads.max(1), Relaxed);
}

pub fn lower_thread_ceiling(threads: usize) {
    CEILING.fetch_min(threads.max(1), Relaxed);
}
