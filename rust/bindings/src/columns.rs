//! Columns as people hold them: labels and categories to codes, and frames and CSC to rows.

use ndarray::{Ix1, Ix2};
use numpy::{Element, PyArray1};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyString};
use statrs_py_core::data::categories::{Factorization, RecentStrings};
use statrs_py_core::data::recompress::compress_by_rows;
use statrs_py_core::data::strings::{Contiguous, Strings, Views, sorted_order};
use statrs_py_core::data::{Dense, Rows};
use statrs_py_core::memory::{collect, with_capacity};
use statrs_py_core::simd::Real;
use statrs_py_core::{Error, data};

use crate::arrays::{Input1, Input2, Output};
use crate::call::{exception, run};
use crate::string_views::StringViews;

/// Each row's code, from its bytes. `choose_codes` takes the row where each distinct key first
/// occurs, and returns the code of each.
#[pyfunction]
fn encode_bytes<'py>(
    py: Python<'py>,
    keys: Input2<'py, u8>,
    choose_codes: &Bound<'py, PyAny>,
) -> PyResult<Output<'py, i32, Ix1>> {
    let (bytes, width) = (keys.slice(), keys.shape()[1]);
    let mut output = Output::new(py, keys.shape()[0])?;
    let codes = output.slice_mut();
    let distinct = run(py, None, |context| Factorization::new(context, bytes, width, codes))?;
    let mut first_rows = Output::<isize, Ix1>::new(py, distinct.first_rows.len())?;
    for (out, &row) in first_rows.slice_mut().iter_mut().zip(&distinct.first_rows) {
        *out = row as isize;
    }
    let chosen: Input1<i32> = choose_codes.call1((first_rows,))?.extract()?;
    let chosen = chosen.slice();
    run(py, None, |context| distinct.assign(context, chosen, codes))?;
    Ok(output)
}

/// Each row's number, in order of first appearance, and the distinct strings.
type Numbered<'py> = (Output<'py, i32, Ix1>, Bound<'py, PyList>);

/// For the buffers of an Arrow array.
#[pyfunction]
fn number_strings<'py>(
    py: Python<'py>,
    offsets: Input1<'py, i64>,
    bytes: Input1<'py, u8>,
) -> PyResult<Numbered<'py>> {
    numbered(py, Contiguous::new(offsets.slice(), bytes.slice()).map_err(exception)?)
}

/// For a polars column in one chunk.
#[pyfunction]
fn number_string_views(py: Python<'_>, column: StringViews) -> PyResult<Numbered<'_>> {
    numbered(py, Views(&collect(column.buffers()).map_err(exception)?))
}

fn numbered<'py, 'a>(py: Python<'py>, strings: impl Strings<'a> + Send) -> PyResult<Numbered<'py>> {
    let mut output = Output::new(py, strings.n_rows())?;
    let codes = output.slice_mut();
    let first_rows = run(py, None, |context| {
        let distinct = Factorization::of_strings(context, strings, codes)?;
        let numbers = collect(0..distinct.first_rows.len() as i32)?;
        distinct.assign(context, &numbers, codes).map(|()| distinct.first_rows)
    })?;
    let distinct = PyList::empty(py);
    for row in first_rows {
        distinct.append(PyString::from_bytes(py, strings.get(row))?)?;
    }
    Ok((output, distinct))
}

/// Numbers the objects by Python's equality, in order of first appearance.
#[pyfunction]
fn number_objects<'py>(
    py: Python<'py>,
    objects: Input1<'py, Py<PyAny>>,
) -> PyResult<Output<'py, i32, Ix1>> {
    const RECENT: usize = 509;
    let mut output = Output::new(py, objects.shape()[0])?;
    let numbers = PyDict::new(py);
    let find = |object: &Bound<PyAny>| -> PyResult<i32> {
        // Comparing objects may run code that writes to the array, so this one is held.
        let object = object.clone();
        if let Some(found) = numbers.get_item(&object)? {
            return found.extract();
        }
        let next = i32::try_from(numbers.len())?;
        numbers.set_item(object, next).map(|()| next)
    };
    // Columns mostly repeat a few objects, or else a few strings. Either spares the look-up.
    let (mut recent, mut recent_strings) = ([(0, 0); RECENT], RecentStrings::default());
    for (row, (object, number)) in objects.slice().iter().zip(output.slice_mut()).enumerate() {
        let address = object.as_ptr().addr();
        let slot = &mut recent[address % RECENT];
        if slot.0 != address {
            let object = object.bind(py);
            let found = match plain_string(object) {
                Some(string) => recent_strings.get_or_find(string, || find(object)),
                None => find(object),
            };
            *slot = (address, found?);
        }
        *number = slot.1;
        if row % (1 << 16) == 0 {
            py.check_signals()?;
        }
    }
    Ok(output)
}

/// In UTF-8. A subclass may compare in its own way, and a lone surrogate has no such form.
#[inline(always)]
fn plain_string<'a>(object: &'a Bound<PyAny>) -> Option<&'a [u8]> {
    object.cast_exact::<PyString>().ok()?.to_str().ok().map(str::as_bytes)
}

/// `np.argsort` for objects that are all plain strings; otherwise None.
#[pyfunction]
fn order_strings<'py>(
    py: Python<'py>,
    objects: Input1<'py, Py<PyAny>>,
) -> PyResult<Option<Output<'py, isize, Ix1>>> {
    // Another thread may write to the array, so the strings are held.
    let held = objects.slice().iter().map(|object| object.bind(py).clone());
    let held = collect(held).map_err(exception)?;
    let mut strings = with_capacity(held.len()).map_err(exception)?;
    for object in &held {
        let Some(string) = plain_string(object) else { return Ok(None) };
        strings.push(string);
    }
    let order = run(py, None, |_| sorted_order(&strings))?;
    let mut output = Output::new(py, order.len())?;
    output.slice_mut().iter_mut().zip(order).for_each(|(out, index)| *out = index as isize);
    Ok(Some(output))
}

#[derive(FromPyObject)]
enum FloatMatrix<'py> {
    Single(Bound<'py, numpy::PyArray2<f32>>),
    Double(Input2<'py, f64>),
}

#[pyfunction]
fn all_finite(py: Python<'_>, values: FloatMatrix<'_>) -> PyResult<bool> {
    match values {
        FloatMatrix::Single(array) => is_finite::<f32>(py, array.extract()?),
        FloatMatrix::Double(array) => is_finite(py, array),
    }
}

fn is_finite<T: Real + Element>(py: Python<'_>, values: Input2<'_, T>) -> PyResult<bool> {
    let values = values.view();
    run(py, None, |context| match Dense::new(values)?.check_finite(context, "X") {
        Err(Error::Invalid(_)) => Ok(false),
        outcome => outcome.map(|()| true),
    })
}

/// The transpose in C order. `float32` stays `float32`; every other dtype becomes `float64`.
#[pyfunction]
fn transpose<'py>(py: Python<'py>, columns: FloatMatrix<'py>) -> PyResult<Bound<'py, PyAny>> {
    match columns {
        FloatMatrix::Single(array) => {
            transposed::<f32>(py, array.extract()?)?.into_bound_py_any(py)
        }
        FloatMatrix::Double(array) => transposed(py, array)?.into_bound_py_any(py),
    }
}

fn transposed<'py, T: Real + Element>(
    py: Python<'py>,
    columns: Input2<'py, T>,
) -> PyResult<Output<'py, T, Ix2>> {
    let mut output = Output::new(py, (columns.shape()[1], columns.shape()[0]))?;
    let (columns, rows) = (columns.view(), output.slice_mut());
    run(py, None, |context| data::transpose::transpose(context, Dense::new(columns)?, rows))?;
    Ok(output)
}

/// The values of a sparse matrix, as unsigned integers of their width.
#[derive(FromPyObject)]
enum Bits<'py> {
    Narrow(Bound<'py, PyArray1<u32>>),
    Wide(Input1<'py, u64>),
}

/// The `data`, `indices` and `indptr` of a CSC matrix as those of a CSR one.
#[pyfunction]
fn csc_to_csr<'py>(
    py: Python<'py>,
    values: Bits<'py>,
    rows: Input1<'py, i32>,
    starts: Input1<'py, i32>,
    n_rows: u32,
) -> PyResult<Bound<'py, PyAny>> {
    let (starts, rows, n_rows) = (starts.slice(), rows.slice(), n_rows as usize);
    match values {
        Bits::Narrow(values) => {
            by_rows(py, (starts, rows, values.extract::<Input1<u32>>()?.slice()), n_rows)
        }
        Bits::Wide(values) => by_rows(py, (starts, rows, values.slice()), n_rows),
    }
}

fn by_rows<'py, T: Element + Copy>(
    py: Python<'py>,
    source: (&[i32], &[i32], &[T]),
    n_rows: usize,
) -> PyResult<Bound<'py, PyAny>> {
    let len = source.2.len();
    let (mut values, mut columns) = (Output::new(py, len)?, Output::new(py, len)?);
    let mut offsets = Output::new(py, n_rows + 1)?;
    let out = (offsets.slice_mut(), columns.slice_mut(), values.slice_mut());
    run(py, None, |context| compress_by_rows(context, source, out))?;
    (values, columns, offsets).into_bound_py_any(py)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(encode_bytes, module)?)?;
    module.add_function(wrap_pyfunction!(number_strings, module)?)?;
    module.add_function(wrap_pyfunction!(number_string_views, module)?)?;
    module.add_function(wrap_pyfunction!(number_objects, module)?)?;
    module.add_function(wrap_pyfunction!(order_strings, module)?)?;
    module.add_function(wrap_pyfunction!(csc_to_csr, module)?)?;
    module.add_function(wrap_pyfunction!(all_finite, module)?)?;
    module.add_function(wrap_pyfunction!(transpose, module)?)
}
