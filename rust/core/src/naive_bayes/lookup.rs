//! Scores of rows that pick a few entries each from a large table of weights: the words of a
//! document, or one category per column. Here the lanes hold classes.

use fearless_simd::prelude::*;
use fearless_simd::{f64x2, f64x4};

use crate::data::sparse_table::Entries;
use crate::memory::{Buffer, collect};
use crate::prediction::answer::{LANES, Lanes};
use crate::simd::lookahead::in_portions;
use crate::simd::prefetch;
use crate::{Context, Result, dispatch};

/// The most classes whose sums stay in registers.
const PANEL_CLASSES: usize = 32;

pub(super) struct Lookup<'a> {
    /// Classes × columns.
    weights: &'a [f64],
    n_classes: usize,
    /// The column of `weights` that each entry stands for, if not its own. One that is out of
    /// range has weight 0.
    columns: Option<&'a [i64]>,
    /// Every entry's weights, unless the input is too small to repay packing them all.
    packed: Option<Packed>,
}

/// Weights as `[panel of classes][entry][class in the panel]`.
struct Packed {
    values: Buffer<f64>,
    width: usize,
    n_entries: usize,
}

impl<'a> Lookup<'a> {
    /// `n_picks` is the number of entries that all rows together will pick.
    pub fn new(
        context: &Context,
        weights: &'a [f64],
        n_classes: usize,
        columns: Option<&'a [i64]>,
        n_picks: usize,
    ) -> Result<Self> {
        let mut lookup = Self { weights, n_classes, columns, packed: None };
        let n_entries = columns.map_or(weights.len() / n_classes, <[i64]>::len);
        if n_picks > n_entries {
            lookup.packed = Some(lookup.pack(context, n_entries, |entry| entry)?);
        }
        Ok(lookup)
    }

    fn pack(
        &self,
        context: &Context,
        n_entries: usize,
        entry_at: impl Fn(usize) -> usize + Sync,
    ) -> Result<Packed> {
        const CHUNK: usize = 1 << 10;
        let n_panels = self.n_classes.div_ceil(PANEL_CLASSES);
        let per_panel = self.n_classes.div_ceil(n_panels);
        let width = if per_panel <= 2 { 2 } else { per_panel.next_multiple_of(4) };
        let mut values = Buffer::zeros_2d(n_panels * width, n_entries)?;
        let n_cols = self.weights.len() / self.n_classes;
        let panels =
            values.chunks_mut(width * n_entries).zip(self.weights.chunks(width * n_cols.max(1)));
        for (panel, weights) in panels {
            let nanos = 2 * panel.len();
            context.for_each(
                panel.chunks_mut(CHUNK * width).enumerate(),
                nanos,
                |(chunk, out)| {
                    for (class, weights) in weights.chunks(n_cols).enumerate() {
                        for (index, out) in (chunk * CHUNK..).zip(out.chunks_exact_mut(width)) {
                            let entry = entry_at(index);
                            let column =
                                self.columns.map_or(entry, |columns| columns[entry] as usize);
                            out[class] = weights.get(column).copied().unwrap_or(0.0);
                        }
                    }
                    Ok(())
                },
            )?;
        }
        Ok(Packed { values, width, n_entries })
    }

    /// Adds `Σ value × weights[class, entry]` over each row's entries.
    pub fn add_to(&self, context: &Context, scores: &mut [Lanes], entries: Entries) -> Result<()> {
        let n_picks = entries.columns.len();
        if let Some(packed) = &self.packed {
            packed.add_to(scores, self.n_classes, entries);
        } else if n_picks > 0 {
            let picked = self.pack(context, n_picks, |at| entries.columns[at] as usize)?;
            let in_order = collect(0..n_picks as u32)?;
            picked.add_to(scores, self.n_classes, Entries { columns: &in_order, ..entries });
        }
        Ok(())
    }
}

impl Packed {
    fn add_to(&self, scores: &mut [Lanes], n_classes: usize, entries: Entries) {
        let panels = self.values.chunks(self.width * self.n_entries);
        for (first, panel) in (0..n_classes).step_by(self.width).zip(panels) {
            let n_used = self.width.min(n_classes - first);
            let target = PanelScores { scores: &mut scores[first..], n_classes, n_used };
            macro_rules! add_vectors {
                ($vector:ident, $count:literal, $width:literal) => {
                    dispatch!(simd => {
                        let zero = $vector::splat(simd, 0.0);
                        add_panel::<_, _, $count, $width>(zero, panel, entries, target)
                    })
                };
            }
            match self.width {
                2 => add_vectors!(f64x2, 1, 2),
                4 => add_vectors!(f64x4, 1, 4),
                8 => add_vectors!(f64x4, 2, 8),
                12 => add_vectors!(f64x4, 3, 12),
                16 => add_vectors!(f64x4, 4, 16),
                20 => add_vectors!(f64x4, 5, 20),
                24 => add_vectors!(f64x4, 6, 24),
                28 => add_vectors!(f64x4, 7, 28),
                _ => add_vectors!(f64x4, 8, 32),
            }
        }
    }
}

/// The scores from a panel's first class on.
struct PanelScores<'a> {
    scores: &'a mut [Lanes],
    n_classes: usize,
    /// The panel's classes that are not padding.
    n_used: usize,
}

/// `WIDTH` classes make `N` vectors like `zero`.
#[inline(always)]
fn add_panel<S: Simd, V: SimdFloat<S, Element = f64>, const N: usize, const WIDTH: usize>(
    zero: V,
    panel: &[f64],
    entries: Entries,
    PanelScores { scores, n_classes, n_used }: PanelScores,
) {
    let panel = panel.as_chunks::<WIDTH>().0;
    let mut look_ahead = in_portions(entries.upcoming, entries.offsets.len() - 1);
    for (row, ends) in entries.offsets.windows(2).enumerate() {
        look_ahead();
        let columns = &entries.columns[ends[0]..ends[1]];
        let mut sums = [zero; N];
        if entries.values.is_empty() && N > 2 {
            for &column in columns {
                add_entry(&mut sums, &panel[column as usize], 1.0);
            }
        } else if entries.values.is_empty() {
            // Two sums, so that no addition waits for the one before.
            let mut odd_sums = [zero; N];
            let (pairs, last) = columns.as_chunks::<2>();
            for &[even, odd] in pairs {
                add_entry(&mut sums, &panel[even as usize], 1.0);
                add_entry(&mut odd_sums, &panel[odd as usize], 1.0);
            }
            if let &[column] = last {
                add_entry(&mut sums, &panel[column as usize], 1.0);
            }
            for i in 0..N {
                sums[i] += odd_sums[i];
            }
        } else {
            let values = &entries.values[ends[0]..ends[1]];
            for (at, (&column, &value)) in (ends[0]..).zip(columns.iter().zip(values)) {
                // Wide entries of a large vocabulary do not fit the cache.
                if N > 2
                    && let Some(&later) = entries.columns.get(at + 16)
                {
                    panel[later as usize].iter().step_by(8).for_each(prefetch);
                }
                add_entry(&mut sums, &panel[column as usize], value);
            }
        }
        let mut by_class = [0.0; WIDTH];
        for i in 0..N {
            sums[i].store_slice(&mut by_class[i * (WIDTH / N)..][..WIDTH / N]);
        }
        for (score, sum) in scores[row / LANES * n_classes..][..n_used].iter_mut().zip(&by_class) {
            score[row % LANES] += sum;
        }
    }
}

#[inline(always)]
fn add_entry<S: Simd, V: SimdFloat<S, Element = f64>, const N: usize, const WIDTH: usize>(
    sums: &mut [V; N],
    weights: &[f64; WIDTH],
    value: f64,
) {
    for i in 0..N {
        sums[i] += V::from_slice(sums[i].token(), &weights[i * (WIDTH / N)..][..WIDTH / N]) * value;
    }
}
