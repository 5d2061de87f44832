//! Moves values between the lanes of vectors.

use fearless_simd::prelude::*;
use fearless_simd::{f64x2, f64x4};

/// Turns two neighbouring cells of four lines into two vectors across the lines.
#[inline(always)]
pub fn transpose_pairs<S: Simd>(simd: S, pairs: [&[f64; 2]; 4]) -> [f64x4<S>; 2] {
    let [a, b, c, d] = pairs;
    let ac = f64x2::load_array_ref(simd, a).combine(f64x2::load_array_ref(simd, c));
    let bd = f64x2::load_array_ref(simd, b).combine(f64x2::load_array_ref(simd, d));
    // Each pair of slides compiles to one shuffle.
    [
        ac.slide_within_blocks::<1>(ac).slide_within_blocks::<1>(bd),
        ac.slide_within_blocks::<1>(bd.slide_within_blocks::<1>(bd)),
    ]
}
