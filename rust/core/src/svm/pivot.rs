//! An active-set method for a block, whose steps do not depend on the conditioning.
//!
//! The *basis* is a set of multipliers that share one slope. The worst violator outside it is driven
//! while the basis moves so as to keep its slopes equal and the sum fixed. That ends when the
//! violator's slope joins theirs and it enters, or it meets a bound; a member that meets a bound on
//! the way leaves. A direction without curvature always ends at a bound, so the basis never becomes
//! singular, even where the kernel has low rank.

use super::block::{Block, Effort};
use crate::data::Row;
use crate::simd::Real;
use crate::{Context, Result, dispatch};

/// Holds the factor to 16 MB.
const MOST_MEMBERS: usize = 2000;

/// The members, with the Cholesky factor `L` of `K + ρ 11ᵀ` on them. That matrix is positive
/// definite exactly when `K` is so on directions that sum to 0.
#[derive(Default)]
struct Basis {
    members: Vec<usize>,
    /// Row `i` has `i + 1` entries.
    factor: Vec<Vec<f64>>,
}

impl Basis {
    /// `L⁻¹ values`.
    fn forward(&self, mut values: Vec<f64>) -> Vec<f64> {
        dispatch!(simd => for (i, row) in self.factor.iter().enumerate() {
            values[i] = (values[i] - Row::Dense(&row[..i]).dot(simd, &values)) / row[i];
        });
        values
    }

    /// `L⁻ᵀ values`.
    fn backward(&self, mut values: Vec<f64>) -> Vec<f64> {
        dispatch!(_ => for (i, row) in self.factor.iter().enumerate().rev() {
            values[i] /= row[i];
            Row::Dense(&row[..i]).add_scaled_to(-values[i], &mut values);
        });
        values
    }

    /// How the members move per unit that an outsider rises; `solved` is `L⁻¹` times its column.
    fn direction(&self, solved: &[f64]) -> Vec<f64> {
        let ones = self.forward(vec![1.0; solved.len()]);
        let level = (dot(&ones, solved) - 1.0) / dot(&ones, &ones);
        let mut moves =
            self.backward(ones.iter().zip(solved).map(|(o, s)| level * o - s).collect());
        moves[0] -= moves.iter().sum::<f64>() + 1.0;
        moves
    }

    /// Does nothing if rounding has swallowed the newcomer's own curvature.
    fn enter(&mut self, member: usize, mut solved: Vec<f64>, diagonal: f64) {
        let own = diagonal - dot(&solved, &solved);
        if own > f64::EPSILON * diagonal.abs() && self.members.len() < MOST_MEMBERS {
            solved.push(own.sqrt());
            self.factor.push(solved);
            self.members.push(member);
        }
    }

    /// Givens rotations restore the triangle.
    fn leave(&mut self, place: usize) {
        self.members.remove(place);
        self.factor.remove(place);
        let mut rotations: Vec<(f64, f64)> = Vec::new();
        for row in &mut self.factor[place..] {
            let mut carried = row[place];
            for (column, &(cos, sin)) in (place..).zip(&rotations) {
                let next = row[column + 1];
                (row[column], carried) = (cos * carried + sin * next, cos * next - sin * carried);
            }
            let last = row.pop().unwrap_or(0.0);
            let length = (carried * carried + last * last).sqrt();
            row[place + rotations.len()] = length;
            rotations.push((carried / length, last / length));
        }
    }
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// Narrows the gap of the block's open multipliers towards `target`, as far as rounding and `most_steps` allow.
pub(super) fn pivot<T: Real>(
    context: &Context,
    (block, slopes): (&mut Block<T>, &mut [f64]),
    target: f64,
    most_steps: u64,
) -> Result<Effort> {
    let len = block.len();
    let largest = block.largest_diagonal;
    let rho = if largest > 0.0 { largest } else { 1.0 };
    let (mut basis, mut effort) = (Basis::default(), Effort::default());
    let (mut driven, mut change) = (None, vec![0.0; len]);
    while effort.steps < most_steps {
        context.check()?;
        let Some((j, sign)) =
            driven.take().or_else(|| worst_violator((block, slopes), &basis, target))
        else {
            break;
        };
        let row = block.row(j);
        let solved = basis.forward(basis.members.iter().map(|&k| row[k].as_f64() + rho).collect());
        let diagonal = row[j].as_f64() + rho;
        effort.steps += 1;
        effort.work += ((basis.members.len() + 8) * (len + basis.members.len())) as f64;
        if basis.members.is_empty() {
            basis.enter(j, solved, diagonal.max(rho));
            continue;
        }
        let moves = basis.members.iter().zip(basis.direction(&solved));
        let moves: Vec<_> = moves.map(|(&k, rate)| (k, sign * rate)).chain([(j, sign)]).collect();
        change.fill(0.0);
        dispatch!(_ => for &(k, rate) in &moves {
            Row::Dense(block.row(k)).add_scaled_to(rate, &mut change);
        });
        let along = |values: &[f64]| moves.iter().map(|&(k, rate)| rate * values[k]).sum::<f64>();
        let (gain, curvature) = (along(slopes), along(&change));
        if gain.is_nan() || gain <= 0.0 {
            break;
        }
        let mut step = if curvature > 0.0 { gain / curvature } else { f64::INFINITY };
        let mut blocker = None;
        for (place, &(k, rate)) in moves.iter().enumerate().filter(|(_, m)| m.1 != 0.0) {
            let reach = block.room(k, rate) / rate.abs();
            if reach <= step {
                (step, blocker) = (reach, Some(place));
            }
        }
        moves.iter().for_each(|&(k, rate)| block.shift(k, step * rate));
        dispatch!(_ => Row::Dense(&change[..]).add_scaled_to(-step, slopes));
        match blocker {
            None => basis.enter(j, solved, diagonal),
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
    (block, slopes): (&Block<T>, &[f64]),
    basis: &Basis,
    target: f64,
) -> Option<(usize, f64)> {
    let (mut top, mut bottom) = ((f64::NEG_INFINITY, 0), (f64::INFINITY, 0));
    for i in block.rows.kept().iter().map(|&i| i as usize) {
        let slope = slopes[i];
        if (slope > top.0) & (block.beta[i] < block.upper[i]) {
            top = (slope, i);
        }
        if (slope < bottom.0) & (block.beta[i] > block.lower[i]) {
            bottom = (slope, i);
        }
    }
    let level = basis.members.first().map_or(bottom.0, |&k| slopes[k]);
    let worst = if top.0 - level >= level - bottom.0 { (top.1, 1.0) } else { (bottom.1, -1.0) };
    // If it is a member, rounding has pulled the basis apart, and only fresh slopes can help.
    (top.0 - bottom.0 > target && !basis.members.contains(&worst.0)).then_some(worst)
}
