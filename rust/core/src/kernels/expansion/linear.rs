//! The outputs of a linear model, from its weight vectors.

use std::ops::Range;

use ndarray::Array2;

use crate::data::{Matrix, Rows, UsedColumns};
use crate::linalg::product::{Layout, multiply, run_length};
use crate::linalg::vector::add_scaled;
use crate::memory::{collect, with_capacity, zeros, zeros_array};
use crate::runtime::blocks;
use crate::simd::Real;
use crate::{Context, Result, ensure, with_rows};

pub(super) struct LinearWeights {
    pub n_outputs: usize,
    pub n_cols: usize,
    storage: Storage,
}

enum Storage {
    /// Output after output, for dense rows.
    ByOutput(Vec<f64>),
    /// A row for each column that is in use: a sparse entry wants all its outputs in one place.
    ByColumn(Option<UsedColumns>, Array2<f64>),
}

impl LinearWeights {
    /// From a row for each output.
    pub fn new(context: &Context, weights: Matrix) -> Result<Self> {
        let (n_outputs, n_cols) = (weights.n_rows(), weights.n_cols());
        ensure!(n_outputs > 0 && n_cols > 0, "coef_ must not be empty");
        weights.check_finite(context, "coef_")?;
        if !weights.is_sparse() {
            let values = with_rows!(weights, w => collect(w.values().iter().map(|w| w.as_f64()))?);
            return Ok(Self { n_outputs, n_cols, storage: Storage::ByOutput(values) });
        }
        let used = UsedColumns::new(weights)?;
        let compact = used.as_ref().map_or(weights, |used| used.compact(weights));
        let mut by_column: Array2<f64> = zeros_array((compact.n_cols(), n_outputs))?;
        with_rows!(compact, weights => for output in 0..n_outputs {
            weights.row(output).for_each(|place, w| by_column[[place, output]] += w.as_f64());
        });
        Ok(Self { n_outputs, n_cols, storage: Storage::ByColumn(used, by_column) })
    }

    /// The rough time of one row. A sparse one is taken to have some dozens of entries.
    pub fn row_nanos(&self) -> f64 {
        let entries = if matches!(self.storage, Storage::ByOutput(_)) { self.n_cols } else { 256 };
        (entries * (self.n_outputs + 2) / 8 + 2 * self.n_outputs) as f64
    }

    /// The outputs of some rows of `x`, row after row.
    pub fn values(&self, x: Matrix, rows: Range<usize>, intercepts: &[f64]) -> Result<Vec<f64>> {
        let n_outputs = self.n_outputs;
        let mut values = with_capacity(rows.len() * n_outputs)?;
        match &self.storage {
            Storage::ByOutput(weights) => {
                let layout = Layout::by_output(n_outputs, self.n_cols);
                let stride = run_length(x).min(rows.len().next_multiple_of(4));
                let mut products = zeros(n_outputs * stride)?;
                for run in blocks(rows.len(), stride) {
                    let own = rows.start + run.start..rows.start + run.end;
                    multiply(x, own, layout, weights, &mut products);
                    if let [intercept] = intercepts {
                        values.extend(products[..run.len()].iter().map(|p| p + intercept));
                        continue;
                    }
                    for row in 0..run.len() {
                        let each = intercepts.iter().enumerate();
                        values.extend(each.map(|(output, b)| products[output * stride + row] + b));
                    }
                }
            }
            Storage::ByColumn(used, weights) => {
                let weights = weights.as_slice().expect("it was made in C order");
                with_rows!(x, x => for (index, row) in rows.enumerate() {
                    values.extend_from_slice(intercepts);
                    let sums = &mut values[index * n_outputs..];
                    x.row(row).for_each(|column, value| {
                        match used.as_ref().map_or(Some(column), |used| used.place(column)) {
                            Some(place) => {
                                let weights = &weights[place * n_outputs..][..n_outputs];
                                add_scaled(sums, value.as_f64(), weights);
                            }
                            // What is not finite must show in the outputs.
                            None => sums[0] += 0.0 * value.as_f64(),
                        }
                    });
                });
            }
        }
        Ok(values)
    }
}
