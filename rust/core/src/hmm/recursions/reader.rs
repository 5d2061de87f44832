//! Between a group's tiles and the batches of rows that an emission takes.
//!
//! They are the same thing, except for a stretch alone: its tile is cut in eight to fill a batch.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::batch::Batch;
use super::group::Group;
use super::lanes::{LANES, Lanes, Store, splat};
use super::likelihoods::Likelihoods;
use crate::{Result, dispatch};

#[derive(Default)]
pub struct Reader {
    pub batch: Batch,
    pub folded: Store,
}

impl Reader {
    /// Writes `ln b` at these steps.
    pub fn log_likelihoods(
        &mut self,
        emission: &dyn Likelihoods,
        group: Group,
        steps: &Range<usize>,
        tile: &mut [Lanes],
    ) -> Result<()> {
        let fill = |batch: &mut Batch, [tile]: [&mut [Lanes]; 1]| {
            emission.log_likelihoods(batch, tile).map(|()| [0.0; LANES])
        };
        self.read(group, steps, [tile], fill).map(drop)
    }

    /// As [`Likelihoods::likelihoods`].
    pub fn likelihoods(
        &mut self,
        emission: &dyn Likelihoods,
        group: Group,
        steps: &Range<usize>,
        tile: &mut [Lanes],
    ) -> Result<Lanes> {
        self.read(group, steps, [tile], |batch, [tile]| emission.likelihoods(batch, tile))
    }

    /// Has `fill` write tiles for these steps, and return a sum over each lane's rows.
    pub fn read<const TILES: usize>(
        &mut self,
        group: Group,
        steps: &Range<usize>,
        mut tiles: [&mut [Lanes]; TILES],
        fill: impl Fn(&mut Batch, [&mut [Lanes]; TILES]) -> Result<Lanes>,
    ) -> Result<Lanes> {
        if !group.is_alone() {
            return fill(self.aim(group, steps), tiles);
        }
        let (rows, states, mut sum) = (lone_rows(group, steps), tiles[0].len() / steps.len(), 0.0);
        self.batch.cover(rows.clone(), |batch| {
            let len = states * batch.steps;
            let mut parts = self.folded.first(TILES * len)?.chunks_exact_mut(len);
            let parts = std::array::from_fn(|_| parts.next().expect("each tile has a part"));
            sum += fill(batch, parts)?[..batch.lanes].iter().sum::<f64>();
            for (tile, folded) in tiles.iter_mut().zip(self.folded.chunks_exact(len)) {
                unfold(batch, folded, &rows, tile);
            }
            Ok(())
        })?;
        Ok([sum; LANES])
    }

    /// Hands `work` the rows at these steps, with their part of a tile of weights.
    pub fn for_each_batch(
        &mut self,
        group: Group,
        steps: &Range<usize>,
        weights: &mut [Lanes],
        mut work: impl FnMut(&mut Batch, &mut [Lanes]) -> Result<()>,
    ) -> Result<()> {
        if !group.is_alone() {
            return work(self.aim(group, steps), weights);
        }
        let (rows, states) = (lone_rows(group, steps), weights.len() / steps.len());
        self.batch.cover(rows.clone(), |batch| {
            let folded = self.folded.zeros(states * batch.steps)?;
            for (strip, folded) in
                weights.chunks_exact(rows.len()).zip(folded.chunks_exact_mut(batch.steps))
            {
                for lane in 0..batch.lanes {
                    let own = &strip[batch.firsts[lane] - rows.start..];
                    folded.iter_mut().zip(own).for_each(|(out, own)| out[lane % LANES] = own[0]);
                }
            }
            work(batch, folded)
        })
    }

    fn aim(&mut self, group: Group, steps: &Range<usize>) -> &mut Batch {
        let running = group.stretches.iter().take_while(|stretch| stretch.rows.len() > steps.start);
        self.batch.aim(running.map(|stretch| stretch.rows.start + steps.start), steps.len());
        &mut self.batch
    }
}

/// Copies a batch's tile to every lane of the tile of `rows`.
fn unfold(batch: &Batch, folded: &[Lanes], rows: &Range<usize>, tile: &mut [Lanes]) {
    let pairs = tile.chunks_exact_mut(rows.len()).zip(folded.chunks_exact(batch.steps));
    dispatch!(simd => for (strip, folded) in pairs {
        let strip = &mut strip[batch.firsts[0] - rows.start..];
        for (t, values) in folded.iter().enumerate() {
            for (lane, &value) in values.iter().enumerate() {
                if let Some(out) = strip.get_mut(lane * batch.steps + t) {
                    splat(simd, value).store_array(out);
                }
            }
        }
    });
}

fn lone_rows(group: Group, steps: &Range<usize>) -> Range<usize> {
    let first = group.stretches[0].rows.start;
    first + steps.start..first + steps.end
}
