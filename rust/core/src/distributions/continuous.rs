//! Draws from the continuous laws of one variable.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::batch::*;
use super::functions::standard_extreme_value;
use super::gamma::{fill_gamma, fill_gamma_parts};
use super::parameter::{Column, Parameter};
use super::truncated_normal;
use super::von_mises::fill_von_mises;
use crate::random::Seed;
use crate::{Context, Result, dispatch, ensure};

/// Each with its parameters, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Continuous {
    /// low, high
    Uniform,
    /// mean, sd
    Normal,
    /// mean, sd, low, high
    TruncatedNormal,
    /// mean and sd of the logarithm
    LogNormal,
    /// scale
    Exponential,
    /// shape, scale
    Gamma,
    /// a, b
    Beta,
    /// degrees of freedom
    ChiSquared,
    /// degrees of freedom, location, scale
    StudentT,
    /// location, scale
    Cauchy,
    /// location, scale
    Laplace,
    /// shape, scale
    Weibull,
    /// shape, scale
    InverseGamma,
    /// degrees of freedom of the numerator and of the denominator
    F,
    /// shape, scale
    Pareto,
    /// shape, location, scale
    GeneralizedExtremeValue,
    /// centre, concentration
    VonMises,
}

impl Continuous {
    fn parameter_count(self) -> usize {
        match self {
            Self::Exponential | Self::ChiSquared => 1,
            Self::StudentT | Self::GeneralizedExtremeValue => 3,
            Self::TruncatedNormal => 4,
            _ => 2,
        }
    }
}

pub fn sample_continuous(
    context: &Context,
    law: Continuous,
    parameters: &[Parameter<f64>],
    seed: Seed,
    out: &mut [f64],
) -> Result<()> {
    let count = law.parameter_count();
    ensure!(parameters.len() == count, "{law:?} has {count} parameters");
    let nanos_each = if law == Continuous::Uniform { 1 } else { 2 };
    for_each_block(context, seed, out, BLOCK_LEN, nanos_each, &|block, out| {
        if let &[mean, sd, low, high] = parameters {
            dispatch!(simd => truncated_normal::fill_block(simd, [mean, sd, low, high], block, out))
        } else {
            dispatch!(simd => fill_block(simd, law, parameters, block, out))
        }
    })
}

#[simd]
fn fill_block<S: Simd>(
    simd: S,
    law: Continuous,
    parameters: &[Parameter<f64>],
    block: Block,
    out: &mut [f64],
) -> Result<()> {
    let mut source = Source::new(simd, block.seed);
    let (mut first, mut last) =
        (Column::new(parameters[0]), Column::new(parameters[parameters.len() - 1]));
    // A law of three parameters is drawn in its standard form, and then scaled and shifted.
    let mut location = (parameters.len() == 3).then(|| Column::new(parameters[1]));
    for_each_batch(
        out,
        #[inline(always)]
        |offset, out| {
            first.load(block.start + offset, out.len())?;
            last.load(block.start + offset, out.len())?;
            let (first, last) = (&first.batch, &last.batch);
            match law {
                Continuous::Gamma
                | Continuous::ChiSquared
                | Continuous::Beta
                | Continuous::InverseGamma
                | Continuous::F
                | Continuous::StudentT => from_gamma(simd, &mut source, law, first, last, out),
                Continuous::VonMises => {
                    fill_von_mises(simd, &mut source, last, out);
                    combine(out, first, |angle, centre| centre + angle);
                }
                _ => from_one_variate(simd, &mut source, law, first, last, out),
            }
            if let Some(location) = &mut location {
                location.load(block.start + offset, out.len())?;
                for (x, (location, scale)) in out.iter_mut().zip(location.batch.iter().zip(last)) {
                    *x = *(load(simd, location) + load(simd, scale) * load(simd, x));
                }
            }
            Ok(())
        },
    )
}

/// The laws that transform a uniform, normal or exponential variate.
#[simd]
#[inline(never)]
fn from_one_variate<S: Simd>(
    simd: S,
    source: &mut Source<S>,
    law: Continuous,
    first: &Batch,
    last: &Batch,
    out: &mut [[f64; LANES]],
) {
    assert!(out.len() <= first.len());
    match law {
        Continuous::Uniform => source.fill(
            out,
            #[inline(always)]
            |lanes, i| {
                let (low, high) = (load(simd, &first[i]), load(simd, &last[i]));
                let x = low + (high - low) * lanes.uniform();
                // Rounding can reach `high`, which is left out.
                x.simd_lt(high).select(x, low)
            },
        ),
        Continuous::Normal | Continuous::LogNormal => {
            source.lanes.fill_normal(
                out,
                #[inline(always)]
                |i, x| x * load(simd, &last[i]) + load(simd, &first[i]),
            );
            if law == Continuous::LogNormal {
                exp_in_place(simd, out);
            }
        }
        Continuous::Laplace => source.lanes.fill_laplace(
            out,
            #[inline(always)]
            |i, x| x * load(simd, &last[i]) + load(simd, &first[i]),
        ),
        Continuous::Cauchy => {
            let divisors = &mut { ZEROS };
            fill_normal(simd, source, &mut divisors[..out.len()]);
            source.lanes.fill_normal(
                out,
                #[inline(always)]
                |i, x| x / load(simd, &divisors[i]) * load(simd, &last[i]) + load(simd, &first[i]),
            );
        }
        Continuous::Exponential => source.lanes.fill_exponential(
            out,
            #[inline(always)]
            |i, x| x * load(simd, &last[i]),
        ),
        Continuous::Pareto => {
            source.lanes.fill_exponential(
                out,
                #[inline(always)]
                |i, x| x / load(simd, &first[i]),
            );
            exp_in_place(simd, out);
            combine(out, last, |x, scale| x * scale);
        }
        Continuous::GeneralizedExtremeValue => {
            fill_exponential(simd, source, out);
            ln_in_place(simd, out);
            for (x, shape) in out.iter_mut().zip(first) {
                *x = *standard_extreme_value(load(simd, shape), load(simd, x));
            }
        }
        // Weibull
        _ => {
            fill_exponential(simd, source, out);
            ln_in_place(simd, out);
            combine(out, first, |ln, shape| ln / shape);
            exp_in_place(simd, out);
            combine(out, last, |x, scale| x * scale);
        }
    }
}

/// The laws that are made from gamma variates.
#[simd]
#[inline(never)]
fn from_gamma<S: Simd>(
    simd: S,
    source: &mut Source<S>,
    law: Continuous,
    first: &Batch,
    last: &Batch,
    out: &mut [[f64; LANES]],
) {
    let len = out.len();
    let work = &mut { ZEROS };
    match law {
        Continuous::Gamma => {
            fill_gamma(source, first, out);
            combine(out, last, |x, scale| x * scale);
        }
        Continuous::InverseGamma => {
            fill_gamma(source, first, out);
            combine(out, last, |x, scale| scale / x);
        }
        Continuous::ChiSquared => {
            combine(&mut work[..len], first, |_, df| df / 2.0);
            fill_gamma(source, work, out);
            combine(out, work, |x, _| 2.0 * x);
        }
        // z √(h / Γ(h)), with h half the degrees of freedom.
        Continuous::StudentT => {
            combine(&mut work[..len], first, |_, df| df / 2.0);
            let boost = &mut { ZEROS };
            let boosted = fill_gamma_parts(simd, source, work, out, boost);
            combine(out, work, |gamma, half| (half / gamma).sqrt());
            fill_normal(simd, source, &mut work[..len]);
            combine(out, work, |x, z| x * z);
            if boosted {
                combine(&mut work[..len], boost, |_, boost| -0.5 * boost);
                scale_by_exp(simd, out, work);
            }
        }
        // (Γ(d₁ / 2) / d₁) / (Γ(d₂ / 2) / d₂)
        Continuous::F => {
            let halves = &mut [ZEROS; 2];
            combine(&mut halves[0][..len], first, |_, df| df / 2.0);
            combine(&mut halves[1][..len], last, |_, df| df / 2.0);
            fill_gamma_pair(simd, source, [&halves[0], &halves[1]], out, work);
            combine(out, last, |above, df| above * df);
            combine(&mut work[..len], first, |below, df| below * df);
            combine(out, work, |above, below| above / below);
        }
        // Γ(a) / (Γ(a) + Γ(b))
        _ => {
            fill_gamma_pair(simd, source, [first, last], out, work);
            combine(out, work, |a, b| a / (a + b));
        }
    }
}

/// Two gamma variates for each place, up to a common factor that keeps the first in range.
#[inline(always)]
fn fill_gamma_pair<S: Simd>(
    simd: S,
    source: &mut Source<S>,
    [a, b]: [&Batch; 2],
    first: &mut [[f64; LANES]],
    second: &mut Batch,
) {
    let (len, boost_a, boost_b) = (first.len(), &mut { ZEROS }, &mut { ZEROS });
    let boosted_a = fill_gamma_parts(simd, source, a, first, boost_a);
    let boosted_b = fill_gamma_parts(simd, source, b, &mut second[..len], boost_b);
    if boosted_a || boosted_b {
        combine(&mut boost_b[..len], boost_a, |b, a| b - a);
        scale_by_exp(simd, &mut second[..len], boost_b);
    }
}
