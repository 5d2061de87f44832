//! The rows about their mean `μ`, and a combination of them, without writing them out.

use fearless_simd::f64x8;
use fearless_simd::prelude::*;

use crate::data::{Row, Rows};
use crate::linalg::vector::{add_to, dot};
use crate::linear::passes::{Examples, Pass, stored};
use crate::memory::{Buffer, zeros};
use crate::simd::Real;
use crate::{Context, Result, dispatch, with_rows};

/// What the tasks share.
pub struct Geometry {
    /// `μ`, which is 0 unless an intercept can make up for subtracting it.
    pub(super) mean: Buffer<f64>,
    pub(super) mean_square: f64,
    /// `xᵢ · μ` and `‖xᵢ − μ‖²`.
    pub(super) products: Vec<[f64; 2]>,
    /// The mean of the latter.
    pub(super) spread: f64,
}

impl Geometry {
    /// None if it would lose too many digits.
    pub fn new(context: &Context, examples: Examples, fit_intercept: bool) -> Result<Option<Self>> {
        let (shape, n_rows) = (examples.shape(), examples.labels.len());
        let counted = || (0..n_rows).filter(|&row| examples.weight(row) > 0.0);
        let (share, mut mean) = (1.0 / counted().count() as f64, Buffer::zeros(shape.n_cols)?);
        if fit_intercept {
            mean = examples.fold(
                context,
                Pass { result_len: shape.n_cols, ..examples.pass(&[], 0) },
                || Buffer::zeros(shape.n_cols),
                |mean, run| {
                    with_rows!(examples.x, x => dispatch!(_ => for row in run.rows {
                        x.row(row).add_scaled_to(share * f64::from(examples.weight(row) > 0.0), mean);
                    }));
                    Ok(())
                },
                |total, part| {
                    add_to(total, &part);
                    Ok(())
                },
            )?;
        }
        let (mean_square, mut products) = (dot(&mean, &mean), zeros::<[f64; 2]>(n_rows)?);
        context.for_each(products.chunks_mut(64).enumerate(), shape.n_stored, |(block, products)| {
            with_rows!(examples.x, x => dispatch!(simd => for (i, products) in products.iter_mut().enumerate() {
                let row = x.row(64 * block + i);
                let along = row.dot(simd, &mean);
                *products = [along, (square_norm(simd, row) - 2.0 * along + mean_square).abs()];
            }));
            Ok(())
        })?;
        if !products.iter().all(|[_, square]| square.is_finite()) {
            examples.x.check_finite(context, "X")?;
        }
        let spread = share * counted().map(|row| products[row][1]).sum::<f64>();
        // Far from the origin, centring after the products cancels their digits.
        let is_sound = spread.is_normal() && mean_square < 1e5 * spread;
        Ok(is_sound.then_some(Self { mean, mean_square, products, spread }))
    }
}

/// All but the vector `Σ aᵢ xᵢ` of one output's `β = Σ aᵢ (xᵢ − μ)` and intercept.
#[derive(Clone, Copy, Default)]
pub struct Centring {
    /// `Σ aᵢ xᵢ · μ`.
    pub along_mean: f64,
    /// `S = Σ aᵢ`.
    pub imbalance: f64,
    /// `b`, for centred rows.
    pub multiplier: f64,
}

impl Centring {
    /// Notes a change of `aᵢ`, given `xᵢ · μ`.
    #[inline(always)]
    pub fn add(&mut self, change: f64, along_mean: f64) {
        self.along_mean += change * along_mean;
        self.imbalance += change;
    }

    /// What to add to `x · Σ aᵢ xᵢ` for the score `(x − μ) · β + b + ρ S`, given `μ² − x · μ + ρ`.
    #[inline(always)]
    pub fn offset(&self, per_imbalance: f64) -> f64 {
        self.imbalance * per_imbalance + (self.multiplier - self.along_mean)
    }

    /// What to add to `‖Σ aᵢ xᵢ‖²` for `‖β‖²`.
    pub fn square(&self, geometry: &Geometry) -> f64 {
        self.imbalance * (self.imbalance * geometry.mean_square - 2.0 * self.along_mean)
    }
}

#[inline(always)]
fn square_norm<S: Simd, T: Real>(simd: S, row: Row<T>) -> f64 {
    let (vectors, tail) = stored(row).as_chunks::<8>();
    let mut sums = f64x8::splat(simd, 0.0);
    for vector in vectors {
        let values = T::load_f64x8(simd, vector);
        sums = values.mul_add_precise(values, sums);
    }
    sums.reduce_sum() + tail.iter().map(|x| x.as_f64() * x.as_f64()).sum::<f64>()
}
