//! Free ends of a support or a window, which are fitted by the data's extremes.

use std::f64::consts::TAU;

use super::chart::Role;
use super::model::{Fit, Model, no_spread};
use super::sample::Sample;
use crate::{Context, Result, ensure};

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
