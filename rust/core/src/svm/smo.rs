//! Sequential minimal optimisation of a block.
//!
//! Each step raises the multiplier `i` of largest slope, and lowers by as much the `j` that gains
//! most: `(slopeᵢ − slopeⱼ)² / (Kᵢᵢ + Kⱼⱼ − 2 Kᵢⱼ)`.

use fearless_simd::prelude::*;

use super::block::Block;
use crate::kernels::padded;
use crate::numeric::Real;
use crate::{Context, Result, dispatch};

/// Steps between two looks at the stop flag.
const STEPS_PER_CHECK: u64 = 2048;

pub(super) struct Smo<T> {
    slopes: Vec<T>,
    /// 0 where the multiplier can rise, and otherwise `−∞`.
    rising: Vec<T>,
    /// 0 where it can fall, and otherwise `+∞`.
    falling: Vec<T>,
    diagonal: Vec<T>,
    /// Stands in for a curvature that is not positive.
    least_curvature: T,
}

/// The largest of the values offered, a vector at a time, and the first place that has it.
struct Best<S: Simd, T: Real> {
    values: T::Vector<S>,
    places: T::Vector<S>,
    next: T::Vector<S>,
}

impl<S: Simd, T: Real> Best<S, T> {
    #[inline(always)]
    fn new(simd: S) -> Self {
        let next = T::Vector::<S>::from_fn(
            simd,
            #[inline(always)]
            |lane| T::from_f64(lane as f64),
        );
        Self { values: T::Vector::<S>::splat(simd, T::neg_infinity()), places: next, next }
    }

    #[inline(always)]
    fn offer(&mut self, values: T::Vector<S>) {
        self.places = values.simd_gt(self.values).select(self.next, self.places);
        self.values = self.values.max(values);
        self.next += T::from_f64(T::LANES as f64);
    }

    #[inline(always)]
    fn winner(&self) -> (T, usize) {
        let value = self.values.reduce_max();
        let place = self.values.simd_eq(value).select(self.places, self.next).reduce_min();
        (value, place.as_f64() as u32 as usize)
    }
}

impl<T: Real> Smo<T> {
    pub fn new(block: &Block<T>) -> Self {
        let stride = padded::<T>(block.len());
        let mut smo = Self {
            slopes: vec![T::zero(); stride],
            rising: vec![T::neg_infinity(); stride],
            falling: vec![T::infinity(); stride],
            diagonal: vec![T::zero(); stride],
            least_curvature: T::zero(),
        };
        let mut largest = 0f64;
        for i in 0..block.len() {
            smo.slopes[i] = T::from_f64(block.slopes[i]);
            smo.diagonal[i] = block.row(i)[i];
            largest = largest.max(smo.diagonal[i].as_f64().abs());
            smo.note_bounds(block, i);
        }
        smo.least_curvature = T::from_f64(largest) * T::epsilon() + T::min_positive_value();
        smo
    }

    #[inline(always)]
    fn note_bounds(&mut self, block: &Block<T>, i: usize) {
        self.rising[i] = if block.beta[i] < block.upper[i] { T::zero() } else { T::neg_infinity() };
        self.falling[i] = if block.beta[i] > block.lower[i] { T::zero() } else { T::infinity() };
    }

    /// Returns the steps taken, and whether they narrowed the gap to `target`.
    pub fn run(
        mut self,
        context: &Context,
        block: &mut Block<T>,
        target: f64,
        most_steps: u64,
    ) -> Result<(u64, bool)> {
        let mut steps = 0;
        let reached = dispatch!(simd => {
            let (mut top, mut i) = self.advance(simd, block.row(0), block.row(0), T::zero());
            loop {
                if i >= block.len() {
                    break false;
                }
                let (gap, j) = self.choose_partner(simd, block.row(i), i, top);
                if gap.as_f64() <= target {
                    break true;
                }
                if steps == most_steps || j >= block.len() || self.falling[j] != T::zero() {
                    break false;
                }
                let diagonal = self.diagonal[i].as_f64() + self.diagonal[j].as_f64();
                let curvature = diagonal - 2.0 * block.row(i)[j].as_f64();
                let ideal = (top - self.slopes[j]).as_f64() / curvature;
                let room = block.room(i, 1.0).min(block.room(j, -1.0));
                let step = if curvature > 0.0 && ideal < room { ideal } else { room };
                block.shift(i, step);
                block.shift(j, -step);
                self.note_bounds(block, i);
                self.note_bounds(block, j);
                (top, i) = self.advance(simd, block.row(i), block.row(j), T::from_f64(step));
                steps += 1;
                if steps % STEPS_PER_CHECK == 0 && context.check().is_err() {
                    break false;
                }
            }
        });
        context.check().map(|()| (steps, reached))
    }

    /// Applies a step to the slopes. Returns the largest that can rise, and its index.
    #[inline(always)]
    fn advance<S: Simd>(&mut self, simd: S, raised: &[T], lowered: &[T], step: T) -> (T, usize) {
        let mut best = Best::<S, T>::new(simd);
        let rows = raised.chunks_exact(T::LANES).zip(lowered.chunks_exact(T::LANES));
        let own = self.slopes.chunks_exact_mut(T::LANES).zip(self.rising.chunks_exact(T::LANES));
        for ((raised, lowered), (slopes, rising)) in rows.zip(own) {
            let change = load::<S, T>(simd, lowered) - load::<S, T>(simd, raised);
            let updated = change.mul_add_precise(step, load::<S, T>(simd, slopes));
            updated.store_slice(slopes);
            best.offer(updated + load::<S, T>(simd, rising));
        }
        best.winner()
    }

    /// The gap, and the multiplier that is best lowered when `i` is raised.
    #[inline(always)]
    fn choose_partner<S: Simd>(&self, simd: S, row: &[T], i: usize, top: T) -> (T, usize) {
        let mut best = Best::<S, T>::new(simd);
        let zero = T::Vector::<S>::splat(simd, T::zero());
        let (mut gap, top, own) = (zero, zero + top, self.diagonal[i]);
        let kernel = row.chunks_exact(T::LANES).zip(self.diagonal.chunks_exact(T::LANES));
        let state = self.slopes.chunks_exact(T::LANES).zip(self.falling.chunks_exact(T::LANES));
        for ((row, diagonal), (slopes, falling)) in kernel.zip(state) {
            let excess =
                (top - (load::<S, T>(simd, slopes) + load::<S, T>(simd, falling))).max(zero);
            let diagonals = load::<S, T>(simd, diagonal) + own;
            let curvature = load::<S, T>(simd, row).mul_add_precise(T::from_f64(-2.0), diagonals);
            gap = gap.max(excess);
            best.offer(excess * excess / curvature.max(self.least_curvature));
        }
        (gap.reduce_max(), best.winner().1)
    }
}

#[inline(always)]
fn load<S: Simd, T: Real>(simd: S, values: &[T]) -> T::Vector<S> {
    T::Vector::<S>::from_slice(simd, values)
}
