//! The fit of a law with one parameter that has no derivative: a whole number, a median or an end.

use super::chart::{Role, Values, as_values};
use super::likelihood::Likelihood;
use super::model::{ADVICE, Fit, Model, no_maximum, no_spread};
use super::newton::{MOST_STEPS, climb};
use super::profile;
use super::sample::Sample;
use super::smooth::fit_smooth;
use crate::{Result, ensure};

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
