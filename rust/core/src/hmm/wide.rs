//! Forward and backward with an exponent for each state, so that nothing can underflow.
//!
//! A number is `mantissa · 2^exponent`, with the exponent a whole double, and −∞ for zero. Unlike
//! logarithms, a sum then needs no `exp` or `ln`. The models that come here mostly have banded
//! transitions, so the matrix is kept as its non-zero diagonals.
//!
//! The backward pass needs no `β`: `ξₜ(i, j) = αₜ(i) Aᵢⱼ γₜ₊₁(j) / pₜ₊₁(j)` and `γₜ = Σⱼ ξₜ`.

use std::f64::consts::{LN_2, LOG2_E};

use fearless_simd::prelude::*;
use fearless_simd::{f64x4, f64x8};

use super::chain::Chain;
use super::pass::{End, Leg, Pass};
use super::quad::{
    AT_ONCE, NEVER, Quad, Quads, add_to, centre, exponentiate, largest, load, octets_mut, row_max,
    splat, spread_max,
};
use super::sink::Sink;
use crate::numeric::buffer::reserve;
use crate::numeric::elementary::{exp_each, ln};
use crate::runtime::blocks;
use crate::{Result, dispatch};

/// Exponents are shifted back to 0 when the largest falls below this, long before they would round.
const SHIFT_BELOW: f64 = -1e6;

/// A posterior below this is dropped rather than left to turn subnormal.
const NEGLIGIBLE: f64 = 1e-280;

/// The quads that [`split`] takes at a time.
const BLOCK: usize = 2 * AT_ONCE;

/// Four entries of a diagonal: lane `l` leads from state `source + l − 4` into lane `l` of a quad.
struct Piece {
    source: usize,
    mantissa: Quad,
    exponent: Quad,
}

pub struct Diagonals {
    pieces: Vec<Piece>,
    /// Where the pieces into each quad begin, and where the last end.
    bounds: Vec<usize>,
}

impl Diagonals {
    pub fn new(chain: &Chain) -> Result<Self> {
        let (mut pieces, mut bounds) = (Vec::new(), vec![0]);
        for quad in 0..chain.quads {
            reserve(&mut pieces, chain.states + 3)?;
            for source in 1..chain.states + 4 {
                let mut piece = Piece { source, mantissa: [0.0; 4], exponent: [NEVER; 4] };
                for lane in 0..4 {
                    let (from, to) = ((source + lane).wrapping_sub(4), 4 * quad + lane);
                    if from < chain.states && chain.transition(from, to) > 0.0 {
                        let (mantissa, exponent) = libm::frexp(chain.transition(from, to));
                        (piece.mantissa[lane], piece.exponent[lane]) = (mantissa, exponent.into());
                    }
                }
                if piece.mantissa != [0.0; 4] {
                    pieces.push(piece);
                }
            }
            bounds.push(pieces.len());
        }
        Ok(Self { pieces, bounds })
    }

    /// Given the reversed chain's diagonals and a flow for each piece, lists `(from, to, flow)`.
    pub fn for_each_flow(&self, flows: &[Quad], mut visit: impl FnMut(usize, usize, f64)) {
        for (quad, bounds) in self.bounds.windows(2).enumerate() {
            for (piece, flow) in self.pieces.iter().zip(flows).take(bounds[1]).skip(bounds[0]) {
                for lane in (0..4).filter(|&lane| piece.mantissa[lane] > 0.0) {
                    visit(4 * quad + lane, piece.source + lane - 4, flow[lane]);
                }
            }
        }
    }
}

#[derive(Default)]
pub struct Wide {
    tile: Quads,
    /// For each step and quad: the mantissa and exponent of `αₜ`, then of `pₜ₊₁`.
    history: Quads,
    /// For each quad, the mantissa and exponent of the prediction.
    predicted: Quads,
    /// A row of mantissas and a row of exponents, each with a spare quad on either side.
    operand: Quads,
}

/// The row that pieces read, at any offset.
struct Operand<'a> {
    mantissas: &'a mut [Quad],
    exponents: &'a mut [Quad],
}

impl<'a> Operand<'a> {
    fn new(storage: &'a mut Quads, quads: usize) -> Result<Self> {
        let cells = storage.first(2 * (quads + 2))?;
        cells.fill([0.0; 4]);
        let (mantissas, exponents) = cells.split_at_mut(quads + 2);
        Ok(Self { mantissas, exponents })
    }

    #[inline(always)]
    fn read<S: Simd>(&self, simd: S, piece: &Piece) -> (f64x4<S>, f64x4<S>) {
        let at = piece.source..piece.source + 4;
        let mantissa = f64x4::from_slice(simd, &self.mantissas.as_flattened()[at.clone()]);
        (mantissa, f64x4::from_slice(simd, &self.exponents.as_flattened()[at]))
    }

    #[inline(always)]
    fn times<S: Simd>(&self, simd: S, piece: &Piece) -> (f64x4<S>, f64x4<S>) {
        let (mantissa, exponent) = self.read(simd, piece);
        (mantissa * load(simd, &piece.mantissa), exponent + load(simd, &piece.exponent))
    }
}

/// `2ⁿ` for a whole `n` that is at most a little above 0; 0 if it is tiny, −∞ or NaN.
#[inline(always)]
fn power_of_two<S: Simd>(n: f64x4<S>) -> f64x4<S> {
    const ROUNDER: f64 = (3u64 << 51) as f64 + 1023.0;
    let power = f64x4::from_bits((n + ROUNDER).to_bits() << 52);
    n.simd_ge(-1000.0).select(power, splat(n.token(), 0.0))
}

/// Turns logarithms into mantissas, and writes their exponents. Both have whole blocks.
fn split(logs: &mut [Quad], exponents: &mut [Quad]) {
    let logs = octets_mut(logs).as_chunks_mut::<AT_ONCE>().0;
    let exponents = octets_mut(exponents).as_chunks_mut::<AT_ONCE>().0;
    dispatch!(simd => for (logs, exponents) in logs.iter_mut().zip(exponents) {
        let zero = f64x8::splat(simd, 0.0);
        let mut rests = [zero; AT_ONCE];
        for i in 0..AT_ONCE {
            let log = f64x8::load_array_ref(simd, &logs[i]);
            let exponent = (log * LOG2_E).round_ties_even();
            exponent.store_array(&mut exponents[i]);
            let rest = exponent.mul_add_precise(-LN_2, log);
            // Where the rest is larger, the logarithm is infinite or has no fractional part left.
            rests[i] = rest.abs().simd_le(1.0).select(rest, zero);
        }
        let mantissas = exp_each(rests);
        for i in 0..AT_ONCE {
            mantissas[i].store_array(&mut logs[i]);
        }
    });
}

/// Takes each row's largest out of it, and returns their sum.
fn centre_rows(logs: &mut [Quad], quads: usize) -> f64 {
    dispatch!(simd => {
        let mut total = 0.0;
        for row in logs.chunks_exact_mut(quads) {
            let top = row_max(simd, row);
            total += top[0];
            for quad in row {
                (load(simd, quad) - top).store_array(quad);
            }
        }
        total
    })
}

/// The same number with its mantissa in [1, 2).
#[inline(always)]
fn normalise<S: Simd>(mantissa: f64x4<S>, exponent: f64x4<S>) -> (f64x4<S>, f64x4<S>) {
    const TWO_52: f64 = (1u64 << 52) as f64;
    let bits = mantissa.to_bits();
    let own = f64x4::from_bits((bits >> 52) | TWO_52.to_bits()) - (TWO_52 + 1023.0);
    (f64x4::from_bits((bits & ((1u64 << 52) - 1)) | 1f64.to_bits()), exponent + own)
}

/// Writes the logarithms of `α` (part 0) or `p` (part 2) of one step of the history, less a whole
/// multiple of `ln 2` that brings the largest near 0. Returns that multiple.
fn logarithms(step: &[[Quad; 4]], part: usize, out: &mut [Quad]) -> f64 {
    let top = step.iter().fold(NEVER, |top, quad| top.max(largest(&quad[part + 1])));
    dispatch!(simd => for (quad, out) in step.iter().zip(out) {
        let exponent = load(simd, &quad[part + 1]) - top;
        exponent.mul_add_precise(LN_2, ln(load(simd, &quad[part]))).store_array(out);
    });
    top
}

impl Wide {
    /// Runs one leg forward. `keep` stores every step.
    pub fn forward(&mut self, pass: &Pass, leg: &Leg, keep: bool) -> Result<End> {
        let (chain, quads, len) = (pass.chain, pass.chain.quads, leg.rows.len());
        let (diagonals, tile_steps) = (chain.diagonals()?, pass.tile_steps().min(len));
        let room = (tile_steps * quads).next_multiple_of(BLOCK);
        let (tile, exponents) = self.tile.first(2 * room)?.split_at_mut(room);
        let stored = if keep { len } else { 1 };
        let history = self.history.first(4 * stored * quads)?.as_chunks_mut::<4>().0;
        let predicted = self.predicted.first(2 * quads)?.as_chunks_mut::<2>().0;
        let mut operand = Operand::new(&mut self.operand, quads)?;
        tile[..quads].copy_from_slice(&chain.log_start);
        if let Some(start) = leg.start {
            tile.as_flattened_mut()[..chain.states].copy_from_slice(start);
        }
        split(&mut tile[..quads.next_multiple_of(BLOCK)], exponents);
        for (quad, predicted) in predicted.iter_mut().enumerate() {
            *predicted = [tile[quad], exponents[quad]];
        }
        let mut log_scale = 0.0;
        for (index, steps) in blocks(len, tile_steps).enumerate() {
            pass.check_at_tile(index)?;
            let cells = steps.len() * quads;
            pass.emission.log_likelihoods(leg.rows_at(&steps), tile, quads)?;
            log_scale += centre_rows(&mut tile[..cells], quads);
            split(&mut tile[..cells.next_multiple_of(BLOCK)], exponents);
            let rows = tile.chunks_exact(quads).zip(exponents.chunks_exact(quads));
            dispatch!(simd => for (t, row) in steps.zip(rows) {
                if log_scale == NEVER {
                    break;
                }
                let record = &mut history[if keep { t * quads } else { 0 }..][..quads];
                log_scale += step_forward(simd, diagonals, row, predicted, &mut operand, record);
            });
            if log_scale == NEVER {
                return Ok(End::impossible(chain.states));
            }
        }
        let (last, logs) = (&history[(stored - 1) * quads..], &mut tile[..quads]);
        log_scale += LN_2 * logarithms(last, if leg.closes { 0 } else { 2 }, logs);
        let logs = &mut logs.as_flattened_mut()[..chain.states];
        let log_mass = log_scale + centre(logs);
        Ok(if leg.closes {
            let sum: f64 = logs.iter().filter(|log| **log > -50.0).map(|&log| libm::exp(log)).sum();
            End { log_mass: log_mass + libm::log(sum), next: Vec::new() }
        } else {
            End { log_mass, next: logs.to_vec() }
        })
    }

    /// After a forward pass that kept its steps, hands `sink` the leg's filter.
    pub fn emit_filter(&mut self, pass: &Pass, leg: &Leg, sink: &mut Sink) -> Result<()> {
        let (quads, history) = (pass.chain.quads, self.history.as_chunks::<4>().0);
        for steps in blocks(leg.rows.len(), pass.tile_steps()) {
            for (t, logs) in steps.clone().zip(self.tile.chunks_exact_mut(quads)) {
                logarithms(&history[t * quads..][..quads], 0, logs);
            }
            sink.take_logarithms(pass, leg.rows_at(&steps), &mut self.tile)?;
        }
        Ok(())
    }

    /// After a forward pass that kept its steps, hands `sink` the leg's posteriors and flows.
    /// `onward` is the posterior of the row after the leg, unless it closes.
    pub fn backward(
        &mut self,
        pass: &Pass,
        leg: &Leg,
        onward: &[f64],
        sink: &mut Sink,
    ) -> Result<()> {
        let (chain, quads, len) = (pass.chain, pass.chain.quads, leg.rows.len());
        let (transpose, history) =
            (chain.reversed()?.diagonals()?, self.history.as_chunks::<4>().0);
        let mut operand = Operand::new(&mut self.operand, quads)?;
        let posterior = &mut self.predicted[..quads];
        if leg.closes {
            logarithms(&history[(len - 1) * quads..][..quads], 0, posterior);
            exponentiate(posterior, quads, 1, chain.states);
            let total: f64 = posterior.as_flattened().iter().sum();
            posterior.as_flattened_mut().iter_mut().for_each(|weight| *weight /= total);
        } else {
            posterior.fill([0.0; 4]);
            posterior.as_flattened_mut()[..chain.states].copy_from_slice(onward);
        }
        for (index, back) in blocks(len, pass.tile_steps()).enumerate() {
            pass.check_at_tile(index)?;
            let steps = len - back.end..len - back.start;
            let flows = sink.diagonal_flows(transpose.pieces.len())?;
            dispatch!(simd => for t in steps.clone().rev() {
                if !(leg.closes && t == len - 1) {
                    let record = &history[t * quads..][..quads];
                    step_backward(simd, transpose, record, &mut operand, posterior, flows);
                }
                for (out, quad) in self.tile[(t - steps.start) * quads..].iter_mut().zip(&*posterior) {
                    load(simd, quad).store_array(out);
                }
            });
            sink.take(pass, leg.rows_at(&steps), &self.tile, quads)?;
        }
        sink.take_first(leg, posterior);
        Ok(())
    }
}

/// Returns the logarithm of the factor that it took out, which is −∞ if the row is impossible.
#[inline(always)]
fn step_forward<S: Simd>(
    simd: S,
    diagonals: &Diagonals,
    likelihoods: (&[Quad], &[Quad]),
    predicted: &mut [[Quad; 2]],
    alpha: &mut Operand,
    record: &mut [[Quad; 4]],
) -> f64 {
    let quads = likelihoods.0.len();
    let (predicted, record) = (&mut predicted[..quads], &mut record[..quads]);
    let (mantissas, exponents) = (&mut alpha.mantissas[1..=quads], &mut alpha.exponents[1..=quads]);
    let (mut log_scale, mut top) = (0.0, splat(simd, NEVER));
    for quad in 0..quads {
        let (mantissa, exponent) =
            (load(simd, &likelihoods.0[quad]), load(simd, &likelihoods.1[quad]));
        (mantissa * load(simd, &predicted[quad][0])).store_array(&mut mantissas[quad]);
        let exponent = exponent + load(simd, &predicted[quad][1]);
        exponent.store_array(&mut exponents[quad]);
        top = top.max(exponent);
    }
    if top.simd_lt(SHIFT_BELOW).all_true() {
        let shift = spread_max(top);
        log_scale = shift[0] * LN_2;
        for exponent in exponents {
            (load(simd, exponent) - shift).store_array(exponent);
        }
    }
    for (quad, bounds) in diagonals.bounds.windows(2).enumerate().take(quads) {
        let pieces = &diagonals.pieces[bounds[0]..bounds[1]];
        let (sum, top) = match pieces {
            [first, second] => {
                let (a, b) = (alpha.times(simd, first), alpha.times(simd, second));
                let top = a.1.max(b.1);
                (b.0.mul_add_precise(power_of_two(b.1 - top), a.0 * power_of_two(a.1 - top)), top)
            }
            _ => {
                let (mut sum, mut top) = (splat(simd, 0.0), splat(simd, NEVER));
                for piece in pieces {
                    top = top.max(alpha.times(simd, piece).1);
                }
                for piece in pieces {
                    let (mantissa, exponent) = alpha.times(simd, piece);
                    sum = mantissa.mul_add_precise(power_of_two(exponent - top), sum);
                }
                (sum, top)
            }
        };
        let own = quad + 1;
        record[quad] = [alpha.mantissas[own], alpha.exponents[own], sum.to_array(), top.to_array()];
        let (mantissa, exponent) = normalise(sum, top);
        predicted[quad] = [mantissa.to_array(), exponent.to_array()];
    }
    log_scale
}

/// Turns `γₜ₊₁` into `γₜ`, and adds `ξₜ` to `flows` unless that is empty.
#[inline(always)]
fn step_backward<S: Simd>(
    simd: S,
    transpose: &Diagonals,
    record: &[[Quad; 4]],
    ratio: &mut Operand,
    posterior: &mut [Quad],
    flows: &mut [Quad],
) {
    for (quad, (record, posterior)) in record.iter().zip(&*posterior).enumerate() {
        let posterior = load(simd, posterior);
        let mantissa = posterior * (splat(simd, 1.0) / load(simd, &record[2]));
        let mantissa = posterior.simd_gt(NEGLIGIBLE).select(mantissa, splat(simd, 0.0));
        mantissa.store_array(&mut ratio.mantissas[quad + 1]);
        ratio.exponents[quad + 1] = record[3];
    }
    for ((record, posterior), bounds) in
        record.iter().zip(posterior).zip(transpose.bounds.windows(2))
    {
        let mut sum = splat(simd, 0.0);
        for (index, piece) in (bounds[0]..).zip(&transpose.pieces[bounds[0]..bounds[1]]) {
            let (mantissa, exponent) = ratio.read(simd, piece);
            let power =
                power_of_two(load(simd, &record[1]) + load(simd, &piece.exponent) - exponent);
            let flow = load(simd, &record[0]) * load(simd, &piece.mantissa) * power * mantissa;
            sum += flow;
            if let Some(total) = flows.get_mut(index) {
                add_to(total, flow);
            }
        }
        sum.store_array(posterior);
    }
}
