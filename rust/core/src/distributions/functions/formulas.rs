//! What each law must give.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::vector::*;

/// Eight laws of one kind. Points are finite and in the support, and `0 < q < 1`.
pub trait Formulas<S: Simd> {
    #[simd]
    fn ends(&self, simd: S) -> [V<S>; 2] {
        [V::splat(simd, 0.0), V::splat(simd, f64::INFINITY)]
    }

    #[simd]
    fn density(&self, x: V<S>) -> V<S> {
        exp(self.log_density(x))
    }

    fn log_density(&self, x: V<S>) -> V<S>;

    fn tail(&self, x: V<S>, upper: bool) -> V<S>;

    fn quantile(&self, q: V<S>, upper: bool) -> V<S>;
}
