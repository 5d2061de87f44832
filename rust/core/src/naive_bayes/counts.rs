//! The statistics of the multinomial, complement and Bernoulli models: each class's column sums.

use fearless_simd::f64x4;
use fearless_simd::prelude::*;

use super::fit::{Labels, sum_over_rows};
use super::reading::Reading;
use crate::data::rows::first_non_finite;
use crate::data::sparse_table::SparseScratch;
use crate::data::table::Block;
use crate::data::{SparseTable, Table};
use crate::memory::Buffer;
use crate::runtime::blocks;
use crate::simd::lookahead::in_portions;
use crate::{Context, Result, dispatch, ensure, invalid};

pub enum Features<'a> {
    Dense(Table<'a>),
    Sparse(SparseTable<'a>),
}

impl Features<'_> {
    pub fn shape(&self) -> (usize, usize) {
        match self {
            Self::Dense(table) => table.shape(),
            Self::Sparse(sparse) => (sparse.n_rows, sparse.n_cols),
        }
    }

    pub(super) fn check(&self, context: &Context, reading: Reading) -> Result<()> {
        match self {
            Self::Dense(table) => reading.check_table(context, table),
            Self::Sparse(sparse) => reading.check_sparse(context, sparse),
        }
    }
}

/// `sums[c, j] = Σ wᵢ reading(xᵢⱼ)` over the rows of class `c`.
pub fn sum_features(
    context: &Context,
    features: &Features,
    reading: Reading,
    labels: Labels,
    sums: &mut [f64],
) -> Result<()> {
    let (n_rows, n_cols) = features.shape();
    labels.require_rows(n_rows)?;
    ensure!(n_cols > 0, "X has no columns");
    match features {
        Features::Dense(table) => sum_dense(context, table, reading, labels, sums)?,
        Features::Sparse(sparse) => sum_sparse(context, sparse, reading, labels, sums)?,
    }
    if let Some(position) = first_non_finite(sums) {
        features.check(context, reading)?;
        return Err(invalid!("the sum of column {} of X overflows", position % n_cols));
    }
    Ok(())
}

fn sum_dense(
    context: &Context,
    table: &Table,
    reading: Reading,
    labels: Labels,
    sums: &mut [f64],
) -> Result<()> {
    let (n_rows, n_cols) = table.shape();
    let mut padded = Buffer::zeros_2d(labels.n_classes, n_cols.next_multiple_of(4))?;
    sum_over_rows(context, n_rows, n_rows * n_cols, &mut padded, |rows, sums| {
        let sums = sums.as_chunks_mut().0;
        table.for_each_block(context, rows, &mut |first, block| {
            // Each arm compiles to a loop of its own.
            dispatch!(simd => match reading {
                Reading::Count => add_rows(simd, block, Reading::Count, labels, first, sums),
                Reading::Above(x) => add_rows(simd, block, Reading::Above(x), labels, first, sums),
                other => add_rows(simd, block, other, labels, first, sums),
            });
            Ok(())
        })
    })?;
    for (sums, padded) in sums.chunks_mut(n_cols).zip(padded.chunks(n_cols.next_multiple_of(4))) {
        sums.copy_from_slice(&padded[..n_cols]);
    }
    Ok(())
}

#[inline(always)]
fn add_rows<S: Simd>(
    simd: S,
    block: Block,
    reading: Reading,
    labels: Labels,
    first: usize,
    sums: &mut [[f64; 4]],
) {
    let mut lookahead = block.lookahead(block.n_rows * block.n_cols.div_ceil(4));
    for (row, (class, weight)) in labels.of(first..first + block.n_rows).enumerate() {
        let cells = block.row::<4>(row);
        for (sum, x) in sums[class * cells.len()..][..cells.len()].iter_mut().zip(cells) {
            lookahead.step();
            let x = reading.apply(f64x4::load_array_ref(simd, x));
            (f64x4::load_array_ref(simd, sum) + x * weight).store_array(sum);
        }
    }
}

fn sum_sparse(
    context: &Context,
    sparse: &SparseTable,
    reading: Reading,
    labels: Labels,
    sums: &mut [f64],
) -> Result<()> {
    sum_over_rows(context, sparse.n_rows, sparse.n_entries(), sums, |rows, sums| {
        let mut scratch = SparseScratch::default();
        for block in blocks(rows.len(), sparse.block_rows()) {
            context.check()?;
            let block = rows.start + block.start..rows.start + block.end;
            let entries = reading.read_sparse(sparse, block.clone(), &mut scratch)?;
            let mut look_ahead = in_portions(entries.upcoming, block.len());
            for ((class, weight), ends) in labels.of(block).zip(entries.offsets.windows(2)) {
                look_ahead();
                let sums = &mut sums[class * sparse.n_cols..][..sparse.n_cols];
                let at = ends[0]..ends[1];
                for (&column, value) in entries.columns[at.clone()].iter().zip(&entries.values[at])
                {
                    sums[column as usize] += value * weight;
                }
            }
        }
        Ok(())
    })
}
