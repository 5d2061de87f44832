//! From the user's problem to the solvers' tasks, and back.

use std::sync::OnceLock;

use ndarray::{Array2, Axis};

use super::certificate::History;
use super::choose::{Route, dual_patience};
use super::columns::{Columns, Statistics};
use super::passes::{Examples, Passes, Shape, Target};
use super::problem::{
    Fit, LossKind, Outcome, Penalty, Problem, Settings, Solution, Solver, Task, null_model,
};
use super::solvers::{Geometry, RowBasis, Trail, admm, dual, homotopy, interior, primal};
use crate::data::UsedColumns;
use crate::memory::{collect, copied, filled, try_collect, zeros_array};
use crate::{Context, Error, Result, ensure, invalid};

/// The primal solver hands over to a fallback after so many iterations, and resumes if that fails.
/// The others give up by themselves.
const FIRST_TRY: usize = 1000;

/// With more stored entries per column, the empty columns cost less than looking for them.
const ENTRIES_PER_COLUMN: usize = 32;

/// A problem, and what its fits share whatever the penalty. Each part is found when first needed.
pub struct Prepared<'a> {
    given: Problem<'a>,
    /// Set if the solvers see only these columns of a sparse matrix.
    used: Option<UsedColumns>,
    class_weights: Vec<f64>,
    basis: OnceLock<Option<RowBasis>>,
    shared: Shared,
    shared_in_basis: Shared,
}

/// What the solvers know of the data in one system of coordinates.
#[derive(Default)]
struct Shared {
    statistics: OnceLock<Statistics>,
    geometry: OnceLock<Option<Geometry>>,
}

/// A task, and how far it has come.
struct Job {
    task: Task,
    history: History,
    best: Option<Solution>,
    /// Set on a path of penalties: where the primal solver last ended.
    trail: Option<Option<Trail>>,
    /// Whether the primal solver was still moving when it handed over.
    is_paused: bool,
}

impl<'a> Prepared<'a> {
    pub fn new(problem: Problem<'a>) -> Result<Self> {
        let (class_weights, used) = match problem.rows {
            Passes::Local(examples) => {
                let Shape { n_cols, n_stored, .. } = examples.shape();
                let is_wide = n_stored < ENTRIES_PER_COLUMN * n_cols;
                let class_weights = class_weights(examples, problem.n_classes)?;
                (class_weights, if is_wide { UsedColumns::new(examples.x)? } else { None })
            }
            Passes::Partitioned(partitions) => {
                ensure!(
                    problem.loss == LossKind::Logistic,
                    "partitions take the logistic loss only"
                );
                (copied(partitions.class_weights)?, None)
            }
        };
        let has_values = problem.rows.local().is_some_and(|rows| rows.labels.tube().is_some());
        ensure!(
            class_weights.len() == if has_values { 1 } else { problem.n_classes.max(2) }
                && class_weights.iter().all(|&w| w > 0.0),
            "there must be at least 2 classes, each with some weight"
        );
        let (basis, shared, shared_in_basis) = Default::default();
        Ok(Self { given: problem, used, class_weights, basis, shared, shared_in_basis })
    }

    /// As the solvers see it, and as [`choose`](super::choose()) should.
    pub fn problem(&self) -> Problem<'_> {
        match (self.given.rows, &self.used) {
            (Passes::Local(examples), Some(used)) => {
                let rows = Passes::Local(Examples { x: used.compact(examples.x), ..examples });
                Problem { rows, ..self.given }
            }
            _ => self.given,
        }
    }

    pub fn fit(
        &self,
        context: &Context,
        penalty: Penalty,
        settings: &Settings,
        route: Route,
    ) -> Result<Fit> {
        // An error about a value must name its column in the user's matrix.
        self.try_fit(context, penalty, settings, route, None).or_else(|error| {
            if let (Error::Invalid(_), Some(_)) = (&error, &self.used) {
                self.given.rows.check_finite(context)?;
                let (statistics, task) =
                    (self.given.rows.statistics(context)?, &self.tasks(penalty, 0.0)?[0]);
                Columns::new(&statistics, task.fit_intercept, task.ridge, task.lasso)?;
            }
            Err(error)
        })
    }

    /// With a `trail`, the logistic loss is fitted from where the last such fit ended.
    pub(super) fn try_fit(
        &self,
        context: &Context,
        penalty: Penalty,
        settings: &Settings,
        route: Route,
        mut trail: Option<&mut Option<Trail>>,
    ) -> Result<Fit> {
        let hands_over = route.solver == Solver::Primal && route.fallback.is_some();
        let limit = settings.max_iter.min(if hands_over { FIRST_TRY } else { usize::MAX });
        let new_job = |task: Task| Job {
            history: History::new(limit, task.baseline),
            task,
            best: None,
            trail: None,
            is_paused: false,
        };
        let mut jobs = collect(self.tasks(penalty, settings.tol)?.into_iter().map(new_job))?;
        let start =
            settings.start.map(|(coefficients, _)| self.compact(coefficients)).transpose()?;
        let start = start
            .as_ref()
            .zip(settings.start)
            .map(|(compact, (_, b))| (compact.view(), b.reborrow()));
        let settings = Settings { start, tol: settings.tol, max_iter: settings.max_iter };

        let is_primal = route.solver == Solver::Primal;
        jobs[0].trail = trail.as_mut().map(|trail| trail.take()).filter(|_| is_primal);
        self.run(context, route, &settings, collect(&mut jobs)?)?;
        if let (Some(trail), Some(left)) = (trail, jobs[0].trail.take()) {
            *trail = left.filter(|_| jobs[0].outcome() == Outcome::Converged);
        }
        for job in &mut jobs {
            job.is_paused = job.history.left() == 0;
            job.history.limit = settings.max_iter;
        }
        let is_open = |job: &&mut Job| job.best.is_none() || job.outcome() == Outcome::Stalled;
        let open = collect(jobs.iter_mut().filter(is_open))?;
        let fallback = route.fallback.filter(|_| !open.is_empty());
        if let Some(solver) = fallback {
            self.run(context, Route::only(solver), &settings, open)?;
        }
        let paused = collect(jobs.iter_mut().filter(|job| job.is_paused && is_open(job)))?;
        if hands_over && !paused.is_empty() {
            self.run(context, Route::only(Solver::Primal), &settings, paused)?;
        }
        Ok(Fit { used_fallback: fallback.is_some(), ..self.join(jobs)? })
    }

    /// Hands on the minimum under each of the `penalties` in turn, for as long as the [`homotopy`]
    /// can follow them.
    pub(super) fn follow(
        &self,
        context: &Context,
        penalties: &[Penalty],
        settings: &Settings,
        mut hand_on: impl FnMut(homotopy::Found),
    ) -> Result<()> {
        let rows = self.problem().rows;
        let Some(examples) = rows.local() else { return Ok(()) };
        let task = |&penalty| Ok(self.tasks(penalty, settings.tol)?.remove(0));
        let tasks = try_collect(penalties.iter().map(task))?;
        let statistics = cached(&self.shared.statistics, || rows.statistics(context))?;
        let columns = Columns::new(statistics, self.given.fit_intercept, 0.0, tasks[0].lasso)?;
        homotopy::follow(context, examples, &columns, &tasks, settings.max_iter, |mut found| {
            if let Some(used) = &self.used {
                found.coefficients.iter_mut().for_each(|(j, _)| *j = used.columns()[*j] as usize);
            }
            hand_on(found)
        })
    }

    fn tasks(&self, penalty: Penalty, tol: f64) -> Result<Vec<Task>> {
        let problem @ Problem { loss, fit_intercept, n_classes, .. } = self.given;
        let weight: f64 = self.class_weights.iter().sum();
        ensure!(
            penalty.c > 0.0 && (0.0..=1.0).contains(&penalty.l1_ratio),
            "C must be positive, and l1_ratio from 0 to 1"
        );
        let strength = 1.0 / (penalty.c * weight);
        ensure!(
            strength.is_finite() && weight.is_finite(),
            "C or the weights are too extreme: rescale them"
        );
        // For two classes, Crammer and Singer's two rows are plus and minus half of a hinge's one.
        let (loss, halved) = match (loss, n_classes) {
            (LossKind::CrammerSinger, 2) => (LossKind::Hinge, 0.5),
            _ => (loss, 1.0),
        };
        let (ridge, lasso) =
            (strength * (1.0 - penalty.l1_ratio) * halved, strength * penalty.l1_ratio);
        let shares = collect(self.class_weights.iter().map(|own| own / weight))?;
        let task = |target| {
            let (null_intercepts, baseline) = null_model(&problem, target, &shares)?;
            Ok(Task {
                loss,
                target,
                fit_intercept,
                ridge,
                lasso,
                weight,
                tol,
                null_intercepts,
                baseline,
            })
        };
        problem.targets()?.into_iter().map(task).collect()
    }

    /// Runs the route's first solver on the jobs, side by side.
    fn run(
        &self,
        context: &Context,
        route: Route,
        settings: &Settings,
        jobs: Vec<&mut Job>,
    ) -> Result<()> {
        let (mut rows, fit_intercept) = (self.problem().rows, self.given.fit_intercept);
        let Task { ridge, lasso, loss, target, .. } = jobs[0].task;
        let suits = match route.solver {
            Solver::Primal | Solver::GradientDescent => true,
            _ if rows.local().is_none() => false,
            Solver::InteriorPoint => {
                loss != LossKind::Logistic
                    && matches!(target, Target::Class(_))
                    && ridge == 0.0
                    && lasso > 0.0
            }
            Solver::Admm => loss == LossKind::SquaredHinge && ridge == 0.0 && lasso > 0.0,
            _ => ridge > 0.0 && lasso == 0.0,
        };
        ensure!(suits, "{:?} does not take this problem", route.solver);
        // Values too extreme for a basis are taken as they are.
        let (mut basis, mut shared) = (None, &self.shared);
        if let (Solver::PrimalInRowBasis | Solver::DualInRowBasis, Some(examples)) =
            (route.solver, rows.local())
            && let Some(found) =
                cached(&self.basis, || RowBasis::new(context, examples, fit_intercept))?
        {
            rows = Passes::Local(Examples { x: found.rows(), ..examples });
            (basis, shared) = (Some(found), &self.shared_in_basis);
        }
        let columns = || {
            let statistics = cached(&shared.statistics, || rows.statistics(context))?;
            Columns::new(statistics, fit_intercept, ridge, lasso)
        };
        let nanos = jobs.len() * rows.operations(1) as usize;
        let each = |solve: &(dyn Fn(&mut Job) -> Result<Option<Solution>> + Sync)| {
            context.for_each(jobs.into_iter(), nanos, |job| {
                match (solve(job)?, basis) {
                    (Some(solution), Some(basis)) => {
                        job.keep_if_better(basis.restore(context, solution)?)
                    }
                    (Some(solution), None) => job.keep_if_better(solution),
                    (None, _) => {}
                }
                Ok(())
            })
        };
        match (route.solver, rows.local()) {
            (Solver::Dual | Solver::DualInRowBasis, Some(examples)) => {
                let geometry =
                    cached(&shared.geometry, || Geometry::new(context, examples, fit_intercept))?;
                let Some(geometry) = geometry else { return Ok(()) };
                let patience = dual_patience(examples.shape(), loss, route.fallback);
                each(&|Job { task, history, .. }| {
                    dual::solve(context, examples, geometry, task, patience, history)
                })
            }
            (Solver::InteriorPoint | Solver::Admm, Some(examples)) => {
                let solve =
                    if route.solver == Solver::Admm { admm::solve } else { interior::solve };
                let columns = columns()?;
                each(&|Job { task, history, .. }| solve(context, examples, &columns, task, history))
            }
            _ => {
                let (columns, gradient_descent) =
                    (&columns()?, route.solver == Solver::GradientDescent);
                each(&|Job { task, history, trail, best, .. }| {
                    let start = match best.as_ref() {
                        Some(best) => Some((best.coefficients.view(), best.intercepts.view())),
                        None => settings.start.map(|(w, b)| (w.reborrow(), b.reborrow())),
                    };
                    let start = start.filter(|_| basis.is_none());
                    let method = primal::Method { rows, columns, gradient_descent, start };
                    method.solve(context, task, history, trail.as_mut()).map(Some)
                })
            }
        }
    }

    /// The coefficients of the columns that the solvers see.
    fn compact(&self, coefficients: ndarray::ArrayView2<f64>) -> Result<Array2<f64>> {
        ensure!(
            coefficients.ncols() == self.given.rows.shape().n_cols,
            "warm_start: coef_ does not have the shape that this data needs"
        );
        let mut compact = zeros_array((coefficients.nrows(), self.problem().rows.shape().n_cols))?;
        for ((k, j), entry) in compact.indexed_iter_mut() {
            *entry =
                coefficients[[k, self.used.as_ref().map_or(j, |used| used.columns()[j] as usize)]];
        }
        Ok(compact)
    }

    fn join(&self, jobs: Vec<Job>) -> Result<Fit> {
        let n_outputs = if self.given.n_classes == 2 { 1 } else { self.given.n_classes };
        let mut fit = Fit {
            coefficients: zeros_array((n_outputs, self.given.rows.shape().n_cols))?,
            intercepts: zeros_array(n_outputs)?,
            outcome: Outcome::Converged,
            violation: 0.0,
            n_iter: 0,
            curve: Vec::new(),
            used_fallback: false,
            separation: None,
        };
        let mut outputs = fit.coefficients.axis_iter_mut(Axis(0)).zip(&mut fit.intercepts);
        for job in jobs {
            (fit.outcome, fit.violation) =
                (fit.outcome.max(job.outcome()), fit.violation.max(job.violation()));
            let solution =
                job.best.ok_or_else(|| invalid!("the values are too extreme for this solver"))?;
            let factor = rounding_allowance(&job.task, &solution);
            let found = solution.coefficients.rows().into_iter().zip(&solution.intercepts);
            for ((values, found), (mut row, intercept)) in found.zip(&mut outputs) {
                *intercept = factor * found;
                match &self.used {
                    Some(used) => used
                        .columns()
                        .iter()
                        .zip(values)
                        .for_each(|(&j, value)| row[j as usize] = factor * value),
                    None => row.zip_mut_with(&values, |entry, value| *entry = factor * value),
                }
            }
            fit.separation = solution.separation;
            if job.history.curve.len() > fit.curve.len() {
                (fit.n_iter, fit.curve) = (job.history.n_iter(), job.history.curve);
            }
        }
        if let (Some(separation), Some(used)) = (&mut fit.separation, &self.used) {
            separation.columns.iter_mut().for_each(|j| *j = used.columns()[*j] as usize);
        }
        Ok(fit)
    }
}

impl Job {
    fn violation(&self) -> f64 {
        self.best
            .as_ref()
            .map_or(f64::INFINITY, |best| self.task.stopping_rule().violation(best.certificate))
    }

    fn outcome(&self) -> Outcome {
        if self.best.as_ref().is_some_and(|best| best.separation.is_some()) {
            Outcome::Separated
        } else if self.violation() <= self.task.tol {
            Outcome::Converged
        } else if self.history.left() == 0 {
            Outcome::OutOfSteps
        } else {
            Outcome::Stalled
        }
    }

    fn keep_if_better(&mut self, solution: Solution) {
        let new = solution.certificate;
        let is_worse = self.best.as_ref().is_some_and(|best| best.certificate.value <= new.value);
        if !is_worse || self.task.stopping_rule().violation(new) <= self.task.tol {
            self.history.amend(new.value);
            self.best = Some(solution);
        }
    }
}

fn cached<T>(cell: &OnceLock<T>, find: impl FnOnce() -> Result<T>) -> Result<&T> {
    match cell.get() {
        Some(value) => Ok(value),
        None => find().map(|value| cell.get_or_init(|| value)),
    }
}

fn class_weights(examples: Examples, n_classes: usize) -> Result<Vec<f64>> {
    examples.check(n_classes)?;
    // Four sums per class, so that a run of one label does not wait on itself.
    let mut sums = filled([0.0; 4], n_classes)?;
    for row in 0..examples.labels.len() {
        sums[examples.labels[row] as usize][row % 4] += examples.weight(row);
    }
    collect(sums.iter().map(|sums| sums.iter().sum()))
}

/// Near a hard margin a hinge's objective is so small that a shortfall the size of a rounding error
/// outweighs it. This factor, too near 1 to matter otherwise, keeps the rows on the margin beyond it
/// in the user's coordinates, where scores cancel against the intercept.
fn rounding_allowance(task: &Task, solution: &Solution) -> f64 {
    let largest = solution.intercepts.iter().fold(0.0, |largest, b| b.abs().max(largest));
    let factor =
        (task.tol * task.tol + 4.0 * f64::EPSILON * largest).min(0.02 * task.tol.min(1e-2));
    if task.has_margin() && !task.loss.is_smooth() { 1.0 + factor } else { 1.0 }
}
