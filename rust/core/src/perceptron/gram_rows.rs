//! Whole rows of a Gram matrix, one at a time.
//!
//! The shared row cache serves solvers that move hundreds of points at once. A perceptron must see
//! the effect of each mistake before it looks for the next, so here the columns are arranged once
//! and the rows come singly.

use crate::kernels::{Filler, Gram, padded};
use crate::numeric::{Buffer, Row};
use crate::{Context, Result, dispatch};

/// The columns are cut into at most this many segments, for threads to share.
const MOST_SEGMENTS: usize = 16;
const SHORTEST_SEGMENT: usize = 1024;

/// A costly row spends its time reading the columns, which this many rows can do together.
const BAND: usize = 6;
const COSTLY_NANOS: f64 = 2.0;

const ABSENT: u32 = u32::MAX;

struct Segment<'a> {
    fill: Filler<'a, f64>,
    stride: usize,
    /// A line for each slot.
    lines: Buffer<f64>,
}

/// Rows are kept for good while there is room; after that they share the last few slots.
pub struct GramRows<'a> {
    segments: Vec<Segment<'a>>,
    segment_len: usize,
    /// Each point's slot, and each slot's point.
    slots: Vec<u32>,
    owners: Vec<u32>,
    capacity: usize,
    band: usize,
    row_nanos: f64,
}

impl<'a> GramRows<'a> {
    pub fn new(
        context: &Context,
        gram: &'a dyn Gram<f64>,
        len: usize,
        bytes: usize,
    ) -> Result<Self> {
        let band = if gram.nanos_per_value() > COSTLY_NANOS { BAND } else { 1 };
        let capacity = (bytes / size_of::<f64>() / padded::<f64>(len)).min(len + band).max(band);
        let segment_len = padded::<f64>(len.div_ceil(MOST_SEGMENTS).max(SHORTEST_SEGMENT));
        let points: Vec<u32> = (0..len as u32).collect();
        let segment = |points: &[u32]| {
            context.check()?;
            let stride = padded::<f64>(points.len());
            let lines = Buffer::zeros_2d(capacity, stride)?;
            Ok(Segment { fill: gram.columns(context, points)?, stride, lines })
        };
        Ok(Self {
            segments: points.chunks(segment_len).map(segment).collect::<Result<_>>()?,
            segment_len,
            slots: vec![ABSENT; len],
            owners: Vec::new(),
            capacity,
            band,
            row_nanos: len as f64 * gram.nanos_per_value(),
        })
    }

    /// Makes the row of `point` ready. If it must be computed, so may those of the first `likely`.
    pub fn load(
        &mut self,
        context: &Context,
        point: u32,
        likely: impl Iterator<Item = u32>,
    ) -> Result<()> {
        if self.slots[point as usize] != ABSENT {
            return Ok(());
        }
        let mut points = vec![point];
        points.extend(
            likely.filter(|&other| self.slots[other as usize] == ABSENT).take(self.band - 1),
        );
        let first = self.owners.len().min(self.capacity - self.band);
        self.owners.drain(first..).for_each(|owner| self.slots[owner as usize] = ABSENT);
        let pieces: Vec<_> = (self.segments.iter_mut())
            .map(|Segment { fill, stride, lines }| {
                (&*fill, &mut lines[first * *stride..][..points.len() * *stride])
            })
            .collect();
        // Rows that come singly take a few times as long as those of a tile.
        let nanos = self.row_nanos * points.len().max(3) as f64;
        context.for_each(pieces.into_iter(), nanos as usize, |(fill, out)| {
            fill(context, &points, out)
        })?;
        for point in points {
            self.slots[point as usize] = self.owners.len() as u32;
            self.owners.push(point);
        }
        Ok(())
    }

    /// `sums += step × row`, for the row that was last loaded.
    pub fn add(&self, point: u32, step: f64, sums: &mut [f64]) {
        let slot = self.slots[point as usize] as usize;
        dispatch!(_ => for (segment, sums) in self.segments.iter().zip(sums.chunks_mut(self.segment_len)) {
            Row::Dense(&segment.lines[slot * segment.stride..][..sums.len()]).add_scaled_to(step, sums);
        });
    }
}
