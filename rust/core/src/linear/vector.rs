//! Arithmetic on parameter vectors, which are long for wide data.

use crate::numeric::Row;
use crate::{Context, Result, dispatch};

/// Elements per item of parallel work.
pub const CHUNK: usize = 1 << 13;

pub fn add_to(total: &mut [f64], part: &[f64]) {
    add_scaled(total, 1.0, part);
}

/// `total += scale × part`.
pub fn add_scaled(total: &mut [f64], scale: f64, part: &[f64]) {
    dispatch!(_ => Row::Dense(part).add_scaled_to(scale, total));
}

pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    dispatch!(simd => Row::Dense(a).dot(simd, b))
}

/// `total += scale × part`, then `total · other`, in one trip through memory.
pub fn add_scaled_then_dot(
    context: &Context,
    total: &mut [f64],
    (scale, part): (f64, &[f64]),
    other: &[f64],
) -> Result<f64> {
    context.fold(
        total.chunks_mut(CHUNK).zip(part.chunks(CHUNK)).zip(other.chunks(CHUNK)),
        part.len() / 2,
        |((total, part), other)| {
            add_scaled(total, scale, part);
            Ok(dot(total, other))
        },
        0.0,
        |sum, term| *sum += term,
    )
}

pub fn difference(a: &[f64], b: &[f64]) -> Vec<f64> {
    a.iter().zip(b).map(|(a, b)| a - b).collect()
}

/// Subtracts from each of the rows, of length `width`, their mean.
pub fn centre_rows(rows: &mut [f64], width: usize) {
    let (mut mean, share) = (vec![0.0; width], width as f64 / rows.len() as f64);
    rows.chunks(width).for_each(|row| add_scaled(&mut mean, share, row));
    rows.chunks_mut(width).for_each(|row| add_scaled(row, -1.0, &mean));
}
