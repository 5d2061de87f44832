//! When a fit has converged, and how many iterations it has left.
//!
//! Every solver describes its point by a [`Certificate`], which one [`StoppingRule`] turns into the
//! smallest `tol` that the point meets. A fit has converged if that is at most the user's `tol`.
//!
//! | Loss | `gradient` | `excess`, relative | `gap`, relative |
//! |---|---|---|---|
//! | Smooth | `tol` | `10 tol²` | `100 tol²` |
//! | Smooth, with a lasso term | `tol` | `10 tol²` | `tol` |
//! | Hinge | `tol` | `tol / 10` | `tol` |

use crate::Result;
use crate::memory::push;

/// A gap only confirms the excess, so it need never meet a smaller `tol` than this.
pub const STRICTEST_GAP: f64 = 1e-6;

/// The share of the objective that a gradient of mere rounding errors seems to promise.
const ROUNDED_EXCESS: f64 = 1e-29;

/// What is known of a point's distance from the minimum.
#[derive(Clone, Copy, Debug)]
pub struct Certificate {
    /// The objective.
    pub value: f64,
    /// The largest entry of the least subgradient, in standard units. 0 where a duality gap takes
    /// its place.
    pub gradient: f64,
    /// The objective's excess over the minimum: a duality gap, or what the steps predict.
    pub excess: f64,
    /// A duality gap, which bounds the excess. 0 if the excess needs no confirming, since it is a
    /// gap itself or Newton's decrement on tall data; and 0 without a penalty, where there is none.
    pub gap: f64,
}

impl Certificate {
    pub fn from_gap(value: f64, gap: f64) -> Self {
        Self { value, gradient: 0.0, excess: gap, gap: 0.0 }
    }
}

#[derive(Clone, Copy)]
pub struct StoppingRule {
    pub is_smooth: bool,
    pub has_lasso: bool,
    /// The objective without coefficients.
    pub baseline: f64,
}

impl StoppingRule {
    /// The smallest `tol` that a point meets.
    pub fn violation(&self, certificate: Certificate) -> f64 {
        let Certificate { value, gradient, excess, gap } = certificate;
        let excess = if excess < ROUNDED_EXCESS * value { 0.0 } else { excess };
        let (excess, gap) = (excess / self.scale(value), gap / self.scale(value).max(1e-3 * value));
        // Near a smooth minimum, the excess is the square of a gradient.
        let of_excess = if self.is_smooth { (excess / 10.0).sqrt() } else { 10.0 * excess };
        let of_gap = if self.is_smooth && !self.has_lasso { (gap / 100.0).sqrt() } else { gap };
        let all = [gradient, of_excess, if of_gap <= STRICTEST_GAP { 0.0 } else { of_gap }];
        all.into_iter()
            .map(|one| if one.is_nan() { f64::INFINITY } else { one })
            .fold(0.0, f64::max)
    }

    /// What the excess is relative to: the objective, or less if the coefficients gain so little
    /// that they would drown in it. Under a hinge they may gain nothing at all.
    pub fn scale(&self, value: f64) -> f64 {
        let least = if self.is_smooth { 1e-18 } else { 1e-3 * value };
        value.abs().min((100.0 * (self.baseline - value)).max(least))
    }
}

/// The iterations of one task, over all its solvers and their stages.
pub struct History {
    /// The most that there may be.
    pub limit: usize,
    /// The least objective so far, at the start and after each iteration.
    pub curve: Vec<f64>,
}

impl History {
    pub fn new(limit: usize, value: f64) -> Self {
        Self { limit, curve: vec![value] }
    }

    pub fn n_iter(&self) -> usize {
        self.curve.len() - 1
    }

    pub fn left(&self) -> usize {
        self.limit.saturating_sub(self.n_iter())
    }

    /// Counts an iteration that has reached `value`.
    pub fn record(&mut self, value: f64) -> Result<()> {
        let least = value.min(self.curve[self.n_iter()]);
        push(&mut self.curve, least)
    }

    /// Counts iterations that did not measure the objective, up to the limit.
    pub fn skip(&mut self, n_iter: usize) -> Result<()> {
        (0..n_iter.min(self.left())).try_for_each(|_| self.record(f64::INFINITY))
    }

    /// Notes the objective that the last iteration reached.
    pub fn amend(&mut self, value: f64) {
        let last = self.curve.last_mut().expect("there is a start");
        *last = value.min(*last);
    }
}
