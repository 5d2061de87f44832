//! Blocks of a string kernel's Gram matrix.

use std::sync::Arc;

use super::features::FeatureIndex;
use super::kernel::StringKernel;
use super::recursion::{LANES, Recursion, Scratch};
use super::set::StringSet;
use super::text::Strings;
use crate::memory::collect;
use crate::{Context, Result, dispatch, ensure};

/// A normalised value this close to 1 is 1 but for rounding.
const ALMOST_ONE: f64 = 1.0 - 1e-13;

/// Copying a value across the diagonal takes about this long.
const MIRROR_NANOS: f64 = 3.0;

/// Chosen strings, arranged to be the columns of any number of blocks, from any number of threads.
/// Arranging them takes about as long as a hundred rows do, so keep them while they serve.
#[derive(Debug)]
pub struct StringColumns {
    kernel: StringKernel,
    strings: Arc<Strings>,
    /// Each column and its string, shortest first. Only the recursion uses it.
    by_length: Vec<(usize, usize)>,
    mean_length: f64,
    scales: Vec<f64>,
    index: Option<FeatureIndex>,
}

impl StringColumns {
    pub(super) fn new(
        context: &Context,
        kernel: StringKernel,
        set: &StringSet,
        chosen: &[usize],
    ) -> Result<Self> {
        set.check_indices(chosen)?;
        ensure!(chosen.len() < 1 << 32, "there must be under 2**32 strings");
        let length = |string| set.strings.range(string).len();
        let mut by_length = Vec::new();
        if kernel.recursion().is_some() {
            by_length = collect(chosen.iter().copied().enumerate())?;
            by_length.sort_unstable_by_key(|&(column, string)| (length(string), column));
        }
        let total_length: usize = chosen.iter().map(|&string| length(string)).sum();
        let index = set.features.as_ref().map(|all| FeatureIndex::new(context, all, chosen));
        Ok(Self {
            kernel,
            strings: set.strings.clone(),
            by_length,
            mean_length: total_length as f64 / chosen.len().max(1) as f64,
            scales: collect(chosen.iter().map(|&string| set.scales[string]))?,
            index: index.transpose()?,
        })
    }

    pub fn len(&self) -> usize {
        self.scales.len()
    }

    pub fn is_empty(&self) -> bool {
        self.scales.is_empty()
    }

    /// The rough time of one kernel value against a string of `set`.
    pub fn nanos_per_value(&self, set: &StringSet) -> f64 {
        1.0 + match (&self.index, &set.features, self.kernel.recursion()) {
            (Some(index), Some(_), _) => index.nanos_per_pair,
            (.., recursion) => {
                let row_length = set.strings.symbols().len() as f64 / set.len().max(1) as f64;
                row_length * self.mean_length * recursion.map_or(0.0, Recursion::nanos_per_cell)
            }
        }
    }

    /// Fills `out`, row after row, with the kernel between the given `rows` of `set` and these
    /// columns. The set comes from the same [`PreparedStrings`](super::PreparedStrings).
    pub fn fill(
        &self,
        context: &Context,
        set: &StringSet,
        rows: &[usize],
        out: &mut [f64],
    ) -> Result<()> {
        self.fill_part(context, set, rows, out, false)
    }

    /// As [`fill`](Self::fill), where `rows` are the very strings of the columns.
    pub(super) fn fill_symmetric(
        &self,
        context: &Context,
        set: &StringSet,
        rows: &[usize],
        out: &mut [f64],
    ) -> Result<()> {
        // The recursion is symmetric only up to rounding, so it is always mirrored.
        let mirrored = self.index.is_none() || self.nanos_per_value(set) > MIRROR_NANOS;
        self.fill_part(context, set, rows, out, mirrored)?;
        if mirrored && !rows.is_empty() { mirror(context, out, rows.len()) } else { Ok(()) }
    }

    fn fill_part(
        &self,
        context: &Context,
        set: &StringSet,
        rows: &[usize],
        out: &mut [f64],
        lower_triangle: bool,
    ) -> Result<()> {
        set.check_indices(rows)?;
        let width = self.len();
        ensure!(rows.len().checked_mul(width) == Some(out.len()), "the block has the wrong size");
        if out.is_empty() {
            return Ok(());
        }
        let explicit = self.index.as_ref().zip(set.features.as_ref());
        let height = explicit.map_or(1, |(index, _)| index.rows_per_pass()).min(rows.len());
        // Threads that share a huge page would wait for each other's page faults.
        let stripe = ((1 << 18) / width).min(rows.len() / 16).max(1).next_multiple_of(height);
        let row_nanos = self.nanos_per_value(set) * width as f64;
        let stripes = rows.chunks(stripe).zip(out.chunks_mut(stripe * width)).enumerate().rev();
        context.for_each(stripes, (row_nanos * rows.len() as f64) as usize, |(s, (rows, out))| {
            let mut lines = collect(out.chunks_mut(width))?;
            if lower_triangle {
                let numbered = lines.into_iter().zip(s * stripe..);
                lines = collect(numbered.map(|(line, row)| &mut line[..=row]))?;
            }
            for (rows, lines) in rows.chunks(height).zip(lines.chunks_mut(height)) {
                match explicit {
                    Some((index, features)) => index.products(context, features, rows, lines)?,
                    None => self.recur(context, set.strings.get(rows[0]), lines[0], row_nanos)?,
                }
                for (&row, line) in rows.iter().zip(lines) {
                    self.rescale(set.scales[row], line);
                }
            }
            Ok(())
        })
    }

    /// The products of `string` with the first `out.len()` columns, by the recursion.
    fn recur(&self, context: &Context, string: &[u32], out: &mut [f64], nanos: f64) -> Result<()> {
        let recursion = self.kernel.recursion().expect("a spectrum always has features");
        let wanted = self.by_length.iter().filter(|(column, _)| *column < out.len());
        let mut wanted = collect(wanted.map(|&(column, other)| (column, other, 0.0)))?;
        // Longest first, so that scratch space is allocated once.
        let batches = wanted.rchunks_mut(8 * LANES);
        let new_scratch = || Ok(Scratch::default());
        context.for_each_with(batches, nanos as usize, new_scratch, |scratch, batch| {
            for group in batch.rchunks_mut(LANES) {
                let other =
                    |lane: usize| group.get(lane).map_or(&[][..], |g| self.strings.get(g.1));
                let products =
                    recursion.products(context, scratch, string, std::array::from_fn(other))?;
                self.kernel.check_range(&products)?;
                group.iter_mut().zip(products).for_each(|(entry, product)| entry.2 = product);
            }
            Ok(())
        })?;
        wanted.into_iter().for_each(|(column, _, product)| out[column] = product);
        Ok(())
    }

    /// From one row's products to its kernel values.
    fn rescale(&self, row_scale: f64, line: &mut [f64]) {
        let ceiling = if self.kernel.normalize { ALMOST_ONE } else { f64::INFINITY };
        dispatch!(_ => for (value, scale) in line.iter_mut().zip(&self.scales) {
            let scaled = *value * (row_scale * scale);
            *value = if scaled > ceiling { 1.0 } else { scaled };
        });
    }
}

/// Copies the lower triangle of a square matrix onto the upper.
fn mirror(context: &Context, matrix: &mut [f64], size: usize) -> Result<()> {
    const TILE: usize = 32;
    let halves = matrix.chunks_mut(size).enumerate().map(|(row, line)| line.split_at_mut(row + 1));
    let (lower, mut upper): (Vec<_>, Vec<_>) = halves.unzip();
    context.for_each(upper.chunks_mut(TILE).enumerate(), size * size / 2, |(band, lines)| {
        let top = band * TILE;
        for left in (top..size).step_by(TILE) {
            let right = size.min(left + TILE);
            for (line, row) in lines.iter_mut().zip(top..) {
                let start = left.max(row + 1);
                for (value, source) in line[start - row - 1..].iter_mut().zip(&lower[start..right])
                {
                    *value = source[row];
                }
            }
        }
        Ok(())
    })
}
