//! Memory whose size comes from the user: a request too large is an error, not an abort.

use std::ops::{Deref, DerefMut};

use bytemuck::Pod;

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
        let bytes = (rows as u128 * cols as u128).saturating_mul(size_of::<T>() as u128);
        let too_large = || Error::OutOfMemory { bytes };
        let slack = CACHE_LINE / size_of::<T>();
        let len = rows.checked_mul(cols).ok_or_else(too_large)?;
        let mut storage =
            bytemuck::try_zeroed_vec::<T>(len.saturating_add(slack)).map_err(|()| too_large())?;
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

/// Makes room in `values` for `additional` more.
pub fn reserve<T>(values: &mut Vec<T>, additional: usize) -> Result<()> {
    let bytes = (values.len() as u128 + additional as u128) * size_of::<T>() as u128;
    values.try_reserve(additional).map_err(|_| Error::OutOfMemory { bytes })
}

/// `vec![value; len]`.
pub fn filled<T: Clone>(value: T, len: usize) -> Result<Vec<T>> {
    let mut values = Vec::new();
    reserve(&mut values, len)?;
    values.resize(len, value);
    Ok(values)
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
