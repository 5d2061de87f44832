//! An active-set method for a working set, whose steps do not depend on the conditioning.
//!
//! The *basis* is a set of multipliers that share one slope. The worst violator outside it is driven
//! while the basis moves so as to keep its slopes equal and the sum fixed. That ends when the
//! violator's slope joins theirs and it enters, or it meets a bound; a member that meets a bound on
//! the way leaves. A direction without curvature always ends at a bound, so the basis never becomes
//! singular, even where the kernel has low rank.

use super::working_set::{Effort, WorkingSet};
use crate::data::Row;
use crate::linalg::UpdatedCholesky;
use crate::linalg::vector::{add_scaled, dot};
use crate::memory::zeros;
use crate::simd::Real;
use crate::{Context, Result, dispatch};

/// Holds the factor to 16 MB.
const MOST_MEMBERS: usize = 2000;

/// The members, with the Cholesky factor `L` of `K + ρ 11ᵀ` on them. That matrix is positive
/// definite exactly when `K` is so on directions that sum to 0.
#[derive(Default)]
struct Basis {
    members: Vec<usize>,
    factor: UpdatedCholesky,
}

impl Basis {
    /// How the members move per unit that an outsider rises; `solved` is `L⁻¹` times its column.
    fn direction(&self, solved: &[f64]) -> Vec<f64> {
        let ones = self.factor.solve_lower(vec![1.0; solved.len()]);
        let level = (dot(&ones, solved) - 1.0) / dot(&ones, &ones);
        let mut moves =
            self.factor.solve_upper(ones.iter().zip(solved).map(|(o, s)| level * o - s).collect());
        moves[0] -= moves.iter().sum::<f64>() + 1.0;
        moves
    }

    /// Does nothing if rounding has swallowed the newcomer's own curvature.
    fn enter(&mut self, member: usize, solved: &[f64], diagonal: f64) -> Result<()> {
        if self.members.len() < MOST_MEMBERS && self.factor.push(solved, diagonal)? {
            self.members.push(member);
        }
        Ok(())
    }

    fn leave(&mut self, place: usize) {
        self.members.remove(place);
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
    while effort.steps < most_steps {
        context.check()?;
        let Some((j, sign)) = driven.take().or_else(|| worst_violator(set, slopes, &basis, target))
        else {
            break;
        };
        let row = set.row(j);
        let solved = basis
            .factor
            .solve_lower(basis.members.iter().map(|&k| row[k].as_f64() + rho).collect());
        let diagonal = row[j].as_f64() + rho;
        effort.steps += 1;
        effort.work += ((basis.members.len() + 8) * (len + basis.members.len())) as f64;
        if basis.members.is_empty() {
            basis.enter(j, &solved, diagonal.max(rho))?;
            continue;
        }
        let moves = basis.members.iter().zip(basis.direction(&solved));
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
        moves.iter().for_each(|&(k, rate)| set.shift(k, step * rate));
        add_scaled(slopes, -step, &change);
        match blocker {
            None => basis.enter(j, &solved, diagonal)?,
            Some(place) if place < basis.members.len() => {
                basis.leave(place);
                driven = Some((j, sign));
            }
            Some(_) => {}
        }
    }
    Ok(effort)
}

/// The outsider whose slope is farthest from the basis's, and the way that it wants to go.
fn worst_violator<T: Real>(
    set: &WorkingSet<T>,
    slopes: &[f64],
    basis: &Basis,
    target: f64,
) -> Option<(usize, f64)> {
    let (mut top, mut bottom) = ((f64::NEG_INFINITY, 0), (f64::INFINITY, 0));
    for i in set.rows.kept().iter().map(|&i| i as usize) {
        let slope = slopes[i];
        if (slope > top.0) & (set.beta[i] < set.upper[i]) {
            top = (slope, i);
        }
        if (slope < bottom.0) & (set.beta[i] > set.lower[i]) {
            bottom = (slope, i);
        }
    }
    let level = basis.members.first().map_or(bottom.0, |&k| slopes[k]);
    let worst = if top.0 - level >= level - bottom.0 { (top.1, 1.0) } else { (bottom.1, -1.0) };
    // If it is a member, rounding has pulled the basis apart, and only fresh slopes can help.
    (top.0 - bottom.0 > target && !basis.members.contains(&worst.0)).then_some(worst)
}
