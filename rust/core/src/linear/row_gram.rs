//! Wide, dense data in coordinates that keep the rows' products with each other.
//!
//! Under a ridge penalty the coefficients are a combination `Xᵀ a` of the centred rows. With
//! `X Xᵀ = L Lᵀ`, the rows of `L` and the coefficients `Lᵀ a` have the same scores and penalty, and
//! there are no more columns than rows. This is far quicker than a [basis](super::row_space), but
//! keeps only half the digits, so the result is checked.

use super::outer::sum_of_outer_products;
use super::vector::dot;
use super::{Fit, LossKind, Problem};
use crate::data::{Dense, Matrix, Row, Rows};
use crate::memory::filled;
use crate::simd::Real;
use crate::{Context, Result, dispatch, linalg, with_rows};

/// So many columns still get a Hessian.
const MOST_ROWS: usize = 1000;

/// More rows than this per class cost more than the passes that they would spare.
const ROWS_PER_CLASS: usize = 150;

/// By this share the diagonal is raised, to outweigh the products' rounding errors.
const JITTER: f64 = 1e-12;

pub struct RowGram<'a> {
    x: Matrix<'a>,
    /// The mean row, if an intercept can make up for subtracting it; otherwise 0.
    origin: Vec<f64>,
    /// The diagonal of `X Xᵀ`.
    squares: Vec<f64>,
    /// `L`.
    factor: Vec<f64>,
}

impl<'a> RowGram<'a> {
    pub fn suits(problem: Problem, tol: f64) -> bool {
        let (n_rows, n_cols) = (problem.x.n_rows(), problem.x.n_cols());
        let is_multinomial = problem.loss == LossKind::Logistic && problem.n_classes > 2;
        !problem.x.is_sparse()
            && tol * tol >= 100.0 * JITTER
            && n_cols >= (3 * n_rows).max(200)
            && n_rows <= MOST_ROWS
            && (!is_multinomial || n_rows <= ROWS_PER_CLASS * problem.n_classes)
    }

    /// Roughly how many passes over the data cost as much as a fit here, for each class.
    pub fn passes(problem: Problem, n_fits: usize) -> f64 {
        let (n_rows, n_cols) = (problem.x.n_rows() as f64, problem.x.n_cols() as f64);
        (5.0 + n_rows / 22.0) / n_fits as f64 + (24.0 + 0.27 * n_rows) * n_rows / n_cols + 4.0
    }

    /// None if the products are out of range.
    pub fn of(context: &Context, problem: Problem<'a>) -> Result<Option<Self>> {
        let (x, n) = (problem.x, problem.x.n_rows());
        let origin = problem.mean_row(context)?.to_vec();
        let mut factor = sum_of_outer_products(context, n, x.n_cols(), |columns, side, batch| {
            with_rows!(x, x => for i in 0..n {
                let Row::Dense(values) = x.row(i) else { unreachable!("the rows are dense") };
                let entries = values[columns.clone()].iter().zip(&origin[columns.clone()]);
                for (term, (value, origin)) in entries.enumerate() {
                    batch[term * side + i] = value.as_f64() - origin;
                }
            })
        })?;
        let squares: Vec<f64> = factor.iter().step_by(n + 1).copied().collect();
        factor.iter_mut().step_by(n + 1).for_each(|square| *square *= 1.0 + JITTER);
        let is_sound = squares.iter().all(|square| (1e-200..1e200).contains(square))
            && linalg::cholesky(&mut factor, n);
        Ok(is_sound.then_some(Self { x, origin, squares, factor }))
    }

    pub fn matrix(&self) -> Matrix<'_> {
        Matrix::DenseF64(Dense::from_slice(&self.factor, self.squares.len()))
    }

    /// Turns a fit of the [`matrix`](Self::matrix) into one of the original columns. None if the
    /// jitter has moved a score by more than `tol²`.
    pub fn restore(&self, context: &Context, mut fit: Fit, tol: f64) -> Result<Option<Fit>> {
        let (n_rows, n_cols) = (self.squares.len(), self.origin.len());
        let mut amounts = fit.coefficients.clone();
        linalg::solve_lower_transposed(&self.factor, n_rows, &mut amounts);
        let mut moves = amounts.iter().zip(self.squares.iter().cycle());
        if !moves.all(|(amount, square)| JITTER * amount.abs() * square <= tol * tol) {
            return Ok(None);
        }
        let mut coefficients = filled(0.0, fit.intercepts.len() * n_cols)?;
        let outputs = coefficients.chunks_mut(n_cols).zip(amounts.chunks(n_rows));
        let nanos = amounts.len() * n_cols / 2;
        context.for_each(outputs.zip(&mut fit.intercepts), nanos, |((row, amounts), intercept)| {
            with_rows!(self.x, x => dispatch!(_ => for (i, amount) in amounts.iter().enumerate() {
                let Row::Dense(values) = x.row(i) else { unreachable!("the rows are dense") };
                for ((sum, value), origin) in row.iter_mut().zip(values).zip(&self.origin) {
                    *sum += amount * (value.as_f64() - origin);
                }
            }));
            *intercept -= dot(row, &self.origin);
            Ok(())
        })?;
        Ok(Some(Fit { coefficients, ..fit }))
    }
}
