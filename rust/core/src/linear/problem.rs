//! What is asked of a fit and what it returns; and the same for one run of a solver.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2};

use super::certificate::{Certificate, StoppingRule};
use super::passes::{Passes, Target, Tube};
use crate::Result;
use crate::memory::collect;

/// All but the penalty.
#[derive(Clone, Copy)]
pub struct Problem<'a> {
    pub rows: Passes<'a>,
    /// Every class has some weight. 1 for labels that are values.
    pub n_classes: usize,
    pub loss: LossKind,
    /// No intercept is penalised.
    pub fit_intercept: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LossKind {
    /// Multinomial for more than two classes.
    Logistic,
    /// One class against the rest.
    SquaredHinge,
    /// One class against the rest.
    Hinge,
    CrammerSinger,
}

impl LossKind {
    pub(super) fn is_smooth(self) -> bool {
        matches!(self, Self::Logistic | Self::SquaredHinge)
    }
}

impl Problem<'_> {
    /// The scores of each task.
    pub(super) fn targets(&self) -> Result<Vec<Target>> {
        match (self.n_classes, self.loss) {
            (1, _) => Ok(vec![Target::Value]),
            (2, _) => Ok(vec![Target::Class(1)]),
            (n, LossKind::Logistic | LossKind::CrammerSinger) => Ok(vec![Target::Joint(n)]),
            (n, _) => collect((0..n as i32).map(Target::Class)),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Penalty {
    /// Infinite for none.
    pub c: f64,
    pub l1_ratio: f64,
}

#[derive(Clone, Copy)]
pub struct Settings<'a> {
    pub tol: f64,
    /// For each task, over both of its solvers.
    pub max_iter: usize,
    /// Coefficients, with a row per output, and intercepts to start from. Logistic loss only.
    pub start: Option<(ArrayView2<'a, f64>, ArrayView1<'a, f64>)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Solver {
    /// Newton's and quasi-Newton steps on the coefficients. It takes every problem.
    Primal,
    /// The same with plain gradient steps, which only a user asks for.
    GradientDescent,
    /// Coordinate descent on the dual. For local rows under a ridge penalty.
    Dual,
    /// Either in an orthonormal basis of the rows. For few, local rows under a ridge penalty.
    PrimalInRowBasis,
    DualInRowBasis,
    /// For few, local rows, one class against the rest, and either hinge under a lasso penalty.
    InteriorPoint,
    /// The alternating direction method of multipliers. For local rows, and a squared hinge under a
    /// lasso penalty.
    Admm,
}

/// Ordered from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    /// The violation is at most the tolerance.
    Converged,
    /// Rounding errors stopped the solver short of it.
    Stalled,
    OutOfSteps,
    /// There is no finite minimum.
    Separated,
}

/// For one class against the rest, the figures are those of the worst class.
pub struct Fit {
    /// A row per output. Two classes have one output.
    pub coefficients: Array2<f64>,
    pub intercepts: Array1<f64>,
    pub outcome: Outcome,
    /// The `tol` that the result meets.
    pub violation: f64,
    pub n_iter: usize,
    /// For the logistic loss, the least objective over `C Σ wᵢ` that was known at the start and
    /// after each iteration.
    pub curve: Vec<f64>,
    pub used_fallback: bool,
    /// Set if that is the outcome.
    pub separation: Option<Separation>,
}

/// The columns that leave a logistic regression without a minimum.
pub struct Separation {
    pub columns: Vec<usize>,
    /// If so, they are the largest parts of a direction that separates, in order. If not, each of
    /// them separates by itself.
    pub is_combination: bool,
}

/// One minimisation: `Σ wᵢ loss / Σ wᵢ + ridge ‖β‖² / 2 + lasso ‖β‖₁`.
#[derive(Clone)]
pub struct Task {
    pub loss: LossKind,
    pub target: Target,
    pub fit_intercept: bool,
    pub ridge: f64,
    pub lasso: f64,
    /// `Σ wᵢ`.
    pub weight: f64,
    pub tol: f64,
    /// The best for coefficients of 0. A hinge has none: it starts where every row has curvature.
    pub null_intercepts: Vec<f64>,
    /// The objective there.
    pub baseline: f64,
}

impl Task {
    /// Whether stretching the model takes rows that are on the right side further from any loss.
    pub fn has_margin(&self) -> bool {
        !matches!(self.target, Target::Value)
    }

    pub fn stopping_rule(&self) -> StoppingRule {
        let (is_smooth, has_lasso) = (self.loss.is_smooth(), self.lasso > 0.0);
        StoppingRule { is_smooth, has_lasso, baseline: self.baseline }
    }
}

/// Where a solver ended.
pub struct Solution {
    pub coefficients: Array2<f64>,
    pub intercepts: Array1<f64>,
    pub certificate: Certificate,
    pub separation: Option<Separation>,
}

/// The mean loss of a score of 0 on labels that are values, which come centred.
fn loss_of_zero(problem: &Problem) -> f64 {
    let examples = problem.rows.local().expect("values are local");
    let Tube { targets, epsilon } = examples.labels.tube().expect("the labels are values");
    let (mut loss, mut weight) = (0.0, 0.0);
    for (row, target) in targets.iter().enumerate() {
        let outside = (target.abs() - epsilon).max(0.0);
        loss += examples.weight(row)
            * if problem.loss.is_smooth() { outside * outside } else { outside };
        weight += examples.weight(row);
    }
    loss / weight
}

/// The best intercepts for coefficients of 0, and the objective there. `shares` are the classes'
/// shares of the weight.
pub fn null_model(problem: &Problem, target: Target, shares: &[f64]) -> Result<(Vec<f64>, f64)> {
    let rest =
        |class: usize| shares.iter().enumerate().filter(|&(k, _)| k != class).map(|(_, p)| p).sum();
    let shares = match (target, problem.fit_intercept) {
        (Target::Value, _) => return Ok((Vec::new(), loss_of_zero(problem))),
        (Target::Class(class), true) => vec![rest(class as usize), shares[class as usize]],
        (Target::Class(_), false) => vec![0.5; 2],
        (Target::Joint(n), is_free) => {
            collect(shares.iter().map(|&share| if is_free { share } else { 1.0 / n as f64 }))?
        }
    };
    let logs = collect(shares.iter().map(|&share| libm::log(share)))?;
    let entropy = -shares.iter().zip(&logs).map(|(share, log)| share * log).sum::<f64>();
    Ok(match (problem.loss, target) {
        (LossKind::Logistic, Target::Class(_)) => (vec![logs[1] - logs[0]], entropy),
        (LossKind::Logistic, Target::Joint(n)) => {
            let mean = logs.iter().sum::<f64>() / n as f64;
            (collect(logs.iter().map(|log| log - mean))?, entropy)
        }
        (LossKind::SquaredHinge, _) => (vec![shares[1] - shares[0]], 4.0 * shares[0] * shares[1]),
        _ => {
            let largest = (0..shares.len()).max_by(|&a, &b| shares[a].total_cmp(&shares[b]));
            let others = (0..shares.len()).filter(|&k| Some(k) != largest).map(|k| shares[k]);
            (Vec::new(), (2.0 * others.sum::<f64>()).min(1.0))
        }
    })
}
