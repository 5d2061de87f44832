//! A few rows, copied side by side in the order of their visit.

use fearless_simd::Simd;
use fearless_simd_macros::simd;

use crate::numeric::buffer::reserve;
use crate::numeric::simd::prefetch;
use crate::numeric::{Buffer, Csr, Dense, Matrix, Real, Rows};
use crate::{Result, dispatch};

/// Rows are padded with zeros to whole quads.
pub type Quad = [f64; 4];

/// How many cache lines to ask for ahead of the copy: a little more than a core keeps in flight.
const LINES_AHEAD: usize = 48;

#[derive(Default)]
#[repr(align(128))]
pub struct Batch {
    pub rows: Vec<u32>,
    pub labels: Vec<i32>,
    /// Empty if every row has the weight 1.
    pub weights: Vec<f64>,
    /// Where each row's quads end.
    pub ends: Vec<usize>,
    pub values: Buffer<Quad>,
    /// The columns of `values`, if the matrix is sparse.
    pub columns: Buffer<[u32; 4]>,
    /// If measured, the largest magnitude among the values and the most quads in a row.
    pub extent: Option<(f64, usize)>,
}

impl Batch {
    /// Copies what belongs to `self.rows`.
    pub fn fetch(&mut self, x: Matrix, labels: &[i32], weights: Option<&[f64]>) -> Result<()> {
        self.labels.clear();
        self.labels.extend(self.rows.iter().map(|&row| labels[row as usize]));
        self.weights.clear();
        if let Some(weights) = weights {
            self.weights.extend(self.rows.iter().map(|&row| weights[row as usize]));
        }
        self.ends.clear();
        reserve(&mut self.ends, self.rows.len())?;
        self.extent = None;
        dispatch!(simd => match x {
            Matrix::DenseF32(x) => self.copy_dense(simd, x),
            Matrix::DenseF64(x) => self.copy_dense(simd, x),
            Matrix::CsrF32(x) => self.copy_sparse(simd, x),
            Matrix::CsrF64(x) => self.copy_sparse(simd, x),
        })
    }

    /// Sets the extent, and returns whether every value is finite.
    pub fn measure(&mut self) -> bool {
        let values = self.values[..self.ends.last().map_or(0, |&end| end)].as_flattened();
        // As integers, the upper halves of magnitudes keep their order, with NaN on top.
        let halves: &[u64] = bytemuck::cast_slice(values);
        let top = dispatch!(_ => halves.iter().fold(0, |top, &x| top.max((x << 1 >> 33) as u32)));
        let starts = std::iter::once(&0).chain(&self.ends);
        let longest =
            self.ends.iter().zip(starts).fold(0, |most, (end, start)| most.max(end - start));
        let largest = f64::from_bits(u64::from(top) << 32 | u64::from(u32::MAX));
        self.extent = Some((largest, longest));
        largest.is_finite()
    }

    #[simd]
    fn copy_dense<S: Simd, T: Real>(&mut self, _simd: S, x: Dense<T>) -> Result<()> {
        let quads = x.n_cols().div_ceil(4);
        self.ends.extend((1..=self.rows.len()).map(|row| row * quads));
        if self.values.len() < self.rows.len() * quads {
            self.values = Buffer::zeros_2d(self.rows.len(), quads)?;
        }
        let ahead = LINES_AHEAD.div_ceil(1 + x.n_cols() * size_of::<T>() / 64);
        for (place, (&row, copy)) in
            self.rows.iter().zip(self.values.chunks_exact_mut(quads)).enumerate()
        {
            let later = self.rows.get(place + ahead).map_or(row, |&later| later);
            // The padding is still zero from the allocation.
            let (row, later) = (x.row_slice(row as usize), x.row_slice(later as usize));
            copy_ahead(row, copy.as_flattened_mut(), later, T::as_f64);
        }
        Ok(())
    }

    #[simd]
    fn copy_sparse<S: Simd, T: Real>(&mut self, _simd: S, x: Csr<T>) -> Result<()> {
        let mut end = 0;
        for &row in &self.rows {
            end += x.row_slices(row as usize).0.len().div_ceil(4);
            self.ends.push(end);
        }
        if self.values.len() < end {
            (self.values, self.columns) = (Buffer::zeros(2 * end)?, Buffer::zeros(2 * end)?);
        }
        let ahead = LINES_AHEAD.div_ceil(2 + end / self.rows.len().max(1));
        let mut start = 0;
        for (place, (&row, &end)) in self.rows.iter().zip(&self.ends).enumerate() {
            let later = self.rows.get(place + ahead).map_or(row, |&later| later);
            let (row, later) = (x.row_slices(row as usize), x.row_slices(later as usize));
            let (columns, values) = (&mut self.columns[start..end], &mut self.values[start..end]);
            if let (Some(columns), Some(values)) = (columns.last_mut(), values.last_mut()) {
                (*columns, *values) = ([0; 4], [0.0; 4]);
            }
            copy_ahead(row.0, columns.as_flattened_mut(), later.0, |column| column);
            copy_ahead(row.1, values.as_flattened_mut(), later.1, T::as_f64);
            start = end;
        }
        Ok(())
    }
}

/// Converts `source` into the start of `copy`, and asks for the cache lines of `later`.
#[inline(always)]
fn copy_ahead<T: Copy, U>(source: &[T], copy: &mut [U], later: &[T], convert: impl Fn(T) -> U) {
    // Of a long row only the start is asked for: the processor follows by itself from there.
    let line = 64 / size_of::<T>();
    let later = &later[..later.len().min(LINES_AHEAD * line)];
    let mut next = 0;
    while next < later.len() {
        prefetch(&later[next]);
        next += line;
    }
    if let Some(last) = later.last() {
        prefetch(last);
    }
    let copy = &mut copy[..source.len()];
    let quad = |&[a, b, c, d]: &[T; 4]| [convert(a), convert(b), convert(c), convert(d)];
    for (to, from) in copy.as_chunks_mut().0.iter_mut().zip(source.as_chunks().0) {
        *to = quad(from);
        // Keeps the loop from becoming a call of `memcpy`, which costs more than a short row does.
        std::hint::black_box(());
    }
    match (copy.last_chunk_mut(), source.last_chunk()) {
        (Some(to), Some(from)) => *to = quad(from),
        _ => copy.iter_mut().zip(source).for_each(|(to, &from)| *to = convert(from)),
    }
}
