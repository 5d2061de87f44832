//! Gaussians with a full covariance `Σ = L Lᵀ`: `ln b = c − ‖W (x − μ)‖²` with `W = L⁻¹ / √2`.
//!
//! The statistics are the weight, the weighted sum of `d = x − μ`, and the lower triangle of that of
//! `d dᵀ`. With `P = Σ⁻¹`, the missing cells `M` of a row, given the others `O`, have covariance
//! `C = P_MM⁻¹` and mean `d_M = −C P_MO d_O`. The marginal density is the full one at that mean,
//! times `√det(2π C)`, and the second moment gains `C`.

use std::f64::consts::{FRAC_1_SQRT_2, TAU};
use std::ops::Range;
use std::sync::OnceLock;

use fearless_simd::f64x4;
use fearless_simd::prelude::*;

use super::table::{BATCH, Batch, dot, for_each_batch, sum};
use super::{Emission, Table};
use crate::hmm::quad::{NEVER, Quad, Quads, add_to, load, quads_for, splat};
use crate::numeric::buffer::filled;
use crate::numeric::elementary::ln;
use crate::numeric::linalg;
use crate::{Context, Result, dispatch, ensure};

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
    states: usize,
    /// For each quad of states, the entries of `μ`; and those of the lower triangle of `W`.
    means: Quads,
    whitening: Quads,
    constants: Quads,
    /// For each quad of states, all of `P`.
    precision: OnceLock<Result<Vec<Quad>>>,
}

/// What is known of the missing cells of one row, for a quad of states.
struct Gap<S: Simd> {
    columns: Vec<usize>,
    covariance: Vec<f64x4<S>>,
    slopes: Vec<f64x4<S>>,
}

impl<'a> Full<'a> {
    /// `component` gives a state's mean and covariance.
    pub fn new<'p>(
        context: &Context,
        data: Table<'a>,
        states: usize,
        component: impl Fn(usize) -> (&'p [f64], &'p [f64]),
    ) -> Result<Self> {
        let (n, quads) = (data.columns, quads_for(states));
        let (mut means, mut whitening) =
            (Quads::zeros(quads * n)?, Quads::zeros(quads * triangle(n))?);
        let mut constants = Quads::from_fn(1, states, NEVER, |_, _| 0.0)?;
        let mut inverse = filled(0.0, n * n)?;
        for state in 0..4 * quads {
            context.check()?;
            inverse.fill(0.0);
            inverse.iter_mut().step_by(n + 1).for_each(|one| *one = 1.0);
            let (quad, lane) = (state / 4, state % 4);
            if state < states {
                let (mean, covariance) = component(state);
                let factor = cholesky_factor(covariance, n, state)?;
                linalg::solve_lower(&factor, n, &mut inverse);
                let log_root: f64 = factor.iter().step_by(n + 1).map(|&l| libm::log(l)).sum();
                constants[quad][lane] = -log_root - 0.5 * n as f64 * libm::log(TAU);
                (0..n).for_each(|d| means[quad * n + d][lane] = mean[d]);
            }
            for (row, column) in (0..n).flat_map(|row| (0..=row).map(move |column| (row, column))) {
                whitening[quad * triangle(n) + triangle(row) + column][lane] =
                    inverse[column * n + row] * FRAC_1_SQRT_2;
            }
        }
        Ok(Self { data, states, means, whitening, constants, precision: OnceLock::new() })
    }

    /// `P = 2 Wᵀ W`; empty unless it is `needed`.
    fn precision(&self, needed: bool) -> Result<&[Quad]> {
        if !needed {
            return Ok(&[]);
        }
        let n = self.data.columns;
        let precision = self.precision.get_or_init(|| {
            let mut all = filled([0.0; 4], self.constants.len() * n * n)?;
            for (precision, w) in
                all.chunks_exact_mut(n * n).zip(self.whitening.chunks(triangle(n)))
            {
                for w in (0..n).map(|row| &w[triangle(row)..triangle(row + 1)]) {
                    for (left, out) in w.iter().zip(precision.chunks_exact_mut(n)) {
                        for (right, out) in w.iter().zip(out) {
                            (0..4).for_each(|lane| out[lane] += 2.0 * left[lane] * right[lane]);
                        }
                    }
                }
            }
            Ok(all)
        });
        precision.as_deref().map_err(Clone::clone)
    }

    #[inline(always)]
    fn deviate<S: Simd>(&self, simd: S, batch: &Batch, quad: usize, out: &mut [[f64x4<S>; BATCH]]) {
        let n = out.len();
        for (d, (out, mean)) in out.iter_mut().zip(&self.means[quad * n..]).enumerate() {
            for r in 0..BATCH {
                out[r] = splat(simd, batch.rows[r][d]) - load(simd, mean);
            }
        }
    }
}

impl<S: Simd> Gap<S> {
    fn new() -> Self {
        Self { columns: Vec::new(), covariance: Vec::new(), slopes: Vec::new() }
    }

    /// Fills the missing deviations of row `r` with their mean. Returns `ln √det(2π C)`.
    #[inline(always)]
    fn impute(
        &mut self,
        simd: S,
        precision: &[Quad],
        (row, r): (&[f64], usize),
        deviations: &mut [[f64x4<S>; BATCH]],
    ) -> f64x4<S> {
        let (n, zero) = (row.len(), splat(simd, 0.0));
        self.columns.clear();
        self.columns.extend((0..n).filter(|&d| row[d].is_nan()));
        self.covariance.clear();
        self.slopes.clear();
        for &i in &self.columns {
            deviations[i][r] = zero;
        }
        for &i in &self.columns {
            let mut slope = zero;
            for (entry, deviation) in precision[i * n..][..n].iter().zip(&*deviations) {
                slope = load(simd, entry).mul_add_precise(deviation[r], slope);
            }
            self.slopes.push(slope);
            for &j in &self.columns {
                self.covariance.push(load(simd, &precision[i * n + j]));
            }
        }
        // Gauss-Jordan inversion in place, which needs no pivoting on a positive definite matrix.
        let (m, c, mut log_root) = (self.columns.len(), &mut self.covariance, zero);
        for k in 0..m {
            let inverse = splat(simd, 1.0) / c[k * m + k];
            log_root += ln(inverse * TAU) * 0.5;
            c[k * m + k] = splat(simd, 1.0);
            for j in 0..m {
                c[k * m + j] *= inverse;
            }
            for i in (0..m).filter(|&i| i != k) {
                let factor = -std::mem::replace(&mut c[i * m + k], zero);
                for j in 0..m {
                    c[i * m + j] = factor.mul_add_precise(c[k * m + j], c[i * m + j]);
                }
            }
        }
        for (i, &column) in self.columns.iter().enumerate() {
            for j in 0..m {
                deviations[column][r] -= c[i * m + j] * self.slopes[j];
            }
        }
        log_root
    }
}

impl Emission for Full<'_> {
    fn states(&self) -> usize {
        self.states
    }

    fn row_nanos(&self) -> usize {
        self.constants.len() * (4 + triangle(self.data.columns + 2) / 5)
    }

    fn log_likelihoods(&self, rows: Range<usize>, tile: &mut [Quad], stride: usize) -> Result<()> {
        let ((values, gaps), n) = (self.data.reals(&rows)?, self.data.columns);
        let precision = self.precision(gaps)?;
        dispatch!(simd => {
            let (mut deviations, mut gap) = (vec![[splat(simd, 0.0); BATCH]; n], Gap::new());
            for (quad, whitening) in self.whitening.chunks_exact(triangle(n)).enumerate() {
                for_each_batch(&values, n, stride, #[inline(always)] |batch| {
                    let mut sums = [load(simd, &self.constants[quad]); BATCH];
                    self.deviate(simd, batch, quad, &mut deviations);
                    for r in 0..if gaps { BATCH } else { 0 } {
                        let precision = &precision[quad * n * n..];
                        sums[r] += gap.impute(simd, precision, (batch.rows[r], r), &mut deviations);
                    }
                    subtract_squares(simd, whitening, &deviations, &mut sums);
                    for sum in &mut sums {
                        // An overflow can leave NaN.
                        *sum = sum.is_nan().select(splat(simd, NEVER), *sum);
                    }
                    batch.store(sums, tile, quad);
                });
            }
        });
        Ok(())
    }

    fn statistics_per_state(&self) -> usize {
        1 + self.data.columns + triangle(self.data.columns)
    }

    fn accumulate(
        &self,
        rows: Range<usize>,
        tile: &[Quad],
        stride: usize,
        totals: &mut [Quad],
    ) -> Result<()> {
        let ((values, gaps), n) = (self.data.reals(&rows)?, self.data.columns);
        let (precision, quads) = (self.precision(gaps)?, self.constants.len());
        dispatch!(simd => {
            let (mut deviations, mut gap) = (vec![[splat(simd, 0.0); BATCH]; n], Gap::new());
            let mut own = vec![splat(simd, 0.0); self.statistics_per_state()];
            for quad in 0..quads {
                let (first, second) = own.split_at_mut(1 + n);
                for_each_batch(&values, n, stride, #[inline(always)] |batch| {
                    let weights = batch.weights(simd, tile, quad);
                    self.deviate(simd, batch, quad, &mut deviations);
                    for r in 0..if gaps { BATCH } else { 0 } {
                        gap.impute(simd, &precision[quad * n * n..], (batch.rows[r], r), &mut deviations);
                        for (i, &row) in gap.columns.iter().enumerate() {
                            for (j, &column) in gap.columns[..=i].iter().enumerate() {
                                let covariance = gap.covariance[i * gap.columns.len() + j];
                                second[triangle(row) + column] += weights[r] * covariance;
                            }
                        }
                    }
                    first[0] += sum(weights);
                    for row in 0..n {
                        let mut weighted = weights;
                        for r in 0..BATCH {
                            weighted[r] *= deviations[row][r];
                        }
                        first[1 + row] += sum(weighted);
                        for (total, other) in second[triangle(row)..].iter_mut().zip(&deviations[..=row]) {
                            *total += dot(weighted, *other);
                        }
                    }
                });
                for (slot, total) in own.iter_mut().enumerate() {
                    add_to(&mut totals[slot * quads + quad], std::mem::replace(total, splat(simd, 0.0)));
                }
            }
        });
        Ok(())
    }
}

/// Subtracts `‖W d‖²`, two rows of `W` at a time.
#[inline(always)]
fn subtract_squares<S: Simd>(
    simd: S,
    whitening: &[Quad],
    deviations: &[[f64x4<S>; BATCH]],
    sums: &mut [f64x4<S>; BATCH],
) {
    let lone = deviations.len() % 2;
    for r in 0..BATCH * lone {
        let z = load(simd, &whitening[0]) * deviations[0][r];
        sums[r] = (-z).mul_add_precise(z, sums[r]);
    }
    for pair in 0..deviations.len() / 2 {
        let row = lone + 2 * pair;
        let (upper, lower) = whitening[triangle(row)..triangle(row + 2)].split_at(row + 1);
        let mut z = [[splat(simd, 0.0); BATCH], deviations[row + 1]];
        for r in 0..BATCH {
            z[1][r] *= load(simd, &lower[row + 1]);
        }
        for ((upper, lower), deviation) in upper.iter().zip(lower).zip(deviations) {
            for r in 0..BATCH {
                z[0][r] = load(simd, upper).mul_add_precise(deviation[r], z[0][r]);
                z[1][r] = load(simd, lower).mul_add_precise(deviation[r], z[1][r]);
            }
        }
        for r in 0..BATCH {
            sums[r] =
                (-z[0][r]).mul_add_precise(z[0][r], (-z[1][r]).mul_add_precise(z[1][r], sums[r]));
        }
    }
}
