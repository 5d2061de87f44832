"""The sums, integrals and series behind the moments and entropies that would cancel."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np
import scipy
from numpy.polynomial.legendre import leggauss
from numpy.polynomial.polynomial import polyval

from statrs_py._types import Floats
from statrs_py.distributions._arguments import Values

NORMAL_ENTROPY = (1 + math.log(2 * math.pi)) / 2

_BERNOULLI_NUMBERS = np.array([1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730])

# A sum over the counts takes this many terms at each stride, and strides grow by this factor.
_TERMS, _GROWTH = 320, 8


@cache
def quadrature(order: int) -> tuple[Floats, Floats]:
    """Gauss-Legendre nodes and weights on [0, 1], as columns."""
    nodes, weights = leggauss(order)
    return (nodes[:, None] + 1) / 2, weights[:, None] / 2


def log_gamma_entropy(a: Values) -> Values:
    """The entropy of the logarithm of a gamma variate, ``ln Γ(a) − a ψ(a) + a``."""
    direct = scipy.special.gammaln(a) - a * scipy.special.digamma(a) + a
    series = polyval(a**-2.0, _BERNOULLI_NUMBERS / np.arange(1, 12, 2)) / a
    return np.where(a < 15, direct, NORMAL_ENTROPY - np.log(a) / 2 + series)


def log_odds_entropy(a: Values, b: Values) -> Values:
    """The entropy of ``ln(X / (1 − X))`` for a beta variate X."""
    return log_gamma_entropy(a) + log_gamma_entropy(b) - log_gamma_entropy(a + b)


def exponential_powers(c: Values) -> tuple[Values, Values]:
    """For an exponential variate E, ``ln E[Eᶜ] / c`` and ``ln(E[E²ᶜ] / E[Eᶜ]²) / c²``.

    The log-gammas cancel for a small c. Their Taylor series do not.
    """
    k, small, log_mean = np.arange(2, 20), abs(c) < 0.05, scipy.special.gammaln(1 + c)
    terms = scipy.special.zeta(k) / k
    spread = (scipy.special.gammaln(1 + 2 * c) - 2 * log_mean) / c / c
    return (
        np.where(small, c * polyval(-c, terms) - np.euler_gamma, log_mean / c),
        np.where(small, polyval(-c, terms * (2.0**k - 2)), spread),
    )


def count_entropy(log_mass: Callable[[Floats], Floats], low: Floats, high: Floats) -> Floats:
    """``−Σ p ln p`` over the counts from ``low`` to ``high``, which are columns with a row per law.

    A term that is smooth over many counts can stand for a stride of them, to rounding. Only beside
    ``low`` may the terms be rough, so smooth steps split the sum into bands, whose strides grow
    with their distance from it.
    """
    places = np.arange(_TERMS)
    # The shares of a term that belong to its own band or beyond, and to the bands beyond.
    onward, beyond = (scipy.special.ndtr((places / stride - 20) / 2) for stride in (1, _GROWTH))
    total, stride, going = np.zeros(len(low)), 1.0, np.ones(low.shape, bool)
    while going.any():
        is_last = ~(high - low >= stride * _TERMS)
        shares = np.where(going, (onward if stride > 1 else 1) - ~is_last * beyond, 0)
        logs = np.maximum(log_mass(low + stride * places), -1e3)
        total -= stride * np.sum(shares * logs * np.exp(logs), axis=1)
        stride, going = stride * _GROWTH, ~is_last
    return total
