//! What a learner may ask of a Gram matrix, whatever the kernel and the data are.

use crate::simd::Real;
use crate::{Context, Result, invalid};

/// The most columns arranged at once: a tile's lines of them stay within the L1 cache.
pub(super) const MOST_COLUMNS: usize = 512;

/// The length of a line of `count` kernel values: whole vectors. The padding is finite.
pub fn padded<T: Real>(count: usize) -> usize {
    count.next_multiple_of(T::LANES)
}

/// Points and their coefficients.
pub type Terms<'a> = (&'a [u32], &'a [f64]);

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
