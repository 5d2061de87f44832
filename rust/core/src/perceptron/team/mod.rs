//! The primal rule, for up to four outputs at once.
//!
//! Scores are summed in SIMD lanes. One so near 0 that the order of summation could change its sign
//! is summed again, column by column. So the mistakes, and with them the weights, are exactly those
//! of the textbook loop, whether the rows are dense or sparse.

mod blocks;
mod row;
mod truncation;

use std::ops::Range;

use blocks::BLOCK;
use fearless_simd::prelude::*;
use fearless_simd::{f64x4, i64x4};
use fearless_simd_macros::simd;
use row::{Row, place};
use truncation::truncate;

use super::batch::{Batch, Preview, Quad};
use crate::memory::Buffer;
use crate::{Result, dispatch};

pub const TEAM_SIZE: usize = 4;

/// The common factor is multiplied into the weights before it can lose them their range.
const SMALLEST_SCALE: f64 = 1e-9;

/// In place of 0, by which a step could not be divided.
const LEAST_SHRINKAGE: f64 = 1e-100;

const UNITS: [Quad; 4] = [[1., 0., 0., 0.], [0., 1., 0., 0.], [0., 0., 1., 0.], [0., 0., 0., 1.]];

/// One step, on a row `x` with sign `y` and weight `c`:
///
/// ```text
/// w ← max(0, 1 − rate × l2) w
/// w ← w + rate c y x  and  b ← b + rate c y      if y (w · x + b) ≤ 0 before the step
/// ```
///
/// Then each weight whose column is not 0 in `x` moves towards 0 by what it still owes of
/// `rate × l1` per step (the cumulative penalty of Tsuruoka, Tsujii and Ananiadou).
#[derive(Clone, Copy, Debug)]
pub struct Rule {
    pub rate: f64,
    pub l1: f64,
    pub l2: f64,
    pub fit_intercept: bool,
}

impl Rule {
    pub fn is_penalised(&self) -> bool {
        self.l1 > 0.0 || self.l2 > 0.0
    }
}

/// What one output has met since its tally was last taken.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub mistakes: usize,
    /// While learning, the sum of `max(0, −y f(x))`; otherwise the weight of the mistaken rows.
    pub loss: f64,
}

#[repr(align(128))]
pub struct Team {
    rule: Rule,
    /// 1 for a lone output, and otherwise [`TEAM_SIZE`].
    pub size: usize,
    sparse: bool,
    /// The label that each output takes as positive.
    pub labels: [i64; TEAM_SIZE],
    /// Each output's signed step on a negative and on a positive row of weight 1.
    pub steps: [[f64; 2]; TEAM_SIZE],
    /// A bit for each output that still learns.
    pub active: u64,
    pub tallies: [Tally; TEAM_SIZE],
    pub intercepts: Quad,
    /// The weights are `scale` times these, in the order of [`place`].
    weights: Buffer<f64>,
    scale: f64,
    /// The L1 penalty due per weight so far, and the signed amount that each has paid.
    due: f64,
    paid: Buffer<f64>,
    /// Bounds on the magnitudes in `weights`, on those in the rows, and on a row's length.
    largest_weight: f64,
    largest_value: f64,
    most_terms: f64,
    /// Whether the last batch had mistakes enough for [`blocks`] to pay.
    errs_often: bool,
}

impl Team {
    /// A team of `size` places with no active output, and all weights 0.
    pub fn new(rule: Rule, size: usize, n_cols: usize, sparse: bool) -> Result<Self> {
        let padded = n_cols.next_multiple_of(4);
        Ok(Self {
            rule,
            size,
            sparse,
            labels: [-1; TEAM_SIZE],
            steps: [[0.0; 2]; TEAM_SIZE],
            active: 0,
            tallies: Default::default(),
            intercepts: [0.0; 4],
            weights: Buffer::zeros_2d(padded, size)?,
            scale: 1.0,
            due: 0.0,
            paid: Buffer::zeros_2d(if rule.l1 > 0.0 { padded } else { 0 }, size)?,
            largest_weight: 0.0,
            largest_value: 0.0,
            most_terms: 0.0,
            errs_often: false,
        })
    }

    /// Gives one output its weights, at the start or where there is no penalty.
    pub fn set_weights(&mut self, output: usize, weights: &[f64]) {
        for (column, &weight) in weights.iter().enumerate() {
            let held = &mut self.weights[place(self.sparse, self.size, column, output)];
            // Pages of zeros stay untouched.
            if *held != weight {
                *held = weight;
                self.largest_weight = self.largest_weight.max(weight.abs());
            }
        }
    }

    pub fn weights(&self, output: usize, n_cols: usize) -> impl Iterator<Item = f64> {
        let (weights, size) = (&*self.weights, self.size);
        (0..n_cols)
            .map(move |column| weights[place(self.sparse, size, column, output)] * self.scale)
    }

    /// Tallies the mistakes on a batch, and if `learning` corrects them as they come.
    pub fn visit(&mut self, batch: &Batch, preview: Preview, learning: bool) {
        if let Some((largest, quads)) = batch.extent {
            self.largest_value = self.largest_value.max(largest);
            self.most_terms = self.most_terms.max(4.0 * quads as f64);
        }
        match (self.size, self.sparse) {
            (1, false) => self.visit_as::<1, false>(batch, preview, learning),
            (1, true) => self.visit_as::<1, true>(batch, preview, learning),
            (_, false) => self.visit_as::<TEAM_SIZE, false>(batch, preview, learning),
            (_, true) => self.visit_as::<TEAM_SIZE, true>(batch, preview, learning),
        }
    }

    fn visit_as<const SIZE: usize, const SPARSE: bool>(
        &mut self,
        batch: &Batch,
        preview: Preview,
        learning: bool,
    ) {
        let plain = learning && batch.weights.is_empty() && !self.rule.is_penalised();
        let n_rows = batch.labels.len();
        if !plain {
            return dispatch!(simd => self.visit_rows::<_, SIZE, SPARSE, false>(simd, batch, preview, 0..n_rows, learning));
        }
        let in_blocks = !SPARSE && SIZE == 1 && self.errs_often;
        let bounds = if in_blocks { self.block_bounds(n_rows) } else { None };
        let mistakes_before = self.tallies[0].mistakes;
        let mut next = 0;
        while next < n_rows {
            let mut end = n_rows;
            if let Some(bounds) = bounds {
                next = dispatch!(simd => self.visit_blocks(simd, batch, preview, next, bounds));
                end = n_rows.min(next + BLOCK);
            }
            dispatch!(simd => self.visit_rows::<_, SIZE, SPARSE, true>(simd, batch, preview, next..end, learning));
            next = end;
        }
        self.errs_often = 8 * (self.tallies[0].mistakes - mistakes_before) > n_rows;
    }

    /// The time goes into the chain from a mistake to the next score. `PLAIN` keeps it short for the
    /// usual case: learning, with no row weights and no penalty.
    #[simd]
    fn visit_rows<S: Simd, const SIZE: usize, const SPARSE: bool, const PLAIN: bool>(
        &mut self,
        simd: S,
        batch: &Batch,
        preview: Preview,
        range: Range<usize>,
        learning: bool,
    ) {
        let Rule { rate, l1, l2, fit_intercept } = self.rule;
        let learning = PLAIN || learning;
        let shrinkage = if learning { (1.0 - l2 * rate).max(LEAST_SHRINKAGE) } else { 1.0 };
        // Two sums of n terms differ by at most about 2 n ε times the sum of the magnitudes.
        let rounding = 2.0 * f64::EPSILON * self.most_terms.powi(2) * self.largest_value;
        let (largest_value, intercept_rate) = (self.largest_value, f64::from(fit_intercept));
        let (mut largest_weight, mut tallies) = (self.largest_weight, self.tallies);
        let (labels, steps, active) = (self.labels, self.steps, self.active);
        let mut intercepts = f64x4::load_array(simd, self.intercepts);
        // A lone output's is quicker as a scalar.
        let mut intercept = self.intercepts[0];
        let mut scale = if PLAIN { 1.0 } else { self.scale };
        let weights = &mut *self.weights;
        let dense_len = weights.len() / (4 * SIZE);
        // Sparse rows are always visited from the first.
        let (mut values, mut columns) = (&batch.values[range.start * dense_len..], &*batch.columns);
        let rows = batch.lens[range.clone()].iter().zip(&batch.labels[range.clone()]);
        for ((&len, &label), index) in rows.zip(range) {
            preview.request(index);
            let label = i64::from(label);
            let len = if SPARSE { len } else { dense_len };
            let mut row = Row::<SPARSE> { values: &values[..len], columns: &[] };
            values = &values[len..];
            if SPARSE {
                (row.columns, columns) = columns.split_at(len);
            }
            if !PLAIN && scale < SMALLEST_SCALE {
                weights.iter_mut().for_each(|weight| *weight *= scale);
                (largest_weight, scale) = (largest_weight * scale, 1.0);
            }
            let products = row.products::<S, SIZE>(simd, weights);
            let (doubt, old_scale) = (rounding * largest_weight * scale, scale);
            let (margins, mut suspects) = if SIZE == 1 {
                let margin =
                    (products[0] * scale + intercept) * pick(label == labels[0], [-1.0, 1.0]);
                ([margin; 4], if margin > doubt { 0 } else { 1 })
            } else {
                let scores = f64x4::load_array(simd, products) * scale + intercepts;
                let margins =
                    i64x4::load_array(simd, labels).simd_eq(label).select(scores, -scores);
                (margins.to_array(), !margins.simd_gt(doubt).to_bitmask() & active)
            };
            if !PLAIN {
                scale *= shrinkage;
            }
            let mut sparse_steps = None;
            while suspects != 0 {
                let output = suspects.trailing_zeros() as usize % SIZE;
                suspects &= suspects - 1;
                let (positive, margin) = (label == labels[output], margins[output]);
                if margin >= -doubt {
                    let product = row.ordered_product(SIZE, output, weights);
                    let intercept = if SIZE == 1 { intercept } else { intercepts[output] };
                    if (product * old_scale + intercept) * pick(positive, [-1.0, 1.0]) > 0.0 {
                        continue;
                    }
                }
                let weight = if PLAIN { 1.0 } else { batch.weights.get(index).map_or(1.0, |&w| w) };
                let step = pick(positive, steps[output]) * weight;
                if !learning {
                    tallies[output].loss += weight;
                } else if step != 0.0 {
                    let (unit, scaled_step) =
                        (f64x4::load_array_ref(simd, &UNITS[output]), step / scale);
                    if SPARSE && SIZE > 1 {
                        let so_far = sparse_steps.unwrap_or(f64x4::splat(simd, 0.0));
                        sparse_steps = Some(so_far + unit * scaled_step);
                    } else {
                        row.add_to::<S, SIZE>(simd, scaled_step, output, weights);
                    }
                    if SIZE == 1 {
                        intercept += step * intercept_rate;
                    } else {
                        intercepts += unit * (step * intercept_rate);
                    }
                    largest_weight += scaled_step.abs() * largest_value;
                    tallies[output].mistakes += 1;
                    tallies[output].loss -= margin;
                }
            }
            if let Some(steps) = sparse_steps {
                row.add_to_all(steps, weights);
            }
            if !PLAIN && learning && l1 > 0.0 {
                self.due += l1 * rate;
                truncate::<S, SIZE, SPARSE>(simd, row, (self.due, scale), weights, &mut self.paid);
            }
        }
        (self.intercepts, self.scale) =
            (if SIZE == 1 { [intercept; 4] } else { intercepts.to_array() }, scale);
        (self.largest_weight, self.tallies) = (largest_weight, tallies);
    }
}

/// The value for a negative or a positive row. A branch on shuffled labels would often be
/// mispredicted, and the compiler keeps a choice between integers free of one.
#[inline(always)]
fn pick(positive: bool, values: [f64; 2]) -> f64 {
    let mask = u64::from(positive).wrapping_neg();
    let [no, yes] = values.map(f64::to_bits);
    f64::from_bits(no ^ (mask & (no ^ yes)))
}
