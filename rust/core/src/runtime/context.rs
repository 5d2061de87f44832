//! What one call into the core may use, and how it learns that it must stop.

use std::sync::atomic::{AtomicBool, AtomicIsize, AtomicU64, Ordering};
use std::thread::ThreadId;
use std::time::{Duration, Instant};

use super::progress::Progress;
use crate::{Error, Result};

const POLL_INTERVAL: Duration = Duration::from_millis(100);

thread_local! {
    static THIS_THREAD: ThreadId = std::thread::current().id();
}

/// Told the share of the work that is done, if that is known. Returns whether to stop.
type Poll<'a> = &'a (dyn Fn(Option<f64>) -> bool + Sync);

/// The thread allowance and stop flag of one call, shared by every thread that works on it.
pub struct Context<'a> {
    threads: usize,
    /// How many more threads may join the work.
    pub(super) vacancies: AtomicIsize,
    cancelled: AtomicBool,
    pub(super) progress: Progress,
    poll: Poll<'a>,
    caller: ThreadId,
    started: Instant,
    /// Milliseconds after `started`.
    last_poll: AtomicU64,
}

impl<'a> Context<'a> {
    /// A context that is never interrupted.
    pub fn new(threads: usize) -> Self {
        Self::interruptible(threads, &|_| false)
    }

    /// `poll` is called about ten times a second, and only on the thread that creates the
    /// context, because Python delivers signals to its main thread alone.
    pub fn interruptible(threads: usize, poll: Poll<'a>) -> Self {
        let threads = threads.max(1);
        Self {
            threads,
            vacancies: AtomicIsize::new(threads as isize - 1),
            cancelled: AtomicBool::new(false),
            progress: Progress::default(),
            poll,
            caller: THIS_THREAD.with(|id| *id),
            started: Instant::now(),
            last_poll: AtomicU64::new(0),
        }
    }

    /// The most threads that will run at once. Results must not depend on it.
    pub fn threads(&self) -> usize {
        self.threads
    }

    /// Says what share of the whole call is done. An iterative solver should; a call that is one
    /// long parallel loop need not.
    pub fn report_progress(&self, share: f64) {
        self.progress.report(share);
    }

    /// Makes every later [`check`](Self::check) fail.
    pub fn cancel(&self) {
        self.cancelled.store(true, Ordering::Relaxed);
    }

    /// Fails once the call has been asked to stop. The parallel loops check before each item; a
    /// loop of your own should check every few milliseconds. It costs one reading of the clock.
    pub fn check(&self) -> Result<()> {
        if self.cancelled.load(Ordering::Relaxed) {
            return Err(Error::Interrupted);
        }
        if THIS_THREAD.with(|id| *id == self.caller) {
            let now = self.started.elapsed().as_millis() as u64;
            if now - self.last_poll.load(Ordering::Relaxed) >= POLL_INTERVAL.as_millis() as u64 {
                self.last_poll.store(now, Ordering::Relaxed);
                if (self.poll)(self.progress.share()) {
                    self.cancel();
                    return Err(Error::Interrupted);
                }
            }
        }
        Ok(())
    }
}
