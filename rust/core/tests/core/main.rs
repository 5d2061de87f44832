//! Tests of the core alone. The algorithms meet their NumPy twins in the Python tests.

mod numeric;
mod random;
mod runtime;

use statrs_py_core::simd;

/// Runs `test` at each SIMD level of this processor, and requires one and the same result.
fn at_each_level<T: PartialEq + std::fmt::Debug>(test: impl Fn() -> T) -> T {
    static ONE_AT_A_TIME: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();
    let results = simd::supported_levels().iter().map(|level| {
        simd::limit_level(level).unwrap();
        assert_eq!(simd::level_name(), *level);
        test()
    });
    results
        .reduce(|lower, higher| {
            assert_eq!(lower, higher);
            higher
        })
        .unwrap()
}
