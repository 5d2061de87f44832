//! Categorical columns that hold whole numbers from a short range, or codes of anything else.
//!
//! Each column has one slot for each number in its range, and a last slot for all other values.

use fearless_simd::f64x4;
use fearless_simd::prelude::*;

use super::fit::{Labels, shares, sum_over_rows};
use crate::data::Table;
use crate::data::sparse_table::Entries;
use crate::data::table::Block;
use crate::memory::{collect, filled};
use crate::{Context, Result, dispatch, ensure};

/// Adding this to a small whole number leaves the number in the low bits.
const TO_BITS: f64 = (3u64 << 51) as f64;

pub struct Slots {
    /// For four columns at a time: what turns a number into its slot, the first slot and the last.
    columns: Vec<[[f64; 4]; 3]>,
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
        let mut columns = filled([[0.0; 4]; 3], ranges.len().div_ceil(4))?;
        let mut n_slots = 0;
        for (column, &[lowest, len]) in ranges.iter().enumerate() {
            ensure!(
                (0..i64::from(i32::MAX) - n_slots).contains(&len),
                "X has more than {} categories",
                i32::MAX
            );
            let fields = [n_slots as f64 - lowest as f64, n_slots as f64, (n_slots + len) as f64];
            for (field, value) in columns[column / 4].iter_mut().zip(fields) {
                field[column % 4] = value + TO_BITS;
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
            scratch.offsets = collect((0..=block.n_rows).map(|row| row * block.n_cols))?;
            scratch.slots = filled(0, len + 4)?;
        }
        dispatch!(simd => {
            let (len, n_cols) = (block.n_rows * block.n_cols, block.n_cols);
            let (cells, slots) = (&block.values[..len + 3], &mut scratch.slots[..len + 3]);
            let mut lookahead = block.lookahead(block.n_rows * self.columns.len());
            // From right to left: a last strip that is short spills into the following row.
            for (strip, [shift, first, last]) in self.columns.iter().enumerate().rev() {
                let shift = f64x4::load_array_ref(simd, shift);
                let first = f64x4::load_array_ref(simd, first);
                let last = f64x4::load_array_ref(simd, last);
                let mut at = 4 * strip;
                while at < len {
                    lookahead.step();
                    let x = f64x4::from_slice(simd, &cells[at..at + 4]);
                    // The sum rounds to a whole number, so only a whole `x` comes back from it.
                    let slot = x + shift;
                    let inside = (slot - shift).simd_eq(x) & slot.simd_ge(first) & slot.simd_lt(last);
                    let (low, high) = inside.select(slot, last).to_bits().split();
                    low.narrow(high).store_slice(&mut slots[at..at + 4]);
                    at += n_cols;
                }
            }
        });
        let offsets = &scratch.offsets[..=block.n_rows];
        Ok(Entries { offsets, columns: &scratch.slots[..len], values: &[], upcoming: [&[]; 2] })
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
    sum_over_rows(context, n_rows, n_rows * n_cols, counts, |rows, counts| {
        let mut scratch = SlotScratch::default();
        table.for_each_block(context, rows, &mut |first, block| {
            let entries = slots.of(block, &mut scratch)?;
            let labels = labels.of(first..first + block.n_rows);
            for ((class, weight), picked) in labels.zip(entries.columns.chunks_exact(n_cols)) {
                let counts = &mut counts[class * slots.n_slots..][..slots.n_slots];
                let (fours, rest) = picked.as_chunks::<4>();
                for four in fours {
                    four.iter().for_each(|&slot| counts[slot as usize] += weight);
                }
                rest.iter().for_each(|&slot| counts[slot as usize] += weight);
            }
            Ok(())
        })
    })
}

/// The largest share that the cells without a category have among those of a column, NaN aside.
/// `columns` is negative for the slots that stand for no category.
pub fn largest_unseen_share(
    context: &Context,
    table: &Table,
    slots: &Slots,
    columns: &[i64],
) -> Result<f64> {
    slots.require_columns(table.n_cols)?;
    ensure!(columns.len() == slots.n_slots, "expected one column of weights per slot");
    let (mut tallies, mut scratch) = (filled([0usize; 2], table.n_cols)?, SlotScratch::default());
    table.for_each_block(context, 0..table.n_rows, &mut |_, block| {
        let rows = slots.of(block, &mut scratch)?.columns.chunks(table.n_cols);
        for (picked, cells) in rows.zip(block.values.chunks(table.n_cols)) {
            for (([unseen, present], &slot), x) in tallies.iter_mut().zip(picked).zip(cells) {
                *unseen += usize::from(columns[slot as usize] < 0 && !x.is_nan());
                *present += usize::from(!x.is_nan());
            }
        }
        Ok(())
    })?;
    let shares = tallies.iter().map(|&[unseen, present]| unseen as f64 / present.max(1) as f64);
    Ok(shares.fold(0.0, f64::max))
}

/// Each column's lowest and highest value, NaN aside. The lowest is −∞ if one is not whole.
pub fn whole_number_ranges(context: &Context, table: &Table, out: &mut [[f64; 2]]) -> Result<()> {
    let (n_rows, n_cols) = table.shape();
    let gather = |rows| {
        let mut ranges = filled([[f64::INFINITY; 4], [f64::NEG_INFINITY; 4]], n_cols.div_ceil(4))?;
        table.for_each_block(context, rows, &mut |_, block| {
            let ranges = &mut ranges[..];
            dispatch!(simd => {
                let mut lookahead = block.lookahead(block.n_rows * ranges.len());
                let not_whole = f64x4::splat(simd, f64::NEG_INFINITY);
                for (strip, [lowest, highest]) in ranges.iter_mut().enumerate() {
                    let mut low = f64x4::load_array_ref(simd, lowest);
                    let mut high = f64x4::load_array_ref(simd, highest);
                    for row in 0..block.n_rows {
                        lookahead.step();
                        let x = f64x4::from_slice(simd, &block.values[row * n_cols + 4 * strip..][..4]);
                        let least = x.floor().simd_lt(x).select(not_whole, x);
                        low = least.simd_lt(low).select(least, low);
                        high = x.simd_gt(high).select(x, high);
                    }
                    low.store_array(lowest);
                    high.store_array(highest);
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
