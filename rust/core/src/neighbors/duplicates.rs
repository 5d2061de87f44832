//! Sets aside the duplicates of very common rows.
//!
//! No estimate can tell duplicates apart, so brute force would measure every one. It searches only the
//! first of each instead, and the others join the answer afterwards.

use super::collect::{ALL, Neighbor, best};
use super::filter::BLOCK;
use super::grouping::sampled_rows;
use crate::data::{Matrix, Row, Rows};
use crate::memory::{collect, filled, reserve, resize};
use crate::simd::Real;
use crate::{Context, Result, with_rows};

/// Duplicates are looked for only if some row occurs twice in a sample of at most this many.
const MOST_SAMPLED: usize = 1024;

/// A row is common if it occurs this often.
const FEWEST_COPIES: usize = 8;

#[derive(Default)]
pub struct Duplicates {
    /// One bit for each row that is set aside; empty if none is.
    aside: Vec<u32>,
    /// Each of them after the first row that equals it, in rising order.
    pairs: Vec<[u32; 2]>,
}

/// A hash of a row's non-zero values and their columns.
fn hash(data: Matrix, row: usize) -> u64 {
    let mut hash = 0u64;
    with_rows!(data, rows => rows.row(row).for_each(|column, value| {
        if value != 0.0 {
            let mixed = hash.rotate_left(29) ^ value.as_f64().to_bits().rotate_left(13);
            hash = mixed.wrapping_add(column as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        }
    }));
    hash
}

fn are_equal(data: Matrix, one: u32, other: u32) -> bool {
    with_rows!(data, rows => match (rows.row(one as usize), rows.row(other as usize)) {
        (Row::Dense(x), Row::Dense(y)) => x == y,
        (Row::Sparse { columns: i, values: x }, Row::Sparse { columns: j, values: y }) => {
            i == j && x == y
        }
        _ => false,
    })
}

impl Duplicates {
    pub fn new(context: &Context, data: Matrix) -> Result<Self> {
        let (n_rows, mut duplicates) = (data.n_rows(), Self::default());
        let sample = sampled_rows((n_rows / 64).min(MOST_SAMPLED), n_rows);
        let mut hashes = collect(sample.map(|row| hash(data, row)))?;
        hashes.sort_unstable();
        if !hashes.windows(2).any(|pair| pair[0] == pair[1]) {
            return Ok(duplicates);
        }
        // Half of each row's hash, then its number.
        let mut keys = filled(0, n_rows)?;
        let nanos = 2 * with_rows!(data, rows => rows.values().len());
        context.for_each(keys.chunks_mut(256).enumerate(), nanos, |(chunk, keys)| {
            for (row, key) in (256 * chunk..).zip(keys) {
                *key = hash(data, row) >> 32 << 32 | row as u64;
            }
            Ok(())
        })?;
        keys.sort_unstable();
        let groups = keys.chunk_by(|a, b| a >> 32 == b >> 32);
        for group in groups.filter(|group| group.len() >= FEWEST_COPIES) {
            resize(&mut duplicates.aside, n_rows.div_ceil(BLOCK), 0)?;
            reserve(&mut duplicates.pairs, group.len())?;
            for (i, row) in group[1..].iter().map(|&key| key as u32).enumerate() {
                if i % 1024 == 0 {
                    context.check()?;
                }
                if are_equal(data, group[0] as u32, row) {
                    duplicates.aside[row as usize / BLOCK] |= 1 << (row as usize % BLOCK);
                    duplicates.pairs.push([group[0] as u32, row]);
                }
            }
        }
        duplicates.pairs.sort_unstable();
        Ok(duplicates)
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

    /// The best `k` of the neighbours that were `found` and their duplicates.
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
            let pairs = &self.pairs[self.pairs.partition_point(|pair| pair[0] < index)..];
            let len = pairs.iter().take(k).take_while(|pair| pair[0] == index).count();
            reserve(all, len + 1)?;
            all.push(Neighbor { distance, index });
            all.extend(pairs[..len].iter().map(|&[_, index]| Neighbor { distance, index }));
        }
        Ok(if k == ALL { all } else { best(all, k, f64::INFINITY) })
    }
}
