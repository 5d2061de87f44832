//! Streaming means, covariances and third moments, right at any offset and any scale.
//!
//! Blocks are summarised on their own and merged by the update of Chan, Golub and LeVeque:
//! `C = C_a + C_b + δ δᵀ n_a n_b / n`, where `δ` is the difference of the means. Pébay's
//! update does the same for the cubes.

use std::ops::Range;

use fearless_simd::f64x8;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use crate::data::rows::first_non_finite;
use crate::runtime::blocks;
use crate::{Context, Result, dispatch, ensure, invalid};

/// Rows per block: a few columns of them stay in the L1 cache between the passes.
const BLOCK: usize = 4096;

/// What is known of one column.
#[derive(Clone, Copy, Debug)]
pub struct Column {
    /// The mean is `pivot + offset`. The pivot is the first value, so the offset keeps its digits.
    pub pivot: f64,
    pub offset: f64,
    pub least: f64,
    pub most: f64,
    /// How many values are exactly 0 or 1.
    pub binary: u64,
    /// `Σ ((x − mean) / scale)³`
    pub cubes: f64,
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
}

#[derive(Clone, Debug, Default)]
pub struct Moments {
    pub count: u64,
    pub columns: Vec<Column>,
    /// `Σ (x_i − mean_i) (x_j − mean_j) / (scale_i scale_j)`, row-major.
    pub products: Vec<f64>,
}

impl Moments {
    /// Takes in more rows, given as columns of equal length. Nothing changes if this fails.
    pub fn add(&mut self, context: &Context, columns: &[&[f64]]) -> Result<()> {
        let len = columns.first().map_or(0, |column| column.len());
        ensure!(
            columns.iter().all(|column| column.len() == len)
                && (self.count == 0 || columns.len() == self.columns.len()),
            "the columns must be of equal length, and as many as before"
        );
        let summarise = |range: Range<usize>| {
            let parts: Vec<&[f64]> = columns.iter().map(|column| &column[range.clone()]).collect();
            Self::of_block(&parts, range.start)
        };
        let nanos = len * columns.len() * columns.len() / 2;
        *self = context.fold(blocks(len, BLOCK), nanos, summarise, self.clone(), Self::merge)?;
        Ok(())
    }

    /// The moments of each column of a row-major table, without the products between columns.
    pub fn of_each(context: &Context, table: &[f64], width: usize) -> Result<Vec<Self>> {
        /// This many columns of this many rows are gathered in the L2 cache. The rows are not a
        /// power of two, or the gathered columns would share cache sets.
        const GROUP: usize = 64;
        const ROWS: usize = 504;
        ensure!(width > 0 && table.len().is_multiple_of(width), "the rows are not {width} long");
        let rows = table.len() / width;
        let of_group = |group: Range<usize>| {
            let summarise = |range: Range<usize>| {
                let part = &table[range.start * width..range.end * width];
                if width == 1 {
                    return Ok(vec![Self::of_block(&[part], range.start)?]);
                }
                let (gathered, len) = (gather(part, width, group.clone()), range.len());
                let columns = gathered.chunks(len.div_ceil(8));
                columns
                    .map(|column| Self::of_block(&[&column.as_flattened()[..len]], range.start))
                    .collect()
            };
            let merge = |all: &mut Vec<Self>, parts: Vec<Self>| {
                all.iter_mut().zip(parts).for_each(|(whole, part)| whole.merge(part));
            };
            let parts = blocks(rows, if width == 1 { BLOCK } else { ROWS });
            context.fold(
                parts,
                rows * group.len(),
                summarise,
                vec![Self::default(); group.len()],
                merge,
            )
        };
        Ok(context
            .map(blocks(width, GROUP), table.len(), of_group)?
            .into_iter()
            .flatten()
            .collect())
    }

    /// `start` is the index of the first row, for messages.
    fn of_block(parts: &[&[f64]], start: usize) -> Result<Self> {
        let block = dispatch!(simd => Self::sum_up(simd, parts));
        if block.columns.iter().all(|column| column.offset.is_finite()) {
            return Ok(block);
        }
        let found = parts.iter().find_map(|part| first_non_finite(part).map(|i| (i, part[i])));
        Err(found.map_or_else(
            || invalid!("values are too large to sum; rescale them"),
            |(i, value)| invalid!("values contains {value:?} at index {}", start + i),
        ))
    }

    #[simd]
    fn sum_up<S: Simd>(simd: S, parts: &[&[f64]]) -> Self {
        let k = parts.len();
        let (mut columns, mut products) = (Vec::with_capacity(k), vec![0.0; k * k]);
        for (i, part) in parts.iter().enumerate() {
            columns.push(describe(simd, part));
            (products[i * k + i], columns[i].cubes) = sums_of_powers(simd, part, &columns[i]);
            for j in 0..i {
                let product = sum_of_products(simd, (part, &columns[i]), (parts[j], &columns[j]));
                (products[i * k + j], products[j * k + i]) = (product, product);
            }
        }
        Self { count: parts[0].len() as u64, columns, products }
    }

    /// Takes in other rows of the same columns.
    pub fn merge(&mut self, other: Self) {
        if self.count == 0 {
            *self = other;
            return;
        }
        let share = other.count as f64 / (self.count + other.count) as f64;
        // Per column: the factors that bring each side to the merged scale, and δ in that scale.
        let (k, weight) = (self.columns.len(), self.count as f64 * share);
        let mut terms = Vec::with_capacity(k);
        for (i, (ours, theirs)) in self.columns.iter_mut().zip(&other.columns).enumerate() {
            let old_scale = ours.scale();
            let delta = (theirs.pivot - ours.pivot) + (theirs.offset - ours.offset);
            ours.offset += delta * share;
            ours.least = ours.least.min(theirs.least);
            ours.most = ours.most.max(theirs.most);
            ours.binary += theirs.binary;
            let [a, b, delta] = [old_scale, theirs.scale(), delta].map(|term| term / ours.scale());
            let squares = (self.products[i * k + i] * a * a, other.products[i * k + i] * b * b);
            ours.cubes = ours.cubes * (a * a * a)
                + theirs.cubes * (b * b * b)
                + delta * delta * delta * weight * (1.0 - 2.0 * share)
                + 3.0 * delta * ((1.0 - share) * squares.1 - share * squares.0);
            terms.push([a, b, delta]);
        }
        let pairs = terms.iter().flat_map(|a| terms.iter().map(move |b| (a, b)));
        for ((ours, theirs), (a, b)) in self.products.iter_mut().zip(other.products).zip(pairs) {
            *ours = *ours * a[0] * b[0] + theirs * a[1] * b[1] + a[2] * b[2] * weight;
        }
        self.count += other.count;
    }
}

/// Some columns of a row-major table, one after another, each padded to whole vectors.
fn gather(table: &[f64], width: usize, columns: Range<usize>) -> Vec<[f64; 8]> {
    let vectors = table.len().div_ceil(8 * width);
    let mut gathered = vec![[0.0; 8]; columns.len() * vectors];
    for (i, eight) in table.chunks(8 * width).enumerate() {
        let last = eight.len() - width;
        let rows: [&[f64]; 8] =
            std::array::from_fn(|r| &eight[(r * width).min(last)..][columns.clone()]);
        for j in 0..columns.len() {
            gathered[j * vectors + i] = std::array::from_fn(|r| rows[r][j]);
        }
    }
    gathered
}

#[inline(always)]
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
    Column {
        pivot,
        offset: sum / values.len() as f64,
        least: tail.iter().fold(least.reduce_min(), |least, &x| least.min(x)),
        most: tail.iter().fold(most.reduce_max(), |most, &x| most.max(x)),
        binary: binary.reduce_sum() as u64
            + tail.iter().filter(|&&x| x == 0.0 || x == 1.0).count() as u64,
        cubes: 0.0,
    }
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

#[inline(always)]
fn sum_of_products<S: Simd>(simd: S, (x, a): (&[f64], &Column), (y, b): (&[f64], &Column)) -> f64 {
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
