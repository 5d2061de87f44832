//! The gradient in all columns: it confirms minima, and ranks the columns as candidates.

use crate::linalg::vector::largest_by;
use crate::linear::columns::Columns;
use crate::linear::passes::Examples;
use crate::memory::{collect, copied, resize};
use crate::{Context, Result};

/// The candidates may always hold so many values; otherwise half as many as the data.
pub const FEW_VALUES: usize = 1 << 22;

/// The candidates, for none in use and for each in use.
const LEAST_CANDIDATES: usize = 128;
const CANDIDATES_PER_COLUMN: usize = 3;

pub struct Screen<'a> {
    pub context: &'a Context<'a>,
    pub examples: Examples<'a>,
    pub columns: &'a Columns,
    /// Those that have weight.
    pub rows: &'a [usize],
    /// For each point of the batch, the mean loss's derivative in every row's score.
    pub batch: Vec<f64>,
}

impl Screen<'_> {
    /// Adds a point to the batch. Its `slopes` are for the `rows`, and sum over this `weight`.
    pub fn add(&mut self, slopes: &[f64], weight: f64) -> Result<()> {
        let first = self.batch.len();
        resize(&mut self.batch, first + self.examples.labels.len(), 0.0)?;
        for (row, slope) in self.rows.iter().zip(slopes) {
            self.batch[first + row] = slope / weight;
        }
        Ok(())
    }

    /// Empties the batch. Returns its gradients one after another, from one pass over the data.
    pub fn gradients(&mut self) -> Result<Vec<f64>> {
        let gradients = self.examples.sum_of_rows(self.context, self.columns, &self.batch)?;
        self.batch.clear();
        Ok(gradients)
    }

    /// The weakest lasso term that holds all coefficients at 0, apart from those `excepted`.
    pub fn strongest_pull(&self, gradient: &[f64], excepted: &[usize]) -> Result<f64> {
        let mut pulls = copied(&gradient[..self.columns.len()])?;
        excepted.iter().for_each(|&position| pulls[position] = 0.0);
        Ok(largest_by([&pulls, &self.columns.scales], |[pull, scale]| pull.abs() / scale))
    }

    /// The columns `in_use`, and `breadth` times the usual number of those that are nearest to
    /// entering. None if they would take too much memory.
    pub fn candidates(
        &self,
        gradient: &[f64],
        lasso: f64,
        in_use: &[usize],
        breadth: usize,
    ) -> Result<Option<Vec<usize>>> {
        let (Columns { scales, densities, .. }, shape) = (self.columns, self.examples.shape());
        let count = breadth * (LEAST_CANDIDATES + CANDIDATES_PER_COLUMN * in_use.len());
        let mut kept = collect(0..scales.len())?;
        if 2 * count < kept.len() {
            let mut distances =
                collect(gradient.iter().zip(scales).map(|(g, s)| lasso * s - g.abs()))?;
            in_use.iter().for_each(|&position| distances[position] = f64::NEG_INFINITY);
            let farthest = *copied(&distances)?.select_nth_unstable_by(count, f64::total_cmp).1;
            kept.retain(|&position| distances[position] <= farthest);
        }
        let per_row: f64 =
            kept.iter().map(|&j| if shape.is_sparse { densities[j] } else { 1.0 }).sum();
        let most = FEW_VALUES.max(shape.n_stored / 2);
        Ok((per_row * self.rows.len() as f64 <= most as f64).then_some(kept))
    }
}
