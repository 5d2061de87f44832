//! Between a group's tiles and the batches of rows that an emission takes.
//!
//! They are the same thing, except for a leg alone: its tile is cut in eight to fill a batch.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::emission::Batch;
use super::lanes::{LANES, Lanes, Store, splat};
use super::pass::{Group, Pass};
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
        pass: &Pass,
        group: Group,
        steps: &Range<usize>,
        tile: &mut [Lanes],
    ) -> Result<()> {
        let fill = |batch: &mut Batch, tile: &mut [Lanes]| {
            pass.emission.log_likelihoods(batch, tile).map(|()| [0.0; LANES])
        };
        self.read(group, steps, tile, &fill).map(drop)
    }

    /// As [`Emission::likelihoods`](super::emission::Emission::likelihoods).
    pub fn likelihoods(
        &mut self,
        pass: &Pass,
        group: Group,
        steps: &Range<usize>,
        tile: &mut [Lanes],
    ) -> Result<Lanes> {
        self.read(group, steps, tile, &|batch, tile| pass.emission.likelihoods(batch, tile))
    }

    fn read(
        &mut self,
        group: Group,
        steps: &Range<usize>,
        tile: &mut [Lanes],
        fill: &dyn Fn(&mut Batch, &mut [Lanes]) -> Result<Lanes>,
    ) -> Result<Lanes> {
        if !group.is_alone() {
            return fill(self.aim(group, steps), tile);
        }
        let (rows, states, mut log_scale) =
            (lone_rows(group, steps), tile.len() / steps.len(), 0.0);
        self.batch.cover(rows.clone(), |batch| {
            let folded = self.folded.first(states * batch.steps)?;
            log_scale += fill(batch, folded)?[..batch.lanes].iter().sum::<f64>();
            let pairs = tile.chunks_exact_mut(rows.len()).zip(folded.chunks_exact(batch.steps));
            dispatch!(simd => for (strip, folded) in pairs {
                for lane in 0..batch.lanes {
                    for (out, values) in strip[batch.firsts[lane] - rows.start..].iter_mut().zip(folded) {
                        splat(simd, values[lane % LANES]).store_array(out);
                    }
                }
            });
            Ok(())
        })?;
        Ok([log_scale; LANES])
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
        let running = group.legs.iter().take_while(|leg| leg.rows.len() > steps.start);
        self.batch.aim(running.map(|leg| leg.rows.start + steps.start), steps.len());
        &mut self.batch
    }
}

fn lone_rows(group: Group, steps: &Range<usize>) -> Range<usize> {
    let first = group.legs[0].rows.start;
    first + steps.start..first + steps.end
}
