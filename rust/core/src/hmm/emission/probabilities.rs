//! Matrices with a discrete distribution in each row: transitions, symbols and mixture weights.

use ndarray::{ArrayView2, ArrayViewMut, ArrayViewMut2, Dimension, Zip};

use super::interface::as_slice;
use super::rules::{LEAST_WEIGHT, Prior};
use crate::Result;
use crate::distributions::fit::moments;
use crate::random::{AliasTable, Generator};

/// Sets each row to the mode of its Dirichlet posterior. Zeros stay zero, and a row with no counts
/// stays as it is. Other entries that the prior allows are at least `least`.
pub fn estimate(
    mut rows: ArrayViewMut2<f64>,
    counts: ArrayView2<f64>,
    prior: Prior,
    least: f64,
) -> Result<()> {
    let priors = prior.shaped(rows.raw_dim())?;
    let weight = |p: f64, count: f64, prior: f64| {
        if p > 0.0 { (count + (prior - 1.0)).max(0.0) } else { 0.0 }
    };
    Zip::from(rows.rows_mut()).and(counts.rows()).and(priors.rows()).for_each(
        |row, counts, priors| {
            let total = Zip::from(&row)
                .and(counts)
                .and(priors)
                .fold(0.0, |total, &p, &count, &prior| total + weight(p, count, prior));
            if total > LEAST_WEIGHT {
                Zip::from(row).and(counts).and(priors).for_each(|p, &count, &prior| {
                    *p = moments::mean(weight(*p, count, prior), total).max(if prior >= 1.0 {
                        least.min(*p)
                    } else {
                        0.0
                    });
                });
            }
        },
    );
    Ok(())
}

/// Makes the entries sum to 1 along the last axis.
pub fn normalise<D: Dimension>(mut weights: ArrayViewMut<f64, D>) {
    for mut row in weights.rows_mut() {
        let total = row.sum();
        row /= total;
    }
}

/// Tilts two equal rows in opposite, random directions.
pub fn separate(
    mut rows: ArrayViewMut2<f64>,
    [first, second]: [usize; 2],
    generator: &mut Generator,
) {
    const LARGEST_TILT: f64 = 0.9;
    for column in 0..rows.ncols() {
        let tilt = LARGEST_TILT * (2.0 * generator.uniform() - 1.0);
        rows[[first, column]] *= 1.0 + tilt;
        rows[[second, column]] *= 1.0 - tilt;
    }
    normalise(rows);
}

/// Moves a row half way to the mean of all rows, with noise.
pub fn displace(mut rows: ArrayViewMut2<f64>, row: usize, generator: &mut Generator) {
    for mut column in rows.columns_mut() {
        column[row] = (column[row] + column.sum() / column.len() as f64) * generator.gamma(4.0);
    }
    normalise(rows);
}

/// Draws from the rows of the states that are on a path.
pub struct RowTables(Vec<Option<AliasTable>>);

impl RowTables {
    pub fn new(rows: ArrayView2<f64>, path: &[i64]) -> Result<Self> {
        let mut visited = vec![false; rows.nrows()];
        path.iter().for_each(|&state| visited[state as usize] = true);
        let table = |(row, visited): (_, bool)| {
            visited.then(|| AliasTable::new(as_slice(&row))).transpose()
        };
        rows.outer_iter().zip(visited).map(table).collect::<Result<_>>().map(Self)
    }

    pub fn draw(&self, state: usize, generator: &mut Generator) -> usize {
        self.0[state].as_ref().expect("a visited state has a table").draw(generator.bits())
    }
}

/// The first row of `width` entries that is not a probability distribution.
pub fn first_improper_row(values: &[f64], width: usize) -> Option<usize> {
    const TOLERANCE: f64 = 1.001e-5;
    values.chunks(width.max(1)).position(|row| {
        let (mut sums, mut negative) = ([0.0; 8], false);
        let (octets, rest) = row.as_chunks::<8>();
        for octet in octets {
            (0..8).for_each(|lane| sums[lane] += octet[lane]);
        }
        row.iter().for_each(|&p| negative |= p < 0.0);
        let is_normalised = (sums.iter().chain(rest).sum::<f64>() - 1.0).abs() <= TOLERANCE;
        negative || !is_normalised
    })
}
