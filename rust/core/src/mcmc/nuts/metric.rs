//! The metric (inverse mass matrix) `Σ`, and its estimate from draws and their gradients.
//!
//! For a normal target, the draws' covariance `C` and the gradients' `G` satisfy `Σ G Σ = C` on any
//! set of points whatever. So the solution, the geometric mean of `C` and `G⁻¹`, is exact after a few
//! more draws than dimensions, long before the chains have mixed. For other targets it minimises the
//! Fisher divergence to a normal.

use crate::linalg::{add_transposed_product, cholesky, solve_lower};
use crate::mcmc::space::all_finite;
use crate::mcmc::triangle::Triangle;
use crate::mcmc::window::{Window, second_moments};
use crate::{Context, Result, ensure};

/// With more parameters the metric is diagonal.
pub const MOST_DENSE: usize = 500;

/// The draws that a dense metric needs, beyond one per chain.
pub fn draws_for_dense(d: usize) -> usize {
    d + d / 2 + 10
}

pub struct Metric {
    /// `L` with `Σ = L Lᵀ`: its diagonal alone, or all of it, row-major.
    factor: Vec<f64>,
    /// `L` and `Lᵀ`, unless they are diagonal.
    dense: Option<[Triangle; 2]>,
}

impl Metric {
    pub fn new(factor: Vec<f64>, d: usize) -> Result<Self> {
        ensure!([d, d * d].contains(&factor.len()), "the saved metric is damaged");
        let triangles = || [Triangle::lower(&factor, d), Triangle::transposed(&factor, d)];
        Ok(Self { dense: (factor.len() > d).then(triangles), factor })
    }

    pub fn factor(&self) -> &[f64] {
        &self.factor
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
                let terms = self.factor.iter().zip(vector);
                product.iter_mut().zip(terms).for_each(|(out, (scale, x))| *out = scale * x);
            }
        }
    }

    /// Each parameter's standard deviation under `Σ`.
    pub fn scales(&self, d: usize) -> Vec<f64> {
        let rows = self.factor.chunks(self.factor.len() / d);
        rows.map(|row| row.iter().fold(0.0, |length: f64, entry| length.hypot(*entry))).collect()
    }

    /// The metric for a window: dense if it has the draws for that, and shows real correlation.
    pub fn refit(&self, context: &Context, window: &Window) -> Result<Self> {
        let d = window.dimension;
        let (mut draws, _) = window.centred(|visit| visit.free)?;
        let (mut gradients, mean_gradients) = window.centred(|visit| visit.extra)?;
        let count = window.visits().len();
        let mut scales = self.scales(d);
        let spreads = root_mean_squares(&draws, d).zip(root_mean_squares(&gradients, d));
        for ((scale, (spread, steepness)), slope) in
            scales.iter_mut().zip(spreads).zip(root_mean_squares(&mean_gradients, d))
        {
            // Where the log-density is a straight line, the gradients say nothing of the scale.
            let estimate =
                if steepness > 1e-13 * slope { (spread / steepness).sqrt() } else { spread };
            if estimate.is_normal() {
                *scale = estimate;
            }
        }
        let freedom = (count - count / window.per_chain) as f64;
        if !(2..=MOST_DENSE).contains(&d) || freedom < draws_for_dense(d) as f64 {
            return Self::new(scales, d);
        }
        for (draw, gradient) in draws.chunks_mut(d).zip(gradients.chunks_mut(d)) {
            for i in 0..d {
                (draw[i], gradient[i]) = (draw[i] / scales[i], gradient[i] * scales[i]);
            }
        }
        let [of_draws, of_gradients] = [draws, gradients].map(|rows| {
            let mut moments = second_moments(&rows, d, freedom);
            moments.iter_mut().step_by(d + 1).for_each(|variance| *variance *= 1.0 + 1e-12);
            moments
        });
        let Some(mut factor) = solve_for_factor(context, of_draws, of_gradients, d)? else {
            return Self::new(scales, d);
        };
        // Minus the log-determinant of the correlation matrix, beside what noise alone gives.
        let in_row = |(i, row): (usize, &[f64])| {
            (row.iter().map(|l| l * l).sum::<f64>() / row[i].powi(2)).ln()
        };
        let correlation: f64 = factor.chunks(d).enumerate().map(in_row).sum();
        if correlation < 0.2 + (d * d) as f64 / (4.0 * freedom) {
            return Self::new(scales, d);
        }
        for (row, scale) in factor.chunks_mut(d).zip(&scales) {
            row.iter_mut().for_each(|entry| *entry *= scale);
        }
        Self::new(factor, d)
    }
}

fn root_mean_squares(rows: &[f64], d: usize) -> impl Iterator<Item = f64> {
    let mut sums = vec![0.0; d];
    for row in rows.chunks(d) {
        sums.iter_mut().zip(row).for_each(|(sum, value)| *sum += value * value);
    }
    let count = (rows.len() / d) as f64;
    sums.into_iter().map(move |sum| (sum / count).sqrt())
}

/// The Cholesky factor of the `Σ` with `Σ G Σ = C`, unless a matrix is singular. The arithmetic and
/// harmonic means of `C` and `G⁻¹`, taken over and over, close in on it from both sides.
fn solve_for_factor(
    context: &Context,
    c: Vec<f64>,
    g: Vec<f64>,
    d: usize,
) -> Result<Option<Vec<f64>>> {
    let mut identity = vec![0.0; d * d];
    identity.iter_mut().step_by(d + 1).for_each(|entry| *entry = 1.0);
    let Some(mut lower) = sandwich(&identity, g, &identity, d) else { return Ok(None) };
    let mut upper = c;
    for _ in 0..60 {
        context.check()?;
        let mean: Vec<f64> = upper.iter().zip(&lower).map(|(a, b)| (a + b) / 2.0).collect();
        let Some(harmonic) = sandwich(&upper, mean.clone(), &lower, d) else { return Ok(None) };
        (upper, lower) = (mean, harmonic);
        let [mut above, mut below] = [upper.clone(), lower.clone()];
        if !(all_finite(&above) && cholesky(&mut above, d) && cholesky(&mut below, d)) {
            return Ok(None);
        }
        if above.iter().zip(&below).step_by(d + 1).all(|(above, below)| *above < 1.02 * below) {
            return Ok(Some(above));
        }
    }
    Ok(None)
}

/// `A M⁻¹ B` for symmetric matrices whose product is known to be symmetric too.
fn sandwich(a: &[f64], mut middle: Vec<f64>, b: &[f64], d: usize) -> Option<Vec<f64>> {
    cholesky(&mut middle, d).then_some(())?;
    let [left, right] = [a, b].map(|matrix| {
        let mut rows = matrix.to_vec();
        solve_lower(&middle, d, &mut rows);
        (0..d * d).map(|index| rows[index % d * d + index / d]).collect::<Vec<_>>()
    });
    let mut product = vec![0.0; d * d];
    add_transposed_product(&mut product, &left, d, &right, d);
    Some(
        (0..d * d)
            .map(|index| (product[index] + product[index % d * d + index / d]) / 2.0)
            .collect(),
    )
}
