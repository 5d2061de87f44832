//! A Cholesky factor that follows its matrix as rows and columns come and go, at a cost of `n²` each.

use super::vector::dot;
use crate::data::Row;
use crate::memory::{push, with_capacity};
use crate::{Result, dispatch};

/// `A = L Lᵀ`. It starts empty.
#[derive(Debug, Default)]
pub struct UpdatedCholesky {
    /// Row `i` of `L` has `i + 1` entries.
    rows: Vec<Vec<f64>>,
}

impl UpdatedCholesky {
    /// `L⁻¹ values`.
    pub fn solve_lower(&self, mut values: Vec<f64>) -> Vec<f64> {
        dispatch!(simd => for (i, row) in self.rows.iter().enumerate() {
            values[i] = (values[i] - Row::Dense(&row[..i]).dot(simd, &values)) / row[i];
        });
        values
    }

    /// `L⁻ᵀ values`.
    pub fn solve_upper(&self, mut values: Vec<f64>) -> Vec<f64> {
        dispatch!(_ => for (i, row) in self.rows.iter().enumerate().rev() {
            values[i] /= row[i];
            Row::Dense(&row[..i]).add_scaled_to(-values[i], &mut values);
        });
        values
    }

    /// Adds a last row and column to `A`; `solved` is `L⁻¹` times the column above its `diagonal`.
    /// False, changing nothing, if `A` would be singular to within rounding.
    pub fn push(&mut self, solved: &[f64], diagonal: f64) -> Result<bool> {
        let own = diagonal - dot(solved, solved);
        let is_positive = own > f64::EPSILON * diagonal.abs();
        if is_positive {
            let mut row = with_capacity(solved.len() + 1)?;
            row.extend(solved.iter().copied().chain([own.sqrt()]));
            push(&mut self.rows, row)?;
        }
        Ok(is_positive)
    }

    /// Takes a row and its column out of `A`. Givens rotations restore the triangle.
    pub fn remove(&mut self, place: usize) {
        self.rows.remove(place);
        let mut rotations: Vec<(f64, f64)> = Vec::new();
        for row in &mut self.rows[place..] {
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
