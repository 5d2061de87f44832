//! The laws of one variable, by name.

use std::str::FromStr;

use super::{Continuous, Discrete};
use crate::{Error, Result, invalid};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Law {
    Continuous(Continuous),
    Discrete(Discrete),
    /// n, p
    Binomial,
    /// good items, bad items, items drawn
    Hypergeometric,
}

impl FromStr for Law {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Ok(match name {
            "uniform" => Self::Continuous(Continuous::Uniform),
            "normal" => Self::Continuous(Continuous::Normal),
            "truncated_normal" => Self::Continuous(Continuous::TruncatedNormal),
            "log_normal" => Self::Continuous(Continuous::LogNormal),
            "exponential" => Self::Continuous(Continuous::Exponential),
            "gamma" => Self::Continuous(Continuous::Gamma),
            "beta" => Self::Continuous(Continuous::Beta),
            "chi_squared" => Self::Continuous(Continuous::ChiSquared),
            "student_t" => Self::Continuous(Continuous::StudentT),
            "cauchy" => Self::Continuous(Continuous::Cauchy),
            "laplace" => Self::Continuous(Continuous::Laplace),
            "weibull" => Self::Continuous(Continuous::Weibull),
            "inverse_gamma" => Self::Continuous(Continuous::InverseGamma),
            "f" => Self::Continuous(Continuous::F),
            "pareto" => Self::Continuous(Continuous::Pareto),
            "generalized_extreme_value" => Self::Continuous(Continuous::GeneralizedExtremeValue),
            "von_mises" => Self::Continuous(Continuous::VonMises),
            "bernoulli" => Self::Discrete(Discrete::Bernoulli),
            "poisson" => Self::Discrete(Discrete::Poisson),
            "geometric" => Self::Discrete(Discrete::Geometric),
            "negative_binomial" => Self::Discrete(Discrete::NegativeBinomial),
            "binomial" => Self::Binomial,
            "hypergeometric" => Self::Hypergeometric,
            _ => return Err(invalid!("no law is named {name:?}")),
        })
    }
}
