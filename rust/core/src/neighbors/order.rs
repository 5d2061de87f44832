//! Sorting and selecting among a few hundred neighbours by counting, which has no branch to miss.

use fearless_simd::prelude::*;
use fearless_simd::{f64x8, i32x16, u32x16};

use super::filter::{BLOCK, load};
use crate::dispatch;
use crate::simd::has_wide_registers;

/// As a candidate, it holds an estimate and a position of the path's own choosing.
#[derive(Clone, Copy, Debug, Default)]
pub struct Neighbor {
    pub distance: f64,
    pub index: u32,
}

impl Neighbor {
    /// Nearer first, then the lower index. Distances are never negative, so their bits order them.
    #[inline(always)]
    pub fn rank(&self) -> u128 {
        u128::from(self.distance.to_bits()) << 32 | u128::from(self.index)
    }
}

/// Sorts neighbours of distinct indices by their [rank](Neighbor::rank).
pub fn sort(neighbors: &mut [Neighbor]) {
    dispatch!(simd => match neighbors.len() {
        0..4 => {}
        4..=32 => sort_roughly::<_, 32>(simd, neighbors),
        33..=96 => sort_roughly::<_, 96>(simd, neighbors),
        97..=320 if has_wide_registers(simd) => sort_roughly::<_, 320>(simd, neighbors),
        _ => {}
    });
    // One pass over a list that is in order.
    neighbors.sort_unstable_by_key(Neighbor::rank);
}

/// Puts each of at most `LEN` neighbours at the count of the keys below its own. A key is the
/// distance with the index for its last bits, so only distances that nearly tie can be out of order.
#[inline(always)]
fn sort_roughly<S: Simd, const LEN: usize>(simd: S, neighbors: &mut [Neighbor]) {
    /// Makes each key an ordinary positive number.
    const EXPONENT: u64 = 1 << 61;
    let all_indices = neighbors.iter().fold(1, |bits, neighbor| bits | neighbor.index);
    let index_bits = u64::from(u32::MAX >> all_indices.leading_zeros());
    let (mut keys, mut unsorted) = ([0.0; LEN], [Neighbor::default(); LEN]);
    unsorted[..neighbors.len()].copy_from_slice(neighbors);
    for (key, Neighbor { distance, index }) in keys.iter_mut().zip(&*neighbors) {
        *key = f64::from_bits(distance.to_bits() >> 2 & !index_bits | u64::from(*index) | EXPONENT);
    }
    let len = neighbors.len();
    for (block, members) in keys.as_chunks().0.iter().zip(unsorted[..len].chunks(BLOCK)) {
        let (block, mut counts) = (load(simd, block), [f64x8::splat(simd, 0.0); BLOCK / 8]);
        for &key in &keys[..len] {
            for i in 0..BLOCK / 8 {
                counts[i] = block[i].simd_gt(key).select(counts[i] + 1.0, counts[i]);
            }
        }
        // Adding 2⁵² leaves a count in the low bits.
        let mut places = [0.0; BLOCK];
        for (counts, places) in counts.iter().zip(places.as_chunks_mut().0) {
            (*counts + (1u64 << 52) as f64).store_array(places);
        }
        for (member, place) in members.iter().zip(places) {
            neighbors[place.to_bits() as u32 as usize] = *member;
        }
    }
}

/// A bound on the `k`-th least key, found by bisection: below the next key, or at most `tolerance`
/// above the `k`-th. There are at least `k` keys, padded with `u32::MAX`.
#[inline(always)]
pub fn kth_bound<S: Simd>(simd: S, keys: &[[u32; 16]], k: usize, tolerance: u32) -> u32 {
    let (mut least, mut greatest) = (u32x16::splat(simd, u32::MAX), u32x16::splat(simd, 0));
    for keys in keys {
        // Adding 1 wraps the padding to 0.
        let keys = u32x16::load_array_ref(simd, keys);
        (least, greatest) = (least.min(keys), greatest.max(keys + 1));
    }
    let (mut low, mut high) = (least.reduce_min(), greatest.reduce_max().wrapping_sub(1));
    while high - low > tolerance {
        let (middle, mut counts) = (low.midpoint(high), i32x16::splat(simd, 0));
        for keys in keys {
            counts -= u32x16::load_array_ref(simd, keys).simd_le(middle).to_vector();
        }
        let count = counts.reduce_sum() as usize;
        if count == k {
            return middle;
        }
        (low, high) = std::hint::select_unpredictable(count > k, (low, middle), (middle + 1, high));
    }
    high
}
