//! Feasible multipliers for a machine whose constraints rule out 0.
//!
//! Every multiplier that starts in the wrong place costs two rows of the kernel, so they start on
//! the points that a rough function singles out.

use std::ops::Range;

use super::variables::Variables;
use crate::kernels::{Source, add_product};
use crate::memory::{collect, zeros};
use crate::{Context, Result};

/// The rough function has about so many terms.
const SAMPLE: usize = 256;

/// At each of the `points`, the sum over the `parts` of a factor times the mean kernel value
/// with a sample of that part of them.
pub(super) fn rough_sum(
    context: &Context,
    source: &Source,
    points: &[u32],
    parts: &[(Range<usize>, f64)],
) -> Result<Vec<f64>> {
    let (mut sample, mut coefficients) = (vec![], vec![]);
    for (part, factor) in parts {
        let own = points[part.clone()].iter().step_by(part.len().div_ceil(SAMPLE / parts.len()));
        coefficients.extend(std::iter::repeat_n(factor / own.len() as f64, own.len()));
        sample.extend(own);
    }
    let (terms, mut sums) = ((&sample[..], &coefficients[..]), zeros(points.len())?);
    match source.single(context)? {
        Some(gram) => add_product(context, gram, points, terms, &mut sums)?,
        None => add_product(context, source.double(context)?, points, terms, &mut sums)?,
    }
    Ok(sums)
}

/// Within `part`, takes multipliers to their bounds in the order of their `scores`, until their sizes
/// sum to `total`. Each has one bound that is not 0.
pub(super) fn fill_lowest(
    variables: &Variables,
    part: Range<usize>,
    scores: &[f64],
    total: f64,
    start: &mut [f64],
) -> Result<()> {
    let (mut order, mut left) = (collect(part)?, total);
    order.sort_unstable_by(|&a, &b| scores[a].total_cmp(&scores[b]).then(a.cmp(&b)));
    for position in order {
        let size = variables.bound(position).min(left);
        start[position] = if variables.upper[position] > 0.0 { size } else { 0.0 - size };
        left -= size;
    }
    Ok(())
}
