//! The signs of a Gaussian model's outputs, from products of 16-bit integers.
//!
//! A point `x` is rounded to `x̃`, which misses it by `mₓ = |x − x̃|`. The exponent of a kernel
//! value, `x · s − |x|² / 2 − |s|² / 2`, is then off by at most `δ = mₓ |s| + |x| mₛ + mₓ mₛ`, and
//! the value by a share `2^δ − 1` of itself. Terms of one sign are summed together, so that the
//! same share of each sum bounds its error. A sign is given only where the bound proves it.
//!
//! The queries lie along the lanes, so a coefficient of 0 costs nothing, and with many classes most
//! are 0.

use std::f32::consts::LN_2;
use std::ops::Range;

use bytemuck::Zeroable;
use fearless_simd::prelude::*;
use fearless_simd::{f32x16, i32x16};
use ndarray::ArrayView2;

use crate::kernels::function::{COARSE_ERROR, COARSE_SERIES, exp2_each};
use crate::kernels::groups::Group;
use crate::kernels::points::{Points, points_of};
use crate::memory::{filled, push, zeros};
use crate::runtime::blocks;
use crate::simd::tile::{I16Pair, Panels, TILE_ROWS, for_each_tile};
use crate::{Context, Result, dispatch};

/// Queries at a time.
pub const BLOCK: usize = 64;
const PANELS: usize = BLOCK / 16;

/// The most points whose kernel values are held at once, which is within the L1 cache.
const RUN: usize = 60;

/// Columns that share a unit. Fewer leave more bits for each, since their products share an `i32`.
const CHUNK: usize = 64;

/// Just within an `i16`, and within the square root of an `i32`.
const LARGEST_ENTRY: f32 = 32_700.0;
const LARGEST_LENGTH: f32 = 46_300.0;

const ROUNDOFF: f32 = f32::EPSILON / 2.0;

/// A number for each query of a block.
#[derive(Clone, Copy, Zeroable)]
#[repr(align(64))]
struct Line([f32; BLOCK]);

impl Line {
    #[inline(always)]
    fn load<S: Simd>(&self, simd: S, panel: usize) -> f32x16<S> {
        f32x16::load_array_ref(simd, &self.0.as_chunks().0[panel])
    }

    #[inline(always)]
    fn store<S: Simd>(&mut self, panel: usize, values: f32x16<S>) {
        values.store_slice(&mut self.0.as_chunks_mut::<16>().0[panel]);
    }

    fn largest(&self) -> f32 {
        self.0.iter().copied().fold(0.0, f32::max)
    }
}

/// A chunk of some points: their unit and their rows, or a unit for each and their panels.
type RowChunk = (f32, Vec<I16Pair>);
type PanelChunk = (Line, Panels<I16Pair>);

pub(super) struct Coarse {
    runs: Vec<Run>,
    /// The relative error of a sum of terms of one sign, apart from that of their exponents.
    summation: f32,
}

/// Points of one group and of like length, padded to whole tiles.
struct Run {
    chunks: Vec<RowChunk>,
    biases: Vec<f32>,
    length: f32,
    miss: f32,
    /// An output, and terms of one sign.
    sums: Vec<(usize, Range<usize>)>,
    /// A point and its coefficient.
    terms: Vec<(u32, f32)>,
}

/// Up to a block of points as integers.
struct Rounded {
    chunks: Vec<PanelChunk>,
    biases: Line,
    lengths: Line,
    misses: Line,
}

impl Coarse {
    /// The points have no tails.
    pub fn new(
        context: &Context,
        points: &Points<f32>,
        coefficients: ArrayView2<f64>,
        groups: &[Group],
    ) -> Result<Self> {
        let mut order = points_of(0..points.squares.len())?;
        let (mut members, mut rest) = (Vec::new(), &mut order[..]);
        for group in groups {
            let own;
            (own, rest) = rest.split_at_mut(group.len);
            own.sort_unstable_by_key(|&point| (points.squares[point as usize].to_bits(), point));
            members.extend(own.chunks(RUN).map(|run| (run, &group.outputs)));
        }
        let nanos = points.squares.len() * (points.depth + 2 * coefficients.nrows());
        let runs = context.map(members.into_iter(), nanos, |(members, outputs)| {
            Run::new(points, members, coefficients, outputs)
        })?;
        let summation = COARSE_ERROR + (RUN + 2 * runs.len() + 8) as f32 * ROUNDOFF;
        Ok(Self { runs, summation })
    }

    /// For each output and each of up to a block of queries: 1, −1, or 0 where it is uncertain.
    /// `floors` are errors to allow for whatever the query.
    pub fn signs(
        &self,
        context: &Context,
        queries: &Points<f32>,
        intercepts: &[f64],
        floors: &[f64],
    ) -> Result<Vec<[i8; BLOCK]>> {
        let queries = Rounded::new(queries, &points_of(0..queries.squares.len())?, false)?;
        // Each output's sum and its error.
        let mut totals: Vec<[Line; 2]> = zeros(intercepts.len())?;
        let mut lines = [Line::zeroed(); RUN];
        for runs in self.runs.chunks(256) {
            context.check()?;
            dispatch!(simd => for run in runs {
                let lines = &mut lines[..run.biases.len()];
                run.kernel_values(simd, &queries, lines);
                run.add_terms(simd, lines, run.shares(simd, &queries, self.summation), &mut totals);
            });
        }
        let mut signs = filled([0; BLOCK], totals.len())?;
        dispatch!(_ => for (output, (signs, [sums, errors])) in signs.iter_mut().zip(&totals).enumerate() {
            let intercept = intercepts[output] as f32;
            let floor = floors[output] as f32 + self.summation * intercept.abs();
            for lane in 0..BLOCK {
                let (value, error) = (sums.0[lane] + intercept, errors.0[lane] + floor);
                signs[lane] = i8::from(value > error) - i8::from(value < -error);
            }
        });
        Ok(signs)
    }
}

impl Run {
    fn new(
        points: &Points<f32>,
        members: &[u32],
        coefficients: ArrayView2<f64>,
        outputs: &[usize],
    ) -> Result<Self> {
        let rounded = Rounded::new(points, members, true)?;
        let len = members.len().next_multiple_of(TILE_ROWS);
        let chunk = |(units, panels): &PanelChunk| {
            let mut rows = filled(I16Pair::default(), len * panels.depth())?;
            for (point, row) in rows.chunks_mut(panels.depth()).take(members.len()).enumerate() {
                let columns = panels.panel(point / 16).chunks_exact(16);
                row.iter_mut().zip(columns).for_each(|(pair, column)| *pair = column[point % 16]);
            }
            Ok((units.0[0], rows))
        };
        let (mut sums, mut terms) = (Vec::new(), Vec::new());
        for (line, &output) in coefficients.rows().into_iter().zip(outputs) {
            for sign in [1.0, -1.0] {
                let start = terms.len();
                let all = (0..).zip(members.iter().map(|&point| line[point as usize] as f32));
                for term in all.filter(|&(_, coefficient)| sign * coefficient > 0.0) {
                    push(&mut terms, term)?;
                }
                if terms.len() > start {
                    push(&mut sums, (output, start..terms.len()))?;
                }
            }
        }
        Ok(Self {
            chunks: rounded.chunks.iter().map(chunk).collect::<Result<_>>()?,
            biases: rounded.biases.0[..len].to_vec(),
            length: rounded.lengths.largest(),
            miss: rounded.misses.largest(),
            sums,
            terms,
        })
    }

    #[inline(always)]
    fn kernel_values<S: Simd>(&self, simd: S, queries: &Rounded, lines: &mut [Line]) {
        let (tiles, biases) = (lines.as_chunks_mut::<TILE_ROWS>().0, &queries.biases);
        for (index, chunk) in self.chunks.iter().zip(&queries.chunks).enumerate() {
            match (index == 0, index + 1 == self.chunks.len()) {
                (true, true) => self.add_chunk::<S, true, true>(simd, chunk, biases, tiles),
                (true, false) => self.add_chunk::<S, true, false>(simd, chunk, biases, tiles),
                (false, false) => self.add_chunk::<S, false, false>(simd, chunk, biases, tiles),
                (false, true) => self.add_chunk::<S, false, true>(simd, chunk, biases, tiles),
            }
        }
    }

    /// The `FIRST` chunk's products are added to the biases, and the others' to the lines. After the
    /// `LAST`, these exponents give way to the kernel values.
    #[inline(always)]
    fn add_chunk<S: Simd, const FIRST: bool, const LAST: bool>(
        &self,
        simd: S,
        ((unit, rows), (units, panels)): (&RowChunk, &PanelChunk),
        query_biases: &Line,
        tiles: &mut [[Line; TILE_ROWS]],
    ) {
        let depth = panels.depth();
        let own = rows.chunks_exact(TILE_ROWS * depth).zip(self.biases.as_chunks::<TILE_ROWS>().0);
        for (lines, (rows, biases)) in tiles.iter_mut().zip(own) {
            let mut each = [&[][..]; TILE_ROWS];
            for r in 0..TILE_ROWS {
                each[r] = &rows[r * depth..][..depth];
            }
            for_each_tile(
                simd,
                each,
                panels,
                0..panels.n_panels().min(PANELS),
                #[inline(always)]
                |p, sums| {
                    let scale = units.load(simd, p) * *unit;
                    let mut values = [scale; TILE_ROWS];
                    for r in 0..TILE_ROWS {
                        let before = match FIRST {
                            true => query_biases.load(simd, p) + biases[r],
                            false => lines[r].load(simd, p),
                        };
                        let product: f32x16<S> = sums[r].to_float();
                        values[r] = product.mul_add_precise(scale, before);
                    }
                    if LAST {
                        values = exp2_each(values, COARSE_SERIES);
                    }
                    for r in 0..TILE_ROWS {
                        lines[r].store(p, values[r]);
                    }
                },
            );
        }
    }

    /// The relative error of each query's sums.
    #[inline(always)]
    fn shares<S: Simd>(&self, simd: S, queries: &Rounded, summation: f32) -> [f32x16<S>; PANELS] {
        let mut shares = [f32x16::splat(simd, f32::INFINITY); PANELS];
        let rounding = (self.chunks.len() + 8) as f32 * ROUNDOFF;
        for p in 0..PANELS {
            let (length, miss) = (queries.lengths.load(simd, p), queries.misses.load(simd, p));
            let reach = length + self.length;
            let off =
                miss * (self.length + self.miss) + length * self.miss + reach * reach * rounding;
            // It exceeds `2^δ − 1` up to 1, with a hundredth to spare for the bound's own rounding.
            let share = (off * (off + 1.0) * LN_2 + summation) * 1.01;
            shares[p] = off.simd_lt(1.0).select(share, shares[p]);
        }
        shares
    }

    #[inline(always)]
    fn add_terms<S: Simd>(
        &self,
        simd: S,
        lines: &[Line],
        shares: [f32x16<S>; PANELS],
        totals: &mut [[Line; 2]],
    ) {
        for (output, terms) in &self.sums {
            let mut sums = [f32x16::splat(simd, 0.0); PANELS];
            for &(point, coefficient) in &self.terms[terms.clone()] {
                let line = &lines[point as usize];
                for p in 0..PANELS {
                    sums[p] = line.load(simd, p).mul_add_precise(coefficient, sums[p]);
                }
            }
            let [values, errors] = &mut totals[*output];
            for p in 0..PANELS {
                values.store(p, values.load(simd, p) + sums[p]);
                let error = sums[p].abs().mul_add_precise(shares[p], errors.load(simd, p));
                errors.store(p, error);
            }
        }
    }
}

impl Rounded {
    /// Each point has its own unit for each chunk, unless they are to be `shared`.
    fn new(points: &Points<f32>, chosen: &[u32], shared: bool) -> Result<Self> {
        let heads = points.head_panels(chosen)?;
        let [biases, lengths, misses] = [Line::zeroed(); 3];
        let mut rounded = Self { chunks: Vec::new(), biases, lengths, misses };
        for columns in blocks(points.depth, CHUNK) {
            let mut panels = Panels::zeros(chosen.len(), columns.len().div_ceil(2))?;
            let part =
                |p: usize| heads.panel(p)[16 * columns.start..16 * columns.end].as_chunks().0;
            let mut units = Line::zeroed();
            dispatch!(simd => {
                for p in 0..heads.n_panels() {
                    units.store(p, least_unit(simd, part(p)));
                }
                if shared {
                    units = Line([units.largest(); BLOCK]);
                }
                for (p, out) in panels.chunks_mut(1).enumerate() {
                    let square = round(simd, part(p), units.load(simd, p), out);
                    rounded.misses.store(p, rounded.misses.load(simd, p) + square);
                }
            });
            rounded.chunks.push((units, panels));
        }
        for (lane, &point) in chosen.iter().enumerate() {
            rounded.biases.0[lane] = points.bias(point);
            rounded.lengths.0[lane] = points.squares[point as usize] as f32;
        }
        for square in [&mut rounded.lengths, &mut rounded.misses] {
            square.0.iter_mut().for_each(|value| *value = value.sqrt());
        }
        Ok(rounded)
    }
}

/// The finest unit at which neither an entry nor a product of two such chunks overflows.
#[inline(always)]
fn least_unit<S: Simd>(simd: S, columns: &[[f32; 16]]) -> f32x16<S> {
    // The floor keeps products of units from being subnormal.
    let (mut largest, mut square) = (f32x16::splat(simd, 1e-10), f32x16::splat(simd, 0.0));
    for column in columns {
        let column = f32x16::load_array_ref(simd, column);
        (largest, square) = (largest.max(column.abs()), column.mul_add_precise(column, square));
    }
    (largest / LARGEST_ENTRY).max(square.sqrt() / LARGEST_LENGTH)
}

/// Writes the columns as multiples of `unit`. Returns the squared length of what that misses.
#[inline(always)]
fn round<S: Simd>(
    simd: S,
    columns: &[[f32; 16]],
    unit: f32x16<S>,
    out: &mut [I16Pair],
) -> f32x16<S> {
    let (scale, mut square) = (f32x16::splat(simd, 1.0) / unit, f32x16::splat(simd, 0.0));
    for (pair, out) in columns.chunks(2).zip(out.chunks_exact_mut(16)) {
        let mut halves = [i32x16::splat(simd, 0); 2];
        for (half, column) in halves.iter_mut().zip(pair) {
            let multiple = (f32x16::load_array_ref(simd, column) * scale).round_ties_even();
            let miss = multiple.mul_sub_precise(unit, f32x16::load_array_ref(simd, column));
            square = miss.mul_add_precise(miss, square);
            *half = multiple.to_int();
        }
        ((halves[0] & 0xFFFF) | (halves[1] << 16)).store_slice(bytemuck::cast_slice_mut(out));
    }
    square
}
