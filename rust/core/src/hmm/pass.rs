//! What the recursions share: their inputs, their scratch space, and the legs that they run.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use super::chain::Chain;
use super::emission::Emission;
use super::quad::NEVER;
use super::scaled::Scaled;
use super::viterbi::Trellis;
use super::wide::Wide;
use crate::{Context, Result};

/// How many legs advance in lockstep.
pub const STREAMS: usize = 4;

/// A stretch of one sequence.
#[derive(Clone)]
pub struct Leg<'a> {
    pub rows: Range<usize>,
    /// The log prediction for its first row, with a largest entry of 0; `None` for the chain's start.
    pub start: Option<&'a [f64]>,
    /// Whether the sequence ends with it.
    pub closes: bool,
}

/// What comes out of a leg. The `log_mass` of a sequence's legs add up to its log-likelihood, or to
/// the log-probability of its best path.
#[derive(Clone, Default)]
pub struct End {
    pub log_mass: f64,
    /// The start of the following leg; empty if the leg closes.
    pub next: Vec<f64>,
}

impl End {
    pub fn impossible(states: usize) -> Self {
        Self { log_mass: NEVER, next: vec![NEVER; states] }
    }
}

#[derive(Default)]
pub struct Scratch {
    pub scaled: Scaled,
    pub wide: Wide,
    pub trellis: Trellis,
}

/// Scratch space for each thread, kept from one pass over the data to the next.
#[derive(Default)]
pub struct Workspace(Mutex<Vec<Scratch>>);

impl Workspace {
    pub fn with<T>(&self, work: impl FnOnce(&mut Scratch) -> Result<T>) -> Result<T> {
        let spares = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mut scratch = spares().pop().unwrap_or_default();
        scratch.scaled.discouraged = false;
        let outcome = work(&mut scratch)?;
        spares().push(scratch);
        Ok(outcome)
    }
}

#[derive(Clone, Copy)]
pub struct Pass<'a> {
    pub context: &'a Context<'a>,
    pub chain: &'a Chain,
    pub emission: &'a dyn Emission,
    pub workspace: &'a Workspace,
}

impl Pass<'_> {
    /// A rough time for one forward step.
    pub fn step_nanos(&self) -> usize {
        1 + self.chain.quads + self.chain.quads.pow(2) * 2 / 3 + self.emission.row_nanos()
    }

    /// The steps in a tile, which stays in the first-level cache while states are few. They
    /// fill whole batches of the emissions' kernels.
    pub fn tile_steps(&self) -> usize {
        (96 / self.chain.quads).max(12).next_multiple_of(12)
    }

    /// Checks for Ctrl-C often enough, without reading the clock for every cheap tile.
    pub fn check_at_tile(&self, index: usize) -> Result<()> {
        if index % 64 == 63 || self.step_nanos() > 1000 { self.context.check() } else { Ok(()) }
    }

    /// The steps of legs in lockstep, in tiles that stop wherever a leg ends.
    pub fn tiles<'a>(&self, legs: &'a [Leg]) -> impl Iterator<Item = Range<usize>> + use<'a> {
        let (tile, mut step) = (self.tile_steps(), 0);
        std::iter::from_fn(move || {
            let end = legs.iter().map(|leg| leg.rows.len()).filter(|&end| end > step).min()?;
            let steps = step..end.min(step + tile);
            step = steps.end;
            Some(steps)
        })
    }
}

impl Leg<'_> {
    /// The rows at those of `steps` that the leg has.
    pub fn rows_at(&self, steps: &Range<usize>) -> Range<usize> {
        self.rows.start + steps.start..self.rows.end.min(self.rows.start + steps.end)
    }
}

/// The streams that a kernel runs for these legs. Those beyond the legs idle.
pub fn streams_for(legs: &[Leg]) -> usize {
    if legs.len() == 1 { 1 } else { STREAMS }
}

pub fn longest(legs: &[Leg]) -> usize {
    legs.iter().map(|leg| leg.rows.len()).max().unwrap_or(0)
}

/// Hands `work` the legs that have rows, in groups of similar length, with their indices.
pub fn for_each_group<'a>(
    legs: &[Leg<'a>],
    mut work: impl FnMut(&[usize], &[Leg<'a>]) -> Result<()>,
) -> Result<()> {
    let mut order: Vec<usize> = (0..legs.len()).filter(|&i| !legs[i].rows.is_empty()).collect();
    order.sort_by_key(|&index| std::cmp::Reverse(legs[index].rows.len()));
    order.chunks(STREAMS).try_for_each(|indices| {
        let group: [Leg; STREAMS] =
            std::array::from_fn(|r| legs[indices[r.min(indices.len() - 1)]].clone());
        work(indices, &group[..indices.len()])
    })
}
