//! The gamma law and its kin, which see the points only through a mean `m` and a mean deviance `D`.
//!
//! With `dev(r) = r − 1 − ln r`, `D` is the mean of `dev(x / m)`, and the mean log-density of a gamma
//! law with shape `a` and scale `s` is `peak(a) − a (D + dev(m / as))`, less a constant. No term of
//! this form is large, however large the shape.

use fearless_simd::prelude::*;

use super::family::Family;
use crate::distributions::fit::chart::Values;
use crate::distributions::fit::jet::Jet;
use crate::distributions::fit::model::Fixed;
use crate::distributions::fit::points::{Points, Terms};
use crate::distributions::functions::vector::*;
use crate::random::saddle_point::STIRLING_SERIES;
use crate::simd::elementary::ln_normal;
use crate::{Context, Result};

/// `a ln a − a − ln Γ(a) + ln √(2π)`: that is `½ ln a`, less the error of Stirling's formula.
pub fn peak(a: Jet) -> Jet {
    /// The series is used from here on. A smaller argument is raised by `Γ(a + 1) = a Γ(a)`.
    const SHIFT: f64 = 8.0;
    let x = a.value;
    let raised = if x < SHIFT { x + SHIFT } else { x };
    // The value, and its derivatives times `raised` and `raised²`.
    let mut terms = [0.5 * libm::log(raised), 0.5, -0.5];
    let (mut power, mut order) = (1.0 / raised, 1.0);
    for coefficient in STIRLING_SERIES {
        let term = coefficient * power;
        terms = [terms[0] - term, terms[1] + order * term, terms[2] - order * (order + 1.0) * term];
        (power, order) = (power / (raised * raised), order + 2.0);
    }
    if x < SHIFT {
        let share = x / raised;
        let (log, mut product) = (libm::log(share), 1.0);
        terms[1] = terms[1] * share + x * log;
        terms[2] = terms[2] * share * share + x * (1.0 - share);
        for k in 0..SHIFT as u32 {
            let factor = x + f64::from(k);
            product *= factor / raised;
            terms[1] += x / factor;
            terms[2] -= (x / factor) * (x / factor);
        }
        terms[0] += x * log + SHIFT + libm::log(product);
    }
    (a / x).map(terms)
}

/// The mean `m` of positive numbers, and their mean deviance `D = ln m − mean(ln x)`.
#[derive(Clone, Copy)]
pub struct LogMoments {
    pub mean: f64,
    pub deviance: f64,
}

/// What is taken of each point.
#[derive(Clone, Copy)]
pub enum Variate {
    Itself,
    Reciprocal,
    Complement,
}

/// `r − 1` and `dev(r)`, for the ratio `r` of a variate to a centre.
struct Deviances(Variate, f64);

impl Terms<2> for Deviances {
    #[inline(always)]
    fn at<S: Simd>(&self, x: V<S>) -> [V<S>; 2] {
        let (above, below) = match self.0 {
            Variate::Itself => (x, like(x, self.1)),
            Variate::Reciprocal => (like(x, 1.0 / self.1), x),
            Variate::Complement => (1.0 - x, like(x, self.1)),
        };
        // A product is quicker than a quotient, and its rounding moves both terms alike.
        let ratio =
            if let Variate::Reciprocal = self.0 { above / below } else { above * (1.0 / self.1) };
        if ratio.is_normal().all_true() {
            return [ratio - 1.0, (ratio - 1.0) - ln_normal(ratio)];
        }
        let excess = above / below - 1.0;
        [excess, excess - ln_quotient(above, below)]
    }
}

/// `least / x`
struct Reciprocals(f64);

impl Terms<1> for Reciprocals {
    #[inline(always)]
    fn at<S: Simd>(&self, x: V<S>) -> [V<S>; 1] {
        [self.0 / x]
    }
}

impl LogMoments {
    pub fn new(context: &Context, points: &Points, variate: Variate) -> Result<Self> {
        let centre = match variate {
            Variate::Itself => points.mean,
            Variate::Reciprocal => {
                points.means(context, &Reciprocals(points.least))?[0] / points.least
            }
            Variate::Complement => 1.0 - points.mean,
        };
        // The centre is the mean but for rounding.
        let [excess, deviance] = points.means(context, &Deviances(variate, centre))?;
        let deviance = (deviance - (excess - libm::log1p(excess))).max(0.0);
        let deviance = if points.least < points.greatest { deviance } else { 0.0 };
        Ok(Self { mean: centre + centre * excess, deviance })
    }

    /// The mean log-density under a gamma law of that shape, whose own mean is `m / ratio`.
    pub fn log_density(self, shape: Jet, ratio: Jet) -> Jet {
        peak(shape) - shape * (ratio.deviance() + self.deviance)
    }

    /// The shape, within 1.5% (Minka, "Estimating a Gamma distribution").
    pub fn shape(self) -> f64 {
        let d = self.deviance;
        (3.0 - d + ((d - 3.0) * (d - 3.0) + 24.0 * d).sqrt()) / (12.0 * d)
    }
}

pub struct Gamma {
    moments: LogMoments,
    /// Whether it is the points' reciprocals that have a gamma law, with the reciprocal scale.
    is_inverse: bool,
}

impl Gamma {
    pub fn new(context: &Context, points: &Points, is_inverse: bool) -> Result<Self> {
        let variate = if is_inverse { Variate::Reciprocal } else { Variate::Itself };
        Ok(Self { moments: LogMoments::new(context, points, variate)?, is_inverse })
    }
}

impl Family for Gamma {
    fn starts(&self, [shape, scale, _]: Fixed) -> Result<Vec<Values>> {
        let LogMoments { mean, deviance } = self.moments;
        let invert = |scale: f64| if self.is_inverse { 1.0 / scale } else { scale };
        let shape = match (shape, scale) {
            (Some(shape), _) => shape,
            (None, None) => self.moments.shape(),
            (None, Some(scale)) => {
                // The digamma function of the shape is the mean of `ln(x / scale)`.
                let log = libm::log(mean) - libm::log(invert(scale)) - deviance;
                if log > -2.2 { libm::exp(log) + 0.5 } else { -1.0 / (log + 0.577) }
            }
        };
        Ok(vec![[shape, invert(mean / shape), 0.0]])
    }

    fn log_density(&self, [shape, scale, _]: [Jet; 3]) -> Result<Jet> {
        let mean = self.moments.mean;
        let ratio = if self.is_inverse { scale * mean } else { mean / scale } / shape;
        Ok(self.moments.log_density(shape, ratio))
    }
}

pub struct ChiSquared(pub Gamma);

impl Family for ChiSquared {
    fn starts(&self, _: Fixed) -> Result<Vec<Values>> {
        Ok(vec![[2.0 * self.0.starts([None, Some(2.0), None])?[0][0], 0.0, 0.0]])
    }

    fn log_density(&self, [df, _, unused]: [Jet; 3]) -> Result<Jet> {
        self.0.log_density([df * 0.5, Jet::constant(2.0), unused])
    }
}

/// One share's term of the mean log-density of a Dirichlet law: that of a gamma variate, given the
/// `total` of the concentrations. The terms sum to the whole, less `peak(total)`.
pub fn share_term(moments: LogMoments, own: Jet, total: Jet) -> Jet {
    moments.log_density(own, total / own * moments.mean)
}

/// The concentrations of a Dirichlet law, by Stirling's formula.
pub fn concentrations(shares: &[LogMoments]) -> Vec<f64> {
    let deviance: f64 = shares.iter().map(|share| share.mean * share.deviance).sum();
    let total = 0.5 * (shares.len() - 1) as f64 / deviance;
    shares.iter().map(|share| total * share.mean).collect()
}

/// Of `x` and of `1 − x`.
pub struct Beta([LogMoments; 2]);

impl Beta {
    pub fn new(context: &Context, points: &Points) -> Result<Self> {
        let first = LogMoments::new(context, points, Variate::Itself)?;
        Ok(Self([first, LogMoments::new(context, points, Variate::Complement)?]))
    }
}

impl Family for Beta {
    fn starts(&self, [a, b, _]: Fixed) -> Result<Vec<Values>> {
        let (odds, both) = (self.0[0].mean / self.0[1].mean, concentrations(&self.0));
        Ok(vec![[b.map_or(both[0], |b| b * odds), a.map_or(both[1], |a| a / odds), 0.0]])
    }

    fn log_density(&self, [a, b, _]: [Jet; 3]) -> Result<Jet> {
        Ok(share_term(self.0[0], a, a + b) + share_term(self.0[1], b, a + b) - peak(a + b))
    }
}
