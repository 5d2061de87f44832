//! xoshiro256++ (Blackman and Vigna), alone or eight abreast, in streams numbered from one seed.
//!
//! Work is cut into blocks by its size alone, and each block draws from its own stream. So a seed
//! gives the same bits on any number of threads.

use std::hint::black_box;
use std::ops::{BitOr, BitXor, Shl, Shr};

use bytemuck::Pod;
use fearless_simd::prelude::*;
use fearless_simd::{f64x8, u64x8};
use fearless_simd_macros::simd;

use crate::simd::has_wide_registers;

/// The key from which every stream of one call derives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Seed(pub [u64; 4]);

/// SplitMix64's output function: a bijection in which each input bit affects every output bit.
#[inline(always)]
fn mix(z: u64) -> u64 {
    let z = z.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    z ^ (z >> 31)
}

impl Seed {
    /// An independent seed for part number `index` of the work.
    #[inline]
    pub fn child(self, index: u64) -> Seed {
        // The first pass makes every word of the second depend on the whole key.
        let mut chain = self.0.iter().fold(mix(index), |chain, word| mix(chain ^ word));
        let mut words = self.0;
        for word in &mut words {
            chain = mix(chain ^ *word);
            *word = chain;
        }
        Seed(words)
    }
}

/// One step of the generator, on a word or a vector of words. `add` wraps.
#[inline(always)]
fn step<W>(state: &mut [W; 4], add: impl Fn(W, W) -> W) -> W
where
    W: Copy + BitXor<Output = W> + BitOr<Output = W> + Shl<u32, Output = W> + Shr<u32, Output = W>,
{
    let [a, b, c, d] = *state;
    let sum = add(a, d);
    let (c, d) = (c ^ a, d ^ b);
    *state = [a ^ d, b ^ c, c ^ (b << 17), (d << 45) | (d >> 19)];
    add((sum << 23) | (sum >> 41), a)
}

/// The bits of 1.0. With 52 random bits below them, a number in [1, 2).
pub(super) const ONE: u64 = 1f64.to_bits();

/// Subtracting this maps that number to an odd multiple of 2⁻⁵³: never 0 or 1, and symmetric.
pub(super) const JUST_UNDER_ONE: f64 = 1.0 - f64::EPSILON / 2.0;

/// One stream, for code that draws a value at a time.
#[derive(Clone, Debug)]
pub struct Generator {
    pub state: [u64; 4],
}

impl Generator {
    pub fn new(seed: Seed, stream: u64) -> Self {
        Self { state: seed.child(stream).0 }
    }

    /// A stream that continues one draw, from random bits which that draw has not yet used.
    pub(super) fn from_word(word: u64) -> Self {
        Self { state: [0, 1, 2, 3].map(|index| mix(word ^ mix(index))) }
    }

    #[inline(always)]
    pub fn bits(&mut self) -> u64 {
        step(&mut self.state, u64::wrapping_add)
    }

    /// Uniform on the open interval (0, 1).
    #[inline(always)]
    pub fn uniform(&mut self) -> f64 {
        f64::from_bits(self.bits() >> 12 | ONE) - JUST_UNDER_ONE
    }

    /// Uniform on `0..bound`, exactly, by Lemire's multiply-and-reject. `bound` is positive.
    #[inline(always)]
    pub fn below(&mut self, bound: u64) -> u64 {
        loop {
            let product = u128::from(self.bits()) * u128::from(bound);
            let low = product as u64;
            if low >= bound || low >= bound.wrapping_neg() % bound {
                return (product >> 64) as u64;
            }
        }
    }
}

/// Eight streams, one per lane, whatever the SIMD level.
#[derive(Clone, Debug)]
pub struct LaneGenerator<S: Simd> {
    state: [u64x8<S>; 4],
}

/// Each word of the state, for each lane.
fn lane_states(seed: Seed) -> [[u64; 8]; 4] {
    let mut states = [[0; 8]; 4];
    for lane in 0..8 {
        for (words, word) in states.iter_mut().zip(seed.child(lane as u64).0) {
            words[lane] = word;
        }
    }
    states
}

/// Out of line, so that the state has the registers to itself.
#[simd]
#[inline(never)]
fn fill_bits<S: Simd>(_simd: S, generator: &mut LaneGenerator<S>, out: &mut [[u64; 8]]) {
    let mut lanes = generator.clone();
    for words in out {
        *words = *lanes.bits();
    }
    *generator = lanes;
}

impl<S: Simd> LaneGenerator<S> {
    #[inline(always)]
    pub fn new(simd: S, seed: Seed, stream: u64) -> Self {
        let seed = seed.child(stream);
        let [a, b, c, d] = lane_states(seed);
        let state = [a.simd_into(simd), b.simd_into(simd), c.simd_into(simd), d.simd_into(simd)];
        Self { state }
    }

    #[inline(always)]
    pub fn bits(&mut self) -> u64x8<S> {
        step(
            &mut self.state,
            #[inline(always)]
            |a, b| a + b,
        )
    }

    /// Sets vector `i` of `out` to `draw(i, words, stored)` for fresh random words, given both as a
    /// vector and in memory.
    ///
    /// This is for look-ups, which take their indices far sooner from memory than from a vector.
    /// `out` should fit the L1 cache.
    #[inline(always)]
    pub fn fill_from_words<T: Pod, V: SimdBase<S, Array = [T; 8]>>(
        &mut self,
        out: &mut [[T; 8]],
        mut draw: impl FnMut(usize, u64x8<S>, &[u64; 8]) -> V,
    ) {
        let simd = self.state[0].token();
        if has_wide_registers(simd) {
            // The state fits beside the look-ups, so the words are made a few vectors ahead of them.
            const AHEAD: usize = 4;
            let (mut lanes, mut ring, len) = (self.clone(), [self.state[0]; AHEAD], out.len());
            for words in &mut ring[..len.min(AHEAD)] {
                *words = lanes.bits();
            }
            for (i, place) in out.iter_mut().enumerate() {
                let words = &mut ring[i % AHEAD];
                *place = draw(i, *words, black_box(words.as_array())).to_array();
                if i + AHEAD < len {
                    *words = lanes.bits();
                }
            }
            *self = lanes;
            return;
        }
        fill_bits(simd, self, bytemuck::cast_slice_mut(out));
        for (i, place) in out.iter_mut().enumerate() {
            let words: &[u64; 8] = bytemuck::cast_ref(place);
            // Hidden, or the compiler would extract the indices from the vector after all.
            *place = draw(i, u64x8::load_array_ref(simd, words), black_box(words)).to_array();
        }
    }

    /// Uniform on the open interval (0, 1).
    #[inline(always)]
    pub fn uniform(&mut self) -> f64x8<S> {
        f64x8::from_bits(self.bits() >> 12 | ONE) - JUST_UNDER_ONE
    }
}
