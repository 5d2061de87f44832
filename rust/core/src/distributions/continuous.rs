//! Draws from the continuous laws of one variable.

use std::str::FromStr;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::batch::*;
use super::parameter::{Column, Parameter};
use super::truncated_normal::TruncatedNormal;
use crate::random::Seed;
use crate::{Context, Error, Result, dispatch, ensure, invalid};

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
    /// degrees of freedom
    StudentT,
    /// location, scale
    Cauchy,
    /// location, scale
    Laplace,
    /// shape, scale
    Weibull,
}

impl FromStr for Continuous {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Ok(match name {
            "uniform" => Self::Uniform,
            "normal" => Self::Normal,
            "truncated_normal" => Self::TruncatedNormal,
            "log_normal" => Self::LogNormal,
            "exponential" => Self::Exponential,
            "gamma" => Self::Gamma,
            "beta" => Self::Beta,
            "chi_squared" => Self::ChiSquared,
            "student_t" => Self::StudentT,
            "cauchy" => Self::Cauchy,
            "laplace" => Self::Laplace,
            "weibull" => Self::Weibull,
            _ => return Err(invalid!("no continuous law is named {name:?}")),
        })
    }
}

impl Continuous {
    fn parameter_count(self) -> usize {
        match self {
            Self::Exponential | Self::ChiSquared | Self::StudentT => 1,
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
    for_each_block(
        context,
        seed,
        out,
        BLOCK_LEN,
        nanos_each,
        &|block, out| dispatch!(simd => fill_block(simd, law, parameters, block, out)),
    )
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
    let mut columns: Vec<_> = parameters.iter().map(|&parameter| Column::new(parameter)).collect();
    for_each_batch(
        out,
        #[inline(always)]
        |offset, out| {
            for column in &mut columns {
                column.load(block.start + offset, out.len())?;
            }
            let (first, last) = (&columns[0].batch, &columns[columns.len() - 1].batch);
            match law {
                Continuous::TruncatedNormal => truncated_normal(simd, &mut source, &columns, out)?,
                Continuous::Gamma
                | Continuous::ChiSquared
                | Continuous::Beta
                | Continuous::StudentT => from_gamma(simd, &mut source, law, first, last, out),
                _ => from_one_variate(simd, &mut source, law, first, last, out),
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
            source.fill(
                out,
                #[inline(always)]
                |lanes, i| lanes.normal() * load(simd, &last[i]) + load(simd, &first[i]),
            );
            if law == Continuous::LogNormal {
                exp_in_place(simd, out);
            }
        }
        Continuous::Laplace => source.fill(
            out,
            #[inline(always)]
            |lanes, i| lanes.laplace() * load(simd, &last[i]) + load(simd, &first[i]),
        ),
        Continuous::Cauchy => {
            fill_normal(simd, source, out);
            let divisors = &mut { ZEROS };
            fill_normal(simd, source, &mut divisors[..out.len()]);
            combine(out, divisors, |x, divisor| x / divisor);
            combine(out, last, |x, scale| x * scale);
            combine(out, first, |x, location| x + location);
        }
        _ => {
            fill_exponential(simd, source, out);
            if law == Continuous::Weibull {
                ln_in_place(simd, out);
                combine(out, first, |ln, shape| ln / shape);
                exp_in_place(simd, out);
            }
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
        Continuous::ChiSquared => {
            combine(&mut work[..len], first, |_, df| df / 2.0);
            fill_gamma(source, work, out);
            combine(out, work, |x, _| 2.0 * x);
        }
        // z √(h / Γ(h)), with h half the degrees of freedom.
        Continuous::StudentT => {
            combine(&mut work[..len], first, |_, df| df / 2.0);
            let boost = &mut fill_gamma_parts(simd, source, work, out);
            combine(out, work, |gamma, half| (half / gamma).sqrt());
            fill_normal(simd, source, &mut work[..len]);
            combine(out, work, |x, z| x * z);
            if let Some(boost) = boost {
                combine(&mut work[..len], boost, |_, boost| -0.5 * boost);
                scale_by_exp(simd, out, work);
            }
        }
        // Γ(a) / (Γ(a) + Γ(b))
        _ => {
            let boost_a = fill_gamma_parts(simd, source, first, out);
            let boost_b = fill_gamma_parts(simd, source, last, &mut work[..len]);
            if boost_a.is_some() || boost_b.is_some() {
                let difference = &mut boost_b.unwrap_or(ZEROS);
                combine(&mut difference[..len], &boost_a.unwrap_or(ZEROS), |b, a| b - a);
                scale_by_exp(simd, &mut work[..len], difference);
            }
            combine(out, work, |a, b| a / (a + b));
        }
    }
}

#[simd]
#[inline(never)]
fn truncated_normal<S: Simd>(
    simd: S,
    source: &mut Source<S>,
    columns: &[Column<f64>],
    out: &mut [[f64; LANES]],
) -> Result<()> {
    let law_at = |i: usize| {
        let [mean, sd, low, high] = [0, 1, 2, 3].map(|c| columns[c].batch.as_flattened()[i]);
        TruncatedNormal::new(mean, sd, low, high)
    };
    if columns.iter().all(|column| column.constant().is_some()) {
        law_at(0)?.fill(simd, source, out);
    } else {
        for (i, x) in out.as_flattened_mut().iter_mut().enumerate() {
            *x = law_at(i)?.draw(&mut source.spare);
        }
    }
    Ok(())
}
