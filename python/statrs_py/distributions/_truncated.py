"""A law restricted to an interval."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from statrs_py.distributions._arguments import Domain, common_shape, require
from statrs_py.distributions._base import Continuous, Discrete, Univariate
from statrs_py.distributions._combined import Combined, check_law, flatten
from statrs_py.distributions._fit_combined import FitsTruncated

_ENDS = [Domain(name, -math.inf, math.inf, "a number") for name in ("low", "high")]


class Truncated(FitsTruncated, Combined):
    """The law of X given that ``low <= X <= high``.

    It is ``Continuous``, with ``pdf`` and ``logpdf``, or ``Discrete``, with ``pmf`` and ``logpmf``,
    as ``law`` is.

    Parameters
    ----------
    law : Univariate
        Any law of one number. It may be a mixture, or truncated already.
    low, high : float or array_like
        The ends, which are both included. Either may be infinite.

    Examples
    --------
    >>> from statrs_py.distributions import Exponential, Poisson
    >>> Truncated(Poisson(3), low=1).ppf([0, 0.5])
    array([1., 3.])
    >>> tail = Truncated(Exponential(), 5000)
    >>> round(float(tail.mean()), 6), float(tail.log_mass)
    (5001.0, -5000.0)
    """

    def __init__(
        self, law: Univariate, low: ArrayLike = -math.inf, high: ArrayLike = math.inf
    ) -> None:
        law, (least, most) = check_law("law", law), map(Domain.check, _ENDS, (low, high))
        self._become(law, _ContinuousTruncated, _DiscreteTruncated)
        shapes = {"law": law.batch_shape, "low": np.shape(least), "high": np.shape(most)}
        self._values, self._shape = (law, least, most), common_shape(shapes)
        if isinstance(law, Discrete):
            require(least <= most, "low must be at most high", least, most)
        else:
            require(least < most, "low must be less than high", least, most)
        ends = [np.full(self._shape if np.ndim(x) else 1, x).ravel() for x in (least, most)]
        with np.errstate(all="ignore"):
            self._blend, log_mass = flatten(law, self._shape).restrict(*ends)
        self._log_mass = np.full(math.prod(self._shape), log_mass).reshape(self._shape)
        require(
            self._log_mass > -np.inf,
            "low and high must hold some of the law's probability, at least exp(-1e9)",
            least,
            most,
        )

    @property
    def law(self) -> Univariate:
        """The law before truncation."""
        return self._values[0]

    @property
    def low(self) -> Any:
        """The lower end, as given."""
        return self._values[1]

    @property
    def high(self) -> Any:
        """The upper end, as given."""
        return self._values[2]

    @property
    def log_mass(self) -> Any:
        """The logarithm of the probability that ``law`` gives to the interval."""
        return self._log_mass[()]

    @property
    def parameters(self) -> dict[str, Any]:
        """The law and the ends, by name."""
        return {"law": self.law, "low": self.low, "high": self.high}

    def __repr__(self) -> str:
        return f"Truncated({self.law!r}, low={self.low!r}, high={self.high!r})"


class _ContinuousTruncated(Truncated, Continuous):
    pass


class _DiscreteTruncated(Truncated, Discrete):
    pass
