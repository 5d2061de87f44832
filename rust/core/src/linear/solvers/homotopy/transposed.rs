//! A few columns of the data in standard units, stored one after another.

use std::ops::Range;

use ndarray::{Array2, ArrayView2};

use crate::data::{Csr, Dense, Matrix, Row, Rows};
use crate::linalg::matrix_product;
use crate::linalg::product::{Layout, add_transposed, multiply};
use crate::linalg::vector::{dot, sum_by};
use crate::linear::columns::{Columns, NO_SLOT};
use crate::linear::passes::stored;
use crate::memory::{collect, copied, extend, filled, push, resize, zeros, zeros_array};
use crate::runtime::blocks;
use crate::simd::Real;
use crate::{Context, Result, dispatch, with_rows};

/// Rows or columns that are read side by side.
const STRIP: usize = 8;

pub struct Transposed {
    n_rows: usize,
    is_sparse: bool,
    offsets: Vec<i64>,
    /// Empty if the data is dense.
    rows: Vec<i32>,
    values: Vec<f64>,
    /// A column is its stored values less this. The intercept's stores nothing but zeros.
    pub centres: Vec<f64>,
}

impl Transposed {
    pub fn new(n_rows: usize, is_sparse: bool) -> Self {
        let (rows, values, centres) = Default::default();
        Self { n_rows, is_sparse, offsets: vec![0], rows, values, centres }
    }

    /// Becomes the `columns` of these `rows` of `x`, and then the intercept's.
    pub fn read(&mut self, x: Matrix, rows: &[usize], columns: &Columns) -> Result<()> {
        with_rows!(x, x => match self.is_sparse {
            true => self.read_sparse(x, rows, columns),
            false => self.read_dense(x, rows, columns),
        })?;
        push(&mut self.centres, -1.0)
    }

    fn read_dense(&mut self, x: impl Rows, rows: &[usize], columns: &Columns) -> Result<()> {
        let (n, n_rows) = (columns.len(), self.n_rows);
        self.offsets = collect((0..n + 2).map(|slot| (slot * n_rows) as i64))?;
        self.centres = zeros(n)?;
        resize(&mut self.values, (n + 1) * n_rows, 0.0)?;
        self.values[n * n_rows..].fill(0.0);
        let units = collect((0..n).map(|j| (columns.unshifted_centre(j), columns.scales[j])))?;
        for strip in blocks(n_rows, STRIP) {
            let sources: [_; STRIP] =
                std::array::from_fn(|i| stored(x.row(rows[(strip.start + i).min(n_rows - 1)])));
            let targets = self.values.chunks_mut(n_rows).zip(&columns.indices).zip(&units);
            for ((values, &column), &(centre, scale)) in targets {
                for (value, source) in values[strip.clone()].iter_mut().zip(&sources) {
                    *value = (source[column].as_f64() - centre) * scale;
                }
            }
        }
        Ok(())
    }

    fn read_sparse(&mut self, x: impl Rows, rows: &[usize], columns: &Columns) -> Result<()> {
        let n = columns.len();
        let mut slots = filled(NO_SLOT, x.n_cols())?;
        columns.indices.iter().zip(0..).for_each(|(&column, slot)| slots[column] = slot);
        let (mut found, mut len) = (Vec::new(), 0);
        for (number, row) in (0..).zip(rows.iter().map(|&row| x.row(row))) {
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
        self.offsets = zeros(n + 2)?;
        found[..len].iter().for_each(|&(slot, ..)| self.offsets[slot as usize + 1] += 1);
        (0..=n).for_each(|slot| self.offsets[slot + 1] += self.offsets[slot]);
        resize(&mut self.rows, len, 0)?;
        resize(&mut self.values, len, 0.0)?;
        let units = collect((0..n).map(|j| (columns.shift_at(j), columns.scales[j])))?;
        let mut next = copied(&self.offsets)?;
        for &(slot, row, value) in &found[..len] {
            let (position, (shift, scale)) = (&mut next[slot as usize], units[slot as usize]);
            self.rows[*position as usize] = row;
            self.values[*position as usize] = (value - shift) * scale;
            *position += 1;
        }
        self.centres = collect(columns.centres.iter().zip(&columns.scales).map(|(c, s)| c * s))?;
        Ok(())
    }

    pub fn len(&self) -> usize {
        self.centres.len()
    }

    pub fn n_stored(&self) -> usize {
        self.values.len()
    }

    fn span(&self, column: usize) -> Range<usize> {
        self.offsets[column] as usize..self.offsets[column + 1] as usize
    }

    /// Its stored values.
    fn column(&self, column: usize) -> Row<'_, f64> {
        let values = &self.values[self.span(column)];
        match self.is_sparse {
            true => {
                Row::Sparse { columns: bytemuck::cast_slice(&self.rows[self.span(column)]), values }
            }
            false => Row::Dense(values),
        }
    }

    pub fn append(&mut self, other: &Self, column: usize) -> Result<()> {
        if self.is_sparse {
            extend(&mut self.rows, other.rows[other.span(column)].iter().copied())?;
        }
        extend(&mut self.values, other.values[other.span(column)].iter().copied())?;
        push(&mut self.offsets, self.values.len() as i64)?;
        push(&mut self.centres, other.centres[column])
    }

    pub fn remove(&mut self, column: usize) {
        let span = self.span(column);
        if self.is_sparse {
            self.rows.drain(span.clone());
        }
        self.values.drain(span.clone());
        self.offsets.remove(column);
        self.offsets[column..].iter_mut().for_each(|offset| *offset -= span.len() as i64);
        self.centres.remove(column);
    }

    /// The stored values, with a row for each column.
    fn matrix(&self, context: &Context) -> Result<Matrix<'_>> {
        if !self.is_sparse {
            return Ok(Matrix::DenseF64(Dense::from_slice(&self.values, self.n_rows)));
        }
        let parts = (&self.offsets[..], &self.rows[..], &self.values[..]);
        Csr::new(context, parts, self.n_rows).map(Matrix::CsrF64)
    }

    /// Each column's product with a number for each row, times a `scale`.
    pub fn products(&self, context: &Context, factors: &[f64], scale: f64) -> Result<Vec<f64>> {
        let (layout, mut products) = (Layout::by_output(1, self.n_rows), zeros(self.len() + 4)?);
        multiply(self.matrix(context)?, 0..self.len(), layout, factors, &mut products);
        products.truncate(self.len());
        let total = sum_by([factors], |[factor]| factor);
        for (sum, centre) in products.iter_mut().zip(&self.centres) {
            *sum = (*sum - centre * total) * scale;
        }
        Ok(products)
    }

    /// `Σ w a b` and `Σ w a` over the stored values, for each column `a` of the `batch`: a row with
    /// each column `b` up to its end, and a sum. `weighted` is scratch space.
    pub fn weighted_products(
        &self,
        context: &Context,
        batch: Range<usize>,
        weights: &[f64],
        weighted: &mut Vec<f64>,
    ) -> Result<(Array2<f64>, Vec<f64>)> {
        let matrix = self.matrix(context)?;
        let (layout, mut sums) = (Layout::best_for(matrix, batch.len()), zeros(batch.len())?);
        weighted.clear();
        resize(weighted, layout.size(), 0.0)?;
        dispatch!(simd => for (k, column) in batch.clone().map(|place| self.column(place)).enumerate() {
            sums[k] = column.dot(simd, weights);
            match column {
                Row::Dense(values) => {
                    let out = weighted[k * self.n_rows..].iter_mut();
                    out.zip(values).zip(weights).for_each(|((out, a), w)| *out = a * w);
                }
                _ => column.for_each(|row, a| weighted[layout.index(k, row)] = a * weights[row]),
            }
        });
        if self.is_sparse || batch.len() < STRIP {
            let mut products = zeros_array((batch.len(), batch.end.next_multiple_of(4)))?;
            let out = products.as_slice_mut().expect("it is in C order");
            multiply(matrix, 0..batch.end, layout, weighted, out);
            return Ok((products, sums));
        }
        let view = |n, values| ArrayView2::from_shape((n, self.n_rows), values).expect("it fits");
        let (left, right) = (view(batch.len(), &weighted[..]), view(batch.end, &self.values[..]));
        Ok((matrix_product(left, right.t())?, sums))
    }

    /// Writes the sum of the columns, each times its factor.
    pub fn combine(&self, context: &Context, factors: &[f64], out: &mut [f64]) -> Result<()> {
        let (matrix, layout) = (self.matrix(context)?, Layout::by_output(1, self.n_rows));
        out.fill(-dot(factors, &self.centres));
        for strip in blocks(self.len(), STRIP) {
            add_transposed(matrix, strip.clone(), &factors[strip], layout, out);
        }
        Ok(())
    }
}
