//! The Hessian of the objective, exact or from a sample.

use super::data::Pass;
use super::grams::{Grams, n_groups};
use super::loss::Loss;
use super::objective::{Objective, Point};
use crate::Result;
use crate::numeric::buffer::filled;
use crate::numeric::linalg;

/// A matrix of this order is always allowed; a larger one only beside larger data.
const SMALL_ORDER: usize = 1100;

/// The largest order, whose factorisation still lets Ctrl-C through in time.
const LARGEST_ORDER: usize = 2100;

/// With a lasso term every step solves many systems.
const LARGEST_LASSO_ORDER: usize = 700;

/// The fewest terms per parameter that make a useful estimate.
const TERMS_PER_PARAMETER: f64 = 16.0;

/// How a Hessian is to be estimated.
#[derive(Clone, Copy)]
pub struct Plan {
    /// Whether the blocks between outputs are included.
    pub coupled: bool,
    /// The most terms to keep; infinite for all.
    pub budget: f64,
    /// The share of the rows that would hold all the curvature at its peak.
    participation: f64,
    pub pass: Pass,
    /// The time to estimate and factor it, on one thread.
    pub nanos: f64,
}

impl Plan {
    /// A plan that keeps `effort` times the usual number of terms. None if no matrix would fit.
    pub fn new(objective: &Objective, point: &Point, effort: f64) -> Option<Self> {
        let (data, outputs, width) = (objective.data, objective.n_outputs(), objective.width());
        let room = (SMALL_ORDER * SMALL_ORDER).max(data.n_stored() / 8);
        let largest = if objective.lasso > 0.0 { LARGEST_LASSO_ORDER } else { LARGEST_ORDER };
        let coupled = outputs * width <= largest.min(room.isqrt());
        let by_output =
            objective.lasso == 0.0 && width <= largest && outputs * width * width <= 8 * room;
        if !coupled && !by_output {
            return None;
        }
        let n_rows = data.labels.len() as f64;
        let n_groups = n_groups(outputs, coupled) as f64;
        let per_term = 20.0
            + 2.0 * outputs as f64
            + if data.x.is_sparse() {
                let entries = (data.n_stored() as f64 / n_rows).min(width as f64);
                entries * (3.0 + 0.6 * entries)
            } else {
                width as f64 * (0.8 + (width + 8) as f64 / 45.0)
            };
        let pass = objective.pass();
        let usual =
            (TERMS_PER_PARAMETER * (outputs * width) as f64).max(0.4 * pass.nanos / per_term);
        let participation =
            (point.curvatures.iter().sum::<f64>() / objective.peak_curvature()).min(1.0);
        let n_terms = n_rows
            * n_groups
            * if matches!(objective.loss, Loss::Logistic) { 1.0 } else { participation };
        let is_small = n_terms * per_term < 100_000.0;
        let budget = if is_small || effort * usual >= 0.7 * n_terms {
            f64::INFINITY
        } else {
            effort * usual
        };
        let stride = ((n_rows * participation / budget) as usize).min(data.n_runs() / 32).max(1);
        let reading = pass.nanos * pass.stride as f64 / stride as f64;
        let summing = reading + budget.min(n_terms) * per_term;
        let (count, order) = if coupled { (1, outputs * width) } else { (outputs, width) };
        let factoring = (count * order * order) as f64 * (5.0 + order as f64 / 60.0);
        let solves = if objective.lasso > 0.0 { 4.0 } else { 1.0 };
        let result_len = n_groups as usize * width.next_multiple_of(8).pow(2);
        let pass = Pass { stride, nanos: summing, result_len };
        Some(Self {
            coupled,
            budget,
            participation,
            pass,
            nanos: summing + result_len as f64 + solves * factoring,
        })
    }

    pub fn is_exact(&self) -> bool {
        self.budget.is_infinite()
    }
}

/// Symmetric matrices along the diagonal: one, or one per output.
pub struct Hessian {
    pub order: usize,
    pub values: Vec<f64>,
}

impl Hessian {
    pub fn estimate(objective: &Objective, point: &Point, plan: Plan) -> Result<Self> {
        let (outputs, width) = (objective.n_outputs(), objective.width());
        let grams = Grams::sample(objective, point, plan)?;
        let order = if plan.coupled { outputs * width } else { width };
        let mut values = filled(0.0, outputs * width * order)?;
        let mut add_block = |k: usize, l: usize, sign: f64, gram: &[f64]| {
            for (j, row) in gram.chunks(width).enumerate() {
                let start = (k * width + j) * order + l * width;
                values[start..].iter_mut().zip(row).for_each(|(sum, term)| *sum += sign * term);
            }
        };
        if plan.coupled && outputs > 1 {
            let pairs = (0..outputs).flat_map(|k| (0..k).map(move |l| (k, l)));
            for (group, (k, l)) in pairs.enumerate() {
                let gram = grams.mean(group);
                for (k, l, sign) in [(k, k, 1.0), (l, l, 1.0), (k, l, -1.0), (l, k, -1.0)] {
                    add_block(k, l, sign, &gram);
                }
            }
        } else {
            (0..outputs).for_each(|k| add_block(k, 0, 1.0, &grams.mean(k)));
        }
        for (k, &curvature) in point.curvatures.iter().enumerate() {
            // Without any curvature in the loss, a step must still be finite.
            let least =
                1e-12 * if curvature > 0.0 { curvature } else { objective.peak_curvature() };
            let ridges = objective.even_diagonal(0.0).enumerate();
            for (j, ridge) in ridges {
                let entry = &mut values[(k * width + j) * order + (k * width + j) % order];
                let strictness = objective.columns.get(j).map_or(1.0, |column| column.strictness);
                *entry =
                    entry.max(if ridge > 0.0 { 0.0 } else { least / strictness.powi(2) }) + ridge;
            }
        }
        Ok(Self { order, values })
    }

    /// A sample may miss a rare column altogether, and would then let its coefficient run away.
    pub fn cover_unseen_columns(&mut self, objective: &Objective, point: &Point, plan: Plan) {
        if plan.budget
            > 2.0
                * plan.participation
                * objective.data.labels.len() as f64
                * objective.n_outputs() as f64
        {
            return;
        }
        let evens =
            point.curvatures.iter().flat_map(|&curvature| objective.even_diagonal(curvature));
        for (j, even) in evens.enumerate() {
            let entry = &mut self.values[j * self.order + j % self.order];
            let ridge = objective
                .columns
                .get(j % objective.width())
                .map_or(0.0, |c| objective.ridge * c.scale * c.scale);
            if *entry - ridge < 0.01 * (even - ridge) {
                *entry = even;
            }
        }
    }

    /// The Cholesky factors. Collinear columns make a matrix singular, so its diagonal is raised
    /// until it can be factored.
    pub fn factor(&self, objective: &Objective) -> Result<Factors> {
        let (order, mut values) = (self.order, self.values.clone());
        let blocks = values.chunks_mut(order * order).zip(self.values.chunks(order * order));
        objective.context.for_each(
            blocks,
            self.values.len() * order / 60,
            |(factor, matrix)| {
                let mut jitter = 1e-11;
                loop {
                    factor.iter_mut().step_by(order + 1).for_each(|entry| *entry *= 1.0 + jitter);
                    if linalg::cholesky(factor, order) {
                        return Ok(());
                    }
                    objective.context.check()?;
                    if jitter > 1.0 {
                        // Only overflow gets here. The identity keeps the steps downhill.
                        factor.fill(0.0);
                        factor.iter_mut().step_by(order + 1).for_each(|entry| *entry = 1.0);
                        return Ok(());
                    }
                    factor.copy_from_slice(matrix);
                    jitter *= 1e3;
                }
            },
        )?;
        Ok(Factors { order, values })
    }
}

pub struct Factors {
    order: usize,
    values: Vec<f64>,
}

impl Factors {
    /// Multiplies by the inverse of the Hessian.
    pub fn solve(&self, vector: &mut [f64]) {
        let order = self.order;
        for (factor, part) in self.values.chunks(order * order).zip(vector.chunks_mut(order)) {
            linalg::solve_lower(factor, order, part);
            linalg::solve_lower_transposed(factor, order, part);
        }
    }
}
