//! Gaussians with independent columns.
//!
//! The statistics are, for each column, the weight of its present cells, and the weighted sums of
//! `x − μ` and `(x − μ)²`. Taking them about the current mean keeps an offset from costing digits.

use std::f64::consts::TAU;
use std::ops::Range;

use fearless_simd::prelude::*;

use super::table::{BATCH, dot, for_each_batch, sum};
use super::{Emission, Table};
use crate::hmm::quad::{NEVER, Quad, Quads, add_to, load, quads_for, splat};
use crate::{Result, dispatch};

pub struct Diagonal<'a> {
    data: Table<'a>,
    states: usize,
    /// For each column, padded rows of `μ`, `1 / √(2σ²)` and `−ln √(2πσ²)`.
    columns: Quads,
    /// The sum of the last over the columns.
    constants: Quads,
}

impl<'a> Diagonal<'a> {
    /// `component` gives a state's means and variances.
    pub fn new<'p>(
        data: Table<'a>,
        states: usize,
        component: impl Fn(usize) -> (&'p [f64], &'p [f64]),
    ) -> Result<Self> {
        let columns = Quads::from_fn(3 * data.columns, states, 0.0, |row, state| {
            let (means, variances) = component(state);
            match (row % 3, row / 3) {
                (0, d) => means[d],
                (1, d) => 1.0 / (2.0 * variances[d]).sqrt(),
                (_, d) => -0.5 * libm::log(TAU * variances[d]),
            }
        })?;
        let width = 4 * quads_for(states);
        let constants = Quads::from_fn(1, states, NEVER, |_, state| {
            columns.as_flattened()[2 * width + state..].iter().step_by(3 * width).sum()
        })?;
        Ok(Self { data, states, columns, constants })
    }

    #[inline(always)]
    fn fill<S: Simd, const GAPS: bool>(
        &self,
        simd: S,
        (values, columns): (&[f64], usize),
        tile: &mut [Quad],
        stride: usize,
    ) {
        let (quads, parameters) = (self.constants.len(), &self.columns[..]);
        for quad in 0..quads {
            let mut constant = load(simd, &self.constants[quad]);
            if GAPS {
                constant = constant.simd_eq(NEVER).select(constant, splat(simd, 0.0));
            }
            for_each_batch(
                values,
                columns,
                stride,
                #[inline(always)]
                |batch| {
                    let mut sums = [constant; BATCH];
                    for d in 0..columns {
                        let at = 3 * d * quads + quad;
                        let (mean, scale) =
                            (load(simd, &parameters[at]), load(simd, &parameters[at + quads]));
                        for r in 0..BATCH {
                            let x = splat(simd, batch.rows[r][d]);
                            let z = (x - mean) * scale;
                            let mut sum = (-z).mul_add_precise(z, sums[r]);
                            if GAPS {
                                sum += load(simd, &parameters[at + 2 * quads]);
                                sum = x.is_nan().select(sums[r], sum);
                            }
                            sums[r] = sum;
                        }
                    }
                    batch.store(sums, tile, quad);
                },
            );
        }
    }

    #[inline(always)]
    fn add<S: Simd, const GAPS: bool>(
        &self,
        simd: S,
        (values, columns): (&[f64], usize),
        (tile, stride): (&[Quad], usize),
        totals: &mut [Quad],
    ) {
        let (quads, parameters, zero) = (self.constants.len(), &self.columns[..], splat(simd, 0.0));
        for quad in 0..quads {
            let mut total = zero;
            for_each_batch(
                values,
                columns,
                stride,
                #[inline(always)]
                |batch| {
                    let weights = batch.weights(simd, tile, quad);
                    total += sum(weights);
                    for d in 0..columns {
                        let at = 3 * d * quads + quad;
                        let (mut present, mut deviations, mut weighted) =
                            (weights, weights, weights);
                        for r in 0..BATCH {
                            let x = splat(simd, batch.rows[r][d]);
                            deviations[r] = x - load(simd, &parameters[at]);
                            if GAPS {
                                deviations[r] = x.is_nan().select(zero, deviations[r]);
                                present[r] = x.is_nan().select(zero, weights[r]);
                            }
                            weighted[r] *= deviations[r];
                        }
                        if GAPS {
                            add_to(&mut totals[at], sum(present));
                        }
                        add_to(&mut totals[at + quads], sum(weighted));
                        add_to(&mut totals[at + 2 * quads], dot(weighted, deviations));
                    }
                },
            );
            for d in 0..if GAPS { 0 } else { columns } {
                add_to(&mut totals[3 * d * quads + quad], total);
            }
        }
    }
}

impl Emission for Diagonal<'_> {
    fn states(&self) -> usize {
        self.states
    }

    fn row_nanos(&self) -> usize {
        self.constants.len() * (3 + self.data.columns / 2)
    }

    fn log_likelihoods(&self, rows: Range<usize>, tile: &mut [Quad], stride: usize) -> Result<()> {
        let (values, gaps) = self.data.reals(&rows)?;
        dispatch!(simd => match (gaps, self.data.columns) {
            (false, 1) => self.fill::<_, false>(simd, (&values, 1), tile, stride),
            (false, columns) => self.fill::<_, false>(simd, (&values, columns), tile, stride),
            (true, columns) => self.fill::<_, true>(simd, (&values, columns), tile, stride),
        });
        Ok(())
    }

    fn statistics_per_state(&self) -> usize {
        3 * self.data.columns
    }

    fn accumulate(
        &self,
        rows: Range<usize>,
        weights: &[Quad],
        stride: usize,
        totals: &mut [Quad],
    ) -> Result<()> {
        let ((values, gaps), weights) = (self.data.reals(&rows)?, (weights, stride));
        dispatch!(simd => match (gaps, self.data.columns) {
            (false, 1) => self.add::<_, false>(simd, (&values, 1), weights, totals),
            (false, columns) => self.add::<_, false>(simd, (&values, columns), weights, totals),
            (true, columns) => self.add::<_, true>(simd, (&values, columns), weights, totals),
        });
        Ok(())
    }
}
