//! A row of states times the transition matrix, as sums of products or as maxima of sums (`MAX`).

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{f64x4, f64x8};

use super::quad::{NEVER, Quad, Quads, load, octets, quads_for, swap_halves, swap_neighbours};
use crate::numeric::simd::has_wide_registers;
use crate::{Result, dispatch};

/// Calls `$function::<N, R>` for a model's size and a count of streams, 1 or 4. `N` is 2 or 4 if
/// that many states fit one quad, and otherwise 0.
macro_rules! by_shape {
    ($states:expr, $streams:expr, $function:ident($($argument:expr),*)) => {
        match ($states, $streams) {
            (..=2, 1) => $function::<2, 1>($($argument),*),
            (..=2, _) => $function::<2, 4>($($argument),*),
            (3..=4, 1) => $function::<4, 1>($($argument),*),
            (3..=4, _) => $function::<4, 4>($($argument),*),
            (_, 1) => $function::<0, 1>($($argument),*),
            _ => $function::<0, 4>($($argument),*),
        }
    };
}
pub(super) use by_shape;

/// A square matrix, laid out for products.
///
/// Up to four states, lane `j` of quad `k` is entry `(j ^ k, j)`, so that a product needs only swaps
/// of lanes. Larger matrices are panels of eight columns.
pub struct Packed {
    cells: Quads,
    /// For each panel, the rows outside which it is all zero.
    pub spans: Vec<Range<usize>>,
}

impl Packed {
    /// `zero` is 0, or −∞ for a matrix of logarithms.
    pub fn new(states: usize, zero: f64, entry: impl Fn(usize, usize) -> f64) -> Result<Self> {
        let entry = |i, j| if i < states && j < states { entry(i, j) } else { zero };
        if states <= 4 {
            let cells = Quads::from_fn(4, 4, zero, |k, j| entry(j ^ k, j))?;
            return Ok(Self { cells, spans: Vec::new() });
        }
        let width = 4 * quads_for(states);
        let cells = Quads::from_fn(width * width / 8, 8, zero, |row, lane| {
            entry(row % width, row / width * 8 + lane)
        })?;
        let used = |row: &[f64; 8]| row.iter().any(|&value| value != zero);
        let spans = octets(&cells).chunks_exact(width).map(|panel| {
            panel.iter().position(used).unwrap_or(0)
                ..panel.iter().rposition(used).map_or(0, |last| last + 1)
        });
        Ok(Self { spans: spans.collect(), cells })
    }

    #[inline(always)]
    pub fn in_registers<S: Simd>(&self, simd: S) -> Small<S> {
        let cells = &self.cells[..4];
        Small([0, 1, 2, 3].map(
            #[inline(always)]
            |k| load(simd, &cells[k]),
        ))
    }

    /// Multiplies each of `R` consecutive rows, and hands `finish` the row's number, the panel's
    /// number and those eight entries of the product.
    #[inline(always)]
    pub fn multiply<S: Simd, const MAX: bool, const R: usize>(
        &self,
        simd: S,
        rows: &[Quad],
        mut finish: impl FnMut(usize, usize, f64x8<S>),
    ) {
        let (panels, mut panel) = (self.spans.len(), 0);
        while R > 1 && has_wide_registers(simd) && panel + 2 <= panels {
            self.multiply_panels::<S, MAX, R, 2>(simd, rows, panel, &mut finish);
            panel += 2;
        }
        for panel in panel..panels {
            if R == 1 {
                finish(0, panel, self.multiply_one::<S, MAX>(simd, rows, panel));
            } else {
                self.multiply_panels::<S, MAX, R, 1>(simd, rows, panel, &mut finish);
            }
        }
    }

    #[inline(always)]
    fn multiply_panels<S: Simd, const MAX: bool, const R: usize, const P: usize>(
        &self,
        simd: S,
        rows: &[Quad],
        first: usize,
        finish: &mut impl FnMut(usize, usize, f64x8<S>),
    ) {
        let width = 8 * self.spans.len();
        let (left, right) = (&self.spans[first], &self.spans[first + P - 1]);
        let from = left.start.min(right.start);
        let count = left.end.max(right.end) - from;
        let mut sources: [&[f64]; R] = [&[]; R];
        for r in 0..R {
            sources[r] = &rows.as_flattened()[r * width + from..][..count];
        }
        let mut panels: [&[[f64; 8]]; P] = [&[]; P];
        for p in 0..P {
            panels[p] = &octets(&self.cells)[(first + p) * width + from..][..count];
        }
        let mut totals = [[f64x8::splat(simd, if MAX { NEVER } else { 0.0 }); P]; R];
        for i in 0..count {
            for p in 0..P {
                let entries = f64x8::load_array_ref(simd, &panels[p][i]);
                for r in 0..R {
                    let source = f64x8::splat(simd, sources[r][i]);
                    totals[r][p] = extend::<S, _, MAX>(totals[r][p], source, entries);
                }
            }
        }
        for r in 0..R {
            for p in 0..P {
                finish(r, first + p, totals[r][p]);
            }
        }
    }

    /// A lone row hides the latency of its additions behind four partial totals.
    #[inline(always)]
    fn multiply_one<S: Simd, const MAX: bool>(
        &self,
        simd: S,
        row: &[Quad],
        panel: usize,
    ) -> f64x8<S> {
        let span = self.spans[panel].start / 4..self.spans[panel].end.div_ceil(4);
        let entries = &octets(&self.cells)[panel * 8 * self.spans.len()..];
        let mut totals = [f64x8::splat(simd, if MAX { NEVER } else { 0.0 }); 4];
        for (sources, entries) in row[span.clone()].iter().zip(&entries.as_chunks::<4>().0[span]) {
            for k in 0..4 {
                let entries = f64x8::load_array_ref(simd, &entries[k]);
                totals[k] = extend::<S, _, MAX>(totals[k], f64x8::splat(simd, sources[k]), entries);
            }
        }
        let [a, b, c, d] = totals;
        if MAX { a.max(b).max(c.max(d)) } else { (a + b) + (c + d) }
    }

    /// Adds `Σₜ sources[t](i) · targets[t](j)` to `totals[i][j]`, at least wherever this matrix is
    /// not zero. `totals` is square, padding included.
    pub fn add_outer_products(&self, sources: &[Quad], targets: &[Quad], totals: &mut [Quad]) {
        if self.spans.is_empty() {
            dispatch!(simd => add_small_outer_products(simd, sources, targets, totals));
        } else {
            dispatch!(simd => self.add_large_outer_products(simd, sources, targets, totals));
        }
    }

    #[inline(always)]
    fn add_large_outer_products<S: Simd>(
        &self,
        simd: S,
        sources: &[Quad],
        targets: &[Quad],
        totals: &mut [Quad],
    ) {
        let panels = self.spans.len();
        let totals = super::quad::octets_mut(totals);
        for (panel, span) in self.spans.iter().enumerate() {
            for quad in span.start / 4..span.end.div_ceil(4) {
                let mut sums = [f64x8::splat(simd, 0.0); 4];
                let rows =
                    sources.chunks_exact(2 * panels).zip(octets(targets).chunks_exact(panels));
                for (source, target) in rows {
                    let target = f64x8::load_array_ref(simd, &target[panel]);
                    for k in 0..4 {
                        sums[k] = target.mul_add_precise(source[quad][k], sums[k]);
                    }
                }
                for k in 0..4 {
                    let total = &mut totals[(4 * quad + k) * panels + panel];
                    (f64x8::load_array_ref(simd, total) + sums[k]).store_array(total);
                }
            }
        }
    }
}

#[inline(always)]
fn add_small_outer_products<S: Simd>(
    simd: S,
    sources: &[Quad],
    targets: &[Quad],
    totals: &mut [Quad],
) {
    let mut sums = [[f64x4::splat(simd, 0.0); 4]; 2];
    let ((sources, last_source), (targets, last_target)) =
        (sources.as_chunks::<2>(), targets.as_chunks::<2>());
    for (source, target) in last_source.iter().zip(last_target) {
        for i in 0..4 {
            sums[0][i] = load(simd, target) * source[i];
        }
    }
    for (sources, targets) in sources.iter().zip(targets) {
        for t in 0..2 {
            for i in 0..4 {
                sums[t][i] = load(simd, &targets[t]).mul_add_precise(sources[t][i], sums[t][i]);
            }
        }
    }
    for i in 0..4 {
        super::quad::add_to(&mut totals[i], sums[0][i] + sums[1][i]);
    }
}

#[inline(always)]
fn extend<S: Simd, V: SimdFloat<S, Element = f64>, const MAX: bool>(
    total: V,
    source: V,
    entry: V,
) -> V {
    if MAX { total.max(source + entry) } else { source.mul_add_precise(entry, total) }
}

/// A matrix of up to four states.
#[derive(Clone, Copy)]
pub struct Small<S: Simd>([f64x4<S>; 4]);

impl<S: Simd> Small<S> {
    /// The product with a row in which only the first `N` states, 2 or 4, exist.
    #[inline(always)]
    pub fn multiply<const MAX: bool, const N: usize>(self, row: f64x4<S>) -> f64x4<S> {
        let near = self.pair::<MAX>(row, 0);
        if N == 2 {
            return near;
        }
        let far = self.pair::<MAX>(swap_halves(row), 2);
        if MAX { near.max(far) } else { near + far }
    }

    #[inline(always)]
    fn pair<const MAX: bool>(self, row: f64x4<S>, k: usize) -> f64x4<S> {
        let straight = if MAX { row + self.0[k] } else { row * self.0[k] };
        extend::<S, _, MAX>(straight, swap_neighbours(row), self.0[k + 1])
    }
}
