//! Poisson and multinomial counts, whose logarithms are linear in the row:
//!
//! ```text
//! Poisson      Σ x ln λ − Σ λ − Σ ln x!          multinomial  Σ x ln θ + ln n! − Σ ln x!
//! ```
//!
//! The statistics are, for each column, its weighted sum, and then the weight of its present cells.
//! The missing cells of a multinomial row are one category, which holds the rest of its trials.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

use fearless_simd::prelude::*;

use super::table::{BATCH, for_each_batch, sum};
use super::{Emission, Table};
use crate::hmm::quad::{NEVER, Quad, Quads, add_to, load, quads_for, splat, take_logarithms};
use crate::random::saddle_point::ln_poisson;
use crate::{Result, dispatch, ensure};

/// Stands for `ln 0`, so that a count of 0 times it is 0. Any sum that includes it is below
/// `IMPOSSIBLE`, and no other is.
const LOG_ZERO: f64 = -1e280;
const IMPOSSIBLE: f64 = -1e279;

/// Above this the terms of a Poisson log-probability cancel too many digits.
const LARGE_COUNT: f64 = 1e6;

const LARGEST_COUNT: f64 = (1u64 << 53) as f64;

static LN_FACTORIALS: LazyLock<Vec<f64>> =
    LazyLock::new(|| (1..=4096).map(|n| libm::lgamma(n.into())).collect());

#[inline(always)]
fn ln_factorial(table: &[f64], n: f64) -> f64 {
    table.get(n as u32 as usize).copied().unwrap_or_else(|| libm::lgamma(n + 1.0))
}

pub struct Counts<'a> {
    data: Table<'a>,
    states: usize,
    /// `λ` or `θ`, a row for each state.
    parameters: &'a [f64],
    /// `None` for Poisson counts. Otherwise the trials of every row, of each, or none if unknown.
    trials: Option<&'a [f64]>,
    /// A padded row for each column.
    logs: Quads,
    constants: Quads,
}

/// The rows of a tile. Irregular ones, with a missing or large cell, are worked out one by one.
struct Rows<'a> {
    values: Cow<'a, [f64]>,
    irregular: Vec<(usize, Vec<f64>)>,
}

impl<'a> Counts<'a> {
    pub fn new(data: Table<'a>, parameters: &'a [f64], trials: Option<&'a [f64]>) -> Result<Self> {
        let (columns, states) = (data.columns, parameters.len() / data.columns);
        let mut logs = Quads::from_fn(columns, states, 1.0, |d, j| parameters[j * columns + d])?;
        take_logarithms(&mut logs);
        logs.as_flattened_mut().iter_mut().for_each(|log| *log = log.max(LOG_ZERO));
        let constants = Quads::from_fn(1, states, NEVER, |_, j| match trials {
            None => -parameters[j * columns..][..columns].iter().sum::<f64>(),
            Some(_) => 0.0,
        })?;
        Ok(Self { data, states, parameters, trials, logs, constants })
    }

    /// Checks the rows, and sets the irregular ones aside, leaving zeros in their place.
    fn read(&self, rows: &Range<usize>) -> Result<Rows<'a>> {
        let (mut values, mut irregular) = (self.data.doubles(rows), Vec::new());
        let limit = if self.trials.is_none() { LARGE_COUNT } else { LARGEST_COUNT };
        let is_plain = |all: bool, x: &f64| all & (*x >= 0.0) & (*x <= limit) & (x.trunc() == *x);
        if dispatch!(_ => values.iter().fold(true, is_plain)) {
            return Ok(Rows { values, irregular });
        }
        for (t, row) in values.to_mut().chunks_exact_mut(self.data.columns).enumerate() {
            for (column, &x) in row.iter().enumerate() {
                ensure!(
                    x.is_nan() || ((0.0..=LARGEST_COUNT).contains(&x) && x.trunc() == x),
                    "X must hold counts, whole numbers from 0 to 2**53, or NaN where missing; got \
                     {x} at row {}, column {column}",
                    rows.start + t
                );
            }
            if !row.iter().fold(true, is_plain) {
                irregular.push((t, row.to_vec()));
                row.fill(0.0);
            }
        }
        Ok(Rows { values, irregular })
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

    fn irregular_log_likelihoods(&self, index: usize, row: &[f64], out: &mut [f64]) -> Result<()> {
        let unseen = self.trials.map(|_| self.unseen_trials(index, row)).transpose()?;
        let term = |x: f64, p: f64| match x > 0.0 {
            true => x * libm::log(p) - ln_factorial(&LN_FACTORIALS, x),
            false => 0.0,
        };
        for (state, out) in out[..self.states].iter_mut().enumerate() {
            let present = row.iter().zip(self.parameters_of(state)).filter(|(x, _)| !x.is_nan());
            *out = match unseen {
                None => present.map(|(&x, &rate)| ln_poisson(x, rate)).sum(),
                Some(unseen) => {
                    let trials = unseen + present.clone().map(|(x, _)| x).sum::<f64>();
                    ln_factorial(&LN_FACTORIALS, trials)
                        + term(unseen, self.missing_share(state, row))
                        + present.map(|(&x, &p)| term(x, p)).sum::<f64>()
                }
            };
        }
        Ok(())
    }

    fn add_irregular(
        &self,
        index: usize,
        row: &[f64],
        weights: &[f64],
        totals: &mut [f64],
    ) -> Result<()> {
        let unseen = self.trials.map_or(Ok(0.0), |_| self.unseen_trials(index, row))?;
        let (width, columns) = (4 * quads_for(self.states), row.len());
        for (state, &weight) in weights[..self.states].iter().enumerate() {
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
    fn states(&self) -> usize {
        self.states
    }

    fn row_nanos(&self) -> usize {
        self.states + self.data.columns * (2 + self.states / 16)
    }

    fn log_likelihoods(&self, rows: Range<usize>, tile: &mut [Quad], stride: usize) -> Result<()> {
        let Rows { values, irregular } = self.read(&rows)?;
        let (columns, quads, table) = (self.data.columns, self.constants.len(), &LN_FACTORIALS[..]);
        if self.trials.is_some_and(|trials| !trials.is_empty()) {
            for (t, row) in values.chunks_exact(columns).enumerate() {
                let (total, trials) = (row.iter().sum::<f64>(), self.stated_trials(rows.start + t));
                ensure!(
                    Some(total) == trials || irregular.iter().any(|(at, _)| *at == t),
                    "row {} of X has {total} counts, but n_trials is {}",
                    rows.start + t,
                    trials.unwrap_or_default()
                );
            }
        }
        let (logs, constants) = (&self.logs[..], &self.constants[..]);
        dispatch!(simd => for_each_batch(&values, columns, stride, #[inline(always)] |batch| {
            let (mut offsets, mut trials) = ([0.0; BATCH], [0.0; BATCH]);
            for d in 0..columns {
                for r in 0..BATCH {
                    offsets[r] -= ln_factorial(table, batch.rows[r][d]);
                    trials[r] += batch.rows[r][d];
                }
            }
            if self.trials.is_some() {
                for r in 0..BATCH {
                    offsets[r] += ln_factorial(table, trials[r]);
                }
            }
            for quad in 0..quads {
                let mut sums = [load(simd, &constants[quad]); BATCH];
                for d in 0..columns {
                    let log = load(simd, &logs[d * quads + quad]);
                    for r in 0..BATCH {
                        sums[r] = log.mul_add_precise(batch.rows[r][d], sums[r]);
                    }
                }
                for r in 0..BATCH {
                    let never = splat(simd, NEVER);
                    sums[r] = sums[r].simd_gt(IMPOSSIBLE).select(sums[r] + offsets[r], never);
                }
                batch.store(sums, tile, quad);
            }
        }));
        irregular.iter().try_for_each(|(t, row)| {
            self.irregular_log_likelihoods(
                rows.start + t,
                row,
                tile[t * stride..].as_flattened_mut(),
            )
        })
    }

    fn statistics_per_state(&self) -> usize {
        2 * self.data.columns
    }

    fn accumulate(
        &self,
        rows: Range<usize>,
        weights: &[Quad],
        stride: usize,
        totals: &mut [Quad],
    ) -> Result<()> {
        let Rows { values, irregular } = self.read(&rows)?;
        let (columns, quads) = (self.data.columns, self.constants.len());
        let mut regular = Cow::Borrowed(&weights[..(rows.len() - 1) * stride + quads]);
        for (t, row) in &irregular {
            let own = weights[t * stride..].as_flattened();
            self.add_irregular(rows.start + t, row, own, totals.as_flattened_mut())?;
            regular.to_mut()[t * stride..][..quads].fill([0.0; 4]);
        }
        let (sums, present) = totals.split_at_mut(columns * quads);
        dispatch!(simd => for quad in 0..quads {
            let mut total = splat(simd, 0.0);
            for_each_batch(&values, columns, stride, #[inline(always)] |batch| {
                let weights = batch.weights(simd, &regular, quad);
                total += sum(weights);
                for d in 0..columns {
                    let mut counts = weights;
                    for r in 0..BATCH {
                        counts[r] = splat(simd, batch.rows[r][d]);
                    }
                    add_to(&mut sums[d * quads + quad], super::table::dot(weights, counts));
                }
            });
            for d in 0..columns {
                add_to(&mut present[d * quads + quad], total);
            }
        });
        Ok(())
    }
}
