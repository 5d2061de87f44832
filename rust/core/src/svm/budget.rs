//! The ν-machines' second constraint, on `Σ|β|`.
//!
//! With `Σβ` fixed as well, it fixes the sum of the positive multipliers and that of the negative
//! ones. So a step moves two on the same *side* of 0, and each side has a level of its own. Half
//! their difference is the constraint's Lagrange multiplier, which plays the part of `ε`: under it,
//! the slopes and the gap are those of the problem with one constraint.

use super::extremes::Extremes;

/// A smaller share of a budget is rounding.
const ROUNDING: f64 = 1e-13;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Budget {
    /// There is none, and `ε` is given.
    #[default]
    Unlimited,
    /// The sum stays as it starts. Each multiplier has one side, and `−ε` is the margin.
    Exact,
    /// The sum may rise by `spare`, to `total`. `ε` is 0 until it has, and never negative.
    AtMost { total: f64, spare: f64 },
}

impl Budget {
    pub fn is_limited(self) -> bool {
        self != Self::Unlimited
    }

    /// How far `Σ|β|` may rise.
    #[inline(always)]
    pub fn spare(self) -> f64 {
        match self {
            Self::Unlimited => f64::INFINITY,
            Self::Exact => 0.0,
            Self::AtMost { spare, .. } => spare,
        }
    }

    /// Whether each side keeps its sum.
    pub fn is_spent(self) -> bool {
        self.spare() == 0.0
    }

    /// Notes that `Σ|β|` has risen by `amount`, which may be negative.
    #[inline(always)]
    pub fn spend(&mut self, amount: f64) {
        if let Self::AtMost { total, spare } = self {
            *spare = if *spare - amount > ROUNDING * *total { *spare - amount } else { 0.0 };
        }
    }

    /// As it is while every multiplier is 0.
    pub fn unspent(self) -> Self {
        match self {
            Self::AtMost { total, .. } => Self::AtMost { total, spare: total },
            other => other,
        }
    }

    /// The `ε` that gives the least gap, from the positive and the negative side's slopes under `current`.
    pub fn best_epsilon(self, current: f64, sides: [Extremes; 2]) -> f64 {
        let levels = sides[0].level().zip(sides[1].level());
        let epsilon = current + levels.map_or(0.0, |(above, below)| (above - below) / 2.0);
        match self {
            Self::Unlimited => current,
            Self::Exact => epsilon,
            Self::AtMost { .. } if self.is_spent() => epsilon.max(0.0),
            Self::AtMost { .. } => 0.0,
        }
    }
}
