//! How a model reads a cell, and which cells it refuses.

use std::ops::Range;

use fearless_simd::f64x8;
use fearless_simd::prelude::*;

use crate::data::sparse_table::{Entries, SparseScratch};
use crate::data::{SparseTable, Table};
use crate::runtime::blocks;
use crate::{Context, Result, dispatch, ensure};

/// What a cell means to a model.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reading {
    Number,
    /// A number, or NaN for a missing one.
    NumberOrMissing,
    Count,
    /// 1 if the cell is above the threshold, otherwise 0.
    Above(f64),
    /// 0, 1 or a share in between.
    Share,
}

impl Reading {
    /// The values that the model sees. One that [`check`](Self::check) refuses is not finite.
    #[inline(always)]
    pub(super) fn apply<S: Simd, V: SimdFloat<S, Element = f64>>(self, x: V) -> V {
        let (zero, one) = (V::splat(x.token(), 0.0), V::splat(x.token(), 1.0));
        // All bits set are a NaN.
        let nan = V::from_bits(!zero.to_bits());
        match self {
            Self::Number | Self::NumberOrMissing => x,
            Self::Count => x.simd_lt(zero).select(nan, x),
            Self::Above(level) => x.mul_add_precise(zero, x.simd_gt(level).select(one, zero)),
            Self::Share => (x.simd_lt(zero) | x.simd_gt(one)).select(nan, x),
        }
    }

    /// Whether reading a sum is the same as summing the readings.
    fn is_additive(self) -> bool {
        !matches!(self, Self::Above(_) | Self::Share)
    }

    /// The entries of `rows` as the model sees them.
    pub(super) fn read_sparse<'s>(
        self,
        sparse: &'s SparseTable,
        rows: Range<usize>,
        scratch: &'s mut SparseScratch,
    ) -> Result<Entries<'s>> {
        sparse.read(rows, !self.is_additive(), scratch, |values| {
            dispatch!(simd => for vector in values.as_chunks_mut::<8>().0 {
                self.apply(f64x8::load_array_ref(simd, vector)).store_array(vector);
            });
        })
    }

    fn check(self, value: f64, row: usize, column: usize) -> Result<()> {
        let may_be_nan = self == Self::NumberOrMissing;
        ensure!(may_be_nan || !value.is_nan(), "X contains NaN at row {row}, column {column}");
        ensure!(!value.is_infinite(), "X contains infinity at row {row}, column {column}");
        ensure!(
            self != Self::Count || value >= 0.0,
            "Negative values in data: X must hold counts, but has {value} at row {row}, \
             column {column}"
        );
        ensure!(
            self != Self::Share || (0.0..=1.0).contains(&value),
            "with binarize=None, X must lie between 0 and 1, but has {value} at row {row}, \
             column {column}"
        );
        Ok(())
    }

    /// Fails on the first cell of the table that is refused.
    pub(super) fn check_table(self, context: &Context, table: &Table) -> Result<()> {
        table.for_each_block(context, 0..table.n_rows, &mut |first, block| {
            for row in 0..block.n_rows {
                for (column, &[value]) in block.row::<1>(row).iter().enumerate() {
                    self.check(value, first + row, column)?;
                }
            }
            Ok(())
        })
    }

    /// Fails on the first entry that is refused.
    pub(super) fn check_sparse(self, context: &Context, sparse: &SparseTable) -> Result<()> {
        let mut scratch = SparseScratch::default();
        for rows in blocks(sparse.n_rows, sparse.block_rows()) {
            context.check()?;
            let entries = sparse.read(rows.clone(), !self.is_additive(), &mut scratch, |_| ())?;
            for (row, ends) in rows.zip(entries.offsets.windows(2)) {
                for at in ends[0]..ends[1] {
                    self.check(entries.values[at], row, entries.columns[at] as usize)?;
                }
            }
        }
        Ok(())
    }
}
