//! The Hessian of the objective, exact or from a sample.

use super::columns::Columns;
use super::data::Pass;
use super::grams::{Grams, n_groups};
use super::loss::Loss;
use super::objective::{Objective, Point};
use super::vector::dot;
use crate::memory::filled;
use crate::{Context, Result, linalg};

/// A matrix of this order is always allowed; a larger one only beside larger data.
const SMALL_ORDER: usize = 1100;

/// The largest order, whose factorisation still lets Ctrl-C through in time.
const LARGEST_ORDER: usize = 2100;

/// The fewest terms per parameter that make a useful estimate.
const TERMS_PER_PARAMETER: f64 = 16.0;

/// A column expected in fewer of the terms is rare.
const FEW_TERMS: f64 = 10.0;

/// In standard deviations of a column.
const LONGEST_STEP: f64 = 30.0;

/// How a Hessian is to be estimated.
#[derive(Clone, Copy)]
pub struct Plan {
    /// Whether it is the whole matrix; otherwise the mean of the outputs' own blocks serves them all.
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
        // With a lasso term every step solves many systems.
        let largest = if objective.lasso > 0.0 { SMALL_ORDER } else { LARGEST_ORDER };
        let coupled = outputs * width <= largest.min(room.isqrt());
        if !coupled && (objective.lasso > 0.0 || width > largest.min(room.isqrt())) {
            return None;
        }
        let n_rows = data.n_rows() as f64;
        let order = if coupled { outputs * width } else { width };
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
        let usual = (TERMS_PER_PARAMETER * order as f64).max(0.4 * pass.nanos / per_term);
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

        let factoring = (order * order) as f64 * (5.0 + order as f64 / 60.0);
        // A lasso step factors only the part for the entries in use, but several times.
        let in_use =
            || point.theta.iter().filter(|&&theta| theta != 0.0).count() as f64 / order as f64;
        let solves = if objective.lasso > 0.0 { 0.5 + 4.0 * in_use().powi(2) } else { 1.0 };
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

/// A symmetric matrix.
#[derive(Clone)]
pub struct Hessian {
    pub order: usize,
    pub values: Vec<f64>,
}

impl Hessian {
    pub fn estimate(objective: &Objective, point: &Point, plan: Plan) -> Result<Self> {
        let (outputs, width) = (objective.n_outputs(), objective.width());
        let grams = Grams::sample(objective, point, plan)?;
        let order = if plan.coupled { outputs * width } else { width };
        let mut values = filled(0.0, order * order)?;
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
            add_block(0, 0, 1.0 / outputs as f64, &grams.mean(0));
        }
        let mut hessian = Self { order, values };
        let steepest = objective.steepest(point);
        let ridges = objective.even_diagonal(0.0);
        for (j, entry) in hessian.diagonal().enumerate() {
            // Where the loss has no curvature at all, a step must still be finite.
            let least = (steepest[j].abs() / LONGEST_STEP).max(1e-30);
            *entry = (entry.max(0.0) + ridges[j % width]).max(least);
        }
        Ok(hessian)
    }

    pub fn row(&self, j: usize) -> &[f64] {
        &self.values[j * self.order..][..self.order]
    }

    pub fn times(&self, vector: &[f64]) -> Vec<f64> {
        (0..self.order).map(|j| dot(self.row(j), vector)).collect()
    }

    pub fn diagonal(&mut self) -> impl Iterator<Item = &mut f64> {
        self.values.iter_mut().step_by(self.order + 1)
    }

    /// A sample may miss a rare column altogether, and would then let its coefficient run away. So
    /// each such column gets one made-up term.
    pub fn cover_rare_columns(&mut self, objective: &Objective, point: &Point, plan: Plan) {
        let n_blocks = self.order / objective.width();
        let curvature = point.curvatures.iter().sum::<f64>() / objective.n_outputs() as f64;
        let missed =
            1.0 - plan.budget / (plan.participation * (objective.data.n_rows() * n_blocks) as f64);
        let Columns { densities, variances, .. } = objective.columns;
        let columns = densities.iter().zip(variances).map(Some).chain([None]).cycle();
        for (entry, column) in self.diagonal().zip(columns) {
            let Some((density, variance)) = column else { continue };
            let expected_terms = density * plan.budget / n_blocks as f64;
            if expected_terms < FEW_TERMS && missed > 0.0 {
                *entry += missed * curvature * variance / (1.0 + expected_terms);
            }
        }
    }

    /// With its diagonal raised by little more than rounding. None if that is not enough.
    pub fn factor_closely(mut self) -> Option<Factor> {
        self.diagonal().for_each(|entry| *entry *= 1.0 + 1e-14);
        linalg::cholesky(&mut self.values, self.order).then_some(Factor(self))
    }

    /// Collinear columns make a matrix singular, so its diagonal is raised until it can be factored.
    pub fn factor(&self, context: &Context) -> Result<Factor> {
        for jitter in [1e-11, 1e-8, 1e-5, 1e-2, 10.0] {
            context.check()?;
            let mut raised = self.clone();
            raised.diagonal().for_each(|entry| *entry *= 1.0 + jitter);
            if linalg::cholesky(&mut raised.values, self.order) {
                return Ok(Factor(raised));
            }
        }
        // Only overflow gets here. The identity keeps the steps downhill.
        Ok(Factor(Self { order: 1, values: vec![1.0] }))
    }
}

/// The Cholesky factor of a Hessian.
pub struct Factor(Hessian);

impl Factor {
    /// Multiplies by the Hessian's inverse; output by output, if it is the block of one.
    pub fn solve(&self, vector: &mut [f64]) {
        linalg::solve_lower(&self.0.values, self.0.order, vector);
        linalg::solve_lower_transposed(&self.0.values, self.0.order, vector);
    }
}
