//! A Gram matrix that the user has computed.

use super::function::roundoff;
use super::gram::{Filler, Gram, Terms, padded};
use crate::data::{Dense, Rows};
use crate::simd::Real;
use crate::{Context, Result};

pub(super) struct StoredGram<'a, V> {
    values: Dense<'a, V>,
    magnitude: f64,
}

impl<'a, V: Real> StoredGram<'a, V> {
    pub fn new(values: Dense<'a, V>) -> Self {
        let diagonal = (0..values.n_rows()).map(|i| values.row_slice(i)[i].as_f64().abs());
        Self { values, magnitude: diagonal.fold(0.0, f64::max) }
    }
}

/// Copies the given columns of `row` to the start of `line`.
pub(super) fn gather<V: Real, T: Real>(row: &[V], columns: &[u32], line: &mut [T]) {
    for (value, &column) in line.iter_mut().zip(columns) {
        *value = T::from_f64(row[column as usize].as_f64());
    }
    line[columns.len()..].fill(T::zero());
}

impl<V: Real> Gram<f64> for StoredGram<'_, V> {
    fn columns(&self, _: &Context, columns: &[u32]) -> Result<Filler<'_, f64>> {
        let columns = columns.to_vec();
        Ok(Box::new(move |_, rows, out| {
            for (&row, line) in rows.iter().zip(out.chunks_mut(padded::<f64>(columns.len()))) {
                gather(self.values.row_slice(row as usize), &columns, line);
            }
            Ok(())
        }))
    }

    fn magnitude(&self) -> f64 {
        self.magnitude
    }

    fn rounding(&self, _: u32) -> f64 {
        self.magnitude * roundoff::<f64>()
    }

    fn nanos_per_value(&self) -> f64 {
        2.0
    }

    fn has_product(&self) -> bool {
        true
    }

    /// By symmetry it reads along the terms' rows, which is kind to the memory.
    fn add_product(
        &self,
        context: &Context,
        rows: &[u32],
        terms: Terms,
        sums: &mut [f64],
    ) -> Result<()> {
        let runs = rows.chunks(512).zip(sums.chunks_mut(512));
        context.for_each(runs, rows.len() * terms.0.len(), |(rows, sums)| {
            for (&point, coefficient) in terms.0.iter().zip(terms.1) {
                let line = self.values.row_slice(point as usize);
                for (sum, &row) in sums.iter_mut().zip(rows) {
                    *sum += coefficient * line[row as usize].as_f64();
                }
            }
            Ok(())
        })
    }
}
