//! Linear support vector regression.
//!
//! The loss of a residual `r` is `max(|r| − ε, 0)`, or its square: a hinge on each side. The solvers'
//! starts and tolerances suit scores of about 1, so they get the targets less a centre, in a unit
//! near their spread. That unit is a power of two, which adds no rounding.

use super::choose::choose;
use super::fit::Prepared;
use super::passes::{Examples, Labels, Passes, Tube};
use super::problem::{Fit, LossKind, Outcome, Penalty, Problem, Settings};
use crate::data::{Matrix, Rows};
use crate::memory::{collect, zeros_array};
use crate::simd::Real;
use crate::{Context, Result, ensure, with_rows};

/// Under the hinge, targets start no more than so many units outside the tube about the centre.
const REACH: f64 = 1e3;

#[derive(Clone, Copy)]
pub struct Regression<'a> {
    /// If sparse, no row holds a column twice.
    pub x: Matrix<'a>,
    pub tube: Tube<'a>,
    pub weights: Option<&'a [f64]>,
    pub is_squared: bool,
    pub fit_intercept: bool,
}

/// A target, and its row's weight.
#[derive(Clone, Copy)]
struct Weighted {
    value: f64,
    weight: f64,
}

impl Regression<'_> {
    /// Minimises `c Σ wᵢ loss + ‖β‖² / 2`.
    pub fn fit(&self, context: &Context, c: f64, settings: &Settings) -> Result<Fit> {
        let Self { x, tube: tube @ Tube { targets, epsilon }, weights, is_squared, .. } = *self;
        let examples = Examples { x, labels: Labels::Values(tube), weights };
        examples.check(1)?;
        ensure!(epsilon >= 0.0, "epsilon must not be negative");
        ensure!(targets.iter().all(|target| target.is_finite()), "y contains NaN or infinity");
        let weighted = |(row, &value)| Weighted { value, weight: examples.weight(row) };
        let mut counted =
            collect(targets.iter().enumerate().map(weighted).filter(|t| t.weight > 0.0))?;
        ensure!(!counted.is_empty(), "no row has a positive weight");
        ensure!(
            counted.iter().all(|target| target.value.abs() < 1e300),
            "y is too large: rescale it"
        );

        let centre = if self.fit_intercept { self.centre(&mut counted)? } else { 0.0 };
        counted.iter_mut().for_each(|target| target.value = (target.value - centre).abs());
        counted.retain(|distance| distance.value > epsilon);
        if counted.is_empty() {
            x.check_finite(context, "X")?;
            return constant(centre, x.n_cols());
        }
        let spread = if is_squared { mean(&counted) } else { median(&mut counted) };
        let unit = libm::exp2(libm::log2(spread).round());
        let standard = |(row, value): (usize, &f64)| match examples.weight(row) > 0.0 {
            true => (value - centre) / unit,
            false => 0.0,
        };
        let targets = collect(targets.iter().enumerate().map(standard))?;
        ensure!(
            targets.iter().all(|target| target.abs() < 1e100),
            "y spans too many orders of magnitude"
        );

        let c = if is_squared { c } else { c / unit };
        ensure!(c.is_normal(), "C is too extreme for the size of y: rescale them");
        let standard =
            Regression { tube: Tube { targets: &targets, epsilon: epsilon / unit }, ..*self };
        let mut fit = match is_squared {
            true => standard.solve(context, c, settings)?,
            false => standard.solve_winsorised(context, c, settings)?,
        };
        fit.coefficients *= unit;
        fit.intercepts.mapv_inplace(|intercept| intercept * unit + centre);
        Ok(fit)
    }

    /// A far target pulls no harder than a near one, but its loss would swamp the objective, to which
    /// the tolerance is relative. Moving it in changes nothing while the fit stays short of it.
    fn solve_winsorised(&self, context: &Context, c: f64, settings: &Settings) -> Result<Fit> {
        let (Tube { targets, epsilon }, mut reach, mut n_iter) = (self.tube, REACH, 0);
        loop {
            let limit = epsilon + reach;
            let near = collect(targets.iter().map(|target| target.clamp(-limit, limit)))?;
            let rest = Settings { max_iter: settings.max_iter - n_iter, ..*settings };
            let fit = Regression { tube: Tube { targets: &near, epsilon }, ..*self }
                .solve(context, c, &rest)?;
            n_iter += fit.n_iter;
            let is_approached = |row: usize| {
                let mut score = fit.intercepts[0];
                with_rows!(self.x, x => x.row(row).for_each(|j, value| score += fit.coefficients[[0, j]] * value.as_f64()));
                score * near[row].signum() > reach / 2.0
            };
            if !(0..near.len()).any(|row| near[row] != targets[row] && is_approached(row)) {
                return Ok(Fit { n_iter, ..fit });
            }
            if n_iter >= settings.max_iter {
                return Ok(Fit { n_iter, outcome: Outcome::OutOfSteps, violation: 1.0, ..fit });
            }
            reach *= REACH;
        }
    }

    /// For targets in standard units.
    fn solve(&self, context: &Context, c: f64, settings: &Settings) -> Result<Fit> {
        let Self { x, tube, weights, is_squared, fit_intercept } = *self;
        let rows = Passes::Local(Examples { x, labels: Labels::Values(tube), weights });
        let loss = if is_squared { LossKind::SquaredHinge } else { LossKind::Hinge };
        let prepared = Prepared::new(Problem { rows, n_classes: 1, loss, fit_intercept })?;
        let penalty = Penalty { c, l1_ratio: 0.0 };
        let route = choose(&prepared.problem(), penalty, settings);
        prepared.fit(context, penalty, settings, route)
    }

    /// The best constant; or near it, for a squared loss with a tube.
    fn centre(&self, targets: &mut [Weighted]) -> Result<f64> {
        let (epsilon, values) = (self.tube.epsilon, || targets.iter().map(|target| target.value));
        let (least, most) = (values().fold(f64::MAX, f64::min), values().fold(f64::MIN, f64::max));
        if most - least <= 2.0 * epsilon {
            return Ok(least + (most - least) / 2.0);
        }
        if self.is_squared {
            return Ok(mean(targets));
        }
        if epsilon == 0.0 {
            return Ok(median(targets));
        }
        let kinks = |&Weighted { value, weight }: &Weighted| {
            [value - epsilon, value + epsilon].map(|value| Weighted { value, weight })
        };
        Ok(median(&mut collect(targets.iter().flat_map(kinks))?))
    }
}

fn total_weight(values: &[Weighted]) -> f64 {
    values.iter().map(|entry| entry.weight).sum()
}

fn mean(values: &[Weighted]) -> f64 {
    let share = 1.0 / total_weight(values);
    values.iter().map(|entry| entry.weight * share * entry.value).sum()
}

/// Halves the candidates until one is left, in linear time.
fn median(mut values: &mut [Weighted]) -> f64 {
    let mut wanted = total_weight(values) / 2.0;
    while values.len() > 1 {
        let middle = values.len() / 2;
        values.select_nth_unstable_by(middle, |a, b| a.value.total_cmp(&b.value));
        let (lower, upper) = values.split_at_mut(middle);
        let below = total_weight(lower);
        (values, wanted) = if below >= wanted { (lower, wanted) } else { (upper, wanted - below) };
    }
    values[0].value
}

/// The minimum where every target is within the tube about one value.
fn constant(value: f64, n_cols: usize) -> Result<Fit> {
    Ok(Fit {
        coefficients: zeros_array((1, n_cols))?,
        intercepts: ndarray::array![value],
        outcome: Outcome::Converged,
        violation: 0.0,
        n_iter: 0,
        curve: Vec::new(),
        used_fallback: false,
        separation: None,
    })
}
