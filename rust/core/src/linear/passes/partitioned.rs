//! Passes for the logistic loss over rows that lie in partitions on other machines.
//!
//! The solver runs in one place, and each of its passes becomes a question. Every partition
//! [`answer`]s it with the code that a local pass runs, and the caller [`merge`]s the answers. A
//! question is a list of vectors whose first starts with the topic, so any transport can carry it.

use ndarray::{Array1, Array2};

use super::examples::Examples;
use super::query::{HessianSum, Loss, MarginChanges, Query, Sampling, Target, Totals};
use crate::data::{ColumnStatistics, Matrix};
use crate::linear::columns::Columns;
use crate::memory::{collect, copied};
use crate::{Context, Result, ensure, invalid};

const MOMENTS: f64 = 0.0;
const EXTENTS: f64 = 1.0;
const TOTALS: f64 = 2.0;
const HESSIAN: f64 = 3.0;
const MARGINS: f64 = 4.0;

/// Puts a question to every partition, and merges the answers.
pub type Ask<'a> = &'a (dyn Fn(&[&[f64]]) -> Result<Vec<f64>> + Sync);

/// All the partitions together. They are all dense or all sparse.
pub struct Partitions<'a> {
    /// A few rows that have weight, spread over the data.
    pub sample: Matrix<'a>,
    pub n_rows: usize,
    pub n_stored: usize,
    pub class_weights: &'a [f64],
    /// Of a row, other than 0.
    pub least_weight: f64,
    pub ask: Ask<'a>,
}

impl Partitions<'_> {
    pub(super) fn moments(&self) -> Result<ColumnStatistics> {
        read_moments(&(self.ask)(&[&[MOMENTS]])?)
    }

    pub(super) fn extents(&self, n_classes: usize) -> Result<Vec<[f64; 2]>> {
        let extents = (self.ask)(&[&[EXTENTS, n_classes as f64]])?;
        copied(extents.as_chunks().0)
    }

    pub(super) fn totals(&self, query: Query) -> Result<Totals> {
        let mut gradient = self.ask_at(TOTALS, query, &[])?;
        let rest = gradient.split_off(query.theta.len());
        Ok(Totals {
            weight: rest[0],
            loss: rest[1],
            gradient,
            curvatures: copied(&rest[2..])?,
            moments: Vec::new(),
        })
    }

    pub(super) fn hessian(&self, query: Query, sampling: Sampling) -> Result<HessianSum> {
        let details = [sampling.is_shared.into(), sampling.threshold, sampling.drops_small.into()];
        let mut sums = self.ask_at(HESSIAN, query, &details)?;
        let (weight, order) = (sums.pop().unwrap_or_default(), sums.len().isqrt());
        let matrix = Array2::from_shape_vec((order, order), sums);
        Ok(HessianSum { matrix: matrix.map_err(|_| invalid!("the answer is malformed"))?, weight })
    }

    pub(super) fn margin_changes(
        &self,
        query: Query,
        step: &[f64],
        horizon: f64,
    ) -> Result<MarginChanges> {
        let largest = self.ask_at(MARGINS, query, &joined(&[&[horizon], step])?)?;
        Ok(MarginChanges { rise: largest[0], fall: largest[1], widest: largest[2] })
    }

    fn ask_at(&self, topic: f64, query: Query, details: &[f64]) -> Result<Vec<f64>> {
        let header = [topic, query.target.n_outputs() as f64, f64::from(query.fit_intercept)];
        let Columns { shift, indices, centres, scales, .. } = query.columns;
        let indices = collect(indices.iter().map(|&index| index as f64))?;
        (self.ask)(&[&header, shift, &indices, centres, scales, query.theta, details])
    }
}

/// One partition's answer to a question of [`Partitions`].
pub fn answer(context: &Context, examples: Examples, question: &[&[f64]]) -> Result<Vec<f64>> {
    let n_cols = examples.x.n_cols();
    match *question {
        [&[MOMENTS]] if examples.check(usize::MAX).is_ok() => {
            // The first question, and so the place to look: the solver cannot search these rows.
            examples.x.check_finite(context, "X")?;
            write_moments(&ColumnStatistics::new(context, examples.x, examples.weights)?)
        }
        [&[EXTENTS, n_classes]] if examples.check(n_classes as usize).is_ok() => {
            Ok(examples.extents(context, n_classes as usize)?.into_flattened())
        }
        [&[topic, n_outputs, fit_intercept], shift, indices, centres, scales, theta, details]
            if n_outputs >= 1.0
                && examples.check(n_outputs.max(2.0) as usize).is_ok()
                && [0, n_cols].contains(&shift.len())
                && [centres.len(), scales.len()] == [indices.len(); 2]
                && indices.is_sorted_by(|a, b| a.floor() < b.floor())
                && indices.iter().all(|index| (0.0..n_cols as f64).contains(index))
                && theta.len() == (n_outputs as usize).saturating_mul(indices.len() + 1) =>
        {
            // A pass reads none of a column's other figures.
            let columns = &Columns {
                shift: copied(shift)?,
                indices: collect(indices.iter().map(|&index| index as usize))?,
                centres: copied(centres)?,
                scales: copied(scales)?,
                ..Columns::default()
            };
            let target = match n_outputs as usize {
                1 => Target::Class(1),
                n_classes => Target::Joint(n_classes),
            };
            let (fit_intercept, loss) = (fit_intercept != 0.0, Loss::Logistic);
            let query =
                Query { columns, fit_intercept, loss, target, theta, stride: 1, in_float32: false };
            answer_at(context, examples, query, topic, details)
        }
        _ => Err(invalid!("the question is malformed")),
    }
}

fn answer_at(
    context: &Context,
    examples: Examples,
    query: Query,
    topic: f64,
    details: &[f64],
) -> Result<Vec<f64>> {
    match (topic, details) {
        (TOTALS, []) => {
            let Totals { weight, loss, gradient, curvatures, .. } =
                examples.totals(context, query)?;
            joined(&[&gradient, &[weight, loss], &curvatures])
        }
        (HESSIAN, &[is_shared, threshold, drops_small]) => {
            let sampling = Sampling {
                is_shared: is_shared != 0.0,
                threshold,
                drops_small: drops_small != 0.0,
            };
            let HessianSum { matrix, weight } = examples.hessian(context, query, sampling, 1.0)?;
            collect(matrix.into_iter().chain([weight]))
        }
        (MARGINS, [horizon, step @ ..]) if step.len() == query.theta.len() => {
            let changes = examples.margin_changes(context, query, step, *horizon)?;
            Ok(vec![changes.rise, changes.fall, changes.widest])
        }
        _ => Err(invalid!("the question is malformed")),
    }
}

/// The answer of two partitions together, to a question on this `topic`.
pub fn merge(topic: f64, first: &[f64], second: &[f64]) -> Result<Vec<f64>> {
    ensure!(first.len() == second.len(), "the answers are to different questions");
    let pairs = first.iter().zip(second);
    match topic {
        MOMENTS => {
            let mut moments = read_moments(first)?;
            moments.merge(&read_moments(second)?);
            write_moments(&moments)
        }
        EXTENTS | MARGINS => collect(pairs.map(|(a, b)| a.max(*b))),
        _ => collect(pairs.map(|(a, b)| a + b)),
    }
}

fn joined(parts: &[&[f64]]) -> Result<Vec<f64>> {
    collect(parts.iter().copied().flatten().copied())
}

fn write_moments(
    ColumnStatistics { weight, means, sds, densities }: &ColumnStatistics,
) -> Result<Vec<f64>> {
    collect([weight].into_iter().chain(means).chain(sds).chain(densities).copied())
}

fn read_moments(answer: &[f64]) -> Result<ColumnStatistics> {
    ensure!(answer.len() % 3 == 1, "the answer is malformed");
    let n_cols = answer.len() / 3;
    let part = |index: usize| copied(&answer[1 + index * n_cols..][..n_cols]).map(Array1::from_vec);
    Ok(ColumnStatistics { weight: answer[0], means: part(0)?, sds: part(1)?, densities: part(2)? })
}
