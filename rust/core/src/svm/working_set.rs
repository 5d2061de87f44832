//! Up to some thousands of multipliers, optimised while the rest stay put.
//!
//! A multiplier can move once it is *open*, which means that its row of the set's Gram matrix has
//! been computed.

use fearless_simd::prelude::*;

use super::budget::Budget;
use super::extremes::Extremes;
use super::selection::{Selector, Side};
use super::variables::{Variables, pick};
use crate::kernels::{Gram, RowCache, padded};
use crate::memory::{Buffer, collect, copied};
use crate::simd::Real;
use crate::simd::tile::TILE_ROWS;
use crate::{Context, Result, dispatch};

/// Maximise `slopesᵀδ − ½ δᵀKδ` over moves `δ` of `beta` that sum to 0 and stay within the bounds.
///
/// Each multiplier is held to one side of 0, so that `ε` is part of its slope. The vectors of `T`
/// are padded like the rows.
pub(super) struct WorkingSet<'a, T> {
    pub rows: RowCache<'a, T>,
    pub beta: Vec<f64>,
    pub lower: Vec<f64>,
    pub upper: Vec<f64>,
    pub budget: Budget,
    /// The one that the slopes include.
    pub epsilon: f64,
    /// Under a budget, 1 or −1: the side that each multiplier is held to.
    pub sides: Buffer<T>,
    /// Measured from the intercept, so that single precision resolves a small gap.
    pub slopes: Buffer<T>,
    first_slopes: Vec<T>,
    /// 0 where a multiplier is open and can rise, and otherwise `−∞`.
    pub rising: Buffer<T>,
    /// 0 where it is open and can fall, and otherwise `+∞`.
    pub falling: Buffer<T>,
    /// The same two for the multipliers that are not open.
    pub closed: [Buffer<T>; 2],
    pub diagonal: Buffer<T>,
    pub largest_diagonal: f64,
    /// 0, 1, 2, …
    pub places: Buffer<T>,
    selector: Selector,
    /// What the last spell of the active-set method cost, in pairwise steps.
    pub active_set_cost: u64,
}

/// What optimising took.
#[derive(Clone, Copy, Default)]
pub(super) struct Effort {
    pub steps: u64,
    /// Kernel values read.
    pub work: f64,
}

impl<'a, T: Real> WorkingSet<'a, T> {
    pub fn new(gram: &'a dyn Gram<T>, storage: &'a mut [T]) -> Self {
        Self {
            rows: RowCache::new(gram, storage),
            beta: vec![],
            lower: vec![],
            upper: vec![],
            budget: Budget::Unlimited,
            epsilon: 0.0,
            sides: Buffer::default(),
            slopes: Buffer::default(),
            first_slopes: vec![],
            rising: Buffer::default(),
            falling: Buffer::default(),
            closed: Default::default(),
            diagonal: Buffer::default(),
            largest_diagonal: 0.0,
            places: Buffer::default(),
            selector: Selector::default(),
            active_set_cost: u64::MAX,
        }
    }

    pub fn len(&self) -> usize {
        self.beta.len()
    }

    #[inline(always)]
    pub fn row(&self, index: usize) -> &[T] {
        self.rows.row(index)
    }

    /// The rows are kept if the points are those of the last working set.
    pub fn load(
        &mut self,
        variables: &Variables,
        positions: &[u32],
        level: f64,
        epsilon: f64,
    ) -> Result<()> {
        let (points, stride) = (pick(&variables.points, positions)?, padded::<T>(positions.len()));
        if points != self.rows.points()
            || self.rows.room() == 0 && self.rows.kept().len() < points.len()
        {
            self.rows.reset(points)?;
            (self.diagonal, self.largest_diagonal) = (Buffer::zeros(stride)?, 0.0);
        }
        if self.slopes.len() != stride {
            let [rising, falling] = &mut self.closed;
            for line in [
                &mut self.slopes,
                &mut self.places,
                &mut self.rising,
                &mut self.falling,
                rising,
                falling,
            ] {
                *line = Buffer::zeros(stride)?;
            }
            self.places
                .iter_mut()
                .zip(0u32..)
                .for_each(|(out, place)| *out = T::from_f64(place.into()));
        }
        (self.budget, self.epsilon) = (variables.budget, epsilon);
        if self.budget.is_limited() {
            self.sides = Buffer::zeros(stride)?;
        }
        self.beta = pick(&variables.beta, positions)?;
        self.lower = pick(&variables.lower, positions)?;
        self.upper = pick(&variables.upper, positions)?;
        self.slopes.fill(T::zero());
        self.rising.fill(T::neg_infinity());
        self.falling.fill(T::infinity());
        self.closed[0].fill(T::neg_infinity());
        self.closed[1].fill(T::infinity());
        for (i, &position) in positions.iter().enumerate() {
            let (beta, lower, upper) = (self.beta[i], self.lower[i], self.upper[i]);
            let residual = variables.residuals[position as usize] - level;
            let goes_up = (upper > 0.0) & ((lower == 0.0) | (residual > 0.0));
            let positive = (beta > 0.0) | ((beta == 0.0) & goes_up);
            let side = usize::from(positive);
            (self.lower[i], self.upper[i]) = ([lower, 0.0][side], [0.0, upper][side]);
            self.slopes[i] = T::from_f64(residual + [1.0, -1.0][side] * epsilon);
            if self.budget.is_limited() {
                self.sides[i] = [-T::one(), T::one()][side];
            }
            [self.closed[0][i], self.closed[1][i]] = self.masks(i);
        }
        (0..self.rows.kept().len()).for_each(|slot| self.open(self.rows.kept()[slot] as usize));
        self.first_slopes = copied(&self.slopes)?;
        Ok(())
    }

    /// How much each slope has changed since the working set was loaded.
    pub fn slope_changes(&self) -> impl Iterator<Item = f64> {
        self.slopes.iter().zip(&self.first_slopes).map(|(now, first)| now.as_f64() - first.as_f64())
    }

    /// Under a budget, changes `ε` so that the two sides have one level. Each side's is judged from
    /// its open multipliers where it can be.
    pub fn align_sides(&mut self) {
        if !self.budget.is_limited() {
            return;
        }
        let of_side = |sign: T| {
            let under = |[rising, falling]: [&[T]; 2]| {
                let is_own = Some((&self.sides[..], sign));
                dispatch!(simd => extremes(simd, &self.slopes, rising, falling, is_own))
            };
            let open = under([&self.rising, &self.falling]);
            match open.gap().is_finite() {
                true => open,
                false => open.join(under([&self.closed[0], &self.closed[1]])),
            }
        };
        let epsilon = self.budget.best_epsilon(self.epsilon, [T::one(), -T::one()].map(of_side));
        let change = T::from_f64(epsilon - self.epsilon);
        for slopes in [&mut self.slopes[..], &mut self.first_slopes[..]] {
            dispatch!(_ => for (slope, &side) in slopes.iter_mut().zip(&self.sides[..]) {
                *slope -= side * change;
            });
        }
        self.epsilon += change.as_f64();
    }

    /// What a multiplier's rise adds to `Σ|β|`, as far as a budget counts it.
    #[inline(always)]
    pub fn side(&self, i: usize) -> f64 {
        if self.budget.is_limited() { self.sides[i].as_f64() } else { 0.0 }
    }

    #[inline(always)]
    fn masks(&self, i: usize) -> [T; 2] {
        [
            [T::neg_infinity(), T::zero()][usize::from(self.beta[i] < self.upper[i])],
            [T::infinity(), T::zero()][usize::from(self.beta[i] > self.lower[i])],
        ]
    }

    fn open(&mut self, i: usize) {
        [self.rising[i], self.falling[i]] = self.masks(i);
        [self.closed[0][i], self.closed[1][i]] = [T::neg_infinity(), T::infinity()];
    }

    /// Makes room for more rows by closing the multipliers that are pressed hardest against a bound,
    /// if there are enough of them.
    pub fn close_settled(&mut self, level: f64) -> Result<()> {
        let pressure = |&i: &u32| {
            let (i, excess) = (i as usize, self.slopes[i as usize].as_f64() - level);
            (-excess - self.rising[i].as_f64()).min(excess + self.falling[i].as_f64())
        };
        let open = self.rows.kept();
        let mut settled = collect(open.iter().copied().filter(|i| pressure(i) > 0.0))?;
        if settled.len() <= open.len() / 16 {
            return Ok(());
        }
        settled.sort_unstable_by(|a, b| pressure(b).total_cmp(&pressure(a)).then(a.cmp(b)));
        settled.truncate(open.len().div_ceil(4));
        self.rows.evict(&settled);
        for i in settled.into_iter().map(|i| i as usize) {
            [self.closed[0][i], self.closed[1][i]] = self.masks(i);
            [self.rising[i], self.falling[i]] = [T::neg_infinity(), T::infinity()];
        }
        Ok(())
    }

    /// The largest slope that can rise and the least that can fall, under a pair of masks.
    pub fn extremes(&self, [rising, falling]: [&[T]; 2]) -> Extremes {
        dispatch!(simd => extremes(simd, &self.slopes, rising, falling, None))
    }

    /// Opens a batch of those that are more than `least` from the level. Returns whether any were.
    pub fn open_violators(
        &mut self,
        context: &Context,
        level: f64,
        gap: f64,
        Extremes { top, bottom }: Extremes,
        least: f64,
    ) -> Result<bool> {
        // Small batches waste fewer rows; large ones repay the search, and sharing among threads.
        let size = (self.len() / 50).clamp(12, 96);
        let size = size.next_multiple_of(TILE_ROWS).min(self.rows.room());
        let mut batch = Vec::with_capacity(size);
        let (ups, downs) = (top - level > least, level - bottom > least);
        let sides = [(ups, 1.0, if downs { size / 2 } else { size }), (downs, -1.0, size)];
        for ((violates, sign, total), masks) in sides.into_iter().zip(&self.closed) {
            if violates {
                let side = Side { level: level + sign * least, scale: sign / gap };
                self.selector.add_worst(
                    (&self.slopes, masks),
                    side,
                    total - batch.len(),
                    &mut batch,
                )?;
            }
        }
        if batch.is_empty() {
            return Ok(false);
        }
        batch.sort_unstable();
        self.rows.fetch(context, &batch)?;
        for i in batch.into_iter().map(|i| i as usize) {
            self.open(i);
            self.diagonal[i] = self.row(i)[i];
            self.largest_diagonal = self.largest_diagonal.max(self.diagonal[i].as_f64().abs());
        }
        Ok(true)
    }

    /// How far a multiplier can go in the direction of `sign`.
    #[inline(always)]
    pub fn room(&self, i: usize, sign: f64) -> f64 {
        if sign > 0.0 { self.upper[i] - self.beta[i] } else { self.beta[i] - self.lower[i] }
    }

    /// Moves an open multiplier. One that comes within rounding of its bound lands on it.
    #[inline(always)]
    pub fn shift(&mut self, i: usize, change: f64) {
        let arrives = self.room(i, change) <= change.abs() * (1.0 + 8.0 * f64::EPSILON);
        self.beta[i] = match arrives && change != 0.0 {
            true if change > 0.0 => self.upper[i],
            true => self.lower[i],
            false => self.beta[i] + change,
        };
        [self.rising[i], self.falling[i]] = self.masks(i);
    }
}

/// With `only`, of the multipliers whose side has that sign.
#[inline(always)]
fn extremes<S: Simd, T: Real>(
    simd: S,
    slopes: &[T],
    rising: &[T],
    falling: &[T],
    only: Option<(&[T], T)>,
) -> Extremes {
    let infinity = T::Vector::<S>::splat(simd, T::infinity());
    let (mut top, mut bottom) = (-infinity, infinity);
    let masks = rising.chunks_exact(T::LANES).zip(falling.chunks_exact(T::LANES));
    for (run, (slopes, (rising, falling))) in slopes.chunks_exact(T::LANES).zip(masks).enumerate() {
        let (mut rising, mut falling) = (T::load(simd, rising), T::load(simd, falling));
        if let Some((sides, sign)) = only {
            let is_own = T::load(simd, &sides[run * T::LANES..][..T::LANES]).simd_eq(sign);
            (rising, falling) =
                (is_own.select(rising, -infinity), is_own.select(falling, infinity));
        }
        top = top.max(T::load(simd, slopes) + rising);
        bottom = bottom.min(T::load(simd, slopes) + falling);
    }
    Extremes { top: top.reduce_max().as_f64(), bottom: bottom.reduce_min().as_f64() }
}
