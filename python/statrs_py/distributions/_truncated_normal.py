"""The normal law on an interval."""

import math
from contextlib import nullcontext

import numpy as np
from numpy.typing import ArrayLike

from statrs_py.distributions._arguments import Domain, Values, finite, positive, require
from statrs_py.distributions._base import Continuous
from statrs_py.distributions._summaries import quadrature

# Python's own numbers overflow without a warning.
_PLAIN = nullcontext()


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
        with np.errstate(over="ignore") if self._shape else _PLAIN:
            near = ((least - centre) / scale < 1e150) & ((centre - most) / scale < 1e150)
            require(near, "low and high must come within 1e150 sd of the mean", least, most)
            wide = (most - least) / scale > 1e-300
            require(wide, "low and high must be at least 1e-300 sd apart", least, most)

    def _mean(self, *operands: Values) -> Values:
        return self._moments(*operands)[0]

    def _variance(self, *operands: Values) -> Values:
        return self._moments(*operands)[1]

    def _entropy(self, *operands: Values) -> Values:
        return self._moments(*operands)[2]

    def _moments(
        self, mean: Values, sd: Values, low: Values, high: Values
    ) -> tuple[Values, Values, Values]:
        """By quadrature on each side of the mode, out to where the density has fallen by e⁻⁵⁰."""
        mode = np.minimum(np.maximum(mean, low), high)
        a = abs(mode - mean) / sd
        reach = 100 / (a + np.sqrt(a * a + 100))
        right, left = np.minimum((high - mode) / sd, reach), np.minimum((mode - low) / sd, reach)
        nodes, weights = quadrature(40)
        t = np.stack([nodes * right, nodes * -left])
        fall = abs(t) * (a + abs(t) / 2)
        mass = np.stack([weights * right, weights * left]) * np.exp(-fall)
        total = mass.sum(axis=(0, 1))
        mass /= total
        shift = (mass * t).sum(axis=0).sum(axis=0)
        spread = (mass * (sd * (t - shift)) ** 2).sum(axis=(0, 1))
        return (
            mode + sd * shift,
            spread,
            np.log(total) + np.log(sd) + (mass * fall).sum(axis=(0, 1)),
        )
