//! Memory whose size comes from the user: a request too large is an error, not an abort.
//!
//! Rust's collections abort when they cannot grow, so every allocation that the input sizes is made
//! by a function of this file.

use std::ops::{Deref, DerefMut};

use bytemuck::{Pod, Zeroable};
use ndarray::{Array, ArrayView, Dimension, IntoDimension};

use crate::{Error, Result};

const CACHE_LINE: usize = 64;

/// A zeroed slice that starts on a cache line. Its pages are faulted in by whichever thread first
/// writes them, and large ones ask for huge pages.
#[derive(Debug, Default)]
pub struct Buffer<T> {
    storage: Vec<T>,
    start: usize,
}

impl<T: Pod> Buffer<T> {
    pub fn zeros(len: usize) -> Result<Self> {
        Self::zeros_2d(len, 1)
    }

    /// `rows * cols` zeros, with the product checked for overflow.
    pub fn zeros_2d(rows: usize, cols: usize) -> Result<Self> {
        let (len, slack) = (product::<T>(&[rows, cols])?, CACHE_LINE / size_of::<T>());
        let mut storage = zeros::<T>(len.saturating_add(slack))?;
        let start = storage.as_ptr().align_offset(CACHE_LINE).min(slack);
        storage.truncate(start + len);
        ask_for_huge_pages(&mut storage);
        Ok(Self { storage, start })
    }

    pub fn from_slice(values: &[T]) -> Result<Self> {
        let mut buffer = Self::zeros(values.len())?;
        buffer.copy_from_slice(values);
        Ok(buffer)
    }
}

impl<T> Deref for Buffer<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        &self.storage[self.start..]
    }
}

impl<T> DerefMut for Buffer<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.storage[self.start..]
    }
}

/// The number of elements in an array of that shape.
fn product<T>(shape: &[usize]) -> Result<usize> {
    let len = shape.iter().fold(1u128, |len, &side| len.saturating_mul(side as u128));
    usize::try_from(len).map_err(|_| out_of_memory::<T>(len))
}

fn out_of_memory<T>(len: u128) -> Error {
    Error::OutOfMemory { bytes: len.saturating_mul(size_of::<T>() as u128) }
}

/// `vec![0; len]`. Pages that are never touched cost nothing.
pub fn zeros<T: Zeroable>(len: usize) -> Result<Vec<T>> {
    bytemuck::try_zeroed_vec(len).map_err(|()| out_of_memory::<T>(len as u128))
}

/// Makes room in `values` for `additional` more.
pub fn reserve<T>(values: &mut Vec<T>, additional: usize) -> Result<()> {
    let len = values.len() as u128 + additional as u128;
    values.try_reserve(additional).map_err(|_| out_of_memory::<T>(len))
}

/// `Vec::with_capacity(len)`.
pub fn with_capacity<T>(len: usize) -> Result<Vec<T>> {
    let mut values = Vec::new();
    reserve(&mut values, len)?;
    Ok(values)
}

/// `values.push(value)`.
#[inline]
pub fn push<T>(values: &mut Vec<T>, value: T) -> Result<()> {
    if values.len() == values.capacity() {
        reserve(values, 1)?;
    }
    values.push(value);
    Ok(())
}

/// `values.resize(len, value)`.
pub fn resize<T: Clone>(values: &mut Vec<T>, len: usize, value: T) -> Result<()> {
    reserve(values, len.saturating_sub(values.len()))?;
    values.resize(len, value);
    Ok(())
}

/// `values.extend(items)`.
#[inline]
pub fn extend<T>(values: &mut Vec<T>, items: impl IntoIterator<Item = T>) -> Result<()> {
    let mut items = items.into_iter();
    let (least, most) = items.size_hint();
    reserve(values, least)?;
    if most == Some(least) {
        values.extend(items);
        return Ok(());
    }
    items.try_for_each(|item| push(values, item))
}

/// `items.collect()`.
#[inline]
pub fn collect<T>(items: impl IntoIterator<Item = T>) -> Result<Vec<T>> {
    let mut values = Vec::new();
    extend(&mut values, items)?;
    Ok(values)
}

/// `items.collect::<Result<Vec<_>>>()`.
pub fn try_collect<T>(items: impl IntoIterator<Item = Result<T>>) -> Result<Vec<T>> {
    let items = items.into_iter();
    let mut values = with_capacity(items.size_hint().0)?;
    for item in items {
        push(&mut values, item?)?;
    }
    Ok(values)
}

/// `values.to_vec()`.
pub fn copied<T: Clone>(values: &[T]) -> Result<Vec<T>> {
    let mut copy = with_capacity(values.len())?;
    copy.extend_from_slice(values);
    Ok(copy)
}

/// `vec![value; len]`.
pub fn filled<T: Clone>(value: T, len: usize) -> Result<Vec<T>> {
    let mut values = with_capacity(len)?;
    values.resize(len, value);
    Ok(values)
}

/// `Array::zeros(shape)`.
pub fn zeros_array<T: Zeroable, D: Dimension>(
    shape: impl IntoDimension<Dim = D>,
) -> Result<Array<T, D>> {
    let shape = shape.into_dimension();
    let values = zeros(product::<T>(shape.slice())?)?;
    // Only an empty array whose other sides overflow is refused here.
    Array::from_shape_vec(shape, values).map_err(|_| out_of_memory::<T>(u128::MAX))
}

/// `view.to_owned()`, in C order.
pub fn copied_array<T: Clone, D: Dimension>(view: ArrayView<T, D>) -> Result<Array<T, D>> {
    let values = view.as_slice().map_or_else(|| collect(view.iter().cloned()), copied)?;
    Ok(Array::from_shape_vec(view.raw_dim(), values).expect("the shape is the view's"))
}

/// Faulting in 4 KiB pages one by one can cost more than filling them.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
fn ask_for_huge_pages<T: Pod>(values: &mut [T]) {
    const HUGE_PAGE: usize = 2 << 20;
    let bytes: &mut [u8] = bytemuck::cast_slice_mut(values);
    if bytes.len() >= 2 * HUGE_PAGE {
        let skip = bytes.as_ptr().align_offset(HUGE_PAGE);
        let pages = &mut bytes[skip..];
        // SAFETY: the range is memory that we own, and this advice does not change its contents.
        unsafe { libc::madvise(pages.as_mut_ptr().cast(), pages.len(), libc::MADV_HUGEPAGE) };
    }
}

#[cfg(not(target_os = "linux"))]
fn ask_for_huge_pages<T>(_: &mut [T]) {}
