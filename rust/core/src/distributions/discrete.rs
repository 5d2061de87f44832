//! Draws from the laws on the counts. Many draws with fixed parameters come from an alias table.

use fearless_simd::f64x8;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::batch::*;
use super::counts::{fill_binomial, fill_counts, signed_chance, to_integers};
use super::finite::{CountTable, Unimodal, sample_alias};
use super::gamma::fill_gamma;
use super::parameter::{Column, Parameter};
use crate::random::counts::{CountLaw, LARGEST_MEAN};
use crate::random::{AliasTable, Generator, Seed};
use crate::{Context, Result, dispatch, ensure};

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

/// A geometric count with a smaller `p` has more random digits than one variate holds.
const LEAST_VECTOR_P: f64 = 1.0 / (1u64 << 30) as f64;

fn count_weights(law: CountLaw, draws: usize) -> Result<Option<CountTable>> {
    let (mode, sd) = (law.mean + law.p, law.variance().sqrt());
    Unimodal { mode, sd, ratio: |k| law.ratio(k), most: law.most }.weights_for(draws)
}

fn negative_binomial_weights(n: f64, p: f64, draws: usize) -> Result<Option<CountTable>> {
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
        (Discrete::Poisson, Some(mean), _) => count_weights(CountLaw::poisson(mean), out.len())?,
        (Discrete::NegativeBinomial, Some(n), Some(p)) => {
            negative_binomial_weights(n, p, out.len())?
        }
        (Discrete::Geometric, Some(p), _) => negative_binomial_weights(1.0, p, out.len())?
            .map(|table| CountTable { first: table.first + 1, ..table }),
        _ => None,
    };
    if let Some(CountTable { first: least, weights }) = weights {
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
        && let Some(CountTable { first: mut least, mut weights }) =
            count_weights(CountLaw::rarer_outcome(n, p), out.len())?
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
