//! A mixture in each state: `b = Σₘ wₘ bₘ`, with component `m` of all states one emission.
//!
//! The statistics are, for each component, its weight and then its own statistics.

use fearless_simd::f64x8;
use fearless_simd::prelude::*;
use ndarray::ArrayView2;

use crate::hmm::recursions::batch::Batch;
use crate::hmm::recursions::lanes::{
    LANES, Lanes, add_to, centre_step, exponentiate, load, splat, take_exponentials,
    take_logarithms, total,
};
use crate::hmm::recursions::likelihoods::Likelihoods;
use crate::memory::{collect, copied};
use crate::simd::elementary::ln_normal;
use crate::{Result, dispatch};

pub struct Mixture<'a> {
    components: Vec<Box<dyn Likelihoods + 'a>>,
    /// For each component and state.
    weights: Vec<f64>,
    log_weights: Vec<f64>,
}

impl<'a> Mixture<'a> {
    /// `weights` has a row for each state.
    pub fn new(
        components: Vec<Box<dyn Likelihoods + 'a>>,
        weights: ArrayView2<f64>,
    ) -> Result<Self> {
        let weights = collect(weights.t().iter().copied())?;
        let mut log_weights = copied(&weights)?;
        take_logarithms(&mut log_weights);
        Ok(Self { components, weights, log_weights })
    }

    /// Hands `work` a tile of `ln bₘ` for each component, and a spare one.
    fn with_components<T>(
        &self,
        batch: &mut Batch,
        len: usize,
        work: impl FnOnce(&mut Batch, &mut [Lanes], &mut [Lanes]) -> Result<T>,
    ) -> Result<T> {
        let mut store = std::mem::take(&mut batch.shares);
        let (spare, tiles) = store.first((self.components.len() + 1) * len)?.split_at_mut(len);
        for (component, tile) in self.components.iter().zip(tiles.chunks_exact_mut(len)) {
            component.log_likelihoods(batch, tile)?;
        }
        let outcome = work(batch, tiles, spare);
        batch.shares = store;
        outcome
    }

    /// Turns those tiles into `wₘ bₘ / eᵗ`, and writes `t`, the largest of their logarithms.
    fn share(&self, tiles: &mut [Lanes], steps: usize, tops: &mut [Lanes]) {
        dispatch!(simd => {
            for (strip, &log_weight) in tiles.chunks_exact_mut(steps).zip(&self.log_weights) {
                for log in strip {
                    add_to(log, splat(simd, log_weight));
                }
            }
            for at in 0..tops.len() {
                centre_step(simd, tiles, tops.len(), at).store_array(&mut tops[at]);
            }
        });
        take_exponentials(tiles);
    }
}

/// The sum of the components' shares of one cell. It is at least 1, unless every share is 0.
#[inline(always)]
fn sum_of_shares<S: Simd>(simd: S, shares: &[Lanes], len: usize, mut at: usize) -> f64x8<S> {
    let mut sum = splat(simd, 0.0);
    while at < shares.len() {
        sum += load(simd, &shares[at]);
        at += len;
    }
    sum.max(1.0)
}

impl Likelihoods for Mixture<'_> {
    fn row_nanos(&self) -> usize {
        self.components.len() * self.components[0].row_nanos() + self.weights.len() / 4
    }

    fn log_likelihoods(&self, batch: &mut Batch, tile: &mut [Lanes]) -> Result<()> {
        self.with_components(batch, tile.len(), |batch, shares, _| {
            self.share(shares, batch.steps, tile);
            dispatch!(simd => for at in 0..tile.len() {
                let sum = sum_of_shares(simd, shares, tile.len(), at);
                add_to(&mut tile[at], ln_normal(sum));
            });
            Ok(())
        })
    }

    fn likelihoods(&self, batch: &mut Batch, tile: &mut [Lanes]) -> Result<Lanes> {
        self.with_components(batch, tile.len(), |batch, tiles, _| {
            let (steps, log_scales) = (batch.steps, exponentiate(tiles, batch.steps));
            tile.fill([0.0; LANES]);
            let components = tiles.chunks_exact(tile.len()).zip(self.weights.chunks_exact(tile.len() / steps));
            dispatch!(simd => for (own, weights) in components {
                for ((sums, own), &weight) in tile.chunks_exact_mut(steps).zip(own.chunks_exact(steps)).zip(weights) {
                    for (sum, own) in sums.iter_mut().zip(own) {
                        add_to(sum, load(simd, own) * weight);
                    }
                }
            });
            Ok(log_scales)
        })
    }

    fn statistics_per_state(&self) -> usize {
        self.components.len() * (1 + self.components[0].statistics_per_state())
    }

    fn accumulate(&self, batch: &mut Batch, weights: &[Lanes], totals: &mut [f64]) -> Result<()> {
        let (len, steps) = (weights.len(), batch.steps);
        self.with_components(batch, len, |batch, shares, factors| {
            self.share(shares, steps, factors);
            dispatch!(simd => for (at, (factor, weight)) in factors.iter_mut().zip(weights).enumerate() {
                (load(simd, weight) / sum_of_shares(simd, shares, len, at)).store_array(factor);
            });
            let totals = totals.chunks_exact_mut(totals.len() / self.components.len());
            for ((component, shares), totals) in self.components.iter().zip(shares.chunks_exact_mut(len)).zip(totals) {
                let (own, rest) = totals.split_at_mut((len / steps).next_multiple_of(2));
                let states = shares.chunks_exact_mut(steps).zip(factors.chunks_exact(steps)).zip(own);
                dispatch!(simd => for ((shares, factors), own) in states {
                    let mut sum = splat(simd, 0.0);
                    for (share, factor) in shares.iter_mut().zip(factors) {
                        (load(simd, share) * load(simd, factor)).store_array(share);
                        sum += load(simd, share);
                    }
                    *own += total(sum);
                });
                component.accumulate(batch, shares, rest)?;
            }
            Ok(())
        })
    }
}
