//! The Gram matrix of a kernel on the rows of a data matrix.

use std::sync::Arc;

use super::function::VectorKernel;
use super::gram::{Filler, Gram, Terms};
use super::packed::Packed;
use super::points::{Embedding, Points};
use super::weights::combine_rows;
use crate::data::{Matrix, Rows, UsedColumns};
use crate::simd::Real;
use crate::{Context, Result, dispatch, with_rows};

/// The rows, without their empty columns, and their map to points.
#[derive(Clone)]
pub struct Vectors<'a> {
    original: Matrix<'a>,
    used: Option<Arc<UsedColumns>>,
    balanced: bool,
    embedding: Embedding,
}

impl<'a> Vectors<'a> {
    pub(super) fn new(kernel: VectorKernel, original: Matrix<'a>, balanced: bool) -> Result<Self> {
        let centred = matches!(kernel, VectorKernel::Gaussian { .. })
            || (balanced && kernel == VectorKernel::Linear);
        let used = UsedColumns::new(original)?.map(Arc::new);
        let x = used.as_ref().map_or(original, |used| used.compact(original));
        let embedding = Embedding::new(kernel, x, centred)?;
        Ok(Self { original, used, balanced, embedding })
    }

    /// The same points, from the same origin, under another kernel.
    pub(super) fn with_kernel(&self, kernel: VectorKernel) -> Self {
        let mut twin = self.clone();
        twin.embedding.kernel = kernel;
        twin
    }

    pub fn kernel(&self) -> VectorKernel {
        self.embedding.kernel
    }

    pub fn x(&self) -> Matrix<'_> {
        self.used.as_ref().map_or(self.original, |used| used.compact(self.original))
    }

    /// The number that a column of [`x`](Self::x) has in the data.
    pub fn original_column(&self, column: usize) -> u32 {
        self.used.as_ref().map_or(column as u32, |used| used.columns()[column])
    }

    /// The inverse of [`original_column`](Self::original_column).
    pub fn place(&self, column: u32) -> Option<usize> {
        self.used.as_ref().map_or(Some(column as usize), |used| used.place(column as usize))
    }

    /// The linear kernel's weight vector, and its product with the origin of the points.
    pub fn weights(&self, context: &Context, terms: Terms) -> Result<(Vec<f64>, f64)> {
        let weights = combine_rows(context, self.x(), terms, self.balanced)?;
        let offset = self.embedding.origin_dot(&weights);
        Ok((weights, offset))
    }

    /// Adds `x · weights − offset` for each of these rows.
    pub fn add_dots(
        &self,
        context: &Context,
        rows: &[u32],
        (weights, offset): (&[f64], f64),
        sums: &mut [f64],
    ) -> Result<()> {
        let x = self.x();
        let row_nanos = 5 + with_rows!(x, x => x.values().len()) / x.n_rows() / 3;
        let run = (20_000 / row_nanos).max(1);
        let runs = rows.chunks(run).zip(sums.chunks_mut(run));
        context.for_each(runs, rows.len() * row_nanos, |(rows, sums)| {
            dispatch!(simd => for (&row, sum) in rows.iter().zip(sums) {
                *sum += with_rows!(x, x => x.row(row as usize).dot(simd, weights)) - offset;
            });
            Ok(())
        })
    }
}

pub(super) struct VectorGram<'a, T> {
    vectors: Arc<Vectors<'a>>,
    pub points: Points<T>,
    pub largest_square: f64,
}

impl<'a, T: Real> VectorGram<'a, T> {
    /// Its points are these rows, in order. Products need them to be all the rows.
    pub fn new(context: &Context, vectors: &Arc<Vectors<'a>>, rows: &[u32]) -> Result<Self> {
        let points = vectors.embedding.points(context, vectors.x(), rows)?;
        Ok(Self { vectors: vectors.clone(), largest_square: points.largest_square(), points })
    }
}

impl<T: Real> Gram<T> for VectorGram<'_, T> {
    fn columns(&self, _: &Context, columns: &[u32]) -> Result<Filler<'_, T>> {
        let packed = Packed::new(self.vectors.kernel(), &self.points, columns)?;
        Ok(Box::new(move |_, rows, out| {
            packed.fill(&self.points, rows, out);
            Ok(())
        }))
    }

    fn most_columns(&self) -> usize {
        self.vectors.embedding.most_columns::<T>()
    }

    fn magnitude(&self) -> f64 {
        self.vectors.kernel().magnitude(self.largest_square)
    }

    fn rounding(&self, point: u32) -> f64 {
        let square = self.points.squares[point as usize];
        self.vectors.kernel().rounding::<T>(square, self.largest_square, self.points.depth)
    }

    fn nanos_per_value(&self) -> f64 {
        self.points.nanos_per_value()
    }

    /// The linear kernel goes through its weight vector.
    fn has_product(&self) -> bool {
        self.vectors.kernel() == VectorKernel::Linear
    }

    fn add_product(
        &self,
        context: &Context,
        rows: &[u32],
        terms: Terms,
        sums: &mut [f64],
    ) -> Result<()> {
        let (weights, offset) = self.vectors.weights(context, terms)?;
        self.vectors.add_dots(context, rows, (&weights, offset), sums)
    }
}
