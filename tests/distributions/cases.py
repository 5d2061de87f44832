"""A law from each regime of each distribution of one variable."""

from math import inf

import pytest

from statrs_py import distributions

CONTINUOUS = {
    "Uniform": [(0, 1), (-3, 1e9)],
    "Normal": [(0, 1), (-5, 1e-3)],
    "TruncatedNormal": [
        (0, 1, -inf, inf),
        (0, 1, -1, 2),
        (0, 1, -1, 1.2),
        (0, 1, -0.01, 2.4),
        (3, 2, 3, inf),
        (0, 1, 0.5, 1.2),
        (0, 1, 2, 2.6),
        (10, 2, -inf, -6),
        (0, 1, 1000, inf),
        (-1e4, 1, 0, 1),
        (0, 1, 0, 1e-9),
    ],
    "LogNormal": [(0, 1), (-20, 7)],
    "Exponential": [(1,), (1e-8,)],
    "Gamma": [(0.05, 1), (0.7, 3), (1, 1), (1.01, 2), (2.5, 1), (150, 0.5), (2e5, 1), (1e7, 1)],
    "Beta": [(0.5, 0.5), (0.05, 3), (1, 1), (5, 2), (3, 1e3), (1e3, 1e8), (2e4, 3e4), (2e8, 7e8)],
    "ChiSquared": [(1,), (2,), (7.5,)],
    "StudentT": [(0.2, 0, 1), (1, 0, 1), (2, 0, 1), (3, -7, 1e-3), (30, 0, 1), (1e6, 1, 50)],
    "Cauchy": [(0, 1), (5, 1e-3)],
    "Laplace": [(0, 1), (-2, 30)],
    "Weibull": [(0.1, 1), (1.5, 2), (50, 1)],
    "InverseGamma": [(0.3, 1), (1, 1e-5), (4.5, 3), (2e5, 1e5)],
    "F": [(0.2, 0.5), (1, 1), (2, 7), (5, 40), (300, 1e7), (1e5, 3e4)],
    "Pareto": [(0.2, 1), (3, 1e-3), (1e5, 7)],
    "GeneralizedExtremeValue": [
        (-2, 0, 1),
        (-0.1, 30, 5),
        (0, 0, 1),
        (1e-12, 1, 2),
        (0.3, 0, 1),
        (1, 0, 1),
    ],
    "VonMises": [(0, 0), (1, 1e-3), (0, 1), (-3, 4), (0, 19), (0, 300), (2, 1e4), (0, 1e12)],
}

DISCRETE = {
    "Bernoulli": [(0.3,), (1e-3,)],
    "Binomial": [
        (1, 0.5),
        (10, 0.5),
        (39, 0.5),
        (41, 0.5),
        (60, 0.9),
        (1000, 0.3),
        (1000, 0.998),
        (10000, 4e-5),
        (10**6, 0.7),
        (10**9, 1e-8),
        (10**9, 0.25),
        (2**61, 1e-18),
    ],
    "Poisson": [(1e-3,), (3,), (9.99,), (10,), (37.5,), (2500.5,), (1e7,)],
    "Geometric": [(0.9,), (0.25,), (1e-4,), (1e-12,)],
    "NegativeBinomial": [(5, 0.3), (0.1, 0.02), (1, 0.999), (2.5, 1e-4), (1e4, 0.5)],
    "Hypergeometric": [
        (4, 48, 5),
        (30, 10, 35),
        (100, 100, 39),
        (100, 100, 41),
        (3, 10**9, 10**6),
        (7000, 3000, 9000),
        (10**9, 10**8, 230),
        (10**5, 2 * 10**5, 10**5),
    ],
}


def make(name, parameters):
    return getattr(distributions, name)(*parameters)


def each(laws):
    cases = [(name, parameters) for name, regimes in laws.items() for parameters in regimes]
    return pytest.mark.parametrize(("name", "parameters"), cases, ids=str)
