//! The scale of the data, which `gamma="scale"` divides by.

use crate::data::{ColumnStatistics, Matrix, UsedColumns};
use crate::{Context, Result, ensure};

/// The sum of the columns' weighted variances. Sparse rows must be canonical.
pub fn total_variance(context: &Context, x: Matrix, weights: Option<&[f64]>) -> Result<f64> {
    let used = UsedColumns::new(x)?;
    let compact = used.as_ref().map_or(x, |used| used.compact(x));
    // The message must name a column by its own number.
    let statistics = ColumnStatistics::new(context, compact, weights)
        .or_else(|error| x.check_finite(context, "X").and(Err(error)))?;
    let total: f64 = statistics.sds.iter().map(|sd| sd * sd).sum();
    ensure!(total.is_finite(), "the variance of X overflows: rescale its columns");
    ensure!(
        total >= 1e-300 || statistics.sds.iter().all(|&sd| sd == 0.0),
        "the variance of X underflows: rescale its columns"
    );
    Ok(total)
}
