//! Rounded rows, as the two sides of the pairwise tile.

use std::ops::Range;

use fearless_simd::f32x16;
use fearless_simd::prelude::*;

use super::frame::{Frame, SINGLE_ERROR, Size};
use crate::numeric::buffer::{filled, reserve};
use crate::numeric::simd::prefetch;
use crate::numeric::tile::{I16Pair, Panels, TILE_ROWS, for_each_tile, write_row};
use crate::numeric::{Buffer, Matrix, Rows};
use crate::{Context, Result, dispatch, with_rows};

pub const PANEL: usize = 16;

/// In place of a row number: a lane that is infinitely far from everything.
pub const PADDING: u32 = u32::MAX;

/// Rounded rows, one after another.
pub struct Rounded {
    values: Vec<I16Pair>,
    pub sizes: Vec<Size>,
    point: Vec<f64>,
}

impl Rounded {
    pub fn new(frame: &Frame) -> Result<Self> {
        Ok(Self { values: vec![], sizes: vec![], point: filled(0.0, frame.metric.n_dims())? })
    }

    /// Replaces the rows.
    pub fn load(
        &mut self,
        frame: &Frame,
        matrix: Matrix,
        rows: impl ExactSizeIterator<Item = usize>,
    ) -> Result<()> {
        let len = rows.len() * frame.depth();
        let missing = len.saturating_sub(self.values.len());
        reserve(&mut self.values, missing)?;
        self.values.resize(len, I16Pair::default());
        self.sizes.clear();
        for (row, values) in rows.zip(self.values.chunks_exact_mut(frame.depth())) {
            self.sizes.push(frame.round(matrix, row, &mut self.point, values));
        }
        Ok(())
    }
}

/// Rounded rows in panels.
pub struct Packed {
    panels: Panels<I16Pair>,
    /// For each panel, its rows' `s` and `(1 − δ) ‖û‖²`.
    sizes: Buffer<[[f32; PANEL]; 2]>,
    /// The row at each position.
    pub rows: Vec<u32>,
}

impl Packed {
    /// `rows` fills whole panels.
    pub fn new(context: &Context, frame: &Frame, data: Matrix, rows: Vec<u32>) -> Result<Self> {
        let depth = frame.depth();
        let mut panels = Panels::zeros(rows.len(), depth)?;
        let mut sizes = Buffer::<[[f32; PANEL]; 2]>::zeros(panels.n_panels())?;
        let run = (2048 / depth).max(1);
        let runs = panels.chunks_mut(run).zip(sizes.chunks_mut(run)).zip(rows.chunks(run * PANEL));
        let nanos = rows.len() * (2 * depth + 20);
        let scratch = || Rounded::new(frame);
        context.for_each_with(runs, nanos, scratch, |rounded, ((panels, sizes), rows)| {
            sizes.fill([[0.0; PANEL], [f32::INFINITY; PANEL]]);
            for (i, &row) in rows.iter().enumerate().filter(|&(_, &row)| row != PADDING) {
                let later = *rows.get(i + 2).unwrap_or(&row) as usize * data.n_cols();
                with_rows!(data, data => {
                    let values = data.values().get(later..later + data.n_cols().min(256));
                    values.unwrap_or_default().iter().step_by(8).for_each(prefetch);
                });
                rounded.load(frame, data, std::iter::once(row as usize))?;
                write_row(panels, depth, i, rounded.values.iter().copied());
                let [steps, squares] = &mut sizes[i / PANEL];
                steps[i % PANEL] = rounded.sizes[0].step;
                squares[i % PANEL] = (rounded.sizes[0].square * (1.0 - SINGLE_ERROR)) as f32;
            }
            Ok(())
        })?;
        Ok(Self { panels, sizes, rows })
    }

    /// Calls `epilogue(panel, closeness)` with `2 û·v̂ − (1 − δ) ‖û‖²` for each of the `queries`.
    #[inline(always)]
    pub fn sweep<S: Simd, const ROWS: usize>(
        &self,
        simd: S,
        panels: Range<usize>,
        (rounded, queries): (&Rounded, [usize; ROWS]),
        mut epilogue: impl FnMut(usize, [f32x16<S>; ROWS]),
    ) {
        let (depth, sizes) = (self.panels.depth(), &self.sizes[..]);
        let (mut rows, mut twice_steps) = ([&[][..]; ROWS], [0.0; ROWS]);
        for r in 0..ROWS {
            rows[r] = &rounded.values[queries[r] * depth..][..depth];
            twice_steps[r] = 2.0 * rounded.sizes[queries[r]].step;
        }
        for_each_tile(
            simd,
            rows,
            &self.panels,
            panels,
            #[inline(always)]
            |panel, products| {
                let steps = f32x16::load_array_ref(simd, &sizes[panel][0]);
                let squares = f32x16::load_array_ref(simd, &sizes[panel][1]);
                let mut closeness = [squares; ROWS];
                for r in 0..ROWS {
                    // Fused or not, the rounding is within `δ`, and no result depends on it.
                    let product: f32x16<S> = products[r].to_float();
                    closeness[r] = (product * steps).mul_sub(twice_steps[r], squares);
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
            dispatch!(simd => self.sweep(simd, 0..n_panels, rows, #[inline(always)] |panel, values| {
                for r in 0..TILE_ROWS {
                    values[r].store_array(&mut out[queries[r] * n_panels + panel]);
                }
            }));
        }
    }
}
