"""Probability distributions: fast draws, and densities and quantiles accurate far into the tails.

Parameters come in the order of ``numpy.random.Generator`` and broadcast against each other.

>>> from statrs_py.distributions import Binomial
>>> Binomial(10, 0.5).sample(1000, rng=0).shape
(1000,)
"""

from statrs_py.distributions._base import Continuous, Discrete, Distribution, Univariate
from statrs_py.distributions._categorical import Categorical
from statrs_py.distributions._closed_form import (
    Cauchy,
    Exponential,
    GeneralizedExtremeValue,
    Laplace,
    LogNormal,
    Normal,
    Pareto,
    Uniform,
    Weibull,
)
from statrs_py.distributions._counts import (
    Bernoulli,
    Binomial,
    Geometric,
    Hypergeometric,
    NegativeBinomial,
    Poisson,
)
from statrs_py.distributions._gamma_family import Beta, ChiSquared, F, Gamma, InverseGamma, StudentT
from statrs_py.distributions._mixture import Mixture
from statrs_py.distributions._multivariate_normal import MultivariateNormal
from statrs_py.distributions._simplex import Dirichlet, Multinomial
from statrs_py.distributions._spellings import explain_spellings
from statrs_py.distributions._truncated import Truncated
from statrs_py.distributions._truncated_normal import TruncatedNormal
from statrs_py.distributions._von_mises import VonMises

__all__ = [
    "Bernoulli",
    "Beta",
    "Binomial",
    "Categorical",
    "Cauchy",
    "ChiSquared",
    "Continuous",
    "Dirichlet",
    "Discrete",
    "Distribution",
    "Exponential",
    "F",
    "Gamma",
    "GeneralizedExtremeValue",
    "Geometric",
    "Hypergeometric",
    "InverseGamma",
    "Laplace",
    "LogNormal",
    "Mixture",
    "Multinomial",
    "MultivariateNormal",
    "NegativeBinomial",
    "Normal",
    "Pareto",
    "Poisson",
    "StudentT",
    "Truncated",
    "TruncatedNormal",
    "Uniform",
    "Univariate",
    "VonMises",
    "Weibull",
]

explain_spellings(__name__)
