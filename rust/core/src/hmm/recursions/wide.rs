//! Forward and backward with an exponent for each state, so that nothing can underflow.
//!
//! A number is `mantissa · 2^exponent`, with the exponent a whole double, and −∞ for zero. Unlike
//! logarithms, a sum then needs no `exp` or `ln`. The models that come here mostly have few
//! transitions, so the matrix is kept as a list of them.
//!
//! The backward pass needs no `β`: `ξₜ(i, j) = αₜ(i) Aᵢⱼ γₜ₊₁(j) / pₜ₊₁(j)` and `γₜ = Σⱼ ξₜ`.

use std::f64::consts::LN_2;

use fearless_simd::f64x8;
use fearless_simd::prelude::*;

use super::chain::{Edge, Edges};
use super::group::{Ends, Group};
use super::lanes::{
    LANES, Lanes, NEVER, add_to, load, normalise, power_of_two, splat, split, store_where, top_of,
    total,
};
use super::pass::{Pass, Scratch};
use super::sink::Sink;
use crate::memory::collect;
use crate::simd::elementary::{ln, ln_normal};
use crate::{Error, Result, dispatch};

/// Exponents are shifted back to 0 when the largest falls below this, long before they would round.
const SHIFT_BELOW: f64 = -1e6;

/// A posterior below this is dropped rather than left to turn subnormal.
const NEGLIGIBLE: f64 = 1e-280;

/// Runs the body with `$edges` as given, and once more compiled for a pair of them: the usual case.
macro_rules! unrolled_if_two {
    ($edges:ident => $body:expr) => {
        if let Ok($edges) = <&[Edge; 2]>::try_from($edges) { $body } else { $body }
    };
}

/// `α` at one step of a tile.
#[derive(Clone, Copy)]
struct Filter<'a> {
    mantissas: &'a [Lanes],
    exponents: &'a [Lanes],
    steps: usize,
    step: usize,
}

impl Filter<'_> {
    #[inline(always)]
    fn of<S: Simd>(self, simd: S, state: usize) -> (f64x8<S>, f64x8<S>) {
        let at = state * self.steps + self.step;
        (load(simd, &self.mantissas[at]), load(simd, &self.exponents[at]))
    }

    /// What the edge carries, over `2^top`.
    #[inline(always)]
    fn along<S: Simd>(self, edge: &Edge, top: f64x8<S>) -> f64x8<S> {
        let (mantissa, exponent) = self.of(top.token(), edge.source);
        mantissa * edge.mantissa * power_of_two(exponent + edge.exponent - top)
    }

    /// The sum of what the edges carry.
    #[inline(always)]
    fn predict<S: Simd>(self, simd: S, edges: &[Edge]) -> (f64x8<S>, f64x8<S>) {
        let (mut sum, mut top) = (splat(simd, 0.0), splat(simd, NEVER));
        for edge in edges {
            top = top.max(self.of(simd, edge.source).1 + edge.exponent);
        }
        for edge in edges {
            sum += self.along(edge, top);
        }
        (sum, top)
    }

    /// The largest exponent of all states, but finite.
    #[inline(always)]
    fn top<S: Simd>(self, simd: S, states: usize) -> f64x8<S> {
        let mut top = splat(simd, f64::MIN);
        for state in 0..states {
            top = top.max(self.of(simd, state).1);
        }
        top
    }
}

/// `ln(mantissa · 2^(exponent − top))`.
#[inline(always)]
fn logarithm<S: Simd>((mantissa, exponent): (f64x8<S>, f64x8<S>), top: f64x8<S>) -> f64x8<S> {
    (exponent - top).mul_add_precise(LN_2, ln_normal(mantissa))
}

/// Runs a group forward. `keep` stores every step.
pub fn forward(pass: &Pass, scratch: &mut Scratch, group: Group, keep: bool) -> Result<Ends> {
    let (states, edges, room) = (pass.chain.states, pass.chain.edges()?, pass.room(group, keep));
    let Scratch { reader, history: [mantissas, exponents], front, exits, .. } = scratch;
    let (mantissas, exponents) = (mantissas.first(room)?, exponents.first(room)?);
    let (predicted, logs) = front.first(3 * states)?.split_at_mut(2 * states);
    let (predicted, predicted_exponents) = predicted.split_at_mut(states);
    let last_posteriors = exits.zeros(states)?;
    group.write_starts(&pass.chain.log_start, predicted);
    split(predicted, predicted_exponents);
    let (mut ends, mut log_scales) = (Ends::default(), [0.0; LANES]);
    for (index, steps) in pass.tiles(group).enumerate() {
        pass.check_at_tile(index)?;
        let (cells, len) = (pass.cells(&steps, keep), steps.len());
        let (mantissas, exponents) = (&mut mantissas[cells.clone()], &mut exponents[cells]);
        let own_scales = reader.read(group, &steps, [mantissas, exponents], |batch, tiles| {
            pass.emission.split_likelihoods(batch, tiles)
        })?;
        let shifts = advance(edges, (predicted, predicted_exponents), mantissas, exponents);
        (0..LANES).for_each(|lane| log_scales[lane] += own_scales[lane] + shifts[lane] * LN_2);
        let (some_close, some_go_on) = group.kinds_ending(&steps);
        dispatch!(simd => {
            let log_scale = load(simd, &log_scales);
            if some_close {
                let filter = Filter { mantissas, exponents, steps: len, step: len - 1 };
                let (top, mut mass) = (filter.top(simd, states), splat(simd, 0.0));
                for (source, weight) in logs.iter_mut().enumerate() {
                    filter.along(&Edge { source, mantissa: 1.0, exponent: 0.0, log: 0.0 }, top).store_array(weight);
                    mass += load(simd, weight);
                }
                let log_mass = top.mul_add_precise(LN_2, ln(mass)) + log_scale;
                group.close(&steps, log_mass.to_array(), &mut ends);
                let ending = load(simd, &group.lengths).simd_eq(steps.end as f64);
                for (weight, posterior) in logs.iter().zip(&mut *last_posteriors) {
                    store_where(ending, load(simd, weight) / mass, posterior);
                }
            }
            if some_go_on {
                let top = top_of(simd, predicted_exponents).max(f64::MIN);
                for (j, log) in logs.iter_mut().enumerate() {
                    let own = (load(simd, &predicted[j]), load(simd, &predicted_exponents[j]));
                    logarithm(own, top).store_array(log);
                }
                group.hand_over(&steps, top.mul_add_precise(LN_2, log_scale).to_array(), logs, &mut ends)?;
            }
            Ok::<_, Error>(())
        })?;
    }
    Ok(ends)
}

/// Turns a tile of likelihoods into `α`. Returns the exponent that it took out of each lane.
fn advance(
    edges: &Edges,
    (predicted, predicted_exponents): (&mut [Lanes], &mut [Lanes]),
    mantissas: &mut [Lanes],
    exponents: &mut [Lanes],
) -> Lanes {
    dispatch!(simd => {
        let states = edges.ranges.len();
        let (predicted, predicted_exponents) = (&mut predicted[..states], &mut predicted_exponents[..states]);
        let (steps, exponents) = (mantissas.len() / states, &mut exponents[..mantissas.len()]);
        let mut shifts = splat(simd, 0.0);
        for step in 0..steps {
            let mut top = splat(simd, NEVER);
            for j in 0..states {
                let at = j * steps + step;
                (load(simd, &mantissas[at]) * load(simd, &predicted[j])).store_array(&mut mantissas[at]);
                // The prediction's mantissa is spent, so its place keeps the likelihood's exponent.
                predicted[j] = exponents[at];
                add_to(&mut exponents[at], load(simd, &predicted_exponents[j]));
                top = top.max(load(simd, &exponents[at]));
            }
            let is_low = top.simd_lt(SHIFT_BELOW) & top.simd_gt(NEVER);
            if is_low.any_true() {
                let shift = is_low.select(top, splat(simd, 0.0));
                shifts += shift;
                for j in 0..states {
                    // Shifted first, a huge exponent cannot round away the prediction's.
                    let likelihood = load(simd, &predicted[j]) - shift;
                    (likelihood + load(simd, &predicted_exponents[j])).store_array(&mut exponents[j * steps + step]);
                }
            }
            let filter = Filter { mantissas, exponents, steps, step };
            for (j, range) in edges.ranges.iter().enumerate() {
                let edges = &edges.edges[range.clone()];
                let (sum, top) = unrolled_if_two!(edges => filter.predict(simd, edges));
                let (mantissa, exponent) = normalise(sum, top);
                mantissa.store_array(&mut predicted[j]);
                exponent.store_array(&mut predicted_exponents[j]);
            }
        }
        shifts.to_array()
    })
}

/// After a forward pass that kept its steps, hands `sink` the filter.
pub fn emit_filter(
    pass: &Pass,
    scratch: &mut Scratch,
    group: Group,
    sink: &mut Sink,
) -> Result<()> {
    let Scratch { reader, history: [mantissas, exponents], weights, .. } = scratch;
    let weights = weights.first(pass.room(group, false))?;
    pass.tiles(group).try_for_each(|steps| {
        let (cells, states) = (pass.cells(&steps, true), pass.chain.states);
        let logs = &mut weights[..cells.len()];
        let (mantissas, exponents) = (&mantissas[cells.clone()], &exponents[cells]);
        dispatch!(simd => for step in 0..steps.len() {
            let filter = Filter { mantissas, exponents, steps: steps.len(), step };
            let top = filter.top(simd, states);
            for j in 0..states {
                logarithm(filter.of(simd, j), top).store_array(&mut logs[j * steps.len() + step]);
            }
        });
        sink.take_logarithms(pass, reader, group, &steps, logs)
    })
}

/// As [`scaled::backward`](super::scaled::backward).
pub fn backward(
    pass: &Pass,
    scratch: &mut Scratch,
    group: Group,
    onward: &[Lanes],
    sink: &mut Sink,
) -> Result<()> {
    let (states, edges) = (pass.chain.states, pass.chain.edges()?);
    let Scratch { reader, history: [mantissas, exponents], weights, front, exits, flows, .. } =
        scratch;
    let (weights, flows) =
        (weights.first(pass.room(group, false))?, flows.zeros(edges.edges.len())?);
    let (after, current) = front.zeros(2 * states)?.split_at_mut(states);
    let tiles = collect(pass.tiles(group))?;
    for (index, steps) in tiles.iter().rev().enumerate() {
        pass.check_at_tile(index)?;
        for (lane, stretch) in group.ending(steps) {
            let (known, out) =
                if stretch.closes { (&exits[..], &mut *current) } else { (onward, &mut *after) };
            out.iter_mut().zip(known).for_each(|(out, known)| out[lane] = known[lane]);
        }
        let cells = pass.cells(steps, true);
        let posteriors = &mut weights[..cells.len()];
        let alphas = (&mantissas[cells.clone()], &exponents[cells]);
        retreat(edges, alphas, (after, current), flows, posteriors);
        sink.take(pass, reader, group, steps, posteriors)?;
    }
    if let Some(totals) = sink.flows(states)? {
        dispatch!(simd => for (target, range) in edges.ranges.iter().enumerate() {
            for (edge, flow) in edges.edges[range.clone()].iter().zip(&flows[range.clone()]) {
                totals[edge.source * states + target] += total(load(simd, flow));
            }
        });
    }
    Ok(())
}

/// Runs one tile backward from `after`, which is `γ` of the step after it. `current` is added to `γ`
/// of its last step, and is left at 0.
fn retreat(
    edges: &Edges,
    (mantissas, exponents): (&[Lanes], &[Lanes]),
    (after, current): (&mut [Lanes], &mut [Lanes]),
    flows: &mut [Lanes],
    posteriors: &mut [Lanes],
) {
    dispatch!(simd => {
        let (steps, zero) = (mantissas.len() / after.len(), splat(simd, 0.0));
        let exponents = &exponents[..mantissas.len()];
        for step in (0..steps).rev() {
            let filter = Filter { mantissas, exponents, steps, step };
            for (range, posterior) in edges.ranges.iter().zip(&*after) {
                let posterior = load(simd, posterior);
                let matters = posterior.simd_gt(NEGLIGIBLE);
                if !matters.any_true() {
                    continue;
                }
                let (edges, flows) = (&edges.edges[range.clone()], &mut flows[range.clone()]);
                unrolled_if_two!(edges => {
                    let (sum, top) = filter.predict(simd, edges);
                    let ratio = matters.select(posterior / sum, zero);
                    for (edge, total) in edges.iter().zip(flows) {
                        let flow = filter.along(edge, top) * ratio;
                        add_to(total, flow);
                        add_to(&mut current[edge.source], flow);
                    }
                });
            }
            for (j, (after, current)) in after.iter_mut().zip(&mut *current).enumerate() {
                load(simd, current).store_array(&mut posteriors[j * steps + step]);
                load(simd, current).store_array(after);
                zero.store_array(current);
            }
        }
    });
}
