//! The primal solvers' coordinates `θ`: the columns that vary, centred and scaled.
//!
//! The data is not rewritten. A coefficient is `scale × θ`, and the centres move into the intercept,
//! so the objective is the same and only its conditioning changes.

use crate::data::{ColumnStatistics, RobustStatistics};
use crate::memory::{collect, copied, with_capacity, zeros};
use crate::{Result, ensure};

/// A standard deviation this many robust deviations is the work of outliers.
const OUTLYING: f64 = 1e4;

/// A smaller deviation would need a coefficient that overflows.
const LEAST_DEVIATION: f64 = 1e-300;

/// What is known of the columns, whatever the penalty.
pub struct Statistics {
    pub moments: ColumnStatistics,
    pub robust: RobustStatistics,
    pub is_sparse: bool,
}

/// All but `shift` have one entry for each column that varies.
#[derive(Default)]
pub struct Columns {
    /// Subtracted from the stored values of every column of the data as they are read, where
    /// centring after the sums would cancel too many digits. Empty for none.
    pub shift: Vec<f64>,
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
    /// The share of the weight on rows that differ from the usual value, which is mostly 0.
    pub densities: Vec<f64>,
}

pub const NO_SLOT: u32 = u32::MAX;

impl Columns {
    /// Only an intercept can make up for centring, so without one `is_centred` is false.
    pub fn new(statistics: &Statistics, is_centred: bool, ridge: f64, lasso: f64) -> Result<Self> {
        let Statistics { moments, robust, is_sparse } = statistics;
        let n_cols = moments.means.len();
        let room = || with_capacity(n_cols);
        let mut columns = Self {
            shift: Vec::new(),
            indices: with_capacity(n_cols)?,
            centres: room()?,
            scales: room()?,
            variances: room()?,
            strictness: room()?,
            densities: room()?,
        };
        let far = if *is_sparse { 1e2 } else { 1e4 };
        // The deviation at which the logistic loss's curvature equals the penalty's.
        let balanced = (4.0 * ridge).sqrt();
        for index in 0..n_cols {
            let (mean, sd) = (moments.means[index], moments.sds[index]);
            let (median, spread) = (robust.medians[index], robust.deviations[index]);
            let (mut centre, deviation, median, typical) = match is_centred {
                true => (mean, sd, median, spread),
                false => (0.0, hypot(mean, sd), 0.0, spread.max(median.abs())),
            };
            ensure!(
                deviation < 1e300 && centre.is_finite(),
                "column {index} of X has values that are too large to sum: rescale it"
            );
            if deviation == 0.0 || deviation.max(balanced) < LEAST_DEVIATION {
                // A lasso term holds such a column's coefficient at 0.
                ensure!(
                    deviation == 0.0 || lasso > 0.0,
                    "column {index} of X varies too little to have a finite coefficient: rescale it"
                );
                continue;
            }
            let mut strictness = 1.0;
            if typical > 0.0 && deviation > OUTLYING * typical {
                (centre, strictness) =
                    (median, (deviation / typical.max(balanced) / OUTLYING.sqrt()).max(1.0));
            }
            let mut density = moments.densities[index];
            if centre.abs() > far * deviation && (density == 1.0 || !is_sparse) {
                if columns.shift.is_empty() {
                    columns.shift = zeros(n_cols)?;
                }
                columns.shift[index] = std::mem::take(&mut centre);
            }
            if spread == 0.0 && median != 0.0 {
                // A flag that is mostly on is as rare as its zeros are.
                density = density.min((sd / median).powi(2).max(1e-9));
            }
            let scale = 1.0 / hypot(deviation, balanced);
            columns.indices.push(index);
            columns.centres.push(centre);
            columns.scales.push(scale);
            columns.variances.push((deviation * scale).powi(2));
            columns.strictness.push(strictness);
            columns.densities.push(density);
        }
        Ok(columns)
    }

    pub fn len(&self) -> usize {
        self.indices.len()
    }

    /// The columns at these positions.
    pub fn select(&self, kept: &[usize]) -> Result<Self> {
        let pick = |values: &[f64]| collect(kept.iter().map(|&j| values[j]));
        Ok(Self {
            shift: copied(&self.shift)?,
            indices: collect(kept.iter().map(|&j| self.indices[j]))?,
            centres: pick(&self.centres)?,
            scales: pick(&self.scales)?,
            variances: pick(&self.variances)?,
            strictness: pick(&self.strictness)?,
            densities: pick(&self.densities)?,
        })
    }

    /// The centre of the column at `position`, in the data's own values.
    pub fn unshifted_centre(&self, position: usize) -> f64 {
        self.centres[position] + self.shift_at(position)
    }

    pub fn shift_at(&self, position: usize) -> f64 {
        self.shift.get(self.indices[position]).copied().unwrap_or(0.0)
    }
}

/// `√(a² + b²)` without overflow, and several times quicker than the system's.
fn hypot(a: f64, b: f64) -> f64 {
    let (low, high) = (a.abs().min(b.abs()), a.abs().max(b.abs()));
    if high == 0.0 { 0.0 } else { high * (1.0 + (low / high).powi(2)).sqrt() }
}
