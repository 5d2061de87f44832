//! The metric (inverse mass matrix) `Σ`, and its estimate from draws and their gradients.
//!
//! For a normal target, the draws' covariance `C` and the gradients' `G` satisfy `Σ G Σ = C` on any
//! set of points whatever. So the solution, the geometric mean of `C` and `G⁻¹`, is exact after a few
//! more draws than dimensions, long before the chains have mixed. For other targets it minimises the
//! Fisher divergence to a normal.

use ndarray::{Array1, Array2, ArrayView2, Axis};

use crate::linalg::{Cholesky, Eigen, matrix_product};
use crate::mcmc::triangle::Triangle;
use crate::mcmc::window::Window;
use crate::memory::{collect, copied_array, zeros_array};
use crate::transport::covariance::{centre, factor_of, second_moments};
use crate::{Context, Result, ensure};

/// With more parameters the metric is diagonal.
pub const MOST_DENSE: usize = 500;

/// The draws that a dense metric needs, beyond one per chain.
pub fn draws_for_dense(d: usize) -> usize {
    d + d / 2 + 10
}

pub struct Metric {
    /// `L` with `Σ = L Lᵀ`, or as one column its diagonal alone.
    factor: Array2<f64>,
    /// `L` and `Lᵀ`, unless they are diagonal.
    dense: Option<[Triangle; 2]>,
}

impl Metric {
    pub fn new(factor: Array2<f64>) -> Result<Self> {
        ensure!([1, factor.nrows()].contains(&factor.ncols()), "the saved metric is damaged");
        let dense = match factor.ncols() {
            1 => None,
            _ => Some([Triangle::lower(factor.view())?, Triangle::upper(factor.t())?]),
        };
        Ok(Self { factor, dense })
    }

    pub fn diagonal(scales: Array1<f64>) -> Self {
        Self { factor: scales.insert_axis(Axis(1)), dense: None }
    }

    pub fn factor(&self) -> ArrayView2<'_, f64> {
        self.factor.view()
    }

    /// `L p`
    #[inline]
    pub fn velocity(&self, momentum: &[f64], velocity: &mut [f64]) {
        self.multiply(0, momentum, velocity);
    }

    /// `Lᵀ g`
    #[inline]
    pub fn force(&self, gradient: &[f64], force: &mut [f64]) {
        self.multiply(1, gradient, force);
    }

    #[inline]
    fn multiply(&self, triangle: usize, vector: &[f64], product: &mut [f64]) {
        match &self.dense {
            Some(triangles) => triangles[triangle].multiply(vector, product),
            None => {
                let terms = self.factor.as_slice().expect("C order").iter().zip(vector);
                product.iter_mut().zip(terms).for_each(|(out, (scale, x))| *out = scale * x);
            }
        }
    }

    /// Each parameter's standard deviation under `Σ`.
    pub fn scales(&self) -> Result<Array1<f64>> {
        let rows = self.factor.rows().into_iter();
        Ok(collect(rows.map(|row| row.fold(0.0, |length: f64, entry| length.hypot(*entry))))?
            .into())
    }

    /// The metric for a window: dense if it has the draws for that, and shows real correlation.
    pub fn refit(&self, context: &Context, window: &Window) -> Result<Self> {
        let (d, count) = (window.dimension, window.visits().len());
        let mut draws = WithinChains::new(context, window.frees(), window.per_chain)?;
        let mut gradients = WithinChains::new(context, window.extras(), window.per_chain)?;
        let mut scales = self.scales()?;
        for (i, scale) in scales.iter_mut().enumerate() {
            let (spread, steepness) = (draws.sds[i], gradients.sds[i]);
            // Where the log-density is a straight line, the gradients say nothing of the scale.
            let is_curved = steepness > 1e-13 * gradients.largest_means[i];
            let estimate = if is_curved { (spread / steepness).sqrt() } else { spread };
            if estimate.is_normal() {
                *scale = estimate;
            }
        }
        let freedom = (count - count / window.per_chain) as f64;
        if !(2..=MOST_DENSE).contains(&d) || freedom < draws_for_dense(d) as f64 {
            return Ok(Self::diagonal(scales));
        }
        draws.deviations /= &scales;
        gradients.deviations *= &scales;
        let of_draws = second_moments(draws.deviations.view(), freedom)?;
        let of_gradients = second_moments(gradients.deviations.view(), freedom)?;
        context.check()?;
        let Some(factor) = solve_for_factor(of_draws, of_gradients)? else {
            return Ok(Self::diagonal(scales));
        };
        // Minus the log-determinant of the correlation matrix, beside what noise alone gives.
        let log_variances: f64 = factor.lower().outer_iter().map(|row| row.dot(&row).ln()).sum();
        if log_variances - factor.log_determinant() < 0.2 + (d * d) as f64 / (4.0 * freedom) {
            return Ok(Self::diagonal(scales));
        }
        Self::new(factor.into_lower() * scales.insert_axis(Axis(1)))
    }
}

/// Rows less their own chain's mean. Chains in different modes then show the shape of a mode, not
/// the distance between them.
struct WithinChains {
    deviations: Array2<f64>,
    sds: Array1<f64>,
    largest_means: Array1<f64>,
}

impl WithinChains {
    fn new(context: &Context, rows: ArrayView2<f64>, per_chain: usize) -> Result<Self> {
        let mut deviations = copied_array(rows)?;
        let mut largest_means: Array1<f64> = zeros_array(rows.ncols())?;
        for chain in deviations.axis_chunks_iter_mut(Axis(0), per_chain) {
            let means = centre(context, chain, None)?.means;
            largest_means.zip_mut_with(&means, |largest, mean| *largest = largest.max(mean.abs()));
        }
        let sds = centre(context, deviations.view_mut(), None)?.sds;
        Ok(Self { deviations, sds, largest_means })
    }
}

/// The Cholesky factor of the `Σ` with `Σ G Σ = C`, unless a matrix is singular. With `C = L Lᵀ` and
/// `Lᵀ G L = V Λ Vᵀ`, it is `Σ = L V Λ^(−1/2) Vᵀ Lᵀ`.
fn solve_for_factor(c: Array2<f64>, mut g: Array2<f64>) -> Result<Option<Cholesky>> {
    const RAISE: f64 = 1e-12;
    let Some(factor) = Cholesky::with_raised_diagonal(c.view(), [RAISE])? else { return Ok(None) };
    g.diag_mut().mapv_inplace(|variance| variance * (1.0 + RAISE));
    let lower = factor.lower();
    let whitened = matrix_product(lower.t(), matrix_product(g.view(), lower)?.view())?;
    let Some(Eigen { values, vectors }) = Eigen::new(whitened.view())? else { return Ok(None) };
    let root = matrix_product(lower, vectors.view())? * values.mapv_into(|value| value.powf(-0.25));
    factor_of(second_moments(root.t(), 1.0)?.view())
}
