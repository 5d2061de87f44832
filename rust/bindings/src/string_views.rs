//! A column of strings that polars exports through Arrow's C stream interface, read where it lies.
//!
//! polars itself takes four times as long to number its strings, and needs pyarrow to show its
//! buffers in any other way.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::zeroed;
use std::slice::from_raw_parts;

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

// The layouts are those of Arrow's specification. Fields that are not read are only counted.

#[repr(C)]
struct Stream {
    get_schema: Option<unsafe extern "C" fn(*mut Stream, *mut Schema) -> c_int>,
    get_next: Option<unsafe extern "C" fn(*mut Stream, *mut Chunk) -> c_int>,
    _get_last_error: *const c_void,
    release: *const c_void,
    _private_data: *mut c_void,
}

#[repr(C)]
struct Schema {
    format: *const c_char,
    _name_and_metadata: [*const c_char; 2],
    _flags_and_n_children: [i64; 2],
    _children_and_dictionary: [*mut c_void; 2],
    release: Option<unsafe extern "C" fn(*mut Schema)>,
    _private_data: *mut c_void,
}

/// Arrow's `ArrowArray`.
#[repr(C)]
struct Chunk {
    length: i64,
    _null_count: i64,
    offset: i64,
    n_buffers: i64,
    _n_children: i64,
    /// The validity bits, the views, the buffers of text, and those buffers' sizes.
    buffers: *const *const u8,
    _children_and_dictionary: [*mut c_void; 2],
    release: Option<unsafe extern "C" fn(*mut Chunk)>,
    _private_data: *mut c_void,
}

impl Drop for Schema {
    fn drop(&mut self) {
        // SAFETY: the producer filled in this structure, and it has not been released.
        self.release.inspect(|release| unsafe { release(self) });
    }
}

impl Drop for Chunk {
    fn drop(&mut self) {
        // SAFETY: as for a schema.
        self.release.inspect(|release| unsafe { release(self) });
    }
}

/// The only chunk of a column of string views, which is not empty.
pub struct StringViews(Chunk);

impl<'py> FromPyObject<'_, 'py> for StringViews {
    type Error = PyErr;

    fn extract(column: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let capsule = column.call_method0("__arrow_c_stream__")?.cast_into::<PyCapsule>()?;
        let stream = capsule.pointer_checked(Some(c"arrow_array_stream"))?.cast().as_ptr();
        // SAFETY: a capsule of that name holds a stream, which it releases when it is dropped.
        let chunk = unsafe { only_chunk(stream) };
        chunk.map(Self).ok_or_else(|| PyTypeError::new_err("expected one chunk of string views"))
    }
}

/// # Safety
/// `stream` must point to a stream as Arrow specifies it. Its chunks may outlive it.
unsafe fn only_chunk(stream: *mut Stream) -> Option<Chunk> {
    // SAFETY: all zeros are a released structure, which is also what ends the stream.
    unsafe {
        let (mut schema, mut first, mut second): (Schema, Chunk, Chunk) = zeroed();
        let is_usable = !(*stream).release.is_null()
            && (*stream).get_schema?(stream, &mut schema) == 0
            && CStr::from_ptr(schema.format) == c"vu"
            && (*stream).get_next?(stream, &mut first) == 0
            && first.release.is_some()
            && (*stream).get_next?(stream, &mut second) == 0
            && second.release.is_none();
        (is_usable && first.length > 0 && first.n_buffers >= 3).then_some(first)
    }
}

impl StringViews {
    /// The bytes of the views, and then each buffer of text.
    pub fn buffers(&self) -> impl Iterator<Item = &[u8]> {
        let Chunk { length, offset, n_buffers, buffers, .. } = self.0;
        // SAFETY: the chunk keeps its buffers alive and unchanged, and they have these sizes. The
        // pointer of an empty one may be null, and is not used.
        unsafe {
            let pointers = from_raw_parts(buffers, n_buffers as usize);
            let views = from_raw_parts(pointers[1].add(16 * offset as usize), 16 * length as usize);
            let (sizes, texts) = pointers[2..].split_last().expect("there are three buffers");
            let text = move |(index, &start): (usize, &*const u8)| match sizes
                .cast::<i64>()
                .add(index)
                .read_unaligned()
            {
                0 => &[][..],
                size => from_raw_parts(start, size as usize),
            };
            std::iter::once(views).chain(texts.iter().enumerate().map(text))
        }
    }
}
