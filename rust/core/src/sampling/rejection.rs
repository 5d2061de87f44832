//! The accept-or-reject decision: keep a proposal `x` if `u M q(x) < p(x)`.

use fearless_simd::f64x8;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use crate::simd::elementary::exp;
use crate::{Context, Result, dispatch, ensure};

/// A tight bound may be broken by this factor through rounding alone.
const SLACK: f64 = 1.0 + 1e-9;

const BLOCK: usize = 1 << 13;

/// The indices of the accepted proposals, from `p`, `ln q`, `ln M` and `u`; or else the first index
/// at which `0 ≤ p ≤ M q` fails.
pub fn accept(
    context: &Context,
    [densities, log_proposals, uniforms]: [&[f64]; 3],
    log_bound: f64,
) -> Result<std::result::Result<Vec<i64>, usize>> {
    let len = densities.len();
    ensure!(
        log_proposals.len() == len && uniforms.len() == len,
        "there are {len} points, but {} uniforms",
        uniforms.len()
    );
    let decide = |range: std::ops::Range<usize>| {
        let columns = [densities, log_proposals, uniforms].map(|column| &column[range.clone()]);
        Ok(dispatch!(simd => decide(simd, columns, log_bound, range.start)))
    };
    let parts = context.map(crate::runtime::blocks(len, BLOCK), 2 * len, decide)?;
    Ok(parts.into_iter().collect::<std::result::Result<Vec<_>, _>>().map(|parts| parts.concat()))
}

#[simd]
fn decide<S: Simd>(
    simd: S,
    [densities, log_proposals, uniforms]: [&[f64]; 3],
    log_bound: f64,
    first: usize,
) -> std::result::Result<Vec<i64>, usize> {
    let mut accepted = vec![0; densities.len() + 8];
    let mut count = 0;
    for start in (0..densities.len()).step_by(8) {
        // A density of 0 pads the last vector: it is valid, and never accepted.
        let density = load_padded(simd, &densities[start..]);
        let envelope = exp(load_padded(simd, &log_proposals[start..]) + log_bound);
        let ceiling = envelope.mul_add_precise(SLACK, f64::MIN_POSITIVE);
        let valid = (density.simd_ge(0.0) & density.simd_le(ceiling)).to_bitmask();
        if valid != 0xff {
            return Err(first + start + valid.trailing_ones() as usize);
        }
        let keep = (load_padded(simd, &uniforms[start..]) * envelope).simd_lt(density).to_bitmask();
        for lane in 0..8 {
            accepted[count] = (first + start + lane) as i64;
            count += (keep >> lane & 1) as usize;
        }
    }
    accepted.truncate(count);
    Ok(accepted)
}

#[inline(always)]
fn load_padded<S: Simd>(simd: S, values: &[f64]) -> f64x8<S> {
    if let Some(full) = values.first_chunk() {
        return f64x8::load_array_ref(simd, full);
    }
    let mut padded = [0.0; 8];
    padded[..values.len()].copy_from_slice(values);
    f64x8::load_array(simd, padded)
}
