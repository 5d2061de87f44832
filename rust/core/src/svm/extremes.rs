//! The slopes that bound the level at which multipliers are optimal.

/// Of some multipliers: the largest slope for rising, and the least for falling.
#[derive(Clone, Copy)]
pub(super) struct Extremes {
    pub top: f64,
    pub bottom: f64,
}

impl Extremes {
    /// Negative if no pair violates the optimality conditions.
    pub fn gap(self) -> f64 {
        self.top - self.bottom
    }

    pub fn join(self, other: Self) -> Self {
        Self { top: self.top.max(other.top), bottom: self.bottom.min(other.bottom) }
    }

    /// The middle of the levels that they allow. None if no multiplier can move.
    pub fn level(self) -> Option<f64> {
        match (self.top.is_finite(), self.bottom.is_finite()) {
            (true, true) => Some((self.top + self.bottom) / 2.0),
            (true, false) => Some(self.top),
            (false, true) => Some(self.bottom),
            (false, false) => None,
        }
    }
}
