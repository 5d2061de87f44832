"""Mixtures and truncation by their definitions, in arbitrary precision and in plain NumPy.

A law of ours is read only for its parameters.
"""

from functools import cache

import mpmath as mp
import numpy as np

from statrs_py.distributions import Categorical, Discrete, Mixture, Truncated
from tests.reference.distributions import DIGITS, FORMULAS


def _named(law, x):
    """(density, P(X ≤ x), P(X > x)) of a named law, anywhere."""
    if isinstance(law, Categorical):
        masses = list(enumerate(map(mp.mpf, law.p)))
        sides = (lambda k: k == x), (lambda k: k <= x), (lambda k: k > x)
        return [mp.fsum(p for k, p in masses if side(k)) for side in sides]
    least, most = law.support()
    is_count = isinstance(law, Discrete)
    if x < least or (x == least and not is_count):
        return 0, 0, 1
    if x > most or (x == most and not (is_count and mp.isfinite(x))):
        return 0, 1, 0
    if least == most:
        return 1, 1, 0
    return FORMULAS[type(law).__name__](x, *map(mp.mpf, law.parameters.values()))


def _edges(law):
    """The interval of a truncated law as (a, b]."""
    if isinstance(law, Discrete):
        return mp.mpf(np.ceil(law.low)) - 1, mp.mpf(np.floor(law.high))
    return mp.mpf(law.low), mp.mpf(law.high)


@cache
def _kept(law):
    with mp.workdps(DIGITS):
        return mass(law.law, *_edges(law))


def mass(law, a, b):
    """P(a < X ≤ b)."""
    if isinstance(law, Mixture):
        terms = zip(law.weights, law.components, strict=True)
        return mp.fsum(w * mass(part, a, b) for w, part in terms) / mp.fsum(law.weights)
    if isinstance(law, Truncated):
        low, high = _edges(law)
        return mass(law.law, max(a, low), min(b, high)) / _kept(law)
    if a >= b:
        return mp.mpf(0)
    (_, below_a, above_a), (_, below_b, above_b) = _named(law, a), _named(law, b)
    return mp.mpf(above_a - above_b if above_a < 0.5 else below_b - below_a)


def density(law, x):
    if isinstance(law, Mixture):
        terms = zip(law.weights, law.components, strict=True)
        return mp.fsum(w * density(part, x) for w, part in terms)
    if isinstance(law, Truncated):
        return density(law.law, x) / _kept(law) if law.low <= x <= law.high else mp.mpf(0)
    return mp.mpf(_named(law, x)[0])


def tails(law, x):
    with mp.workdps(DIGITS):
        return mass(law, -mp.inf, mp.mpf(x)), mass(law, mp.mpf(x), mp.inf)


def logs(law, x):
    """The logarithms of the density, cdf and sf at x, each rounded once to a double."""
    with mp.workdps(DIGITS):
        below, above = tails(law, x)
        pair = (mp.log(a) if a < 0.5 else mp.log1p(-b) for a, b in [(below, above), (above, below)])
        return float(mp.log(density(law, mp.mpf(x)))), *map(float, pair)


def summaries(law, places):
    """The mean, variance and entropy: sums over the places, or integrals between them."""
    with mp.workdps(24):
        f = cache(lambda x: density(law, mp.mpf(x)))

        def expect(g):
            def term(x):
                return g(x) * f(x) if f(x) else 0

            return (
                mp.fsum(map(term, places)) if isinstance(law, Discrete) else mp.quad(term, places)
            )

        mean = expect(lambda x: x)
        others = expect(lambda x: (x - mean) ** 2), expect(lambda x: -mp.log(f(x)))
        return float(mean), *map(float, others)


def truncated_mixture(frozen, weights, low, high, x):
    """The pdf and cdf of a mixture of SciPy's continuous laws on [low, high], in doubles."""

    def total(function, x):
        return sum(w * getattr(law, function)(x) for w, law in zip(weights, frozen, strict=True))

    kept = total("cdf", high) - total("cdf", low)
    pdf = np.where((low <= x) & (x <= high), total("pdf", x), 0)
    return pdf / kept, (total("cdf", np.clip(x, low, high)) - total("cdf", low)) / kept
