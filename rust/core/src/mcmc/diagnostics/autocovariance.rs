//! The first `K` autocovariances of many chains, averaged, in `O(log K)` per draw.
//!
//! Each chain is cut into segments of `K` draws. With `Xᵦ` the transform of segment `b`, padded with
//! zeros to `2K`, the products within it and from the segment before have the spectrum
//! `conj(Xᵦ + (−1)ᶠ Xᵦ₋₁) Xᵦ`. These are summed, and inverted once. Two stretches of chain share each
//! lane, as its real and imaginary parts: their cross terms fall in the result's imaginary part.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::fourier::{Complex, Entry, Fourier, LANES};
use crate::memory::{Buffer, collect, push};
use crate::{Context, Result, dispatch};

/// A stretch has at most this many segments, and so repeats a small share of its neighbour's work.
const STRETCH_SEGMENTS: usize = 32;

/// Part of one chain.
#[derive(Clone, Copy)]
struct Stretch<'a> {
    values: &'a [f64],
    /// The segment before it, if there is one.
    before: &'a [f64],
    mean: f64,
}

/// The mean over chains of their autocovariances about `means`, with each deviation multiplied by
/// `unit`. `lags` is a power of two, at least 2.
pub fn autocovariances(
    context: &Context,
    values: &[f64],
    means: &[f64],
    unit: f64,
    lags: usize,
) -> Result<Vec<f64>> {
    let (length, fourier) = (values.len() / means.len(), Fourier::new(2 * lags)?);
    let segments = length.div_ceil(lags);
    let stretch_len = lags * segments.div_ceil(segments.div_ceil(STRETCH_SEGMENTS));
    let mut stretches = Vec::new();
    for (chain, &mean) in values.chunks(length).zip(means) {
        for (index, values) in chain.chunks(stretch_len).enumerate() {
            let before = &chain[(index * stretch_len).saturating_sub(lags)..index * stretch_len];
            push(&mut stretches, Stretch { values, before, mean })?;
        }
    }
    // The spectrum, conjugated and in its natural order, so that a forward transform inverts it.
    let add_conjugate = |total: &mut Buffer<Entry>, spectrum: Buffer<Entry>| {
        for (place, [re, im]) in spectrum.iter().enumerate() {
            let sum = &mut total[reverse_bits(place, 2 * lags)];
            sum[0][0] += re.iter().sum::<f64>();
            sum[1][0] -= im.iter().sum::<f64>();
        }
    };
    let groups = stretches.chunks(2 * LANES * 8192usize.div_ceil(stretch_len));
    let work = |group| spectrum(context, &fourier, group, unit, lags);
    let mut total =
        context.fold(groups, 3 * values.len(), work, Buffer::zeros(2 * lags)?, add_conjugate)?;
    fourier.transform(context, &mut total)?;
    let divisor = (2 * lags) as f64 * values.len() as f64;
    collect((0..lags).map(|lag| total[reverse_bits(lag, 2 * lags)][0][0] / divisor))
}

fn reverse_bits(index: usize, len: usize) -> usize {
    index.reverse_bits() >> (len.leading_zeros() + 1)
}

/// The summed spectrum of `stretches`, lane by lane.
fn spectrum(
    context: &Context,
    fourier: &Fourier,
    stretches: &[Stretch],
    unit: f64,
    lags: usize,
) -> Result<Buffer<Entry>> {
    let zeros = || Buffer::<Entry>::zeros(2 * lags);
    let (mut sum, mut current, mut previous) = (zeros()?, zeros()?, zeros()?);
    for group in stretches.chunks(2 * LANES) {
        context.check()?;
        let transform = |out: &mut [Entry], segment: Option<usize>| {
            out.fill(Entry::default());
            for (slot, stretch) in group.iter().enumerate() {
                let from = |segment| stretch.values.get(segment * lags..).unwrap_or_default();
                let entries = bytemuck::cast_slice_mut::<_, [f64; 2 * LANES]>(&mut out[..lags]);
                for (entry, value) in entries.iter_mut().zip(segment.map_or(stretch.before, from)) {
                    entry[slot % (2 * LANES)] = (value - stretch.mean) * unit;
                }
            }
            fourier.transform(context, out)
        };
        let mut has_previous = group.iter().any(|stretch| !stretch.before.is_empty());
        if has_previous {
            transform(&mut previous, None)?;
        }
        let longest = group.iter().map(|stretch| stretch.values.len()).max().unwrap_or(0);
        for segment in 0..longest.div_ceil(lags) {
            transform(&mut current, Some(segment))?;
            let (before, weight) = if has_previous { (&previous, 1.0) } else { (&current, 0.0) };
            dispatch!(simd => accumulate(simd, &mut sum, &current, before, weight));
            std::mem::swap(&mut current, &mut previous);
            has_previous = true;
        }
    }
    Ok(sum)
}

/// `sum += conj(current ± weight × before) current`. In bit-reversed order the odd frequencies,
/// which take the minus, are the second half.
#[simd]
fn accumulate<S: Simd>(
    simd: S,
    sum: &mut [Entry],
    current: &[Entry],
    before: &[Entry],
    weight: f64,
) {
    let half = sum.len() / 2;
    for (place, ((sum, x), y)) in sum.iter_mut().zip(current).zip(before).enumerate() {
        let (total, x, y) =
            (Complex::load(simd, sum), Complex::load(simd, x), Complex::load(simd, y));
        let weight = if place < half { weight } else { -weight };
        let (re, im) = (x.re + y.re * weight, x.im + y.im * weight);
        let (re, im) = (total.re + (re * x.re + im * x.im), total.im + (re * x.im - im * x.re));
        *sum = Complex { re, im }.entry();
    }
}
