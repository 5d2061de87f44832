//! Rounded rows, as the two sides of the pairwise tile.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use fearless_simd::prelude::*;
use fearless_simd::{f32x16, i32x16};

use super::coding::{ByteQuad, Coding, LANES, LesserPair, SINGLE_ERROR, Size};
use super::frame::Frame;
use crate::data::Matrix;
use crate::memory::{Buffer, filled, reserve};
use crate::neighbors::search::prefetch_row;
use crate::simd::tile::{Element, I16Pair, Panels, TILE_ROWS, for_each_tile, write_row};
use crate::{Context, Result, dispatch};

pub const PANEL: usize = 16;

/// In place of a row number: a lane that is infinitely far from everything.
pub const PADDING: u32 = u32::MAX;

/// Rounded rows, one after another.
pub struct Rounded {
    values: Vec<u32>,
    pub sizes: Vec<Size>,
    point: Vec<f64>,
}

impl Rounded {
    pub fn new(frame: &Frame) -> Result<Self> {
        Ok(Self { values: vec![], sizes: vec![], point: frame.new_point()? })
    }

    /// Replaces the rows.
    pub fn load(
        &mut self,
        frame: &Frame,
        matrix: Matrix,
        rows: impl ExactSizeIterator<Item = usize>,
    ) -> Result<()> {
        let len = rows.len() * frame.depth() + LANES;
        let missing = len.saturating_sub(self.values.len());
        reserve(&mut self.values, missing)?;
        self.values.resize(len, 0);
        self.sizes.clear();
        for (i, row) in rows.enumerate() {
            let values = &mut self.values[i * frame.depth()..];
            self.sizes.push(frame.round(matrix, row, &mut self.point, values));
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
    sizes: Buffer<[[f32; PANEL]; 2]>,
    /// The doubt at each position; empty for words.
    pub doubts: Vec<f32>,
    /// The greatest length and error of any row.
    pub worst: [f64; 2],
    /// The row at each position.
    pub rows: Vec<u32>,
}

impl Packed {
    /// `rows` fills whole panels.
    pub fn new(context: &Context, frame: &Frame, data: Matrix, rows: Vec<u32>) -> Result<Self> {
        match frame.coding {
            Coding::Words => Ok(Self {
                doubts: Vec::new(),
                ..Self::of(CodedPanels::Words, context, frame, data, rows)?
            }),
            Coding::Bytes => Self::of(CodedPanels::Bytes, context, frame, data, rows),
            Coding::Minima => Self::of(CodedPanels::Minima, context, frame, data, rows),
        }
    }

    fn of<E: Coded>(
        coded: fn(Panels<E>) -> CodedPanels,
        context: &Context,
        frame: &Frame,
        data: Matrix,
        rows: Vec<u32>,
    ) -> Result<Self> {
        let depth = frame.depth();
        let mut panels = Panels::<E>::zeros(rows.len(), depth)?;
        let mut sizes = Buffer::<[[f32; PANEL]; 2]>::zeros(panels.n_panels())?;
        let mut doubts = filled(0.0, rows.len())?;
        let run = (2048 / depth).max(1);
        let by_row = rows.chunks(run * PANEL).zip(doubts.chunks_mut(run * PANEL));
        let runs = panels.chunks_mut(run).zip(sizes.chunks_mut(run)).zip(by_row);
        let nanos = rows.len() * (data.n_cols() + 20);
        let (scratch, worst) = (|| Rounded::new(frame), [0, 0].map(AtomicU64::new));
        context.for_each_with(
            runs,
            nanos,
            scratch,
            |rounded, ((panels, sizes), (rows, doubts))| {
                sizes.fill([[0.0; PANEL], [f32::INFINITY; PANEL]]);
                let mut greatest = [0f64; 2];
                for (i, &row) in rows.iter().enumerate().filter(|&(_, &row)| row != PADDING) {
                    prefetch_row(data, *rows.get(i + 2).unwrap_or(&row) as usize);
                    rounded.load(frame, data, std::iter::once(row as usize))?;
                    let values =
                        rounded.values.iter().map(|value| bytemuck::cast(value ^ E::OFFSET));
                    write_row(panels, depth, i, values);
                    let ([steps, bases], size) = (&mut sizes[i / PANEL], rounded.sizes[0]);
                    steps[i % PANEL] = size.step;
                    bases[i % PANEL] = (size.base * (1.0 - SINGLE_ERROR)) as f32;
                    doubts[i] = size.doubt as f32;
                    greatest = [greatest[0].max(size.length), greatest[1].max(size.error)];
                }
                // None is negative, so their bits order them.
                for (worst, greatest) in worst.iter().zip(greatest) {
                    worst.fetch_max(greatest.to_bits(), Ordering::Relaxed);
                }
                Ok(())
            },
        )?;
        let worst = worst.map(|bits| f64::from_bits(bits.into_inner()));
        Ok(Self { panels: coded(panels), sizes, doubts, worst, rows })
    }

    /// Calls `epilogue(panel, closeness)` with each of the `queries`' base less its estimates.
    /// `panels` are this set's own.
    #[inline(always)]
    pub fn sweep<S: Simd, E: Coded<Sums<S> = i32x16<S>>, const ROWS: usize>(
        &self,
        simd: S,
        (panels, range): (&Panels<E>, Range<usize>),
        (rounded, queries): (&Rounded, [usize; ROWS]),
        mut epilogue: impl FnMut(usize, [f32x16<S>; ROWS]),
    ) {
        let (depth, sizes) = (panels.depth(), &self.sizes[..]);
        let (mut rows, mut twice_steps, mut excesses) = ([&[][..]; ROWS], [0.0; ROWS], [0; ROWS]);
        for r in 0..ROWS {
            rows[r] = bytemuck::cast_slice(&rounded.values[queries[r] * depth..][..depth]);
            let size = &rounded.sizes[queries[r]];
            twice_steps[r] = 2.0 * size.step;
            excesses[r] = if E::OFFSET == 0 { 0 } else { size.excess };
        }
        for_each_tile(
            simd,
            rows,
            panels,
            range,
            #[inline(always)]
            |panel, products| {
                let steps = f32x16::load_array_ref(simd, &sizes[panel][0]);
                let bases = f32x16::load_array_ref(simd, &sizes[panel][1]);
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
        let (len, n_panels, out) = (rounded.sizes.len(), self.sizes.len(), out.as_chunks_mut().0);
        for first in (0..len).step_by(TILE_ROWS) {
            let queries: [_; TILE_ROWS] = std::array::from_fn(|r| (first + r).min(len - 1));
            let rows = (rounded, queries);
            with_panels!(&self.panels, panels => dispatch!(simd => {
                self.sweep(simd, (panels, 0..n_panels), rows, #[inline(always)] |panel, values| {
                    for r in 0..TILE_ROWS {
                        values[r].store_array(&mut out[queries[r] * n_panels + panel]);
                    }
                })
            }));
        }
    }
}
