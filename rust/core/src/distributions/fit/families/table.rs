//! The family of each law.

use super::circular::VonMises;
use super::counts::{Binomial, Geometric, Hypergeometric, NegativeBinomial, Poisson};
use super::family::Family;
use super::gamma::{Beta, ChiSquared, Gamma};
use super::location_scale::{ExtremeValue, StudentT, Weibull};
use super::ratio::Ratio;
use super::simple::{Exponential, Laplace, Normal, Pareto, Uniform};
use crate::distributions::fit::points::Points;
use crate::distributions::{Continuous, Discrete, Law};
use crate::{Context, Result};

pub fn family<'a>(
    context: &'a Context,
    law: Law,
    points: &'a Points,
) -> Result<Box<dyn Family + 'a>> {
    Ok(match law {
        Law::Continuous(law) => match law {
            Continuous::Uniform => Box::new(Uniform(points)),
            Continuous::Normal | Continuous::TruncatedNormal => {
                Box::new(Normal::new(context, points)?)
            }
            Continuous::LogNormal => Box::new(Normal::of_logarithms(context, points)?),
            Continuous::Exponential => Box::new(Exponential(points.mean)),
            Continuous::Laplace => Box::new(Laplace { context, points }),
            Continuous::Pareto => Box::new(Pareto { context, points }),
            Continuous::Gamma => Box::new(Gamma::new(context, points, false)?),
            Continuous::InverseGamma => Box::new(Gamma::new(context, points, true)?),
            Continuous::ChiSquared => Box::new(ChiSquared(Gamma::new(context, points, false)?)),
            Continuous::Beta => Box::new(Beta::new(context, points)?),
            Continuous::F => Box::new(Ratio::new(context, points)?),
            Continuous::Cauchy => Box::new(StudentT { context, points, is_cauchy: true }),
            Continuous::StudentT => Box::new(StudentT { context, points, is_cauchy: false }),
            Continuous::Weibull => Box::new(Weibull { context, points }),
            Continuous::GeneralizedExtremeValue => Box::new(ExtremeValue { context, points }),
            Continuous::VonMises => Box::new(VonMises::new(context, points)?),
        },
        Law::Discrete(Discrete::Bernoulli) => Box::new(Binomial { points, is_bernoulli: true }),
        Law::Binomial => Box::new(Binomial { points, is_bernoulli: false }),
        Law::Discrete(Discrete::Poisson) => Box::new(Poisson(points.mean)),
        Law::Discrete(Discrete::Geometric) => Box::new(Geometric(points.mean)),
        Law::Discrete(Discrete::NegativeBinomial) => Box::new(NegativeBinomial { context, points }),
        Law::Hypergeometric => Box::new(Hypergeometric(points)),
    })
}
