"""Maximum-likelihood fits that have no closed form. Our time includes the standard errors.

SciPy fits the same parameters: its location is fixed where our law has none.
"""

import numpy as np

from benchmarks.row import OURS, Row

# Our name: the true parameters, SciPy's name, what it must fix, and our parameters from its result.
LAWS = {
    "Weibull": ((1.7, 30.0), "weibull_min", {"floc": 0}, lambda c, _, scale: (c, scale)),
    "Gamma": ((2.5, 3.0), "gamma", {"floc": 0}, lambda a, _, scale: (a, scale)),
    "InverseGamma": ((4.0, 3.0), "invgamma", {"floc": 0}, lambda a, _, scale: (a, scale)),
    "Beta": ((2.0, 5.0), "beta", {"floc": 0, "fscale": 1}, lambda a, b, *_: (a, b)),
    "F": ((5.0, 9.0), "f", {"floc": 0, "fscale": 1}, lambda a, b, *_: (a, b)),
    "StudentT": ((4.0, 1.0, 2.0), "t", {}, lambda *same: same),
    "Cauchy": ((1.0, 2.0), "cauchy", {}, lambda *same: same),
    "GeneralizedExtremeValue": ((-0.1, 5.0, 2.0), "genextreme", {}, lambda *same: same),
    "VonMises": ((1.0, 3.0), "vonmises", {"fscale": 1}, lambda kappa, mu, _: (mu, kappa)),
    "LogNormal": ((1.0, 0.7), "lognorm", {"floc": 0}, lambda s, _, scale: (np.log(scale), s)),
}


def kind(name):
    from statrs_py import distributions

    return getattr(distributions, name)


def fit(name, size, is_censored=False):
    truth, peer, fixed, translate = LAWS[name]

    def data():
        x, limits = kind(name)(*truth).sample((2, size), rng=0)
        limits *= 1.5
        return (np.minimum(x, limits), x > limits) if is_censored else (x, None)

    def ours(given):
        law = kind(name)
        return lambda: law.fit(given[0], censored=given[1]).parameters.values()

    def scipy(given):
        from scipy import stats

        law = getattr(stats, peer)
        x = stats.CensoredData.right_censored(*given) if is_censored else given[0]
        return lambda: translate(*law.fit(x, **fixed))

    def log_likelihood(given, parameters):
        law, (x, censored) = kind(name)(*parameters), given
        return float(np.where(is_censored and censored, law.logsf(x), law.logpdf(x)).sum())

    return Row(
        "fit/censored" if is_censored else "fit/law",
        f"{name}, {size:,}",
        data,
        {OURS: ours, "SciPy": scipy},
        log_likelihood,
        lambda own, other: own >= other - 1e-12 * abs(other),
        30,
    )


ROWS = [
    *(fit(name, size) for name in LAWS if name != "LogNormal" for size in (200, 20_000)),
    *(
        fit(name, size, True)
        for name in ("Weibull", "Gamma", "LogNormal")
        for size in (200, 20_000)
    ),
]
