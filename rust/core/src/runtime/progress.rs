//! How far a call has got.

use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};

/// The share that a solver has reported, or else how far the outermost parallel loop is.
#[derive(Default)]
pub(super) struct Progress {
    /// The bits of an `f64`; 0 until there is a report.
    reported: AtomicU64,
    in_loop: AtomicBool,
    items: AtomicUsize,
    items_started: AtomicUsize,
    polls_in_loop: AtomicUsize,
}

/// A loop that has lasted fewer polls may be one of many passes, and says nothing of the whole.
const POLLS_TO_TRUST_A_LOOP: usize = 5;

impl Progress {
    /// Never goes back, since a solver's distance from its goal may.
    pub fn report(&self, share: f64) {
        if share > 0.0 {
            // Positive floats are ordered as their bits are.
            self.reported.fetch_max(share.min(1.0).to_bits(), Relaxed);
        }
    }

    pub fn watch_if_outermost(&self, items: usize) -> Option<WatchedLoop<'_>> {
        if self.in_loop.load(Relaxed) {
            return None;
        }
        self.in_loop.store(true, Relaxed);
        self.items.store(items, Relaxed);
        self.polls_in_loop.store(0, Relaxed);
        Some(WatchedLoop(self))
    }

    /// Called once per poll.
    pub fn share(&self) -> Option<f64> {
        if let bits @ 1.. = self.reported.load(Relaxed) {
            return Some(f64::from_bits(bits));
        }
        let is_long = self.polls_in_loop.fetch_add(1, Relaxed) >= POLLS_TO_TRUST_A_LOOP;
        let (started, items) = (self.items_started.load(Relaxed), self.items.load(Relaxed));
        // With only a few items, all start at once.
        (self.in_loop.load(Relaxed) && is_long && items >= 16)
            .then(|| started as f64 / items as f64)
    }
}

pub(super) struct WatchedLoop<'a>(&'a Progress);

impl WatchedLoop<'_> {
    pub fn reach(&self, item: usize) {
        self.0.items_started.store(item, Relaxed);
    }
}

impl Drop for WatchedLoop<'_> {
    fn drop(&mut self) {
        self.0.in_loop.store(false, Relaxed);
    }
}
