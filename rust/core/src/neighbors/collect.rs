//! Gathers one query's `k` nearest rows within a radius, from estimates of their distances.
//!
//! Candidates wait in a pool, unmeasured. Each also enters a short sorted list of keys,
//!
//! ```text
//! key = | the leading 24 bits of the estimate | its slot in the pool, 8 bits |
//! ```
//!
//! by vector minima and maxima, without a branch. The k-th key bounds the estimates still worth
//! offering. At the end only the candidates under that bound are measured, mostly just `k`, and the
//! keys give them nearly in order. A full pool spills into a longer list, where selection does the
//! work of the keys. That list is measured early only if estimates cannot prune it.

use fearless_simd::prelude::*;
use fearless_simd::u32x8;

use super::filter::{BLOCK, Estimates, Filter, Slack, at_most};
pub use super::order::Neighbor;
use super::order::{kth_bound, sort};
use crate::memory::{reserve, resize};
use crate::{Error, Result, dispatch};

const POOL: usize = 256;
const SLOT: u32 = POOL as u32 - 1;
const MOST_KEYS: usize = 64;

/// The bits of an estimate that lie below those of a key.
const KEY_SHIFT: u32 = 31;

/// The `k` of a search for all rows within a radius.
pub const ALL: usize = usize::MAX;

/// Turns candidates into neighbours: estimates into distances, and positions into row numbers.
pub type Measure<'a> = &'a mut dyn FnMut(&mut [Neighbor]);

pub struct Collector<'a> {
    filter: &'a Filter,
    k: usize,
    count_only: bool,
    /// 0 if `k` is too large for the keys.
    key_vectors: usize,
    slack: Slack,
    /// For each position, what its estimate may lack. Empty if none lacks anything.
    pub error_bounds: &'a [f32],
    radius: f64,
    /// No row with a larger estimate can be a neighbour.
    pub limit: f64,
    /// When counting: any row with a smaller estimate is a neighbour.
    certain: f64,
    counted: usize,
    keys: [[u32; 8]; MOST_KEYS / 8],
    pooled: usize,
    pool: [Neighbor; POOL],
    /// Whether the pool has been emptied, which voids the slots in the keys.
    spilled: bool,
    waiting: Vec<Neighbor>,
    /// Scratch space for [`prune`](Self::prune).
    waiting_keys: Vec<[u32; 16]>,
    /// The length at which `found` is next cut to the best `k`.
    trim_at: usize,
    found: Vec<Neighbor>,
    failure: Option<Error>,
}

impl<'a> Collector<'a> {
    pub fn new(filter: &'a Filter, k: usize, count_only: bool) -> Self {
        Self {
            filter,
            k,
            count_only,
            key_vectors: if k < MOST_KEYS { (k / 8 + 1).next_power_of_two() } else { 0 },
            slack: filter.slack,
            error_bounds: &[],
            radius: 0.0,
            limit: 0.0,
            certain: 0.0,
            counted: 0,
            keys: [[0; 8]; MOST_KEYS / 8],
            pooled: 0,
            pool: [Neighbor::default(); POOL],
            spilled: false,
            waiting: Vec::new(),
            waiting_keys: Vec::new(),
            trim_at: 0,
            found: Vec::new(),
            failure: None,
        }
    }

    /// Begins a query.
    #[inline(always)]
    pub fn start(&mut self, radius: f64, slack: Slack) {
        (self.slack, self.radius, self.limit) = (slack, radius, f64::INFINITY);
        (self.counted, self.pooled, self.spilled, self.trim_at) = (0, 0, false, self.k);
        self.keys = [[u32::MAX; 8]; MOST_KEYS / 8];
        self.found.clear();
        if radius < f64::INFINITY {
            self.limit_to(radius);
        }
        if self.count_only {
            let at_radius = self.filter.estimate_at(radius, slack.scale);
            self.certain = slack.narrow(at_radius.min(slack.ceiling) / self.filter.spread);
        }
    }

    fn limit_to(&mut self, distance: f64) {
        let estimate = self.filter.estimate_at(distance, self.slack.scale);
        self.limit = self.limit.min(self.slack.widen(estimate));
    }

    /// Takes note that `k` rows have estimates of at most `estimate`, their own error bounds included.
    #[inline(always)]
    pub fn tighten(&mut self, estimate: f64) {
        let limit = self.slack.widen(estimate + self.slack.error_bound) * self.filter.spread;
        self.limit = if limit < self.limit { limit } else { self.limit };
    }

    /// Offers the `lanes` of a block whose first point has the position `first`.
    #[inline(always)]
    pub fn offer<S: Simd>(
        &mut self,
        estimates: &Estimates<S>,
        lanes: u32,
        first: usize,
        measure: Measure,
    ) {
        let mut lanes = lanes & at_most(estimates, self.limit);
        if self.count_only {
            let inside = lanes & at_most(estimates, self.certain);
            self.counted += inside.count_ones() as usize;
            lanes ^= inside;
        }
        if lanes != 0 {
            let mut values = [0.0; BLOCK];
            for (vector, values) in estimates.iter().zip(values.as_chunks_mut().0) {
                vector.store_array(values);
            }
            self.admit(estimates[0].token(), &values, lanes, first as u32, measure);
        }
    }

    /// As [`offer`](Self::offer), for lanes that have already been compared with the limit.
    #[inline(always)]
    pub fn admit<S: Simd>(
        &mut self,
        simd: S,
        estimates: &[f64; BLOCK],
        lanes: u32,
        first: u32,
        measure: Measure,
    ) {
        if self.pooled > POOL - BLOCK {
            self.spill(measure);
        }
        match self.key_vectors {
            0 => self.insert::<S, 0>(simd, estimates, lanes, first),
            1 => self.insert::<S, 1>(simd, estimates, lanes, first),
            2 => self.insert::<S, 2>(simd, estimates, lanes, first),
            4 => self.insert::<S, 4>(simd, estimates, lanes, first),
            _ => self.insert::<S, 8>(simd, estimates, lanes, first),
        }
    }

    #[inline(always)]
    fn insert<S: Simd, const VECTORS: usize>(
        &mut self,
        simd: S,
        estimates: &[f64; BLOCK],
        mut lanes: u32,
        first: u32,
    ) {
        let mut keys = [u32x8::splat(simd, 0); VECTORS];
        for i in 0..VECTORS {
            keys[i] = u32x8::load_array(simd, self.keys[i]);
        }
        let mut slot = self.pooled;
        while lanes != 0 {
            let lane = lanes.trailing_zeros();
            lanes &= lanes - 1;
            let candidate =
                Neighbor { distance: estimates[lane as usize % BLOCK], index: first + lane };
            self.pool[slot % POOL] = candidate;
            let estimate = upper_bound(&candidate, self.error_bounds);
            let key = key_of(estimate) & !SLOT | slot as u32;
            slot += 1;
            // Each place takes the median of its own key, the one before it, and the new one.
            let mut before = u32x8::splat(simd, 0);
            for vector in &mut keys {
                let shifted = before.slide::<7>(*vector);
                before = *vector;
                *vector = vector.min(shifted.max(key));
            }
        }
        self.pooled = slot;
        if VECTORS > 0 {
            for i in 0..VECTORS {
                self.keys[i] = keys[i].to_array();
            }
            let kth = self.keys.as_flattened()[(self.k - 1) % MOST_KEYS];
            // Until there are `k` keys this is NaN, which tightens nothing.
            self.tighten(largest_with_key(kth | SLOT));
        }
    }

    /// Moves the pool's candidates to `waiting`.
    fn empty_pool(&mut self) {
        let kept = keep_within(&mut self.pool[..self.pooled], self.limit);
        (self.pooled, self.spilled) = (0, true);
        match reserve(&mut self.waiting, kept.len()) {
            Ok(()) => self.waiting.extend_from_slice(kept),
            Err(error) => (self.failure, self.limit) = (Some(error), -1.0),
        }
    }

    #[inline(never)]
    fn spill(&mut self, measure: Measure) {
        self.empty_pool();
        if self.k == ALL {
            self.refine(measure);
        } else if self.waiting.len() > self.k + self.k / 2 {
            self.prune();
            if self.waiting.len() > self.k + self.k / 4 + POOL / 2 {
                self.refine(measure);
            }
        }
    }

    /// Of more than `k` that wait, puts the `k` likeliest first, and drops those that they rule out.
    fn prune(&mut self) {
        self.waiting_keys.clear();
        let len = self.waiting.len().div_ceil(16);
        if let Err(error) = resize(&mut self.waiting_keys, len, [u32::MAX; 16]) {
            return (self.failure, self.limit) = (Some(error), -1.0);
        }
        for (key, candidate) in self.waiting_keys.as_flattened_mut().iter_mut().zip(&self.waiting) {
            *key = key_of(upper_bound(candidate, self.error_bounds));
        }
        let kth = dispatch!(simd => kth_bound(simd, &self.waiting_keys, self.k, SLOT));
        let mut likeliest = 0;
        for (i, &key) in (0..self.waiting.len()).zip(self.waiting_keys.as_flattened()) {
            self.waiting.swap(likeliest, i);
            likeliest += usize::from(key <= kth);
        }
        self.tighten(largest_with_key(kth));
        let kept = keep_within(&mut self.waiting[likeliest..], self.limit).len();
        self.waiting.truncate(likeliest + kept);
    }

    /// Measures those that wait: the first `k`, and then any that those do not rule out.
    fn refine(&mut self, measure: Measure) {
        let mut waiting = std::mem::take(&mut self.waiting);
        let len = waiting.len().min(self.k);
        let (likeliest, rest) = waiting.split_at_mut(len);
        self.measure_and_keep(likeliest, measure);
        let rest = keep_within(rest, self.limit);
        if !rest.is_empty() {
            self.measure_and_keep(rest, measure);
        }
        waiting.clear();
        self.waiting = waiting;
    }

    fn measure_and_keep(&mut self, candidates: &mut [Neighbor], measure: Measure) {
        measure(candidates);
        let measured = keep_within(candidates, self.radius);
        if self.count_only {
            self.counted += measured.len();
        } else if let Err(error) = reserve(&mut self.found, measured.len()) {
            (self.failure, self.limit) = (Some(error), -1.0);
        } else {
            self.found.extend_from_slice(measured);
        }
        if self.found.len() >= self.trim_at {
            self.radius =
                self.found.select_nth_unstable_by_key(self.k - 1, Neighbor::rank).1.distance;
            self.found.truncate(self.k);
            self.trim_at = self.k + self.k / 2;
            self.limit_to(self.radius);
        }
    }

    /// The neighbours, nearest first unless `k` is [`ALL`]; and the number that were only counted.
    #[inline(always)]
    pub fn finish(&mut self, measure: Measure) -> Result<(&mut [Neighbor], usize)> {
        let keys = &self.keys.as_flattened()[..8 * self.key_vectors];
        let last_key = key_of(self.limit) | SLOT;
        let keys_fall_short = keys.last().is_none_or(|&key| key <= last_key);
        if self.spilled || keys_fall_short || !self.error_bounds.is_empty() {
            return self.finish_from_pool(measure);
        }
        // The keys hold every candidate under the limit.
        let mut contenders = self.k.min(self.pooled);
        while keys[contenders] <= last_key {
            contenders += 1;
        }
        self.found.extend(keys[..contenders].iter().map(|key| self.pool[(key & SLOT) as usize]));
        measure(&mut self.found);
        Ok((best(&mut self.found, self.k, self.radius), 0))
    }

    fn finish_from_pool(&mut self, measure: Measure) -> Result<(&mut [Neighbor], usize)> {
        self.empty_pool();
        if self.waiting.len() > self.k {
            self.prune();
        }
        self.refine(measure);
        if self.k != ALL {
            sort(&mut self.found);
            self.found.truncate(self.k);
        }
        self.failure.take().map_or(Ok((&mut self.found, self.counted)), Err)
    }
}

#[inline(always)]
fn key_of(estimate: f64) -> u32 {
    (estimate.to_bits() >> KEY_SHIFT) as u32
}

#[inline(always)]
fn largest_with_key(key: u32) -> f64 {
    f64::from_bits(((u64::from(key) + 1) << KEY_SHIFT) - 1)
}

#[inline(always)]
fn upper_bound(candidate: &Neighbor, error_bounds: &[f32]) -> f64 {
    let error_bound = error_bounds.get(candidate.index as usize);
    error_bound
        .map_or(candidate.distance, |&error_bound| candidate.distance + f64::from(error_bound))
}

/// The `k` best within `radius`, in order, of neighbours that mostly are in order already.
#[inline(always)]
pub fn best(neighbors: &mut [Neighbor], k: usize, radius: f64) -> &mut [Neighbor] {
    if !neighbors.is_sorted_by(|a, b| a.distance < b.distance) {
        if neighbors.len() > MOST_KEYS {
            sort(neighbors);
        }
        // An insertion sort, since the few that are out of place have only a step to go.
        for mut i in 1..neighbors.len() {
            while i > 0 && neighbors[i].rank() < neighbors[i - 1].rank() {
                neighbors.swap(i, i - 1);
                i -= 1;
            }
        }
    }
    let mut count = neighbors.len().min(k);
    while count > 0 && neighbors[count - 1].distance > radius {
        count -= 1;
    }
    &mut neighbors[..count]
}

fn keep_within(neighbors: &mut [Neighbor], limit: f64) -> &mut [Neighbor] {
    keep(neighbors, |neighbor| neighbor.distance <= limit)
}

/// Moves those that are wanted to the front, and returns them.
pub fn keep(neighbors: &mut [Neighbor], is_wanted: impl Fn(&Neighbor) -> bool) -> &mut [Neighbor] {
    let mut kept = 0;
    for i in 0..neighbors.len() {
        let neighbor = neighbors[i];
        neighbors[kept] = neighbor;
        kept += usize::from(is_wanted(&neighbor));
    }
    &mut neighbors[..kept]
}
