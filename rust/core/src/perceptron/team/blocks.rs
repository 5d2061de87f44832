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

use super::Team;
use super::row::sum_each;
use crate::perceptron::batch::{Batch, Preview, Quad};

pub const BLOCK: usize = 4;

/// On longer rows the products between them cost more than the branches.
const MOST_TERMS: f64 = 32.0;

/// What holds throughout one batch.
#[derive(Clone, Copy)]
pub struct Bounds {
    largest_step: f64,
    /// A score further from 0 than this has the sign that the textbook loop would find.
    doubt: f64,
}

impl Team {
    /// `None` if the rows are too long, or if a score might overflow, which blocks would not notice.
    pub(super) fn block_bounds(&self, n_rows: usize) -> Option<Bounds> {
        let [negative, positive] = self.steps[0];
        let largest_step = positive.max(-negative);
        let travel = largest_step * n_rows as f64;
        let weight = self.largest_weight + travel * self.largest_value;
        let score =
            self.most_terms * self.largest_value * weight + self.intercepts[0].abs() + travel;
        let doubt = 2.0 * f64::EPSILON * (self.most_terms + 2.0 * BLOCK as f64) * score;
        let suits = self.most_terms <= MOST_TERMS && negative != 0.0 && positive != 0.0;
        (suits && score < 1e300 && self.largest_value < 1e150)
            .then_some(Bounds { largest_step, doubt })
    }

    /// Learns from the batch's rows from `first` on. Returns where it stopped: short of the last
    /// few rows, or at a block with a score whose sign is in doubt.
    #[simd]
    pub(super) fn visit_blocks<S: Simd>(
        &mut self,
        simd: S,
        batch: &Batch,
        preview: Preview,
        first: usize,
        Bounds { largest_step, doubt }: Bounds,
    ) -> usize {
        let zero = f64x4::splat(simd, 0.0);
        let one = f64::from(self.rule.fit_intercept);
        let (label, [on_negative, on_positive]) = (self.labels[0], self.steps[0]);
        let (mut intercept, mut mistakes, mut loss) = (self.intercepts[0], 0, zero);
        let weights = self.weights.as_chunks_mut::<4>().0;
        let (len, mut next) = (weights.len(), first);
        let mut values = &batch.values[first * len..];
        for &[a, b, c, d] in batch.labels[first..].as_chunks().0 {
            let mut rows = [&values[..0]; BLOCK];
            for (offset, row) in rows.iter_mut().enumerate() {
                preview.request(next + offset);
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
            if scores.abs().simd_le(doubt).any_true() {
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
        self.intercepts[0] = intercept;
        self.tallies[0].mistakes += mistakes;
        self.tallies[0].loss += loss.reduce_sum();
        self.largest_weight += mistakes as f64 * largest_step * self.largest_value;
        next
    }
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
