//! Where the cells of each column go.

use crate::memory::with_capacity;
use crate::{Result, ensure};

/// Describes the columns in the order of the output.
pub struct Layout<'a> {
    pub is_numeric: &'a [bool],
    /// One for each numeric column.
    pub means: &'a [f64],
    pub scales: &'a [f64],
    /// Output columns, or −1 for none. Each input column has a run of them: one for a missing cell,
    /// and then one for a number or for each level. Those of a later run are all higher.
    pub outputs: &'a [i32],
    /// The length of each run.
    pub lengths: &'a [i64],
    pub n_outputs: usize,
}

/// `index` is its place among the columns of its own kind.
pub(super) enum Column<'a> {
    Numeric { index: usize, mean: f64, scale: f64, flag: i32, output: i32 },
    Categorical { index: usize, outputs: &'a [i32] },
}

impl<'a> Layout<'a> {
    pub(super) fn columns(
        &self,
        n_numeric: usize,
        n_categorical: usize,
    ) -> Result<Vec<Column<'a>>> {
        ensure!(
            self.means.len() == n_numeric && self.scales.len() == n_numeric,
            "mean_ and scale_ must have one entry for each of the {n_numeric} numeric columns"
        );
        let highest = self.outputs.iter().copied().fold(-1, i32::max);
        ensure!(
            self.is_numeric.iter().filter(|&&is| is).count() == n_numeric
                && self.is_numeric.len() == n_numeric + n_categorical
                && self.lengths.len() == self.is_numeric.len()
                && i128::from(highest) < self.n_outputs as i128,
            "the layout of the output does not fit the columns"
        );
        let mut columns = with_capacity(self.lengths.len())?;
        let (mut rest, mut numbers) = (self.outputs, 0);
        for (&is_numeric, &length) in self.is_numeric.iter().zip(self.lengths) {
            let outputs = rest.split_off(..length as usize).unwrap_or_default();
            ensure!(!is_numeric || outputs.len() == 2, "a numeric column must have two outputs");
            columns.push(if is_numeric {
                let (mean, scale) = (self.means[numbers], self.scales[numbers]);
                Column::Numeric {
                    index: numbers,
                    mean,
                    scale,
                    flag: outputs[0],
                    output: outputs[1],
                }
            } else {
                Column::Categorical { index: columns.len() - numbers, outputs }
            });
            numbers += usize::from(is_numeric);
        }
        Ok(columns)
    }
}
