//! The fit of one law.

use super::chart::Role;
use super::ends::{finish, pin_ends};
use super::likelihood::Likelihood;
use super::model::{Fit, Model};
use super::sample::{Data, Sample};
use super::searched::{fit_by_search, searched};
use super::smooth::fit_smooth;
use crate::{Context, Result};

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
