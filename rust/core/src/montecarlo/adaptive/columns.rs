//! Points as a matrix with a row for each axis, so that loops run along the points and vectorise.

// A function passed by name is called through a shim, which is compiled for the baseline.
#![allow(clippy::redundant_closure)]

use fearless_simd::f64x8;
use fearless_simd::prelude::*;
use ndarray::{Array2, ArrayRef2, ArrayView2};

use crate::memory::zeros_array;
use crate::simd::elementary::{exp, ln};
use crate::{Result, dispatch};

const PIECE: usize = 256;

/// The values of all the points on one axis.
#[inline(always)]
pub fn column(points: &ArrayRef2<f64>, axis: usize) -> &[f64] {
    points.row(axis).to_slice().expect("an axis is contiguous")
}

#[inline(always)]
pub fn column_mut(points: &mut ArrayRef2<f64>, axis: usize) -> &mut [f64] {
    points.row_mut(axis).into_slice().expect("an axis is contiguous")
}

/// From a matrix with a row for each point.
pub fn from_rows(rows: ArrayView2<f64>) -> Result<Array2<f64>> {
    let mut points = zeros_array((rows.ncols(), rows.nrows()))?;
    points.assign(&rows.t());
    Ok(points)
}

/// Sets each value to `update(value, other)`. The results go through a buffer, which nothing that
/// `update` reads can overlap: that is what lets the loop vectorise.
pub fn update_with(values: &mut [f64], others: &[f64], update: impl Fn(f64, f64) -> f64) {
    dispatch!(_ => {
        let mut results = [0.0; PIECE];
        for (values, others) in values.chunks_mut(PIECE).zip(others.chunks(PIECE)) {
            for ((result, &value), &other) in results.iter_mut().zip(&*values).zip(others) {
                *result = update(value, other);
            }
            values.copy_from_slice(&results[..values.len()]);
        }
    });
}

/// The same for `update(value)`.
pub fn update(values: &mut [f64], update: impl Fn(f64) -> f64) {
    dispatch!(_ => {
        let mut results = [0.0; PIECE];
        for values in values.chunks_mut(PIECE) {
            for (result, &value) in results.iter_mut().zip(&*values) {
                *result = update(value);
            }
            values.copy_from_slice(&results[..values.len()]);
        }
    });
}

pub fn take_exps(values: &mut [f64]) {
    dispatch!(simd => update_lanes(simd, values, #[inline(always)] |lanes| exp(lanes)));
}

pub fn take_logs(values: &mut [f64]) {
    dispatch!(simd => update_lanes(simd, values, #[inline(always)] |lanes| ln(lanes)));
}

#[inline(always)]
fn update_lanes<S: Simd>(simd: S, values: &mut [f64], update: impl Fn(f64x8<S>) -> f64x8<S>) {
    let (whole, rest) = values.as_chunks_mut::<8>();
    for lanes in whole {
        *lanes = update(f64x8::from_slice(simd, lanes)).to_array();
    }
    if !rest.is_empty() {
        let mut padded = [1.0; 8];
        padded[..rest.len()].copy_from_slice(rest);
        padded = update(f64x8::from_slice(simd, &padded)).to_array();
        rest.copy_from_slice(&padded[..rest.len()]);
    }
}
