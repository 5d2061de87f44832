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
const FEW_ROUNDS: usize = 6;

/// Of coordinate descent, per round.
const SWEEPS: usize = 4;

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

/// `damping` is added to the Hessian's diagonal. Also returns whether there was time enough to find it.
pub fn direction(
    objective: &Objective,
    point: &Point,
    hessian: &Hessian,
    damping: f64,
) -> Result<(Vec<f64>, bool)> {
    let hessian = &mut hessian.clone();
    hessian.diagonal().for_each(|entry| *entry += damping);
    let (theta, gradient) = (point.theta.clone(), point.gradient.clone());
    let mut quadratic = Quadratic { hessian, lasso: objective.lasso_factors(), theta, gradient };
    let mut gain = 0.0;
    let allowance = ALLOWANCE + 2 * objective.pass().nanos as usize;
    let rounds = FEW_ROUNDS + (allowance / (1 + hessian.order.pow(3) / 30)).min(2 * hessian.order);
    for _ in 0..rounds {
        objective.context.check()?;
        gain += (0..SWEEPS).map(|_| quadratic.sweep()).sum::<f64>();
        quadratic.solve_on_support(objective)?;
        if quadratic.sweep() <= NEGLIGIBLE * gain {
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

    /// Moves to the minimum for the present signs. An entry that reaches 0 on the way stays there.
    fn solve_on_support(&mut self, objective: &Objective) -> Result<()> {
        let is_free = |j: &usize| self.theta[*j] != 0.0 || self.lasso[*j] == 0.0;
        let support: Vec<usize> = (0..self.theta.len()).filter(is_free).collect();
        let mut values = Vec::with_capacity(support.len() * support.len());
        for row in support.iter().map(|&j| self.hessian.row(j)) {
            values.extend(support.iter().map(|&l| row[l]));
        }
        let downhill = |&j: &usize| -self.gradient[j] - self.lasso[j].copysign(self.theta[j]);
        let mut step: Vec<f64> = support.iter().map(downhill).collect();
        let factor = Hessian { order: support.len(), values }.factor(objective.context)?;
        factor.solve(&mut step);
        let mut theta: Vec<f64> = support.iter().map(|&j| self.theta[j]).collect();
        // With entries held, the inverse is `H⁻¹ − Σ u uᵀ / uᵢ` over these `(i, u)`.
        let mut held: Vec<(usize, Vec<f64>)> = Vec::new();
        loop {
            let to_zero = |i: usize| (-theta[i] / step[i], i);
            let stops = (0..support.len()).filter(|&i| self.lasso[support[i]] > 0.0).map(to_zero);
            let first = stops
                .filter(|(length, _)| *length > 0.0 && *length < 1.0)
                .min_by(|a, b| a.0.total_cmp(&b.0));
            add_scaled(&mut theta, first.map_or(1.0, |(length, _)| length), &step);
            let Some((length, i)) = first else { break };
            theta[i] = 0.0;
            let mut column = vec![0.0; support.len()];
            column[i] = 1.0;
            factor.solve(&mut column);
            held.iter().for_each(|(k, u)| add_scaled(&mut column, -u[i] / u[*k], u));
            if column[i].is_nan() || column[i] <= 0.0 {
                break;
            }
            let amount = -step[i] / column[i];
            add_scaled(&mut step, amount, &column);
            step.iter_mut().for_each(|entry| *entry *= 1.0 - length);
            held.push((i, column));
            held.iter().for_each(|(k, _)| step[*k] = 0.0);
        }
        support.iter().zip(theta).for_each(|(&j, value)| self.set(j, value));
        Ok(())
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
