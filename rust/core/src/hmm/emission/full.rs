//! Gaussians with a full covariance `Σ = L Lᵀ`: `ln b = c − ‖W (x − μ)‖²` with `W = L⁻¹ / √2`.
//!
//! The statistics are the weight, the weighted sum of `d = x − μ`, and the lower triangle of that of
//! `d dᵀ`. With `P = Σ⁻¹`, the missing cells `M` of a row, given the others `O`, have covariance
//! `C = P_MM⁻¹` and mean `d_M = −C P_MO d_O`. The marginal density is the full one at that mean,
//! times `√det(2π C)`, and the second moment gains `C`.

use std::f64::consts::{FRAC_1_SQRT_2, TAU};
use std::ops::Range;
use std::sync::OnceLock;

use fearless_simd::prelude::*;

use super::{Batch, Emission, Table};
use crate::hmm::lanes::{
    LANES, Lanes, NEVER, for_each_inner_product, in_blocks, load, splat, strips, take_logarithms,
    total,
};
use crate::memory::filled;
use crate::simd::has_wide_registers;
use crate::{Context, Result, dispatch, ensure, linalg};

/// The number of entries in the first `rows` rows of a lower triangle.
#[inline(always)]
pub fn triangle(rows: usize) -> usize {
    rows * (rows + 1) / 2
}

pub fn cholesky_factor(covariance: &[f64], n: usize, state: usize) -> Result<Vec<f64>> {
    let mut factor = covariance.to_vec();
    ensure!(linalg::cholesky(&mut factor, n), "covars_ of state {state} is not positive definite");
    Ok(factor)
}

pub struct Full<'a> {
    data: Table<'a>,
    /// For each state: `μ`, the rows of `W`, and `c`.
    means: Vec<f64>,
    whitening: Vec<f64>,
    constants: Vec<f64>,
    /// For each state, `P`.
    precision: OnceLock<Result<Vec<f64>>>,
}

impl<'a> Full<'a> {
    /// `component` gives a state's mean and covariance.
    pub fn new<'p>(
        context: &Context,
        data: Table<'a>,
        states: usize,
        component: impl Fn(usize) -> (&'p [f64], &'p [f64]),
    ) -> Result<Self> {
        let (n, mut means, mut constants) = (data.columns, Vec::new(), Vec::new());
        let mut whitening = filled(0.0, states * n * n)?;
        for state in 0..states {
            let (mean, covariance) = component(state);
            means.extend(mean);
            if state > 0 && covariance == component(state - 1).1 {
                whitening.copy_within((state - 1) * n * n..state * n * n, state * n * n);
                constants.push(constants[state - 1]);
                continue;
            }
            context.check()?;
            let (factor, w) =
                (cholesky_factor(covariance, n, state)?, &mut whitening[state * n * n..][..n * n]);
            w.iter_mut().step_by(n + 1).for_each(|entry| *entry = FRAC_1_SQRT_2);
            linalg::solve_lower_transposed(&factor, n, w);
            let log_root: f64 = factor.iter().step_by(n + 1).map(|&l| libm::log(l)).sum();
            constants.push(-log_root - 0.5 * n as f64 * libm::log(TAU));
        }
        Ok(Self { data, means, whitening, constants, precision: OnceLock::new() })
    }

    /// `P = 2 Wᵀ W` of one state.
    fn precision(&self, state: usize) -> Result<&[f64]> {
        let n = self.data.columns;
        let all = self.precision.get_or_init(|| {
            let mut all = filled(0.0, self.whitening.len())?;
            for (precision, w) in all.chunks_exact_mut(n * n).zip(self.whitening.chunks(n * n)) {
                for w in (0..n).map(|row| &w[row * n..][..=row]) {
                    for (left, out) in w.iter().zip(precision.chunks_exact_mut(n)) {
                        w.iter().zip(out).for_each(|(right, out)| *out += 2.0 * left * right);
                    }
                }
            }
            Ok(all)
        });
        Ok(&all.as_ref().map_err(Clone::clone)?[state * n * n..][..n * n])
    }

    /// Writes a tile of `x − μ`.
    fn deviate(&self, state: usize, (values, steps): (&[Lanes], usize), out: &mut [Lanes]) {
        let columns = out.chunks_exact_mut(steps).zip(values.chunks_exact(steps));
        dispatch!(simd => for ((out, values), &mean) in columns.zip(&self.means[state * self.data.columns..]) {
            for (out, x) in out.iter_mut().zip(values) {
                (load(simd, x) - mean).store_array(out);
            }
        });
    }

    /// The rows of the batch that have missing cells.
    fn gaps(&self, batch: &mut Batch) -> Result<Gaps> {
        let mut gaps = Gaps::default();
        if batch.read_reals(&self.data)? {
            let (values, steps, n) = (&batch.columns[..], batch.steps, self.data.columns);
            dispatch!(simd => for step in 0..steps {
                let mut lanes = 0;
                for d in 0..n {
                    lanes |= load(simd, &values[d * steps + step]).is_nan().to_bitmask();
                }
                while lanes != 0 {
                    let (lane, first) = (lanes.trailing_zeros() as usize, gaps.columns.len());
                    gaps.columns.resize(first + n, 0);
                    let mut end = first;
                    for d in 0..n {
                        gaps.columns[end] = d;
                        end += usize::from(values[d * steps + step][lane].is_nan());
                    }
                    gaps.columns.truncate(end);
                    gaps.rows.push((step, lane, first..end));
                    lanes &= lanes - 1;
                }
            });
        }
        Ok(gaps)
    }
}

#[derive(Default)]
struct Gaps {
    /// For each row that has any: its step, its lane and its part of `columns`.
    rows: Vec<(usize, usize, Range<usize>)>,
    columns: Vec<usize>,
}

/// What is known of the missing cells of one row in one state.
struct Gap<'a> {
    step: usize,
    lane: usize,
    columns: &'a [usize],
    covariance: &'a [f64],
    /// The pivots whose product is `det C`.
    pivots: &'a [f64],
}

impl Gaps {
    /// Fills the missing deviations with their mean, and hands `visit` each row's gap.
    fn impute(
        &self,
        full: &Full,
        state: usize,
        deviations: &mut [Lanes],
        mut visit: impl FnMut(Gap),
    ) -> Result<()> {
        if self.rows.is_empty() {
            return Ok(());
        }
        let (n, precision) = (full.data.columns, full.precision(state)?);
        let (steps, mut room) = (deviations.len() / n, filled(0.0, n * (n + 2))?);
        for &(step, lane, ref columns) in &self.rows {
            let cells = (&mut *deviations, steps, step, lane);
            // One missing cell is the usual case, and its loops vanish.
            visit(match &self.columns[columns.clone()] {
                columns @ [_] => impute_row((precision, n), &columns[..1], cells, &mut room),
                columns => impute_row((precision, n), columns, cells, &mut room),
            });
        }
        Ok(())
    }
}

#[inline(always)]
fn impute_row<'a>(
    (precision, n): (&[f64], usize),
    columns: &'a [usize],
    (deviations, steps, step, lane): (&mut [Lanes], usize, usize, usize),
    room: &'a mut [f64],
) -> Gap<'a> {
    let m = columns.len();
    let (c, rest) = room.split_at_mut(m * m);
    let (slopes, pivots) = rest[..2 * m].split_at_mut(m);
    columns.iter().for_each(|&d| deviations[d * steps + step][lane] = 0.0);
    for (i, &row) in columns.iter().enumerate() {
        let entries = &precision[row * n..][..n];
        slopes[i] = (0..n).map(|d| entries[d] * deviations[d * steps + step][lane % LANES]).sum();
        columns.iter().enumerate().for_each(|(j, &d)| c[i * m + j] = entries[d]);
    }
    invert(c, pivots);
    for (i, &column) in columns.iter().enumerate() {
        deviations[column * steps + step][lane] = (0..m).map(|j| -c[i * m + j] * slopes[j]).sum();
    }
    Gap { step, lane, columns, covariance: c, pivots }
}

/// Gauss-Jordan inversion in place, which needs no pivoting on a positive definite matrix.
#[inline(always)]
fn invert(c: &mut [f64], pivots: &mut [f64]) {
    let m = pivots.len();
    for k in 0..m {
        pivots[k] = 1.0 / std::mem::replace(&mut c[k * m + k], 1.0);
        c[k * m..][..m].iter_mut().for_each(|entry| *entry *= pivots[k]);
        for i in (0..m).filter(|&i| i != k) {
            let factor = std::mem::take(&mut c[i * m + k]);
            (0..m).for_each(|j| c[i * m + j] -= factor * c[k * m + j]);
        }
    }
}

impl Emission for Full<'_> {
    fn row_nanos(&self) -> usize {
        self.constants.len() * (16 + triangle(self.data.columns + 2)) / 20
    }

    fn log_likelihoods(&self, batch: &mut Batch, tile: &mut [Lanes]) -> Result<()> {
        let (gaps, steps, n) = (self.gaps(batch)?, batch.steps, self.data.columns);
        let (roots, deviations) = batch.spare.first((1 + n) * steps)?.split_at_mut(steps);
        for (state, strip) in tile.chunks_exact_mut(steps).enumerate() {
            self.deviate(state, (&batch.columns, steps), deviations);
            strip.fill([self.constants[state]; LANES]);
            if !gaps.rows.is_empty() {
                roots.fill([1.0; LANES]);
                gaps.impute(self, state, deviations, |gap| {
                    let root = &mut roots[gap.step][gap.lane];
                    for pivot in gap.pivots {
                        if !(1e-100..1e100).contains(root) {
                            strip[gap.step][gap.lane] += libm::log(std::mem::replace(root, 1.0));
                        }
                        *root *= (TAU * pivot).sqrt();
                    }
                })?;
                take_logarithms(roots.as_flattened_mut());
                strip
                    .as_flattened_mut()
                    .iter_mut()
                    .zip(roots.as_flattened())
                    .for_each(|(log, root)| *log += root);
            }
            subtract_squares(&self.whitening[state * n * n..], deviations, strip);
        }
        Ok(())
    }

    fn statistics_per_state(&self) -> usize {
        1 + self.data.columns + triangle(self.data.columns)
    }

    fn accumulate(&self, batch: &mut Batch, weights: &[Lanes], totals: &mut [f64]) -> Result<()> {
        let (gaps, steps, n) = (self.gaps(batch)?, batch.steps, self.data.columns);
        let (deviations, weighted) = batch.spare.first(2 * n * steps)?.split_at_mut(n * steps);
        let width = self.constants.len().next_multiple_of(2);
        for (state, weights) in weights.chunks_exact(steps).enumerate() {
            let totals = &mut totals[state..];
            let second = |row: usize, column: usize| (1 + n + triangle(row) + column) * width;
            self.deviate(state, (&batch.columns, steps), deviations);
            gaps.impute(self, state, deviations, |gap| {
                for (i, &row) in gap.columns.iter().enumerate() {
                    for (j, &column) in gap.columns[..=i].iter().enumerate() {
                        let covariance = gap.covariance[i * gap.columns.len() + j];
                        totals[second(row, column)] += weights[gap.step][gap.lane] * covariance;
                    }
                }
            })?;
            dispatch!(simd => {
                let mut sum = splat(simd, 0.0);
                for weight in weights {
                    sum += load(simd, weight);
                }
                totals[0] += total(sum);
                for (d, (out, own)) in weighted.chunks_exact_mut(steps).zip(deviations.chunks_exact(steps)).enumerate() {
                    let mut sum = splat(simd, 0.0);
                    for ((out, deviation), weight) in out.iter_mut().zip(own).zip(weights) {
                        (load(simd, deviation) * load(simd, weight)).store_array(out);
                        sum += load(simd, out);
                    }
                    totals[(1 + d) * width] += total(sum);
                }
                for_each_inner_product(simd, (weighted, deviations), steps, |j| j..n, #[inline(always)] |i, j, sum| {
                    if j <= i {
                        totals[second(i, j)] += sum;
                    }
                });
            });
        }
        Ok(())
    }
}

/// Subtracts `‖W d‖²` from each step of `sums`, a few rows of `W` and a few steps at a time.
fn subtract_squares(whitening: &[f64], deviations: &[Lanes], sums: &mut [Lanes]) {
    let (steps, n) = (sums.len(), deviations.len() / sums.len());
    dispatch!(simd => in_blocks!(first, T in 0..steps, [3 if has_wide_registers(simd), 2, 1] {
        let mut own = [splat(simd, 0.0); T];
        for t in 0..T {
            own[t] = load(simd, &sums[first + t]);
        }
        in_blocks!(row, R in 0..n, [4 if has_wide_registers(simd), 2, 1] {
            let (rows, mut z) = (strips::<_, R>(whitening, row, n), [[splat(simd, 0.0); T]; R]);
            for column in 0..n.min(row + R) {
                let deviations = &deviations[column * steps + first..][..T];
                for r in 0..R {
                    for t in 0..T {
                        z[r][t] = load(simd, &deviations[t]).mul_add_precise(rows[r][column], z[r][t]);
                    }
                }
            }
            for r in 0..R {
                for t in 0..T {
                    own[t] = (-z[r][t]).mul_add_precise(z[r][t], own[t]);
                }
            }
        });
        for t in 0..T {
            // An overflow can leave NaN.
            own[t].is_nan().select(splat(simd, NEVER), own[t]).store_array(&mut sums[first + t]);
        }
    }));
}
