//! The covariances of Gaussians: their two shapes, their roots and their floor.

use ndarray::{
    Array2, ArrayView1, ArrayView2, ArrayView4, ArrayViewMut2, ArrayViewMut4, Axis, CowArray, Ix3,
    Ix4, s,
};

use super::densities::full::cholesky_factor;
use crate::linalg::{Cholesky, Eigen, add_product};
use crate::memory::copied_array;
use crate::{Context, Result};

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

/// The number of columns whose variance is under `multiple` times their `resolution`.
pub fn unresolved_columns(
    covariance: ArrayView2<f64>,
    resolution: ArrayView1<f64>,
    multiple: f64,
) -> usize {
    let variances = if covariance.nrows() == 1 { covariance.row(0) } else { covariance.diag() };
    variances.iter().zip(resolution).filter(|(own, least)| **own < multiple * **least).count()
}

/// Makes `covariance − diag(floors)` positive semi-definite. Returns the number of directions in
/// which the variance was under `share` of the floor.
pub fn raise_to_floor(
    context: &Context,
    mut covariance: ArrayViewMut2<f64>,
    floors: ArrayView1<f64>,
    share: f64,
) -> Result<usize> {
    if covariance.nrows() == 1 {
        let directions =
            covariance.iter().zip(floors).filter(|(own, floor)| **own < share * **floor).count();
        covariance.iter_mut().zip(floors).for_each(|(own, floor)| *own = own.max(*floor));
        return Ok(directions);
    }
    context.check()?;
    let scales = copied_array(floors)?.mapv_into(f64::sqrt);
    let mut excess = copied_array(covariance.view())?;
    excess.indexed_iter_mut().for_each(|((i, j), entry)| *entry /= scales[i] * scales[j]);
    excess.diag_mut().mapv_inplace(|entry| entry - 1.0);
    if Cholesky::new(copied_array(excess.view())?)?.is_some() {
        return Ok(0);
    }
    // A matrix that is not finite is left for the next factorisation to refuse.
    let Some(Eigen { values, mut vectors }) = Eigen::new(excess.view())? else { return Ok(0) };
    let mut lifts =
        vectors.slice_mut(s![.., ..values.iter().filter(|&&value| value < 0.0).count()]);
    lifts.indexed_iter_mut().for_each(|((i, k), entry)| *entry *= scales[i] * (-values[k]).sqrt());
    add_product(covariance, 1.0, lifts.view(), lifts.t())?;
    Ok(values.iter().filter(|&value| value + 1.0 < share).count())
}
