//! The function to minimise, in the coordinates of [`columns`](super::columns):
//!
//! ```text
//! Σ wᵢ loss(xᵢ · β + b) / Σ wᵢ  +  ridge ‖β‖² / 2  +  lasso ‖β‖₁
//! ```
//!
//! `θ` has one row per output: an entry for each [`Column`], then the intercept.

use super::columns::Column;
use super::data::{Data, Pass};
use super::loss::{Loss, Model, Target, Totals, Workspace};
use super::remote::ROUND_TRIP_NANOS;
use super::vector::add_to;
use crate::numeric::Buffer;
use crate::numeric::buffer::filled;
use crate::numeric::product::{Layout, add_transposed};
use crate::{Context, Result};

#[derive(Clone, Copy)]
pub struct Objective<'a> {
    pub context: &'a Context<'a>,
    pub data: Data<'a>,
    pub columns: &'a [Column],
    pub fit_intercept: bool,
    pub loss: Loss<'a>,
    pub target: Target,
    pub ridge: f64,
    pub lasso: f64,
    /// The mean is over one run of rows in every `stride`.
    pub stride: usize,
}

/// The objective at one `θ`.
pub struct Point {
    pub theta: Vec<f64>,
    /// Infinite if a score overflows.
    pub value: f64,
    /// The penalties' part of the value.
    pub penalty: f64,
    /// Of all but the lasso term.
    pub gradient: Vec<f64>,
    /// The loss's mean second derivative in each score.
    pub curvatures: Vec<f64>,
    /// `Σ wᵢ`.
    pub weight: f64,
}

impl Objective<'_> {
    pub fn n_outputs(&self) -> usize {
        self.target.n_outputs()
    }

    pub fn width(&self) -> usize {
        self.columns.len() + 1
    }

    pub fn n_parameters(&self) -> usize {
        self.n_outputs() * self.width()
    }

    /// Whether adding one vector to every output's row leaves the loss as it is, so that the
    /// optimum's rows sum to 0.
    pub fn is_symmetric(&self) -> bool {
        self.n_outputs() > 1 && self.lasso == 0.0
    }

    /// The largest second derivative of the loss, summed over the outputs.
    pub fn peak_curvature(&self) -> f64 {
        match (self.loss, self.target) {
            (Loss::Logistic, Target::Class(_)) => 0.25,
            (Loss::Logistic, Target::Joint(_)) => 0.5,
            (Loss::SquaredHinge, _) => 2.0,
            (Loss::Hinge(multipliers), _) => multipliers.stiffness,
        }
    }

    /// The lasso term's factor on each entry of `θ`.
    pub fn lasso_factors(&self) -> Vec<f64> {
        let row = self.columns.iter().map(|column| self.lasso * column.scale).chain([0.0]);
        row.collect::<Vec<_>>().repeat(self.n_outputs())
    }

    /// One evaluation. The times are rough, and steer only the choice between equivalent methods.
    pub fn pass(&self) -> Pass {
        let (x, outputs) = (self.data.x, self.n_outputs() as f64);
        let per_value = if x.is_sparse() { 1.2 + 0.3 * outputs } else { 0.35 + 0.1 * outputs };
        let nanos = self.data.n_stored() as f64 * per_value
            + self.data.n_rows() as f64 * (3.0 + 3.0 * outputs)
            + self.data.remote.map_or(0.0, |_| ROUND_TRIP_NANOS);
        let result_len = Layout::best_for(x, self.n_outputs()).size();
        Pass { stride: self.stride, nanos: nanos / self.stride as f64, result_len }
    }

    /// The coefficients of the shifted data that `theta` stands for.
    pub fn model(&self, theta: &[f64], layout: Layout) -> Result<Model> {
        let mut weights = filled(0.0, layout.size())?;
        let mut intercepts = Vec::with_capacity(self.n_outputs());
        for (k, theta) in theta.chunks(self.width()).enumerate() {
            let mut intercept = theta[self.columns.len()];
            for (column, theta) in self.columns.iter().zip(theta) {
                let weight = theta * column.scale;
                weights[layout.index(k, column.index)] = weight;
                intercept -= weight * column.centre;
            }
            intercepts.push(intercept);
        }
        Ok(Model { layout, weights, intercepts })
    }

    /// The [`model`](Self::model) in the layout for a pass.
    pub fn model_for_pass(&self, theta: &[f64]) -> Result<Model> {
        self.model(theta, Layout::best_for(self.data.x, self.n_outputs()))
    }

    /// The loss's totals, and `Σ wᵢ loss′ xᵢ` in the layout for a pass.
    pub fn sums(&self, theta: &[f64]) -> Result<(Totals, Buffer<f64>)> {
        if let Some(remote) = self.data.remote {
            let (all, n) = (remote.loss(self, theta)?, self.n_outputs());
            let (derivatives, curvatures) = (all[2..][..n].to_vec(), all[2 + n..][..n].to_vec());
            let totals =
                Totals { weight: all[0], loss: all[1], unsmoothed: 0.0, derivatives, curvatures };
            return Ok((totals, Buffer::from_slice(&all[2 + 2 * n..])?));
        }
        let (data, model) = (&self.data, self.model_for_pass(theta)?);
        let layout = model.layout;
        let (workspace, sums) = data.fold(
            self.context,
            self.pass(),
            || Ok((Workspace::new(data, self.n_outputs())?, Buffer::zeros(layout.size())?)),
            |(workspace, sums), run| {
                workspace.score(data, &run, &model);
                workspace.apply(self.loss, self.target, run.rows.start);
                add_transposed(run.x, run.within, &workspace.scores, layout, sums);
                Ok(())
            },
            |total, part| {
                total.0.merge(&part.0);
                add_to(&mut total.1, &part.1);
            },
        )?;
        Ok((workspace.totals(), sums))
    }

    /// The value and the gradient, from one trip through the data.
    pub fn evaluate(&self, theta: Vec<f64>) -> Result<Point> {
        let (data, layout) = (&self.data, Layout::best_for(self.data.x, self.n_outputs()));
        let (totals, sums) = self.sums(&theta)?;
        // A sample may hold no weight at all.
        let per_weight = if totals.weight > 0.0 { 1.0 / totals.weight } else { 0.0 };
        let (mut gradient, mut penalty) = (filled(0.0, theta.len())?, 0.0);
        let rows = gradient.chunks_mut(self.width()).zip(theta.chunks(self.width()));
        for (k, (gradient, theta)) in rows.enumerate() {
            let derivative = totals.derivatives[k];
            for ((column, gradient), theta) in self.columns.iter().zip(&mut *gradient).zip(theta) {
                let weight = theta * column.scale;
                let centred = sums[layout.index(k, column.index)] - column.centre * derivative;
                *gradient = (centred * per_weight + self.ridge * weight) * column.scale;
                penalty += 0.5 * self.ridge * weight * weight + self.lasso * weight.abs();
            }
            if self.fit_intercept {
                gradient[self.columns.len()] = derivative * per_weight;
            }
        }
        let mut value = totals.loss * per_weight + penalty;
        if !value.is_finite() {
            data.x.check_finite(self.context, "X")?;
            value = f64::INFINITY;
        }
        let curvatures = totals.curvatures.iter().map(|total| total * per_weight).collect();
        Ok(Point { theta, value, penalty, gradient, curvatures, weight: totals.weight })
    }

    /// The subgradient of least norm: the gradient, unless there is a lasso term.
    pub fn steepest(&self, point: &Point) -> Vec<f64> {
        let mut steepest = point.gradient.clone();
        if self.lasso > 0.0 {
            for ((g, theta), lasso) in
                steepest.iter_mut().zip(&point.theta).zip(self.lasso_factors())
            {
                *g += if *theta == 0.0 { -g.clamp(-lasso, lasso) } else { lasso.copysign(*theta) };
            }
        }
        steepest
    }

    /// A bound on the excess over the minimum, from the ridge's curvature alone.
    pub fn gap_bound(&self, point: &Point) -> f64 {
        let term = |(column, g): (&Column, &f64)| (g / column.scale).powi(2);
        let rows = point.gradient.chunks(self.width());
        rows.flat_map(|row| self.columns.iter().zip(row).map(term)).sum::<f64>()
            / (2.0 * self.ridge)
    }

    /// The size of a gradient, as tested against the tolerance.
    pub fn largest_entry(&self, gradient: &[f64]) -> f64 {
        let mut largest = 0.0;
        for row in gradient.chunks(self.width()) {
            let entries = self.columns.iter().zip(row).map(|(column, g)| g * column.strictness);
            for entry in entries.chain([row[self.columns.len()]]) {
                if entry.abs() > largest {
                    largest = entry.abs();
                }
            }
        }
        largest
    }

    /// The Hessian's diagonal for one output, were the loss's curvature the same in every row.
    pub fn even_diagonal(&self, curvature: f64) -> impl Iterator<Item = f64> {
        let entry = move |c: &Column| curvature * c.variance + self.ridge * c.scale * c.scale;
        self.columns.iter().map(entry).chain([curvature])
    }
}
