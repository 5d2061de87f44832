//! The likelihoods of rows of counts whose logarithm is `Σ x ln θ − Σ ln x!` plus terms that a
//! [`CountLaw`] supplies.
//!
//! The statistics are, for each column, its weighted sum, and then the weight of its present cells.

use std::borrow::Cow;
use std::sync::LazyLock;

use fearless_simd::f64x8;
use fearless_simd::prelude::*;
use ndarray::ArrayView2;

use crate::data::Table;
use crate::hmm::recursions::batch::{Batch, read_tile};
use crate::hmm::recursions::lanes::{
    LANES, Lanes, NEVER, TWO_52, add_to, for_each_inner_product, in_blocks, load, splat, strips,
    take_logarithms, total,
};
use crate::hmm::recursions::likelihoods::Likelihoods;
use crate::memory::{collect, copied, push};
use crate::simd::elementary::ln_normal;
use crate::{Result, dispatch, ensure};

/// Stands for `ln 0`, so that a count of 0 times it is 0. Any sum that includes it is below
/// `IMPOSSIBLE`, and no other is.
const LOG_ZERO: f64 = -1e280;
const IMPOSSIBLE: f64 = -1e279;

pub const LARGEST_COUNT: f64 = (1u64 << 53) as f64;

const TABULATED: usize = 1024;

static LN_FACTORIALS: LazyLock<[f64; TABULATED]> =
    LazyLock::new(|| std::array::from_fn(|n| libm::lgamma(n as f64 + 1.0)));

/// `ln n!`, from the table or Stirling's series.
#[inline(always)]
fn ln_factorials<S: Simd>(table: &[f64; TABULATED], n: f64x8<S>) -> f64x8<S> {
    let (indices, mut small) = ((n + TWO_52).to_bits().to_array(), [0.0; LANES]);
    for lane in 0..LANES {
        small[lane] = table[indices[lane] as usize % TABULATED];
    }
    let (small, is_large) = (load(n.token(), &small), n.simd_ge(TABULATED as f64));
    if !is_large.any_true() {
        return small;
    }
    let inverse = splat(n.token(), 1.0) / n;
    let series = inverse * (inverse * inverse).mul_add_precise(-1.0 / 360.0, 1.0 / 12.0);
    let rest = series + 0.918_938_533_204_672_8 - n;
    is_large.select((n + 0.5).mul_add_precise(ln_normal(n), rest), small)
}

pub fn ln_factorial(n: f64) -> f64 {
    LN_FACTORIALS.get(n as usize).copied().unwrap_or_else(|| libm::lgamma(n + 1.0))
}

/// What sets one law of counts apart. A row is irregular if it has a missing or a large cell.
pub trait CountLaw: Sync {
    /// The largest count of a regular row.
    fn largest_regular(&self) -> f64;

    /// The term that depends on a state's parameters alone.
    fn constant(&self, _state: usize) -> f64 {
        0.0
    }

    /// Whether there is a term `ln (Σ x)!`.
    fn is_given_its_total(&self) -> bool {
        false
    }

    /// What the regular rows must add up to: one number for all, one for each, or none.
    fn required_totals(&self) -> &[f64] {
        &[]
    }

    /// The log-likelihood of the irregular row with this `index`.
    fn log_likelihood(&self, state: usize, index: usize, row: &[f64]) -> Result<f64>;

    /// The counts that the missing cells of an irregular row stand for, as a multiple of their `θ`.
    fn imputed_scale(&self, _state: usize, _index: usize, _row: &[f64]) -> Result<f64> {
        Ok(0.0)
    }
}

pub struct Counts<'a> {
    data: &'a Table<'a>,
    law: Box<dyn CountLaw + 'a>,
    states: usize,
    /// `θ`, a row for each state, and its logarithms.
    parameters: ArrayView2<'a, f64>,
    logs: Vec<f64>,
    constants: Vec<f64>,
}

/// A row with a missing or large cell, which is worked out on its own.
struct Irregular {
    step: usize,
    lane: usize,
    values: Vec<f64>,
}

impl<'a> Counts<'a> {
    pub fn new(
        data: &'a Table<'a>,
        parameters: ArrayView2<'a, f64>,
        law: Box<dyn CountLaw + 'a>,
    ) -> Result<Self> {
        let (states, mut logs) = (parameters.nrows(), collect(parameters.iter().copied())?);
        take_logarithms(&mut logs);
        logs.iter_mut().for_each(|log| *log = log.max(LOG_ZERO));
        let constants = collect((0..states).map(|state| law.constant(state)))?;
        Ok(Self { data, law, states, parameters, logs, constants })
    }

    /// Reads and checks the rows. Sets the irregular ones aside, leaving zeros in their place.
    fn read(&self, batch: &mut Batch) -> Result<Vec<Irregular>> {
        let (steps, len) = (batch.steps, self.data.n_cols * batch.steps);
        read_tile(self.data, batch.firsts, batch.columns.first(len)?);
        let limit = self.law.largest_regular();
        let is_plain = |all: bool, x: &f64| all & (*x >= 0.0) & (*x <= limit) & (x.trunc() == *x);
        let mut irregular = Vec::new();
        if dispatch!(_ => batch.columns[..len].as_flattened().iter().fold(true, is_plain)) {
            return Ok(irregular);
        }
        for (x, row, column) in batch.cells(&batch.columns[..len]) {
            ensure!(
                x.is_nan() || ((0.0..=LARGEST_COUNT).contains(&x) && x.trunc() == x),
                "X must hold counts, whole numbers from 0 to 2**53, or NaN where missing; got {x} \
                 at row {row}, column {column}"
            );
        }
        for (step, lane) in (0..steps).flat_map(|step| (0..LANES).map(move |lane| (step, lane))) {
            let row = &mut batch.columns[step..len];
            if !row.iter().step_by(steps).map(|x| &x[lane]).fold(true, is_plain) {
                let values = row.iter_mut().step_by(steps).map(|x| std::mem::take(&mut x[lane]));
                push(&mut irregular, Irregular { step, lane, values: collect(values)? })?;
            }
        }
        Ok(irregular)
    }

    /// Checks the total of each regular row against the trials, where they are stated.
    fn check_totals(&self, batch: &Batch, totals: &[Lanes], irregular: &[Irregular]) -> Result<()> {
        let required = self.law.required_totals();
        for lane in 0..if required.is_empty() { 0 } else { batch.lanes } {
            for (step, totals) in totals.iter().enumerate() {
                let (row, total) = (batch.firsts[lane] + step, totals[lane]);
                let trials = required[row.min(required.len() - 1)];
                ensure!(
                    total == trials
                        || irregular.iter().any(|own| (own.step, own.lane) == (step, lane)),
                    "row {row} of X has {total} counts, but n_trials is {trials}"
                );
            }
        }
        Ok(())
    }

    fn add_irregular(
        &self,
        index: usize,
        row: &[f64],
        weights: impl Iterator<Item = f64>,
        totals: &mut [f64],
    ) -> Result<()> {
        let (width, columns) = (self.states.next_multiple_of(2), row.len());
        for (state, weight) in weights.enumerate() {
            let scale = self.law.imputed_scale(state, index, row)?;
            for (d, (&x, &p)) in row.iter().zip(self.parameters.row(state)).enumerate() {
                if !x.is_nan() {
                    totals[d * width + state] += weight * x;
                    totals[(columns + d) * width + state] += weight;
                } else {
                    totals[d * width + state] += weight * scale * p;
                }
            }
        }
        Ok(())
    }
}

impl Likelihoods for Counts<'_> {
    fn row_nanos(&self) -> usize {
        (self.states * (14 + self.data.n_cols) + 16 * self.data.n_cols) / 20
    }

    fn log_likelihoods(&self, batch: &mut Batch, tile: &mut [Lanes]) -> Result<()> {
        let (irregular, steps, columns) = (self.read(batch)?, batch.steps, self.data.n_cols);
        let (values, table) = (&batch.columns[..columns * steps], &*LN_FACTORIALS);
        let (offsets, trials) = batch.spare.zeros(2 * steps)?.split_at_mut(steps);
        dispatch!(simd => {
            for strip in values.chunks_exact(steps) {
                for ((x, offset), trials) in strip.iter().zip(&mut *offsets).zip(&mut *trials) {
                    add_to(offset, -ln_factorials(table, load(simd, x)));
                    add_to(trials, load(simd, x));
                }
            }
            if self.law.is_given_its_total() {
                for (offset, trials) in offsets.iter_mut().zip(&*trials) {
                    add_to(offset, ln_factorials(table, load(simd, trials)));
                }
            }
            let states = tile.chunks_exact_mut(steps).zip(self.logs.chunks_exact(columns));
            for ((strip, logs), &constant) in states.zip(&self.constants) {
                let (strip, offsets) = (&mut strip[..steps], &offsets[..steps]);
                in_blocks!(first, C in 0..columns, [4, 2, 1] {
                    let x = strips::<_, C>(values, first, steps);
                    let logs: [f64; C] = *logs[first..].first_chunk().expect("the block fits");
                    for t in 0..steps {
                        let mut sum = if first == 0 { splat(simd, constant) } else { load(simd, &strip[t]) };
                        for c in 0..C {
                            sum = load(simd, &x[c][t]).mul_add_precise(logs[c], sum);
                        }
                        if first + C == columns {
                            sum = sum.simd_gt(IMPOSSIBLE).select(sum + load(simd, &offsets[t]), splat(simd, NEVER));
                        }
                        sum.store_array(&mut strip[t]);
                    }
                });
            }
        });
        self.check_totals(batch, &batch.spare[steps..2 * steps], &irregular)?;
        for &Irregular { step, lane, ref values } in &irregular {
            for state in 0..self.states {
                tile[state * steps + step][lane] =
                    self.law.log_likelihood(state, batch.firsts[lane] + step, values)?;
            }
        }
        Ok(())
    }

    fn statistics_per_state(&self) -> usize {
        2 * self.data.n_cols
    }

    fn accumulate(&self, batch: &mut Batch, weights: &[Lanes], totals: &mut [f64]) -> Result<()> {
        let (irregular, steps, columns) = (self.read(batch)?, batch.steps, self.data.n_cols);
        let (width, mut regular) = (
            self.states.next_multiple_of(2),
            if irregular.is_empty() { Cow::from(weights) } else { copied(weights)?.into() },
        );
        for &Irregular { step, lane, ref values } in &irregular {
            let own = regular.to_mut()[step..].iter_mut().step_by(steps);
            let own = own.map(|weight| std::mem::take(&mut weight[lane]));
            self.add_irregular(batch.firsts[lane] + step, values, own, totals)?;
        }
        let (sums, present) = totals.split_at_mut(columns * width);
        dispatch!(simd => {
            let tiles = (&batch.columns[..], &regular[..]);
            for_each_inner_product(simd, tiles, steps, |_| 0..columns, #[inline(always)] |d, state, sum| {
                sums[d * width + state] += sum;
            });
            for (state, weights) in regular.chunks_exact(steps).enumerate() {
                let mut sum = splat(simd, 0.0);
                for weight in weights {
                    sum += load(simd, weight);
                }
                let sum = total(sum);
                present[state..].iter_mut().step_by(width).for_each(|present| *present += sum);
            }
        });
        Ok(())
    }
}
