//! Directions from a starting Hessian and the latest steps: limited-memory BFGS.

use std::collections::VecDeque;

use super::hessian::Factor;
use super::objective::{Objective, Point};
use super::vector::{add_scaled, add_scaled_then_dot, centre_rows, dot, sum_by};
use crate::{Result, dispatch};

/// Two secants disagree by less than this where the objective is nearly quadratic.
const MOST_ASYMMETRY: f64 = 0.1;

/// A secant that would keep less of its product is mostly the previous one again.
const LEAST_NOVELTY: f64 = 1e-2;

/// A step, and the change of the gradient over it.
#[derive(Clone)]
pub struct Secant {
    pub step: Vec<f64>,
    pub change: Vec<f64>,
    /// Their product, which is positive.
    pub product: f64,
}

impl Secant {
    pub fn new(step: Vec<f64>, change: Vec<f64>) -> Option<Self> {
        let product = dot(&step, &change);
        (product > 0.0 && product.is_normal()).then_some(Self { step, change, product })
    }

    /// Takes out the part along the `previous` one, if both fit one quadratic (Vlček and Lukšan,
    /// 2013). The steps are then conjugate, as exact line searches would make them, so an update
    /// does not undo the one before.
    pub fn make_conjugate_to(&mut self, previous: &Self) {
        let of_step = dot(&self.step, &previous.change) / previous.product;
        let of_change = dot(&self.change, &previous.step) / previous.product;
        let rest = self.product - of_step * of_change * previous.product;
        let asymmetry = (of_step - of_change).powi(2) * previous.product / rest;
        if rest.is_normal() && rest > LEAST_NOVELTY * self.product && asymmetry < MOST_ASYMMETRY {
            add_scaled(&mut self.step, -of_step, &previous.step);
            add_scaled(&mut self.change, -of_change, &previous.change);
            self.product = rest;
        }
    }

    /// The curvature along it, as a multiple of one output's `diagonal`. That is large if it follows
    /// many correlated columns.
    pub fn curvature_beside(&self, diagonal: &[f64]) -> f64 {
        let of_row =
            |row| sum_by([row, diagonal], |[change, diagonal]| change * (change / diagonal));
        self.change.chunks(diagonal.len()).map(of_row).sum::<f64>() / self.product
    }
}

/// `−H⁻¹ gradient`, where `H` is the factored Hessian, or else a diagonal scaled to the last of the
/// `secants`, after a BFGS update for each of the last `memory` of them.
pub fn direction(
    objective: &Objective,
    point: &Point,
    mut gradient: Vec<f64>,
    factor: Option<&Factor>,
    (secants, memory): (&VecDeque<Secant>, usize),
) -> Result<Vec<f64>> {
    let context = objective.context;
    let vector = &mut gradient;
    let recent: Vec<&Secant> = secants.iter().rev().take(memory).collect();
    let mut amounts = Vec::new();
    let mut product = recent.first().map_or(0.0, |newest| dot(vector, &newest.step));
    for (age, secant) in recent.iter().enumerate() {
        amounts.push(product / secant.product);
        let next = recent.get(age + 1).unwrap_or(secant);
        product =
            add_scaled_then_dot(context, vector, (-amounts[age], &secant.change), &next.step)?;
    }
    match factor {
        Some(factor) => factor.solve(vector),
        None => {
            let diagonal = diagonal(objective, point);
            let scale = secants.back().map(|last| 1.0 / last.curvature_beside(&diagonal));
            let scale = scale.filter(|scale| scale.is_normal()).unwrap_or(1.0);
            dispatch!(_ => for row in vector.chunks_mut(diagonal.len()) {
                for (entry, diagonal) in row.iter_mut().zip(&diagonal) {
                    *entry *= scale / diagonal;
                }
            });
        }
    }
    if objective.is_symmetric() {
        centre_rows(vector, objective.width());
    }
    product = recent.last().map_or(0.0, |oldest| dot(vector, &oldest.change));
    for (age, secant) in recent.iter().enumerate().rev() {
        let amount = amounts[age] - product / secant.product;
        let next = recent[age.saturating_sub(1)];
        product = add_scaled_then_dot(context, vector, (amount, &secant.step), &next.change)?;
    }
    vector.iter_mut().for_each(|entry| *entry = -*entry);
    Ok(gradient)
}

/// What stands in for a Hessian, for each output.
pub fn diagonal(objective: &Objective, point: &Point) -> Vec<f64> {
    let mean = point.curvatures.iter().sum::<f64>() / point.curvatures.len() as f64;
    objective.even_diagonal(if mean > 0.0 { mean } else { objective.peak_curvature() })
}

/// The [`direction`] under a lasso term: among the entries that are not held at 0, and such that
/// none leaves 0 uphill (Andrew and Gao's orthant-wise method, with the secants restricted too).
pub fn orthant_direction(
    objective: &Objective,
    point: &Point,
    steepest: &[f64],
    (secants, memory): (&VecDeque<Secant>, usize),
) -> Result<Vec<f64>> {
    let is_free = |(theta, g): (&f64, &f64)| f64::from(*theta != 0.0 || *g != 0.0);
    let free: Vec<f64> = point.theta.iter().zip(steepest).map(is_free).collect();
    let restrict = |vector: &[f64]| vector.iter().zip(&free).map(|(v, free)| v * free).collect();
    let secants =
        secants.iter().filter_map(|s| Secant::new(restrict(&s.step), restrict(&s.change)));
    let mut direction =
        direction(objective, point, steepest.to_vec(), None, (&secants.collect(), memory))?;
    for ((entry, theta), g) in direction.iter_mut().zip(&point.theta).zip(steepest) {
        if *theta == 0.0 && *entry * g >= 0.0 {
            *entry = 0.0;
        }
    }
    Ok(direction)
}
