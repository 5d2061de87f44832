//! The normal law on an interval, by rejection that accepts about half its trials or more.
//!
//! In standard units, and mirrored so that the interval `[a, a + w]` leans to the right, a trial
//! proposes an offset `t` from `a`, and is accepted if `t ≤ w` and an exponential variate exceeds
//! a quadratic in `t` (Robert, 1995). Working in offsets keeps the digits of a far tail.

use fearless_simd::f64x4;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::batch::*;
use super::parameter::{Column, Parameter};
use crate::random::Generator;
use crate::{Result, ensure};

/// In standard units. Its square must not overflow.
const FARTHEST: f64 = 1e154;

/// The parameters are the mean, sd, low and high.
#[simd]
pub fn fill_block<S: Simd>(
    simd: S,
    parameters: [Parameter<f64>; 4],
    block: Block,
    out: &mut [f64],
) -> Result<()> {
    let source = &mut Source::new(simd, block.seed);
    if let [Some(mean), Some(sd), Some(low), Some(high)] = parameters.map(|p| p.as_constant()) {
        TruncatedNormal::new(mean, sd, low, high)?.fill(simd, source, out);
        return Ok(());
    }
    let mut columns = parameters.map(Column::new);
    for_each_batch(out, |offset, out| {
        for column in &mut columns {
            column.load(block.start + offset, out.len())?;
        }
        let [mean, sd, low, high] = columns.each_ref().map(|column| column.batch.as_flattened());
        for (i, x) in out.as_flattened_mut().iter_mut().enumerate() {
            *x = TruncatedNormal::new(mean[i], sd[i], low[i], high[i])?.draw(&mut source.spare);
        }
        Ok(())
    })
}

#[derive(Clone, Copy, PartialEq)]
enum Proposal {
    /// For a wide interval about the mean. The offset is from the mean.
    Normal,
    /// For an interval over which the density varies little.
    Uniform,
    /// For a tail.
    Exponential,
}

#[derive(Clone, Copy)]
struct TruncatedNormal {
    proposal: Proposal,
    /// The offset is the proposal's variate times this.
    stretch: f64,
    /// The offsets that lie in the interval.
    allowed: (f64, f64),
    /// Minus the log of the acceptance probability is `t (t/2 + slope) + level`.
    slope: f64,
    level: f64,
    /// A draw is `origin + step × t`.
    origin: f64,
    step: f64,
    low: f64,
    high: f64,
}

impl TruncatedNormal {
    #[inline(always)]
    fn new(mean: f64, sd: f64, low: f64, high: f64) -> Result<Self> {
        let (origin, step) = if high - mean < mean - low { (high, -sd) } else { (low, sd) };
        let (a, width) = ((origin - mean) / step, (high - low) / sd);
        // Arrays can change after their first check, and rejection would then never end.
        ensure!(
            width > 0.0 && a < FARTHEST,
            "cannot truncate a normal with mean {mean:?} and sd {sd:?} to [{low:?}, {high:?}]"
        );
        let uniform = Self {
            proposal: Proposal::Uniform,
            stretch: width,
            allowed: (0.0, width),
            slope: a,
            level: if a < 0.0 { 0.5 * a * a } else { 0.0 },
            origin,
            step,
            low,
            high,
        };
        Ok(if a < 0.0 && width > 2.5 {
            let allowed = ((low - mean) / sd, (high - mean) / sd);
            Self {
                proposal: Proposal::Normal,
                stretch: 1.0,
                allowed,
                origin: mean,
                step: sd,
                ..uniform
            }
        } else if a >= 0.0 && width * (a + 0.5 * width) > 1.0 {
            // The best rate λ has λ − a = 1 / λ, so the quadratic is (t − 1/λ)² / 2.
            let stretch = 2.0 / (a + (a * a + 4.0).sqrt());
            let level = 0.5 * stretch * stretch;
            Self { proposal: Proposal::Exponential, stretch, slope: -stretch, level, ..uniform }
        } else {
            uniform
        })
    }

    /// The draw for the proposal's `variate`, or NaN if it is rejected.
    #[inline(always)]
    fn trial(&self, variate: f64, exponential: f64) -> f64 {
        let t = variate * self.stretch;
        let unlikely = exponential < t * (0.5 * t + self.slope) + self.level;
        let rejected = (t < self.allowed.0)
            | (t > self.allowed.1)
            | (unlikely & (self.proposal != Proposal::Normal));
        let x = self.origin + self.step * t;
        let x = if x > self.low { x } else { self.low };
        let x = if x < self.high { x } else { self.high };
        if rejected { f64::NAN } else { x }
    }

    #[inline(always)]
    fn draw(&self, generator: &mut Generator) -> f64 {
        loop {
            let x = match self.proposal {
                Proposal::Normal => self.trial(generator.normal(), 0.0),
                Proposal::Uniform => self.trial(generator.uniform(), generator.exponential()),
                Proposal::Exponential => {
                    self.trial(generator.exponential(), generator.exponential())
                }
            };
            if !x.is_nan() {
                return x;
            }
        }
    }

    /// Makes batches of trials, no more than there are places left, and packs the accepted ones.
    #[inline(always)]
    fn fill<S: Simd>(&self, simd: S, source: &mut Source<S>, out: &mut [f64]) {
        let (trials, exponentials) = (&mut { ZEROS }, &mut { ZEROS });
        let mut filled = 0;
        while out.len() - filled >= LANES {
            let vectors = (out.len() - filled).min(BATCH_LEN) / LANES;
            let trials = &mut trials[..vectors];
            match self.proposal {
                Proposal::Normal => fill_normal(simd, source, trials),
                Proposal::Uniform => fill_uniform(simd, source, trials),
                Proposal::Exponential => fill_exponential(simd, source, trials),
            }
            if self.proposal != Proposal::Normal {
                fill_exponential(simd, source, &mut exponentials[..vectors]);
            }
            combine(
                trials,
                exponentials,
                #[inline(always)]
                |variate, exponential| self.trial(variate, exponential),
            );
            for half in trials.as_flattened().chunks_exact(4) {
                let x = f64x4::from_slice(simd, half);
                let accepted = x.simd_eq(x);
                x.compress(accepted).store_slice(&mut out[filled..][..4]);
                filled += accepted.to_bitmask().count_ones() as usize;
            }
        }
        out[filled..].fill_with(|| self.draw(&mut source.spare));
    }
}
