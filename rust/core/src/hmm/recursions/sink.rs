//! Where the weights of the states go, a tile at a time: into an output, or into statistics.

use std::ops::Range;

use fearless_simd::i64x8;
use fearless_simd::prelude::*;

use super::batch::Batch;
use super::chain::Chain;
use super::group::Group;
use super::lanes::{
    LANES, Lanes, Store, exponentiate, for_each_inner_product, in_blocks, into_pairs, load, splat,
    take_logarithms,
};
use super::pass::Pass;
use super::reader::Reader;
use crate::memory::{collect, filled, push};
use crate::{Result, dispatch};

/// The expected counts of one job, or of all. Those that are not wanted are empty.
#[derive(Default)]
pub struct Statistics {
    pub start: Vec<f64>,
    /// `Σₜ αₜ(i) qₜ₊₁(j)` over the scaled stretches, which times `Aᵢⱼ` is their flow.
    outer_products: Vec<f64>,
    /// The flow of the wide stretches.
    flows: Vec<f64>,
    pub emission: Vec<f64>,
}

impl Statistics {
    pub fn of_emission(pass: &Pass) -> Result<Self> {
        let len = pass.emission.statistics_per_state() * pass.chain.states.next_multiple_of(2);
        Ok(Self { emission: filled(0.0, len)?, ..Self::default() })
    }

    pub fn with_moves(self, states: usize) -> Result<Self> {
        Ok(Self { start: vec![0.0; states], outer_products: filled(0.0, states * states)?, ..self })
    }

    pub fn merge(&mut self, other: Self) {
        for (total, part) in [
            (&mut self.start, other.start),
            (&mut self.outer_products, other.outer_products),
            (&mut self.flows, other.flows),
            (&mut self.emission, other.emission),
        ] {
            if total.is_empty() {
                *total = part;
            } else {
                total.iter_mut().zip(part).for_each(|(total, part)| *total += part);
            }
        }
    }

    /// The expected number of each transition, row by row.
    pub fn take_transitions(&mut self, chain: &Chain) -> Vec<f64> {
        let mut counts = std::mem::take(&mut self.outer_products);
        for (i, row) in counts.chunks_exact_mut(chain.states).enumerate() {
            for (j, count) in row.iter_mut().enumerate() {
                let transition = chain.transition(i, j);
                *count = if transition > 0.0 { transition * *count } else { 0.0 };
            }
        }
        counts.iter_mut().zip(&self.flows).for_each(|(count, flow)| *count += flow);
        counts
    }
}

pub enum Destination<'a> {
    /// A row of probabilities for each step.
    Probabilities(&'a mut [f64]),
    /// A row of logarithms for each step, each up to its own constant.
    Logarithms(&'a mut [f64]),
    /// The likeliest state at each step.
    Likeliest(&'a mut [i64]),
    Statistics,
}

pub struct Sink<'a> {
    pub destination: Destination<'a>,
    pub statistics: Statistics,
    /// The row of the data at which the destination begins.
    pub first_row: usize,
    /// Smaller weights become 0.
    pub least_weight: f64,
    /// For each stretch that follows a cut, its first row and that row's weights.
    pub after_cuts: Vec<(usize, Vec<f64>)>,
}

impl Sink<'_> {
    /// Takes a tile of weights, which it may overwrite. They need to sum to 1 only for statistics.
    pub fn take(
        &mut self,
        pass: &Pass,
        reader: &mut Reader,
        group: Group,
        steps: &Range<usize>,
        weights: &mut [Lanes],
    ) -> Result<()> {
        if self.least_weight > 0.0 {
            dispatch!(simd => for lanes in weights.iter_mut() {
                let weight = load(simd, lanes);
                weight.simd_lt(self.least_weight).select(splat(simd, 0.0), weight).store_array(lanes);
            });
        }
        if steps.start == 0 {
            self.take_first(group, weights, steps.len())?;
        }
        reader.for_each_batch(group, steps, weights, |batch, weights| {
            match &mut self.destination {
                Destination::Probabilities(out) => {
                    normalise_steps(weights, batch.steps);
                    write_rows(batch, weights, out, self.first_row);
                }
                Destination::Logarithms(out) => {
                    take_logarithms(weights.as_flattened_mut());
                    write_rows(batch, weights, out, self.first_row);
                }
                Destination::Likeliest(out) => write_likeliest(batch, weights, out, self.first_row),
                Destination::Statistics => {
                    pass.emission.accumulate(batch, weights, &mut self.statistics.emission)?;
                }
            }
            Ok(())
        })
    }

    /// The same for the logarithms of the weights.
    pub fn take_logarithms(
        &mut self,
        pass: &Pass,
        reader: &mut Reader,
        group: Group,
        steps: &Range<usize>,
        logs: &mut [Lanes],
    ) -> Result<()> {
        let Destination::Logarithms(out) = &mut self.destination else {
            exponentiate(logs, steps.len());
            return self.take(pass, reader, group, steps, logs);
        };
        reader.for_each_batch(group, steps, logs, |batch, logs| {
            write_rows(batch, logs, out, self.first_row);
            Ok(())
        })
    }

    fn take_first(&mut self, group: Group, weights: &[Lanes], steps: usize) -> Result<()> {
        for (lane, stretch) in group.stretches.iter().enumerate() {
            let own = weights.iter().step_by(steps).map(|weight| weight[lane]);
            if stretch.start.is_some() {
                push(&mut self.after_cuts, (stretch.rows.start, collect(own)?))?;
            } else {
                self.statistics.start.iter_mut().zip(own).for_each(|(total, own)| *total += own);
            }
        }
        Ok(())
    }

    /// Takes a tile of `αₜ` and one of `qₜ₊₁`.
    pub fn take_outer_products(
        &mut self,
        pass: &Pass,
        spare: &mut Store,
        group: Group,
        alphas: &[Lanes],
        futures: &[Lanes],
    ) -> Result<()> {
        let (states, totals) = (pass.chain.states, &mut self.statistics.outer_products[..]);
        if totals.is_empty() {
            return Ok(());
        }
        let (matrix, mut tiles, mut steps) =
            (pass.chain.packed()?, (alphas, futures), alphas.len() / states);
        if group.is_alone() {
            let folded_steps = steps.div_ceil(LANES);
            let folded = spare.zeros(2 * states * folded_steps)?;
            let strips = alphas.chunks_exact(steps).chain(futures.chunks_exact(steps));
            for (strip, out) in strips.zip(folded.chunks_exact_mut(folded_steps)) {
                out.as_flattened_mut().iter_mut().zip(strip).for_each(|(out, own)| *out = own[0]);
            }
            (tiles, steps) = (folded.split_at(states * folded_steps), folded_steps);
        }
        dispatch!(simd => {
            let wanted = |j| matrix.span(j);
            for_each_inner_product(simd, tiles, steps, wanted, #[inline(always)] |i, j, sum| {
                totals[i * states + j] += sum;
            });
        });
        Ok(())
    }

    /// The totals of `ξ`, row by row, if they are wanted.
    pub fn flows(&mut self, states: usize) -> Result<Option<&mut [f64]>> {
        let Statistics { outer_products, flows, .. } = &mut self.statistics;
        if flows.is_empty() && !outer_products.is_empty() {
            *flows = filled(0.0, states * states)?;
        }
        Ok(Some(&mut flows[..]).filter(|flows| !flows.is_empty()))
    }
}

fn normalise_steps(weights: &mut [Lanes], steps: usize) {
    let states = weights.len() / steps;
    dispatch!(simd => for t in 0..steps {
        let mut sum = splat(simd, 0.0);
        for j in 0..states {
            sum += load(simd, &weights[j * steps + t]);
        }
        for j in 0..states {
            let weight = &mut weights[j * steps + t];
            (load(simd, weight) / sum).store_array(weight);
        }
    });
}

fn write_rows(batch: &Batch, tile: &[Lanes], out: &mut [f64], first_row: usize) {
    let states = tile.len() / batch.steps;
    let (steps, firsts) = (batch.steps, batch.firsts.map(|first| (first - first_row) * states));
    dispatch!(simd => for t in 0..steps {
        in_blocks!(j, K in 0..states, [2, 1] {
            let pairs = into_pairs(load(simd, &tile[j * steps + t]), load(simd, &tile[(j + K - 1) * steps + t]));
            // Spare lanes point at the rows of the first, which is written last.
            for lane in (0..LANES).rev() {
                let at = firsts[lane] + t * states + j;
                out[at..at + K].copy_from_slice(&pairs[lane].to_array()[..K]);
            }
        });
    });
}

fn write_likeliest(batch: &Batch, weights: &[Lanes], out: &mut [i64], first_row: usize) {
    let (steps, states) = (batch.steps, weights.len() / batch.steps);
    dispatch!(simd => for t in 0..steps {
        let (mut best, mut state) = (load(simd, &weights[t]), i64x8::splat(simd, 0));
        for j in 1..states {
            let weight = load(simd, &weights[j * steps + t]);
            state = weight.simd_gt(best).select(i64x8::splat(simd, j as i64), state);
            best = best.max(weight);
        }
        for (first, state) in batch.firsts[..batch.lanes].iter().zip(state.to_array()) {
            out[first - first_row + t] = state;
        }
    });
}
