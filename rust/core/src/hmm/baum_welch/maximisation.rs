//! The maximisation step, and the states that it lets collapse.
//!
//! A Gaussian that sits on equal values has a likelihood that only the floor on its variance bounds.
//! If those values come in long runs, it has found a constant regime. If they are scattered, as
//! rounded or filled-in values are, its likelihood means nothing: the state has collapsed.

use ndarray::Axis;

use super::expectation::Expected;
use crate::hmm::emission::{Rules, Spike, probabilities};
use crate::hmm::model::Model;
use crate::{Context, Result};

/// Baum-Welch drives an unused transition towards 0. Stopping it here changes no likelihood that a
/// double can show, and spares later passes the wide recursion.
const LEAST_TRANSITION: f64 = 1e-60;

/// A spike is a regime if being in it has this autocorrelation from one step to the next,
const REGIME_AUTOCORRELATION: f64 = 0.5;
/// or if it goes on for another step with this probability.
const REGIME_PERSISTENCE: f64 = 0.9;

pub struct Collapse {
    pub state: usize,
    /// Whether it sits on equal values, and not just on too few rows to have a spread.
    pub is_on_ties: bool,
}

/// Updates the model, and returns the states that have collapsed.
pub fn maximise(
    context: &Context,
    model: &mut Model,
    expected: &Expected,
    rules: &Rules,
) -> Result<Vec<Collapse>> {
    if rules.learns('s') {
        let (start, counts) = (model.start.view_mut(), expected.start.view());
        probabilities::estimate(
            start.insert_axis(Axis(0)),
            counts.insert_axis(Axis(0)),
            rules.start,
            0.0,
        )?;
    }
    if rules.learns('t') {
        let least = if expected.is_counted { 0.0 } else { LEAST_TRANSITION };
        probabilities::estimate(
            model.transitions.view_mut(),
            expected.transitions.view(),
            rules.transitions,
            least,
        )?;
    }
    let spikes = model.emission.update(context, expected.emission(), rules)?;
    if spikes.is_empty() || (expected.is_counted && model.emission.components() == 1) {
        return Ok(Vec::new());
    }
    let visits = expected.visits();
    let collapse = |spikes: &[Spike]| {
        let (state, share) = (spikes[0].state, spikes.iter().map(|spike| spike.share).sum::<f64>());
        // A visit that ends its sequence says nothing of how long it would have lasted.
        let departures = expected.transitions.row(state).sum();
        let persistence = share * expected.transitions[[state, state]] / departures;
        let by_chance = share * visits[state] / visits.sum();
        let lasts = persistence >= REGIME_PERSISTENCE
            || persistence - by_chance > REGIME_AUTOCORRELATION * (1.0 - by_chance);
        let is_on_ties = spikes.iter().any(|spike| spike.has_spare_rows);
        (!(is_on_ties && lasts)).then_some(Collapse { state, is_on_ties })
    };
    Ok(spikes.chunk_by(|a, b| a.state == b.state).filter_map(collapse).collect())
}
