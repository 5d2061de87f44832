import numpy as np

from statrs_py.distributions import Normal, Uniform
from statrs_py.montecarlo import expectation, integrate, summarize
from statrs_py.sampling import InverseTransformSampler, RejectionSampler


def inversion():
    sampler = InverseTransformSampler(pdf=lambda x: 1 / (1 + x * x))
    return [sampler.sample(100_001, rng=1), sampler.ppf(np.linspace(0, 1, 100_001))]


def inversion_of_a_logarithm():
    return [InverseTransformSampler(logpdf=lambda x: -900 - (x - 1e5) ** 2).sample(1001, rng=1)]


def rejection():
    return [RejectionSampler(lambda x: x * (1 - x), Uniform(0, 1)).sample(100_001, rng=1)]


def moments():
    estimate = summarize(np.random.default_rng(0).random(400_001))
    return [estimate.mean, estimate.stderr]


def adaptive():
    def two_peaks(x):
        return sum(1 / (0.01 + ((x - centre) ** 2).sum(axis=1)) ** 4 for centre in (0.3, 0.7))

    estimate = integrate(two_peaks, [(0, 1), (0, np.inf), (-np.inf, np.inf)], adaptive=True, rng=0)
    return [estimate.mean, estimate.stderr]


REPEATABLE = {
    "adaptive": adaptive,
    "inversion": inversion,
    "inversion of a logarithm": inversion_of_a_logarithm,
    "rejection": rejection,
    "moments": moments,
}

ENDLESS = {"expectation": lambda: lambda: expectation(np.abs, Normal(0, 1), 10**12)}
