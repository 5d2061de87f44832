//! A radix sort for the few hundred candidates of a group of points.

use crate::Result;
use crate::memory::resize;

/// The counts of a longer digit would not stay in the first cache.
const LONGEST_DIGIT: u32 = 11;

#[derive(Default)]
pub struct Sorter {
    spare: Vec<u64>,
    counts: Vec<u32>,
}

impl Sorter {
    /// Sorts `keys` by their upper halves, which are row numbers below `n_rows`.
    #[inline(always)]
    pub fn sort(&mut self, keys: &mut Vec<u64>, n_rows: usize) -> Result<()> {
        if keys.len() < 2 {
            return Ok(());
        }
        // A pass costs a step for each key and for each value of the digit.
        let bits = n_rows.ilog2() + 1;
        let n_passes = bits.div_ceil((keys.len().ilog2() + 2).min(LONGEST_DIGIT));
        let width = bits.div_ceil(n_passes);
        resize(&mut self.spare, keys.len(), 0)?;
        resize(&mut self.counts, 1 << width, 0)?;
        let (counts, mask) = (&mut self.counts[..], (1 << width) - 1);
        for pass in 0..n_passes {
            let digit = |key: u64| (key >> 32 >> (pass * width)) as usize & mask;
            counts.fill(0);
            keys.iter().for_each(|&key| counts[digit(key)] += 1);
            let mut total = 0;
            for count in counts.iter_mut() {
                (*count, total) = (total, total + *count);
            }
            let sorted = &mut self.spare[..];
            for &key in keys.iter() {
                let place = &mut counts[digit(key)];
                sorted[*place as usize] = key;
                *place += 1;
            }
            std::mem::swap(keys, &mut self.spare);
        }
        Ok(())
    }
}
