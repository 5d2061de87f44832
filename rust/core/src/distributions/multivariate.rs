//! Dirichlet and multinomial draws, one to a row.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::batch::*;
use super::counts::{fill_binomial, signed_chance};
use super::finite::row_of;
use super::gamma::fill_gamma_parts;
use super::parameter::{Column, Parameter};
use crate::memory::Buffer;
use crate::random::counts::CountLaw;
use crate::random::{AliasTable, Generator, Seed};
use crate::{Context, Result, dispatch, ensure};

/// The length of a block of whole rows.
pub(super) fn block_len(out_len: usize, width: usize) -> Result<usize> {
    ensure!(width > 0 && out_len.is_multiple_of(width), "the output is not in rows of {width}");
    Ok((BLOCK_LEN / width).next_multiple_of(LANES).max(1) * width)
}

/// Gamma variates over their sum. `alpha` has a value for each element of `out`.
pub fn sample_dirichlet(
    context: &Context,
    alpha: Parameter<f64>,
    width: usize,
    seed: Seed,
    out: &mut [f64],
) -> Result<()> {
    for_each_block(
        context,
        seed,
        out,
        block_len(out.len(), width)?,
        4,
        &|block, out| dispatch!(simd => fill_dirichlet(simd, alpha, width, block, out)),
    )
}

#[simd]
fn fill_dirichlet<S: Simd>(
    simd: S,
    alpha: Parameter<f64>,
    width: usize,
    block: Block,
    out: &mut [f64],
) -> Result<()> {
    let (source, mut alpha) = (&mut Source::new(simd, block.seed), Column::new(alpha));
    let (len, boost, mut boosts) = (out.len(), &mut { ZEROS }, Buffer::<f64>::default());
    for_each_batch(
        out,
        #[inline(always)]
        |offset, out| {
            alpha.load(block.start + offset, out.len())?;
            if fill_gamma_parts(simd, source, &alpha.batch, out, boost) {
                if boosts.is_empty() {
                    boosts = Buffer::zeros(len.next_multiple_of(LANES))?;
                }
                let boost = boost[..out.len()].as_flattened();
                boosts[offset..][..boost.len()].copy_from_slice(boost);
            }
            Ok(())
        },
    )?;
    if !boosts.is_empty() {
        // Relative to the largest in its row, so that no row underflows as a whole.
        for row in boosts[..len].chunks_exact_mut(width) {
            let largest = row.iter().fold(f64::MIN, |most, &x| if x > most { x } else { most });
            row.iter_mut().for_each(|boost| *boost -= largest);
        }
        exp_in_place(simd, boosts.as_chunks_mut().0);
        out.iter_mut().zip(boosts.iter()).for_each(|(x, factor)| *x *= factor);
    }
    // A short row's loops unroll once its width is a constant.
    match width {
        2 => normalise_rows(out, 2),
        3 => normalise_rows(out, 3),
        4 => normalise_rows(out, 4),
        _ => normalise_rows(out, width),
    }
    Ok(())
}

#[inline(always)]
fn normalise_rows(values: &mut [f64], width: usize) {
    for row in values.chunks_exact_mut(width) {
        let sum: f64 = row.iter().sum();
        row.iter_mut().for_each(|x| *x /= sum);
    }
}

/// `probabilities` has a row of `width` for each law, and `laws` says which each draw is from.
pub fn sample_multinomial(
    context: &Context,
    trials: Parameter<i64>,
    probabilities: &[f64],
    width: usize,
    laws: Parameter<i64>,
    seed: Seed,
    out: &mut [i64],
) -> Result<()> {
    /// A binomial draw costs about as much as this many categorical ones.
    const TRIALS_PER_BINOMIAL: i64 = 5;
    let block_len = block_len(out.len(), width)?;
    if let (Some(trials), Some(law)) = (trials.as_constant(), laws.as_constant())
        && trials <= TRIALS_PER_BINOMIAL * (width as i64 - 1)
    {
        let table = AliasTable::new(row_of(probabilities, width, law)?)?;
        return for_each_block(context, seed, out, block_len, 4, &|block, out| {
            let mut generator = Generator::new(block.seed, 0);
            out.fill(0);
            for row in out.chunks_exact_mut(width) {
                for _ in 0..trials {
                    row[table.draw(generator.bits())] += 1;
                }
            }
            Ok(())
        });
    }
    let chances = conditional_chances(probabilities, width)?;
    for_each_block(
        context,
        seed,
        out,
        block_len,
        5,
        &|block, out| dispatch!(simd => fill_multinomial(simd, trials, &chances, width, laws, block, out)),
    )
}

/// The [`signed_chance`] of each category, given that the earlier ones did not occur.
fn conditional_chances(probabilities: &[f64], width: usize) -> Result<Buffer<f64>> {
    let mut chances = Buffer::from_slice(probabilities)?;
    for row in chances.chunks_exact_mut(width) {
        let mut later = 0.0;
        for p in row.iter_mut().rev() {
            ensure!((0.0..=1.0).contains(p), "pvals must be in [0, 1], got {p}");
            let rest = *p + later;
            *p = if rest > 0.0 { signed_chance(*p, later) / rest } else { 0.0 };
            later = rest;
        }
    }
    Ok(chances)
}

/// Each category takes a binomial share of the trials left, with a row in each lane.
#[simd]
fn fill_multinomial<S: Simd>(
    simd: S,
    trials: Parameter<i64>,
    chances: &[f64],
    width: usize,
    laws: Parameter<i64>,
    block: Block,
    out: &mut [i64],
) -> Result<()> {
    /// Fewer rows are drawn sooner one by one.
    const FEWEST_ROWS: usize = 4;
    let (source, mut laws) = (&mut Source::new(simd, block.seed), Column::new(laws));
    let (left, counts) = (&mut Batch::<i64>::default(), &mut Batch::<i64>::default());
    let chance = &mut { ZEROS };
    for (index, out) in out.chunks_mut(BATCH_LEN.saturating_mul(width)).enumerate() {
        let (first_row, rows) = (block.start / width + index * BATCH_LEN, out.len() / width);
        let vectors = rows.div_ceil(LANES);
        trials.read(first_row, left[..vectors].as_flattened_mut())?;
        laws.load(first_row, vectors)?;
        let row_laws = &laws.batch.as_flattened()[..rows];
        let mut row_chances = [&chances[..0]; BATCH_LEN];
        for (row, &law) in row_chances.iter_mut().zip(row_laws) {
            *row = row_of(chances, width, law)?;
        }
        if rows < FEWEST_ROWS {
            for (row, out) in out.chunks_exact_mut(width).enumerate() {
                draw_one_row(&mut source.spare, left[0][row], row_chances[row], out);
            }
            continue;
        }
        for category in 0..width {
            if category + 1 == width {
                *counts = *left;
            } else {
                for (chance, row) in chance.as_flattened_mut().iter_mut().zip(&row_chances[..rows])
                {
                    *chance = row[category];
                }
                fill_binomial(simd, source, left, chance, &mut counts[..vectors]);
            }
            let places = out.chunks_exact_mut(width).zip(left.as_flattened_mut());
            for ((row, left), &count) in places.zip(counts.as_flattened()) {
                row[category] = count;
                *left -= count;
            }
        }
    }
    Ok(())
}

fn draw_one_row(generator: &mut Generator, mut left: i64, chances: &[f64], out: &mut [i64]) {
    for (count, chance) in out.iter_mut().zip(chances) {
        let rarer = CountLaw::rarer_outcome(left, chance.abs()).draw(generator);
        *count = if chance.is_sign_negative() { left - rarer } else { rarer };
        left -= *count;
    }
}
