//! Stretches of sequences, gathered eight at a time to fill the lanes of a vector.

use std::ops::Range;

use super::lanes::{LANES, Lanes, centre};
use crate::Result;
use crate::memory::collect;

/// A stretch of one sequence.
#[derive(Clone)]
pub struct Stretch<'a> {
    pub rows: Range<usize>,
    /// The log prediction for its first row, with a largest entry of 0; `None` for the chain's start.
    pub start: Option<&'a [f64]>,
    /// Whether the sequence ends with it.
    pub closes: bool,
}

/// What comes out of a stretch. The `log_mass` of a sequence's stretches add up to its log-likelihood, or to
/// the log-probability of its best path.
#[derive(Clone, Default)]
pub struct End {
    pub log_mass: f64,
    /// The start of the following stretch; empty if the stretch closes.
    pub next: Vec<f64>,
}

pub type Ends = [End; LANES];

/// Up to eight stretches that advance together, one in each lane, the longest first.
#[derive(Clone, Copy)]
pub struct Group<'a> {
    pub stretches: &'a [Stretch<'a>],
    /// The length of each lane's stretch, or 0.
    pub lengths: Lanes,
}

impl<'a> Group<'a> {
    pub fn new(stretches: &'a [Stretch<'a>]) -> Self {
        let length =
            |lane| stretches.get(lane).map_or(0.0, |stretch: &Stretch| stretch.rows.len() as f64);
        Self { stretches, lengths: std::array::from_fn(length) }
    }

    pub fn is_alone(&self) -> bool {
        self.stretches.len() == 1
    }

    pub fn longest(&self) -> usize {
        self.stretches[0].rows.len()
    }

    /// Writes each stretch's start, or `default`. Spare lanes repeat the first stretch.
    pub fn write_starts(&self, default: &[f64], out: &mut [Lanes]) {
        for lane in 0..LANES {
            let start =
                self.stretches.get(lane).unwrap_or(&self.stretches[0]).start.unwrap_or(default);
            out.iter_mut().zip(start).for_each(|(out, &value)| out[lane] = value);
        }
    }

    /// The stretches whose last step is that of this tile, with their lanes.
    pub fn ending(&self, steps: &Range<usize>) -> impl Iterator<Item = (usize, &Stretch<'a>)> {
        self.stretches
            .iter()
            .enumerate()
            .filter(move |(_, stretch)| stretch.rows.len() == steps.end)
    }

    /// Whether any of those closes, and whether any does not.
    pub fn kinds_ending(&self, steps: &Range<usize>) -> (bool, bool) {
        let any = |closes| self.ending(steps).any(|(_, stretch)| stretch.closes == closes);
        (any(true), any(false))
    }

    /// Records the ends of those that close.
    pub fn close(&self, steps: &Range<usize>, log_masses: Lanes, ends: &mut Ends) {
        for (lane, _) in self.ending(steps).filter(|(_, stretch)| stretch.closes) {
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
    ) -> Result<()> {
        for (lane, _) in self.ending(steps).filter(|(_, stretch)| !stretch.closes) {
            let mut next = collect(logs.iter().map(|log| log[lane]))?;
            ends[lane] = End { log_mass: log_scales[lane] + centre(&mut next), next };
        }
        Ok(())
    }
}

/// Hands `work` the stretches that have rows, in groups of similar length, with their indices.
pub fn for_each_group(
    stretches: &[Stretch],
    mut work: impl FnMut(&[usize], Group) -> Result<()>,
) -> Result<()> {
    let len = |&index: &usize| stretches[index].rows.len();
    let mut order = collect((0..stretches.len()).filter(|index| len(index) > 0))?;
    order.sort_unstable_by_key(|index| (std::cmp::Reverse(len(index)), *index));
    let mut rest = &order[..];
    while !rest.is_empty() {
        let mut indices = &rest[..rest.len().min(LANES)];
        if indices.iter().map(len).sum::<usize>() <= 2 * len(&rest[0]) {
            // Most lanes would idle, and a stretch alone spreads its emissions over all of them.
            indices = &rest[..1];
        }
        let group: [Stretch; LANES] =
            std::array::from_fn(|lane| stretches[indices[lane.min(indices.len() - 1)]].clone());
        work(indices, Group::new(&group[..indices.len()]))?;
        rest = &rest[indices.len()..];
    }
    Ok(())
}
