//! Two classes of rows, and their margins from a hyperplane.

use fearless_simd::f64x8;
use fearless_simd::prelude::*;
use ndarray::ArrayViewMut1;

use crate::data::{Matrix, Row, Rows, Standardiser};
use crate::memory::{collect, copied, reserve, zeros};
use crate::perceptron::duplicates;
use crate::perceptron::scaling::standardise_row;
use crate::simd::Real;
use crate::{Context, Result, dispatch, with_rows};

/// Rows between checks for an interruption.
pub const CHUNK: usize = 512;

#[derive(Clone, Copy, Debug)]
pub struct Example {
    pub row: u32,
    /// `y`, which is 1 or −1.
    pub sign: f32,
}

#[derive(Clone, Copy)]
pub struct Problem<'a> {
    /// Sparse rows must be canonical.
    pub x: Matrix<'a>,
    /// If given, weights are those of the standardised columns.
    pub standardiser: Option<&'a Standardiser>,
    pub examples: &'a [Example],
    pub fit_intercept: bool,
}

#[derive(Debug, PartialEq)]
pub struct Hyperplane {
    pub weights: Vec<f64>,
    pub intercept: f64,
}

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Separable(Hyperplane),
    Overlapping,
    Unknown,
}

impl Problem<'_> {
    /// A row as the weights see it.
    #[inline(always)]
    pub(super) fn row<'s>(&'s self, row: u32, scratch: &'s mut Vec<f64>) -> Result<Row<'s, f64>> {
        match (&self.x, self.standardiser) {
            (Matrix::DenseF64(x), None) => Ok(x.row(row as usize)),
            (Matrix::CsrF64(x), None) => Ok(x.row(row as usize)),
            (x, standardiser) => {
                with_rows!(x, x => convert(x.row(row as usize), standardiser, scratch))
            }
        }
    }

    /// `‖(x, 1)‖²`, or `‖x‖²` without an intercept; and 1 in place of 0.
    #[inline(always)]
    pub(super) fn squared_length(&self, row: Row<f64>) -> f64 {
        let mut square = f64::from(self.fit_intercept);
        row.for_each(|_, value| square += value * value);
        if square > 0.0 { square } else { 1.0 }
    }

    /// Each example's `y f(x)`.
    pub fn margins(
        &self,
        context: &Context,
        plane: &Hyperplane,
        examples: &[Example],
    ) -> Result<Vec<f64>> {
        // Converting the weights once is cheaper than converting each row.
        let mut plane = Hyperplane { weights: copied(&plane.weights)?, ..*plane };
        if let Some(standardiser) = self.standardiser {
            standardiser.to_original(ArrayViewMut1::from(&mut plane.weights), &mut plane.intercept);
        }
        let mut margins = zeros(examples.len())?;
        let stored_per_row = with_rows!(self.x, x => x.values().len()) / self.x.n_rows();
        let chunks = examples.chunks(CHUNK).zip(margins.chunks_mut(CHUNK));
        context.for_each(chunks, examples.len() * (2 + stored_per_row / 8), |(examples, out)| {
            with_rows!(self.x, x => dispatch!(simd => for (example, out) in examples.iter().zip(out) {
                *out = f64::from(example.sign) * plane.score(simd, x.row(example.row as usize));
            }));
            Ok(())
        })?;
        Ok(margins)
    }

    /// Whether some row is in both classes, given all the `margins` from any hyperplane.
    pub fn has_duplicate(&self, margins: &[f64]) -> Result<bool> {
        let sign = |index: usize| f64::from(self.examples[index].sign);
        let scores = collect(margins.iter().enumerate().map(|(index, m)| sign(index) * m + 0.0))?;
        let pairs = duplicates::candidates(&scores, sign, |_| 0.0)?;
        Ok(pairs.iter().any(|pair| {
            with_rows!(self.x, x => {
                let [a, b] = pair.map(|index| non_zeros(x.row(self.examples[index].row as usize)));
                a.eq(b)
            })
        }))
    }
}

fn non_zeros<T: Real>(row: Row<T>) -> impl Iterator<Item = (usize, f64)> {
    let (columns, values) = parts(row);
    let column = move |entry: usize| columns.map_or(entry, |columns| columns[entry] as usize);
    let entries = values.iter().enumerate().map(move |(entry, x)| (column(entry), x.as_f64()));
    entries.filter(|&(_, x)| x != 0.0)
}

/// The columns, if the row is sparse, and the values.
#[inline(always)]
fn parts<T>(row: Row<'_, T>) -> (Option<&[u32]>, &[T]) {
    match row {
        Row::Dense(values) => (None, values),
        Row::Sparse { columns, values } => (Some(columns), values),
    }
}

#[inline(always)]
fn convert<'s, T: Real>(
    row: Row<'s, T>,
    standardiser: Option<&Standardiser>,
    scratch: &'s mut Vec<f64>,
) -> Result<Row<'s, f64>> {
    let (columns, stored) = parts(row);
    if scratch.len() < stored.len() {
        reserve(scratch, stored.len())?;
        scratch.resize(stored.len(), 0.0);
    }
    let values = &mut scratch[..stored.len()];
    for (to, from) in values.iter_mut().zip(stored) {
        *to = from.as_f64();
    }
    if let Some(standardiser) = standardiser {
        standardise_row(standardiser, columns, values);
    }
    Ok(columns.map_or(Row::Dense(values), |columns| Row::Sparse { columns, values }))
}

impl Hyperplane {
    /// Each column goes to the lane that it has in a dense row, so that storage changes no bit.
    #[inline(always)]
    pub(super) fn score<S: Simd, T: Real>(&self, simd: S, row: Row<T>) -> f64 {
        let (vectors, last) = self.weights.as_chunks::<8>();
        let (mut sums, mut rest) = (f64x8::splat(simd, 0.0), 0.0);
        if let Row::Dense(values) = row {
            let (whole, tail) = values.as_chunks::<8>();
            for (x, w) in whole.iter().zip(vectors) {
                sums += T::load_f64x8(simd, x) * f64x8::load_array_ref(simd, w);
            }
            tail.iter().zip(last).for_each(|(x, w)| rest += x.as_f64() * w);
        } else {
            let mut lanes = [0.0; 9];
            row.for_each(
                #[inline(always)]
                |column, x| {
                    let lane = if column < 8 * vectors.len() { column % 8 } else { 8 };
                    lanes[lane] += x.as_f64() * self.weights[column];
                },
            );
            (sums, rest) = (f64x8::from_slice(simd, &lanes[..8]), lanes[8]);
        }
        sums.reduce_sum() + rest + self.intercept
    }
}
