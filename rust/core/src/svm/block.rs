//! A few hundred multipliers with their whole Gram matrix, optimised while the rest stay put.

use super::pivot::pivot;
use super::smo::Smo;
use super::variables::Variables;
use crate::kernels::{RowCache, padded};
use crate::numeric::{Buffer, Real, Row};
use crate::{Context, Result, dispatch};

/// Maximise `slopesᵀδ − ½ δᵀKδ` over moves `δ` of `beta` that sum to 0 and stay within the bounds.
///
/// Each multiplier is held to one side of 0, so that `ε` is part of its slope.
#[derive(Default)]
pub(super) struct Block<T> {
    gram: Buffer<T>,
    pub beta: Vec<f64>,
    pub lower: Vec<f64>,
    pub upper: Vec<f64>,
    /// Measured from the intercept, so that single precision resolves a small gap.
    pub slopes: Vec<f64>,
}

/// What optimising a block took.
#[derive(Clone, Copy, Default)]
pub(super) struct Effort {
    pub steps: u64,
    /// Kernel values read.
    pub work: f64,
}

impl<T: Real> Block<T> {
    pub fn len(&self) -> usize {
        self.beta.len()
    }

    /// A padded row of the Gram matrix.
    #[inline(always)]
    pub fn row(&self, index: usize) -> &[T] {
        let stride = padded::<T>(self.len());
        &self.gram[index * stride..][..stride]
    }

    pub fn load(
        &mut self,
        context: &Context,
        cache: &RowCache<T>,
        (variables, positions): (&Variables, &[u32]),
        level: f64,
    ) -> Result<()> {
        for values in [&mut self.beta, &mut self.lower, &mut self.upper, &mut self.slopes] {
            values.clear();
        }
        for i in positions.iter().map(|&position| position as usize) {
            let (beta, lower, upper) = (variables.beta[i], variables.lower[i], variables.upper[i]);
            let residual = variables.residuals[i] - level;
            let positive =
                beta > 0.0 || (beta == 0.0 && upper > 0.0 && (lower == 0.0 || residual > 0.0));
            self.beta.push(beta);
            self.lower.push(if positive { 0.0 } else { lower });
            self.upper.push(if positive { upper } else { 0.0 });
            self.slopes
                .push(residual - if positive { variables.epsilon } else { -variables.epsilon });
        }
        let size = positions.len() * padded::<T>(positions.len());
        if self.gram.len() < size {
            self.gram = Buffer::zeros(size)?;
        }
        cache.fill_block(context, positions, &mut self.gram[..size])
    }

    /// Narrows the block's gap to `target`, in at most `most_steps`.
    ///
    /// Pairwise steps are cheap, but crawl where the matrix is ill-conditioned. They get as long as
    /// pivoting would take, which then finishes whatever the conditioning.
    pub fn optimise(&mut self, context: &Context, target: f64, most_steps: u64) -> Result<Effort> {
        let len = self.len();
        let free =
            (0..len).filter(|&i| self.lower[i] < self.beta[i] && self.beta[i] < self.upper[i]);
        let patience = (len * (4 + free.count() / 4) + 64) as u64;
        let start = self.beta.clone();
        let (steps, reached) =
            Smo::new(self).run(context, self, target, patience.min(most_steps))?;
        let mut effort = Effort { steps, work: 3.0 * (steps as f64) * len as f64 };
        if !reached && steps < most_steps {
            let mut slopes = std::mem::take(&mut self.slopes);
            dispatch!(_ => for i in (0..len).filter(|&i| self.beta[i] != start[i]) {
                Row::Dense(self.row(i)).add_scaled_to(start[i] - self.beta[i], &mut slopes);
            });
            self.slopes = slopes;
            let pivoting = pivot(context, self, target, (most_steps - steps).min(8 * len as u64))?;
            effort = Effort { steps: steps + pivoting.steps, work: effort.work + pivoting.work };
        }
        Ok(effort)
    }

    /// How far a multiplier can go in the direction of `sign`.
    #[inline(always)]
    pub fn room(&self, index: usize, sign: f64) -> f64 {
        if sign > 0.0 {
            self.upper[index] - self.beta[index]
        } else {
            self.beta[index] - self.lower[index]
        }
    }

    /// Moves a multiplier. One that comes within rounding of its bound lands on it.
    #[inline(always)]
    pub fn shift(&mut self, index: usize, change: f64) {
        let arrives = self.room(index, change) <= change.abs() * (1.0 + 8.0 * f64::EPSILON);
        self.beta[index] = match arrives && change != 0.0 {
            true if change > 0.0 => self.upper[index],
            true => self.lower[index],
            false => self.beta[index] + change,
        };
    }
}
