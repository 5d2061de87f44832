//! Wide data in an orthonormal basis of its rows.
//!
//! Under a ridge penalty the coefficients are a combination of the rows, and a rotation changes
//! neither the scores nor the penalty. So the same problem has no more columns than rows, and a
//! Hessian fits. That rescues the machines whose dual and primal are both ill conditioned.

use super::vector::{add_scaled, dot};
use super::{Fit, LossKind, Problem};
use crate::numeric::buffer::filled;
use crate::numeric::{Dense, Matrix, Rows};
use crate::{Context, Result, with_rows};

/// So many columns still get a Hessian.
const MOST_ROWS: usize = 1000;

/// Of the basis, which is dense.
const MOST_VALUES: usize = 1 << 24;

/// The iterations that finding the basis may cost.
const MOST_PASSES: usize = 4000;

/// A row with no larger share of its length outside the basis adds nothing to it.
const NEGLIGIBLE: f64 = 1e-14;

pub struct RowSpace {
    /// A row, if an intercept can make up for subtracting it from all; otherwise 0.
    origin: Vec<f64>,
    basis: Vec<Vec<f64>>,
    /// Row after row.
    coordinates: Vec<f64>,
}

impl RowSpace {
    pub fn suits(problem: Problem) -> bool {
        let (n_rows, n_cols) = (problem.x.n_rows(), problem.x.n_cols());
        let per_pass = with_rows!(problem.x, x => x.values().len()) + 20 * n_cols;
        problem.loss != LossKind::Logistic
            && n_rows < n_cols.min(MOST_ROWS)
            && n_rows * n_cols <= MOST_VALUES
            && n_rows * n_rows * n_cols <= MOST_PASSES * per_pass
    }

    /// By Gram and Schmidt's method, run twice on each row to undo its rounding errors. None
    /// if the rows are all alike, or their squares are out of range.
    pub fn of(context: &Context, problem: Problem) -> Result<Option<Self>> {
        let (Problem { x, labels, .. }, data) = (problem, problem.data());
        let mut origin = filled(0.0, x.n_cols())?;
        let counted = || (0..labels.len()).filter(|&row| data.weight(row) > 0.0);
        if let Some(first) = counted().next().filter(|_| problem.fit_intercept) {
            data.for_each_entry(first, |column, value| origin[column] = value);
        }
        let mut basis: Vec<Vec<f64>> = Vec::new();
        let mut rows = vec![vec![0.0; labels.len()]; labels.len()];
        for row in counted() {
            context.check()?;
            let mut rest = filled(0.0, x.n_cols())?;
            data.for_each_entry(row, |column, value| rest[column] = value);
            add_scaled(&mut rest, -1.0, &origin);
            let length = dot(&rest, &rest).sqrt();
            if length > 1e150 {
                return Ok(None);
            }
            for _ in 0..2 {
                for (coordinate, axis) in rows[row].iter_mut().zip(&basis) {
                    let along = dot(&rest, axis);
                    add_scaled(&mut rest, -along, axis);
                    *coordinate += along;
                }
            }
            let outside = dot(&rest, &rest).sqrt();
            if outside > NEGLIGIBLE * length {
                rows[row][basis.len()] = outside;
                rest.iter_mut().for_each(|entry| *entry /= outside);
                basis.push(rest);
            }
        }
        let coordinates = rows.iter().flat_map(|row| &row[..basis.len()]).copied().collect();
        Ok((!basis.is_empty()).then_some(Self { origin, basis, coordinates }))
    }

    /// The rows in the basis.
    pub fn matrix(&self) -> Matrix<'_> {
        Matrix::DenseF64(Dense::from_slice(&self.coordinates, self.basis.len()))
    }

    /// Turns a fit of the [`matrix`](Self::matrix) into one of the original columns.
    pub fn restore(&self, mut fit: Fit) -> Result<Fit> {
        let n_cols = self.origin.len();
        let mut coefficients = filled(0.0, fit.intercepts.len() * n_cols)?;
        let outputs = coefficients.chunks_mut(n_cols).zip(&mut fit.intercepts);
        for ((row, intercept), amounts) in outputs.zip(fit.coefficients.chunks(self.basis.len())) {
            amounts
                .iter()
                .zip(&self.basis)
                .for_each(|(&amount, axis)| add_scaled(row, amount, axis));
            *intercept -= dot(row, &self.origin);
        }
        Ok(Fit { coefficients, ..fit })
    }
}
