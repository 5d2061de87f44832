//! Logistic regression on rows that lie in partitions on other machines.
//!
//! The solver runs in one place, and each of its passes over the data becomes a question. Every
//! partition [`answer`]s it with the code that a local pass runs, and the caller merges the answers.
//! A question is a list of vectors whose first starts with the topic, so any transport can carry it.

use super::columns::{Columns, Moments};
use super::data::{Data, Pass};
use super::grams::Grams;
use super::hessian::Plan;
use super::loss::{Loss, Target};
use super::objective::Objective;
use super::separation::{margin_changes, signs_by_class};
use crate::data::Matrix;
use crate::{Context, Result, ensure, invalid};

/// The time of a question apart from its arithmetic.
pub(super) const ROUND_TRIP_NANOS: f64 = 5e7;

const MOMENTS: f64 = 0.0;
const SIGNS: f64 = 1.0;
const LOSS: f64 = 2.0;
const GRAMS: f64 = 3.0;
const MARGINS: f64 = 4.0;

/// How two answers become one, entry by entry.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Merge {
    Sum,
    Maximum,
}

/// Puts a question to every partition, and merges the answers.
pub type Relay<'a> = &'a (dyn Fn(&[&[f64]], Merge) -> Result<Vec<f64>> + Sync);

/// All the partitions together. They are all dense or all sparse.
pub struct Remote<'a> {
    pub n_rows: usize,
    pub n_stored: usize,
    pub class_weights: &'a [f64],
    /// Of a row, other than 0.
    pub least_weight: f64,
    pub relay: Relay<'a>,
}

impl Remote<'_> {
    /// The sums of [`Moments`], then their weight.
    pub(super) fn moments(&self, pivots: &[f64]) -> Result<Vec<f64>> {
        (self.relay)(&[&[MOMENTS], pivots], Merge::Sum)
    }

    /// As [`signs_by_class`].
    pub(super) fn signs(&self, n_classes: usize) -> Result<Vec<u8>> {
        let bits = (self.relay)(&[&[SIGNS, n_classes as f64]], Merge::Maximum)?;
        Ok(bits.as_chunks().0.iter().map(|[low, high]| (low + high) as u8).collect())
    }

    /// The weight and the loss, the derivatives and the curvatures by output, then the gradient's sums.
    pub(super) fn loss(&self, objective: &Objective, theta: &[f64]) -> Result<Vec<f64>> {
        self.ask(LOSS, objective, theta, &[], Merge::Sum)
    }

    /// The sums of [`Grams`], then their weight.
    pub(super) fn grams(
        &self,
        objective: &Objective,
        theta: &[f64],
        threshold: f64,
        Plan { coupled, pass, .. }: Plan,
    ) -> Result<Vec<f64>> {
        let per_row = pass.nanos / self.n_rows as f64;
        let details = [threshold, f64::from(coupled), per_row, pass.result_len as f64];
        self.ask(GRAMS, objective, theta, &details, Merge::Sum)
    }

    /// The largest rise, fall and margin, as in [`margin_changes`].
    pub(super) fn margins(
        &self,
        objective: &Objective,
        theta: &[f64],
        step: &[f64],
        horizon: f64,
    ) -> Result<Vec<f64>> {
        self.ask(MARGINS, objective, theta, &[&[horizon], step].concat(), Merge::Maximum)
    }

    fn ask(
        &self,
        topic: f64,
        objective: &Objective,
        theta: &[f64],
        details: &[f64],
        merge: Merge,
    ) -> Result<Vec<f64>> {
        let header = [topic, objective.n_outputs() as f64, f64::from(objective.fit_intercept)];
        let Columns { indices, centres, scales, .. } = objective.columns;
        let indices: Vec<f64> = indices.iter().map(|&index| index as f64).collect();
        let shift = objective.data.shift;
        (self.relay)(&[&header, shift, &indices, centres, scales, theta, details], merge)
    }
}

/// One partition's answer to a question of [`Remote`].
pub fn answer(
    context: &Context,
    (x, labels, weights): (Matrix, &[i32], Option<&[f64]>),
    question: &[&[f64]],
) -> Result<Vec<f64>> {
    let n_cols = x.n_cols();
    ensure!(
        labels.len() == x.n_rows()
            && weights.is_none_or(|weights| weights.len() == labels.len())
            && !labels.is_empty()
            && n_cols > 0,
        "X must have rows and columns, and one label and weight for each row"
    );
    let has_labels_below = |n_classes: f64| {
        n_classes <= f64::from(i32::MAX)
            && labels.iter().all(|label| (0..n_classes as i32).contains(label))
    };
    let data = Data { x, labels, weights, shift: &[], remote: None };
    match *question {
        [&[MOMENTS], pivots] if pivots.len() == n_cols => {
            // The first question, and so the place to look: the solver cannot search these rows.
            x.check_finite(context, "X")?;
            let moments = Moments::of(context, data, pivots, 1)?;
            Ok([&moments.sums[..], &[moments.weight]].concat())
        }
        [&[SIGNS, n_classes]] if has_labels_below(n_classes) => {
            let signs = signs_by_class(context, data, n_classes as usize)?;
            Ok(signs.iter().flat_map(|signs| [signs & 1, signs & 2].map(f64::from)).collect())
        }
        [&[topic, n_outputs, fit_intercept], shift, indices, centres, scales, theta, details]
            if n_outputs >= 1.0
                && has_labels_below(n_outputs.max(2.0))
                && [0, n_cols].contains(&shift.len())
                && [centres.len(), scales.len()] == [indices.len(); 2]
                && indices.is_sorted_by(|a, b| a.floor() < b.floor())
                && indices.iter().all(|index| (0.0..n_cols as f64).contains(index))
                && theta.len() == n_outputs as usize * (indices.len() + 1) =>
        {
            // A pass reads neither the penalties nor a column's other figures.
            let columns = &Columns {
                indices: indices.iter().map(|&index| index as usize).collect(),
                centres: centres.to_vec(),
                scales: scales.to_vec(),
                ..Columns::default()
            };
            let objective = Objective {
                context,
                data: Data { shift, ..data },
                columns,
                fit_intercept: fit_intercept != 0.0,
                loss: Loss::Logistic,
                target: match n_outputs as usize {
                    1 => Target::Class(1),
                    n_classes => Target::Joint(n_classes),
                },
                ridge: 0.0,
                lasso: 0.0,
                stride: 1,
            };
            answer_at(&objective, topic, theta, details)
        }
        _ => Err(invalid!("the question is malformed")),
    }
}

fn answer_at(
    objective: &Objective,
    topic: f64,
    theta: &[f64],
    details: &[f64],
) -> Result<Vec<f64>> {
    match (topic, details) {
        (LOSS, []) => {
            let (totals, sums) = objective.sums(theta)?;
            let scalars = [totals.weight, totals.loss];
            Ok([&scalars[..], &totals.derivatives, &totals.curvatures, &sums].concat())
        }
        (GRAMS, &[threshold, coupled, per_row, result_len]) => {
            let nanos = per_row * objective.data.n_rows() as f64;
            let pass = Pass { stride: 1, nanos, result_len: result_len as usize };
            let grams = Grams::sum(objective, theta, threshold, coupled != 0.0, pass)?;
            Ok([&grams.sums[..], &[grams.weight]].concat())
        }
        (MARGINS, [horizon, step @ ..]) if step.len() == theta.len() => {
            let changes = margin_changes(objective, theta, step, *horizon)?;
            Ok(vec![changes.rise, changes.fall, changes.widest])
        }
        _ => Err(invalid!("the question is malformed")),
    }
}
