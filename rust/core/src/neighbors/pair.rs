//! The one definition of each distance, in `f64` whatever the data's type.

use fearless_simd::f64x8;
use fearless_simd::prelude::*;

use super::metric::{
    Kind, LARGEST_WHOLE_POWER, Metric, SAFE_SUMS, SEQUENTIAL_COLUMNS, power, power_of_two, rescale,
    root, share,
};
use super::missing;
use crate::memory::reserve;
use crate::simd::Real;
use crate::{Result, dispatch};

/// The non-zero entries of a row, by rising column.
#[derive(Clone, Copy)]
pub struct SparseRow<'a> {
    pub columns: &'a [u32],
    pub values: &'a [f64],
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
    pub fn dense(metric: &'a Metric) -> Result<Self> {
        let mut pair = Self::sparse(metric);
        pair.reset_values(metric.n_cols)?;
        pair.weights.extend_from_slice(&metric.weights);
        pair.pad(metric.n_cols);
        Ok(pair)
    }

    /// To be filled by [`merge`](Self::merge).
    pub fn sparse(metric: &'a Metric) -> Self {
        Self { metric, point: vec![], query: vec![], weights: vec![], columns: vec![] }
    }

    /// Makes room to [`merge`](Self::merge) rows that have `len` entries between them.
    pub fn make_room(&mut self, len: usize) -> Result<()> {
        self.columns.clear();
        reserve(&mut self.columns, len.next_multiple_of(8))?;
        self.reset_values(len)
    }

    fn reset_values(&mut self, len: usize) -> Result<()> {
        let in_use = if self.metric.weights.is_empty() { 2 } else { 3 };
        for values in [&mut self.point, &mut self.query, &mut self.weights].into_iter().take(in_use)
        {
            values.clear();
            reserve(values, len.next_multiple_of(8))?;
        }
        Ok(())
    }

    fn pad(&mut self, len: usize) {
        let len = len.next_multiple_of(8);
        self.point.resize(len, 0.0);
        self.query.resize(len, 0.0);
        if !self.weights.is_empty() {
            self.weights.resize(len, 0.0);
        }
    }

    /// Lines up two sparse rows.
    pub fn merge(&mut self, point: SparseRow, query: SparseRow) {
        self.point.clear();
        self.query.clear();
        self.columns.clear();
        let (mut i, mut j) = (0, 0);
        while i < point.columns.len() || j < query.columns.len() {
            let (a, b) =
                (*point.columns.get(i).unwrap_or(&!0), *query.columns.get(j).unwrap_or(&!0));
            self.columns.push(a.min(b));
            self.point.push(if a <= b { point.values[i] } else { 0.0 });
            self.query.push(if b <= a { query.values[j] } else { 0.0 });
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
            Kind::NanEuclidean => {
                dispatch!(_ => missing::distance(&self.point[..self.metric.n_cols], &self.query))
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
