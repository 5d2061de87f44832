//! Where each column of a matrix lies, and how widely it spreads.
//!
//! Sums are taken about the heaviest row, `d = x − pivot`, so that they lose no digits to an offset
//! and are exactly 0 for a constant column. Then `mean = pivot + E d` and `σ² = E d² − (E d)²`.
//! Sparse rows must not store a column twice. Rows of weight 0 are left out.

use std::ops::Range;

use ndarray::Array1;

use super::moments::{Moments, SQUARABLE};
use super::rows::{Matrix, Row, Rows};
use crate::linalg::vector::add_to;
use crate::memory::{collect, filled, push, reserve, zeros, zeros_array};
use crate::runtime::blocks;
use crate::simd::Real;
use crate::{Context, Result, dispatch, ensure, with_rows};

/// The weighted moments of each column, its zeros included.
#[derive(Clone, Debug)]
pub struct ColumnStatistics {
    /// Of all the rows.
    pub weight: f64,
    pub means: Array1<f64>,
    pub sds: Array1<f64>,
    /// The share of the weight on rows that are not 0 in the column. Exactly 1 if none is.
    pub densities: Array1<f64>,
}

impl ColumnStatistics {
    /// Fails on a value that is not finite.
    pub fn new(context: &Context, x: Matrix, weights: Option<&[f64]>) -> Result<Self> {
        let (n_rows, n_cols) = (x.n_rows(), x.n_cols());
        ensure!(weights.is_none_or(|w| w.len() == n_rows), "one weight per row is needed");
        let zeros = || zeros_array(n_cols);
        let mut all = Self { weight: 0.0, means: zeros()?, sds: zeros()?, densities: zeros()? };
        let Some(mut pass) = Pass::new(x, weights)? else { return Ok(all) };
        let mut sums = pass.run(context)?;
        if pass.choose_units(&sums) {
            sums = pass.run(context)?;
        }
        all.weight = sums.weight * pass.heaviest;
        for column in 0..n_cols {
            let [stored, first, second, _] = pass.totals(&sums, column);
            let (mean, unit) = (first / sums.weight, pass.units[column]);
            all.means[column] = pass.pivots[column] + mean / unit;
            all.sds[column] = (second / sums.weight - mean * mean).abs().sqrt() / unit;
            all.densities[column] = stored / sums.weight;
        }
        if let Some(column) = all.sds.iter().position(|sd| !sd.is_finite()) {
            x.check_finite(context, "X")?;
            ensure!(false, "column {column} of X has values too large to sum: rescale it");
        }
        Ok(all)
    }

    pub fn moments(&self, column: usize) -> Moments {
        Moments { weight: self.weight, mean: self.means[column], sd: self.sds[column] }
    }

    /// Takes in the statistics of other rows.
    pub fn merge(&mut self, other: &Self) {
        if other.weight == 0.0 {
            return;
        }
        let share = other.weight / (self.weight + other.weight);
        for column in 0..self.means.len() {
            let both = self.moments(column).merge(other.moments(column));
            (self.means[column], self.sds[column]) = (both.mean, both.sd);
            self.densities[column] += share * (other.densities[column] - self.densities[column]);
        }
        self.weight += other.weight;
    }
}

/// For each column: `Σ w` over its non-zero values, and `Σ w d`, `Σ w d²` and `Σ w |d|`.
const N_SUMS: usize = 4;

/// Dense rows keep the sums kind by kind, to vectorise. Sparse rows keep them column by column, to
/// touch one cache line per entry, and leave the zeros out of all four.
struct Sums {
    weight: f64,
    values: Vec<f64>,
}

struct Pass<'a> {
    x: Matrix<'a>,
    weights: Option<&'a [f64]>,
    /// The weight of the pivot row, which the others are taken relative to.
    heaviest: f64,
    pivots: Vec<f64>,
    /// A factor on `d`, which is 1 unless its squares would leave the range of floats.
    units: Vec<f64>,
}

impl<'a> Pass<'a> {
    /// None if no row has weight.
    fn new(x: Matrix<'a>, weights: Option<&'a [f64]>) -> Result<Option<Self>> {
        let (pivot_row, heaviest) = match weights {
            Some(weights) => weights
                .iter()
                .copied()
                .enumerate()
                .fold((0, 0.0), |best, row| if row.1 > best.1 { row } else { best }),
            None => (0, x.n_rows().min(1) as f64),
        };
        if heaviest == 0.0 {
            return Ok(None);
        }
        let (mut pivots, units) = (zeros(x.n_cols())?, filled(1.0, x.n_cols())?);
        with_rows!(x, x => x.row(pivot_row).add_scaled_to(1.0, &mut pivots));
        Ok(Some(Self { x, weights, heaviest, pivots, units }))
    }

    fn run(&self, context: &Context) -> Result<Sums> {
        let (n_rows, n_sums) = (self.x.n_rows(), N_SUMS * self.pivots.len());
        let n_stored = with_rows!(self.x, x => x.values().len());
        // A part has enough entries to repay its own sums.
        let n_parts = (n_stored / (8 * n_sums).max(1 << 16)).max(1);
        let merge = |total: &mut Option<Sums>, part: Sums| match total {
            Some(total) => {
                total.weight += part.weight;
                add_to(&mut total.values, &part.values);
            }
            None => *total = Some(part),
        };
        let parts = blocks(n_rows, n_rows.div_ceil(n_parts));
        let total = context.fold(parts, n_stored, |rows| self.sum_rows(rows), None, merge)?;
        Ok(total.expect("there is a row"))
    }

    fn sum_rows(&self, rows: Range<usize>) -> Result<Sums> {
        let mut sums = Sums { weight: 0.0, values: zeros(N_SUMS * self.pivots.len())? };
        with_rows!(self.x, x => dispatch!(_ => for row in rows.clone() {
            let weight = self.weights.map_or(1.0, |weights| weights[row] / self.heaviest);
            if weight > 0.0 {
                sums.weight += weight;
                self.add_row(x.row(row), weight, &mut sums.values);
            }
        }));
        Ok(sums)
    }

    #[inline(always)]
    fn add_row<T: Real>(&self, row: Row<T>, weight: f64, sums: &mut [f64]) {
        let n = self.pivots.len();
        let (pivots, units) = (&self.pivots[..], &self.units[..n]);
        if let Row::Dense(values) = row {
            let (stored, rest) = sums.split_at_mut(n);
            let (firsts, rest) = rest.split_at_mut(n);
            let (seconds, sizes) = rest.split_at_mut(n);
            let (values, sizes) = (&values[..n], &mut sizes[..n]);
            for j in 0..n {
                let x = values[j].as_f64();
                let d = (x - pivots[j]) * units[j];
                stored[j] += if x == 0.0 { 0.0 } else { weight };
                firsts[j] += weight * d;
                seconds[j] += weight * d * d;
                sizes[j] += weight * d.abs();
            }
            return;
        }
        let columns = sums.as_chunks_mut::<N_SUMS>().0;
        row.for_each(
            #[inline(always)]
            |j, x| {
                if x.as_f64() != 0.0 {
                    let d = (x.as_f64() - pivots[j]) * units[j];
                    let terms = [weight, weight * d, weight * d * d, weight * d.abs()];
                    (0..N_SUMS).for_each(|kind| columns[j][kind] += terms[kind]);
                }
            },
        );
    }

    /// The sums of one column, with its zeros.
    fn totals(&self, sums: &Sums, column: usize) -> [f64; N_SUMS] {
        if !self.x.is_sparse() {
            return std::array::from_fn(|kind| sums.values[kind * self.pivots.len() + column]);
        }
        let [stored, first, second, size] = sums.values.as_chunks().0[column];
        // Exactly 0 for a column without zeros: both weights were summed in the same order.
        let (zeros, d) = (sums.weight - stored, -self.pivots[column] * self.units[column]);
        [stored, first + zeros * d, second + zeros * d * d, size + zeros * d.abs()]
    }

    /// Whether some column needs other units, and so another pass.
    fn choose_units(&mut self, sums: &Sums) -> bool {
        let mut is_needed = false;
        for column in 0..self.units.len() {
            let size = self.totals(sums, column)[3] / sums.weight;
            if size > 0.0 && !SQUARABLE.contains(&size) {
                self.units[column] = if size < 1.0 { 1e170 } else { 1e-170 };
                is_needed = true;
            }
        }
        is_needed
    }
}

/// A centre and a spread of each column that no outlier can move, from a few rows.
#[derive(Clone, Debug)]
pub struct RobustStatistics {
    pub medians: Array1<f64>,
    /// The median of the distances from the median that are not 0; or 0 if all are.
    pub deviations: Array1<f64>,
}

impl RobustStatistics {
    /// From at most `n_sampled` rows, spread evenly over those that have weight. They should be few.
    pub fn new(x: Matrix, weights: Option<&[f64]>, n_sampled: usize) -> Result<Self> {
        let n_cols = x.n_cols();
        let weighted = (0..x.n_rows()).filter(|&row| weights.is_none_or(|w| w[row] > 0.0));
        let step = |count: usize| count.div_ceil(n_sampled).max(1);
        let rows = match weights {
            Some(_) => collect(weighted.clone().step_by(step(weighted.count())))?,
            None => collect((0..x.n_rows()).step_by(step(x.n_rows())))?,
        };
        let mut all = Self { medians: zeros_array(n_cols)?, deviations: zeros_array(n_cols)? };
        // Sparse rows may be in any order, and leave most columns empty.
        let mut entries = Vec::new();
        for &row in rows.iter().filter(|_| x.is_sparse()) {
            with_rows!(x, x => if let Row::Sparse { columns, values } = x.row(row) {
                reserve(&mut entries, columns.len())?;
                entries.extend(columns.iter().zip(values).map(|(&j, x)| (j as usize, x.as_f64())));
            });
        }
        entries.sort_unstable_by_key(|&(column, _)| column);
        let stored = collect(entries.chunk_by(|a, b| a.0 == b.0))?;
        let n_seen = if x.is_sparse() { stored.len() } else { n_cols * rows.len().min(1) };
        let (n, network) = (rows.len(), sorting_network(rows.len())?);
        let mut values = zeros::<[f64; LANES]>(n)?;
        for group in blocks(n_seen, LANES) {
            values.fill([0.0; LANES]);
            if x.is_sparse() {
                for (lane, entries) in stored[group.clone()].iter().enumerate() {
                    values.iter_mut().zip(*entries).for_each(|(row, entry)| row[lane] = entry.1);
                }
            } else {
                with_rows!(x, x => for (values, &row) in values.iter_mut().zip(&rows) {
                    let own = &x.values()[row * n_cols..][group.clone()];
                    values.iter_mut().zip(own).for_each(|(value, x)| *value = x.as_f64());
                });
            }
            sort_lanes(&mut values, &network);
            let medians = values[n / 2];
            for row in &mut values {
                *row = std::array::from_fn(|lane| (row[lane] - medians[lane]).abs());
            }
            sort_lanes(&mut values, &network);
            for (lane, seen) in group.enumerate() {
                let column = if x.is_sparse() { stored[seen][0].0 } else { seen };
                let n_equal = values.iter().take_while(|row| row[lane] == 0.0).count();
                all.medians[column] = medians[lane];
                all.deviations[column] = values.get((n_equal + n) / 2).map_or(0.0, |row| row[lane]);
            }
        }
        Ok(all)
    }
}

/// The upper one, of at least one value. It reorders them.
pub fn median(values: &mut [f64]) -> f64 {
    *values.select_nth_unstable_by(values.len() / 2, f64::total_cmp).1
}

/// Columns that are sorted side by side.
const LANES: usize = 8;

/// The comparisons that sort any `n` values: Batcher's odd-even merges.
fn sorting_network(n: usize) -> Result<Vec<[usize; 2]>> {
    let mut pairs = Vec::new();
    for level in 0..n.next_power_of_two().ilog2() {
        let sorted = 1 << level;
        for gap in (0..=level).rev().map(|power| 1 << power) {
            for i in gap % sorted..n.saturating_sub(gap) {
                let leads = (i - gap % sorted) / gap % 2 == 0;
                if leads && i / (2 * sorted) == (i + gap) / (2 * sorted) {
                    push(&mut pairs, [i, i + gap])?;
                }
            }
        }
    }
    Ok(pairs)
}

fn sort_lanes(values: &mut [[f64; LANES]], network: &[[usize; 2]]) {
    dispatch!(_ => for &[i, j] in network {
        let (a, b) = (values[i], values[j]);
        values[i] = std::array::from_fn(|lane| if b[lane] < a[lane] { b[lane] } else { a[lane] });
        values[j] = std::array::from_fn(|lane| if b[lane] < a[lane] { a[lane] } else { b[lane] });
    })
}
