//! Forward and backward in plain doubles, with a proof at each step that nothing was lost.
//!
//! Predictions are rescaled by a power of two to about 2³⁰⁰. Whatever one step drops, by underflow
//! or as a flushed likelihood, is then below 2⁻³⁰⁰. While the next prediction is at least 2⁻²²⁰ in
//! every state that can be reached, the loss is far below that entry's rounding error, whatever data
//! come later. A leg that fails this test is given up, for `wide` to run.
//!
//! The powers of two are folded into the stored likelihoods. The backward pass then keeps
//! `Σ αₜ βₜ = 1` with no scaling or test of its own.

use std::f64::consts::LN_2;

use fearless_simd::f64x8;
use fearless_simd::prelude::*;

use super::pass::{End, Leg, Pass, STREAMS, longest, streams_for};
use super::product::{Packed, by_shape};
use super::quad::{Quad, Quads, fill_rows, largest, load, octets, octets_mut, row_max, splat};
use super::sink::Sink;
use crate::runtime::blocks;
use crate::{Result, dispatch};

const fn power_of_two(exponent: i64) -> f64 {
    f64::from_bits(((1023 + exponent) as u64) << 52)
}

const HIGH_EXPONENT: i64 = 300;
const HIGH: f64 = power_of_two(HIGH_EXPONENT);
const RESCALE_BELOW: f64 = power_of_two(30);
const GIVE_UP_BELOW: f64 = power_of_two(-220);

#[derive(Default)]
pub struct Scaled {
    /// `b`, which the backward pass turns into `q`.
    likelihoods: Quads,
    alphas: Quads,
    predicted: Quads,
    posteriors: Quads,
    /// For each step and stream, a constant added to `β`. It is 0 except where a leg ends.
    seeds: Vec<f64>,
    /// For each stream, the prediction past its leg's end.
    exits: Quads,
    /// Once a whole group has been given up, the rest of its job is not tried.
    pub discouraged: bool,
}

/// The state of the streams between tiles.
struct Front<'a> {
    matrix: &'a Packed,
    opening: &'a [Quad],
    entered: &'a [Quad],
    /// 1 for each state whose prediction is not known to be exactly 0.
    live: &'a [Quad],
    predicted: &'a mut [Quad],
    /// The true prediction is the stored one times two to this power.
    exponents: [i64; STREAMS],
    lost: [bool; STREAMS],
}

impl Scaled {
    /// Runs the legs forward; `None` for one that was given up. `keep` stores every step.
    pub fn forward(
        &mut self,
        pass: &Pass,
        legs: &[Leg],
        keep: bool,
    ) -> Result<[Option<End>; STREAMS]> {
        let (chain, quads, streams) = (pass.chain, pass.chain.quads, streams_for(legs));
        let mut ends: [Option<End>; STREAMS] = Default::default();
        if self.discouraged {
            return Ok(ends);
        }
        let lost = std::array::from_fn(|r| r >= legs.len());
        let stride = streams * quads;
        let stored = if keep { longest(legs) + 2 } else { pass.tile_steps().min(longest(legs)) };
        let likelihoods = self.likelihoods.first(stored * stride)?;
        let alphas = self.alphas.first(if keep { stored } else { 1 } * stride)?;
        let (predicted, exits) = (self.predicted.first(stride)?, self.exits.first(stride)?);
        for (r, row) in predicted.chunks_exact_mut(quads).enumerate() {
            row.copy_from_slice(&chain.start);
            let row = row.as_flattened_mut();
            for (value, &log) in
                row.iter_mut().zip(legs.get(r).and_then(|leg| leg.start).unwrap_or(&[]))
            {
                *value = libm::exp(log);
            }
            row.iter_mut().for_each(|value| *value *= HIGH);
        }
        let (matrix, exponents) = (chain.packed()?, [-HIGH_EXPONENT; STREAMS]);
        let all_open = legs.iter().all(|leg| leg.start.is_none());
        let (opening, entered) =
            (if all_open { &chain.opening[..] } else { &[] }, &chain.entered[..]);
        let mut front =
            Front { matrix, opening, entered, live: entered, predicted, exponents, lost };
        let mut log_scales = [0.0; STREAMS];
        for (index, steps) in pass.tiles(legs).enumerate() {
            pass.check_at_tile(index)?;
            let at = if keep { steps.start * stride } else { 0 };
            let cells = at..at + steps.len() * stride;
            let tile = &mut likelihoods[cells.clone()];
            for r in 0..streams {
                let own = &mut tile[r * quads..];
                if front.lost[r] || legs[r].rows.len() <= steps.start {
                    fill_rows(own, stride, quads, 1.0);
                } else {
                    log_scales[r] +=
                        pass.emission.likelihoods(legs[r].rows_at(&steps), own, stride)?;
                }
            }
            let alphas = if keep { &mut alphas[cells] } else { &mut alphas[..] };
            by_shape!(chain.states, streams, advance(&mut front, tile, alphas, steps.start));
            let last = &alphas[alphas.len() - stride..];
            for (r, leg) in legs.iter().enumerate() {
                let own = r * quads..(r + 1) * quads;
                if leg.rows.len() == steps.end && !front.lost[r] && front.is_sound(r) {
                    let next = &front.predicted[own.clone()];
                    if keep && !leg.closes {
                        exits[own.clone()].copy_from_slice(next);
                    }
                    let next = &next.as_flattened()[..chain.states];
                    let mut end = end_of(leg, last[own].as_flattened(), next, front.exponents[r]);
                    end.log_mass += log_scales[r];
                    ends[r] = Some(end);
                }
            }
            if front.lost == [true; STREAMS] && ends.iter().all(Option::is_none) {
                break;
            }
        }
        self.discouraged = ends.iter().all(Option::is_none);
        Ok(ends)
    }

    /// After a forward pass that kept its steps, hands `sink` the filter of each leg marked `sound`.
    pub fn emit_filter(
        &self,
        pass: &Pass,
        legs: &[Leg],
        sound: [bool; STREAMS],
        sink: &mut Sink,
    ) -> Result<()> {
        let (quads, stride) = (pass.chain.quads, streams_for(legs) * pass.chain.quads);
        for (r, leg) in legs.iter().enumerate().filter(|(r, _)| sound[*r]) {
            sink.take(pass, leg.rows.clone(), &self.alphas[r * quads..], stride)?;
        }
        Ok(())
    }

    /// After a forward pass that kept its steps, hands `sink` the posteriors and flows of each leg
    /// marked `sound`. `onward` holds the posterior of the row after each leg that does not close.
    pub fn backward(
        &mut self,
        pass: &Pass,
        legs: &[Leg],
        sound: [bool; STREAMS],
        onward: &[Vec<f64>; STREAMS],
        sink: &mut Sink,
    ) -> Result<()> {
        let (chain, quads, streams) = (pass.chain, pass.chain.quads, streams_for(legs));
        let (stride, steps) = (streams * quads, longest(legs) + 1);
        self.likelihoods[(steps - 1) * stride..(steps + 1) * stride].fill([0.0; 4]);
        self.alphas[(steps - 1) * stride..steps * stride].fill([0.0; 4]);
        self.seeds.clear();
        self.seeds.resize(steps * streams, 0.0);
        let sound_legs = || legs.iter().enumerate().filter(|(r, _)| sound[*r]);
        for (r, leg) in sound_legs() {
            let len = leg.rows.len();
            if leg.closes {
                let last = &self.alphas[(len - 1) * stride + r * quads..][..quads];
                self.seeds[(len - 1) * streams + r] = 1.0 / last.as_flattened().iter().sum::<f64>();
            } else {
                self.seeds[len * streams + r] = 1.0;
                let future =
                    self.likelihoods[len * stride + r * quads..][..quads].as_flattened_mut();
                future.fill(0.0);
                let predicted = self.exits[r * quads..].as_flattened();
                for (j, &posterior) in onward[r].iter().enumerate().filter(|(_, p)| **p > 0.0) {
                    future[j] = posterior / predicted[j];
                }
            }
        }
        let (ahead, behind) = (chain.packed()?, chain.reversed()?.packed()?);
        let tile_steps = pass.tile_steps().clamp(16, 48).min(steps);
        let posteriors = self.posteriors.first(tile_steps * stride)?;
        for (index, back) in blocks(steps, tile_steps).enumerate() {
            pass.check_at_tile(index)?;
            let tile = steps - back.end..steps - back.start;
            let alphas = &self.alphas[tile.start * stride..tile.end * stride];
            let futures = &mut self.likelihoods[tile.start * stride..(tile.end + 1) * stride];
            let seeds = &self.seeds[tile.start * streams..tile.end * streams];
            by_shape!(chain.states, streams, retreat(behind, alphas, seeds, futures, posteriors));
            if let Some(products) = sink.outer_products() {
                ahead.add_outer_products(alphas, &futures[stride..], products);
            }
            for (r, leg) in sound_legs().filter(|(_, leg)| tile.start < leg.rows.len()) {
                sink.take(pass, leg.rows_at(&tile), &posteriors[r * quads..], stride)?;
                if tile.start == 0 {
                    sink.take_first(leg, &posteriors[r * quads..][..quads]);
                }
            }
        }
        Ok(())
    }
}

fn end_of(leg: &Leg, last_alpha: &[f64], predicted: &[f64], exponent: i64) -> End {
    let mass = if leg.closes { last_alpha.iter().sum() } else { largest(predicted) };
    let own_exponent = exponent_of(mass);
    let log_mass =
        libm::log(mass * power_of_two(-own_exponent)) + (exponent + own_exponent) as f64 * LN_2;
    let next = || predicted.iter().map(|p| libm::log(p / mass)).collect();
    End { log_mass, next: if leg.closes { Vec::new() } else { next() } }
}

#[inline(always)]
fn exponent_of(positive: f64) -> i64 {
    (positive.to_bits() >> 52) as i64 - 1023
}

impl Front<'_> {
    #[inline(always)]
    fn is_sound(&self, stream: usize) -> bool {
        let quads = self.live.len();
        let row = self.predicted[stream * quads..][..quads].as_flattened();
        let entries = row.iter().zip(self.live.as_flattened());
        entries.fold(true, |sound, (p, live)| sound & (*p >= live * GIVE_UP_BELOW))
    }

    /// Folds into the next likelihoods the powers of two that bring each stream back to the top.
    #[inline(always)]
    fn rescale<S: Simd, const N: usize, const R: usize>(&mut self, simd: S, next: &mut [Quad]) {
        let quads = if N > 0 { 1 } else { self.live.len() };
        for r in 0..R {
            let row = &mut self.predicted[r * quads..][..quads];
            let mut sound = true;
            for (quad, live) in row.iter().zip(self.live) {
                sound &= load(simd, quad).simd_ge(load(simd, live) * GIVE_UP_BELOW).all_true();
            }
            if !sound {
                self.lost[r] = true;
                row.fill([HIGH; 4]);
            }
            let shift = HIGH_EXPONENT - exponent_of(row_max(simd, row)[0]);
            self.exponents[r] -= shift;
            for (quad, live) in next[r * quads..][..quads].iter_mut().zip(self.live) {
                // Nothing bounds the future of a state that cannot be reached, so it is cleared.
                (load(simd, quad) * (load(simd, live) * power_of_two(shift))).store_array(quad);
            }
        }
    }

    /// Steps until a prediction runs low or the tile ends, and returns how many steps that was.
    #[inline(always)]
    fn run_small<S: Simd, const N: usize, const R: usize>(
        &mut self,
        simd: S,
        likelihoods: &[Quad],
        alphas: &mut [Quad],
        alpha_step: usize,
    ) -> usize {
        let matrix = self.matrix.in_registers(simd);
        let limit = load(simd, &self.live[0]) * RESCALE_BELOW;
        let mut predicted = [limit; R];
        for r in 0..R {
            predicted[r] = load(simd, &self.predicted[r]);
        }
        let (alphas, mut done) = (alphas.as_chunks_mut::<R>().0, 0);
        for likelihoods in likelihoods.as_chunks::<R>().0 {
            let alphas = &mut alphas[done * alpha_step];
            let mut lowest = limit;
            for r in 0..R {
                let alpha = predicted[r] * load(simd, &likelihoods[r]);
                alpha.store_array(&mut alphas[r]);
                predicted[r] = matrix.multiply::<false, N>(alpha);
                lowest = if r == 0 { predicted[r] } else { lowest.min(predicted[r]) };
            }
            done += 1;
            if lowest.simd_lt(limit).any_true() {
                break;
            }
        }
        for r in 0..R {
            predicted[r].store_array(&mut self.predicted[r]);
        }
        done
    }

    /// As [`run_small`](Self::run_small), for any number of states.
    #[inline(always)]
    fn run_large<S: Simd, const R: usize>(
        &mut self,
        simd: S,
        likelihoods: &[Quad],
        alphas: &mut [Quad],
        alpha_step: usize,
    ) -> usize {
        let (stride, live) = (self.predicted.len(), octets(self.live));
        let (predicted, mut done) = (octets_mut(self.predicted), 0);
        for likelihoods in likelihoods.chunks_exact(stride) {
            let alphas = &mut alphas[done * alpha_step * stride..][..stride];
            for ((alpha, p), b) in
                octets_mut(alphas).iter_mut().zip(&*predicted).zip(octets(likelihoods))
            {
                (f64x8::load_array_ref(simd, p) * f64x8::load_array_ref(simd, b))
                    .store_array(alpha);
            }
            let mut margin = f64x8::splat(simd, 0.0);
            self.matrix.multiply::<S, false, R>(
                simd,
                alphas,
                #[inline(always)]
                |r, panel, product| {
                    product.store_array(&mut predicted[r * live.len() + panel]);
                    let limit = f64x8::load_array_ref(simd, &live[panel]) * RESCALE_BELOW;
                    margin = margin.min(product - limit);
                },
            );
            done += 1;
            if margin.simd_lt(0.0).any_true() {
                break;
            }
        }
        done
    }
}

/// Runs one tile forward. `alphas` has room for every step, or for one, which is then the last.
fn advance<const N: usize, const R: usize>(
    front: &mut Front,
    likelihoods: &mut [Quad],
    alphas: &mut [Quad],
    first_step: usize,
) {
    let (stride, quads) = (front.predicted.len(), front.entered.len());
    let alpha_step = usize::from(alphas.len() > stride);
    dispatch!(simd => {
        let mut done = 0;
        while done * stride < likelihoods.len() {
            let (step, at) = (first_step + done, done * stride);
            let (mut likelihoods, alphas) = (&mut likelihoods[at..], &mut alphas[at * alpha_step..]);
            // The start of a leg is exact as given.
            if step > 0 {
                front.rescale::<_, N, R>(simd, likelihoods);
            }
            front.live = front.entered;
            if let Some(live) = front.opening.get(step * quads..(step + 1) * quads) {
                (front.live, likelihoods) = (live, &mut likelihoods[..stride]);
            }
            done += if N > 0 {
                front.run_small::<_, N, R>(simd, likelihoods, alphas, alpha_step)
            } else {
                front.run_large::<_, R>(simd, likelihoods, alphas, alpha_step)
            };
        }
    });
}

/// Runs one tile backward. `futures` holds its likelihoods, followed by `q` of the step after it.
fn retreat<const N: usize, const R: usize>(
    transpose: &Packed,
    alphas: &[Quad],
    seeds: &[f64],
    futures: &mut [Quad],
    posteriors: &mut [Quad],
) {
    let seeds = seeds.as_chunks::<R>().0;
    let steps = seeds.len();
    dispatch!(simd => if N > 0 {
        let matrix = transpose.in_registers(simd);
        let alphas = &alphas.as_chunks::<R>().0[..steps];
        let posteriors = &mut posteriors.as_chunks_mut::<R>().0[..steps];
        let (futures, after) = futures.as_chunks_mut::<R>().0.split_at_mut(steps);
        let mut future = [splat(simd, 0.0); R];
        for r in 0..R {
            future[r] = load(simd, &after[0][r]);
        }
        for t in (0..steps).rev() {
            for r in 0..R {
                let beta = matrix.multiply::<false, N>(future[r]) + seeds[t][r];
                (load(simd, &alphas[t][r]) * beta).store_array(&mut posteriors[t][r]);
                future[r] = load(simd, &futures[t][r]) * beta;
                future[r].store_array(&mut futures[t][r]);
            }
        }
    } else {
        let panels = transpose.spans.len();
        let stride = 2 * R * panels;
        for t in (0..steps).rev() {
            let (current, after) = futures[t * stride..].split_at_mut(stride);
            let (current, alphas) = (octets_mut(current), octets(&alphas[t * stride..][..stride]));
            let posteriors = octets_mut(&mut posteriors[t * stride..][..stride]);
            transpose.multiply::<_, false, R>(simd, after, #[inline(always)] |r, panel, product| {
                let (beta, at) = (product + seeds[t][r], r * panels + panel);
                (f64x8::load_array_ref(simd, &alphas[at]) * beta).store_array(&mut posteriors[at]);
                (f64x8::load_array_ref(simd, &current[at]) * beta).store_array(&mut current[at]);
            });
        }
    });
}
