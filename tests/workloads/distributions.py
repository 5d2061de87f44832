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
        d.InverseGamma(3),
        d.F(1, 7),
        d.Pareto(2),
        d.GeneralizedExtremeValue(-0.2, 1, 2),
        d.VonMises(1, np.linspace(0, 50, SIZE)),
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
        d.Hypergeometric(300, 700, (1000 * p).round()),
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


def functions():
    q = np.linspace(0, 1, SIZE // 5) ** 4
    shapes = np.geomspace(1e-3, 1e4, len(q))
    laws = [d.Normal(), d.Cauchy(), d.Weibull(shapes), d.TruncatedNormal(shapes, 1, 0, 2)]
    laws += [d.Gamma(shapes), d.Beta(shapes, 30), d.StudentT(shapes), d.Poisson(shapes)]
    laws += [d.F(shapes, 5), d.GeneralizedExtremeValue(0.2), d.VonMises(0, 3)]
    laws += [d.Hypergeometric(40, 60, 30)]
    points = [law.ppf(q) for law in laws]
    tails = [law.sf(x) for law, x in zip(laws, points, strict=True)]
    return points + tails + [law.logsf(1e4 * q) for law in laws]


def wide_normal_vectors():
    law = d.MultivariateNormal(np.zeros(1200), np.eye(1200))
    return lambda: law.sample(100_000, rng=0)


def count_quantiles():
    law, q = d.NegativeBinomial(np.full(5_000_000, 2.5), 1e-9), np.linspace(0.1, 0.9, 5_000_000)
    return lambda: law.ppf(q)


REPEATABLE = {
    "continuous": continuous,
    "discrete": discrete,
    "vectors": vectors,
    "functions": functions,
}
ENDLESS = {"normal vectors": wide_normal_vectors, "count quantiles": count_quantiles}
