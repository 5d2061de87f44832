//! The max-plus recursion on a group: `δₜ = pₜ + ln bₜ` and `pₜ₊₁(j) = maxᵢ δₜ(i) + ln Aᵢⱼ`.
//!
//! There are no back-pointers, which would double the work for every pair of states. A group keeps
//! its `δ`, and the way back finds the one pointer that each step needs. Ties go to the higher state,
//! except at the last step.

use fearless_simd::prelude::*;
use fearless_simd::{f64x8, i64x8};

use super::chain::LogColumns;
use super::group::{End, Ends, Group};
use super::lanes::{
    LANES, Lanes, MOST_STEPS, NEVER, add_to, centre_step, centre_tile, from_pairs, load, splat,
    top_of,
};
use super::pass::{Pass, Scratch};
use super::product::{Packed, by_states, in_registers};
use crate::memory::collect;
use crate::{Result, dispatch};

/// A tile that moves `δ` further than this may have rounded away the differences between states.
const MOST_DRIFT: f64 = 1e6;

/// A state for each lane.
pub type States = [i64; LANES];

/// Runs a group forward. `keep` stores every step.
pub fn forward(pass: &Pass, scratch: &mut Scratch, group: Group, keep: bool) -> Result<Ends> {
    let (states, matrix) = (pass.chain.states, (pass.chain.packed_logs()?, group.is_alone()));
    let Scratch { reader, history: [deltas, _], front, .. } = scratch;
    let deltas = deltas.first(pass.room(group, keep))?;
    let (predicted, rest) = front.first(3 * states)?.split_at_mut(states);
    let (latest, saved) = rest.split_at_mut(states);
    group.write_starts(&pass.chain.log_start, predicted);
    let (mut ends, mut offsets) = (Ends::default(), [0.0; LANES]);
    for (index, steps) in pass.tiles(group).enumerate() {
        pass.check_at_tile(index)?;
        let tile = &mut deltas[pass.cells(&steps, keep)];
        saved.copy_from_slice(predicted);
        for careful in [false, true] {
            reader.log_likelihoods(pass.emission, group, &steps, tile)?;
            let taken = by_states!(states, advance(matrix, (predicted, latest), tile, careful));
            let drifted = |(top, len): (&f64, f64)| {
                len >= steps.end as f64 && *top > NEVER && top.abs() > MOST_DRIFT
            };
            if careful || !taken.top.iter().zip(group.lengths).any(drifted) {
                let before = offsets;
                offsets =
                    std::array::from_fn(|lane| before[lane] + taken.inside[lane] + taken.top[lane]);
                let (some_close, _) = group.kinds_ending(&steps);
                if some_close {
                    let best = dispatch!(simd => top_of(simd, latest).to_array());
                    let whole = |lane: usize| before[lane] + taken.inside[lane] + best[lane];
                    group.close(&steps, std::array::from_fn(whole), &mut ends);
                }
                break;
            }
            predicted.copy_from_slice(saved);
        }
        group.hand_over(&steps, offsets, predicted, &mut ends)?;
    }
    Ok(ends)
}

/// What a tile took out of `δ` on its way, and then out of the prediction at its end.
struct Taken {
    inside: Lanes,
    top: Lanes,
}

/// Turns a tile of log-likelihoods into `δ`. If `careful`, it centres them at every step.
fn advance<const N: usize>(
    (matrix, alone): (&Packed, bool),
    (predicted, latest): (&mut [Lanes], &mut [Lanes]),
    tile: &mut [Lanes],
    careful: bool,
) -> Taken {
    let steps = tile.len() / predicted.len();
    let mut inside = if careful { centre_tile(tile, steps) } else { [0.0; LANES] };
    dispatch!(simd => {
        in_registers::<N, _>(predicted, #[inline(always)] |predicted| {
            in_registers::<N, _>(latest, #[inline(always)] |latest| {
                let (matrix, latest) = (matrix.product::<N>(alone), &mut latest[..predicted.len()]);
                for t in 0..steps {
                    if careful {
                        // Shifted first, a huge log-likelihood cannot round away the prediction.
                        let mut top = splat(simd, NEVER);
                        for j in 0..predicted.len() {
                            top = top.max(load(simd, &predicted[j]) + load(simd, &tile[j * steps + t]));
                        }
                        add_to(&mut inside, top);
                        for j in 0..predicted.len() {
                            add_to(&mut tile[j * steps + t], -top.max(f64::MIN));
                        }
                    }
                    for j in 0..predicted.len() {
                        let delta = load(simd, &predicted[j]) + load(simd, &tile[j * steps + t]);
                        delta.store_array(&mut tile[j * steps + t]);
                        delta.store_array(&mut latest[j]);
                    }
                    matrix.multiply::<_, true>(simd, latest, #[inline(always)] |j, best| {
                        best.store_array(&mut predicted[j]);
                    });
                }
            });
        });
        Taken { inside, top: centre_step(simd, predicted, 1, 0).to_array() }
    })
}

pub fn first_best(values: impl Iterator<Item = f64>) -> usize {
    let better = |best: (usize, f64), next: (usize, f64)| if next.1 > best.1 { next } else { best };
    values.enumerate().fold((0, NEVER), better).0
}

/// Writes each stretch's best path to `path`, which begins at `first_row`. `choose` is given a lane and
/// its end, and picks the state after a stretch that does not close. Returns those states too.
pub fn decode(
    pass: &Pass,
    scratch: &mut Scratch,
    group: Group,
    choose: impl Fn(usize, &End) -> usize,
    (path, first_row): (&mut [i64], usize),
) -> Result<(Ends, States)> {
    let ends = forward(pass, scratch, group, true)?;
    let (matrix, columns) = (pass.chain.packed_logs()?, pass.chain.log_columns()?);
    let (mut chosen, mut after, mut found) = ([0; LANES], [0; LANES], [[0; LANES]; MOST_STEPS]);
    let tiles = collect(pass.tiles(group))?;
    for steps in tiles.iter().rev() {
        let (deltas, len) = (&scratch.history[0][pass.cells(steps, true)], steps.len());
        let mut last = [-1; LANES];
        for (lane, stretch) in group.ending(steps) {
            if stretch.closes {
                last[lane] =
                    first_best(deltas[len - 1..].iter().step_by(len).map(|d| d[lane])) as i64;
            } else {
                chosen[lane] = choose(lane, &ends[lane]) as i64;
                after[lane] = chosen[lane];
            }
        }
        let way = WayBack { matrix, columns, alone: group.is_alone(), deltas, after, last };
        by_states!(pass.chain.states, trace(&way, &mut found[..len]));
        after = found[0];
        for (lane, stretch) in
            (0..LANES).zip(group.stretches).filter(|(_, stretch)| stretch.rows.len() >= steps.end)
        {
            let out = &mut path[stretch.rows.start + steps.start - first_row..][..len];
            out.iter_mut().zip(&found).for_each(|(out, states)| *out = states[lane]);
        }
    }
    Ok((ends, chosen))
}

/// One tile of the way back.
struct WayBack<'a> {
    matrix: &'a Packed,
    columns: LogColumns<'a>,
    alone: bool,
    deltas: &'a [Lanes],
    /// The states that follow the tile.
    after: States,
    /// The states at its last step where a sequence ends there, and otherwise −1.
    last: States,
}

fn trace<const N: usize>(way: &WayBack, found: &mut [States]) {
    dispatch!(simd => {
        let (steps, small) = (found.len(), way.matrix.product::<N>(false).small);
        let (states, deltas) = (way.deltas.len() / steps, way.deltas);
        let mut state = i64x8::load_array(simd, way.after);
        for (t, found) in found.iter_mut().enumerate().rev() {
            let mut best = Best { score: splat(simd, NEVER), state: i64x8::splat(simd, 0) };
            if N > 0 {
                for i in 0..N {
                    let mut entry = splat(simd, small[i][0]);
                    for j in 1..N {
                        entry = state.simd_eq(j as i64).select(splat(simd, small[i][j]), entry);
                    }
                    best.offer(i, load(simd, &deltas[i * steps + t]) + entry);
                }
            } else if way.alone {
                let (next, mut top, mut pointer) = (state[0] as usize, NEVER, 0);
                let span = way.matrix.span(next);
                for (i, entry) in span.clone().zip(&way.columns.entering(next)[span]) {
                    let score = deltas[i * steps + t][0] + entry;
                    pointer = std::hint::select_unpredictable(score >= top, i, pointer);
                    top = if score > top { score } else { top };
                }
                best.state = i64x8::splat(simd, pointer as i64);
            } else {
                let mut columns: [&[[f64; 2]]; LANES] = [&[]; LANES];
                for (column, next) in columns.iter_mut().zip(state.to_array()) {
                    *column = &way.columns.entering(next as usize).as_chunks().0[..states.div_ceil(2)];
                }
                for pair in 0..states.div_ceil(2) {
                    let entries = from_pairs(simd, #[inline(always)] |lane| columns[lane][pair]);
                    for (i, entry) in (2 * pair..).zip(entries) {
                        if let Some(delta) = deltas.get(i * steps + t) {
                            best.offer(i, load(simd, delta) + entry);
                        }
                    }
                }
            }
            state = best.state;
            if t == steps - 1 {
                let last = i64x8::load_array(simd, way.last);
                state = last.simd_ge(0).select(last, state);
            }
            state.store_array(found);
        }
    });
}

struct Best<S: Simd> {
    score: f64x8<S>,
    state: i64x8<S>,
}

impl<S: Simd> Best<S> {
    #[inline(always)]
    fn offer(&mut self, state: usize, score: f64x8<S>) {
        let state = i64x8::splat(score.token(), state as i64);
        self.state = score.simd_ge(self.score).select(state, self.state);
        self.score = self.score.max(score);
    }
}
