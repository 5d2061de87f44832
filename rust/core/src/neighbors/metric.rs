//! The definition of each distance, in `f64` whatever the data's type.

use std::ops::RangeInclusive;

use fearless_simd::f64x8;
use fearless_simd::prelude::*;

use crate::data::{Matrix, Row, Rows};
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
const LARGEST_WHOLE_POWER: f64 = 64.0;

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
    /// Each query lists its distances to the rows.
    Precomputed,
}

#[derive(Clone, Debug)]
pub struct Metric {
    pub(super) kind: Kind,
    pub(super) n_cols: usize,
    /// Empty if all are 1, as is `factors`.
    weights: Vec<f64>,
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
                metric.factors.push(if w == 0.0 { 0.0 } else { root(w, p) });
            }
            metric.weights = weights.to_vec();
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
        matches!(self.kind, Kind::Canberra | Kind::BrayCurtis)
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
fn rescale(values: &mut [f64]) {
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

fn root(value: f64, p: f64) -> f64 {
    match p {
        1.0 => value,
        2.0 => value.sqrt(),
        _ => libm::pow(value, p.recip()),
    }
}

/// A point and a query side by side, to be measured. All four are padded with zeros to whole vectors.
pub struct Pair<'a> {
    metric: &'a Metric,
    pub point: Vec<f64>,
    pub query: Vec<f64>,
    weights: Vec<f64>,
    /// For sparse rows, the column of each entry.
    columns: Vec<u32>,
}

impl<'a> Pair<'a> {
    /// Room for two dense rows.
    pub fn dense(metric: &'a Metric) -> Self {
        let mut pair = Self::sparse(metric);
        pair.weights.clone_from(&metric.weights);
        pair.pad(metric.n_cols);
        pair
    }

    /// To be filled by [`merge`](Self::merge).
    pub fn sparse(metric: &'a Metric) -> Self {
        Self { metric, point: vec![], query: vec![], weights: vec![], columns: vec![] }
    }

    fn pad(&mut self, len: usize) {
        let len = len.next_multiple_of(8);
        self.point.resize(len, 0.0);
        self.query.resize(len, 0.0);
        if !self.weights.is_empty() {
            self.weights.resize(len, 0.0);
        }
    }

    /// Lines up two sparse rows, each given as rising columns and their values.
    pub fn merge(&mut self, point: (&[u32], &[f64]), query: (&[u32], &[f64])) {
        self.point.clear();
        self.query.clear();
        self.columns.clear();
        let (mut i, mut j) = (0, 0);
        while i < point.0.len() || j < query.0.len() {
            let (a, b) = (*point.0.get(i).unwrap_or(&!0), *query.0.get(j).unwrap_or(&!0));
            self.columns.push(a.min(b));
            self.point.push(if a <= b { point.1[i] } else { 0.0 });
            self.query.push(if b <= a { query.1[j] } else { 0.0 });
            i += usize::from(a <= b);
            j += usize::from(b <= a);
        }
        self.weights.clear();
        let weights = &self.metric.weights;
        self.weights.extend(self.columns.iter().map_while(|&column| weights.get(column as usize)));
        self.pad(self.columns.len());
        self.columns.resize(self.point.len(), 0);
    }

    pub fn distance(&mut self) -> f64 {
        match self.metric.kind {
            Kind::Minkowski(f64::INFINITY) => self.largest_gap(),
            Kind::Minkowski(p) => match self.sum_of_powers(p) {
                sum if SAFE_SUMS.contains(&sum) => root(sum, p),
                _ => self.rescaled_minkowski(p),
            },
            Kind::SquaredEuclidean => self.sum_of_powers(2.0),
            Kind::Canberra | Kind::BrayCurtis => self.ratio(),
            Kind::Cosine => self.cosine(),
            Kind::Haversine => self.haversine(),
            Kind::Hamming => {
                let differing = self.point.iter().zip(&self.query).filter(|(x, y)| x != y);
                differing.count() as f64 / self.metric.n_cols as f64
            }
            Kind::Precomputed => unreachable!("precomputed distances are read, not measured"),
        }
    }

    /// `Σ wⱼ term(xⱼ, yⱼ)`, where `term(0, 0)` is 0.
    #[inline(always)]
    fn sum<S: Simd>(&self, simd: S, term: impl Fn(f64x8<S>, f64x8<S>) -> f64x8<S>) -> f64 {
        let (points, queries) = (self.point.as_chunks().0, self.query.as_chunks().0);
        let (weights, columns) = (self.weights.as_chunks().0, self.columns.as_chunks::<8>().0);
        let (mut total, mut lanes, mut scattered) = (0.0, f64x8::splat(simd, 0.0), [0.0; 8]);
        for (i, (x, y)) in points.iter().zip(queries).enumerate() {
            let mut terms = term(f64::load_f64x8(simd, x), f64::load_f64x8(simd, y));
            if let Some(weights) = weights.get(i) {
                terms *= f64::load_f64x8(simd, weights);
            }
            if self.metric.n_cols <= SEQUENTIAL_COLUMNS {
                total = terms.to_array().iter().fold(total, |total, term| total + term);
            } else if let Some(columns) = columns.get(i) {
                for (&column, term) in columns.iter().zip(terms.to_array()) {
                    scattered[column as usize % 8] += term;
                }
            } else {
                lanes += terms;
            }
        }
        total + (lanes + f64::load_f64x8(simd, &scattered)).reduce_sum()
    }

    fn sum_of_powers(&self, p: f64) -> f64 {
        dispatch!(simd => match p {
            2.0 => self.sum(simd, #[inline(always)] |x, y| (x - y) * (x - y)),
            1.0 => self.sum(simd, #[inline(always)] |x, y| (x - y).abs()),
            _ => self.sum(simd, #[inline(always)] |x, y| power((x - y).abs(), p)),
        })
    }

    fn ratio(&self) -> f64 {
        let c = self.metric.shrinkage();
        dispatch!(simd => if self.metric.kind == Kind::Canberra {
            self.sum(simd, #[inline(always)] |x, y| {
                share((x * c - y * c).abs(), (x * c).abs() + (y * c).abs())
            })
        } else {
            let part = self.sum(simd, #[inline(always)] |x, y| (x * c - y * c).abs());
            let whole = self.sum(simd, #[inline(always)] |x, y| (x * c + y * c).abs());
            if part == 0.0 { 0.0 } else { part / whole }
        })
    }

    /// `wⱼ^(1/p) |xⱼ − yⱼ|` for the columns that count.
    fn gaps(&self) -> impl Iterator<Item = f64> {
        self.point.iter().zip(&self.query).enumerate().filter_map(|(i, (x, y))| {
            let factor = self.metric.factor(self.columns.get(i).map_or(i, |&j| j as usize));
            (factor > 0.0).then(|| factor * (x - y).abs())
        })
    }

    fn largest_gap(&self) -> f64 {
        self.gaps().fold(0.0, |largest, gap| if gap > largest { gap } else { largest })
    }

    /// The distance in units of the largest gap, for when the powers underflow or overflow.
    fn rescaled_minkowski(&self, p: f64) -> f64 {
        let largest = self.largest_gap();
        if largest == 0.0 || largest == f64::INFINITY {
            return largest;
        }
        let unit = if p <= LARGEST_WHOLE_POWER { power_of_two(largest) } else { largest };
        root(self.gaps().map(|gap| libm::pow(gap / unit, p)).sum(), p) * unit
    }

    /// `x·x`, `x·y` and `y·y`.
    fn products(&self) -> [f64; 3] {
        dispatch!(simd => [
            self.sum(simd, #[inline(always)] |x, _| x * x),
            self.sum(simd, #[inline(always)] |x, y| x * y),
            self.sum(simd, #[inline(always)] |_, y| y * y),
        ])
    }

    fn cosine(&mut self) -> f64 {
        let [mut xx, mut xy, mut yy] = self.products();
        if ![xx, yy].iter().all(|square| (1e-120..=1e120).contains(square)) {
            rescale(&mut self.point);
            rescale(&mut self.query);
            [xx, xy, yy] = self.products();
        }
        if xx == 0.0 || yy == 0.0 {
            return 1.0;
        }
        // For counts the square of the cosine is rounded only once, so equal angles tie exactly.
        1.0 - (xy * xy / (xx * yy)).min(1.0).sqrt().copysign(xy)
    }

    fn haversine(&self) -> f64 {
        let (x, y) = (&self.point, &self.query);
        let [north, east] = [0, 1].map(|axis| libm::sin(0.5 * x[axis] - 0.5 * y[axis]));
        let half_chord = north * north + libm::cos(x[0]) * libm::cos(y[0]) * east * east;
        2.0 * libm::asin(half_chord.clamp(0.0, 1.0).sqrt())
    }
}
