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
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::*};
use std::time::{Duration, Instant};

use crate::{Context, Result};

const SPINS_BEFORE_YIELDING: usize = 1000;

/// A batch takes microseconds, so a wait this long means that a thread has lost its core.
const STALL: Duration = Duration::from_millis(1);

/// With this many stalls, taking a quarter of the time, the machine is too busy for taking turns.
const STALLS_TO_GIVE_UP: u32 = 3;

/// On cache lines of its own, so that waiting for one stage does not slow another.
#[repr(align(128))]
struct Turn(AtomicUsize);

/// Tells the threads that wait for a batch that it will never come, unless it is forgotten.
struct Abandon<'a>(&'a AtomicBool);

impl Drop for Abandon<'_> {
    fn drop(&mut self) {
        self.0.store(true, Release);
    }
}

/// What one fit has learnt of the machine. Once it proves crowded, one thread does all the work.
pub struct Crowding {
    started: Instant,
    /// How many there were, and their total time.
    stalls: Mutex<(u32, Duration)>,
    crowded: AtomicBool,
}

impl Crowding {
    pub fn new() -> Self {
        Self { started: Instant::now(), stalls: Mutex::default(), crowded: AtomicBool::new(false) }
    }

    fn note_wait(&self, wait: Duration) {
        if wait > STALL
            && let Ok(mut stalls) = self.stalls.lock()
        {
            *stalls = (stalls.0 + 1, stalls.1 + wait);
            if stalls.0 >= STALLS_TO_GIVE_UP && 4 * stalls.1 > self.started.elapsed() {
                self.crowded.store(true, Relaxed);
            }
        }
    }

    fn is_crowded(&self) -> bool {
        self.crowded.load(Relaxed)
    }
}

/// The work on each batch.
pub trait Course: Sync {
    type Batch: Send;
    type Stage: Send;

    fn crowding(&self) -> &Crowding;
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
    let (next, abandoned, crowding) = (new_turn(), AtomicBool::new(false), course.crowding());
    let stages: Vec<_> = stages.iter_mut().map(|stage| (new_turn(), Mutex::new(stage))).collect();
    let threads = if crowding.is_crowded() { 1 } else { n_batches };
    context.for_each(buffers.iter_mut().take(threads).enumerate(), nanos, |(thread, buffer)| {
        let on_failure = Abandon(&abandoned);
        let claim = |buffer: &mut C::Batch| {
            if thread > 0 && crowding.is_crowded() {
                return None;
            }
            let batch = Some(next.0.fetch_add(1, Relaxed)).filter(|&batch| batch < n_batches)?;
            course.plan(batch, buffer);
            Some(batch)
        };
        let mut upcoming = claim(buffer);
        while let Some(batch) = upcoming {
            course.fetch(buffer)?;
            for (number, (turn, stage)) in stages.iter().enumerate() {
                wait(context, crowding, || {
                    turn.0.load(Acquire) == batch || abandoned.load(Acquire)
                })?;
                if abandoned.load(Acquire) {
                    // The thread that failed reports why.
                    return Ok(());
                }
                if number == 0 {
                    // Claiming in turn deals the batches out evenly.
                    upcoming = claim(buffer);
                }
                let mut stage = stage.lock().expect("a stage that panics keeps its turn");
                course.apply(number, &mut stage, buffer);
                drop(stage);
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

fn wait(context: &Context, crowding: &Crowding, is_over: impl Fn() -> bool) -> Result<()> {
    for _ in 0..SPINS_BEFORE_YIELDING {
        if is_over() {
            return Ok(());
        }
        std::hint::spin_loop();
    }
    let started = Instant::now();
    while !is_over() {
        context.check()?;
        std::thread::yield_now();
    }
    crowding.note_wait(started.elapsed());
    Ok(())
}
