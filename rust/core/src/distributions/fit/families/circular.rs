//! The von Mises law, which sees angles only through their mean direction `m` and its length `R`: the
//! mean log-density is `κ (R cos(μ − m) − 1) − ln(e^−κ I₀(κ))`, less a constant.

use std::f64::consts::{FRAC_PI_2, PI, TAU};

use fearless_simd::prelude::*;

use super::family::Family;
use crate::distributions::fit::chart::Values;
use crate::distributions::fit::jet::Jet;
use crate::distributions::fit::model::Fixed;
use crate::distributions::fit::points::{Points, Terms};
use crate::distributions::functions::vector::*;
use crate::{Context, Result};

pub struct VonMises {
    direction: f64,
    /// `1 − R`
    variance: f64,
}

/// The sine of an angle from this direction, and 1 less its cosine.
struct Turn(f64);

impl Terms<2> for Turn {
    #[inline(always)]
    fn at<S: Simd>(&self, x: V<S>) -> [V<S>; 2] {
        let angle = x - self.0;
        let half = 0.5 * angle - PI * (angle * (1.0 / TAU)).round_ties_even();
        let sine = sin(half);
        [2.0 * sine * sin(FRAC_PI_2 - half.abs()), 2.0 * sine * sine]
    }
}

impl VonMises {
    pub fn new(context: &Context, points: &Points) -> Result<Self> {
        let [sine, fall] = points.means(context, &Turn(points.mean))?;
        let direction = points.mean + libm::atan2(sine, 1.0 - fall);
        // Measured from the direction itself, a small variance keeps its digits.
        Ok(Self { direction, variance: points.means(context, &Turn(direction))?[1] })
    }

    /// `1 − R cos(μ − m)`
    fn fall(&self, mu: Jet) -> Jet {
        let half = (mu - self.direction) * 0.5;
        let (sine, cosine) = libm::sincos(half.value);
        half.map([sine, cosine, -sine]).square() * (2.0 * (1.0 - self.variance)) + self.variance
    }
}

impl Family for VonMises {
    fn starts(&self, [mu, ..]: Fixed) -> Result<Vec<Values>> {
        let mu = mu.unwrap_or(self.direction);
        let fall = self.fall(Jet::constant(mu)).value;
        // A length within rounding of 0 is none.
        let length = if fall < 1.0 - 1e-15 { 1.0 - fall } else { 0.0 };
        Ok(vec![[mu, length * (2.0 - length * length) / (fall * (1.0 + length)), 0.0]])
    }

    fn log_density(&self, [mu, kappa, _]: [Jet; 3]) -> Result<Jet> {
        Ok(-kappa * self.fall(mu) - ln_scaled_bessel(kappa))
    }
}

/// `ln(e^−κ I₀(κ))`, by the power series or by the asymptotic one.
fn ln_scaled_bessel(kappa: Jet) -> Jet {
    let (x, is_small) = (kappa.value, kappa.value < 20.0);
    // The sum, and its derivatives times `x` and `x²`.
    let (mut sums, mut term) = ([1.0, 0.0, 0.0], 1.0);
    for k in (1..40).map(f64::from) {
        let (power, ratio) = match is_small {
            true => (2.0 * k, x * x / (4.0 * k * k)),
            false => (-k, (2.0 * k - 1.0) * (2.0 * k - 1.0) / (8.0 * k * x)),
        };
        term *= ratio;
        sums = [sums[0] + term, sums[1] + power * term, sums[2] + power * (power - 1.0) * term];
    }
    (kappa / x).map(sums).ln() - if is_small { kappa } else { (kappa * TAU).ln() * 0.5 }
}
