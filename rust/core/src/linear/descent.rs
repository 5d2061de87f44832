//! The iteration that every loss and penalty shares.
//!
//! A Hessian makes steps far better, but may cost many passes over the data. So one is estimated
//! when it is cheap, or once the steps without it have cost about as much and many remain. Small
//! problems thus get Newton's method, and wide ones L-BFGS from a diagonal.

use std::collections::VecDeque;

use super::hessian::{Factor, Hessian, Plan};
use super::line_search::{Direction, NOISE, search};
use super::loss::Loss;
use super::objective::{Objective, Point};
use super::quasi_newton::{self, Secant};
use super::vector::{difference, dot, sum_by};
use super::{Method, Outcome, coordinates, lasso};
use crate::Result;

/// Nanoseconds too few to be worth saving.
const CHEAP: f64 = 250_000.0;

/// A block that serves all outputs is never right, so a newer one saves fewer steps than it seems to.
const BLOCK_MARKUP: f64 = 6.0;

/// So few columns soon get a Hessian.
const FEW_COLUMNS: usize = 200;

const MOST_MISSES: usize = 2;

/// A relative curvature that weakly correlated columns do not reach.
const SHARP: f64 = 8.0;
const MOST_DOUBT: f64 = 1e6;

/// When to stop.
#[derive(Clone, Copy)]
pub struct Goal {
    /// For the largest entry of the gradient.
    pub gradient: f64,
    /// For the estimated excess over the minimum, relative to [`scale`](Self::scale).
    pub gap: f64,
    /// For the [`uncertainty`](Self::uncertainty); infinite where the estimate can be trusted.
    pub certainty: f64,
    /// The objective without coefficients.
    pub baseline: f64,
    /// A mean loss below this proves that there is no minimum.
    pub floor: f64,
    pub most_steps: usize,
    /// A working set gives up once so many coefficients are in use.
    pub most_columns: usize,
}

impl Goal {
    /// What the user's `tol` asks for. Near the minimum, the excess is the square of a gradient.
    pub fn new(tol: f64, baseline: f64) -> Self {
        let gap = 10.0 * tol * tol;
        Self {
            gradient: tol,
            gap,
            baseline,
            floor: f64::NEG_INFINITY,
            certainty: f64::INFINITY,
            most_steps: usize::MAX,
            most_columns: usize::MAX,
        }
    }

    /// The `tol` that the duality gap meets; 0 if that is not asked. Under a lasso term that gap is
    /// in proportion to the gradient, and otherwise to its square.
    pub fn uncertainty(&self, objective: &Objective, point: &Point) -> f64 {
        if self.certainty.is_infinite() {
            return 0.0;
        }
        let gap = objective.gap_bound(point) / self.scale(point.value).max(1e-3 * point.value);
        if objective.lasso > 0.0 { gap } else { 0.1 * gap.sqrt() }
    }

    /// The `tol` that a gap meets.
    pub fn violation(&self, gap: f64, value: f64) -> f64 {
        (gap / self.scale(value) / 10.0).sqrt()
    }

    /// The objective; or less if the coefficients gain so little that they would drown in it.
    pub fn scale(&self, value: f64) -> f64 {
        value.abs().min(100.0 * (self.baseline - value).max(1e-20))
    }
}

enum Curvature {
    Diagonal,
    Factored(Factor),
    /// For the lasso's steps.
    Matrix(Hessian),
    /// The lasso's steps read it from the rows each time.
    Rows,
}

pub struct Descent {
    method: Method,
    curvature: Curvature,
    secants: VecDeque<Secant>,
    /// Grows when a sampled Hessian has not been good enough.
    effort: f64,
    /// Nanoseconds of steps since the Hessian was estimated.
    spent: f64,
    /// The loss's curvature at that time.
    curvature_then: f64,
    /// Lasso steps in a row that were cut short, as they are where the Hessian is singular.
    misses: usize,
    /// Raises a Hessian's price each time one has been given up for that reason.
    markup: f64,
    /// Keeps lasso steps from running off along directions without curvature.
    damping: f64,
    /// The largest [`Secant::curvature_beside`] the diagonal of the first steps.
    sharpest: f64,
    pub steps_left: usize,
    /// The objective after each step on all the rows.
    pub curve: Vec<f64>,
    /// The `tol` that the last point meets.
    pub violation: f64,
    /// Its estimated excess over the minimum.
    pub gap: f64,
}

impl Descent {
    pub fn new(method: Method, steps_left: usize) -> Self {
        Self {
            method,
            curvature: Curvature::Diagonal,
            secants: VecDeque::new(),
            effort: 1.0,
            spent: 0.0,
            curvature_then: 0.0,
            misses: 0,
            markup: 1.0,
            damping: 0.0,
            sharpest: 0.0,
            steps_left,
            curve: Vec::new(),
            violation: f64::INFINITY,
            gap: f64::INFINITY,
        }
    }

    /// Drops what was learnt of the curvature, as the objective is about to change.
    pub fn forget(&mut self) {
        (self.curvature, self.damping) = (Curvature::Diagonal, 0.0);
        self.secants.clear();
    }

    /// Takes steps by [`coordinates`] until told to [`forget`](Self::forget), if the method allows.
    pub fn start_sweeping(&mut self) -> bool {
        if self.method == Method::QuasiNewton {
            (self.curvature, self.misses) = (Curvature::Rows, 0);
        }
        self.method == Method::QuasiNewton
    }

    /// Moves `point` to the minimum of `objective`.
    pub fn run(&mut self, objective: &Objective, point: &mut Point, goal: Goal) -> Result<Outcome> {
        let mut progress = Progress::default();
        let (mut steps, mut idle_steps, mut least_violation) = (0, 0, f64::INFINITY);
        let (mut forced, mut doubt, mut restarted_at) = (false, 1.0, f64::INFINITY);
        // The factor by which the promises must yet fall for the gap to be certain.
        let mut shortfall = 0.0;
        loop {
            if point.value < goal.floor {
                return Ok(Outcome::Separated);
            }
            if self.misses > MOST_MISSES {
                self.misses = 0;
                if let Curvature::Rows = std::mem::replace(&mut self.curvature, Curvature::Diagonal)
                {
                    return Ok(Outcome::Stalled);
                }
                (self.spent, self.markup) = (0.0, 10.0 * self.markup);
            }
            let allowed_gap = goal.gap * goal.scale(point.value);
            let remaining = (steps > 0).then(|| {
                progress.steps_to(allowed_gap / doubt).max(progress.steps_to_divide_by(shortfall))
            });
            // The best Hessian may be the one that is there, if it shows that the goal is met.
            let mut direction = None;
            if steps > 0 && !forced && !self.is_stale(point) && remaining < Some(1.5) {
                direction = Some(self.direction(objective, point)?);
            } else if self.renew(objective, point, remaining, forced)? {
                progress.renewed();
            }
            let direction = direction.map_or_else(|| self.direction(objective, point), Ok)?;

            progress.record(-direction.slope / 2.0);
            let promised = progress.gap(matches!(self.curvature, Curvature::Diagonal));
            doubt = self.doubt(objective, point, promised);
            self.gap = doubt * promised;
            let gradient = objective.largest_entry(&objective.steepest(point));
            let uncertainty = goal.uncertainty(objective, point);
            shortfall = (uncertainty / goal.certainty.max(1e-12)).powi(2);
            self.violation = gradient.max(goal.violation(self.gap, point.value)).max(uncertainty);
            if gradient <= goal.gradient && self.gap <= allowed_gap && uncertainty <= goal.certainty
            {
                // A damped step promises too little to be believed.
                if std::mem::take(&mut self.damping) > 0.0 {
                    continue;
                }
                return Ok(Outcome::Converged);
            }
            if self.steps_left == 0 || steps == goal.most_steps {
                return Ok(Outcome::OutOfSteps);
            }
            let is_rounding = promised <= 10.0 * NOISE * point.value.abs();

            if self.violation < 0.9 * least_violation {
                (least_violation, idle_steps) = (self.violation, 0);
            }
            let patience = if matches!(self.curvature, Curvature::Diagonal) { 30 } else { 4 };
            let can_move = direction.slope < 0.0 && idle_steps <= patience;
            let next = if can_move { search(objective, point, &direction)? } else { None };
            let Some((next, length)) = next else {
                if is_rounding || point.value >= restarted_at * (1.0 - NOISE) {
                    return Ok(if is_rounding { Outcome::Converged } else { Outcome::Stalled });
                }
                self.forget();
                (forced, idle_steps, restarted_at) = (true, 0, point.value);
                continue;
            };
            if let Curvature::Matrix(_) = self.curvature {
                // The curvature at which the step would have had the right length by itself.
                let right = -direction.slope / (length * dot(&direction.step, &direction.step));
                self.damping = if length < 0.5 {
                    self.damping.max(right.min(gradient))
                } else {
                    self.damping / 4.0
                };
            }
            let gained = point.value - next.value > NOISE * point.value.abs();
            idle_steps = if gained { 0 } else { idle_steps + 1 };
            self.step(objective, point, next);
            (steps, forced) = (steps + 1, false);
        }
    }

    /// The factor by which the gap may exceed what is promised.
    fn doubt(&self, objective: &Objective, point: &Point, promised: f64) -> f64 {
        let mut doubt: f64 = 1.0;
        if matches!(self.curvature, Curvature::Diagonal) && objective.lasso == 0.0 {
            // A few directions of great curvature leave the others flat, as do a hinge's few rows
            // among many columns. Steps without a Hessian have no idea how flat.
            let has_few_rows = objective.width() > objective.data.n_rows()
                && !matches!(objective.loss, Loss::Logistic);
            doubt = if has_few_rows {
                MOST_DOUBT
            } else {
                (self.sharpest / SHARP).powi(4).min(MOST_DOUBT)
            };
        }
        if matches!(objective.loss, Loss::SquaredHinge) {
            // Near a hard margin, a row that is about to leave it lends a curvature that ends at once.
            doubt =
                doubt.max(point.penalty / (point.value - point.penalty).max(NOISE * point.value));
        }
        if doubt <= 1.0 { 1.0 } else { doubt.min(objective.gap_bound(point) / promised).max(1.0) }
    }

    fn memory(&self, objective: &Objective) -> usize {
        match self.method {
            Method::GradientDescent => 0,
            // A long memory helps, as long as it costs less than the data does.
            Method::QuasiNewton => {
                (objective.pass().nanos as usize / objective.n_parameters() / 8).clamp(5, 20)
            }
        }
    }

    /// They pay over many steps on an objective that is nearly quadratic: one without kinks, and
    /// with a minimum.
    fn wants_conjugate_steps(&self, objective: &Objective) -> bool {
        self.method == Method::QuasiNewton
            && matches!((&self.curvature, objective.loss), (Curvature::Diagonal, Loss::Logistic))
            && objective.lasso == 0.0
            && objective.ridge > 0.0
            && objective.columns.len() > FEW_COLUMNS
    }

    fn step_nanos(&self, objective: &Objective) -> f64 {
        objective.pass().nanos + (objective.n_parameters() * (10 + self.secants.len())) as f64
    }

    /// Takes `next` as the new point, and learns from the step.
    pub fn step(&mut self, objective: &Objective, point: &mut Point, next: Point) {
        if !matches!(self.curvature, Curvature::Rows)
            && let Some(mut secant) = Secant::new(
                difference(&next.theta, &point.theta),
                difference(&next.gradient, &point.gradient),
            )
        {
            if let Curvature::Matrix(hessian) = &mut self.curvature {
                hessian.learn(&secant);
            }
            if self.secants.len() < 3 && matches!(self.curvature, Curvature::Diagonal) {
                let sharpness = secant.curvature_beside(&quasi_newton::diagonal(objective, point));
                self.sharpest = self.sharpest.max(sharpness.min(objective.width() as f64));
            }
            if let Some(previous) = self.secants.back()
                && self.wants_conjugate_steps(objective)
            {
                secant.make_conjugate_to(previous);
            }
            self.secants.push_back(secant);
            while self.secants.len() > self.memory(objective).max(1) {
                self.secants.pop_front();
            }
        }
        self.spent += self.step_nanos(objective);
        *point = next;
        if objective.stride == 1 {
            self.steps_left = self.steps_left.saturating_sub(1);
            self.curve.push(point.value);
        }
    }

    fn is_stale(&self, point: &Point) -> bool {
        let ratio = point.curvatures.iter().sum::<f64>() / self.curvature_then;
        !matches!(self.curvature, Curvature::Diagonal) && !(0.75..1.33).contains(&ratio)
    }

    /// Estimates the Hessian anew if that pays, given the steps that remain without. Returns whether
    /// it did.
    fn renew(
        &mut self,
        objective: &Objective,
        point: &Point,
        remaining: Option<f64>,
        forced: bool,
    ) -> Result<bool> {
        if let Curvature::Rows = self.curvature {
            return Ok(false);
        }
        let (stale, has_none) =
            (self.is_stale(point), matches!(self.curvature, Curvature::Diagonal));
        let effort =
            if remaining.is_none() || stale || has_none { self.effort } else { 2.0 * self.effort };
        let plan =
            Plan::new(objective, point, effort).filter(|_| self.method == Method::QuasiNewton);
        let Some(plan) = plan else { return Ok(false) };
        let markup = self.markup * if plan.coupled || has_none { 1.0 } else { BLOCK_MARKUP };
        let (step, price) = (self.step_nanos(objective), markup * plan.nanos);
        let pays = match remaining {
            None => price <= 2.0 * step + self.spent,
            Some(remaining) => {
                let is_needed = stale || (remaining - 2.5) * step > price;
                is_needed && price <= 1.5 * self.spent
            }
        };
        if !(pays || forced || (plan.is_exact() && price < CHEAP)) {
            return Ok(false);
        }
        let mut hessian = Hessian::estimate(objective, point, plan)?;
        hessian.cover_rare_columns(objective, point, plan);
        self.curvature = match objective.lasso > 0.0 {
            true => Curvature::Matrix(hessian),
            false => Curvature::Factored(hessian.factor(objective.context)?),
        };
        self.secants.clear();
        self.curvature_then = point.curvatures.iter().sum();
        (self.spent, self.effort) = (0.0, if plan.is_exact() { self.effort } else { effort });
        Ok(true)
    }

    fn direction(&mut self, objective: &Objective, point: &Point) -> Result<Direction> {
        let history = (&self.secants, self.memory(objective));
        let smooth = |factor| -> Result<Direction> {
            let step =
                quasi_newton::direction(objective, point, point.gradient.clone(), factor, history)?;
            Ok(Direction { slope: dot(&step, &point.gradient), step, keeps_signs: false })
        };
        match &self.curvature {
            Curvature::Factored(factor) => smooth(Some(factor)),
            Curvature::Diagonal if objective.lasso == 0.0 => smooth(None),
            Curvature::Diagonal => {
                let steepest = objective.steepest(point);
                let step = quasi_newton::orthant_direction(objective, point, &steepest, history)?;
                Ok(Direction { slope: dot(&step, &steepest), step, keeps_signs: true })
            }
            Curvature::Matrix(_) | Curvature::Rows => {
                let (step, had_time) = match &self.curvature {
                    Curvature::Matrix(hessian) => {
                        lasso::direction(objective, point, hessian, self.damping)?
                    }
                    _ => coordinates::direction(objective, point)?,
                };
                // A squared hinge's rows come and go, which defeats the exact steps more than these.
                let persists = matches!(
                    (&self.curvature, objective.loss),
                    (Curvature::Rows, Loss::SquaredHinge)
                );
                self.misses = if had_time || persists { 0 } else { self.misses + 1 };
                let entries = [&point.theta[..], &step, &objective.lasso_factors()];
                let penalty = sum_by(entries, |[t, s, lasso]| lasso * ((t + s).abs() - t.abs()));
                Ok(Direction {
                    slope: dot(&step, &point.gradient) + penalty,
                    step,
                    keeps_signs: false,
                })
            }
        }
    }
}

/// The decreases that successive directions have promised.
#[derive(Default)]
struct Progress {
    promises: Vec<f64>,
    /// The first made with the present Hessian.
    since: usize,
}

impl Progress {
    fn record(&mut self, promise: f64) {
        self.promises.push(if promise.is_nan() { f64::INFINITY } else { promise.abs() });
    }

    fn renewed(&mut self) {
        self.since = self.promises.len();
    }

    /// The factor by which the promises after `first` fell per step, over their later half.
    fn rate(&self, first: usize) -> Option<f64> {
        let promises = &self.promises[first..];
        let last = promises.len().checked_sub(1).filter(|&last| last > 0)?;
        let span = last.div_ceil(2).max(last.min(2));
        let rate = libm::pow(promises[last] / promises[last - span], 1.0 / span as f64);
        Some(rate.min(0.995))
    }

    /// The steps that would remain, after the one just taken.
    fn steps_to(&self, gap: f64) -> f64 {
        let last = self.promises[self.promises.len() - 1];
        self.steps_to_divide_by(last / gap.max(1e-16 * last))
    }

    fn steps_to_divide_by(&self, factor: f64) -> f64 {
        let rate = self.rate(self.since).or(self.rate(0)).unwrap_or(0.05);
        -libm::log(factor) / libm::log(rate) - 1.0
    }

    /// All the decrease still to come. Without a Hessian a single promise can be far too modest.
    fn gap(&self, erratic: bool) -> f64 {
        let rate = self.rate(0).unwrap_or(0.9);
        let recent = self.promises.iter().rev().take(if erratic { 3 } else { 1 }).enumerate();
        let promise = recent.map(|(age, p)| p * libm::pow(rate, age as f64)).fold(0.0, f64::max);
        promise / (1.0 - if erratic { rate } else { rate.min(0.9) })
    }
}
