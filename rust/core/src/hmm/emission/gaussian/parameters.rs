//! The parameters of a mixture of Gaussians in each state.

use ndarray::{Array2, ArrayView4, ArrayViewMut4, Axis, CowArray, Ix2, Ix3, Ix4, s};

use super::full::cholesky_factor;
use crate::Result;
use crate::memory::copied_array;

pub struct Gaussian<'a> {
    /// States × components.
    pub weights: CowArray<'a, f64, Ix2>,
    /// States × components × columns.
    pub means: CowArray<'a, f64, Ix3>,
    pub covariances: Covariances<'a>,
}

pub enum Covariances<'a> {
    /// States × components × columns.
    Diagonal(CowArray<'a, f64, Ix3>),
    /// States × components × columns × columns.
    Full(CowArray<'a, f64, Ix4>),
}

impl Covariances<'_> {
    pub fn is_full(&self) -> bool {
        matches!(self, Self::Full(_))
    }

    /// A matrix for each state and component. A diagonal is a matrix of one row.
    pub fn matrices(&self) -> ArrayView4<'_, f64> {
        match self {
            Self::Diagonal(variances) => variances.view().insert_axis(Axis(2)),
            Self::Full(matrices) => matrices.view(),
        }
    }

    pub fn matrices_mut(&mut self) -> ArrayViewMut4<'_, f64> {
        match self {
            Self::Diagonal(variances) => variances.view_mut().insert_axis(Axis(2)),
            Self::Full(matrices) => matrices.view_mut(),
        }
    }

    pub fn root(&self, state: usize, component: usize) -> Result<Root> {
        let own = self.matrices().slice_move(s![state, component, .., ..]);
        Ok(Root(match self {
            Self::Diagonal(_) => copied_array(own)?.mapv_into(f64::sqrt),
            Self::Full(_) => cholesky_factor(own, state)?.into_lower(),
        }))
    }
}

/// `L` of `Σ = L Lᵀ`, or its diagonal as one row.
pub struct Root(Array2<f64>);

impl Root {
    /// `z ← L z`.
    pub fn multiply(&self, z: &mut [f64]) {
        let (n, root) = (z.len(), self.0.as_slice().expect("a root is in C order"));
        for d in (0..n).rev() {
            z[d] = match self.0.nrows() {
                1 => z[d] * root[d],
                _ => z[..=d].iter().zip(&root[d * n..]).map(|(z, l)| z * l).sum(),
            };
        }
    }
}
