//! Streaming means, covariances and third moments, right at any offset and any scale.
//!
//! Blocks are summarised on their own and merged by the update of Chan, Golub and LeVeque:
//! `C = C_a + C_b + δ δᵀ n_a n_b / n`, where `δ` is the difference of the means. Pébay's
//! update does the same for the cubes.
//!
//! [`crate::data::Moments`] has only a mean and a deviation. An error bar also needs the skewness,
//! the range and the covariances, and a mean with more digits than one float holds at a large offset.

use std::ops::Range;

use fearless_simd::f64x8;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;
use ndarray::{Array2, ArrayView2};

use crate::data::rows::first_non_finite;
use crate::memory::{filled, zeros_array};
use crate::runtime::blocks;
use crate::{Context, Result, dispatch, ensure, invalid};

/// Rows per block: a few columns of them stay in the L1 cache between the passes.
const BLOCK: usize = 4096;

/// What is known of one column.
#[derive(Clone, Copy, Debug, Default)]
pub struct Column {
    pub count: u64,
    /// The mean is `pivot + offset`. The pivot is the first value, so the offset keeps its digits.
    pub pivot: f64,
    pub offset: f64,
    pub least: f64,
    pub most: f64,
    /// How many values are exactly 0 or 1.
    pub binary: u64,
    /// `Σ ((x − mean) / scale)²`
    pub squares: f64,
    /// `Σ ((x − mean) / scale)³`
    pub cubes: f64,
}

/// The factors that bring each side of a merge to the merged scale, and `δ` in that scale.
struct Rescaling {
    ours: f64,
    theirs: f64,
    delta: f64,
}

impl Column {
    pub fn mean(&self) -> f64 {
        self.pivot + self.offset
    }

    /// The unit of this column's deviations, so that their squares neither overflow nor underflow:
    /// a power of two near the range.
    pub fn scale(&self) -> f64 {
        let half_range = (self.most / 2.0 - self.least / 2.0).max(f64::MIN_POSITIVE);
        f64::from_bits(half_range.to_bits() >> 52 << 52)
    }

    /// `start` is the index of the first value, for messages.
    fn of_block(values: &[f64], start: usize) -> Result<Self> {
        let column = dispatch!(simd => describe(simd, values));
        if column.offset.is_finite() {
            return Ok(column);
        }
        Err(first_non_finite(values).map_or_else(
            || invalid!("values are too large to sum; rescale them"),
            |i| invalid!("values contains {:?} at index {}", values[i], start + i),
        ))
    }

    /// The mean and the range of both sets of values; the sums of powers are left as they are.
    fn union(&self, other: &Self) -> (Self, Rescaling) {
        let count = self.count.saturating_add(other.count);
        let delta = (other.pivot - self.pivot) + (other.offset - self.offset);
        let both = Self {
            count,
            offset: self.offset + delta * (other.count as f64 / count as f64),
            least: self.least.min(other.least),
            most: self.most.max(other.most),
            binary: self.binary.saturating_add(other.binary),
            ..*self
        };
        let [ours, theirs, delta] = [self.scale(), other.scale(), delta].map(|x| x / both.scale());
        (both, Rescaling { ours, theirs, delta })
    }

    fn merged(&self, other: &Self) -> Self {
        if self.count == 0 {
            return *other;
        }
        let (both, Rescaling { ours: a, theirs: b, delta }) = self.union(other);
        let share = other.count as f64 / both.count as f64;
        let weight = self.count as f64 * share;
        let (our_squares, their_squares) = (self.squares * a * a, other.squares * b * b);
        let cubes = self.cubes * (a * a * a)
            + other.cubes * (b * b * b)
            + delta * delta * delta * weight * (1.0 - 2.0 * share)
            + 3.0 * delta * ((1.0 - share) * their_squares - share * our_squares);
        Self { squares: our_squares + their_squares + delta * delta * weight, cubes, ..both }
    }
}

/// Each column of `table` by itself.
pub fn describe_columns(context: &Context, table: ArrayView2<f64>) -> Result<Vec<Column>> {
    /// This many columns of this many rows are gathered in the L2 cache. The rows are not a
    /// power of two, or the gathered columns would share cache sets.
    const GROUP: usize = 64;
    const ROWS: usize = 504;
    let (rows, width) = table.dim();
    let table = table.to_slice().ok_or_else(|| invalid!("the table must be in C order"))?;
    let mut columns = filled(Column::default(), width)?;
    let groups = blocks(width, GROUP).zip(columns.chunks_mut(GROUP));
    context.for_each(groups, table.len(), |(group, totals)| {
        let describe_rows = |range: Range<usize>| {
            let part = &table[range.start * width..range.end * width];
            let mut parts = filled(Column::default(), group.len())?;
            if width == 1 {
                parts[0] = Column::of_block(part, range.start)?;
                return Ok(parts);
            }
            let (gathered, len) = (gather(part, width, group.clone())?, range.len());
            for (part, values) in parts.iter_mut().zip(gathered.chunks(len.div_ceil(8))) {
                *part = Column::of_block(&values.as_flattened()[..len], range.start)?;
            }
            Ok(parts)
        };
        let merge = |totals: &mut &mut [Column], parts: Vec<Column>| {
            totals.iter_mut().zip(&parts).for_each(|(total, part)| *total = total.merged(part));
        };
        let ranges = blocks(rows, if width == 1 { BLOCK } else { ROWS });
        context.fold(ranges, rows * group.len(), describe_rows, totals, merge).map(drop)
    })?;
    Ok(columns)
}

/// Some columns of one length, and their covariances.
#[derive(Debug, Default)]
pub struct Moments {
    pub columns: Vec<Column>,
    /// `Σ (x_i − mean_i) (x_j − mean_j) / (scale_i scale_j)`
    pub products: Array2<f64>,
}

impl Moments {
    /// Of no rows yet.
    fn empty(width: usize) -> Result<Self> {
        let products = zeros_array([width, width])?;
        Ok(Self { columns: filled(Column::default(), width)?, products })
    }

    pub fn count(&self) -> u64 {
        self.columns.first().map_or(0, |column| column.count)
    }

    /// Takes in more rows, given as columns of equal length. Nothing changes if this fails.
    pub fn add(&mut self, context: &Context, columns: &[&[f64]]) -> Result<()> {
        let len = columns.first().map_or(0, |column| column.len());
        ensure!(
            columns.iter().all(|column| column.len() == len)
                && (self.count() == 0 || columns.len() == self.columns.len()),
            "the columns must be of equal length, and as many as before"
        );
        let mut total = Self::empty(columns.len())?;
        total.merge(self);
        let nanos = len * columns.len() * columns.len() / 2;
        let of_block = |rows| Self::of_block(columns, rows);
        let merge = |total: &mut Self, block: Self| total.merge(&block);
        *self = context.fold(blocks(len, BLOCK), nanos, of_block, total, merge)?;
        Ok(())
    }

    /// Those of both sets of rows.
    pub fn merged(&self, other: &Self) -> Result<Self> {
        ensure!(self.columns.len() == other.columns.len(), "the moments are of different columns");
        let mut both = Self::empty(self.columns.len())?;
        both.merge(self);
        both.merge(other);
        Ok(both)
    }

    fn of_block(columns: &[&[f64]], rows: Range<usize>) -> Result<Self> {
        let mut block = Self::empty(columns.len())?;
        let values = |i: usize| &columns[i][rows.clone()];
        for i in 0..columns.len() {
            block.columns[i] = Column::of_block(values(i), rows.start)?;
            block.products[[i, i]] = block.columns[i].squares;
            for j in 0..i {
                let (a, b) = (&block.columns[i], &block.columns[j]);
                let product = dispatch!(simd => sum_of_products(simd, values(i), a, values(j), b));
                (block.products[[i, j]], block.products[[j, i]]) = (product, product);
            }
        }
        Ok(block)
    }

    fn merge(&mut self, other: &Self) {
        if other.count() == 0 {
            return;
        }
        if self.count() == 0 {
            self.columns.copy_from_slice(&other.columns);
            return self.products.assign(&other.products);
        }
        let (ours, theirs) = (self.count() as f64, other.count() as f64);
        let weight = ours * (theirs / (ours + theirs));
        let rescaling = |i: usize| self.columns[i].union(&other.columns[i]).1;
        for ((i, j), product) in self.products.indexed_iter_mut() {
            let (a, b) = (rescaling(i), rescaling(j));
            *product = *product * a.ours * b.ours
                + other.products[[i, j]] * a.theirs * b.theirs
                + a.delta * b.delta * weight;
        }
        for (ours, theirs) in self.columns.iter_mut().zip(&other.columns) {
            *ours = ours.merged(theirs);
        }
    }
}

/// Some columns of a row-major table, one after another, each padded to whole vectors.
fn gather(table: &[f64], width: usize, columns: Range<usize>) -> Result<Vec<[f64; 8]>> {
    let vectors = table.len().div_ceil(8 * width);
    let mut gathered = filled([0.0; 8], columns.len() * vectors)?;
    for (i, eight) in table.chunks(8 * width).enumerate() {
        let last = eight.len() - width;
        let rows: [&[f64]; 8] =
            std::array::from_fn(|r| &eight[(r * width).min(last)..][columns.clone()]);
        for j in 0..columns.len() {
            gathered[j * vectors + i] = std::array::from_fn(|r| rows[r][j]);
        }
    }
    Ok(gathered)
}

#[simd]
fn describe<S: Simd>(simd: S, values: &[f64]) -> Column {
    let pivot = values[0];
    let (vectors, tail) = values.as_chunks::<8>();
    let [zero, one] = [f64x8::splat(simd, 0.0), f64x8::splat(simd, 1.0)];
    let (mut sums, mut binary) = (zero, zero);
    let (mut least, mut most) = (zero + pivot, zero + pivot);
    for vector in vectors {
        let x = f64x8::load_array_ref(simd, vector);
        sums += x - pivot;
        (least, most) = (least.min(x), most.max(x));
        binary += (x.simd_eq(zero) | x.simd_eq(one)).select(one, zero);
    }
    let sum = sums.reduce_sum() + tail.iter().map(|x| x - pivot).sum::<f64>();
    let mut column = Column {
        count: values.len() as u64,
        pivot,
        offset: sum / values.len() as f64,
        least: tail.iter().fold(least.reduce_min(), |least, &x| least.min(x)),
        most: tail.iter().fold(most.reduce_max(), |most, &x| most.max(x)),
        binary: binary.reduce_sum() as u64
            + tail.iter().filter(|&&x| x == 0.0 || x == 1.0).count() as u64,
        ..Column::default()
    };
    (column.squares, column.cubes) = sums_of_powers(simd, values, &column);
    column
}

/// The sums of the squares and of the cubes of the scaled deviations.
#[inline(always)]
fn sums_of_powers<S: Simd>(simd: S, values: &[f64], column: &Column) -> (f64, f64) {
    let ((vectors, tail), per_scale) = (values.as_chunks::<8>(), column.scale().recip());
    let (mut squares, mut cubes) = (f64x8::splat(simd, 0.0), f64x8::splat(simd, 0.0));
    for x in vectors {
        let x = (f64x8::load_array_ref(simd, x) - column.pivot - column.offset) * per_scale;
        (squares, cubes) = (x.mul_add_precise(x, squares), x.mul_add_precise(x * x, cubes));
    }
    let rest = tail.iter().map(|x| (x - column.pivot - column.offset) * per_scale);
    rest.fold((squares.reduce_sum(), cubes.reduce_sum()), |sums, x| {
        (sums.0 + x * x, sums.1 + x * x * x)
    })
}

/// Of the scaled deviations of `x` and `y`, which `a` and `b` describe.
#[simd]
fn sum_of_products<S: Simd>(simd: S, x: &[f64], a: &Column, y: &[f64], b: &Column) -> f64 {
    let ((x_vectors, x_tail), (y_vectors, y_tail)) = (x.as_chunks::<8>(), y.as_chunks::<8>());
    let (per_a, per_b) = (a.scale().recip(), b.scale().recip());
    let mut sums = f64x8::splat(simd, 0.0);
    for (x, y) in x_vectors.iter().zip(y_vectors) {
        let x = (f64x8::load_array_ref(simd, x) - a.pivot - a.offset) * per_a;
        sums =
            x.mul_add_precise((f64x8::load_array_ref(simd, y) - b.pivot - b.offset) * per_b, sums);
    }
    let product = |(x, y)| (x - a.pivot - a.offset) * per_a * ((y - b.pivot - b.offset) * per_b);
    sums.reduce_sum() + x_tail.iter().zip(y_tail).map(product).sum::<f64>()
}
