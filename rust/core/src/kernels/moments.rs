//! Weighted sums over the rows of a data matrix.

use ndarray::ArrayView2;

use super::expansion::{Group, count_outputs};
use crate::data::{Matrix, Row, Rows};
use crate::memory::Buffer;
use crate::simd::Real;
use crate::{Context, Result, dispatch, ensure, with_rows};

/// Rows between two looks at the stop flag, for about a million values.
fn rows_per_check(x: Matrix) -> usize {
    let stored = with_rows!(x, rows => rows.values().len());
    ((x.n_rows() << 20) / stored.max(1)).max(1)
}

/// The sum of the columns' weighted variances. Sparse rows must be canonical.
pub fn total_variance(context: &Context, x: Matrix, weights: Option<&[f64]>) -> Result<f64> {
    let (n_rows, n_cols) = (x.n_rows(), x.n_cols());
    ensure!(
        n_rows > 0 && weights.is_none_or(|w| w.len() == n_rows),
        "one weight per row is needed"
    );
    ensure!(n_cols > 0, "X must have a column");
    let weight = |row: usize| weights.map_or(1.0, |weights| weights[row]);
    // Moments about a row of the data lose no digits to an offset.
    let heaviest = (0..n_rows).rev().max_by(|&a, &b| weight(a).total_cmp(&weight(b))).unwrap_or(0);
    let mut storage = Buffer::<f64>::zeros_2d(4, n_cols)?;
    let (shifts, rest) = storage.split_at_mut(n_cols);
    let (stored_weights, rest) = rest.split_at_mut(n_cols);
    let (firsts, seconds) = rest.split_at_mut(n_cols);
    with_rows!(x, rows => rows.row(heaviest).add_scaled_to(1.0, shifts));
    let (mut total_weight, interval) = (0.0, rows_per_check(x));
    for row in (0..n_rows).filter(|&row| weight(row) > 0.0) {
        if row % interval == 0 {
            context.check()?;
        }
        let weight = weight(row);
        total_weight += weight;
        with_rows!(x, rows => match rows.row(row) {
            Row::Dense(values) => add_moments(values, weight, shifts, firsts, seconds),
            sparse => sparse.for_each(|column, value| {
                let deviation = value.as_f64() - shifts[column];
                stored_weights[column] += weight;
                firsts[column] += weight * deviation;
                seconds[column] += weight * deviation * deviation;
            }),
        });
    }
    let variance = |column: usize| {
        let zeros = if x.is_sparse() { total_weight - stored_weights[column] } else { 0.0 };
        let mean = (firsts[column] - zeros * shifts[column]) / total_weight;
        (seconds[column] + zeros * shifts[column] * shifts[column]) / total_weight - mean * mean
    };
    let total: f64 = (0..n_cols).map(variance).sum();
    if !total.is_finite() {
        x.check_finite(context, "X")?;
    }
    ensure!(total.is_finite(), "the variance of X overflows: rescale its columns");
    Ok(total.max(0.0))
}

fn add_moments<T: Real>(row: &[T], weight: f64, shifts: &[f64], one: &mut [f64], two: &mut [f64]) {
    dispatch!(_ => for (((value, shift), one), two) in row.iter().zip(shifts).zip(one).zip(two) {
        let deviation = value.as_f64() - shift;
        *one += weight * deviation;
        *two += weight * deviation * deviation;
    });
}

/// The weight vector of each output of a linear [`Expansion`](super::Expansion) on the rows of `x`.
/// `balanced` is as for `combine_rows`, where an output's coefficients do nearly sum to 0.
pub fn linear_weights(
    context: &Context,
    x: Matrix,
    (coefficients, groups): (ArrayView2<f64>, &[Group]),
    balanced: bool,
) -> Result<Vec<Buffer<f64>>> {
    let mut terms = vec![(vec![], vec![]); count_outputs(groups, coefficients, x.n_rows())?];
    let mut start = 0;
    for group in groups {
        for (line, &output) in coefficients.rows().into_iter().zip(&group.outputs) {
            let used = (start..start + group.len).filter(|&row| line[row] != 0.0);
            terms[output].extend(used.map(|row| (row as u32, line[row])));
        }
        start += group.len;
    }
    let nanos = with_rows!(x, x => x.values().len()) + terms.len() * x.n_cols();
    context.map(terms.iter(), nanos, |(rows, values): &(Vec<u32>, Vec<f64>)| {
        // Assigned coefficients need not be balanced.
        let (sum, mass) = values.iter().fold((0f64, 0.0), |(s, m), v| (s + v, m + v.abs()));
        combine_rows(context, x, (rows, values), balanced && sum.abs() <= 1e-3 * mass)
    })
}

/// `Σ coefficients[j] × x[rows[j]]`, summed in twice the precision: on unscaled columns the terms
/// can exceed their sum by ten orders.
///
/// `balanced` says that the coefficients sum to 0 but for rounding. That remainder is then taken
/// off the first row's, so that it cannot multiply a column's offset.
pub(super) fn combine_rows(
    context: &Context,
    x: Matrix,
    (rows, coefficients): (&[u32], &[f64]),
    balanced: bool,
) -> Result<Buffer<f64>> {
    ensure!(
        rows.len() == coefficients.len() && rows.iter().all(|&row| (row as usize) < x.n_rows()),
        "the coefficients do not match the {} support vectors",
        x.n_rows()
    );
    let (mut highs, mut lows) = (Buffer::zeros(x.n_cols())?, Buffer::zeros(x.n_cols())?);
    let (mut high, mut low) = (0.0, 0.0);
    coefficients.iter().for_each(|&term| add_exactly(&mut high, &mut low, term));
    let remainder = rows.first().filter(|_| balanced).map(|row| (row, -(high + low)));
    let interval = rows_per_check(x);
    let terms = rows.iter().zip(coefficients.iter().copied()).chain(remainder);
    for (index, (&row, coefficient)) in terms.enumerate() {
        if (index + 1) % interval == 0 {
            context.check()?;
        }
        with_rows!(x, x => add_row(x.row(row as usize), coefficient, &mut highs, &mut lows));
    }
    highs.iter_mut().zip(lows.iter()).for_each(|(high, low)| *high += low);
    Ok(highs)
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

fn add_row<T: Real>(row: Row<T>, scale: f64, highs: &mut [f64], lows: &mut [f64]) {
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
