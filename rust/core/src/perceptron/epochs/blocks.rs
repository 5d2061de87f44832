//! The plain rule for a lone output on short dense rows, without a branch on each row's mistake.
//!
//! A mispredicted branch costs more than a short row's arithmetic. So four rows, one per lane, are
//! scored with the same weights, and each step then corrects the later scores:
//!
//! ```text
//! f(xⱼ) ← f(xⱼ) + stepᵢ (xᵢ · xⱼ + 1)        for i < j, where stepᵢ is 0 if row i is right
//! ```

use fearless_simd::prelude::*;
use fearless_simd::{f64x4, i64x4};
use fearless_simd_macros::simd;

use super::batch::{Batch, Quad};
use super::row::sum_each;

pub const BLOCK: usize = 4;

/// On longer rows the products between them cost more than the branches.
pub const MOST_TERMS: f64 = 32.0;

/// A lone output, and what it has met in the blocks.
pub struct Output<'a> {
    pub weights: &'a mut [Quad],
    pub intercept: f64,
    pub fit_intercept: bool,
    pub label: i64,
    /// On a negative and on a positive row. Neither is 0.
    pub steps: [f64; 2],
    /// A score further from 0 than this has the sign that the textbook loop would find.
    pub rounding_bound: f64,
    pub mistakes: usize,
    pub loss: f64,
}

/// Learns from the batch's rows from `first` on. Returns where it stopped: short of the last few
/// rows, or at a block with a score within rounding of 0.
#[simd]
pub fn visit<S: Simd>(simd: S, output: &mut Output, batch: &Batch, first: usize) -> usize {
    let Output { label, steps: [on_negative, on_positive], rounding_bound, .. } = *output;
    let (zero, one) = (f64x4::splat(simd, 0.0), f64::from(output.fit_intercept));
    let (mut intercept, mut mistakes, mut loss) = (output.intercept, 0, zero);
    let weights = &mut *output.weights;
    let (len, mut next) = (weights.len(), first);
    let mut values = &batch.values[first * len..];
    for &[a, b, c, d] in batch.labels[first..].as_chunks().0 {
        let mut rows = [&values[..0]; BLOCK];
        for row in &mut rows {
            (*row, values) = values.split_at(len);
        }
        let positive =
            i64x4::load_array(simd, [a.into(), b.into(), c.into(), d.into()]).simd_eq(label);
        let full =
            positive.select(f64x4::splat(simd, on_positive), f64x4::splat(simd, on_negative));
        let (products, effects) = block_products(simd, rows, weights, one);
        let mut scores = products + intercept;
        for row in 0..BLOCK - 1 {
            let steps = (scores.simd_gt(0.0) ^ positive).select(full, zero);
            scores = effects[row].mul_add_precise(steps[row], scores);
        }
        if scores.abs().simd_le(rounding_bound).any_true() {
            break;
        }
        let wrong = scores.simd_gt(0.0) ^ positive;
        let steps = wrong.select(full, zero).to_array();
        // In their order, so that the weights round as they would row by row.
        for quad in 0..len {
            let mut w = f64x4::load_array_ref(simd, &weights[quad]);
            for row in 0..BLOCK {
                w += f64x4::load_array_ref(simd, &rows[row][quad]) * steps[row];
            }
            w.store_array(&mut weights[quad]);
        }
        steps.iter().for_each(|step| intercept += step * one);
        mistakes += wrong.to_bitmask().count_ones() as usize;
        loss += wrong.select(scores.abs(), zero);
        next += BLOCK;
    }
    (output.intercept, output.mistakes, output.loss) = (intercept, mistakes, loss.reduce_sum());
    next
}

/// The rows' products with the weights, and what a unit step on each row adds to the later scores.
#[inline(always)]
fn block_products<S: Simd>(
    simd: S,
    rows: [&[Quad]; BLOCK],
    weights: &[Quad],
    one: f64,
) -> (f64x4<S>, [f64x4<S>; BLOCK - 1]) {
    let zero = f64x4::splat(simd, 0.0);
    let (mut products, mut effects) = ([zero; BLOCK], [[zero; BLOCK]; BLOCK - 1]);
    for row in 0..BLOCK - 1 {
        effects[row][row + 1..].fill(f64x4::load_array(simd, [one, 0.0, 0.0, 0.0]));
    }
    for quad in 0..weights.len() {
        let w = f64x4::load_array_ref(simd, &weights[quad]);
        let mut x = [zero; BLOCK];
        for row in 0..BLOCK {
            x[row] = f64x4::load_array_ref(simd, &rows[row][quad]);
            products[row] = x[row].mul_add_precise(w, products[row]);
            for earlier in 0..row {
                effects[earlier][row] = x[row].mul_add_precise(x[earlier], effects[earlier][row]);
            }
        }
    }
    let mut sums = [zero; BLOCK - 1];
    for row in 0..BLOCK - 1 {
        sums[row] = f64x4::load_array(simd, sum_each(effects[row]));
    }
    (f64x4::load_array(simd, sum_each(products)), sums)
}
