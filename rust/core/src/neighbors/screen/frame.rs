//! Rounds rows to 16-bit integers, with a bound on the error.
//!
//! Rows are centred, and each is rounded to a multiple `û = s m` of a vector `m` of integers. Each
//! row has its own `s`, so an outlier costs the others no precision: `‖û − u‖ ≤ ε ‖û‖`. The products
//! of the `m` are exact, and give `D² = ‖û − v̂‖²` in `f32`, biased low by at most
//! `2δ (‖û‖² + ‖v̂‖²)`. Since `‖û‖ ≤ ‖v̂‖ + D`, both errors are bounded by the query alone:
//!
//! ```text
//! estimate ≤ D² ≤ (estimate + 6δ ‖v̂‖²) / (1 − 4δ)        | ‖u − v‖ − D | ≤ ε (2 ‖v̂‖ + D)
//! ```

use crate::neighbors::filter::{Filter, Slack};
use crate::neighbors::grouping::sampled_rows;
use crate::neighbors::metric::{Metric, power_of_two};
use crate::numeric::buffer::filled;
use crate::numeric::tile::I16Pair;
use crate::numeric::{Matrix, Row};
use crate::{Result, dispatch};

/// `ε` grows as the root of the number of dimensions.
const MOST_DIMS: usize = 1 << 20;

/// The length of each `m`. Entries fit `i16` and products `i32`.
const LENGTH: f64 = 32_000.0;

/// `δ`: eight roundings to `f32`.
pub const SINGLE_ERROR: f64 = 4.0 * f32::EPSILON as f64;

/// Lengths, relative to a typical row's, whose squares `f32` holds. Shorter rows are rounded to
/// zero. Longer ones are only known to be far from any query shorter than `LONGEST_QUERY`.
const SHORTEST: f64 = 1e-15;
const LONGEST: f64 = 1e15;
const LONGEST_QUERY: f64 = 1e4;

/// Maps a point to `u`.
pub struct Frame {
    pub metric: Metric,
    centre: Vec<f64>,
    /// `scale` times each column's factor.
    stretch: Vec<f64>,
    scale: f64,
}

/// A rounded row's `s` and `‖û‖²`.
#[derive(Clone, Copy, Default)]
pub struct Size {
    pub step: f32,
    pub square: f64,
    /// Whether, as a query, its estimates say nothing.
    is_blind: bool,
}

impl Frame {
    /// The number of pairs in a rounded row.
    pub fn depth(&self) -> usize {
        self.centre.len().div_ceil(2)
    }

    /// From the medians of a sample, which outliers do not move. `None` if 16 bits cannot serve.
    pub fn new(metric: &Metric, data: Matrix) -> Result<Option<Self>> {
        let (n_rows, n_dims) = (data.n_rows(), metric.n_dims());
        if n_dims > MOST_DIMS {
            return Ok(None);
        }
        let n_sampled = n_rows.min(31);
        let mut sample = filled(0.0, n_sampled * n_dims)?;
        for (row, point) in sampled_rows(n_sampled, n_rows).zip(sample.chunks_exact_mut(n_dims)) {
            metric.embed(data, row, point);
        }
        let median = |mut values: Vec<f64>| {
            let middle = values.len() / 2;
            (!values.is_empty()).then(|| *values.select_nth_unstable_by(middle, f64::total_cmp).1)
        };
        let column = |j: usize| sample[j..].iter().step_by(n_dims).copied().collect();
        let centre: Vec<f64> = (0..n_dims).filter_map(|j| median(column(j))).collect();
        let reach = |point: &[f64]| {
            (0..n_dims).map(|j| metric.factor(j) * (point[j] - centre[j]).abs()).fold(0.0, f64::max)
        };
        let reaches = sample.chunks_exact(n_dims).map(reach).filter(|&reach| reach > 0.0);
        let typical = median(reaches.collect()).unwrap_or(1.0);
        let scale = power_of_two(typical).recip();
        let stretch: Vec<f64> = (0..n_dims).map(|j| metric.factor(j) * scale).collect();
        let in_range = |value: &f64| (1e-280..=1e280).contains(value);
        let usable = in_range(&typical)
            && (0..n_dims).all(|j| metric.factor(j) == 0.0 || in_range(&stretch[j]));
        Ok(usable.then_some(Self { metric: metric.clone(), centre, stretch, scale }))
    }

    /// Writes the `m` of a row. `point` is scratch space.
    pub fn round(
        &self,
        matrix: Matrix,
        row: usize,
        point: &mut [f64],
        rounded: &mut [I16Pair],
    ) -> Size {
        let rounded: &mut [i16] = bytemuck::cast_slice_mut(rounded);
        dispatch!(simd => {
            self.metric.embed(matrix, row, point);
            let is_blind = self.metric.is_zero_under_cosine(point);
            let columns = self.centre.iter().zip(&self.stretch);
            for (value, (centre, &stretch)) in point.iter_mut().zip(columns) {
                *value = if stretch > 0.0 { (*value - centre) * stretch } else { 0.0 };
            }
            let length = Row::Dense(point).dot(simd, point).sqrt();
            if !(SHORTEST..LONGEST).contains(&length) {
                rounded.fill(0);
                let square = if length < SHORTEST { 0.0 } else { LONGEST.powi(2) };
                return Size { step: 0.0, square, is_blind };
            }
            let step = (length / LENGTH) as f32;
            let (per_step, mut square) = (f64::from(step).recip(), 0);
            for (integer, value) in rounded.iter_mut().zip(&*point) {
                // Adding 1.5 × 2⁵² leaves the nearest integer in the low bits.
                *integer = (value * per_step + 6_755_399_441_055_744.0).to_bits() as i16;
                square += i32::from(*integer).pow(2);
            }
            Size { step, square: f64::from(square) * f64::from(step).powi(2), is_blind }
        })
    }

    pub fn slack(&self, filter: &Filter, size: Size) -> Slack {
        let error = 0.52 * (self.centre.len() as f64).sqrt() / LENGTH;
        let length = size.square.sqrt();
        let embedding = if filter.metric.is_spherical() { filter.slack.floor.sqrt() } else { 0.0 };
        let ratio = ((1.0 + error) / (1.0 - error)).powi(2) / (1.0 - 4.0 * SINGLE_ERROR);
        let is_screened = length < LONGEST_QUERY && !size.is_blind;
        Slack {
            ratio: ratio * filter.slack.ratio,
            floor: 6.0 * SINGLE_ERROR * size.square,
            margin: 4.0 * (error * length + SHORTEST) + 2.0 * embedding * self.scale,
            ceiling: if is_screened { (0.5 * LONGEST).powi(2) } else { 0.0 },
            scale: self.scale,
        }
    }
}
