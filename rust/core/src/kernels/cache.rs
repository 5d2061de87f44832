//! Rows of the Gram matrix of a set of points, computed in batches as they are asked for.

use std::ops::Range;

use super::gram::{Filler, Gram, padded};
use crate::memory::{Buffer, collect, filled, with_capacity};
use crate::runtime::blocks;
use crate::simd::Real;
use crate::{Context, Result};

/// From this cost, a value is better copied from across the diagonal than computed again.
const LEAST_NANOS_TO_MIRROR: f64 = 5.0;

/// Arranging columns takes about as long as so many rows of them.
const ARRANGING_ROWS: usize = 24;

/// The most rows per fill.
const BAND: usize = 24;

const ABSENT: u32 = u32::MAX;

/// Every index is a position in the set. Rows stay until they are evicted or the set changes.
pub struct RowCache<'a, T> {
    gram: &'a dyn Gram<T>,
    storage: &'a mut [T],
    points: Vec<u32>,
    /// The positions whose rows are in `storage`, in its order.
    kept: Vec<u32>,
    /// The inverse of `kept`.
    slots: Vec<u32>,
    segments: Vec<Segment<'a, T>>,
}

/// A run of columns, which one thread writes into every row of a batch.
struct Segment<'a, T> {
    range: Range<usize>,
    /// The columns that `fill` computes, from the start of the range.
    computed: Vec<u32>,
    fill: Option<Filler<'a, T>>,
    /// The others, whose own rows are kept: the column, and that row's slot.
    mirrored: Vec<(u32, u32)>,
}

impl<'a, T: Real> RowCache<'a, T> {
    /// The set starts empty.
    pub fn new(gram: &'a dyn Gram<T>, storage: &'a mut [T]) -> Self {
        Self { gram, storage, points: vec![], kept: vec![], slots: vec![], segments: vec![] }
    }

    /// How many values there is room for.
    pub fn capacity(&self) -> usize {
        self.storage.len()
    }

    pub fn points(&self) -> &[u32] {
        &self.points
    }

    /// Forgets every row, and turns to another set.
    pub fn reset(&mut self, points: Vec<u32>) -> Result<()> {
        self.slots = filled(ABSENT, points.len())?;
        self.kept = with_capacity(points.len())?;
        self.points = points;
        self.cut_segments();
        Ok(())
    }

    fn cut_segments(&mut self) {
        let len = self.points.len();
        let width = self.gram.most_columns().min(if len < 2048 { 256 } else { 512 });
        let segment = |range: Range<usize>| Segment {
            computed: (0..range.len() as u32).collect(),
            range,
            fill: None,
            mirrored: vec![],
        };
        self.segments = blocks(len, width).map(segment).collect();
    }

    /// Forgets some kept rows. The columns are then arranged afresh, so evict many at once.
    pub fn evict(&mut self, positions: &[u32]) {
        let stride = padded::<T>(self.points.len());
        let mut holes: Vec<_> = positions.iter().map(|&p| self.slots[p as usize]).collect();
        holes.sort_unstable();
        for hole in holes.into_iter().rev().map(|hole| hole as usize) {
            self.slots[self.kept.swap_remove(hole) as usize] = ABSENT;
            if let Some(&moved) = self.kept.get(hole) {
                let last = self.kept.len();
                self.storage.copy_within(last * stride..(last + 1) * stride, hole * stride);
                self.slots[moved as usize] = hole as u32;
            }
        }
        self.cut_segments();
    }

    pub fn kept(&self) -> &[u32] {
        &self.kept
    }

    pub fn contains(&self, position: usize) -> bool {
        self.slots[position] != ABSENT
    }

    /// How many more rows fit.
    pub fn room(&self) -> usize {
        self.storage.len() / padded::<T>(self.points.len().max(1)) - self.kept.len()
    }

    /// A kept row, [`padded`] with zeros.
    #[inline(always)]
    pub fn row(&self, position: usize) -> &[T] {
        let stride = padded::<T>(self.points.len());
        &self.storage[self.slots[position] as usize * stride..][..stride]
    }

    /// Computes the rows at `positions`, which are distinct, not yet kept, and fit.
    pub fn fetch(&mut self, context: &Context, positions: &[u32]) -> Result<()> {
        let Self { gram, points, slots, .. } = self;
        let (len, stride) = (points.len(), padded::<T>(points.len()));
        let rows = collect(positions.iter().map(|&position| points[position as usize]))?;
        let (kept, free) = self.storage.split_at_mut(self.kept.len() * stride);
        let width = self.segments[0].range.len();
        let mut pieces: Vec<Vec<&mut [T]>> = with_capacity(self.segments.len())?;
        for _ in &self.segments {
            pieces.push(with_capacity(rows.len())?);
        }
        for row in free[..rows.len() * stride].chunks_mut(stride) {
            row[len..].fill(T::zero());
            pieces.iter_mut().zip(row.chunks_mut(width)).for_each(|(all, one)| all.push(one));
        }
        let nanos = (rows.len() * len) as f64 * gram.nanos_per_value();
        let new_lines = || Buffer::zeros_2d(BAND.min(rows.len()), padded::<T>(width));
        let rows_ahead = (len - self.kept.len()) / 2;
        let work = self.segments.iter_mut().zip(pieces);
        context.for_each_with(
            work,
            nanos as usize,
            new_lines,
            |lines, (segment, mut pieces)| {
                segment.arrange(context, *gram, (points, slots), rows_ahead)?;
                segment.compute(context, &rows, lines, &mut pieces)?;
                for &(column, slot) in &segment.mirrored {
                    let row = &kept[slot as usize * stride..][..stride];
                    for (piece, &position) in pieces.iter_mut().zip(positions) {
                        piece[column as usize] = row[position as usize];
                    }
                }
                Ok(())
            },
        )?;
        for &position in positions {
            self.slots[position as usize] = self.kept.len() as u32;
            self.kept.push(position);
        }
        Ok(())
    }
}

impl<'a, T: Real> Segment<'a, T> {
    /// Arranges the columns at first, and again whenever a fifth of them could be mirrored, if
    /// the rows still expected would repay that.
    fn arrange(
        &mut self,
        context: &Context,
        gram: &'a dyn Gram<T>,
        (points, slots): (&[u32], &[u32]),
        rows_ahead: usize,
    ) -> Result<()> {
        let (points, slots) = (&points[self.range.clone()], &slots[self.range.clone()]);
        let repays = || {
            let kept = self.computed.iter().filter(|&&c| slots[c as usize] != ABSENT).count();
            let left = self.computed.len() - kept;
            4 * kept >= left && kept * rows_ahead >= ARRANGING_ROWS * left
        };
        if gram.nanos_per_value() >= LEAST_NANOS_TO_MIRROR && repays() {
            self.computed.retain(|&column| {
                let slot = slots[column as usize];
                self.mirrored.extend((slot != ABSENT).then_some((column, slot)));
                slot == ABSENT
            });
            self.fill = None;
        }
        if self.fill.is_none() && !self.computed.is_empty() {
            let columns: Vec<_> = self.computed.iter().map(|&c| points[c as usize]).collect();
            self.fill = Some(gram.columns(context, &columns)?);
        }
        Ok(())
    }

    fn compute(
        &self,
        context: &Context,
        rows: &[u32],
        lines: &mut [T],
        pieces: &mut [&mut [T]],
    ) -> Result<()> {
        let Some(fill) = &self.fill else { return Ok(()) };
        let (count, stride) = (self.computed.len(), padded::<T>(self.computed.len()));
        for (rows, pieces) in rows.chunks(BAND).zip(pieces.chunks_mut(BAND)) {
            fill(context, rows, &mut lines[..rows.len() * stride])?;
            for (piece, line) in pieces.iter_mut().zip(lines.chunks(stride)) {
                if self.mirrored.is_empty() {
                    piece[..count].copy_from_slice(&line[..count]);
                } else {
                    self.computed.iter().zip(line).for_each(|(&c, &v)| piece[c as usize] = v);
                }
            }
        }
        Ok(())
    }
}
