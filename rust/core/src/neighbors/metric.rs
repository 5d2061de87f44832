//! The distances, and the space in which each is searched.

use std::ops::RangeInclusive;

use fearless_simd::f64x8;
use fearless_simd::prelude::*;

use crate::data::{Matrix, Row, Rows};
use crate::memory::{collect, copied};
use crate::simd::Real;
use crate::simd::elementary::{exp, ln};
use crate::{Result, dispatch, ensure, with_rows};

/// Up to this many columns, terms are added in order, as a tree's leaves add them. Beyond it column
/// `j` goes to partial sum `j mod 8`. Either way zeros change nothing, so sparse rows agree.
pub const SEQUENTIAL_COLUMNS: usize = 32;

/// A sum of powers in this range has lost nothing to underflow or overflow.
pub const SAFE_SUMS: RangeInclusive<f64> = 1e-180..=1e300;

/// Weights that cannot lift an underflowed power into [`SAFE_SUMS`].
const WEIGHTS: RangeInclusive<f64> = 1e-100..=1e100;

/// Whole exponents up to this one are products, which keeps ties between whole numbers exact.
pub const LARGEST_WHOLE_POWER: f64 = 64.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// `(Σ wⱼ |xⱼ − yⱼ|ᵖ)^(1/p)`.
    Minkowski(f64),
    /// `Σ (xⱼ − yⱼ)²`.
    SquaredEuclidean,
    /// `1 − x·y / (‖x‖ ‖y‖)`, and 1 if either row is zero.
    Cosine,
    /// The angle between two (latitude, longitude) pairs in radians.
    Haversine,
    /// The share of columns that differ.
    Hamming,
    /// `Σ |xⱼ − yⱼ| / (|xⱼ| + |yⱼ|)`, where 0 / 0 is 0.
    Canberra,
    /// `Σ |xⱼ − yⱼ| / Σ |xⱼ + yⱼ|`, where 0 / 0 is 0.
    BrayCurtis,
    /// The Euclidean distance over the columns that are not NaN in either row, scaled up to all.
    NanEuclidean,
    /// Each query lists its distances to the rows.
    Precomputed,
}

#[derive(Debug)]
pub struct Metric {
    pub(super) kind: Kind,
    pub(super) n_cols: usize,
    /// Empty if all are 1, as is `factors`.
    pub(super) weights: Vec<f64>,
    /// `wⱼ^(1/p)`, by which a column's differences are stretched.
    pub(super) factors: Vec<f64>,
}

impl Metric {
    pub fn new(kind: Kind, weights: Option<&[f64]>, n_cols: usize) -> Result<Self> {
        ensure!(
            kind != Kind::Haversine || n_cols == 2,
            "the haversine distance needs 2 columns, latitude and longitude, but X has {n_cols}"
        );
        let mut metric = Self { kind, n_cols, weights: Vec::new(), factors: Vec::new() };
        let Kind::Minkowski(p) = kind else {
            ensure!(weights.is_none(), "only the Minkowski distance takes the weights w");
            return Ok(metric);
        };
        ensure!(p >= 1.0, "p must be at least 1, got {p}");
        if let Some(weights) = weights {
            ensure!(
                weights.len() == n_cols,
                "w has {} weights, but X has {n_cols} columns",
                weights.len()
            );
            for &w in weights {
                ensure!(
                    w == 0.0 || WEIGHTS.contains(&w),
                    "each weight in w must be 0 or between 1e-100 and 1e100, got {w:?}"
                );
            }
            metric.factors =
                collect(weights.iter().map(|&w| if w == 0.0 { 0.0 } else { root(w, p) }))?;
            metric.weights = copied(weights)?;
        }
        Ok(metric)
    }

    #[inline(always)]
    pub(super) fn factor(&self, column: usize) -> f64 {
        self.factors.get(column).copied().unwrap_or(1.0)
    }

    /// Whether rows are searched as points on the unit sphere, where chords rank them.
    pub(super) fn is_spherical(&self) -> bool {
        matches!(self.kind, Kind::Cosine | Kind::Haversine)
    }

    /// Whether the distance is a ratio, which no gap in a column bounds.
    pub(super) fn is_ratio(&self) -> bool {
        matches!(self.kind, Kind::Canberra | Kind::BrayCurtis | Kind::NanEuclidean)
    }

    /// A power of two that keeps the sums of a [ratio](Self::is_ratio) from overflowing.
    #[inline(always)]
    pub(super) fn shrinkage(&self) -> f64 {
        0.25 / self.n_cols.next_power_of_two() as f64
    }

    /// The length of the points that [`embed`](Self::embed) writes.
    pub(super) fn n_dims(&self) -> usize {
        self.n_cols + usize::from(self.is_spherical())
    }

    /// A row as a point of the space that is searched. For the cosine, rows of zeros get the last
    /// axis to themselves, at a right angle to all other rows.
    #[inline(always)]
    pub(super) fn embed(&self, matrix: Matrix, row: usize, point: &mut [f64]) {
        load_row(matrix, row, point);
        match self.kind {
            Kind::Cosine => {
                let (direction, last) = point.split_at_mut(self.n_cols);
                last[0] = if normalise(direction) { 0.0 } else { 1.0 };
            }
            Kind::Haversine => {
                let (height, radius) = libm::sincos(point[0]);
                let (sin, cos) = libm::sincos(point[1]);
                point.copy_from_slice(&[radius * cos, radius * sin, height]);
            }
            _ => {}
        }
    }
}

/// Writes a row to the start of `values`.
#[inline(always)]
pub fn load_row(matrix: Matrix, row: usize, values: &mut [f64]) {
    with_rows!(matrix, rows => match rows.row(row) {
        Row::Dense(row) => values.iter_mut().zip(row).for_each(|(to, from)| *to = from.as_f64()),
        sparse => {
            values[..rows.n_cols()].fill(0.0);
            sparse.for_each(|column, value| values[column] = value.as_f64());
        }
    })
}

/// Scales `values` to length 1. Returns false if they are all zero.
pub fn normalise(values: &mut [f64]) -> bool {
    dispatch!(simd => {
        let mut square = Row::Dense(values).dot(simd, values);
        if !SAFE_SUMS.contains(&square) {
            rescale(values);
            square = Row::Dense(values).dot(simd, values);
        }
        let scale = if square > 0.0 { square.sqrt().recip() } else { 0.0 };
        values.iter_mut().for_each(|value| *value *= scale);
        square > 0.0
    })
}

/// Brings the largest magnitude to between 1 and 2, without rounding.
pub fn rescale(values: &mut [f64]) {
    let unit = power_of_two(values.iter().fold(0.0, |largest, value| value.abs().max(largest)));
    values.iter_mut().for_each(|value| *value /= unit);
}

/// The largest power of two that is at most `value`; 0.5 for 0 and infinity.
pub fn power_of_two(value: f64) -> f64 {
    libm::ldexp(0.5, libm::frexp(value).1)
}

/// `gapᵖ`.
#[inline(always)]
pub fn power<S: Simd>(gap: f64x8<S>, p: f64) -> f64x8<S> {
    if !is_whole_power(p) {
        return exp(ln(gap) * p);
    }
    let mut power = gap;
    for _ in 1..p as u32 {
        power *= gap;
    }
    power
}

#[inline(always)]
pub fn is_whole_power(p: f64) -> bool {
    p <= LARGEST_WHOLE_POWER && f64::from(p as u32) == p
}

/// `part / whole`, and 0 where the part is.
#[inline(always)]
pub fn share<S: Simd>(part: f64x8<S>, whole: f64x8<S>) -> f64x8<S> {
    part.simd_eq(0.0).select(part, part / whole)
}

pub fn root(value: f64, p: f64) -> f64 {
    match p {
        1.0 => value,
        2.0 => value.sqrt(),
        _ => libm::pow(value, p.recip()),
    }
}
