//! Products and eigenvalues of dense matrices.

use ndarray::{Array1, Array2, ArrayView2, ArrayViewMut2};
use statrs_py_linalg::diagonalise;

use super::workspace::reserve_workspace;
use crate::Result;
use crate::memory::zeros_array;

/// `out += scale × a b`.
pub fn add_product(
    out: ArrayViewMut2<f64>,
    scale: f64,
    a: ArrayView2<f64>,
    b: ArrayView2<f64>,
) -> Result<()> {
    reserve_workspace(a.nrows().max(a.ncols()).max(b.ncols()))?;
    statrs_py_linalg::add_product(out, scale, a, b);
    Ok(())
}

pub fn matrix_product(a: ArrayView2<f64>, b: ArrayView2<f64>) -> Result<Array2<f64>> {
    let mut product = zeros_array((a.nrows(), b.ncols()))?;
    add_product(product.view_mut(), 1.0, a, b)?;
    Ok(product)
}

/// `A = V diag(λ) Vᵀ`, for a symmetric `A`.
pub struct Eigen {
    /// In increasing order.
    pub values: Array1<f64>,
    /// Orthonormal columns.
    pub vectors: Array2<f64>,
}

impl Eigen {
    /// Reads the lower triangle. None if an entry is not finite.
    pub fn new(matrix: ArrayView2<f64>) -> Result<Option<Self>> {
        let n = matrix.nrows();
        reserve_workspace(n)?;
        // Each vector is contiguous.
        let (mut values, mut vectors) = (zeros_array(n)?, zeros_array((n, n))?.reversed_axes());
        let is_finite = matrix.iter().all(|entry| entry.is_finite());
        let is_found = is_finite && diagonalise(matrix, values.view_mut(), vectors.view_mut())?;
        Ok(is_found.then_some(Self { values, vectors }))
    }
}
