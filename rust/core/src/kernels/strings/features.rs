//! Strings as explicit feature vectors, and the dot products of those.

use fearless_simd::f64x8;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use crate::memory::{Buffer, collect, filled, with_capacity};
use crate::{Context, Result, dispatch};

/// In place of a number: a feature that the other set lacks, or one without a dense slot.
pub const ABSENT: u32 = u32::MAX;

/// One sparse vector per string.
#[derive(Debug)]
pub struct Features {
    /// How many features there are.
    pub width: usize,
    /// String `i` owns the entries `offsets[i]..offsets[i + 1]`.
    pub offsets: Vec<usize>,
    pub ids: Vec<u32>,
    pub values: Vec<f64>,
}

impl Features {
    pub fn with_capacity(n_strings: usize, entries: usize) -> Result<Self> {
        let mut offsets = with_capacity(n_strings + 1)?;
        offsets.push(0);
        Ok(Self {
            width: 0,
            offsets,
            ids: with_capacity(entries)?,
            values: with_capacity(entries)?,
        })
    }

    /// The entries of one string, less those that are [`ABSENT`].
    #[inline(always)]
    fn row(&self, index: usize) -> impl Iterator<Item = (usize, f64)> {
        let range = self.offsets[index]..self.offsets[index + 1];
        let entries = self.ids[range.clone()].iter().zip(&self.values[range]);
        entries.filter(|(id, _)| **id != ABSENT).map(|(&id, &value)| (id as usize, value))
    }

    pub fn squared_norms(&self) -> Result<Vec<f64>> {
        let squared_norm = |index| self.row(index).fold(0.0, |sum, (_, x)| sum + x * x);
        collect((0..self.offsets.len() - 1).map(squared_norm))
    }
}

/// The features that some strings have, numbered afresh. At two bits for each feature that they
/// lack, many small sets of columns take no more room than one large set.
#[derive(Debug)]
struct Subset {
    /// For each 32 features: a bit for those in the subset, and how many members precede them.
    words: Vec<(u32, u32)>,
    len: usize,
}

impl Subset {
    fn new(context: &Context, features: &Features, strings: &[usize]) -> Result<Self> {
        let (mut words, mut len) = (filled((0u32, 0), features.width.div_ceil(32))?, 0);
        for &string in strings {
            context.check()?;
            features.row(string).for_each(|(id, _)| words[id / 32].0 |= 1 << (id % 32));
        }
        for (bits, before) in &mut words {
            *before = len as u32;
            len += bits.count_ones() as usize;
        }
        Ok(Self { words, len })
    }

    /// Calls `visit` on those entries of a string that are in the subset, with their new numbers.
    #[inline(always)]
    fn for_each(&self, features: &Features, string: usize, mut visit: impl FnMut(usize, f64)) {
        for (id, value) in features.row(string) {
            let ((bits, before), bit) = (self.words[id / 32], 1 << (id % 32));
            if bits & bit != 0 {
                visit((before + (bits & (bit - 1)).count_ones()) as usize, value);
            }
        }
    }
}

const PANEL_VECTORS: usize = 4;
const PANEL: usize = 8 * PANEL_VECTORS;

/// A dense entry costs about an eighth of a posting, so a feature is stored densely once an eighth
/// of the columns have it.
const DENSE_ADVANTAGE: usize = 8;

/// The feature vectors of some columns, arranged by feature.
///
/// Common features are dense, in panels of [`PANEL`] columns whose sums stay in registers. Each
/// rare feature has a list of postings: the columns that have it, in order, with their values.
#[derive(Debug)]
pub struct FeatureIndex {
    subset: Subset,
    /// Per feature, its place within a panel.
    slots: Vec<u32>,
    n_slots: usize,
    /// By panel, then slot, then column.
    panels: Buffer<f64>,
    /// Feature `f` owns the postings `offsets[f]..offsets[f + 1]`.
    offsets: Vec<usize>,
    columns: Buffer<u32>,
    values: Buffer<f64>,
    /// The expected time of one dot product.
    pub nanos_per_pair: f64,
}

impl FeatureIndex {
    pub fn new(context: &Context, features: &Features, strings: &[usize]) -> Result<Self> {
        let n_columns = strings.len();
        let subset = Subset::new(context, features, strings)?;
        let mut offsets = filled(0, subset.len + 1)?;
        for &string in strings {
            context.check()?;
            dispatch!(_ => subset.for_each(features, string, |id, _| offsets[id] += 1));
        }
        let mut slots = filled(ABSENT, subset.len)?;
        let (mut n_slots, mut n_postings, mut work) = (0, 0, 0.0);
        for (slot, offset) in slots.iter_mut().zip(&mut offsets) {
            let count = *offset;
            work += count as f64 * count.min(n_columns / DENSE_ADVANTAGE) as f64;
            if count * DENSE_ADVANTAGE > n_columns.max(PANEL) {
                *slot = n_slots as u32;
                n_slots += 1;
            } else {
                n_postings += count;
            }
            *offset = n_postings;
        }
        offsets[subset.len] = n_postings;

        let mut panels = Buffer::zeros_2d(n_columns.next_multiple_of(PANEL), n_slots)?;
        let (mut columns, mut values) = (Buffer::zeros(n_postings)?, Buffer::zeros(n_postings)?);
        // Filling each list from its end leaves `offsets` at the starts.
        for (column, &string) in strings.iter().enumerate().rev() {
            context.check()?;
            let first = column / PANEL * n_slots * PANEL + column % PANEL;
            dispatch!(_ => subset.for_each(features, string, #[inline(always)] |id, value| {
                if slots[id] == ABSENT {
                    offsets[id] -= 1;
                    (columns[offsets[id]], values[offsets[id]]) = (column as u32, value);
                } else {
                    panels[first + slots[id] as usize * PANEL] = value;
                }
            }));
        }
        let nanos_per_pair = 0.7 * work / (n_columns.max(1) as f64).powi(2);
        Ok(Self { subset, slots, n_slots, panels, offsets, columns, values, nanos_per_pair })
    }

    /// How many rows should share one pass over the panels.
    pub fn rows_per_pass(&self) -> usize {
        (self.n_slots / 2).clamp(4, 64)
    }

    /// Fills `out[i]` with the products of string `rows[i]` and the first `out[i].len()` columns.
    pub fn products(
        &self,
        context: &Context,
        features: &Features,
        rows: &[usize],
        out: &mut [&mut [f64]],
    ) -> Result<()> {
        // Each row's entries: by slot if dense, and otherwise by feature.
        let (mut common, mut rare) = (Vec::new(), Vec::new());
        for &row in rows {
            let most = features.offsets[row + 1] - features.offsets[row];
            let (mut slotted, mut listed) =
                (with_capacity(most.min(self.n_slots))?, with_capacity(most)?);
            dispatch!(_ => self.subset.for_each(features, row, #[inline(always)] |id, value| {
                match self.slots[id] {
                    ABSENT => listed.push((id, value)),
                    slot => slotted.push((slot, value)),
                }
            }));
            common.push(slotted);
            rare.push(listed);
        }
        dispatch!(simd => self.set_dense_products(simd, context, &common, out))?;
        for (entries, out) in rare.iter().zip(out) {
            context.check()?;
            self.add_postings(entries, out);
        }
        Ok(())
    }

    #[simd]
    fn set_dense_products<S: Simd>(
        &self,
        simd: S,
        context: &Context,
        rows: &[Vec<(u32, f64)>],
        out: &mut [&mut [f64]],
    ) -> Result<()> {
        if self.n_slots == 0 {
            out.iter_mut().for_each(|out| out.fill(0.0));
            return Ok(());
        }
        let panels = self.panels.as_chunks::<PANEL>().0.chunks_exact(self.n_slots);
        for (index, panel) in panels.enumerate() {
            if index % (1 + 8192 / self.n_slots) == 0 {
                context.check()?;
            }
            for (row, out) in rows.iter().zip(&mut *out) {
                let Some(out) = out.get_mut(index * PANEL..) else { continue };
                let mut sums = [f64x8::splat(simd, 0.0); PANEL_VECTORS];
                for &(slot, value) in row {
                    let columns = panel[slot as usize].as_chunks::<8>().0;
                    for v in 0..PANEL_VECTORS {
                        let columns = f64x8::load_array_ref(simd, &columns[v]);
                        sums[v] = columns.mul_add_precise(value, sums[v]);
                    }
                }
                let mut products = [0.0; PANEL];
                for v in 0..PANEL_VECTORS {
                    sums[v].store_slice(&mut products[8 * v..][..8]);
                }
                match out.first_chunk_mut() {
                    Some(whole) => *whole = products,
                    None => out.copy_from_slice(&products[..out.len()]),
                }
            }
        }
        Ok(())
    }

    fn add_postings(&self, entries: &[(usize, f64)], out: &mut [f64]) {
        let (columns, values) = (&*self.columns, &*self.values);
        for &(id, weight) in entries {
            let list = self.offsets[id]..self.offsets[id + 1];
            for (&column, value) in columns[list.clone()].iter().zip(&values[list]) {
                let Some(product) = out.get_mut(column as usize) else { break };
                *product += weight * value;
            }
        }
    }
}
