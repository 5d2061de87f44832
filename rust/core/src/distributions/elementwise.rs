//! The inner loops of densities and quantiles, over arrays of one length.

use super::batch::BLOCK_LEN;
use crate::random::GuideTable;
use crate::random::counts::{EXPANSION_REACH, Expansion, WIDE_VARIANCE};
use crate::random::saddle_point::{ln_binomial, ln_poisson};
use crate::{Context, Result, ensure};

/// Sets each element of `out` to `f` of the inputs' elements, at about `nanos_each`.
fn map<const N: usize>(
    context: &Context,
    inputs: [&[f64]; N],
    nanos_each: usize,
    out: &mut [f64],
    f: impl Fn([f64; N]) -> f64 + Sync,
) -> Result<()> {
    ensure!(inputs.iter().all(|input| input.len() == out.len()), "the lengths differ");
    let (block_len, nanos) = (4 * BLOCK_LEN / nanos_each, out.len() * nanos_each);
    context.for_each(out.chunks_mut(block_len).enumerate(), nanos, |(index, out)| {
        let inputs = inputs.map(|input| &input[index * block_len..][..out.len()]);
        for i in 0..out.len() {
            out[i] = f(inputs.map(|input| input[i]));
        }
        Ok(())
    })
}

pub fn ln_poisson_masses(
    context: &Context,
    counts: &[f64],
    means: &[f64],
    out: &mut [f64],
) -> Result<()> {
    map(context, [counts, means], 40, out, |[count, mean]| ln_poisson(count, mean))
}

pub fn ln_binomial_masses(
    context: &Context,
    successes: &[f64],
    failures: &[f64],
    p: &[f64],
    out: &mut [f64],
) -> Result<()> {
    map(context, [successes, failures, p], 80, out, |[s, f, p]| ln_binomial(s, f, p))
}

/// For each value, `first` plus the index of the first of the `steps` that reaches it: is at least
/// the value if they rise, or at most the value if `falling`.
pub fn search_steps(
    context: &Context,
    steps: &[f64],
    falling: bool,
    first: f64,
    values: &[f64],
    out: &mut [f64],
) -> Result<()> {
    let sign = if falling { -1.0 } else { 1.0 };
    let rising: Vec<f64> = steps.iter().map(|step| sign * step).collect();
    let table = GuideTable::new(&rising)?;
    map(context, [values], 2, out, |[value]| first + f64::from(table.search(sign * value) as u32))
}

/// The quantile at `u = Φ(z)` of each law with `P(k + 1) / P(k) = (mean − pk) / ((1 − p)(k + 1))`:
/// binomial for `0 < p ≤ 1/2`, Poisson for `p = 0`, negative binomial for `p < 0`.
///
/// It is NaN wherever it is not quickly found, or lies so near a step that rounding could matter.
pub fn screen_count_quantiles(
    context: &Context,
    [means, p]: [&[f64]; 2],
    [u, z]: [&[f64]; 2],
    out: &mut [f64],
) -> Result<()> {
    const MARGIN: f64 = 1e-11;
    const MOST_STEPS: u32 = 500;
    map(context, [means, p, u, z], 30, out, |[mean, p, mut u, z]| {
        let (q, sd) = (1.0 - p, (mean * (1.0 - p)).sqrt());
        if p >= 0.0 && sd * sd >= WIDE_VARIANCE {
            let expansion = Expansion::new(p, sd, 1.0 / sd);
            let (offset, error) =
                (expansion.at(z), expansion.error_at(z) + 1e-8 * sd + 1e-15 * mean);
            let count = (mean + offset + error).floor();
            let sure = mean + offset - error > count && z.abs() < (EXPANSION_REACH * sd).min(5.0);
            return if sure { count } else { f64::NAN };
        }
        let mut mass = libm::exp(if p == 0.0 { -mean } else { mean * (libm::log1p(-p) / p) });
        for k in (0..if mass.is_normal() { MOST_STEPS } else { 0 }).map(f64::from) {
            if u < mass {
                return if u > MARGIN && u < mass - MARGIN { k } else { f64::NAN };
            }
            u -= mass;
            mass *= (mean - p * k) / (q * (k + 1.0));
        }
        f64::NAN
    })
}
