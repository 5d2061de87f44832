//! The likeliest path: `δₜ = pₜ + ln bₜ` and `pₜ₊₁(j) = maxᵢ δₜ(i) + ln Aᵢⱼ`.
//!
//! There are no back-pointers, which would double the work for every pair of states. A segment keeps
//! its `δ`, and the way back finds the one pointer that each step needs. Ties go to the higher state,
//! except at the last step.

use fearless_simd::prelude::*;
use fearless_simd::{f64x8, i64x4};

use super::boundary::{Care, Semiring, impossibility};
use super::pass::{End, Leg, Pass, STREAMS, for_each_group, longest, streams_for};
use super::plan::{Plan, Purpose, Segment, jobs, share_out};
use super::product::{Packed, by_shape};
use super::quad::{
    NEVER, Quad, Quads, centre, fill_rows, largest, load, octets_mut, splat, spread_max,
};
use crate::{Result, dispatch};

/// A tile that moves `δ` further than this may have rounded away the differences between states.
const MOST_DRIFT: f64 = 1e6;

/// The rows that guess the state at a cut when the chain does not forget.
const LOOK_AHEAD: usize = 64;

#[derive(Default)]
pub struct Trellis {
    deltas: Quads,
    /// The predictions, and a copy from before the current tile.
    predicted: Quads,
}

impl Trellis {
    /// Runs the legs forward. `keep` stores every step.
    pub fn forward(&mut self, pass: &Pass, legs: &[Leg], keep: bool) -> Result<[End; STREAMS]> {
        let (chain, quads, streams) = (pass.chain, pass.chain.quads, streams_for(legs));
        let (matrix, stride) = (chain.packed_logs()?, streams * quads);
        let stored = if keep { longest(legs) } else { pass.tile_steps().min(longest(legs)) };
        let deltas = self.deltas.first(stored * stride)?;
        let (predicted, saved) = self.predicted.first(2 * stride)?.split_at_mut(stride);
        for (r, row) in predicted.chunks_exact_mut(quads).enumerate() {
            row.copy_from_slice(&chain.log_start);
            if let Some(start) = legs.get(r).and_then(|leg| leg.start) {
                row.as_flattened_mut()[..chain.states].copy_from_slice(start);
            }
        }
        let (mut ends, mut offsets) = (<[End; STREAMS]>::default(), [0.0; STREAMS]);
        for (index, steps) in pass.tiles(legs).enumerate() {
            pass.check_at_tile(index)?;
            let at = if keep { steps.start * stride } else { 0 };
            let tile = &mut deltas[at..][..steps.len() * stride];
            let fill = |tile: &mut [Quad]| {
                (0..streams).try_for_each(|r| match legs.get(r) {
                    Some(leg) if steps.start < leg.rows.len() => {
                        let own = &mut tile[r * quads..];
                        pass.emission.log_likelihoods(leg.rows_at(&steps), own, stride)
                    }
                    _ => {
                        fill_rows(&mut tile[r * quads..], stride, quads, 0.0);
                        Ok(())
                    }
                })
            };
            if index > 0 {
                centre_streams(predicted, quads, &mut offsets);
            }
            saved.copy_from_slice(predicted);
            fill(tile)?;
            by_shape!(chain.states, streams, advance(matrix, predicted, tile));
            let drifted = |row: &[Quad]| {
                let top = largest(row.as_flattened());
                top > NEVER && top.abs() > MOST_DRIFT
            };
            if predicted.chunks_exact(quads).any(drifted) {
                predicted.copy_from_slice(saved);
                fill(tile)?;
                for step in tile.chunks_exact_mut(stride) {
                    centre_streams(predicted, quads, &mut offsets);
                    centre_streams(step, quads, &mut offsets);
                    by_shape!(chain.states, streams, advance(matrix, predicted, step));
                }
            }
            for (r, leg) in legs.iter().enumerate().filter(|(_, leg)| leg.rows.len() == steps.end) {
                let last = if leg.closes { &tile[tile.len() - stride..] } else { &*predicted };
                let last = &last[r * quads..].as_flattened()[..chain.states];
                let mut next = if leg.closes { Vec::new() } else { last.to_vec() };
                centre(&mut next);
                ends[r] = End { log_mass: offsets[r] + largest(last), next };
            }
        }
        Ok(ends)
    }

    /// Writes each leg's best path to `path`, which begins at `first_row`. `choose` is given a
    /// stream and its end, and picks the state after a leg that does not close.
    fn decode(
        &mut self,
        pass: &Pass,
        legs: &[Leg],
        choose: impl Fn(usize, &End) -> usize,
        (path, first_row): (&mut [i64], usize),
    ) -> Result<[(End, usize); STREAMS]> {
        let (chain, quads, streams) = (pass.chain, pass.chain.quads, streams_for(legs));
        let mut outcomes = self.forward(pass, legs, true)?.map(|end| (end, 0));
        let mut cursors = [Cursor::default(); STREAMS];
        for (r, leg) in legs.iter().enumerate() {
            let (mut steps, at) = (leg.rows.len(), leg.rows.start - first_row);
            let (end, state) = &mut outcomes[r];
            if leg.closes {
                steps -= 1;
                let last = self.deltas[(steps * streams + r) * quads..].as_flattened();
                *state = first_best(last[..chain.states].iter().copied());
                path[at + steps] = *state as i64;
            } else {
                *state = choose(r, end);
            }
            cursors[r] = Cursor { steps, at, state: *state };
        }
        let way = WayBack {
            deltas: &self.deltas[..longest(legs) * streams * quads],
            matrix: chain.log_matrix()?,
            transpose: chain.reversed()?.log_matrix()?,
            packed: chain.packed_logs()?,
        };
        by_shape!(chain.states, streams, trace(&way, cursors, path));
        Ok(outcomes)
    }
}

fn centre_streams(step: &mut [Quad], quads: usize, offsets: &mut [f64; STREAMS]) {
    for (row, offset) in step.chunks_exact_mut(quads).zip(offsets) {
        *offset += centre(row.as_flattened_mut());
    }
}

fn first_best(values: impl Iterator<Item = f64>) -> usize {
    let better = |best: (usize, f64), next: (usize, f64)| if next.1 > best.1 { next } else { best };
    values.enumerate().fold((0, NEVER), better).0
}

/// Turns a tile of log-likelihoods into `δ`.
fn advance<const N: usize, const R: usize>(
    matrix: &Packed,
    predicted: &mut [Quad],
    tile: &mut [Quad],
) {
    dispatch!(simd => if N > 0 {
        let matrix = matrix.in_registers(simd);
        let mut current = [splat(simd, 0.0); R];
        for r in 0..R {
            current[r] = load(simd, &predicted[r]);
        }
        for step in tile.as_chunks_mut::<R>().0 {
            for r in 0..R {
                let delta = current[r] + load(simd, &step[r]);
                delta.store_array(&mut step[r]);
                current[r] = matrix.multiply::<true, N>(delta);
            }
        }
        for r in 0..R {
            current[r].store_array(&mut predicted[r]);
        }
    } else {
        let (stride, panels) = (predicted.len(), matrix.spans.len());
        let predicted = octets_mut(predicted);
        for step in tile.chunks_exact_mut(stride) {
            for (delta, p) in octets_mut(step).iter_mut().zip(&*predicted) {
                (f64x8::load_array_ref(simd, p) + f64x8::load_array_ref(simd, delta)).store_array(delta);
            }
            matrix.multiply::<_, true, R>(simd, step, #[inline(always)] |r, panel, best| {
                best.store_array(&mut predicted[r * panels + panel]);
            });
        }
    });
}

struct WayBack<'a> {
    deltas: &'a [Quad],
    matrix: &'a [Quad],
    transpose: &'a [Quad],
    packed: &'a Packed,
}

/// A stream has `steps` left to trace, into the path from `at` on; `state` follows them.
#[derive(Clone, Copy, Default)]
struct Cursor {
    steps: usize,
    at: usize,
    state: usize,
}

fn trace<const N: usize, const R: usize>(
    way: &WayBack,
    mut cursors: [Cursor; STREAMS],
    path: &mut [i64],
) {
    let quads = if N > 0 { 1 } else { 2 * way.packed.spans.len() };
    dispatch!(simd => {
        let mut rows = [splat(simd, NEVER); N];
        for (row, logs) in rows.iter_mut().zip(way.matrix) {
            *row = load(simd, logs);
        }
        for (t, step) in way.deltas.chunks_exact(R * quads).enumerate().rev() {
            for r in 0..R {
                let cursor = &mut cursors[r];
                if t < cursor.steps {
                    cursor.state = if N > 0 {
                        small_pointer(simd, &rows, &step[r], cursor.state)
                    } else {
                        large_pointer(simd, way, &step[r * quads..][..quads], cursor.state)
                    };
                    path[cursor.at + t] = cursor.state as i64;
                }
            }
        }
    });
}

/// Finds the pointers of all states, so that only the last look-up waits for `state`.
#[inline(always)]
fn small_pointer<S: Simd, const N: usize>(
    simd: S,
    rows: &[fearless_simd::f64x4<S>; N],
    delta: &Quad,
    state: usize,
) -> usize {
    if let [from_first, from_second] = rows[..] {
        return ((from_second + delta[1]).simd_ge(from_first + delta[0]).to_bitmask() >> state)
            as usize
            & 1;
    }
    let (mut best, mut pointers) = (splat(simd, NEVER), i64x4::splat(simd, 0));
    for i in 0..N {
        let score = rows[i] + delta[i];
        pointers = score.simd_ge(best).select(i64x4::splat(simd, i as i64), pointers);
        best = best.max(score);
    }
    pointers[state % 4] as usize
}

#[inline(always)]
fn large_pointer<S: Simd>(simd: S, way: &WayBack, delta: &[Quad], state: usize) -> usize {
    let span = &way.packed.spans[state / 8];
    let span = span.start / 4..span.end.div_ceil(4);
    let column = &way.transpose[state * delta.len()..][span.clone()];
    let mut sources = load(simd, &[0.0, 1.0, 2.0, 3.0]) + (4 * span.start) as i32 as f64;
    let (zero, mut best) = (splat(simd, 0.0), splat(simd, f64::MIN));
    let mut pointers = zero;
    for (delta, entries) in delta[span].iter().zip(column) {
        let score = load(simd, delta) + load(simd, entries);
        pointers = score.simd_ge(best).select(sources, pointers);
        best = best.max(score);
        sources += 4.0;
    }
    spread_max(best.simd_eq(spread_max(best)).select(pointers, zero))[0] as i32 as usize
}

/// Writes the best path of every sequence, and returns the sum of their log-probabilities.
pub fn viterbi(pass: &Pass, lengths: &[usize], path: &mut [i64]) -> Result<f64> {
    let semiring = Semiring::Max;
    let plan = Plan::new(pass, lengths, Purpose { semiring, stores: true, misses: 0 })?;
    let (segments, mut predictions, mut futures) = (&plan.segments[..], Vec::new(), Vec::new());
    if plan.cuts() > 0 {
        predictions =
            semiring.predictions(pass, &plan, plan.warm_up.map_or(Care::Exact, Care::Guess))?;
        futures = semiring.futures(pass, &plan, Care::Guess(plan.warm_up.unwrap_or(LOOK_AHEAD)))?;
    }
    let guess_state = |segment: &Segment, end: &End| {
        first_best(end.next.iter().zip(&futures[segment.cut]).map(|(p, q)| p + q))
    };

    let (jobs, nanos) = jobs(pass, segments.iter().map(|segment| segment.rows.len()), 0);
    let shares = share_out(path, 1, segments, &jobs);
    let work = |(job, path): (std::ops::Range<usize>, &mut [i64])| {
        let segments = &segments[job];
        let legs: Vec<Leg> = segments.iter().map(|segment| segment.leg(&predictions)).collect();
        let mut outcomes = vec![Default::default(); legs.len()];
        pass.workspace.with(|scratch| {
            for_each_group(&legs, |indices, group| {
                let choose = |r: usize, end: &End| guess_state(&segments[indices[r]], end);
                let found =
                    scratch.trellis.decode(pass, group, choose, (path, legs[0].rows.start))?;
                indices.iter().zip(found).for_each(|(&index, outcome)| outcomes[index] = outcome);
                Ok(())
            })
        })?;
        Ok(outcomes)
    };
    let items = jobs.into_iter().zip(shares);
    let mut outcomes: Vec<(End, usize)> =
        pass.context.fold(items, nanos.saturating_mul(2), work, Vec::new(), Vec::extend)?;

    // Mend wrong guesses: the predictions from first to last, then the states from last to first.
    let redo = |leg: Leg, choose: &dyn Fn(&End) -> usize, path: &mut [i64]| -> Result<_> {
        pass.context.check()?;
        let [outcome, ..] = pass.workspace.with(|scratch| {
            scratch.trellis.decode(pass, &[leg], |_, end| choose(end), (path, 0))
        })?;
        Ok(outcome)
    };
    for (index, segment) in segments.iter().enumerate().filter(|(_, segment)| !segment.opens) {
        let (truth, guess) = (&outcomes[index - 1].0.next, &mut predictions[segment.cut - 1]);
        if !semiring.agree(truth, guess) {
            guess.clone_from(truth);
            outcomes[index] =
                redo(segment.leg(&predictions), &|end| guess_state(segment, end), path)?;
        }
    }
    let log_probability = outcomes.iter().map(|(end, _)| end.log_mass).sum();
    if log_probability == NEVER {
        return Err(impossibility(pass, lengths));
    }
    for (segment, (_, guess)) in segments.iter().zip(&outcomes).rev().filter(|(s, _)| !s.closes) {
        let truth = path[segment.rows.end] as usize;
        if truth != *guess {
            redo(segment.leg(&predictions), &|_| truth, path)?;
        }
    }
    Ok(log_probability)
}
