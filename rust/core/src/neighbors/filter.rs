//! Cheap estimates of distance, and how far they can be trusted.
//!
//! A tree estimates every metric by one of four norms, without its root. With `c = d^|1/p − 1/q|`, the
//! Minkowski norms `p` and `q` in `d` dimensions are within a factor `c` of each other.

use std::f64::consts::PI;
use std::sync::Arc;

use fearless_simd::f64x8;
use fearless_simd::prelude::*;

use super::metric::{Kind, Metric, SAFE_SUMS, SEQUENTIAL_COLUMNS, power, share};
use super::missing::block_squares;
use crate::simd::Real;

/// Points estimated at once.
pub const BLOCK: usize = 32;

/// Larger powers overflow and underflow too readily to serve as estimates.
const LARGEST_POWER: f64 = 16.0;

pub type Estimates<S> = [f64x8<S>; BLOCK / 8];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Norm {
    Sum,
    Squares,
    Largest,
    Count,
    /// The rest are the metric's own sums, for brute force.
    Power(f64),
    Canberra,
    BrayCurtis,
    SharedSquares,
}

impl Norm {
    pub fn closest_to(metric: &Metric) -> Self {
        match metric.kind {
            Kind::Minkowski(..1.34) | Kind::Precomputed => Self::Sum,
            Kind::Minkowski(4.0..) => Self::Largest,
            Kind::Hamming => Self::Count,
            Kind::Canberra => Self::Canberra,
            Kind::BrayCurtis => Self::BrayCurtis,
            Kind::NanEuclidean => Self::SharedSquares,
            _ => Self::Squares,
        }
    }

    pub fn for_brute_force(metric: &Metric) -> Self {
        match metric.kind {
            Kind::Minkowski(p) if p != 1.0 && p != 2.0 && p <= LARGEST_POWER => Self::Power(p),
            _ => Self::closest_to(metric),
        }
    }

    /// The least that a gap in one column contributes.
    #[inline(always)]
    pub fn term(self, gap: f64) -> f64 {
        match self {
            Self::Sum | Self::Largest => gap.abs(),
            Self::Squares => gap * gap,
            Self::Count => f64::from(gap != 0.0),
            Self::Power(p) => libm::pow(gap.abs(), p),
            Self::Canberra | Self::BrayCurtis | Self::SharedSquares => 0.0,
        }
    }
}

/// A row no farther than one whose estimate is `e` has an estimate of at most
/// `ratio (√(e + floor) + margin)²`, provided that, with a margin, `e` is below `ceiling`.
#[derive(Clone, Copy, Debug)]
pub struct Slack {
    pub ratio: f64,
    pub floor: f64,
    pub margin: f64,
    pub ceiling: f64,
    /// What must be added to an estimate, with its row's own error bound, before it counts as `e`.
    pub error_bound: f64,
    /// The estimates are of distances multiplied by this.
    pub scale: f64,
}

impl Slack {
    #[inline(always)]
    pub fn widen(&self, estimate: f64) -> f64 {
        if self.margin > 0.0 {
            return self.widen_with_margin(estimate);
        }
        (estimate + self.floor) * self.ratio
    }

    /// Out of line, or the root would be taken whether or not there is a margin.
    #[inline(never)]
    fn widen_with_margin(&self, estimate: f64) -> f64 {
        let widened = ((estimate + self.floor).sqrt() + self.margin).powi(2) * self.ratio;
        if estimate < self.ceiling { widened } else { f64::INFINITY }
    }

    /// An estimate that widens to less than `limit`; negative if there is none.
    pub fn narrow(&self, limit: f64) -> f64 {
        let root = (limit.min(self.ceiling) / self.ratio.powi(2)).sqrt() - self.margin;
        root * root.abs() - self.floor
    }
}

#[derive(Clone, Debug)]
pub struct Filter {
    pub metric: Arc<Metric>,
    pub norm: Norm,
    /// The slack that rounding needs.
    pub slack: Slack,
    /// What estimating one norm by another adds to `slack.ratio`.
    pub spread: f64,
    /// The most that the estimating norm can be, relative to the distance.
    stretch: f64,
    /// Whether [`estimate`](Self::estimate) rounds exactly as the metric does.
    is_exact: bool,
}

impl Filter {
    pub fn new(metric: Arc<Metric>, norm: Norm) -> Self {
        let n_cols = metric.n_cols as f64;
        let (mut stretch, mut spread) = (1.0, 1.0);
        let mut is_exact = matches!(metric.kind, Kind::Hamming | Kind::NanEuclidean);
        if let Kind::Minkowski(p) = metric.kind {
            let (q, power) = match norm {
                Norm::Squares => (2.0, 2),
                Norm::Largest => (f64::INFINITY, 1),
                Norm::Power(q) => (q, 1),
                _ => (1.0, 1),
            };
            let factor = libm::pow(n_cols, (p.recip() - q.recip()).abs());
            (stretch, spread) = (if p > q { factor } else { 1.0 }, factor.powi(power));
            let same_order = metric.n_cols <= SEQUENTIAL_COLUMNS || norm == Norm::Largest;
            is_exact = p == q && same_order && metric.factors.is_empty();
        }
        let rounding = 8.0 * (n_cols + 16.0) * f64::EPSILON;
        let slack = Slack {
            ratio: 1.0 + 1e-9 + rounding,
            floor: if metric.is_spherical() { rounding } else { f64::MIN_POSITIVE },
            margin: 0.0,
            ceiling: f64::MAX,
            error_bound: 0.0,
            scale: 1.0,
        };
        Self { metric, norm, slack, spread, stretch, is_exact }
    }

    /// Whether the estimates are plain squared Euclidean distances.
    pub fn is_plain(&self) -> bool {
        self.norm == Norm::Squares && self.metric.factors.is_empty()
    }

    /// The largest estimate, before rounding, of a row within `distance`.
    pub fn estimate_at(&self, distance: f64, scale: f64) -> f64 {
        match self.metric.kind {
            Kind::Minkowski(_) => self.norm.term(distance * scale * self.stretch),
            Kind::SquaredEuclidean => distance * scale * scale,
            Kind::NanEuclidean => distance * distance,
            Kind::Cosine => 2.0 * distance * scale * scale,
            Kind::Haversine => (2.0 * libm::sin(0.5 * distance.min(PI)) * scale).powi(2),
            Kind::Hamming => distance * self.metric.n_cols as f64,
            Kind::Canberra | Kind::BrayCurtis | Kind::Precomputed => distance,
        }
    }

    /// The distance, where it follows from what [`estimate`](Self::estimate) returned.
    #[inline(always)]
    pub fn distance_from(&self, estimate: f64) -> Option<f64> {
        match self.norm {
            _ if !self.is_exact => None,
            Norm::Squares | Norm::SharedSquares => {
                SAFE_SUMS.contains(&estimate).then(|| estimate.sqrt())
            }
            Norm::Sum => SAFE_SUMS.contains(&estimate).then_some(estimate),
            Norm::Largest => Some(estimate),
            Norm::Count => Some(estimate / self.metric.n_cols as f64),
            _ => None,
        }
    }

    /// The estimates of the [`BLOCK`] points whose column `j` starts at `points[j * stride]`.
    /// The norm is one of a tree's, and `PLAIN` promises [`is_plain`](Self::is_plain).
    #[inline(always)]
    pub fn estimate<S: Simd, T: Real, const PLAIN: bool>(
        &self,
        simd: S,
        query: &[f64],
        points: &[T],
        stride: usize,
    ) -> Estimates<S> {
        let zero = f64x8::splat(simd, 0.0);
        let mut sums = [zero; BLOCK / 8];
        for (column, &coordinate) in query.iter().enumerate() {
            let values = points[column * stride..][..BLOCK].as_chunks().0;
            let factor = if PLAIN { 1.0 } else { self.metric.factor(column) };
            macro_rules! update {
                (|$sum:ident, $gap:ident| $updated:expr) => {
                    for (sum, values) in sums.iter_mut().zip(values) {
                        let $gap = (f64x8::splat(simd, coordinate) - T::load_f64x8(simd, values));
                        let $sum = *sum;
                        *sum = $updated;
                    }
                };
            }
            match if PLAIN { Norm::Squares } else { self.norm } {
                _ if factor == 0.0 => {}
                Norm::Sum => update!(|sum, gap| sum + (gap * factor).abs()),
                Norm::Squares => update!(|sum, gap| sum + (gap * factor) * (gap * factor)),
                Norm::Largest => update!(|sum, gap| sum.max((gap * factor).abs())),
                _ => update!(|sum, gap| sum + gap.simd_eq(0.0).select(zero, zero + 1.0)),
            }
        }
        sums
    }

    /// As [`estimate`](Self::estimate), under any norm, for points that are stored block by block.
    #[inline(always)]
    pub fn estimate_block<S: Simd>(&self, simd: S, query: &[f64], block: &[f64]) -> Estimates<S> {
        let (block, shrinkage) = (block.as_chunks().0, self.metric.shrinkage());
        // `Σ term` over the columns that count, where `x` is eight points' values and `y` the query's.
        macro_rules! sums {
            (|$x:ident, $y:ident, $factor:pat_param| $term:expr) => {{
                let mut sums = [f64x8::splat(simd, 0.0); BLOCK / 8];
                for (column, (&$y, values)) in query.iter().zip(block).enumerate() {
                    let factor = self.metric.factor(column);
                    if factor > 0.0 {
                        for (sum, $x) in sums.iter_mut().zip(load(simd, values)) {
                            let $factor = factor;
                            *sum += $term;
                        }
                    }
                }
                sums
            }};
        }
        match self.norm {
            Norm::Power(3.0) => sums!(|x, y, factor| power(((x - y) * factor).abs(), 3.0)),
            Norm::Power(p) => sums!(|x, y, factor| power(((x - y) * factor).abs(), p)),
            Norm::Canberra => sums!(|x, y, _| {
                let (x, y) = (x * shrinkage, y * shrinkage);
                share((x - y).abs(), x.abs() + y.abs())
            }),
            Norm::BrayCurtis => {
                let mut parts = sums!(|x, y, _| (x * shrinkage - y * shrinkage).abs());
                let wholes = sums!(|x, y, _| (x * shrinkage + y * shrinkage).abs());
                for (part, whole) in parts.iter_mut().zip(wholes) {
                    *part = share(*part, whole);
                }
                parts
            }
            Norm::SharedSquares => {
                block_squares(simd, query.iter().copied().enumerate(), bytemuck::cast_slice(block))
            }
            _ => self.estimate::<S, f64, false>(simd, query, block.as_flattened(), BLOCK),
        }
    }
}

/// One bit for each estimate that is at most `limit`.
#[inline(always)]
pub fn at_most<S: Simd>(estimates: &Estimates<S>, limit: f64) -> u32 {
    let [a, b, c, d] = estimates;
    let low = a.simd_le(limit).narrow(b.simd_le(limit)).to_bitmask();
    let high = c.simd_le(limit).narrow(d.simd_le(limit)).to_bitmask();
    (low | high << 16) as u32
}

/// One bit for each of the first `count` points of a block.
#[inline(always)]
pub fn first(count: usize) -> u32 {
    ((1u64 << count.min(BLOCK)) - 1) as u32
}

#[inline(always)]
pub fn load<S: Simd, T: Real>(simd: S, values: &[T; BLOCK]) -> Estimates<S> {
    let mut vectors = [f64x8::splat(simd, 0.0); BLOCK / 8];
    for (vector, values) in vectors.iter_mut().zip(values.as_chunks().0) {
        *vector = T::load_f64x8(simd, values);
    }
    vectors
}
