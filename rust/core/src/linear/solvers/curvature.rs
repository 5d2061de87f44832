//! The objective's Hessian: which form fits, how many of its terms to sample, and what that costs.

use ndarray::{Array2, ArrayView2};

use super::objective::{Objective, Point};
use crate::Result;
use crate::linalg::Cholesky;
use crate::linear::passes::{HessianSum, Loss, Query, Sampling};
use crate::memory::zeros_array;

/// A matrix of this order is always allowed; a larger one only beside larger data.
pub const SMALL_ORDER: usize = 1100;

/// The largest order, whose factorisation still lets Ctrl-C through in time.
const LARGEST_ORDER: usize = 2100;

/// The fewest terms that make a useful estimate: per parameter, and per class of a shared matrix.
const TERMS_PER_PARAMETER: f64 = 16.0;
const TERMS_PER_CLASS: f64 = 128.0;

/// In standard deviations of a column.
const LONGEST_STEP: f64 = 30.0;

/// How a Hessian is to be estimated.
#[derive(Clone, Copy)]
pub struct Plan {
    /// Whether one block serves all classes, because the whole matrix is too large.
    pub is_shared: bool,
    /// The most terms to keep; infinite for all.
    budget: f64,
    stride: usize,
    /// Kept, among the rows that are read.
    terms_per_row: f64,
    /// To estimate and factor it.
    pub operations: f64,
}

impl Plan {
    /// A plan that keeps `effort` times the usual number of terms. None if no matrix would fit.
    pub fn new(objective: &Objective, point: &Point, effort: f64) -> Option<Self> {
        let (shape, outputs, width) =
            (objective.rows.shape(), objective.n_outputs(), objective.width());
        let largest = (shape.n_stored / 8).isqrt().clamp(SMALL_ORDER, LARGEST_ORDER);
        let is_shared = outputs * width > largest;
        let order = if is_shared { width + outputs - 1 } else { outputs * width };
        if order > largest || (objective.lasso > 0.0 && (is_shared || order > SMALL_ORDER)) {
            return None;
        }
        let (n_rows, order) = (shape.n_rows as f64, order as f64);
        let side = if is_shared { order } else { width as f64 };
        let entries = (shape.n_stored as f64 / n_rows).min(side);
        let per_term = 200.0
            + 20.0 * outputs as f64
            + if shape.is_sparse {
                entries * (30.0 + 6.0 * entries)
            } else {
                side * (10.0 + side / 4.5)
            };
        // Terms that cost less than half a pass, or than a proximal step, are as good as free.
        let free = 0.4 * objective.operations() + proximal_operations(objective, point);
        let usual = (TERMS_PER_PARAMETER * order)
            .max(TERMS_PER_CLASS * (outputs * usize::from(is_shared)) as f64)
            .max(free / per_term);
        // The share of the rows that would hold all the curvature at its peak.
        let participation = (point.curvature() / objective.peak_curvature()).min(1.0);
        let per_row = if is_shared { outputs } else { (outputs * (outputs - 1) / 2).max(1) } as f64;
        let n_terms = n_rows
            * per_row
            * if let Loss::Logistic = objective.loss { 1.0 } else { participation };
        let keeps_all = n_terms * per_term < 1e6 || effort * usual >= 0.7 * n_terms;
        let budget = if keeps_all { f64::INFINITY } else { effort * usual };
        let stride =
            ((n_rows * participation / budget) as usize).min(objective.rows.n_runs() / 32).max(1);
        let factoring = if objective.lasso > 0.0 {
            proximal_operations(objective, point)
        } else {
            factoring(order)
        };
        let operations = objective.rows.operations(outputs) / stride as f64
            + budget.min(n_terms) * per_term
            + factoring;
        let terms_per_row = budget.min(n_terms) * stride as f64 / n_rows;
        Some(Self { is_shared, budget, stride, terms_per_row, operations })
    }

    pub fn is_exact(&self) -> bool {
        self.budget.is_infinite()
    }

    /// The loss's part, per unit of weight.
    pub fn sample(&self, objective: &Objective, point: &Point) -> Result<Array2<f64>> {
        // A pair's term counts towards the curvature of both its outputs.
        let repeats = if !self.is_shared && objective.n_outputs() > 1 { 2.0 } else { 1.0 };
        let weight = point.weight * objective.stride as f64 / self.stride as f64;
        let threshold = point.curvature() * weight / repeats / self.budget;
        let query = Query { stride: self.stride, ..objective.query(&point.theta) };
        mean_hessian(
            objective,
            query,
            Sampling { is_shared: self.is_shared, threshold, drops_small: false },
            self.terms_per_row,
        )
    }

    /// The whole matrix, with the ridge.
    pub fn hessian(&self, objective: &Objective, point: &Point) -> Result<Array2<f64>> {
        let (mut hessian, steepest) = (self.sample(objective, point)?, objective.steepest(point)?);
        for (j, entry) in hessian.diag_mut().iter_mut().enumerate() {
            // Where the loss has no curvature at all, a step must still be finite.
            let least = (steepest[j].abs() / LONGEST_STEP).max(1e-30);
            *entry = (entry.max(0.0) + objective.ridge_at(j % objective.width())).max(least);
        }
        Ok(hessian)
    }
}

fn factoring(order: f64) -> f64 {
    order * order * (55.0 + order / 6.0)
}

/// Every proximal step factors only the part for the entries in use, but several times. 0 without a
/// lasso term.
pub fn proximal_operations(objective: &Objective, point: &Point) -> f64 {
    if objective.lasso == 0.0 {
        return 0.0;
    }
    let order = objective.n_parameters() as f64;
    let in_use = point.theta.iter().filter(|&&theta| theta != 0.0).count() as f64 / order;
    (0.5 + 4.0 * in_use * in_use) * factoring(order)
}

pub fn mean_hessian(
    objective: &Objective,
    query: Query,
    sampling: Sampling,
    terms_per_row: f64,
) -> Result<Array2<f64>> {
    let HessianSum { matrix, weight } =
        objective.rows.hessian(objective.context, query, sampling, terms_per_row)?;
    Ok(matrix * if weight > 0.0 { 1.0 / weight } else { 0.0 })
}

/// Collinear columns make a Hessian singular, so its diagonal is raised until it can be factored.
/// One that `is_definite` but for rounding is first raised by no more than that.
pub fn factor(hessian: ArrayView2<f64>, is_definite: bool) -> Result<Cholesky> {
    let raises = [1e-15, 1e-11, 1e-8, 1e-5, 1e-2, 10.0].into_iter().skip(usize::from(!is_definite));
    if let Some(factor) = Cholesky::with_raised_diagonal(hessian, raises)? {
        return Ok(factor);
    }
    // Only overflow gets here. The identity keeps the steps downhill.
    let mut identity = zeros_array(hessian.raw_dim())?;
    identity.diag_mut().fill(1.0);
    Ok(Cholesky::from_lower(identity))
}
