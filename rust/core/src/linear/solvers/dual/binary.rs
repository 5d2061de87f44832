//! The dual variables for one score: `aᵢ = yᵢ αᵢ`.
//!
//! The dual's term is `−αᵢ` over `0 ≤ αᵢ ≤ Cᵢ` for the hinge, and `αᵢ² / 4Cᵢ − αᵢ` over `αᵢ ≥ 0` for
//! its square. For the logistic loss it is `−Cᵢ` times the entropy of `αᵢ / Cᵢ`.
//!
//! A label that is a value `t` has a hinge on each side of its tube, with the margin `±t − ε` in place
//! of 1. Only one of them has an `α` at any time, and the row's `y` is the sign of that one.

use fearless_simd::f64x8;
use fearless_simd::prelude::*;

use super::conjugate_gradients::BoxedQuadratic;
use super::geometry::Centring;
use super::momentum::Momentum;
use super::state::{DualRow, LOOKAHEAD, State, Tally, Variables, Visit};
use crate::data::{Row, Rows};
use crate::linear::passes::{Tube, prefetch_row, stored};
use crate::linear::problem::LossKind;
use crate::memory::{Buffer, collect, filled};
use crate::simd::{Real, prefetch, prefetch_address};
use crate::{Result, dispatch, with_rows};

/// The logit of a share that is still 0.
const NEVER: f64 = -700.0;

/// The class of a value while it is above its tube.
pub const ABOVE: i32 = 1;

pub struct Binary {
    loss: LossKind,
    class: i32,
    variables: Vec<Variable>,
    momentum: Option<Momentum>,
}

#[derive(Clone, Copy)]
struct Variable {
    alpha: f64,
    /// Of `α / C`, for the logistic loss.
    logit: f64,
}

impl Binary {
    pub fn new(loss: LossKind, class: i32, n_visitors: usize) -> Result<Self> {
        Ok(Self {
            loss,
            class,
            variables: filled(Variable { alpha: 0.0, logit: NEVER }, n_visitors)?,
            momentum: None,
        })
    }

    #[inline(always)]
    fn sign(&self, visitor: &DualRow) -> f64 {
        if visitor.label == self.class { 1.0 } else { -1.0 }
    }

    /// Under a hinge, the second derivative of a row's own term, and the upper bound of its `α`.
    #[inline(always)]
    fn own_term(&self, visitor: &DualRow) -> (f64, f64) {
        match self.loss {
            LossKind::SquaredHinge => (0.5 / visitor.cost, f64::INFINITY),
            _ => (0.0, visitor.cost),
        }
    }

    #[inline(always)]
    fn visit_rows<S: Simd, R: Rows>(
        &mut self,
        simd: S,
        x: R,
        state: &mut State,
        order: &[u32],
        visit: Visit,
    ) -> Result<Tally> {
        let (mut tally, mut centring) = (Tally::default(), state.centrings[0]);
        // A dense row's step waits for the next row's product, to share its trip through the sum.
        let mut pending = None;
        for (position, &index) in order.iter().enumerate() {
            if position % 1024 == 1023 {
                state.context.check()?;
            }
            if let Some(&[near, .., far]) =
                order.get(position + LOOKAHEAD..position + 2 * LOOKAHEAD)
            {
                prefetch_row(x.row(state.visitors[near as usize].row));
                prefetch(&state.visitors[far as usize]);
                prefetch(&self.variables[far as usize]);
            }
            let per_imbalance = state.per_imbalance(state.visitors[index as usize].along_mean);
            let visitor = &mut state.visitors[index as usize];
            let (row, sign) = (x.row(visitor.row), self.sign(visitor));
            let product = match pending.take() {
                Some((change, values)) => {
                    add_then_dot(simd, change, values, &mut state.sums, stored(row))
                }
                None => row.dot(simd, &state.sums),
            };
            let score = product + centring.offset(per_imbalance);
            let (margin, own_term) = (sign * score, self.own_term(visitor));
            let variable = &mut self.variables[index as usize];
            let before = variable.alpha;
            match (self.loss, state.examples.labels.tube()) {
                (_, Some(tube)) => {
                    variable.visit_tube(visitor, own_term, tube, score, visit, &mut tally)
                }
                (LossKind::Logistic, _) => {
                    variable.visit_logistic(visitor, margin, visit, &mut tally)
                }
                _ => variable.visit_hinge(visitor, own_term, 1.0 - margin, visit, &mut tally),
            }
            let after = variable.alpha;
            let change = self.sign(visitor) * after - sign * before;
            if change != 0.0 {
                match row {
                    Row::Dense(values) if position + 1 < order.len() => {
                        pending = Some((change, values))
                    }
                    _ => row.add_scaled_to(change, &mut state.sums),
                }
                centring.add(change, visitor.along_mean);
            }
        }
        state.centrings[0] = centring;
        Ok(tally)
    }
}

impl Variables for Binary {
    fn epoch(&mut self, state: &mut State, order: &[u32], visit: Visit) -> Result<Tally> {
        with_rows!(state.examples.x, x => dispatch!(simd => self.visit_rows(simd, x, state, order, visit)))
    }

    /// A hinge's dual is a quadratic, which conjugate gradients suit.
    fn move_together(&mut self, state: &mut State, rows: &[u32], most: usize) -> Result<usize> {
        let is_free = |&index: &u32| {
            let alpha = self.variables[index as usize].alpha;
            alpha > 0.0 && alpha < self.own_term(&state.visitors[index as usize]).1
        };
        let free = &collect(rows.iter().copied().filter(is_free))?;
        let visitors = collect(free.iter().map(|&index| &state.visitors[index as usize]))?;
        // Sets `out` to the margins of a combination of rows.
        let margins = |sums: &[f64], centring: Centring, out: &mut [f64]| {
            with_rows!(state.examples.x, x => dispatch!(simd => for (visitor, out) in visitors.iter().zip(out) {
                let offset = centring.offset(state.per_imbalance(visitor.along_mean));
                *out = self.sign(visitor) * (x.row(visitor.row).dot(simd, sums) + offset);
            }))
        };
        let combine = |changes: &[f64], sums: &mut [f64], centring: &mut Centring| {
            with_rows!(state.examples.x, x => dispatch!(_ => for (visitor, change) in visitors.iter().zip(changes) {
                x.row(visitor.row).add_scaled_to(self.sign(visitor) * change, sums);
                centring.add(self.sign(visitor) * change, visitor.along_mean);
            }))
        };
        let per_row = || filled(0.0, free.len());
        let mut quadratic = BoxedQuadratic {
            pulls: per_row()?,
            diagonal: per_row()?,
            lower: per_row()?,
            upper: per_row()?,
        };
        margins(&state.sums, state.centrings[0], &mut quadratic.pulls);
        for (i, (visitor, &index)) in visitors.iter().zip(free).enumerate() {
            let ((softening, bound), alpha) =
                (self.own_term(visitor), self.variables[index as usize].alpha);
            let wanted = match state.examples.labels.tube() {
                Some(Tube { targets, epsilon }) => {
                    self.sign(visitor) * targets[visitor.row] - epsilon
                }
                None => 1.0,
            };
            quadratic.pulls[i] = wanted - quadratic.pulls[i] - softening * alpha;
            quadratic.diagonal[i] = (visitor.square + softening).max(f64::MIN_POSITIVE);
            (quadratic.lower[i], quadratic.upper[i]) = (-alpha, bound - alpha);
        }
        let (mut sums, mut passes) = (Buffer::zeros(state.sums.len())?, 1);
        let step = quadratic.step(10 + most / free.len().max(1), |changes, out| {
            let mut centring = Centring::default();
            sums.fill(0.0);
            combine(changes, &mut sums, &mut centring);
            margins(&sums, centring, out);
            for ((out, visitor), change) in out.iter_mut().zip(&visitors).zip(changes) {
                *out += self.own_term(visitor).0 * change;
            }
            passes += 1;
            state.context.check()
        })?;
        let mut centring = state.centrings[0];
        sums.copy_from_slice(&state.sums);
        combine(&step, &mut sums, &mut centring);
        for ((visitor, &index), change) in visitors.iter().zip(free).zip(step) {
            let bound = self.own_term(visitor).1;
            let alpha = &mut self.variables[index as usize].alpha;
            *alpha = (*alpha + change).clamp(0.0, bound);
        }
        (state.sums, state.centrings[0]) = (sums, centring);
        Ok(passes * free.len())
    }

    fn extrapolate(&mut self, state: &mut State, rows: &[u32]) -> Result<()> {
        let Some(mut momentum) = self.momentum.take() else {
            let values = self
                .variables
                .iter()
                .zip(&state.visitors)
                .map(|(own, visitor)| self.sign(visitor) * own.alpha);
            self.momentum = Some(Momentum::at_rest(values, &state.sums)?);
            return Ok(());
        };
        let rows = || rows.iter().map(|&index| index as usize);
        let signed = |i: usize| self.sign(&state.visitors[i]) * self.variables[i].alpha;
        momentum.review(rows().map(|i| (i, signed(i), state.visitors[i].square)));
        momentum.carry_sums(&mut state.sums);
        // A tube without width has no kink between its sides.
        let may_cross = state.examples.labels.tube().is_some_and(|tube| tube.epsilon == 0.0);
        with_rows!(state.examples.x, x => dispatch!(_ => for i in rows() {
            let visitor = &mut state.visitors[i];
            let (value, bound) = (self.sign(visitor) * self.variables[i].alpha, self.own_term(visitor).1);
            let end = |is_open: bool| if is_open || may_cross { bound } else { 0.0 };
            let (carried, pushed) = momentum.carry(i, value, [-end(value < 0.0), end(value > 0.0)]);
            if pushed != 0.0 {
                x.row(visitor.row).add_scaled_to(pushed, &mut state.sums);
            }
            state.centrings[0].add(carried - value, visitor.along_mean);
            self.variables[i].alpha = carried.abs();
            if may_cross {
                visitor.label = side_of(carried);
            }
        }));
        self.momentum = Some(momentum);
        Ok(())
    }
}

impl Variable {
    #[inline(always)]
    fn visit_hinge(
        &mut self,
        visitor: &mut DualRow,
        (softening, bound): (f64, f64),
        shortfall: f64,
        visit: Visit,
        tally: &mut Tally,
    ) {
        let (short, alpha) = (shortfall.max(0.0), self.alpha);
        let pull = shortfall - softening * alpha;
        tally.worst = tally.worst.max(short);
        // The gap is written so that nothing cancels.
        tally.gap += alpha * (short - shortfall);
        if softening > 0.0 {
            tally.loss += visitor.cost * short * short;
            tally.gap += visitor.cost * (short - softening * alpha).powi(2);
        } else {
            tally.loss += visitor.cost * short;
            tally.gap += (visitor.cost - alpha) * short;
        }
        let Visit::Step { firm } = visit else { return };
        visitor.is_shrunk = (alpha == 0.0 && pull < -firm) || (alpha == bound && pull > firm);
        self.alpha = (alpha + pull / (visitor.square + softening).max(f64::MIN_POSITIVE))
            .max(0.0)
            .min(bound);
        visitor.urgency = if self.alpha == alpha { 0.0 } else { pull.abs() };
        tally.steepest = tally.steepest.max(visitor.urgency);
    }

    /// The two hinges in one step, which may take the row from one side to the other.
    #[inline(always)]
    fn visit_tube(
        &mut self,
        visitor: &mut DualRow,
        (softening, bound): (f64, f64),
        Tube { targets, epsilon }: Tube,
        score: f64,
        visit: Visit,
        tally: &mut Tally,
    ) {
        let before = if visitor.label == ABOVE { self.alpha } else { -self.alpha };
        let residual = targets[visitor.row] - score;
        let outside = (residual.abs() - epsilon).max(0.0);
        // The gap is written so that nothing cancels.
        let shortfall = if before < 0.0 { -residual } else { residual } - epsilon;
        tally.gap += self.alpha * (outside - shortfall);
        if softening > 0.0 {
            tally.loss += visitor.cost * outside * outside;
            tally.gap += visitor.cost * (outside - softening * self.alpha).powi(2);
        } else {
            tally.loss += visitor.cost * outside;
            tally.gap += (visitor.cost - self.alpha) * outside;
        }
        let Visit::Step { firm } = visit else { return };
        visitor.is_shrunk = (self.alpha == 0.0 && residual.abs() - epsilon < -firm)
            || (self.alpha == bound && shortfall > firm);
        let pull = residual - softening * before;
        let length = 1.0 / (visitor.square + softening).max(f64::MIN_POSITIVE);
        let (up, down) = (before + (pull - epsilon) * length, before + (pull + epsilon) * length);
        let after = up.max(0.0).min(bound) + down.min(0.0).max(-bound);
        (self.alpha, visitor.label) = (after.abs(), side_of(after));
        let side = if before == 0.0 { after } else { before };
        visitor.urgency = if after == before { 0.0 } else { (pull - epsilon.copysign(side)).abs() };
        tally.steepest = tally.steepest.max(visitor.urgency);
    }

    /// The row's part of the gap is the divergence of `α / C` from the probability of its other class.
    #[inline(always)]
    fn visit_logistic(
        &mut self,
        visitor: &mut DualRow,
        margin: f64,
        visit: Visit,
        tally: &mut Tally,
    ) {
        let (cost, share) = (visitor.cost, self.alpha / visitor.cost);
        if let Visit::Measure = visit {
            let softplus = |x: f64| x.max(0.0) + libm::log1p(libm::exp(-x.abs()));
            let loss = softplus(-margin);
            tally.loss += cost * loss;
            tally.gap += cost * (loss - softplus(self.logit) + share * (self.logit + margin));
            return;
        }
        tally.loss += self.alpha;
        tally.gap += 0.5 * self.alpha * (1.0 - share) * (self.logit + margin).powi(2);
        // The new logit `u` solves `u + offset + slope σ(u) = 0`. Where `u ≤ 0` that is convex, so
        // Newton's method is safe; a root above 0 is found in the mirror.
        let slope = visitor.square * cost;
        let offset = margin - slope * share;
        let is_mirrored = offset + 0.5 * slope < 0.0;
        let (mut logit, mut share, offset) = match is_mirrored {
            true => (-self.logit, 1.0 - share, -offset - slope),
            false => (self.logit, share, offset),
        };
        if logit > 0.0 {
            (logit, share) = (0.0, 0.5);
        }
        for _ in 0..50 {
            let step = -(logit + offset + slope * share) / (1.0 + slope * share * (1.0 - share));
            logit = (logit + step).clamp(NEVER, 0.0);
            if step > 1.0 {
                logit = logit
                    .min(libm::log(2.0 * ((-offset).max(0.0) + libm::log1p(slope) + 1.0) / slope));
            }
            let odds = libm::exp(logit);
            share = odds / (1.0 + odds);
            if step * step * (slope * share).min(1.0) < 0.1 {
                break;
            }
        }
        visitor.urgency = slope * share * (1.0 - share);
        (self.logit, self.alpha) =
            if is_mirrored { (-logit, cost * (1.0 - share)) } else { (logit, cost * share) };
    }
}

/// The class of a value whose `a` is this.
#[inline(always)]
fn side_of(a: f64) -> i32 {
    if a > 0.0 { ABOVE } else { 0 }
}

/// `sum += scale × part`, then `row · sum`.
#[inline(always)]
fn add_then_dot<S: Simd, T: Real>(
    simd: S,
    scale: f64,
    part: &[T],
    sum: &mut [f64],
    row: &[T],
) -> f64 {
    let ((parts, part_tail), (rows, row_tail)) = (part.as_chunks::<8>(), row.as_chunks::<8>());
    let (sums, sum_tail) = sum.as_chunks_mut::<8>();
    let (mut products, mut others) = (f64x8::splat(simd, 0.0), f64x8::splat(simd, 0.0));
    for ((sum, part), row) in sums.iter_mut().zip(parts).zip(rows) {
        prefetch_address(row.as_ptr().wrapping_add(256).cast());
        let updated = T::load_f64x8(simd, part).mul_add_precise(scale, f64::load_f64x8(simd, sum));
        updated.store_slice(sum);
        (products, others) = (others, T::load_f64x8(simd, row).mul_add_precise(updated, products));
    }
    Row::Dense(part_tail).add_scaled_to(scale, sum_tail);
    (products + others).reduce_sum() + Row::Dense(row_tail).dot(simd, sum_tail)
}
