//! Poisson and multinomial counts, whose logarithms are linear in the row:
//!
//! ```text
//! Poisson      Σ x ln λ − Σ λ − Σ ln x!          multinomial  Σ x ln θ + ln n! − Σ ln x!
//! ```
//!
//! The statistics are, for each column, its weighted sum, and then the weight of its present cells.
//! The missing cells of a multinomial row are one category, which holds the rest of its trials.

use std::borrow::Cow;
use std::sync::LazyLock;

use fearless_simd::f64x8;
use fearless_simd::prelude::*;

use super::{Batch, Emission, Table};
use crate::hmm::lanes::{
    LANES, Lanes, NEVER, TWO_52, add_to, for_each_inner_product, in_blocks, load, splat, strips,
    take_logarithms, total,
};
use crate::random::saddle_point::ln_poisson;
use crate::simd::elementary::ln_normal;
use crate::{Result, dispatch, ensure};

/// Stands for `ln 0`, so that a count of 0 times it is 0. Any sum that includes it is below
/// `IMPOSSIBLE`, and no other is.
const LOG_ZERO: f64 = -1e280;
const IMPOSSIBLE: f64 = -1e279;

/// Above this the terms of a Poisson log-probability cancel too many digits.
const LARGE_COUNT: f64 = 1e6;

const LARGEST_COUNT: f64 = (1u64 << 53) as f64;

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

fn ln_factorial(n: f64) -> f64 {
    LN_FACTORIALS.get(n as usize).copied().unwrap_or_else(|| libm::lgamma(n + 1.0))
}

pub struct Counts<'a> {
    data: Table<'a>,
    states: usize,
    /// `λ` or `θ`, a row for each state.
    parameters: &'a [f64],
    /// `None` for Poisson counts. Otherwise the trials of every row, of each, or none if unknown.
    trials: Option<&'a [f64]>,
    /// Their logarithms.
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
    pub fn new(data: Table<'a>, parameters: &'a [f64], trials: Option<&'a [f64]>) -> Self {
        let (states, mut logs) = (parameters.len() / data.columns, parameters.to_vec());
        take_logarithms(&mut logs);
        logs.iter_mut().for_each(|log| *log = log.max(LOG_ZERO));
        let constant = |row: &[f64]| if trials.is_none() { -row.iter().sum::<f64>() } else { 0.0 };
        let constants = parameters.chunks_exact(data.columns).map(constant).collect();
        Self { data, states, parameters, trials, logs, constants }
    }

    /// Reads and checks the rows. Sets the irregular ones aside, leaving zeros in their place.
    fn read(&self, batch: &mut Batch) -> Result<Vec<Irregular>> {
        let (steps, len) = (batch.steps, self.data.columns * batch.steps);
        self.data.read(batch.firsts, batch.columns.first(len)?);
        let limit = if self.trials.is_none() { LARGE_COUNT } else { LARGEST_COUNT };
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
                irregular.push(Irregular { step, lane, values: values.collect() });
            }
        }
        Ok(irregular)
    }

    /// Checks the total of each regular row against the trials, where they are stated.
    fn check_totals(&self, batch: &Batch, totals: &[Lanes], irregular: &[Irregular]) -> Result<()> {
        for lane in
            0..if self.trials.is_some_and(|trials| !trials.is_empty()) { batch.lanes } else { 0 }
        {
            for (step, totals) in totals.iter().enumerate() {
                let (row, total) = (batch.firsts[lane] + step, totals[lane]);
                let trials = self.stated_trials(row).unwrap_or_default();
                ensure!(
                    total == trials
                        || irregular.iter().any(|own| (own.step, own.lane) == (step, lane)),
                    "row {row} of X has {total} counts, but n_trials is {trials}"
                );
            }
        }
        Ok(())
    }

    fn stated_trials(&self, row: usize) -> Option<f64> {
        self.trials.and_then(|trials| trials.get(if trials.len() == 1 { 0 } else { row })).copied()
    }

    /// The trials that fell in the missing cells of a multinomial row.
    fn unseen_trials(&self, index: usize, row: &[f64]) -> Result<f64> {
        let seen: f64 = row.iter().filter(|x| !x.is_nan()).sum();
        if row.iter().all(|x| x.is_nan()) {
            return Ok(0.0);
        }
        let trials = self.stated_trials(index);
        ensure!(trials.is_some(), "row {index} of X has missing cells, so n_trials must be given");
        let trials = trials.unwrap_or_default();
        ensure!(seen <= trials, "row {index} of X has {seen} counts, but n_trials is {trials}");
        Ok(trials - seen)
    }

    fn parameters_of(&self, state: usize) -> &[f64] {
        &self.parameters[state * self.data.columns..][..self.data.columns]
    }

    fn missing_share(&self, state: usize, row: &[f64]) -> f64 {
        row.iter().zip(self.parameters_of(state)).filter(|(x, _)| x.is_nan()).map(|(_, p)| p).sum()
    }

    fn irregular_log_likelihoods(
        &self,
        index: usize,
        row: &[f64],
        mut write: impl FnMut(usize, f64),
    ) -> Result<()> {
        let unseen = self.trials.map(|_| self.unseen_trials(index, row)).transpose()?;
        let term = |x: f64, p: f64| match x > 0.0 {
            true => x * libm::log(p) - ln_factorial(x),
            false => 0.0,
        };
        for state in 0..self.states {
            let present = row.iter().zip(self.parameters_of(state)).filter(|(x, _)| !x.is_nan());
            let log = match unseen {
                None => present.map(|(&x, &rate)| ln_poisson(x, rate)).sum(),
                Some(unseen) => {
                    let trials = unseen + present.clone().map(|(x, _)| x).sum::<f64>();
                    ln_factorial(trials)
                        + term(unseen, self.missing_share(state, row))
                        + present.map(|(&x, &p)| term(x, p)).sum::<f64>()
                }
            };
            write(state, log);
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
        let unseen = self.trials.map_or(Ok(0.0), |_| self.unseen_trials(index, row))?;
        let (width, columns) = (self.states.next_multiple_of(2), row.len());
        for (state, weight) in weights.enumerate() {
            let share = if unseen > 0.0 { self.missing_share(state, row) } else { 0.0 };
            for (d, (&x, &p)) in row.iter().zip(self.parameters_of(state)).enumerate() {
                if !x.is_nan() {
                    totals[d * width + state] += weight * x;
                    totals[(columns + d) * width + state] += weight;
                } else if share > 0.0 {
                    totals[d * width + state] += weight * unseen * (p / share);
                }
            }
        }
        Ok(())
    }
}

impl Emission for Counts<'_> {
    fn row_nanos(&self) -> usize {
        (self.states * (14 + self.data.columns) + 16 * self.data.columns) / 20
    }

    fn log_likelihoods(&self, batch: &mut Batch, tile: &mut [Lanes]) -> Result<()> {
        let (irregular, steps, columns) = (self.read(batch)?, batch.steps, self.data.columns);
        let (values, table) = (&batch.columns[..columns * steps], &*LN_FACTORIALS);
        let (offsets, trials) = batch.spare.zeros(2 * steps)?.split_at_mut(steps);
        dispatch!(simd => {
            for strip in values.chunks_exact(steps) {
                for ((x, offset), trials) in strip.iter().zip(&mut *offsets).zip(&mut *trials) {
                    add_to(offset, -ln_factorials(table, load(simd, x)));
                    add_to(trials, load(simd, x));
                }
            }
            if self.trials.is_some() {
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
        irregular.iter().try_for_each(|&Irregular { step, lane, ref values }| {
            let write = |state: usize, log| tile[state * steps + step][lane] = log;
            self.irregular_log_likelihoods(batch.firsts[lane] + step, values, write)
        })
    }

    fn statistics_per_state(&self) -> usize {
        2 * self.data.columns
    }

    fn accumulate(&self, batch: &mut Batch, weights: &[Lanes], totals: &mut [f64]) -> Result<()> {
        let (irregular, steps, columns) = (self.read(batch)?, batch.steps, self.data.columns);
        let (width, mut regular) = (self.states.next_multiple_of(2), Cow::from(weights));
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
