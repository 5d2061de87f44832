//! A counting sort, and a way to sample rows.

use crate::Result;
use crate::memory::{collect, filled};

/// The items `0..keys.len()` in the order of their keys, and in rising order within each key.
pub struct Grouping {
    pub order: Vec<u32>,
    starts: Vec<u32>,
}

impl Grouping {
    pub fn new(keys: &[u32], n_keys: usize) -> Result<Self> {
        let mut starts = filled(0u32, n_keys + 2)?;
        for &key in keys {
            starts[key as usize + 2] += 1;
        }
        for key in 2..starts.len() {
            starts[key] += starts[key - 1];
        }
        let mut order = filled(0, keys.len())?;
        for (item, &key) in keys.iter().enumerate() {
            let next = &mut starts[key as usize + 1];
            order[*next as usize] = item as u32;
            *next += 1;
        }
        Ok(Self { order, starts })
    }

    pub fn of_one_key(len: usize) -> Result<Self> {
        Ok(Self { order: collect(0..len as u32)?, starts: vec![0, len as u32] })
    }

    /// The key of `order[position]`, which is known to be at least `key`.
    #[inline(always)]
    pub fn key_at(&self, position: usize, mut key: usize) -> usize {
        while self.starts[key + 1] as usize <= position {
            key += 1;
        }
        key
    }

    pub fn members(&self, key: usize) -> &[u32] {
        &self.order[self.starts[key] as usize..self.starts[key + 1] as usize]
    }
}

/// `count` distinct row numbers spread over `n_rows`, jittered so as to miss no periodic part.
pub fn sampled_rows(count: usize, n_rows: usize) -> impl ExactSizeIterator<Item = usize> + Clone {
    (0..count).map(move |i| {
        let (start, end) = (i * n_rows / count, (i + 1) * n_rows / count);
        start + ((i as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 33) as usize % (end - start)
    })
}
