//! The function to minimise, in the coordinates of [`columns`](super::columns):
//!
//! ```text
//! Σ wᵢ loss(xᵢ · β + b) / Σ wᵢ  +  ridge ‖β‖² / 2  +  lasso ‖β‖₁
//! ```
//!
//! `θ` has one row per output: an entry for each of the [`Columns`], then the intercept.

use super::columns::Columns;
use super::data::{Data, Pass};
use super::loss::{Loss, Model, Target, Totals, Workspace};
use super::remote::ROUND_TRIP_NANOS;
use super::vector::{add_to, dot, largest_by, sum_by};
use crate::linalg::product::{Layout, add_transposed};
use crate::memory::{Buffer, filled};
use crate::{Context, Result, dispatch};

#[derive(Clone, Copy)]
pub struct Objective<'a> {
    pub context: &'a Context<'a>,
    pub data: Data<'a>,
    pub columns: &'a Columns,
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
        let row = self.columns.scales.iter().map(|scale| self.lasso * scale).chain([0.0]);
        let row: Vec<f64> = row.collect();
        if self.n_outputs() == 1 { row } else { row.repeat(self.n_outputs()) }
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
        let Columns { indices, centres, scales, .. } = self.columns;
        for (k, theta) in theta.chunks(self.width()).enumerate() {
            let row: Vec<f64> =
                theta.iter().zip(scales).map(|(theta, scale)| theta * scale).collect();
            intercepts.push(theta[row.len()] - dot(&row, centres));
            layout.scatter(k, indices, &row, &mut weights);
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

    /// `Σ factorsᵢ xᵢ` in these coordinates, for one output and rows that are here.
    pub fn sum_of_rows(&self, factors: &[f64]) -> Result<Vec<f64>> {
        let layout = Layout::best_for(self.data.x, 1);
        let sums = self.data.fold(
            self.context,
            self.pass(),
            || Buffer::zeros(layout.size()),
            |sums, run| {
                add_transposed(run.x, run.within, &factors[run.rows], layout, sums);
                Ok(())
            },
            |total, part| add_to(total, &part),
        )?;
        let (Columns { indices, centres, scales, .. }, total) =
            (self.columns, factors.iter().sum::<f64>());
        let columns = indices.iter().zip(centres).zip(scales);
        Ok(columns.map(|((&j, centre), scale)| (sums[j] - centre * total) * scale).collect())
    }

    /// The value and the gradient, from one trip through the data.
    pub fn evaluate(&self, theta: Vec<f64>) -> Result<Point> {
        let (data, layout) = (&self.data, Layout::best_for(self.data.x, self.n_outputs()));
        let (totals, sums) = self.sums(&theta)?;
        // A sample may hold no weight at all.
        let per_weight = if totals.weight > 0.0 { 1.0 / totals.weight } else { 0.0 };
        let (mut gradient, mut penalty) = (filled(0.0, theta.len())?, 0.0);
        let (Columns { indices, centres, scales, .. }, n) = (self.columns, self.columns.len());
        let (ridge, lasso) = (self.ridge, self.lasso);
        let rows = gradient.chunks_mut(self.width()).zip(theta.chunks(self.width()));
        for (k, (gradient, theta)) in rows.enumerate() {
            let derivative = totals.derivatives[k];
            layout.gather(k, indices, &sums, &mut gradient[..n]);
            dispatch!(_ => for (((g, theta), centre), scale) in gradient.iter_mut().zip(theta).zip(centres).zip(scales) {
                *g = ((*g - centre * derivative) * per_weight + ridge * (theta * scale)) * scale;
            });
            penalty += sum_by([&theta[..n], scales], |[theta, scale]| {
                let weight = (theta * scale).abs();
                (0.5 * ridge * weight + lasso) * weight
            });
            if self.fit_intercept {
                gradient[n] = derivative * per_weight;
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
            let rows = steepest.chunks_mut(self.width()).zip(point.theta.chunks(self.width()));
            dispatch!(_ => for (row, theta) in rows {
                for ((g, theta), scale) in row.iter_mut().zip(theta).zip(&self.columns.scales) {
                    let lasso = self.lasso * scale;
                    let excused = g.abs().min(lasso).copysign(-*g);
                    *g += if *theta == 0.0 { excused } else { lasso.copysign(*theta) };
                }
            });
        }
        steepest
    }

    /// A duality gap: a bound on the excess over the minimum, but for the intercepts' part, which is
    /// estimated. Under a lasso term the loss must be nowhere negative.
    ///
    /// The dual point is `s` times the loss's derivatives. With `c` the loss's pull on a coefficient,
    /// `h` its penalty and `h*` the conjugate of that, the gap is at most
    /// `(1 − s) loss + Σ h(β) + h*(s c) − s c β`. A ridge keeps `h*` finite at `s = 1`; a lasso term
    /// makes it 0 for a small enough `s`.
    pub fn gap_bound(&self, point: &Point) -> f64 {
        let (ridge, lasso, n) = (self.ridge, self.lasso, self.columns.len());
        if ridge == 0.0 && lasso == 0.0 {
            return f64::INFINITY;
        }
        let (mut whole, mut strongest, mut work, mut of_intercepts) = (0.0, lasso, 0.0, 0.0);
        let rows = point.gradient.chunks(n + 1).zip(point.theta.chunks(n + 1));
        for ((gradient, theta), curvature) in rows.zip(&point.curvatures) {
            let entries = [&gradient[..n], &theta[..n], &self.columns.scales];
            let pull = |[g, theta, scale]: [f64; 3]| ridge * (theta * scale) - g / scale;
            if ridge > 0.0 {
                whole += sum_by(entries, |entry @ [_, theta, scale]| {
                    let (weight, pull) = (theta * scale, pull(entry));
                    let excused = pull.abs().min(lasso).copysign(pull);
                    let rest = pull - excused - ridge * weight;
                    rest * rest * (0.5 / ridge) + (lasso * weight.abs() - excused * weight)
                });
            }
            if lasso > 0.0 {
                strongest = strongest.max(largest_by(entries, |entry| pull(entry).abs()));
                work += sum_by(entries, |entry @ [_, theta, scale]| pull(entry) * (theta * scale));
            }
            of_intercepts += gradient[n] * gradient[n] / curvature.max(f64::MIN_POSITIVE);
        }
        let mut gap = if ridge > 0.0 { whole } else { f64::INFINITY };
        if lasso > 0.0 {
            let share = lasso / strongest;
            let loss = point.value - point.penalty;
            gap = gap.min(((1.0 - share) * loss + point.penalty - share * work).abs());
        }
        gap + of_intercepts
    }

    /// The size of a gradient, as tested against the tolerance.
    pub fn largest_entry(&self, gradient: &[f64]) -> f64 {
        let n = self.columns.len();
        let of_row = |row: &[f64]| {
            let entries = [&row[..n], &self.columns.strictness];
            largest_by(entries, |[g, strictness]| (g * strictness).abs()).max(row[n].abs())
        };
        gradient.chunks(n + 1).map(of_row).fold(0.0, f64::max)
    }

    /// The Hessian's diagonal for one output, were the loss's curvature the same in every row.
    pub fn even_diagonal(&self, curvature: f64) -> Vec<f64> {
        let entries = self.columns.variances.iter().zip(&self.columns.scales);
        let entry = |(variance, scale)| curvature * variance + self.ridge * scale * scale;
        entries.map(entry).chain([curvature]).collect()
    }

    /// Whether there are so many parameters that the rows hardly pin them down.
    pub fn is_wide(&self) -> bool {
        4 * self.n_parameters() >= self.data.n_rows()
    }
}
