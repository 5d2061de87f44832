//! The tails of a few hundred points, by column: an inverted index.

use fearless_simd::prelude::*;

use super::gram::padded;
use super::points::{LINE_SPARSITY, Points};
use crate::memory::{Buffer, filled};
use crate::simd::Real;
use crate::{Result, dispatch};

/// Lines that are added in one pass.
const BATCH: usize = 64;

const VACANT: u32 = u32::MAX;

#[derive(Debug, Default)]
pub(super) struct Postings<T> {
    /// A hash table with linear probing, so that its size does not depend on the number of columns.
    slots: Vec<Slot>,
    /// Lane and value.
    entries: Vec<(u32, T)>,
    lines: Buffer<T>,
}

#[derive(Clone, Copy, Debug)]
struct Slot {
    column: u32,
    /// The number of entries, or 0 for a line.
    len: u32,
    start: usize,
}

impl<T: Real> Postings<T> {
    pub fn new(points: &Points<T>, chosen: &[u32]) -> Result<Self> {
        let count: usize = chosen.iter().map(|&point| points.tail(point).len()).sum();
        if count == 0 {
            return Ok(Self::default());
        }
        let size = (2 * count.min(points.n_cols)).next_power_of_two();
        let mut slots = filled(Slot { column: VACANT, len: 0, start: 0 }, size)?;
        let mut places = filled(0, count)?;
        let all = chosen.iter().flat_map(|&point| points.tail(point));
        for (place, &(column, _)) in places.iter_mut().zip(all) {
            *place = find(&slots, column) as u32;
            let slot = &mut slots[*place as usize];
            (slot.column, slot.len) = (column, slot.len + 1);
        }
        let (stride, least) = (padded::<T>(chosen.len()), chosen.len().div_ceil(LINE_SPARSITY));
        let (mut n_entries, mut n_values) = (0, 0);
        for slot in &mut slots {
            if slot.len as usize >= least.max(4) {
                (slot.start, slot.len) = (n_values, 0);
                n_values += stride;
            } else {
                // The entries are written from their end.
                n_entries += slot.len as usize;
                slot.start = n_entries;
            }
        }
        let (mut entries, mut lines) =
            (filled((0, T::zero()), n_entries)?, Buffer::zeros(n_values)?);
        let mut places = places.into_iter();
        for (lane, &point) in chosen.iter().enumerate() {
            for (&(_, value), place) in points.tail(point).iter().zip(&mut places) {
                let slot = &mut slots[place as usize];
                if slot.len == 0 {
                    lines[slot.start + lane] = value;
                } else {
                    slot.start -= 1;
                    entries[slot.start] = (lane as u32, value);
                }
            }
        }
        Ok(Self { slots, entries, lines })
    }

    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    /// Adds the product of `tail` with each point's to a [`padded`] line.
    #[inline(never)]
    pub fn add_products(&self, tail: &[(u32, T)], out: &mut [T]) {
        if self.is_empty() {
            return;
        }
        for tail in tail.chunks(BATCH) {
            let (mut terms, mut count) = ([(0, T::zero()); BATCH], 0);
            for &(column, x) in tail {
                let Slot { column, len, start } = self.slots[find(&self.slots, column)];
                terms[count % BATCH] = (start, x);
                count += usize::from((len == 0) & (column != VACANT));
                for &(lane, y) in &self.entries[start * usize::from(len > 0)..][..len as usize] {
                    out[lane as usize] += x * y;
                }
            }
            if count > 0 {
                dispatch!(simd => {
                    let done = self.add_lines::<_, 6>(simd, &terms[..count], out, 0);
                    self.add_lines::<_, 1>(simd, &terms[..count], out, done);
                });
            }
        }
    }

    /// Takes `N` vectors of `out` at a time from `first`, and returns where it stopped.
    #[inline(always)]
    fn add_lines<S: Simd, const N: usize>(
        &self,
        simd: S,
        terms: &[(usize, T)],
        out: &mut [T],
        mut first: usize,
    ) -> usize {
        let lines = &self.lines[..];
        for out in out[first..].chunks_exact_mut(N * T::LANES) {
            let mut sums = [T::Vector::<S>::splat(simd, T::zero()); N];
            for i in 0..N {
                sums[i] = T::load(simd, &out[i * T::LANES..][..T::LANES]);
            }
            for &(start, x) in terms {
                let line = &lines[start + first..][..N * T::LANES];
                for i in 0..N {
                    let y = T::load(simd, &line[i * T::LANES..][..T::LANES]);
                    sums[i] = y.mul_add_precise(x, sums[i]);
                }
            }
            for i in 0..N {
                sums[i].store_slice(&mut out[i * T::LANES..][..T::LANES]);
            }
            first += N * T::LANES;
        }
        first
    }
}

/// The place of a column's slot, or of the vacant one that it would take.
#[inline(always)]
fn find(slots: &[Slot], column: u32) -> usize {
    let hash = u64::from(column.wrapping_mul(0x9E37_79B1));
    let mut place = ((hash * slots.len() as u64) >> 32) as usize;
    while (slots[place].column != column) & (slots[place].column != VACANT) {
        place = (place + 1) & (slots.len() - 1);
    }
    place
}
