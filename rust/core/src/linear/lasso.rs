//! The proximal Newton step: the `δ` that minimises `g · δ + δᵀ H δ / 2 + Σ lassoⱼ |θⱼ + δⱼ|`.
//!
//! Coordinate descent finds which entries are 0, but crawls where columns are correlated. So it
//! alternates with exact solves over the other entries.

use super::hessian::Hessian;
use super::objective::{Objective, Point};
use super::quasi_newton::Secant;
use super::vector::{add_scaled, difference, dot};
use crate::Result;

/// Nanoseconds that the rounds may take, beyond the first few.
const ALLOWANCE: usize = 1_000_000;
const FEW_ROUNDS: usize = 4;

/// A sweep that gains this share of all the gain so far ends the search.
const NEGLIGIBLE: f64 = 1e-6;

struct Quadratic<'a> {
    hessian: &'a Hessian,
    lasso: Vec<f64>,
    /// `θ + δ`.
    theta: Vec<f64>,
    /// `g + H δ`.
    gradient: Vec<f64>,
}

/// Also returns whether there was time enough to find it.
pub fn direction(
    objective: &Objective,
    point: &Point,
    hessian: &Hessian,
) -> Result<(Vec<f64>, bool)> {
    let (theta, gradient) = (point.theta.clone(), point.gradient.clone());
    let mut quadratic = Quadratic { hessian, lasso: objective.lasso_factors(), theta, gradient };
    let mut gain = 0.0;
    let allowance = ALLOWANCE + 2 * objective.pass().nanos as usize;
    let rounds = FEW_ROUNDS + (allowance / (1 + hessian.order.pow(3) / 30)).min(2 * hessian.order);
    for _ in 0..rounds {
        objective.context.check()?;
        gain += (0..4 + hessian.order / 16).map(|_| quadratic.sweep()).sum::<f64>();
        let reached = quadratic.solve_on_support(objective)?;
        if reached && quadratic.sweep() <= NEGLIGIBLE * gain {
            return Ok((difference(&quadratic.theta, &point.theta), true));
        }
    }
    Ok((difference(&quadratic.theta, &point.theta), rounds >= hessian.order))
}

impl Quadratic<'_> {
    fn set(&mut self, j: usize, value: f64) {
        if value != self.theta[j] {
            add_scaled(&mut self.gradient, value - self.theta[j], self.hessian.row(j));
            self.theta[j] = value;
        }
    }

    /// Minimises over each entry in turn. Returns a lower bound on twice the gain.
    fn sweep(&mut self) -> f64 {
        let mut gain = 0.0;
        for j in 0..self.theta.len() {
            let curvature = self.hessian.row(j)[j];
            let pull = curvature * self.theta[j] - self.gradient[j];
            let value = (pull.abs() - self.lasso[j]).max(0.0).copysign(pull) / curvature;
            gain += curvature * (value - self.theta[j]).powi(2);
            self.set(j, value);
        }
        gain
    }

    /// Moves towards the minimum for the present signs, until an entry reaches 0. Returns whether
    /// none did.
    fn solve_on_support(&mut self, objective: &Objective) -> Result<bool> {
        let is_free = |j: &usize| self.theta[*j] != 0.0 || self.lasso[*j] == 0.0;
        let support: Vec<usize> = (0..self.theta.len()).filter(is_free).collect();
        let entries = |&j: &usize| support.iter().map(move |&l| (j, l));
        let values =
            support.iter().flat_map(entries).map(|(j, l)| self.hessian.row(j)[l]).collect();
        let downhill = |&j: &usize| -self.gradient[j] - self.lasso[j].copysign(self.theta[j]);
        let mut step: Vec<f64> = support.iter().map(downhill).collect();
        Hessian { order: support.len(), values }.factor(objective.context)?.solve(&mut step);
        let (mut length, mut blocking) = (1.0, None);
        for (&j, step) in support.iter().zip(&step) {
            let to_zero = -self.theta[j] / step;
            if self.lasso[j] > 0.0 && to_zero > 0.0 && to_zero < length {
                (length, blocking) = (to_zero, Some(j));
            }
        }
        for (&j, step) in support.iter().zip(&step) {
            self.set(j, if blocking == Some(j) { 0.0 } else { self.theta[j] + length * step });
        }
        Ok(blocking.is_none())
    }
}

impl Hessian {
    /// The BFGS update of a single matrix.
    pub fn learn(&mut self, secant: &Secant) {
        let image = self.times(&secant.step);
        let expected = dot(&image, &secant.step);
        // A far smaller curvature would leave a matrix that rounding has made indefinite.
        if expected > 0.0 && secant.product > 1e-3 * expected {
            for (j, row) in self.values.chunks_mut(self.order).enumerate() {
                add_scaled(row, secant.change[j] / secant.product, &secant.change);
                add_scaled(row, -image[j] / expected, &image);
            }
        }
    }
}
