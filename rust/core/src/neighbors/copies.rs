//! Sets aside the copies of very common rows.
//!
//! No estimate can tell copies apart, so brute force would measure every one. It searches only the
//! first of each instead, and the others join the answer afterwards.

use std::collections::BTreeMap;

use super::collect::{ALL, Neighbor, best};
use super::filter::BLOCK;
use super::grouping::sampled_rows;
use crate::data::{Matrix, Rows};
use crate::memory::{filled, reserve};
use crate::simd::Real;
use crate::{Context, Result, with_rows};

/// Copies are looked for only if some row occurs twice in a sample of at most this many.
const MOST_SAMPLED: usize = 1024;

/// A row is common if it occurs this often.
const FEWEST_COPIES: usize = 8;

#[derive(Default)]
pub struct Copies {
    /// One bit for each row that is set aside; empty if none is.
    aside: Vec<u32>,
    /// The later copies of each first one, in rising order.
    later: BTreeMap<u32, Vec<u32>>,
}

/// Writes the columns and bits of a row's non-zero values, and returns their hash.
fn read(data: Matrix, row: usize, entries: &mut Vec<(usize, u64)>) -> u64 {
    entries.clear();
    with_rows!(data, rows => rows.row(row).for_each(|column, value| {
        if value != 0.0 {
            entries.push((column, value.as_f64().to_bits()));
        }
    }));
    entries.iter().fold(0, |hash: u64, &(column, bits)| {
        ((hash.rotate_left(29) ^ bits.rotate_left(13)).wrapping_add(column as u64))
            .wrapping_mul(0x9E37_79B9_7F4A_7C15)
    })
}

impl Copies {
    pub fn new(context: &Context, data: Matrix) -> Result<Self> {
        let (n_rows, mut entries) = (data.n_rows(), Vec::new());
        let sample = sampled_rows((n_rows / 64).min(MOST_SAMPLED), n_rows);
        let mut hashes: Vec<u64> = sample.map(|row| read(data, row, &mut entries)).collect();
        hashes.sort_unstable();
        if !hashes.windows(2).any(|pair| pair[0] == pair[1]) {
            return Ok(Self::default());
        }
        // Half of each row's hash, then its number.
        let mut keys = filled(0, n_rows)?;
        let nanos = 2 * with_rows!(data, rows => rows.values().len());
        context.for_each(keys.chunks_mut(256).enumerate(), nanos, |(run, keys)| {
            let mut entries = Vec::new();
            for (row, key) in (256 * run..).zip(keys) {
                *key = read(data, row, &mut entries) >> 32 << 32 | row as u64;
            }
            Ok(())
        })?;
        keys.sort_by_key(|key| key >> 32);
        let (mut copies, mut first) = (Self::default(), Vec::new());
        let groups = keys.chunk_by(|a, b| a >> 32 == b >> 32);
        for group in groups.filter(|group| group.len() >= FEWEST_COPIES) {
            copies.aside.resize(n_rows.div_ceil(BLOCK), 0);
            read(data, group[0] as u32 as usize, &mut first);
            let later = copies.later.entry(group[0] as u32).or_default();
            reserve(later, group.len())?;
            for (i, row) in group[1..].iter().map(|&key| key as u32).enumerate() {
                if i % 1024 == 0 {
                    context.check()?;
                }
                read(data, row as usize, &mut entries);
                if entries == first {
                    copies.aside[row as usize / BLOCK] |= 1 << (row as usize % BLOCK);
                    later.push(row);
                }
            }
        }
        Ok(copies)
    }

    pub fn is_empty(&self) -> bool {
        self.aside.is_empty()
    }

    /// One bit for each row of the given block that is to be searched.
    #[inline(always)]
    pub fn kept_in(&self, block: usize) -> u32 {
        self.aside.get(block).map_or(!0, |aside| !aside)
    }

    pub fn keeps(&self, row: u32) -> bool {
        self.kept_in(row as usize / BLOCK) >> (row as usize % BLOCK) & 1 == 1
    }

    /// The best `k` of the neighbours that were `found` and their copies.
    pub fn restore<'a>(
        &self,
        found: &[Neighbor],
        k: usize,
        all: &'a mut Vec<Neighbor>,
    ) -> Result<&'a mut [Neighbor]> {
        all.clear();
        for &Neighbor { distance, index } in found {
            if all.len() >= k && all[all.len() - 1].distance < distance {
                break;
            }
            let later =
                self.later.get(&index).map_or(&[][..], |later| &later[..later.len().min(k)]);
            reserve(all, later.len() + 1)?;
            all.extend([index].iter().chain(later).map(|&index| Neighbor { distance, index }));
        }
        Ok(if k == ALL { all } else { best(all, k, f64::INFINITY) })
    }
}
