//! The data in an orthonormal basis of its rows, the longest first.
//!
//! Under a ridge penalty the coefficients are a combination of the rows, and a rotation changes
//! neither the scores nor the penalty. So the same problem has no more columns than rows, and a
//! Hessian fits; and an outlier that several columns share lies along one axis, which is scaled by
//! itself. That rescues the fits that have failed for either reason.

use super::columns::pivots;
use super::vector::{add_scaled, dot};
use super::{Fit, Problem};
use crate::data::{Dense, Matrix};
use crate::memory::filled;
use crate::{Context, Result};

/// So many columns still get a Hessian.
const MOST_AXES: usize = 1000;

/// Of the basis, which is dense.
const MOST_VALUES: usize = 1 << 24;

/// The iterations that finding the basis may cost.
const MOST_PASSES: usize = 4000;

/// A row with no larger share of its length outside the basis adds nothing to it.
const NEGLIGIBLE: f64 = 1e-14;

pub struct RowSpace {
    /// A typical row, if an intercept can make up for subtracting it from all; otherwise 0.
    origin: Vec<f64>,
    basis: Vec<Vec<f64>>,
    /// Row after row.
    coordinates: Vec<f64>,
}

impl RowSpace {
    pub fn suits(problem: Problem) -> bool {
        let (n_rows, n_cols) = (problem.x.n_rows(), problem.x.n_cols());
        n_rows.min(n_cols) < MOST_AXES
            && n_rows * n_cols <= MOST_VALUES
            && Self::passes(problem) <= MOST_PASSES
    }

    /// Roughly the iterations that finding the basis costs.
    pub fn passes(problem: Problem) -> usize {
        let (n_rows, n_cols) = (problem.x.n_rows(), problem.x.n_cols());
        n_rows * n_rows.min(n_cols) * n_cols / (problem.data().n_stored() + 20 * n_cols)
    }

    /// By Gram and Schmidt's method, run twice on each row to undo its rounding errors. None
    /// if the rows are all alike, or their squares are out of range.
    pub fn of(context: &Context, problem: Problem) -> Result<Option<Self>> {
        let (Problem { x, labels, .. }, data) = (problem, problem.data());
        let origin = pivots(data, problem.fit_intercept)?;
        let centred = |row: usize| -> Result<Vec<f64>> {
            context.check()?;
            let mut values = filled(0.0, x.n_cols())?;
            data.for_each_entry(row, |column, value| values[column] = value);
            add_scaled(&mut values, -1.0, &origin);
            Ok(values)
        };
        let counted = (0..labels.len()).filter(|&row| data.weight(row) > 0.0);
        let with_length = |row| centred(row).map(|values| (dot(&values, &values).sqrt(), row));
        let mut order = counted.map(with_length).collect::<Result<Vec<_>>>()?;
        order.sort_by(|a, b| b.0.total_cmp(&a.0));
        if order[0].0 > 1e150 {
            return Ok(None);
        }
        let (mut basis, most_axes): (Vec<Vec<f64>>, _) = (Vec::new(), labels.len().min(x.n_cols()));
        let mut rows = vec![vec![0.0; most_axes]; labels.len()];
        for (length, row) in order {
            let mut rest = centred(row)?;
            for _ in 0..2 {
                for (coordinate, axis) in rows[row].iter_mut().zip(&basis) {
                    let along = dot(&rest, axis);
                    add_scaled(&mut rest, -along, axis);
                    *coordinate += along;
                }
            }
            let outside = dot(&rest, &rest).sqrt();
            if outside > NEGLIGIBLE * length && basis.len() < most_axes {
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
