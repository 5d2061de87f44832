//! The steps of `smo` on a whole problem of a few points, with no working set.
//!
//! Many classes of a few rows each make a great many such problems, and loading a working set would
//! take several times as long as solving one.

use std::ops::Range;

use super::budget::Budget;
use super::variables::Variables;
use crate::kernels::{Gram, padded};
use crate::simd::Real;
use crate::{Context, Result};

/// Whole vectors in either precision.
pub(super) const MOST_POINTS: usize = 16;

/// A problem that takes more is ill-conditioned, and better left to the active-set method.
const STEPS_PER_POINT: u64 = 4;

/// Narrows the gap towards `target`. Returns the steps taken, and how far each multiplier fell.
pub(super) fn optimise<T: Real>(
    context: &Context,
    gram: &dyn Gram<T>,
    variables: &mut Variables,
    target: f64,
    most_steps: u64,
) -> Result<(u64, [f64; MOST_POINTS])> {
    let by_side = variables.budget == Budget::Exact;
    let Variables { points, lower, upper, epsilon, beta, residuals, .. } = variables;
    let (len, stride) = (points.len(), padded::<T>(points.len()));
    let mut values = [T::zero(); MOST_POINTS * MOST_POINTS];
    gram.columns(context, points)?(context, points, &mut values[..len * stride])?;
    let kernel = |i: usize, j: usize| values[i * stride + j].as_f64();
    let (mut steps, mut falls) = (0, [0.0; MOST_POINTS]);
    // A ν-classifier's two classes take turns, and the positive one comes first.
    let split = if by_side { upper.partition_point(|&upper| upper > 0.0) } else { len };
    let mut groups = [0..split, split..len];
    while steps < most_steps.min(STEPS_PER_POINT * len as u64) {
        let rising = |i: usize| residuals[i] - if beta[i] >= 0.0 { *epsilon } else { -*epsilon };
        let falling = |j: usize| residuals[j] - if beta[j] > 0.0 { *epsilon } else { -*epsilon };
        let curvature =
            |i: usize, j: usize| (kernel(i, i) + kernel(j, j) - 2.0 * kernel(i, j)).max(1e-100);
        let pair_among = |group: Range<usize>| {
            let can_rise = group.clone().filter(|&i| beta[i] < upper[i]);
            let (i, top) = largest(can_rise.map(|i| (i, rising(i))))?;
            let excesses = group.filter(|&j| beta[j] > lower[j]).map(|j| (j, top - falling(j)));
            let violators = excesses.filter(|&(_, excess)| excess > target);
            let (j, _) =
                largest(violators.map(|(j, excess)| (j, excess * excess / curvature(i, j))))?;
            Some((i, j, top))
        };
        groups.swap(0, 1);
        let Some((i, j, top)) = groups.iter().cloned().find_map(pair_among) else { break };
        // A step ends at 0, where ε changes the slope.
        let ceiling = if beta[i] < 0.0 { 0.0 } else { upper[i] };
        let floor = if beta[j] > 0.0 { 0.0 } else { lower[j] };
        let step =
            ((top - falling(j)) / curvature(i, j)).min(ceiling - beta[i]).min(beta[j] - floor);
        for (k, change, end) in [(i, step, ceiling), (j, -step, floor)] {
            let arrives = (end - beta[k]).abs() <= step * (1.0 + 8.0 * f64::EPSILON);
            beta[k] = if arrives { end } else { beta[k] + change };
            falls[k] -= change;
        }
        for (k, residual) in residuals.iter_mut().enumerate() {
            *residual -= step * (kernel(i, k) - kernel(j, k));
        }
        steps += 1;
    }
    Ok((steps, falls))
}

/// The first place with the largest value.
fn largest(values: impl Iterator<Item = (usize, f64)>) -> Option<(usize, f64)> {
    values.reduce(|best, next| if next.1 > best.1 { next } else { best })
}
