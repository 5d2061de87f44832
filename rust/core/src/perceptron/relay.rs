//! Parallel work on a rule that is sequential.
//!
//! Each thread fetches a batch into its own cache, and then takes it through the stages in turn.
//! A stage sees the batches in order, as it would on one thread:
//!
//! ```text
//! thread A:  fetch 0 | stage a | stage b | fetch 2 | stage a | …
//! thread B:  fetch 1 |  (wait) | stage a | stage b | fetch 3 | …
//! ```

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::*};

use crate::{Context, Result};

/// A batch takes microseconds, so a wait longer than this means a thread has lost its core.
const SPINS_BEFORE_YIELDING: usize = 1000;

/// On cache lines of its own, so that waiting for one stage does not slow another.
#[repr(align(128))]
struct Turn(AtomicUsize);

/// Tells the threads that wait for a batch that it will never come, unless it is forgotten.
struct Abandon<'a>(&'a Turn);

impl Drop for Abandon<'_> {
    fn drop(&mut self) {
        self.0.0.store(1, Release);
    }
}

/// Runs `fetch` on each of `0..n_batches`, with one of the `buffers` per thread, and `apply` on
/// each stage and batch. `nanos` estimates the whole time on one thread.
pub fn relay<Stage: Send, Batch: Send>(
    context: &Context,
    (n_batches, nanos): (usize, usize),
    buffers: &mut [Batch],
    stages: &mut [Stage],
    fetch: impl Fn(usize, &mut Batch) -> Result<()> + Sync,
    apply: impl Fn(&mut Stage, &Batch) + Sync,
) -> Result<()> {
    let new_turn = || Turn(AtomicUsize::new(0));
    let (next, abandoned) = (new_turn(), new_turn());
    let stages: Vec<_> = stages.iter_mut().map(|stage| (new_turn(), Mutex::new(stage))).collect();
    context.for_each(buffers.iter_mut().take(n_batches), nanos, |buffer| {
        let on_failure = Abandon(&abandoned);
        loop {
            let batch = next.0.fetch_add(1, Relaxed);
            if batch >= n_batches {
                std::mem::forget(on_failure);
                return Ok(());
            }
            fetch(batch, buffer)?;
            for (turn, stage) in &stages {
                let mut spins = 0;
                while turn.0.load(Acquire) != batch {
                    if abandoned.0.load(Acquire) != 0 {
                        // The thread that failed reports why.
                        return Ok(());
                    }
                    spins += 1;
                    if spins < SPINS_BEFORE_YIELDING {
                        std::hint::spin_loop();
                    } else {
                        context.check()?;
                        std::thread::yield_now();
                    }
                }
                apply(&mut stage.lock().expect("a stage that panics keeps its turn"), buffer);
                turn.0.store(batch + 1, Release);
            }
            if batch + 1 < n_batches {
                context.check()?;
            }
        }
    })
}
