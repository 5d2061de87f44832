//! The minimum over some candidate columns, from the minimum under a similar penalty.
//!
//! While no coefficient changes its sign, the objective is smooth, and Newton's steps on the
//! [`ActiveSet`] find its minimum. Candidates enter when the loss pulls harder on them than the
//! lasso term holds. The Hessian is renewed once its age has cost as many steps as renewing does.

use super::active_set::{ActiveSet, Member};
use super::transposed::Transposed;
use crate::linalg::vector::{add_scaled, dot, sum_by};
use crate::linear::certificate::Certificate;
use crate::linear::columns::Columns;
use crate::linear::passes::{Examples, Passes, RowLosses};
use crate::linear::problem::Task;
use crate::linear::solvers::descent::Goal;
use crate::linear::solvers::objective::{Objective, Point};
use crate::linear::solvers::working_set::excess_outside;
use crate::memory::{collect, copied, zeros};
use crate::{Context, Result};

/// A factor of this order costs more to follow than the other solvers' steps do.
const MOST_ACTIVE: usize = 600;

/// Renewing the Hessian costs about one step for so many members.
const MEMBERS_PER_STEP: f64 = 48.0;

/// The excess over what a step promises, since the Hessian is not up to date.
const CAUTION: f64 = 3.0;

/// A step with a new Hessian divides the promise by about this.
const FULL_GAIN: f64 = 1e4;

pub struct Newton<'a> {
    context: &'a Context<'a>,
    /// Labels and weights of the `rows` alone.
    examples: Examples<'a>,
    /// Those of the data that have weight.
    rows: &'a [usize],
    /// The positions of the candidates among all columns. They increase.
    pub positions: Vec<usize>,
    candidates: Columns,
    values: Transposed,
    active: ActiveSet,
    /// For each candidate, and then the intercept.
    theta: Vec<f64>,
    /// Of the mean loss. 0 for a candidate that has not been looked at since the last step.
    gradient: Vec<f64>,
    scores: Vec<f64>,
    pub losses: RowLosses,
    /// Steps that a new Hessian would have saved. Infinite if there is none.
    waste: f64,
    /// The columns that have entered since the candidates were chosen.
    pub n_entered: usize,
}

impl<'a> Newton<'a> {
    /// At the `task`'s model without coefficients.
    pub fn new(
        context: &'a Context,
        examples: Examples<'a>,
        rows: &'a [usize],
        task: &Task,
        batch: usize,
    ) -> Result<Self> {
        let empty = || Transposed::new(rows.len(), examples.x.is_sparse());
        let (mut values, mut active) = (empty(), ActiveSet::new(empty(), batch));
        let (candidates, intercept) = (Columns::default(), task.null_intercepts[0]);
        values.read(examples.x, rows, &candidates)?;
        if task.fit_intercept {
            active.enter(&values, Member { slot: 0, sign: 0.0 })?;
        }
        let (scores, mut losses) = (collect(rows.iter().map(|_| intercept))?, RowLosses::default());
        losses.evaluate(examples, &scores)?;
        Ok(Self {
            context,
            examples,
            rows,
            positions: Vec::new(),
            candidates,
            values,
            active,
            theta: vec![intercept],
            gradient: vec![0.0],
            scores,
            losses,
            waste: f64::INFINITY,
            n_entered: 0,
        })
    }

    /// The positions of the columns in use.
    pub fn in_use(&self) -> impl Iterator<Item = usize> {
        self.active.members.iter().filter_map(|member| self.positions.get(member.slot).copied())
    }

    /// `positions` include those [in use](Self::in_use).
    pub fn set_candidates(&mut self, columns: &Columns, positions: Vec<usize>) -> Result<()> {
        let n = positions.len();
        let (mut theta, mut gradient) = (zeros(n + 1)?, zeros(n + 1)?);
        for Member { slot, .. } in &mut self.active.members {
            let place_of = |position| positions.partition_point(|other| other < position);
            let new = self.positions.get(*slot).map_or(n, place_of);
            (theta[new], gradient[new], *slot) = (self.theta[*slot], self.gradient[*slot], new);
        }
        (self.theta, self.gradient, self.n_entered) = (theta, gradient, 0);
        if positions != self.positions {
            (self.candidates, self.positions) = (columns.select(&positions)?, positions);
            self.values.read(self.examples.x, self.rows, &self.candidates)?;
        }
        Ok(())
    }

    /// The coefficients that are not 0, by column of the data; and the intercept.
    pub fn model(&self) -> Result<(Vec<(usize, f64)>, f64)> {
        let (Columns { indices, scales, .. }, n) = (&self.candidates, self.candidates.len());
        let slots = || (0..n).filter(|&slot| self.theta[slot] != 0.0);
        let coefficient = |slot: usize| self.theta[slot] * scales[slot];
        let centring = |slot| coefficient(slot) * self.candidates.unshifted_centre(slot);
        let intercept = self.theta[n] - slots().map(centring).sum::<f64>();
        Ok((collect(slots().map(|slot| (indices[slot], coefficient(slot))))?, intercept))
    }

    /// Returns the certificate among the candidates, and the steps; None if it has given up.
    pub fn minimise(
        &mut self,
        task: &Task,
        most_steps: usize,
        goal: Goal,
    ) -> Result<Option<(Certificate, usize)>> {
        let mut last_promise = f64::NAN;
        for n_steps in 0..=most_steps {
            self.context.check()?;
            // The first step foresees the new penalty, and so shows which columns it lets in.
            // Later ones also look at all candidates if that costs little more.
            let is_cheap = self.values.n_stored() <= 2 * self.active.columns.n_stored();
            let (mut is_whole, n_before) =
                (n_steps == 1 || (n_steps > 1 && is_cheap), self.n_entered);
            if is_whole {
                self.look_at_candidates(task)?;
                self.admit(task)?;
            } else {
                self.look_at_members(task, n_steps > 0)?;
            }
            let (gradient, direction, promise) = loop {
                let Some((gradient, direction)) = self.direction(task)? else { return Ok(None) };
                let promise = -dot(&gradient, &direction) / 2.0;
                if goal(self.certify(task, promise)?) > 1.0 {
                    break (gradient, direction, promise);
                }
                if !std::mem::replace(&mut is_whole, true) {
                    self.look_at_candidates(task)?;
                }
                let certificate = self.certify(task, promise)?;
                if goal(certificate) <= 1.0 {
                    return Ok(Some((certificate, n_steps)));
                }
                if self.admit(task)? == 0 {
                    break (gradient, direction, promise);
                }
            };
            let gain = libm::log((last_promise / promise).max(1.0)) / libm::log(FULL_GAIN);
            self.waste +=
                if n_steps > 1 && self.n_entered == n_before { (1.0 - gain).max(0.0) } else { 0.0 };
            last_promise = promise;
            if !self.step(task, gradient, direction)? {
                break;
            }
        }
        Ok(None)
    }

    fn look_at_members(&mut self, task: &Task, has_moved: bool) -> Result<()> {
        let (members, columns) = (&self.active.members, &self.active.columns);
        let entries = match has_moved {
            true => columns.products(self.context, &self.losses.slopes, 1.0 / task.weight)?,
            false => collect(members.iter().map(|member| self.gradient[member.slot]))?,
        };
        self.gradient.fill(0.0);
        members.iter().zip(entries).for_each(|(member, entry)| self.gradient[member.slot] = entry);
        Ok(())
    }

    fn look_at_candidates(&mut self, task: &Task) -> Result<()> {
        self.gradient =
            self.values.products(self.context, &self.losses.slopes, 1.0 / task.weight)?;
        self.gradient[self.candidates.len()] *= f64::from(task.fit_intercept);
        Ok(())
    }

    /// Lets in the most eager candidates. Returns how many.
    fn admit(&mut self, task: &Task) -> Result<usize> {
        let pulls = self.gradient.iter().zip(&self.candidates.scales);
        let mut eagerness = collect(pulls.map(|(g, s)| g.abs() - task.lasso * s).chain([0.0]))?;
        self.active.members.iter().for_each(|member| eagerness[member.slot] = 0.0);
        let mut eager = collect((0..eagerness.len()).filter(|&slot| eagerness[slot] > 0.0))?;
        eager.sort_unstable_by(|&a, &b| eagerness[b].total_cmp(&eagerness[a]).then(a.cmp(&b)));
        // Those that enter relieve the pull on similar ones.
        eager.truncate(8 + self.active.len() / 4);
        for &slot in &eager {
            self.active
                .enter(&self.values, Member { slot, sign: -self.gradient[slot].signum() })?;
        }
        self.n_entered += eager.len();
        Ok(eager.len())
    }

    /// The objective's gradient in the members, and Newton's direction.
    fn direction(&mut self, task: &Task) -> Result<Option<(Vec<f64>, Vec<f64>)>> {
        if self.waste > 1.0 + self.active.len() as f64 / MEMBERS_PER_STEP {
            // A row that is far from the boundary now may come nearer.
            let least = 1e-6 * self.losses.curvature / self.rows.len() as f64;
            self.active.renew(self.losses.curvatures.iter().map(|h| h.max(least) / task.weight))?;
            self.waste = 0.0;
        }
        let scale = |slot: usize| self.candidates.scales.get(slot).copied().unwrap_or(0.0);
        let ridge_at = |slot: usize| task.ridge * scale(slot) * scale(slot);
        if self.active.len() > MOST_ACTIVE || !self.active.complete(self.context, ridge_at)? {
            return Ok(None);
        }
        let gradient = collect(self.active.members.iter().map(|&Member { slot, sign }| {
            self.gradient[slot]
                + ridge_at(slot) * self.theta[slot]
                + task.lasso * scale(slot) * sign
        }))?;
        let direction = self.active.direction(gradient.iter().copied())?;
        Ok(Some((gradient, direction)))
    }

    fn objective(&self, task: &Task) -> Objective<'_> {
        Objective::new(self.context, Passes::Local(self.examples), &self.candidates, task)
    }

    fn certify(&self, task: &Task, promise: f64) -> Result<Certificate> {
        let objective = self.objective(task);
        let point = objective.with_penalty(Point {
            moments: Vec::new(),
            theta: copied(&self.theta)?,
            value: self.losses.loss / task.weight,
            penalty: 0.0,
            gradient: copied(&self.gradient)?,
            curvatures: vec![self.losses.curvature / task.weight],
            weight: task.weight,
        });
        let (value, gap) = (point.value, objective.duality_gap(&point));
        let excess = gap.min(CAUTION * promise.abs() + excess_outside(&objective, &point)?);
        Ok(Certificate { value, gradient: objective.largest_gradient(&point), excess, gap })
    }

    /// Returns whether it found a point that is no worse.
    fn step(
        &mut self,
        task: &Task,
        mut gradient: Vec<f64>,
        mut direction: Vec<f64>,
    ) -> Result<bool> {
        let slots = collect(self.active.members.iter().map(|member| member.slot))?;
        let scale = |&slot: &usize| self.candidates.scales.get(slot).copied().unwrap_or(0.0);
        let (scales, start) =
            (collect(slots.iter().map(scale))?, collect(slots.iter().map(|&j| self.theta[j]))?);
        let squares = |theta: &[f64]| sum_by([theta, &scales], |[t, s]| (t * s) * (t * s));
        let penalty = |theta: &[f64]| {
            0.5 * task.ridge * squares(theta)
                + task.lasso * sum_by([theta, &scales], |[t, s]| (t * s).abs())
        };

        // The present curvature along the direction says how long the step should be.
        let mut change = zeros(self.scores.len())?;
        self.active.columns.combine(self.context, &direction, &mut change)?;
        let of_loss = sum_by([&change, &self.losses.curvatures], |[u, h]| h * u * u) / task.weight;
        let mut length = -dot(&gradient, &direction) / (of_loss + task.ridge * squares(&direction));
        if !(length > 0.0 && length.is_finite()) {
            return Ok(false);
        }
        // That says nothing of the rest of a step on which a member reaches 0.
        let mut moves = self.active.members.iter().zip(&start).zip(&direction);
        if moves.any(|((member, theta), change)| member.sign * (theta + length * change) < 0.0) {
            length = length.min(1.0);
        }
        gradient.iter_mut().chain(&mut direction).for_each(|entry| *entry *= length);
        let mut theta = copied(&start)?;
        let mut held = self.active.step(&mut theta, &gradient, direction)?;
        if !held.is_empty() {
            let step = collect(theta.iter().zip(&start).map(|(to, from)| to - from))?;
            self.active.columns.combine(self.context, &step, &mut change)?;
            length = 1.0;
        }

        // The objective may rise by its rounding errors.
        let highest = (self.losses.loss / task.weight + penalty(&start)) * (1.0 + 1e-12);
        for n_halvings in 0..40 {
            let mut scores = copied(&self.scores)?;
            add_scaled(&mut scores, length, &change);
            self.losses.evaluate(self.examples, &scores)?;
            if self.losses.loss / task.weight + penalty(&theta) <= highest {
                slots.iter().zip(theta).for_each(|(&slot, value)| self.theta[slot] = value);
                self.scores = scores;
                if n_halvings > 0 {
                    // The members that were held have not reached 0, and need a factor again.
                    self.waste = f64::INFINITY;
                } else {
                    held.sort_unstable();
                    held.iter().rev().for_each(|&place| self.active.remove(place));
                }
                return Ok(true);
            }
            theta.iter_mut().zip(&start).for_each(|(to, from)| *to = 0.5 * (*to + from));
            length /= 2.0;
        }
        Ok(false)
    }
}
