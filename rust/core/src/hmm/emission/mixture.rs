//! A mixture in each state: `b = Σₘ wₘ bₘ`, with component `m` of all states one emission.
//!
//! The statistics are, for each component, its weight and then its own statistics.

use std::ops::Range;

use fearless_simd::f64x8;
use fearless_simd::prelude::*;

use super::Emission;
use crate::hmm::quad::{
    AT_ONCE, NEVER, Quad, Quads, add_to, load, octets_mut, quads_for, relative_likelihoods, splat,
    take_logarithms,
};
use crate::numeric::elementary::ln_normal;
use crate::{Result, dispatch};

pub struct Mixture<'a> {
    components: Vec<Box<dyn Emission + 'a>>,
    /// A padded row for each component.
    log_weights: Quads,
}

/// For `len` quads: each component's `wₘ bₘ / eᵗ`, then `t`, the largest logarithm, then their sum.
struct Shares {
    cells: Vec<Quad>,
    len: usize,
}

impl<'a> Mixture<'a> {
    /// `weights` has a row for each state.
    pub fn new(components: Vec<Box<dyn Emission + 'a>>, weights: &[f64]) -> Result<Self> {
        let (count, states) = (components.len(), weights.len() / components.len());
        let mut log_weights = Quads::from_fn(count, states, 0.0, |m, j| weights[j * count + m])?;
        take_logarithms(&mut log_weights);
        Ok(Self { components, log_weights })
    }

    fn shares(&self, rows: &Range<usize>) -> Result<Shares> {
        let (quads, count) = (quads_for(self.states()), self.components.len());
        let len = (rows.len() * quads).next_multiple_of(2 * AT_ONCE);
        let mut cells = crate::numeric::buffer::filled([0.0; 4], (count + 2) * len)?;
        let (shares, rest) = cells.split_at_mut(count * len);
        let (tops, sums) = rest.split_at_mut(len);
        tops.fill([f64::MIN; 4]);
        for (m, logs) in shares.chunks_exact_mut(len).enumerate() {
            self.components[m].log_likelihoods(rows.clone(), logs, quads)?;
            let weights = self.log_weights[m * quads..][..quads].iter().cycle();
            dispatch!(simd => for ((log, top), weight) in logs.iter_mut().zip(&mut *tops).zip(weights) {
                let weighted = load(simd, log) + load(simd, weight);
                weighted.store_array(log);
                weighted.max(load(simd, top)).store_array(top);
            });
        }
        let (tops, sums) = (octets_mut(tops), octets_mut(sums));
        dispatch!(simd => for logs in shares.chunks_exact_mut(len) {
            for (block, logs) in octets_mut(logs).as_chunks_mut::<AT_ONCE>().0.iter_mut().enumerate() {
                let mut shifted = [f64x8::splat(simd, 0.0); AT_ONCE];
                for i in 0..AT_ONCE {
                    let top = f64x8::load_array_ref(simd, &tops[block * AT_ONCE + i]);
                    shifted[i] = f64x8::load_array_ref(simd, &logs[i]) - top;
                }
                let shares = relative_likelihoods(shifted);
                for i in 0..AT_ONCE {
                    let sum = &mut sums[block * AT_ONCE + i];
                    shares[i].store_array(&mut logs[i]);
                    (shares[i] + f64x8::load_array_ref(simd, sum)).store_array(sum);
                }
            }
        });
        Ok(Shares { cells, len })
    }
}

impl Emission for Mixture<'_> {
    fn states(&self) -> usize {
        self.components[0].states()
    }

    fn row_nanos(&self) -> usize {
        self.components.len() * (self.components[0].row_nanos() + self.states())
    }

    fn log_likelihoods(&self, rows: Range<usize>, tile: &mut [Quad], stride: usize) -> Result<()> {
        let (Shares { cells, len }, quads) = (self.shares(&rows)?, quads_for(self.states()));
        let (tops, sums) = cells[cells.len() - 2 * len..].split_at(len);
        dispatch!(simd => for quad in 0..quads {
            for t in 0..rows.len() {
                let (top, sum) = (load(simd, &tops[t * quads + quad]), load(simd, &sums[t * quads + quad]));
                let log = sum.simd_gt(0.0).select(top + ln_normal(sum), splat(simd, NEVER));
                log.store_array(&mut tile[t * stride + quad]);
            }
        });
        Ok(())
    }

    fn statistics_per_state(&self) -> usize {
        self.components.len() * (1 + self.components[0].statistics_per_state())
    }

    fn accumulate(
        &self,
        rows: Range<usize>,
        weights: &[Quad],
        stride: usize,
        totals: &mut [Quad],
    ) -> Result<()> {
        let (Shares { mut cells, len }, quads) = (self.shares(&rows)?, quads_for(self.states()));
        let (shares, sums) = cells.split_at_mut((self.components.len() + 1) * len);
        dispatch!(simd => for quad in 0..quads {
            for t in 0..rows.len() {
                let sum = &mut sums[t * quads + quad];
                // A sum is at least 1, unless every share is 0.
                (load(simd, &weights[t * stride + quad]) / load(simd, sum).max(1.0)).store_array(sum);
            }
        });
        let totals = totals.chunks_exact_mut(totals.len() / self.components.len());
        for ((component, shares), totals) in
            self.components.iter().zip(shares.chunks_exact_mut(len)).zip(totals)
        {
            dispatch!(simd => for quad in 0..quads {
                let mut total = splat(simd, 0.0);
                for t in 0..rows.len() {
                    let share = &mut shares[t * quads + quad];
                    let weight = load(simd, share) * load(simd, &sums[t * quads + quad]);
                    weight.store_array(share);
                    total += weight;
                }
                add_to(&mut totals[quad], total);
            });
            component.accumulate(rows.clone(), shares, quads, &mut totals[quads..])?;
        }
        Ok(())
    }
}
