//! From the starts to the best maximum, and its standard errors.

use ndarray::{Array1, s};

use super::division::divide;
use super::em::run_em;
use super::finish::{finish_start, has_medians, objective};
use super::likelihood::{Components, STRIDE, values};
use crate::distributions::fit::chart::{Role, Values};
use crate::distributions::fit::ends::finish;
use crate::distributions::fit::model::{Fit, Model, no_maximum};
use crate::distributions::fit::newton::{Climb, Ending, Objective, best, standard_error};
use crate::distributions::fit::sample::{Data, PILOT_LEN, Sample};
use crate::linalg::Cholesky;
use crate::{Context, Result, ensure, invalid};

const MOST_COMPONENTS: usize = 100;
const STARTS_PER_COMPONENT: usize = 12;
const EM_STEPS: usize = 10;

/// The search ends once this many starts have led to a maximum or a plateau.
const FINISHED_STARTS: usize = 12;

const ADVICE: &str = "Fit fewer components or other laws, or fix a parameter";

pub struct MixtureFit {
    pub components: Vec<Fit>,
    pub shares: Vec<f64>,
    pub share_errors: Vec<f64>,
}

/// `guess` is one more start, with each component's parameters and share.
pub fn fit_mixture(
    context: &Context,
    models: &[Model],
    data: Data,
    guess: Option<&[(Values, f64)]>,
) -> Result<MixtureFit> {
    let count = models.len();
    ensure!(
        (1..=MOST_COMPONENTS).contains(&count),
        "components must hold from 1 to {MOST_COMPONENTS} laws"
    );
    ensure!(
        models.iter().all(|model| model.is_discrete() == models[0].is_discrete()),
        "components must be all continuous or all discrete"
    );
    ensure!(guess.is_none_or(|guess| guess.len() == count), "the start must have each component");
    models.iter().try_for_each(require_fixed_support)?;
    let (sample, origin) = Sample::new(context, data, models)?.centred(context, models)?;
    let shifted: Vec<Model> = models.iter().map(|model| model.shifted(-origin)).collect();
    let components = Components { context, models: &shifted };

    let pilot = sample.thinned(context, PILOT_LEN)?;
    let mut climbs = search(components, &pilot)?;
    if pilot.len() < sample.len() {
        // Peaks whose heights the pilot cannot tell apart are all taken further.
        let margin = 10.0 / PILOT_LEN as f64;
        let top =
            climbs.iter().filter(|own| is_level(own)).fold(f64::MIN, |top, own| own.value.max(top));
        climbs.sort_by(|a, b| is_level(b).cmp(&is_level(a)).then(b.value.total_cmp(&a.value)));
        climbs.dedup_by(|a, b| (b.value - a.value).abs() < 1e-8);
        climbs.retain(|own| own.value >= top - margin);
        let refine = |own: &Climb| finish_start(components, &sample, own.at.clone());
        climbs = climbs.iter().take(3).map(refine).collect::<Result<_>>()?;
    }
    if let Some(guess) = guess {
        let mut state = Vec::new();
        for (model, &(mut own, share)) in shifted.iter().zip(guess) {
            model.location().into_iter().for_each(|index| own[index] -= origin);
            state.extend((0..3).map(|i| model.fixed[i].unwrap_or(own[i])).chain([share]));
        }
        if let Some((state, _)) = run_em(components, &sample, state, EM_STEPS)? {
            climbs.insert(0, finish_start(components, &sample, state)?);
        }
    }
    let found = best(climbs).ok_or_else(|| no_maximum("the mixture", &[], &[], ADVICE))?;
    let mut fit = conclude(components, &sample, found)?;
    for (k, own) in fit.components.iter_mut().enumerate() {
        *own =
            finish(context, &models[k], &shifted[k], *own, fit.shares[k] * sample.total(), origin)?;
    }
    Ok(fit)
}

fn is_level(climb: &Climb) -> bool {
    matches!(climb.ending, Ending::Maximum(_) | Ending::Plateau)
}

/// A component's end need not be at the data's extreme, and the likelihood jumps at every point.
fn require_fixed_support(model: &Model) -> Result<()> {
    let bounds = model.free(|role| matches!(role, Role::Whole | Role::Least | Role::Greatest));
    let free_end = model.window.iter().position(Option::is_none).map(|side| ["low", "high"][side]);
    match bounds.first().map(|&index| model.names[index].as_str()).or(free_end) {
        Some(parameter) => Err(invalid!(
            "{parameter} of the component {} must be fixed, since it bounds the support: give the \
             component as (law, {{{parameter:?}: value}})",
            model.name
        )),
        None => Ok(()),
    }
}

/// The ends of the climbs from the most promising starts.
fn search(components: Components, pilot: &Sample) -> Result<Vec<Climb>> {
    let (context, count) = (components.context, components.models.len());
    let sketch = pilot.pooled(context)?.sketch(256);
    let starts = STARTS_PER_COMPONENT * (count - 1).min(8) + 4;
    let run = |number: usize| match divide(components, pilot, &sketch, number)? {
        Some(state) => run_em(components, pilot, state, EM_STEPS),
        None => Ok(None),
    };
    let nanos = 20 * starts * EM_STEPS * count * pilot.len();
    let mut states: Vec<_> = context.map(0..starts, nanos, run)?.into_iter().flatten().collect();
    states.sort_by(|a, b| b.1.total_cmp(&a.1));
    states.dedup_by(|a, b| b.1 - a.1 < 1e-6);

    let mut climbs: Vec<Climb> = Vec::new();
    for batch in states.chunks(FINISHED_STARTS / 3) {
        let finish = |(state, _): &(Vec<f64>, f64)| finish_start(components, pilot, state.clone());
        climbs.extend(context.map(batch.iter(), nanos / 4, finish)?);
        if climbs.iter().filter(|own| is_level(own)).count() >= FINISHED_STARTS {
            break;
        }
    }
    Ok(climbs)
}

fn conclude(components: Components, sample: &Sample, mut found: Climb) -> Result<MixtureFit> {
    let (models, state) = (components.models, found.at.clone());
    let with_medians = has_medians(components) && found.is_maximum();
    let Some(objective) = objective(components, sample, &state, with_medians)? else {
        return Err(no_maximum("the mixture", &[], &[], ADVICE));
    };
    if with_medians {
        let information = objective.expand(&state)?.information;
        found.ending = Cholesky::new(information)?.map_or(Ending::Plateau, Ending::Maximum);
    }
    let Ending::Maximum(information) = found.ending else {
        let mut names = Vec::new();
        for (k, (model, chart)) in models.iter().zip(&objective.charts).enumerate() {
            names
                .extend(chart.free.iter().map(|&i| format!("{} of component {k}", model.names[i])));
            names.push(format!("the weight of component {k}"));
        }
        return Err(no_maximum("the mixture", &names, &found.heading.to_vec(), ADVICE));
    };
    let error = |gradient: Array1<f64>| {
        standard_error(&information, gradient.slice_move(s![..-1]), sample.total())
    };
    let shares: Vec<f64> = state.chunks(STRIDE).map(|own| own[3]).collect();
    let (mut fits, mut share_errors) = (Vec::new(), Vec::new());
    for (k, chart) in objective.charts.iter().enumerate() {
        let (own, mut fit) =
            (objective.coordinates(k), Fit { values: values(&state, k), ..Fit::default() });
        for &i in &chart.free {
            let mut gradient = Array1::zeros(objective.side());
            let slopes = chart.vector(chart.jets(fit.values, [0.0; 3])[i].gradient);
            gradient.slice_mut(s![own.start..own.end - 1]).assign(&slopes);
            fit.errors[i] = error(gradient);
        }
        let mut gradient = Array1::zeros(objective.side());
        for (other, other_share) in shares.iter().enumerate() {
            gradient[objective.coordinates(other).end - 1] =
                shares[k] * (f64::from(other == k) - other_share);
        }
        share_errors.push(error(gradient));
        fits.push(fit);
    }
    Ok(MixtureFit { components: fits, shares, share_errors })
}
