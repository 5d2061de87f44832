//! A task's objective as a function of `θ`, which has one row per output: an entry for each of the
//! [`Columns`], then the intercept.

use ndarray::{ArrayView1, ArrayView2};

use crate::linalg::vector::{add_scaled, largest_by, sum_by};
use crate::linear::certificate::Certificate;
use crate::linear::columns::Columns;
use crate::linear::passes::{Loss, Passes, Query, Target, Totals};
use crate::linear::problem::{LossKind, Solution, Task};
use crate::memory::{collect, copied, zeros, zeros_array};
use crate::{Context, Result, dispatch, ensure};

/// A penalty weaker than this share of the objective is lost in the gradient's rounding errors.
const FAINTEST_PENALTY: f64 = 1e-10;

/// How much quicker a pass is in float32.
const FLOAT32_SPEED: f64 = 3.0;

#[derive(Clone, Copy)]
pub struct Objective<'a> {
    pub context: &'a Context<'a>,
    pub rows: Passes<'a>,
    pub columns: &'a Columns,
    pub fit_intercept: bool,
    pub loss: Loss<'a>,
    pub target: Target,
    pub ridge: f64,
    pub lasso: f64,
    /// Whether the task has so many parameters that the rows hardly pin them down.
    pub is_wide: bool,
    /// As in a [`Query`].
    pub stride: usize,
    pub in_float32: bool,
}

/// The objective at one `θ`.
#[derive(Default)]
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
    /// As in [`Totals`].
    pub moments: Vec<f64>,
    /// `Σ wᵢ`.
    pub weight: f64,
}

impl Point {
    pub fn copied(&self) -> Result<Self> {
        let (theta, gradient) = (copied(&self.theta)?, copied(&self.gradient)?);
        let (curvatures, moments) = (copied(&self.curvatures)?, copied(&self.moments)?);
        Ok(Self { theta, gradient, curvatures, moments, ..*self })
    }

    pub fn curvature(&self) -> f64 {
        self.curvatures.iter().sum()
    }
}

impl<'a> Objective<'a> {
    /// A hinge has its square in its place, until the method of multipliers brings its own loss.
    pub fn new(context: &'a Context, rows: Passes<'a>, columns: &'a Columns, task: &Task) -> Self {
        let Task { fit_intercept, target, ridge, lasso, .. } = *task;
        let loss =
            if task.loss == LossKind::Logistic { Loss::Logistic } else { Loss::SquaredHinge };
        let is_wide = 4 * target.n_outputs() * (columns.len() + 1) >= rows.shape().n_rows;
        Self {
            context,
            rows,
            columns,
            fit_intercept,
            loss,
            target,
            ridge,
            lasso,
            is_wide,
            stride: 1,
            in_float32: false,
        }
    }

    pub fn query(&self, theta: &'a [f64]) -> Query<'a> {
        let Self { columns, fit_intercept, loss, target, stride, in_float32, .. } = *self;
        Query { columns, fit_intercept, loss, target, theta, stride, in_float32 }
    }

    pub fn n_outputs(&self) -> usize {
        self.target.n_outputs()
    }

    pub fn width(&self) -> usize {
        self.columns.len() + 1
    }

    pub fn n_parameters(&self) -> usize {
        self.n_outputs() * self.width()
    }

    pub fn n_rows(&self) -> usize {
        self.rows.shape().n_rows
    }

    /// The work of one evaluation.
    pub fn operations(&self) -> f64 {
        let speed =
            if self.in_float32 && self.stride == 1 { FLOAT32_SPEED } else { self.stride as f64 };
        self.rows.operations(self.n_outputs()) / speed
    }

    /// Whether a few more steps cost less than the call does, so that digits are free.
    pub fn is_tiny(&self) -> bool {
        self.operations() < 4e5 && self.n_parameters() <= 200
    }

    /// Relative differences of the value below this may be rounding.
    pub fn noise(&self) -> f64 {
        if self.in_float32 { 1e-6 } else { 1e-12 }
    }

    /// The largest second derivative of the loss, summed over the outputs.
    pub fn peak_curvature(&self) -> f64 {
        match (self.loss, self.target) {
            (Loss::Logistic, Target::Class(_) | Target::Value) => 0.25,
            (Loss::Logistic, Target::Joint(_)) => 0.5,
            (Loss::SquaredHinge, _) => 2.0,
            (Loss::Hinge(multipliers), _) => multipliers.stiffness,
        }
    }

    /// The ridge term's second derivative at a position in a row of `θ`.
    pub fn ridge_at(&self, position: usize) -> f64 {
        self.columns.scales.get(position).map_or(0.0, |scale| self.ridge * scale * scale)
    }

    /// The same for a whole row.
    pub fn ridges(&self) -> Result<Vec<f64>> {
        collect((0..self.width()).map(|position| self.ridge_at(position)))
    }

    /// The lasso term's factor there.
    pub fn lasso_at(&self, position: usize) -> f64 {
        self.columns.scales.get(position).map_or(0.0, |scale| self.lasso * scale)
    }

    /// The value and the gradient, from one trip through the data.
    pub fn evaluate(&self, theta: Vec<f64>) -> Result<Point> {
        let Totals { weight, loss, mut gradient, mut curvatures, moments } =
            self.rows.totals(self.context, self.query(&theta))?;
        // A sample may hold no weight at all.
        let per_weight = if weight > 0.0 { 1.0 / weight } else { 0.0 };
        let penalty = self.add_penalty(&theta, &mut gradient, per_weight);
        let mut value = loss * per_weight + penalty;
        if !value.is_finite() {
            self.rows.check_finite(self.context)?;
            value = f64::INFINITY;
        }
        curvatures.iter_mut().for_each(|total| *total *= per_weight);
        Ok(Point { theta, value, penalty, gradient, curvatures, moments, weight })
    }

    /// Multiplies the loss's `gradient` by `per_weight`, and adds the ridge's. Returns the penalty.
    fn add_penalty(&self, theta: &[f64], gradient: &mut [f64], per_weight: f64) -> f64 {
        let (Self { ridge, lasso, .. }, scales, n) =
            (*self, &self.columns.scales, self.columns.len());
        let mut penalty = 0.0;
        for (gradient, theta) in gradient.chunks_mut(n + 1).zip(theta.chunks(n + 1)) {
            dispatch!(_ => for ((g, theta), scale) in gradient.iter_mut().zip(theta).zip(scales) {
                *g = *g * per_weight + ridge * (theta * scale) * scale;
            });
            gradient[n] *= if self.fit_intercept { per_weight } else { 0.0 };
            penalty += sum_by([&theta[..n], scales], |[theta, scale]| {
                let coefficient = (theta * scale).abs();
                (0.5 * ridge * coefficient + lasso) * coefficient
            });
        }
        penalty
    }

    /// From a point of the loss alone.
    pub fn with_penalty(&self, mut point: Point) -> Point {
        let penalty = self.add_penalty(&point.theta, &mut point.gradient, 1.0);
        Point { value: point.value + penalty, penalty, ..point }
    }

    pub fn without_penalty(&self, point: Point) -> Point {
        let negated = Self { ridge: -self.ridge, lasso: -self.lasso, ..*self };
        Point { penalty: 0.0, ..negated.with_penalty(point) }
    }

    /// The subgradient of least norm: the gradient, unless there is a lasso term.
    pub fn steepest(&self, point: &Point) -> Result<Vec<f64>> {
        let mut steepest = copied(&point.gradient)?;
        if self.lasso > 0.0 {
            let rows = steepest.chunks_mut(self.width()).zip(point.theta.chunks(self.width()));
            dispatch!(_ => for (row, theta) in rows {
                for ((g, theta), scale) in row.iter_mut().zip(theta).zip(&self.columns.scales) {
                    *g = least_subgradient(*g, *theta, self.lasso * scale);
                }
            });
        }
        Ok(steepest)
    }

    /// The largest entry of that, as it is tested against the tolerance.
    pub fn largest_gradient(&self, point: &Point) -> f64 {
        let (Columns { scales, strictness, .. }, n) = (self.columns, self.columns.len());
        let of_row = |(gradient, theta): (&[f64], &[f64])| {
            let largest = largest_by(
                [&gradient[..n], &theta[..n], scales, strictness],
                |[g, theta, scale, strictness]| {
                    least_subgradient(g, theta, self.lasso * scale).abs() * strictness
                },
            );
            largest.max(gradient[n].abs())
        };
        point.gradient.chunks(n + 1).zip(point.theta.chunks(n + 1)).map(of_row).fold(0.0, f64::max)
    }

    /// A bound on the excess over the minimum, but for the intercepts' part, which is estimated.
    ///
    /// The dual point is `s` times the loss's derivatives. With `c` the loss's pull on a coefficient,
    /// `h` its penalty and `h*` the conjugate of that, the gap is at most
    /// `(1 − s) loss + Σ h(β) + h*(s c) − s c β`. A ridge keeps `h*` finite at `s = 1`; a lasso term
    /// makes it 0 for a small enough `s`.
    pub fn duality_gap(&self, point: &Point) -> f64 {
        let (Self { ridge, lasso, .. }, n) = (*self, self.columns.len());
        let faintest = FAINTEST_PENALTY * point.value.abs();
        let (mut whole, mut strongest, mut work, mut of_intercepts) = (0.0, 1.0f64, 0.0, 0.0);
        let rows = point.gradient.chunks(n + 1).zip(point.theta.chunks(n + 1));
        for ((gradient, theta), curvature) in rows.zip(&point.curvatures) {
            let entries = [&gradient[..n], &theta[..n], &self.columns.scales];
            let pull = |[g, theta, scale]: [f64; 3]| ridge * (theta * scale) * scale - g;
            if ridge > 0.0 {
                whole += sum_by(entries, |entry @ [g, theta, scale]| {
                    let (pull, lasso) = (pull(entry), lasso * scale);
                    let excused = pull.abs().min(lasso).copysign(pull);
                    let rest = (g + excused).powi(2) / (ridge * scale * scale).max(faintest);
                    0.5 * rest + (lasso * theta.abs() - excused * theta)
                });
            }
            if lasso > 0.0 {
                let strength =
                    |entry: [f64; 3]| (pull(entry).abs() - faintest) / (lasso * entry[2]);
                strongest = strongest.max(largest_by(entries, strength));
                work += sum_by(entries, |entry| pull(entry) * entry[1]);
            }
            of_intercepts += gradient[n] * gradient[n] / curvature.max(f64::MIN_POSITIVE);
        }
        let mut gap = if ridge > 0.0 { whole } else { f64::INFINITY };
        if lasso > 0.0 {
            let (share, loss) = (1.0 / strongest, point.value - point.penalty);
            gap = gap.min(((1.0 - share) * loss + point.penalty - share * work).abs());
        }
        gap + of_intercepts
    }

    /// Without a lasso term, adding one vector to every output's row only raises the penalty. So
    /// this takes the mean row out of a point or a step.
    pub fn centre_outputs(&self, rows: &mut [f64]) -> Result<()> {
        if self.n_outputs() > 1 && self.lasso == 0.0 {
            let (mut mean, share) = (zeros(self.width())?, 1.0 / self.n_outputs() as f64);
            rows.chunks(self.width()).for_each(|row| add_scaled(&mut mean, share, row));
            rows.chunks_mut(self.width()).for_each(|row| add_scaled(row, -1.0, &mean));
        }
        Ok(())
    }

    /// The `θ` of coefficients and intercepts in the data's own units.
    pub fn theta_of(
        &self,
        coefficients: ArrayView2<f64>,
        intercepts: ArrayView1<f64>,
    ) -> Result<Vec<f64>> {
        ensure!(
            [coefficients.nrows(), intercepts.len()] == [self.n_outputs(); 2],
            "warm_start: coef_ and intercept_ do not have the shapes that this data needs"
        );
        let (Columns { indices, scales, .. }, n) = (self.columns, self.columns.len());
        let mut theta = zeros(self.n_parameters())?;
        for (k, row) in theta.chunks_mut(n + 1).enumerate() {
            row[n] = if self.fit_intercept { intercepts[k] } else { 0.0 };
            for j in 0..n {
                row[j] = coefficients[[k, indices[j]]] / scales[j];
                row[n] += coefficients[[k, indices[j]]] * self.columns.unshifted_centre(j);
            }
        }
        self.centre_outputs(&mut theta)?;
        Ok(theta)
    }

    /// The reverse of [`theta_of`](Self::theta_of).
    pub fn solution(&self, theta: &[f64], certificate: Certificate) -> Result<Solution> {
        let (Columns { indices, scales, .. }, n) = (self.columns, self.columns.len());
        let mut coefficients = zeros_array((self.n_outputs(), self.rows.shape().n_cols))?;
        let mut intercepts = ndarray::Array1::from(collect(theta.chunks(n + 1).map(|row| row[n]))?);
        for (k, row) in theta.chunks(n + 1).enumerate() {
            let mut centring = 0.0;
            for j in 0..n {
                coefficients[[k, indices[j]]] = row[j] * scales[j];
                centring += row[j] * scales[j] * self.columns.unshifted_centre(j);
            }
            intercepts[k] -= centring;
        }
        if self.n_outputs() > 1 {
            intercepts -= intercepts.sum() / self.n_outputs() as f64;
        }
        Ok(Solution { coefficients, intercepts, certificate, separation: None })
    }
}

#[inline(always)]
fn least_subgradient(gradient: f64, theta: f64, lasso: f64) -> f64 {
    let excused = gradient.abs().min(lasso).copysign(-gradient);
    gradient + if theta == 0.0 { excused } else { lasso.copysign(theta) }
}

pub fn difference(a: &[f64], b: &[f64]) -> Result<Vec<f64>> {
    collect(a.iter().zip(b).map(|(a, b)| a - b))
}
