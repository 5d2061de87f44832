//! Hypergeometric draws. Many with fixed parameters come from an alias table.
//!
//! Otherwise the cell that is drawn is that of the rarer kind and the smaller part, whose count
//! starts at 0. A small mean is searched from there, and a large one is drawn by Stadlober's ratio
//! of uniforms, in which a cubic settles nearly every trial.

use fearless_simd::i64x8;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::batch::*;
use super::counts::to_integers;
use super::finite::{CountTable, Unimodal, sample_alias};
use super::functions::Urn;
use super::functions::vector::{Mask, V, like, put};
use super::parameter::{Column, Parameter};
use crate::random::{AliasTable, Seed};
use crate::simd::elementary::ln_normal;
use crate::{Context, Result, dispatch, ensure};

const MOST_ITEMS: f64 = 1e9;

/// From this mean on, a search takes longer than the ratio of uniforms.
const LARGE_MEAN: f64 = 20.0;

/// The parameters are the numbers of good items, of bad ones, and of those drawn.
pub fn sample_hypergeometric(
    context: &Context,
    parameters: [Parameter<i64>; 3],
    seed: Seed,
    out: &mut [i64],
) -> Result<()> {
    if let [Some(good), Some(bad), Some(drawn)] = parameters.map(|p| p.as_constant())
        && let Some(CountTable { first, weights }) =
            weights(good as f64, bad as f64, drawn as f64, out.len())?
    {
        return sample_alias(context, &AliasTable::new(&weights)?, first, seed, out);
    }
    for_each_block(
        context,
        seed,
        out,
        BLOCK_LEN,
        8,
        &|block, out| dispatch!(simd => fill_block(simd, parameters, block, out)),
    )
}

fn weights(good: f64, bad: f64, drawn: f64, draws: usize) -> Result<Option<CountTable>> {
    let (total, least) = (good + bad, (drawn - bad).max(0.0));
    let mode = (good + 1.0) * (drawn + 1.0) / (total + 2.0);
    let sd = (good * bad * drawn * (total - drawn) / total.max(1.0).powi(3)).sqrt();
    if sd.is_nan() {
        return Ok(None);
    }
    // Counted from the least possible count.
    let ratio = |above: f64| {
        let k = least + above;
        (good - k) * (drawn - k) / ((k + 1.0) * (bad - drawn + k + 1.0))
    };
    let law = Unimodal { mode: mode - least, sd, ratio, most: (good.min(drawn) - least) as i64 };
    let table = law.weights_for(draws)?;
    Ok(table.map(|table| CountTable { first: table.first.saturating_add(least as i64), ..table }))
}

#[simd]
fn fill_block<S: Simd>(
    simd: S,
    parameters: [Parameter<i64>; 3],
    block: Block,
    out: &mut [i64],
) -> Result<()> {
    let source = &mut Source::new(simd, block.seed);
    let (mut columns, cells) = (parameters.map(Column::new), &mut [ZEROS; 3]);
    let counts = &mut { ZEROS };
    for_each_batch(
        out,
        #[inline(always)]
        |offset, out| {
            for column in &mut columns {
                column.load(block.start + offset, out.len())?;
            }
            for i in 0..out.len() {
                let urn = smallest_cell(given_urn(simd, &columns, i))?;
                (cells[0][i], cells[1][i], cells[2][i]) = (*urn.good, *urn.bad, *urn.drawn);
            }
            fill_smallest_cells(simd, source, cells, &mut counts[..out.len()]);
            for i in 0..out.len() {
                let Urn { good, bad, drawn } = given_urn(simd, &columns, i);
                let (left, count) = (good + bad - drawn, load(simd, &counts[i]));
                let good_in_part = good.simd_le(bad).select(count, drawn.min(left) - count);
                out[i] =
                    *to_integers(drawn.simd_le(left).select(good_in_part, good - good_in_part));
            }
            Ok(())
        },
    )
}

#[inline(always)]
fn given_urn<S: Simd>(simd: S, [good, bad, drawn]: &[Column<i64>; 3], i: usize) -> Urn<S> {
    Urn {
        good: i64x8::load_array_ref(simd, &good.batch[i]).to_float(),
        bad: i64x8::load_array_ref(simd, &bad.batch[i]).to_float(),
        drawn: i64x8::load_array_ref(simd, &drawn.batch[i]).to_float(),
    }
}

#[inline(always)]
fn load_urn<S: Simd>(simd: S, [good, bad, drawn]: &[Batch; 3], i: usize) -> Urn<S> {
    Urn { good: load(simd, &good[i]), bad: load(simd, &bad[i]), drawn: load(simd, &drawn[i]) }
}

/// The urn for the rarer kind in the smaller part, whether that is drawn or left.
#[inline(always)]
fn smallest_cell<S: Simd>(Urn { good, bad, drawn }: Urn<S>) -> Result<Urn<S>> {
    let (rare, common, part) = (good.min(bad), good.max(bad), drawn.min(good + bad - drawn));
    // Arrays can change after their first check, and rejection might then never end.
    ensure!(
        (rare.min(part).simd_ge(0.0) & common.simd_le(MOST_ITEMS)).all_true(),
        "ngood and nbad must be from 0 to 1e9, and nsample at most their sum"
    );
    Ok(Urn { good: rare, bad: common, drawn: part })
}

#[simd]
#[inline(never)]
fn fill_smallest_cells<S: Simd>(
    simd: S,
    source: &mut Source<S>,
    urns: &[Batch; 3],
    out: &mut [[f64; LANES]],
) {
    let mut wide = Marks::default();
    // In passes, so that the work on one vector need not wait for the search of the last.
    for i in 0..out.len() {
        let urn = load_urn(simd, urns, i);
        let is_wide = urn.mean().simd_ge(LARGE_MEAN);
        wide.0[i] = is_wide.to_bitmask() as u8;
        out[i] = if is_wide.all_true() {
            [0.0; LANES]
        } else {
            *put(is_wide, 0.0, urn.log_mass_at_zero())
        };
    }
    if wide.0[..out.len()].iter().any(|&marks| marks != u8::MAX) {
        exp_in_place(simd, out);
        for i in 0..out.len() {
            let urn = load_urn(simd, urns, i);
            out[i] = *search_from_zero(urn, load(simd, &out[i]), source.lanes.uniform());
        }
    }
    let [good, bad, drawn] = urns;
    draw_until_accepted(
        &wide,
        out.as_flattened_mut(),
        #[inline(always)]
        |places| {
            let urn = Urn {
                good: gather(simd, good, places),
                bad: gather(simd, bad, places),
                drawn: gather(simd, drawn, places),
            };
            trial(urn, source.lanes.uniform(), source.lanes.uniform())
        },
    );
}

/// The number of probabilities, from `mass = P(0)` on, that can be taken from `u`.
#[inline(always)]
fn search_from_zero<S: Simd>(urn: Urn<S>, mut mass: V<S>, mut u: V<S>) -> V<S> {
    const STEPS_PER_TEST: usize = 4;
    let (mut count, mut k) = (like(u, 0.0), like(u, 0.0));
    let (mut going, least) = (u.simd_gt(mass), 1e-20 * mass);
    while going.any_true() {
        for _ in 0..STEPS_PER_TEST {
            let [a, b, c, d] = urn.cells(k);
            (u, k) = (u - mass, k + 1.0);
            mass *= c * d / ((a + 1.0) * (b + 1.0));
            // Rounding can leave some of `u` over when the masses are spent.
            going &= mass.simd_gt(least);
            count = going.select(k, count);
            going &= u.simd_gt(mass);
        }
    }
    count
}

/// The proposals for two uniforms, and those that are rejected. One is accepted if its
/// log-probability is within `−2 ln u` of the peak.
#[inline(always)]
fn trial<S: Simd>(urn: Urn<S>, u: V<S>, v: V<S>) -> (V<S>, Mask<S>) {
    /// `2 √(2/e)` and `3 − 2 √(3/e)`, with which the rectangle holds every such law.
    const WIDTH: [f64; 2] = [1.7155277699214135, 0.8989161620588988];
    /// More than any count's log-probability can be above that at `peak`.
    const MARGIN: f64 = 1e-4;
    let width = WIDTH[0] * (urn.variance() + 0.5).sqrt() + WIDTH[1];
    let k = (urn.mean() + 0.5 + width * (v - 0.5) / u).floor();
    let inside = k.max(0.0).min(urn.good.min(urn.drawn));
    let peak = (urn.good + 1.0) * (urn.drawn + 1.0) / (urn.good + urn.bad + 2.0) - 0.5;
    let (allowed, [least, most]) = (-2.0 * ln_normal(u) - MARGIN, fall_bounds(urn, peak, k));
    let mut rejected = k.simd_ne(inside) | allowed.simd_lt(least);
    let unsettled = !rejected & allowed.simd_lt(most);
    if unsettled.any_true() {
        rejected |= unsettled & allowed.simd_lt(urn.log_weight(peak) - urn.log_weight(inside));
    }
    (k, rejected)
}

/// Bounds on the fall of the log-probability from `peak` to `k`.
///
/// With `h = c + 1/2` for each cell, `ln c!` is `h ln h − h − 1/(24h)` and a constant, nearly. At
/// `peak` the slopes of the cells cancel, and Taylor's series starts `δ²/2h − δ³/6h² + δ⁴/12h³`.
#[inline(always)]
fn fall_bounds<S: Simd>(urn: Urn<S>, peak: V<S>, k: V<S>) -> [V<S>; 2] {
    let [a, b, c, d] = urn.cells(peak);
    let (smallest, per_product) = (a + 0.5, 1.0 / ((a + 0.5) * (b + 0.5)));
    // Each diagonal has that product, so these are the reciprocals of the four `h`.
    let [a, b, c, d] = [
        (b + 0.5) * per_product,
        (a + 0.5) * per_product,
        (d + 0.5) * per_product,
        (c + 0.5) * per_product,
    ];
    // Farther out than this, the cubic could turn back while the fall goes on.
    let delta = (k - peak).min(smallest);
    let square = delta * delta;
    let cubic =
        square * (0.5 * (a + b + c + d) - delta * (1.0 / 6.0) * (a * a + b * b - c * c - d * d));
    let rest = square * square * (1.6 / 12.0) * (a * a * a + b * b * b + c * c * c + d * d * d);
    let is_far = delta.abs().simd_gt(0.5 * smallest);
    let slack = put(is_far, 0.15, delta.abs() * a * a * (1.0 / 3.0));
    [cubic - slack, put(is_far, f64::INFINITY, cubic + rest + slack)]
}
