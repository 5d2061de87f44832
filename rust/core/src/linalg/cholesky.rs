//! `A = L Lᵀ`, for a symmetric positive definite `A`.

use ndarray::{Array2, ArrayView2, ArrayViewMut, ArrayViewMut2, Dimension};
use statrs_py_linalg::{back_substitute, factor_cholesky, forward_substitute};

use super::workspace::reserve_workspace;
use crate::Result;
use crate::memory::{copied_array, zeros_array};

/// Only the lower triangle of `A` is read. The solves work in place on one vector, or on each row
/// of a matrix.
#[derive(Clone, Debug)]
pub struct Cholesky {
    lower: Array2<f64>,
}

impl Cholesky {
    /// None if the matrix is not finite and positive definite.
    pub fn new(mut matrix: Array2<f64>) -> Result<Option<Self>> {
        reserve_workspace(matrix.nrows())?;
        let is_positive = factor_cholesky(matrix.view_mut())?;
        // Whatever is not finite in a row reaches its diagonal.
        let is_sound = is_positive && matrix.diag().iter().all(|entry| entry.is_finite());
        Ok(is_sound.then_some(Self { lower: matrix }))
    }

    /// Of a matrix that may be singular: its diagonal is multiplied by `1 + raise`, for the first
    /// of `raises` that makes it positive definite.
    pub fn with_raised_diagonal(
        matrix: ArrayView2<f64>,
        raises: impl IntoIterator<Item = f64>,
    ) -> Result<Option<Self>> {
        for raise in raises {
            let mut raised = copied_array(matrix)?;
            raised.diag_mut().mapv_inplace(|entry| entry * (1.0 + raise));
            if let Some(factor) = Self::new(raised)? {
                return Ok(Some(factor));
            }
        }
        Ok(None)
    }

    /// From `L` itself, which is zero above its diagonal.
    pub fn from_lower(lower: Array2<f64>) -> Self {
        Self { lower }
    }

    pub fn lower(&self) -> ArrayView2<'_, f64> {
        self.lower.view()
    }

    pub fn into_lower(self) -> Array2<f64> {
        self.lower
    }

    /// `ln det A`.
    pub fn log_determinant(&self) -> f64 {
        2.0 * self.lower.diag().iter().map(|entry| entry.ln()).sum::<f64>()
    }

    /// `b ← A⁻¹ b`.
    pub fn solve<D: Dimension>(&self, mut b: ArrayViewMut<f64, D>) {
        self.solve_lower(b.view_mut());
        self.solve_upper(b);
    }

    /// `b ← L⁻¹ b`.
    pub fn solve_lower<D: Dimension>(&self, b: ArrayViewMut<f64, D>) {
        forward_substitute(self.lower.view(), self.as_columns(b));
    }

    /// `b ← L⁻ᵀ b`.
    pub fn solve_upper<D: Dimension>(&self, b: ArrayViewMut<f64, D>) {
        back_substitute(self.lower.t(), self.as_columns(b));
    }

    /// `A⁻¹`.
    pub fn inverse(&self) -> Result<Array2<f64>> {
        let mut inverse = zeros_array(self.lower.raw_dim())?;
        inverse.diag_mut().fill(1.0);
        self.solve(inverse.view_mut());
        Ok(inverse)
    }

    fn as_columns<'a, D: Dimension>(&self, b: ArrayViewMut<'a, f64, D>) -> ArrayViewMut2<'a, f64> {
        if b.ndim() == 2 && b.shape()[1] == self.lower.nrows() {
            return b.into_dimensionality().expect("it is a matrix").reversed_axes();
        }
        let n = self.lower.nrows();
        let shape = (b.len().checked_div(n).unwrap_or(0), n);
        b.into_shape_with_order(shape).expect("whole rows in C order").reversed_axes()
    }
}
