//! Draws from the laws on the counts. Many draws with fixed parameters come from an alias table;
//! the others from the vector form of the inversion in [`crate::random::counts`].

use std::str::FromStr;

use fearless_simd::prelude::*;
use fearless_simd::{f64x8, i64x8, mask64x8};
use fearless_simd_macros::simd;

use super::batch::*;
use super::finite::{Unimodal, sample_alias};
use super::gamma::fill_gamma;
use super::parameter::{Column, Parameter};
use crate::random::counts::{self, CountLaw, EXPANSION_REACH, LARGEST_MEAN, WIDE_VARIANCE};
use crate::random::{AliasTable, Generator, Seed};
use crate::{Context, Error, Result, dispatch, ensure, invalid};

/// The laws whose parameters are all real, each with those parameters in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Discrete {
    /// p
    Bernoulli,
    /// mean
    Poisson,
    /// p
    Geometric,
    /// successes, p
    NegativeBinomial,
}

impl FromStr for Discrete {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Ok(match name {
            "bernoulli" => Self::Bernoulli,
            "poisson" => Self::Poisson,
            "geometric" => Self::Geometric,
            "negative_binomial" => Self::NegativeBinomial,
            _ => return Err(invalid!("no discrete law is named {name:?}")),
        })
    }
}

/// Adding it to a whole number below 2⁵¹ leaves that number in the low bits.
const ROUNDER: f64 = (3u64 << 51) as f64;

/// Below this mean a count is well within that range.
const LARGEST_VECTOR_MEAN: f64 = (1u64 << 50) as f64;

/// A geometric count with a smaller `p` has more random digits than one variate holds.
const LEAST_VECTOR_P: f64 = 1.0 / (1u64 << 30) as f64;

#[inline(always)]
fn to_integers<S: Simd>(whole: f64x8<S>) -> i64x8<S> {
    ((whole + ROUNDER).to_bits() - ROUNDER.to_bits()).cast_signed()
}

fn count_weights(law: CountLaw, draws: usize) -> Option<(i64, Vec<f64>)> {
    let (mode, sd) = (law.mean + law.p, law.variance().sqrt());
    Unimodal { mode, sd, ratio: |k| law.ratio(k), most: law.most }.weights_for(draws)
}

fn negative_binomial_weights(n: f64, p: f64, draws: usize) -> Option<(i64, Vec<f64>)> {
    let (mode, sd) = ((n - 1.0) * (1.0 - p) / p, (n * (1.0 - p)).sqrt() / p);
    let ratio = |k| (n + k) * (1.0 - p) / (k + 1.0);
    Unimodal { mode, sd, ratio, most: i64::MAX }.weights_for(draws)
}

pub fn sample_discrete(
    context: &Context,
    law: Discrete,
    parameters: &[Parameter<f64>],
    seed: Seed,
    out: &mut [i64],
) -> Result<()> {
    let count = if law == Discrete::NegativeBinomial { 2 } else { 1 };
    ensure!(parameters.len() == count, "{law:?} has {count} parameters");
    let (first, last) = (parameters[0], parameters[count - 1]);
    let weights = match (law, first.as_constant(), last.as_constant()) {
        (Discrete::Poisson, Some(mean), _) => count_weights(CountLaw::poisson(mean), out.len()),
        (Discrete::NegativeBinomial, Some(n), Some(p)) => {
            negative_binomial_weights(n, p, out.len())
        }
        _ => None,
    };
    if let Some((least, weights)) = weights {
        return sample_alias(context, &AliasTable::new(&weights)?, least, seed, out);
    }
    let nanos_each = if law == Discrete::Bernoulli { 1 } else { 2 };
    for_each_block(
        context,
        seed,
        out,
        BLOCK_LEN,
        nanos_each,
        &|block, out| dispatch!(simd => fill_block(simd, law, first, last, block, out)),
    )
}

#[simd]
fn fill_block<S: Simd>(
    simd: S,
    law: Discrete,
    first: Parameter<f64>,
    last: Parameter<f64>,
    block: Block,
    out: &mut [i64],
) -> Result<()> {
    let source = &mut Source::new(simd, block.seed);
    let (mut first, mut last, work) = (Column::new(first), Column::new(last), &mut { ZEROS });
    for_each_batch(
        out,
        #[inline(always)]
        |offset, out| {
            let len = out.len();
            first.load(block.start + offset, len)?;
            match law {
                Discrete::Bernoulli => source.fill(
                    out,
                    #[inline(always)]
                    |lanes, i| -lanes.uniform().simd_lt(load(simd, &first.batch[i])).to_vector(),
                ),
                Discrete::Poisson => fill_counts(simd, source, &first.batch, None, out),
                Discrete::Geometric => {
                    if offset == 0 || first.constant().is_none() {
                        hazard_per_probability(simd, &first.batch, &mut work[..len]);
                        let scale = |hazard: f64, p| if p < 1.0 { 1.0 / (hazard * p) } else { 0.0 };
                        combine(&mut work[..len], &first.batch, scale);
                    }
                    fill_geometric(simd, source, work, out);
                }
                // Poisson with a gamma mean.
                Discrete::NegativeBinomial => {
                    last.load(block.start + offset, len)?;
                    fill_gamma(source, &first.batch, &mut work[..len]);
                    combine(&mut work[..len], &last.batch, |gamma, p| gamma * ((1.0 - p) / p));
                    let means = work[..len].as_flattened();
                    ensure!(
                        means.iter().fold(true, |fit, &mean| fit & (mean <= LARGEST_MEAN)),
                        "a negative binomial draw does not fit int64: n is too large or p too small"
                    );
                    fill_counts(simd, source, work, None, out);
                }
            }
            Ok(())
        },
    )
}

/// One more than the whole part of an exponential with mean `scale = −1 / ln(1 − p)`.
#[inline(always)]
fn fill_geometric<S: Simd>(
    simd: S,
    source: &mut Source<S>,
    scale: &Batch,
    out: &mut [[i64; LANES]],
) {
    let mut greatest = f64x8::splat(simd, 0.0);
    let exponentials = &mut { ZEROS };
    fill_exponential(simd, source, &mut exponentials[..out.len()]);
    for i in 0..out.len() {
        greatest = greatest.max(load(simd, &scale[i]));
        out[i] = *(to_integers((load(simd, &exponentials[i]) * load(simd, &scale[i])).floor()) + 1);
    }
    if greatest.simd_gt(1.0 / LEAST_VECTOR_P).any_true() {
        for (x, &scale) in out.as_flattened_mut().iter_mut().zip(scale.as_flattened()) {
            *x = geometric_in_two_parts(&mut source.spare, scale);
        }
    }
}

/// An exponential's quotient and remainder by any number are independent, so they are drawn apart.
fn geometric_in_two_parts(generator: &mut Generator, scale: f64) -> i64 {
    let divisor = (scale.sqrt() as i64).max(1);
    let quotient = (generator.exponential() * scale / divisor as f64) as i64;
    let within = generator.uniform() * libm::expm1(-(divisor as f64) / scale);
    let remainder = ((-scale * libm::log1p(within)) as i64).min(divisor - 1);
    quotient.saturating_mul(divisor).saturating_add(remainder + 1)
}

pub fn sample_binomial(
    context: &Context,
    n: Parameter<i64>,
    p: Parameter<f64>,
    seed: Seed,
    out: &mut [i64],
) -> Result<()> {
    if let (Some(n), Some(p)) = (n.as_constant(), p.as_constant())
        && let Some((mut least, mut weights)) =
            count_weights(CountLaw::rarer_outcome(n, p), out.len())
    {
        if p > 0.5 {
            least = n - (least + weights.len() as i64 - 1);
            weights.reverse();
        }
        return sample_alias(context, &AliasTable::new(&weights)?, least, seed, out);
    }
    for_each_block(
        context,
        seed,
        out,
        BLOCK_LEN,
        3,
        &|block, out| dispatch!(simd => fill_binomial_block(simd, n, p, block, out)),
    )
}

#[simd]
fn fill_binomial_block<S: Simd>(
    simd: S,
    n: Parameter<i64>,
    p: Parameter<f64>,
    block: Block,
    out: &mut [i64],
) -> Result<()> {
    let source = &mut Source::new(simd, block.seed);
    let (mut n, mut p, signed) = (Column::new(n), Column::new(p), &mut { ZEROS });
    for_each_batch(
        out,
        #[inline(always)]
        |offset, out| {
            n.load(block.start + offset, out.len())?;
            p.load(block.start + offset, out.len())?;
            combine(&mut signed[..out.len()], &p.batch, |_, p| signed_chance(p, 1.0 - p));
            fill_binomial(simd, source, &n.batch, signed, out);
            Ok(())
        },
    )
}

/// The lesser of the chances of success and of failure, negated if it is that of failure. This
/// keeps the digits of both.
#[inline(always)]
pub(super) fn signed_chance(success: f64, failure: f64) -> f64 {
    if success <= failure { success.abs() } else { -failure }
}

/// Binomial draws, for chances from [`signed_chance`].
#[simd]
#[inline(never)]
pub(super) fn fill_binomial<S: Simd>(
    simd: S,
    source: &mut Source<S>,
    trials: &Batch<i64>,
    chances: &Batch,
    out: &mut [[i64; LANES]],
) {
    let (means, rarer) = (&mut { ZEROS }, &mut { ZEROS });
    for i in 0..out.len() {
        let p = load(simd, &chances[i]).abs();
        rarer[i] = *p;
        means[i] = *(i64x8::load_array_ref(simd, &trials[i]).to_float::<f64x8<S>>() * p);
    }
    fill_counts(simd, source, means, Some((trials, rarer)), out);
    for i in 0..out.len() {
        let n = i64x8::load_array_ref(simd, &trials[i]);
        // Rounding can carry a search one step past the end.
        let count = i64x8::load_array_ref(simd, &out[i]).min(n);
        out[i] = *load(simd, &chances[i]).is_sign_negative().select(n - count, count);
    }
}

/// Poisson draws; or binomial ones, given their trials and `p ≤ 1/2`.
#[simd]
#[inline(never)]
fn fill_counts<S: Simd>(
    simd: S,
    source: &mut Source<S>,
    means: &Batch,
    binomial: Option<(&Batch<i64>, &Batch)>,
    out: &mut [[i64; LANES]],
) {
    let len = out.len();
    let p = binomial.map_or(&ZEROS, |(_, p)| p);
    let common = match (common_value(simd, &means[..len]), binomial) {
        (Some(mean), None) => Some((mean, 0.0)),
        (Some(mean), Some(_)) => common_value(simd, &p[..len]).map(|p| (mean, p)),
        (None, _) => None,
    };
    let (mut any_wide, mut any_narrow) = (false, false);
    for i in 0..if common.is_some() { 1 } else { len } {
        let wide = is_wide(load(simd, &means[i]), load(simd, &p[i]));
        any_wide |= wide.any_true();
        any_narrow |= wide.any_false();
    }
    let variates = &mut { ZEROS };
    if any_wide {
        fill_normal(simd, source, &mut variates[..len]);
        let mut doubtful = Marks::default();
        // In the first of these loops, what depends on the law alone is worked out once.
        if let Some((mean, p)) = common {
            let (mean, p) = (f64x8::splat(simd, mean), f64x8::splat(simd, p));
            for i in 0..len {
                (out[i], doubtful.0[i]) = expand(mean, p, load(simd, &variates[i]));
            }
        } else {
            for i in 0..len {
                let (mean, p) = (load(simd, &means[i]), load(simd, &p[i]));
                (out[i], doubtful.0[i]) = expand(mean, p, load(simd, &variates[i]));
            }
        }
        doubtful.for_each(|place| {
            let (i, lane) = (place / LANES, place % LANES);
            let most = binomial.map_or(i64::MAX, |(trials, _)| trials[i][lane]);
            let law = CountLaw { mean: means[i][lane], p: p[i][lane], most };
            out[i][lane] = law.quantile_at_normal(variates[i][lane]);
        });
    }
    if any_narrow {
        // P(0) is e^(−mean), or (1 − p)ⁿ.
        let masses = &mut [[1.0; LANES]; BATCH_LEN / LANES];
        if binomial.is_some() {
            hazard_per_probability(simd, p, &mut masses[..len]);
        }
        combine(&mut masses[..len], means, |hazard, mean| -(hazard * mean).min(100.0));
        exp_in_place(simd, &mut masses[..len]);
        fill_uniform(simd, source, &mut variates[..len]);
        for i in 0..len {
            let (mean, chance) = (load(simd, &means[i]), load(simd, &p[i]));
            let (wide, zero) = (is_wide(mean, chance), f64x8::splat(simd, 0.0));
            let (mass, u) = (load(simd, &masses[i]), wide.select(zero, load(simd, &variates[i])));
            let count = search_from_zero(mean, chance, wide.select(zero, mass), u);
            out[i] = *wide.select(i64x8::load_array_ref(simd, &out[i]), count);
        }
    }
}

#[inline(always)]
fn is_wide<S: Simd>(mean: f64x8<S>, p: f64x8<S>) -> mask64x8<S> {
    (mean * (-p + 1.0)).simd_ge(WIDE_VARIANCE)
}

/// The wide laws' counts at the normal variates `z`, and a bit for each that is in doubt.
#[inline(always)]
fn expand<S: Simd>(mean: f64x8<S>, p: f64x8<S>, z: f64x8<S>) -> ([i64; LANES], u8) {
    let sd = (mean * (-p + 1.0)).sqrt();
    let (offset, error) = counts::expansion(z, p, sd, f64x8::splat(z.token(), 1.0) / sd);
    let whole = mean.floor();
    let offset = offset + (mean - whole);
    let floor = (offset + error).floor();
    let sure = (offset - error).simd_ge(floor)
        & z.abs().simd_lt(sd * EXPANSION_REACH)
        & mean.simd_lt(LARGEST_VECTOR_MEAN);
    (*to_integers(whole + floor), (is_wide(mean, p) & !sure).to_bitmask() as u8)
}

/// The number of probabilities, from `mass = P(0)` on, that can be taken from `u`.
#[inline(always)]
fn search_from_zero<S: Simd>(
    mean: f64x8<S>,
    p: f64x8<S>,
    mut mass: f64x8<S>,
    mut u: f64x8<S>,
) -> i64x8<S> {
    const STEPS_PER_TEST: usize = 4;
    /// `1 / (k + 1)`, to well past where every narrow law is negligible.
    const RECIPROCALS: [f64; 96] = {
        let (mut reciprocals, mut k) = ([0.0; 96], 0);
        while k < reciprocals.len() {
            reciprocals[k] = 1.0 / (k + 1) as f64;
            k += 1;
        }
        reciprocals
    };
    // P(k + 1) / P(k) = gain / (k + 1) − loss
    let inverse_q = f64x8::splat(p.token(), 1.0) / (-p + 1.0);
    let (gain, loss) = ((mean + p) * inverse_q, p * inverse_q);
    let mut count = i64x8::splat(p.token(), 0);
    for reciprocals in RECIPROCALS.as_chunks::<STEPS_PER_TEST>().0 {
        for &reciprocal in reciprocals {
            u -= mass;
            count -= u.simd_gt(0.0).to_vector();
            mass = (mass * (gain * reciprocal - loss)).max(0.0);
        }
        if (u.simd_gt(mass) & mass.simd_gt(counts::NEGLIGIBLE)).all_false() {
            break;
        }
    }
    count
}
