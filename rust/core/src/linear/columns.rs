//! The solver's coordinates: the columns that vary, centred and scaled.
//!
//! The data is not rewritten. A coefficient is `scale × θ`, and the centres move into the intercept,
//! so the objective is the same and only its conditioning changes.

use super::data::{Data, Pass, Run};
use super::vector::add_to;
use crate::numeric::buffer::filled;
use crate::numeric::{Buffer, Real, Row, Rows};
use crate::runtime::blocks;
use crate::{Context, Result, dispatch, ensure, with_rows};

/// Dense rows that are enough for the moments, which need not be exact.
const SAMPLE_ROWS: usize = 2048;

/// Rows from which a column's typical deviation is taken.
const TYPICAL_ROWS: usize = 16;

/// A standard deviation this many typical deviations is the work of outliers.
const OUTLYING: f64 = 1e4;

#[derive(Clone, Copy, Default)]
pub struct Column {
    pub index: usize,
    /// Of the shifted values.
    pub centre: f64,
    pub scale: f64,
    /// Of the scaled column: below 1 where the ridge penalty adds to the scale.
    pub variance: f64,
    /// A factor on the gradient in the test for convergence. An outlier inflates the standard
    /// deviation, and would hide the gradient of all other rows.
    pub strictness: f64,
    /// The share of the rows, by weight, that store a value; in dense data, one other than the usual.
    pub density: f64,
}

/// The columns that can carry a coefficient, and the [`Data::shift`] that they need.
///
/// `ridge` is the variance at which the data's curvature equals the penalty's.
pub fn describe(
    context: &Context,
    data: Data,
    centred: bool,
    ridge: f64,
) -> Result<(Vec<Column>, Vec<f64>)> {
    let n_cols = data.x.n_cols();
    let landmarks = landmark_rows(data);
    let pivots = if centred { pivots(data, &landmarks)? } else { filled(0.0, n_cols)? };
    let typical = typical_deviations(data, &landmarks, &pivots)?;
    let stride = if data.x.is_sparse() { 1 } else { (data.labels.len() / SAMPLE_ROWS).max(1) };
    let mut moments = Moments::of(context, data, &pivots, stride)?;
    // Only all the rows can show that a column is constant.
    if stride > 1 && (0..n_cols).any(|j| moments.spread(j, pivots[j], centred).1 == 0.0) {
        moments = Moments::of(context, data, &pivots, 1)?;
    }

    let (mut columns, mut shift) = (Vec::new(), Vec::new());
    // Beyond this many deviations from 0, centring after the sums would cancel too many digits.
    let far = if data.x.is_sparse() { 1e2 } else { 1e4 };
    for index in 0..n_cols {
        let (mut centre, mut deviation) = moments.spread(index, pivots[index], centred);
        if !deviation.is_finite() {
            data.x.check_finite(context, "X")?;
        }
        // Squares may have overflowed or underflowed.
        if !(1e-150..1e150).contains(&deviation) && typical[index] > 0.0 {
            deviation = typical[index];
        }
        ensure!(
            deviation < 1e300 && centre.is_finite(),
            "column {index} of X has values that are too large to sum: rescale it"
        );
        if deviation == 0.0 {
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
        let (low, high) = (deviation.min(ridge.sqrt()), deviation.max(ridge.sqrt()));
        let scale = 1.0 / (high * (1.0 + (low / high).powi(2)).sqrt());
        let variance = (deviation * scale).powi(2);
        columns.push(Column { index, centre, scale, variance, strictness, density });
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
/// constant column.
fn pivots(data: Data, landmarks: &[usize]) -> Result<Vec<f64>> {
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

/// Weighted sums over each column's stored values `x`.
pub struct Moments {
    pub weight: f64,
    /// `Σ w (x − pivot)`, `Σ w (x − pivot)²` and `Σ w`: column by column if sparse. If dense, sum by
    /// sum, and the last leaves out values equal to the pivot.
    pub sums: Buffer<f64>,
    sparse: bool,
}

impl Moments {
    pub fn of(context: &Context, data: Data, pivots: &[f64], stride: usize) -> Result<Self> {
        let sparse = data.x.is_sparse();
        let result_len = 3 * pivots.len();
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
            let (squares, weights) = rest.split_at_mut(pivots.len());
            let (values, weights) = (&values[..pivots.len()], &mut weights[..pivots.len()]);
            for j in 0..pivots.len() {
                let distance = values[j].as_f64() - pivots[j];
                sums[j] += weight * distance;
                squares[j] += weight * distance * distance;
                weights[j] += if distance == 0.0 { 0.0 } else { weight };
            }
            return;
        }
        let columns = self.sums.as_chunks_mut::<3>().0;
        row.for_each(
            #[inline(always)]
            |j, x| {
                let distance = x.as_f64() - pivots[j];
                columns[j][0] += weight * distance;
                columns[j][1] += weight * distance * distance;
                columns[j][2] += weight;
            },
        );
    }

    fn sum(&self, column: usize, which: usize) -> f64 {
        self.sums
            [if self.sparse { 3 * column + which } else { which * (self.sums.len() / 3) + column }]
    }

    /// The centre (the mean, or 0) and the root mean square distance from it.
    fn spread(&self, column: usize, pivot: f64, centred: bool) -> (f64, f64) {
        let (sum, square) = (self.sum(column, 0), self.sum(column, 1));
        // Exactly 0 for a column that every row stores: both are summed in the same order.
        let unstored = if self.sparse { self.weight - self.sum(column, 2) } else { 0.0 };
        if self.weight == 0.0 || (square == 0.0 && sum == 0.0 && unstored * pivot == 0.0) {
            return (pivot, 0.0);
        }
        let mean = if centred { (sum - unstored * pivot) / self.weight } else { 0.0 };
        let mean_square = (square + unstored * pivot * pivot) / self.weight;
        // The pivot may lie in rows of so little weight that the difference is lost to rounding.
        let variance = (mean_square - mean * mean).abs() + f64::EPSILON * mean_square;
        (pivot + mean, variance.sqrt())
    }
}
