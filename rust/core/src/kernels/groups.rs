//! Which outputs of a model its support vectors feed.
//!
//! The points come in consecutive groups. A plain model is one group; a one-against-one classifier
//! has a group per class.

use ndarray::ArrayView2;

use crate::{Result, ensure};

/// Consecutive points, and the output that each row of their coefficients feeds.
#[derive(Clone, Debug)]
pub struct Group {
    pub len: usize,
    pub outputs: Vec<usize>,
}

/// Checks that the groups and the coefficients suit each other and the points.
pub(super) fn count_outputs(
    groups: &[Group],
    coefficients: ArrayView2<f64>,
    n_points: usize,
) -> Result<usize> {
    let (height, count) = coefficients.dim();
    let grouped = groups.iter().fold(0usize, |sum, group| sum.saturating_add(group.len));
    ensure!(
        count == n_points
            && grouped == n_points
            && height > 0
            && !groups.is_empty()
            && groups.iter().all(|group| group.outputs.len() == height),
        "the fitted attributes do not match: there are {n_points} support vectors, the counts add \
         up to {grouped}, and the coefficients have shape ({height}, {count})"
    );
    ensure!(coefficients.iter().all(|c| c.is_finite()), "the coefficients must be finite");
    let last = groups.iter().flat_map(|group| &group.outputs).max().copied().unwrap_or(0);
    ensure!(last < groups.len() * height, "output {last} is beyond those that can be fed");
    Ok(last + 1)
}
