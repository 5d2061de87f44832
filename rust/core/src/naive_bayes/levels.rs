//! The distinct values of each column that has few, such as a flag, a count or a pixel.
//!
//! The least gap `δ` between them is the column's step, and a value recorded to the nearest `δ` has
//! a rounding variance of `δ² / 12`. The set of values does not depend on the order of the rows, or
//! on how they are split, and a column of continuous values stops being read after its first rows.

use fearless_simd::prelude::*;
use fearless_simd::{f64x4, mask64x4};

use crate::data::table::Block;
use crate::memory::{copied, filled, push, reserve, with_capacity};
use crate::{Result, dispatch, ensure};

/// With 32, tf-idf weights were classed worse than by scikit-learn. Each level costs a comparison
/// for every cell of its column.
pub const MOST_LEVELS: usize = 64;

/// The count of a column that has more.
const MANY: u8 = MOST_LEVELS as u8 + 1;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Levels {
    /// Each column's values in rising order, column after column. One with too many has none.
    values: Vec<f64>,
    counts: Vec<u8>,
}

impl Levels {
    pub fn new(values: &[f64], counts: &[u8]) -> Result<Self> {
        let n_listed: usize = counts.iter().filter(|&&n| n < MANY).map(|&n| n as usize).sum();
        ensure!(n_listed == values.len(), "the levels of the columns do not match their counts");
        Ok(Self { values: copied(values)?, counts: copied(counts)? })
    }

    pub fn values(&self) -> &[f64] {
        &self.values
    }

    pub fn counts(&self) -> &[u8] {
        &self.counts
    }

    /// Each column's levels, or None if it has too many.
    fn columns(&self) -> impl Iterator<Item = Option<&[f64]>> {
        let mut rest = &self.values[..];
        self.counts.iter().map(move |&n| if n < MANY { rest.split_off(..n as usize) } else { None })
    }

    /// Adds a column whose values come in any order, and may repeat.
    fn push_column(&mut self, values: Option<&mut Vec<f64>>) -> Result<()> {
        let Some(values) = values else { return push(&mut self.counts, MANY) };
        values.sort_unstable_by(f64::total_cmp);
        values.dedup();
        if values.len() > MOST_LEVELS {
            return push(&mut self.counts, MANY);
        }
        reserve(&mut self.values, values.len())?;
        self.values.extend_from_slice(values);
        push(&mut self.counts, values.len() as u8)
    }

    /// The levels of both sets of rows.
    pub fn merge(&self, other: &Self) -> Result<Self> {
        ensure!(self.counts.len() == other.counts.len(), "the fitted levels do not match X");
        let (mut merged, mut both) = (Self::default(), with_capacity(2 * MOST_LEVELS)?);
        for (own, others) in self.columns().zip(other.columns()) {
            both.clear();
            both.extend(own.into_iter().chain(others).flatten());
            merged.push_column(own.and(others).map(|_| &mut both))?;
        }
        Ok(merged)
    }

    /// Each column's step, or 0 if it has a single value or too many.
    pub fn steps(&self) -> impl Iterator<Item = f64> {
        self.columns().map(|levels| {
            let gaps = levels.unwrap_or_default().windows(2).map(|pair| pair[1] - pair[0]);
            gaps.reduce(f64::min).unwrap_or(0.0)
        })
    }
}

/// Gathers [`Levels`] from blocks of rows.
pub(super) struct LevelFinder {
    strips: Vec<Strip>,
    n_cols: usize,
}

/// Four columns, side by side in the lanes of a vector.
#[derive(Clone, Default)]
struct Strip {
    /// NaN where a column has fewer levels than its neighbours.
    levels: Vec<[f64; 4]>,
    counts: [u8; 4],
}

impl LevelFinder {
    pub fn new(n_cols: usize) -> Result<Self> {
        let mut strips = filled(Strip::default(), n_cols.div_ceil(4))?;
        (n_cols..4 * strips.len()).for_each(|unused| strips[unused / 4].counts[unused % 4] = MANY);
        Ok(Self { strips, n_cols })
    }

    /// Leaves out NaN, and the rows whose weight is 0.
    pub fn add(&mut self, block: Block, weights: Option<&[f64]>) -> Result<()> {
        for (index, strip) in self.strips.iter_mut().enumerate() {
            if strip.counts != [MANY; 4] {
                dispatch!(simd => strip.add(simd, block, 4 * index, weights))?;
            }
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Levels> {
        let (mut all, mut values) = (Levels::default(), with_capacity(MOST_LEVELS)?);
        for column in 0..self.n_cols {
            let (Strip { levels, counts }, lane) = (&self.strips[column / 4], column % 4);
            let count = if counts[lane] < MANY { counts[lane] as usize } else { 0 };
            values.clear();
            values.extend(levels[..count].iter().map(|level| level[lane]));
            all.push_column((counts[lane] < MANY).then_some(&mut values))?;
        }
        Ok(all)
    }
}

impl Strip {
    #[inline(always)]
    fn add<S: Simd>(
        &mut self,
        simd: S,
        block: Block,
        first_column: usize,
        weights: Option<&[f64]>,
    ) -> Result<()> {
        let mut closed = self.closed(simd);
        for row in 0..block.n_rows {
            let x =
                f64x4::from_slice(simd, &block.values[row * block.n_cols + first_column..][..4]);
            let mut known = closed | x.is_nan();
            for level in &self.levels {
                known |= x.simd_eq(f64x4::load_array_ref(simd, level));
            }
            if !known.all_true() && weights.is_none_or(|weights| weights[row] > 0.0) {
                self.insert(known.select(f64x4::splat(simd, f64::NAN), x).into())?;
                closed = self.closed(simd);
            }
        }
        Ok(())
    }

    /// The columns that have too many levels.
    #[inline(always)]
    fn closed<S: Simd>(&self, simd: S) -> mask64x4<S> {
        f64x4::load_array_ref(simd, &self.counts.map(f64::from)).simd_ge(f64::from(MANY))
    }

    /// `new` is NaN in the columns that have no new value.
    fn insert(&mut self, new: [f64; 4]) -> Result<()> {
        for lane in (0..4).filter(|&lane| !new[lane].is_nan()) {
            let count = self.counts[lane] as usize;
            if count == self.levels.len() {
                push(&mut self.levels, [f64::NAN; 4])?;
            }
            self.levels[count][lane] = new[lane];
            self.counts[lane] += 1;
        }
        // The levels of a column that has too many need no more comparing.
        let longest = self.counts.into_iter().filter(|&count| count < MANY).max();
        self.levels.truncate(longest.unwrap_or(0) as usize);
        Ok(())
    }
}
