//! The mean and standard deviation of some values, right at any offset and in any units.
//!
//! Two sets merge by the update of Chan, Golub and LeVeque. With `p` and `q` their shares of the
//! weight and `δ` the difference of their means, `σ² = p σ₁² + q σ₂² + p q δ²`.

use std::ops::Range;

use crate::linalg::vector::sum_by;

/// Deviations whose squares, and sums of many of them, neither overflow nor underflow.
pub(super) const SQUARABLE: Range<f64> = 1e-140..1e140;

#[derive(Clone, Copy, Debug, Default, PartialEq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Moments {
    /// The number of values, if they have no weights.
    pub weight: f64,
    pub mean: f64,
    /// With `weight` as the divisor. Exactly 0 if all the values are equal.
    pub sd: f64,
}

impl Moments {
    pub fn of(values: &[f64]) -> Self {
        // The second pass over a block finds it in the cache.
        values.chunks(1 << 13).map(Self::of_block).fold(Self::default(), Self::merge)
    }

    fn of_block(values: &[f64]) -> Self {
        let (weight, origin) = (values.len() as f64, values[0]);
        let mean = origin + sum_by([values], |[x]| x - origin) / weight;
        let sd_in = |unit: f64| {
            (sum_by([values], |[x]| ((x - mean) * unit).powi(2)) / weight).sqrt() / unit
        };
        let mut sd = sd_in(1.0);
        if !SQUARABLE.contains(&sd) {
            sd = sd_in(if sd < 1.0 { 1e160 } else { 1e-160 });
        }
        Self { weight, mean, sd }
    }

    /// Of both sets of values together. Equal means stay exact, and so does a deviation of 0.
    pub fn merge(self, other: Self) -> Self {
        // A step from the heavier side keeps the digits that a far, light value would cancel.
        let (heavy, light) = if other.weight > self.weight { (other, self) } else { (self, other) };
        if light.weight == 0.0 {
            return heavy;
        }
        let weight = heavy.weight + light.weight;
        let (p, q, gap) = (heavy.weight / weight, light.weight / weight, light.mean - heavy.mean);
        let largest = heavy.sd.max(light.sd).max(gap.abs());
        let unit = if largest > 0.0 { largest } else { 1.0 };
        let square = |x: f64| (x / unit).powi(2);
        let variance = p * square(heavy.sd) + q * square(light.sd) + p * q * square(gap);
        Self { weight, mean: heavy.mean + q * gap, sd: unit * variance.sqrt() }
    }

    /// With `weight − 1` as the divisor.
    pub fn sample_sd(self) -> f64 {
        self.sd * (self.weight / (self.weight - 1.0)).sqrt()
    }
}
