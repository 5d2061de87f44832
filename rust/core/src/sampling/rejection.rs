//! The accept-or-reject decision: keep a proposal `x` if `u M q(x) < p(x)`.

use std::ops::Range;

use fearless_simd::f64x8;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use crate::memory::{with_capacity, zeros};
use crate::runtime::blocks;
use crate::simd::elementary::exp;
use crate::{Context, Result, dispatch, ensure};

/// A tight bound may be broken by this factor through rounding alone.
const SLACK: f64 = 1.0 + 1e-9;

const BLOCK: usize = 1 << 13;

/// For each proposal `p(x)`, `ln q(x)` and `u`.
#[derive(Clone, Copy)]
pub struct Proposals<'a> {
    pub densities: &'a [f64],
    pub log_proposals: &'a [f64],
    pub uniforms: &'a [f64],
}

#[derive(Debug, PartialEq)]
pub enum Decision {
    /// The indices of those that are kept.
    Accepted(Vec<i64>),
    /// The first index at which `0 ≤ p ≤ M q` fails.
    BoundFails(usize),
}

pub fn accept(context: &Context, proposals: Proposals, log_bound: f64) -> Result<Decision> {
    let len = proposals.densities.len();
    ensure!(
        proposals.log_proposals.len() == len && proposals.uniforms.len() == len,
        "there are {len} points, but {} uniforms",
        proposals.uniforms.len()
    );
    let decide = |range| dispatch!(simd => decide(simd, proposals, range, log_bound));
    let mut accepted = with_capacity(len)?;
    for decision in context.map(blocks(len, BLOCK), 2 * len, decide)? {
        match decision {
            Decision::Accepted(indices) => accepted.extend(indices),
            failure => return Ok(failure),
        }
    }
    Ok(Decision::Accepted(accepted))
}

#[simd]
fn decide<S: Simd>(
    simd: S,
    proposals: Proposals,
    range: Range<usize>,
    log_bound: f64,
) -> Result<Decision> {
    let (first, densities) = (range.start, &proposals.densities[range.clone()]);
    let log_proposals = &proposals.log_proposals[range.clone()];
    let uniforms = &proposals.uniforms[range];
    let mut accepted = zeros(densities.len() + 8)?;
    let mut count = 0;
    for start in (0..densities.len()).step_by(8) {
        // A density of 0 pads the last vector: it is valid, and never accepted.
        let density = load_padded(simd, &densities[start..]);
        let envelope = exp(load_padded(simd, &log_proposals[start..]) + log_bound);
        let ceiling = envelope.mul_add_precise(SLACK, f64::MIN_POSITIVE);
        let valid = (density.simd_ge(0.0) & density.simd_le(ceiling)).to_bitmask();
        if valid != 0xff {
            return Ok(Decision::BoundFails(first + start + valid.trailing_ones() as usize));
        }
        let keep = (load_padded(simd, &uniforms[start..]) * envelope).simd_lt(density).to_bitmask();
        for lane in 0..8 {
            accepted[count] = (first + start + lane) as i64;
            count += (keep >> lane & 1) as usize;
        }
    }
    accepted.truncate(count);
    Ok(Decision::Accepted(accepted))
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
