//! Coordinate descent on the dual (Hsieh and others, 2008), for wide data under a ridge penalty.
//!
//! With `β = Σ αᵢ yᵢ xᵢ` and `Cᵢ = C wᵢ`, it minimises `‖β‖² / 2 − Σ αᵢ`, over `0 ≤ αᵢ ≤ Cᵢ` for
//! the hinge, or plus `Σ αᵢ² / 4Cᵢ` over `αᵢ ≥ 0` for its square. For the logistic loss, minus
//! the entropy of `αᵢ / Cᵢ`, times `Cᵢ`, takes the place of `−αᵢ`. An unpenalised intercept adds the
//! constraint `S = Σ αᵢ yᵢ = 0`, which the method of multipliers enforces: the intercept is
//! `b + ρ S`, and `b` catches up after each epoch. The constraint also lets the rows be centred.
//!
//! Few epochs are needed where the rows are nearly orthogonal. Where they are not, this gives up.

use fearless_simd::f64x8;
use fearless_simd::prelude::*;

use super::data::stored;
use super::descent::Goal;
use super::vector::dot;
use super::{Fit, LossKind, Outcome, Problem, Settings, hinge};
use crate::data::{Row, Rows};
use crate::memory::{Buffer, filled};
use crate::random::{Generator, Seed};
use crate::simd::{Real, prefetch, prefetch_address};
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

/// A row rests if its bound holds it by the steepest derivative, or among few rows by this share,
/// and for at most so many epochs' worth of visits.
const FIRM: f64 = 0.1;
const LONGEST_REST: usize = 6;

/// A row is restless if its derivative is this share of the steepest.
const RESTLESS: f64 = 0.2;

/// Restless rows get extra visits after an epoch that leaves this share of the gap.
const CRAWLING: f64 = 0.7;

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
    /// Whether the dual is the better problem to solve.
    pub fn suits(problem: Problem) -> bool {
        let (n_rows, n_cols, is_sparse) =
            (problem.x.n_rows(), problem.x.n_cols(), problem.x.is_sparse());
        n_cols >= LEAST_COLUMNS
            && match problem.loss {
                LossKind::SquaredHinge => n_cols >= n_rows,
                LossKind::Hinge => n_cols >= n_rows || is_sparse,
                LossKind::Logistic => n_cols >= 3 * n_rows && problem.n_classes == 2 && !is_sparse,
                LossKind::CrammerSinger => false,
            }
    }

    /// None if it would lose too many digits.
    pub fn of(context: &Context, problem: Problem) -> Result<Option<Self>> {
        let n_rows = problem.x.n_rows();
        let (mean, mut products) = (problem.mean_row(context)?, filled([0.0; 2], n_rows)?);
        with_rows!(problem.x, x => {
            context.for_each(products.chunks_mut(32).enumerate(), x.values().len(), |(block, products)| {
                dispatch!(simd => for (i, products) in products.iter_mut().enumerate() {
                    let row = x.row(32 * block + i);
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
fn square_norm<S: Simd, T: Real>(simd: S, row: Row<T>) -> f64 {
    let (vectors, tail) = stored(row).as_chunks::<8>();
    let mut sums = f64x8::splat(simd, 0.0);
    for vector in vectors {
        let values = T::load_f64x8(simd, vector);
        sums = values.mul_add_precise(values, sums);
    }
    sums.reduce_sum() + tail.iter().map(|x| x.as_f64() * x.as_f64()).sum::<f64>()
}

/// `sum += scale × part`, then `row · sum`.
#[inline(always)]
fn add_then_dot<S: Simd, T: Real>(
    simd: S,
    (scale, part): (f64, &[T]),
    sum: &mut [f64],
    row: &[T],
) -> f64 {
    let ((parts, part_tail), (rows, row_tail)) = (part.as_chunks::<8>(), row.as_chunks::<8>());
    let (sums, sum_tail) = sum.as_chunks_mut::<8>();
    let (mut products, mut others) = (f64x8::splat(simd, 0.0), f64x8::splat(simd, 0.0));
    for ((sum, part), row) in sums.iter_mut().zip(parts).zip(rows) {
        prefetch_address(row.as_ptr().wrapping_add(256).cast());
        let updated = T::load_f64x8(simd, part).mul_add_precise(scale, f64::load_f64x8(simd, sum));
        updated.store_slice(sum);
        (products, others) = (others, T::load_f64x8(simd, row).mul_add_precise(updated, products));
    }
    Row::Dense(part_tail).add_scaled_to(scale, sum_tail);
    (products + others).reduce_sum() + Row::Dense(row_tail).dot(simd, sum_tail)
}

/// One row's variable, beside all that its step needs.
struct Variable {
    /// Whether its bound holds it so firmly that epochs pass it by.
    is_resting: bool,
    /// The size of the derivative at its last visit, if it moved.
    urge: f64,
    row: usize,
    alpha: f64,
    sign: f64,
    cost: f64,
    along_mean: f64,
    square: f64,
}

struct Solver<'a> {
    geometry: &'a Geometry,
    loss: LossKind,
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

/// One class against the rest. None if progress is too slow, or foretells more than `most_epochs`.
pub fn fit(
    context: &Context,
    problem: Problem,
    geometry: &Geometry,
    class: i32,
    settings: Settings,
    baseline: f64,
    most_epochs: f64,
) -> Result<Option<Fit>> {
    let variable = |(row, &[along_mean, square]): (usize, &[f64; 2])| {
        let sign = if problem.labels[row] == class { 1.0 } else { -1.0 };
        let cost = problem.c * problem.weights.map_or(1.0, |weights| weights[row]);
        (cost > 0.0).then_some(Variable {
            is_resting: false,
            urge: 0.0,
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
    let (n_rows, is_smooth) = (variables.len(), problem.loss != LossKind::Hinge);
    let total_cost: f64 = variables.iter().map(|variable| variable.cost).sum();
    // Stiff enough to move the intercept, too soft to shorten the rows' own steps.
    let softness = (200.0 / n_rows as f64).clamp(0.01, 0.1);
    let stiffness = softness * geometry.spread + 4.0 / total_cost;
    let mut solver = Solver {
        geometry,
        loss: problem.loss,
        sum: Buffer::zeros(problem.x.n_cols())?,
        sum_along_mean: 0.0,
        imbalance: 0.0,
        intercept: 0.0,
        stiffness: if problem.fit_intercept { stiffness } else { 0.0 },
    };
    let (baseline, tol) =
        (baseline * total_cost, settings.tol.max(if is_smooth { 1e-7 } else { 1e-12 }));
    let violation_of = |gap: f64, value: f64| match is_smooth {
        true => Goal::new(tol, baseline).violation(gap, value),
        false => gap / hinge::unit_gap(value, baseline),
    };
    let n_stored = with_rows!(problem.x, x => x.values().len());
    let patience = PATIENCE / (n_stored + 50 * n_rows);
    let everyone: Vec<usize> = (0..n_rows).collect();
    let mut generator = Generator::new(Seed([0; 4]), 0);
    let (mut visits, mut review_at, mut reviewed_gap) =
        (0, FIRST_REVIEW * n_rows / 2, f64::INFINITY);
    let (mut value, mut gaps) = (0.5 * baseline, Vec::<f64>::new());
    let mut margin = f64::INFINITY;
    loop {
        // Epochs over a shrinking set of rows, until those are done or a review is due.
        let (mut active, mut woken_at) = (everyone.clone(), visits);
        let limit = review_at.min(settings.max_iter.saturating_mul(n_rows));
        while visits < limit {
            if visits >= woken_at + LONGEST_REST * n_rows {
                (active, woken_at) = (everyone.clone(), visits);
            }
            context.check()?;
            let was_all = active.len() == n_rows;
            visits += active.len().max(16);
            let order = shuffled(&active, &mut generator);
            let tally = solver.sweep(context, problem, &mut variables, &order, Some(margin))?;
            active.retain(|&index| !variables[index].is_resting);
            solver.intercept += solver.stiffness * solver.imbalance;
            if was_all {
                value = value.min(tally.loss + solver.penalty());
            }
            margin = tally.steepest * if active.len() < MANY_ROWS { FIRM } else { 1.0 };
            let gap = tally.gap.abs() + solver.imbalance_gap(softness);
            // The tally saw each row before its step, so the gap is smaller by now.
            let fall = gaps.last().map_or(1.0, |last| (gap / last).min(1.0));
            if violation_of(gap * fall, value) <= tol {
                break;
            }
            gaps.push(gap);
            // Nearly equal rows trade their weight for long after the others have settled.
            let least = RESTLESS * tally.steepest;
            let restless: Vec<usize> =
                order.into_iter().filter(|&index| variables[index].urge > least).collect();
            if fall > CRAWLING && restless.len() > 1 && 5 * restless.len() < active.len() {
                for _ in 0..(active.len() / restless.len()).min(100) {
                    solver.sweep(
                        context,
                        problem,
                        &mut variables,
                        &restless,
                        Some(f64::INFINITY),
                    )?;
                    visits += restless.len();
                }
            }
            if let [_, .., earlier, _, _, _] = gaps[..]
                && visits as f64 > 0.2 * most_epochs * n_rows as f64
            {
                let pace = libm::log(earlier / gap).max(1e-3) / 3.0;
                let to_fall =
                    libm::log(violation_of(gap, value) / tol) * if is_smooth { 2.0 } else { 1.0 };
                if to_fall / pace * active.len() as f64 > most_epochs * n_rows as f64 {
                    return Ok(None);
                }
            }
        }
        let tally = solver.sweep(context, problem, &mut variables, &everyone, None)?;
        let (stretch, saving) = match problem.loss {
            LossKind::Logistic => (1.0, 0.0),
            _ => hinge::stretch(tally.worst, tally.loss, solver.penalty()),
        };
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
                curve: vec![baseline / total_cost, value.min(baseline) / total_cost],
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

impl Variable {
    /// `square` is the curvature from the coefficients and the intercept. For `margin` see
    /// [`Solver::sweep`].
    #[inline(always)]
    fn visit_hinge(
        &mut self,
        squared: bool,
        shortfall: f64,
        square: f64,
        margin: Option<f64>,
        tally: &mut Tally,
    ) {
        let (short, alpha) = (shortfall.max(0.0), self.alpha);
        let (loss, softening, bound) = match squared {
            true => (self.cost * short * short, 0.5 / self.cost, f64::INFINITY),
            false => (self.cost * short, 0.0, self.cost),
        };
        tally.loss += loss;
        tally.worst = tally.worst.max(short);
        tally.gap += loss - alpha * (shortfall - 0.5 * softening * alpha);
        let Some(margin) = margin else { return };
        let pull = shortfall - softening * alpha;
        self.is_resting = (alpha == 0.0 && pull < -margin) || (alpha == bound && pull > margin);
        if !self.is_resting {
            self.alpha =
                (alpha + pull / (square + softening).max(f64::MIN_POSITIVE)).clamp(0.0, bound);
            self.urge = if self.alpha == alpha { 0.0 } else { pull.abs() };
            tally.steepest = tally.steepest.max(self.urge);
        }
    }

    /// The row's part of the gap is the divergence of `α / C` from the probability of its other class.
    fn visit_logistic(&mut self, margin: f64, square: f64, steps: bool, tally: &mut Tally) {
        let (share, tail) = (self.alpha / self.cost, libm::log1p(libm::exp(-margin.abs())));
        let (loss, other_loss) = (tail + (-margin).max(0.0), tail + margin.max(0.0));
        tally.loss += self.cost * loss;
        if share > 0.0 {
            tally.gap += self.alpha * (libm::log(share) + other_loss);
        }
        if share < 1.0 {
            tally.gap += (self.cost - self.alpha) * (libm::log1p(-share) + loss);
        }
        if steps {
            let (offset, slope) = (margin - square * self.alpha, square * self.cost);
            self.alpha = self.cost
                * match offset + 0.5 * slope >= 0.0 {
                    true => lesser_share(offset, slope),
                    false => 1.0 - lesser_share(-offset - slope, slope),
                };
        }
    }
}

/// The `s ≤ 1/2` with `logit s + offset + slope s = 0`. That is convex in the logit, so Newton's
/// method descends to it from any start above.
fn lesser_share(offset: f64, slope: f64) -> f64 {
    let above = libm::log(2.0 * ((-offset).max(0.0) + libm::log1p(slope) + 1.0) / slope);
    let (mut logit, mut share) = (above.min(-offset).min(0.0), 0.0);
    for _ in 0..50 {
        let odds = libm::exp(logit);
        share = odds / (1.0 + odds);
        let step = (logit + offset + slope * share) / (1.0 + slope * share * (1.0 - share));
        if step.abs() < 1e-7 {
            return share * (1.0 - step * (1.0 - share));
        }
        logit -= step;
    }
    share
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
        // A dense row's step waits for the next row's product, to share its trip through `sum`.
        let mut pending = None;
        for (position, &index) in order.iter().enumerate() {
            if position % 256 == 255 {
                context.check()?;
            }
            if let Some(&ahead) = order.get(position + LOOKAHEAD) {
                prefetch_row(x.row(variables[ahead].row));
            }
            let variable = &mut variables[index];
            let row = x.row(variable.row);
            let product = match pending.take() {
                Some(step) => add_then_dot(simd, step, &mut self.sum, stored(row)),
                None => row.dot(simd, &self.sum),
            };
            let shortfall = 1.0 - variable.sign * self.score(product, variable.along_mean);
            let (alpha, square) = (variable.alpha, variable.square + self.stiffness);
            match self.loss {
                LossKind::Logistic => {
                    variable.visit_logistic(1.0 - shortfall, square, margin.is_some(), &mut tally)
                }
                loss => variable.visit_hinge(
                    loss == LossKind::SquaredHinge,
                    shortfall,
                    square,
                    margin,
                    &mut tally,
                ),
            }
            let change = (variable.alpha - alpha) * variable.sign;
            if change != 0.0 {
                match row {
                    Row::Dense(values) if position + 1 < order.len() => {
                        pending = Some((change, values))
                    }
                    _ => row.add_scaled_to(change, &mut self.sum),
                }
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
