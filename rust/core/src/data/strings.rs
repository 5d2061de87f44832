//! Columns of strings as Arrow lays them out, and their order.

use crate::memory::collect;
use crate::{Result, ensure};

pub trait Strings<'a>: Copy + Sync {
    fn n_rows(self) -> usize;

    /// The bytes from the start of the row's string to the end of its buffer, and its length.
    fn locate(self, row: usize) -> (&'a [u8], usize);

    #[inline(always)]
    fn get(self, row: usize) -> &'a [u8] {
        let (bytes, len) = self.locate(row);
        bytes.get(..len).unwrap_or_default()
    }
}

/// Row `i` is `bytes[offsets[i]..offsets[i + 1]]`.
#[derive(Clone, Copy)]
pub struct Contiguous<'a> {
    offsets: &'a [i64],
    bytes: &'a [u8],
}

impl<'a> Contiguous<'a> {
    pub fn new(offsets: &'a [i64], bytes: &'a [u8]) -> Result<Self> {
        ensure!(
            offsets.is_sorted()
                && offsets.first().is_some_and(|&first| first >= 0)
                && offsets[offsets.len() - 1] as usize <= bytes.len(),
            "the offsets of the strings are malformed"
        );
        Ok(Self { offsets, bytes })
    }
}

impl<'a> Strings<'a> for Contiguous<'a> {
    fn n_rows(self) -> usize {
        self.offsets.len() - 1
    }

    #[inline(always)]
    fn locate(self, row: usize) -> (&'a [u8], usize) {
        let (start, end) = (self.offsets[row] as usize, self.offsets[row + 1] as usize);
        (&self.bytes[start..], end - start)
    }
}

/// The first buffer has 16 bytes for each row: the length, and then a string of up to 12 bytes
/// itself, or else its first four bytes, which of the other buffers holds it, and where.
///
/// The view of a missing cell may lead nowhere, and then reads as some string.
#[derive(Clone, Copy)]
pub struct Views<'a>(pub &'a [&'a [u8]]);

impl<'a> Strings<'a> for Views<'a> {
    fn n_rows(self) -> usize {
        self.0.first().map_or(0, |views| views.len() / 16)
    }

    #[inline(always)]
    fn locate(self, row: usize) -> (&'a [u8], usize) {
        let view = self.0[0][16 * row..][..16].as_chunks().0;
        let [len, buffer, start] = [0, 2, 3].map(|field| u32::from_ne_bytes(view[field]) as usize);
        let (buffer, start) =
            std::hint::select_unpredictable(len <= 12, (0, 16 * row + 4), (buffer + 1, start));
        (self.0.get(buffer).and_then(|bytes| bytes.get(start..)).unwrap_or_default(), len)
    }
}

/// The indices of the strings, in the order of their bytes. In UTF-8 that is Python's order.
pub fn sorted_order(strings: &[&[u8]]) -> Result<Vec<usize>> {
    // Most comparisons end within the first bytes, which as one integer spare a trip to memory.
    let head = |string: &[u8]| {
        let (mut bytes, len) = ([0; 16], string.len().min(16));
        bytes[..len].copy_from_slice(&string[..len]);
        u128::from_be_bytes(bytes)
    };
    let mut keys = collect(strings.iter().map(|string| head(string)).zip(0usize..))?;
    keys.sort_unstable_by(|a, b| a.0.cmp(&b.0).then_with(|| strings[a.1].cmp(strings[b.1])));
    collect(keys.iter().map(|key| key.1))
}
