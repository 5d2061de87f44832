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
use ndarray::{Array2, Array3, ArrayView2, ArrayView3, Axis};

use crate::data::Table;
use crate::hmm::emission::interface::as_slice;
use crate::hmm::recursions::batch::Batch;
use crate::hmm::recursions::lanes::{
    LANES, Lanes, NEVER, for_each_inner_product, in_blocks, load, splat, strips, take_logarithms,
    total,
};
use crate::hmm::recursions::likelihoods::Likelihoods;
use crate::linalg::{Cholesky, add_product};
use crate::memory::{copied_array, filled, reserve, zeros_array};
use crate::simd::has_wide_registers;
use crate::{Context, Result, dispatch, invalid};

/// The number of entries in the first `rows` rows of a lower triangle.
#[inline(always)]
pub fn triangle(rows: usize) -> usize {
    rows * (rows + 1) / 2
}

pub fn cholesky_factor(covariance: ArrayView2<f64>, state: usize) -> Result<Cholesky> {
    Cholesky::new(copied_array(covariance)?)?
        .ok_or_else(|| invalid!("covars_ of state {state} is not positive definite"))
}

pub struct Full<'a> {
    data: &'a Table<'a>,
    /// For each state: `μ`, `W` and `c`.
    means: Array2<f64>,
    whitening: Array3<f64>,
    constants: Vec<f64>,
    /// For each state, `P`.
    precision: OnceLock<Result<Array3<f64>>>,
}

impl<'a> Full<'a> {
    /// The first axis of the parameters is the state.
    pub fn new(
        context: &Context,
        data: &'a Table<'a>,
        means: ArrayView2<f64>,
        covariances: ArrayView3<f64>,
    ) -> Result<Self> {
        let (mut whitening, mut constants) = (zeros_array(covariances.raw_dim())?, Vec::new());
        let (mut inverse, mut constant) = (zeros_array((data.n_cols, data.n_cols))?, 0.0);
        for (state, covariance) in covariances.outer_iter().enumerate() {
            // Tied states share one factorisation.
            if state == 0 || covariance != covariances.index_axis(Axis(0), state - 1) {
                context.check()?;
                let factor = cholesky_factor(covariance, state)?;
                inverse.fill(0.0);
                inverse.diag_mut().fill(FRAC_1_SQRT_2);
                factor.solve_upper(inverse.view_mut());
                constant = -0.5 * (factor.log_determinant() + data.n_cols as f64 * libm::log(TAU));
            }
            whitening.index_axis_mut(Axis(0), state).assign(&inverse);
            constants.push(constant);
        }
        let means = copied_array(means)?;
        Ok(Self { data, means, whitening, constants, precision: OnceLock::new() })
    }

    /// `P = 2 Wᵀ W` of one state, row by row.
    fn precision(&self, state: usize) -> Result<&[f64]> {
        let all = self.precision.get_or_init(|| {
            let mut all = zeros_array(self.whitening.raw_dim())?;
            for (precision, w) in all.outer_iter_mut().zip(self.whitening.outer_iter()) {
                add_product(precision, 2.0, w.t(), w)?;
            }
            Ok(all)
        });
        let size = self.data.n_cols.pow(2);
        Ok(&as_slice(all.as_ref().map_err(Clone::clone)?)[state * size..][..size])
    }

    /// Writes a tile of `x − μ`.
    fn deviate(&self, state: usize, (values, steps): (&[Lanes], usize), out: &mut [Lanes]) {
        let columns = out.chunks_exact_mut(steps).zip(values.chunks_exact(steps));
        dispatch!(simd => for ((out, values), &mean) in columns.zip(&as_slice(&self.means)[state * self.data.n_cols..]) {
            for (out, x) in out.iter_mut().zip(values) {
                (load(simd, x) - mean).store_array(out);
            }
        });
    }

    /// The rows of the batch that have missing cells.
    fn gaps(&self, batch: &mut Batch) -> Result<Gaps> {
        let mut gaps = Gaps::default();
        if batch.read_reals(self.data)? {
            let (values, steps, n) = (&batch.columns[..], batch.steps, self.data.n_cols);
            reserve(&mut gaps.rows, LANES * steps)?;
            reserve(&mut gaps.columns, LANES * steps * n)?;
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
        let (n, precision) = (full.data.n_cols, full.precision(state)?);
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

/// Gauss-Jordan inversion in place, which needs no pivoting on a positive definite matrix. It runs
/// for each row and state, on a matrix of a few cells, where a call into `linalg` would dominate.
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

impl Likelihoods for Full<'_> {
    fn row_nanos(&self) -> usize {
        self.constants.len() * (16 + triangle(self.data.n_cols + 2)) / 20
    }

    fn log_likelihoods(&self, batch: &mut Batch, tile: &mut [Lanes]) -> Result<()> {
        let (gaps, steps, n) = (self.gaps(batch)?, batch.steps, self.data.n_cols);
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
            subtract_squares(&as_slice(&self.whitening)[state * n * n..], deviations, strip);
        }
        Ok(())
    }

    fn statistics_per_state(&self) -> usize {
        1 + self.data.n_cols + triangle(self.data.n_cols)
    }

    fn accumulate(&self, batch: &mut Batch, weights: &[Lanes], totals: &mut [f64]) -> Result<()> {
        let (gaps, steps, n) = (self.gaps(batch)?, batch.steps, self.data.n_cols);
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
