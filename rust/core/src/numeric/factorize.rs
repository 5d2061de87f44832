//! Numbers the distinct keys of a column, such as class labels, by hashing.
//!
//! Each block of rows numbers its own keys, and the blocks' keys are merged. The caller then
//! decides each distinct key's final code, and one more pass over the codes puts it in place.

use super::buffer::{filled, reserve};
use crate::{Context, Result, ensure};

const BLOCK_ROWS: usize = 1 << 15;

/// 2⁶⁴ over the golden ratio: its multiples spread consecutive keys evenly over the top bits.
const SPREAD: u64 = 0x9E37_79B9_7F4A_7C15;

/// The distinct keys of a column whose rows hold provisional codes.
pub struct Factorization {
    /// Where each distinct key first occurs, in rising order.
    pub first_rows: Vec<usize>,
    /// For each block, the index in `first_rows` of each of its provisional codes.
    block_keys: Vec<Vec<i32>>,
}

impl Factorization {
    /// `keys` holds `width` bytes for each entry of `codes`. Keys are equal if their bytes are.
    pub fn new(context: &Context, keys: &[u8], width: usize, codes: &mut [i32]) -> Result<Self> {
        ensure!(keys.len() == width * codes.len(), "expected one key of {width} bytes per row");
        ensure!(codes.len() <= i32::MAX as usize, "at most {} rows can be encoded", i32::MAX);
        match width {
            1 => Self::of(context, keys.as_chunks::<1>().0, codes),
            2 => Self::of(context, keys.as_chunks::<2>().0, codes),
            4 => Self::of(context, keys.as_chunks::<4>().0, codes),
            8 => Self::of(context, keys.as_chunks::<8>().0, codes),
            _ => Self::of(context, Records { bytes: keys, width }, codes),
        }
    }

    fn of(context: &Context, keys: impl Keys, codes: &mut [i32]) -> Result<Self> {
        let nanos = 2 * codes.len();
        let number_block = |(block, codes): (usize, &mut [i32])| {
            let mut table = Table::new(codes.len())?;
            for (row, code) in (block * BLOCK_ROWS..).zip(codes) {
                *code = table.number(keys, row)?;
            }
            Ok(table.first_rows)
        };
        let block_rows =
            context.map(codes.chunks_mut(BLOCK_ROWS).enumerate(), nanos, number_block)?;
        let mut table = Table::new(codes.len())?;
        let merge_block = |rows: Vec<usize>| {
            context.check()?;
            rows.into_iter().map(|row| table.number(keys, row)).collect()
        };
        let block_keys = block_rows.into_iter().map(merge_block).collect::<Result<_>>()?;
        Ok(Self { first_rows: table.first_rows, block_keys })
    }

    /// Gives `final_codes[i]` to every row whose key is that of `first_rows[i]`.
    pub fn assign(&self, context: &Context, final_codes: &[i32], codes: &mut [i32]) -> Result<()> {
        ensure!(final_codes.len() == self.first_rows.len(), "expected one code per distinct key");
        let nanos = codes.len() / 2;
        context.for_each(
            codes.chunks_mut(BLOCK_ROWS).zip(&self.block_keys),
            nanos,
            |(codes, keys)| {
                let replacements: Vec<i32> =
                    keys.iter().map(|&k| final_codes[k as usize]).collect();
                for code in codes {
                    *code = replacements[*code as usize];
                }
                Ok(())
            },
        )
    }
}

trait Keys: Copy + Sync {
    fn hash(self, row: usize) -> u64;

    /// Whether two rows with the same hash have the same key.
    fn confirm(self, row: usize, other: usize) -> bool;
}

/// One to one, so that keys of up to eight bytes need no comparison beyond their hashes.
#[inline(always)]
fn scramble(word: u64) -> u64 {
    (word ^ (word >> 32)).wrapping_mul(SPREAD)
}

impl<const WIDTH: usize> Keys for &[[u8; WIDTH]] {
    #[inline(always)]
    fn hash(self, row: usize) -> u64 {
        let mut word = [0; 8];
        word[..WIDTH].copy_from_slice(&self[row]);
        scramble(u64::from_le_bytes(word))
    }

    #[inline(always)]
    fn confirm(self, _: usize, _: usize) -> bool {
        true
    }
}

/// Keys of any one width, such as NumPy's strings.
#[derive(Clone, Copy)]
struct Records<'a> {
    bytes: &'a [u8],
    width: usize,
}

impl<'a> Records<'a> {
    #[inline(always)]
    fn key(self, row: usize) -> &'a [u8] {
        &self.bytes[row * self.width..][..self.width]
    }
}

impl Keys for Records<'_> {
    #[inline(always)]
    fn hash(self, row: usize) -> u64 {
        let key = self.key(row);
        // The last word overlaps the one before unless the width is a multiple of eight.
        let last = match key.last_chunk::<8>() {
            Some(word) => u64::from_le_bytes(*word),
            None => key.iter().fold(0, |word, &byte| word << 8 | u64::from(byte)),
        };
        let words = key.as_chunks::<8>().0.iter();
        words.fold(scramble(last), |hash, word| scramble(hash ^ u64::from_le_bytes(*word)))
    }

    #[inline(always)]
    fn confirm(self, row: usize, other: usize) -> bool {
        self.key(row) == self.key(other)
    }
}

/// Open addressing with linear probing.
struct Table {
    /// A hash and its key's number, which is negative in a free slot. The length is a power of two.
    slots: Vec<(u64, i32)>,
    /// A hash shifted by this much is a slot.
    shift: u32,
    first_rows: Vec<usize>,
}

impl Table {
    const FREE: (u64, i32) = (0, -1);

    /// Starts roomy: each collision among a few keys would cost a mispredicted branch per row.
    fn new(n_rows: usize) -> Result<Self> {
        Self::with_slots(n_rows.clamp(4, 2048).next_power_of_two())
    }

    fn with_slots(len: usize) -> Result<Self> {
        let shift = 64 - len.trailing_zeros();
        Ok(Self { slots: filled(Self::FREE, len)?, shift, first_rows: Vec::new() })
    }

    /// The number of the row's key, counting in order of first appearance.
    #[inline(always)]
    fn number(&mut self, keys: impl Keys, row: usize) -> Result<i32> {
        let hash = keys.hash(row);
        let mut slot = (hash >> self.shift) as usize;
        loop {
            let (held, number) = self.slots[slot];
            if number < 0 {
                return self.insert(slot, hash, row);
            }
            let first_row = self.first_rows.get(number as usize).copied().unwrap_or(row);
            if held == hash && keys.confirm(row, first_row) {
                return Ok(number);
            }
            slot = (slot + 1) & (self.slots.len() - 1);
        }
    }

    #[cold]
    fn insert(&mut self, slot: usize, hash: u64, row: usize) -> Result<i32> {
        let number = self.first_rows.len() as i32;
        reserve(&mut self.first_rows, 1)?;
        self.first_rows.push(row);
        self.slots[slot] = (hash, number);
        if 2 * self.first_rows.len() > self.slots.len() {
            self.grow()?;
        }
        Ok(number)
    }

    fn grow(&mut self) -> Result<()> {
        let Self { mut slots, shift, .. } = Self::with_slots(4 * self.slots.len())?;
        for &entry in self.slots.iter().filter(|entry| entry.1 >= 0) {
            let mut slot = (entry.0 >> shift) as usize;
            while slots[slot].1 >= 0 {
                slot = (slot + 1) & (slots.len() - 1);
            }
            slots[slot] = entry;
        }
        (self.slots, self.shift) = (slots, shift);
        Ok(())
    }
}
