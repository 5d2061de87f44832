//! Blocks of a Gram matrix and products with it, over a set of points, keeping rows that cost.
//!
//! A kept row serves as a column too, since the matrix is symmetric. Rows are kept until the room
//! is used up and never evicted: solvers sweep their points in cycles, where eviction by recency
//! would drop each row just before its turn.

use super::packed::{dot_lines, padded};
use super::source::{Filler, Gram, Terms, gather};
use crate::numeric::tile::TILE_ROWS;
use crate::numeric::{Buffer, Real, Row};
use crate::{Context, Result, dispatch};

/// The most columns arranged at once: a tile's lines of them stay within the L1 cache.
pub(super) const SEGMENT: usize = 512;

/// Cheaper values are recomputed sooner than they could be stored and fetched.
const LEAST_NANOS_TO_KEEP: f64 = 1.0;

/// Reading a value along a kept row takes about this long.
const FETCH_NANOS: f64 = 0.4;

/// Rows per piece of work when rows are being kept, so that each write covers whole cache lines.
const BAND: usize = 48;

const ABSENT: u32 = u32::MAX;

pub fn is_worth_keeping<T>(gram: &dyn Gram<T>) -> bool {
    !gram.has_product() && gram.nanos_per_value() >= LEAST_NANOS_TO_KEEP
}

pub struct RowCache<'a, T> {
    gram: &'a dyn Gram<T>,
    /// The set. Every argument gives positions in it.
    points: Vec<u32>,
    /// For each position, which row of `storage` is its row.
    slots: Vec<u32>,
    storage: Buffer<T>,
    kept: usize,
    /// The estimated time of all work on this set.
    nanos_spent: f64,
}

impl<'a, T: Real> RowCache<'a, T> {
    /// Holds at most `bytes` of rows, of sets of at most `most_points`. The set starts empty.
    pub fn new(gram: &'a dyn Gram<T>, most_points: usize, bytes: usize) -> Result<Self> {
        let room = (bytes / size_of::<T>()).min(most_points.saturating_pow(2));
        let storage = Buffer::zeros(if is_worth_keeping(gram) { room } else { 0 })?;
        Ok(Self { gram, points: vec![], slots: vec![], storage, kept: 0, nanos_spent: 0.0 })
    }

    /// Forgets every row, and turns to another set.
    pub fn reset(&mut self, points: &[u32]) {
        points.clone_into(&mut self.points);
        self.slots.clear();
        self.slots.resize(points.len(), ABSENT);
        (self.kept, self.nanos_spent) = (0, 0.0);
    }

    pub fn nanos_spent(&self) -> f64 {
        self.nanos_spent
    }

    /// The time that computing the kept rows took.
    pub fn nanos_kept(&self) -> f64 {
        (self.kept * self.points.len()) as f64 * self.gram.nanos_per_value()
    }

    /// Fills `out` with the matrix of the points at `positions`, in [`padded`] lines.
    pub fn fill_block(&self, context: &Context, positions: &[u32], out: &mut [T]) -> Result<()> {
        let stride = padded::<T>(positions.len());
        let reader = Reader { points: &self.points, slots: &self.slots, kept: &self.storage };
        let columns = reader.columns(context, self.gram, positions, positions)?;
        let nanos = (positions.len() * stride) as f64 * self.gram.nanos_per_value();
        let bands = positions.chunks(BAND / 2).zip(out.chunks_mut(BAND / 2 * stride));
        context.for_each(bands, nanos as usize, |(rows, out)| {
            reader.fill(context, &columns, rows, out)
        })
    }

    /// `sums += K[set, positions] coefficients`.
    pub fn add_product(&mut self, context: &Context, terms: Terms, sums: &mut [f64]) -> Result<()> {
        let len = self.points.len();
        if self.gram.has_product() {
            let columns: Vec<_> = terms.0.iter().map(|&p| self.points[p as usize]).collect();
            self.nanos_spent += len as f64;
            return self.gram.add_product(context, &self.points, (&columns, terms.1), sums);
        }
        let (mut hits, mut missing, mut coefficients) = (vec![], vec![], vec![]);
        for (&position, &coefficient) in terms.0.iter().zip(terms.1) {
            match self.slots[position as usize] {
                ABSENT => {
                    missing.push(position);
                    coefficients.push(coefficient);
                }
                slot => hits.push((slot as usize, coefficient)),
            }
        }
        self.add_kept_rows(context, &hits, sums)?;
        let run = segment_len(missing.len());
        for terms in missing.chunks(run).zip(coefficients.chunks(run)) {
            self.add_new_rows(context, terms, sums)?;
        }
        Ok(())
    }

    fn add_kept_rows(
        &mut self,
        context: &Context,
        hits: &[(usize, f64)],
        sums: &mut [f64],
    ) -> Result<()> {
        const RUN: usize = 1024;
        let len = self.points.len();
        let nanos = (hits.len() * len) as f64 * FETCH_NANOS;
        self.nanos_spent += nanos;
        let runs = sums.chunks_mut(RUN).enumerate().take(if hits.is_empty() { 0 } else { len });
        context.for_each(runs, nanos as usize, |(run, sums)| {
            dispatch!(_ => for &(slot, coefficient) in hits {
                let values = &self.storage[slot * len + run * RUN..][..sums.len()];
                Row::Dense(values).add_scaled_to(coefficient, sums);
            });
            Ok(())
        })
    }

    /// Computes the rows of the terms as columns, a band at a time, and keeps those that fit.
    fn add_new_rows(&mut self, context: &Context, terms: Terms, sums: &mut [f64]) -> Result<()> {
        let len = self.points.len();
        let admitted = terms.0.len().min(self.storage.len() / len - self.kept);
        let (kept, free) = self.storage.split_at_mut(self.kept * len);
        let reader = Reader { points: &self.points, slots: &self.slots, kept };
        let all: Vec<u32> = (0..len as u32).collect();
        let columns = reader.columns(context, self.gram, &all, terms.0)?;
        let sweep = Sweep::new(terms.1, self.gram.nanos_per_value(), admitted > 0);

        let mut pieces: Vec<Vec<&mut [T]>> = Vec::new();
        pieces.resize_with(len.div_ceil(sweep.run), || Vec::with_capacity(admitted));
        for row in free.chunks_mut(len).take(admitted) {
            pieces.iter_mut().zip(row.chunks_mut(sweep.run)).for_each(|(all, one)| all.push(one));
        }
        let runs = all.chunks(sweep.run).zip(sums.chunks_mut(sweep.run)).zip(pieces);
        let nanos = sweep.row_nanos * len as f64;
        let new_lines = || Buffer::zeros_2d(sweep.band, sweep.stride);
        context.for_each_with(
            runs,
            nanos as usize,
            new_lines,
            |lines, ((rows, sums), mut pieces)| {
                for (band, rows) in rows.chunks(sweep.band).enumerate() {
                    let (start, lines) =
                        (band * sweep.band, &mut lines[..rows.len() * sweep.stride]);
                    reader.fill(context, &columns, rows, lines)?;
                    sweep.add(lines, &mut sums[start..]);
                    for (column, piece) in pieces.iter_mut().enumerate() {
                        for (value, line) in
                            piece[start..].iter_mut().zip(lines.chunks_exact(sweep.stride))
                        {
                            *value = line[column];
                        }
                    }
                }
                Ok(())
            },
        )?;
        drop(columns);
        for &position in &terms.0[..admitted] {
            self.slots[position as usize] = self.kept as u32;
            self.kept += 1;
        }
        self.nanos_spent += nanos * (1.0 - admitted as f64 / terms.0.len() as f64);
        Ok(())
    }
}

/// `sums += K[rows, points] coefficients`, keeping nothing.
pub fn add_product<T: Real>(
    context: &Context,
    gram: &dyn Gram<T>,
    rows: &[u32],
    terms: Terms,
    sums: &mut [f64],
) -> Result<()> {
    if gram.has_product() {
        return gram.add_product(context, rows, terms, sums);
    }
    let run = segment_len(terms.0.len());
    for (points, coefficients) in terms.0.chunks(run).zip(terms.1.chunks(run)) {
        let fill = gram.columns(context, points)?;
        let sweep = Sweep::<T>::new(coefficients, gram.nanos_per_value(), false);
        let runs = rows.chunks(sweep.run).zip(sums.chunks_mut(sweep.run));
        let nanos = sweep.row_nanos * rows.len() as f64;
        let new_lines = || Buffer::zeros_2d(sweep.band, sweep.stride);
        context.for_each_with(runs, nanos as usize, new_lines, |lines, (rows, sums)| {
            for (rows, sums) in rows.chunks(sweep.band).zip(sums.chunks_mut(sweep.band)) {
                let lines = &mut lines[..rows.len() * sweep.stride];
                fill(context, rows, lines)?;
                sweep.add(lines, sums);
            }
            Ok(())
        })?;
    }
    Ok(())
}

/// The length that cuts `count` columns into the fewest, even segments of whole vectors.
pub(super) fn segment_len(count: usize) -> usize {
    count.div_ceil(count.div_ceil(SEGMENT).max(1)).max(1).next_multiple_of(16)
}

/// The coefficients of one segment of columns, and how to cut the rows that pass over it.
struct Sweep<T> {
    coefficients: Vec<T>,
    stride: usize,
    /// Rows per fill.
    band: usize,
    /// Rows per piece of work.
    run: usize,
    row_nanos: f64,
}

impl<T: Real> Sweep<T> {
    fn new(coefficients: &[f64], nanos_per_value: f64, keeping: bool) -> Self {
        let stride = padded::<T>(coefficients.len());
        let mut coefficients: Vec<T> = coefficients.iter().map(|&c| T::from_f64(c)).collect();
        coefficients.resize(stride, T::zero());
        let within_l1 = (12_288 / size_of::<T>() / stride).next_multiple_of(TILE_ROWS);
        let band = if keeping { BAND } else { within_l1.clamp(TILE_ROWS, BAND) };
        let row_nanos = 3.0 + stride as f64 * nanos_per_value;
        let run = ((15_000.0 / row_nanos) as usize).max(1).next_multiple_of(band);
        Self { coefficients, stride, band, run, row_nanos }
    }

    fn add(&self, lines: &[T], sums: &mut [f64]) {
        let dots = &mut [T::zero(); BAND][..lines.len() / self.stride];
        dot_lines(lines, &self.coefficients, self.stride, dots);
        sums.iter_mut().zip(dots).for_each(|(sum, dot)| *sum += dot.as_f64());
    }
}

/// Kernel values from the kept rows where there are some, and from the kernel otherwise.
struct Reader<'a, T> {
    points: &'a [u32],
    slots: &'a [u32],
    kept: &'a [T],
}

struct Columns<'a, T> {
    positions: &'a [u32],
    /// Absent if every row that will be asked for is kept.
    fill: Option<Filler<'a, T>>,
}

impl<T: Real> Reader<'_, T> {
    fn columns<'c>(
        &self,
        context: &Context,
        gram: &'c dyn Gram<T>,
        rows: &[u32],
        positions: &'c [u32],
    ) -> Result<Columns<'c, T>> {
        let points: Vec<_> = positions.iter().map(|&p| self.points[p as usize]).collect();
        let needed = rows.iter().any(|&row| self.slots[row as usize] == ABSENT);
        Ok(Columns { positions, fill: needed.then(|| gram.columns(context, &points)).transpose()? })
    }

    /// At most [`BAND`] rows.
    fn fill(
        &self,
        context: &Context,
        columns: &Columns<T>,
        rows: &[u32],
        out: &mut [T],
    ) -> Result<()> {
        let (len, stride) = (self.points.len(), padded::<T>(columns.positions.len()));
        let (mut absent, mut count) = ([0; BAND], 0);
        for &row in rows.iter().filter(|&&row| self.slots[row as usize] == ABSENT) {
            absent[count] = self.points[row as usize];
            count += 1;
        }
        if let Some(fill) = columns.fill.as_ref().filter(|_| count > 0) {
            fill(context, &absent[..count], &mut out[..count * stride])?;
        }
        // The computed lines move down to their places, and the kept ones go between them.
        for (line, &row) in rows.iter().enumerate().rev() {
            if count == line + 1 {
                break;
            }
            match self.slots[row as usize] {
                ABSENT => {
                    count -= 1;
                    out.copy_within(count * stride..(count + 1) * stride, line * stride);
                }
                slot => {
                    let kept = &self.kept[slot as usize * len..][..len];
                    gather(kept, columns.positions, &mut out[line * stride..][..stride]);
                }
            }
        }
        Ok(())
    }
}
