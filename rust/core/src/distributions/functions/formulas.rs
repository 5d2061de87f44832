//! What each law must give.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::vector::*;

/// A tail under this is *far*: it, or a factor of it, may underflow, so only its logarithm is used.
const FAR: f64 = 1e-280;

/// A tail over this leaves the digits of its logarithm to the other tail.
const NEARLY_ALL: f64 = 0.99;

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

    /// The logarithm of a tail that is under [`FAR`].
    fn far_log_tail(&self, x: V<S>, upper: bool) -> V<S>;

    /// The inverse of that. A law on the counts need only give a count to search from, as here.
    #[simd]
    fn far_quantile(&self, log_q: V<S>, upper: bool) -> V<S> {
        self.quantile(like(log_q, FAR), upper)
    }

    #[simd]
    fn log_tail(&self, x: V<S>, upper: bool) -> V<S> {
        let tail = self.tail(x, upper);
        let (mut log, large, far) = (ln(tail), tail.simd_gt(NEARLY_ALL), tail.simd_lt(FAR));
        if large.any_true() {
            log = large.select(ln_1p(-self.tail(x, !upper)), log);
        }
        if far.any_true() {
            log = far.select(self.far_log_tail(x, upper), log);
        }
        log
    }

    /// The quantile at a finite `log_q < 0`.
    #[simd]
    fn quantile_of_log(&self, log_q: V<S>, upper: bool) -> V<S> {
        let (q, mut x) = (exp(log_q), log_q);
        let (large, far) = (q.simd_gt(NEARLY_ALL), q.simd_lt(FAR));
        if !(large | far).all_true() {
            x = self.quantile(put(large | far, 0.5, q), upper);
        }
        if large.any_true() {
            x = large.select(self.quantile(put(!large, 0.5, -exp_m1(log_q)), !upper), x);
        }
        if far.any_true() {
            x = far.select(self.far_quantile(put(!far, -700.0, log_q), upper), x);
        }
        x
    }
}
