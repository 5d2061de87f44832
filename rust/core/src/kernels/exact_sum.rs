//! Sums of scaled rows in twice the precision: on unscaled columns the terms of a weight vector can
//! exceed their sum by ten orders.

use crate::data::Row;
use crate::memory::zeros;
use crate::simd::Real;
use crate::{Result, dispatch};

/// A vector, each of whose entries is a sum `high + low` of two floats.
pub struct ExactSum {
    highs: Vec<f64>,
    lows: Vec<f64>,
}

impl ExactSum {
    pub fn zeros(len: usize) -> Result<Self> {
        Ok(Self { highs: zeros(len)?, lows: zeros(len)? })
    }

    pub fn copy_from(&mut self, other: &Self) {
        self.highs.copy_from_slice(&other.highs);
        self.lows.copy_from_slice(&other.lows);
    }

    /// `self += scale × row`.
    pub fn add<T: Real>(&mut self, scale: f64, row: Row<T>) {
        let (highs, lows) = (&mut self.highs[..], &mut self.lows[..]);
        dispatch!(_ => match row {
            Row::Dense(values) => for ((high, low), value) in highs.iter_mut().zip(lows).zip(values) {
                add_product(high, low, scale, value.as_f64());
            },
            Row::Sparse { columns, values } => for (&column, value) in columns.iter().zip(values) {
                let column = column as usize;
                add_product(&mut highs[column], &mut lows[column], scale, value.as_f64());
            },
        });
    }

    pub fn rounded(&self) -> impl Iterator<Item = f64> {
        self.highs.iter().zip(&self.lows).map(|(high, low)| high + low)
    }

    pub fn into_rounded(mut self) -> Vec<f64> {
        self.highs.iter_mut().zip(self.lows).for_each(|(high, low)| *high += low);
        self.highs
    }
}

pub(super) fn exact_total(terms: &[f64]) -> f64 {
    let (mut high, mut low) = (0.0, 0.0);
    terms.iter().for_each(|&term| add_exactly(&mut high, &mut low, term));
    high + low
}

/// Knuth's two-sum: `low` collects what rounding drops from `high`.
#[inline(always)]
fn add_exactly(high: &mut f64, low: &mut f64, term: f64) {
    let sum = *high + term;
    let part = sum - *high;
    *low += (*high - (sum - part)) + (term - part);
    *high = sum;
}

#[inline(always)]
fn add_product(high: &mut f64, low: &mut f64, a: f64, b: f64) {
    add_exactly(high, low, a * b);
    *low += a.mul_add(b, -(a * b));
}
