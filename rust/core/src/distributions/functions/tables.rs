//! Many values of one law on the counts, from a table over the range that they span.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::function::Function;
use super::job::{Job, map_blocks};
use super::vector::V;
use crate::distributions::batch::load;
use crate::memory::filled;
use crate::random::GuideTable;
use crate::{Context, Result, dispatch, ensure};

/// Fewer points than this are done sooner one by one.
const FEWEST_POINTS: usize = 64;
const FEWEST_LEVELS: usize = 256;

/// Fills `out` if a table would be short beside it, and says whether it did.
pub(super) fn try_table(
    context: &Context,
    job: Job,
    points: &[f64],
    out: &mut [f64],
) -> Result<bool> {
    let is_quantile = job.function.levels().is_some();
    if points.len() < if is_quantile { FEWEST_LEVELS } else { FEWEST_POINTS } {
        return Ok(false);
    }
    let within = job.function.levels().unwrap_or([f64::NEG_INFINITY, f64::INFINITY]);
    let extremes = dispatch!(simd => extremes(simd, points, within));
    let (mut ends, mut tabulated) = (extremes.map(f64::floor), job);
    if is_quantile {
        job.run(context, &extremes, &mut ends)?;
        tabulated.function = match job.function {
            Function::Quantile { upper } => Function::Tail { upper },
            other => Function::LogTail { upper: other.is_upper() },
        };
    }
    let (first, last) = (ends[0].min(ends[1]), ends[0].max(ends[1]));
    let is_short = last - first < points.len() as f64 / 2.0 && last.abs() < (1u64 << 52) as f64;
    if !is_short || extremes[0] > extremes[1] {
        return Ok(false);
    }
    let len = (last - first) as usize + 1;
    let (mut counts, mut table) = (filled(0.0, len)?, filled(0.0, len)?);
    counts.iter_mut().enumerate().for_each(|(i, count)| *count = first + i as f64);
    tabulated.run(context, &counts, &mut table)?;

    if is_quantile {
        // The logarithm of the last upper tail can be infinite, and the least level does as well.
        if job.function.is_upper() {
            table[len - 1] = table[len - 1].max(extremes[0]);
        }
        job.run(context, &within, &mut ends)?;
        search_steps(context, &table, job.function, first, ends, points, out)?;
        return Ok(true);
    }
    map_blocks(context, points, 1, out, &|start, points, out| {
        let mut are_counts = true;
        for (value, &x) in out.iter_mut().zip(points) {
            let index = ((x - first) as i64 as usize).min(table.len() - 1);
            *value = table[index];
            are_counts &= counts[index] == x;
        }
        if are_counts {
            Ok(())
        } else {
            dispatch!(simd => job.fill_block(simd, start, points, out))
        }
    })?;
    Ok(true)
}

/// The least and the greatest of the values that are strictly between `low` and `high`.
#[simd]
fn extremes<S: Simd>(simd: S, values: &[f64], [low, high]: [f64; 2]) -> [f64; 2] {
    let (mut least, mut most) = (V::splat(simd, high), V::splat(simd, low));
    for vector in values.as_chunks().0.iter().chain(values.last_chunk()) {
        let x = load(simd, vector);
        let counts = x.simd_gt(low) & x.simd_lt(high);
        (least, most) = (counts.select(least.min(x), least), counts.select(most.max(x), most));
    }
    [least.reduce_min(), most.reduce_max()]
}

/// For each level, `first` plus the index of the first of the `steps` that reaches it: is at least
/// the level, or at most the level for an upper `quantile`. The least and the greatest possible
/// level give the `ends`.
pub fn search_steps(
    context: &Context,
    steps: &[f64],
    quantile: Function,
    first: f64,
    ends: [f64; 2],
    levels: &[f64],
    out: &mut [f64],
) -> Result<()> {
    ensure!(
        levels.len() == out.len(),
        "there are {} levels for {} values",
        levels.len(),
        out.len()
    );
    let [least, most] = quantile.levels().unwrap_or_default();
    let (sign, mut highest) = (if quantile.is_upper() { -1.0 } else { 1.0 }, f64::NEG_INFINITY);
    let mut rising = filled(0.0, steps.len())?;
    for (place, step) in rising.iter_mut().zip(steps) {
        highest = highest.max(sign * step);
        *place = highest;
    }
    let table = GuideTable::new(&rising, levels.len())?;
    map_blocks(context, levels, 2, out, &|_, levels, out| {
        for (x, &q) in out.iter_mut().zip(levels) {
            *x = if q > least && q < most {
                first + f64::from(table.search(sign * q) as u32)
            } else {
                quantile.check(&[q])?;
                if q.is_nan() { q } else { ends[usize::from(q == most)] }
            };
        }
        Ok(())
    })
}
