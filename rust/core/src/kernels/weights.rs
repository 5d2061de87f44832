//! The weight vectors `Σ coefficientⱼ xⱼ` of the linear kernel.

use ndarray::ArrayView2;

use super::exact_sum::{ExactSum, exact_total};
use super::gram::Terms;
use super::groups::{Group, count_outputs};
use crate::data::{Matrix, Rows, UsedColumns};
use crate::memory::{collect, filled, push};
use crate::{Context, Result, ensure, with_rows};

/// One entry of one output's weight vector.
#[derive(Clone, Copy, Debug)]
pub struct Weight {
    pub output: usize,
    pub column: u32,
    pub value: f64,
}

/// Each output's columns and weights, without the zeros, for a linear model on the rows of `x`.
///
/// `balanced` is as for [`combine_rows`], where an output's coefficients do nearly sum to 0. The
/// `solved` weights, in order of output, replace sums whose terms cancel beyond double precision.
pub fn linear_weights(
    context: &Context,
    x: Matrix,
    coefficients: ArrayView2<f64>,
    groups: &[Group],
    balanced: bool,
    solved: &[Weight],
) -> Result<Vec<Vec<(u32, f64)>>> {
    let mut terms = filled((vec![], vec![]), count_outputs(groups, coefficients, x.n_rows())?)?;
    ensure!(
        solved.is_sorted_by_key(|weight| weight.output)
            && solved.iter().all(|w| w.output < terms.len() && (w.column as usize) < x.n_cols()),
        "the solved weights do not match the support vectors"
    );
    let mut start = 0;
    for group in groups {
        for (line, &output) in coefficients.rows().into_iter().zip(&group.outputs) {
            for row in (start..start + group.len).filter(|&row| line[row] != 0.0) {
                push(&mut terms[output].0, row as u32)?;
                push(&mut terms[output].1, line[row])?;
            }
        }
        start += group.len;
    }
    let used = UsedColumns::new(x)?;
    let x = used.as_ref().map_or(x, |used| used.compact(x));
    let nanos = with_rows!(x, x => x.values().len()) + terms.len() * x.n_cols();
    context.map(terms.iter().enumerate(), nanos, |(output, (rows, values))| {
        // Assigned coefficients need not be balanced.
        let (sum, mass) = values.iter().fold((0f64, 0.0), |(s, m), v| (s + v, m + v.abs()));
        let is_balanced = balanced && sum.abs() <= 1e-3 * mass;
        let mut weights = combine_rows(context, x, (rows, values), is_balanced)?;
        let later = &solved[solved.partition_point(|weight| weight.output < output)..];
        for &Weight { column, value, .. } in later.iter().take_while(|w| w.output == output) {
            let column = column as usize;
            if let Some(place) = used.as_ref().map_or(Some(column), |used| used.place(column)) {
                weights[place] = value;
            }
        }
        let column = |place: usize| used.as_ref().map_or(place as u32, |u| u.columns()[place]);
        let stored = weights.into_iter().enumerate().filter(|&(_, weight)| weight != 0.0);
        collect(stored.map(|(place, weight)| (column(place), weight)))
    })
}

/// `Σ coefficients[j] × x[rows[j]]`, rounded once.
///
/// `balanced` says that the coefficients sum to 0 but for rounding. That remainder is then taken
/// off the largest, so that it multiplies neither a column's offset nor an outlier, whose own
/// coefficient is tiny.
pub fn combine_rows(
    context: &Context,
    x: Matrix,
    (rows, coefficients): Terms,
    balanced: bool,
) -> Result<Vec<f64>> {
    let mut sum = ExactSum::zeros(x.n_cols())?;
    let largest = rows.iter().zip(coefficients).max_by(|a, b| a.1.abs().total_cmp(&b.1.abs()));
    let remainder = largest.filter(|_| balanced).map(|(row, _)| (row, -exact_total(coefficients)));
    // About a million values.
    let rows_per_check = ((x.n_rows() << 20) / with_rows!(x, x => x.values().len()).max(1)).max(1);
    let terms = rows.iter().zip(coefficients.iter().copied()).chain(remainder);
    for (index, (&row, coefficient)) in terms.enumerate() {
        if (index + 1) % rows_per_check == 0 {
            context.check()?;
        }
        with_rows!(x, x => sum.add(coefficient, x.row(row as usize)));
    }
    Ok(sum.into_rounded())
}
