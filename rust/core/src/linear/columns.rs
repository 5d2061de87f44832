//! The solver's coordinates: the columns that vary, centred and scaled.
//!
//! The data is not rewritten. A coefficient is `scale × θ`, and the centres move into the intercept,
//! so the objective is the same and only its conditioning changes.

use super::data::{Data, Pass, Run};
use super::vector::add_to;
use crate::data::{Row, Rows};
use crate::memory::{Buffer, filled};
use crate::runtime::blocks;
use crate::simd::Real;
use crate::{Context, Result, dispatch, ensure, with_rows};

/// Dense rows that are enough for the moments, which need not be exact.
const SAMPLE_ROWS: usize = 2048;

/// Rows from which a column's typical deviation is taken.
const TYPICAL_ROWS: usize = 16;

/// A standard deviation this many typical deviations is the work of outliers.
const OUTLYING: f64 = 1e4;

/// A smaller deviation would need a coefficient that overflows.
const LEAST_DEVIATION: f64 = 1e-300;

/// One entry per column in each.
#[derive(Default)]
pub struct Columns {
    /// In the data. They increase.
    pub indices: Vec<usize>,
    /// Of the shifted values.
    pub centres: Vec<f64>,
    pub scales: Vec<f64>,
    /// Of the scaled column: below 1 where the ridge penalty adds to the scale.
    pub variances: Vec<f64>,
    /// A factor on the gradient in the test for convergence. An outlier inflates the standard
    /// deviation, and would hide the gradient of all other rows.
    pub strictness: Vec<f64>,
    /// The share of the rows, by weight, that store a value; in dense data, one other than the usual.
    pub densities: Vec<f64>,
}

impl Columns {
    pub fn len(&self) -> usize {
        self.indices.len()
    }

    /// The columns at these positions.
    pub fn select(&self, kept: &[usize]) -> Self {
        let pick = |values: &[f64]| kept.iter().map(|&j| values[j]).collect();
        Self {
            indices: kept.iter().map(|&j| self.indices[j]).collect(),
            centres: pick(&self.centres),
            scales: pick(&self.scales),
            variances: pick(&self.variances),
            strictness: pick(&self.strictness),
            densities: pick(&self.densities),
        }
    }
}

/// The columns that can carry a coefficient, and the [`Data::shift`] that they need.
///
/// `ridge` is the variance at which the data's curvature equals the penalty's.
pub fn describe(
    context: &Context,
    data: Data,
    centred: bool,
    (ridge, lasso): (f64, f64),
) -> Result<(Columns, Vec<f64>)> {
    let n_cols = data.x.n_cols();
    let landmarks = landmark_rows(data);
    let pivots = pivots(data, centred)?;
    let typical = typical_deviations(data, &landmarks, &pivots)?;
    let stride = if data.x.is_sparse() { 1 } else { (data.labels.len() / SAMPLE_ROWS).max(1) };
    let mut moments = Moments::of(context, data, &pivots, stride)?;
    // Only all the rows can show that a column is constant.
    if stride > 1 && (0..n_cols).any(|j| moments.spread(j, pivots[j], centred).1 == 0.0) {
        moments = Moments::of(context, data, &pivots, 1)?;
    }

    let (mut columns, mut shift) = (Columns::default(), Vec::new());
    // Beyond this many deviations from 0, centring after the sums would cancel too many digits.
    let far = if data.x.is_sparse() { 1e2 } else { 1e4 };
    let root = ridge.sqrt();
    for index in 0..n_cols {
        let (mut centre, deviation) = moments.spread(index, pivots[index], centred);
        if !deviation.is_finite() {
            data.x.check_finite(context, "X")?;
        }
        ensure!(
            deviation < 1e300 && centre.is_finite(),
            "column {index} of X has values that are too large to sum: rescale it"
        );
        if deviation == 0.0 || deviation.max(root) < LEAST_DEVIATION {
            // A lasso term holds such a column's coefficient at 0.
            ensure!(
                deviation == 0.0 || lasso > 0.0,
                "column {index} of X varies too little to have a finite coefficient: rescale it"
            );
            continue;
        }
        let mut strictness = 1.0;
        if typical[index] > 0.0 && deviation > OUTLYING * typical[index] {
            (centre, strictness) = (pivots[index], deviation / typical[index] / OUTLYING.sqrt());
        }
        let density = moments.sum(index, 2) / moments.weight;
        if centre.abs() > far * deviation && (density == 1.0 || !data.x.is_sparse()) {
            shift.resize(n_cols, 0.0);
            shift[index] = std::mem::take(&mut centre);
        }
        let (low, high) = (deviation.min(root), deviation.max(root));
        let scale = 1.0 / (high * (1.0 + (low / high).powi(2)).sqrt());
        columns.indices.push(index);
        columns.centres.push(centre);
        columns.scales.push(scale);
        columns.variances.push((deviation * scale).powi(2));
        columns.strictness.push(strictness);
        columns.densities.push(density);
    }
    Ok((columns, shift))
}

/// A few rows of positive weight, spread over the data.
fn landmark_rows(data: Data) -> Vec<usize> {
    let n_rows = data.labels.len();
    let parts = blocks(n_rows, n_rows.div_ceil(TYPICAL_ROWS));
    parts.filter_map(|mut rows| rows.find(|&row| data.weight(row) > 0.0)).collect()
}

/// Each column's median over three rows. Sums about it do not cancel, and are exactly 0 for a
/// constant column. All 0 unless `centred`.
pub fn pivots(data: Data, centred: bool) -> Result<Vec<f64>> {
    if !centred {
        return filled(0.0, data.x.n_cols());
    }
    let landmarks = landmark_rows(data);
    let mut three = filled([0.0; 3], data.x.n_cols())?;
    for k in 0..3 {
        data.for_each_entry(landmarks[k * landmarks.len() / 3], |j, value| three[j][k] = value);
    }
    Ok(three.iter().map(|&[a, b, c]: &[f64; 3]| a.min(b).max(a.max(b).min(c))).collect())
}

/// Roughly the geometric mean of each column's non-zero distances from its pivot; 0 if none.
fn typical_deviations(data: Data, landmarks: &[usize], pivots: &[f64]) -> Result<Vec<f64>> {
    let mut exponents = filled([0u16; 2], pivots.len())?;
    for &row in landmarks {
        data.for_each_entry(row, |j, value| {
            let exponent = ((value - pivots[j]).abs().to_bits() >> 52) as u16;
            exponents[j] = [exponents[j][0] + exponent, exponents[j][1] + u16::from(exponent > 0)];
        });
    }
    let mean = |&[sum, count]: &[u16; 2]| f64::from_bits(u64::from(sum / count.max(1)) << 52);
    Ok(exponents.iter().map(mean).collect())
}

const N_SUMS: usize = 4;

/// Weighted sums over each column's stored values `x`.
pub struct Moments {
    pub weight: f64,
    /// With `d = x − pivot`: `Σ w d`, `Σ w d²`, `Σ w` and `Σ w |d|`, column by column if sparse. If
    /// dense, sum by sum, and the third leaves out values equal to the pivot.
    pub sums: Buffer<f64>,
    sparse: bool,
}

impl Moments {
    pub fn of(context: &Context, data: Data, pivots: &[f64], stride: usize) -> Result<Self> {
        let sparse = data.x.is_sparse();
        let result_len = N_SUMS * pivots.len();
        if let Some(remote) = data.remote {
            let sums = remote.moments(pivots)?;
            let (weight, sums) = (sums[result_len], Buffer::from_slice(&sums[..result_len])?);
            return Ok(Self { weight, sums, sparse });
        }
        let nanos = (data.n_stored() / stride) as f64 * if sparse { 2.0 } else { 0.5 };
        data.fold(
            context,
            Pass { stride, nanos, result_len },
            || Ok(Self { weight: 0.0, sums: Buffer::zeros(result_len)?, sparse }),
            |moments, Run { rows, .. }| {
                with_rows!(data.x, x => dispatch!(_ => for row in rows.clone() {
                    moments.add(x.row(row), data.weight(row), pivots);
                }));
                Ok(())
            },
            |total, part| {
                total.weight += part.weight;
                add_to(&mut total.sums, &part.sums);
            },
        )
    }

    #[inline(always)]
    fn add<T: Real>(&mut self, row: Row<T>, weight: f64, pivots: &[f64]) {
        if weight == 0.0 {
            return;
        }
        self.weight += weight;
        if let Row::Dense(values) = row {
            let (sums, rest) = self.sums.split_at_mut(pivots.len());
            let (squares, rest) = rest.split_at_mut(pivots.len());
            let (weights, sizes) = rest.split_at_mut(pivots.len());
            let (values, sizes) = (&values[..pivots.len()], &mut sizes[..pivots.len()]);
            for j in 0..pivots.len() {
                let distance = values[j].as_f64() - pivots[j];
                sums[j] += weight * distance;
                squares[j] += weight * distance * distance;
                weights[j] += if distance == 0.0 { 0.0 } else { weight };
                sizes[j] += weight * distance.abs();
            }
            return;
        }
        let columns = self.sums.as_chunks_mut::<N_SUMS>().0;
        row.for_each(
            #[inline(always)]
            |j, x| {
                let distance = x.as_f64() - pivots[j];
                let terms = [distance, distance, 1.0, distance.abs()];
                let factors = [weight, weight * distance, weight, weight];
                for which in 0..N_SUMS {
                    columns[j][which] += factors[which] * terms[which];
                }
            },
        );
    }

    fn sum(&self, column: usize, which: usize) -> f64 {
        self.sums[if self.sparse {
            N_SUMS * column + which
        } else {
            which * (self.sums.len() / N_SUMS) + column
        }]
    }

    /// The centre (the mean, or 0) and the root mean square distance from it.
    fn spread(&self, column: usize, pivot: f64, centred: bool) -> (f64, f64) {
        let (sum, square) = (self.sum(column, 0), self.sum(column, 1));
        // Exactly 0 for a column that every row stores: both are summed in the same order.
        let unstored = if self.sparse { self.weight - self.sum(column, 2) } else { 0.0 };
        let size = self.sum(column, 3) + (unstored * pivot).abs();
        if self.weight == 0.0 || size == 0.0 {
            return (pivot, 0.0);
        }
        let mean = if centred { (sum - unstored * pivot) / self.weight } else { 0.0 };
        let mean_square = (square + unstored * pivot * pivot) / self.weight;
        if !(1e-300..1e300).contains(&mean_square) {
            // The squares have overflowed or underflowed. This is right for values of one size.
            let varying = if unstored * pivot == 0.0 { self.sum(column, 2) } else { self.weight };
            return (pivot + mean, size / (varying.sqrt() * self.weight.sqrt()));
        }
        // The pivot may lie in rows of so little weight that the difference is lost to rounding.
        let variance = (mean_square - mean * mean).abs() + f64::EPSILON * mean_square;
        (pivot + mean, variance.sqrt())
    }
}
