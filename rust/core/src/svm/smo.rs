//! Sequential minimal optimisation of a working set.
//!
//! Each step raises the multiplier `i` of largest slope, and lowers by as much the `j` that gains
//! most: `(slopeᵢ − slopeⱼ)² / (Kᵢᵢ + Kⱼⱼ − 2 Kᵢⱼ)`.
//!
//! Under a budget the two sides take turns to supply `i`, and `j` is on the other side only if the
//! budget allows for what that does to `Σ|β|`.

use fearless_simd::prelude::*;

use super::budget::Budget;
use super::working_set::WorkingSet;
use crate::simd::Real;
use crate::{Context, Result, dispatch};

/// Steps between two looks at the stop flag.
const STEPS_PER_CHECK: u64 = 2048;

/// The largest of the values offered, a vector at a time, and the first place that has it.
struct Best<S: Simd, T: Real> {
    values: T::Vector<S>,
    places: T::Vector<S>,
}

impl<S: Simd, T: Real> Best<S, T> {
    #[inline(always)]
    fn new(simd: S) -> Self {
        let values = T::Vector::<S>::splat(simd, T::neg_infinity());
        Self { values, places: T::Vector::<S>::splat(simd, T::zero()) }
    }

    #[inline(always)]
    fn offer(&mut self, values: T::Vector<S>, places: &[T]) {
        let places = T::load(values.token(), places);
        self.places = values.simd_gt(self.values).select(places, self.places);
        self.values = self.values.max(values);
    }

    #[inline(always)]
    fn winner(&self) -> (T, usize) {
        let value = self.values.reduce_max();
        let nowhere = T::Vector::<S>::splat(self.values.token(), T::infinity());
        let place = self.values.simd_eq(value).select(self.places, nowhere).reduce_min();
        (value, place.as_f64() as u32 as usize)
    }
}

impl<T: Real> WorkingSet<'_, T> {
    /// Returns the steps taken, and whether they narrowed the open multipliers' gap to `target`.
    pub fn smo(&mut self, context: &Context, target: f64, most_steps: u64) -> Result<(u64, bool)> {
        match self.budget.is_limited() {
            true => self.take_steps::<true>(context, target, most_steps),
            false => self.take_steps::<false>(context, target, most_steps),
        }
    }

    fn take_steps<const BY_SIDE: bool>(
        &mut self,
        context: &Context,
        target: f64,
        most_steps: u64,
    ) -> Result<(u64, bool)> {
        let (mut steps, any) = (0, self.rows.kept()[0] as usize);
        let (mut turn, mut other_is_done) = (T::one(), !BY_SIDE);
        let reached = dispatch!(simd => {
            let (mut top, mut i) = self.advance::<_, BY_SIDE>(simd, (any, any), T::zero(), turn);
            loop {
                let can_rise = top > T::neg_infinity() && i < self.len() && self.rising[i] == T::zero();
                let across = if BY_SIDE { self.slope_across(top, turn) } else { top };
                let (gap, j) = match can_rise {
                    true => self.choose_partner::<_, BY_SIDE>(simd, i, top, across),
                    false => (T::zero(), 0),
                };
                turn = -turn;
                if gap.as_f64() <= target {
                    if std::mem::replace(&mut other_is_done, true) {
                        break true;
                    }
                    (top, i) = self.advance::<_, BY_SIDE>(simd, (any, any), T::zero(), turn);
                    continue;
                }
                other_is_done = !BY_SIDE;
                if steps == most_steps || j >= self.len() || self.falling[j] != T::zero() {
                    break false;
                }
                let spending = if BY_SIDE { self.side(i) - self.side(j) } else { 0.0 };
                let excess = (if spending == 0.0 { top } else { across } - self.slopes[j]).as_f64();
                if BY_SIDE && excess <= 0.0 {
                    break false;
                }
                let diagonal = self.diagonal[i].as_f64() + self.diagonal[j].as_f64();
                let curvature = diagonal - 2.0 * self.row(i)[j].as_f64();
                let ideal = excess / curvature;
                let mut room = self.room(i, 1.0).min(self.room(j, -1.0));
                if spending > 0.0 {
                    room = room.min(self.budget.spare() / spending);
                }
                let step = if curvature > 0.0 && ideal < room { ideal } else { room };
                self.shift(i, step);
                self.shift(j, -step);
                if spending != 0.0 {
                    self.budget.spend(spending * step);
                }
                (top, i) = self.advance::<_, BY_SIDE>(simd, (i, j), T::from_f64(step), turn);
                steps += 1;
                if steps % STEPS_PER_CHECK == 0 && context.check().is_err() {
                    break false;
                }
            }
        });
        context.check().map(|()| (steps, reached))
    }

    /// What a slope for rising on this `side` is worth against a multiplier of the other side: `−∞`
    /// if the budget forbids such a step.
    #[inline(always)]
    fn slope_across(&self, slope: T, side: T) -> T {
        match self.budget == Budget::Exact || (side > T::zero() && self.budget.is_spent()) {
            true => T::neg_infinity(),
            false => slope + side * T::from_f64(2.0 * self.epsilon),
        }
    }

    /// Applies a step to the slopes. Returns the largest that can rise, on the side whose `turn` it
    /// is, and its index.
    #[inline(always)]
    fn advance<S: Simd, const BY_SIDE: bool>(
        &mut self,
        simd: S,
        (i, j): (usize, usize),
        step: T,
        turn: T,
    ) -> (T, usize) {
        let (raised, lowered) = (self.rows.row(i), self.rows.row(j));
        let mut best = Best::<S, T>::new(simd);
        let rows = raised.chunks_exact(T::LANES).zip(lowered.chunks_exact(T::LANES));
        let own = self.slopes.chunks_exact_mut(T::LANES).zip(self.rising.chunks_exact(T::LANES));
        let places = self.places.chunks_exact(T::LANES);
        let sides = if BY_SIDE { &self.sides } else { &self.places }.chunks_exact(T::LANES);
        let never = T::Vector::<S>::splat(simd, T::neg_infinity());
        for ((((raised, lowered), (slopes, rising)), places), sides) in
            rows.zip(own).zip(places).zip(sides)
        {
            let change = T::load(simd, lowered) - T::load(simd, raised);
            let updated = change.mul_add_precise(step, T::load(simd, slopes));
            updated.store_slice(slopes);
            let mut rising = T::load(simd, rising);
            if BY_SIDE {
                rising = T::load(simd, sides).simd_eq(turn).select(rising, never);
            }
            best.offer(updated + rising, places);
        }
        best.winner()
    }

    /// The gap, and the multiplier that is best lowered when `i` is raised. The slope of `i` is `top`
    /// against its own side, and `across` against the other.
    #[inline(always)]
    fn choose_partner<S: Simd, const BY_SIDE: bool>(
        &self,
        simd: S,
        i: usize,
        top: T,
        across: T,
    ) -> (T, usize) {
        let row = self.row(i);
        // Stands in for a curvature that is not positive.
        let least = T::from_f64(self.largest_diagonal) * T::epsilon() + T::min_positive_value();
        let mut best = Best::<S, T>::new(simd);
        let zero = T::Vector::<S>::splat(simd, T::zero());
        let (mut gap, top, own) = (zero, zero + top, self.diagonal[i]);
        let kernel = row.chunks_exact(T::LANES).zip(self.diagonal.chunks_exact(T::LANES));
        let state = self.slopes.chunks_exact(T::LANES).zip(self.falling.chunks_exact(T::LANES));
        let places = self.places.chunks_exact(T::LANES);
        let sides = if BY_SIDE { &self.sides } else { &self.places };
        let (side, across, sides) = (sides[i], zero + across, sides.chunks_exact(T::LANES));
        for ((((row, diagonal), (slopes, falling)), places), sides) in
            kernel.zip(state).zip(places).zip(sides)
        {
            let top =
                if BY_SIDE { T::load(simd, sides).simd_eq(side).select(top, across) } else { top };
            let excess = (top - (T::load(simd, slopes) + T::load(simd, falling))).max(zero);
            let diagonals = T::load(simd, diagonal) + own;
            let curvature = T::load(simd, row).mul_add_precise(T::from_f64(-2.0), diagonals);
            gap = gap.max(excess);
            best.offer(excess * excess * rough_reciprocal(curvature.max(least)), places);
        }
        (gap.reduce_max(), best.winner().1)
    }
}

/// Within an eighth of `1 / x`, for a positive `x` in the normal range, by negating its exponent.
#[inline(always)]
fn rough_reciprocal<S: Simd, T: Real, V: SimdFloat<S, Element = T>>(x: V) -> V {
    let one = V::splat(x.token(), T::one()).to_bits();
    V::from_bits(one + one - x.to_bits())
}
