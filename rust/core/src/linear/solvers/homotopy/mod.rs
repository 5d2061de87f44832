//! Follows the minimum of the binary logistic loss as a lasso term weakens (Park and Hastie, 2007).
//!
//! From one penalty to the next, few columns enter or leave and the Hessian changes little. So
//! `newton` needs about three steps for each, with one factor of the `active_set`. It sees only some
//! candidate columns, which are copied as `transposed`. The `screen` then confirms, for a batch of
//! penalties at once, that no other column wanted to enter, and picks the next candidates.

mod active_set;
mod newton;
mod screen;
mod transposed;

use newton::Newton;
use screen::{FEW_VALUES, Screen};

use crate::linear::certificate::Certificate;
use crate::linear::columns::Columns;
use crate::linear::passes::{Examples, Labels};
use crate::linear::problem::Task;
use crate::memory::{collect, push};
use crate::{Context, Result};

/// No penalty is less than this share of the one before. Others are put in between.
const LONGEST_STRIDE: f64 = 0.6;

/// Of the objective: the excess that will do for those.
const ROUGH: f64 = 1e-4;

/// Candidates are those nearest to entering under this share of the next penalty.
const AHEAD: f64 = 0.8;

/// The most penalties that one pass confirms.
const BATCH: usize = 24;

/// A batch ends early once one of so many candidates has entered, for the ranking is then out of date.
const CANDIDATES_PER_ENTRY: usize = 6;

/// It gives up on a penalty that takes more steps.
const MOST_STEPS: usize = 50;

/// On taller data the primal solver is quicker, since it reads the rows once for each step.
const MOST_ROWS_PER_COLUMN: usize = 200;

/// The minimum of one task.
pub struct Found {
    /// Those that are not 0, each with its column.
    pub coefficients: Vec<(usize, f64)>,
    pub intercept: f64,
    pub violation: f64,
    pub n_iter: usize,
}

/// A penalty on the way: that of a task, times a factor that is 1 only at the task itself.
#[derive(Clone, Copy)]
struct Stage {
    task: usize,
    factor: f64,
}

/// A stage's minimum among the candidates.
struct Trial {
    stage: usize,
    lasso: f64,
    found: Found,
}

/// Hands on the minimum of each task in turn, until it gives up. Their penalties weaken, and have
/// a lasso term. The `columns` are scaled as if there were no ridge.
pub fn follow(
    context: &Context,
    examples: Examples,
    columns: &Columns,
    tasks: &[Task],
    max_iter: usize,
    mut hand_on: impl FnMut(Found),
) -> Result<()> {
    let shape = examples.shape();
    if shape.n_rows > MOST_ROWS_PER_COLUMN * columns.len() {
        return Ok(());
    }
    let rows = collect((0..shape.n_rows).filter(|&row| examples.weight(row) > 0.0))?;
    let labels = collect(rows.iter().map(|&row| examples.labels[row]))?;
    let weights = collect(rows.iter().map(|&row| examples.weight(row)))?;
    let weights = weights.iter().any(|&weight| weight != 1.0).then_some(&weights[..]);
    // A batch holds a number for each row and penalty.
    let batch = (shape.n_stored.max(FEW_VALUES) / shape.n_rows / 2).clamp(1, BATCH);
    let weighted = Examples { labels: Labels::Classes(&labels), weights, ..examples };
    let mut newton = Newton::new(context, weighted, &rows, &tasks[0], batch)?;
    let mut screen = Screen { context, examples, columns, rows: &rows, batch: Vec::new() };

    screen.add(&newton.losses.slopes, tasks[0].weight)?;
    let mut gradient = screen.gradients()?;
    let strongest = screen.strongest_pull(&gradient, &[])?;
    let stages = stages(tasks, strongest)?;
    // On a coarse grid, the primal solver's few long strides are quicker.
    if 2 * stages.len() > 3 * tasks.len() {
        return Ok(());
    }
    let (mut next, mut n_iter, mut breadth, mut has_missed) = (0, 0, 1, false);
    while next < stages.len() {
        let lasso = (tasks[stages[next].task].lasso * stages[next].factor).min(strongest);
        if newton.positions.len() < columns.len() {
            let in_use = collect(newton.in_use())?;
            match screen.candidates(&gradient, AHEAD * lasso, &in_use, breadth)? {
                Some(positions) => newton.set_candidates(columns, positions)?,
                None => break,
            }
        }
        let (n_candidates, mut trials) = (newton.positions.len(), Vec::new());
        let is_screened = n_candidates < columns.len();
        for (number, stage) in stages.iter().enumerate().skip(next) {
            let (task, is_wanted) = (stage.task(tasks), stage.factor == 1.0);
            let violation = |certificate| task.stopping_rule().violation(certificate);
            let goal = |found: Certificate| match is_wanted {
                true => violation(found) / task.tol,
                false => found.excess / (ROUGH * found.value),
            };
            let most_steps = MOST_STEPS.min(max_iter.saturating_sub(n_iter));
            let Some((certificate, n_steps)) = newton.minimise(&task, most_steps, &goal)? else {
                return Ok(());
            };
            n_iter += n_steps;
            // After a miss, the same penalty is confirmed alone.
            let is_last = has_missed
                || (is_screened && CANDIDATES_PER_ENTRY * newton.n_entered > n_candidates)
                || number + 1 == stages.len().min(next + 2 * BATCH);
            if is_wanted || is_last {
                let (coefficients, intercept) = newton.model()?;
                let n_iter = if is_wanted { std::mem::take(&mut n_iter) } else { 0 };
                let found =
                    Found { coefficients, intercept, violation: violation(certificate), n_iter };
                push(&mut trials, Trial { stage: number, lasso: task.lasso, found })?;
                if is_screened {
                    screen.add(&newton.losses.slopes, task.weight)?;
                }
            }
            if is_last || trials.len() == if is_screened { batch } else { 1 } {
                break;
            }
        }

        let gradients = if is_screened { screen.gradients()? } else { Vec::new() };
        let mut gradients = gradients.chunks(columns.len() + 1);
        for Trial { stage, lasso, found } in trials {
            has_missed = false;
            if let Some(own) = gradients.next() {
                gradient.copy_from_slice(own);
                has_missed = screen.strongest_pull(own, &newton.positions)? > lasso;
            }
            if has_missed {
                (next, breadth) = (stage, 2 * breadth);
                break;
            }
            next = stage + 1;
            if stages[stage].factor == 1.0 {
                hand_on(found);
            }
        }
    }
    Ok(())
}

/// From the `strongest` lasso term that lets a column in.
fn stages(tasks: &[Task], strongest: f64) -> Result<Vec<Stage>> {
    let (mut stages, mut last) = (Vec::new(), strongest);
    for (task, Task { lasso, .. }) in tasks.iter().enumerate() {
        let ratio = (last / lasso).clamp(1.0, 1e30);
        let n_strides = (-libm::log(ratio) / libm::log(LONGEST_STRIDE)).ceil().max(1.0);
        for left in (0..n_strides as usize).rev() {
            push(&mut stages, Stage { task, factor: libm::pow(ratio, left as f64 / n_strides) })?;
        }
        last = last.min(*lasso);
    }
    Ok(stages)
}

impl Stage {
    fn task(self, tasks: &[Task]) -> Task {
        let task = tasks[self.task].clone();
        Task { ridge: task.ridge * self.factor, lasso: task.lasso * self.factor, ..task }
    }
}
