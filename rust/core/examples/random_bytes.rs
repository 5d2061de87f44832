//! Writes the generator's words in the order in which draws use them, for a battery of tests: the
//! eight lanes interleaved, and a new stream for each block.
//!
//! `cargo run --release --example random_bytes | dieharder -g 200 -d 0`

use std::io::Write;

use statrs_py_core::dispatch;
use statrs_py_core::random::{LaneGenerator, Seed};

const WORDS_PER_BLOCK: usize = 1 << 14;

fn main() {
    let (seed, mut out) = (Seed([1, 2, 3, 4]), std::io::stdout().lock());
    let mut block = vec![[0u64; 8]; WORDS_PER_BLOCK / 8];
    for index in 0.. {
        dispatch!(simd => {
            let mut lanes = LaneGenerator::new(simd, seed.child(index), 0);
            block.iter_mut().for_each(|words| *words = *lanes.bits());
        });
        if out.write_all(bytemuck::cast_slice(&block)).is_err() {
            return;
        }
    }
}
