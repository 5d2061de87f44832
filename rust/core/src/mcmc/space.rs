//! Bounds on the parameters, and the change of variables that removes them.
//!
//! A *point* `x` is what the user's density takes. Its *free* form `u` ranges over all reals:
//! `x = low + eᵘ`, `x = high − eᵘ`, or with both bounds `x = low + (high − low) / (1 + e⁻ᵘ)`.

use crate::memory::push;
use crate::{Result, ensure};

#[derive(Clone, Copy)]
struct Limits {
    index: usize,
    low: f64,
    high: f64,
}

impl Limits {
    /// The middle and half the width, neither of which can overflow.
    fn middle(self) -> (f64, f64) {
        (self.low / 2.0 + self.high / 2.0, self.high / 2.0 - self.low / 2.0)
    }

    /// `x`, and `ln |dx/du|` up to a constant.
    #[inline]
    fn constrain(self, u: f64) -> (f64, f64) {
        if self.high == f64::INFINITY {
            return (self.low + u.exp(), u);
        }
        if self.low == f64::NEG_INFINITY {
            return (self.high - u.exp(), u);
        }
        let (middle, half) = self.middle();
        let odds = (-u.abs()).exp();
        let gap = half * (2.0 * odds / (1.0 + odds));
        // Measured from the nearest of the ends and the middle, so that wide bounds cost no digits.
        let x = match u {
            ..-1.0 => self.low + gap,
            1.0.. => self.high - gap,
            _ => middle + half * (u / 2.0).tanh(),
        };
        (x, -u.abs() - 2.0 * (1.0 + odds).ln())
    }

    fn release(self, x: f64) -> f64 {
        if self.high == f64::INFINITY {
            return (x - self.low).ln();
        }
        if self.low == f64::NEG_INFINITY {
            return (self.high - x).ln();
        }
        let (middle, half) = self.middle();
        let offset = (x - middle) / half;
        if offset.abs() < 0.5 {
            2.0 * offset.atanh()
        } else {
            (x - self.low).ln() - (self.high - x).ln()
        }
    }

    /// `dx/du`, and the derivative of its logarithm.
    #[inline]
    fn slopes(self, x: f64) -> (f64, f64) {
        if self.high == f64::INFINITY {
            return (x - self.low, 1.0);
        }
        if self.low == f64::NEG_INFINITY {
            return (x - self.high, 1.0);
        }
        let (middle, half) = self.middle();
        ((x - self.low) / half * (self.high - x) / 2.0, (middle - x) / half)
    }
}

pub struct Space {
    dimension: usize,
    bounded: Vec<Limits>,
}

impl Space {
    /// From one (low, high) pair per parameter.
    pub fn new(bounds: &[f64]) -> Result<Self> {
        let (pairs, rest) = bounds.as_chunks::<2>();
        ensure!(!pairs.is_empty() && rest.is_empty(), "bounds must be (low, high) pairs");
        let mut bounded = Vec::new();
        for (index, &[low, high]) in pairs.iter().enumerate() {
            ensure!(low < high, "bounds[{index}] must have low < high, got ({low}, {high})");
            if low.is_finite() || high.is_finite() {
                push(&mut bounded, Limits { index, low, high })?;
            }
        }
        Ok(Self { dimension: pairs.len(), bounded })
    }

    /// A space whose free form is the point itself.
    pub fn unbounded(dimension: usize) -> Self {
        Self { dimension, bounded: Vec::new() }
    }

    pub fn dimension(&self) -> usize {
        self.dimension
    }

    /// Whether `point` is finite and within the bounds, ends included.
    #[inline]
    pub fn contains(&self, point: &[f64]) -> bool {
        all_finite(point) && self.bounded.iter().all(|b| (b.low..=b.high).contains(&point[b.index]))
    }

    /// Writes the point for `free` and returns the log-Jacobian. That is −∞ if the point overflows
    /// or rounds onto a bound, where the density must not be called.
    #[inline]
    pub fn constrain(&self, free: &[f64], point: &mut [f64]) -> f64 {
        point.copy_from_slice(free);
        let (mut log_jacobian, mut inside) = (0.0, all_finite(free));
        for limits in &self.bounded {
            let (x, log_slope) = limits.constrain(free[limits.index]);
            point[limits.index] = x;
            log_jacobian += log_slope;
            inside &= limits.low < x && x < limits.high;
        }
        if inside { log_jacobian } else { f64::NEG_INFINITY }
    }

    /// Writes the free form of `point`.
    pub fn release(&self, point: &[f64], free: &mut [f64]) {
        free.copy_from_slice(point);
        for limits in &self.bounded {
            free[limits.index] = limits.release(point[limits.index]);
        }
    }

    /// Turns the log-density's gradient at `point` into that of the free form's log-density.
    #[inline]
    pub fn pull_back(&self, point: &[f64], gradient: &mut [f64]) {
        for limits in &self.bounded {
            let (slope, of_log_jacobian) = limits.slopes(point[limits.index]);
            gradient[limits.index] = gradient[limits.index] * slope + of_log_jacobian;
        }
    }
}

#[inline]
pub fn all_finite(values: &[f64]) -> bool {
    values.iter().fold(true, |all, value| all & value.is_finite())
}
