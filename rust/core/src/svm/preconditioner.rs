//! Coordinates in which a linear machine's widest columns are narrow.
//!
//! The wide columns become `z = L⁻¹ (x − centre)`, where `L Lᵀ = I + P`, and `P` is their scatter
//! matrix over the rows that carry multipliers, divided by the scatter that double precision can
//! bear. So the small difference of two wide columns, such as a start and an end time, keeps its size.

use ndarray::{Array2, ArrayView2, aview1, s};

use crate::data::Row;
use crate::kernels::ExactSum;
use crate::linalg::{Cholesky, matrix_product};
use crate::memory::{collect, copied_array, zeros, zeros_array};
use crate::{Context, Result, invalid};

/// `P` is block-diagonal, so that the time grows only in step with the number of wide columns.
const BLOCK: usize = 64;

/// Forming `P` squares the condition number. Each pass of the shifted Cholesky QR of Fukaya and
/// others wins back a factor of 10⁶.
const PASSES: usize = 3;
const RAISES: [f64; 3] = [1e-12, 1e-9, 1e-6];

pub(super) struct Preconditioner {
    /// `L`, block by block.
    factors: Vec<Array2<f64>>,
    /// `L⁻ᵀ`, likewise: row `j` is what a unit of column `j` adds to `z`.
    images: Vec<Array2<f64>>,
}

impl Preconditioner {
    /// With `P = Σ shares[i] (x[i] − centre)(x[i] − centre)ᵀ`.
    pub fn new(
        context: &Context,
        x: ArrayView2<f64>,
        centre: &[f64],
        shares: &[f64],
    ) -> Result<Self> {
        let (mut factors, mut images) = (vec![], vec![]);
        for (index, centre) in centre.chunks(BLOCK).enumerate() {
            let (n_rows, width) = (x.nrows(), centre.len());
            // Its Gram matrix is `I + P`.
            let mut stacked: Array2<f64> = zeros_array((n_rows + width, width))?;
            for ((i, j), value) in
                x.slice(s![.., index * BLOCK..index * BLOCK + width]).indexed_iter()
            {
                stacked[[i, j]] = shares[i].sqrt() * (value - centre[j]);
            }
            stacked.slice_mut(s![n_rows.., ..]).diag_mut().fill(1.0);
            let mut lower = Array2::eye(width);
            for _ in 0..PASSES {
                context.check()?;
                let gram = matrix_product(stacked.t(), stacked.view())?;
                let factor =
                    Cholesky::with_raised_diagonal(gram.view(), RAISES)?.ok_or_else(|| {
                        invalid!("the solution overflows: lower C, or rescale the data")
                    })?;
                factor.solve_lower(stacked.view_mut());
                lower = matrix_product(lower.view(), factor.lower())?;
            }
            factors.push(lower);
            images.push(copied_array(stacked.slice(s![n_rows.., ..]))?);
        }
        Ok(Self { factors, images })
    }

    /// Each row's `z`, and its `anchor · (x − centre)`. Their terms cancel, so the sums are exact.
    pub fn transform(
        &self,
        context: &Context,
        x: ArrayView2<f64>,
        centre: &[f64],
        anchor: &[f64],
    ) -> Result<(Array2<f64>, Vec<f64>)> {
        let (mut z, mut anchored) = (zeros_array(x.raw_dim())?, zeros(x.nrows())?);
        for (index, image) in self.images.iter().enumerate() {
            let (first, width) = (index * BLOCK, image.nrows());
            let line = |j: usize| collect(image.row(j).iter().copied().chain([anchor[first + j]]));
            let lines = (0..width).map(line).collect::<Result<Vec<_>>>()?;
            let (mut origin, mut sum) = (ExactSum::zeros(width + 1)?, ExactSum::zeros(width + 1)?);
            for (line, centre) in lines.iter().zip(&centre[first..]) {
                origin.add(-centre, Row::Dense(&line[..]));
            }
            for (i, row) in x.slice(s![.., first..first + width]).rows().into_iter().enumerate() {
                if i % 4096 == 0 {
                    context.check()?;
                }
                sum.copy_from(&origin);
                lines
                    .iter()
                    .zip(row)
                    .for_each(|(line, &value)| sum.add(value, Row::Dense(&line[..])));
                let mut values = sum.rounded();
                (first..first + width).zip(&mut values).for_each(|(j, value)| z[[i, j]] = value);
                anchored[i] += values.sum::<f64>();
            }
        }
        Ok((z, anchored))
    }

    /// `L⁻¹ v`, which takes a sum of rows to the new coordinates.
    pub fn to_narrow(&self, v: &[f64]) -> Vec<f64> {
        apply(self.images.iter().map(|image| image.t()), v)
    }

    /// `L v`, the reverse.
    pub fn to_wide(&self, v: &[f64]) -> Vec<f64> {
        apply(self.factors.iter().map(|factor| factor.view()), v)
    }

    /// `L⁻ᵀ v`, which takes weights on `z` to weights on `x`.
    pub fn to_weights(&self, v: &[f64]) -> Vec<f64> {
        apply(self.images.iter().map(|image| image.view()), v)
    }
}

fn apply<'a>(blocks: impl Iterator<Item = ArrayView2<'a, f64>>, v: &[f64]) -> Vec<f64> {
    let mut product = Vec::new();
    for (block, v) in blocks.zip(v.chunks(BLOCK)) {
        product.extend(block.rows().into_iter().map(|row| row.dot(&aview1(v))));
    }
    product
}
