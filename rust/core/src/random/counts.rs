//! Binomial and Poisson variates, by exact inversion with no set-up.
//!
//! The Poisson law is the binomial's limit as `p → 0` at a fixed mean `μ`, so one method serves
//! both. With `q = 1 − p`, the variance is `σ² = μq` and `P(k + 1) / P(k) = (μ − pk) / (q (k + 1))`.
//!
//! A narrow law is searched upwards from 0. A wide one maps a normal `z` to its quantile at `Φ(z)`,
//! which is the floor of this expansion (Giles and Beentjes):
//!
//! ```text
//! μ + σz + (2 + 2p + (q − p) z²) / 6 + ((14pq − 2) z − (1 + 2pq) z³) / (72σ)
//! ```
//!
//! to within `(1/32 + z²/64 + z⁴/80) / σ²` while `|z| < 1.5σ`, a bound found numerically. Where
//! that leaves the floor unsettled, the tail is summed.

use std::f64::consts::FRAC_1_SQRT_2;
use std::ops::{Add, Mul};

use super::Generator;
use super::saddle_point::{ln_binomial, ln_poisson};

/// The variance from which the expansion is used.
pub const WIDE_VARIANCE: f64 = 10.0;

/// The error bound holds for `|z|` below this many `σ`.
pub const EXPANSION_REACH: f64 = 1.5;

/// Above this variance the expansion's error is less than its rounding, and is ignored.
const EXACT_EXPANSION_VARIANCE: f64 = 1e10;

/// A search from 0 stops at a probability this small, which it reaches only through rounding.
pub const NEGLIGIBLE: f64 = 1e-19;

/// The largest Poisson mean, whose draws still fit an `i64`.
pub const LARGEST_MEAN: f64 = 9.2e18;

/// A number or a vector of them.
pub trait Arithmetic:
    Copy + Add<Output = Self> + Mul<Output = Self> + Add<f64, Output = Self> + Mul<f64, Output = Self>
{
}

impl<T> Arithmetic for T where
    T: Copy + Add<Output = T> + Mul<Output = T> + Add<f64, Output = T> + Mul<f64, Output = T>
{
}

/// The expansion less `μ`, as a cubic in `z`.
#[derive(Clone, Copy)]
pub struct Expansion<T> {
    pub coefficients: [T; 4],
    inverse_variance: T,
}

impl<T: Arithmetic> Expansion<T> {
    #[inline(always)]
    pub fn new(p: T, sd: T, inverse_sd: T) -> Self {
        let pq = p * (p * -1.0 + 1.0);
        let coefficients = [
            (p + 1.0) * (1.0 / 3.0),
            sd + (pq * (14.0 / 72.0) + -2.0 / 72.0) * inverse_sd,
            p * (-1.0 / 3.0) + 1.0 / 6.0,
            (pq * (-2.0 / 72.0) + -1.0 / 72.0) * inverse_sd,
        ];
        Self { coefficients, inverse_variance: inverse_sd * inverse_sd }
    }

    #[inline(always)]
    pub fn at(&self, z: T) -> T {
        let ([c0, c1, c2, c3], square) = (self.coefficients, z * z);
        z * (c1 + c3 * square) + (c0 + c2 * square)
    }

    #[inline(always)]
    pub fn error_at(&self, z: T) -> T {
        let square = z * z;
        ((square * (1.0 / 80.0) + 1.0 / 64.0) * square + 1.0 / 32.0) * self.inverse_variance
    }
}

/// A binomial law with `p ≤ 1/2`, or with `p = 0` a Poisson law.
#[derive(Clone, Copy, Debug)]
pub struct CountLaw {
    pub mean: f64,
    pub p: f64,
    /// The number of trials; `i64::MAX` for a Poisson law.
    pub most: i64,
}

impl CountLaw {
    pub fn poisson(mean: f64) -> Self {
        Self { mean, p: 0.0, most: i64::MAX }
    }

    /// The law of the rarer outcome's count: of the failures if `p > 1/2`.
    pub fn rarer_outcome(trials: i64, p: f64) -> Self {
        let p = p.min(1.0 - p);
        Self { mean: trials as f64 * p, p, most: trials }
    }

    pub fn variance(self) -> f64 {
        self.mean * (1.0 - self.p)
    }

    /// `P(k + 1) / P(k)`
    #[inline(always)]
    pub fn ratio(self, k: f64) -> f64 {
        (self.mean - self.p * k) / ((1.0 - self.p) * (k + 1.0))
    }

    fn mass(self, k: i64) -> f64 {
        libm::exp(if self.p == 0.0 {
            ln_poisson(k as f64, self.mean)
        } else {
            ln_binomial(k as f64, (self.most - k) as f64, self.p)
        })
    }

    pub fn draw(self, generator: &mut Generator) -> i64 {
        if self.variance() >= WIDE_VARIANCE {
            return self.quantile_at_normal(generator.normal());
        }
        let (mut k, mut mass, mut u) = (0, self.mass(0), generator.uniform());
        while u > mass && mass > NEGLIGIBLE && k < self.most {
            u -= mass;
            mass *= self.ratio(k as f64);
            k += 1;
        }
        k
    }

    /// The least `k` with `P(X ≤ k) ≥ Φ(z)`, for a wide law.
    pub fn quantile_at_normal(self, z: f64) -> i64 {
        let sd = self.variance().sqrt();
        let expansion = Expansion::new(self.p, sd, 1.0 / sd);
        let (mut offset, mut error) = (expansion.at(z), expansion.error_at(z));
        if self.variance() > EXACT_EXPANSION_VARIANCE {
            error = 0.0;
        } else if z.abs() >= EXPANSION_REACH * sd {
            // By Bernstein's inequality.
            (offset, error) = (z * sd, z * z);
        }
        // The whole part of the mean is added as an integer: past 2⁵³ a float has no odd values.
        let whole = self.mean as i64;
        let offset = offset + (self.mean - whole as f64);
        let count = |offset: f64| whole.saturating_add(offset.floor() as i64).min(self.most).max(0);
        let (mut low, mut high) = (count(offset - error), count(offset + error));
        while low < high {
            let middle = low + (high - low) / 2;
            if self.covers(middle, z) { high = middle } else { low = middle + 1 }
        }
        low
    }

    /// Whether `P(X ≤ k) ≥ Φ(z)`, judged on the smaller tail.
    #[cold]
    fn covers(self, k: i64, z: f64) -> bool {
        let normal_tail = 0.5 * libm::erfc(z.abs() * FRAC_1_SQRT_2);
        let start = if z < 0.0 { k } else { k + 1 };
        let (mut j, mut mass, mut tail) = (start as f64, self.mass(start), 0.0);
        while mass > tail * f64::EPSILON && tail <= normal_tail {
            tail += mass;
            if z < 0.0 {
                mass *= (1.0 - self.p) * j / (self.mean - self.p * (j - 1.0));
                j -= 1.0;
            } else {
                mass *= self.ratio(j);
                j += 1.0;
            }
        }
        (tail > normal_tail) == (z < 0.0)
    }
}

impl Generator {
    /// Poisson with a `mean` from 0 to [`LARGEST_MEAN`].
    pub fn poisson(&mut self, mean: f64) -> u64 {
        CountLaw::poisson(mean).draw(self) as u64
    }

    /// The number of successes in `trials` (under 2⁶³), each with probability `p`.
    pub fn binomial(&mut self, trials: u64, p: f64) -> u64 {
        let rarer = CountLaw::rarer_outcome(trials as i64, p).draw(self) as u64;
        if p > 0.5 { trials - rarer } else { rarer }
    }
}
