//! What the recursions share: their inputs, their scratch space, and the legs that they run.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use super::chain::Chain;
use super::emission::Emission;
use super::lanes::{LANES, Lanes, MOST_STEPS, Store, centre};
use super::reader::Reader;
use crate::{Context, Result};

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

pub type Ends = [End; LANES];

/// Up to eight legs that advance together, one in each lane, the longest first.
#[derive(Clone, Copy)]
pub struct Group<'a> {
    pub legs: &'a [Leg<'a>],
    /// The length of each lane's leg, or 0.
    pub lengths: Lanes,
}

impl<'a> Group<'a> {
    pub fn new(legs: &'a [Leg<'a>]) -> Self {
        let length = |lane| legs.get(lane).map_or(0.0, |leg: &Leg| leg.rows.len() as f64);
        Self { legs, lengths: std::array::from_fn(length) }
    }

    pub fn is_alone(&self) -> bool {
        self.legs.len() == 1
    }

    pub fn longest(&self) -> usize {
        self.legs[0].rows.len()
    }

    /// Writes each leg's start, or `default`. Spare lanes repeat the first leg.
    pub fn write_starts(&self, default: &[f64], out: &mut [Lanes]) {
        for lane in 0..LANES {
            let start = self.legs.get(lane).unwrap_or(&self.legs[0]).start.unwrap_or(default);
            out.iter_mut().zip(start).for_each(|(out, &value)| out[lane] = value);
        }
    }

    /// The legs whose last step is that of this tile, with their lanes.
    pub fn ending(&self, steps: &Range<usize>) -> impl Iterator<Item = (usize, &Leg<'a>)> {
        self.legs.iter().enumerate().filter(move |(_, leg)| leg.rows.len() == steps.end)
    }

    /// Whether any of those closes, and whether any does not.
    pub fn kinds_ending(&self, steps: &Range<usize>) -> (bool, bool) {
        let any = |closes| self.ending(steps).any(|(_, leg)| leg.closes == closes);
        (any(true), any(false))
    }

    /// Records the ends of those that close.
    pub fn close(&self, steps: &Range<usize>, log_masses: Lanes, ends: &mut Ends) {
        for (lane, _) in self.ending(steps).filter(|(_, leg)| leg.closes) {
            ends[lane].log_mass = log_masses[lane];
        }
    }

    /// Records the ends of the others, whose log predictions are `log_scales + logs`.
    pub fn hand_over(
        &self,
        steps: &Range<usize>,
        log_scales: Lanes,
        logs: &[Lanes],
        ends: &mut Ends,
    ) {
        for (lane, _) in self.ending(steps).filter(|(_, leg)| !leg.closes) {
            let mut next: Vec<f64> = logs.iter().map(|log| log[lane]).collect();
            ends[lane] = End { log_mass: log_scales[lane] + centre(&mut next), next };
        }
    }
}

/// Hands `work` the legs that have rows, in groups of similar length, with their indices.
pub fn for_each_group(
    legs: &[Leg],
    mut work: impl FnMut(&[usize], Group) -> Result<()>,
) -> Result<()> {
    let len = |&index: &usize| legs[index].rows.len();
    let mut order: Vec<usize> = (0..legs.len()).filter(|index| len(index) > 0).collect();
    order.sort_by_key(|index| std::cmp::Reverse(len(index)));
    let mut rest = &order[..];
    while !rest.is_empty() {
        let mut indices = &rest[..rest.len().min(LANES)];
        if indices.iter().map(len).sum::<usize>() <= 2 * len(&rest[0]) {
            // Most lanes would idle, and a leg alone spreads its emissions over all of them.
            indices = &rest[..1];
        }
        let group: [Leg; LANES] =
            std::array::from_fn(|lane| legs[indices[lane.min(indices.len() - 1)]].clone());
        work(indices, Group::new(&group[..indices.len()]))?;
        rest = &rest[indices.len()..];
    }
    Ok(())
}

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
    /// What the backward pass needs to know of the legs' ends.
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
    pub emission: &'a dyn Emission,
    pub workspace: &'a Workspace,
}

impl Pass<'_> {
    /// A rough time for one row of a forward pass with all lanes busy.
    pub fn step_nanos(&self) -> usize {
        let states = self.chain.states;
        1 + states * (states + 8) / 24 + self.emission.row_nanos()
    }

    /// The same for a leg alone.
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

    /// The steps of a group, in tiles that stop wherever a leg ends.
    pub fn tiles<'a>(&self, group: Group<'a>) -> impl Iterator<Item = Range<usize>> + use<'a> {
        let (tile, mut step) = (self.tile_steps(group.is_alone()), 0);
        std::iter::from_fn(move || {
            let end = group.legs.iter().map(|leg| leg.rows.len()).rfind(|&end| end > step)?;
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
