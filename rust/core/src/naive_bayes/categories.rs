//! Categorical columns that hold whole numbers from a short range, or codes of anything else.
//!
//! Each column has one slot for each number in its range, and a last slot for all other values.

use fearless_simd::prelude::*;
use fearless_simd::{f64x4, f64x8};

use super::fit::{shares, sum_over_rows};
use super::sparse::Entries;
use super::table::Block;
use super::{Labels, Table};
use crate::numeric::buffer::filled;
use crate::{Context, Result, dispatch, ensure};

/// Adding this to a small whole number leaves the number in the low bits.
const TO_BITS: f64 = (1u64 << 52) as f64;

pub struct Slots {
    /// For eight columns at a time: the lowest number, the length of the range, and the first slot.
    columns: Vec<[[f64; 8]; 3]>,
    n_cols: usize,
    pub(super) n_slots: usize,
}

#[derive(Default)]
pub(super) struct SlotScratch {
    offsets: Vec<usize>,
    slots: Vec<u32>,
}

impl Slots {
    /// `ranges` holds each column's lowest number and the length of its range.
    pub fn new(ranges: &[[i64; 2]]) -> Result<Self> {
        let mut columns = filled([[0.0; 8]; 3], ranges.len().div_ceil(8))?;
        let mut n_slots = 0;
        for (column, &[lowest, len]) in ranges.iter().enumerate() {
            ensure!(
                (0..i64::from(i32::MAX) - n_slots).contains(&len),
                "X has more than {} categories",
                i32::MAX
            );
            for (field, value) in columns[column / 8].iter_mut().zip([lowest, len, n_slots]) {
                field[column % 8] = value as f64;
            }
            n_slots += len + 1;
        }
        Ok(Self { columns, n_cols: ranges.len(), n_slots: n_slots as usize })
    }

    pub fn n_slots(&self) -> usize {
        self.n_slots
    }

    pub(super) fn require_columns(&self, n_cols: usize) -> Result<()> {
        ensure!(self.n_cols == n_cols, "X has {n_cols} categorical columns, not {}", self.n_cols);
        Ok(())
    }

    /// The slot of each cell.
    pub(super) fn of<'s>(&self, block: Block, scratch: &'s mut SlotScratch) -> Result<Entries<'s>> {
        let len = block.n_rows * block.n_cols;
        if scratch.offsets.len() <= block.n_rows {
            scratch.offsets = (0..=block.n_rows).map(|row| row * block.n_cols).collect();
            scratch.slots = filled(0, len + 8)?;
        }
        let slots = &mut scratch.slots[..];
        dispatch!(simd => for row in 0..block.n_rows {
            block.prefetch_row(row);
            // What overhangs a row is overwritten by the next.
            let slots = slots[row * block.n_cols..].as_chunks_mut::<8>().0;
            for ((x, [lowest, len, first]), slots) in block.row::<8>(row).iter().zip(&self.columns).zip(slots) {
                let (x, len) = (f64x8::load_array_ref(simd, x), f64x8::load_array_ref(simd, len));
                let place = x - f64x8::load_array_ref(simd, lowest);
                let inside = x.floor().simd_eq(x) & place.simd_ge(0.0) & place.simd_lt(len);
                let slot = inside.select(place, len) + f64x8::load_array_ref(simd, first);
                let (low, high) = (slot + TO_BITS).to_bits().split();
                low.narrow(high).store_array(slots);
            }
        });
        let offsets = &scratch.offsets[..=block.n_rows];
        Ok(Entries { offsets, columns: &scratch.slots[..len], values: &[] })
    }
}

/// `counts[c, slot]` is the weight of the rows of class `c` that have a cell in the slot.
pub fn count_slots(
    context: &Context,
    table: &Table,
    slots: &Slots,
    labels: Labels,
    counts: &mut [f64],
) -> Result<()> {
    let (n_rows, n_cols) = table.shape();
    labels.require_rows(n_rows)?;
    slots.require_columns(n_cols)?;
    let totals = sum_over_rows(context, n_rows, n_rows * n_cols, counts.len(), |rows, counts| {
        let mut scratch = SlotScratch::default();
        table.for_each_block(context, rows, &mut |first, block| {
            let entries = slots.of(block, &mut scratch)?;
            for (row, picked) in (first..).zip(entries.columns.chunks_exact(n_cols)) {
                let (class, weight) = labels.get(row);
                let counts = &mut counts[class * slots.n_slots..][..slots.n_slots];
                let (fours, rest) = picked.as_chunks::<4>();
                for four in fours {
                    four.iter().for_each(|&slot| counts[slot as usize] += weight);
                }
                rest.iter().for_each(|&slot| counts[slot as usize] += weight);
            }
            Ok(())
        })
    })?;
    counts.copy_from_slice(&totals);
    Ok(())
}

/// Each column's lowest and highest value, NaN aside. The lowest is −∞ if one is not whole.
pub fn whole_number_ranges(context: &Context, table: &Table, out: &mut [[f64; 2]]) -> Result<()> {
    let (n_rows, n_cols) = table.shape();
    let gather = |rows| {
        let mut ranges = filled([[f64::INFINITY; 4], [f64::NEG_INFINITY; 4]], n_cols.div_ceil(4))?;
        table.for_each_block(context, rows, &mut |_, block| {
            let ranges = &mut ranges[..];
            dispatch!(simd => for row in 0..block.n_rows {
                block.prefetch_row(row);
                for (x, [lowest, highest]) in block.row::<4>(row).iter().zip(&mut *ranges) {
                    let x = f64x4::load_array_ref(simd, x);
                    let least = x.floor().simd_lt(x).select(f64x4::splat(simd, f64::NEG_INFINITY), x);
                    f64x4::load_array_ref(simd, lowest).min_precise(least).store_array(lowest);
                    f64x4::load_array_ref(simd, highest).max_precise(x).store_array(highest);
                }
            });
            Ok(())
        })?;
        Ok(ranges)
    };
    let merge = |out: &mut &mut [[f64; 2]], ranges: Vec<[[f64; 4]; 2]>| {
        for (j, [lowest, highest]) in out.iter_mut().enumerate() {
            *lowest = lowest.min(ranges[j / 4][0][j % 4]);
            *highest = highest.max(ranges[j / 4][1][j % 4]);
        }
    };
    out.fill([f64::INFINITY, f64::NEG_INFINITY]);
    let cells = n_rows * n_cols;
    context.fold(shares(n_rows, cells, 4 * n_cols), cells / 2, gather, out, merge).map(drop)
}
