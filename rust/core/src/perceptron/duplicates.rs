//! The same point in both classes, which proves at little cost that nothing separates them. It is
//! the usual reason why text overlaps.

use crate::Result;
use crate::memory::collect;

/// Pairs of a positive and a negative point that may be the same. Equal points have equal scores,
/// to within `tolerance`, so they are neighbours in that order. A `sign` of 0 leaves a point out.
pub fn candidates(
    scores: &[f64],
    sign: impl Fn(usize) -> f64,
    tolerance: impl Fn(usize) -> f64,
) -> Result<Vec<[usize; 2]>> {
    let mut points = collect((0..scores.len()).filter(|&point| sign(point) != 0.0))?;
    points.sort_unstable_by(|&a, &b| scores[a].total_cmp(&scores[b]).then(a.cmp(&b)));
    let neighbours = points.windows(2).map(|pair| [pair[0], pair[1]]);
    collect(neighbours.filter(|&[a, b]| {
        (sign(a) > 0.0) != (sign(b) > 0.0) && scores[b] - scores[a] <= tolerance(a)
    }))
}
