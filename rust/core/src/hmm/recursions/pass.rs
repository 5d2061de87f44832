//! What the recursions share: their inputs, their scratch space, and the sizes of their tiles.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use super::chain::Chain;
use super::group::Group;
use super::lanes::{MOST_STEPS, Store};
use super::likelihoods::Likelihoods;
use super::reader::Reader;
use crate::{Context, Result};

/// One thread's working memory, which each recursion uses in its own way.
#[derive(Default)]
pub struct Scratch {
    pub reader: Reader,
    /// Two tiles, or two for every tile of a group whose steps are kept.
    pub history: [Store; 2],
    /// One tile.
    pub weights: Store,
    /// A few vectors for each state.
    pub front: Store,
    /// What the backward pass needs to know of the stretches' ends.
    pub exits: Store,
    pub flows: Store,
    /// Once a group has needed the wide recursion, the rest of its job goes straight there.
    pub is_wide: bool,
}

/// Scratch space for each thread, kept from one pass over the data to the next.
#[derive(Default)]
pub struct Workspace(Mutex<Vec<Scratch>>);

impl Workspace {
    pub fn with<T>(&self, work: impl FnOnce(&mut Scratch) -> Result<T>) -> Result<T> {
        let spares = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mut scratch = spares().pop().unwrap_or_default();
        scratch.is_wide = false;
        let outcome = work(&mut scratch)?;
        spares().push(scratch);
        Ok(outcome)
    }
}

#[derive(Clone, Copy)]
pub struct Pass<'a> {
    pub context: &'a Context<'a>,
    pub chain: &'a Chain,
    pub emission: &'a dyn Likelihoods,
    pub workspace: &'a Workspace,
}

impl Pass<'_> {
    /// A rough time for one row of a forward pass with all lanes busy.
    pub fn step_nanos(&self) -> usize {
        let states = self.chain.states;
        1 + states * (states + 8) / 24 + self.emission.row_nanos()
    }

    /// The same for a stretch alone.
    pub fn lone_step_nanos(&self) -> usize {
        2 + 2 * self.chain.states + self.step_nanos()
    }

    /// The steps in a tile, which stays in the first-level cache while states are few. They fill
    /// the kernels' blocks, and strips of that length fall in different sets of the cache.
    pub fn tile_steps(&self, alone: bool) -> usize {
        match self.chain.states {
            513.. => 8,
            9.. if alone => 56,
            _ if alone => MOST_STEPS,
            ..=3 => 90,
            4..=6 => 66,
            _ => 42,
        }
    }

    /// Checks for Ctrl-C often enough, without reading the clock for every cheap tile.
    pub fn check_at_tile(&self, index: usize) -> Result<()> {
        if index % 64 == 63 || self.step_nanos() > 200 { self.context.check() } else { Ok(()) }
    }

    /// The steps of a group, in tiles that stop wherever a stretch ends.
    pub fn tiles<'a>(&self, group: Group<'a>) -> impl Iterator<Item = Range<usize>> + use<'a> {
        let (tile, mut step) = (self.tile_steps(group.is_alone()), 0);
        std::iter::from_fn(move || {
            let end = group
                .stretches
                .iter()
                .map(|stretch| stretch.rows.len())
                .rfind(|&end| end > step)?;
            let steps = step..end.min(step + tile);
            step = steps.end;
            Some(steps)
        })
    }

    /// The vectors that hold one tile of a group, or all of them if they are kept.
    pub fn room(&self, group: Group, keep: bool) -> usize {
        let most = if keep { usize::MAX } else { self.tile_steps(group.is_alone()) };
        group.longest().min(most) * self.chain.states
    }

    /// Where a tile lies in that room.
    pub fn cells(&self, steps: &Range<usize>, keep: bool) -> Range<usize> {
        let first = if keep { steps.start * self.chain.states } else { 0 };
        first..first + steps.len() * self.chain.states
    }
}
