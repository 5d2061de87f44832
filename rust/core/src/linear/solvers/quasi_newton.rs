//! Directions from an approximate Hessian and the latest steps: limited-memory BFGS.

use std::collections::VecDeque;

use ndarray::{Array2, ArrayViewMut1, ArrayViewMut2, s};

use super::curvature::{Plan, factor};
use super::objective::{Objective, Point, difference};
use crate::linalg::vector::{add_scaled, dot};
use crate::linalg::{Cholesky, add_product};
use crate::memory::{collect, copied, copied_array};
use crate::{Result, dispatch};

/// Two secants disagree by less than this where the objective is nearly quadratic.
const MOST_ASYMMETRY: f64 = 0.1;

/// A secant that would keep less of its product is mostly the previous one again.
const LEAST_NOVELTY: f64 = 1e-2;

/// A step, and the change of the gradient over it.
pub struct Secant {
    pub step: Vec<f64>,
    pub change: Vec<f64>,
    /// Their product, which is positive.
    pub product: f64,
}

impl Secant {
    pub fn between(from: &Point, to: &Point) -> Result<Option<Self>> {
        Ok(Self::new(
            difference(&to.theta, &from.theta)?,
            difference(&to.gradient, &from.gradient)?,
        ))
    }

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
}

/// The Hessian that the secants correct.
pub enum Preconditioner {
    /// As if each output's curvature were the same in every row, and the columns uncorrelated. Where
    /// the point has moments, that holds about each class's own mean, as in a [`SharedBlock`].
    Diagonal,
    Shared(SharedBlock),
    Whole(Cholesky),
}

impl Preconditioner {
    fn solve(&self, objective: &Objective, point: &Point, vector: &mut [f64]) {
        match self {
            Self::Whole(factor) => factor.solve(ArrayViewMut1::from(vector)),
            Self::Shared(block) => block.solve(objective, point, vector),
            Self::Diagonal => {
                let (columns, ridge) = (objective.columns, objective.ridge);
                for (k, row) in vector.chunks_mut(objective.width()).enumerate() {
                    let (curvature, mean) =
                        (curvature_of(objective, point, k), Mean::at(objective, point, k));
                    mean.centre(row);
                    let entries = row.iter_mut().zip(&columns.variances).zip(&columns.scales);
                    dispatch!(_ => for ((entry, variance), scale) in entries {
                        *entry /= curvature * variance + ridge * scale * scale;
                    });
                    mean.solve_intercept(row, curvature);
                }
            }
        }
    }
}

/// The mean `mₖ = share × sums` of the rows that hold a class's curvature. The score there and the
/// coefficients can be solved for apart. With no `sums`, it is the mean of all rows.
#[derive(Default)]
struct Mean<'a> {
    sums: &'a [f64],
    share: f64,
}

impl<'a> Mean<'a> {
    fn at(objective: &Objective, point: &'a Point, class: usize) -> Self {
        // Under a lasso term, an entry that is held at 0 must not move with the intercept.
        let is_free = objective.fit_intercept && objective.lasso == 0.0;
        let moments = point.moments.chunks(objective.width()).nth(class).filter(|_| is_free);
        moments.and_then(<[f64]>::split_last).map_or_else(Self::default, |(total, sums)| {
            // A class with little curvature keeps nearer to the mean of all rows.
            let least = curvature_of(objective, point, class) * point.weight;
            Self { sums, share: 1.0 / total.max(least) }
        })
    }

    /// Turns a row of a gradient into that of the coefficients at a fixed score at the mean.
    fn centre(&self, row: &mut [f64]) {
        let intercept = row[row.len() - 1];
        add_scaled(&mut row[..self.sums.len()], -intercept * self.share, self.sums);
    }

    /// Completes a row whose coefficients have been solved for.
    fn solve_intercept(&self, row: &mut [f64], curvature: f64) {
        let (shift, last) = (self.share * dot(&row[..self.sums.len()], self.sums), row.len() - 1);
        row[last] = row[last] / curvature - shift;
    }
}

/// One output's, but never so small that its steps would dwarf the others'.
fn curvature_of(objective: &Objective, point: &Point, output: usize) -> f64 {
    let mean = point.curvature() / objective.n_outputs() as f64;
    if mean > 0.0 { point.curvatures[output].max(0.01 * mean) } else { objective.peak_curvature() }
}

/// A block for each class, as in linear discriminant analysis: the rows that hold class `k`'s
/// curvature `cₖ` have their own mean `mₖ`, and a covariance `Σ` that all classes share. In the
/// coefficients and the score at `mₖ`, the block is then `cₖ Σ + ridge` and `cₖ`.
pub struct SharedBlock {
    /// Of `c Σ + ridge`, for the mean curvature `c`.
    factor: Cholesky,
    means: Array2<f64>,
    /// The diagonal of `c Σ`.
    spreads: Vec<f64>,
    ridges: Vec<f64>,
    mean_curvature: f64,
    curvatures: Vec<f64>,
}

impl SharedBlock {
    pub fn new(objective: &Objective, point: &Point, plan: Plan) -> Result<Self> {
        let (sums, n, n_classes) =
            (plan.sample(objective, point)?, objective.columns.len(), objective.n_outputs());
        let curvatures = collect((0..n_classes).map(|k| curvature_of(objective, point, k)))?;
        let mut means = copied_array(sums.slice(s![n.., ..n]))?;
        for (k, mut mean) in means.rows_mut().into_iter().enumerate() {
            // A class with few terms keeps nearer to the mean of all rows.
            mean /= sums[[n + k, n + k]].max(curvatures[k]);
        }
        let mut within = copied_array(sums.slice(s![..n, ..n]))?;
        add_product(within.view_mut(), -1.0, means.t(), sums.slice(s![n.., ..n]))?;
        within /= n_classes as f64;
        let mean_curvature = curvatures.iter().sum::<f64>() / n_classes as f64;
        let least = |j: usize| 1e-6 * mean_curvature * objective.columns.variances[j];
        let spreads = collect((0..n).map(|j| within[[j, j]].max(least(j))))?;
        let ridges = objective.ridges()?;
        (0..n).for_each(|j| within[[j, j]] = spreads[j] + ridges[j]);
        let factor = factor(within.view(), false)?;
        Ok(Self { factor, means, spreads, ridges, mean_curvature, curvatures })
    }

    /// The means and curvatures change faster than `Σ`, so they are the point's if it has moments.
    fn solve(&self, objective: &Objective, point: &Point, vector: &mut [f64]) {
        let (n_classes, n) = self.means.dim();
        let class = |k: usize| match Mean::at(objective, point, k) {
            Mean { sums: [], .. } => {
                let sums = self.means.row(k).to_slice().expect("it is in C order");
                (Mean { sums, share: 1.0 }, self.curvatures[k])
            }
            mean => (mean, curvature_of(objective, point, k)),
        };
        // This gives the shared matrix the class's own diagonal.
        let rescale = |row: &mut [f64], curvature: f64| {
            let ratio = curvature / self.mean_curvature;
            let entries = row.iter_mut().zip(&self.spreads).zip(&self.ridges);
            dispatch!(_ => for ((entry, spread), ridge) in entries {
                *entry *= ((spread + ridge) / (spread * ratio + ridge)).sqrt();
            });
        };
        for (k, row) in vector.chunks_mut(n + 1).enumerate() {
            let (mean, curvature) = class(k);
            mean.centre(row);
            rescale(row, curvature);
        }
        let rows = ArrayViewMut2::from_shape((n_classes, n + 1), &mut *vector);
        self.factor.solve(rows.expect("it is like θ").slice_mut(s![.., ..n]));
        for (k, row) in vector.chunks_mut(n + 1).enumerate() {
            let (mean, curvature) = class(k);
            rescale(row, curvature);
            mean.solve_intercept(row, curvature);
        }
    }
}

/// `−H⁻¹ gradient`, where `H` is the preconditioner after a BFGS update for each of the last
/// `memory` secants. Unless it is the whole Hessian, it is first scaled to fit the last of them.
pub fn direction(
    objective: &Objective,
    point: &Point,
    mut vector: Vec<f64>,
    preconditioner: &Preconditioner,
    secants: &VecDeque<Secant>,
    memory: usize,
) -> Result<Vec<f64>> {
    let recent = || secants.iter().rev().take(memory);
    let mut amounts = Vec::new();
    for secant in recent() {
        let amount = dot(&vector, &secant.step) / secant.product;
        add_scaled(&mut vector, -amount, &secant.change);
        amounts.push(amount);
    }
    let mut scale = 1.0;
    if let Some(last) =
        secants.back().filter(|_| !matches!(preconditioner, Preconditioner::Whole(_)))
    {
        let mut step = copied(&last.change)?;
        preconditioner.solve(objective, point, &mut step);
        scale =
            Some(last.product / dot(&step, &last.change)).filter(|s| s.is_normal()).unwrap_or(1.0);
    }
    preconditioner.solve(objective, point, &mut vector);
    vector.iter_mut().for_each(|entry| *entry *= -scale);
    objective.centre_outputs(&mut vector)?;
    for (secant, amount) in recent().zip(amounts).rev() {
        let amount = amount + dot(&vector, &secant.change) / secant.product;
        add_scaled(&mut vector, -amount, &secant.step);
    }
    Ok(vector)
}

/// The [`direction`] under a lasso term: among the entries that are not held at 0, and such that
/// none leaves 0 uphill (Andrew and Gao's orthant-wise method, with the secants restricted too).
pub fn orthant_direction(
    objective: &Objective,
    point: &Point,
    steepest: &[f64],
    secants: &VecDeque<Secant>,
    memory: usize,
) -> Result<Vec<f64>> {
    let is_free = |(theta, g): (&f64, &f64)| f64::from((*theta != 0.0) | (*g != 0.0));
    let free = collect(point.theta.iter().zip(steepest).map(is_free))?;
    let restrict = |vector: &[f64]| collect(vector.iter().zip(&free).map(|(v, free)| v * free));
    let mut restricted = VecDeque::new();
    for secant in secants {
        restricted.extend(Secant::new(restrict(&secant.step)?, restrict(&secant.change)?));
    }
    let mut step = direction(
        objective,
        point,
        copied(steepest)?,
        &Preconditioner::Diagonal,
        &restricted,
        memory,
    )?;
    for ((entry, theta), g) in step.iter_mut().zip(&point.theta).zip(steepest) {
        if *theta == 0.0 && *entry * g >= 0.0 {
            *entry = 0.0;
        }
    }
    Ok(step)
}
