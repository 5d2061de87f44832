//! The two halves of an iteration, for sequences that lie on several machines.
//!
//! The statistics are one vector, and those of the partitions add up: the log-likelihood, then the
//! expected starts, transitions and emission statistics.

use super::{Expected, Rules, Run, expect};
use crate::hmm::boundary::impossibility;
use crate::hmm::lanes::NEVER;
use crate::hmm::model::{Model, Observations};
use crate::hmm::pass::{Pass, Workspace};
use crate::hmm::smooth::Experience;
use crate::{Context, Result, ensure};

/// The expectation step. In the `first` one, data that the model cannot produce are an error.
pub fn statistics(
    context: &Context,
    model: &Model,
    data: &Observations,
    first: bool,
) -> Result<Vec<f64>> {
    let ((chain, emission), workspace) = (model.bind(context, data)?, Workspace::default());
    let pass = Pass { context, chain: &chain, emission: &*emission, workspace: &workspace };
    let expected = expect(&pass, &data.lengths, &mut Experience::default())?;
    if first && expected.log_likelihood == NEVER {
        return Err(impossibility(&pass, &data.lengths));
    }
    let Expected { log_likelihood, start, transitions, emission, .. } = expected;
    Ok([vec![log_likelihood], start, transitions, emission].concat())
}

/// The maximisation step, given the statistics of the run's candidate.
pub fn update(
    context: &Context,
    run: &mut Run,
    rules: &Rules,
    statistics: &[f64],
    tolerance: f64,
) -> Result<()> {
    let (model, states) = (&run.model, run.model.states());
    rules.check(model)?;
    let len =
        1 + states * (states + 1) + model.statistics_per_state()? * states.next_multiple_of(2);
    ensure!(statistics.len() == len, "the statistics do not fit the model");
    let (start, rest) = statistics[1..].split_at(states);
    let (transitions, emission) = rest.split_at(states * states);
    let (start, transitions, emission) = (start.to_vec(), transitions.to_vec(), emission.to_vec());
    let expected =
        Expected { log_likelihood: statistics[0], start, transitions, emission, is_counted: false };
    run.advance(context, rules, &expected, tolerance)
}
