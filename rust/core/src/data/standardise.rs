//! Columns in standard units, `z = (x − centre) × factor`, and linear functions of them.
//!
//! `w · z + b` is the same function of a row as `(w × factor) · x + b − (w × factor) · centre`.

use ndarray::{Array1, ArrayViewMut1};

/// Which centres and factors suit a method is that method's choice: see `ColumnStatistics`.
#[derive(Clone, Debug)]
pub struct Standardiser {
    pub centres: Array1<f64>,
    pub factors: Array1<f64>,
}

impl Standardiser {
    #[inline(always)]
    pub fn apply(&self, column: usize, value: f64) -> f64 {
        (value - self.centres[column]) * self.factors[column]
    }

    /// From a linear function of the standard columns to the same function of the original ones.
    pub fn to_original(&self, mut coefficients: ArrayViewMut1<f64>, intercept: &mut f64) {
        coefficients *= &self.factors;
        *intercept -= coefficients.dot(&self.centres);
    }

    /// The inverse of [`to_original`](Self::to_original).
    pub fn to_standard(&self, mut coefficients: ArrayViewMut1<f64>, intercept: &mut f64) {
        *intercept += coefficients.dot(&self.centres);
        coefficients /= &self.factors;
    }
}
