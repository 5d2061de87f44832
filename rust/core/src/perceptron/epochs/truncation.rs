//! The cumulative L1 penalty.

use fearless_simd::f64x4;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::row::Row;

/// Moves the weights of the row's non-zero columns towards 0 by what they have not paid of `due`.
#[simd]
pub fn truncate<S: Simd, const SIZE: usize, const SPARSE: bool>(
    simd: S,
    row: Row<SPARSE>,
    (due, scale): (f64, f64),
    weights: &mut [f64],
    paid: &mut [f64],
) {
    let factors = (due, scale, scale.recip());
    if SPARSE {
        for (&x, &column) in row.values.as_flattened().iter().zip(row.columns.as_flattened()) {
            let at = column as usize * SIZE..(column as usize + 1) * SIZE;
            pay(f64x4::splat(simd, x), factors, &mut weights[at.clone()], &mut paid[at]);
        }
        return;
    }
    let groups = weights.chunks_exact_mut(4 * SIZE).zip(paid.chunks_exact_mut(4 * SIZE));
    for (x, (weights, paid)) in row.values.iter().zip(groups) {
        for (weights, paid) in weights.chunks_exact_mut(4).zip(paid.chunks_exact_mut(4)) {
            pay(f64x4::load_array_ref(simd, x), factors, weights, paid);
        }
    }
}

/// [`truncate`] on one weight or four.
#[inline(always)]
fn pay<S: Simd>(
    x: f64x4<S>,
    (due, scale, inverse): (f64, f64, f64),
    weights: &mut [f64],
    paid: &mut [f64],
) {
    let (simd, len) = (x.token(), weights.len());
    let (before, so_far) = match len {
        1 => (f64x4::splat(simd, weights[0]), f64x4::splat(simd, paid[0])),
        _ => (f64x4::from_slice(simd, weights), f64x4::from_slice(simd, paid)),
    };
    let owed = (f64x4::splat(simd, 1.0).copysign(before) * so_far + due) * inverse;
    let smaller = before.abs() - owed;
    let moved =
        (smaller.simd_gt(0.0) & before.simd_ne(0.0)).select(smaller, f64x4::splat(simd, 0.0));
    let after = x.simd_eq(0.0).select(before, moved * f64x4::splat(simd, 1.0).copysign(before));
    weights.copy_from_slice(&after.as_slice()[..len]);
    paid.copy_from_slice(&(so_far + (after - before) * scale).as_slice()[..len]);
}
