//! A step towards the minimum of `sᵀ A s / 2 − pull · s` within a box about 0.
//!
//! Conjugate gradients ignore the bounds for as long as that pays, and the step is then clipped to
//! them (Moré and Toraldo, 1991).

use crate::Result;
use crate::linalg::vector::{add_scaled, dot, sum_by};
use crate::memory::{collect, copied, zeros};

/// How far the squared residual is to fall.
const REDUCTION: f64 = 1e-3;

/// One entry per variable in each.
pub struct BoxedQuadratic {
    pub pulls: Vec<f64>,
    /// Of `A`.
    pub diagonal: Vec<f64>,
    pub lower: Vec<f64>,
    pub upper: Vec<f64>,
}

impl BoxedQuadratic {
    /// `multiply(v, out)` sets `out = A v`.
    pub fn step(
        &self,
        most_products: usize,
        mut multiply: impl FnMut(&[f64], &mut [f64]) -> Result<()>,
    ) -> Result<Vec<f64>> {
        let Self { pulls, diagonal, lower, upper } = self;
        let n = pulls.len();
        let (mut step, mut direction, mut image) = (zeros(n)?, zeros(n)?, zeros(n)?);
        let mut residual = copied(pulls)?;
        let size = |residual: &[f64]| sum_by([residual, diagonal], |[r, d]| r * r / d);
        let (first, mut last, mut gain) = (size(&residual), f64::INFINITY, 0.0);
        for _ in 0..most_products {
            let square = size(&residual);
            if square <= REDUCTION * first {
                break;
            }
            let carried = square / last;
            for ((direction, r), d) in direction.iter_mut().zip(&residual).zip(diagonal) {
                *direction = r / d + carried * *direction;
            }
            multiply(&direction, &mut image)?;
            // A direction without curvature goes far, but not to infinity.
            let flat = 1e-14 * sum_by([&direction, diagonal], |[p, d]| p * p * d);
            let length = square / dot(&direction, &image).max(flat);
            if !length.is_normal() {
                break;
            }
            add_scaled(&mut step, length, &direction);
            add_scaled(&mut residual, -length, &image);
            (last, gain) = (square, gain + length * square);
            let clipping = sum_by([&step, lower, upper, diagonal], |[s, lower, upper, d]| {
                d * (s - s.max(lower).min(upper)).powi(2)
            });
            if clipping > gain {
                break;
            }
        }
        for _ in 0..30 {
            let clipped = collect((0..n).map(|i| step[i].max(lower[i]).min(upper[i])))?;
            if clipped == step {
                return Ok(step);
            }
            multiply(&clipped, &mut image)?;
            if dot(&clipped, pulls) > 0.5 * dot(&clipped, &image) {
                return Ok(clipped);
            }
            step.iter_mut().for_each(|entry| *entry *= 0.5);
        }
        zeros(n)
    }
}
