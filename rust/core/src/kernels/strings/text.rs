//! Strings as sequences of code points.

use std::ops::Range;

use crate::Result;
use crate::memory::reserve;

/// A list of strings, stored end to end.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Strings {
    symbols: Vec<u32>,
    ends: Vec<usize>,
}

impl Strings {
    /// Appends a string of `len` code points, and returns them for the caller to write.
    pub fn push(&mut self, len: usize) -> Result<&mut [u32]> {
        let start = self.symbols.len();
        reserve(&mut self.symbols, len)?;
        reserve(&mut self.ends, 1)?;
        self.symbols.resize(start + len, 0);
        self.ends.push(start + len);
        Ok(&mut self.symbols[start..])
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    /// The code points of all strings.
    pub(super) fn symbols(&self) -> &[u32] {
        &self.symbols
    }

    /// Where in [`symbols`](Self::symbols) a string lies.
    pub(super) fn range(&self, index: usize) -> Range<usize> {
        index.checked_sub(1).map_or(0, |previous| self.ends[previous])..self.ends[index]
    }

    pub(super) fn get(&self, index: usize) -> &[u32] {
        &self.symbols[self.range(index)]
    }
}
