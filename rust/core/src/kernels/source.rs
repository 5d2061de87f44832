//! Where a learner gets its kernel values, whatever the kernel and the data are.

use std::sync::OnceLock;

use super::VectorKernel;
use super::function::roundoff;
use super::moments::combine_rows;
use super::packed::{Packed, padded};
use super::points::{Embedding, Points};
use super::product::MOST_COLUMNS;
use super::strings::{PreparedStrings, StringColumns, StringKernel, Strings};
use crate::data::{Dense, Matrix, Rows};
use crate::simd::Real;
use crate::{Context, Result, dispatch, ensure, invalid, with_rows};

/// A kernel with the data that it is applied to. Sparse rows must be canonical.
pub enum KernelData<'a> {
    Vectors(VectorKernel, Matrix<'a>),
    Precomputed(Matrix<'a>),
    Strings(StringKernel, Strings),
}

/// Writes a [`padded`] line of kernel values, against fixed columns, for each of the given rows.
pub type Filler<'a, T> = Box<dyn Fn(&Context, &[u32], &mut [T]) -> Result<()> + Send + Sync + 'a>;

/// The Gram matrix of a set of points, computed on demand in the precision `T`.
pub trait Gram<T>: Sync {
    /// Arranges some points, at least one and best a few hundred, as columns.
    fn columns(&self, context: &Context, columns: &[u32]) -> Result<Filler<'_, T>>;

    /// The most points that are best arranged at once.
    fn most_columns(&self) -> usize {
        MOST_COLUMNS
    }

    /// A bound on the values.
    fn magnitude(&self) -> f64;

    /// About the largest rounding error in a value of this point.
    fn rounding(&self, point: u32) -> f64;

    fn nanos_per_value(&self) -> f64;

    /// Whether [`add_product`](Self::add_product) is there to be used.
    fn has_product(&self) -> bool {
        false
    }

    /// `sums += K[rows, columns] coefficients`, by some way quicker than computing the values.
    fn add_product(&self, _: &Context, _rows: &[u32], _: Terms, _sums: &mut [f64]) -> Result<()> {
        Err(invalid!("this kernel has no direct product"))
    }
}

/// Points and their coefficients.
pub type Terms<'a> = (&'a [u32], &'a [f64]);

/// The Gram matrix of a training set, in either precision.
pub struct Source<'a> {
    len: usize,
    kind: Kind<'a>,
}

enum Kind<'a> {
    Vectors(Box<VectorSource<'a>>),
    Other(Box<dyn Gram<f64> + 'a>),
}

struct VectorSource<'a> {
    x: Matrix<'a>,
    balanced: bool,
    embedding: std::sync::Arc<Embedding>,
    single: OnceLock<Result<VectorGram<'a, f32>>>,
    double: OnceLock<Result<VectorGram<'a, f64>>>,
}

impl<'a> Source<'a> {
    /// `balanced` promises that the coefficients of every product will sum to 0. The linear kernel
    /// is then centred, which changes a product by a constant: see [`offset`](Self::offset).
    pub fn new(context: &Context, data: KernelData<'a>, balanced: bool) -> Result<Self> {
        let (len, kind) = match data {
            KernelData::Vectors(kernel, x) => {
                x.check_finite(context, "X")?;
                let centred = matches!(kernel, VectorKernel::Gaussian { .. })
                    || (balanced && kernel == VectorKernel::Linear);
                let embedding = Embedding::new(kernel, x, centred)?.into();
                let (single, double) = Default::default();
                let source = VectorSource { x, balanced, embedding, single, double };
                (x.n_rows(), Kind::Vectors(Box::new(source)))
            }
            KernelData::Precomputed(x) => {
                let (n_rows, n_cols) = (x.n_rows(), x.n_cols());
                ensure!(
                    n_rows == n_cols,
                    "Precomputed matrix must be a square matrix. Input is a {n_rows}x{n_cols} matrix."
                );
                x.check_finite(context, "X")?;
                let gram: Box<dyn Gram<f64>> = match x {
                    Matrix::DenseF32(x) => Box::new(StoredGram::new(x)),
                    Matrix::DenseF64(x) => Box::new(StoredGram::new(x)),
                    _ => return Err(invalid!("a precomputed kernel must be dense")),
                };
                (n_rows, Kind::Other(gram))
            }
            KernelData::Strings(kernel, strings) => {
                let len = strings.len();
                (len, Kind::Other(Box::new(StringGram::new(context, kernel, strings)?)))
            }
        };
        ensure!((1..=1 << 31).contains(&len), "X must have from 1 to 2**31 rows");
        Ok(Self { len, kind })
    }

    pub fn n_points(&self) -> usize {
        self.len
    }

    /// The number of columns, for a kernel on vectors.
    pub fn n_cols(&self) -> Option<usize> {
        let Kind::Vectors(source) = &self.kind else { return None };
        Some(source.x.n_cols())
    }

    /// The matrix in single precision, if that is quicker and its values fit.
    pub fn single(&self, context: &Context) -> Result<Option<&dyn Gram<f32>>> {
        let Kind::Vectors(source) = &self.kind else { return Ok(None) };
        let gram = source.gram(context, &source.single)?;
        let fits = gram.largest_square < 1e20 && (1e-15..1e15).contains(&gram.magnitude());
        Ok(fits.then_some(gram))
    }

    pub fn double(&self, context: &Context) -> Result<&dyn Gram<f64>> {
        let source = match &self.kind {
            Kind::Vectors(source) => source,
            Kind::Other(gram) => return Ok(gram.as_ref()),
        };
        let gram = source.gram(context, &source.double)?;
        ensure!(
            gram.largest_square < 1e300 && gram.magnitude() < 1e300,
            "the kernel overflows on X: rescale its columns, or lower gamma or degree"
        );
        Ok(gram)
    }

    /// What the true kernel's `Σ coefficient × k(point, x)` exceeds this source's by, at every `x`.
    pub fn offset(&self, context: &Context, terms: Terms) -> Result<f64> {
        match &self.kind {
            Kind::Vectors(source) if source.embedding.kernel == VectorKernel::Linear => {
                let weights = combine_rows(context, source.x, terms, source.balanced)?;
                Ok(source.embedding.origin_dot(&weights))
            }
            _ => Ok(0.0),
        }
    }
}

impl<'a> VectorSource<'a> {
    fn gram<'s, T: Real>(
        &self,
        context: &Context,
        slot: &'s OnceLock<Result<VectorGram<'a, T>>>,
    ) -> Result<&'s VectorGram<'a, T>> {
        let Self { x, balanced, .. } = *self;
        let build = || {
            let all: Vec<u32> = (0..x.n_rows() as u32).collect();
            let points = self.embedding.points(context, x, &all)?;
            let (embedding, largest_square) = (self.embedding.clone(), points.largest_square());
            Ok(VectorGram { x, balanced, embedding, points, largest_square })
        };
        slot.get_or_init(build).as_ref().map_err(Clone::clone)
    }
}

struct VectorGram<'a, T> {
    x: Matrix<'a>,
    balanced: bool,
    embedding: std::sync::Arc<Embedding>,
    points: Points<T>,
    largest_square: f64,
}

impl<T: Real> Gram<T> for VectorGram<'_, T> {
    fn columns(&self, _: &Context, columns: &[u32]) -> Result<Filler<'_, T>> {
        let packed = Packed::new(self.embedding.kernel, &self.points, columns)?;
        Ok(Box::new(move |_, rows, out| {
            packed.fill(&self.points, rows, out);
            Ok(())
        }))
    }

    fn most_columns(&self) -> usize {
        self.embedding.most_columns::<T>()
    }

    fn magnitude(&self) -> f64 {
        self.embedding.kernel.magnitude(self.largest_square)
    }

    fn rounding(&self, point: u32) -> f64 {
        let square = self.points.squares[point as usize];
        self.embedding.kernel.rounding::<T>(square, self.largest_square, self.points.depth)
    }

    fn nanos_per_value(&self) -> f64 {
        self.points.nanos_per_value()
    }

    /// The linear kernel goes through its weight vector, unless that dwarfs the data.
    fn has_product(&self) -> bool {
        let stored = with_rows!(self.x, x => x.values().len());
        self.embedding.kernel == VectorKernel::Linear && self.x.n_cols() <= 4 * stored
    }

    fn add_product(
        &self,
        context: &Context,
        rows: &[u32],
        terms: Terms,
        sums: &mut [f64],
    ) -> Result<()> {
        let weights = combine_rows(context, self.x, terms, self.balanced)?;
        add_scores(context, self.x, rows, (&weights, self.embedding.origin_dot(&weights)), sums)
    }
}

fn add_scores(
    context: &Context,
    x: Matrix,
    rows: &[u32],
    (weights, offset): (&[f64], f64),
    sums: &mut [f64],
) -> Result<()> {
    let row_nanos = 5 + with_rows!(x, x => x.values().len()) / x.n_rows() / 3;
    let run = (20_000 / row_nanos).max(1);
    context.for_each(
        rows.chunks(run).zip(sums.chunks_mut(run)),
        rows.len() * row_nanos,
        |(rows, sums)| {
            dispatch!(simd => for (&row, sum) in rows.iter().zip(sums) {
                *sum += with_rows!(x, x => x.row(row as usize).dot(simd, weights)) - offset;
            });
            Ok(())
        },
    )
}

/// A matrix that the user has computed.
struct StoredGram<'a, V> {
    values: Dense<'a, V>,
    magnitude: f64,
}

impl<'a, V: Real> StoredGram<'a, V> {
    fn new(values: Dense<'a, V>) -> Self {
        let diagonal = (0..values.n_rows()).map(|i| values.row_slice(i)[i].as_f64().abs());
        Self { values, magnitude: diagonal.fold(0.0, f64::max) }
    }
}

/// Copies the given columns of `row` to the start of `line`.
pub(super) fn gather<V: Real, T: Real>(row: &[V], columns: &[u32], line: &mut [T]) {
    for (value, &column) in line.iter_mut().zip(columns) {
        *value = T::from_f64(row[column as usize].as_f64());
    }
    line[columns.len()..].fill(T::zero());
}

impl<V: Real> Gram<f64> for StoredGram<'_, V> {
    fn columns(&self, _: &Context, columns: &[u32]) -> Result<Filler<'_, f64>> {
        let columns = columns.to_vec();
        Ok(Box::new(move |_, rows, out| {
            for (&row, line) in rows.iter().zip(out.chunks_mut(padded::<f64>(columns.len()))) {
                gather(self.values.row_slice(row as usize), &columns, line);
            }
            Ok(())
        }))
    }

    fn magnitude(&self) -> f64 {
        self.magnitude
    }

    fn rounding(&self, _: u32) -> f64 {
        self.magnitude * roundoff::<f64>()
    }

    fn nanos_per_value(&self) -> f64 {
        2.0
    }

    fn has_product(&self) -> bool {
        true
    }

    /// By symmetry it reads along the terms' rows, which is kind to the memory.
    fn add_product(
        &self,
        context: &Context,
        rows: &[u32],
        terms: Terms,
        sums: &mut [f64],
    ) -> Result<()> {
        let runs = rows.chunks(512).zip(sums.chunks_mut(512));
        context.for_each(runs, rows.len() * terms.0.len(), |(rows, sums)| {
            for (&point, coefficient) in terms.0.iter().zip(terms.1) {
                let line = self.values.row_slice(point as usize);
                for (sum, &row) in sums.iter_mut().zip(rows) {
                    *sum += coefficient * line[row as usize].as_f64();
                }
            }
            Ok(())
        })
    }
}

struct StringGram {
    prepared: PreparedStrings,
    magnitude: f64,
    nanos_per_value: f64,
}

impl StringGram {
    fn new(context: &Context, kernel: StringKernel, strings: Strings) -> Result<Self> {
        let prepared = PreparedStrings::new(context, kernel, strings)?;
        let set = prepared.set();
        let sample: Vec<_> = (0..set.len()).step_by(set.len() / 64 + 1).collect();
        let nanos_per_value = prepared.columns(context, &sample)?.nanos_per_value(set);
        let magnitude = set.diagonal().iter().copied().fold(0.0, f64::max);
        Ok(Self { prepared, magnitude, nanos_per_value })
    }
}

pub(super) fn widen(indices: &[u32]) -> Vec<usize> {
    indices.iter().map(|&index| index as usize).collect()
}

/// [`StringColumns::fill`] with [`padded`] lines.
pub(super) fn fill_strings(
    context: &Context,
    columns: &StringColumns,
    (set, rows): (&super::strings::StringSet, &[u32]),
    out: &mut [f64],
) -> Result<()> {
    let (width, stride) = (columns.len(), padded::<f64>(columns.len()));
    columns.fill(context, set, &widen(rows), &mut out[..rows.len() * width])?;
    for row in (0..rows.len()).rev().filter(|_| stride > width) {
        out.copy_within(row * width..(row + 1) * width, row * stride);
        out[row * stride + width..(row + 1) * stride].fill(0.0);
    }
    Ok(())
}

impl Gram<f64> for StringGram {
    fn columns(&self, context: &Context, columns: &[u32]) -> Result<Filler<'_, f64>> {
        let columns = self.prepared.columns(context, &widen(columns))?;
        let set = self.prepared.set();
        Ok(Box::new(move |context, rows, out| fill_strings(context, &columns, (set, rows), out)))
    }

    fn magnitude(&self) -> f64 {
        self.magnitude
    }

    fn rounding(&self, _: u32) -> f64 {
        8.0 * self.magnitude * roundoff::<f64>()
    }

    fn nanos_per_value(&self) -> f64 {
        self.nanos_per_value
    }
}
