//! Gaussians with independent columns.
//!
//! The statistics are, for each column, the weight of its present cells, and the weighted sums of
//! `x − μ` and `(x − μ)²`. Taking them about the current mean keeps an offset from costing digits.

use std::f64::consts::TAU;

use fearless_simd::prelude::*;
use ndarray::ArrayView2;

use crate::data::Table;
use crate::hmm::recursions::batch::Batch;
use crate::hmm::recursions::lanes::{
    Lanes, in_blocks, load, splat, strips, take_logarithms, total,
};
use crate::hmm::recursions::likelihoods::Likelihoods;
use crate::memory::collect;
use crate::simd::has_wide_registers;
use crate::{Result, dispatch};

pub struct Diagonal<'a> {
    data: &'a Table<'a>,
    /// For each state and column.
    cells: Vec<Cell>,
    /// For each state, the sum of its cells' constants.
    constants: Vec<f64>,
}

#[derive(Clone, Copy)]
struct Cell {
    mean: f64,
    /// `1 / √(2σ²)`.
    scale: f64,
    /// `−ln √(2πσ²)`.
    constant: f64,
}

impl<'a> Diagonal<'a> {
    /// The parameters have a row for each state.
    pub fn new(
        data: &'a Table<'a>,
        means: ArrayView2<f64>,
        variances: ArrayView2<f64>,
    ) -> Result<Self> {
        let mut logs = collect(variances.iter().map(|variance| TAU * variance))?;
        take_logarithms(&mut logs);
        let cell = |((&mean, variance), log): ((&f64, &f64), f64)| Cell {
            mean,
            scale: 1.0 / (2.0 * variance).sqrt(),
            constant: -0.5 * log,
        };
        let cells = collect(means.iter().zip(variances).zip(logs).map(cell))?;
        let sum = |cells: &[Cell]| cells.iter().map(|cell| cell.constant).sum();
        Ok(Self { data, constants: cells.chunks_exact(data.n_cols).map(sum).collect(), cells })
    }

    fn fill<const GAPS: bool>(&self, batch: &Batch, tile: &mut [Lanes]) {
        let (steps, columns, values) = (batch.steps, self.data.n_cols, &batch.columns[..]);
        let states = tile.chunks_exact_mut(steps).zip(self.cells.chunks_exact(columns));
        dispatch!(simd => for ((strip, cells), &constant) in states.zip(&self.constants) {
            let (strip, constant) = (&mut strip[..steps], splat(simd, if GAPS { 0.0 } else { constant }));
            in_blocks!(first, C in 0..columns, [4, 2, 1] {
                let x = strips::<_, C>(values, first, steps);
                let cells: [Cell; C] = *cells[first..].first_chunk().expect("the block fits");
                for t in 0..steps {
                    let mut sum = if first == 0 { constant } else { load(simd, &strip[t]) };
                    for c in 0..C {
                        let x = load(simd, &x[c][t]);
                        let z = (x - cells[c].mean) * cells[c].scale;
                        let extended = (-z).mul_add_precise(z, sum);
                        sum = if GAPS { x.is_nan().select(sum, extended + cells[c].constant) } else { extended };
                    }
                    sum.store_array(&mut strip[t]);
                }
            });
        });
    }

    fn add<const GAPS: bool>(&self, batch: &Batch, weights: &[Lanes], totals: &mut [f64]) {
        let (steps, columns, values) = (batch.steps, self.data.n_cols, &batch.columns[..]);
        let width = self.constants.len().next_multiple_of(2);
        let states = weights.chunks_exact(steps).zip(self.cells.chunks_exact(columns));
        dispatch!(simd => for (state, (weights, cells)) in states.enumerate() {
            let (weights, zero) = (&weights[..steps], splat(simd, 0.0));
            in_blocks!(first, C in 0..columns, [4 if has_wide_registers(simd), 2, 1] {
                let x = strips::<_, C>(values, first, steps);
                let cells: [Cell; C] = *cells[first..].first_chunk().expect("the block fits");
                let (mut present, mut sums, mut squares) = ([zero; C], [zero; C], [zero; C]);
                for t in 0..steps {
                    for c in 0..C {
                        let (x, mut weight) = (load(simd, &x[c][t]), load(simd, &weights[t]));
                        let mut deviation = x - cells[c].mean;
                        if GAPS {
                            (weight, deviation) = (x.is_nan().select(zero, weight), x.is_nan().select(zero, deviation));
                        }
                        if GAPS || c == 0 {
                            present[c] += weight;
                        }
                        sums[c] += weight * deviation;
                        squares[c] = (weight * deviation).mul_add_precise(deviation, squares[c]);
                    }
                }
                for c in 0..C {
                    let totals = &mut totals[3 * (first + c) * width + state..];
                    totals[0] += total(present[if GAPS { c } else { 0 }]);
                    totals[width] += total(sums[c]);
                    totals[2 * width] += total(squares[c]);
                }
            });
        });
    }
}

impl Likelihoods for Diagonal<'_> {
    fn row_nanos(&self) -> usize {
        (self.constants.len() * (7 + self.data.n_cols) + 3 * self.data.n_cols) / 10
    }

    fn log_likelihoods(&self, batch: &mut Batch, tile: &mut [Lanes]) -> Result<()> {
        let fill =
            if batch.read_reals(self.data)? { Self::fill::<true> } else { Self::fill::<false> };
        fill(self, batch, tile);
        Ok(())
    }

    fn statistics_per_state(&self) -> usize {
        3 * self.data.n_cols
    }

    fn accumulate(&self, batch: &mut Batch, weights: &[Lanes], totals: &mut [f64]) -> Result<()> {
        let add = if batch.read_reals(self.data)? { Self::add::<true> } else { Self::add::<false> };
        add(self, batch, weights, totals);
        Ok(())
    }
}
