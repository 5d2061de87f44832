//! The Hessian of one output on sparse rows, in a few columns and without the matrix.
//!
//! It is `H = Zᵀ Z − m mᵀ`. `Z` has a row for each term, times the root of its size, and is
//! stored column by column. Once few rows hold the curvature, that is a small part of the data. `m`
//! takes each column about its mean over the terms, so that the intercept is at its best throughout.

use fearless_simd::Simd;
use ndarray::Array2;

use crate::data::{Row, Rows};
use crate::linalg::vector::dot;
use crate::linear::columns::{Columns, NO_SLOT};
use crate::linear::passes::stored;
use crate::memory::{collect, copied, filled, resize, zeros};
use crate::simd::Real;
use crate::{Result, dispatch};

pub struct SparseHessian {
    n_rows: usize,
    offsets: Vec<usize>,
    rows: Vec<u32>,
    values: Vec<f64>,
    /// `m`, which is 0 until the columns are [centred](Self::centre).
    means: Vec<f64>,
}

impl SparseHessian {
    /// For the positions `kept` in `θ`. The terms are the rows `taken`, and `roots` those of their sizes.
    pub fn new(
        x: impl Rows,
        columns: &Columns,
        kept: &[usize],
        taken: &[usize],
        roots: &[f64],
    ) -> Result<Self> {
        let mut slots = filled(NO_SLOT, x.n_cols())?;
        kept.iter().zip(0..).for_each(|(&j, slot)| slots[columns.indices[j]] = slot);
        let (mut found, mut len) = (Vec::new(), 0);
        for (number, &row) in (0u32..).zip(taken) {
            let row = x.row(row);
            if found.len() <= len + stored(row).len() {
                resize(&mut found, len + stored(row).len() + 1024, (0, 0, 0.0))?;
            }
            // Each entry is written, and the next overwrites it if its column is not kept.
            let (found, slots, mut end) = (&mut found[..], &slots[..], len);
            row.for_each(|column, value| {
                found[end] = (slots[column], number, value.as_f64());
                end += usize::from(slots[column] != NO_SLOT);
            });
            len = end;
        }
        let mut offsets = zeros::<usize>(kept.len() + 1)?;
        found[..len].iter().for_each(|&(slot, ..)| offsets[slot as usize + 1] += 1);
        (0..kept.len()).for_each(|slot| offsets[slot + 1] += offsets[slot]);
        let (mut next, mut rows, mut values) = (copied(&offsets)?, zeros(len)?, zeros(len)?);
        let units = collect(kept.iter().map(|&j| (columns.shift_at(j), columns.scales[j])))?;
        for &(slot, row, value) in &found[..len] {
            let (position, (shift, scale)) = (&mut next[slot as usize], units[slot as usize]);
            (rows[*position], values[*position]) =
                (row, (value - shift) * scale * roots[row as usize]);
            *position += 1;
        }
        Ok(Self { n_rows: taken.len(), offsets, rows, values, means: zeros(kept.len())? })
    }

    /// Returns each column's mean. `total` is the intercept's curvature.
    pub fn centre(&mut self, roots: &[f64], total: f64) -> Result<Vec<f64>> {
        dispatch!(simd => for j in 0..self.means.len() {
            self.means[j] = self.column(j).dot(simd, roots) / total.sqrt();
        });
        collect(self.means.iter().map(|mean| mean / total.sqrt()))
    }

    #[inline(always)]
    fn column(&self, j: usize) -> Row<'_, f64> {
        let range = self.offsets[j]..self.offsets[j + 1];
        Row::Sparse { columns: &self.rows[range.clone()], values: &self.values[range] }
    }

    pub fn diagonal(&self, j: usize) -> f64 {
        let values = stored(self.column(j));
        (dot(values, values) - self.means[j].powi(2)).max(0.0)
    }

    pub fn n_stored(&self) -> usize {
        self.values.len()
    }

    pub fn image_len(&self) -> usize {
        self.n_rows + 1
    }

    /// Notes a `change` of `δⱼ` in the image of `δ`, which is `Z δ` and then `m · δ`.
    #[inline(always)]
    pub fn add_to_image(&self, j: usize, change: f64, image: &mut [f64]) {
        self.column(j).add_scaled_to(change, image);
        image[self.n_rows] += change * self.means[j];
    }

    /// `(H δ)ⱼ`.
    #[inline(always)]
    pub fn product<S: Simd>(&self, simd: S, j: usize, image: &[f64]) -> f64 {
        self.column(j).dot(simd, image) - self.means[j] * image[self.n_rows]
    }

    /// `δᵀ H δ`.
    pub fn square(image: &[f64]) -> f64 {
        dot(image, image) - 2.0 * image[image.len() - 1].powi(2)
    }

    /// Writes the rows and columns `kept` of `H`.
    pub fn fill_below_diagonal(&self, kept: &[usize], matrix: &mut Array2<f64>) -> Result<()> {
        // The rows of `Z` fill up column by column, and each new entry meets the earlier ones.
        let mut starts = zeros::<usize>(self.n_rows + 1)?;
        kept.iter().for_each(|&j| self.column(j).for_each(|row, _| starts[row + 1] += 1));
        (0..self.n_rows).for_each(|row| starts[row + 1] += starts[row]);
        let (mut ends, mut entries) = (copied(&starts)?, filled((0, 0.0), starts[self.n_rows])?);
        let means = collect(kept.iter().map(|&j| self.means[j]))?;
        for (i, sums) in matrix.rows_mut().into_iter().enumerate() {
            let sums = sums.into_slice().expect("it is in C order");
            sums.iter_mut().zip(&means[..i]).for_each(|(sum, mean)| *sum = -means[i] * mean);
            self.column(kept[i]).for_each(|row, value| {
                for &(l, other) in &entries[starts[row]..ends[row]] {
                    sums[l] += value * other;
                }
                entries[ends[row]] = (i, value);
                ends[row] += 1;
            });
        }
        Ok(())
    }
}
