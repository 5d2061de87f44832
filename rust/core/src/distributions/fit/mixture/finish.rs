//! Newton's method on all of a mixture's parameters at once, where EM would crawl.

use ndarray::Array1;

use super::em::{for_each_component, run_em};
use super::likelihood::{Components, MixtureLikelihood, share, values};
use crate::Result;
use crate::distributions::fit::chart::Role;
use crate::distributions::fit::likelihood::Likelihood;
use crate::distributions::fit::model::TILE_LEN;
use crate::distributions::fit::newton::{Climb, Ending, climb};
use crate::distributions::fit::sample::{PILOT_LEN, Sample};
use crate::distributions::fit::stencil::Stencil;
use crate::runtime::blocks;

const NEWTON_STEPS: usize = 100;

/// A peak where a component has less than this many points for each parameter is a chance cluster.
const LEAST_POINTS: f64 = 2.5;

/// The mixture's likelihood, with stencils that suit `state`. `with_medians` frees those too.
pub fn objective<'a>(
    components: Components<'a>,
    sample: &'a Sample,
    state: &[f64],
    with_medians: bool,
) -> Result<Option<MixtureLikelihood<'a>>> {
    let prepare_on = |points: &Sample| -> Result<Option<_>> {
        let (mut charts, mut stencils) = (Vec::new(), Vec::new());
        let found =
            for_each_component(components, points, state, &mut |k: usize, own: &Likelihood, _| {
                let mut chart = own.chart.clone();
                chart.free = own
                    .model
                    .free(|role| role.is_smooth() || (with_medians && role == Role::Median));
                stencils.push(Stencil::new(&chart, &own.log_density(values(state, k))?, false)?);
                charts.push(chart);
                Ok(())
            })?;
        let by_gradients = with_medians;
        Ok(found.map(|_| MixtureLikelihood { components, sample, charts, stencils, by_gradients }))
    };
    match prepare_on(&sample.thinned(components.context, PILOT_LEN)?)? {
        // A small component may have no point in the pilot.
        None => prepare_on(sample),
        prepared => Ok(prepared),
    }
}

pub fn has_medians(components: Components) -> bool {
    components.models.iter().any(|model| !model.free(|role| role == Role::Median).is_empty())
}

/// Newton's climb from `state`. It holds any medians, so then it takes turns with EM.
pub fn finish_start(components: Components, sample: &Sample, mut state: Vec<f64>) -> Result<Climb> {
    let mut last = f64::NEG_INFINITY;
    loop {
        let Some(objective) = objective(components, sample, &state, false)? else {
            return Ok(Climb {
                at: state,
                value: f64::NEG_INFINITY,
                ending: Ending::Impossible,
                heading: Array1::zeros(0),
            });
        };
        let mut found = climb(&objective, state, NEWTON_STEPS)?;
        if !components.models[0].is_discrete() && is_chance_cluster(&objective, &found.at)? {
            found.ending = Ending::Rising;
        }
        if !has_medians(components) || !found.is_maximum() || found.value < last + 1e-10 {
            return Ok(found);
        }
        let Some((next, _)) = run_em(components, sample, found.at.clone(), 2)? else {
            return Ok(found);
        };
        (state, last) = (next, found.value);
    }
}

/// Whether a component rests on a few points that lie among those of the others.
fn is_chance_cluster(objective: &MixtureLikelihood, state: &[f64]) -> Result<bool> {
    let (sample, components) = (objective.sample, objective.components);
    for (k, chart) in objective.charts.iter().enumerate().filter(|(_, chart)| chart.free.len() > 1)
    {
        // Weights are counts, unless they are too small to be.
        let points = share(state, k) * sample.total().max(sample.len() as f64);
        if points < LEAST_POINTS * chart.free.len() as f64 {
            let mut certain = 0.0;
            for range in blocks(sample.exact.len(), TILE_LEN) {
                let posterior =
                    components.posterior(state, &sample.exact.values[range.clone()], false)?;
                certain += sample
                    .exact
                    .weigh(range, &posterior.row(k).mapv(|r| f64::from(r > 0.999)).to_vec());
            }
            if certain < 0.9 * share(state, k) * sample.total() {
                return Ok(true);
            }
        }
    }
    Ok(false)
}
