"""Inversion of a user's density, set-up included; rejection; and Monte Carlo estimates."""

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


def inversion_row(name, size, work="inversion", target=6):
    tolerance = max(0.05, 15 / math.sqrt(size))
    return Row(
        work,
        f"{name}, {size:.0e} draws",
        lambda: (DENSITIES[name], size),
        {OURS: our_inversion, "SciPy": scipy_inversion},
        answer=lambda _, draws: np.quantile(draws[: 10**6], [0.1, 0.4, 0.9]),
        agrees=lambda ours, peer: np.allclose(ours, peer, atol=tolerance),
        target=target,
    )


def log_bell(x):
    return -x * x / 2


def bell(x):
    return np.exp(log_bell(x))


def our_rejection(size):
    from statrs_py.distributions import Laplace
    from statrs_py.sampling import RejectionSampler

    return lambda: RejectionSampler(bell, Laplace()).sample(size, rng=0)


def scipy_rejection(size):
    from scipy.stats.sampling import RatioUniforms

    rng = np.random.Generator(np.random.SFC64(0))
    return lambda: RatioUniforms(bell, umax=1, vmin=-0.86, vmax=0.86, random_state=rng).rvs(size)


# Each estimator gives an `Estimate`, or else a mean and its standard error.


def our_summary(values):
    from statrs_py.montecarlo import summarize

    return lambda: summarize(values)


def numpy_summary(values):
    return lambda: (values.mean(axis=0), values.std(axis=0, ddof=1) / math.sqrt(len(values)))


def our_expectation(size, **options):
    from statrs_py.distributions import Normal
    from statrs_py.montecarlo import expectation

    rng = np.random.default_rng(0)
    return lambda: expectation(np.exp, Normal(0, 1), size, rng=rng, **options)


def numpy_expectation(size):
    rng = np.random.Generator(np.random.SFC64(0))
    return lambda: numpy_summary(np.exp(rng.standard_normal(size)))()


def numpy_antithetic(size):
    rng = np.random.Generator(np.random.SFC64(0))

    def call():
        z = rng.standard_normal(size // 2)
        return numpy_summary((np.exp(z) + np.exp(-z)) / 2)()

    return call


def our_sobol(size):
    from statrs_py.montecarlo import integrate

    return lambda: integrate(
        lambda x: np.exp(x[:, 0] * x[:, 2]), [(0, 1)] * 3, size, rng=0, sobol=True
    )


def scipy_sobol(size):
    from scipy import integrate, stats

    options = {"n_estimates": 16, "n_points": size // 16}
    return lambda: integrate.qmc_quad(
        lambda x: np.exp(x[0] * x[2]), [0] * 3, [1] * 3, qrng=stats.qmc.Sobol(3, rng=0), **options
    )


def our_importance(size):
    from statrs_py.distributions import Normal
    from statrs_py.sampling import importance_sample

    return lambda: importance_sample(log_bell, Normal(0, 2), size, rng=0).estimate(np.square)


def numpy_importance(size):
    from scipy import stats

    rng = np.random.Generator(np.random.SFC64(0))

    def call():
        x = rng.normal(0, 2, size)
        log_weights = log_bell(x) - stats.norm.logpdf(x, 0, 2)
        weights, values = np.exp(log_weights - log_weights.max()), np.square(x)
        weights /= weights.sum()
        mean = weights @ values
        return mean, np.linalg.norm(weights * (values - mean))

    return call


def estimate_row(work, shape, data, ours, peer, peer_name="NumPy"):
    def answer(_, result):
        pair = (result.mean, result.stderr) if hasattr(result, "stderr") else result
        return [float(np.ravel(part)[0]) for part in pair]

    def agrees(a, b):
        # SciPy's Sobol points have 30 bits.
        error = b[1] + 1e-9
        return abs(a[0] - b[0]) < 5 * math.hypot(a[1], error) and a[1] < 5 * error

    return Row(f"montecarlo/{work}", shape, data, {OURS: ours, peer_name: peer}, answer, agrees)


def sized(work, size, *contenders):
    return estimate_row(work, f"{size:.0e} draws", lambda: size, *contenders)


def summary_row(shape, size):
    data = partial(np.random.default_rng(0).random, size)
    return estimate_row("summarize", shape, data, our_summary, numpy_summary)


ROWS = [
    *(inversion_row(name, 10**6) for name in DENSITIES),
    *(inversion_row(name, 10**7) for name in ("normal", "Cauchy", "wavy")),
    *(inversion_row(name, 10**3, "inversion/few", 1) for name in ("normal", "wavy")),
    Row(
        "rejection",
        "normal, 1e+06 draws",
        lambda: 10**6,
        {OURS: our_rejection, "RatioUniforms": scipy_rejection},
        answer=lambda _, draws: draws.var(),
        agrees=lambda ours, peer: abs(ours - peer) < 0.01,
    ),
    summary_row("1e+07 draws", 10**7),
    summary_row("1e+05 draws of 50 outputs", (10**5, 50)),
    sized("expectation", 10**7, our_expectation, numpy_expectation),
    sized("expectation", 10**3, our_expectation, numpy_expectation),
    sized("antithetic", 10**6, partial(our_expectation, antithetic=True), numpy_antithetic),
    sized("sobol", 2**14, our_sobol, scipy_sobol, "qmc_quad"),
    sized("sobol", 2**20, our_sobol, scipy_sobol, "qmc_quad"),
    sized("importance", 10**4, our_importance, numpy_importance),
    sized("importance", 10**6, our_importance, numpy_importance),
]
