//! The fit of one law.

use std::f64::consts::TAU;

use super::chart::{Role, Values, as_values};
use super::likelihood::Likelihood;
use super::model::{Fit, Model, no_maximum};
use super::newton::{Climb, Ending, MOST_STEPS, Objective, best, climb, standard_error};
use super::profile;
use super::sample::{Data, PILOT_LEN, Sample};
use crate::{Context, Error, Result, ensure, invalid};

/// Of more starts than this, only the highest are climbed from.
const MOST_CLIMBS: usize = 4;

const ADVICE: &str = "Fix a parameter, or fit another law";

pub fn fit(context: &Context, model: &Model, data: Data) -> Result<Fit> {
    let models = std::slice::from_ref(model);
    let (sample, origin) = Sample::new(context, data, models)?.centred(context, models)?;
    let pinned = pin_ends(&model.shifted(-origin), &sample)?;
    let likelihood = Likelihood::new(context, &pinned, &sample)?;
    let mut fit = match searched(&likelihood)? {
        Some(index) => fit_by_search(&likelihood, index)?,
        None => fit_smooth(&likelihood)?,
    };
    for index in pinned.free(|role| role == Role::Median) {
        if !likelihood.has_tails() {
            fit.errors[index] = fit.values[index + 1] / sample.total().sqrt();
        }
    }
    finish(context, model, &pinned, fit, sample.total(), origin)
}

/// The model with its free ends at the extremes of the data: any wider, and the likelihood is less.
pub(super) fn pin_ends(model: &Model, sample: &Sample) -> Result<Model> {
    let (mut pinned, exact) = (model.clone(), &sample.exact);
    let is_censored = !sample.censored.is_empty();
    ensure!(
        model.window[1].is_some() || !is_censored,
        "give high to fit a truncated law to censored data: it may be infinite"
    );
    pinned.window =
        [model.window[0].or(Some(exact.least)), model.window[1].or(Some(exact.greatest))];
    model
        .free(|role| role == Role::Least)
        .iter()
        .for_each(|&i| pinned.fixed[i] = Some(exact.least));
    for index in model.free(|role| role == Role::Greatest && !is_censored) {
        pinned.fixed[index] = Some(exact.greatest);
    }
    let [low, high] = pinned.support().ends;
    if low == high && !model.is_discrete() {
        return Err(no_spread(model));
    }
    Ok(pinned)
}

/// Completes the fit of the `pinned` model to data less `origin` as one of the `model` itself.
pub(super) fn finish(
    context: &Context,
    model: &Model,
    pinned: &Model,
    mut fit: Fit,
    weight: f64,
    origin: f64,
) -> Result<Fit> {
    // The gap between an end and the nearest of n points is exponential, with the rate n f(end).
    let member = pinned.at(context, fit.values);
    let gap = |end: f64| -> Result<f64> {
        let mut log_density = [0.0];
        member.log_terms(&[end], false, &mut log_density)?;
        let gap = libm::exp(member.log_window()? - log_density[0]) / weight;
        Ok(if model.is_discrete() { f64::NAN } else { gap })
    };
    for index in model.free(|_| true).into_iter().filter(|&i| pinned.fixed[i].is_some()) {
        fit.errors[index] = gap(fit.values[index])?;
    }
    for (side, end) in pinned.ends().into_iter().enumerate() {
        // Adding the origin back may round an end past its point.
        let widened = match end + origin {
            sum if side == 0 && sum - origin > end => sum.next_down(),
            sum if side == 1 && sum - origin < end => sum.next_up(),
            sum => sum,
        };
        fit.window[side] = model.window[side].unwrap_or(widened);
        fit.window_errors[side] = if model.window[side].is_none() { gap(end)? } else { 0.0 };
    }
    if let Some(index) = model.location() {
        fit.values[index] = model.fixed[index].unwrap_or(fit.values[index] + origin);
    }
    for index in model.free(|role| role == Role::Angle) {
        fit.values[index] = libm::remainder(fit.values[index], TAU);
    }
    Ok(fit)
}

fn no_spread(model: &Model) -> Error {
    let name = &model.name;
    invalid!(
        "the likelihood of {name} has no maximum for these data, which have no spread. {ADVICE}"
    )
}

/// The fit of a model whose free parameters are smooth, or else best at their starts.
fn fit_smooth(likelihood: &Likelihood) -> Result<Fit> {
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

/// The free parameter that needs a search, if there is one. A plain median is its own start.
pub(super) fn searched(likelihood: &Likelihood) -> Result<Option<usize>> {
    let model = likelihood.model;
    let is_searched =
        |role: Role| !role.is_smooth() && (role != Role::Median || likelihood.has_tails());
    let free = model.free(is_searched);
    ensure!(
        free.len() <= 1,
        "only one whole number of {} can be fitted: give all but one of {}",
        model.name,
        model.names.join(", ")
    );
    Ok(free.first().copied())
}

pub(super) fn fit_by_search(likelihood: &Likelihood, index: usize) -> Result<Fit> {
    let &Likelihood { context, model, sample, .. } = likelihood;
    let (role, start) = (model.roles()[index], likelihood.starts()?[0]);
    let holding = |value: f64| {
        let mut held = model.clone();
        held.fixed[index] = Some(value);
        held
    };
    let is_possible = |held: &Model| {
        let [low, high] = held.support().ends;
        let Sample { exact, censored } = sample;
        low <= exact.least
            && exact.greatest <= high
            && (censored.is_empty() || censored.greatest <= high)
    };
    // The other parameters at their best, or as near to it as they get.
    let inner = |value: f64| -> Result<(f64, Values)> {
        let held = holding(value);
        if !is_possible(&held) || (role == Role::Greatest && value > model.ends()[1]) {
            return Ok((f64::NEG_INFINITY, start));
        }
        let own = Likelihood::new(context, &held, sample)?;
        let at = as_values(&climb(&own, own.starts()?[0].to_vec(), MOST_STEPS)?.at);
        Ok((own.value(at)?, at))
    };
    let step = match role {
        Role::Whole => 1.0,
        Role::Median => start[index + 1],
        _ => (start[index] - model.support().ends[0]).min(model.ends()[1] - start[index]),
    };
    ensure!(step.is_finite() && (step > 0.0 || role == Role::Greatest), "{}", no_spread(model));

    let height = |value: f64| Ok(inner(value)?.0);
    // A whole number's peak may be of any size, so the doubling starts from that of the data.
    let (mut from, mut reach) =
        (start[index], if role == Role::Whole { start[index].max(1.0) } else { step });
    let is_in_window = role == Role::Median && model.is_truncated();
    if is_in_window {
        // The peak may be anywhere in the window, and there may be several.
        let mut top = f64::NEG_INFINITY;
        for place in
            sample.exact.resample(16).into_iter().chain([sample.exact.least, sample.exact.greatest])
        {
            let own = height(place)?;
            if own > top {
                (from, top) = (place, own);
            }
        }
        reach /= 4.0;
    }
    let found = profile::peak(&height, from, reach, role == Role::Whole)?;
    if let Some(peak) = found.filter(|_| is_in_window) {
        // Beyond the window the law is exponential within it, wherever the median is.
        let [low, high] = model.ends();
        for end in [low, high].into_iter().filter(|end| end.is_finite()) {
            ensure!(
                height(end)? < height(peak)? - 1e-12,
                "{}",
                no_maximum(&model.name, &[], &[], ADVICE)
            );
        }
    }
    let Some(peak) = found else {
        return Err(no_maximum(&model.name, &model.names[index..=index], &[1.0], ADVICE));
    };
    let mut fit = fit_smooth(&Likelihood::new(context, &holding(peak), sample)?)?;

    let weight = sample.exact.total;
    let least_step = if role == Role::Whole { 1.0 } else { step / sample.total().max(1.0) };
    fit.errors[index] = f64::NAN;
    if let Some((error, step)) =
        profile::width(&|value| Ok(weight * inner(value)?.0), peak, least_step)?
    {
        // The other parameters move with this one, and so share in its error.
        let others = inner(peak + step)?.1;
        for &i in &likelihood.chart.free {
            fit.errors[i] =
                libm::hypot(fit.errors[i], (others[i] - fit.values[i]) * (error / step));
        }
        fit.errors[index] = error;
    }
    Ok(fit)
}
