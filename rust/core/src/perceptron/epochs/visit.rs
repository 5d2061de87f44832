//! The loop over the rows of a batch, for the perceptron and for gradient descent.
//!
//! Scores are summed in SIMD lanes. With a hinge loss, one so near the kink that the order of
//! summation could change its side is summed again, column by column. So the steps, and with them the
//! weights, are exactly those of the textbook loop, whether the rows are dense or sparse.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{f64x4, i64x4, mask64x4};
use fearless_simd_macros::simd;

use super::batch::{Batch, Prefetch, Quad};
use super::group::{Group, Outputs, Progress};
use super::row::{Norms, Row};
use super::truncation::Truncation;
use crate::perceptron::descent::{Loss, Schedule, Tangent};
use crate::perceptron::problem::Rule;
use crate::simd::elementary::ln_normal;

// The time goes into the chain from a step to the next score. So the loop is compiled for each of
// these kinds, with only what that kind needs.

/// The perceptron as it learns with no row weights, penalty or averaging.
pub const TEXTBOOK: u8 = 0;
/// Any other perceptron, and the count of mistakes on held-out rows.
pub const PERCEPTRON: u8 = 1;
/// Gradient descent on a hinge loss, whose steps need not wait for the margin's value.
pub const HINGE: u8 = 2;
/// Gradient descent on any other loss.
pub const SMOOTH: u8 = 3;

/// The common factor is multiplied into the weights before it can lose them their range.
const SMALLEST_SCALE: f64 = 1e-9;

/// In place of 0, by which a step could not be divided.
const LEAST_SHRINKAGE: f64 = 1e-100;

/// On longer rows, the product of two costs more than [`Lookahead`] saves.
const MOST_QUADS_TO_LOOK_AHEAD: usize = 24;

/// The product of so many factors of a [`Tangent`] cannot underflow.
const FACTORS_PER_LOGARITHM: usize = 512;

const UNITS: [Quad; 4] = [[1., 0., 0., 0.], [0., 1., 0., 0.], [0., 0., 1., 0.], [0., 0., 0., 1.]];

/// The rows to visit. Sparse ones begin with the batch's first.
pub struct Span<'a> {
    pub batch: &'a Batch,
    pub rows: Range<usize>,
    pub prefetch: Prefetch<'a>,
    /// Otherwise no step is taken.
    pub learning: bool,
}

#[simd]
pub fn rows<S: Simd, const SIZE: usize, const SPARSE: bool, const KIND: u8>(
    simd: S,
    group: &mut Group,
    span: Span,
) {
    let Span { batch, rows, prefetch, learning } = span;
    let Rule { rate, l1, l2, descent, .. } = group.rule;
    let (is_textbook, descends) = (KIND == TEXTBOOK, KIND == HINGE || KIND == SMOOTH);
    let learning = KIND != PERCEPTRON || learning;
    let (l1, l2) = if !is_textbook && learning { (l1, l2) } else { (0.0, 0.0) };
    let descent = descent.filter(|_| descends);
    let loss = descent.map_or(Loss::Hinge { threshold: 0.0 }, |descent| descent.loss);
    let first_averaged =
        descent.and_then(|d| d.first_averaged).map_or(0, |t| (t - batch.first_visit) as usize);
    let (slowdown, zero) = (group.slowdown, f64x4::splat(simd, 0.0));
    // Arrays that an output indexes stay out of `Visitor`, so that all of it can live in registers.
    let mut outputs = group.outputs;
    let unit_steps = |side: usize| outputs.steps.map(|steps| steps[side]);
    let mut visitor = Visitor::<S, SIZE, SPARSE, KIND> {
        simd,
        batch,
        learning,
        threshold: loss.threshold(),
        schedule: descent.map_or(Schedule::Constant, |descent| descent.schedule),
        intercept_rate: group.intercept_rate(),
        averages: !is_textbook && learning && group.shape.averages,
        tallies_penalty: descends && group.shape.tallies_penalty,
        largest_value: group.largest_value,
        // Two sums of n terms differ by at most about 2 n ε times the sum of the magnitudes.
        rounding: 2.0 * f64::EPSILON * group.most_terms.powi(2) * group.largest_value,
        unit_steps: [
            f64x4::load_array(simd, unit_steps(0)),
            f64x4::load_array(simd, unit_steps(1)),
        ],
        progress: Progress {
            scale: if is_textbook { 1.0 } else { group.progress.scale },
            ..group.progress
        },
        intercepts: f64x4::load_array(simd, group.intercepts),
        intercept: group.intercepts[0],
        norms: Norms {
            squares: f64x4::load_array(simd, group.norms.squares),
            magnitudes: f64x4::load_array(simd, group.norms.magnitudes),
        },
        objectives: zero,
        factors: zero + 1.0,
        weights: &mut group.weights,
        timed_weights: &mut group.timed_weights,
    };
    let dense_len = visitor.weights.len() / (4 * SIZE);
    let looks_ahead = KIND == SMOOTH
        && !SPARSE
        && matches!(loss, Loss::Logistic)
        && l1 == 0.0
        && dense_len <= MOST_QUADS_TO_LOOK_AHEAD;
    let (last_index, mut next_scores) = (rows.end.wrapping_sub(1), None);
    let (mut values, mut columns) = (&batch.values[rows.start * dense_len..], &*batch.columns);
    let lens_and_labels = batch.lens[rows.clone()].iter().zip(&batch.labels[rows.clone()]);
    for ((&len, &label), index) in lens_and_labels.zip(rows) {
        let len = if SPARSE { len } else { dense_len };
        let mut row = Row::<SPARSE> { values: &values[..len], columns: &[] };
        values = &values[len..];
        if SPARSE {
            (row.columns, columns) = columns.split_at(len);
        } else if SIZE > 1 {
            prefetch.row(index);
        }
        let rate = if descends { batch.rates[index] * slowdown } else { rate };
        let shrinkage = if is_textbook { 1.0 } else { (1.0 - l2 * rate).max(LEAST_SHRINKAGE) };
        if !is_textbook && visitor.progress.scale * shrinkage < SMALLEST_SCALE {
            visitor.reset_scale();
        }
        let old_scale = visitor.progress.scale;
        if visitor.tallies_penalty {
            let Norms { squares, magnitudes } = visitor.norms;
            visitor.objectives += (squares * (0.5 * l2 * old_scale) + magnitudes * l1) * old_scale;
        }
        let visit = Visit { row, index, label: label.into(), rate, old_scale };
        visitor.progress.scale *= shrinkage;
        if KIND == SMOOTH {
            let scores = match next_scores.take() {
                Some(scores) => scores,
                None => visitor.scores(row, old_scale),
            };
            let mut ahead = None;
            if looks_ahead && index < last_index {
                ahead = Some(visitor.look_ahead(row, Row { values: &values[..len], ..row }));
            }
            let steps = visitor.step_by_slopes(&mut outputs, visit, scores, loss);
            if let Some(Lookahead { scores, effect }) = ahead {
                next_scores = Some(steps.mul_add_precise(effect, scores));
            }
            if (index + 1) % FACTORS_PER_LOGARITHM == 0 || index == last_index {
                visitor.objectives -= ln_normal(visitor.factors);
                visitor.factors = zero + 1.0;
            }
        } else {
            let margins = visitor.margins(&outputs, visit);
            visitor.step_at_kink(&mut outputs, visit, margins);
        }
        if l1 > 0.0 {
            visitor.progress.due += l1 * rate;
            let truncation = Truncation {
                due: visitor.progress.due,
                paid: &mut group.paid,
                weights: visitor.weights,
                scale: visitor.progress.scale,
                timed_weights: visitor.timed_weights,
                time: visitor.progress.averaged_scales,
                skips_zeros: !descends,
            };
            truncation.apply::<S, SIZE, SPARSE>(simd, row);
        }
        if visitor.averages && index >= first_averaged {
            visitor.progress.averaged_visits += 1.0;
            visitor.progress.averaged_scales += visitor.progress.scale;
        }
    }
    if descends {
        let Norms { squares, magnitudes } = visitor.norms;
        group.norms = Norms { squares: squares.to_array(), magnitudes: magnitudes.to_array() };
        for (tally, objective) in outputs.tallies.iter_mut().zip(visitor.objectives.to_array()) {
            tally.loss += objective;
        }
    }
    group.intercepts =
        if SIZE == 1 { [visitor.intercept; 4] } else { visitor.intercepts.to_array() };
    (group.progress, group.outputs) = (visitor.progress, outputs);
}

/// One row's turn.
#[derive(Clone, Copy)]
struct Visit<'a, const SPARSE: bool> {
    row: Row<'a, SPARSE>,
    /// In the batch.
    index: usize,
    label: i64,
    rate: f64,
    /// The scale of the weights before this visit shrinks them.
    old_scale: f64,
}

/// The next row's scores before this row's step, and what a unit step adds to them: `xᵢ · xᵢ₊₁ + 1`.
/// With these, the next logistic function need not wait for the new weights.
struct Lookahead<S: Simd> {
    scores: f64x4<S>,
    effect: f64,
}

/// A [`Group`] while it goes through a batch.
struct Visitor<'a, S: Simd, const SIZE: usize, const SPARSE: bool, const KIND: u8> {
    simd: S,
    batch: &'a Batch,
    learning: bool,
    threshold: f64,
    schedule: Schedule,
    intercept_rate: f64,
    averages: bool,
    tallies_penalty: bool,
    largest_value: f64,
    /// A bound on the rounding of a score, per unit of the largest weight.
    rounding: f64,
    /// The steps of the [`Outputs`] on a negative and on a positive row.
    unit_steps: [f64x4<S>; 2],
    progress: Progress,
    intercepts: f64x4<S>,
    /// A lone output's, which is quicker as a scalar.
    intercept: f64,
    norms: Norms<f64x4<S>>,
    /// The losses and penalties that are not yet in the tallies.
    objectives: f64x4<S>,
    /// The product of the [`Tangent`] factors that are not yet in the objectives.
    factors: f64x4<S>,
    weights: &'a mut [f64],
    timed_weights: &'a mut [f64],
}

impl<S: Simd, const SIZE: usize, const SPARSE: bool, const KIND: u8>
    Visitor<'_, S, SIZE, SPARSE, KIND>
{
    /// `f(x)` for each output, if the weights have this scale. A lone output's fills every lane.
    #[inline(always)]
    fn scores(&self, row: Row<SPARSE>, scale: f64) -> f64x4<S> {
        let products = row.products::<S, SIZE>(self.simd, self.weights);
        match SIZE {
            1 => f64x4::splat(self.simd, products[0] * scale + self.intercept),
            _ => f64x4::load_array(self.simd, products) * scale + self.intercepts,
        }
    }

    /// `y f(x)`, likewise.
    #[inline(always)]
    fn margins(&self, outputs: &Outputs, visit: Visit<SPARSE>) -> Quad {
        if SIZE == 1 {
            let product = visit.row.products::<S, 1>(self.simd, self.weights)[0];
            let sign = pick(visit.label == outputs.labels[0], [-1.0, 1.0]);
            return [(product * visit.old_scale + self.intercept) * sign; 4];
        }
        let scores = self.scores(visit.row, visit.old_scale);
        self.are_positive(outputs, visit).select(scores, -scores).to_array()
    }

    /// For dense rows, once this visit has shrunk the weights.
    #[inline(always)]
    fn look_ahead(&self, row: Row<SPARSE>, next: Row<SPARSE>) -> Lookahead<S> {
        let product = next.products::<S, 1>(self.simd, row.values.as_flattened())[0];
        let scores = self.scores(next, self.progress.scale);
        Lookahead { scores, effect: product + self.intercept_rate }
    }

    #[inline(always)]
    fn are_positive(&self, outputs: &Outputs, visit: Visit<SPARSE>) -> mask64x4<S> {
        i64x4::load_array(self.simd, outputs.labels).simd_eq(visit.label)
    }

    /// A bit for each active output whose margin is not above the limit.
    #[inline(always)]
    fn not_above(&self, outputs: &Outputs, margins: Quad, limit: f64) -> u64 {
        match SIZE {
            1 if margins[0] > limit => 0,
            1 => 1,
            _ => {
                !f64x4::load_array(self.simd, margins).simd_gt(limit).to_bitmask() & outputs.active
            }
        }
    }

    #[inline(always)]
    fn row_weight(&self, visit: Visit<SPARSE>) -> f64 {
        if KIND == TEXTBOOK { 1.0 } else { self.batch.weights.get(visit.index).map_or(1.0, |&w| w) }
    }

    /// For a hinge loss: a step for each output whose margin is at most the threshold.
    #[inline(always)]
    fn step_at_kink(&mut self, outputs: &mut Outputs, visit: Visit<SPARSE>, margins: Quad) {
        let Visit { row, index, label, rate, old_scale } = visit;
        let threshold = if KIND == HINGE { self.threshold } else { -0.0 };
        let bound = self.rounding * self.progress.largest_weight * old_scale;
        let mut suspects = self.not_above(outputs, margins, threshold + bound);
        let mut sparse_steps = None;
        while suspects != 0 {
            let output = suspects.trailing_zeros() as usize % SIZE;
            suspects &= suspects - 1;
            let (positive, margin) = (label == outputs.labels[output], margins[output]);
            if margin >= threshold - bound {
                let product = row.ordered_product(SIZE, output, self.weights);
                let intercept =
                    if SIZE == 1 { self.intercept } else { self.intercepts.to_array()[output] };
                if (product * old_scale + intercept) * pick(positive, [-1.0, 1.0]) > threshold {
                    continue;
                }
            }
            let (weight, loss) = (self.row_weight(visit), threshold - margin);
            if KIND == PERCEPTRON && !self.learning {
                outputs.tallies[output].loss += weight;
                continue;
            }
            let mut step = pick(positive, outputs.steps[output]) * weight;
            if KIND == HINGE {
                step *= match self.batch.squared_norms.get(index) {
                    Some(&squared_norm) => self.schedule.aggressive_step(rate, loss, squared_norm),
                    None => rate,
                };
            }
            // A row without weight is no mistake of the perceptron's.
            if KIND == HINGE || step != 0.0 {
                outputs.tallies[output].loss += loss;
            }
            if step == 0.0 {
                continue;
            }
            outputs.tallies[output].mistakes += 1;
            self.progress.largest_weight += (step / self.progress.scale).abs() * self.largest_value;
            if SPARSE && SIZE > 1 {
                let so_far = sparse_steps.unwrap_or(f64x4::splat(self.simd, 0.0));
                sparse_steps =
                    Some(so_far + f64x4::load_array_ref(self.simd, &UNITS[output]) * step);
            } else {
                self.step_one(outputs, row, output, step, step / self.progress.scale);
            }
        }
        if let Some(steps) = sparse_steps {
            self.step_all(outputs, row, steps, steps / self.progress.scale);
        }
    }

    /// For any other loss: a step for every output, in proportion to its slope. Returns the steps.
    #[inline(always)]
    fn step_by_slopes(
        &mut self,
        outputs: &mut Outputs,
        visit: Visit<SPARSE>,
        scores: f64x4<S>,
        loss: Loss,
    ) -> f64x4<S> {
        let (simd, are_positive) = (self.simd, self.are_positive(outputs, visit));
        let (margins, zero) = (are_positive.select(scores, -scores), f64x4::splat(simd, 0.0));
        if self.not_above(outputs, margins.to_array(), self.threshold) == 0 {
            return zero;
        }
        let Tangent { mut loss, mut factor, mut slope } = loss.tangent(margins);
        if SIZE > 1 {
            let is_flat = margins.simd_gt(self.threshold);
            (loss, slope) = (is_flat.select(zero, loss), is_flat.select(zero, slope));
            factor = is_flat.select(zero + 1.0, factor);
        }
        self.objectives += loss;
        self.factors *= factor;
        let [on_negative, on_positive] = self.unit_steps;
        let rate = visit.rate * self.row_weight(visit);
        let unit_steps = are_positive.select(on_positive, on_negative) * rate;
        let steps = slope * unit_steps;
        let scaled_steps = slope * (unit_steps * self.progress.scale.recip());
        if SIZE > 1 {
            self.step_all(outputs, visit.row, steps, scaled_steps);
        } else if steps.to_array()[0] != 0.0 {
            self.step_one(outputs, visit.row, 0, steps.to_array()[0], scaled_steps.to_array()[0]);
        }
        steps
    }

    /// One output's step, which is `scaled_step` times the scale.
    #[inline(always)]
    fn step_one(
        &mut self,
        outputs: &mut Outputs,
        row: Row<SPARSE>,
        output: usize,
        step: f64,
        scaled_step: f64,
    ) {
        let (simd, intercept_step) = (self.simd, step * self.intercept_rate);
        let unit = f64x4::load_array_ref(simd, &UNITS[output]);
        if self.tallies_penalty {
            let parts = row.add_to::<S, SIZE>(simd, scaled_step, output, self.weights);
            let squares = f64x4::splat(simd, parts.squares.reduce_sum());
            let magnitudes = f64x4::splat(simd, parts.magnitudes.reduce_sum());
            self.renew_norms(unit, Norms { squares, magnitudes });
        } else {
            row.add_to::<S, SIZE>(simd, scaled_step, output, self.weights);
        }
        if SIZE == 1 {
            self.intercept += intercept_step;
        } else {
            self.intercepts += unit * intercept_step;
        }
        if self.averages {
            let Progress { averaged_visits, averaged_scales, .. } = self.progress;
            row.add_to::<S, SIZE>(simd, scaled_step * averaged_scales, output, self.timed_weights);
            outputs.timed_intercepts[output] += intercept_step * averaged_visits;
        }
    }

    /// The same for a whole group.
    #[inline(always)]
    fn step_all(
        &mut self,
        outputs: &mut Outputs,
        row: Row<SPARSE>,
        steps: f64x4<S>,
        scaled_steps: f64x4<S>,
    ) {
        let intercept_steps = steps * self.intercept_rate;
        if self.tallies_penalty {
            let norms = row.add_to_all(scaled_steps, self.weights);
            self.renew_norms(steps, norms);
        } else {
            row.add_to_all(scaled_steps, self.weights);
        }
        self.intercepts += intercept_steps;
        if self.averages {
            let Progress { averaged_visits, averaged_scales, .. } = self.progress;
            row.add_to_all(scaled_steps * averaged_scales, self.timed_weights);
            let timed = f64x4::load_array_ref(self.simd, &outputs.timed_intercepts);
            (timed + intercept_steps * averaged_visits).store_array(&mut outputs.timed_intercepts);
        }
    }

    /// Those of the outputs whose step is not 0.
    #[inline(always)]
    fn renew_norms(&mut self, steps: f64x4<S>, new: Norms<f64x4<S>>) {
        let stays = steps.simd_eq(0.0);
        self.norms.squares = stays.select(self.norms.squares, new.squares);
        self.norms.magnitudes = stays.select(self.norms.magnitudes, new.magnitudes);
    }

    /// Multiplies the scale into the weights.
    #[inline(always)]
    fn reset_scale(&mut self) {
        let Progress { scale, averaged_scales, .. } = self.progress;
        for (timed, weight) in self.timed_weights.iter_mut().zip(&*self.weights) {
            *timed -= averaged_scales * weight;
        }
        self.weights.iter_mut().for_each(|weight| *weight *= scale);
        self.norms.squares *= scale * scale;
        self.norms.magnitudes *= scale;
        self.progress.largest_weight *= scale;
        (self.progress.scale, self.progress.averaged_scales) = (1.0, 0.0);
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
