"""The continuous laws whose tails and quantiles are elementary, or those of the normal."""

import math

import numpy as np
import scipy
from numpy.polynomial.polynomial import polyval
from numpy.typing import ArrayLike

from statrs_py.distributions._arguments import Values, finite, positive, require
from statrs_py.distributions._base import Continuous


class Uniform(Continuous):
    """The uniform distribution on [low, high).

    Parameters
    ----------
    low, high : float or array_like
        The ends, with ``low < high``.

    Examples
    --------
    >>> float(Uniform(2, 6).cdf(3))
    0.25
    """

    _law, _domains = "uniform", (finite("low"), finite("high"))

    def __init__(self, low: ArrayLike = 0.0, high: ArrayLike = 1.0) -> None:
        super().__init__(low, high)
        least, most = self._values
        require(least < most, "low must be less than high", least, most)
        require(most / 2 - least / 2 < 2.0**1023, "high - low must be finite", most, least)

    def _mean(self, low: Values, high: Values) -> Values:
        return low / 2 + high / 2

    def _variance(self, low: Values, high: Values) -> Values:
        return (high - low) ** 2 / 12


class _Symmetric(Continuous):
    """A law that is symmetric about 0, shifted and scaled."""

    _standard_variance: float

    def _mean(self, centre: Values, scale: Values) -> Values:
        return np.nan if math.isnan(self._standard_variance) else centre

    def _variance(self, centre: Values, scale: Values) -> Values:
        return self._standard_variance * scale**2


class Normal(_Symmetric):
    """The normal distribution.

    Parameters
    ----------
    mean : float or array_like
    sd : float or array_like
        The standard deviation, which is positive.

    Examples
    --------
    >>> round(float(Normal(100, 15).ppf(0.975)), 1)
    129.4
    >>> Normal([0, 10], 1).sample((3, 2), rng=0).shape
    (3, 2)
    """

    _law, _domains = "normal", (finite("mean"), positive("sd"))
    _standard_variance = 1.0

    def __init__(self, mean: ArrayLike = 0.0, sd: ArrayLike = 1.0) -> None:
        super().__init__(mean, sd)


class Cauchy(_Symmetric):
    """The Cauchy distribution, which has no mean or variance.

    Parameters
    ----------
    loc : float or array_like
        The median.
    scale : float or array_like
        Half the distance between the quartiles.

    Examples
    --------
    >>> float(Cauchy().cdf(1))
    0.75
    """

    _law, _domains = "cauchy", (finite("loc"), positive("scale"))
    _standard_variance = math.nan

    def __init__(self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0) -> None:
        super().__init__(loc, scale)


class Laplace(_Symmetric):
    """The Laplace, or double exponential, distribution.

    Parameters
    ----------
    loc : float or array_like
        The mean.
    scale : float or array_like
        The mean distance from it.

    Examples
    --------
    >>> float(Laplace(0, 3).var())
    18.0
    """

    _law, _domains = "laplace", (finite("loc"), positive("scale"))
    _standard_variance = 2.0

    def __init__(self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0) -> None:
        super().__init__(loc, scale)


class LogNormal(Continuous):
    """The distribution of exp(X) for a normal X.

    Parameters
    ----------
    mean, sigma : float or array_like
        The mean and standard deviation of the logarithm.

    Examples
    --------
    >>> float(LogNormal(0, 2).ppf(0.5))
    1.0
    """

    _law, _domains = "log_normal", (finite("mean"), positive("sigma"))

    def __init__(self, mean: ArrayLike = 0.0, sigma: ArrayLike = 1.0) -> None:
        super().__init__(mean, sigma)

    def _mean(self, mean: Values, sigma: Values) -> Values:
        return np.exp(mean + sigma**2 / 2)

    def _variance(self, mean: Values, sigma: Values) -> Values:
        return -np.expm1(-(sigma**2)) * np.exp(2 * (mean + sigma**2))


class Exponential(Continuous):
    """The exponential distribution.

    Parameters
    ----------
    scale : float or array_like
        The mean, which is one over the rate.

    Examples
    --------
    >>> float(Exponential(2).mean())
    2.0
    """

    _law, _domains = "exponential", (positive("scale"),)

    def __init__(self, scale: ArrayLike = 1.0) -> None:
        super().__init__(scale)

    def _mean(self, scale: Values) -> Values:
        return scale

    def _variance(self, scale: Values) -> Values:
        return scale**2


class Weibull(Continuous):
    """The Weibull distribution, with ``sf(x) = exp(-(x / scale) ** a)``.

    Parameters
    ----------
    a : float or array_like
        The shape.
    scale : float or array_like

    Examples
    --------
    >>> round(float(Weibull(2, scale=10).sf(10)), 4)
    0.3679
    """

    _law, _domains = "weibull", (positive("a"), positive("scale"))

    def __init__(self, a: ArrayLike, scale: ArrayLike = 1.0) -> None:
        super().__init__(a, scale)

    def _mean(self, a: Values, scale: Values) -> Values:
        return scale * scipy.special.gamma(1 + 1 / a)

    def _variance(self, a: Values, scale: Values) -> Values:
        # ln Γ(1 + 2h) − 2 ln Γ(1 + h) cancels for a small h = 1 / a; its Taylor series does not.
        h, k = 1 / a, np.arange(2, 18)
        series = h**2 * polyval(-h, scipy.special.zeta(k) * (2.0**k - 2) / k)
        direct = scipy.special.gammaln(1 + 2 * h) - 2 * scipy.special.gammaln(1 + h)
        return self._mean(a, scale) ** 2 * np.expm1(np.where(h < 0.05, series, direct))
