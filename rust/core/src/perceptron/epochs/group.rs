//! The primal rule, for up to four outputs at once.
//!
//! Scores are summed in SIMD lanes. One so near 0 that the order of summation could change its sign
//! is summed again, column by column. So the mistakes, and with them the weights, are exactly those
//! of the textbook loop, whether the rows are dense or sparse.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{f64x4, i64x4};
use fearless_simd_macros::simd;
use ndarray::ArrayView1;

use super::batch::{Batch, Prefetch, Quad};
use super::blocks::{self, BLOCK};
use super::row::{GROUP_SIZE, Row, place};
use super::truncation::truncate;
use crate::memory::Buffer;
use crate::perceptron::problem::Rule;
use crate::{Result, dispatch};

/// The common factor is multiplied into the weights before it can lose them their range.
const SMALLEST_SCALE: f64 = 1e-9;

/// In place of 0, by which a step could not be divided.
const LEAST_SHRINKAGE: f64 = 1e-100;

const UNITS: [Quad; 4] = [[1., 0., 0., 0.], [0., 1., 0., 0.], [0., 0., 1., 0.], [0., 0., 0., 1.]];

/// What one output has met since its tally was last taken.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub mistakes: usize,
    /// While learning, the sum of `max(0, −y f(x))`; otherwise the weight of the mistaken rows.
    pub loss: f64,
}

#[repr(align(128))]
pub struct Group {
    rule: Rule,
    /// 1 for a lone output, and otherwise [`GROUP_SIZE`].
    pub size: usize,
    sparse: bool,
    /// The label that each output takes as positive.
    pub labels: [i64; GROUP_SIZE],
    /// Each output's signed step on a negative and on a positive row of weight 1.
    pub steps: [[f64; 2]; GROUP_SIZE],
    /// A bit for each output that still learns.
    pub active: u64,
    pub tallies: [Tally; GROUP_SIZE],
    pub intercepts: Quad,
    /// The weights are `scale` times these, in the order of [`place`].
    weights: Buffer<f64>,
    scale: f64,
    /// The L1 penalty due per weight so far, and the signed amount that each has paid.
    due: f64,
    paid: Buffer<f64>,
    /// For averaging, and otherwise empty: the sums of the steps, each times the visits before it.
    timed_weights: Buffer<f64>,
    timed_intercepts: Quad,
    visits: usize,
    /// Bounds on the magnitudes in `weights`, on those in the rows, and on a row's length.
    largest_weight: f64,
    largest_value: f64,
    most_terms: f64,
    /// Whether the last batch had mistakes enough for [`blocks`] to pay.
    errs_often: bool,
}

impl Group {
    /// A group of `size` places with no active output, and all weights 0.
    pub fn new(
        rule: Rule,
        size: usize,
        n_cols: usize,
        sparse: bool,
        averages: bool,
    ) -> Result<Self> {
        let padded = n_cols.next_multiple_of(4);
        Ok(Self {
            rule,
            size,
            sparse,
            labels: [-1; GROUP_SIZE],
            steps: [[0.0; 2]; GROUP_SIZE],
            active: 0,
            tallies: Default::default(),
            intercepts: [0.0; 4],
            weights: Buffer::zeros_2d(padded, size)?,
            scale: 1.0,
            due: 0.0,
            paid: Buffer::zeros_2d(if rule.l1 > 0.0 { padded } else { 0 }, size)?,
            timed_weights: Buffer::zeros_2d(if averages { padded } else { 0 }, size)?,
            timed_intercepts: [0.0; 4],
            visits: 0,
            largest_weight: 0.0,
            largest_value: 0.0,
            most_terms: 0.0,
            errs_often: false,
        })
    }

    /// Gives one output its starting weights.
    pub fn set_weights(&mut self, output: usize, weights: ArrayView1<f64>) {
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

    /// The mean of one output's weights, and of its intercept, after each of `visits` visits. A
    /// step after `t` of them is missing from the first `t`.
    pub fn averaged(
        &self,
        output: usize,
        n_cols: usize,
        visits: f64,
    ) -> (impl Iterator<Item = f64>, f64) {
        let places = (0..n_cols).map(move |column| place(self.sparse, self.size, column, output));
        let weights = places.map(move |at| self.weights[at] - self.timed_weights[at] / visits);
        (weights, self.intercepts[output] - self.timed_intercepts[output] / visits)
    }

    /// Tallies the mistakes on a batch, and if `learning` corrects them as they come.
    pub fn visit(&mut self, batch: &Batch, prefetch: Prefetch, learning: bool) {
        if let Some((largest, quads)) = batch.extent {
            self.largest_value = self.largest_value.max(largest);
            self.most_terms = self.most_terms.max(4.0 * quads as f64);
        }
        let (n_rows, mistakes_before) = (batch.labels.len(), self.tallies[0].mistakes);
        let is_plain = learning
            && batch.weights.is_empty()
            && !self.rule.is_penalised()
            && self.timed_weights.is_empty();
        let blocks_bound = if is_plain { self.blocks_bound(batch) } else { None };
        let mut next = 0;
        while next < n_rows {
            let mut rows = next..n_rows;
            if let Some(bound) = blocks_bound {
                next = self.visit_blocks(batch, next, bound);
                rows = next..n_rows.min(next + BLOCK);
            }
            next = rows.end;
            match is_plain {
                true => self.visit_as::<true>(batch, rows, prefetch, learning),
                false => self.visit_as::<false>(batch, rows, prefetch, learning),
            }
        }
        self.visits += n_rows;
        self.errs_often = 8 * (self.tallies[0].mistakes - mistakes_before) > n_rows;
    }

    fn visit_as<const PLAIN: bool>(
        &mut self,
        batch: &Batch,
        rows: Range<usize>,
        prefetch: Prefetch,
        learning: bool,
    ) {
        dispatch!(simd => match (self.size, self.sparse) {
            (1, false) => self.visit_rows::<_, 1, false, PLAIN>(simd, batch, rows, prefetch, learning),
            (1, true) => self.visit_rows::<_, 1, true, PLAIN>(simd, batch, rows, prefetch, learning),
            (_, false) => self.visit_rows::<_, GROUP_SIZE, false, PLAIN>(simd, batch, rows, prefetch, learning),
            (_, true) => self.visit_rows::<_, GROUP_SIZE, true, PLAIN>(simd, batch, rows, prefetch, learning),
        });
    }

    /// A bound on the rounding of any score in the batch, if [`blocks`] suit it. They would not
    /// notice an overflow.
    fn blocks_bound(&self, batch: &Batch) -> Option<f64> {
        let [negative, positive] = self.steps[0];
        let travel = positive.max(-negative) * batch.labels.len() as f64;
        let weight = self.largest_weight + travel * self.largest_value;
        let score =
            self.most_terms * self.largest_value * weight + self.intercepts[0].abs() + travel;
        let pays = self.errs_often
            && !self.sparse
            && self.size == 1
            && self.most_terms <= blocks::MOST_TERMS;
        let is_safe =
            negative != 0.0 && positive != 0.0 && score < 1e300 && self.largest_value < 1e150;
        (pays && is_safe)
            .then_some(2.0 * f64::EPSILON * (self.most_terms + 2.0 * BLOCK as f64) * score)
    }

    fn visit_blocks(&mut self, batch: &Batch, first: usize, rounding_bound: f64) -> usize {
        let mut output = blocks::Output {
            weights: self.weights.as_chunks_mut().0,
            intercept: self.intercepts[0],
            fit_intercept: self.rule.fit_intercept,
            label: self.labels[0],
            steps: self.steps[0],
            rounding_bound,
            mistakes: 0,
            loss: 0.0,
        };
        let next = dispatch!(simd => blocks::visit(simd, &mut output, batch, first));
        let largest_step = output.steps[1].max(-output.steps[0]);
        self.largest_weight += output.mistakes as f64 * largest_step * self.largest_value;
        self.intercepts[0] = output.intercept;
        self.tallies[0].mistakes += output.mistakes;
        self.tallies[0].loss += output.loss;
        next
    }

    /// The time goes into the chain from a mistake to the next score. `PLAIN` keeps it short for
    /// the textbook rule: learning, with no row weights, penalty or averaging.
    #[simd]
    fn visit_rows<S: Simd, const SIZE: usize, const SPARSE: bool, const PLAIN: bool>(
        &mut self,
        simd: S,
        batch: &Batch,
        range: Range<usize>,
        prefetch: Prefetch,
        learning: bool,
    ) {
        let Rule { rate, l1, l2, fit_intercept } = self.rule;
        let learning = PLAIN || learning;
        let shrinkage =
            if !PLAIN && learning { (1.0 - l2 * rate).max(LEAST_SHRINKAGE) } else { 1.0 };
        // Two sums of n terms differ by at most about 2 n ε times the sum of the magnitudes.
        let rounding = 2.0 * f64::EPSILON * self.most_terms.powi(2) * self.largest_value;
        let (largest_value, intercept_rate) = (self.largest_value, f64::from(fit_intercept));
        let (mut largest_weight, mut tallies) = (self.largest_weight, self.tallies);
        let (labels, steps, active) = (self.labels, self.steps, self.active);
        let mut intercepts = f64x4::load_array(simd, self.intercepts);
        // A lone output's is quicker as a scalar.
        let mut intercept = self.intercepts[0];
        let mut scale = if PLAIN { 1.0 } else { self.scale };
        let (weights, timed_weights) = (&mut *self.weights, &mut *self.timed_weights);
        let averages = !PLAIN && !timed_weights.is_empty();
        let dense_len = weights.len() / (4 * SIZE);
        // Sparse rows are always visited from the first.
        let (mut values, mut columns) = (&batch.values[range.start * dense_len..], &*batch.columns);
        let rows = batch.lens[range.clone()].iter().zip(&batch.labels[range.clone()]);
        for ((&len, &label), index) in rows.zip(range) {
            let label = i64::from(label);
            let len = if SPARSE { len } else { dense_len };
            let mut row = Row::<SPARSE> { values: &values[..len], columns: &[] };
            values = &values[len..];
            if SPARSE {
                (row.columns, columns) = columns.split_at(len);
            } else if SIZE > 1 {
                prefetch.row(index);
            }
            if !PLAIN && scale < SMALLEST_SCALE {
                weights.iter_mut().for_each(|weight| *weight *= scale);
                (largest_weight, scale) = (largest_weight * scale, 1.0);
            }
            let products = row.products::<S, SIZE>(simd, weights);
            let (bound, old_scale) = (rounding * largest_weight * scale, scale);
            let (margins, mut suspects) = if SIZE == 1 {
                let margin =
                    (products[0] * scale + intercept) * pick(label == labels[0], [-1.0, 1.0]);
                ([margin; 4], if margin > bound { 0 } else { 1 })
            } else {
                let scores = f64x4::load_array(simd, products) * scale + intercepts;
                let margins =
                    i64x4::load_array(simd, labels).simd_eq(label).select(scores, -scores);
                (margins.to_array(), !margins.simd_gt(bound).to_bitmask() & active)
            };
            scale *= shrinkage;
            let time = (self.visits + index) as f64;
            let mut sparse_steps = None;
            while suspects != 0 {
                let output = suspects.trailing_zeros() as usize % SIZE;
                suspects &= suspects - 1;
                let (positive, margin) = (label == labels[output], margins[output]);
                if margin >= -bound {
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
                        if averages {
                            row.add_to::<S, SIZE>(simd, step * time, output, timed_weights);
                        }
                    }
                    if averages {
                        self.timed_intercepts[output] += step * time * intercept_rate;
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
                if averages {
                    row.add_to_all(steps * time, timed_weights);
                }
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
