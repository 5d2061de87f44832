//! Optimises one working set.
//!
//! Violators are opened a batch at a time, between spells of optimisation, so that rows are computed
//! at the speed of a matrix product, yet few that are never needed.

use super::active_set;
use super::extremes::Extremes;
use super::working_set::{Effort, WorkingSet};
use crate::memory::collect;
use crate::simd::Real;
use crate::{Context, Result};

/// Spells without a new row, after which the working set needs fresh slopes rather than more steps.
const MOST_IDLE_SPELLS: usize = 4;

/// After so many steps per multiplier, the decomposition gets the chance to choose a better working set.
const STEPS_PER_MULTIPLIER: u64 = 16;

/// Narrows the working set's gap to `target`, as far as `most_steps` and the room for rows allow.
/// The active-set method, once begun, goes on to `finest`, which costs it little more.
pub(super) fn optimise<T: Real>(
    context: &Context,
    set: &mut WorkingSet<T>,
    target: f64,
    finest: f64,
    most_steps: u64,
) -> Result<Effort> {
    let (mut total, mut idle_spells) = (Effort::default(), 0);
    let enough = most_steps.min(STEPS_PER_MULTIPLIER * set.len() as u64);
    while total.steps < enough && idle_spells < MOST_IDLE_SPELLS {
        set.align_sides();
        let open = set.extremes([&set.rising, &set.falling]);
        let closed = set.extremes([&set.closed[0], &set.closed[1]]);
        let all @ Extremes { top, bottom } = open.join(closed);
        if top - bottom <= target {
            break;
        }
        let ends = if open.gap().is_finite() { open } else { all };
        let level = ((ends.top + ends.bottom) / 2.0).clamp(bottom, top);
        let opened = set.open_violators(context, level, top - bottom, closed, target / 2.0)?;
        idle_spells += usize::from(!opened);
        let early = target.max((top - bottom) / 2.0);
        let (enough_gap, finest_gap) =
            if opened { (early, early) } else { (target, finest.min(target)) };
        let effort = optimise_open(context, set, enough_gap, finest_gap, most_steps - total.steps)?;
        total = Effort { steps: total.steps + effort.steps, work: total.work + effort.work };
        if effort.steps > 0 && set.rows.room() == 0 && set.rows.kept().len() < set.len() {
            set.close_settled(level)?;
        }
    }
    Ok(total)
}

/// Pairwise steps are cheap, but crawl where the matrix is ill-conditioned. They get as long as
/// the active-set method would take, which then finishes whatever the conditioning.
fn optimise_open<T: Real>(
    context: &Context,
    set: &mut WorkingSet<T>,
    target: f64,
    finest: f64,
    most_steps: u64,
) -> Result<Effort> {
    let (open, step_work) = (set.rows.kept(), 3.0 * set.len() as f64);
    if open.is_empty() {
        return Ok(Effort::default());
    }
    let is_free = |&&i: &&u32| set.rising[i as usize] == set.falling[i as usize];
    let (count, free) = (open.len() as u64, open.iter().filter(is_free).count() as u64);
    let patience = (count * (4 + free / 16)).min(set.active_set_cost) + 32;
    let (steps, reached) = set.smo(context, target, patience.min(most_steps))?;
    let effort = Effort { steps, work: steps as f64 * step_work };
    if reached || steps == most_steps {
        return Ok(effort);
    }
    set.align_sides();
    let mut slopes = collect(set.slopes.iter().map(|slope| slope.as_f64()))?;
    let rest = active_set::optimise(
        context,
        set,
        &mut slopes,
        finest,
        (most_steps - steps).min(8 * count),
    )?;
    set.slopes.iter_mut().zip(slopes).for_each(|(out, slope)| *out = T::from_f64(slope));
    set.active_set_cost = (rest.work / step_work) as u64;
    Ok(Effort { steps: steps + rest.steps, work: effort.work + rest.work })
}
