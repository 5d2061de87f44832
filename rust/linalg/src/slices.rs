//! The same on row-major slices.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor;
use faer::linalg::{matmul, triangular_solve};
use faer::{Accum, MatMut, MatRef, Par};

/// Overwrites the symmetric `n × n` matrix `a` (its lower triangle is read) with the lower
/// triangular `L` of `a = L Lᵀ`. Returns false, leaving `a` unspecified, if it is not positive
/// definite.
#[must_use]
pub fn cholesky(a: &mut [f64], n: usize) -> bool {
    let scratch = factor::cholesky_in_place_scratch::<f64>(n, Par::Seq, Default::default());
    let outcome = factor::cholesky_in_place(
        MatMut::from_row_major_slice_mut(a, n, n),
        Default::default(),
        Par::Seq,
        MemStack::new(&mut MemBuffer::new(scratch)),
        Default::default(),
    );
    for row in 0..n {
        a[row * n + row + 1..(row + 1) * n].fill(0.0);
    }
    outcome.is_ok()
}

/// Overwrites each row `b` of `rows`, of length `n`, with `L⁻¹ b`.
pub fn solve_lower(l: &[f64], n: usize, rows: &mut [f64]) {
    let l = MatRef::from_row_major_slice(l, n, n);
    triangular_solve::solve_lower_triangular_in_place(l, as_columns(rows, n), Par::Seq);
}

/// Overwrites each row `b` of `rows`, of length `n`, with `L⁻ᵀ b`.
pub fn solve_lower_transposed(l: &[f64], n: usize, rows: &mut [f64]) {
    let upper = MatRef::from_column_major_slice(l, n, n);
    triangular_solve::solve_upper_triangular_in_place(upper, as_columns(rows, n), Par::Seq);
}

/// Adds `Aᵀ B` to `out`, where `A` has `a_cols` columns and `B` has `b_cols`.
pub fn add_transposed_product(out: &mut [f64], a: &[f64], a_cols: usize, b: &[f64], b_cols: usize) {
    let rows = a.len().checked_div(a_cols).unwrap_or(0);
    matmul::matmul(
        MatMut::from_row_major_slice_mut(out, a_cols, b_cols),
        Accum::Add,
        MatRef::from_column_major_slice(a, a_cols, rows),
        MatRef::from_row_major_slice(b, rows, b_cols),
        1.0,
        Par::Seq,
    );
}

fn as_columns(rows: &mut [f64], n: usize) -> MatMut<'_, f64> {
    let count = rows.len().checked_div(n).unwrap_or(0);
    MatMut::from_column_major_slice_mut(rows, n, count)
}
