//! Brute force for Euclidean and Manhattan distances, screened in small integers.
//!
//! `quantiser` and `coding` round the rows, as the `plan` says. Where the data has structure, `cells`
//! lets a query pass over most rows; otherwise all rows form one cell. A block of queries visits the
//! cells in turn, and those that need a cell scan it together while it is in cache. A `sample`
//! of the rows tells each query how far to look.

mod cells;
mod coding;
mod packed;
mod plan;
mod quantiser;
mod sample;

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{f32x16, i32x16, mask32x16};
use fearless_simd_macros::simd;

use self::cells::Cells;
pub use self::coding::Coding;
use self::coding::SINGLE_ERROR;
use self::packed::{Coded, CodedPanels, PADDING, PANEL, Packed, Rounded, with_panels};
pub use self::plan::Plan;
use self::quantiser::Quantiser;
use self::sample::{Sample, radius_at};
use super::collect::{ALL, Collector, Neighbor};
use super::distance::Pair;
use super::duplicates::Duplicates;
use super::filter::BLOCK;
use super::grouping::Grouping;
use super::search::{Emit, Search};
use crate::data::Matrix;
use crate::memory::{filled, push, with_capacity};
use crate::runtime::blocks;
use crate::simd::prefetch;
use crate::simd::tile::{Panels, TILE_ROWS};
use crate::{Context, Result, dispatch};

/// The most packed rows, and the most rounded queries, that meet while they stay in cache.
const CACHED_BYTES: usize = 128 << 10;

pub struct Screen {
    quantiser: Quantiser,
    packed: Packed,
    cells: Option<Cells>,
    sample: Option<Sample>,
    /// The first panel of each cell, and the end of the last.
    starts: Vec<usize>,
    pub cycles: f64,
}

/// One query on its way through the rows.
struct Lane<'a> {
    number: usize,
    /// `1 − δ` times its base.
    base: f64,
    /// Whether it searches a guessed radius, less than the one asked for.
    is_guessing: bool,
    collector: Collector<'a>,
}

impl Lane<'_> {
    /// The least closeness, `base − estimate`, of a candidate.
    #[inline(always)]
    fn threshold(&self) -> f32 {
        let exact = self.base - self.collector.limit;
        ((exact - exact.abs() * SINGLE_ERROR) as f32).max(f32::MIN)
    }
}

/// Queries that go through the cells together.
struct Block<'a> {
    rounded: Rounded,
    lanes: Vec<Lane<'a>>,
    /// Measures the candidates of the query with the given number.
    measure: &'a mut dyn FnMut(usize, &mut [Neighbor]),
}

impl Screen {
    pub fn new(
        context: &Context,
        mut plan: Plan,
        data: Matrix,
        duplicates: &Duplicates,
    ) -> Result<Self> {
        let n_cells = plan.pivots.as_ref().map_or(1, |pivots| pivots.len());
        let (mut rows, mut starts) = (with_capacity(data.n_rows() + PANEL * n_cells)?, vec![0]);
        let mut add_cell = |members: &mut dyn Iterator<Item = u32>| {
            rows.extend(members.filter(|&row| duplicates.keeps(row)));
            rows.resize(rows.len().next_multiple_of(PANEL), PADDING);
            starts.push(rows.len() / PANEL);
        };
        let cells = if let Some(pivots) = plan.pivots.take() {
            let (cells, grouping) = Cells::new(context, &plan.quantiser, data, pivots)?;
            for cell in 0..cells.pivots.len() {
                add_cell(&mut grouping.members(cell).iter().copied());
            }
            Some(cells)
        } else {
            // Samples come first. Among sorted rows, a query would else keep meeting nearer ones.
            let every = |step| (0..data.n_rows() as u32).step_by(step);
            let finer = every(16).filter(|row| row % 256 != 0);
            add_cell(&mut every(256).chain(finer).chain(every(1).filter(|row| row % 16 != 0)));
            None
        };
        let sample = Sample::new(context, &plan, data, &rows, n_cells)?;
        let Plan { quantiser, cycles, .. } = plan;
        let packed = Packed::new(context, &quantiser, data, rows)?;
        Ok(Self { quantiser, packed, cells, sample, starts, cycles })
    }

    pub fn coding(&self) -> Coding {
        self.quantiser.coding
    }

    pub fn has_cells(&self) -> bool {
        self.cells.is_some()
    }

    fn block_len(&self) -> usize {
        TILE_ROWS * (CACHED_BYTES / (TILE_ROWS * 4 * self.quantiser.depth())).clamp(4, 16)
    }

    /// The most queries worth searching in one call. With cells, more can be sorted better.
    pub fn batch_len(&self) -> usize {
        self.block_len() * if self.cells.is_some() { 64 } else { 2 }
    }

    pub fn search(&self, search: &Search, queries: Range<usize>, emit: Emit) -> Result<()> {
        let order = match &self.cells {
            Some(Cells { pivots, .. }) if queries.len() > self.block_len() => {
                let (context, rows) = (search.context, queries.clone());
                let homes =
                    pivots.assign(context, &self.quantiser, search.queries, rows, |_, _, _| ())?;
                Grouping::new(&homes, pivots.len())?.order
            }
            _ => Grouping::of_one_key(queries.len())?.order,
        };
        let sample = self.sample.as_ref().filter(|_| search.k != ALL);
        let left = self.answer(search, queries.start, &order, sample, emit)?;
        if !left.is_empty() {
            self.answer(search, queries.start, &left, None, emit)?;
        }
        Ok(())
    }

    /// Answers the queries at these offsets from `first`. Returns those whose guess fell short.
    fn answer(
        &self,
        search: &Search,
        first: usize,
        order: &[u32],
        sample: Option<&Sample>,
        emit: Emit,
    ) -> Result<Vec<u32>> {
        let mut pair = Pair::dense(&search.filter.metric)?;
        let mut block = Block {
            rounded: Rounded::new(&self.quantiser)?,
            lanes: with_capacity(self.block_len().min(order.len()))?,
            measure: &mut |query, found| {
                found.iter_mut().for_each(|c| c.index = self.packed.rows[c.index as usize]);
                search.measure_rows(&mut pair, query, found);
            },
        };
        let (mut bounds, mut left) = (Vec::new(), Vec::new());
        let mut guesses = filled(f64::INFINITY, self.block_len().min(order.len()))?;
        for members in order.chunks(self.block_len()) {
            let numbers = members.iter().map(|&i| first + i as usize);
            block.rounded.load(&self.quantiser, search.queries, numbers.clone())?;
            if let Some(sample) = sample {
                sample.guess(&block.rounded, search.k, &mut guesses[..members.len()])?;
            }
            let collector = || search.collector();
            let new_lane =
                || Lane { number: 0, base: 0.0, is_guessing: false, collector: collector() };
            block.lanes.resize_with(members.len(), new_lane);
            for (i, (lane, number)) in block.lanes.iter_mut().zip(numbers).enumerate() {
                let plain = block.rounded.summaries[i];
                let summary = self.quantiser.coding.sharpen(plain, self.packed.extremes);
                let slack = self.quantiser.slack(search.filter, summary);
                let estimate = guesses[i] + (summary.base - plain.base);
                let guess = radius_at(estimate, search.filter.metric.kind, &slack);
                let radius = search.radius(number);
                (lane.number, lane.base) = (number, summary.base * (1.0 - SINGLE_ERROR));
                lane.is_guessing = guess < radius;
                lane.collector.error_bounds = &self.packed.error_bounds;
                lane.collector.start(radius.min(guess), slack);
            }
            self.visit_cells(search.context, &mut block, &mut bounds)?;
            for (lane, &member) in block.lanes.iter_mut().zip(members) {
                let (found, counted) =
                    lane.collector.finish(&mut |found| (block.measure)(lane.number, found))?;
                if lane.is_guessing && found.len() < search.k {
                    push(&mut left, member)?;
                } else {
                    emit(lane.number, found, counted)?;
                }
            }
        }
        Ok(left)
    }

    /// First each query's own cell, which gives it a tight limit; then the others within reach.
    fn visit_cells(
        &self,
        context: &Context,
        block: &mut Block,
        bounds: &mut Vec<f32>,
    ) -> Result<()> {
        let (n_lanes, n_cells) = (block.lanes.len(), self.starts.len() - 1);
        let mut visitors: Vec<usize> = (0..n_lanes).collect();
        let Some(cells) = &self.cells else { return self.visit(context, 0, block, &visitors) };
        cells.pivots.compare(&block.rounded, bounds)?;
        let mut homes = Vec::with_capacity(n_lanes);
        for (summary, bounds) in
            block.rounded.summaries.iter().zip(bounds.chunks_exact_mut(n_cells))
        {
            let home = cells.bound(summary.base, bounds);
            homes.push(home);
            // NaN is within no limit.
            bounds[home] = f32::NAN;
        }
        visitors.sort_unstable_by_key(|&i| homes[i]);
        for residents in visitors.chunk_by(|&a, &b| homes[a] == homes[b]) {
            self.visit(context, homes[residents[0]], block, residents)?;
        }
        let mut limits: Vec<f64> = block.lanes.iter().map(|lane| lane.collector.limit).collect();
        for cell in 0..n_cells {
            let mut count = 0;
            for (i, (bounds, &limit)) in bounds.chunks_exact(n_cells).zip(&limits).enumerate() {
                visitors[count] = i;
                count += usize::from(f64::from(bounds[cell]) <= limit);
            }
            self.visit(context, cell, block, &visitors[..count])?;
            visitors[..count].iter().for_each(|&i| limits[i] = block.lanes[i].collector.limit);
        }
        Ok(())
    }

    fn visit(
        &self,
        context: &Context,
        cell: usize,
        block: &mut Block,
        visitors: &[usize],
    ) -> Result<()> {
        let (first, depth) = (self.starts[cell], self.quantiser.depth());
        let len = if visitors.is_empty() { 0 } else { self.starts[cell + 1] - first };
        for panels in blocks(len, (CACHED_BYTES / (4 * PANEL * depth) + 1).next_multiple_of(4)) {
            if panels.len() * depth * visitors.len() > 1 << 12 {
                context.check()?;
            }
            let panels = first + panels.start..first + panels.end;
            let error_bounds =
                self.packed.error_bounds.get(PANEL * panels.start..PANEL * panels.end);
            error_bounds.unwrap_or_default().iter().step_by(PANEL).for_each(prefetch);
            for group in visitors.chunks(TILE_ROWS) {
                for group in group.chunks(if group.len() > 2 { TILE_ROWS } else { 1 }) {
                    let (packed, range) = (&self.packed, panels.clone());
                    with_panels!(&packed.panels, all => dispatch!(simd => match group.len() {
                        1 => offer::<_, _, 1>(simd, packed, all, range, block, group),
                        _ => offer::<_, _, TILE_ROWS>(simd, packed, all, range, block, group),
                    }));
                }
            }
        }
        Ok(())
    }
}

/// Offers some panels to a group of at most `ROWS` queries.
#[simd]
fn offer<S: Simd, E: Coded<Sums<S> = i32x16<S>>, const ROWS: usize>(
    simd: S,
    packed: &Packed,
    panels: &Panels<E>,
    range: Range<usize>,
    block: &mut Block,
    group: &[usize],
) {
    let Block { rounded, lanes, measure } = block;
    let (mut queries, mut thresholds) = ([group[0]; ROWS], [f32::INFINITY; ROWS]);
    for (r, &i) in group.iter().enumerate() {
        (queries[r], thresholds[r]) = (i, lanes[i].threshold());
    }
    packed.for_each_panel(
        simd,
        panels,
        range,
        rounded,
        queries,
        #[inline(always)]
        |panel, closeness| {
            let mut any = mask32x16::splat(simd, false);
            for r in 0..ROWS {
                any |= closeness[r].simd_ge(thresholds[r]);
            }
            if any.any_true() {
                let mut stored = [[0.0; PANEL]; ROWS];
                for r in 0..ROWS {
                    closeness[r].store_array(&mut stored[r]);
                }
                admit(simd, lanes, &queries, &mut thresholds, &stored, panel, *measure);
            }
        },
    );
}

/// Out of line, so that the loop over panels keeps its registers.
#[inline(never)]
fn admit<S: Simd>(
    simd: S,
    lanes: &mut [Lane],
    queries: &[usize],
    thresholds: &mut [f32],
    closeness: &[[f32; PANEL]],
    panel: usize,
    measure: &mut dyn FnMut(usize, &mut [Neighbor]),
) {
    simd.vectorize(
        #[inline(always)]
        || {
            let (mut passed, mut hits) = ([0; TILE_ROWS], 0u32);
            for (r, (closeness, &threshold)) in closeness.iter().zip(&*thresholds).enumerate() {
                passed[r] = f32x16::load_array_ref(simd, closeness).simd_ge(threshold).to_bitmask();
                hits |= u32::from(passed[r] != 0) << r;
            }
            let (mut estimates, first) = ([0.0; BLOCK], (panel * PANEL) as u32);
            while hits != 0 {
                let r = hits.trailing_zeros() as usize;
                hits &= hits - 1;
                let lane = &mut lanes[queries[r]];
                for (estimate, &closeness) in estimates.iter_mut().zip(&closeness[r]) {
                    let difference = lane.base - f64::from(closeness);
                    *estimate = if difference > 0.0 { difference } else { 0.0 };
                }
                let measure = &mut |found: &mut [Neighbor]| measure(lane.number, found);
                lane.collector.admit(simd, &estimates, passed[r] as u32, first, measure);
                thresholds[r] = lane.threshold();
            }
        },
    );
}
