//! The primal iteration: a direction from what is known of the curvature, and a line search.
//!
//! A Hessian makes steps far better, but may cost many passes over the data. So one is estimated
//! when it is cheap, or once the steps without it have cost about as much and many remain. Small
//! problems thus get Newton's method, and wide ones L-BFGS from a diagonal.

use std::collections::VecDeque;
use std::ops::Range;

use ndarray::Array2;

use super::curvature::{Plan, factor, proximal_operations};
use super::line_search::{Direction, search};
use super::objective::{Objective, Point};
use super::proximal;
use super::quasi_newton::{self, Preconditioner, Secant, SharedBlock};
use crate::Result;
use crate::linalg::vector::dot;
use crate::linear::certificate::{Certificate, History};
use crate::linear::passes::Loss;
use crate::memory::{copied, push};

/// Operations too few to be worth saving.
const CHEAP: f64 = 2.5e6;

/// A shared block is never right, so a newer one, or one on few rows, saves fewer steps than it
/// seems to.
const SHARED_MARKUP: f64 = 4.0;

/// The steps that a new Hessian still leaves to take.
const NEWTON_STEPS: f64 = 2.5;

/// With a penalty this many times the squared hinge's loss, the margin is as good as hard.
const HARD_MARGIN: f64 = 1e6;

/// So few parameters soon get a Hessian.
const FEW_PARAMETERS: usize = 200;

/// With so many, a class's curvature `p (1 − p)` starts below half its peak.
const MANY_CLASSES: usize = 7;

/// A Hessian is stale once the loss's curvature has changed by a factor outside this range.
const FRESH: Range<f64> = 0.75..1.33;

/// The steps that may gain only rounding errors before the descent starts afresh, with a Hessian and
/// without. One that takes the goal's distance below this share of its least is not among them.
const IDLE_NEWTON_STEPS: usize = 4;
const IDLE_STEPS: usize = 30;
const NEARER: f64 = 0.8;

/// Says by what factor a point's excess must yet fall: at most 1 to stop there.
pub type Goal<'a> = &'a dyn Fn(Certificate) -> f64;

enum Curvature {
    /// For quasi-Newton steps, which under a lasso term keep to an orthant.
    Approximate(Preconditioner),
    /// For proximal Newton steps.
    Hessian(Array2<f64>),
    /// The same, read from the rows for each step.
    Terms,
}

/// What the steps have learnt. It serves a sequence of similar objectives.
pub struct Descent {
    /// Whether steps go along the gradient alone.
    gradient_descent: bool,
    curvature: Curvature,
    /// The matrix of a [`Preconditioner::Whole`].
    factored: Array2<f64>,
    secants: VecDeque<Secant>,
    /// Grows when a sampled Hessian has not been good enough.
    effort: f64,
    /// The operations of the steps since the Hessian was estimated.
    spent: f64,
    /// The loss's curvature at that time.
    curvature_then: f64,
    /// Keeps proximal steps from running off along directions without curvature.
    damping: f64,
}

impl Descent {
    pub fn new(gradient_descent: bool) -> Self {
        let (curvature, secants) =
            (Curvature::Approximate(Preconditioner::Diagonal), VecDeque::new());
        Self {
            gradient_descent,
            curvature,
            factored: Array2::default((0, 0)),
            secants,
            effort: 1.0,
            spent: 0.0,
            curvature_then: 0.0,
            damping: 0.0,
        }
    }

    /// Drops what was learnt of the curvature, as the objective is about to change.
    pub fn forget(&mut self) {
        *self = Self { effort: self.effort, spent: self.spent, ..Self::new(self.gradient_descent) };
    }

    /// Turns what was learnt under other `ridges` into knowledge of this objective. The columns'
    /// scales have grown by these `ratios`, and the loss's curvature by `growth`.
    pub fn carry(
        &mut self,
        objective: &Objective,
        ratios: &[f64],
        ridges: &[f64],
        growth: f64,
    ) -> Result<()> {
        let (width, order, new_ridges) =
            (ratios.len(), objective.n_parameters(), objective.ridges()?);
        // Under a lasso term, the steps may have been on a working set.
        let hessian = match &mut self.curvature {
            Curvature::Hessian(hessian) if hessian.nrows() == order => {
                Some(std::mem::take(hessian))
            }
            _ if objective.lasso > 0.0 || !growth.is_normal() => {
                self.forget();
                return Ok(());
            }
            Curvature::Approximate(Preconditioner::Whole(_)) => {
                Some(std::mem::take(&mut self.factored))
            }
            _ => None,
        };
        if let Some(mut hessian) = hessian {
            for (j, row) in hessian.rows_mut().into_iter().enumerate() {
                let (row, own) = (row.into_slice().expect("it is in C order"), j % width);
                row[j] = (row[j] - ridges[own]).max(0.0);
                for part in row.chunks_mut(width) {
                    part.iter_mut()
                        .zip(ratios)
                        .for_each(|(entry, r)| *entry *= growth * ratios[own] * r);
                }
                row[j] = (row[j] + new_ridges[own]).max(1e-30);
            }
            self.curvature = self.of_hessian(objective, hessian)?;
        }
        for Secant { mut step, mut change, .. } in std::mem::take(&mut self.secants) {
            for (step, change) in step.chunks_mut(width).zip(change.chunks_mut(width)) {
                for j in 0..width {
                    let of_loss = (change[j] - ridges[j] * step[j]) * ratios[j] * growth;
                    step[j] /= ratios[j];
                    change[j] = of_loss + new_ridges[j] * step[j];
                }
            }
            self.secants.extend(Secant::new(step, change));
        }
        Ok(())
    }

    /// Takes proximal steps by [`proximal::direction_by_terms`] until told to forget, if the method allows.
    pub fn step_by_terms(&mut self) -> bool {
        if !self.gradient_descent {
            self.curvature = Curvature::Terms;
        }
        !self.gradient_descent
    }

    /// Moves `point` until it meets the goal, the iterations run out, or rounding errors stop it.
    pub fn run(
        &mut self,
        objective: &Objective,
        point: &mut Point,
        history: &mut History,
        goal: Goal,
    ) -> Result<Certificate> {
        let mut progress = Progress::default();
        let (mut idle_steps, mut nearest, mut restarted_at) = (0, f64::INFINITY, f64::INFINITY);
        let (mut steps_to_go, mut is_restart) = (None, false);
        loop {
            if self.renew(objective, point, steps_to_go, is_restart)? {
                progress.since = progress.decrements.len();
            }
            let direction = self.direction(objective, point)?;
            progress.record(-direction.slope / 2.0)?;
            let certificate = self.certify(objective, point, &progress);
            let distance = goal(certificate);
            if distance <= 1.0 || history.left() == 0 {
                return Ok(certificate);
            }
            if distance < NEARER * nearest {
                (nearest, idle_steps) = (distance, 0);
            }
            let patience = if self.has_full_hessian() { IDLE_NEWTON_STEPS } else { IDLE_STEPS };
            let can_move = direction.slope < 0.0 && idle_steps <= patience;
            let next = if can_move { search(objective, point, &direction)? } else { None };
            let noise = objective.noise() * point.value.abs();
            let Some((next, length)) = next else {
                if point.value >= restarted_at - noise {
                    return Ok(certificate);
                }
                if !matches!(self.curvature, Curvature::Terms) {
                    self.forget();
                }
                (is_restart, idle_steps, restarted_at) = (true, 0, point.value);
                continue;
            };
            if !matches!(self.curvature, Curvature::Approximate(_)) {
                // The curvature at which the step would have had the right length by itself.
                let right = -direction.slope / (length * dot(&direction.step, &direction.step));
                self.damping = match length < 0.5 {
                    true => self.damping.max(right.min(certificate.gradient)),
                    false => self.damping / 4.0,
                };
            }
            idle_steps = if point.value - next.value > noise { 0 } else { idle_steps + 1 };
            self.learn(objective, point, &next)?;
            *point = next;
            history.record(point.value)?;
            (steps_to_go, is_restart) = (Some(progress.steps_to_divide_by(distance) - 1.0), false);
        }
    }

    fn certify(&self, objective: &Objective, point: &Point, progress: &Progress) -> Certificate {
        let (value, gradient) = (point.value, objective.largest_gradient(point));
        let mut excess = progress.remaining_decrease(!self.has_full_hessian());
        if objective.ridge == 0.0 && objective.lasso == 0.0 {
            return Certificate { value, gradient, excess, gap: 0.0 };
        }
        // Near a hard margin, a row that is about to leave it lends a curvature that ends at once.
        let hardness = match objective.loss {
            Loss::SquaredHinge => {
                (point.penalty / (value - point.penalty).max(1e-12 * value)).max(1.0)
            }
            _ => 1.0,
        };
        excess *= hardness;
        // Few rows leave directions so flat that Newton's step does not see how far they go, and so
        // does a linear programme. A very hard margin has allowed for that, and rounding ruins its gap.
        let is_linear = objective.ridge == 0.0 && matches!(objective.loss, Loss::Hinge(_));
        let is_flat = (objective.is_wide || is_linear) && hardness < HARD_MARGIN;
        let is_trusted = self.has_full_hessian()
            && !self.is_stale(point)
            && !is_flat
            && self.damping <= 1e-9 * point.curvature();
        let gap = objective.duality_gap(point);
        Certificate {
            value,
            gradient,
            excess: excess.min(gap),
            gap: if is_trusted { 0.0 } else { gap },
        }
    }

    fn is_diagonal(&self) -> bool {
        matches!(self.curvature, Curvature::Approximate(Preconditioner::Diagonal))
    }

    pub fn has_full_hessian(&self) -> bool {
        matches!(
            self.curvature,
            Curvature::Approximate(Preconditioner::Whole(_)) | Curvature::Hessian(_)
        )
    }

    fn is_stale(&self, point: &Point) -> bool {
        !self.is_diagonal() && !FRESH.contains(&(point.curvature() / self.curvature_then))
    }

    /// A long memory helps, as long as it costs less than the data does.
    fn memory(&self, objective: &Objective) -> usize {
        let affordable = objective.operations() as usize / objective.n_parameters() / 200;
        if self.gradient_descent { 0 } else { affordable.clamp(5, 20) }
    }

    fn step_operations(&self, objective: &Objective, point: &Point) -> f64 {
        let of_direction = match self.curvature {
            Curvature::Hessian(_) => proximal_operations(objective, point),
            _ => (objective.n_parameters() * (100 + 10 * self.secants.len())) as f64,
        };
        objective.operations() + of_direction
    }

    fn learn(&mut self, objective: &Objective, point: &Point, next: &Point) -> Result<()> {
        self.spent += self.step_operations(objective, point);
        if let Curvature::Terms = self.curvature {
            return Ok(());
        }
        let Some(mut secant) = Secant::between(point, next)? else { return Ok(()) };
        if let Curvature::Hessian(hessian) = &mut self.curvature {
            return proximal::update(hessian, &secant);
        }
        // Conjugate steps pay over many steps on an objective that is nearly quadratic: one without
        // kinks, and with a minimum.
        let is_quadratic = matches!(objective.loss, Loss::Logistic)
            && objective.lasso == 0.0
            && objective.ridge > 0.0;
        let is_long = !self.gradient_descent
            && !self.has_full_hessian()
            && objective.n_parameters() > FEW_PARAMETERS;
        if let Some(previous) = self.secants.back().filter(|_| is_quadratic && is_long) {
            secant.make_conjugate_to(previous);
        }
        self.secants.push_back(secant);
        while self.secants.len() > self.memory(objective).max(1) {
            self.secants.pop_front();
        }
        Ok(())
    }

    /// Estimates the Hessian anew if that pays, given the steps that remain without. Returns whether
    /// it did.
    fn renew(
        &mut self,
        objective: &Objective,
        point: &Point,
        steps_to_go: Option<f64>,
        is_forced: bool,
    ) -> Result<bool> {
        let (is_stale, is_first) = (self.is_stale(point), self.is_diagonal());
        let is_nearly_done =
            !is_forced && !is_stale && steps_to_go.is_some_and(|steps| steps < 1.5);
        if self.gradient_descent || is_nearly_done || matches!(self.curvature, Curvature::Terms) {
            return Ok(false);
        }
        // A Hessian that is up to date and yet slow had too few terms.
        let effort =
            self.effort * if steps_to_go.is_none() || is_stale || is_first { 1.0 } else { 2.0 };
        let Some(plan) = Plan::new(objective, point, effort) else { return Ok(false) };
        let is_tall = objective.n_rows() >= 16 * objective.width();
        let cost = plan.operations
            * if plan.is_shared && !(is_first && is_tall) { SHARED_MARKUP } else { 1.0 };
        let step = self.step_operations(objective, point);
        // As in the ski-rental problem: buy once the rent, the steps so far, has cost about as much.
        let pays = match steps_to_go {
            None => cost <= 2.0 * step + self.spent,
            Some(steps) => {
                (is_stale || (steps - NEWTON_STEPS) * step > cost) && cost <= 1.5 * self.spent
            }
        };
        if !(pays || is_forced || (plan.is_exact() && cost < CHEAP)) {
            return Ok(false);
        }
        self.curvature = if plan.is_shared {
            Curvature::Approximate(Preconditioner::Shared(SharedBlock::new(
                objective, point, plan,
            )?))
        } else {
            let hessian = plan.hessian(objective, point)?;
            self.secants.clear();
            self.of_hessian(objective, hessian)?
        };
        (self.spent, self.curvature_then) = (0.0, point.curvature());
        // Steps on a sample of the rows start from afar, and are slow whatever their Hessian.
        if !plan.is_exact() && objective.stride == 1 {
            self.effort = effort;
        }
        Ok(true)
    }

    fn of_hessian(&mut self, objective: &Objective, hessian: Array2<f64>) -> Result<Curvature> {
        if objective.lasso > 0.0 {
            return Ok(Curvature::Hessian(hessian));
        }
        self.factored = hessian;
        let is_definite = objective.ridge > 0.0 && objective.n_outputs() == 1;
        Ok(Curvature::Approximate(Preconditioner::Whole(factor(
            self.factored.view(),
            is_definite,
        )?)))
    }

    fn direction(&self, objective: &Objective, point: &Point) -> Result<Direction> {
        let (secants, memory) = (&self.secants, self.memory(objective));
        match &self.curvature {
            Curvature::Hessian(hessian) => {
                proximal::direction_by_hessian(objective, point, hessian, self.damping)
            }
            Curvature::Terms => proximal::direction_by_terms(objective, point, self.damping),
            Curvature::Approximate(_) if objective.lasso > 0.0 => {
                let steepest = objective.steepest(point)?;
                let step =
                    quasi_newton::orthant_direction(objective, point, &steepest, secants, memory)?;
                Ok(Direction { slope: dot(&step, &steepest), step, keeps_signs: true })
            }
            Curvature::Approximate(preconditioner) => {
                let gradient = copied(&point.gradient)?;
                let mut step = quasi_newton::direction(
                    objective,
                    point,
                    gradient,
                    preconditioner,
                    secants,
                    memory,
                )?;
                if secants.is_empty() && !self.has_full_hessian() {
                    shorten_first_step(objective, point, &mut step);
                }
                Ok(Direction { slope: dot(&step, &point.gradient), step, keeps_signs: false })
            }
        }
    }
}

/// Between many classes the curvature starts low, so a first step would overshoot, into flat
/// directions that take long to come back from. It stops where its tangent reaches 0, below which no
/// loss goes (Polyak's step).
fn shorten_first_step(objective: &Objective, point: &Point, step: &mut [f64]) {
    if matches!(objective.loss, Loss::Logistic) && objective.n_outputs() >= MANY_CLASSES {
        let share = point.value / -dot(step, &point.gradient);
        if share > 0.0 && share < 1.0 {
            step.iter_mut().for_each(|entry| *entry *= share);
        }
    }
}

/// The decrements of successive directions: the decreases that their quadratic models predict.
#[derive(Default)]
struct Progress {
    decrements: Vec<f64>,
    /// The first made with the present Hessian.
    since: usize,
}

impl Progress {
    fn record(&mut self, decrement: f64) -> Result<()> {
        push(&mut self.decrements, if decrement.is_nan() { f64::INFINITY } else { decrement.abs() })
    }

    /// The factor by which the decrements after `first` fell per step, over their later half. It is
    /// below 1, so that their geometric series has a sum.
    fn rate(&self, first: usize) -> Option<f64> {
        let decrements = &self.decrements[first..];
        let last = decrements.len().checked_sub(1).filter(|&last| last > 0)?;
        let span = last.div_ceil(2).max(last.min(2));
        Some(libm::pow(decrements[last] / decrements[last - span], 1.0 / span as f64).min(0.995))
    }

    /// Before there is a rate, it hopes for that of Newton's method.
    fn steps_to_divide_by(&self, factor: f64) -> f64 {
        let rate = self.rate(self.since).or(self.rate(0)).unwrap_or(0.05);
        -libm::log(factor.min(1e16)) / libm::log(rate)
    }

    /// All the decrease still to come, as a geometric series; a slow one until there is a rate.
    /// Without a Hessian a single decrement can be far too modest, so the last three count.
    fn remaining_decrease(&self, is_erratic: bool) -> f64 {
        let rate = self.rate(0).unwrap_or(0.9);
        let recent = self.decrements.iter().rev().take(if is_erratic { 3 } else { 1 }).enumerate();
        let next = recent.map(|(age, p)| p * libm::pow(rate, age as f64)).fold(0.0, f64::max);
        next / (1.0 - if is_erratic { rate } else { rate.min(0.9) })
    }
}
