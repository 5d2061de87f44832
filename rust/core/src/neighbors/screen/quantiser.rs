//! Centres and scales rows for their `coding`, and says how far a query's estimates can be trusted.
//!
//! The centre and the one scale come from a small sample, and ignore its outliers. They only decide
//! how tight the bounds are, so no pass over the data is spent on them.

use std::sync::Arc;

use fearless_simd::f64x8;
use fearless_simd::prelude::*;

use super::coding::{Coding, LANES, LONGEST, RowSummary, SHORTEST, SINGLE_ERROR, WORDS_LENGTH};
use crate::data::Matrix;
use crate::memory::{collect, copied, filled};
use crate::neighbors::filter::{Filter, Slack};
use crate::neighbors::grouping::sampled_rows;
use crate::neighbors::metric::{Kind, Metric, power_of_two};
use crate::simd::Real;
use crate::{Result, dispatch};

/// The estimates of a longer query say nothing.
const LONGEST_QUERY: f64 = 1e4;

/// Under [`Coding::Minima`], a typical row's largest value is from one to two times this.
const TYPICAL_MINIMA: f64 = 2048.0;

/// Maps a point to `u`.
pub struct Quantiser {
    pub metric: Arc<Metric>,
    pub coding: Coding,
    /// Padded with zeros to whole vectors, as is `stretch`.
    centre: Vec<f64>,
    /// `scale` times each column's factor.
    stretch: Vec<f64>,
    scale: f64,
}

/// Each column's median of medians of three, of as many of `points` as make a power of three.
/// It needs no branch: exact medians would add a sixth to a search of a few wide rows.
fn rough_median(points: &[f64], n_dims: usize) -> Result<Vec<f64>> {
    let third = points.len() / n_dims / 3;
    if third == 0 {
        return copied(&points[..n_dims]);
    }
    let part = |i: usize| rough_median(&points[i * third * n_dims..][..third * n_dims], n_dims);
    let (mut a, b, c) = (part(0)?, part(1)?, part(2)?);
    let lesser = |a: f64, b: f64| if a < b { a } else { b };
    let greater = |a: f64, b: f64| if a > b { a } else { b };
    for ((a, b), c) in a.iter_mut().zip(b).zip(c) {
        *a = greater(lesser(*a, b), lesser(greater(*a, b), c));
    }
    Ok(a)
}

impl Quantiser {
    pub fn depth(&self) -> usize {
        self.coding.depth(self.metric.n_dims())
    }

    /// Centred on the mean of a sample without its outliers. `None` if the coding cannot serve.
    pub fn new(metric: &Arc<Metric>, data: Matrix, coding: Coding) -> Result<Option<Self>> {
        let (n_rows, n_dims) = (data.n_rows(), metric.n_dims());
        if n_dims > coding.most_dims() {
            return Ok(None);
        }
        let n_sampled = n_rows.min((n_rows / 64).clamp(9, 81));
        let mut sample = filled(0.0, n_sampled * n_dims)?;
        for (row, point) in sampled_rows(n_sampled, n_rows).zip(sample.chunks_exact_mut(n_dims)) {
            metric.embed(data, row, point);
        }
        let median = rough_median(&sample, n_dims)?;
        let reach = |point: &[f64]| {
            (0..n_dims).map(|j| metric.factor(j) * (point[j] - median[j]).abs()).fold(0.0, f64::max)
        };
        let mut by_reach: Vec<_> = sample.chunks_exact(n_dims).map(|p| (reach(p), p)).collect();
        by_reach.sort_by(|a, b| a.0.total_cmp(&b.0));
        let apart = &by_reach[by_reach.partition_point(|&(reach, _)| reach == 0.0)..];
        let typical = apart.get(apart.len() / 2).map_or(1.0, |&(reach, _)| reach);
        let usual = &by_reach[..by_reach.partition_point(|&(reach, _)| reach <= 2.0 * typical)];
        let padded = n_dims.next_multiple_of(LANES);
        let (mut centre, share) = (filled(0.0, padded)?, (usual.len() as f64).recip());
        centre[..n_dims].copy_from_slice(&median);
        for (_, point) in usual {
            for ((centre, value), median) in centre.iter_mut().zip(*point).zip(&median) {
                *centre += (value - median) * share;
            }
        }
        let unit = if coding == Coding::Minima { TYPICAL_MINIMA } else { 1.0 };
        let scale = unit / power_of_two(typical);
        let stretch =
            collect((0..padded).map(|j| if j < n_dims { metric.factor(j) * scale } else { 0.0 }))?;
        // Squared distances that overflow or underflow tie, which their estimates would not show.
        let most = if metric.kind == Kind::SquaredEuclidean { 1e100 } else { 1e280 };
        let in_range = |value: &f64| (1.0 / most..=most).contains(value);
        let usable = in_range(&typical)
            && (0..n_dims).all(|j| metric.factor(j) == 0.0 || in_range(&stretch[j]));
        Ok(usable.then_some(Self { metric: metric.clone(), coding, centre, stretch, scale }))
    }

    /// The same centre and scale, for bytes in place of words.
    pub fn in_bytes(&self) -> Result<Self> {
        let (centre, stretch) = (copied(&self.centre)?, copied(&self.stretch)?);
        Ok(Self { metric: self.metric.clone(), coding: Coding::Bytes, centre, stretch, ..*self })
    }

    /// Scratch space for [`round`](Self::round).
    pub fn new_point(&self) -> Result<Vec<f64>> {
        filled(0.0, self.centre.len())
    }

    /// Writes the `m` of a row, and may spoil up to [`LANES`] values after it.
    pub fn round(
        &self,
        matrix: Matrix,
        row: usize,
        point: &mut [f64],
        m: &mut [u32],
    ) -> RowSummary {
        let n_dims = self.metric.n_dims();
        dispatch!(simd => {
            self.metric.embed(matrix, row, &mut point[..n_dims]);
            let columns = self.centre.as_chunks().0.iter().zip(self.stretch.as_chunks().0);
            for (values, (centre, stretch)) in point.as_chunks_mut().0.iter_mut().zip(columns) {
                let stretch = f64x8::load_array_ref(simd, stretch);
                let offsets = f64::load_f64x8(simd, values) - f64::load_f64x8(simd, centre);
                stretch.simd_gt(0.0).select(offsets * stretch, stretch).store_array(values);
            }
            self.coding.round(simd, point, n_dims, m)
        })
    }

    pub fn slack(&self, filter: &Filter, query: RowSummary) -> Slack {
        let mut slack = Slack { error_bound: query.error_bound, scale: self.scale, ..filter.slack };
        if self.coding == Coding::Minima {
            // Distances that underflow are rounded.
            return Slack { floor: slack.floor * self.scale, ..slack };
        }
        let embedding = if filter.metric.is_spherical() { slack.floor.sqrt() } else { 0.0 };
        let margin = 4.0 * SHORTEST + 2.0 * embedding * self.scale;
        let is_screened = query.length < LONGEST_QUERY;
        if self.coding == Coding::Bytes {
            // The margin is tiny, and `(√e + margin)² ≤ 1.0001 (e + 10⁴ margin²)` needs no root.
            slack.ratio *= 1.0001;
            slack.floor = if is_screened { 1e4 * margin * margin } else { f64::INFINITY };
        } else {
            let error = 0.52 * (self.metric.n_dims() as f64).sqrt() / WORDS_LENGTH;
            slack.ratio *= ((1.0 + error) / (1.0 - error)).powi(2) / (1.0 - 4.0 * SINGLE_ERROR);
            slack.floor = 6.0 * SINGLE_ERROR * query.base;
            slack.margin = margin + 4.0 * error * query.length;
            slack.ceiling = if is_screened { (0.5 * LONGEST).powi(2) } else { 0.0 };
        }
        slack
    }
}
