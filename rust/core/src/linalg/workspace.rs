//! The workspace of faer's matrix product.
//!
//! On x86-64 the first product on a thread reserves twice the last-level cache, for good, and aborts
//! if that fails. Asking for as much first turns a tight limit on address space into an error.

use std::cell::Cell;

use ndarray::Array2;
use statrs_py_linalg::add_product;

use crate::Result;
use crate::memory::with_capacity;

/// Enough for a cache of 32 MiB. faer does not tell the size that it finds.
const WORKSPACE_BYTES: usize = 64 << 20;
/// Smaller products need no workspace.
const SIDE: usize = 17;

thread_local! {
    static IS_RESERVED: Cell<bool> = const { Cell::new(!cfg!(target_arch = "x86_64")) };
}

/// To be called before faer works on a matrix with that many rows or columns.
pub fn reserve_workspace(side: usize) -> Result<()> {
    if side >= SIDE && !IS_RESERVED.get() {
        drop(std::hint::black_box(with_capacity::<u8>(WORKSPACE_BYTES)?));
        let zeros = Array2::zeros((SIDE, SIDE));
        add_product(zeros.clone().view_mut(), 1.0, zeros.view(), zeros.view());
        IS_RESERVED.set(true);
    }
    Ok(())
}
