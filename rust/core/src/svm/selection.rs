//! Which violators are worked on next.

use fearless_simd::f32x16;
use fearless_simd::prelude::*;

use crate::memory::{reserve, resize};
use crate::simd::Real;
use crate::{Result, dispatch};

/// A threshold from so many priorities leaves few to be ranked.
const PILOT: usize = 64;

/// When sampling, violations above this share of the gap have equal chances.
const FULL_CHANCE: f32 = 0.03;

/// The slopes in one direction. A slope's violation is `(slope − level) × scale`.
#[derive(Clone, Copy)]
pub(super) struct Side {
    pub level: f64,
    pub scale: f64,
}

#[derive(Default)]
pub(super) struct Selector {
    round: u32,
    priorities: Vec<f32>,
    keys: Vec<u64>,
}

impl Selector {
    /// Adds to `chosen` up to `wanted` others: the worst violators among `slopes + masks`.
    pub fn add_worst<T: Real>(
        &mut self,
        (slopes, masks): (&[T], &[T]),
        side: Side,
        wanted: usize,
        chosen: &mut Vec<u32>,
    ) -> Result<()> {
        resize(&mut self.priorities, slopes.len().next_multiple_of(16), 0.0)?;
        let priorities = &mut self.priorities[..slopes.len()];
        dispatch!(_ => write_violations(slopes, masks, side, priorities));
        self.add_highest(slopes.len(), f32::MIN_POSITIVE, wanted, chosen)
    }

    /// Adds to `chosen` up to `wanted` others: a sample of the violators, and if those run out, the
    /// nearest to violating. The `steepest` is among them, which is what makes a descent converge.
    ///
    /// The worst violators tend to be neighbours, so that moving a few would satisfy the rest.
    pub fn add_sample(
        &mut self,
        (slopes, steepest): (&[f64], f64),
        side: Side,
        wanted: usize,
        chosen: &mut Vec<u32>,
    ) -> Result<()> {
        self.round = self.round.wrapping_add(0x632B_E5AB);
        resize(&mut self.priorities, slopes.len().next_multiple_of(16), 0.0)?;
        let (priorities, round) = (&mut self.priorities[..slopes.len()], self.round);
        dispatch!(_ => write_chances(slopes, side, round, priorities));
        if let Some(position) = slopes.iter().position(|&slope| slope == steepest) {
            priorities[position] = f32::MAX;
        }
        self.add_highest(slopes.len(), f32::MIN, wanted, chosen)
    }

    /// Of the first `len` priorities.
    fn add_highest(
        &mut self,
        len: usize,
        mut threshold: f32,
        wanted: usize,
        chosen: &mut Vec<u32>,
    ) -> Result<()> {
        let Self { priorities, keys, .. } = self;
        priorities[len..].fill(f32::NEG_INFINITY);
        keys.clear();
        reserve(keys, len)?;
        reserve(chosen, wanted)?;
        chosen.iter().for_each(|&position| priorities[position as usize] = f32::NEG_INFINITY);
        // A key holds the priority's bits, arranged to fall as it rises, above the position.
        let key = |position: usize| {
            let bits = priorities[position].to_bits();
            u64::from(bits ^ (((bits >> 31) ^ 1) * 0x7FFF_FFFF)) << 32 | position as u64
        };
        if len >= 4 * PILOT.max(wanted) {
            keys.extend((0..PILOT).map(|i| key(i * len / PILOT)));
            let cut = keys.select_nth_unstable(3 * wanted * PILOT / (2 * len) + 3).1;
            threshold = threshold.max(priorities[*cut as u32 as usize]);
        }
        keys.clear();
        dispatch!(simd => for (run, values) in priorities.as_chunks::<16>().0.iter().enumerate() {
            let mut passes = f32x16::load_array_ref(simd, values).simd_ge(threshold).to_bitmask();
            while passes != 0 {
                keys.push(key(16 * run + passes.trailing_zeros() as usize));
                passes &= passes - 1;
            }
        });
        if keys.len() > wanted {
            keys.select_nth_unstable(wanted);
        }
        chosen.extend(keys.iter().take(wanted).map(|&key| key as u32));
        Ok(())
    }
}

#[inline(always)]
fn write_violations<T: Real>(slopes: &[T], masks: &[T], side: Side, out: &mut [f32]) {
    let (level, scale) = (T::from_f64(side.level), T::from_f64(side.scale));
    for (out, (&slope, &mask)) in out.iter_mut().zip(slopes.iter().zip(masks)) {
        *out = ((slope + mask - level) * scale).as_f64() as f32;
    }
}

/// Taking the largest of `weight / u`, with `u` uniform, samples in proportion to the weights.
#[inline(always)]
fn write_chances(slopes: &[f64], side: Side, round: u32, out: &mut [f32]) {
    for (position, (out, &slope)) in out.iter_mut().zip(slopes).enumerate() {
        let violation = ((slope - side.level) * side.scale) as f32;
        let hash = (position as u32).wrapping_add(round).wrapping_mul(0x9E37_79B1);
        let uniform = ((hash >> 8) as i32 + 1) as f32 / (1 << 24) as f32;
        let weight = if violation < FULL_CHANCE { violation } else { FULL_CHANCE };
        *out = weight / if violation > 0.0 { uniform } else { 1.0 };
    }
}
