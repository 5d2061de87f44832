//! Where to look first for mass that could be anywhere, at any scale.

use std::ops::Range;

use crate::Result;
use crate::memory::{extend, push};

/// The first search covers distances from `10^NEAREST` to `10^FARTHEST`.
pub const NEAREST: i32 = -30;
pub const FARTHEST: i32 = 18;

/// No search goes past `10^LIMIT`, where a square is about to overflow.
pub const LIMIT: i32 = 150;

/// How much closer a second search looks, when the first finds nothing or a narrow peak.
pub const CLOSER: usize = 32;

/// The decade's stretches, as (start, end, steps) in tenths of its first value.
fn stretches(decade: i32) -> &'static [(usize, usize, usize)] {
    match decade {
        2..6 => &[(10, 20, 20), (20, 40, 20), (40, 100, 30)],
        -3..7 => &[(10, 20, 10), (20, 40, 10), (40, 100, 12)],
        -15..FARTHEST => &[(10, 20, 2), (20, 40, 2), (40, 100, 3)],
        _ => &[(10, 100, 1)],
    }
}

/// Rising distances, roughly geometric and closest together at everyday scales, with each step
/// cut in `fineness`. They are round decimal numbers, because that is where people put things.
pub fn distances(decades: Range<i32>, fineness: usize) -> impl Iterator<Item = f64> {
    let last = libm::exp10(decades.end.into());
    let rungs = decades.flat_map(move |decade| {
        let unit = libm::exp10(decade.into());
        stretches(decade).iter().flat_map(move |&(start, end, steps)| {
            let steps = steps * fineness;
            let numerator = move |step| (start * steps + (end - start) * step) as f64;
            (0..steps).map(move |step| unit * numerator(step) / (10 * steps) as f64)
        })
    });
    rungs.chain([last])
}

/// The narrowest panel beside `end` whose nodes are still told apart from it.
pub fn least_distance(end: f64) -> f64 {
    (256.0 * f64::EPSILON * end.abs()).max(1e-300)
}

/// Rising, finite cuts of `[low, high]`, of which at least one end is finite: a ladder from each
/// finite end, and equal steps if both are.
pub fn cuts(low: f64, high: f64, decades: Range<i32>, fineness: usize) -> Result<Vec<f64>> {
    const EQUAL_STEPS: usize = 256;
    let half = high / 2.0 - low / 2.0;
    let mut cuts = Vec::new();
    for (end, direction) in [(low, 1.0), (high, -1.0)] {
        if end.is_finite() {
            let ladder =
                distances(decades.clone(), fineness).take_while(|&distance| distance < half);
            extend(&mut cuts, ladder.map(|distance| end + direction * distance))?;
            // However large the end, it has a neighbour.
            let nearest = (2.0 * least_distance(end)).max(libm::exp10(decades.start.into()));
            push(&mut cuts, end + direction * nearest)?;
        }
    }
    if half.is_finite() {
        let steps = EQUAL_STEPS * fineness;
        extend(&mut cuts, (1..steps).map(|step| low + half * (2.0 * step as f64 / steps as f64)))?;
    }
    let clear = |end: f64, distance: f64| end.is_infinite() || distance >= least_distance(end);
    cuts.retain(|&cut| clear(low, cut - low) && clear(high, high - cut));
    extend(&mut cuts, [low, high].into_iter().filter(|end| end.is_finite()))?;
    cuts.sort_unstable_by(f64::total_cmp);
    cuts.dedup();
    Ok(cuts)
}

/// The domain's ends, and between them 0 and the given points, except those that crowd another.
pub fn anchors((low, high): (f64, f64), points: &[f64]) -> Vec<f64> {
    let mut inner: Vec<f64> = points.iter().copied().chain([0.0]).collect();
    inner.sort_by(f64::total_cmp);
    let mut anchors = vec![low];
    for point in inner {
        let room = (point - anchors[anchors.len() - 1]).min(high - point);
        if room >= 4.0 * least_distance(point) {
            anchors.push(point);
        }
    }
    anchors.push(high);
    anchors
}
