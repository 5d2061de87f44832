//! Draws from laws given by a table of probabilities.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::batch::*;
use super::counts::VERY_WIDE_VARIANCE;
use super::parameter::{Column, Parameter, all_within};
use crate::memory::push;
use crate::random::{AliasTable, Generator, LaneGenerator, Seed};
use crate::{Context, Result, dispatch, ensure};

/// Outcomes less likely than this share of the mode are left out of a table. All together they
/// are below what an alias table resolves.
const NEGLIGIBLE_SHARE: f64 = 1e-22;

/// A longer table would leave the cache.
const LONGEST_TABLE: usize = 1 << 15;

/// How many draws repay the making of one entry: fewer for a narrow law, whose draws are slower.
const DRAWS_PER_ENTRY: usize = 48;
const DRAWS_PER_NARROW_ENTRY: usize = 12;

/// Draws from `table`, plus `first`.
pub fn sample_alias(
    context: &Context,
    table: &AliasTable,
    first: i64,
    seed: Seed,
    out: &mut [i64],
) -> Result<()> {
    for_each_block(
        context,
        seed,
        out,
        BLOCK_LEN,
        1,
        &|block, out| dispatch!(simd => fill_from_alias(simd, table, first, block.seed, out)),
    )
}

#[simd]
fn fill_from_alias<S: Simd>(
    simd: S,
    table: &AliasTable,
    first: i64,
    seed: Seed,
    out: &mut [i64],
) -> Result<()> {
    let mut lanes = LaneGenerator::new(simd, seed, 0);
    for_each_batch(
        out,
        #[inline(always)]
        |_, out| {
            lanes.fill_from_words(
                out,
                #[inline(always)]
                |_, words, stored| table.draw_lanes(words, stored).cast_signed() + first,
            );
            Ok(())
        },
    )
}

/// The first count of note, and the probabilities from it on, unscaled.
pub struct CountTable {
    pub first: i64,
    pub weights: Vec<f64>,
}

/// A law on the counts with one peak.
pub struct Unimodal<Ratio> {
    pub mode: f64,
    pub sd: f64,
    /// `P(k + 1) / P(k)`
    pub ratio: Ratio,
    pub most: i64,
}

impl<Ratio: Fn(f64) -> f64> Unimodal<Ratio> {
    /// `None` if so few draws would not repay a table.
    pub fn weights_for(&self, draws: usize) -> Result<Option<CountTable>> {
        let is_narrow = self.sd * self.sd < VERY_WIDE_VARIANCE;
        let draws_per_entry = if is_narrow { DRAWS_PER_NARROW_ENTRY } else { DRAWS_PER_ENTRY };
        let longest = (draws / draws_per_entry).min(LONGEST_TABLE);
        if 20.0 * (self.sd + 1.0) > longest as f64 {
            return Ok(None);
        }
        let mode = (self.mode as i64).min(self.most).max(0);
        let (mut weights, mut weight, mut first) = (vec![1.0], 1.0, mode);
        while first > 0 && weight > NEGLIGIBLE_SHARE && weights.len() <= longest {
            first -= 1;
            weight *= 1.0 / (self.ratio)(first as f64);
            push(&mut weights, weight)?;
        }
        weights.reverse();
        let (mut weight, mut last) = (1.0, mode);
        while last < self.most && weight > NEGLIGIBLE_SHARE && weights.len() <= longest {
            weight *= (self.ratio)(last as f64);
            push(&mut weights, weight)?;
            last += 1;
        }
        Ok((weights.len() <= longest).then_some(CountTable { first, weights }))
    }
}

/// Draws by inversion from many categorical laws. `cumulative` has a row of `categories` for each,
/// which ends in 1, and `rows` says which law each draw is from.
pub fn sample_categorical_rows(
    context: &Context,
    cumulative: &[f64],
    categories: usize,
    rows: Parameter<i64>,
    seed: Seed,
    out: &mut [i64],
) -> Result<()> {
    ensure!(categories > 0, "p has no categories");
    for_each_block(context, seed, out, BLOCK_LEN, 10, &|block, out| {
        let (mut generator, mut rows) = (Generator::new(block.seed, 0), Column::new(rows));
        for_each_batch(out, |offset, out| {
            rows.load(block.start + offset, out.len())?;
            for (x, &row) in out.as_flattened_mut().iter_mut().zip(rows.batch.as_flattened()) {
                let u = generator.uniform();
                *x = row_of(cumulative, categories, row)?.partition_point(|&step| step < u) as i64;
            }
            Ok(())
        })
    })
}

/// Divides each row by its sum, and returns the furthest that a sum was from 1: infinitely far if
/// any value is negative or NaN.
pub fn rescale_probabilities(rows: &[f64], width: usize, out: &mut [f64]) -> Result<f64> {
    ensure!(width > 0 && rows.len() == out.len(), "there are no categories");
    let mut error = 0f64;
    for (row, out) in rows.chunks_exact(width).zip(out.chunks_exact_mut(width)) {
        // In two levels, to keep the rounding of a long sum small.
        let total: f64 = row.chunks(1024).map(|part| part.iter().sum::<f64>()).sum();
        out.iter_mut().zip(row).for_each(|(out, p)| *out = p / total);
        let is_valid = all_within(row, (0.0, f64::INFINITY));
        error = error.max(if is_valid { (total - 1.0).abs() } else { f64::INFINITY });
    }
    Ok(error)
}

/// One row of a table, by an index that has not been checked.
#[inline(always)]
pub fn row_of(table: &[f64], width: usize, row: i64) -> Result<&[f64]> {
    let start = (row as usize).saturating_mul(width);
    ensure!(start.saturating_add(width) <= table.len(), "there is no row {row} of probabilities");
    Ok(&table[start..start + width])
}
