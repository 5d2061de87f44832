//! The covariance of rows of draws, and its Cholesky factor.

use ndarray::{Array2, ArrayView2, ArrayViewMut2};

use crate::data::{ColumnStatistics, Dense, Matrix};
use crate::linalg::{Cholesky, add_product};
use crate::memory::zeros_array;
use crate::{Context, Result};

/// Subtracts from finite `rows` their weighted means. A constant column becomes exactly 0.
pub fn centre(
    context: &Context,
    mut rows: ArrayViewMut2<f64>,
    weights: Option<&[f64]>,
) -> Result<ColumnStatistics> {
    let matrix = Matrix::DenseF64(Dense::new(rows.view())?);
    let statistics = ColumnStatistics::new(context, matrix, weights)?;
    rows -= &statistics.means;
    Ok(statistics)
}

/// `RᵀR / divisor` for the matrix `R` of `rows`.
pub fn second_moments(rows: ArrayView2<f64>, divisor: f64) -> Result<Array2<f64>> {
    let mut moments = zeros_array((rows.ncols(), rows.ncols()))?;
    add_product(moments.view_mut(), divisor.recip(), rows.t(), rows)?;
    Ok(moments)
}

/// The factor of a covariance that rounding may have made singular, if it has one.
pub fn factor_of(covariance: ArrayView2<f64>) -> Result<Option<Cholesky>> {
    Cholesky::with_raised_diagonal(covariance, [1e-14])
}

pub fn identity(d: usize) -> Result<Array2<f64>> {
    let mut identity = zeros_array((d, d))?;
    identity.diag_mut().fill(1.0);
    Ok(identity)
}
