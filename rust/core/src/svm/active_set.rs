//! An active-set method for a working set, whose steps do not depend on the conditioning.
//!
//! The *basis* is a set of multipliers that share one slope. The worst violator outside it is driven
//! while the basis moves so as to keep its slopes equal and the sum fixed. That ends when the
//! violator's slope joins theirs and it enters, or it meets a bound; a member that meets a bound on
//! the way leaves. A direction without curvature always ends at a bound, so the basis never becomes
//! singular, even where the kernel has low rank.
//!
//! Where a budget is spent, all this holds for each side of 0 by itself: they are two *groups*.

use super::working_set::{Effort, WorkingSet};
use crate::data::Row;
use crate::linalg::UpdatedCholesky;
use crate::linalg::vector::{add_scaled, dot};
use crate::memory::zeros;
use crate::simd::Real;
use crate::{Context, Result, dispatch};

/// Holds the factor to 16 MB.
const MOST_MEMBERS: usize = 2000;

/// The members, with the Cholesky factor `L` of `K` plus `ρ` for each pair of one group. That matrix
/// is positive definite exactly when `K` is so on directions that sum to 0 in each group.
#[derive(Default)]
struct Basis {
    members: Vec<usize>,
    /// Each member's: 0 or 1.
    groups: Vec<usize>,
    factor: UpdatedCholesky,
}

impl Basis {
    /// The place of a group's first member.
    fn first_of(&self, group: usize) -> Option<usize> {
        self.groups.iter().position(|&own| own == group)
    }

    /// How the members move per unit that an outsider of this `group` rises; `solved` is `L⁻¹` times
    /// its column.
    fn direction(&self, group: usize, solved: &[f64]) -> Vec<f64> {
        let ones_of = |group: usize| {
            self.factor
                .solve_lower(self.groups.iter().map(|&own| f64::from(own == group)).collect())
        };
        let (mut ones, mut solved) = (ones_of(group), solved.to_vec());
        // The other group's sum stays as it is, so the step has no part along its ones.
        if self.first_of(1 - group).is_some() {
            let others = ones_of(1 - group);
            for vector in [&mut ones, &mut solved] {
                let part = dot(vector, &others) / dot(&others, &others);
                add_scaled(vector, -part, &others);
            }
        }
        let level = (dot(&ones, &solved) - 1.0) / dot(&ones, &ones);
        let mut moves =
            self.factor.solve_upper(ones.iter().zip(solved).map(|(o, s)| level * o - s).collect());
        for (group, rise) in [(group, 1.0), (1 - group, 0.0)] {
            if let Some(first) = self.first_of(group) {
                let own = moves.iter().zip(&self.groups).filter(|&(_, &own)| own == group);
                moves[first] -= own.map(|(rate, _)| rate).sum::<f64>() + rise;
            }
        }
        moves
    }

    /// Does nothing if rounding has swallowed the newcomer's own curvature.
    fn enter(&mut self, member: usize, group: usize, solved: &[f64], diagonal: f64) -> Result<()> {
        if self.members.len() < MOST_MEMBERS && self.factor.push(solved, diagonal)? {
            self.members.push(member);
            self.groups.push(group);
        }
        Ok(())
    }

    fn leave(&mut self, place: usize) {
        self.members.remove(place);
        self.groups.remove(place);
        self.factor.remove(place);
    }
}

/// Narrows the gap of the set's open multipliers towards `target`, as far as rounding and `most_steps` allow.
pub(super) fn optimise<T: Real>(
    context: &Context,
    set: &mut WorkingSet<T>,
    slopes: &mut [f64],
    target: f64,
    most_steps: u64,
) -> Result<Effort> {
    let len = set.len();
    let largest = set.largest_diagonal;
    let rho = if largest > 0.0 { largest } else { 1.0 };
    let (mut basis, mut effort) = (Basis::default(), Effort::default());
    let (mut driven, mut change) = (None, zeros(len)?);
    let by_side = set.budget.is_spent();
    while effort.steps < most_steps {
        context.check()?;
        let Some((j, sign)) = driven.take().or_else(|| worst_violator(set, slopes, &basis, target))
        else {
            break;
        };
        let (row, group) = (set.row(j), group_of(set, j));
        let entry = |(&k, &own): (&usize, &usize)| row[k].as_f64() + rho * f64::from(own == group);
        let solved =
            basis.factor.solve_lower(basis.members.iter().zip(&basis.groups).map(entry).collect());
        let diagonal = row[j].as_f64() + rho;
        effort.steps += 1;
        effort.work += ((basis.members.len() + 8) * (len + basis.members.len())) as f64;
        if basis.first_of(group).is_none() {
            basis.enter(j, group, &solved, diagonal.max(rho + dot(&solved, &solved)))?;
            continue;
        }
        let moves = basis.members.iter().zip(basis.direction(group, &solved));
        let moves: Vec<_> = moves.map(|(&k, rate)| (k, sign * rate)).chain([(j, sign)]).collect();
        change.fill(0.0);
        dispatch!(_ => for &(k, rate) in &moves {
            Row::Dense(set.row(k)).add_scaled_to(rate, &mut change);
        });
        let along = |values: &[f64]| moves.iter().map(|&(k, rate)| rate * values[k]).sum::<f64>();
        let (gain, curvature) = (along(slopes), along(&change));
        if gain.is_nan() || gain <= 0.0 {
            break;
        }
        let mut step = if curvature > 0.0 { gain / curvature } else { f64::INFINITY };
        let mut blocker = None;
        for (place, &(k, rate)) in moves.iter().enumerate().filter(|(_, m)| m.1 != 0.0) {
            let reach = set.room(k, rate) / rate.abs();
            if reach <= step {
                (step, blocker) = (reach, Some(place));
            }
        }
        let spending = match set.budget.is_limited() && !by_side {
            true => moves.iter().map(|&(k, rate)| rate * set.side(k)).sum(),
            false => 0.0,
        };
        if spending > 0.0 {
            step = step.min(set.budget.spare() / spending);
        }
        moves.iter().for_each(|&(k, rate)| set.shift(k, step * rate));
        add_scaled(slopes, -step, &change);
        set.budget.spend(step * spending);
        if set.budget.is_spent() != by_side {
            break;
        }
        match blocker {
            None => basis.enter(j, group, &solved, diagonal)?,
            Some(place) if place < basis.members.len() => {
                basis.leave(place);
                driven = Some((j, sign));
            }
            Some(_) => {}
        }
    }
    Ok(effort)
}

#[inline(always)]
fn group_of<T: Real>(set: &WorkingSet<T>, i: usize) -> usize {
    usize::from(set.budget.is_spent() && set.side(i) < 0.0)
}

/// In the group with the larger gap: the outsider whose slope is farthest from the basis's,
/// and the way that it wants to go.
fn worst_violator<T: Real>(
    set: &WorkingSet<T>,
    slopes: &[f64],
    basis: &Basis,
    target: f64,
) -> Option<(usize, f64)> {
    let mut ends = [((f64::NEG_INFINITY, 0), (f64::INFINITY, 0)); 2];
    for i in set.rows.kept().iter().map(|&i| i as usize) {
        let (slope, (top, bottom)) = (slopes[i], &mut ends[group_of(set, i)]);
        if (slope > top.0) & (set.beta[i] < set.upper[i]) {
            *top = (slope, i);
        }
        if (slope < bottom.0) & (set.beta[i] > set.lower[i]) {
            *bottom = (slope, i);
        }
    }
    let gaps = ends.map(|(top, bottom)| top.0 - bottom.0);
    let group = usize::from(gaps[1] > gaps[0]);
    let (top, bottom) = ends[group];
    let level = basis.first_of(group).map_or(bottom.0, |place| slopes[basis.members[place]]);
    let worst = if top.0 - level >= level - bottom.0 { (top.1, 1.0) } else { (bottom.1, -1.0) };
    // If it is a member, rounding has pulled the basis apart, and only fresh slopes can help.
    (top.0 - bottom.0 > target && !basis.members.contains(&worst.0)).then_some(worst)
}
