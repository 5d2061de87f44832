//! Weighted points, to which a proposal is fitted.

use ndarray::{Array2, ArrayRef2};

use super::columns::{column, column_mut, update};
use crate::Result;
use crate::linalg::vector::{dot, sum_by};
use crate::memory::{collect, zeros_array};

/// A point is left out if its weight is under this share of a typical one.
const NEGLIGIBLE: f64 = 1e-3;

pub struct Sample {
    /// A row for each axis.
    pub points: Array2<f64>,
    /// They sum to 1.
    pub weights: Vec<f64>,
    /// How many equal weights these are worth.
    pub effective: f64,
}

/// Kish's effective size; 0 if there is no weight.
pub fn effective_size(weights: &[f64]) -> f64 {
    (total(weights).powi(2) / dot(weights, weights).max(1e-200)).max(0.0)
}

pub fn total(weights: &[f64]) -> f64 {
    sum_by([weights], |[weight]| weight)
}

impl Sample {
    /// Those of `points` that have weight. There must be some.
    pub fn new(points: &ArrayRef2<f64>, weights: &[f64]) -> Result<Self> {
        let least = NEGLIGIBLE * dot(weights, weights) / total(weights);
        let kept = collect((0..weights.len()).filter(|&i| weights[i] > least))?;
        let mut chosen = zeros_array((points.nrows(), kept.len()))?;
        for axis in 0..points.nrows() {
            let values = column(points, axis);
            column_mut(&mut chosen, axis).iter_mut().zip(&kept).for_each(|(x, &i)| *x = values[i]);
        }
        let mut weights = collect(kept.iter().map(|&i| weights[i]))?;
        let scale = total(&weights).recip();
        update(&mut weights, |weight| weight * scale);
        Ok(Self { points: chosen, effective: effective_size(&weights), weights })
    }

    pub fn dimension(&self) -> usize {
        self.points.nrows()
    }

    pub fn len(&self) -> usize {
        self.weights.len()
    }

    /// `count` points of equal weight, by systematic resampling, with a row for each.
    pub fn resampled(&self, count: usize) -> Result<Array2<f64>> {
        let mut rows = zeros_array((count, self.dimension()))?;
        let (mut index, mut reached) = (0, self.weights[0]);
        for (number, mut row) in rows.outer_iter_mut().enumerate() {
            while reached * (count as f64) < number as f64 + 0.5 && index + 1 < self.len() {
                index += 1;
                reached += self.weights[index];
            }
            row.assign(&self.points.column(index));
        }
        Ok(rows)
    }
}
