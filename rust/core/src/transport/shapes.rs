//! The two non-linear layers of a flow, each of which changes one parameter, and their fitting.
//!
//! Both turn linear far out, so that the t's tails are never raised to an exponential or a power.

use ndarray::{Array1, Array2, ArrayView1};

use super::covariance::second_moments;
use crate::Result;
use crate::linalg::Cholesky;
use crate::memory::{collect, zeros_array};

/// A column's quantiles at −2, −1, 0, 1 and 2 standard deviations of a normal.
#[derive(Clone, Copy)]
pub struct Quantiles(pub [f64; 5]);

impl Quantiles {
    pub fn of(column: ArrayView1<f64>) -> Result<Self> {
        let mut values = collect(column.iter().copied())?;
        let count = values.len() as f64;
        let ranks = [0.02275, 0.15866, 0.5, 0.84134, 0.97725].map(|p| (p * count) as usize);
        // Each selection works within the part that the ones before it have left.
        let last = values.len() - 1;
        let [far_left, left, middle, right, far_right] = ranks;
        let mut select = |low: usize, rank: usize, high: usize| {
            *values[low..=high].select_nth_unstable_by(rank - low, f64::total_cmp).1
        };
        let median = select(0, middle, last);
        let (lower, upper) = (select(0, left, middle), select(middle, right, last));
        Ok(Self([select(0, far_left, left), lower, median, upper, select(right, far_right, last)]))
    }

    pub fn median(self) -> f64 {
        self.0[2]
    }

    pub fn spread(self) -> f64 {
        (self.0[3] - self.0[1]) / 2.0
    }
}

/// `u = location ± scale (e^(g |y|) − 1) / g`, with its own growth `g` on each side. Opposite
/// growths give a log-normal's skew, and two positive ones heavy tails.
#[derive(Clone, Copy)]
pub struct Warp {
    pub index: usize,
    pub location: f64,
    pub scale: f64,
    /// Left and right. Never 0.
    pub growth: [f64; 2],
}

impl Warp {
    /// The `|y|` from which a side goes straight on. A short side does so early, since a chain sticks
    /// wherever the proposal's tail is too short.
    #[inline]
    fn knot(growth: f64) -> f64 {
        if growth > 0.0 { 3.5 } else { 1.5 }
    }

    /// Returns the log-slope, less `ln scale`.
    #[inline]
    pub fn apply(&self, row: &mut [f64]) -> f64 {
        let y = row[self.index];
        let growth = self.growth[usize::from(y > 0.0)];
        let curved = y.abs().min(Self::knot(growth));
        let slope = (growth * curved).exp();
        let distance = (slope - 1.0) / growth + slope * (y.abs() - curved);
        row[self.index] = self.location + self.scale * distance.copysign(y);
        growth * curved
    }

    /// The inverse of [`apply`](Self::apply), which returns the same.
    #[inline]
    pub fn undo(&self, row: &mut [f64]) -> f64 {
        let offset = (row[self.index] - self.location) / self.scale;
        let growth = self.growth[usize::from(offset > 0.0)];
        let (knot, curved) = (Self::knot(growth), (1.0 + growth * offset.abs()).ln() / growth);
        if curved <= knot {
            row[self.index] = curved.copysign(offset);
            return growth * curved;
        }
        let slope = (growth * knot).exp();
        row[self.index] = (knot + (offset.abs() - (slope - 1.0) / growth) / slope).copysign(offset);
        growth * knot
    }

    /// The warp that matches these quantiles, if they differ from a normal's by more than the noise
    /// in `effective` draws.
    pub fn fit(index: usize, quantiles: Quantiles, effective: f64) -> Option<Self> {
        let [far_left, left, location, right, far_right] = quantiles.0;
        let sides =
            [(location - left, location - far_left), (right - location, far_right - location)];
        let distance = |growth: f64, y: f64| (growth * y).exp_m1() / growth;
        let limit = |growth: f64| growth.abs().max(1e-3).copysign(growth).clamp(-1.5, 2.5);
        let [left_scale, right_scale] =
            sides.map(|(near, far)| near / distance(limit((far / near - 1.0).ln()), 1.0));
        let scale = (left_scale * right_scale).sqrt();
        // With one slope at the median, each side's growth is set by its far quantile.
        let growth = sides.map(|(_, far)| {
            let (mut low, mut high) = (-1.5, 2.5);
            for _ in 0..12 {
                let middle = limit((low + high) / 2.0);
                *(if scale * distance(middle, 2.0) < far { &mut low } else { &mut high }) = middle;
            }
            low
        });
        let strength =
            ((growth[0] - growth[1]).abs() / 2.0).max((growth[0] + growth[1]).abs() / 6.0);
        let matters = strength > (2.5 / effective.sqrt()).max(0.03);
        (matters && scale.is_normal()).then_some(Self { index, location, scale, growth })
    }
}

/// The child's location and scale follow its parent: `u = a + b t + c t² + e^(g t) y`, where `t` is
/// the parent in standard units. This straightens a banana or a funnel.
#[derive(Clone, Copy)]
pub struct Bend {
    pub child: usize,
    pub parent: usize,
    pub parent_location: f64,
    pub parent_scale: f64,
    /// `a`, `b` and `c`.
    pub path: [f64; 3],
    /// `g`
    pub growth: f64,
}

/// The `|t|` from which a bend goes straight on.
const BEND_KNOT: f64 = 5.0;

/// With more parameters, trying all their pairs costs more than it is likely to gain.
const MOST_BENT_DIMENSIONS: usize = 100;

impl Bend {
    /// `1`, `t` and `t²` (continued as a line), and `t` up to the knot.
    #[inline(always)]
    fn terms(&self, parent: f64) -> ([f64; 3], f64) {
        let t = (parent - self.parent_location) / self.parent_scale;
        let curved = t.clamp(-BEND_KNOT, BEND_KNOT);
        ([1.0, t, curved * (2.0 * t - curved)], curved)
    }

    /// The child's location and log-scale, at this value of the parent.
    #[inline(always)]
    pub fn given(&self, parent: f64) -> (f64, f64) {
        let (([_, t, square], curved), [a, b, c]) = (self.terms(parent), self.path);
        (a + b * t + c * square, self.growth * curved)
    }

    #[inline]
    fn at(&self, row: &[f64]) -> (f64, f64) {
        self.given(row[self.parent])
    }

    /// Returns the log-slope.
    #[inline]
    pub fn apply(&self, row: &mut [f64]) -> f64 {
        let (location, log_scale) = self.at(row);
        row[self.child] = location + log_scale.exp() * row[self.child];
        log_scale
    }

    /// The inverse of [`apply`](Self::apply), which returns the same.
    #[inline]
    pub fn undo(&self, row: &mut [f64]) -> f64 {
        let (location, log_scale) = self.at(row);
        row[self.child] = (row[self.child] - location) * (-log_scale).exp();
        log_scale
    }

    /// The bends that `rows` call for, at most one per child, in the order in which they apply.
    pub fn fit_all(rows: &[f64], quantiles: &[Quantiles], effective: f64) -> Result<Vec<Self>> {
        let d = quantiles.len();
        if d > MOST_BENT_DIMENSIONS {
            return Ok(Vec::new());
        }
        let least_gain = ((4.0 + 2.0 * (d as f64).ln()) / effective).max(0.015);
        let mut pairs = gains(rows, quantiles)?;
        pairs.retain(|pair| pair.gain > least_gain);
        pairs.sort_unstable_by(|a, b| b.gain.total_cmp(&a.gain));
        let mut parents = vec![None; d];
        let ancestors = |parents: &[Option<usize>], of| {
            std::iter::successors(Some(of), |&index: &usize| parents[index]).collect::<Vec<_>>()
        };
        for Pair { child, parent, .. } in pairs {
            if parents[child].is_none() && !ancestors(&parents, parent).contains(&child) {
                parents[child] = Some(parent);
            }
        }
        let mut bends = Vec::new();
        for (child, parent) in (0..d).filter_map(|child| Some((child, parents[child]?))) {
            bends.extend(Self::fit(rows, quantiles, child, parent, effective)?);
        }
        bends.sort_by_cached_key(|bend| ancestors(&parents, bend.child).len());
        Ok(bends)
    }

    /// Weighted least squares for the path, in turn with a regression of `ln |residual|` on `t`.
    ///
    /// Terms of the path that could be noise are left out. In a funnel's neck they would carry the
    /// proposals past a target far narrower than any draw has shown.
    fn fit(
        rows: &[f64],
        quantiles: &[Quantiles],
        child: usize,
        parent: usize,
        effective: f64,
    ) -> Result<Option<Self>> {
        const LEAST_SQUARED_SCORE: f64 = 16.0;
        let mut bend = Self {
            child,
            parent,
            parent_location: quantiles[parent].median(),
            parent_scale: quantiles[parent].spread(),
            path: [quantiles[child].median(), 0.0, 0.0],
            growth: 0.0,
        };
        let rows = rows.chunks(quantiles.len());
        for _ in 0..2 {
            bend.fit_growth(rows.clone());
            let (mut normal, mut path, mut squares) = ([[0.0; 3]; 3], [0.0; 3], 0.0);
            for row in rows.clone() {
                let (terms, offset) =
                    (bend.terms(row[parent]).0, row[child] - quantiles[child].median());
                let weight = (-2.0 * bend.at(row).1).exp();
                squares += weight * offset * offset;
                for i in 0..3 {
                    path[i] += weight * terms[i] * offset;
                    (0..3).for_each(|j| normal[i][j] += weight * terms[i] * terms[j]);
                }
            }
            let Some(normal) = Cholesky::new(Array2::from(normal.to_vec()))? else {
                return Ok(None);
            };
            let mut path = Array1::from(path.to_vec());
            // Each is now what its term explains beyond those before it.
            normal.solve_lower(path.view_mut());
            let noise = (squares - path.dot(&path)) / effective;
            let is_noise = |term: &&mut f64| term.powi(2) < LEAST_SQUARED_SCORE * noise;
            path.iter_mut().skip(1).rev().take_while(is_noise).for_each(|term| *term = 0.0);
            normal.solve_upper(path.view_mut());
            bend.path = [path[0] + quantiles[child].median(), path[1], path[2]];
        }
        bend.fit_growth(rows);
        Ok(bend.growth.is_finite().then_some(bend))
    }

    fn fit_growth<'a>(&mut self, rows: impl Iterator<Item = &'a [f64]>) {
        let [mut n, mut sum_t, mut sum_tt, mut sum_y, mut sum_ty] = [0.0; 5];
        for row in rows {
            let (t, y) =
                (self.terms(row[self.parent]).1, (row[self.child] - self.at(row).0).abs().ln());
            if y.is_finite() {
                (n, sum_t, sum_tt) = (n + 1.0, sum_t + t, sum_tt + t * t);
                (sum_y, sum_ty) = (sum_y + y, sum_ty + t * y);
            }
        }
        self.growth =
            ((n * sum_ty - sum_t * sum_y) / (n * sum_tt - sum_t * sum_t)).clamp(-3.0, 3.0);
    }
}

/// Two parameters that a bend could join.
struct Pair {
    child: usize,
    parent: usize,
    /// Roughly what the bend would add to the log-likelihood of a draw.
    gain: f64,
}

/// Each pair's gain, by the child's partial correlation with `t²`, and that of `√|child|` with `t`.
fn gains(rows: &[f64], quantiles: &[Quantiles]) -> Result<Vec<Pair>> {
    let d = quantiles.len();
    let mut features = zeros_array((rows.len() / d, 3 * d + 1))?;
    features.column_mut(3 * d).fill(1.0);
    for (row, mut features) in rows.chunks(d).zip(features.outer_iter_mut()) {
        for (i, (value, quantiles)) in row.iter().zip(quantiles).enumerate() {
            let t = ((value - quantiles.median()) / quantiles.spread()).clamp(-4.0, 4.0);
            (features[i], features[d + i], features[2 * d + i]) = (t, t * t, t.abs().sqrt());
        }
    }
    let sums = second_moments(features.view(), 1.0)?;
    let totals = sums.row(3 * d);
    let covariance = |i: usize, j: usize| sums[(i, j)] - totals[i] * totals[j] / totals[3 * d];
    let correlation = |i, j| covariance(i, j) / (covariance(i, i) * covariance(j, j)).sqrt();
    // The squared correlation of `a` and `b`, once both are cleared of `given`.
    let partial = |a, b, given| {
        let (with_a, with_b): (f64, f64) = (correlation(a, given), correlation(b, given));
        (correlation(a, b) - with_a * with_b).powi(2)
            / ((1.0 - with_a * with_a) * (1.0 - with_b * with_b))
    };
    let pairs = (0..d).flat_map(|child| (0..d).map(move |parent| (child, parent)));
    let gain = |(child, parent): (usize, usize)| {
        let curve = partial(child, d + parent, parent);
        let widening = partial(2 * d + child, parent, child);
        Pair { child, parent, gain: -0.5 * ((1.0 - curve) * (1.0 - widening)).max(1e-9).ln() }
    };
    collect(pairs.filter(|(child, parent)| child != parent).map(gain))
}
