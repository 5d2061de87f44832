//! Where a learner gets its kernel values, whatever the kernel and the data are.

use std::sync::{Arc, OnceLock};

use super::function::VectorKernel;
use super::gram::{Gram, Terms, padded};
use super::points::points_of;
use super::stored_gram::StoredGram;
use super::string_gram::StringGram;
use super::strings::{StringKernel, Strings};
use super::table::{Table, TableGram};
use super::vector_gram::{VectorGram, Vectors};
use crate::data::Matrix;
use crate::memory::Buffer;
use crate::simd::Real;
use crate::{Context, Result, ensure, invalid};

/// The spread of the points is judged from so many.
const SPREAD_SAMPLE: usize = 8;

/// Kernel values that take less time than this are computed as quickly as they are looked up: in a
/// table that the processor's caches can hold, and in a larger one.
const LEAST_NANOS_TO_TABULATE: [f64; 2] = [1.0, 4.0];
const CACHED_TABLE_BYTES: usize = 1 << 24;

/// A kernel with the data that it is applied to. Sparse rows must be canonical.
pub enum KernelData<'a> {
    Vectors(VectorKernel, Matrix<'a>),
    Precomputed(Matrix<'a>),
    Strings(StringKernel, Strings),
}

/// The Gram matrix of a training set, in either precision.
pub struct Source<'a> {
    len: usize,
    kind: Kind<'a>,
    /// Takes the place of the matrix in single precision.
    tabulated: Option<TableGram>,
}

enum Kind<'a> {
    Vectors(Box<VectorSource<'a>>),
    Other(Box<dyn Gram<f64> + 'a>),
}

impl<'a> Kind<'a> {
    fn of_vectors(vectors: Vectors<'a>) -> Self {
        let (single, double) = Default::default();
        Self::Vectors(Box::new(VectorSource { vectors: vectors.into(), single, double }))
    }
}

struct VectorSource<'a> {
    vectors: Arc<Vectors<'a>>,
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
                (x.n_rows(), Kind::of_vectors(Vectors::new(kernel, x, balanced)?))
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
        Ok(Self { len, kind, tabulated: None })
    }

    /// Prepares for many fits with a [`Table`] in that order, if it saves time and fits.
    pub fn tabulate(&mut self, context: &Context, order: &[u32], most_bytes: usize) -> Result<()> {
        let bytes = self.len.saturating_mul(padded::<f32>(self.len)).saturating_mul(4);
        if bytes > most_bytes {
            return Ok(());
        }
        let (table, kernel) = match &self.kind {
            Kind::Other(gram) => {
                (Table::new(context, gram.as_ref(), None, order)?, VectorKernel::Linear)
            }
            Kind::Vectors(source) => {
                let plain = Arc::new(source.vectors.with_kernel(VectorKernel::Linear));
                let products = VectorGram::<f64>::new(context, &plain, &points_of(0..self.len)?)?;
                let is_in_range = (1e-200..1e200).contains(&products.largest_square);
                let least_nanos = LEAST_NANOS_TO_TABULATE[usize::from(bytes > CACHED_TABLE_BYTES)];
                if products.nanos_per_value() < least_nanos || !is_in_range {
                    return Ok(());
                }
                let kernel = source.vectors.kernel();
                let is_distance = matches!(kernel, VectorKernel::Gaussian { .. });
                let squares = is_distance.then_some(&products.points.squares[..]);
                (Table::new(context, &products, squares, order)?, kernel)
            }
        };
        self.tabulated = Some(TableGram::new(table.into(), kernel));
        Ok(())
    }

    /// The same points and table under another `γ`, if the kernel has one.
    pub fn with_gamma(&self, gamma: f64) -> Option<Self> {
        let Kind::Vectors(source) = &self.kind else { return None };
        source.vectors.kernel().with_gamma(gamma).map(|kernel| Self {
            len: self.len,
            kind: Kind::of_vectors(source.vectors.with_kernel(kernel)),
            tabulated: self
                .tabulated
                .as_ref()
                .map(|gram| TableGram::new(gram.table.clone(), kernel)),
        })
    }

    pub fn n_points(&self) -> usize {
        self.len
    }

    /// The number of columns, for a kernel on vectors.
    pub fn n_cols(&self) -> Option<usize> {
        let Kind::Vectors(source) = &self.kind else { return None };
        Some(source.vectors.x().n_cols())
    }

    /// The matrix in single precision, if that is quicker and its values fit.
    pub fn single(&self, context: &Context) -> Result<Option<&dyn Gram<f32>>> {
        let (gram, largest_square): (&dyn Gram<f32>, _) = match (&self.tabulated, &self.kind) {
            (Some(gram), _) => (gram, gram.largest_square()),
            (None, Kind::Vectors(source)) => {
                let gram = source.gram(context, &source.single)?;
                (gram, gram.largest_square)
            }
            (None, Kind::Other(_)) => return Ok(None),
        };
        let fits = largest_square < 1e20 && (1e-15..1e15).contains(&gram.magnitude());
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

    /// Half the mean squared distance between some of these points, in the kernel's space: how far a
    /// unit of one coefficient moves an expansion at one point against another.
    pub fn spread(&self, context: &Context, points: &[u32]) -> Result<f64> {
        let step = points.len().div_ceil(SPREAD_SAMPLE).max(1);
        let mut sample: Vec<u32> = points.iter().copied().step_by(step).collect();
        let (count, stride) = (sample.len(), padded::<f64>(sample.len()));
        let of_sample;
        let gram: &dyn Gram<f64> = match &self.kind {
            Kind::Vectors(source) => {
                of_sample = VectorGram::new(context, &source.vectors, &sample)?;
                sample = points_of(0..count)?;
                &of_sample
            }
            Kind::Other(gram) => gram.as_ref(),
        };
        let mut values = Buffer::zeros_2d(count, stride)?;
        gram.columns(context, &sample)?(context, &sample, &mut values)?;
        let falls = values.chunks(stride).enumerate().flat_map(|(i, line)| {
            line[..count].iter().map(move |value| (line[i] - value) / (count * count) as f64)
        });
        let spread = falls.sum::<f64>().abs();
        // A sample of equal points says nothing about the others.
        if spread > 0.0 { Ok(spread) } else { Ok(self.double(context)?.magnitude()) }
    }

    /// Whether the matrix is positive semidefinite, as far as is known, so that a machine has one optimum.
    pub fn is_convex(&self) -> bool {
        let Kind::Vectors(source) = &self.kind else { return true };
        match source.vectors.kernel() {
            VectorKernel::Sigmoid { .. } => false,
            VectorKernel::Polynomial { coef0, .. } => coef0 >= 0.0,
            VectorKernel::Linear | VectorKernel::Gaussian { .. } => true,
        }
    }

    /// The data, if the kernel is linear.
    pub fn linear(&self) -> Option<&Vectors<'a>> {
        let Kind::Vectors(source) = &self.kind else { return None };
        Some(&*source.vectors).filter(|vectors| vectors.kernel() == VectorKernel::Linear)
    }

    /// A bound on the kernel's values.
    pub fn magnitude(&self, context: &Context) -> Result<f64> {
        match self.single(context)? {
            Some(gram) => Ok(gram.magnitude()),
            None => Ok(self.double(context)?.magnitude()),
        }
    }

    /// What the true kernel's `Σ coefficient × k(point, x)` exceeds this source's by, at every `x`.
    pub fn offset(&self, context: &Context, terms: Terms) -> Result<f64> {
        self.linear().map_or(Ok(0.0), |vectors| Ok(vectors.weights(context, terms)?.1))
    }
}

impl<'a> VectorSource<'a> {
    fn gram<'s, T: Real>(
        &self,
        context: &Context,
        slot: &'s OnceLock<Result<VectorGram<'a, T>>>,
    ) -> Result<&'s VectorGram<'a, T>> {
        let rows = 0..self.vectors.x().n_rows();
        let build = || VectorGram::new(context, &self.vectors, &points_of(rows)?);
        slot.get_or_init(build).as_ref().map_err(Clone::clone)
    }
}
