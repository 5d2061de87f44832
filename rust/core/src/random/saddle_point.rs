//! Poisson and binomial log-probabilities in Loader's saddle-point form, for real counts.
//!
//! The textbook forms subtract log-gammas of size `n ln n`, and lose that many ulps. Here every
//! term is no larger than the result.

use std::f64::consts::TAU;

use libm::{lgamma, log, log1p};

/// `x` times the error of Stirling's formula, in powers of `1 / x²`.
pub const STIRLING_SERIES: [f64; 8] = [
    1.0 / 12.0,
    -1.0 / 360.0,
    1.0 / 1260.0,
    -1.0 / 1680.0,
    1.0 / 1188.0,
    -691.0 / 360360.0,
    1.0 / 156.0,
    -3617.0 / 122400.0,
];

/// `ln x! − ln(√(2πx) (x/e)ˣ)`
fn stirling_error(x: f64) -> f64 {
    if x < 12.0 {
        return lgamma(x + 1.0) - (x + 0.5) * log(x) + x - 0.5 * log(TAU);
    }
    let inverse = 1.0 / x;
    inverse
        * STIRLING_SERIES[..6].iter().rev().fold(0.0, |sum, term| sum * (inverse * inverse) + term)
}

/// `x ln(x / mean) − excess`, where `excess = x − mean` is known accurately.
fn deviance(x: f64, mean: f64, excess: f64) -> f64 {
    let v = 0.5 * excess / (0.5 * x + 0.5 * mean);
    if v.abs() < 0.125 {
        // ln(x / mean) = 2 atanh v.
        let series = (1..10).rev().fold(0.0, |sum, j| (sum + 1.0 / f64::from(2 * j + 1)) * (v * v));
        return excess * v + x * (2.0 * v * series);
    }
    let ratio = x / mean;
    x * if ratio.is_normal() { log(ratio) } else { log(x) - log(mean) } - excess
}

/// `ln(meanˣ e^(−mean) / x!)`, for finite `x ≥ 0` and `mean ≥ 0`.
pub fn ln_poisson(x: f64, mean: f64) -> f64 {
    if x == 0.0 {
        return -mean;
    }
    -stirling_error(x) - deviance(x, mean, x - mean) - 0.5 * (log(TAU) + log(x))
}

/// `ln((s + f)! / (s! f!) pˢ (1 − p)ᶠ)`, for `s ≥ 0` successes and `f ≥ 0` failures.
pub fn ln_binomial(s: f64, f: f64, p: f64) -> f64 {
    if s == 0.0 {
        return if f == 0.0 { 0.0 } else { f * log1p(-p) };
    }
    if f == 0.0 {
        return s * log(p);
    }
    let n = s + f;
    let lost_from_n = s.min(f) - (n - s.max(f));
    let excess = libm::fma(-n, p, s) - lost_from_n * p;
    let stirling = stirling_error(n) - stirling_error(s) - stirling_error(f);
    let deviances = deviance(s, n * p, excess) + deviance(f, n * (1.0 - p), -excess);
    stirling - deviances - 0.5 * (log(TAU * (s.max(f) / n)) + log(s.min(f)))
}
