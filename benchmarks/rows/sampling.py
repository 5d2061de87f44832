"""Inversion of a user's density, set-up included, and Monte Carlo summaries."""

import math
from functools import partial
from types import SimpleNamespace

import numpy as np

from benchmarks.row import OURS, Row

# Each density is written once over a maths module: NumPy's for us, the faster scalar one for SciPy.
DENSITIES = {
    "normal": (lambda m, x: m.exp(-x * x / 2), (-math.inf, math.inf), 0.0),
    "two modes": (
        lambda m, x: m.exp(-x * x / 2) + m.exp(-((x - 5) ** 2)),
        (-math.inf, math.inf),
        0.0,
    ),
    "Cauchy": (lambda m, x: 1 / (1 + x * x), (-math.inf, math.inf), 0.0),
    "gamma": (lambda m, x: x**2.5 * m.exp(-x), (0, math.inf), 2.5),
    "wavy": (lambda m, x: 1.2 + m.sin(7 * x), (0, 5), 0.2),
}


def our_inversion(data):
    from statrs_py.sampling import InverseTransformSampler

    (pdf, domain, _), size = data
    return lambda: InverseTransformSampler(pdf=partial(pdf, np), domain=domain).sample(size, rng=0)


def scipy_inversion(data):
    from scipy.stats.sampling import NumericalInversePolynomial

    (pdf, domain, center), size = data
    law, rng = SimpleNamespace(pdf=partial(pdf, math)), np.random.Generator(np.random.SFC64(0))
    return lambda: NumericalInversePolynomial(
        law, domain=domain, center=center, random_state=rng
    ).rvs(size)


def our_summary(values):
    from statrs_py.montecarlo import summarize

    def call():
        estimate = summarize(values)
        return estimate.mean, estimate.stderr

    return call


def numpy_summary(values):
    return lambda: (values.mean(), values.std(ddof=1) / math.sqrt(len(values)))


def our_expectation(size):
    from statrs_py.distributions import Normal
    from statrs_py.montecarlo import expectation

    def call():
        estimate = expectation(np.square, Normal(0, 1), size, rng=0)
        return estimate.mean, estimate.stderr

    return call


def numpy_expectation(size):
    rng = np.random.Generator(np.random.SFC64(0))
    return lambda: numpy_summary(np.square(rng.standard_normal(size)))()


def moments_row(work, size, data, ours, numpy):
    def agrees(a, b):
        return abs(a[0] - b[0]) < 6 * b[1] and math.isclose(a[1], b[1], rel_tol=0.02)

    contenders = {OURS: ours, "NumPy": numpy}
    return Row(work, f"{size:.0e} draws", data, contenders, lambda _, pair: pair, agrees)


ROWS = [
    *(
        Row(
            "inversion",
            f"{name}, {size:.0e} draws",
            lambda name=name, size=size: (DENSITIES[name], size),
            {OURS: our_inversion, "SciPy": scipy_inversion},
            answer=lambda _, draws: np.quantile(draws[: 10**6], [0.1, 0.4, 0.9]),
            agrees=lambda ours, peer: np.allclose(ours, peer, atol=0.05),
            target=6,
        )
        for name in DENSITIES
        for size in (10**6, 10**7)
    ),
    moments_row(
        "montecarlo/summarize",
        10**7,
        lambda: np.random.default_rng(0).random(10**7),
        our_summary,
        numpy_summary,
    ),
    moments_row("montecarlo/expectation", 10**7, lambda: 10**7, our_expectation, numpy_expectation),
]
