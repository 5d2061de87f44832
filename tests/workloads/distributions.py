import numpy as np

from statrs_py import distributions as d

SIZE = 50_003


def continuous():
    laws = [
        d.Uniform(-1, 3),
        d.Normal(np.arange(SIZE), 2),
        d.TruncatedNormal(0, 1, 0.5, 3),
        d.TruncatedNormal(np.linspace(-3, 3, SIZE), 1, 0, 2),
        d.LogNormal(0, 2),
        d.Exponential(2),
        d.Gamma(np.linspace(1e-3, 5, SIZE)),
        d.Beta(0.5, 3),
        d.StudentT(1.5),
        d.Cauchy(),
        d.Laplace(),
        d.Weibull(1.5),
    ]
    return [law.sample(SIZE, rng=0) for law in laws]


def discrete():
    p = np.linspace(0.001, 1, SIZE)
    laws = [
        d.Bernoulli(p),
        d.Binomial(10, 0.5),
        d.Binomial(100, p),
        d.Poisson(50 * p),
        d.Poisson(1e9),
        d.Geometric(p),
        d.NegativeBinomial(2.5, p),
    ]
    return [law.sample(SIZE, rng=0) for law in laws] + [d.Poisson(30).ppf(np.tile(p, 4))]


def vectors():
    cov = np.minimum.outer(np.arange(1.0, 22), np.arange(1.0, 22))
    laws = [
        d.MultivariateNormal(np.zeros(21), cov),
        d.Dirichlet([0.1, 2, 3, 4, 5]),
        d.Multinomial(100, [0.1, 0.2, 0.3, 0.4]),
    ]
    return [law.sample(SIZE // 4, rng=0) for law in laws]


def wide_normal_vectors():
    law = d.MultivariateNormal(np.zeros(1200), np.eye(1200))
    return lambda: law.sample(100_000, rng=0)


def beta_quantiles():
    law, q = d.Beta(2e3, 3e3), np.linspace(0.1, 0.9, 5_000_000)
    return lambda: law.ppf(q)


REPEATABLE = {"continuous": continuous, "discrete": discrete, "vectors": vectors}
ENDLESS = {"normal vectors": wide_normal_vectors, "beta quantiles": beta_quantiles}
