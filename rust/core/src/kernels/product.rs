//! Products with a Gram matrix that is never stored.

use ndarray::{ArrayView2, Axis, aview1};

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
    add_products(context, gram, rows, (terms.0, aview1(terms.1).insert_axis(Axis(0))), sums)
}

/// The same for each row of `coefficients`. `sums` has a line of them for each of `rows`.
pub fn add_products<T: Real>(
    context: &Context,
    gram: &dyn Gram<T>,
    rows: &[u32],
    (points, coefficients): (&[u32], ArrayView2<f64>),
    sums: &mut [f64],
) -> Result<()> {
    let (width, height) = (segment_len(points.len(), gram.most_columns()), coefficients.nrows());
    for (points, coefficients) in
        points.chunks(width).zip(coefficients.axis_chunks_iter(Axis(1), width))
    {
        let (fill, stride) = (gram.columns(context, points)?, padded::<T>(points.len()));
        let mut factors = Buffer::zeros_2d(height, stride)?;
        for (line, coefficients) in factors.chunks_mut(stride).zip(coefficients.rows()) {
            line.iter_mut().zip(coefficients).for_each(|(out, &c)| *out = T::from_f64(c));
        }
        let band = (12_288 / size_of::<T>() / stride).next_multiple_of(TILE_ROWS).min(BAND);
        let row_nanos = 3.0 + stride as f64 * gram.nanos_per_value();
        let run = ((15_000.0 / row_nanos) as usize).max(1).next_multiple_of(band);
        let runs = rows.chunks(run).zip(sums.chunks_mut(run * height));
        let nanos = (row_nanos * rows.len() as f64) as usize;
        let new_scratch = || Buffer::zeros_2d(band, stride + height);
        context.for_each_with(runs, nanos, new_scratch, |scratch, (rows, sums)| {
            let (lines, dots) = scratch.split_at_mut(band * stride);
            for (rows, sums) in rows.chunks(band).zip(sums.chunks_mut(band * height)) {
                let lines = &mut lines[..rows.len() * stride];
                fill(context, rows, lines)?;
                dot_lines(lines, &factors, stride, &mut dots[..sums.len()]);
                sums.iter_mut().zip(&*dots).for_each(|(sum, dot)| *sum += dot.as_f64());
            }
            Ok(())
        })?;
    }
    Ok(())
}
