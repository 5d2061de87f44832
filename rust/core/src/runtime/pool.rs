//! The private thread pool. Threads do not survive `fork`, so a child process builds its own.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

pub(super) struct Pool {
    pub workers: rayon::ThreadPool,
    /// Workers with no job. Jobs are handed only to these, so no call queues behind another.
    pub idle: AtomicUsize,
    process: u32,
}

static POOL: Mutex<Option<Arc<Pool>>> = Mutex::new(None);

/// Zero until first read.
static THREAD_LIMIT: AtomicUsize = AtomicUsize::new(0);

const MOST_THREADS: usize = 1024;

/// The most threads that one call may use: `OMP_NUM_THREADS`, or else all available cores.
pub fn thread_limit() -> usize {
    if THREAD_LIMIT.load(Ordering::Relaxed) == 0 {
        // The variable may list one count per nesting level; the first is the outermost.
        let requested = std::env::var("OMP_NUM_THREADS")
            .ok()
            .and_then(|counts| counts.split(',').next()?.trim().parse().ok())
            .filter(|&count| count > 0);
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        set_thread_limit(requested.unwrap_or_else(cores));
    }
    THREAD_LIMIT.load(Ordering::Relaxed)
}

pub fn set_thread_limit(threads: usize) {
    THREAD_LIMIT.store(threads.clamp(1, MOST_THREADS), Ordering::Relaxed);
}

/// This process's pool, with at least `threads` workers; `None` if it cannot be had just now.
pub(super) fn pool(threads: usize) -> Option<Arc<Pool>> {
    // Never block on the lock: a thread that held it during a `fork` will not release it.
    let mut slot = POOL.try_lock().ok()?;
    let process = std::process::id();
    if let Some(inherited) = slot.take_if(|pool| pool.process != process) {
        // Dropping it would signal threads that exist only in the parent.
        std::mem::forget(inherited);
    }
    slot.take_if(|pool| pool.workers.current_num_threads() < threads);
    if slot.is_none() {
        let threads = threads.max(thread_limit());
        let workers = rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .thread_name(|index| format!("statrs_py-{index}"))
            .stack_size(8 << 20)
            .build()
            .ok()?;
        let idle = AtomicUsize::new(threads);
        *slot = Some(Arc::new(Pool { workers, idle, process }));
    }
    slot.clone()
}
