//! A distribution function, piece by piece.

use super::chebyshev::Series;
use crate::Result;
use crate::memory::push;

/// How a panel's mass accumulates from its low end.
#[derive(Clone, Copy, Debug)]
pub enum Shape {
    Linear,
    /// The mass below `x`, with the panel mapped to `[−1, 1]`.
    Series(Series),
    /// The mass within `d` of the low end grows as `d` to this power. It covers a pole.
    PowerAtLow(f64),
    PowerAtHigh(f64),
}

#[derive(Clone, Copy, Debug)]
pub struct Panel {
    pub low: f64,
    pub high: f64,
    pub mass: f64,
    /// How wrong the mass below any point of the panel may be.
    pub error: f64,
    pub shape: Shape,
}

impl Panel {
    pub fn width(&self) -> f64 {
        self.high - self.low
    }

    /// The panel's mass below `x`.
    pub fn mass_below(&self, x: f64) -> f64 {
        let share = ((x - self.low) / self.width()).clamp(0.0, 1.0);
        match &self.shape {
            Shape::Linear => self.mass * share,
            Shape::Series(series) => series.at(2.0 * share - 1.0),
            Shape::PowerAtLow(power) => self.mass * libm::pow(share, *power),
            Shape::PowerAtHigh(power) => {
                let rest = ((self.high - x) / self.width()).clamp(0.0, 1.0);
                self.mass * (1.0 - libm::pow(rest, *power))
            }
        }
    }
}

/// Whether a float lies strictly between the two.
pub fn has_interior(low: f64, high: f64) -> bool {
    low.next_up() < high
}

#[derive(Debug)]
pub struct CdfModel {
    /// In order, each with positive mass. There is no mass in the gaps between them.
    pub(super) panels: Vec<Panel>,
    /// The probability below each panel, and lastly 1.
    pub(super) below: Vec<f64>,
    /// The total mass before normalising.
    pub mass: f64,
    /// An estimate of the largest error in a probability.
    pub error: f64,
    /// Where a peak is so narrow that the search could have missed another like it.
    pub narrow_peak: Option<f64>,
}

impl CdfModel {
    pub(super) fn new(panels: impl Iterator<Item = Panel>) -> Result<Self> {
        let (mut kept, mut below, mut mass, mut error) = (Vec::new(), vec![0.0], 0.0, 0.0);
        for panel in panels {
            // What happens between two adjacent floats cannot be seen, nor drawn.
            if has_interior(panel.low, panel.high) {
                error += panel.error;
            }
            if panel.mass > 0.0 {
                mass += panel.mass;
                push(&mut below, mass)?;
                push(&mut kept, panel)?;
            }
        }
        below.iter_mut().for_each(|below| *below /= mass);
        Ok(Self { panels: kept, below, mass, error: error / mass, narrow_peak: None })
    }

    /// The probability below `x`, which lies within the panels `first..=last`.
    pub(super) fn cdf(&self, x: f64, first: usize, last: usize) -> f64 {
        let index = first + self.panels[first..last].partition_point(|panel| panel.high < x);
        self.below[index] + self.panels[index].mass_below(x) / self.mass
    }
}
