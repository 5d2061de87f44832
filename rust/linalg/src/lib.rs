//! faer's dense factorisations and products on ndarray views, in place and on the calling thread.
//!
//! This is a crate of its own so that faer's generic code is compiled once, not with every change
//! to the core. Families use it through the core's `linalg`, which allocates the results.

#![allow(unsafe_code, reason = "a strided view passes from ndarray to faer as raw parts")]

use faer::dyn_stack::{MemBuffer, MemStack, StackReq};
use faer::linalg::cholesky::llt::factor;
use faer::linalg::{evd, matmul, triangular_solve};
use faer::{Accum, MatMut, MatRef, Par};
use ndarray::{ArrayView2, ArrayViewMut1, ArrayViewMut2, Axis, s};

/// The bytes of scratch space that could not be had.
pub struct NoScratch(pub usize);

/// Overwrites the symmetric `a`, whose lower triangle is read, with the lower triangular `L` of
/// `a = L Lᵀ`. False, leaving `a` unspecified, if it is not positive definite.
pub fn factor_cholesky(mut a: ArrayViewMut2<f64>) -> Result<bool, NoScratch> {
    let n = a.nrows();
    let mut scratch =
        scratch(factor::cholesky_in_place_scratch::<f64>(n, Par::Seq, Default::default()))?;
    let outcome = factor::cholesky_in_place(
        to_faer_mut(a.view_mut()),
        Default::default(),
        Par::Seq,
        MemStack::new(&mut scratch),
        Default::default(),
    );
    (0..n).for_each(|row| a.slice_mut(s![row, row + 1..]).fill(0.0));
    Ok(outcome.is_ok())
}

/// Overwrites `b` with `L⁻¹ b`.
pub fn forward_substitute(lower: ArrayView2<f64>, b: ArrayViewMut2<f64>) {
    triangular_solve::solve_lower_triangular_in_place(to_faer(lower), to_faer_mut(b), Par::Seq);
}

/// Overwrites `b` with `U⁻¹ b`.
pub fn back_substitute(upper: ArrayView2<f64>, b: ArrayViewMut2<f64>) {
    triangular_solve::solve_upper_triangular_in_place(to_faer(upper), to_faer_mut(b), Par::Seq);
}

/// Writes the eigenvalues of the symmetric `a`, whose lower triangle is read, in increasing order,
/// and its eigenvectors as the columns of `vectors`. False if the iteration does not converge.
pub fn diagonalise(
    a: ArrayView2<f64>,
    values: ArrayViewMut1<f64>,
    vectors: ArrayViewMut2<f64>,
) -> Result<bool, NoScratch> {
    let wanted = evd::ComputeEigenvectors::Yes;
    let mut scratch = scratch(evd::self_adjoint_evd_scratch::<f64>(
        a.nrows(),
        wanted,
        Par::Seq,
        Default::default(),
    ))?;
    let outcome = evd::self_adjoint_evd(
        to_faer(a),
        to_faer_mut(values.insert_axis(Axis(1))).col_mut(0).as_diagonal_mut(),
        Some(to_faer_mut(vectors)),
        Par::Seq,
        MemStack::new(&mut scratch),
        Default::default(),
    );
    Ok(outcome.is_ok())
}

/// `out += scale × a b`.
pub fn add_product(out: ArrayViewMut2<f64>, scale: f64, a: ArrayView2<f64>, b: ArrayView2<f64>) {
    matmul::matmul(to_faer_mut(out), Accum::Add, to_faer(a), to_faer(b), scale, Par::Seq);
}

fn scratch(size: StackReq) -> Result<MemBuffer, NoScratch> {
    MemBuffer::try_new(size).map_err(|_| NoScratch(size.size_bytes()))
}

fn to_faer<T>(view: ArrayView2<'_, T>) -> MatRef<'_, T> {
    let ((n_rows, n_cols), strides) = (view.dim(), view.strides());
    // SAFETY: the same elements, for the same lifetime, and still only read.
    unsafe { MatRef::from_raw_parts(view.as_ptr(), n_rows, n_cols, strides[0], strides[1]) }
}

fn to_faer_mut<T>(mut view: ArrayViewMut2<'_, T>) -> MatMut<'_, T> {
    let ((n_rows, n_cols), start) = (view.dim(), view.as_mut_ptr());
    let strides = view.strides();
    // SAFETY: the same elements, for the same lifetime, and the view that held them is given up.
    unsafe { MatMut::from_raw_parts_mut(start, n_rows, n_cols, strides[0], strides[1]) }
}
