//! A few rows of a data matrix times a coefficient matrix, and the transposed product.
//!
//! Values per row and output are held output by output, `values[output * stride + row]`, so that
//! what is done to them next (a loss, a softmax) has its SIMD lanes across rows. A row's products
//! do not depend on the rows around it.

use std::borrow::Cow;
use std::ops::Range;

use fearless_simd::f64x4;
use fearless_simd::prelude::*;

use crate::data::{Csr, Dense, Matrix, Rows};
use crate::memory::filled;
use crate::simd::{Real, prefetch};
use crate::{Result, dispatch};

/// Outputs per register tile of the dense kernels.
const TILE_OUTPUTS: usize = 3;

pub const LONGEST_RUN: usize = 128;

/// Rows per call that keep a dense run in the L1 cache, unless it is very wide. A multiple of 8.
pub fn run_length(x: Matrix) -> usize {
    if x.is_sparse() {
        64
    } else {
        let least = if x.n_cols() > 2048 { 8 } else { 16 };
        (1024 / x.n_cols().max(1)).clamp(least, LONGEST_RUN).next_multiple_of(8)
    }
}

/// Where the number for an output and a column lies.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    pub n_outputs: usize,
    pub n_cols: usize,
    /// Column after column, each padded to whole vectors; otherwise output after output.
    by_column: bool,
}

impl Layout {
    pub fn by_output(n_outputs: usize, n_cols: usize) -> Self {
        Self { n_outputs, n_cols, by_column: false }
    }

    /// The fastest for many rows of `x`: a sparse entry wants all its outputs in one place.
    pub fn best_for(x: Matrix, n_outputs: usize) -> Self {
        Self { n_outputs, n_cols: x.n_cols(), by_column: x.is_sparse() && n_outputs > 1 }
    }

    #[inline(always)]
    pub fn padded_outputs(self) -> usize {
        self.n_outputs.next_multiple_of(4)
    }

    /// The length of a matrix in this layout.
    pub fn size(self) -> usize {
        self.n_cols * if self.by_column { self.padded_outputs() } else { self.n_outputs }
    }

    #[inline(always)]
    pub fn index(self, output: usize, column: usize) -> usize {
        match self.by_column {
            true => column * self.padded_outputs() + output,
            false => output * self.n_cols + column,
        }
    }

    /// Sets one output's entries in some `columns`, which increase.
    #[inline(always)]
    pub fn scatter(
        self,
        output: usize,
        columns: &[usize],
        values: impl Iterator<Item = f64>,
        matrix: &mut [f64],
    ) {
        if columns.len() == self.n_cols && !self.by_column {
            let row = &mut matrix[output * self.n_cols..][..self.n_cols];
            return row.iter_mut().zip(values).for_each(|(entry, value)| *entry = value);
        }
        columns.iter().zip(values).for_each(|(&j, value)| matrix[self.index(output, j)] = value);
    }

    /// The reverse of [`scatter`](Self::scatter).
    pub fn gather(self, output: usize, columns: &[usize], matrix: &[f64], values: &mut [f64]) {
        if columns.len() == self.n_cols && !self.by_column {
            return values.copy_from_slice(&matrix[output * self.n_cols..][..self.n_cols]);
        }
        columns.iter().zip(values).for_each(|(&j, value)| *value = matrix[self.index(output, j)]);
    }

    /// A matrix with one row per output, in this layout.
    pub fn arrange(self, by_output: &[f64]) -> Result<Cow<'_, [f64]>> {
        if !self.by_column {
            return Ok(by_output.into());
        }
        let mut arranged = filled(0.0, self.size())?;
        for column in 0..self.n_cols {
            for output in 0..self.n_outputs {
                arranged[self.index(output, column)] = by_output[output * self.n_cols + column];
            }
        }
        Ok(arranged.into())
    }
}

/// Sets `out[k * stride + i]` to the product of row `rows.start + i` with output `k` of `weights`.
///
/// `stride` is `out.len() / n_outputs`, at least `rows.len()` rounded up to a multiple of 4. What
/// lies past the rows may be overwritten.
pub fn multiply(x: Matrix, rows: Range<usize>, layout: Layout, weights: &[f64], out: &mut [f64]) {
    match x {
        Matrix::DenseF32(x) => dispatch!(s => dense_multiply(s, x, rows, layout, weights, out)),
        Matrix::DenseF64(x) => dispatch!(s => dense_multiply(s, x, rows, layout, weights, out)),
        Matrix::CsrF32(x) => dispatch!(s => sparse_multiply(s, x, rows, layout, weights, out)),
        Matrix::CsrF64(x) => dispatch!(s => sparse_multiply(s, x, rows, layout, weights, out)),
    }
}

/// Adds `Σᵢ factors[k * stride + i] × (row rows.start + i)` to output `k` of `sums`.
///
/// `stride` is `factors.len() / n_outputs`. The layout is [`Layout::best_for`] `x`.
pub fn add_transposed(
    x: Matrix,
    rows: Range<usize>,
    factors: &[f64],
    layout: Layout,
    sums: &mut [f64],
) {
    match x {
        Matrix::DenseF32(x) => dispatch!(s => dense_transposed(s, x, rows, factors, layout, sums)),
        Matrix::DenseF64(x) => dispatch!(s => dense_transposed(s, x, rows, factors, layout, sums)),
        Matrix::CsrF32(x) => dispatch!(s => sparse_transposed(s, x, rows, factors, layout, sums)),
        Matrix::CsrF64(x) => dispatch!(s => sparse_transposed(s, x, rows, factors, layout, sums)),
    }
}

#[inline(always)]
fn load<S: Simd, T: Real>(simd: S, values: &[T]) -> f64x4<S> {
    let v = &values[..4];
    [v[0].as_f64(), v[1].as_f64(), v[2].as_f64(), v[3].as_f64()].simd_into(simd)
}

/// The first `4 - fresh` lanes cleared. A row's last vector overlaps the one before it, so that no
/// load leaves the row; this drops what has been counted already.
#[inline(always)]
fn keep_last<S: Simd>(fresh: usize, vector: f64x4<S>) -> f64x4<S> {
    let from_end: f64x4<S> = [3.0, 2.0, 1.0, 0.0].simd_into(vector.token());
    from_end.simd_lt(fresh as f64).select(vector, f64x4::splat(vector.token(), 0.0))
}

#[inline(always)]
fn dense_multiply<S: Simd, T: Real>(
    simd: S,
    x: Dense<T>,
    rows: Range<usize>,
    Layout { n_outputs, n_cols, .. }: Layout,
    weights: &[f64],
    out: &mut [f64],
) {
    let stride = out.len() / n_outputs;
    if n_cols < 4 {
        for (weights, out) in weights.chunks(n_cols).zip(out.chunks_mut(stride)) {
            for (row, out) in rows.clone().zip(out) {
                *out = x.row_slice(row).iter().zip(weights).map(|(x, w)| x.as_f64() * w).sum();
            }
        }
        return;
    }
    let (run, mut ahead) = x.values()[rows.start * n_cols..].split_at(rows.len() * n_cols);
    let mut k = 0;
    while k < n_outputs {
        let (weights, out) = (&weights[k * n_cols..], (&mut out[k * stride..], stride));
        k += match n_outputs - k {
            1 => dot_rows::<S, T, 1>(simd, (run, n_cols), weights, out, ahead),
            2 | 4 => dot_rows::<S, T, 2>(simd, (run, n_cols), weights, out, ahead),
            _ => dot_rows::<S, T, TILE_OUTPUTS>(simd, (run, n_cols), weights, out, ahead),
        };
        ahead = &[];
    }
}

/// The rows times the first `OUTPUTS` rows of `weights`. Returns `OUTPUTS`.
#[inline(always)]
fn dot_rows<S: Simd, T: Real, const OUTPUTS: usize>(
    simd: S,
    (run, n_cols): (&[T], usize),
    weights: &[f64],
    (out, stride): (&mut [f64], usize),
    ahead: &[T],
) -> usize {
    let mut weight_rows = [&[][..]; OUTPUTS];
    for k in 0..OUTPUTS {
        weight_rows[k] = &weights[k * n_cols..][..n_cols];
    }
    let mut ahead = ahead.chunks_exact(4 * n_cols);
    for (group, values) in run.chunks(4 * n_cols).enumerate() {
        let mut four = [&[][..]; 4];
        for r in 0..4 {
            // The last group may repeat its last row.
            four[r] = &values[(r * n_cols).min(values.len() - n_cols)..][..n_cols];
        }
        dot_tile(simd, four, weight_rows, (&mut out[4 * group..], stride));
        // The next run arrives from memory while the caller works on this one.
        for line in ahead.next().unwrap_or_default().chunks_exact(T::LANES).take(64) {
            prefetch(&line[0]);
        }
    }
    OUTPUTS
}

#[inline(always)]
fn dot_tile<S: Simd, T: Real, const OUTPUTS: usize>(
    simd: S,
    rows: [&[T]; 4],
    weights: [&[f64]; OUTPUTS],
    (out, stride): (&mut [f64], usize),
) {
    let n_cols = rows[0].len();
    let whole = n_cols / 4;
    let (mut row_vectors, mut weight_vectors) = ([&[][..]; 4], [&[][..]; OUTPUTS]);
    for r in 0..4 {
        row_vectors[r] = &rows[r].as_chunks::<4>().0[..whole];
    }
    for k in 0..OUTPUTS {
        weight_vectors[k] = &weights[k].as_chunks::<4>().0[..whole];
    }
    let mut sums = [[f64x4::splat(simd, 0.0); 4]; OUTPUTS];
    for v in 0..whole {
        for r in 0..4 {
            let x = load(simd, &row_vectors[r][v]);
            for k in 0..OUTPUTS {
                sums[k][r] = x.mul_add_precise(load(simd, &weight_vectors[k][v]), sums[k][r]);
            }
        }
    }
    for k in 0..OUTPUTS {
        if n_cols > 4 * whole {
            let w = keep_last(n_cols % 4, load(simd, &weights[k][n_cols - 4..]));
            for r in 0..4 {
                sums[k][r] = load(simd, &rows[r][n_cols - 4..]).mul_add_precise(w, sums[k][r]);
            }
        }
        let [a, b, c, d] = sums[k];
        let (ab, cd) = (add_neighbours(a, b).split(), add_neighbours(c, d).split());
        (ab.0.combine(cd.0) + ab.1.combine(cd.1)).store_slice(&mut out[k * stride..][..4]);
    }
}

#[inline(always)]
fn add_neighbours<S: Simd>(a: f64x4<S>, b: f64x4<S>) -> f64x4<S> {
    let even: f64x4<S> = [a[0], b[0], a[2], b[2]].simd_into(a.token());
    let odd: f64x4<S> = [a[1], b[1], a[3], b[3]].simd_into(a.token());
    even + odd
}

/// Evaluates `$body` for each group of up to four of `$count` vectors, with the group's first vector
/// as `$first` and its length as the constant `$len`.
macro_rules! for_vector_groups {
    ($count:expr, $first:ident, $len:ident => $body:expr) => {
        for $first in (0..$count).step_by(4) {
            match $count - $first {
                1 => for_vector_groups!($len = 1, $body),
                2 => for_vector_groups!($len = 2, $body),
                3 => for_vector_groups!($len = 3, $body),
                _ => for_vector_groups!($len = 4, $body),
            }
        }
    };
    ($len:ident = $value:literal, $body:expr) => {{
        const $len: usize = $value;
        $body
    }};
}

#[inline(always)]
fn dense_transposed<S: Simd, T: Real>(
    simd: S,
    x: Dense<T>,
    rows: Range<usize>,
    factors: &[f64],
    Layout { n_outputs, n_cols, .. }: Layout,
    sums: &mut [f64],
) {
    let stride = factors.len() / n_outputs;
    let run = &x.values()[rows.start * n_cols..rows.end * n_cols];
    if n_cols < 4 {
        for (factors, sums) in factors.chunks(stride).zip(sums.chunks_mut(n_cols)) {
            for (column, sum) in sums.iter_mut().enumerate() {
                let values = run[column..].iter().step_by(n_cols);
                *sum += values.zip(factors).map(|(x, factor)| x.as_f64() * factor).sum::<f64>();
            }
        }
        return;
    }
    let (mut k, run) = (0, (run, rows.len(), n_cols));
    while k < n_outputs {
        let (factors, sums) = ((&factors[k * stride..], stride), &mut sums[k * n_cols..]);
        k += match n_outputs - k {
            1 => sum_rows::<S, T, 1>(simd, run, factors, sums),
            2 | 4 => sum_rows::<S, T, 2>(simd, run, factors, sums),
            _ => sum_rows::<S, T, TILE_OUTPUTS>(simd, run, factors, sums),
        };
    }
}

/// Weighted sums of the rows for the first `OUTPUTS` outputs. Returns `OUTPUTS`.
#[inline(always)]
fn sum_rows<S: Simd, T: Real, const OUTPUTS: usize>(
    simd: S,
    (run, n_rows, n_cols): (&[T], usize, usize),
    (factors, stride): (&[f64], usize),
    sums: &mut [f64],
) -> usize {
    let mut factor_rows = [&[][..]; OUTPUTS];
    for k in 0..OUTPUTS {
        factor_rows[k] = &factors[k * stride..][..n_rows];
    }
    let whole = n_cols / 16;
    for tile in 0..whole {
        let columns = (16 * tile, 16 * tile + 12);
        sum_tile::<S, T, OUTPUTS, 4>(simd, (run, n_cols), columns, factor_rows, sums);
    }
    let columns = (16 * whole, n_cols - 4);
    for_vector_groups!((n_cols % 16).div_ceil(4), _first, LEN => {
        sum_tile::<S, T, OUTPUTS, LEN>(simd, (run, n_cols), columns, factor_rows, sums);
    });
    OUTPUTS
}

/// `VECTORS` vectors of columns from column `first` on, of which the last starts at `last`.
#[inline(always)]
fn sum_tile<S: Simd, T: Real, const OUTPUTS: usize, const VECTORS: usize>(
    simd: S,
    (run, n_cols): (&[T], usize),
    (first, last): (usize, usize),
    factors: [&[f64]; OUTPUTS],
    sums: &mut [f64],
) {
    let (leading, lowest) = (4 * (VECTORS - 1), first.min(last));
    let len = last + 4 - lowest;
    let mut totals = [[f64x4::splat(simd, 0.0); VECTORS]; OUTPUTS];
    for i in 0..factors[0].len() {
        let row = &run[i * n_cols + lowest..][..len];
        for v in 0..VECTORS {
            let values = load(
                simd,
                if 4 * v < leading { &row[..leading][4 * v..] } else { &row[len - 4..] },
            );
            for k in 0..OUTPUTS {
                totals[k][v] = values.mul_add_precise(factors[k][i], totals[k][v]);
            }
        }
    }
    for k in 0..OUTPUTS {
        totals[k][VECTORS - 1] = keep_last(last + 4 - first - leading, totals[k][VECTORS - 1]);
        for v in 0..VECTORS {
            let sums =
                &mut sums[k * n_cols + if 4 * v < leading { first + 4 * v } else { last }..][..4];
            (load(simd, sums) + totals[k][v]).store_slice(sums);
        }
    }
}

#[inline(always)]
fn sparse_multiply<S: Simd, T: Real>(
    simd: S,
    x: Csr<T>,
    rows: Range<usize>,
    layout: Layout,
    weights: &[f64],
    out: &mut [f64],
) {
    let stride = out.len() / layout.n_outputs;
    if layout.n_outputs == 1 {
        for (row, out) in rows.zip(out) {
            let (columns, values) = x.row_slices(row);
            let ((column_pairs, last), (value_pairs, _)) =
                (columns.as_chunks(), values.as_chunks());
            let (mut total, mut other) = (0.0, 0.0);
            // Pairs go to two sums in turn, which shortens the chain of dependent additions.
            for (&[j, k], &[a, b]) in column_pairs.iter().zip(value_pairs) {
                let pair = a.as_f64() * weights[j as usize] + b.as_f64() * weights[k as usize];
                (total, other) = (other, total + pair);
            }
            if let (&[j], Some(a)) = (last, values.last()) {
                total += a.as_f64() * weights[j as usize];
            }
            *out = total + other;
        }
    } else if layout.by_column {
        let padded = layout.padded_outputs();
        for (i, row) in rows.enumerate() {
            let (columns, values) = x.row_slices(row);
            for_vector_groups!(padded / 4, first, LEN => {
                let mut sums = [f64x4::splat(simd, 0.0); LEN];
                for (&column, value) in columns.iter().zip(values) {
                    let weights = &weights[column as usize * padded + 4 * first..][..4 * LEN];
                    for v in 0..LEN {
                        sums[v] += load(simd, &weights[4 * v..]) * value.as_f64();
                    }
                }
                let sums = sums.map(|sums| sums.to_array());
                for (k, &sum) in (4 * first..layout.n_outputs).zip(sums.as_flattened()) {
                    out[k * stride + i] = sum;
                }
            });
        }
    } else {
        for (weights, out) in weights.chunks(layout.n_cols).zip(out.chunks_mut(stride)) {
            for (row, out) in rows.clone().zip(out) {
                *out = x.row(row).dot(simd, weights);
            }
        }
    }
}

#[inline(always)]
fn sparse_transposed<S: Simd, T: Real>(
    simd: S,
    x: Csr<T>,
    rows: Range<usize>,
    factors: &[f64],
    layout: Layout,
    sums: &mut [f64],
) {
    if layout.n_outputs == 1 {
        for (row, &factor) in rows.zip(factors) {
            if factor != 0.0 {
                x.row(row).add_scaled_to(factor, sums);
            }
        }
        return;
    }
    let (stride, padded) = (factors.len() / layout.n_outputs, layout.padded_outputs());
    for (i, row) in rows.enumerate() {
        let (columns, values) = x.row_slices(row);
        for_vector_groups!(padded / 4, first, LEN => {
            let mut group = [0.0; 4 * LEN];
            for (k, factor) in (4 * first..layout.n_outputs).zip(&mut group) {
                *factor = factors[k * stride + i];
            }
            for (&column, value) in columns.iter().zip(values) {
                let sums = &mut sums[column as usize * padded + 4 * first..][..4 * LEN];
                for (sums, group) in sums.chunks_exact_mut(4).zip(group.chunks_exact(4)) {
                    (load(simd, sums) + load(simd, group) * value.as_f64()).store_slice(sums);
                }
            }
        });
    }
}
