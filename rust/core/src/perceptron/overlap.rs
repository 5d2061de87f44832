//! A proof that no hyperplane separates two classes, which spares the rule a long wait.
//!
//! With `aᵢ = (yᵢ xᵢ, yᵢ, 1)` and `e = (0, …, 0, 1)`, the classes overlap exactly if some `λ ≥ 0` has
//! `Σ λᵢ aᵢ = e` (Gordan's theorem). Non-negative least squares (Lawson and Hanson) looks for it.

use super::scaling::ColumnScale;
use crate::numeric::{Matrix, Real, Rows};
use crate::{Context, Result, with_rows};

/// With more columns the search can cost more than the epochs that it saves.
pub const MOST_COLUMNS: usize = 64;

/// A residual bounds the margin, and the rule could never find one this thin.
const NEGLIGIBLE_RESIDUAL: f64 = 1e-10;

/// Each step takes the best of this many rows, or else the first after them that helps.
const WINDOW: usize = 256;
const STEPS_PER_COLUMN: usize = 16;

/// Whether a proof was found. `signs` is each row's `y`, or 0 to leave the row out.
pub fn is_proven(
    context: &Context,
    (x, scales): (Matrix, &[ColumnScale]),
    signs: &[f64],
    fit_intercept: bool,
) -> Result<bool> {
    let n_cols = x.n_cols();
    let load = |row: usize, point: &mut [f64]| {
        point.fill(0.0);
        with_rows!(x, x => x.row(row).for_each(|column, value| {
            point[column] = signs[row] * scales[column].apply(value.as_f64());
        }));
        point[n_cols] = signs[row] * f64::from(fit_intercept);
        point[n_cols + 1] = signs[row].abs();
    };
    let (mut mixture, mut point) = (Mixture::default(), vec![0.0; n_cols + 2]);
    let mut rows = (0..signs.len()).cycle();
    for _ in 0..STEPS_PER_COLUMN * point.len() {
        context.check()?;
        let residual = mixture.residual(point.len());
        let squared_norm = dot(&residual, &residual);
        if squared_norm.sqrt() < NEGLIGIBLE_RESIDUAL {
            return Ok(true);
        }
        // If no row's gain reaches this, the residual is the normal of a separating hyperplane.
        let (mut best_gain, mut best) = (0.5 * squared_norm, None);
        for (seen, row) in rows.by_ref().take(signs.len()).enumerate() {
            load(row, &mut point);
            let gain = dot(&point, &residual);
            if gain > best_gain {
                (best_gain, best) = (gain, Some(row));
            }
            if seen >= WINDOW && best.is_some() {
                break;
            }
        }
        let Some(row) = best.filter(|_| mixture.points.len() < point.len()) else { break };
        load(row, &mut point);
        mixture.add(point.clone());
    }
    Ok(false)
}

/// The points in use with their `λ`, and the columns of their factors `Q R`.
#[derive(Default)]
struct Mixture {
    points: Vec<Vec<f64>>,
    shares: Vec<f64>,
    q: Vec<Vec<f64>>,
    r: Vec<Vec<f64>>,
}

impl Mixture {
    /// `e − Σ λ a`, from the points themselves, so that the proof does not rest on the factors.
    fn residual(&self, len: usize) -> Vec<f64> {
        let mut residual = vec![0.0; len];
        residual[len - 1] = 1.0;
        for (point, share) in self.points.iter().zip(&self.shares) {
            subtract(&mut residual, *share, point);
        }
        residual
    }

    /// Moves the shares towards the least-squares ones, and drops each point that reaches 0.
    fn add(&mut self, point: Vec<f64>) {
        self.points.push(point);
        self.shares.push(0.0);
        loop {
            let goal = self.least_squares();
            let blocking = (0..goal.len())
                .filter(|&index| goal[index] < 0.0)
                .map(|index| (self.shares[index] / (self.shares[index] - goal[index]), index))
                .min_by(|a, b| a.0.total_cmp(&b.0));
            let Some((fraction, index)) = blocking else {
                self.shares = goal;
                return;
            };
            for (share, goal) in self.shares.iter_mut().zip(goal) {
                *share += fraction * (goal - *share);
            }
            self.points.remove(index);
            self.shares.remove(index);
            self.q.truncate(index);
            self.r.truncate(index);
        }
    }

    fn least_squares(&mut self) -> Vec<f64> {
        for point in &self.points[self.q.len()..] {
            let (mut rest, mut column) = (point.clone(), vec![0.0; self.q.len()]);
            // Gram–Schmidt needs a second pass to be orthogonal to rounding.
            for _ in 0..2 {
                for (axis, entry) in self.q.iter().zip(&mut column) {
                    let along = dot(axis, &rest);
                    subtract(&mut rest, along, axis);
                    *entry += along;
                }
            }
            let norm = dot(&rest, &rest).sqrt();
            column.push(norm);
            self.q.push(rest.iter().map(|value| value / norm).collect());
            self.r.push(column);
        }
        let mut shares: Vec<_> = self.q.iter().map(|axis| axis[axis.len() - 1]).collect();
        for (index, column) in self.r.iter().enumerate().rev() {
            let share = shares[index] / column[index];
            shares[index] = share;
            subtract(&mut shares[..index], share, column);
        }
        shares
    }
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn subtract(from: &mut [f64], factor: f64, values: &[f64]) {
    from.iter_mut().zip(values).for_each(|(from, value)| *from -= factor * value);
}
