//! Numbers the distinct keys of a column, such as class labels, by hashing.
//!
//! Each block of rows numbers its own keys, and the blocks' keys are merged. The caller then
//! decides each distinct key's final code, and one more pass over the codes puts it in place.

use super::strings::Strings;
use crate::memory::{collect, filled, reserve, with_capacity};
use crate::{Context, Result, dispatch, ensure};

const BLOCK_ROWS: usize = 1 << 15;

/// 2⁶⁴ over the golden ratio: its multiples spread consecutive keys evenly over the top bits.
const SPREAD: u64 = 0x9E37_79B9_7F4A_7C15;

/// The distinct keys of a column whose rows hold provisional codes.
pub struct Factorization {
    /// Where each distinct key first occurs.
    pub first_rows: Vec<usize>,
    /// For each block, the index in `first_rows` of each of its provisional codes.
    block_keys: Vec<Vec<i32>>,
}

impl Factorization {
    /// `keys` holds `width` bytes for each entry of `codes`. Keys are equal if their bytes are.
    pub fn new(context: &Context, keys: &[u8], width: usize, codes: &mut [i32]) -> Result<Self> {
        ensure!(keys.len() == width * codes.len(), "expected one key of {width} bytes per row");
        match width {
            1 => Self::of(context, keys.as_chunks::<1>().0, codes),
            2 => Self::of(context, keys.as_chunks::<2>().0, codes),
            4 => Self::of(context, keys.as_chunks::<4>().0, codes),
            8 => Self::of(context, keys.as_chunks::<8>().0, codes),
            _ => Self::of(context, Records { bytes: keys, width }, codes),
        }
    }

    pub fn of_strings<'a>(
        context: &Context,
        strings: impl Strings<'a>,
        codes: &mut [i32],
    ) -> Result<Self> {
        ensure!(strings.n_rows() == codes.len(), "expected one string per row");
        Self::of(context, StringKeys(strings), codes)
    }

    fn of<K: Keys>(context: &Context, keys: K, codes: &mut [i32]) -> Result<Self> {
        ensure!(codes.len() <= i32::MAX as usize, "at most {} rows can be encoded", i32::MAX);
        let nanos = 2 * codes.len();
        let number_block = |(block, codes): (usize, &mut [i32])| {
            if let Some(first_rows) = keys.number_if_small(block * BLOCK_ROWS, codes) {
                return Ok(first_rows);
            }
            let mut table = Table::<K>::new(codes.len())?;
            for (row, code) in (block * BLOCK_ROWS..).zip(codes) {
                *code = table.number(keys, row)?;
            }
            Ok(table.first_rows)
        };
        let block_rows =
            context.map(codes.chunks_mut(BLOCK_ROWS).enumerate(), nanos, number_block)?;
        let mut table = Table::<K>::new(codes.len())?;
        let mut block_keys = with_capacity(block_rows.len())?;
        for rows in block_rows {
            context.check()?;
            let mut numbers = with_capacity(rows.len())?;
            for row in rows {
                numbers.push(table.number(keys, row)?);
            }
            block_keys.push(numbers);
        }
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
                let replacements = collect(keys.iter().map(|&k| final_codes[k as usize]))?;
                if replacements.iter().copied().eq(0..keys.len() as i32) {
                    return Ok(());
                }
                for code in codes {
                    *code = replacements[*code as usize];
                }
                Ok(())
            },
        )
    }
}

/// Remembers the numbers of some short strings, for a caller whose own look-up is slow.
pub struct RecentStrings([([u64; 5], i32); 1 << Self::BITS]);

impl Default for RecentStrings {
    fn default() -> Self {
        Self([([0; 5], 0); _])
    }
}

impl RecentStrings {
    const BITS: u32 = 10;

    #[inline(always)]
    pub fn get_or_find<E>(
        &mut self,
        string: &[u8],
        find: impl FnOnce() -> std::result::Result<i32, E>,
    ) -> std::result::Result<i32, E> {
        // Overlapping reads cover the string without a branch on its exact length.
        let len = string.len();
        let word = |at: usize| u64::from_le_bytes(string[at.min(len - 8)..].as_chunks().0[0]);
        let words = match len {
            1..8 => {
                let bytes = std::array::from_fn(|at| string[at.min(len - 1)]);
                (u64::from_le_bytes(bytes), 0, 0, 0)
            }
            8..=32 => (word(0), word(8), word(16), word(24)),
            _ => return find(),
        };
        let key = [words.0, words.1, words.2, words.3, len as u64];
        let slot = &mut self.0[(hash_words(words) >> (64 - Self::BITS)) as usize];
        if slot.0.iter().zip(key).fold(0, |differ, (held, own)| differ | (held ^ own)) != 0 {
            *slot = (key, find()?);
        }
        Ok(slot.1)
    }
}

trait Keys: Copy + Sync {
    /// What the table keeps of a key: all of it if it is short.
    type Tag: Copy + Default + PartialEq;

    fn tag(self, row: usize) -> Self::Tag;

    fn hash(tag: Self::Tag) -> u64;

    /// Whether two rows with this same tag have the same key.
    fn confirm(self, tag: Self::Tag, row: usize, other: impl FnOnce() -> usize) -> bool;

    /// If the keys from row `first` on are all small integers, makes them their own codes, and
    /// returns a row for each code up to the largest. An unused code gets any row.
    fn number_if_small(self, _first: usize, _codes: &mut [i32]) -> Option<Vec<usize>> {
        None
    }
}

/// A hash whose top bits depend on all of the word.
#[inline(always)]
pub(crate) fn scramble(word: u64) -> u64 {
    (word ^ (word >> 32)).wrapping_mul(SPREAD)
}

#[inline(always)]
fn widen<const WIDTH: usize>(key: &[u8; WIDTH]) -> u64 {
    let mut word = [0; 8];
    word[..WIDTH].copy_from_slice(key);
    u64::from_le_bytes(word)
}

impl<const WIDTH: usize> Keys for &[[u8; WIDTH]] {
    type Tag = u64;

    #[inline(always)]
    fn tag(self, row: usize) -> u64 {
        widen(&self[row])
    }

    #[inline(always)]
    fn hash(tag: u64) -> u64 {
        scramble(tag)
    }

    #[inline(always)]
    fn confirm(self, _: u64, _: usize, _: impl FnOnce() -> usize) -> bool {
        true
    }

    /// Most labels are 0, 1, 2 …, and this loop vectorises.
    fn number_if_small(self, first: usize, codes: &mut [i32]) -> Option<Vec<usize>> {
        let keys = &self[first..][..codes.len()];
        if keys.iter().take(16).any(|key| widen(key) >= 64) {
            return None;
        }
        let (all_bits, mut unmet) = dispatch!(_ => {
            let (mut all_bits, mut present) = (0, 0u64);
            for (code, key) in codes.iter_mut().zip(keys) {
                let key = widen(key);
                (all_bits, present, *code) = (all_bits | key, present | 1 << (key % 64), key as i32);
            }
            (all_bits, present)
        });
        if all_bits >= 64 {
            return None;
        }
        let mut rows = vec![first; unmet.ilog2() as usize + 1];
        for (row, &code) in (first..).zip(&*codes) {
            if unmet >> code & 1 == 1 {
                rows[code as usize] = row;
                unmet ^= 1 << code;
                if unmet == 0 {
                    break;
                }
            }
        }
        Some(rows)
    }
}

/// Keys of any one width, such as NumPy's strings.
#[derive(Clone, Copy)]
struct Records<'a> {
    bytes: &'a [u8],
    width: usize,
}

impl Keys for Records<'_> {
    type Tag = u64;

    #[inline(always)]
    fn tag(self, row: usize) -> u64 {
        hash_bytes(&self.bytes[row * self.width..][..self.width])
    }

    #[inline(always)]
    fn hash(tag: u64) -> u64 {
        tag
    }

    #[inline(always)]
    fn confirm(self, _: u64, row: usize, other: impl FnOnce() -> usize) -> bool {
        let key = |row| &self.bytes[row * self.width..][..self.width];
        key(row) == key(other())
    }
}

#[inline(always)]
fn hash_bytes(key: &[u8]) -> u64 {
    // The last word overlaps the one before unless the length is a multiple of eight.
    let last = match key.last_chunk::<8>() {
        Some(word) => u64::from_le_bytes(*word),
        None => key.iter().fold(0, |word, &byte| word << 8 | u64::from(byte)),
    };
    let words = key.as_chunks::<8>().0.iter();
    words.fold(scramble(last), |hash, word| scramble(hash ^ u64::from_le_bytes(*word)))
}

#[derive(Clone, Copy)]
struct StringKeys<S>(S);

/// A string shorter than this fits in a tag with its length, and costs no branch on that length.
const TAG_BYTES: usize = 32;

/// A tuple stays in registers, where an array would be compared in memory.
type Words = (u64, u64, u64, u64);

/// For each length, the bits of a tag that hold the string.
static MASKS: [[u64; 4]; TAG_BYTES] = {
    let mut masks = [[0; 4]; TAG_BYTES];
    let mut len = 1;
    while len < TAG_BYTES {
        masks[len] = masks[len - 1];
        masks[len][(len - 1) / 8] |= 0xFF << ((len - 1) % 8 * 8);
        len += 1;
    }
    masks
};

/// The last word of the tag of a longer string, whose first word is its hash.
const LONG: u64 = u64::MAX;

#[inline(always)]
fn short_tag(bytes: &[u8; TAG_BYTES], len: usize) -> Words {
    let word = |i: usize| u64::from_le_bytes(bytes.as_chunks().0[i]) & MASKS[len][i];
    (word(0), word(1), word(2), word(3) | (len as u64) << 56)
}

/// For a long string, or one too near the end to be read as whole words.
#[inline(never)]
fn rare_tag(key: &[u8]) -> Words {
    if key.len() >= TAG_BYTES {
        return (hash_bytes(key), 0, 0, LONG);
    }
    let mut padded = [0; TAG_BYTES];
    padded[..key.len()].copy_from_slice(key);
    short_tag(&padded, key.len())
}

#[inline(always)]
fn hash_words((a, b, c, d): Words) -> u64 {
    // Independent products: the look-up waits for this.
    let spread = |word: u64, turn| word.wrapping_mul(SPREAD).rotate_left(turn);
    scramble(a ^ spread(b, 19) ^ spread(c, 37) ^ spread(d, 53))
}

impl<'a, S: Strings<'a>> Keys for StringKeys<S> {
    type Tag = Words;

    #[inline(always)]
    fn tag(self, row: usize) -> Words {
        let (bytes, len) = self.0.locate(row);
        match bytes.first_chunk() {
            Some(bytes) if len < TAG_BYTES => short_tag(bytes, len),
            _ => rare_tag(self.0.get(row)),
        }
    }

    #[inline(always)]
    fn hash(tag: Words) -> u64 {
        hash_words(tag)
    }

    #[inline(always)]
    fn confirm(self, tag: Words, row: usize, other: impl FnOnce() -> usize) -> bool {
        tag.3 != LONG || self.0.get(row) == self.0.get(other())
    }
}

/// Open addressing with linear probing.
struct Table<K: Keys> {
    /// A tag and its key's number, which is negative in a free slot. The length is a power of two.
    slots: Vec<(K::Tag, i32)>,
    /// A hash shifted by this much is a slot.
    shift: u32,
    first_rows: Vec<usize>,
}

impl<K: Keys> Table<K> {
    /// Starts roomy: each collision among a few keys would cost a mispredicted branch per row.
    fn new(n_rows: usize) -> Result<Self> {
        Self::with_slots(n_rows.clamp(4, 2048).next_power_of_two())
    }

    fn with_slots(len: usize) -> Result<Self> {
        let slots = filled((K::Tag::default(), -1), len)?;
        Ok(Self { slots, shift: 64 - len.trailing_zeros(), first_rows: Vec::new() })
    }

    /// The number of the row's key, counting in order of first appearance.
    #[inline(always)]
    fn number(&mut self, keys: K, row: usize) -> Result<i32> {
        let tag = keys.tag(row);
        let mut slot = (K::hash(tag) >> self.shift) as usize;
        loop {
            let (held, number) = &self.slots[slot];
            if *number < 0 {
                return self.insert(slot, keys, row);
            }
            if *held == tag && keys.confirm(tag, row, || self.first_rows[*number as usize]) {
                return Ok(*number);
            }
            slot = (slot + 1) & (self.slots.len() - 1);
        }
    }

    #[cold]
    fn insert(&mut self, slot: usize, keys: K, row: usize) -> Result<i32> {
        let number = self.first_rows.len() as i32;
        reserve(&mut self.first_rows, 1)?;
        self.first_rows.push(row);
        self.slots[slot] = (keys.tag(row), number);
        if 2 * self.first_rows.len() > self.slots.len() {
            self.grow()?;
        }
        Ok(number)
    }

    fn grow(&mut self) -> Result<()> {
        let Self { mut slots, shift, .. } = Self::with_slots(2 * self.slots.len())?;
        for &entry in self.slots.iter().filter(|entry| entry.1 >= 0) {
            let mut slot = (K::hash(entry.0) >> shift) as usize;
            while slots[slot].1 >= 0 {
                slot = (slot + 1) & (slots.len() - 1);
            }
            slots[slot] = entry;
        }
        (self.slots, self.shift) = (slots, shift);
        Ok(())
    }
}
