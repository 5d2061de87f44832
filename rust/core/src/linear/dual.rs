//! Coordinate descent on the dual of a linear SVM (Hsieh and others, 2008), for wide data.
//!
//! With `β = Σ αᵢ yᵢ xᵢ` and `Cᵢ = C wᵢ`, it minimises `‖β‖² / 2 − Σ αᵢ`, over `0 ≤ αᵢ ≤ Cᵢ` for
//! the hinge, or plus `Σ αᵢ² / 4Cᵢ` over `αᵢ ≥ 0` for its square. An unpenalised intercept adds the
//! constraint `S = Σ αᵢ yᵢ = 0`, which the method of multipliers enforces: the intercept is
//! `b + ρ S`, and `b` catches up after each epoch. The constraint also lets the rows be centred.
//!
//! Few epochs are needed where the rows are nearly orthogonal. Where they are not, this gives up.

use fearless_simd::f64x8;
use fearless_simd::prelude::*;

use super::descent::Goal;
use super::vector::dot;
use super::{Fit, LossKind, Outcome, Problem, Settings, hinge};
use crate::numeric::buffer::filled;
use crate::numeric::simd::prefetch;
use crate::numeric::{Buffer, Real, Row, Rows};
use crate::random::{Generator, Seed};
use crate::runtime::blocks;
use crate::{Context, Result, dispatch, with_rows};

/// Narrower data has a cheap Hessian.
const LEAST_COLUMNS: usize = 200;

/// Progress is judged after this many epochs' worth of rows, and each time that has doubled.
const FIRST_REVIEW: usize = 24;

/// By how much the duality gap must fall from one review to the next.
const LEAST_PROGRESS: f64 = 2.5;

/// So many epochs are slow, however steady the progress.
const MANY_EPOCHS: usize = 1000;

/// So many values are read, in some tens of milliseconds, before slow progress is held against it.
const PATIENCE: usize = 50_000_000;

/// Rows that stay together when many are shuffled: a jump in memory costs as much as a sparse row.
const NEIGHBOURS: usize = 16;
const MANY_ROWS: usize = 8192;

/// How many rows ahead memory is asked for.
const LOOKAHEAD: usize = 4;

/// What the classes share: the mean row `μ`, and each row's products.
pub struct Geometry {
    mean: Buffer<f64>,
    mean_square: f64,
    /// `xᵢ · μ` and `‖xᵢ − μ‖²`.
    products: Vec<[f64; 2]>,
    /// The mean of the latter.
    spread: f64,
}

impl Geometry {
    /// None unless the dual is the better problem to solve.
    pub fn if_suitable(context: &Context, problem: Problem) -> Result<Option<Self>> {
        let (n_rows, n_cols) = (problem.x.n_rows(), problem.x.n_cols());
        let is_wide = match problem.loss {
            LossKind::SquaredHinge => n_cols >= n_rows,
            LossKind::Hinge => n_cols >= n_rows || problem.x.is_sparse(),
            _ => false,
        };
        if !is_wide || n_cols < LEAST_COLUMNS || problem.l1_ratio > 0.0 {
            return Ok(None);
        }
        let (mut mean, mut products) = (Buffer::zeros(n_cols)?, filled([0.0; 2], n_rows)?);
        with_rows!(problem.x, x => {
            if problem.fit_intercept {
                for rows in blocks(n_rows, 256) {
                    context.check()?;
                    dispatch!(_ => for row in rows {
                        x.row(row).add_scaled_to(1.0 / n_rows as f64, &mut mean);
                    });
                }
            }
            context.for_each(products.chunks_mut(256).enumerate(), x.values().len(), |(block, products)| {
                dispatch!(simd => for (i, products) in products.iter_mut().enumerate() {
                    let row = x.row(256 * block + i);
                    *products = [row.dot(simd, &mean), square_norm(simd, row)];
                });
                Ok(())
            })?;
        });
        let mean_square = dot(&mean, &mean);
        for [along, square] in &mut products {
            *square = (*square - 2.0 * *along + mean_square).max(0.0);
        }
        let spread = products.iter().map(|[_, square]| square).sum::<f64>() / n_rows as f64;
        // Far from the origin, centring after the products cancels their digits. NaN fails too.
        let is_sound = spread.is_normal() && mean_square < 1e5 * spread;
        Ok(is_sound.then_some(Self { mean, mean_square, products, spread }))
    }
}

#[inline(always)]
fn stored<T>(row: Row<'_, T>) -> &[T] {
    let (Row::Dense(values) | Row::Sparse { values, .. }) = row;
    values
}

#[inline(always)]
fn square_norm<S: Simd, T: Real>(simd: S, row: Row<T>) -> f64 {
    let (vectors, tail) = stored(row).as_chunks::<8>();
    let mut sums = f64x8::splat(simd, 0.0);
    for vector in vectors {
        let values = T::load_f64x8(simd, vector);
        sums = values.mul_add_precise(values, sums);
    }
    sums.reduce_sum() + tail.iter().map(|x| x.as_f64() * x.as_f64()).sum::<f64>()
}

/// One row's variable, beside all that its step needs.
struct Variable {
    /// Whether its bound holds it so firmly that epochs pass it by.
    is_resting: bool,
    row: usize,
    alpha: f64,
    sign: f64,
    cost: f64,
    along_mean: f64,
    square: f64,
}

struct Solver<'a> {
    geometry: &'a Geometry,
    squared: bool,
    /// `Σ αᵢ yᵢ xᵢ`, without centring.
    sum: Buffer<f64>,
    /// `sum · μ`.
    sum_along_mean: f64,
    /// `S`.
    imbalance: f64,
    /// `b`, for centred rows.
    intercept: f64,
    /// `ρ`; 0 without an intercept.
    stiffness: f64,
}

/// Sums over the rows of a sweep.
#[derive(Default)]
struct Tally {
    loss: f64,
    gap: f64,
    /// The largest shortfall of a margin.
    worst: f64,
    /// The largest derivative that a bound did not excuse.
    steepest: f64,
}

/// One class against the rest. None if progress is too slow.
pub fn fit(
    context: &Context,
    problem: Problem,
    geometry: &Geometry,
    class: i32,
    settings: Settings,
    baseline: f64,
) -> Result<Option<Fit>> {
    let variable = |(row, &[along_mean, square]): (usize, &[f64; 2])| {
        let sign = if problem.labels[row] == class { 1.0 } else { -1.0 };
        let cost = problem.c * problem.weights.map_or(1.0, |weights| weights[row]);
        (cost > 0.0).then_some(Variable {
            is_resting: false,
            row,
            alpha: 0.0,
            sign,
            cost,
            along_mean,
            square,
        })
    };
    let mut variables: Vec<Variable> =
        geometry.products.iter().enumerate().filter_map(variable).collect();
    let (n_rows, squared) = (variables.len(), problem.loss == LossKind::SquaredHinge);
    let total_cost: f64 = variables.iter().map(|variable| variable.cost).sum();
    // Stiff enough to move the intercept, too soft to shorten the rows' own steps.
    let softness = (200.0 / n_rows as f64).clamp(0.01, 0.1);
    let stiffness = softness * geometry.spread + 4.0 / total_cost;
    let mut solver = Solver {
        geometry,
        squared,
        sum: Buffer::zeros(problem.x.n_cols())?,
        sum_along_mean: 0.0,
        imbalance: 0.0,
        intercept: 0.0,
        stiffness: if problem.fit_intercept { stiffness } else { 0.0 },
    };
    let (baseline, tol) =
        (baseline * total_cost, settings.tol.max(if squared { 1e-7 } else { 1e-12 }));
    let violation_of = |gap: f64, value: f64| match squared {
        true => Goal::new(tol, baseline).violation(gap, value),
        false => gap / hinge::unit_gap(value, baseline),
    };
    let n_stored = with_rows!(problem.x, x => x.values().len());
    let patience = PATIENCE / (n_stored + 50 * n_rows);
    let everyone: Vec<usize> = (0..n_rows).collect();
    let mut generator = Generator::new(Seed([0; 4]), 0);
    let (mut visits, mut review_at, mut reviewed_gap) =
        (0, FIRST_REVIEW * n_rows / 2, f64::INFINITY);
    let mut value: f64 = 0.5 * baseline;
    loop {
        // Epochs over a shrinking set of rows, until those are done or a review is due.
        let (mut active, mut margin) = (everyone.clone(), f64::INFINITY);
        let limit = review_at.min(settings.max_iter.saturating_mul(n_rows));
        while visits < limit {
            let was_all = active.len() == n_rows;
            visits += active.len().max(16);
            let order = shuffled(&active, &mut generator);
            let tally = solver.sweep(context, problem, &mut variables, &order, Some(margin))?;
            active.retain(|&index| !variables[index].is_resting);
            solver.intercept += solver.stiffness * solver.imbalance;
            if was_all {
                value = value.min(tally.loss + solver.penalty());
            }
            margin = tally.steepest;
            // The tally saw each row before its step, so the gap is smaller by now.
            if violation_of(tally.gap.abs() + solver.imbalance_gap(softness), value) <= tol {
                break;
            }
        }
        let tally = solver.sweep(context, problem, &mut variables, &everyone, None)?;
        let (stretch, saving) = hinge::stretch(tally.worst, tally.loss, solver.penalty());
        value = tally.loss + solver.penalty() - saving;
        let gap = (tally.gap - saving).abs() + solver.imbalance_gap(softness);
        let violation = violation_of(gap, value);
        let n_iter = visits.div_ceil(n_rows).min(settings.max_iter);
        if violation <= tol {
            let (coefficients, intercept) = solver.model(stretch);
            let intercepts = vec![intercept];
            return Ok(Some(Fit {
                coefficients,
                intercepts,
                outcome: Outcome::Converged,
                n_iter,
                violation,
                curve: Vec::new(),
            }));
        }

        if n_iter == settings.max_iter {
            return Ok(None);
        }
        if visits >= review_at {
            let is_slow = gap * LEAST_PROGRESS >= reviewed_gap || n_iter >= MANY_EPOCHS;
            if gap.is_nan() || (is_slow && n_iter >= patience) {
                return Ok(None);
            }
            (review_at, reviewed_gap) = (2 * review_at, gap);
        }
    }
}

fn shuffled(indices: &[usize], generator: &mut Generator) -> Vec<usize> {
    let mut groups: Vec<_> =
        indices.chunks(if indices.len() < MANY_ROWS { 1 } else { NEIGHBOURS }).collect();
    for i in (1..groups.len()).rev() {
        groups.swap(i, generator.below(i as u64 + 1) as usize);
    }
    groups.into_iter().flatten().copied().collect()
}

impl Solver<'_> {
    /// Tallies the variables in `order`. With a `margin` it steps each, or lets it rest if its bound
    /// holds it by more than that.
    fn sweep(
        &mut self,
        context: &Context,
        problem: Problem,
        variables: &mut [Variable],
        order: &[usize],
        margin: Option<f64>,
    ) -> Result<Tally> {
        with_rows!(problem.x, x => dispatch!(simd => self.sweep_rows(simd, context, x, variables, order, margin)))
    }

    #[inline(always)]
    fn sweep_rows<S: Simd, R: Rows>(
        &mut self,
        simd: S,
        context: &Context,
        x: R,
        variables: &mut [Variable],
        order: &[usize],
        margin: Option<f64>,
    ) -> Result<Tally> {
        let mut tally = Tally::default();
        for (position, &index) in order.iter().enumerate() {
            if position % 256 == 0 {
                context.check()?;
            }
            if let Some(&ahead) = order.get(position + LOOKAHEAD) {
                prefetch_row(x.row(variables[ahead].row));
            }
            let variable = &mut variables[index];
            let row = x.row(variable.row);
            let shortfall =
                1.0 - variable.sign * self.score(row.dot(simd, &self.sum), variable.along_mean);
            let (short, alpha) = (shortfall.max(0.0), variable.alpha);
            let (loss, softening, bound) = match self.squared {
                true => (variable.cost * short * short, 0.5 / variable.cost, f64::INFINITY),
                false => (variable.cost * short, 0.0, variable.cost),
            };
            tally.loss += loss;
            tally.worst = tally.worst.max(short);
            tally.gap += loss - alpha * (shortfall - 0.5 * softening * alpha);
            let Some(margin) = margin else { continue };
            let pull = shortfall - softening * alpha;
            variable.is_resting =
                (alpha == 0.0 && pull < -margin) || (alpha == bound && pull > margin);
            if variable.is_resting {
                continue;
            }
            let curvature = (variable.square + self.stiffness + softening).max(f64::MIN_POSITIVE);
            variable.alpha = (alpha + pull / curvature).clamp(0.0, bound);
            let change = (variable.alpha - alpha) * variable.sign;
            if change != 0.0 {
                tally.steepest = tally.steepest.max(pull.abs());
                row.add_scaled_to(change, &mut self.sum);
                self.sum_along_mean += change * variable.along_mean;
                self.imbalance += change;
            }
        }
        Ok(tally)
    }

    /// `(x − μ) · β + b + ρ S`, from `x · sum` and `x · μ`.
    #[inline(always)]
    fn score(&self, along_sum: f64, along_mean: f64) -> f64 {
        let per_imbalance = self.geometry.mean_square - along_mean + self.stiffness;
        along_sum - self.sum_along_mean + self.imbalance * per_imbalance + self.intercept
    }

    /// `‖β‖² / 2`.
    fn penalty(&self) -> f64 {
        let centring = self.imbalance
            * (self.imbalance * self.geometry.mean_square - 2.0 * self.sum_along_mean);
        0.5 * (dot(&self.sum, &self.sum) + centring)
    }

    /// The gap's part `|S| |b − b*|`, with a generous estimate of how far `b` has yet to go.
    fn imbalance_gap(&self, softness: f64) -> f64 {
        self.stiffness * self.imbalance * self.imbalance / softness
    }

    fn model(&self, stretch: f64) -> (Vec<f64>, f64) {
        let pairs = self.sum.iter().zip(self.geometry.mean.iter());
        (
            pairs.map(|(sum, mean)| stretch * (sum - self.imbalance * mean)).collect(),
            stretch * self.score(0.0, 0.0),
        )
    }
}

#[inline(always)]
fn prefetch_row<T: Real>(row: Row<T>) {
    stored(row).iter().step_by(T::LANES).take(16).for_each(prefetch);
    if let Row::Sparse { columns, .. } = row {
        columns.iter().step_by(16).take(8).for_each(prefetch);
    }
}
