//! Parallel work on stages that are each sequential.
//!
//! Each thread loads a batch into its own cache, and then takes it through the stages in turn.
//! A stage sees the batches in order, as it would on one thread:
//!
//! ```text
//! thread A:  load 0 | stage a | stage b | load 2 | stage a | …
//! thread B:  load 1 |  (wait) | stage a | stage b | load 3 | …
//! ```

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::*};
use std::time::{Duration, Instant};

use super::Context;
use crate::Result;
use crate::memory::collect;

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

#[derive(Clone, Copy)]
pub struct Work {
    pub n_batches: usize,
    /// An estimate of the whole time on one thread.
    pub nanos: usize,
}

/// Remembers how its runs have fared. Once the machine proves busy, one thread does all the work.
pub struct Pipeline {
    started: Instant,
    /// How many there were, and their total time.
    stalls: Mutex<(u32, Duration)>,
    is_busy: AtomicBool,
}

impl Default for Pipeline {
    fn default() -> Self {
        Self { started: Instant::now(), stalls: Mutex::default(), is_busy: AtomicBool::new(false) }
    }
}

impl Pipeline {
    /// Loads each batch, by its index, into one of the `buffers`, of which each thread takes one.
    /// Then applies each of the `stages` to it.
    pub fn run<Batch: Send, Stage: Send>(
        &self,
        context: &Context,
        Work { n_batches, nanos }: Work,
        buffers: &mut [Batch],
        stages: &mut [Stage],
        load: impl Fn(usize, &mut Batch) -> Result<()> + Sync,
        apply: impl Fn(&mut Stage, &Batch) + Sync,
    ) -> Result<()> {
        let new_turn = || Turn(AtomicUsize::new(0));
        let (next, abandoned) = (new_turn(), AtomicBool::new(false));
        let stages = collect(stages.iter_mut().map(|stage| (new_turn(), Mutex::new(stage))))?;
        let threads = if self.is_busy.load(Relaxed) { 1 } else { n_batches };
        context.for_each(buffers.iter_mut().take(threads).enumerate(), nanos, |(thread, buffer)| {
            let on_failure = Abandon(&abandoned);
            while thread == 0 || !self.is_busy.load(Relaxed) {
                let batch = next.0.fetch_add(1, Relaxed);
                if batch >= n_batches {
                    break;
                }
                context.check()?;
                load(batch, buffer)?;
                for (turn, stage) in &stages {
                    self.wait(context, || {
                        turn.0.load(Acquire) == batch || abandoned.load(Acquire)
                    })?;
                    if abandoned.load(Acquire) {
                        // The thread that failed reports why.
                        return Ok(());
                    }
                    apply(&mut stage.lock().expect("a stage that panics keeps its turn"), buffer);
                    turn.0.store(batch + 1, Release);
                }
            }
            std::mem::forget(on_failure);
            Ok(())
        })
    }

    fn wait(&self, context: &Context, is_over: impl Fn() -> bool) -> Result<()> {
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
        let wait = started.elapsed();
        if wait > STALL
            && let Ok(mut stalls) = self.stalls.lock()
        {
            *stalls = (stalls.0 + 1, stalls.1 + wait);
            if stalls.0 >= STALLS_TO_GIVE_UP && 4 * stalls.1 > self.started.elapsed() {
                self.is_busy.store(true, Relaxed);
            }
        }
        Ok(())
    }
}
