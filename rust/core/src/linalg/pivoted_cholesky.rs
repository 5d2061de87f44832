//! The Cholesky factor of a matrix that may be singular.
//!
//! It is not faer's, because random draws depend on it, and must have the same bits on every
//! processor.

use ndarray::{Array2, ArrayView2};

use super::vector::dot;
use crate::memory::{collect, zeros};
use crate::{Context, Result, ensure};

/// `A = L Lᵀ`, where row `order[i]` of `L` is zero past column `i`.
pub struct PivotedCholesky {
    pub factor: Array2<f64>,
    pub order: Vec<usize>,
    pub rank: usize,
}

impl PivotedCholesky {
    /// Always takes next the row with the largest remaining diagonal, until none is above
    /// `tolerance`.
    pub fn new(context: &Context, matrix: ArrayView2<f64>, tolerance: f64) -> Result<Self> {
        let n = matrix.nrows();
        ensure!(matrix.is_square(), "the matrix must be square, got shape {:?}", matrix.dim());
        let (mut factor, mut order) = (zeros(n * n)?, collect(0..n)?);
        let mut remaining = collect(matrix.diag().iter().copied())?;
        let mut rank = 0;
        while rank < n {
            context.check()?;
            let larger = |best, i| if remaining[i] > remaining[best] { i } else { best };
            let best = (rank..n).fold(rank, larger);
            if remaining[best] <= tolerance || remaining[best].is_nan() {
                break;
            }
            order.swap(rank, best);
            remaining.swap(rank, best);
            let (pivot, root) = (order[rank], remaining[rank].sqrt());
            factor[pivot * n + rank] = root;
            for (&row, diagonal) in order.iter().zip(&mut remaining).skip(rank + 1) {
                let explained = dot(&factor[row * n..][..rank], &factor[pivot * n..][..rank]);
                let entry = (matrix[[pivot, row]] - explained) / root;
                factor[row * n + rank] = entry;
                *diagonal -= entry * entry;
            }
            rank += 1;
        }
        let factor = Array2::from_shape_vec((n, n), factor).expect("it has n² entries");
        Ok(Self { factor, order, rank })
    }
}
