//! The Euclidean distance between rows with missing cells, which are NaN.
//!
//! Of `d` columns, let `S` be those that both rows have. Then the square of the distance is
//! `d / |S| · Σ_S (xⱼ − yⱼ)²` (Dixon, 1979), and infinite if `S` is empty.

use fearless_simd::f64x8;
use fearless_simd::prelude::*;

use super::metric::{SAFE_SUMS, power_of_two};
use crate::data::{Matrix, Rows};
use crate::{Result, ensure, invalid, with_rows};

/// Requires dense rows in which each cell is finite or missing.
pub fn check_cells(rows: Matrix, name: &str) -> Result<()> {
    ensure!(!rows.is_sparse(), "{name} is sparse, but rows with missing cells must be dense");
    let infinite = with_rows!(rows, rows => rows.values().iter().position(|x| x.is_infinite()));
    infinite.map_or(Ok(()), |cell| {
        let (row, column) = (cell / rows.n_cols(), cell % rows.n_cols());
        Err(invalid!("{name} contains infinity at row {row}, column {column}"))
    })
}

/// The squared distances from a query to a block of rows, which is stored column by column.
/// `cells` are the query's columns and values; it may leave out the missing ones.
#[inline(always)]
pub fn block_squares<S: Simd, const VECTORS: usize>(
    simd: S,
    cells: impl Iterator<Item = (usize, f64)>,
    block: &[[[f64; 8]; VECTORS]],
) -> [f64x8<S>; VECTORS] {
    let zero = f64x8::splat(simd, 0.0);
    let (mut sums, mut counts) = ([zero; VECTORS], [zero; VECTORS]);
    for (column, value) in cells {
        let values = &block[column];
        for i in 0..VECTORS {
            let gap = f64x8::load_array_ref(simd, &values[i]) - value;
            let is_shared = gap.simd_eq(gap);
            sums[i] = is_shared.select(gap.mul_add_precise(gap, sums[i]), sums[i]);
            counts[i] = is_shared.select(counts[i] + 1.0, counts[i]);
        }
    }
    for i in 0..VECTORS {
        let square = sums[i] / counts[i] * block.len() as f64;
        sums[i] = counts[i].simd_gt(0.0).select(square, zero + f64::INFINITY);
    }
    sums
}

/// The distance of one pair. Within [`SAFE_SUMS`] its square has the bits of [`block_squares`].
#[inline(always)]
pub fn distance(point: &[f64], query: &[f64]) -> f64 {
    let gaps = || point.iter().zip(query).map(|(x, y)| x - y).filter(|gap| !gap.is_nan());
    let count = gaps().count();
    if count == 0 {
        return f64::INFINITY;
    }
    let square_in = |unit: f64| {
        let sum = gaps().fold(0.0, |sum, gap| (gap / unit).mul_add(gap / unit, sum));
        sum / count as f64 * point.len() as f64
    };
    match square_in(1.0) {
        square if SAFE_SUMS.contains(&square) => square.sqrt(),
        _ => {
            let unit = power_of_two(gaps().fold(0.0, |largest, gap| gap.abs().max(largest)));
            square_in(unit).sqrt() * unit
        }
    }
}
