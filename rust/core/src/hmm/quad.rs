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
use crate::numeric::elementary::exp_each;
use crate::{Result, dispatch};

pub type Quad = [f64; 4];

/// The logarithm of zero.
pub const NEVER: f64 = f64::NEG_INFINITY;

/// Likelihoods this far below a row's best (2⁻⁶⁰⁰) become 0, which keeps products from subnormals.
const FLUSH_BELOW: f64 = -416.0;

/// Vectors whose exponentials are worked out together.
pub const AT_ONCE: usize = 3;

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
    let tile = &mut tile[..(count - 1) * stride + quads_for(states)];
    match states {
        ..=2 => dispatch!(simd => exponentiate_small::<_, 4>(simd, tile, stride, count)),
        3..=4 => dispatch!(simd => exponentiate_small::<_, 2>(simd, tile, stride, count)),
        _ => dispatch!(simd => {
            let (quads, whole, mut total) = (quads_for(states), count - count % AT_ONCE, 0.0);
            for first in (0..whole).step_by(AT_ONCE) {
                total += exponentiate_large::<_, AT_ONCE>(simd, &mut tile[first * stride..], stride, quads);
            }
            for row in whole..count {
                total += exponentiate_large::<_, 1>(simd, &mut tile[row * stride..], stride, quads);
            }
            total
        }),
    }
}

/// `eˣ` for `x ≤ 0`, flushed; also 0 for NaN, which is what an impossible row less its best is.
#[inline(always)]
pub fn relative_likelihoods<S: Simd, const N: usize>(logs: [f64x8<S>; N]) -> [f64x8<S>; N] {
    let mut values = exp_each(logs);
    for i in 0..N {
        let zero = f64x8::splat(logs[i].token(), 0.0);
        values[i] = logs[i].simd_ge(FLUSH_BELOW).select(values[i], zero);
    }
    values
}

/// `ROWS` rows share a vector: four with two states, or two with four.
#[inline(always)]
fn exponentiate_small<S: Simd, const ROWS: usize>(
    simd: S,
    tile: &mut [Quad],
    stride: usize,
    count: usize,
) -> f64 {
    let (mut total, mut first) = (f64x8::splat(simd, 0.0), 0);
    while first + AT_ONCE * ROWS <= count {
        total += exponentiate_vectors::<S, ROWS, AT_ONCE>(
            simd,
            &mut tile[first * stride..],
            stride,
            usize::MAX,
        );
        first += AT_ONCE * ROWS;
    }
    while first < count {
        total += exponentiate_vectors::<S, ROWS, 1>(
            simd,
            &mut tile[first * stride..],
            stride,
            count - first,
        );
        first += ROWS;
    }
    if ROWS == 4 { (total[0] + total[2]) + (total[4] + total[6]) } else { total[0] + total[4] }
}

/// Takes `N` vectors of rows, or `count` rows if that is fewer. Returns the sums of their maxima.
#[inline(always)]
fn exponentiate_vectors<S: Simd, const ROWS: usize, const N: usize>(
    simd: S,
    tile: &mut [Quad],
    stride: usize,
    count: usize,
) -> f64x8<S> {
    let mut total = f64x8::splat(simd, 0.0);
    let mut logs = [total; N];
    for i in 0..N {
        let mut rows = [splat(simd, 0.0); 4];
        for row in 0..ROWS {
            if i * ROWS + row < count {
                rows[row] = load(simd, &tile[(i * ROWS + row) * stride]);
            }
        }
        let [a, b, c, d] = rows;
        let (values, top) = if ROWS == 4 {
            let values = a.split().0.combine(b.split().0).combine(c.split().0.combine(d.split().0));
            (values, values.max(swap_neighbours(values)))
        } else {
            (a.combine(b), spread_max(a).combine(spread_max(b)))
        };
        logs[i] = values - top;
        total += top;
    }
    let (values, zero) = (relative_likelihoods(logs), f64x2::splat(simd, 0.0));
    for i in 0..N {
        let (low, high) = values[i].split();
        let ((a, b), (c, d)) = (low.split(), high.split());
        for row in 0..ROWS {
            if i * ROWS + row < count {
                let quad =
                    if ROWS == 4 { [a, b, c, d][row].combine(zero) } else { [low, high][row] };
                quad.store_array(&mut tile[(i * ROWS + row) * stride]);
            }
        }
    }
    total
}

/// Takes `N` rows, and returns the sum of their maxima.
#[inline(always)]
fn exponentiate_large<S: Simd, const N: usize>(
    simd: S,
    tile: &mut [Quad],
    stride: usize,
    quads: usize,
) -> f64 {
    let (mut tops, mut total) = ([splat(simd, 0.0); N], 0.0);
    for row in 0..N {
        tops[row] = row_max(simd, &tile[row * stride..][..quads]);
        total += tops[row][0];
    }
    let tile = octets_mut(tile);
    for octet in 0..quads / 2 {
        let mut logs = [f64x8::splat(simd, 0.0); N];
        for row in 0..N {
            let own = f64x8::load_array_ref(simd, &tile[row * (stride / 2) + octet]);
            logs[row] = own - tops[row].combine(tops[row]);
        }
        let values = relative_likelihoods(logs);
        for row in 0..N {
            values[row].store_array(&mut tile[row * (stride / 2) + octet]);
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
