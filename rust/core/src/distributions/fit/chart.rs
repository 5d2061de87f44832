//! Coordinates around a law's parameters, in which steps have no units and cannot leave the domain.

use std::array::from_fn;

use ndarray::{Array1, Array2};

use super::jet::Jet;
use crate::distributions::{Continuous, Discrete, Law};

/// A law's parameters, padded to three.
pub type Values = [f64; 3];

/// How a parameter is fitted.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// Moves in units of the next parameter, which is its scale.
    Location,
    /// The same, but the likelihood has a corner at each point.
    Median,
    /// The direction of a law whose next parameter is its concentration.
    Angle,
    Real,
    /// Moves by its logarithm.
    Positive,
    /// The same, but it may be 0.
    Rate,
    /// The scale `s` of a law of `(x / s)ᵃ`, where `a` is the parameter before it.
    ScaleOfPower,
    /// Moves by its log-odds, and may be 0 or 1.
    Probability,
    /// The lower end of the support, which goes to the least value.
    Least,
    Greatest,
    Whole,
}

pub fn roles(law: Law) -> &'static [Role] {
    use Role::*;
    match law {
        Law::Continuous(law) => match law {
            Continuous::Uniform => &[Least, Greatest],
            Continuous::Normal | Continuous::LogNormal | Continuous::Cauchy => {
                &[Location, Positive]
            }
            Continuous::Laplace => &[Median, Positive],
            Continuous::StudentT => &[Positive, Location, Positive],
            Continuous::GeneralizedExtremeValue => &[Real, Location, Positive],
            Continuous::Exponential | Continuous::ChiSquared => &[Positive],
            Continuous::Gamma | Continuous::InverseGamma | Continuous::Beta | Continuous::F => {
                &[Positive, Positive]
            }
            Continuous::Weibull => &[Positive, ScaleOfPower],
            Continuous::Pareto => &[Positive, Least],
            Continuous::VonMises => &[Angle, Rate],
            // It is fitted as a normal law in a window.
            Continuous::TruncatedNormal => &[],
        },
        Law::Discrete(Discrete::Bernoulli | Discrete::Geometric) => &[Probability],
        Law::Discrete(Discrete::Poisson) => &[Rate],
        Law::Discrete(Discrete::NegativeBinomial) => &[Positive, Probability],
        Law::Hypergeometric => &[Whole, Whole, Whole],
        Law::Binomial => &[Whole, Probability],
    }
}

impl Role {
    pub fn is_smooth(self) -> bool {
        !matches!(self, Self::Median | Self::Least | Self::Greatest | Self::Whole)
    }

    /// Whether the value is one that the law allows, but steps cannot leave.
    pub fn is_at_end(self, value: f64) -> bool {
        match self {
            Self::Rate => value == 0.0,
            Self::Probability => value == 0.0 || value == 1.0,
            _ => false,
        }
    }
}

#[derive(Clone)]
pub struct Chart {
    pub roles: &'static [Role],
    /// The parameters that move.
    pub free: Vec<usize>,
    /// The data's mean, for a normal law. If its distance from that grows with the variance, the
    /// ridges of a truncated law's likelihood are straight, and Newton's steps can follow them.
    pub anchor: Option<f64>,
}

impl Chart {
    /// The parameters one `step` from `from`, with their derivatives by that step.
    pub fn jets(&self, from: Values, step: [f64; 3]) -> [Jet; 3] {
        let mut steps = [Jet::default(); 3];
        for &i in &self.free {
            steps[i] = Jet::linear(step[i], from_fn(|j| f64::from(i == j)));
        }
        let mut jets = from.map(Jet::constant);
        for &i in &self.free {
            let (value, u) = (from[i], steps[i]);
            jets[i] = match self.roles[i] {
                Role::Location | Role::Median => {
                    let distance = self.anchor.map_or(0.0, |anchor| value - anchor);
                    u * from[i + 1] + ((steps[i + 1] * 2.0).exp() - 1.0) * distance + value
                }
                Role::Angle => u / (1.0 + from[i + 1]).sqrt() + value,
                Role::Positive | Role::Rate => u.exp() * value,
                Role::ScaleOfPower => (u / from[i - 1]).exp() * value,
                Role::Probability => value / ((-u).exp() * (1.0 - value) + value),
                Role::Real | Role::Least | Role::Greatest | Role::Whole => u + value,
            };
        }
        jets
    }

    /// The same without derivatives, for a step that has the free coordinates alone.
    pub fn moved(&self, from: Values, step: &[f64]) -> Values {
        self.jets(from, self.padded(step)).map(|jet| jet.value)
    }

    pub fn padded(&self, step: &[f64]) -> [f64; 3] {
        let mut padded = [0.0; 3];
        self.free.iter().zip(step).for_each(|(&i, &length)| padded[i] = length);
        padded
    }

    /// Whether the free parameters are clear of the ends of their domains.
    pub fn is_inside(&self, values: Values) -> bool {
        self.free.iter().all(|&i| match self.roles[i] {
            Role::Positive | Role::Rate | Role::ScaleOfPower => {
                values[i].is_normal() && values[i] > 0.0
            }
            Role::Probability => values[i].is_normal() && values[i] > 0.0 && values[i] < 1.0,
            _ => values[i].is_finite(),
        })
    }

    pub fn vector(&self, all: [f64; 3]) -> Array1<f64> {
        self.free.iter().map(|&i| all[i]).collect()
    }

    pub fn matrix(&self, all: [[f64; 3]; 3]) -> Array2<f64> {
        let side = self.free.len();
        Array2::from_shape_fn((side, side), |(i, j)| all[self.free[i]][self.free[j]])
    }
}

/// The first three of a solver's numbers.
pub fn as_values(numbers: &[f64]) -> Values {
    from_fn(|i| numbers[i])
}
