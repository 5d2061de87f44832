//! Arithmetic on parameter vectors, which are long for wide data.

use fearless_simd::f64x8;
use fearless_simd::prelude::*;

use crate::data::Row;
use crate::{Context, Result, dispatch};

/// Elements per item of parallel work.
pub const CHUNK: usize = 1 << 13;

pub fn add_to(total: &mut [f64], part: &[f64]) {
    add_scaled(total, 1.0, part);
}

/// `total += scale × part`.
pub fn add_scaled(total: &mut [f64], scale: f64, part: &[f64]) {
    dispatch!(_ => Row::Dense(part).add_scaled_to(scale, total));
}

pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    dispatch!(simd => Row::Dense(a).dot(simd, b))
}

/// The sum of `term` over the vectors' entries, taken in step.
pub fn sum_by<const N: usize>(vectors: [&[f64]; N], term: impl Fn([f64; N]) -> f64) -> f64 {
    dispatch!(simd => fold_terms(simd, vectors, term, #[inline(always)] |sums, terms| sums + terms).iter().sum())
}

/// The largest `term`, or 0. NaN is passed over.
pub fn largest_by<const N: usize>(vectors: [&[f64]; N], term: impl Fn([f64; N]) -> f64) -> f64 {
    let lanes = dispatch!(simd => fold_terms(simd, vectors, term, #[inline(always)] |most, terms| terms.simd_gt(most).select(terms, most)));
    lanes.into_iter().fold(0.0, f64::max)
}

/// Writes the terms out a piece at a time: that loop vectorises, and one that reduces would not.
#[inline(always)]
fn fold_terms<S: Simd, const N: usize>(
    simd: S,
    vectors: [&[f64]; N],
    term: impl Fn([f64; N]) -> f64,
    combine: impl Fn(f64x8<S>, f64x8<S>) -> f64x8<S>,
) -> [f64; 8] {
    const PIECE: usize = 64;
    let (mut lanes, mut terms) = (f64x8::splat(simd, 0.0), [0.0; PIECE]);
    for start in (0..vectors[0].len()).step_by(PIECE) {
        let (len, mut pieces) = (PIECE.min(vectors[0].len() - start), vectors);
        for piece in &mut pieces {
            *piece = &piece[start..][..len];
        }
        for i in 0..len {
            let mut entries = [0.0; N];
            for k in 0..N {
                entries[k] = pieces[k][i];
            }
            terms[i] = term(entries);
        }
        terms[len..].fill(0.0);
        for vector in terms.as_chunks::<8>().0 {
            lanes = combine(lanes, f64x8::from_slice(simd, vector));
        }
    }
    lanes.to_array()
}

/// `total += scale × part`, then `total · other`, in one trip through memory.
pub fn add_scaled_then_dot(
    context: &Context,
    total: &mut [f64],
    (scale, part): (f64, &[f64]),
    other: &[f64],
) -> Result<f64> {
    context.fold(
        total.chunks_mut(CHUNK).zip(part.chunks(CHUNK)).zip(other.chunks(CHUNK)),
        part.len() / 2,
        |((total, part), other)| {
            add_scaled(total, scale, part);
            Ok(dot(total, other))
        },
        0.0,
        |sum, term| *sum += term,
    )
}

pub fn difference(a: &[f64], b: &[f64]) -> Vec<f64> {
    a.iter().zip(b).map(|(a, b)| a - b).collect()
}

/// Subtracts from each of the rows, of length `width`, their mean.
pub fn centre_rows(rows: &mut [f64], width: usize) {
    let (mut mean, share) = (vec![0.0; width], width as f64 / rows.len() as f64);
    rows.chunks(width).for_each(|row| add_scaled(&mut mean, share, row));
    rows.chunks_mut(width).for_each(|row| add_scaled(row, -1.0, &mean));
}
