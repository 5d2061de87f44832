//! One function of one law at many points: block by block, and at the ends of the support.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::closed_form::{Curve, LogNormal, Pareto, Symmetric, Uniform, Weibull};
use super::counts::{Bernoulli, Binomial, Geometric, NegativeBinomial, Poisson, search_log};
use super::extreme_value::ExtremeValue;
use super::formulas::Formulas;
use super::function::Function;
use super::gamma_family::{Beta, F, Gamma, StudentT};
use super::hypergeometric::Hypergeometric;
use super::shapes::Shapes;
use super::truncated_normal::TruncatedNormal;
use super::vector::*;
use super::von_mises::VonMises;
use crate::distributions::batch::{LANES, load};
use crate::distributions::{Continuous, Discrete, Law, Parameter};
use crate::{Context, Result, dispatch};

const BLOCK_LEN: usize = 1 << 10;

#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub law: Law,
    pub function: Function,
    pub parameters: &'a [Parameter<'a, f64>],
}

impl Job<'_> {
    pub fn is_discrete(self) -> bool {
        !matches!(self.law, Law::Continuous(_))
    }

    pub fn is_one_law(self) -> bool {
        self.parameters.iter().all(|parameter| parameter.as_constant().is_some())
    }

    fn nanos_each(self) -> usize {
        use Continuous::*;
        let is_iterative = self.is_discrete()
            || matches!(
                self.law,
                Law::Continuous(
                    Beta | ChiSquared
                        | F
                        | Gamma
                        | InverseGamma
                        | StudentT
                        | TruncatedNormal
                        | VonMises
                )
            );
        match self.function {
            Function::Density | Function::LogDensity if is_iterative => 5,
            // Its tails are sums, of up to 1e5 terms.
            _ if self.law == Law::Hypergeometric => 500,
            Function::Tail { .. } | Function::LogTail { .. } if is_iterative => 30,
            _ if is_iterative => 80,
            _ => 2,
        }
    }

    pub fn run(self, context: &Context, points: &[f64], out: &mut [f64]) -> Result<()> {
        map_blocks(context, points, self.nanos_each(), out, &|start, points, out| {
            self.function.check(points)?;
            dispatch!(simd => self.fill_block(simd, start, points, out))
        })
    }

    #[simd]
    pub fn fill_block<S: Simd>(
        self,
        simd: S,
        start: usize,
        points: &[f64],
        out: &mut [f64],
    ) -> Result<()> {
        const RUN_LEN: usize = 8 * LANES;
        let (mut vectors, mut values) = ([V::splat(simd, 0.0); 4], [[0.0; RUN_LEN]; 4]);
        if self.is_one_law() {
            for (vector, parameter) in vectors.iter_mut().zip(self.parameters) {
                *vector = V::splat(simd, parameter.as_constant().unwrap_or_default());
            }
            self.with_laws(simd, &vectors, points, out);
            return Ok(());
        }
        for (run, (points, out)) in points.chunks(RUN_LEN).zip(out.chunks_mut(RUN_LEN)).enumerate()
        {
            for (values, parameter) in values.iter_mut().zip(self.parameters) {
                parameter.read(start + run * RUN_LEN, values)?;
            }
            for (i, (points, out)) in points.chunks(LANES).zip(out.chunks_mut(LANES)).enumerate() {
                for (vector, values) in vectors.iter_mut().zip(&values) {
                    *vector = load(simd, &values.as_chunks().0[i]);
                }
                self.with_laws(simd, &vectors, points, out);
            }
        }
        Ok(())
    }

    #[simd]
    #[inline(never)]
    fn with_laws<S: Simd>(self, simd: S, parameters: &[V<S>; 4], points: &[f64], out: &mut [f64]) {
        let [a, b, c, d] = *parameters;
        let laws: &dyn Formulas<S> = match self.law {
            Law::Continuous(law) => match law {
                Continuous::Uniform => &Uniform(a, b),
                Continuous::Normal => &Symmetric::new(Curve::Normal, a, b),
                Continuous::Cauchy => &Symmetric::new(Curve::Cauchy, a, b),
                Continuous::Laplace => &Symmetric::new(Curve::Laplace, a, b),
                Continuous::TruncatedNormal => &TruncatedNormal::new(a, b, c, d),
                Continuous::LogNormal => &LogNormal(Symmetric::new(Curve::Normal, a, b)),
                Continuous::Exponential => &Weibull::new(None, a),
                Continuous::Weibull => &Weibull::new(Some(a), b),
                Continuous::Gamma => &Gamma::new(a, b),
                Continuous::InverseGamma => &Gamma::inverse(a, b),
                Continuous::ChiSquared => &Gamma::new(0.5 * a, like(a, 2.0)),
                Continuous::Beta => &Beta(Shapes::beta(a, b)),
                Continuous::StudentT => &StudentT::new(a, b, c),
                Continuous::F => &F::new(a, b),
                Continuous::Pareto => &Pareto::new(a, b),
                Continuous::GeneralizedExtremeValue => &ExtremeValue::new(a, b, c),
                Continuous::VonMises => &VonMises::new(a, b),
            },
            Law::Discrete(Discrete::Bernoulli) => &Bernoulli(a),
            Law::Discrete(Discrete::Poisson) => &Poisson(a),
            Law::Discrete(Discrete::Geometric) => &Geometric::new(a),
            Law::Discrete(Discrete::NegativeBinomial) => &NegativeBinomial(a, b),
            Law::Binomial => &Binomial(a, b),
            Law::Hypergeometric => &Hypergeometric::new(a, b, c),
        };
        let ends = match (self.law, self.function) {
            // Every angle has a density.
            (Law::Continuous(Continuous::VonMises), Function::Density | Function::LogDensity) => {
                [like(a, f64::NEG_INFINITY), like(a, f64::INFINITY)]
            }
            _ => laws.ends(simd),
        };
        for (points, out) in points.chunks(LANES).zip(out.chunks_mut(LANES)) {
            let mut padded = [points[0]; LANES];
            let whole = points.first_chunk().unwrap_or_else(|| {
                padded[..points.len()].copy_from_slice(points);
                &padded
            });
            let values = self.anywhere(laws, ends, load(simd, whole));
            match out.first_chunk_mut() {
                Some(whole) => *whole = *values,
                None => out.copy_from_slice(&values.as_slice()[..points.len()]),
            }
        }
    }

    /// The function at any points, in the support or not.
    #[inline(always)]
    fn anywhere<S: Simd>(self, laws: &dyn Formulas<S>, [low, high]: [V<S>; 2], x: V<S>) -> V<S> {
        let k = if self.is_discrete() { x.floor() } else { x };
        let inside = k.simd_ge(low) & k.simd_le(high) & k.is_finite();
        let point = inside.select(k, low.max(1.0).min(high));
        let values = match self.function {
            Function::Density => put(!inside | k.simd_ne(x), 0.0, laws.density(point)),
            Function::LogDensity => {
                put(!inside | k.simd_ne(x), f64::NEG_INFINITY, laws.log_density(point))
            }
            Function::Tail { upper } | Function::LogTail { upper } => {
                let (tail, [empty, full]) = match self.function {
                    Function::Tail { .. } => (laws.tail(point, upper), [0.0, 1.0]),
                    _ => (laws.log_tail(point, upper), [f64::NEG_INFINITY, 0.0]),
                };
                let before = either(self.is_discrete(), !inside, x.simd_le(low));
                let tail = put(before, either(upper, full, empty), tail);
                put(k.simd_ge(high), either(upper, empty, full), tail)
            }
            Function::Quantile { upper } => {
                let interior = x.simd_gt(0.0) & x.simd_lt(1.0);
                let quantiles = laws.quantile(put(!interior, 0.5, x), upper);
                interior.select(quantiles, x.simd_eq(f64::from(upper)).select(low, high))
            }
            Function::LogQuantile { upper } => {
                let interior = x.is_finite() & x.simd_lt(0.0);
                let log_q = put(!interior, -1.0, x);
                let mut quantiles = laws.quantile_of_log(log_q, upper);
                if self.is_discrete() {
                    quantiles = search_log(laws, log_q, upper, quantiles);
                }
                let is_low = either(upper, x.is_finite(), x.is_infinite());
                interior.select(quantiles, is_low.select(low, high))
            }
        };
        x.is_nan().select(x, values)
    }
}

type FillBlock<'a> = &'a (dyn Fn(usize, &[f64], &mut [f64]) -> Result<()> + Sync);

/// Runs `fill(start, points, out)` on each block, at about `nanos_each` a point.
pub fn map_blocks(
    context: &Context,
    points: &[f64],
    nanos_each: usize,
    out: &mut [f64],
    fill: FillBlock,
) -> Result<()> {
    if out.len() <= BLOCK_LEN {
        return fill(0, points, out);
    }
    // Threads take runs of blocks, or they would queue to fault in the same huge page.
    let run_len = BLOCK_LEN * (out.len() / (16 * BLOCK_LEN)).clamp(1, 512 / nanos_each);
    let runs = points.chunks(run_len).zip(out.chunks_mut(run_len)).enumerate();
    context.for_each(runs, points.len() * nanos_each, |(run, (points, out))| {
        let blocks = points.chunks(BLOCK_LEN).zip(out.chunks_mut(BLOCK_LEN));
        for (block, (points, out)) in blocks.enumerate() {
            fill(run * run_len + block * BLOCK_LEN, points, out)?;
        }
        Ok(())
    })
}
