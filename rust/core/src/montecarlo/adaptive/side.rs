//! The map from a free coordinate `y` to one side of a region.

use ndarray::{ArrayView2, ArrayViewMut2};

use super::columns::{column_mut, from_rows, take_exps, take_logs, update, update_with};
use crate::memory::{copied, zeros};
use crate::{Result, ensure};

#[derive(Clone, Copy)]
enum Kind {
    /// `x = low + (high − low) / (1 + e⁻ʸ)`, in which a pole at either end is an exponential tail.
    Interval,
    /// `x = end ± eʸ`
    HalfLine { end: f64, sign: f64 },
    /// `x = y`
    Line,
}

#[derive(Clone, Copy)]
pub struct Side {
    kind: Kind,
    low: f64,
    high: f64,
}

impl Side {
    /// Where `y` is an exponent, nothing counts past this, so that a few powers of `x` are finite.
    pub const REACH: f64 = 200.0;

    pub fn new(low: f64, high: f64) -> Result<Self> {
        ensure!(low < high, "a side's low end must be below its high end");
        let kind = match (low.is_finite(), high.is_finite()) {
            (true, true) => Kind::Interval,
            (true, false) => Kind::HalfLine { end: low, sign: 1.0 },
            (false, true) => Kind::HalfLine { end: high, sign: -1.0 },
            (false, false) => Kind::Line,
        };
        Ok(Self { kind, low, high })
    }

    /// Turns each `y` into its `x`, which is never an end. Adds `ln |dx/dy|` to `log_slopes`, with
    /// an interval's length as the unit.
    pub(super) fn apply(self, values: &mut [f64], log_slopes: &mut [f64]) -> Result<()> {
        const REACH: f64 = Side::REACH;
        let (low, high) = (self.low, self.high);
        let within_reach = |y: f64, log: f64| if y.abs() < REACH { log } else { f64::NEG_INFINITY };
        match self.kind {
            Kind::Line => return Ok(()),
            Kind::HalfLine { end, sign } => {
                update_with(log_slopes, values, |log, y| within_reach(y, log + y));
                update(values, |y| y.clamp(-REACH, REACH));
                take_exps(values);
                update(values, |distance| end + sign * distance);
            }
            Kind::Interval => {
                update_with(log_slopes, values, |log, y| within_reach(y, log - y.abs()));
                let mut odds = copied(values)?;
                update(&mut odds, |y| -y.abs().min(REACH));
                take_exps(&mut odds);
                // From the nearer end, to keep the digits there.
                update_with(values, &odds, |y, odds| {
                    let distance = (high - low) * (odds / (1.0 + odds));
                    if y < 0.0 { low + distance } else { high - distance }
                });
                update(&mut odds, |odds| 1.0 + odds);
                take_logs(&mut odds);
                update_with(log_slopes, &odds, |log, term| log - 2.0 * term);
            }
        }
        let (least, most) = (low.next_up(), high.next_down());
        update(values, |x| x.max(least).min(most));
        Ok(())
    }
}

/// Writes the point of each row of free forms. Returns their log-slopes.
pub fn to_region(
    sides: &[Side],
    free_forms: ArrayView2<f64>,
    mut out: ArrayViewMut2<f64>,
) -> Result<Vec<f64>> {
    ensure!(free_forms.ncols() == sides.len(), "the sides and points must have one dimension");
    let (mut points, mut log_slopes) = (from_rows(free_forms)?, zeros(free_forms.nrows())?);
    for (axis, side) in sides.iter().enumerate() {
        side.apply(column_mut(&mut points, axis), &mut log_slopes)?;
    }
    out.assign(&points.t());
    Ok(log_slopes)
}
