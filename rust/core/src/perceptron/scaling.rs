//! Standardised columns, for data on which the plain rule would take millions of epochs.
//!
//! The rule's mistakes grow with the square of the rows' length over the margin, which an offset or
//! a mix of units inflates without making the classes any less separable.
//!
//! Zeros stay zeros, so that sparse rows stay sparse: only a column without any is centred. Scales
//! are powers of two and centres lie on a grid, so that neither depends on the order of a sum.

use crate::Result;
use crate::data::{ColumnStatistics, Matrix, RobustStatistics, Standardiser};
use crate::memory::zeros_array;

/// A column is badly scaled if its spread is further than this factor from the intercept's 1, or if
/// it lies more than this many spreads from 0.
const SPREAD_FACTOR: f64 = 16.0;
const OFFSET_SPREADS: f64 = 4.0;

/// Columns of small values matter only if they hold this many entries per row between them.
const LEAST_DENSITY: f64 = 0.0499;

/// A column whose spread is a smaller part of its centre is constant but for rounding.
const LEAST_RELATIVE_SPREAD: f64 = 1e-15;

/// A spread this many times that of a sample's middle values comes from outliers, and would squeeze
/// all other rows together.
const OUTLIER_FACTOR: f64 = 1e3;
const SAMPLE_ROWS: usize = 31;

/// A sparser column has an entry or two in the sample, which may be small by chance.
const LEAST_SAMPLED_DENSITY: f64 = 0.0999;

/// Just short of √2, which the spread of a column of counts often equals.
const ROUNDING_FACTOR: f64 = 1.4141;
const GRID_POINTS_PER_SPREAD: f64 = 64.0;

/// None unless some column is badly scaled. Sparse rows must be canonical.
pub fn choose(
    x: Matrix,
    weights: Option<&[f64]>,
    statistics: &ColumnStatistics,
    may_centre: bool,
) -> Result<Option<Standardiser>> {
    let is_centred = |j: usize| may_centre && statistics.densities[j] == 1.0;
    let scale = |j: usize| {
        let (mean, sd, density) = (statistics.means[j], statistics.sds[j], statistics.densities[j]);
        match is_centred(j) {
            true => Scale::rounded(mean, sd),
            false => Scale::rounded(0.0, sd.hypot(mean) / density.sqrt()),
        }
    };
    let (mut is_needed, mut small_density) = (false, 0.0);
    for j in 0..x.n_cols() {
        let Scale { centre, spread } = scale(j);
        is_needed |= spread > SPREAD_FACTOR || centre.abs() > OFFSET_SPREADS * spread;
        small_density += if spread * SPREAD_FACTOR < 1.0 { statistics.densities[j] } else { 0.0 };
    }
    if !is_needed && small_density < LEAST_DENSITY {
        return Ok(None);
    }
    let robust = RobustStatistics::new(x, weights, SAMPLE_ROWS)?;
    let (mut centres, mut factors) = (zeros_array(x.n_cols())?, zeros_array(x.n_cols())?);
    for j in 0..x.n_cols() {
        let (plain, median, deviation) = (scale(j), robust.medians[j], robust.deviations[j]);
        let (middle, usual) =
            if is_centred(j) { (median, deviation) } else { (0.0, deviation.max(median.abs())) };
        let is_sampled = usual > 0.0 && statistics.densities[j] > LEAST_SAMPLED_DENSITY;
        let has_outliers = is_sampled && OUTLIER_FACTOR * usual < plain.spread;
        let chosen = if has_outliers { Scale::rounded(middle, usual) } else { plain };
        (centres[j], factors[j]) = (chosen.centre, chosen.spread.recip());
    }
    Ok(Some(Standardiser { centres, factors }))
}

struct Scale {
    centre: f64,
    spread: f64,
}

impl Scale {
    fn rounded(centre: f64, spread: f64) -> Self {
        if !spread.is_normal() || spread <= LEAST_RELATIVE_SPREAD * centre.abs() {
            return Self { centre, spread: centre.abs().max(1.0) };
        }
        let spread = power_of_two_below(ROUNDING_FACTOR * spread);
        let grid = spread / GRID_POINTS_PER_SPREAD;
        Self { centre: (centre / grid).round() * grid, spread }
    }
}

fn power_of_two_below(value: f64) -> f64 {
    f64::from_bits(value.to_bits() & f64::INFINITY.to_bits())
}

/// Standardises the values of a dense row, or those of a sparse one with its `columns`.
#[inline(always)]
pub fn standardise_row(standardiser: &Standardiser, columns: Option<&[u32]>, values: &mut [f64]) {
    let [centres, factors] = [&standardiser.centres, &standardiser.factors]
        .map(|array| array.as_slice().expect("a new array is contiguous"));
    let standard = |x: f64, centre: f64, factor| if x == 0.0 { 0.0 } else { (x - centre) * factor };
    if let Some(columns) = columns {
        for (x, &j) in values.iter_mut().zip(columns) {
            *x = standard(*x, centres[j as usize], factors[j as usize]);
        }
    } else {
        for (x, (&centre, &factor)) in values.iter_mut().zip(centres.iter().zip(factors)) {
            *x = standard(*x, centre, factor);
        }
    }
}
