//! The primal solver: a cheap start, then the [`Descent`] on the objective itself.

use ndarray::{ArrayView1, ArrayView2};

use super::descent::Descent;
use super::objective::{Objective, Point};
use super::start::warm_up;
use super::trail::Trail;
use super::working_set::descend;
use super::{multipliers, separation};
use crate::linear::certificate::{Certificate, History};
use crate::linear::columns::Columns;
use crate::linear::passes::Passes;
use crate::linear::problem::{Solution, Task};
use crate::memory::zeros;
use crate::{Context, Result};

/// Passes in float32 reach this tolerance.
const FLOAT32_TOL: f64 = 1e-4;

pub struct Method<'a> {
    pub rows: Passes<'a>,
    pub columns: &'a Columns,
    /// Whether steps go along the gradient alone.
    pub gradient_descent: bool,
    pub start: Option<(ArrayView2<'a, f64>, ArrayView1<'a, f64>)>,
}

impl Method<'_> {
    /// Goes on from the `trail` of an earlier penalty if there is one, and leaves its own.
    pub fn solve(
        &self,
        context: &Context,
        task: &Task,
        history: &mut History,
        mut trail: Option<&mut Option<Trail>>,
    ) -> Result<Solution> {
        let objective = &Objective::new(context, self.rows, self.columns, task);
        let descent = &mut Descent::new(self.gradient_descent);
        let mut theta = zeros(objective.n_parameters())?;
        for (row, intercept) in theta.chunks_mut(objective.width()).zip(&task.null_intercepts) {
            row[self.columns.len()] = *intercept;
        }
        if !task.loss.is_smooth() {
            let (theta, certificate) =
                multipliers::minimise(objective, task, theta, descent, history)?;
            return objective.solution(&theta, certificate);
        }

        let is_penalised = task.ridge + task.lasso > 0.0;
        let in_float32 = task.ridge > 0.0
            && task.lasso == 0.0
            && self.rows.can_use_float32(objective.query(&theta));
        let first = &Objective { in_float32, ..*objective };
        let (earlier, mut before) = (trail.as_mut().and_then(|trail| trail.take()), None);
        let mut point = if let Some(earlier) = earlier.filter(|_| is_penalised)
            && let Some(resumed) = earlier.resume(first, history)?
        {
            (*descent, before) = (resumed.descent, Some(resumed.before));
            resumed.point
        } else if let Some(point) = self.warm_start(objective, task)? {
            history.amend(point.value);
            point
        } else if self.gradient_descent {
            first.evaluate(theta)?
        } else {
            warm_up(first, theta, task.baseline, descent, history)?
        };
        let rule = task.stopping_rule();
        let within =
            |tol: f64| move |certificate| (rule.violation(certificate) / tol.max(1e-15)).powi(2);
        if in_float32 {
            // These values are too rough for the curve.
            let mut stage = History::new(history.left(), point.value);
            descent.run(first, &mut point, &mut stage, &within(0.9 * task.tol.max(FLOAT32_TOL)))?;
            point = objective.evaluate(point.theta)?;
            stage.curve[1..].iter().try_for_each(|value| history.record(value.max(point.value)))?;
        }
        if !is_penalised
            && let Some(found) = separation::find(objective, rule, &mut point, descent, history)?
        {
            let gradient = objective.largest_gradient(&point);
            let certificate =
                Certificate { value: point.value, gradient, excess: point.value, gap: 0.0 };
            return Ok(Solution {
                separation: Some(found),
                ..objective.solution(&point.theta, certificate)?
            });
        }
        let aim = match self.gradient_descent {
            // Its estimate of the excess knows nothing of the flat directions.
            true => 0.1 * task.tol,
            false if objective.is_tiny() => task.tol.min(1.0).powi(2).max(task.tol.min(1e-10)),
            false => task.tol,
        };
        let certificate = descend(objective, &mut point, descent, history, &within(aim))?;
        let solution = objective.solution(&point.theta, certificate)?;
        if let Some(trail) = trail {
            let descent = std::mem::replace(descent, Descent::new(self.gradient_descent));
            *trail = Some(Trail::new(objective, point, before, descent)?);
        }
        Ok(solution)
    }

    /// None if the user's start is worse than no coefficients.
    fn warm_start(&self, objective: &Objective, task: &Task) -> Result<Option<Point>> {
        let Some((coefficients, intercepts)) = self.start else { return Ok(None) };
        let point = objective.evaluate(objective.theta_of(coefficients, intercepts)?)?;
        Ok((point.value <= task.baseline).then_some(point))
    }
}
