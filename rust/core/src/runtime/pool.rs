//! The private thread pool. Threads do not survive `fork`, so a child process builds its own.

use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Mutex};

use super::limit::thread_limit;
use super::placement::move_to_job_cores;

pub(super) struct Pool {
    pub workers: rayon::ThreadPool,
    /// Workers with no job. Jobs are handed only to these, so no call queues behind another.
    pub idle: AtomicUsize,
    process: u32,
}

static POOL: Mutex<Option<Arc<Pool>>> = Mutex::new(None);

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
        let threads = threads.max(thread_limit(None));
        let workers = rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .thread_name(|index| format!("statrs_py-{index}"))
            .start_handler(|_| move_to_job_cores())
            .stack_size(8 << 20)
            .build()
            .ok()?;
        let idle = AtomicUsize::new(threads);
        *slot = Some(Arc::new(Pool { workers, idle, process }));
    }
    slot.clone()
}
