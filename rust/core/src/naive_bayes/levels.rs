//! The distinct values of each column that has few, such as a flag, a count or a pixel.
//!
//! The least gap `δ` between them is the column's step, and a value recorded to the nearest `δ` has
//! a rounding variance of `δ² / 12`. The set of values does not depend on the order of the rows, or
//! on how they are split. A column of continuous values is ruled out by its first rows.

use std::borrow::Cow;

use fearless_simd::prelude::*;
use fearless_simd::{f64x4, mask64x4};

use crate::data::Table;
use crate::data::categories::scramble;
use crate::data::table::Block;
use crate::memory::{Buffer, collect, copied, extend, filled, push, with_capacity, zeros};
use crate::{Context, Result, dispatch, ensure};

/// With 32, tf-idf weights were classed worse than by scikit-learn. Each level costs a comparison
/// for every cell of its column.
pub const MOST_LEVELS: usize = 64;

/// The count of a column that has more.
const MANY: u8 = MOST_LEVELS as u8 + 1;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Levels<'a> {
    /// Each column's values, column after column. One with too many has none. They rise, except in
    /// those of a short table.
    values: Cow<'a, [f64]>,
    counts: Vec<u8>,
}

impl<'a> Levels<'a> {
    pub fn new(values: &'a [f64], counts: &[u8]) -> Result<Self> {
        let n_listed: usize = counts.iter().filter(|&&n| n < MANY).map(|&n| n as usize).sum();
        ensure!(n_listed == values.len(), "the levels of the columns do not match their counts");
        Ok(Self { values: values.into(), counts: copied(counts)? })
    }

    /// A table of at most `MOST_LEVELS` rows, whose cells are kept as they are. Comparing and sorting
    /// them would take twenty times as long as the rest of a fit.
    pub(super) fn of_short_table(table: &Table, weights: Option<&[f64]>) -> Result<Self> {
        let mut scratch = Buffer::default();
        let block = table.read(0..table.n_rows, &mut scratch)?;
        let rows = collect((0..table.n_rows).filter(|&row| has_weight(weights, row)))?;
        let (mut values, mut len) = (zeros(rows.len() * table.n_cols)?, 0);
        let counts = collect((0..table.n_cols).map(|column| {
            let (start, cells) = (len, &block.values[column..]);
            for x in rows.iter().map(|row| cells[row * table.n_cols]) {
                values[len] = x;
                len += usize::from(!x.is_nan());
            }
            (len - start) as u8
        }))?;
        values.truncate(len);
        Ok(Self { values: values.into(), counts })
    }

    pub fn into_values(self) -> Vec<f64> {
        self.values.into_owned()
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
        extend(self.values.to_mut(), values.iter().copied())?;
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

    /// Each column's step, or 0 if it has a single value or too many. Where a step is no more than
    /// its entry of `negligible`, any other such number may stand for it.
    pub fn steps(&self, negligible: &[f64]) -> Result<Vec<f64>> {
        let mut sorted = with_capacity(MOST_LEVELS)?;
        collect(self.columns().zip(negligible).map(|(levels, &negligible)| {
            let levels = levels.unwrap_or_default();
            // Continuous values show such a gap within their first few.
            if let Some(gap) = gaps(levels).find(|&gap| gap <= negligible) {
                return gap;
            }
            sorted.clear();
            sorted.extend_from_slice(levels);
            sorted.sort_unstable_by(f64::total_cmp);
            gaps(&sorted).reduce(f64::min).unwrap_or(0.0)
        }))
    }
}

/// Between neighbours that differ.
fn gaps(values: &[f64]) -> impl Iterator<Item = f64> {
    let gaps = values.windows(2).map(|pair| (pair[1] - pair[0]).abs());
    gaps.filter(|&gap| gap > 0.0 && gap.is_finite())
}

#[inline(always)]
fn has_weight(weights: Option<&[f64]>, row: usize) -> bool {
    weights.is_none_or(|weights| weights[row] > 0.0)
}

/// The columns whose first rows already have too many values. Different hashes prove that for a
/// tenth of the cost of listing the values, which matters in a table that is wide and short.
pub(super) fn surely_continuous(
    context: &Context,
    table: &Table,
    weights: Option<&[f64]>,
) -> Result<Vec<bool>> {
    // So many different values have about 80 different hashes of eight bits.
    const SAMPLED_ROWS: usize = 96;
    let end = (0..table.n_rows).filter(|&row| has_weight(weights, row)).nth(SAMPLED_ROWS);
    let mut hashes: Vec<[u64; 4]> = zeros(table.n_cols)?;
    table.for_each_block(context, 0..end.unwrap_or(table.n_rows), &mut |first, block| {
        for row in (0..block.n_rows).filter(|row| has_weight(weights, first + row)) {
            for (met, &[x]) in hashes.iter_mut().zip(block.row::<1>(row)) {
                // Adding 0 turns −0 into 0.
                let hash = scramble((x + 0.0).to_bits()) >> 56;
                met[hash as usize / 64] |= u64::from(!x.is_nan()) << (hash % 64);
            }
        }
        Ok(())
    })?;
    let count = |met: &[u64; 4]| met.iter().map(|bits| bits.count_ones() as usize).sum::<usize>();
    collect(hashes.iter().map(|met| count(met) > MOST_LEVELS))
}

/// Gathers [`Levels`] from blocks of rows.
pub(super) struct LevelFinder {
    strips: Vec<Strip>,
    n_cols: usize,
}

/// Four columns, side by side in the lanes of a vector.
#[derive(Clone)]
struct Strip {
    /// NaN where a column has fewer levels than its neighbours.
    levels: Vec<[f64; 4]>,
    counts: [u8; 4],
}

impl LevelFinder {
    /// The skipped columns are not read, and count as continuous.
    pub fn new(skipped: &[bool]) -> Result<Self> {
        let n_cols = skipped.len();
        let mut strips =
            filled(Strip { levels: Vec::new(), counts: [MANY; 4] }, n_cols.div_ceil(4))?;
        for column in (0..n_cols).filter(|&column| !skipped[column]) {
            strips[column / 4].counts[column % 4] = 0;
        }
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

    pub fn finish(self) -> Result<Levels<'static>> {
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
        let cells = &block.values[first_column..];
        let mut closed = self.closed(simd);
        for first in (0..block.n_rows).step_by(4) {
            // Four rows at once, so that no comparison waits for the one before.
            let mut rows = [f64x4::splat(simd, 0.0); 4];
            for (i, x) in rows.iter_mut().enumerate() {
                let row = (first + i).min(block.n_rows - 1);
                *x = f64x4::from_slice(simd, &cells[row * block.n_cols..][..4]);
            }
            let [a, b, c, d] = self.known(rows, closed);
            if (a & b & c & d).all_true() {
                continue;
            }
            for (row, x) in (first..block.n_rows).zip(rows) {
                let [known] = self.known([x], closed);
                if !known.all_true() && has_weight(weights, row) {
                    self.insert(known.select(f64x4::splat(simd, f64::NAN), x).into())?;
                    closed = self.closed(simd);
                }
            }
        }
        Ok(())
    }

    /// For each row, the cells that are no new level.
    #[inline(always)]
    fn known<S: Simd, const N: usize>(
        &self,
        rows: [f64x4<S>; N],
        closed: mask64x4<S>,
    ) -> [mask64x4<S>; N] {
        let mut known = [closed; N];
        for i in 0..N {
            known[i] |= rows[i].is_nan();
        }
        for level in &self.levels {
            let level = f64x4::load_array_ref(rows[0].token(), level);
            for i in 0..N {
                known[i] |= rows[i].simd_eq(level);
            }
        }
        known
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
