//! Stochastic gradient descent: the perceptron's rule with another loss and a changing rate.
//!
//! Visit `t`, to a row `x` with sign `y`, weight `c` and margin `m = y (w · x + b)`, takes the step
//! `−ηₜ L′(m) c y` where the perceptron takes `rate c y`.

use std::f64::consts::{LN_2, LOG2_E};

use fearless_simd::f64x4;
use fearless_simd::prelude::*;

use crate::simd::elementary::{exp, ln_normal};
use crate::{Result, ensure};

/// On sparse rows the intercept takes this share of each step, as in scikit-learn. It would otherwise
/// move far more than the weight of any column.
pub const SPARSE_INTERCEPT_RATE: f64 = 0.01;

/// Slopes are clipped to this, so that a rate that is too high does not overflow at once.
const STEEPEST_SLOPE: f64 = 1e12;

/// Beyond this margin, either way, the logistic loss is linear to within the range of a float.
const LOGISTIC_RANGE: f64 = 700.0;

#[derive(Clone, Copy, Debug)]
pub struct Descent {
    pub loss: Loss,
    pub schedule: Schedule,
    /// The `t` of the first visit: 1, unless the fit continues an earlier one.
    pub first_visit: f64,
    /// The `t` from which the weights are averaged, if they are.
    pub first_averaged: Option<f64>,
}

impl Descent {
    pub(super) fn check(&self) -> Result<()> {
        let is_time = |t: f64| t >= 1.0 && t.is_finite();
        ensure!(
            is_time(self.first_visit) && self.first_averaged.is_none_or(is_time),
            "visits are counted from 1"
        );
        ensure!(
            matches!(self.loss, Loss::Hinge { .. }) || !self.schedule.is_passive_aggressive(),
            "a passive-aggressive rate needs the hinge loss"
        );
        Ok(())
    }
}

/// `L(m)`, where `r = 1 − m` is also the residual of a regression on `y`, up to its sign.
#[derive(Clone, Copy, Debug)]
pub enum Loss {
    /// `max(0, threshold − m)`: a support vector machine's at 1, and the perceptron's at 0.
    Hinge { threshold: f64 },
    /// `ln(1 + e⁻ᵐ)`.
    Logistic,
    /// `max(0, r)²`.
    SquaredHinge,
    /// The same up to `r = 2`, and linear beyond.
    ModifiedHuber,
    /// `r² / 2` up to `|r| = epsilon`, and linear beyond. With infinity it is the squared error.
    Huber { epsilon: f64 },
    /// `max(0, |r| − epsilon)`.
    Insensitive { epsilon: f64 },
    /// Its square.
    SquaredInsensitive { epsilon: f64 },
}

/// `L(m) = loss − ln(factor)`, and the slope `−L′(m)`.
pub struct Tangent<S: Simd> {
    pub loss: f64x4<S>,
    /// From ½ to 1. Many rows' are multiplied, since a logarithm for each would take as long as its step.
    pub factor: f64x4<S>,
    pub slope: f64x4<S>,
}

impl Loss {
    /// A margin above this has no loss and takes no step.
    pub fn threshold(self) -> f64 {
        match self {
            Self::Hinge { threshold } => threshold,
            Self::SquaredHinge | Self::ModifiedHuber => 1.0,
            Self::Logistic => LOGISTIC_RANGE,
            _ => f64::INFINITY,
        }
    }

    /// At margins up to the threshold. Any other lane is arbitrary.
    #[inline(always)]
    pub fn tangent<S: Simd>(self, margins: f64x4<S>) -> Tangent<S> {
        let simd = margins.token();
        let (zero, one) = (f64x4::splat(simd, 0.0), f64x4::splat(simd, 1.0));
        let residual = one - margins;
        let (size, sign) = (residual.abs(), one.copysign(residual));
        let (loss, slope) = match self {
            Self::Logistic => {
                let slope = logistic_slope(margins.max(-LOGISTIC_RANGE));
                let (loss, factor) = ((margins.abs() - margins) * 0.5, slope.max(one - slope));
                return Tangent { loss, factor, slope };
            }
            Self::Hinge { threshold } => (-margins + threshold, one),
            Self::SquaredHinge => (size * size, size * 2.0),
            Self::ModifiedHuber => {
                let capped = size.min(2.0);
                (capped * (size * 2.0 - capped), capped * 2.0)
            }
            Self::Huber { epsilon } => {
                let capped = size.min(epsilon);
                (capped * (size - capped * 0.5), capped)
            }
            Self::Insensitive { epsilon } => {
                ((size - epsilon).max(zero), size.simd_gt(epsilon).select(one, zero))
            }
            Self::SquaredInsensitive { epsilon } => {
                let excess = (size - epsilon).max(zero);
                (excess * excess, excess * 2.0)
            }
        };
        Tangent { loss, factor: one, slope: slope.min(STEEPEST_SLOPE) * sign }
    }
}

/// `1 / (1 + eᵐ)` within the [`LOGISTIC_RANGE`]. The next step waits for it, so it has half the latency
/// of [`exp`] and a division: with `eᵐ = 2ⁿ eʳ`, the Padé approximant of `eʳ` shares that division.
///
/// ```text
/// eʳ ≈ (even + r odd) / (even − r odd)        for |r| ≤ ln 2 / 2, with polynomials in r²
/// ```
#[inline(always)]
fn logistic_slope<S: Simd>(margins: f64x4<S>) -> f64x4<S> {
    // Adding this rounds to the integer `n`, and leaves the exponent of `2ⁿ` in the low bits.
    const ROUNDER: f64 = 1.5 * (1u64 << 52) as f64 + 1023.0;
    let rounded = margins.mul_add_precise(LOG2_E, ROUNDER);
    let power = f64x4::from_bits(rounded.to_bits() << 52);
    let r = (rounded - ROUNDER).mul_add_precise(-LN_2, margins);
    let (r2, r4) = (r * r, (r * r) * (r * r));
    let high_terms = r2.mul_add_precise(1.0 / 665_280.0, 1.0 / 792.0);
    let even = r4.mul_add_precise(high_terms, r2.mul_add_precise(5.0 / 44.0, 1.0));
    let odd = r4.mul_add_precise(1.0 / 15_840.0, r2.mul_add_precise(1.0 / 66.0, 0.5));
    odd.mul_add_precise(-r, even) / odd.mul_add_precise(r * (power - 1.0), even * (power + 1.0))
}

/// `ηₜ`, from the rule's `rate`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Schedule {
    Constant,
    /// `1 / (alpha (t₀ + t − 1))`, with the `t₀` that makes it start at `alpha^−¼` (Bottou).
    Optimal {
        alpha: f64,
    },
    /// `rate / t^power`.
    InverseScaling {
        power: f64,
    },
    /// `rate`, which each output lowers whenever its objective has levelled off.
    Adaptive,
    /// `min(rate, L(m) / ‖x‖²)`: PA-I of Crammer and others.
    CappedAggressive,
    /// `L(m) / (‖x‖² + 1 / (2 rate))`: their PA-II.
    DampedAggressive,
}

impl Schedule {
    pub fn is_passive_aggressive(self) -> bool {
        matches!(self, Self::CappedAggressive | Self::DampedAggressive)
    }

    /// The rates from `first_visit` on. For a passive-aggressive schedule, those of the penalty.
    #[inline(always)]
    pub fn rates<S: Simd>(self, simd: S, rate: f64, first_visit: f64, rates: &mut [[f64; 4]]) {
        let mut t = f64x4::load_array(simd, [0.0, 1.0, 2.0, 3.0]) + first_visit;
        let (one, rate) = (f64x4::splat(simd, 1.0), f64x4::splat(simd, rate));
        let t0 = match self {
            Self::Optimal { alpha } => 1.0 / (alpha.sqrt().recip().sqrt() * alpha),
            _ => 0.0,
        };
        for quad in rates {
            let found = match self {
                Self::Optimal { alpha } => one / ((t + t0 - 1.0) * alpha),
                Self::InverseScaling { power: 0.5 } => rate / t.sqrt(),
                Self::InverseScaling { power } => rate * exp(ln_normal(t) * -power),
                _ => rate,
            };
            found.store_array(quad);
            t += 4.0;
        }
    }

    /// The passive-aggressive step on a row with this loss.
    #[inline(always)]
    pub fn aggressive_step(self, rate: f64, loss: f64, squared_norm: f64) -> f64 {
        match self {
            Self::CappedAggressive => rate.min(loss / squared_norm),
            _ => loss / (squared_norm + 0.5 / rate),
        }
    }
}
