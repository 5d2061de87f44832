//! The fit of the parameters that have derivatives, by Newton's method from a law's starts.

use super::chart::{Values, as_values};
use super::likelihood::Likelihood;
use super::model::{ADVICE, Fit, Model, no_maximum, no_spread};
use super::newton::{Climb, Ending, MOST_STEPS, Objective, best, climb, standard_error};
use super::sample::PILOT_LEN;
use crate::{Error, Result, ensure, invalid};

/// Of more starts than this, only the highest are climbed from.
const MOST_CLIMBS: usize = 4;

/// The fit of a model whose free parameters are smooth, or else best at their starts.
pub(super) fn fit_smooth(likelihood: &Likelihood) -> Result<Fit> {
    let (starts, chart) = (likelihood.starts()?, &likelihood.chart);
    let is_at_end = |i: &usize| chart.roles[*i].is_at_end(starts[0][*i]);
    let is_fixed_at_end = (0..chart.roles.len()).any(|i| is_at_end(&i) && !chart.free.contains(&i));
    if chart.free.iter().all(is_at_end) {
        // Such as a Poisson law of zeros alone. No theory gives a standard error there.
        let errors = chart.padded(&[f64::NAN; 3]);
        ensure!(likelihood.value(starts[0])?.is_finite(), "{}", impossible(likelihood.model));
        return Ok(Fit { values: starts[0], errors, ..Fit::default() });
    }
    if is_fixed_at_end || chart.free.iter().any(is_at_end) {
        return Err(no_maximum(&likelihood.model.name, &[], &[], ADVICE));
    }
    if !starts.iter().any(|&start| chart.is_inside(start)) {
        return Err(no_spread(likelihood.model));
    }
    let starts = explore(likelihood, starts)?;
    let found = best(climb_from(likelihood, starts)?).expect("a law has a start");
    conclude(likelihood, found)
}

fn impossible(model: &Model) -> Error {
    invalid!(
        "data lies outside the support of {} with the fixed parameters, or too far in its tail",
        model.name
    )
}

/// Replaces the starts by the maxima of a pilot sample, where that saves much work.
fn explore(likelihood: &Likelihood, starts: Vec<Values>) -> Result<Vec<Values>> {
    let &Likelihood { context, model, sample, .. } = likelihood;
    let costly_points = if starts.len() > 1 { sample.len() } else { sample.censored.len() };
    if costly_points < 2 * PILOT_LEN {
        return Ok(starts);
    }
    let pilot = sample.thinned(context, PILOT_LEN / 2)?;
    let mut climbs = climb_from(&Likelihood::new(context, model, &pilot)?, starts.clone())?;
    if !climbs.iter().all(Climb::is_maximum) {
        return Ok(starts);
    }
    climbs.sort_by(|a, b| b.value.total_cmp(&a.value));
    climbs.dedup_by(|a, b| b.value - a.value < 1e-9);
    let maxima: Vec<Values> = climbs.iter().map(|climb| as_values(&climb.at)).collect();
    // The pilot lacks the farthest points, which may be outside the support that it finds.
    let parts = sample.parts().into_iter().filter(|part| !part.0.is_empty());
    let greatest = parts.fold(f64::MIN, |most, part| most.max(part.0.greatest));
    let (extremes, mut logs) = ([sample.exact.least, greatest], [0.0; 2]);
    for &maximum in &maxima {
        model.at(context, maximum).log_terms(&extremes, false, &mut logs)?;
        if !logs.iter().all(|&log| log > -1e4) {
            return Ok(starts);
        }
    }
    Ok(maxima)
}

fn climb_from(likelihood: &Likelihood, mut starts: Vec<Values>) -> Result<Vec<Climb>> {
    if starts.len() > MOST_CLIMBS {
        let with_depth = |start: Values| Ok((-likelihood.expand(&start)?.value, start));
        let mut ranked = starts.into_iter().map(with_depth).collect::<Result<Vec<_>>>()?;
        ranked.sort_by(|a, b| a.0.min(f64::MAX).total_cmp(&b.0.min(f64::MAX)));
        starts = ranked[..MOST_CLIMBS].iter().map(|pair| pair.1).collect();
    }
    starts.iter().map(|start| climb(likelihood, start.to_vec(), MOST_STEPS)).collect()
}

fn conclude(likelihood: &Likelihood, found: Climb) -> Result<Fit> {
    let (Likelihood { model, chart, sample, .. }, values) = (likelihood, as_values(&found.at));
    match found.ending {
        Ending::Maximum(information) => {
            let mut errors = [0.0; 3];
            let jets = chart.jets(values, [0.0; 3]);
            for &i in &chart.free {
                let gradient = chart.vector(jets[i].gradient);
                errors[i] = standard_error(&information, gradient, sample.exact.total);
            }
            Ok(Fit { values, errors, ..Fit::default() })
        }
        Ending::Impossible => Err(impossible(model)),
        Ending::Plateau | Ending::Rising => {
            let names: Vec<String> = chart.free.iter().map(|&i| model.names[i].clone()).collect();
            Err(no_maximum(&model.name, &names, &found.heading.to_vec(), ADVICE))
        }
    }
}
