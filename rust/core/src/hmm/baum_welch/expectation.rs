//! The expectation step.

use ndarray::{Array1, Array2, ArrayView2, Axis, s};

use crate::hmm::emission::Observations;
use crate::hmm::model::Model;
use crate::hmm::recursions::forward_backward::{Goal, Hints, forward_backward};
use crate::hmm::recursions::known_path::{count_emissions, count_moves, path_log_probability};
use crate::hmm::recursions::pass::{Pass, Workspace};
use crate::memory::{collect, copied};
use crate::{Context, Result, ensure};

pub struct Expected {
    pub log_likelihood: f64,
    pub start: Array1<f64>,
    pub transitions: Array2<f64>,
    /// A row for each statistic, with an entry for each state, padded to an even length.
    padded_emission: Array2<f64>,
    /// Whether the states were known, so that these are plain counts.
    pub is_counted: bool,
}

impl Expected {
    fn new(
        log_likelihood: f64,
        start: Vec<f64>,
        transitions: Vec<f64>,
        emission: Vec<f64>,
    ) -> Self {
        let (states, width) = (start.len(), start.len().next_multiple_of(2));
        let matrix = |values: Vec<f64>, width: usize| {
            Array2::from_shape_vec((values.len() / width, width), values).expect("rows are whole")
        };
        let (transitions, padded_emission) = (matrix(transitions, states), matrix(emission, width));
        Self {
            log_likelihood,
            start: start.into(),
            transitions,
            padded_emission,
            is_counted: false,
        }
    }

    /// By forward-backward.
    pub fn infer(pass: &Pass, lengths: &[usize], hints: &mut Hints) -> Result<Self> {
        let found = forward_backward(pass, lengths, Goal::Statistics, hints)?;
        let (start, emission) = (found.statistics.start, found.statistics.emission);
        Ok(Self::new(found.log_likelihood, start, found.transitions, emission))
    }

    /// Along a known path.
    pub fn count(pass: &Pass, lengths: &[usize], path: &[i64]) -> Result<Self> {
        let log_likelihood = path_log_probability(pass, lengths, path)?;
        let (start, transitions) = count_moves(pass.chain.states, lengths, path)?;
        let emission = count_emissions(pass, path)?;
        Ok(Self { is_counted: true, ..Self::new(log_likelihood, start, transitions, emission) })
    }

    /// From the sum of several partitions' [`statistics`].
    pub fn from_statistics(values: &[f64], states: usize) -> Result<Self> {
        let of_emission = values.len().saturating_sub(1 + states * (states + 1));
        let fits = of_emission > 0 && of_emission.is_multiple_of(states.next_multiple_of(2));
        ensure!(fits, "the statistics do not fit the model");
        let (start, rest) = values[1..].split_at(states);
        let (transitions, emission) = rest.split_at(states * states);
        Ok(Self::new(values[0], copied(start)?, copied(transitions)?, copied(emission)?))
    }

    /// The emission's statistics, with a row for each state.
    pub fn emission(&self) -> ArrayView2<'_, f64> {
        self.padded_emission.slice(s![.., ..self.start.len()]).reversed_axes()
    }

    /// The expected number of steps in each state.
    pub fn visits(&self) -> Array1<f64> {
        self.transitions.sum_axis(Axis(0)) + &self.start
    }
}

/// The expectation step on one partition of the sequences, as a vector. Those of the partitions
/// add up: the log-likelihood, then the expected starts, transitions and emission statistics.
pub fn statistics(context: &Context, model: &Model, data: &Observations) -> Result<Vec<f64>> {
    let ((chain, emission), workspace) = (model.bind(context, data)?, Workspace::default());
    let pass = Pass { context, chain: &chain, emission: &*emission, workspace: &workspace };
    let own = Expected::infer(&pass, &data.lengths, &mut Hints::default())?;
    let counts = own.start.iter().chain(&own.transitions).chain(&own.padded_emission);
    collect([&own.log_likelihood].into_iter().chain(counts).copied())
}
