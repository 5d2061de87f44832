//! Divides rounded rows among pivots, so that a query can pass over whole cells.
//!
//! Each row joins its nearest pivot. With `gᵢ(x) = 2 x·pᵢ − ‖pᵢ‖²`, the difference `gⱼ − gᵢ` is a
//! projection on the line from pivot `i` to pivot `j`. If `gapᵢⱼ` is its least value in cell `j`, then
//!
//! ```text
//! ‖x − v‖ ≥ (gapᵢⱼ − gⱼ(v) + gᵢ(v)) / (2 ‖pᵢ − pⱼ‖)      for each x in cell j.
//! ```
//!
//! A query takes its own nearest pivot as `i`. Unlike a ball around the cell, a projection stays
//! narrow in many dimensions. Each `gᵢ(x)` is computed to within `δ (‖x‖² + ‖pᵢ‖²)`.

use fearless_simd::prelude::*;
use fearless_simd::{f32x16, u32x16};

use super::coding::SINGLE_ERROR;
use super::packed::{PANEL, Packed, Rounded};
use super::quantiser::Quantiser;
use crate::data::Matrix;
use crate::memory::{collect, filled, resize, with_capacity};
use crate::neighbors::grouping::{Grouping, sampled_rows};
use crate::runtime::blocks;
use crate::{Context, Result, dispatch};

/// Below this many rows, cells would be too small to repay their tests.
const FEWEST_ROWS: usize = 2048;
const MOST_CELLS: usize = 256;

/// Cells are used if a query is expected to visit at most this share of them.
const MOST_VISITED: f64 = 0.5;

/// A query's neighbours are nearer than its pivot, and gaps are wider than zero. Forecasts allow
/// for both by taking this share of the distance to the pivot as the radius of the search.
const RADIUS_PER_PIVOT_DISTANCE: f32 = 0.45;

/// Rows that are rounded and compared with the pivots together.
const BATCH: usize = 24;

pub struct Pivots {
    packed: Packed,
    /// `‖pᵢ‖²`
    squares: Vec<f32>,
    /// At least `2 ‖pᵢ − pⱼ‖`, at `i * len + j`.
    spans: Vec<f32>,
    /// The share of the cells that a query is expected to visit.
    pub visited: f64,
}

impl Pivots {
    /// `None` if the rows are too few, or too evenly spread for cells to help.
    pub fn new(context: &Context, quantiser: &Quantiser, data: Matrix) -> Result<Option<Self>> {
        if data.n_rows() < FEWEST_ROWS {
            return Ok(None);
        }
        let len = (data.n_rows().isqrt() / 2).next_multiple_of(PANEL).min(MOST_CELLS);
        let rows: Vec<u32> = sampled_rows(len, data.n_rows()).map(|row| row as u32).collect();
        let mut rounded = Rounded::new(quantiser)?;
        rounded.load(quantiser, data, rows.iter().map(|&row| row as usize))?;
        let squares: Vec<f32> =
            rounded.summaries.iter().map(|summary| summary.base as f32).collect();
        let packed = Packed::new(context, quantiser, data, rows)?;
        let mut spans = filled(0.0, len * len)?;
        packed.closeness(&rounded, &mut spans);
        for (i, spans) in spans.chunks_exact_mut(len).enumerate() {
            for (j, span) in spans.iter_mut().enumerate() {
                let error = 4.0 * SINGLE_ERROR as f32 * (squares[i] + squares[j]);
                *span = 2.0 * ((squares[i] - *span).max(0.0) + error).sqrt() * 1.0001 + 1e-12;
            }
        }
        let visited = share_visited(&spans, len);
        Ok((visited <= MOST_VISITED).then_some(Self { packed, squares, spans, visited }))
    }

    pub fn len(&self) -> usize {
        self.squares.len()
    }

    /// Writes every `gᵢ` of each row.
    pub fn compare(&self, rounded: &Rounded, closeness: &mut Vec<f32>) -> Result<()> {
        resize(closeness, rounded.summaries.len() * self.len(), 0.0)?;
        self.packed.closeness(rounded, closeness);
        Ok(())
    }

    /// The nearest pivot to each of `rows` of `matrix`. `visit` sees it with the row's `‖x‖²` and `g`.
    pub fn assign(
        &self,
        context: &Context,
        quantiser: &Quantiser,
        matrix: Matrix,
        rows: std::ops::Range<usize>,
        mut visit: impl FnMut(usize, f32, &[f32]),
    ) -> Result<Vec<u32>> {
        let (mut rounded, mut closeness) = (Rounded::new(quantiser)?, Vec::new());
        let mut homes = filled(0, rows.len())?;
        for (batch, homes) in homes.chunks_mut(BATCH).enumerate() {
            context.check()?;
            let first = rows.start + batch * BATCH;
            rounded.load(quantiser, matrix, first..first + homes.len())?;
            self.compare(&rounded, &mut closeness)?;
            for (i, closeness) in closeness.chunks_exact(self.len()).enumerate() {
                let home = nearest(closeness);
                visit(home, rounded.summaries[i].base as f32, closeness);
                homes[i] = home as u32;
            }
        }
        Ok(homes)
    }
}

/// The position of the largest `g`.
fn nearest(closeness: &[f32]) -> usize {
    let panels = closeness.as_chunks::<PANEL>().0;
    dispatch!(simd => {
        let mut largest = f32x16::splat(simd, f32::NEG_INFINITY);
        let mut position = u32x16::from_fn(simd, |lane| lane as u32);
        let mut positions = position;
        for panel in panels {
            let values = f32x16::load_array_ref(simd, panel);
            positions = values.simd_gt(largest).select(position, positions);
            (largest, position) = (largest.max(values), position + PANEL as u32);
        }
        largest.simd_eq(largest.reduce_max()).select(positions, position).reduce_min() as usize
    })
}

/// Tries each pivot as a query among the others.
fn share_visited(spans: &[f32], len: usize) -> f64 {
    let mut visited = 0;
    for (query, from_query) in spans.chunks_exact(len).enumerate() {
        let others = (0..len).filter(|&i| i != query);
        let home = others.min_by(|&a, &b| from_query[a].total_cmp(&from_query[b])).unwrap_or(query);
        let (to_home, from_home) = (from_query[home], &spans[home * len..][..len]);
        let is_visited = |(to_cell, between): &(&f32, &f32)| {
            to_cell.powi(2) - to_home.powi(2)
                <= 2.0 * **between * RADIUS_PER_PIVOT_DISTANCE * to_home
        };
        visited += from_query.iter().zip(from_home).filter(is_visited).count();
    }
    visited as f64 / (len * len) as f64
}

pub struct Cells {
    pub pivots: Pivots,
    /// At most `gapᵢⱼ`, at `i * len + j`, even after the rounding of a query's `g` by the pivots.
    gaps: Vec<f32>,
}

impl Cells {
    /// The cells, and the rows in each.
    pub fn new(
        context: &Context,
        quantiser: &Quantiser,
        data: Matrix,
        pivots: Pivots,
    ) -> Result<(Self, Grouping)> {
        let (n_rows, len) = (data.n_rows(), pivots.len());
        let assign = |rows| {
            let mut by_cell = filled(f32::INFINITY, len * len)?;
            let homes =
                pivots.assign(context, quantiser, data, rows, |home, square, closeness| {
                    let own = closeness[home] - 4.0 * SINGLE_ERROR as f32 * square;
                    let panels = by_cell[home * len..].as_chunks_mut().0.iter_mut();
                    dispatch!(simd => for (gaps, others) in panels.zip(closeness.as_chunks().0) {
                        let found = -f32x16::load_array_ref(simd, others) + own;
                        f32x16::load_array_ref(simd, gaps).min(found).store_array(gaps);
                    });
                })?;
            Ok((homes, by_cell))
        };
        let merge = |(homes, gaps): &mut (Vec<u32>, Vec<f32>),
                     (more, others): (Vec<u32>, Vec<f32>)| {
            homes.extend(more);
            gaps.iter_mut().zip(others).for_each(|(gap, other)| *gap = gap.min(other));
        };
        let start = (with_capacity(n_rows)?, filled(f32::INFINITY, len * len)?);
        let nanos = n_rows * (100 + data.n_cols());
        let (homes, by_cell) =
            context.fold(blocks(n_rows, 48 * len), nanos, assign, start, merge)?;
        let gap = |i: usize, j: usize| {
            by_cell[j * len + i]
                - 8.0 * SINGLE_ERROR as f32 * (pivots.squares[i] + pivots.squares[j])
        };
        let gaps = collect((0..len * len).map(|at| gap(at / len, at % len)))?;
        Ok((Self { pivots, gaps }, Grouping::new(&homes, len)?))
    }

    /// Replaces a query's `g` by the least `D²` in each cell, and returns the query's own cell.
    pub fn bound(&self, square: f64, closeness: &mut [f32]) -> usize {
        let (home, len) = (nearest(closeness), self.pivots.len());
        let own = closeness[home] - (4.0 * SINGLE_ERROR * square) as f32 - 1e-28;
        let from_home = self.gaps[home * len..].iter().zip(&self.pivots.spans[home * len..]);
        dispatch!(_ => for (value, (gap, span)) in closeness.iter_mut().zip(from_home) {
            let distance = (gap + (own - *value)) / span;
            *value = if distance > 0.0 { distance * distance } else { 0.0 };
        });
        home
    }
}
