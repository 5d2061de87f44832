//! Walker's alias method: a draw from any finite law for one random word and one look-up.

use fearless_simd::prelude::*;
use fearless_simd::u64x8;

use crate::memory::{Buffer, reserve};
use crate::{Result, ensure};

/// The threshold that no word is under.
const NEVER: u64 = i64::MIN as u64;

/// Columns of equal probability, each shared by its own outcome and one other, its alias.
///
/// The number of columns is a power of two. The low bits of a random word choose the column, and
/// the others are compared with its threshold, so probabilities are resolved to 2⁻⁶³.
#[derive(Debug)]
pub struct AliasTable {
    /// The threshold in the high bits, the alias in the low ones. Words are compared with them as
    /// signed numbers, which takes fewer vector instructions.
    columns: Buffer<u64>,
}

impl AliasTable {
    /// The law with probabilities in proportion to `weights`. A weight of 0 is never drawn.
    pub fn new(weights: &[f64]) -> Result<Self> {
        let total = total_weight(weights)?;
        let mut columns = Buffer::<u64>::zeros(weights.len().next_power_of_two())?;
        let index_bits = columns.len().trailing_zeros();
        let capacity = 1u64 << (63 - index_bits);

        // In whole units of 2⁻⁶³ the columns fill exactly. The mode absorbs the rounding.
        let (mut missing, mut mode) = (1u64 << 63, 0);
        for (outcome, weight) in weights.iter().enumerate() {
            columns[outcome] = (weight / total * (1u64 << 63) as f64) as u64;
            missing = missing.wrapping_sub(columns[outcome]);
            if *weight > weights[mode] {
                mode = outcome;
            }
        }
        columns[mode] = columns[mode].wrapping_add(missing);

        // Two stacks in one vector: the underfull columns, then the donors that top them up.
        let mut stacks = Vec::new();
        reserve(&mut stacks, columns.len())?;
        stacks.extend((0..columns.len()).filter(|&column| columns[column] < capacity));
        let mut underfull = stacks.len();
        stacks.extend((0..columns.len()).filter(|&column| columns[column] >= capacity));
        let mut first_donor = underfull;
        while underfull > 0 {
            let (column, donor) = (stacks[underfull - 1], stacks[first_donor]);
            let own = columns[column];
            columns[column] = (own << index_bits << 1) ^ NEVER | donor as u64;
            columns[donor] -= capacity - own;
            if columns[donor] < capacity {
                stacks[underfull - 1] = donor;
                first_donor += 1;
            } else {
                underfull -= 1;
            }
        }
        for &full in &stacks[first_donor..] {
            columns[full] = NEVER | full as u64;
        }
        Ok(Self { columns })
    }

    /// The outcome for one word of random bits.
    #[inline(always)]
    pub fn draw(&self, word: u64) -> usize {
        let mask = self.columns.len() as u64 - 1;
        let column = self.columns[(word & mask) as usize];
        let own = ((word | mask) as i64) < column as i64;
        (std::hint::select_unpredictable(own, word, column) & mask) as usize
    }

    /// [`draw`](Self::draw) in each lane. `stored` is the same words, in memory.
    #[inline(always)]
    pub fn draw_lanes<S: Simd>(&self, words: u64x8<S>, stored: &[u64; 8]) -> u64x8<S> {
        let table: &[u64] = &self.columns;
        assert!(!table.is_empty());
        let mask = table.len() - 1;
        let mut columns = words;
        for lane in 0..8 {
            columns[lane] = table[stored[lane] as usize & mask];
        }
        let own = (words | mask as u64).cast_signed().simd_lt(columns.cast_signed());
        own.select(words, columns) & mask as u64
    }
}

/// The sum by Kahan's method, whose error does not grow with the number of weights.
fn total_weight(weights: &[f64]) -> Result<f64> {
    let (mut total, mut excess) = (0.0, 0.0);
    for &weight in weights {
        ensure!(
            weight >= 0.0 && weight.is_finite(),
            "weights must be finite and not negative, got {weight}"
        );
        let term = weight - excess;
        let sum: f64 = total + term;
        (total, excess) = (sum, (sum - total) - term);
    }
    ensure!(total > 0.0 && total.is_finite(), "weights must have a finite, positive sum");
    Ok(total)
}
