//! Standardised columns, for data on which the plain rule would take millions of epochs.
//!
//! The rule's mistakes grow with the square of the rows' length over the margin, which an offset or
//! a mix of units inflates without making the classes any less separable.

use crate::numeric::buffer::filled;
use crate::numeric::{Matrix, Real, Rows};
use crate::{Context, Result, with_rows};

/// A column is badly scaled if its spread is further than this factor from the intercept's 1, or if
/// it lies more than this many spreads from 0.
const SPREAD_FACTOR: f64 = 16.0;
const OFFSET_SPREADS: f64 = 4.0;

/// A column whose spread is a smaller part of its centre is constant but for rounding.
const LEAST_RELATIVE_SPREAD: f64 = 1e-13;

/// Zeros stay zeros, so that sparse rows stay sparse: only a column without any is centred.
#[derive(Clone, Copy)]
pub struct ColumnScale {
    centre: f64,
    factor: f64,
}

impl ColumnScale {
    #[inline(always)]
    pub fn apply(self, value: f64) -> f64 {
        if value == 0.0 { 0.0 } else { (value - self.centre) * self.factor }
    }
}

/// A scale for each column, and whether any is badly scaled. Rows of weight 0 are left out, and
/// sparse rows must be canonical.
pub fn measure(
    context: &Context,
    x: Matrix,
    weights: Option<&[f64]>,
    centred: bool,
) -> Result<(Vec<ColumnScale>, bool)> {
    let counts = |row: usize| weights.is_none_or(|weights| weights[row] > 0.0);
    let n_rows = (0..x.n_rows()).filter(|&row| counts(row)).count();
    // Sums are taken about each column's first value, which keeps their digits.
    let mut moments = filled([0.0; 4], x.n_cols())?;
    with_rows!(x, x => for row in 0..x.n_rows() {
        if row % 64 == 0 {
            context.check()?;
        }
        if !counts(row) {
            continue;
        }
        x.row(row).for_each(|column, value| {
            let (value, [count, first, sum, squares]) = (value.as_f64(), &mut moments[column]);
            if value != 0.0 {
                *first = if *count == 0.0 { value } else { *first };
                let deviation = value - *first;
                (*count, *sum, *squares) = (*count + 1.0, *sum + deviation, *squares + deviation * deviation);
            }
        });
    });
    let mut needed = false;
    let scale = |[count, first, sum, squares]: [f64; 4]| {
        let (mean, variance) = (first + sum / count, squares / count - (sum / count).powi(2));
        let centre = if centred && count == n_rows as f64 { mean } else { 0.0 };
        let spread = (variance + (mean - centre).powi(2)).sqrt();
        if !spread.is_finite() || spread <= LEAST_RELATIVE_SPREAD * centre.abs() {
            needed |= centre.abs() > SPREAD_FACTOR;
            return ColumnScale { centre, factor: 1.0 };
        }
        needed |=
            spread.max(spread.recip()) > SPREAD_FACTOR || centre.abs() > OFFSET_SPREADS * spread;
        ColumnScale { centre, factor: spread.recip() }
    };
    let scales = moments.into_iter().map(scale).collect();
    Ok((scales, needed))
}

/// From weights on the standardised columns to the same function of the original ones.
pub fn restore(scales: &[ColumnScale], weights: &mut [f64], intercept: &mut f64) {
    for (weight, scale) in weights.iter_mut().zip(scales) {
        *weight *= scale.factor;
        *intercept -= *weight * scale.centre;
    }
}
