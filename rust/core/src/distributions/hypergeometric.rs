//! Hypergeometric draws. Many with fixed parameters come from an alias table.
//!
//! Otherwise the cell that is drawn is that of the rarer kind and the smaller part, whose count
//! starts at 0. A small mean is searched from there, and a large one is drawn by Stadlober's ratio
//! of uniforms.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::batch::*;
use super::counts::to_integers;
use super::finite::{CountTable, Unimodal, sample_alias};
use super::functions::Hypergeometric;
use super::functions::vector::{Mask, V, exp, like, put};
use super::parameter::{Column, Parameter};
use crate::random::{AliasTable, Seed};
use crate::{Context, Result, dispatch, ensure};

const MOST_ITEMS: f64 = 1e9;

/// From this mean on, a search takes longer than the ratio of uniforms.
const LARGE_MEAN: f64 = 40.0;

/// The parameters are the numbers of good items, of bad ones, and of those drawn.
pub fn sample_hypergeometric(
    context: &Context,
    parameters: &[Parameter<f64>],
    seed: Seed,
    out: &mut [i64],
) -> Result<()> {
    ensure!(parameters.len() == 3, "Hypergeometric has 3 parameters");
    let parameters = [parameters[0], parameters[1], parameters[2]];
    if let [Some(good), Some(bad), Some(drawn)] = parameters.map(|p| p.as_constant())
        && let Some(CountTable { first, weights }) = weights(good, bad, drawn, out.len())?
    {
        return sample_alias(context, &AliasTable::new(&weights)?, first, seed, out);
    }
    for_each_block(
        context,
        seed,
        out,
        BLOCK_LEN,
        20,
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
    parameters: [Parameter<f64>; 3],
    block: Block,
    out: &mut [i64],
) -> Result<()> {
    let source = &mut Source::new(simd, block.seed);
    let (mut columns, counts) = (parameters.map(Column::new), &mut { ZEROS });
    // The wide laws: the fields of each, and the logarithm of its peak.
    let wide_laws = &mut [ZEROS; 5];
    for_each_batch(
        out,
        #[inline(always)]
        |offset, out| {
            for column in &mut columns {
                column.load(block.start + offset, out.len())?;
            }
            let [good, bad, drawn] = columns.each_ref().map(|column| &column.batch);
            let mut wide = Marks::default();
            for i in 0..out.len() {
                let law = smallest_cell(
                    load(simd, &good[i]),
                    load(simd, &bad[i]),
                    load(simd, &drawn[i]),
                )?;
                let is_wide = law.mean().simd_ge(LARGE_MEAN);
                let mode = (law.good + 1.0) * (law.drawn + 1.0) / (law.good + law.bad + 2.0);
                let log = law.log_mass(put(!is_wide, 0.0, mode.floor()));
                counts[i] =
                    *search_from_zero(&law, put(is_wide, 1.0, exp(log)), source.lanes.uniform());
                wide.0[i] = is_wide.to_bitmask() as u8;
                let fields = [law.good, law.bad, law.drawn, law.ln_margins, log];
                for (batch, field) in wide_laws.iter_mut().zip(fields) {
                    batch[i] = *field;
                }
            }
            draw_until_accepted(
                &wide,
                counts.as_flattened_mut(),
                #[inline(always)]
                |places| trial(source, wide_laws, places),
            );
            for i in 0..out.len() {
                let (good, bad, drawn) =
                    (load(simd, &good[i]), load(simd, &bad[i]), load(simd, &drawn[i]));
                let (left, count) = (good + bad - drawn, load(simd, &counts[i]));
                let good_in_part = good.simd_le(bad).select(count, drawn.min(left) - count);
                out[i] =
                    *to_integers(drawn.simd_le(left).select(good_in_part, good - good_in_part));
            }
            Ok(())
        },
    )
}

/// The law of the rarer kind in the smaller part, whether that is drawn or left.
#[inline(always)]
fn smallest_cell<S: Simd>(good: V<S>, bad: V<S>, drawn: V<S>) -> Result<Hypergeometric<S>> {
    let (rare, common, part) = (good.min(bad), good.max(bad), drawn.min(good + bad - drawn));
    // Arrays can change after their first check, and rejection might then never end.
    let are_whole = (good.fract() + bad.fract() + drawn.fract()).simd_eq(0.0);
    ensure!(
        (are_whole & rare.min(part).simd_ge(0.0) & common.simd_le(MOST_ITEMS)).all_true(),
        "ngood and nbad must be whole numbers up to 1e9, and nsample at most their sum"
    );
    Ok(Hypergeometric::new(rare, common, part))
}

/// The number of probabilities, from `mass = P(0)` on, that can be taken from `u`.
#[inline(always)]
fn search_from_zero<S: Simd>(law: &Hypergeometric<S>, mut mass: V<S>, mut u: V<S>) -> V<S> {
    let (mut count, mut k) = (like(u, 0.0), like(u, 0.0));
    let (mut going, least) = (u.simd_gt(mass), 1e-20 * mass);
    while going.any_true() {
        let [a, b, c, d] = law.cells(k);
        (u, k) = (u - mass, k + 1.0);
        mass *= c * d / ((a + 1.0) * (b + 1.0));
        // Rounding can leave some of `u` over when the masses are spent.
        going &= mass.simd_gt(least);
        count = going.select(k, count);
        going &= u.simd_gt(mass);
    }
    count
}

/// Proposals for the wide laws at these places, and those that are rejected.
#[inline(always)]
fn trial<S: Simd>(
    source: &mut Source<S>,
    laws: &[Batch; 5],
    places: &[u8; LANES],
) -> (V<S>, Mask<S>) {
    /// `2 √(2/e)` and `3 − 2 √(3/e)`, with which the rectangle holds every such law.
    const WIDTH: [f64; 2] = [1.7155277699214135, 0.8989161620588988];
    let mut fields = [V::splat(source.simd, 0.0); 5];
    for (field, batch) in fields.iter_mut().zip(laws) {
        *field = gather(source.simd, batch, places);
    }
    let [good, bad, drawn, ln_margins, ln_peak] = fields;
    let law = Hypergeometric { good, bad, drawn, ln_margins };
    let (u, v) = (source.lanes.uniform(), source.lanes.uniform());
    let width = WIDTH[0] * (law.variance() + 0.5).sqrt() + WIDTH[1];
    let k = (law.mean() + 0.5 + width * (v - 0.5) / u).floor();
    let inside = k.max(0.0).min(good.min(drawn));
    (k, k.simd_ne(inside) | (u * u).simd_gt(exp(law.log_mass(inside) - ln_peak)))
}
