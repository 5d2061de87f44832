use std::hint::black_box;

use statrs_py_core::Error;
use statrs_py_core::memory::{self, Buffer};

#[test]
fn buffers_are_aligned_and_absurd_sizes_refused() {
    let buffer = Buffer::<f32>::zeros(3).unwrap();
    assert_eq!((&*buffer, buffer.as_ptr().addr() % 64), (&[0.0; 3][..], 0));
    for side in [1 << 28, usize::MAX] {
        assert!(matches!(Buffer::<f64>::zeros_2d(side, side), Err(Error::OutOfMemory { .. })));
    }
}

#[test]
fn absurd_collections_are_refused() {
    let is_refused = |outcome: Option<Error>| matches!(outcome, Some(Error::OutOfMemory { .. }));
    assert!(is_refused(black_box(memory::zeros::<f64>(1 << 58)).err()));
    assert!(is_refused(black_box(memory::collect(0..1u64 << 58)).err()));
    assert!(is_refused(black_box(memory::zeros_array::<f64, _>((1 << 40, 1 << 40))).err()));
    assert_eq!(memory::collect((0..9).filter(|n| n % 4 == 0)), Ok(vec![0, 4, 8]));
}
