//! The one definition of each distance, in `f64` whatever the data's type.

use std::hint::select_unpredictable;

use fearless_simd::prelude::*;
use fearless_simd::{f64x8, mask64x8};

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

    /// For [`sparse_distance`](Self::sparse_distance).
    pub fn sparse(metric: &'a Metric) -> Self {
        Self { metric, point: vec![], query: vec![], weights: vec![], columns: vec![] }
    }

    /// Makes room for sparse rows that have `len` entries between them.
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

    /// The distance between two sparse rows, with the same bits as if they were dense.
    pub fn sparse_distance(&mut self, point: SparseRow, query: SparseRow) -> f64 {
        let Metric { kind, n_cols, weights, .. } = self.metric;
        if *kind == Kind::Cosine && *n_cols > SEQUENTIAL_COLUMNS && weights.is_empty() {
            let products = sparse_products(point, query);
            if are_safe(products) {
                return cosine_distance(products);
            }
        }
        self.merge(point, query);
        self.distance()
    }

    /// Lines up two sparse rows.
    fn merge(&mut self, point: SparseRow, query: SparseRow) {
        let most = point.columns.len() + query.columns.len();
        self.point.resize(most, 0.0);
        self.query.resize(most, 0.0);
        self.columns.resize(most, 0);
        let (xs, ys) = (&mut self.point[..most], &mut self.query[..most]);
        let (columns, mut i, mut j, mut len) = (&mut self.columns[..most], 0, 0, 0);
        while i < point.columns.len() && j < query.columns.len() {
            let (a, b) = (point.columns[i], query.columns[j]);
            columns[len] = a.min(b);
            (xs[len], ys[len]) =
                (only_if(a <= b, point.values[i]), only_if(b <= a, query.values[j]));
            (i, j, len) = (i + usize::from(a <= b), j + usize::from(b <= a), len + 1);
        }
        let (rest, first, own, other) =
            if i < point.columns.len() { (point, i, xs, ys) } else { (query, j, ys, xs) };
        for (&column, &value) in rest.columns[first..].iter().zip(&rest.values[first..]) {
            (columns[len], own[len], other[len]) = (column, value, 0.0);
            len += 1;
        }
        self.point.truncate(len);
        self.query.truncate(len);
        self.columns.truncate(len);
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

    /// The same bits as [`distance`](Self::distance), without a copy of the point that starts
    /// `values`. `None` unless the distance is plain Euclidean and whole vectors can be read there.
    #[inline(always)]
    pub fn distance_in_place<S: Simd, T: Real>(&self, simd: S, values: &[T]) -> Option<f64> {
        let n_cols = self.metric.n_cols;
        if self.metric.kind != Kind::Minkowski(2.0) || !self.weights.is_empty() {
            return None;
        }
        let (point, mut sum) = (values.get(..self.query.len())?, 0.0);
        if n_cols <= SEQUENTIAL_COLUMNS {
            for (x, y) in point[..n_cols].iter().zip(&self.query) {
                sum += (x.as_f64() - y) * (x.as_f64() - y);
            }
        } else {
            let [mut lanes, mut terms] = [f64x8::splat(simd, 0.0); 2];
            for (x, y) in point.as_chunks().0.iter().zip(self.query.as_chunks().0) {
                let gaps = T::load_f64x8(simd, x) - f64::load_f64x8(simd, y);
                (lanes, terms) = (lanes + terms, gaps * gaps);
            }
            // The last vector may reach into the next row.
            let is_own = mask64x8::from_bitmask(simd, 0xFF >> (point.len() - n_cols));
            sum = is_own.select(lanes + terms, lanes).reduce_sum();
        }
        SAFE_SUMS.contains(&sum).then(|| sum.sqrt())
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
        let mut products = self.products();
        if !are_safe(products) {
            rescale(&mut self.point);
            rescale(&mut self.query);
            products = self.products();
        }
        cosine_distance(products)
    }

    fn haversine(&self) -> f64 {
        let (x, y) = (&self.point, &self.query);
        let [north, east] = [0, 1].map(|axis| libm::sin(0.5 * x[axis] - 0.5 * y[axis]));
        let half_chord = north * north + libm::cos(x[0]) * libm::cos(y[0]) * east * east;
        2.0 * libm::asin(half_chord.clamp(0.0, 1.0).sqrt())
    }
}

/// [`Pair::products`] without a merge, each of whose steps has to wait for the one before.
fn sparse_products(point: SparseRow, query: SparseRow) -> [f64; 3] {
    let [mut xx, mut xy, mut yy] = [[0.0; 8]; 3];
    for (&column, y) in query.columns.iter().zip(query.values) {
        yy[column as usize % 8] += y * y;
    }
    let last = query.columns.len().saturating_sub(1);
    for (&column, x) in point.columns.iter().zip(point.values) {
        let place = query.columns[..last].partition_point(|&other| other < column);
        let y = query.values.get(place).copied().unwrap_or_default();
        xx[column as usize % 8] += x * x;
        xy[column as usize % 8] += x * only_if(query.columns.get(place) == Some(&column), y);
    }
    dispatch!(simd => [
        f64::load_f64x8(simd, &xx).reduce_sum(),
        f64::load_f64x8(simd, &xy).reduce_sum(),
        f64::load_f64x8(simd, &yy).reduce_sum(),
    ])
}

/// Whether [`cosine_distance`] can multiply these without overflow or underflow.
fn are_safe([xx, _, yy]: [f64; 3]) -> bool {
    [xx, yy].iter().all(|square| (1e-120..=1e120).contains(square))
}

fn cosine_distance([xx, xy, yy]: [f64; 3]) -> f64 {
    if xx == 0.0 || yy == 0.0 {
        return 1.0;
    }
    // For counts the square of the cosine is rounded only once, so equal angles tie exactly.
    1.0 - (xy * xy / (xx * yy)).min(1.0).sqrt().copysign(xy)
}

/// `value` or 0, without a branch, which would be as hard to predict as a sparse row's columns.
#[inline(always)]
fn only_if(keeps: bool, value: f64) -> f64 {
    f64::from_bits(select_unpredictable(keeps, value.to_bits(), 0))
}
