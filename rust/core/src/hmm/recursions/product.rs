//! A vector of states times the transition matrix, as sums of products or as maxima of sums (`MAX`).

use std::ops::Range;

use fearless_simd::f64x8;
use fearless_simd::prelude::*;

use super::lanes::{LANES, Lanes, NEVER, Store, in_blocks, load, splat};
use crate::Result;
use crate::simd::has_wide_registers;

/// Calls `$function::<N>`, where `N` is the number of states if they fit in registers, or else 0.
macro_rules! by_states {
    ($states:expr, $function:ident($($argument:expr),*)) => {
        match $states {
            2 => $function::<2>($($argument),*),
            3 => $function::<3>($($argument),*),
            4 => $function::<4>($($argument),*),
            5 => $function::<5>($($argument),*),
            6 => $function::<6>($($argument),*),
            _ => $function::<0>($($argument),*),
        }
    };
}
pub(super) use by_states;

/// Runs `work` on `vectors`: on a copy that can stay in registers, if `N` gives their number.
#[inline(always)]
pub fn in_registers<const N: usize, T>(
    vectors: &mut [Lanes],
    work: impl FnOnce(&mut [Lanes]) -> T,
) -> T {
    let mut copy = [[0.0; LANES]; N];
    copy.copy_from_slice(&vectors[..N]);
    let outcome = work(if N > 0 { &mut copy } else { &mut *vectors });
    vectors[..N].copy_from_slice(&copy);
    outcome
}

/// A square matrix, in panels of eight columns.
///
/// Given a tiny `floor` that most entries equal, the panels hold only what exceeds it. A product starts
/// from the floor times the whole vector.
pub struct Packed {
    panels: Store,
    /// For each panel, the rows outside which it is all zero.
    spans: Vec<Range<usize>>,
    floor: Option<f64>,
}

impl Packed {
    /// `zero` is 0, or −∞ for a matrix of logarithms. No entry is below `floor`.
    pub fn new(
        states: usize,
        zero: f64,
        floor: Option<f64>,
        entry: impl Fn(usize, usize) -> f64,
    ) -> Result<Self> {
        let floor = floor.filter(|_| states > LANES);
        let entry = |i, j| match (entry(i, j), floor) {
            (value, Some(floor)) if value == floor => zero,
            (value, Some(floor)) if zero == 0.0 => value - floor,
            (value, _) => value,
        };
        let (mut panels, mut spans) = (Store::default(), Vec::new());
        let rows = panels.first(states.div_ceil(LANES) * states)?;
        for (first, panel) in (0..).step_by(LANES).zip(rows.chunks_exact_mut(states)) {
            for (i, row) in panel.iter_mut().enumerate() {
                for (j, value) in (first..).zip(row) {
                    *value = if j < states { entry(i, j) } else { zero };
                }
            }
            let used = |row: &Lanes| row.iter().any(|&value| value != zero);
            let end = panel.iter().rposition(used).map_or(0, |last| last + 1);
            spans.push(panel.iter().position(used).unwrap_or(0)..end);
        }
        Ok(Self { panels, spans, floor })
    }

    /// The rows outside which column `j` and the rest of its panel are zero.
    #[inline(always)]
    pub fn span(&self, j: usize) -> Range<usize> {
        let states = self.panels.len() / self.spans.len();
        if self.floor.is_some() { 0..states } else { self.spans[j / LANES].clone() }
    }

    /// `alone` says that only the first lane matters.
    #[inline(always)]
    pub fn product<const N: usize>(&self, alone: bool) -> Product<'_, N> {
        let mut small = [[0.0; N]; N];
        for i in 0..N {
            small[i].copy_from_slice(&self.panels[i][..N]);
        }
        Product { small, packed: self, alone }
    }
}

pub struct Product<'a, const N: usize> {
    pub small: [[f64; N]; N],
    packed: &'a Packed,
    alone: bool,
}

impl<const N: usize> Product<'_, N> {
    /// Hands `finish` each state's number and its entry of the product.
    #[inline(always)]
    pub fn multiply<S: Simd, const MAX: bool>(
        &self,
        simd: S,
        vector: &[Lanes],
        mut finish: impl FnMut(usize, f64x8<S>),
    ) {
        if N > 0 {
            for j in 0..N {
                let (source, entry) = (load(simd, &vector[0]), self.small[0][j]);
                let mut total = if MAX { source + entry } else { source * entry };
                for i in 1..N {
                    let entry = splat(simd, self.small[i][j]);
                    total = extend::<S, MAX>(total, load(simd, &vector[i]), entry);
                }
                finish(j, total);
            }
            return;
        }
        let (states, empty) = (vector.len(), splat(simd, if MAX { NEVER } else { 0.0 }));
        let mut base = empty;
        if let Some(floor) = self.packed.floor {
            for source in vector {
                base = if MAX { base.max(load(simd, source)) } else { base + load(simd, source) };
            }
            base = if MAX { base + floor } else { base * floor };
        }
        for (panel, span) in self.packed.spans.iter().enumerate() {
            let rows = &self.packed.panels[panel * states..][span.clone()];
            let (sources, first) = (&vector[span.clone()][..rows.len()], panel * LANES);
            let width = LANES.min(states - first);
            if self.alone {
                // The lanes take the panel's columns, and four partial totals hide the latency.
                let mut totals = [splat(simd, base[0]), empty, empty, empty];
                in_blocks!(i, K in 0..rows.len(), [4, 1] {
                    let (sources, rows) = (&sources[i..i + K], &rows[i..i + K]);
                    for k in 0..K {
                        let source = splat(simd, sources[k][0]);
                        totals[k] = extend::<S, MAX>(totals[k], source, load(simd, &rows[k]));
                    }
                });
                let [a, b, c, d] = totals;
                let all = if MAX { a.max(b).max(c.max(d)) } else { (a + b) + (c + d) }.to_array();
                for j in 0..width {
                    finish(first + j, splat(simd, all[j]));
                }
                continue;
            }
            let wide = has_wide_registers(simd);
            in_blocks!(j, K in 0..width, [8 if wide, 7 if wide, 4, 3, 2, 1] {
                let mut totals = [base; K];
                for (source, row) in sources.iter().zip(rows) {
                    let (source, entries) = (load(simd, source), &row[j..j + K]);
                    for k in 0..K {
                        totals[k] = extend::<S, MAX>(totals[k], source, splat(simd, entries[k]));
                    }
                }
                for k in 0..K {
                    finish(first + j + k, totals[k]);
                }
            });
        }
    }
}

#[inline(always)]
fn extend<S: Simd, const MAX: bool>(
    total: f64x8<S>,
    source: f64x8<S>,
    entry: f64x8<S>,
) -> f64x8<S> {
    if MAX { total.max(source + entry) } else { source.mul_add_precise(entry, total) }
}
