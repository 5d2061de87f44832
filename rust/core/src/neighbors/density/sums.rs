//! Sums of kernel values for eight queries, one in each lane.
//!
//! Far from all points a kernel without an edge underflows, though its logarithm is an ordinary
//! number. So each lane holds its sum times `exp(shift)`, and `shift` falls to the least `−ln K` seen.

use fearless_simd::prelude::*;
use fearless_simd::{f64x8, mask64x8};

use super::profile::Profile;
use crate::simd::elementary::{exp, exp_flushed, ln};

/// A box whose shifted values could exceed `exp` of this is opened, which lowers the shift.
const LARGEST_EXPONENT: f64 = 600.0;

/// The weights add up to 1, so an error allowed to the sum is allowed to each value.
pub struct Sums<'a, S: Simd> {
    profile: &'a Profile,
    shift: f64x8<S>,
    sum: f64x8<S>,
    /// The logarithm of one of the terms, and that term shifted.
    log_known: f64x8<S>,
    known: f64x8<S>,
    /// The errors allowed: one that is shifted, and one that is relative.
    absolute: f64x8<S>,
    relative: f64,
}

impl<'a, S: Simd> Sums<'a, S> {
    /// Sums that may be off by `exp(log_absolute)`, and by `relative` times their true values.
    #[inline(always)]
    pub fn new(simd: S, profile: &'a Profile, log_absolute: f64, relative: f64) -> Self {
        let (zero, log_absolute) = (f64x8::splat(simd, 0.0), log_absolute.min(0.0));
        let shift = zero + if profile.has_edge() { 0.0 } else { (-log_absolute).min(f64::MAX) };
        Self {
            profile,
            shift,
            sum: zero,
            log_known: zero + f64::NEG_INFINITY,
            known: zero,
            absolute: exp(shift + log_absolute),
            // `settle` spends it twice, and once against a sum that may be too large by as much.
            relative: 0.5 / (1.0 + relative.max(f64::EPSILON).recip()),
        }
    }

    /// Takes note of a term that is still to be added. The larger it is, the more can be settled.
    #[inline(always)]
    pub fn anticipate(&mut self, argument: f64x8<S>, weight: f64x8<S>) {
        self.lower_shift(argument);
        self.known = weight * self.profile.value(argument, self.shift);
        self.log_known = ln(weight) - argument;
    }

    /// Adds a box of this weight, whose arguments lie between `near` and `far`, in those of `lanes`
    /// where the mean of the two values is good enough for all its points. Returns those lanes.
    #[inline(always)]
    pub fn settle(
        &mut self,
        lanes: mask64x8<S>,
        [near, far]: [f64x8<S>; 2],
        weight: f64,
    ) -> mask64x8<S> {
        let high = self.profile.value(near, self.shift);
        let low = self.profile.value(far, self.shift);
        let allowed = self.absolute + (self.sum.max(self.known) + low) * self.relative;
        let is_in_range = (self.shift - near).simd_le(LARGEST_EXPONENT);
        let settled = lanes & is_in_range & (high - low).simd_le(allowed * 2.0);
        self.sum = settled.select(self.sum + (high + low) * (0.5 * weight), self.sum);
        settled
    }

    /// Adds one term for each argument, in `lanes`.
    #[inline(always)]
    pub fn add(&mut self, lanes: mask64x8<S>, arguments: &[f64x8<S>], weights: &[f64]) {
        if !self.profile.has_edge() {
            let mut least = self.shift;
            for &argument in arguments {
                least = least.min(argument);
            }
            self.lower_shift(lanes.select(least, self.shift));
        }
        let mut sum = f64x8::splat(self.sum.token(), 0.0);
        for (&argument, &weight) in arguments.iter().zip(weights) {
            sum += self.profile.value(argument, self.shift) * weight;
        }
        self.sum = lanes.select(self.sum + sum, self.sum);
    }

    #[inline(always)]
    pub fn logarithms(&self) -> [f64; 8] {
        let logarithms = (ln(self.sum) - self.shift).max(self.log_known);
        // Arguments that overflowed were cut down to the largest number.
        let lost = f64x8::splat(self.sum.token(), f64::NEG_INFINITY);
        logarithms.simd_le(f64::MIN).select(lost, logarithms).to_array()
    }

    #[inline(always)]
    fn lower_shift(&mut self, argument: f64x8<S>) {
        if argument.simd_lt(self.shift).any_true() {
            let shift = self.shift.min(argument);
            let factor = exp_flushed(shift - self.shift);
            self.shift = shift;
            self.sum *= factor;
            self.known *= factor;
            self.absolute *= factor;
        }
    }
}
