//! One stretch of a chain that never returns to a state, with all the lanes at work on it.
//!
//! Taken in order, each state's prediction follows a recurrence of its own,
//! `pₜ₊₁ = pₜ bₜ Aⱼⱼ + inflowₜ`, whose inflow comes from states that are done. So each lane runs a
//! part of the rows without knowing its first `p`, and finds `αₜ` as one term plus another times that `p`. The lanes'
//! ends then give their starts, one after another.

use std::f64::consts::LN_2;

use fearless_simd::f64x8;
use fearless_simd::prelude::*;

use super::chain::{Edge, Edges};
use super::group::{End, Stretch};
use super::lanes::{
    LANES, Lanes, NEVER, centre, load, normalise, power_of_two, splat, split, take_logarithms,
};
use super::pass::{Pass, Scratch};
use crate::memory::collect;
use crate::runtime::blocks;
use crate::{Result, dispatch};

/// A batch that moves the predictions further than this may have rounded away their differences.
const MOST_DRIFT: f64 = 1e6;

/// A weight in each lane. For sums over paths it is `mantissa · 2^exponent`. For best paths (`MAX`)
/// the exponent is the natural logarithm, and the mantissa is unused.
#[derive(Clone, Copy)]
struct Weight<S: Simd, const MAX: bool> {
    mantissa: f64x8<S>,
    exponent: f64x8<S>,
}

/// Mantissas and exponents.
type Weights<'a> = [&'a mut [Lanes]; 2];

impl<S: Simd, const MAX: bool> Weight<S, MAX> {
    #[inline(always)]
    fn new(simd: S, mantissa: f64, exponent: f64) -> Self {
        Self { mantissa: splat(simd, mantissa), exponent: splat(simd, exponent) }
    }

    #[inline(always)]
    fn of(simd: S, edge: &Edge) -> Self {
        Self::new(simd, edge.mantissa, if MAX { edge.log } else { edge.exponent })
    }

    #[inline(always)]
    fn load(simd: S, [mantissas, exponents]: &Weights, at: usize) -> Self {
        let mantissa = if MAX { splat(simd, 1.0) } else { load(simd, &mantissas[at]) };
        Self { mantissa, exponent: load(simd, &exponents[at]) }
    }

    #[inline(always)]
    fn store(self, [mantissas, exponents]: &mut Weights, at: usize) {
        if !MAX {
            self.mantissa.store_array(&mut mantissas[at]);
        }
        self.exponent.store_array(&mut exponents[at]);
    }

    #[inline(always)]
    fn times(self, other: Self) -> Self {
        Self { mantissa: self.mantissa * other.mantissa, exponent: self.exponent + other.exponent }
    }

    #[inline(always)]
    fn plus(self, other: Self) -> Self {
        let exponent = self.exponent.max(other.exponent);
        let rest = other.mantissa * power_of_two(other.exponent - exponent);
        let mantissa = self.mantissa.mul_add_precise(power_of_two(self.exponent - exponent), rest);
        Self { mantissa: if MAX { self.mantissa } else { mantissa }, exponent }
    }

    #[inline(always)]
    fn normalised(self) -> Self {
        let (mantissa, exponent) = normalise(self.mantissa, self.exponent);
        if MAX { self } else { Self { mantissa, exponent } }
    }

    /// Each lane takes the one before it, and the first takes `first`.
    #[inline(always)]
    fn shifted(self, first: Self) -> Self {
        Self {
            mantissa: first.mantissa.slide::<7>(self.mantissa),
            exponent: first.exponent.slide::<7>(self.exponent),
        }
    }
}

/// Runs a stretch forward, through the states in `order`; `None` if its log-likelihoods are enormous.
pub fn forward<const MAX: bool>(
    pass: &Pass,
    scratch: &mut Scratch,
    stretch: &Stretch,
    order: &[usize],
) -> Result<Option<End>> {
    let (states, edges) = (pass.chain.states, pass.chain.edges()?);
    let steps = pass.tile_steps(false).min(stretch.rows.len().div_ceil(LANES));
    let Scratch { reader, history: [mantissas, exponents], weights, front, .. } = scratch;
    let (mantissas, exponents) =
        (mantissas.first(states * steps)?, exponents.first(states * steps)?);
    let mut gained: Weights = weights.first(2 * steps)?.split_at_mut(steps).into();
    let mut predicted: Weights = front.first(2 * states)?.split_at_mut(states).into();
    for (out, &log) in
        predicted[usize::from(MAX)].iter_mut().zip(stretch.start.unwrap_or(&pass.chain.log_start))
    {
        *out = [log; LANES];
    }
    if let (false, [logs, exponents]) = (MAX, &mut predicted) {
        split(logs, exponents);
    }
    let (unit, mut log_scale, mut drifted) = (if MAX { 1.0 } else { LN_2 }, 0.0, false);
    for (index, rows) in blocks(stretch.rows.len(), LANES * steps).enumerate() {
        pass.check_at_tile(index)?;
        reader.batch.cover(
            stretch.rows.start + rows.start..stretch.rows.start + rows.end,
            |batch| {
                let shift = centre(predicted[1].as_flattened_mut());
                let mut tile = [
                    &mut mantissas[..states * batch.steps],
                    &mut exponents[..states * batch.steps],
                ];
                log_scale += unit * shift;
                let [mantissas, exponents] = &mut tile;
                if MAX {
                    pass.emission.log_likelihoods(batch, exponents)?;
                } else {
                    let scales = pass.emission.split_likelihoods(batch, [mantissas, exponents])?;
                    log_scale += scales[..batch.lanes].iter().sum::<f64>();
                }
                advance::<MAX>(edges, order, batch.lanes, &mut predicted, &mut gained, &mut tile);
                let top = predicted[1].iter().fold(NEVER, |top, exponent| top.max(exponent[0]));
                drifted |= top > NEVER && top.abs() > MOST_DRIFT;
                Ok(())
            },
        )?;
        if drifted {
            return Ok(None);
        }
    }
    let (steps, lane) = (reader.batch.steps, reader.batch.lanes - 1);
    let last = |part: &[Lanes], of_tile: &[Lanes]| {
        let own =
            |j: usize| if stretch.closes { of_tile[(j + 1) * steps - 1][lane] } else { part[j][0] };
        collect((0..states).map(own))
    };
    let mut logs = last(predicted[1], exponents)?;
    if !MAX {
        let mut own = last(predicted[0], mantissas)?;
        take_logarithms(&mut own);
        log_scale += LN_2 * centre(&mut logs);
        logs.iter_mut().zip(own).for_each(|(log, own)| *log = *log * LN_2 + own);
    }
    let mut log_mass = log_scale + centre(&mut logs);
    if stretch.closes && !MAX {
        log_mass += libm::log(logs.iter().map(|&log| libm::exp(log)).sum());
    }
    Ok(Some(End { log_mass, next: if stretch.closes { Vec::new() } else { logs } }))
}

/// Turns a batch's tile of likelihoods into `α`. `predicted` is the same in every lane.
fn advance<const MAX: bool>(
    edges: &Edges,
    order: &[usize],
    lanes: usize,
    predicted: &mut Weights,
    gained: &mut Weights,
    tile: &mut Weights,
) {
    let steps = tile[0].len() / order.len();
    dispatch!(simd => for &j in order {
        let gained = &mut strip(gained, 0, steps);
        let zero = Weight::<_, MAX>::new(simd, 1.0, NEVER);
        let (mut stay, mut is_fed) = (zero, false);
        for edge in edges.entering(j) {
            if edge.source == j {
                stay = Weight::of(simd, edge);
                continue;
            }
            let (source, edge) = (&strip(tile, edge.source, steps), Weight::<_, MAX>::of(simd, edge));
            for t in 0..steps {
                let inflow = Weight::load(simd, source, t).times(edge);
                if is_fed { inflow.plus(Weight::load(simd, gained, t)) } else { inflow }.store(gained, t);
            }
            is_fed = true;
        }
        let own = &mut strip(tile, j, steps);
        let (mut from_others, mut from_start) = (zero, Weight::<_, MAX>::new(simd, 1.0, 0.0));
        for t in 0..steps {
            let inflow = if is_fed { Weight::load(simd, gained, t) } else { zero };
            let likelihood = Weight::load(simd, own, t);
            from_others.times(likelihood).store(gained, t);
            from_start.times(likelihood).store(own, t);
            from_others = from_others.times(likelihood.times(stay)).plus(inflow);
            from_start = from_start.times(likelihood.times(stay));
        }
        let first = Weight::<_, MAX>::load(simd, predicted, j);
        let (mut starts, mut ends) = (first, first);
        for _ in 0..lanes {
            starts = ends.shifted(first);
            ends = starts.times(from_start).plus(from_others).normalised();
        }
        Weight::<_, MAX>::new(simd, ends.mantissa[lanes - 1], ends.exponent[lanes - 1]).store(predicted, j);
        for t in 0..steps {
            let alpha = Weight::load(simd, own, t).times(starts).plus(Weight::load(simd, gained, t));
            alpha.normalised().store(own, t);
        }
    });
}

#[inline(always)]
fn strip<'a>([mantissas, exponents]: &'a mut Weights, state: usize, steps: usize) -> Weights<'a> {
    [&mut mantissas[state * steps..][..steps], &mut exponents[state * steps..][..steps]]
}
