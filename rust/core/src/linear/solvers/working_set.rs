//! Under a lasso term most coefficients are 0, so the descent runs on a working set: the columns
//! that are in use, and those most eager to be. The whole gradient then says which to add.

use super::curvature::SMALL_ORDER;
use super::descent::{Descent, Goal};
use super::objective::{Objective, Point};
use super::proximal::{self, FIRST_WORKING_SET, working_set};
use crate::Result;
use crate::linear::certificate::{Certificate, History};
use crate::linear::passes::{Copied, Examples, Passes};
use crate::memory::collect;

/// Columns that are a smaller share of the data are copied out of it.
const COPIED_SHARE: f64 = 0.4;

/// [`Descent::run`], for any penalty.
pub fn descend(
    objective: &Objective,
    point: &mut Point,
    descent: &mut Descent,
    history: &mut History,
    goal: Goal,
) -> Result<Certificate> {
    if objective.lasso == 0.0 || objective.columns.len() <= 4 * FIRST_WORKING_SET {
        return descent.run(objective, point, history, goal);
    }
    let mut least_size = FIRST_WORKING_SET;
    loop {
        // These steps choose their own working set.
        if proximal::suits_terms(objective, point) && descent.step_by_terms() {
            return descent.run(objective, point, history, goal);
        }
        let (kept, is_complete) = working_set(objective, point, least_size)?;
        if !saves_work(objective, &kept) {
            descent.forget();
            return descent.run(objective, point, history, goal);
        }
        // While columns are still waiting to enter, a rough answer will do.
        let steepest = (0.1 * objective.largest_gradient(point)).max(1e-12);
        let rough = |found: Certificate| {
            goal(found).min(
                (found.gradient / steepest).powi(2).max(found.excess / (1e-3 * found.value.abs())),
            )
        };
        let before = history.n_iter();
        let inner = descend_within(
            objective,
            &kept,
            point,
            descent,
            history,
            if is_complete { goal } else { &rough },
        )?;
        let gap = objective.duality_gap(point);
        let certificate = Certificate {
            value: point.value,
            gradient: objective.largest_gradient(point),
            excess: gap.min(inner.excess + excess_outside(objective, point)?),
            gap: if inner.gap == 0.0 { 0.0 } else { gap },
        };
        let stood_still = history.n_iter() == before;
        let is_stuck = is_complete && (stood_still || goal(inner) > 1.0);
        if goal(certificate) <= 1.0 || history.left() == 0 || is_stuck {
            return Ok(certificate);
        }
        least_size = if stood_still { 2 * least_size.max(kept.len()) } else { least_size };
    }
}

/// Whether passes over these columns alone are cheaper, or only they have a Hessian that fits.
fn saves_work(objective: &Objective, kept: &[usize]) -> bool {
    let fits = |n_cols: usize| objective.n_outputs() * (n_cols + 1) <= SMALL_ORDER;
    objective.rows.local().is_none()
        || is_small(objective, kept)
        || (fits(kept.len()) && !fits(objective.columns.len()))
}

fn is_small(objective: &Objective, kept: &[usize]) -> bool {
    let shape = objective.rows.shape();
    let density = |&j: &usize| if shape.is_sparse { objective.columns.densities[j] } else { 1.0 };
    let n_stored = kept.iter().map(density).sum::<f64>() * shape.n_rows as f64;
    n_stored < COPIED_SHARE * shape.n_stored as f64
}

/// Roughly what the entries at 0 could still gain.
pub fn excess_outside(objective: &Objective, point: &Point) -> Result<f64> {
    let entries = objective.steepest(point)?.into_iter().zip(&point.theta);
    let squares: f64 = entries.filter(|(_, theta)| **theta == 0.0).map(|(g, _)| g * g).sum();
    Ok(squares / (1e-3 * point.value.abs().min(1.0)))
}

fn descend_within(
    objective: &Objective,
    kept: &[usize],
    point: &mut Point,
    descent: &mut Descent,
    history: &mut History,
    goal: Goal,
) -> Result<Certificate> {
    let (mut rows, width) = (objective.rows, objective.width());
    let (mut columns, mut copy) = (objective.columns.select(kept)?, Copied::default());
    if let Some(examples) = rows.local().filter(|_| !kept.is_empty() && is_small(objective, kept)) {
        let x = copy.columns_of(objective.context, examples.x, &columns.indices, &columns.shift)?;
        rows = Passes::Local(Examples { x, ..examples });
        (columns.indices, columns.shift) = (collect(0..kept.len())?, Vec::new());
    }
    let part = Objective { rows, columns: &columns, ..*objective };
    let row = |k: usize| kept.iter().copied().chain([width - 1]).map(move |j| k * width + j);
    let entries = collect((0..objective.n_outputs()).flat_map(row))?;
    let mut inner = part.evaluate(collect(entries.iter().map(|&entry| point.theta[entry]))?)?;
    descent.forget();
    let certificate = descent.run(&part, &mut inner, history, goal)?;
    let mut theta = std::mem::take(&mut point.theta);
    entries.iter().zip(inner.theta).for_each(|(&entry, value)| theta[entry] = value);
    *point = objective.evaluate(theta)?;
    Ok(certificate)
}
