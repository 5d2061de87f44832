//! Normal scores: `Φ⁻¹((rank − 3/8) / (n + 1/4))`, where ties share their mean rank.
//!
//! The values are never sorted as a whole. Each block of them is grouped by coarse *cells*; each
//! cell, gathered from all the blocks, is ranked within the cache by a counting sort; and each block
//! then reads its scores back in the original order. That makes R-hat 1.6 to 5 times as fast as the
//! standard library's sort does, from 10,000 draws on.

use std::hint::select_unpredictable;

use fearless_simd::f64x8;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use crate::memory::{Buffer, collect, push, reserve, resize, with_capacity, zeros};
use crate::simd::probit::probit;
use crate::{Context, Result, dispatch};

/// A place within a block fits 16 bits.
const BLOCK: usize = 1 << 15;

/// A slot of the counting sort with more values than this is not left to insertion sort.
const CROWDED: u32 = 24;

/// Intervals whose width is in proportion to their distance from the median, read off the leading
/// bits of that distance. They divide any unimodal law evenly enough, whatever its scale and tails.
struct Cells {
    centre: f64,
    shift: u32,
    nearest: u64,
    per_side: usize,
}

impl Cells {
    fn new(values: &[f64], key: impl Fn(f64) -> f64) -> Self {
        let stride = values.len().div_ceil(31);
        let mut sample: Vec<f64> = values.iter().step_by(stride).map(|&value| key(value)).collect();
        sample.sort_unstable_by(f64::total_cmp);
        let centre = Some(sample[sample.len() / 2]).filter(|x| x.is_finite()).unwrap_or(0.0);
        let spread = sample[sample.len() * 7 / 8] - sample[sample.len() / 8];
        let size = values.len().ilog2();
        let (bits, octaves) =
            (size.saturating_sub(14).clamp(1, 7), size.saturating_sub(2).clamp(1, 16));
        let (shift, per_side) = (52 - bits, (octaves as usize) << bits);
        let nearest =
            (((16.0 * spread).abs().to_bits() >> shift) + 1).saturating_sub(per_side as u64);
        Self { centre, shift, nearest, per_side }
    }

    #[inline(always)]
    fn of(&self, value: f64) -> usize {
        let offset = value - self.centre;
        let distance = (offset.abs().to_bits() >> self.shift).saturating_sub(self.nearest) as usize;
        // Below the centre, the complement counts down from `per_side − 1`.
        let flip = usize::from(offset < 0.0).wrapping_neg();
        self.per_side.wrapping_add(distance.min(self.per_side - 1) ^ flip)
    }
}

/// Writes the normal score of the `key` of each value. No key may be NaN.
pub fn normal_scores(
    context: &Context,
    values: &[f64],
    key: impl Fn(f64) -> f64 + Sync + Copy,
    scores: &mut [f64],
) -> Result<()> {
    let (count, cells) = (values.len(), Cells::new(values, key));
    let mut places = Buffer::<u16>::zeros(count)?;
    let blocks = values.chunks(BLOCK).zip(scores.chunks_mut(BLOCK)).zip(places.chunks_mut(BLOCK));
    let ends = context.map(blocks, 4 * count, |((values, grouped), places)| {
        let mut next = zeros::<u32>(2 * cells.per_side)?;
        for (place, &value) in places.iter_mut().zip(values) {
            let cell = cells.of(key(value));
            *place = cell as u16;
            next[cell] += 1;
        }
        counts_to_starts(&mut next);
        for (place, &value) in places.iter_mut().zip(values) {
            let next = &mut next[usize::from(*place)];
            grouped[*next as usize] = key(value);
            *place = *next as u16;
            *next += 1;
        }
        Ok(next)
    })?;
    score_cells(context, scores, &ends)?;
    let blocks = scores.chunks_mut(BLOCK).zip(places.chunks(BLOCK));
    context.for_each_with(
        blocks,
        count,
        || with_capacity(count.min(BLOCK)),
        |grouped, (scores, places)| {
            scores.clone_into(grouped);
            scores
                .iter_mut()
                .zip(places)
                .for_each(|(score, &at)| *score = grouped[usize::from(at)]);
            Ok(())
        },
    )
}

/// The least and the greatest value, in independent lanes that the compiler turns into vectors.
pub fn extremes(values: &[f64]) -> (f64, f64) {
    let widen = |(least, most): (f64, f64), (low, high): (f64, f64)| {
        (if low < least { low } else { least }, if high > most { high } else { most })
    };
    let ((whole, rest), empty) = (values.as_chunks::<8>(), (f64::INFINITY, f64::NEG_INFINITY));
    let (mut leasts, mut mosts) = ([empty.0; 8], [empty.1; 8]);
    for chunk in whole {
        for i in 0..8 {
            (leasts[i], mosts[i]) = widen((leasts[i], mosts[i]), (chunk[i], chunk[i]));
        }
    }
    leasts.into_iter().zip(mosts).chain(rest.iter().map(|&x| (x, x))).fold(empty, widen)
}

/// Returns the largest count.
fn counts_to_starts(counts: &mut [u32]) -> u32 {
    let (mut total, mut largest) = (0, 0);
    for count in counts {
        largest = largest.max(*count);
        total += std::mem::replace(count, total);
    }
    largest
}

/// Replaces the grouped values by their scores. `ends` says where each cell ends in each block.
fn score_cells(context: &Context, grouped: &mut [f64], ends: &[Vec<u32>]) -> Result<()> {
    let count = grouped.len();
    let mut blocks: Vec<&mut [f64]> = collect(grouped.chunks_mut(BLOCK))?;
    let (mut cells, mut below) = (Vec::new(), 0);
    for cell in 0..ends[0].len() {
        let mut pieces = Vec::new();
        for (block, ends) in blocks.iter_mut().zip(ends) {
            let len = ends[cell] - if cell > 0 { ends[cell - 1] } else { 0 };
            if let Some(piece) = block.split_off_mut(..len as usize).filter(|_| len > 0) {
                push(&mut pieces, piece)?;
            }
        }
        let len: usize = pieces.iter().map(|piece| piece.len()).sum();
        if len > 0 {
            push(&mut cells, (below, pieces))?;
        }
        below += len;
    }
    let new_scratch = || Ok(Scratch::default());
    context.for_each_with(cells.into_iter(), 12 * count, new_scratch, |scratch, (below, pieces)| {
        scratch.values.clear();
        reserve(&mut scratch.values, pieces.iter().map(|piece| piece.len()).sum())?;
        pieces.iter().for_each(|piece| scratch.values.extend_from_slice(piece));
        scratch.sort()?;
        scratch.score(below, count)?;
        let mut scores = &scratch.values[..];
        for piece in pieces {
            let (these, rest) = scores.split_at(piece.len());
            piece.copy_from_slice(these);
            scores = rest;
        }
        Ok(())
    })
}

/// Room to rank one cell.
#[derive(Default)]
struct Scratch {
    values: Vec<f64>,
    slots: Vec<u32>,
    next: Vec<u32>,
    /// Each value and its index.
    sorted: Vec<(f64, u32)>,
    scores: Vec<f64>,
}

impl Scratch {
    /// A counting sort on a grid of two slots per value, which leaves few of them out of order.
    fn sort(&mut self) -> Result<()> {
        let Self { values, slots, next, sorted, .. } = self;
        let ((least, greatest), last) = (extremes(values), (2 * values.len()).min(1 << 20));
        let scale = last as f64 / (greatest - least);
        slots.clear();
        // Adding 2⁵² leaves a small number, rounded, in the low bits.
        let slot = |&value: &f64| {
            let place = (value - least) * scale;
            let place = if place > 0.0 { place } else { 0.0 };
            let place = if place < last as f64 { place } else { last as f64 };
            (place + (1u64 << 52) as f64).to_bits() as u32
        };
        reserve(slots, values.len())?;
        slots.extend(values.iter().map(slot));
        next.clear();
        resize(next, last + 1, 0)?;
        slots.iter().for_each(|&slot| next[slot as usize] += 1);
        let largest = counts_to_starts(next);
        resize(sorted, values.len(), (0.0, 0))?;
        for (index, (&value, &slot)) in values.iter().zip(&*slots).enumerate() {
            let next = &mut next[slot as usize];
            sorted[*next as usize] = (value, index as u32);
            *next += 1;
        }
        if largest > CROWDED {
            let mut start = 0;
            for &end in next.iter() {
                if end - start > CROWDED {
                    sorted[start as usize..end as usize]
                        .sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
                }
                start = end;
            }
        }
        // One pass of bubble sort, without branches, puts right all the slots of two.
        let mut carried = sorted[0];
        for i in 1..sorted.len() {
            let pair = (carried, sorted[i]);
            (sorted[i - 1], carried) =
                select_unpredictable(pair.1.0 < pair.0.0, (pair.1, pair.0), pair);
        }
        sorted[values.len() - 1] = carried;
        for i in 1..sorted.len() {
            let (item, mut place) = (sorted[i], i);
            while place > 0 && item.0 < sorted[place - 1].0 {
                sorted[place] = sorted[place - 1];
                place -= 1;
            }
            sorted[place] = item;
        }
        Ok(())
    }

    /// Replaces the values by their scores, given that `below` of all `count` are less than these.
    fn score(&mut self, below: usize, count: usize) -> Result<()> {
        let Self { values, slots: firsts, sorted, scores, .. } = self;
        let len = sorted.len();
        // A run of ties shares the mean of its first and last index.
        let (mut first, mut tied) = (0, sorted[0].0);
        for (index, (out, item)) in firsts.iter_mut().zip(&*sorted).enumerate() {
            first = select_unpredictable(item.0 == tied, first, index as u32);
            (*out, tied) = (first, item.0);
        }
        resize(scores, len.next_multiple_of(8), 0.0)?;
        let (mut last, mut run) = (0, u32::MAX);
        for (index, (score, &first)) in scores.iter_mut().zip(&*firsts).enumerate().rev() {
            last = select_unpredictable(first == run, last, index as u32);
            (*score, run) = (f64::from(first + last), first);
        }
        let padding = scores[len - 1];
        scores[len..].fill(padding);
        dispatch!(simd => to_scores(simd, scores, below as f64, count as f64));
        sorted.iter().zip(&*scores).for_each(|(item, &score)| values[item.1 as usize] = score);
        Ok(())
    }
}

/// From twice each index within a cell to its score.
#[simd]
fn to_scores<S: Simd>(simd: S, doubled_indices: &mut [f64], below: f64, count: f64) {
    let (middle, unit) = (below - (count - 1.0) / 2.0, 1.0 / (count + 0.25));
    for chunk in doubled_indices.as_chunks_mut::<8>().0 {
        let from_middle = f64x8::from_slice(simd, chunk) * 0.5 + middle;
        let tail = (count / 2.0 + 0.125 - from_middle.abs()) * unit;
        *chunk = probit(from_middle * unit, tail).into();
    }
}
