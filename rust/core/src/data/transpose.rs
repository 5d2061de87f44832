//! From column-major storage, which data frames use, to rows.

use crate::data::{Dense, Rows};
use crate::simd::Real;
use crate::{Context, Result, ensure};

/// Columns read side by side: a cache line of each `f64` row, and few enough streams to prefetch.
const STRIP: usize = 8;

/// Writes the transpose of `columns`, each of whose rows is a column of the result.
pub fn transpose<T: Real>(context: &Context, columns: Dense<T>, rows: &mut [T]) -> Result<()> {
    let n_cols = columns.n_rows();
    ensure!(rows.len() == columns.values().len() && n_cols > 0, "the shapes do not match");
    // A block of the result stays in the L2 cache while the strips fill it.
    let block_rows = ((1 << 15) / n_cols).max(32);
    let nanos = rows.len();
    context.for_each(rows.chunks_mut(block_rows * n_cols).enumerate(), nanos, |(block, rows)| {
        let len = rows.len() / n_cols;
        let column = |index: usize| &columns.row_slice(index)[block * block_rows..][..len];
        let whole_strips = n_cols - n_cols % STRIP;
        for first in (0..whole_strips).step_by(STRIP) {
            let strip: [&[T]; STRIP] = std::array::from_fn(|offset| column(first + offset));
            for i in 0..len {
                rows[i * n_cols + first..][..STRIP].copy_from_slice(&strip.map(|column| column[i]));
            }
        }
        for index in whole_strips..n_cols {
            for (row, &value) in rows.chunks_exact_mut(n_cols).zip(column(index)) {
                row[index] = value;
            }
        }
        Ok(())
    })
}
