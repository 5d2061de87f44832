import numpy as np

from statrs_py import distributions as d


def combined_laws():
    laws = [
        d.Mixture([d.Normal(), d.Gamma(2), d.Truncated(d.StudentT(3), 5)]),
        d.Truncated(d.Gamma(2), 1, 4),
        d.Truncated(d.Mixture([d.Poisson(3), d.Poisson(40)]), 9),
    ]
    draws = [law.sample(50_003, rng=0) for law in laws]
    return draws + [law.ppf(np.linspace(0, 1, 5003)) for law in laws]


def mixture_quantiles():
    law, q = d.Mixture([d.Gamma(shape) for shape in range(1, 30)]), np.linspace(0, 1, 5_000_000)
    return lambda: law.ppf(q)


REPEATABLE = {"combined laws": combined_laws}
ENDLESS = {"mixture quantiles": mixture_quantiles}
