//! A string kernel's parameters.

use super::recursion::Recursion;
use crate::{Result, ensure};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StringKernel {
    pub(super) length: usize,
    pub(super) decay: Option<f64>,
    pub(super) normalize: bool,
}

impl StringKernel {
    /// The subsequence kernel if there is a `decay`, and the spectrum kernel otherwise.
    pub fn new(length: usize, decay: Option<f64>, normalize: bool) -> Result<Self> {
        ensure!((1..1 << 31).contains(&length), "length must be from 1 to 2**31 - 1");
        ensure!(decay.is_none_or(|decay| decay > 0.0 && decay <= 1.0), "decay must be in (0, 1]");
        Ok(Self { length, decay, normalize })
    }

    pub(super) fn recursion(self) -> Option<Recursion> {
        self.decay.map(|decay| Recursion { length: self.length, decay })
    }

    pub(super) fn check_range(self, products: &[f64]) -> Result<()> {
        ensure!(
            products.iter().all(|product| product.is_finite()),
            "the subsequence kernel overflows on strings this long: lower length ({}) or decay",
            self.length
        );
        Ok(())
    }
}
