//! Parallel loops whose results do not depend on the number of threads.
//!
//! The calling thread works through the items itself, in order, and idle workers join it. So work
//! starts without waiting for a thread to wake, and loops nest: an inner loop takes up whatever
//! threads the outer one has left idle.
//!
//! Every loop takes `nanos`, a rough estimate of its whole time on one thread, so that small inputs
//! never wake the pool. Cut the items by the input's size alone, never by the thread count, and
//! keep each between about 10 µs and 50 ms (or call [`Context::check`] inside it).

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::*};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::Thread;
use std::time::{Duration, Instant};

use super::Context;
use super::placement::Core;
use super::pool::{Pool, pool};
use crate::{Error, Result};

/// The least work, in nanoseconds, that repays waking one more thread.
const NANOS_PER_THREAD: usize = 40_000;

/// Stragglers mostly finish sooner than a sleeping thread could be woken.
const SPIN_BEFORE_SLEEP: Duration = Duration::from_micros(200);

/// `0..len` in consecutive ranges of `block_len`; the last may be shorter.
pub fn blocks(len: usize, block_len: usize) -> impl ExactSizeIterator<Item = Range<usize>> + Send {
    let block_len = block_len.max(1);
    (0..len.div_ceil(block_len)).map(move |i| i * block_len..len.min((i + 1) * block_len))
}

impl Context<'_> {
    /// Runs `work` on each item. If several fail, the error is that of the earliest item.
    pub fn for_each<I>(
        &self,
        items: I,
        nanos: usize,
        work: impl Fn(I::Item) -> Result<()> + Sync,
    ) -> Result<()>
    where
        I: ExactSizeIterator + Send,
    {
        self.for_each_with(items, nanos, || Ok(()), |(), item| work(item))
    }

    /// As [`for_each`](Self::for_each), with scratch space that each thread makes once.
    pub fn for_each_with<I, Scratch>(
        &self,
        items: I,
        nanos: usize,
        new_scratch: impl Fn() -> Result<Scratch> + Sync,
        work: impl Fn(&mut Scratch, I::Item) -> Result<()> + Sync,
    ) -> Result<()>
    where
        I: ExactSizeIterator + Send,
    {
        let threads = self.threads().min(items.len()).min(nanos / NANOS_PER_THREAD);
        let watched = self.progress.watch_if_outermost(items.len());
        let queue = Mutex::new(Queue { items: items.enumerate(), failure: None });
        self.share(threads.saturating_sub(1), &|recruit| {
            let mut scratch = None;
            loop {
                let Some((index, item, items_left)) = lock(&queue).pop() else { break };
                recruit(items_left);
                if let Some(watched) = &watched {
                    watched.reach(index);
                }
                let outcome = self.check().and_then(|()| {
                    let scratch = match &mut scratch {
                        Some(scratch) => scratch,
                        None => scratch.insert(new_scratch()?),
                    };
                    work(scratch, item)
                });
                if let Err(error) = outcome {
                    lock(&queue).fail(index, error);
                }
            }
        });
        let failure = lock(&queue).failure.take();
        failure.map_or(Ok(()), |(_, error)| Err(error))
    }

    /// The result of `work` for each item, in order.
    pub fn map<I, T: Send>(
        &self,
        items: I,
        nanos: usize,
        work: impl Fn(I::Item) -> Result<T> + Sync,
    ) -> Result<Vec<T>>
    where
        I: ExactSizeIterator + Send,
    {
        let results = crate::memory::with_capacity(items.len())?;
        self.fold(items, nanos, work, results, Vec::push)
    }

    /// Merges each item's result into `total` in the items' order, as soon as its turn comes.
    pub fn fold<I, T: Send, Total: Send>(
        &self,
        items: I,
        nanos: usize,
        work: impl Fn(I::Item) -> Result<T> + Sync,
        total: Total,
        merge: impl Fn(&mut Total, T) + Sync,
    ) -> Result<Total>
    where
        I: ExactSizeIterator + Send,
    {
        let state = Mutex::new((total, 0, BTreeMap::new()));
        self.for_each(items.enumerate(), nanos, |(index, item)| {
            let result = work(item)?;
            let (total, next, early) = &mut *lock(&state);
            early.insert(index, result);
            while let Some(result) = early.remove(next) {
                merge(total, result);
                *next += 1;
            }
            Ok(())
        })?;
        Ok(state.into_inner().unwrap_or_else(PoisonError::into_inner).0)
    }

    /// Runs `drain` here and on up to `most_helpers` idle workers.
    fn share(&self, most_helpers: usize, drain: &(dyn Fn(Recruit) + Sync)) {
        let Some(pool) = (most_helpers > 0).then(|| pool(self.threads())).flatten() else {
            return drain(&mut |_| ());
        };
        let team = Team {
            context: self,
            pool: &pool,
            helpers: AtomicUsize::new(0),
            leader: std::thread::current(),
        };
        pool.workers.in_place_scope(|scope| {
            let mut recruited = 0;
            drain(&mut |items_left| {
                while recruited < most_helpers.min(items_left) {
                    let Some(place) = team.recruit() else { break };
                    recruited += 1;
                    let leaders_core = Core::current();
                    scope.spawn(move |_| {
                        let _held_until_done = place;
                        if let Some(core) = leaders_core {
                            core.leave();
                        }
                        drain(&mut |_| ());
                    });
                }
            });
            team.wait();
        });
    }
}

/// Called before each item with the number of items left, so that helpers can join at any time.
type Recruit<'a> = &'a mut dyn FnMut(usize);

/// The items not yet started. After a failure no more are handed out.
struct Queue<I> {
    items: std::iter::Enumerate<I>,
    failure: Option<(usize, Error)>,
}

impl<I: ExactSizeIterator> Queue<I> {
    fn pop(&mut self) -> Option<(usize, I::Item, usize)> {
        if self.failure.is_some() {
            return None;
        }
        let (index, item) = self.items.next()?;
        Some((index, item, self.items.len()))
    }

    fn fail(&mut self, index: usize, error: Error) {
        if self.failure.as_ref().is_none_or(|(earliest, _)| index < *earliest) {
            self.failure = Some((index, error));
        }
    }
}

/// The threads on one loop.
struct Team<'a> {
    context: &'a Context<'a>,
    pool: &'a Pool,
    helpers: AtomicUsize,
    leader: Thread,
}

/// A helper's claim on an idle worker and on a vacancy of the context, returned when dropped.
struct Place<'a>(&'a Team<'a>);

impl Team<'_> {
    fn recruit(&self) -> Option<Place<'_>> {
        let vacancies = &self.context.vacancies;
        vacancies.fetch_update(AcqRel, Acquire, |n| (n > 0).then_some(n - 1)).ok()?;
        if self.pool.idle.fetch_update(AcqRel, Acquire, |n| n.checked_sub(1)).is_err() {
            vacancies.fetch_add(1, AcqRel);
            return None;
        }
        self.helpers.fetch_add(1, AcqRel);
        Some(Place(self))
    }

    fn wait(&self) {
        let busy = || self.helpers.load(Acquire) > 0;
        let started = Instant::now();
        while busy() && started.elapsed() < SPIN_BEFORE_SLEEP {
            std::hint::spin_loop();
        }
        if busy() {
            // The leader's core is free while it sleeps, so a straggler's inner loops may use it.
            self.context.vacancies.fetch_add(1, AcqRel);
            while busy() {
                // Polls for Ctrl-C. The helpers see the flag, and report it.
                let _ = self.context.check();
                std::thread::park_timeout(Duration::from_millis(20));
            }
            self.context.vacancies.fetch_sub(1, AcqRel);
        }
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let team = self.0;
        team.pool.idle.fetch_add(1, AcqRel);
        team.context.vacancies.fetch_add(1, AcqRel);
        if team.helpers.fetch_sub(1, AcqRel) == 1 {
            team.leader.unpark();
        }
    }
}

/// A panic in another thread is passed on by the scope, so poisoning adds nothing.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
