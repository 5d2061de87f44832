//! Rounded rows, as the two sides of the pairwise tile.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use fearless_simd::prelude::*;
use fearless_simd::{f32x16, i32x16};

use super::coding::{ByteQuad, Coding, Extremes, LANES, LesserPair, RowSummary, SINGLE_ERROR};
use super::quantiser::Quantiser;
use crate::data::Matrix;
use crate::memory::{Buffer, filled, resize};
use crate::neighbors::search::prefetch_row;
use crate::simd::tile::{Element, I16Pair, Panels, TILE_ROWS, for_each_tile, write_row};
use crate::{Context, Result, dispatch};

pub const PANEL: usize = 16;

/// In place of a row number: a lane that is infinitely far from everything.
pub const PADDING: u32 = u32::MAX;

/// Rounded rows, one after another.
pub struct Rounded {
    values: Vec<u32>,
    pub summaries: Vec<RowSummary>,
    point: Vec<f64>,
}

impl Rounded {
    pub fn new(quantiser: &Quantiser) -> Result<Self> {
        Ok(Self { values: vec![], summaries: vec![], point: quantiser.new_point()? })
    }

    /// Replaces the rows.
    pub fn load(
        &mut self,
        quantiser: &Quantiser,
        matrix: Matrix,
        rows: impl ExactSizeIterator<Item = usize>,
    ) -> Result<()> {
        resize(&mut self.values, rows.len() * quantiser.depth() + LANES, 0)?;
        self.summaries.clear();
        for (i, row) in rows.enumerate() {
            let values = &mut self.values[i * quantiser.depth()..];
            self.summaries.push(quantiser.round(matrix, row, &mut self.point, values));
        }
        Ok(())
    }
}

pub enum CodedPanels {
    Words(Panels<I16Pair>),
    Bytes(Panels<ByteQuad>),
    Minima(Panels<LesserPair>),
}

/// Evaluates the expression on [`CodedPanels`] of their own type.
macro_rules! with_panels {
    ($coded:expr, $panels:ident => $body:expr) => {
        match $coded {
            CodedPanels::Words($panels) => $body,
            CodedPanels::Bytes($panels) => $body,
            CodedPanels::Minima($panels) => $body,
        }
    };
}
pub(super) use with_panels;

/// An element of a rounded row.
pub trait Coded: Element {
    /// Turns an element of a query into that of a panel, by exclusive or.
    const OFFSET: u32 = 0;
}

impl Coded for I16Pair {}
impl Coded for LesserPair {}
impl Coded for ByteQuad {
    const OFFSET: u32 = 0x8080_8080;
}

/// Rounded rows in panels.
pub struct Packed {
    pub panels: CodedPanels,
    /// For each panel, its rows' `s` and `(1 − δ) base`.
    summaries: Buffer<[[f32; PANEL]; 2]>,
    /// The error bound at each position; empty for words.
    pub error_bounds: Vec<f32>,
    pub extremes: Extremes,
    /// The row at each position.
    pub rows: Vec<u32>,
}

impl Packed {
    /// `rows` fills whole panels.
    pub fn new(
        context: &Context,
        quantiser: &Quantiser,
        data: Matrix,
        rows: Vec<u32>,
    ) -> Result<Self> {
        match quantiser.coding {
            Coding::Words => Ok(Self {
                error_bounds: Vec::new(),
                ..Self::of(CodedPanels::Words, context, quantiser, data, rows)?
            }),
            Coding::Bytes => Self::of(CodedPanels::Bytes, context, quantiser, data, rows),
            Coding::Minima => Self::of(CodedPanels::Minima, context, quantiser, data, rows),
        }
    }

    fn of<E: Coded>(
        coded: fn(Panels<E>) -> CodedPanels,
        context: &Context,
        quantiser: &Quantiser,
        data: Matrix,
        rows: Vec<u32>,
    ) -> Result<Self> {
        let depth = quantiser.depth();
        let mut panels = Panels::<E>::zeros(rows.len(), depth)?;
        let mut summaries = Buffer::<[[f32; PANEL]; 2]>::zeros(panels.n_panels())?;
        let mut error_bounds = filled(0.0, rows.len())?;
        let chunk_len = (2048 / depth).max(1);
        let by_row = rows.chunks(chunk_len * PANEL).zip(error_bounds.chunks_mut(chunk_len * PANEL));
        let chunks = panels.chunks_mut(chunk_len).zip(summaries.chunks_mut(chunk_len)).zip(by_row);
        let nanos = rows.len() * (data.n_cols() + 20);
        let (scratch, worst) = (|| Rounded::new(quantiser), [0, 0].map(AtomicU64::new));
        context.for_each_with(
            chunks,
            nanos,
            scratch,
            |rounded, ((panels, summaries), (rows, error_bounds))| {
                summaries.fill([[0.0; PANEL], [f32::INFINITY; PANEL]]);
                let mut greatest = [0f64; 2];
                for (i, &row) in rows.iter().enumerate().filter(|&(_, &row)| row != PADDING) {
                    prefetch_row(data, *rows.get(i + 2).unwrap_or(&row) as usize);
                    rounded.load(quantiser, data, std::iter::once(row as usize))?;
                    let values =
                        rounded.values.iter().map(|value| bytemuck::cast(value ^ E::OFFSET));
                    write_row(panels, depth, i, values);
                    let ([steps, bases], summary) =
                        (&mut summaries[i / PANEL], rounded.summaries[0]);
                    steps[i % PANEL] = summary.step;
                    bases[i % PANEL] = (summary.base * (1.0 - SINGLE_ERROR)) as f32;
                    error_bounds[i] = summary.error_bound as f32;
                    greatest = [greatest[0].max(summary.length), greatest[1].max(summary.error)];
                }
                // None is negative, so their bits order them.
                for (worst, greatest) in worst.iter().zip(greatest) {
                    worst.fetch_max(greatest.to_bits(), Ordering::Relaxed);
                }
                Ok(())
            },
        )?;
        let [length, error] = worst.map(|bits| f64::from_bits(bits.into_inner()));
        Ok(Self {
            panels: coded(panels),
            summaries,
            error_bounds,
            extremes: Extremes { length, error },
            rows,
        })
    }

    /// Calls `epilogue(panel, closeness)` with each of the `queries`' base less its estimates.
    /// `panels` are this set's own.
    #[inline(always)]
    pub fn for_each_panel<S: Simd, E: Coded<Sums<S> = i32x16<S>>, const ROWS: usize>(
        &self,
        simd: S,
        panels: &Panels<E>,
        range: Range<usize>,
        rounded: &Rounded,
        queries: [usize; ROWS],
        mut epilogue: impl FnMut(usize, [f32x16<S>; ROWS]),
    ) {
        let (depth, summaries) = (panels.depth(), &self.summaries[..]);
        let (mut rows, mut twice_steps, mut excesses) = ([&[][..]; ROWS], [0.0; ROWS], [0; ROWS]);
        for r in 0..ROWS {
            rows[r] = bytemuck::cast_slice(&rounded.values[queries[r] * depth..][..depth]);
            let summary = &rounded.summaries[queries[r]];
            twice_steps[r] = 2.0 * summary.step;
            excesses[r] = if E::OFFSET == 0 { 0 } else { summary.excess };
        }
        for_each_tile(
            simd,
            rows,
            panels,
            range,
            #[inline(always)]
            |panel, products| {
                let steps = f32x16::load_array_ref(simd, &summaries[panel][0]);
                let bases = f32x16::load_array_ref(simd, &summaries[panel][1]);
                let mut closeness = [bases; ROWS];
                for r in 0..ROWS {
                    // Fused or not, the rounding is within `δ`, and no result depends on it.
                    let product: f32x16<S> = (products[r] - excesses[r]).to_float();
                    closeness[r] = (product * steps).mul_sub(twice_steps[r], bases);
                }
                epilogue(panel, closeness);
            },
        );
    }

    /// Writes the closeness of each rounded row to every position.
    pub fn closeness(&self, rounded: &Rounded, out: &mut [f32]) {
        let (len, n_panels, out) =
            (rounded.summaries.len(), self.summaries.len(), out.as_chunks_mut().0);
        for first in (0..len).step_by(TILE_ROWS) {
            let queries: [_; TILE_ROWS] = std::array::from_fn(|r| (first + r).min(len - 1));
            with_panels!(&self.panels, panels => dispatch!(simd => {
                let all = 0..n_panels;
                self.for_each_panel(simd, panels, all, rounded, queries, #[inline(always)] |i, values| {
                    for r in 0..TILE_ROWS {
                        values[r].store_array(&mut out[queries[r] * n_panels + i]);
                    }
                })
            }));
        }
    }
}
