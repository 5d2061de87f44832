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

/// The work on each batch.
pub trait Course: Sync {
    type Batch: Send;
    type Stage: Send;

    /// Notes which batch to fetch next, leaving the present one as it is.
    fn plan(&self, index: usize, batch: &mut Self::Batch);
    fn fetch(&self, batch: &mut Self::Batch) -> Result<()>;
    fn apply(&self, number: usize, stage: &mut Self::Stage, batch: &Self::Batch);
}

/// Takes each of `0..n_batches` through the `stages`, with one of the `buffers` per thread. `nanos`
/// estimates the whole time on one thread.
pub fn relay<C: Course>(
    context: &Context,
    course: &C,
    (n_batches, nanos): (usize, usize),
    buffers: &mut [C::Batch],
    stages: &mut [&mut C::Stage],
) -> Result<()> {
    let new_turn = || Turn(AtomicUsize::new(0));
    let (next, abandoned) = (new_turn(), new_turn());
    let stages: Vec<_> = stages.iter_mut().map(|stage| (new_turn(), Mutex::new(stage))).collect();
    context.for_each(buffers.iter_mut().take(n_batches), nanos, |buffer| {
        let on_failure = Abandon(&abandoned);
        let claim = |buffer: &mut C::Batch| {
            let batch = Some(next.0.fetch_add(1, Relaxed)).filter(|&batch| batch < n_batches)?;
            course.plan(batch, buffer);
            Some(batch)
        };
        let mut upcoming = claim(buffer);
        while let Some(batch) = upcoming {
            course.fetch(buffer)?;
            for (number, (turn, stage)) in stages.iter().enumerate() {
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
                if number == 0 {
                    // Claiming in turn deals the batches out evenly.
                    upcoming = claim(buffer);
                }
                let mut stage = stage.lock().expect("a stage that panics keeps its turn");
                course.apply(number, &mut stage, buffer);
                turn.0.store(batch + 1, Release);
            }
            if upcoming.is_some() {
                context.check()?;
            }
        }
        std::mem::forget(on_failure);
        Ok(())
    })
}
