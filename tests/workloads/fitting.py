import numpy as np

from statrs_py import distributions as d

SIZE = 50_003


def _numbers(law):
    return [*law.parameters.values(), *law.standard_errors.values()]


def laws():
    truths = [
        d.Gamma(2),
        d.StudentT(3),
        d.GeneralizedExtremeValue(0.1),
        d.VonMises(1, 2),
        d.F(4, 6),
    ]
    fits = [type(law).fit(law.sample(SIZE, rng=0)) for law in truths]
    x, limits = d.Weibull(2).sample((2, SIZE // 4), rng=0)
    fits.append(d.Weibull.fit(np.minimum(x, limits), weights=limits, censored=x > limits))
    fits.append(d.Dirichlet.fit(d.Dirichlet([1, 2, 3]).sample(SIZE, rng=0)))
    return [_numbers(law) for law in fits]


def mixture():
    x = d.Mixture([d.Normal(0, 1), d.Normal(4, 2)]).sample(5000, rng=0)
    found = d.Mixture.fit(x, components=[d.Normal] * 2)
    return [found.weights, *map(_numbers, found.components)]


def large_mixture():
    x = d.StudentT(3).sample(1_000_000, rng=0)
    return lambda: d.Mixture.fit(x, components=[d.StudentT] * 12, censored=x > 1)


REPEATABLE = {"laws": laws, "mixture": mixture}
ENDLESS = {"mixture": large_mixture}
