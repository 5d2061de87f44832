//! EM for a mixture: a component's update is its own fit, weighted by the points' probabilities of it.

use ndarray::{Array2, ArrayView1, s};

use super::likelihood::{Components, normalise, values};
use crate::distributions::fit::chart::{Role, Values, as_values};
use crate::distributions::fit::likelihood::Likelihood;
use crate::distributions::fit::model::{Model, TILE_LEN};
use crate::distributions::fit::newton::climb;
use crate::distributions::fit::points::Points;
use crate::distributions::fit::sample::Sample;
use crate::distributions::fit::searched::{fit_by_search, searched};
use crate::memory::zeros_array;
use crate::runtime::blocks;
use crate::{Context, Error, Result};

/// The points in a component's support, each with its weight times `chance(is_censored, index)`.
pub fn weighted<'a>(
    context: &Context,
    model: &Model,
    sample: &Sample,
    chance: &dyn Fn(bool, usize) -> f64,
) -> Result<Sample<'a>> {
    let support = model.support();
    let [exact, censored] = sample.parts().map(|(points, is_censored)| {
        let own = |(index, (x, weight)): (usize, (f64, f64))| {
            let chance = chance(is_censored, index);
            let says_nothing = is_censored && x == support.ends[0];
            let counts = chance > 1e-12 && support.holds(x, is_censored) && !says_nothing;
            (x, if counts { weight * chance } else { 0.0 })
        };
        Points::from_pairs(context, points.pairs().enumerate().map(own))
    });
    Ok(Sample { exact: exact?, censored: censored? })
}

/// Runs `visit` on each component's likelihood of the points, weighted by their probabilities of it,
/// and on its total weight. Gives the mean log-likelihood, unless a component or a point has no chance.
pub fn for_each_component(
    components: Components,
    sample: &Sample,
    state: &[f64],
    visit: &mut dyn FnMut(usize, &Likelihood, f64) -> Result<()>,
) -> Result<Option<f64>> {
    let (Components { context, models }, count) = (components, components.models.len());
    let (mut posteriors, mut value) = (Vec::new(), 0.0);
    for (points, is_censored) in sample.parts() {
        let mut posterior: Array2<f64> = zeros_array((count + 1, points.len()))?;
        for range in blocks(points.len(), TILE_LEN) {
            context.check()?;
            let tile = components.posterior(state, &points.values[range.clone()], is_censored)?;
            posterior.slice_mut(s![.., range]).assign(&tile);
        }
        let means = |row: ArrayView1<f64>| {
            points.weigh(0..points.len(), row.as_slice().expect("it is in C order"))
                / sample.total()
        };
        value += means(posterior.row(count));
        posteriors.push(posterior);
    }
    if !value.is_finite() {
        return Ok(None);
    }
    for (k, model) in models.iter().enumerate() {
        let chance =
            |is_censored: bool, index: usize| posteriors[usize::from(is_censored)][[k, index]];
        let own = weighted(context, model, sample, &chance)?;
        if own.exact.is_empty() {
            return Ok(None);
        }
        // Bounds below its support tell nothing of a component's parameters, but count in its share.
        let bounds: f64 = sample
            .censored
            .pairs()
            .enumerate()
            .map(|(i, (_, weight))| weight * chance(true, i))
            .sum();
        visit(k, &Likelihood::new(context, model, &own)?, own.exact.total + bounds)?;
    }
    Ok(Some(value))
}

/// The state after some `steps` of EM, and the mean log-likelihood before the last.
pub fn run_em(
    components: Components,
    sample: &Sample,
    mut state: Vec<f64>,
    steps: usize,
) -> Result<Option<(Vec<f64>, f64)>> {
    let mut value = f64::NEG_INFINITY;
    for _ in 0..steps {
        let mut next = Vec::new();
        let mut update = |k: usize, own: &Likelihood, weight: f64| {
            next.extend(improve(own, values(&state, k))?.into_iter().chain([weight]));
            Ok(())
        };
        let Some(reached) = for_each_component(components, sample, &state, &mut update)? else {
            return Ok(None);
        };
        normalise(&mut next);
        (state, value) = (next, reached);
    }
    Ok(Some((state, value)))
}

/// A component's update. It need not reach the maximum, and there may be none.
fn improve(likelihood: &Likelihood, mut from: Values) -> Result<Values> {
    if let Some(index) = searched(likelihood)? {
        return match fit_by_search(likelihood, index) {
            Err(Error::Invalid(_)) => Ok(from),
            other => Ok(other?.values),
        };
    }
    for index in likelihood.model.free(|role| role == Role::Median) {
        from[index] = likelihood.starts()?[0][index];
    }
    Ok(as_values(&climb(likelihood, from.to_vec(), 2)?.at))
}
