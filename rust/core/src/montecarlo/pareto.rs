//! How heavy a sample's upper tail is.

use fearless_simd::f64x8;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::extremes::largest;
use crate::data::rows::first_non_finite;
use crate::memory::{Buffer, with_capacity};
use crate::simd::elementary::ln;
use crate::{Result, dispatch, ensure};

/// The shape `k` of a generalised Pareto law fitted to the `tail_len` largest `values`, or if
/// `centred` to their largest distances from the median.
///
/// Moments of order `1 / k` and above are infinite. It is −∞ if the tail is flat, and +∞ if too few
/// values stand out to tell. The estimator is that of Zhang and Stephens (2009), with the weak prior
/// of Vehtari and co-authors (2024).
pub fn pareto_shape(values: &[f64], tail_len: usize, centred: bool) -> Result<f64> {
    const FEWEST: usize = 5;
    ensure!(
        tail_len < values.len(),
        "a tail of {tail_len} needs more than {} values",
        values.len()
    );
    ensure!(first_non_finite(values).is_none(), "the values must be finite");
    let largest = if centred {
        let mut copy = Buffer::from_slice(values)?;
        let median = *copy.select_nth_unstable_by(values.len() / 2, f64::total_cmp).1;
        largest(values.iter().map(|x| (x - median).abs()), tail_len + 1)?
    } else {
        largest(values.iter().copied(), tail_len + 1)?
    };
    let mut excess = with_capacity(largest.len() + 8)?;
    excess.extend(largest.iter().map(|entry| entry.value));
    excess.sort_unstable_by(f64::total_cmp);
    let (least, range) = (excess[0], excess[tail_len] - excess[0]);
    if range <= 1e-9 * excess[tail_len].abs() {
        return Ok(f64::NEG_INFINITY);
    }
    excess.retain(|&x| x > least);
    excess.iter_mut().for_each(|x| *x = (*x - least) / range);
    let count = excess.len();
    if count < FEWEST {
        return Ok(f64::INFINITY);
    }
    let (quartile, n) = (excess[(count + 2) / 4 - 1].max(1e-300), count as f64);
    excess.resize(count.next_multiple_of(8), 0.0);
    let shape_at = |theta| dispatch!(simd => sum_of_logs(simd, theta, &excess)) / n;

    // The posterior mean of θ = −k / σ, from its profile likelihood on a grid.
    let points = 30 + count.isqrt();
    let profile = |j: usize| {
        let theta = 1.0 + (1.0 - (points as f64 / (j as f64 + 0.5)).sqrt()) / (3.0 * quartile);
        let shape = shape_at(theta);
        (theta, n * (libm::log(-theta / shape) - shape - 1.0))
    };
    let grid: Vec<_> = (0..points).map(profile).filter(|(_, log)| log.is_finite()).collect();
    let best = grid.iter().fold(f64::NEG_INFINITY, |best, &(_, log)| best.max(log));
    let (mut sum, mut total) = (0.0, 0.0);
    for (theta, log) in grid {
        let weight = libm::exp(log - best);
        (sum, total) = (sum + weight * theta, total + weight);
    }
    Ok((n * shape_at(sum / total) + 10.0 * 0.5) / (n + 10.0))
}

/// `Σ ln(1 − θx)`, over whole vectors.
#[simd]
fn sum_of_logs<S: Simd>(simd: S, theta: f64, values: &[f64]) -> f64 {
    let mut sums = f64x8::splat(simd, 0.0);
    for x in values.as_chunks().0 {
        sums += ln(1.0 - f64x8::load_array_ref(simd, x) * theta);
    }
    sums.reduce_sum()
}
