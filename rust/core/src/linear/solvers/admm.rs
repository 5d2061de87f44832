//! A squared hinge under a lasso term on sparse rows, by the alternating direction method of
//! multipliers.
//!
//! Under a weak penalty this is nearly a linear programme: rows cross the margin at every step, so
//! Newton's model is always out of date. Here each row has a multiplier `α ≥ 0` instead. With `eᵢ(θ)`
//! a row's shortfall from the margin, `cᵢ` its share of the weight and `σ` the stiffness, it repeats
//!
//! ```text
//! v = e(θ) + α / σ,   α ← max(v, 0) · 2σ / (σ + 2),   aim = v − 2α / σ
//! θ ← one cycle of coordinate descent on  σ/2 Σ cᵢ (eᵢ(θ) − aimᵢ)² + λ ‖θ‖₁
//! ```
//!
//! The cycles see only the rows near the margin and a working set of columns. Between rounds of them,
//! a pass over all the data renews both, and certifies the point by its gap to the dual,
//! `max Σ cᵢ (αᵢ − αᵢ² / 4)` subject to `|Σ cᵢ αᵢ yᵢ xᵢ| ≤ λ` and `Σ cᵢ αᵢ yᵢ = 0`.

use super::objective::{Objective, Point};
use super::proximal::{FIRST_WORKING_SET, working_set};
use super::quadratic::{Hessian, Quadratic, Variable};
use super::sparse_hessian::SparseHessian;
use crate::linalg::vector::{add_scaled, dot, largest_by, sum_by};
use crate::linear::certificate::{Certificate, History};
use crate::linear::columns::Columns;
use crate::linear::passes::{Examples, Passes, Target};
use crate::linear::problem::{Solution, Task};
use crate::memory::{collect, copied, filled, zeros};
use crate::{Context, Result, dispatch, with_rows};

/// Rows that are less than this beyond the margin take part in a round.
const REACH: f64 = 0.5;

/// The same for a row that has once crossed the margin unseen.
const LONG_REACH: f64 = 3.0;

/// The squared hinge's own curvature.
const MOST_STIFFNESS: f64 = 2.0;

/// The cycles of the first round, and their growth. Early working sets are soon out of date.
const FIRST_CYCLES: f64 = 4.0;
const GROWTH: f64 = 1.4;

/// The cycles of a round read at most as many values as so many passes do.
const MOST_PASSES: f64 = 10.0;

/// It gives up after so many rounds that leave the gap above this share of what it was.
const PATIENCE: usize = 40;
const PROGRESS: f64 = 0.5;

/// Of one typical value's curvature: it keeps a column's step finite if none of its rows take part.
const LEAST_CURVATURE: f64 = 1e-2;

struct Admm<'a> {
    objective: &'a Objective<'a>,
    examples: Examples<'a>,
    /// `y`, `c` and `α`, for each row.
    signs: Vec<f64>,
    shares: Vec<f64>,
    multipliers: Vec<f64>,
    /// How far beyond the margin each row may be, and still take part in a round.
    reaches: Vec<f64>,
    took_part: Vec<bool>,
    theta: Vec<f64>,
    stiffness: f64,
}

/// The best point that it has found; None if it has no iterations.
pub fn solve(
    context: &Context,
    examples: Examples,
    columns: &Columns,
    task: &Task,
    history: &mut History,
) -> Result<Option<Solution>> {
    let objective = &Objective::new(context, Passes::Local(examples), columns, task);
    let (mut admm, rule) = (Admm::new(objective, examples, task)?, task.stopping_rule());
    let (mut best, mut least_value) = (copied(&admm.theta)?, f64::INFINITY);
    let (mut bound, mut last_gap, mut idle_rounds) = (0.0f64, f64::INFINITY, 0);
    let (mut earlier, mut most_cycles) = ([f64::INFINITY; 2], FIRST_CYCLES);
    for round in 0.. {
        let shortfalls = admm.shortfalls()?;
        let value = admm.value(&shortfalls);
        if !value.is_finite() {
            examples.x.check_finite(context, "X")?;
            return Ok(None);
        }
        if value < least_value {
            (best, least_value) = (copied(&admm.theta)?, value);
        }
        match round {
            0 => admm.start_multipliers(&shortfalls),
            _ => history.record(value)?,
        }
        let (point, dual_value) = admm.dual()?;
        bound = bound.max(dual_value);
        let gap = (least_value - bound).abs();
        // The gap lags far behind the excess, which the change over the last two rounds estimates.
        let change = earlier.iter().map(|earlier| (earlier - value).abs()).fold(0.0, f64::max);
        let (excess, gradient) = (change.min(gap), objective.largest_gradient(&point));
        let certificate = Certificate { value: least_value, gradient, excess, gap };
        (earlier, idle_rounds) = ([earlier[1], value], idle_rounds + 1);
        if gap < PROGRESS * last_gap {
            (last_gap, idle_rounds) = (gap, 0);
        }
        if rule.violation(certificate) <= task.tol || history.left() == 0 || idle_rounds > PATIENCE
        {
            return objective.solution(&best, certificate).map(Some);
        }
        admm.run_cycles(&point, &shortfalls, most_cycles)?;
        most_cycles *= GROWTH;
    }
    unreachable!("the iterations run out")
}

impl<'a> Admm<'a> {
    fn new(objective: &'a Objective<'a>, examples: Examples<'a>, task: &Task) -> Result<Self> {
        let Target::Class(class) = task.target else { unreachable!("there is one output") };
        let (n_rows, mut theta) = (objective.n_rows(), zeros(objective.width())?);
        theta[objective.columns.len()] = task.null_intercepts[0];
        Ok(Self {
            objective,
            examples,
            signs: collect(
                (0..n_rows).map(|row| if examples.labels[row] == class { 1.0 } else { -1.0 }),
            )?,
            shares: collect((0..n_rows).map(|row| examples.weight(row) / task.weight))?,
            multipliers: zeros(n_rows)?,
            reaches: filled(REACH, n_rows)?,
            took_part: filled(true, n_rows)?,
            theta,
            stiffness: MOST_STIFFNESS,
        })
    }

    /// `e(θ)`.
    fn shortfalls(&self) -> Result<Vec<f64>> {
        let mut scores =
            self.examples.scores(self.objective.context, self.objective.query(&self.theta))?;
        scores.iter_mut().zip(&self.signs).for_each(|(score, sign)| *score = 1.0 - sign * *score);
        Ok(scores)
    }

    fn value(&self, shortfalls: &[f64]) -> f64 {
        let scales = &self.objective.columns.scales;
        // Unlike `max`, this keeps NaN.
        let loss = |[e, c]: [f64; 2]| if e < 0.0 { 0.0 } else { c * e * e };
        sum_by([shortfalls, &self.shares], loss)
            + self.objective.lasso * sum_by([scales, &self.theta], |[s, theta]| (s * theta).abs())
    }

    /// The loss's own derivatives.
    fn start_multipliers(&mut self, shortfalls: &[f64]) {
        self.multipliers.iter_mut().zip(shortfalls).for_each(|(a, e)| *a = 2.0 * e.max(0.0));
    }

    /// `θ` with the gradient that the multipliers give, and the dual's value once they are scaled
    /// to meet its constraints.
    fn dual(&self) -> Result<(Point, f64)> {
        let Objective { context, columns, lasso, fit_intercept, .. } = *self.objective;
        let rows = [&self.multipliers[..], &self.shares, &self.signs];
        let total_of = |sign: f64| sum_by(rows, |[a, c, y]| if y == sign { a * c } else { 0.0 });
        let (positive, negative) = (total_of(1.0), total_of(-1.0));
        let balanced = |own: f64| match fit_intercept && own > 0.0 {
            true => positive.min(negative) / own,
            false => 1.0,
        };
        let (of_positive, of_negative) = (balanced(positive), balanced(negative));
        let slope = |y: f64| if y > 0.0 { -of_positive } else { of_negative };
        let terms = self.multipliers.iter().zip(&self.shares).zip(&self.signs);
        let slopes = collect(terms.map(|((a, c), &y)| a * c * slope(y)))?;
        let gradient = self.examples.sum_of_rows(context, columns, &slopes)?;
        let excess = largest_by([&columns.scales, &gradient], |[s, g]| g.abs() / (lasso * s));
        let shrink = 1.0 / excess.max(1.0);
        let value = sum_by(rows, |[a, c, y]| {
            let a = a * slope(y).abs() * shrink;
            c * a * (1.0 - a / 4.0)
        });
        Ok((Point { theta: copied(&self.theta)?, gradient, ..Point::default() }, value))
    }

    /// The rows that take part in the next round.
    fn choose_rows(&mut self, shortfalls: &[f64]) -> Result<Vec<usize>> {
        for (row, &shortfall) in shortfalls.iter().enumerate() {
            if shortfall > 0.0 && !self.took_part[row] {
                self.reaches[row] = LONG_REACH;
            }
            let is_near = self.multipliers[row] > 0.0 || shortfall > -self.reaches[row];
            self.took_part[row] = is_near && self.shares[row] > 0.0;
        }
        collect((0..shortfalls.len()).filter(|&row| self.took_part[row]))
    }

    /// One round, of at most `most_cycles`.
    fn run_cycles(&mut self, point: &Point, shortfalls: &[f64], most_cycles: f64) -> Result<()> {
        let Objective { context, columns, fit_intercept, .. } = *self.objective;
        // A typical multiplier then stands for a shortfall of about 1.
        let typical = sum_by([&self.multipliers, &self.shares], |[a, c]| c * a * a)
            / dot(&self.multipliers, &self.shares);
        if typical > 0.0 {
            self.stiffness = typical.min(MOST_STIFFNESS);
        }
        let stiffness = self.stiffness;
        let rows = self.choose_rows(shortfalls)?;
        let roots = collect(rows.iter().map(|&row| (stiffness * self.shares[row]).sqrt()))?;
        let (kept, _) = working_set(self.objective, point, 2 * FIRST_WORKING_SET)?;
        let mut hessian =
            with_rows!(self.examples.x, x => SparseHessian::new(x, columns, &kept, &rows, &roots))?;
        let total = dot(&roots, &roots).max(f64::MIN_POSITIVE);
        if fit_intercept {
            hessian.centre(&roots, total)?;
        }
        let per_row = stiffness / shortfalls.len() as f64;
        let variables = collect(kept.iter().enumerate().map(|(slot, &j)| Variable {
            start: self.theta[j],
            gradient: 0.0,
            own: 0.0,
            diagonal: hessian.diagonal(slot)
                + LEAST_CURVATURE * per_row * columns.variances[j] / columns.densities[j],
            lasso: self.objective.lasso_at(j),
        }))?;
        let mut quadratic = Quadratic::new(Hessian::Sparse(&hessian), &variables)?;

        // The image holds the residuals `−y root (e − aim)`, so with aims of `e` it starts at 0.
        let mut aims = collect(rows.iter().map(|&row| shortfalls[row]))?;
        let mut scaled = collect(rows.iter().map(|&row| self.multipliers[row] / stiffness))?;
        let factors = collect(rows.iter().zip(&roots).map(|(&row, root)| -self.signs[row] * root))?;
        let reciprocals = collect(factors.iter().map(|factor| 1.0 / factor))?;
        let affordable = MOST_PASSES * self.examples.shape().n_stored as f64
            / (hessian.n_stored() + rows.len() + 1) as f64;
        let (kept_share, mut intercept) = (2.0 / (stiffness + 2.0), 0.0);
        let (n_rows, root_of_total) = (rows.len(), total.sqrt());
        for _ in 0..most_cycles.min(affordable) as usize {
            context.check()?;
            let (residuals, of_intercept) = quadratic.image().split_at_mut(n_rows);
            let states = residuals.iter_mut().zip(&mut aims).zip(&mut scaled);
            dispatch!(_ => for (((residual, aim), scaled), (factor, reciprocal)) in states.zip(factors.iter().zip(&reciprocals)) {
                let shortfall = *aim + *residual * reciprocal;
                let v = shortfall + *scaled;
                *scaled = v.max(0.0) * kept_share;
                *aim = v - 2.0 * *scaled;
                *residual = (shortfall - *aim) * factor;
            });
            of_intercept[0] = dot(residuals, &roots) / root_of_total * f64::from(fit_intercept);
            quadratic.cycle();
            let (residuals, of_intercept) = quadratic.image().split_at_mut(n_rows);
            let step = -of_intercept[0] / root_of_total;
            add_scaled(residuals, step, &roots);
            intercept += step;
        }

        rows.iter()
            .zip(scaled)
            .for_each(|(&row, scaled)| self.multipliers[row] = scaled * stiffness);
        for (&j, entry) in kept.iter().zip(quadratic.into_theta()) {
            // In `θ` the columns are centred, and in the cycles they were not.
            intercept += (entry - self.theta[j]) * columns.centres[j] * columns.scales[j];
            self.theta[j] = entry;
        }
        self.theta[columns.len()] += intercept;
        Ok(())
    }
}
