//! The continuous laws whose maximum has a closed form.

use fearless_simd::prelude::*;

use super::family::Family;
use crate::distributions::fit::chart::Values;
use crate::distributions::fit::jet::Jet;
use crate::distributions::fit::model::Fixed;
use crate::distributions::fit::moments::scatter;
use crate::distributions::fit::points::{Points, Terms};
use crate::distributions::functions::vector::*;
use crate::{Context, Result};

pub struct Uniform<'a>(pub &'a Points<'a>);

impl Family for Uniform<'_> {
    fn starts(&self, _: Fixed) -> Result<Vec<Values>> {
        Ok(vec![[self.0.least, self.0.greatest, 0.0]])
    }

    fn log_density(&self, _: [Jet; 3]) -> Result<Jet> {
        Ok(Jet::default())
    }
}

/// The points' mean.
pub struct Exponential(pub f64);

impl Family for Exponential {
    fn starts(&self, _: Fixed) -> Result<Vec<Values>> {
        Ok(vec![[self.0, 0.0, 0.0]])
    }

    fn log_density(&self, [scale, ..]: [Jet; 3]) -> Result<Jet> {
        Ok(-scale.ln() - self.0 / scale)
    }
}

/// The mean and the standard deviation of the points, or of their logarithms.
pub struct Normal {
    pub mean: f64,
    pub sd: f64,
}

/// `(x − centre) × factor`, and its square.
struct Deviations {
    centre: f64,
    factor: f64,
}

impl Terms<2> for Deviations {
    #[inline(always)]
    fn at<S: Simd>(&self, x: V<S>) -> [V<S>; 2] {
        let deviation = (x - self.centre) * self.factor;
        [deviation, deviation * deviation]
    }
}

/// `ln(x / centre)`, and its square.
struct LogRatios(f64);

impl Terms<2> for LogRatios {
    #[inline(always)]
    fn at<S: Simd>(&self, x: V<S>) -> [V<S>; 2] {
        let log = ln_quotient(x, like(x, self.0));
        [log, log * log]
    }
}

impl Normal {
    pub fn new(context: &Context, points: &Points) -> Result<Self> {
        // In units of the range, no square overflows or vanishes.
        let unit = (0.5 * points.greatest - 0.5 * points.least).max(f64::MIN_POSITIVE);
        let moments =
            points.means(context, &Deviations { centre: points.mean, factor: 1.0 / unit })?;
        Ok(Self::from_moments(points.mean, unit, moments))
    }

    /// The logarithm of the mean is within a few sd of the mean logarithm, so little cancels.
    pub fn of_logarithms(context: &Context, points: &Points) -> Result<Self> {
        let moments = points.means(context, &LogRatios(points.mean))?;
        Ok(Self::from_moments(libm::log(points.mean), 1.0, moments))
    }

    fn from_moments(centre: f64, unit: f64, [shift, square]: [f64; 2]) -> Self {
        let variance = scatter(square, [shift; 2], 1.0, [shift; 2]).max(0.0);
        Self { mean: centre + unit * shift, sd: unit * variance.sqrt() }
    }
}

impl Family for Normal {
    fn starts(&self, [mean, ..]: Fixed) -> Result<Vec<Values>> {
        let mean = mean.unwrap_or(self.mean);
        Ok(vec![[mean, libm::hypot(self.sd, self.mean - mean), 0.0]])
    }

    fn log_density(&self, [mean, sd, _]: [Jet; 3]) -> Result<Jet> {
        Ok(-sd.ln() - ((self.sd / sd).square() + ((mean - self.mean) / sd).square()) * 0.5)
    }

    fn anchor(&self) -> Option<f64> {
        Some(self.mean)
    }
}

pub struct Laplace<'a> {
    pub context: &'a Context<'a>,
    pub points: &'a Points<'a>,
}

/// `|x − centre|`
struct Distance(f64);

impl Terms<1> for Distance {
    #[inline(always)]
    fn at<S: Simd>(&self, x: V<S>) -> [V<S>; 1] {
        [(x - self.0).abs()]
    }
}

impl Family for Laplace<'_> {
    fn starts(&self, [loc, ..]: Fixed) -> Result<Vec<Values>> {
        let loc = loc.map_or_else(|| self.points.median(self.context), Ok)?;
        Ok(vec![[loc, self.points.means(self.context, &Distance(loc))?[0], 0.0]])
    }

    fn log_density(&self, [loc, scale, _]: [Jet; 3]) -> Result<Jet> {
        let [distance] = self.points.means(self.context, &Distance(loc.value))?;
        Ok(-scale.ln() - distance / scale)
    }
}

pub struct Pareto<'a> {
    pub context: &'a Context<'a>,
    pub points: &'a Points<'a>,
}

/// `ln(x / scale)`, where a censored point below the scale counts as on it.
struct LogExcess(f64);

impl Terms<1> for LogExcess {
    #[inline(always)]
    fn at<S: Simd>(&self, x: V<S>) -> [V<S>; 1] {
        [ln_quotient(x.max(self.0), like(x, self.0))]
    }
}

impl Family for Pareto<'_> {
    fn starts(&self, [_, scale, _]: Fixed) -> Result<Vec<Values>> {
        let scale = scale.unwrap_or(self.points.least);
        Ok(vec![[1.0 / self.points.means(self.context, &LogExcess(scale))?[0], scale, 0.0]])
    }

    fn log_density(&self, [a, scale, _]: [Jet; 3]) -> Result<Jet> {
        Ok(a.ln() - a * self.points.means(self.context, &LogExcess(scale.value))?[0])
    }
}
