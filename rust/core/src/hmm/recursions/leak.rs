//! A stand-in that forgets, for a chain whose zeros keep it from forgetting.
//!
//! A long left-to-right sequence could only be run from its ends, with an exponent for each state.
//! With each zero replaced by a tiny `ε`, the chain forgets and stays in the range of a double, so
//! it runs in pieces like any other. Its paths are the true ones, with their true weights, and those
//! that take a leak. Each use proves that the leaks carried nothing, or else runs the true chain:
//!
//! - A best path that takes no leak is the true best path.
//! - The expected number of leaks bounds the error of every posterior.

use super::chain::Chain;
use super::pass::Pass;
use super::plan::{Plan, Purpose};
use crate::Result;

const LEAK: f64 = 1e-60;

/// The most that the leaks may carry. Smaller posteriors mean nothing, and are set to 0.
pub const MOST_LEAKED: f64 = 1e-30;

/// A state with less weight than this could owe its statistics to the leaks.
const LEAST_WEIGHT: f64 = 1e-6;

/// With more states, the flows of a dense matrix cost more than an exponent for each state.
const MOST_STATES: usize = 256;

pub struct Leaky {
    pub chain: Chain,
    pub plan: Plan,
}

impl Leaky {
    /// The stand-in, if `plan` must run from the ends and its own plan does not.
    pub fn new(
        pass: &Pass,
        lengths: &[usize],
        plan: &Plan,
        purpose: Purpose,
    ) -> Result<Option<Self>> {
        let runs_from_ends = plan.cuts() > 0 && plan.warm_up.is_none();
        if !runs_from_ends || pass.chain.states > MOST_STATES || !pass.chain.has_zeros() {
            return Ok(None);
        }
        let chain = Chain::new(&pass.chain.start, |i, j| match pass.chain.transition(i, j) {
            0.0 => LEAK,
            p => p,
        })?;
        let plan = Plan::new(&Pass { chain: &chain, ..*pass }, lengths, purpose)?;
        Ok(plan.warm_up.is_some().then_some(Self { chain, plan }))
    }
}

/// Whether the expected `transitions` of the stand-in show that its posteriors are those of `chain`.
/// If it `learns`, each state's statistics must also be right relative to its own weight.
pub fn carried_nothing(chain: &Chain, transitions: &[f64], learns: bool) -> bool {
    let mut leaked = 0.0;
    for (i, row) in transitions.chunks_exact(chain.states).enumerate() {
        if learns && row.iter().sum::<f64>() < LEAST_WEIGHT {
            return false;
        }
        leaked += (0..chain.states)
            .filter(|&j| chain.transition(i, j) == 0.0)
            .map(|j| row[j])
            .sum::<f64>();
    }
    leaked <= MOST_LEAKED
}

/// Whether `chain` allows each move of a path through all the sequences.
pub fn allows(chain: &Chain, lengths: &[usize], mut path: &[i64]) -> bool {
    lengths.iter().all(|&len| {
        let sequence;
        (sequence, path) = path.split_at(len);
        // Most stretches stay in one state, which is quick to see.
        (0..len - 1).step_by(64).all(|first| {
            let stretch = &sequence[first..len.min(first + 65)];
            let stays = stretch.iter().fold(0, |moved, state| moved | (state ^ stretch[0])) == 0;
            let mut moves = stretch[..if stays { 2 } else { stretch.len() }].windows(2);
            moves.all(|pair| chain.transition(pair[0] as usize, pair[1] as usize) > 0.0)
        })
    })
}
