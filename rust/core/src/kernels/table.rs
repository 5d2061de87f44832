//! What a kernel needs of every pair of points, computed once for the many fits of a search.
//!
//! A kernel on vectors is a function of `γ` times a dot product or a squared distance. So one table
//! of those serves every `γ`, and a kernel value then costs the same whatever the number of columns.
//! Any other kernel's table holds its values. Entries are computed in double precision and rounded
//! once, to single.

use std::sync::Arc;

use fearless_simd::prelude::*;
use fearless_simd::{f32x16, u8x64};

use super::function::{VectorKernel, roundoff};
use super::gram::{Filler, Gram, Terms, padded};
use crate::memory::{Buffer, collect, copied, filled, push, zeros};
use crate::runtime::blocks;
use crate::simd::{Real, has_wide_registers, prefetch};
use crate::{Context, Result, dispatch};

const LANES: usize = f32::LANES;

/// The most rows that one thread computes at once, and the columns that it takes together.
const STRIP: usize = 256;
const BAND: usize = 48;

/// A product sums so many terms in single precision, over so many entries of their rows at a time.
const TERMS_PER_SUM: usize = 32;
const SEGMENT: usize = 1024;

pub(super) struct Table {
    /// Divided by `unit`, which keeps them in range.
    entries: Buffer<f32>,
    stride: usize,
    unit: f64,
    /// Each point's row and column.
    places: Vec<u32>,
    /// Each point's product with itself.
    squares: Vec<f64>,
    /// The relative error of a product, before it is rounded.
    error: f64,
}

impl Table {
    /// The values of `products` or, given the points' squared lengths, `−|x − y|² / 2`.
    ///
    /// `order` has every point once. Points that are read together should be neighbours in it.
    pub fn new(
        context: &Context,
        products: &dyn Gram<f64>,
        squares: Option<&[f64]>,
        order: &[u32],
    ) -> Result<Self> {
        let (len, stride) = (order.len(), padded::<f32>(order.len()));
        let unit = products.magnitude().max(1e-300);
        let mut places = zeros(len)?;
        order.iter().zip(0..).for_each(|(&point, place)| places[point as usize] = place);
        let biases = collect(order.iter().map(|&p| squares.map_or(0.0, |s| -s[p as usize] / 2.0)))?;
        let most = if squares.is_some() { 0.0 } else { f64::INFINITY };
        let mut entries = Buffer::<f32>::zeros_2d(len + 1, stride)?;
        let square = &mut entries[..len * stride];
        let height = products.most_columns().min(STRIP);
        let nanos = ((len * len / 2) as f64 * (1.0 + products.nanos_per_value())) as usize;
        let strips = square.chunks_mut(height * stride).enumerate().rev();
        context.for_each(strips, nanos, |(index, strip)| {
            let own = index * height..len.min((index + 1) * height);
            let (fill, width) =
                (products.columns(context, &order[own.clone()])?, padded::<f64>(own.len()));
            let mut lines = Buffer::zeros_2d(BAND, width)?;
            for (band, others) in order[..own.end].chunks(BAND).enumerate() {
                context.check()?;
                fill(context, others, &mut lines[..others.len() * width])?;
                let other_biases = &biases[band * BAND..][..others.len()];
                for (i, (row, bias)) in
                    strip.chunks_mut(stride).zip(&biases[own.start..]).enumerate()
                {
                    let sources = lines[i..].iter().step_by(width).zip(other_biases);
                    for (entry, (product, other)) in row[band * BAND..].iter_mut().zip(sources) {
                        *entry = ((product + (bias + other)).min(most) * unit.recip()) as f32;
                    }
                }
            }
            Ok(())
        })?;
        mirror(context, square, stride, height)?;
        let squares = squares.map_or_else(|| filled(unit, len), copied)?;
        let error = order.iter().map(|&point| products.rounding(point)).fold(0.0, f64::max) / unit;
        Ok(Self { entries, stride, unit, places, squares, error })
    }

    /// A whole vector can be loaded from any of its entries.
    #[inline(always)]
    fn row(&self, point: u32) -> &[f32] {
        &self.entries[self.places[point as usize] as usize * self.stride..][..self.stride + LANES]
    }

    /// The row to ask memory for while that of `points[index]` is read.
    #[inline(always)]
    fn upcoming(&self, points: &[u32], index: usize) -> &[f32] {
        self.row(points[(index + 2).min(points.len() - 1)])
    }
}

/// Copies the lower triangle to the upper, but for the diagonal blocks of that height.
fn mirror(context: &Context, entries: &mut [f32], stride: usize, height: usize) -> Result<()> {
    let len = entries.len() / stride;
    let halves = entries.chunks_mut(stride).enumerate().map(|(i, row)| {
        let (lower, upper) = row[..len].split_at_mut(len.min((i / height + 1) * height));
        (&*lower, upper)
    });
    let mut halves = collect(halves)?;
    let lowers = collect(halves.iter().map(|half| half.0))?;
    context.for_each(halves.chunks_mut(LANES).enumerate(), len * len / 2, |(index, rows)| {
        let (first, end) = (index * LANES, rows[0].0.len());
        for (column, lower) in lowers[end..].iter().enumerate() {
            rows.iter_mut().zip(&lower[first..]).for_each(|(row, &entry)| row.1[column] = entry);
        }
        Ok(())
    })
}

/// Consecutive columns whose entries lie within one vector of a row.
struct Window {
    /// In the row.
    start: usize,
    /// Among the columns.
    first: usize,
    /// Brings their bytes to the front of the vector.
    shuffle: [u8; 64],
}

fn windows(places: &[usize]) -> Result<Vec<Window>> {
    let (mut windows, mut first) = (vec![], 0);
    while let Some(&start) = places.get(first) {
        let offsets = places[first..].iter().map(|place| place.wrapping_sub(start));
        let mut lanes = [0u32; LANES];
        let mut window = Window { start, first, shuffle: [0; 64] };
        for (lane, offset) in lanes.iter_mut().zip(offsets.take_while(|&offset| offset < LANES)) {
            *lane = (0x0302_0100 + 0x0404_0404 * offset as u32).to_le();
            first += 1;
        }
        window.shuffle = bytemuck::cast(lanes);
        push(&mut windows, window)?;
    }
    Ok(windows)
}

/// One kernel's Gram matrix, read from a table.
pub(super) struct TableGram {
    pub table: Arc<Table>,
    kernel: VectorKernel,
    /// From an entry to the kernel's argument.
    factor: f64,
}

impl TableGram {
    /// For a table of the kernel's own values, `kernel` is the linear one.
    pub fn new(table: Arc<Table>, kernel: VectorKernel) -> Self {
        Self { factor: table.unit * kernel.scale().powi(2), table, kernel }
    }

    /// The largest squared length of a point, as the kernel scales it.
    pub fn largest_square(&self) -> f64 {
        self.factor
    }

    /// Turns entries times the factor into kernel values.
    #[inline(always)]
    fn apply<S: Simd>(&self, simd: S, line: &mut [f32]) {
        static NO_BIASES: [f32; SEGMENT] = [0.0; SEGMENT];
        for segment in line.chunks_mut(SEGMENT) {
            self.kernel.apply(simd, 0.0, &NO_BIASES, segment);
        }
    }
}

impl Gram<f32> for TableGram {
    fn columns(&self, _: &Context, columns: &[u32]) -> Result<Filler<'_, f32>> {
        let (stride, factor) = (padded::<f32>(columns.len()), self.factor as f32);
        let places = collect(columns.iter().map(|&c| self.table.places[c as usize] as usize))?;
        let windows = windows(&places)?;
        Ok(Box::new(move |_, rows, out| {
            let mut entries = Buffer::<f32>::zeros(stride + LANES)?;
            dispatch!(simd => for (i, (&point, line)) in rows.iter().zip(out.chunks_mut(stride)).enumerate() {
                let (row, later) = (self.table.row(point), self.table.upcoming(rows, i));
                if has_wide_registers(simd) {
                    for Window { start, first, shuffle } in &windows {
                        prefetch(&later[*start]);
                        let vector = f32::load(simd, &row[*start..][..LANES]);
                        let picked = vector.swizzle_dyn(u8x64::load_array_ref(simd, shuffle));
                        picked.store_slice(&mut entries[*first..][..LANES]);
                    }
                } else {
                    windows.iter().for_each(|window| prefetch(&later[window.start]));
                    entries.iter_mut().zip(&places).for_each(|(entry, &place)| *entry = row[place]);
                }
                entries[places.len()..].fill(0.0);
                line.iter_mut().zip(&*entries).for_each(|(out, entry)| *out = entry * factor);
                self.apply(simd, line);
            });
            Ok(())
        }))
    }

    fn magnitude(&self) -> f64 {
        self.kernel.magnitude(self.factor)
    }

    fn rounding(&self, point: u32) -> f64 {
        let Table { squares, unit, error, .. } = &*self.table;
        let square = squares[point as usize] / unit * self.factor;
        match self.kernel {
            // A distance is rounded as a whole, so only its products' own error grows with the length.
            VectorKernel::Gaussian { .. } => 3.0 * roundoff::<f32>() + 2.0 * error * square,
            kernel => kernel.rounding::<f32>(square, self.factor, 0),
        }
    }

    fn nanos_per_value(&self) -> f64 {
        0.6
    }

    fn has_product(&self) -> bool {
        true
    }

    /// By symmetry it reads along the terms' rows, and takes whole every vector that has one of `rows`.
    fn add_product(
        &self,
        context: &Context,
        rows: &[u32],
        (points, coefficients): Terms,
        sums: &mut [f64],
    ) -> Result<()> {
        let place = |point: u32| self.table.places[point as usize] as usize;
        let mut slots = filled(usize::MAX, self.table.stride / LANES)?;
        rows.iter().for_each(|&row| slots[place(row) / LANES] = 0);
        let vectors = collect((0..slots.len()).filter(|&vector| slots[vector] == 0))?;
        vectors.iter().enumerate().for_each(|(slot, &vector)| slots[vector] = slot);
        let mut totals = zeros::<f64>(vectors.len() * LANES)?;
        let (nanos, factor) = (totals.len() * points.len() / 8, self.factor as f32);
        let segments = vectors.chunks(SEGMENT / LANES).zip(totals.chunks_mut(SEGMENT));
        context.for_each(segments, nanos, |(vectors, totals)| {
            let mut scratch = Buffer::<f32>::zeros_2d(2, totals.len())?;
            let (line, partial) = scratch.split_at_mut(totals.len());
            dispatch!(simd => for batch in blocks(points.len(), TERMS_PER_SUM) {
                for term in batch {
                    let (row, later) = (self.table.row(points[term]), self.table.upcoming(points, term));
                    let (row, coefficient) = (row.as_chunks::<LANES>().0, coefficients[term]);
                    for (&vector, out) in vectors.iter().zip(line.chunks_exact_mut(LANES)) {
                        prefetch(&later[vector * LANES]);
                        (f32x16::load_array_ref(simd, &row[vector]) * factor).store_slice(out);
                    }
                    self.apply(simd, line);
                    for (values, sums) in line.chunks_exact(LANES).zip(partial.chunks_exact_mut(LANES)) {
                        let (values, before) = (f32::load(simd, values), f32::load(simd, sums));
                        values.mul_add_precise(coefficient as f32, before).store_slice(sums);
                    }
                }
                for (total, sum) in totals.iter_mut().zip(partial.iter_mut()) {
                    *total += f64::from(std::mem::take(sum));
                }
            });
            Ok(())
        })?;
        for (sum, &row) in sums.iter_mut().zip(rows) {
            *sum += totals[slots[place(row) / LANES] * LANES + place(row) % LANES];
        }
        Ok(())
    }
}
