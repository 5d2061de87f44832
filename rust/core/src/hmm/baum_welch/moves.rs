//! Changes to a model's set of states, which Baum-Welch cannot make by small steps.

use ndarray::{Array1, Array2, ArrayD, ArrayView2, ArrayViewD, Axis, Dimension, IxDyn};

use crate::Result;
use crate::hmm::emission::{Domain, as_slice, probabilities};
use crate::hmm::model::Model;
use crate::memory::{copied_array, zeros_array};
use crate::random::Generator;

/// How the two states that come from one differ at first.
#[derive(Clone, Copy, PartialEq)]
pub enum Split {
    /// Each mostly keeps to itself, as two regimes would.
    Regimes,
    /// Each has its own odds of coming after, and before, every state.
    Contexts,
    /// A rare state is drawn out of the tail of the old one.
    Tail,
}

/// Divides `state` in two. The new state is the last.
pub fn split(
    model: &Model,
    state: usize,
    how: Split,
    generator: &mut Generator,
) -> Result<Model<'static>> {
    let (new, parents) = (model.states(), (0..model.states()).chain([state]).collect::<Vec<_>>());
    let mut grown =
        with_states(model, &parents, |i, j| model.transitions[[parents[i], parents[j]]])?;
    let mut transitions = grown.transitions.view_mut();
    for mut row in transitions.rows_mut() {
        let share = match how {
            Split::Regimes => 0.5,
            Split::Contexts => 1.0 / (1.0 + generator.gamma(2.0) / generator.gamma(2.0)),
            Split::Tail => 0.1,
        };
        (row[state], row[new]) = ((1.0 - share) * row[state], share * row[new]);
    }
    let stay = model.transitions[[state, state]];
    for (own, twin) in [(state, new), (new, state)] {
        let mut row = transitions.row_mut(own);
        match how {
            Split::Regimes => {
                let switch = (0.5 * (1.0 - stay) + 1e-4).min(0.1);
                (row[own], row[twin]) = (stay * (1.0 - switch), stay * switch);
            }
            Split::Contexts => row.mapv_inplace(|p| p * generator.gamma(4.0)),
            Split::Tail if own == new => row[new] += 1.0,
            Split::Tail => row[new] *= 0.2,
        }
    }
    probabilities::normalise(transitions);
    match how {
        Split::Tail => grown.emission.displace(new, generator)?,
        _ => grown.emission.separate([state, new], generator)?,
    }
    Ok(grown)
}

/// The same law of the data, with copies of `state` added until there are that many `states`.
/// Each copy keeps to itself, so that it lasts as long as the state did.
pub fn pad(model: &Model, state: usize, states: usize) -> Result<Model<'static>> {
    let copies = (1 + states - model.states()) as f64;
    let parents: Vec<usize> =
        (0..states).map(|own| if own < model.states() { own } else { state }).collect();
    let share = |i: usize, j: usize| match (parents[i] == state, parents[j] == state) {
        (true, true) if i != j => 1e-9,
        (false, true) => 1.0 / copies,
        _ => 1.0,
    };
    with_states(model, &parents, |i, j| model.transitions[[parents[i], parents[j]]] * share(i, j))
}

/// Removes `state`, whose rows its neighbours then take over. The last state takes its number, and
/// whatever led to it leads on to where it led.
pub fn remove(model: &Model, state: usize) -> Result<Model<'static>> {
    let mut kept: Vec<usize> = (0..model.states()).collect();
    kept.swap_remove(state);
    let a = &model.transitions;
    let leaves = kept.iter().map(|&j| a[[state, j]]).sum::<f64>();
    with_states(model, &kept, |i, j| {
        a[[kept[i], kept[j]]] + a[[kept[i], state]] * (a[[state, kept[j]]] / leaves)
    })
}

/// The model with no probability or rate so small that Baum-Welch could not raise it again.
pub fn smoothed(model: &Model) -> Result<Model<'static>> {
    // Shares of the mean over the states, and of the probability of leaving a state.
    const EMISSION_SHARE: f64 = 0.05;
    const DEPARTURE_SHARE: f64 = 1e-2;
    let (a, states) = (&model.transitions, model.states());
    let mut emission = model.copy_emission()?;
    for (array, domain) in emission.iter_mut().zip(model.emission.kind().domains) {
        if matches!(domain, Domain::Probabilities | Domain::Rates) {
            for mut across_states in array.lanes_mut(Axis(0)) {
                let least = EMISSION_SHARE * (across_states.sum() / states as f64).min(1.0);
                across_states.mapv_inplace(|own| own.max(least));
            }
        }
        if *domain == Domain::Probabilities {
            probabilities::normalise(array.view_mut());
        }
    }
    let least = |i| DEPARTURE_SHARE * (1.0 - a[[i, i]]) / states as f64 + 1e-9;
    assemble(model, emission, |i, j| a[[i, j]] + least(i))
}

/// Whether two components of a mixture model are, in some column, further apart than their standard
/// deviations together. Components that all overlap can trade places by small steps.
pub fn has_distant_components(model: &Model) -> bool {
    let (emission, arrays) = (&model.emission, model.emission.arrays());
    let (means, columns) = (as_slice(&arrays[1]), emission.columns());
    (0..means.len()).any(|a| {
        let is_distant =
            |b: usize| (means[a] - means[b]).abs() > emission.spread(a) + emission.spread(b);
        (a % columns..a).step_by(columns).any(is_distant)
    })
}

/// The same law of the data, with each component of a mixture as a state of its own.
pub fn unfold(model: &Model) -> Result<Model<'static>> {
    let (count, mut emission) = (model.emission.components(), model.copy_emission()?);
    emission = emission.into_iter().map(|array| regrouped(array, 1)).collect();
    let weights = copied_array(emission[0].view())?;
    emission[0].fill(1.0);
    assemble(model, emission, |i, j| model.transitions[[i / count, j / count]] * weights[[j, 0]])
}

/// Turns the `idle` component of a mixture into a twin of the `parent`, which may be in another
/// state. Components are numbered through all the states.
pub fn reseat(
    model: &Model,
    idle: usize,
    parent: usize,
    generator: &mut Generator,
) -> Result<Model<'static>> {
    let (count, unfolded) = (model.emission.components(), unfold(model)?);
    let mut sources: Vec<usize> = (0..unfolded.states()).collect();
    sources[idle] = parent;
    let mut twinned = with_states(&unfolded, &sources, |_, _| 1.0)?;
    twinned.emission.separate([idle, parent], generator)?;
    let mut emission: Vec<_> =
        twinned.copy_emission()?.into_iter().map(|array| regrouped(array, count)).collect();
    let weights = &mut emission[0];
    weights.assign(&model.emission.arrays()[0]);
    weights[[idle / count, idle % count]] = 0.5 / count as f64;
    probabilities::normalise(weights.view_mut());
    assemble(model, emission, |i, j| model.transitions[[i, j]])
}

/// Gathers states, `count` at a time, into mixtures. Those go together that follow and precede the
/// same others, so that the groups keep the most information about the next step.
pub fn fold(model: &Model, occupancy: &Array1<f64>, count: usize) -> Result<Model<'static>> {
    let visits = occupancy.mapv(|rows| rows + 1e-3);
    let flows = &model.transitions * &visits.view().insert_axis(Axis(1)) + 1e-12;
    let mut order: Vec<usize> = (0..model.states()).collect();
    let mut best = mutual_information(group_flows(flows.view(), &order, count).view());
    let mut has_gained = true;
    while std::mem::take(&mut has_gained) {
        for (a, b) in
            ndarray::indices(flows.dim()).into_iter().filter(|(a, b)| a / count < b / count)
        {
            order.swap(a, b);
            let own = mutual_information(group_flows(flows.view(), &order, count).view());
            if own > best + 1e-3 {
                (best, has_gained) = (own, true);
            } else {
                order.swap(a, b);
            }
        }
    }
    let mut emission = select(model, &order)?;
    emission[0].iter_mut().zip(&order).for_each(|(weight, &state)| *weight = visits[state]);
    emission = emission.into_iter().map(|array| regrouped(array, count)).collect();
    probabilities::normalise(emission[0].view_mut());
    let flows = group_flows(flows.view(), &order, count);
    assemble(model, emission, |i, j| flows[[i, j]])
}

/// The flows between groups, each of which is `count` consecutive states of `order`.
fn group_flows(flows: ArrayView2<f64>, order: &[usize], count: usize) -> Array2<f64> {
    let mut totals = Array2::zeros((order.len() / count, order.len() / count));
    for (a, b) in ndarray::indices(flows.dim()) {
        totals[[a / count, b / count]] += flows[[order[a], order[b]]];
    }
    totals
}

/// Between the rows and the columns of a table of counts, times their total and up to a constant.
fn mutual_information(counts: ArrayView2<f64>) -> f64 {
    let (from, to) = (counts.sum_axis(Axis(1)), counts.sum_axis(Axis(0)));
    counts.indexed_iter().map(|((i, j), count)| count * libm::log(count / (from[i] * to[j]))).sum()
}

/// The same entries with `count` components in each state.
fn regrouped(array: ArrayD<f64>, count: usize) -> ArrayD<f64> {
    let mut shape = array.raw_dim();
    (shape[0], shape[1]) = (shape[0] * shape[1] / count, count);
    array.into_shape_with_order(shape).expect("the size is the same")
}

/// The emission's parameters for these states.
fn select(model: &Model, states: &[usize]) -> Result<Vec<ArrayD<f64>>> {
    let rows = |array: ArrayViewD<f64>| {
        let mut shape: IxDyn = array.raw_dim();
        shape.slice_mut()[0] = states.len();
        let mut chosen = zeros_array(shape)?;
        for (mut out, &state) in chosen.outer_iter_mut().zip(states) {
            out.assign(&array.index_axis(Axis(0), state));
        }
        Ok(chosen)
    };
    model.emission.arrays().into_iter().map(rows).collect()
}

fn with_states(
    model: &Model,
    states: &[usize],
    weight: impl Fn(usize, usize) -> f64,
) -> Result<Model<'static>> {
    assemble(model, select(model, states)?, weight)
}

/// A model that starts anywhere, and has transitions in proportion to `weight`.
fn assemble(
    like: &Model,
    emission: Vec<ArrayD<f64>>,
    weight: impl Fn(usize, usize) -> f64,
) -> Result<Model<'static>> {
    let states = emission[0].len_of(Axis(0));
    let mut transitions = zeros_array((states, states))?;
    transitions.indexed_iter_mut().for_each(|((i, j), entry)| *entry = weight(i, j));
    probabilities::normalise(transitions.view_mut());
    like.with_parameters(Array1::from_elem(states, 1.0 / states as f64), transitions, emission)
}
