//! Notices changes to rows that an index reads but does not own.
//!
//! An index of one set of rows that measured another would be silently wrong. So each row is checked
//! as it is read, and a search gives either the answer for the rows as they were indexed, or an error.
//! The hashes add up to a tenth to a fit and its searches, where a copy adds up to two thirds and
//! doubles the memory.

use std::ops::Range;

use crate::data::rows::first_non_finite;
use crate::data::{Matrix, Rows};
use crate::memory::filled;
use crate::runtime::blocks;
use crate::{Context, Error, Result, dispatch, invalid, with_rows};

/// Values that are read together, and stay in cache.
const VALUES_AT_ONCE: usize = 1 << 15;

/// A hash of each row of a dense matrix. The default has none, and finds every row unchanged.
#[derive(Default)]
pub struct Fingerprints(Vec<u32>);

pub fn changed_error() -> Error {
    invalid!(
        "the X given to fit has been changed since, and a model keeps no copy of one so large: \
         fit again, on X.copy() if X is to change"
    )
}

#[inline(always)]
fn hash(data: Matrix, row: usize) -> u32 {
    let n_cols = data.n_cols();
    let words: &[u32] =
        with_rows!(&data, rows => bytemuck::cast_slice(&rows.values()[row * n_cols..][..n_cols]));
    let (mut total, mut key) = (0u32, 0u32);
    for word in words {
        key = key.wrapping_add(0x9E37_79B9);
        let mixed = (word ^ word >> 16 ^ key).wrapping_mul(0x7FEB_352D);
        let mixed = (mixed ^ mixed >> 15).wrapping_mul(0x846C_A68B);
        total = total.wrapping_add(mixed ^ mixed >> 16);
    }
    total
}

impl Fingerprints {
    /// In the same pass, fails as [`Matrix::check_finite`] does.
    pub fn new(context: &Context, data: Matrix) -> Result<Self> {
        let (n_rows, n_cols) = (data.n_rows(), data.n_cols());
        let (mut hashes, len) = (filled(0, n_rows)?, VALUES_AT_ONCE / n_cols + 1);
        let chunks = blocks(n_rows, len).zip(hashes.chunks_mut(len));
        context.for_each(chunks, n_rows * n_cols / 2, |(rows, hashes)| {
            let values = rows.start * n_cols..rows.end * n_cols;
            dispatch!(_ => for (row, to) in rows.zip(hashes) {
                *to = hash(data, row);
            });
            match with_rows!(data, data => first_non_finite(&data.values()[values])) {
                Some(_) => data.check_finite(context, "X"),
                None => Ok(()),
            }
        })?;
        Ok(Self(hashes))
    }

    /// `data` has the shape that was indexed.
    #[inline(always)]
    pub fn matches(&self, data: Matrix, row: usize) -> bool {
        self.0.is_empty() || hash(data, row) == self.0[row]
    }

    pub fn check(&self, data: Matrix, rows: Range<usize>) -> Result<()> {
        let mut unchanged = true;
        dispatch!(_ => for row in rows {
            unchanged &= self.matches(data, row);
        });
        if unchanged { Ok(()) } else { Err(changed_error()) }
    }

    pub fn check_all(&self, context: &Context, data: Matrix) -> Result<()> {
        let chunks = blocks(self.0.len(), VALUES_AT_ONCE / data.n_cols() + 1);
        context.for_each(chunks, self.0.len() * data.n_cols() / 2, |rows| self.check(data, rows))
    }
}
