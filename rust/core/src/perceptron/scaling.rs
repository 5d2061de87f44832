//! Standardised columns, for data on which the plain rule would take millions of epochs.
//!
//! The rule's mistakes grow with the square of the rows' length over the margin, which an offset or
//! a mix of units inflates without making the classes any less separable.

use fearless_simd::prelude::*;

use crate::data::{Matrix, Row, Rows};
use crate::memory::filled;
use crate::runtime::blocks;
use crate::simd::Real;
use crate::{Context, Result, dispatch, with_rows};

/// A column is badly scaled if its spread is further than this factor from the intercept's 1, or if
/// it lies more than this many spreads from 0.
const SPREAD_FACTOR: f64 = 16.0;
const OFFSET_SPREADS: f64 = 4.0;

/// A column whose spread is a smaller part of its centre is constant but for rounding.
const LEAST_RELATIVE_SPREAD: f64 = 1e-13;

/// A spread this many times that of a sample's middle values comes from outliers, and would squeeze
/// all other rows together.
const OUTLIER_FACTOR: f64 = 1e3;
const SAMPLE_ROWS: usize = 32;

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

pub struct Survey {
    /// A scale for each column, if any is badly scaled.
    pub scales: Option<Vec<ColumnScale>>,
    pub n_nonzero: usize,
}

/// Of the non-zero values in eight columns: how many, the first, and the sums of the deviations
/// from that and of their squares.
type Moments = [[f64; 8]; 4];

#[inline(always)]
fn include(moments: &mut Moments, lane: usize, value: f64) {
    let [count, first, sum, squares] = moments;
    let is_zero = value == 0.0;
    first[lane] = if count[lane] == 0.0 { value } else { first[lane] };
    let deviation = if is_zero { 0.0 } else { value - first[lane] };
    count[lane] += if is_zero { 0.0 } else { 1.0 };
    sum[lane] += deviation;
    squares[lane] += deviation * deviation;
}

/// Rows of weight 0 are left out, and sparse rows must be canonical.
pub fn survey(
    context: &Context,
    x: Matrix,
    weights: Option<&[f64]>,
    centred: bool,
) -> Result<Survey> {
    let counts = |row: &usize| weights.is_none_or(|weights| weights[*row] > 0.0);
    let n_rows = (0..x.n_rows()).filter(counts).count();
    let mut moments = filled(Moments::default(), x.n_cols().div_ceil(8))?;
    for rows in blocks(x.n_rows(), 64) {
        context.check()?;
        with_rows!(x, x => dispatch!(simd => for row in rows.filter(counts) {
            let Row::Dense(values) = x.row(row) else {
                x.row(row).for_each(|j, value| include(&mut moments[j / 8], j % 8, value.as_f64()));
                continue;
            };
            let (vectors, tail) = values.as_chunks();
            for (moments, vector) in moments.iter_mut().zip(vectors) {
                let values = Real::load_f64x8(simd, vector).to_array();
                (0..8).for_each(|lane| include(moments, lane, values[lane]));
            }
            for (lane, value) in tail.iter().enumerate() {
                include(&mut moments[vectors.len()], lane, value.as_f64());
            }
        }));
    }
    let mut sample = Vec::new();
    for row in (0..x.n_rows()).filter(counts).step_by(n_rows / SAMPLE_ROWS + 1) {
        with_rows!(x, x => x.row(row).for_each(|column, value| {
            sample.extend(Some((column, value.as_f64())).filter(|(_, value)| *value != 0.0));
        }));
    }
    sample.sort_by_key(|&(column, _)| column);
    let mut sample = sample.chunk_by(|a, b| a.0 == b.0).peekable();
    let mut needed = false;
    let scale = |(column, [count, first, sum, squares]): (usize, [f64; 4])| {
        let (mean, variance) = (first + sum / count, squares / count - (sum / count).powi(2));
        let is_centred = centred && count == n_rows as f64;
        let mut centre = if is_centred { mean } else { 0.0 };
        let mut spread = (variance + (mean - centre).powi(2)).sqrt();
        if let Some(cells) = sample.next_if(|cells| cells[0].0 == column) {
            let values = || cells.iter().map(|&(_, value)| value);
            let middle = if is_centred { median(values()).unwrap_or(0.0) } else { 0.0 };
            let gaps = values().map(|value| (value - middle).abs()).filter(|&gap| gap > 0.0);
            if let Some(usual) = median(gaps).filter(|usual| OUTLIER_FACTOR * usual < spread) {
                (centre, spread, needed) = (middle, usual, true);
            }
        }
        if !spread.is_finite() || spread <= LEAST_RELATIVE_SPREAD * centre.abs() {
            needed |= centre.abs() > SPREAD_FACTOR;
            return ColumnScale { centre, factor: 1.0 };
        }
        needed |=
            spread.max(spread.recip()) > SPREAD_FACTOR || centre.abs() > OFFSET_SPREADS * spread;
        ColumnScale { centre, factor: spread.recip() }
    };
    let columns = (0..x.n_cols()).map(|j| moments[j / 8].map(|moment| moment[j % 8]));
    let scales = columns.clone().enumerate().map(scale).collect();
    let n_nonzero = columns.map(|[count, ..]| count as usize).sum();
    Ok(Survey { scales: needed.then_some(scales), n_nonzero })
}

fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<_> = values.collect();
    let middle = values.len().checked_sub(1)? / 2;
    Some(*values.select_nth_unstable_by(middle, f64::total_cmp).1)
}

/// The inverse of [`restore`].
pub fn standardise(scales: &[ColumnScale], weights: &mut [f64], intercept: &mut f64) {
    for (weight, scale) in weights.iter_mut().zip(scales) {
        *intercept += *weight * scale.centre;
        *weight /= scale.factor;
    }
}

/// From weights on the standardised columns to the same function of the original ones.
pub fn restore(scales: &[ColumnScale], weights: &mut [f64], intercept: &mut f64) {
    for (weight, scale) in weights.iter_mut().zip(scales) {
        *weight *= scale.factor;
        *intercept -= *weight * scale.centre;
    }
}
