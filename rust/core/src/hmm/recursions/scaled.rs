//! Forward and backward in plain doubles, with a proof at each step that nothing was lost.
//!
//! Predictions are rescaled by a power of two to about 2³⁰⁰. Whatever one step drops, by underflow
//! or as a flushed likelihood, is then below 2⁻³⁰⁰. While the next prediction is at least 2⁻²²⁰ in
//! every state that can be entered, the loss is far below that entry's rounding error, whatever data
//! come later. A group that fails this test is given up, for `wide` to run.
//!
//! The powers of two are folded into the stored likelihoods. The backward pass then keeps
//! `Σ αₜ βₜ = 1` with no scaling or test of its own.

use std::f64::consts::LN_2;
use std::ops::Range;

use fearless_simd::f64x8;
use fearless_simd::prelude::*;

use super::group::{Ends, Group, Stretch};
use super::lanes::{
    LANES, Lanes, add_to, load, normalise, power_of_two, splat, store_where, take_exponentials,
    top_of,
};
use super::pass::{Pass, Scratch};
use super::product::{Packed, by_states, in_registers};
use super::sink::Sink;
use crate::memory::collect;
use crate::simd::elementary::ln;
use crate::simd::prefetch_address;
use crate::{Result, dispatch};

const fn two_to_the(exponent: i64) -> f64 {
    f64::from_bits(((1023 + exponent) as u64) << 52)
}

const HIGH_EXPONENT: f64 = 300.0;
const HIGH: f64 = two_to_the(HIGH_EXPONENT as i64);
const RESCALE_BELOW: f64 = two_to_the(30);
const GIVE_UP_BELOW: f64 = two_to_the(-220);

/// The state of the lanes between tiles.
struct Front<'a> {
    matrix: &'a Packed,
    alone: bool,
    predicted: &'a mut [Lanes],
    /// `α` of the latest step.
    filtered: &'a mut [Lanes],
    /// Added to a prediction for the test, so that a state that nothing enters passes it.
    excuses: &'a [Lanes],
    /// The true prediction is the stored one times two to this power.
    exponents: Lanes,
    /// The least entry of the latest prediction, and of all so far.
    lowest: Lanes,
    worst: Lanes,
}

/// Runs a group forward; `None` if it was given up. `keep` stores every step.
pub fn forward(
    pass: &Pass,
    scratch: &mut Scratch,
    group: Group,
    keep: bool,
) -> Result<Option<Ends>> {
    let (chain, states, room) = (pass.chain, pass.chain.states, pass.room(group, keep));
    let Scratch { reader, history: [likelihoods, alphas], front, exits, .. } = scratch;
    let (likelihoods, alphas) = (likelihoods.first(room)?, alphas.first(usize::from(keep) * room)?);
    let (predicted, rest) = front.first(3 * states)?.split_at_mut(states);
    let (filtered, excuses) = rest.split_at_mut(states);
    let exits = exits.zeros(states + 1)?;
    if group.stretches.iter().all(|stretch| stretch.start.is_none()) {
        group.write_starts(&chain.start, predicted);
    } else {
        group.write_starts(&chain.log_start, predicted);
        take_exponentials(predicted);
    }
    predicted.as_flattened_mut().iter_mut().for_each(|value| *value *= HIGH);
    for (excuse, &entered) in excuses.iter_mut().zip(&chain.entered) {
        *excuse = [if entered { 0.0 } else { HIGH }; LANES];
    }
    let mut front = Front {
        matrix: chain.packed()?,
        alone: group.is_alone(),
        predicted,
        filtered,
        excuses,
        exponents: [-HIGH_EXPONENT; LANES],
        lowest: [HIGH; LANES],
        worst: [HIGH; LANES],
    };
    let (mut ends, mut log_scales) = (Ends::default(), [0.0; LANES]);
    for (index, steps) in pass.tiles(group).enumerate() {
        pass.check_at_tile(index)?;
        let cells = pass.cells(&steps, keep);
        let tile = &mut likelihoods[cells.clone()];
        let own_scales = reader.likelihoods(pass.emission, group, &steps, tile)?;
        log_scales.iter_mut().zip(own_scales).for_each(|(sum, own)| *sum += own);
        let alphas = if keep { &mut alphas[cells] } else { &mut [] };
        by_states!(states, advance(&mut front, tile, alphas));
        let is_lost = |(stretch, worst): (&Stretch, f64)| {
            stretch.rows.len() >= steps.end && worst < GIVE_UP_BELOW
        };
        if group.stretches.iter().zip(front.worst).any(is_lost) {
            return Ok(None);
        }
        front.finish(group, &steps, log_scales, exits, &mut ends)?;
    }
    Ok(Some(ends))
}

impl Front<'_> {
    /// Records the stretches that end with this tile. Their `exits` are the prediction past the end, and
    /// last `β` of the final step for those that close.
    fn finish(
        &mut self,
        group: Group,
        steps: &Range<usize>,
        log_scales: Lanes,
        exits: &mut [Lanes],
        ends: &mut Ends,
    ) -> Result<()> {
        let (some_close, some_go_on) = group.kinds_ending(steps);
        let (exits, last_beta) = exits.split_at_mut(self.predicted.len());
        dispatch!(simd => {
            if some_close {
                let mut mass = splat(simd, 0.0);
                for alpha in &*self.filtered {
                    mass += load(simd, alpha);
                }
                group.close(steps, self.logarithm(mass, log_scales), ends);
                for (lane, _) in group.ending(steps).filter(|(_, stretch)| stretch.closes) {
                    last_beta[0][lane] = 1.0 / mass[lane];
                }
            }
            if some_go_on {
                let ending = load(simd, &group.lengths).simd_eq(steps.end as f64);
                let top = top_of(simd, self.predicted);
                for ((p, exit), log) in self.predicted.iter().zip(exits).zip(&mut *self.filtered) {
                    store_where(ending, load(simd, p), exit);
                    ln(load(simd, p) / top).store_array(log);
                }
                group.hand_over(steps, self.logarithm(top, log_scales), self.filtered, ends)?;
            }
            Ok(())
        })
    }

    /// The true logarithm of a stored number.
    #[inline(always)]
    fn logarithm<S: Simd>(&self, stored: f64x8<S>, log_scales: Lanes) -> Lanes {
        let simd = stored.token();
        let (mantissa, exponent) = normalise(stored, load(simd, &self.exponents));
        (exponent.mul_add_precise(LN_2, ln(mantissa)) + load(simd, &log_scales)).to_array()
    }
}

/// Runs one tile forward, and writes its `α` unless `alphas` is empty.
fn advance<const N: usize>(front: &mut Front, likelihoods: &mut [Lanes], alphas: &mut [Lanes]) {
    let Front { matrix, alone, predicted, filtered, excuses, exponents, lowest, worst } = front;
    let states = if N > 0 { N } else { predicted.len() };
    let (steps, excuses) = (likelihoods.len() / states, &excuses[..states]);
    dispatch!(simd => in_registers::<N, _>(predicted, #[inline(always)] |predicted| {
        in_registers::<N, _>(filtered, #[inline(always)] |filtered| {
            let states = if N > 0 { N } else { predicted.len() };
            let (matrix, filtered) = (matrix.product::<N>(*alone), &mut filtered[..states]);
            let (mut low, excuses) = (load(simd, lowest), &excuses[..states]);
            for t in 0..steps {
                if low.simd_lt(RESCALE_BELOW).any_true() {
                    low.min(load(simd, worst)).store_array(worst);
                    let top = top_of(simd, predicted).max(GIVE_UP_BELOW);
                    let (_, excess) = normalise(top, splat(simd, -HIGH_EXPONENT));
                    add_to(exponents, excess);
                    let scale = power_of_two(-excess);
                    for j in 0..states {
                        let likelihood = &mut likelihoods[j * steps + t];
                        (load(simd, likelihood) * scale).store_array(likelihood);
                    }
                }
                for j in 0..states {
                    let alpha = load(simd, &predicted[j]) * load(simd, &likelihoods[j * steps + t]);
                    alpha.store_array(&mut filtered[j]);
                    if let Some(out) = alphas.get_mut(j * steps + t) {
                        alpha.store_array(out);
                    }
                }
                low = splat(simd, HIGH);
                matrix.multiply::<_, false>(simd, filtered, #[inline(always)] |j, p| {
                    p.store_array(&mut predicted[j]);
                    low = low.min(p + load(simd, &excuses[j]));
                });
            }
            low.store_array(lowest);
            low.min(load(simd, worst)).store_array(worst);
        });
    }));
}

/// After a forward pass that kept its steps, hands `sink` the filter.
pub fn emit_filter(
    pass: &Pass,
    scratch: &mut Scratch,
    group: Group,
    sink: &mut Sink,
) -> Result<()> {
    pass.tiles(group).try_for_each(|steps| {
        let alphas = &mut scratch.history[1][pass.cells(&steps, true)];
        sink.take(pass, &mut scratch.reader, group, &steps, alphas)
    })
}

/// After a forward pass that kept its steps, hands `sink` the posteriors and flows. `onward` is the
/// posterior of the row after each stretch that does not close.
pub fn backward(
    pass: &Pass,
    scratch: &mut Scratch,
    group: Group,
    onward: &[Lanes],
    sink: &mut Sink,
) -> Result<()> {
    let (states, transpose) = (pass.chain.states, pass.chain.reversed()?.packed()?);
    let Scratch { reader, history: [likelihoods, alphas], weights, front, exits, .. } = scratch;
    let weights = weights.first(pass.room(group, false))?;
    let (future, betas) = front.zeros(2 * states)?.split_at_mut(states);
    let tiles = collect(pass.tiles(group))?;
    for (index, steps) in tiles.iter().rev().enumerate() {
        pass.check_at_tile(index)?;
        let mut seed = [0.0; LANES];
        for (lane, stretch) in group.ending(steps) {
            seed[lane] = exits[states][lane];
            for j in (0..states).filter(|&j| !stretch.closes && onward[j][lane] > 0.0) {
                future[j][lane] = onward[j][lane] / exits[j][lane];
            }
        }
        let cells = pass.cells(steps, true);
        let (alphas, futures) = (&alphas[cells.clone()], &mut likelihoods[cells]);
        let posteriors = &mut weights[..alphas.len()];
        let (matrix, vectors) = ((transpose, group.is_alone()), (&mut *future, &mut *betas));
        by_states!(states, retreat(matrix, vectors, seed, alphas, futures, posteriors));
        sink.take_outer_products(pass, &mut reader.folded, group, alphas, futures)?;
        sink.take(pass, reader, group, steps, posteriors)?;
    }
    Ok(())
}

/// Runs one tile backward from `future`, which is `q` of the step after it. `seed` is added to `β`
/// of its last step. `futures` holds the likelihoods, and gets `q` of each step's successor.
fn retreat<const N: usize>(
    (transpose, alone): (&Packed, bool),
    (future, betas): (&mut [Lanes], &mut [Lanes]),
    seed: Lanes,
    alphas: &[Lanes],
    futures: &mut [Lanes],
    posteriors: &mut [Lanes],
) {
    let steps = alphas.len() / future.len();
    dispatch!(simd => in_registers::<N, _>(future, #[inline(always)] |future| {
        in_registers::<N, _>(betas, #[inline(always)] |betas| {
            let (futures, posteriors) = (&mut futures[..alphas.len()], &mut posteriors[..alphas.len()]);
            let (matrix, betas) = (transpose.product::<N>(alone), &mut betas[..future.len()]);
            let mut seed = load(simd, &seed);
            for t in (0..steps).rev() {
                matrix.multiply::<_, false>(simd, future, #[inline(always)] |j, beta| {
                    (beta + seed).store_array(&mut betas[j]);
                });
                seed = splat(simd, 0.0);
                for j in 0..future.len() {
                    let (beta, at) = (load(simd, &betas[j]), j * steps + t);
                    (load(simd, &alphas[at]) * beta).store_array(&mut posteriors[at]);
                    // The tile before this one comes next, in an order that hardware does not foresee.
                    for tile in [alphas, futures] {
                        prefetch_address(tile.as_ptr().wrapping_add(t * future.len() + j).wrapping_sub(tile.len()).cast());
                    }
                    let own = load(simd, &futures[at]) * beta;
                    load(simd, &future[j]).store_array(&mut futures[at]);
                    own.store_array(&mut future[j]);
                }
            }
        });
    }));
}
