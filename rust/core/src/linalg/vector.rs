//! Arithmetic on vectors of any length, with the same bits at every SIMD level.

use fearless_simd::f64x8;
use fearless_simd::prelude::*;

use crate::data::Row;
use crate::dispatch;

/// A shorter vector does not fill the registers, so choosing a SIMD level would be time lost.
const SHORT: usize = 8;

#[inline]
pub fn add_to(total: &mut [f64], part: &[f64]) {
    add_scaled(total, 1.0, part);
}

/// `total += scale × part`.
#[inline]
pub fn add_scaled(total: &mut [f64], scale: f64, part: &[f64]) {
    if part.len() < SHORT {
        return Row::Dense(part).add_scaled_to(scale, total);
    }
    add_scaled_long(total, scale, part);
}

fn add_scaled_long(total: &mut [f64], scale: f64, part: &[f64]) {
    dispatch!(_ => Row::Dense(part).add_scaled_to(scale, total));
}

#[inline]
pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    if a.len() < SHORT {
        return a.iter().zip(b).fold(0.0, |sum, (a, b)| sum + a * b);
    }
    dot_long(a, b)
}

fn dot_long(a: &[f64], b: &[f64]) -> f64 {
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
