//! The log density of normal columns.

use std::f64::consts::{LN_2, TAU};

use fearless_simd::f64x8;
use fearless_simd::prelude::*;

use super::reading::Reading;
use super::smoothing::{ln_in_place, sum};
use super::tile::Tile;
use crate::data::table::Block;
use crate::memory::{Buffer, collect};
use crate::prediction::answer::Lanes;
use crate::{Result, dispatch, ensure};

/// `ln N(x; μ, σ²) = −(x − μ)² / 2σ² − ln(2π σ²) / 2`, summed over the columns. A column whose
/// variance is 0 in every class tells them nothing, and is left out.
pub(super) enum Densities {
    /// For each class and column, `μ` and `−1 / 2σ²`.
    Complete(Buffer<[f64; 2]>),
    /// Those and `−ln(2π σ²) / 2`, which counts only where the cell is not missing.
    WithMissing(Vec<[f64; 3]>),
}

/// `2π σ²`, or 1 for a column that is left out.
#[inline(always)]
fn spread(variance: f64) -> f64 {
    if variance > 0.0 { TAU * variance } else { 1.0 }
}

/// `Σ ln(2π σ²)` with few logarithms: it multiplies the mantissas and adds the exponents.
#[inline(always)]
fn sum_of_logs(variances: &[f64]) -> f64 {
    let mut total = 0.0;
    for variances in variances.chunks(8 * 512) {
        let (vectors, tail) = variances.as_chunks::<8>();
        let mut last = [0.0; 8];
        last[..tail.len()].copy_from_slice(tail);
        let (mut products, mut exponents) = ([1.0; 8], [0i64; 8]);
        for vector in vectors.iter().chain([&last]) {
            for lane in 0..8 {
                let bits = spread(vector[lane]).to_bits();
                products[lane] *= f64::from_bits(bits << 12 >> 12 | 1f64.to_bits());
                exponents[lane] += (bits >> 52) as i64 - 1023;
            }
        }
        let mut logs = products;
        ln_in_place(&mut logs);
        total += sum(&logs) + LN_2 * exponents.iter().sum::<i64>() as f64;
    }
    total
}

impl Densities {
    /// Where no cell can be missing, the constant part of each class's sum goes into `offsets`.
    pub fn new(
        means: &[f64],
        variances: &[f64],
        reading: Reading,
        offsets: &mut [f64],
    ) -> Result<Self> {
        let n_cols = means.len() / offsets.len();
        let usable = |(mean, variance): (&f64, &f64), first: &f64| {
            let is_positive = (f64::MIN_POSITIVE <= *variance) & (*variance < f64::INFINITY);
            mean.is_finite() & if *first == 0.0 { *variance == 0.0 } else { is_positive }
        };
        let mut parameters = Buffer::<[f64; 2]>::zeros(means.len())?;
        for (class, parameters) in parameters.chunks_mut(n_cols).enumerate() {
            let own = || means[class * n_cols..][..n_cols].iter().zip(&variances[class * n_cols..]);
            ensure!(
                dispatch!(_ => own().zip(variances).fold(true, |all, (own, first)| all & usable(own, first))),
                "theta_ must be finite, and var_ positive in each column where it is not 0 for \
                 every class; class {class} breaks this"
            );
            dispatch!(_ => for (pair, (&mean, &variance)) in parameters.iter_mut().zip(own()) {
                let scale = -0.5 / variance;
                *pair = [mean, if variance > 0.0 { scale } else { 0.0 }];
            });
        }
        if reading != Reading::NumberOrMissing {
            for (offset, variances) in offsets.iter_mut().zip(variances.chunks(n_cols)) {
                *offset -= 0.5 * dispatch!(_ => sum_of_logs(variances));
            }
            return Ok(Self::Complete(parameters));
        }
        let mut logs = Buffer::from_slice(variances)?;
        logs.iter_mut().for_each(|value| *value = spread(*value));
        ln_in_place(&mut logs);
        let triples = parameters.iter().zip(&*logs).map(|(&[a, b], log)| [a, b, -0.5 * log]);
        collect(triples).map(Self::WithMissing)
    }

    pub fn add_to(&self, scores: &mut [Lanes], block: Block, tile: &mut [Lanes]) {
        let tile = Tile { block, reading: Reading::Number, columns: tile };
        match self {
            Self::Complete(parameters) => dispatch!(simd => tile.add_columns(
                simd,
                parameters,
                scores,
                #[inline(always)]
                |sum, x, [mean, scale]: [f64; 2]| {
                    let gap = x - mean;
                    (gap * scale).mul_add_precise(gap, sum)
                },
            )),
            Self::WithMissing(parameters) => dispatch!(simd => tile.add_columns(
                simd,
                parameters,
                scores,
                #[inline(always)]
                |sum: f64x8<_>, x, [mean, scale, constant]: [f64; 3]| {
                    let gap = x - mean;
                    x.is_nan().select(sum, (gap * scale).mul_add_precise(gap, sum + constant))
                },
            )),
        }
    }
}
