"""The normal law on an interval.

Differences of Φ vanish in a far tail and cancel on a narrow interval. So everything here is
measured from the mode, the point of the interval nearest the mean, and relative to the density
there. With the mode ``a`` sd from the mean, the density ``t`` sd further out is exp(−t (a + t/2)).
"""

import math
from functools import cache

import numpy as np
import scipy
from numpy.polynomial.legendre import leggauss
from numpy.typing import ArrayLike

from statrs_py._types import Floats
from statrs_py.distributions._arguments import Domain, Values, finite, positive, require
from statrs_py.distributions._base import Continuous
from statrs_py.distributions._search import repair_quantiles, take
from statrs_py.distributions._special import full_runs


@cache
def _quadrature(order: int) -> tuple[Floats, Floats]:
    """Gauss-Legendre nodes and weights on [0, 1], as columns."""
    nodes, weights = leggauss(order)
    return (nodes[:, None] + 1) / 2, weights[:, None] / 2


def _drop(a: Values, t: Values) -> Values:
    """How far the log-density falls from ``a`` to ``a + t``."""
    return t * (a + t / 2)


def _outward_mass(a: Values, start: Values, width: Values) -> Floats:
    """The integral of the relative density over offsets from ``start`` to ``start + width``."""
    near, width = full_runs(a + start, width)
    mass, drop = np.zeros(width.shape), _drop(near, width)
    wide = ~(drop < 0.1)
    begin, span = near[wide] / math.sqrt(2), width[wide] / math.sqrt(2)
    beyond = np.exp(-drop[wide]) * scipy.special.erfcx(begin + span)
    mass[wide] = math.sqrt(math.pi / 2) * (scipy.special.erfcx(begin) - beyond)
    narrow = ~wide & (width > 0)
    nodes, weights = _quadrature(7)
    heights = np.exp(-_drop(near[narrow], nodes * width[narrow]))
    mass[narrow] = width[narrow] * (weights * heights).sum(axis=0)
    return mass * np.exp(-_drop(a, start))


def _mode(mean: Values, sd: Values, low: Values, high: Values) -> tuple[Values, Values]:
    """The mode, and how many sd it is from the mean."""
    mode = np.minimum(np.maximum(mean, low), high)
    return mode, abs(mode - mean) / sd


def _mass(left: Values, right: Values, mode: Values, a: Values, sd: Values) -> Floats:
    """The integral of the relative density between two points, in standard units."""
    total: Values = 0.0
    for near, far in (left, right), (-right, -left):
        near, far = np.maximum(near, mode), np.maximum(far, mode)
        width = np.where(far == near, 0.0, (far - near) / sd)
        total = total + _outward_mass(a, (near - mode) / sd, width)
        mode = -mode
    return total


class TruncatedNormal(Continuous):
    """A normal distribution restricted to [low, high].

    Parameters
    ----------
    mean, sd : float or array_like
        Of the normal distribution before truncation.
    low, high : float or array_like
        The ends, in the units of the data. Either may be infinite.

    Examples
    --------
    >>> tail = TruncatedNormal(0, 1, 1000, float("inf"))
    >>> print(f"{tail.var():.4e}")
    9.9999e-07
    """

    _law = "truncated_normal"
    _domains = (
        finite("mean"),
        positive("sd"),
        Domain("low", -math.inf, math.inf, "a number"),
        Domain("high", -math.inf, math.inf, "a number"),
    )

    def __init__(
        self,
        mean: ArrayLike = 0.0,
        sd: ArrayLike = 1.0,
        low: ArrayLike = -math.inf,
        high: ArrayLike = math.inf,
    ) -> None:
        super().__init__(mean, sd, low, high)
        centre, scale, least, most = self._values
        require(least < most, "low must be less than high", least, most)
        with np.errstate(over="ignore"):
            near = ((least - centre) / scale < 1e150) & ((centre - most) / scale < 1e150)
            require(near, "low and high must come within 1e150 sd of the mean", least, most)
            wide = (most - least) / scale > 1e-300
            require(wide, "low and high must be at least 1e-300 sd apart", least, most)

    def _ends(self, mean: Values, sd: Values, low: Values, high: Values) -> tuple[Values, Values]:
        return low, high

    def _log_density(self, x: Floats, mean: Values, sd: Values, *ends: Values) -> Floats:
        mode, a = _mode(mean, sd, *ends)
        total = _mass(ends[0], ends[1], mode, a, sd)
        return -_drop(a, abs(x - mode) / sd) - (np.log(total) + np.log(sd))

    def _tail(
        self, upper: bool, x: Floats, mean: Values, sd: Values, low: Values, high: Values
    ) -> Floats:
        mode, a = _mode(mean, sd, low, high)
        part = _mass(x, high, mode, a, sd) if upper else _mass(low, x, mode, a, sd)
        return np.minimum(part / _mass(low, high, mode, a, sd), 1.0)

    def _quantile(
        self, upper: bool, q: Floats, mean: Values, sd: Values, low: Values, high: Values
    ) -> Floats:
        operands = mean, sd, low, high
        start, end, step = (high, low, -sd) if upper else (low, high, sd)
        # Φ(z) is (1 − q) Φ(start) + q Φ(end), and likewise 1 − Φ(z). The smaller has the digits.
        shares = np.log1p(-q), np.log(q)
        below, above = (
            np.logaddexp(
                shares[0] + scipy.special.log_ndtr(sign * (start - mean) / step),
                shares[1] + scipy.special.log_ndtr(sign * (end - mean) / step),
            )
            for sign in (1, -1)
        )
        z = np.copysign(scipy.special.ndtri_exp(np.minimum(below, above)), below - above)
        x = np.clip(mean + step * z, low, high)
        # That leaves an error of a few ulps of the mean and sd, too much for an x near 0.
        suspect = ~(abs(x) > 1e-2 * (abs(mean) + sd)) | (abs(z) > 30)
        if suspect.any():
            x[suspect] = self._newton_step(upper, *take(suspect, x, q, *operands))
        return repair_quantiles(self._tail, upper, x, suspect, q, (low, high), *operands)

    def _newton_step(self, upper: bool, x: Floats, q: Floats, *operands: Values) -> Floats:
        step = (self._tail(upper, x, *operands) - q) / self._density(x, *operands)
        return np.clip(x + step if upper else x - step, *self._ends(*operands))

    def _mean(self, *operands: Values) -> Values:
        return self._moments(*operands)[0]

    def _variance(self, *operands: Values) -> Values:
        return self._moments(*operands)[1]

    def _moments(
        self, mean: Values, sd: Values, low: Values, high: Values
    ) -> tuple[Values, Values]:
        """By quadrature on each side of the mode, out to where the density has fallen by e⁻⁵⁰."""
        mode, a = _mode(mean, sd, low, high)
        reach = 100 / (a + np.sqrt(a * a + 100))
        right, left = np.minimum((high - mode) / sd, reach), np.minimum((mode - low) / sd, reach)
        nodes, weights = _quadrature(40)
        t = np.stack([nodes * right, nodes * -left])
        mass = np.stack([weights * right, weights * left]) * np.exp(-_drop(a, abs(t)))
        mass /= mass.sum(axis=(0, 1))
        shift = (mass * t).sum(axis=0).sum(axis=0)
        spread = (mass * (sd * (t - shift)) ** 2).sum(axis=(0, 1))
        return mode + sd * shift, spread
