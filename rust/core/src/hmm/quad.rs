//! Rows of one number per state, padded to whole vectors.
//!
//! A tile holds several streams, interleaved so that one step of all of them is contiguous:
//!
//! ```text
//! step 0: | stream 0 | stream 1 | stream 2 | stream 3 |      each cell is `quads` long, and
//! step 1: | stream 0 | stream 1 | stream 2 | stream 3 |      a stream's rows are `stride` apart
//! ```

use std::ops::{Deref, DerefMut};

use fearless_simd::prelude::*;
use fearless_simd::{f64x2, f64x4, f64x8};

use crate::numeric::Buffer;
use crate::numeric::elementary::exp_flushed;
use crate::{Result, dispatch};

pub type Quad = [f64; 4];

/// The logarithm of zero.
pub const NEVER: f64 = f64::NEG_INFINITY;

/// Likelihoods this far below a row's best (2⁻⁶⁰⁰) become 0, which keeps products from subnormals.
const FLUSH_BELOW: f64 = -416.0;

/// The length of a row: one quad, or whole pairs of them.
pub fn quads_for(states: usize) -> usize {
    if states <= 4 { 1 } else { 2 * states.div_ceil(8) }
}

/// Aligned storage that only grows.
#[derive(Default)]
pub struct Quads(Buffer<f64>);

impl Quads {
    pub fn zeros(len: usize) -> Result<Self> {
        Buffer::zeros_2d(len, 4).map(Self)
    }

    /// `rows` rows of `entry(row, state)`, with `padding` past the last state.
    pub fn from_fn(
        rows: usize,
        states: usize,
        padding: f64,
        entry: impl Fn(usize, usize) -> f64,
    ) -> Result<Self> {
        let width = 4 * quads_for(states);
        let mut values = Buffer::zeros_2d(rows, width)?;
        for (index, row) in values.chunks_exact_mut(width).enumerate() {
            for (state, value) in row.iter_mut().enumerate() {
                *value = if state < states { entry(index, state) } else { padding };
            }
        }
        Ok(Self(values))
    }

    /// The first `len` quads. Their contents are lost if the storage has to grow.
    pub fn first(&mut self, len: usize) -> Result<&mut [Quad]> {
        if self.len() < len {
            *self = Self::zeros(len)?;
        }
        Ok(&mut self[..len])
    }
}

impl Deref for Quads {
    type Target = [Quad];

    #[inline(always)]
    fn deref(&self) -> &[Quad] {
        self.0.as_chunks().0
    }
}

impl DerefMut for Quads {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [Quad] {
        self.0.as_chunks_mut().0
    }
}

#[inline(always)]
pub fn load<S: Simd>(simd: S, quad: &Quad) -> f64x4<S> {
    f64x4::load_array_ref(simd, quad)
}

#[inline(always)]
pub fn splat<S: Simd>(simd: S, value: f64) -> f64x4<S> {
    f64x4::splat(simd, value)
}

#[inline(always)]
pub fn add_to<S: Simd>(total: &mut Quad, value: f64x4<S>) {
    (load(value.token(), total) + value).store_array(total);
}

#[inline(always)]
pub fn octets(quads: &[Quad]) -> &[[f64; 8]] {
    quads.as_flattened().as_chunks().0
}

#[inline(always)]
pub fn octets_mut(quads: &mut [Quad]) -> &mut [[f64; 8]] {
    quads.as_flattened_mut().as_chunks_mut().0
}

/// Lane `j` takes lane `j ^ 1`.
#[inline(always)]
pub fn swap_neighbours<S: Simd, V: SimdFloat<S, Element = f64>>(v: V) -> V {
    v.slide_within_blocks::<1>(v)
}

/// Lane `j` takes lane `j ^ 2`.
#[inline(always)]
pub fn swap_halves<S: Simd>(v: f64x4<S>) -> f64x4<S> {
    let (low, high) = v.split();
    high.combine(low)
}

/// The largest lane, in every lane.
#[inline(always)]
pub fn spread_max<S: Simd>(v: f64x4<S>) -> f64x4<S> {
    let pairs = v.max(swap_neighbours(v));
    pairs.max(swap_halves(pairs))
}

/// The largest entry of a row, in every lane.
#[inline(always)]
pub fn row_max<S: Simd>(simd: S, row: &[Quad]) -> f64x4<S> {
    let mut top = load(simd, &row[0]);
    for quad in &row[1..] {
        top = top.max(load(simd, quad));
    }
    spread_max(top)
}

pub fn largest(values: &[f64]) -> f64 {
    values.iter().fold(NEVER, |top, &value| if value > top { value } else { top })
}

/// Shifts logarithms so that the largest is 0, unless all are −∞. Returns the largest.
pub fn centre(logs: &mut [f64]) -> f64 {
    let top = largest(logs);
    if top > NEVER {
        logs.iter_mut().for_each(|value| *value -= top);
    }
    top
}

pub fn fill_rows(tile: &mut [Quad], stride: usize, quads: usize, value: f64) {
    for row in tile.chunks_mut(stride) {
        row[..quads].fill([value; 4]);
    }
}

/// Turns `count` rows of logarithms into likelihoods whose largest in each row is 1. Returns the sum
/// of the logarithms of what they were divided by.
pub fn exponentiate(tile: &mut [Quad], stride: usize, count: usize, states: usize) -> f64 {
    match states {
        ..=2 => dispatch!(simd => exponentiate_pairs(simd, tile, stride, count)),
        3..=4 => dispatch!(simd => exponentiate_quads(simd, tile, stride, count)),
        _ => dispatch!(simd => exponentiate_rows(simd, tile, stride, count, quads_for(states))),
    }
}

#[inline(always)]
fn relative_likelihood<S: Simd>(logs: f64x8<S>, top: f64x8<S>) -> f64x8<S> {
    let shifted = logs - top;
    shifted.simd_ge(FLUSH_BELOW).select(exp_flushed(shifted), f64x8::splat(logs.token(), 0.0))
}

/// Two states: four rows share a vector.
#[inline(always)]
fn exponentiate_pairs<S: Simd>(simd: S, tile: &mut [Quad], stride: usize, count: usize) -> f64 {
    let zero = f64x2::splat(simd, 0.0);
    let mut total = f64x8::splat(simd, 0.0);
    for first in (0..count).step_by(4) {
        let mut pairs = [zero; 4];
        for row in 0..4 {
            if first + row < count {
                pairs[row] = load(simd, &tile[(first + row) * stride]).split().0;
            }
        }
        let logs = pairs[0].combine(pairs[1]).combine(pairs[2].combine(pairs[3]));
        let top = logs.max(swap_neighbours(logs));
        total += top;
        let (low, high) = relative_likelihood(logs, top).split();
        let pairs = [low.split().0, low.split().1, high.split().0, high.split().1];
        for row in 0..4 {
            if first + row < count {
                pairs[row].combine(zero).store_array(&mut tile[(first + row) * stride]);
            }
        }
    }
    (total[0] + total[2]) + (total[4] + total[6])
}

/// Three or four states: two rows share a vector.
#[inline(always)]
fn exponentiate_quads<S: Simd>(simd: S, tile: &mut [Quad], stride: usize, count: usize) -> f64 {
    let mut total = f64x8::splat(simd, 0.0);
    for first in (0..count).step_by(2) {
        let (at, paired) = (first * stride, first + 1 < count);
        let low = load(simd, &tile[at]);
        let high = if paired { load(simd, &tile[at + stride]) } else { splat(simd, 0.0) };
        let top = spread_max(low).combine(spread_max(high));
        total += top;
        let (low, high) = relative_likelihood(low.combine(high), top).split();
        low.store_array(&mut tile[at]);
        if paired {
            high.store_array(&mut tile[at + stride]);
        }
    }
    total[0] + total[4]
}

#[inline(always)]
fn exponentiate_rows<S: Simd>(
    simd: S,
    tile: &mut [Quad],
    stride: usize,
    count: usize,
    quads: usize,
) -> f64 {
    let mut total = 0.0;
    for row in tile.chunks_mut(stride).take(count) {
        let row = &mut row[..quads];
        let top = row_max(simd, row);
        total += top[0];
        for octet in octets_mut(row) {
            relative_likelihood(f64x8::load_array_ref(simd, octet), top.combine(top))
                .store_array(octet);
        }
    }
    total
}

/// Replaces each entry by its logarithm.
pub fn take_logarithms(values: &mut [Quad]) {
    dispatch!(simd => for quad in values.iter_mut() {
        crate::numeric::elementary::ln(load(simd, quad)).store_array(quad);
    });
}
