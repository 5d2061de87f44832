//! Looking for two clusters in a sample, by EM with normal laws, which are quick to fit.

use super::columns::{column, column_mut, update, update_with};
use super::frame::{Frame, Framed, squared_radii};
use super::mixture::Weighing;
use super::sample::{Sample, effective_size, total};
use crate::linalg::vector::{dot, sum_by};
use crate::memory::{copied, copied_array};
use crate::{Context, Result};

const STEPS: usize = 4;

/// The sample's weights, divided in two. None if a half runs short of points, or if two normal laws
/// show no sign of adding `least_gain` to the mean log-density. `frame` is fitted to the whole.
pub fn halves(
    context: &Context,
    sample: &Sample,
    frame: &Frame,
    least_gain: f64,
) -> Result<Option<Vec<Vec<f64>>>> {
    if sample.effective < 2.0 * least_size(sample) {
        return Ok(None);
    }
    let (logs, parameters) = fit_normal(sample, &sample.weights)?;
    let promising = dot(&logs, &sample.weights) - parameters / sample.effective + least_gain / 4.0;
    let cuts = first_cuts(sample, frame)?;
    let trials = context
        .map(cuts.iter(), 40 * sample.points.len(), |cut| halves_from(sample, cut, promising))?;
    Ok(trials.into_iter().flatten().max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, parts)| parts))
}

/// The effective size that a half must have.
fn least_size(sample: &Sample) -> f64 {
    (10 + 3 * sample.dimension()) as f64
}

/// The log-densities of the normal law for these weights, less a constant, and its parameters.
fn fit_normal(sample: &Sample, weights: &[f64]) -> Result<(Vec<f64>, f64)> {
    let aligned = Framed::aligned(&sample.points, weights, Vec::new())?;
    let framed = aligned.turned(effective_size(weights))?.unwrap_or(aligned);
    let mut logs = squared_radii(&framed.latents)?;
    update_with(&mut logs, &framed.log_slopes, |radius, log| log - radius / 2.0);
    Ok((logs, framed.frame.parameters() + 2.0 * sample.dimension() as f64))
}

/// Two ways to start a split, each a number whose sign tells a point's half: across the axis that
/// looks most like two lumps, and into a core and its surroundings.
fn first_cuts(sample: &Sample, frame: &Frame) -> Result<[Vec<f64>; 2]> {
    let weights = &sample.weights[..];
    let mut latents = copied_array(sample.points.view())?;
    frame.undo(&mut latents)?;
    let mut flattest = (f64::INFINITY, 0);
    for axis in 0..latents.nrows() {
        let values = column_mut(&mut latents, axis);
        update(values, |t| t.clamp(-6.0, 6.0));
        let mean = dot(values, weights);
        update(values, |t| t - mean);
        let second = sum_by([values, weights], |[t, w]| w * t * t);
        let third = sum_by([values, weights], |[t, w]| w * t * t * t);
        let fourth = sum_by([values, weights], |[t, w]| w * t * t * t * t);
        // Kurtosis less squared skewness is least, at 1, for two points.
        let excess = (fourth - third * third / second) / (second * second);
        if excess < flattest.0 {
            flattest = (excess, axis);
        }
    }
    let mut radii = squared_radii(&latents)?;
    let mean = dot(&radii, weights);
    update(&mut radii, |radius| radius - mean);
    Ok([copied(column(&latents, flattest.1))?, radii])
}

/// The score and weights of the two laws that EM finds from `cut`, if two steps reach `promising`.
fn halves_from(
    sample: &Sample,
    cut: &[f64],
    promising: f64,
) -> Result<Option<(f64, Vec<Vec<f64>>)>> {
    let is_enough =
        |part: &Vec<f64>| total(part) > 1e-9 && effective_size(part) >= least_size(sample);
    let mut parts = vec![copied(&sample.weights)?, copied(&sample.weights)?];
    update_with(&mut parts[0], cut, |weight, side| if side > 0.0 { weight } else { 0.0 });
    update_with(&mut parts[1], cut, |weight, side| if side > 0.0 { 0.0 } else { weight });
    let mut score = 0.0;
    for step in 0..STEPS {
        if !parts.iter().all(is_enough) || (step == 2 && score < promising) {
            return Ok(None);
        }
        let (first, second) = (fit_normal(sample, &parts[0])?, fit_normal(sample, &parts[1])?);
        let weighing =
            Weighing::new(vec![first.0, second.0], &[total(&parts[0]), total(&parts[1])])?;
        score =
            dot(&weighing.log_densities, &sample.weights) - (first.1 + second.1) / sample.effective;
        parts = weighing.divide(&sample.weights);
    }
    Ok(parts.iter().all(is_enough).then_some((score, parts)))
}
