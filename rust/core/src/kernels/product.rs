//! Products with a Gram matrix that is never stored.

use super::gram::{Gram, Terms, padded};
use super::packed::dot_lines;
use crate::memory::Buffer;
use crate::simd::Real;
use crate::simd::tile::TILE_ROWS;
use crate::{Context, Result};

/// The most rows per fill.
const BAND: usize = 48;

/// The length that cuts `count` columns into the fewest, even segments of whole tiles.
pub(super) fn segment_len(count: usize, most: usize) -> usize {
    let even = count.div_ceil(count.div_ceil(most).max(1)).max(1);
    even.next_multiple_of(if count > most { 64 } else { 16 })
}

/// `sums += K[rows, points] coefficients`.
pub fn add_product<T: Real>(
    context: &Context,
    gram: &dyn Gram<T>,
    rows: &[u32],
    terms: Terms,
    sums: &mut [f64],
) -> Result<()> {
    if gram.has_product() {
        return gram.add_product(context, rows, terms, sums);
    }
    let width = segment_len(terms.0.len(), gram.most_columns());
    for (points, coefficients) in terms.0.chunks(width).zip(terms.1.chunks(width)) {
        let (fill, stride) = (gram.columns(context, points)?, padded::<T>(points.len()));
        let mut line = Buffer::zeros(stride)?;
        line.iter_mut().zip(coefficients).for_each(|(out, &c)| *out = T::from_f64(c));
        let band = (12_288 / size_of::<T>() / stride).next_multiple_of(TILE_ROWS).min(BAND);
        let row_nanos = 3.0 + stride as f64 * gram.nanos_per_value();
        let run = ((15_000.0 / row_nanos) as usize).max(1).next_multiple_of(band);
        let runs = rows.chunks(run).zip(sums.chunks_mut(run));
        let nanos = (row_nanos * rows.len() as f64) as usize;
        let new_lines = || Buffer::zeros_2d(band, stride);
        context.for_each_with(runs, nanos, new_lines, |lines, (rows, sums)| {
            let mut dots = [T::zero(); BAND];
            for (rows, sums) in rows.chunks(band).zip(sums.chunks_mut(band)) {
                let lines = &mut lines[..rows.len() * stride];
                fill(context, rows, lines)?;
                dot_lines(lines, &line, stride, &mut dots);
                sums.iter_mut().zip(&dots).for_each(|(sum, dot)| *sum += dot.as_f64());
            }
            Ok(())
        })?;
    }
    Ok(())
}
