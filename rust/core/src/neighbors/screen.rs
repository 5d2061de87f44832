//! Brute force for Euclidean distances, screened in 16-bit integers.
//!
//! Rows are centred, and each is rounded to a multiple `û = s m` of a vector `m` of integers. Each
//! row has its own `s`, so an outlier costs the others no precision: `‖û − u‖ ≤ ε ‖û‖`. The products
//! of the `m` are exact, and give `D² = ‖û − v̂‖²` in `f32`, biased low by at most
//! `2δ (‖û‖² + ‖v̂‖²)`. Since `‖û‖ ≤ ‖v̂‖ + D`, both errors are bounded by the query alone:
//!
//! ```text
//! estimate ≤ D² ≤ (estimate + 6δ ‖v̂‖²) / (1 − 4δ)        | ‖u − v‖ − D | ≤ ε (2 ‖v̂‖ + D)
//! ```

use std::ops::Range;

use fearless_simd::f32x16;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::collect::{Collector, Neighbor};
use super::filter::{BLOCK, Filter, Slack};
use super::metric::{Metric, Pair, power_of_two};
use super::search::{Emit, Search};
use crate::numeric::buffer::filled;
use crate::numeric::tile::{I16Pair, Panels, TILE_ROWS, for_each_tile, write_row};
use crate::numeric::{Buffer, Matrix, Row};
use crate::runtime::blocks;
use crate::{Context, Result, dispatch};

const PANEL: usize = 16;

/// The length of each `m`. Entries fit `i16` and products `i32`.
const LENGTH: f64 = 32_000.0;

/// `δ`: eight roundings to `f32`.
const SINGLE_ERROR: f64 = 4.0 * f32::EPSILON as f64;

/// Lengths, relative to a typical row's, whose squares `f32` holds. Shorter rows are rounded to
/// zero. Longer ones are only known to be far from any query shorter than `LONGEST_QUERY`.
const SHORTEST: f64 = 1e-15;
const LONGEST: f64 = 1e15;
const LONGEST_QUERY: f64 = 1e4;

/// The packed rows that all of a block's queries sweep while those stay in cache.
const SWEEP_BYTES: usize = 128 << 10;

/// Processor cycles to compare one query with every row.
pub fn cycles(n_rows: usize, n_dims: usize) -> f64 {
    n_rows as f64 * (0.036 * n_dims as f64 + 0.25)
}

/// Maps a point to `u`.
struct Frame {
    centre: Vec<f64>,
    /// `scale` times each column's factor.
    stretch: Vec<f64>,
    scale: f64,
}

/// A rounded row's `s` and `‖û‖²`.
#[derive(Clone, Copy, Default)]
struct Size {
    step: f32,
    square: f64,
}

impl Frame {
    /// From the medians of a sample, which outliers do not move. `None` at the ends of `f64`'s range.
    fn new(metric: &Metric, data: Matrix) -> Result<Option<Self>> {
        let (n_rows, n_dims) = (data.n_rows(), metric.n_dims());
        let n_sampled = n_rows.min(31);
        let mut sample = filled(0.0, n_sampled * n_dims)?;
        for (i, point) in sample.chunks_exact_mut(n_dims).enumerate() {
            metric.embed(data, i * n_rows / n_sampled, point);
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
        Ok(usable.then_some(Self { centre, stretch, scale }))
    }

    /// Writes the `m` of an embedded point, which it overwrites.
    fn round(&self, point: &mut [f64], rounded: &mut [I16Pair]) -> Size {
        let rounded: &mut [i16] = bytemuck::cast_slice_mut(rounded);
        dispatch!(simd => {
            for ((value, centre), &stretch) in point.iter_mut().zip(&self.centre).zip(&self.stretch) {
                *value = if stretch > 0.0 { (*value - centre) * stretch } else { 0.0 };
            }
            let length = Row::Dense(point).dot(simd, point).sqrt();
            if !(SHORTEST..LONGEST).contains(&length) {
                rounded.fill(0);
                return Size { step: 0.0, square: if length < SHORTEST { 0.0 } else { LONGEST.powi(2) } };
            }
            let step = (length / LENGTH) as f32;
            let (per_step, mut square) = (f64::from(step).recip(), 0);
            for (integer, value) in rounded.iter_mut().zip(&*point) {
                // Adding 1.5 × 2⁵² leaves the nearest integer in the low bits.
                *integer = (value * per_step + 6_755_399_441_055_744.0).to_bits() as i16;
                square += i32::from(*integer).pow(2);
            }
            Size { step, square: f64::from(square) * f64::from(step).powi(2) }
        })
    }

    fn slack(&self, filter: &Filter, point_slack: Slack, size: Size) -> Slack {
        let error = 0.52 * (self.centre.len() as f64).sqrt() / LENGTH;
        let length = size.square.sqrt();
        let embedding = if filter.metric.is_spherical() { point_slack.floor.sqrt() } else { 0.0 };
        let ratio = ((1.0 + error) / (1.0 - error)).powi(2) / (1.0 - 4.0 * SINGLE_ERROR);
        Slack {
            ratio: ratio * point_slack.ratio,
            floor: 6.0 * SINGLE_ERROR * size.square,
            margin: 4.0 * (error * length + SHORTEST) + 2.0 * embedding * self.scale,
            ceiling: if length < LONGEST_QUERY { (0.5 * LONGEST).powi(2) } else { 0.0 },
            scale: self.scale,
        }
    }
}

pub struct Screen {
    frame: Frame,
    panels: Panels<I16Pair>,
    /// For each panel, its rows' `s` and `(1 − δ) ‖û‖²`. The latter is infinite for padding.
    sizes: Buffer<[[f32; PANEL]; 2]>,
}

/// One query on its way through the rows.
struct Lane<'a> {
    number: usize,
    twice_step: f32,
    /// `(1 − δ) ‖v̂‖²`
    square: f64,
    collector: Collector<'a>,
}

impl Lane<'_> {
    /// The least `square − estimate` of a candidate.
    #[inline(always)]
    fn threshold(&self) -> f32 {
        let exact = self.square - self.collector.limit;
        ((exact - exact.abs() * SINGLE_ERROR) as f32).max(f32::MIN)
    }
}

type MeasureFor<'a> = &'a mut dyn FnMut(usize, &mut [Neighbor]);

impl Screen {
    /// `None` where 16 bits cannot serve.
    pub fn new(context: &Context, metric: &Metric, data: Matrix) -> Result<Option<Self>> {
        let (n_rows, n_dims) = (data.n_rows(), metric.n_dims());
        let frame = if n_dims <= 1 << 20 { Frame::new(metric, data)? } else { None };
        let Some(frame) = frame else { return Ok(None) };
        let depth = n_dims.div_ceil(2);
        let mut panels = Panels::zeros(n_rows, depth)?;
        let mut sizes = Buffer::<[[f32; PANEL]; 2]>::zeros(panels.n_panels())?;
        let run = (2048 / depth).max(1);
        let runs = panels.chunks_mut(run).zip(sizes.chunks_mut(run));
        context.for_each_with(
            runs.zip(blocks(n_rows, run * PANEL)),
            n_rows * (n_dims + 20),
            || Ok((filled(0.0, n_dims)?, filled(I16Pair::default(), depth)?)),
            |(point, rounded), ((panels, sizes), rows)| {
                sizes.fill([[0.0; PANEL], [f32::INFINITY; PANEL]]);
                for (i, row) in rows.enumerate() {
                    dispatch!(_ => metric.embed(data, row, point));
                    let size = frame.round(point, rounded);
                    write_row(panels, depth, i, rounded.iter().copied());
                    let [steps, squares] = &mut sizes[i / PANEL];
                    steps[i % PANEL] = size.step;
                    squares[i % PANEL] = (size.square * (1.0 - SINGLE_ERROR)) as f32;
                }
                Ok(())
            },
        )?;
        Ok(Some(Self { frame, panels, sizes }))
    }

    /// Queries that sweep the rows together.
    pub fn query_block(&self) -> usize {
        TILE_ROWS * (SWEEP_BYTES / (TILE_ROWS * 4 * self.panels.depth())).clamp(4, 16)
    }

    pub fn search(&self, search: &Search, queries: Range<usize>, emit: Emit) -> Result<()> {
        let (filter, metric, depth) = (search.filter, &search.filter.metric, self.panels.depth());
        let mut rounded = filled(I16Pair::default(), queries.len() * depth)?;
        let mut point = filled(0.0, metric.n_dims())?;
        let mut lanes = Vec::with_capacity(queries.len());
        for (number, rounded) in queries.zip(rounded.chunks_exact_mut(depth)) {
            metric.embed(search.queries, number, &mut point);
            let point_slack = filter.slack_for(&point);
            let size = self.frame.round(&mut point, rounded);
            let (twice_step, square) = (2.0 * size.step, size.square * (1.0 - SINGLE_ERROR));
            lanes.push(Lane { number, twice_step, square, collector: search.collector() });
            let collector = &mut lanes.last_mut().expect("just pushed").collector;
            collector.start(search.radius(number), self.frame.slack(filter, point_slack, size));
        }
        let mut pair = Pair::dense(metric);
        let measure: MeasureFor = &mut |query, found| search.measure_rows(&mut pair, query, found);
        for panels in blocks(self.panels.n_panels(), SWEEP_BYTES / (4 * PANEL * depth) / 4 * 4 + 4)
        {
            search.context.check()?;
            let (groups, rest) = lanes.as_chunks_mut::<TILE_ROWS>();
            let (grouped, single) = rounded.split_at(groups.len() * TILE_ROWS * depth);
            for (group, rounded) in groups.iter_mut().zip(grouped.chunks(TILE_ROWS * depth)) {
                dispatch!(simd => sweep(simd, self, panels.clone(), group, rounded, measure));
            }
            for (lane, rounded) in rest.iter_mut().zip(single.chunks(depth)) {
                let group = std::array::from_mut(lane);
                dispatch!(simd => sweep(simd, self, panels.clone(), group, rounded, measure));
            }
        }
        for Lane { number, collector, .. } in &mut lanes {
            let (found, counted) = collector.finish(&mut |found| measure(*number, found))?;
            emit(*number, found, counted)?;
        }
        Ok(())
    }
}

/// Offers some panels to `ROWS` queries.
#[simd]
fn sweep<S: Simd, const ROWS: usize>(
    simd: S,
    screen: &Screen,
    panels: Range<usize>,
    lanes: &mut [Lane; ROWS],
    rounded: &[I16Pair],
    measure: MeasureFor,
) {
    let depth = screen.panels.depth();
    let rows: [_; ROWS] = std::array::from_fn(|r| &rounded[r * depth..][..depth]);
    let twice_steps = lanes.each_ref().map(|lane| lane.twice_step);
    let mut thresholds = lanes.each_ref().map(Lane::threshold);
    let sizes = &screen.sizes[..];
    for_each_tile(
        simd,
        rows,
        &screen.panels,
        panels,
        #[inline(always)]
        |panel, products| {
            let [steps, squares] = &sizes[panel];
            let steps = f32x16::load_array_ref(simd, steps);
            let squares = f32x16::load_array_ref(simd, squares);
            let mut closeness = [[0.0; PANEL]; ROWS];
            let mut hits = 0u32;
            for r in 0..ROWS {
                // Fused or not, the rounding is within `δ`, and no result depends on it.
                let product: f32x16<S> = products[r].to_float();
                let values = (product * steps).mul_sub(twice_steps[r], squares);
                values.store_array(&mut closeness[r]);
                let (low, high) = values.split();
                hits |= u32::from(low.max(high).simd_ge(thresholds[r]).to_bitmask() != 0) << r;
            }
            while hits != 0 {
                let r = hits.trailing_zeros() as usize;
                hits &= hits - 1;
                admit(simd, &mut lanes[r], &closeness[r], &mut thresholds[r], panel, measure);
            }
        },
    );
}

#[inline(never)]
fn admit<S: Simd>(
    simd: S,
    lane: &mut Lane,
    closeness: &[f32; PANEL],
    threshold: &mut f32,
    panel: usize,
    measure: MeasureFor,
) {
    simd.vectorize(
        #[inline(always)]
        || {
            let passed = f32x16::load_array_ref(simd, closeness).simd_ge(*threshold).to_bitmask();
            let mut estimates = [0.0; BLOCK];
            for (estimate, &closeness) in estimates.iter_mut().zip(closeness) {
                let difference = lane.square - f64::from(closeness);
                *estimate = if difference > 0.0 { difference } else { 0.0 };
            }
            let measure = &mut |found: &mut [Neighbor]| measure(lane.number, found);
            lane.collector.admit(simd, &estimates, passed as u32, (panel * PANEL) as u32, measure);
            *threshold = lane.threshold();
        },
    );
}
