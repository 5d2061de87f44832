//! Eight streams of data side by side, one in each lane of a vector.
//!
//! A tile is a few steps of them. It has a strip for each state (or column of the data), and a strip
//! has a vector for each step: entry `state * steps + step`.

use std::f64::consts::{LN_2, LOG2_E};
use std::ops::{Deref, DerefMut};

use fearless_simd::prelude::*;
use fearless_simd::{f64x2, f64x8, mask64x8};

use crate::memory::Buffer;
use crate::simd::elementary::{exp_each, ln};
use crate::simd::has_wide_registers;
use crate::{Result, dispatch};

pub const LANES: usize = 8;

pub type Lanes = [f64; LANES];

/// The most steps in a tile.
pub const MOST_STEPS: usize = 144;

/// The logarithm of zero.
pub const NEVER: f64 = f64::NEG_INFINITY;

/// Adding this to a whole number below it leaves that number in the low bits.
pub const TWO_52: f64 = (1u64 << 52) as f64;

/// Likelihoods this far below a row's best (2⁻⁶⁰⁰) become 0, which keeps products from subnormals.
const FLUSH_BELOW: f64 = -416.0;

/// Covers `$range` with blocks of the listed sizes, largest first, so that a block's totals can stay
/// in registers. The body sees where its block begins, and the size as a constant.
macro_rules! in_blocks {
    ($first:ident, $size:ident in $range:expr, [$($each:literal $(if $fits:expr)?),*] $body:block) => {{
        let std::ops::Range { start: mut $first, end } = $range;
        $(while $($fits &&)? end - $first >= $each {
            const $size: usize = $each;
            $body
            $first += $size;
        })*
    }};
}
pub(in crate::hmm) use in_blocks;

/// Aligned storage that only grows.
#[derive(Default)]
pub struct Store(Buffer<f64>);

impl Store {
    /// The first `len` vectors. Their contents are lost if the storage has to grow.
    pub fn first(&mut self, len: usize) -> Result<&mut [Lanes]> {
        if self.len() < len {
            self.0 = Buffer::zeros_2d(len, LANES)?;
        }
        Ok(&mut self[..len])
    }

    pub fn zeros(&mut self, len: usize) -> Result<&mut [Lanes]> {
        let vectors = self.first(len)?;
        vectors.fill([0.0; LANES]);
        Ok(vectors)
    }
}

impl Deref for Store {
    type Target = [Lanes];

    #[inline(always)]
    fn deref(&self) -> &[Lanes] {
        self.0.as_chunks().0
    }
}

impl DerefMut for Store {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [Lanes] {
        self.0.as_chunks_mut().0
    }
}

#[inline(always)]
pub fn load<S: Simd>(simd: S, lanes: &Lanes) -> f64x8<S> {
    f64x8::load_array_ref(simd, lanes)
}

#[inline(always)]
pub fn splat<S: Simd>(simd: S, value: f64) -> f64x8<S> {
    f64x8::splat(simd, value)
}

#[inline(always)]
pub fn add_to<S: Simd>(total: &mut Lanes, value: f64x8<S>) {
    (load(value.token(), total) + value).store_array(total);
}

/// Overwrites the lanes that `chosen` marks.
#[inline(always)]
pub fn store_where<S: Simd>(chosen: mask64x8<S>, value: f64x8<S>, out: &mut Lanes) {
    chosen.select(value, load(value.token(), out)).store_array(out);
}

/// The sum of the lanes, in the same order at every level.
#[inline(always)]
pub fn total<S: Simd>(values: f64x8<S>) -> f64 {
    let (low, high) = values.split();
    let (low, high) = (low + high).split();
    let pair = low + high;
    pair[0] + pair[1]
}

/// The largest in each lane.
#[inline(always)]
pub fn top_of<S: Simd>(simd: S, vectors: &[Lanes]) -> f64x8<S> {
    let mut top = load(simd, &vectors[0]);
    for vector in &vectors[1..] {
        top = top.max(load(simd, vector));
    }
    top
}

/// `C` strips of a tile, from strip `first` on.
#[inline(always)]
pub fn strips<T, const C: usize>(tile: &[T], first: usize, steps: usize) -> [&[T]; C] {
    let mut strips: [&[T]; C] = [&[]; C];
    for c in 0..C {
        strips[c] = &tile[(first + c) * steps..][..steps];
    }
    strips
}

/// Transposes each 2 × 2 block that neighbouring lanes of the two vectors form.
#[inline(always)]
fn transpose_pairs<S: Simd>(a: f64x8<S>, b: f64x8<S>) -> [f64x8<S>; 2] {
    let odd = mask64x8::from_bitmask(a.token(), 0b1010_1010);
    [odd.select(b.slide_within_blocks::<1>(b), a), odd.select(b, a.slide_within_blocks::<1>(a))]
}

/// From a pair of numbers for each lane, a vector of the first and a vector of the second.
#[inline(always)]
pub fn from_pairs<S: Simd>(simd: S, pair: impl Fn(usize) -> [f64; 2]) -> [f64x8<S>; 2] {
    let mut p = [f64x2::splat(simd, 0.0); LANES];
    for lane in 0..LANES {
        p[lane] = f64x2::load_array(simd, pair(lane));
    }
    let even = p[0].combine(p[2]).combine(p[4].combine(p[6]));
    transpose_pairs(even, p[1].combine(p[3]).combine(p[5].combine(p[7])))
}

/// The inverse of [`from_pairs`].
#[inline(always)]
pub fn into_pairs<S: Simd>(first: f64x8<S>, second: f64x8<S>) -> [f64x2<S>; LANES] {
    let [even, odd] = transpose_pairs(first, second);
    let ((even_low, even_high), (odd_low, odd_high)) = (even.split(), odd.split());
    let ((p0, p2), (p4, p6)) = (even_low.split(), even_high.split());
    let ((p1, p3), (p5, p7)) = (odd_low.split(), odd_high.split());
    [p0, p1, p2, p3, p4, p5, p6, p7]
}

/// `mantissa · 2^exponent` again, with the mantissa in [1, 2).
#[inline(always)]
pub fn normalise<S: Simd>(mantissa: f64x8<S>, exponent: f64x8<S>) -> (f64x8<S>, f64x8<S>) {
    let bits = mantissa.to_bits();
    let own = f64x8::from_bits((bits >> 52) | TWO_52.to_bits()) - (TWO_52 + 1023.0);
    (f64x8::from_bits((bits & ((1u64 << 52) - 1)) | 1f64.to_bits()), exponent + own)
}

/// `2ⁿ` for a whole `n` of at most 1023; 0 if it is below −1000 or NaN.
#[inline(always)]
pub fn power_of_two<S: Simd>(n: f64x8<S>) -> f64x8<S> {
    let power = f64x8::from_bits((n + (TWO_52 + 1023.0)).to_bits() << 52);
    n.simd_ge(-1000.0).select(power, splat(n.token(), 0.0))
}

/// Shifts logarithms so that the largest is 0, unless all are −∞. Returns the largest.
pub fn centre(logs: &mut [f64]) -> f64 {
    let top = logs.iter().fold(NEVER, |top, &log| if log > top { log } else { top });
    if top > NEVER {
        logs.iter_mut().for_each(|value| *value -= top);
    }
    top
}

/// [`centre`] across the strips of a tile, at one step.
#[inline(always)]
pub fn centre_step<S: Simd>(simd: S, tile: &mut [Lanes], steps: usize, step: usize) -> f64x8<S> {
    let (mut top, mut at) = (load(simd, &tile[step]), step + steps);
    while at < tile.len() {
        top = top.max(load(simd, &tile[at]));
        at += steps;
    }
    let (shift, mut at) = (top.max(f64::MIN), step);
    while at < tile.len() {
        (load(simd, &tile[at]) - shift).store_array(&mut tile[at]);
        at += steps;
    }
    top
}

/// [`centre_step`] at every step. Returns the sum of the largest.
pub fn centre_tile(tile: &mut [Lanes], steps: usize) -> Lanes {
    dispatch!(simd => {
        let mut sum = splat(simd, 0.0);
        for step in 0..steps {
            sum += centre_step(simd, tile, steps, step);
        }
        sum.to_array()
    })
}

/// Turns a tile of logarithms into likelihoods whose largest at each step is 1. Returns the sum of
/// the logarithms of what they were divided by.
pub fn exponentiate(tile: &mut [Lanes], steps: usize) -> Lanes {
    if tile.len() == 2 * steps {
        return exponentiate_two(tile);
    }
    let log_scale = centre_tile(tile, steps);
    take_exponentials(tile);
    log_scale
}

/// Of two states only the less likely needs an exponential.
fn exponentiate_two(tile: &mut [Lanes]) -> Lanes {
    let (first, second) = tile.split_at_mut(tile.len() / 2);
    dispatch!(simd => {
        let (mut sum, zero, one) = (splat(simd, 0.0), splat(simd, 0.0), splat(simd, 1.0));
        for (first, second) in first.iter_mut().zip(&mut *second) {
            let (a, b) = (load(simd, first), load(simd, second));
            sum += a.max(b);
            (-(a - b).abs()).store_array(first);
            (a - b).store_array(second);
        }
        take_exponentials(first);
        for (first, second) in first.iter_mut().zip(second) {
            // The lead is NaN if both are impossible, and the lesser then 0.
            let (lesser, lead) = (load(simd, first), load(simd, second));
            lead.simd_ge(zero).select(one, lesser).store_array(first);
            lead.simd_lt(zero).select(one, lesser).store_array(second);
        }
        sum.to_array()
    })
}

/// Replaces each entry, which is at most 1, by its exponential: 0 if that is tiny, or for NaN.
pub fn take_exponentials(values: &mut [Lanes]) {
    dispatch!(simd => in_blocks!(first, N in 0..values.len(), [6 if has_wide_registers(simd), 3, 1] {
        let (values, zero) = (&mut values[first..first + N], splat(simd, 0.0));
        let mut logs = [zero; N];
        for i in 0..N {
            logs[i] = load(simd, &values[i]);
        }
        let powers = exp_each(logs);
        for i in 0..N {
            let kept = load(simd, &values[i]).simd_ge(FLUSH_BELOW);
            kept.select(powers[i], zero).store_array(&mut values[i]);
        }
    }));
}

/// Turns logarithms into mantissas, and writes their exponents.
pub fn split(logs: &mut [Lanes], exponents: &mut [Lanes]) {
    dispatch!(simd => for (log, exponent) in logs.iter_mut().zip(exponents) {
        let whole = (load(simd, log) * LOG2_E).round_ties_even();
        let rest = whole.mul_add_precise(-LN_2, load(simd, log));
        whole.store_array(exponent);
        // Where the rest is larger, the logarithm is infinite or has no fractional part left.
        rest.abs().simd_le(1.0).select(rest, splat(simd, 0.0)).store_array(log);
    });
    take_exponentials(logs);
}

/// Replaces each entry by its logarithm.
pub fn take_logarithms(values: &mut [f64]) {
    let (whole, rest) = values.as_chunks_mut::<LANES>();
    let mut last = [1.0; LANES];
    last[..rest.len()].copy_from_slice(rest);
    dispatch!(simd => for vectors in [whole, std::slice::from_mut(&mut last)] {
        for lanes in vectors {
            ln(load(simd, lanes)).store_array(lanes);
        }
    });
    rest.copy_from_slice(&last[..rest.len()]);
}

/// Hands `add` each `(i, j, Σ left[i] ∘ right[j])`, summed over the steps and lanes of two strips.
/// Of the strips on the left, `wanted(j)` suffice for strip `j` and the next three on the right.
#[inline(always)]
pub fn for_each_inner_product<S: Simd>(
    simd: S,
    (left, right): (&[Lanes], &[Lanes]),
    steps: usize,
    wanted: impl Fn(usize) -> std::ops::Range<usize>,
    mut add: impl FnMut(usize, usize, f64),
) {
    let wide = has_wide_registers(simd);
    in_blocks!(j, COLUMNS in 0..right.len() / steps, [4 if wide, 3 if wide, 2, 1] {
        let columns = strips::<_, COLUMNS>(right, j, steps);
        in_blocks!(i, ROWS in wanted(j), [4 if wide, 3 if wide, 2, 1] {
            let rows = strips::<_, ROWS>(left, i, steps);
            let mut sums = [[splat(simd, 0.0); COLUMNS]; ROWS];
            for t in 0..steps {
                for r in 0..ROWS {
                    for c in 0..COLUMNS {
                        let (a, b) = (load(simd, &rows[r][t]), load(simd, &columns[c][t]));
                        sums[r][c] = a.mul_add_precise(b, sums[r][c]);
                    }
                }
            }
            for r in 0..ROWS {
                for c in 0..COLUMNS {
                    add(i + r, j + c, total(sums[r][c]));
                }
            }
        });
    });
}
