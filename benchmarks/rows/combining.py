"""Mixtures and truncated laws, beside SciPy's ``Mixture`` and ``truncate``.

Both times include making the law from its parts. SciPy combines only continuous laws.
"""

import math
from types import SimpleNamespace

import numpy as np

from benchmarks.row import OURS, Row

# Each law is written once, over either library's constructors.
LAWS = {
    "3 normals": lambda m: m.mix(
        [m.normal(-2, 1), m.normal(1, 0.5), m.normal(4, 2)], [0.2, 0.5, 0.3]
    ),
    "20 normals": lambda m: m.mix([m.normal(j, 1 + j / 9) for j in range(20)], [0.05] * 20),
    "2 gammas": lambda m: m.mix([m.gamma(2.5), m.gamma(12)], [0.6, 0.4]),
    "normal on [-1, 2]": lambda m: m.cut(m.normal(0, 1), -1, 2),
    "gamma on [1, 4]": lambda m: m.cut(m.gamma(2.5), 1, 4),
    "gamma above 12": lambda m: m.cut(m.gamma(2.5), 12, math.inf),
    "gamma above 1,000 ages": lambda m: m.cut(m.gamma(2.5), np.linspace(0.1, 9, 1000), math.inf),
}
SCIPY_NAMES = {"ppf": "icdf", "var": "variance", "logsf": "logccdf"}


def ours():
    from statrs_py import distributions as d

    return SimpleNamespace(mix=d.Mixture, cut=d.Truncated, normal=d.Normal, gamma=d.Gamma)


def scipys():
    from scipy import stats

    gamma = stats.make_distribution(stats.gamma)
    return SimpleNamespace(
        mix=lambda parts, weights: stats.Mixture(parts, weights=weights),
        cut=stats.truncate,
        normal=lambda mean, sd: stats.Normal(mu=mean, sigma=sd),
        gamma=lambda shape: gamma(a=shape),
    )


def row(name, method, size=None):
    def data():
        if method == "sample":
            return [size]
        if size is None:
            return []
        rng = np.random.default_rng(0)
        return [rng.random(size) if method == "ppf" else LAWS[name](ours()).sample(size, rng)]

    def contender(library, spelling):
        def prepare(arguments):
            makers = library()
            options = {"rng": np.random.default_rng(1)} if method == "sample" else {}
            return lambda: getattr(LAWS[name](makers), spelling)(*arguments, **options)

        return prepare

    def answer(_, values):
        shown = np.quantile(values, [0.1, 0.5, 0.9]) if method == "sample" else values
        return np.ravel(shown)[:1000].tolist()

    tolerance = 40 / math.sqrt(size) if method == "sample" else 1e-7
    return Row(
        "combining",
        f"{name}, {method}" + (f", 1e{round(math.log10(size))} values" if size else ""),
        data,
        {
            OURS: contender(ours, method),
            "SciPy": contender(scipys, SCIPY_NAMES.get(method, method)),
        },
        answer,
        lambda first, second: np.allclose(first, second, rtol=1e-7, atol=tolerance),
        target=6,
    )


ROWS = [
    row("3 normals", "sample", 10**6),
    row("3 normals", "pdf", 10**6),
    row("3 normals", "logpdf", 10**6),
    row("3 normals", "ppf", 10**5),
    row("3 normals", "entropy"),
    row("20 normals", "cdf", 10**5),
    row("2 gammas", "ppf", 10),
    row("normal on [-1, 2]", "sample", 10**6),
    row("gamma on [1, 4]", "sample", 10**5),
    row("gamma on [1, 4]", "cdf", 10**4),
    row("gamma on [1, 4]", "var"),
    row("gamma above 12", "ppf", 10**5),
    row("gamma above 1,000 ages", "mean"),
]
