//! Means and standard deviations that survive any offset and any units.

use crate::{Context, Result};

/// Short enough for the second pass to find the values in the cache.
const BLOCK: usize = 8192;
const LANES: usize = 8;

#[derive(Clone, Copy)]
pub struct Moments {
    count: f64,
    pub mean: f64,
    /// With divisor `count`. Exactly 0 if all the values are equal.
    pub sd: f64,
}

impl Moments {
    pub fn of(values: &[f64]) -> Self {
        Self::merge(values.chunks(BLOCK).map(Self::of_block))
    }

    /// The same, on all threads.
    pub fn of_many(context: &Context, values: &[f64]) -> Result<Self> {
        let parts = context.map(values.chunks(BLOCK), values.len(), |b| Ok(Self::of_block(b)))?;
        Ok(Self::merge(parts.into_iter()))
    }

    pub fn sample_sd(self) -> f64 {
        self.sd * (self.count / (self.count - 1.0)).sqrt()
    }

    fn of_block(values: &[f64]) -> Self {
        let (count, origin) = (values.len() as f64, values[0]);
        let sum = |term: &[f64; LANES]| term.iter().sum::<f64>();
        let mean = origin + sum(&fold(values, 0.0, |sum, x| sum + (x - origin))) / count;
        let squares =
            |unit: f64| sum(&fold(values, 0.0, |sum, x| sum + ((x - mean) * unit).powi(2)));
        let mut sd = (squares(1.0) / count).sqrt();
        if !(1e-140..1e140).contains(&sd) {
            let unit = if sd < 1.0 { 1e160 } else { 1e-160 };
            sd = (squares(unit) / count).sqrt() / unit;
        }
        Self { count, mean, sd }
    }

    fn merge(parts: impl Iterator<Item = Self>) -> Self {
        let join = |a: Self, b: Self| {
            let count = a.count + b.count;
            let (share, gap) = (b.count / count, b.mean - a.mean);
            let within = (a.sd * (1.0 - share).sqrt()).hypot(b.sd * share.sqrt());
            let sd = within.hypot(gap * (share * (1.0 - share)).sqrt());
            Self { count, mean: a.mean + share * gap, sd }
        };
        parts.reduce(join).expect("there is a value")
    }
}

/// The least and the greatest value.
pub fn extremes(values: &[f64]) -> (f64, f64) {
    let least = fold(values, f64::INFINITY, |least, x| if x < least { x } else { least });
    let greatest = fold(values, f64::NEG_INFINITY, |most, x| if x > most { x } else { most });
    (
        least.into_iter().fold(f64::INFINITY, f64::min),
        greatest.into_iter().fold(-f64::INFINITY, f64::max),
    )
}

/// Folds in independent lanes, which the compiler turns into vectors.
#[inline(always)]
fn fold(values: &[f64], start: f64, step: impl Fn(f64, f64) -> f64) -> [f64; LANES] {
    let (whole, rest) = values.as_chunks::<LANES>();
    let mut lanes = [start; LANES];
    for chunk in whole {
        lanes = std::array::from_fn(|lane| step(lanes[lane], chunk[lane]));
    }
    lanes[0] = rest.iter().fold(lanes[0], |lane, &value| step(lane, value));
    lanes
}
