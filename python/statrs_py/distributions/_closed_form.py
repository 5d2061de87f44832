"""The continuous laws whose tails and quantiles are elementary, or those of the normal."""

import math

import numpy as np
import scipy
from numpy.typing import ArrayLike

from statrs_py.distributions._arguments import Values, finite, positive, require
from statrs_py.distributions._base import Continuous
from statrs_py.distributions._summaries import NORMAL_ENTROPY, exponential_powers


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

    def _entropy(self, low: Values, high: Values) -> Values:
        return np.log(high - low)


class _Symmetric(Continuous):
    """A law that is symmetric about 0, shifted and scaled."""

    _standard_variance: float
    _standard_entropy: float

    def _mean(self, centre: Values, scale: Values) -> Values:
        return np.nan if math.isnan(self._standard_variance) else centre

    def _variance(self, centre: Values, scale: Values) -> Values:
        return self._standard_variance * scale**2

    def _entropy(self, centre: Values, scale: Values) -> Values:
        return self._standard_entropy + np.log(scale)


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
    _standard_variance, _standard_entropy = 1.0, NORMAL_ENTROPY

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
    _standard_variance, _standard_entropy = math.nan, math.log(4 * math.pi)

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
    _standard_variance, _standard_entropy = 2.0, 1 + math.log(2)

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

    def _entropy(self, mean: Values, sigma: Values) -> Values:
        return NORMAL_ENTROPY + mean + np.log(sigma)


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

    def _entropy(self, scale: Values) -> Values:
        return 1 + np.log(scale)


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
        spread = exponential_powers(1 / a)[1]
        return (self._mean(a, scale) / a) ** 2 * spread * scipy.special.exprel(spread / a / a)

    def _entropy(self, a: Values, scale: Values) -> Values:
        return 1 + np.euler_gamma * (1 - 1 / a) + np.log(scale) - np.log(a)


class Pareto(Continuous):
    """The Pareto distribution, with ``sf(x) = (scale / x) ** a`` from ``scale`` on.

    ``numpy.random.Generator.pareto`` draws from this law less 1.

    Parameters
    ----------
    a : float or array_like
        The shape. Moments of order ``a`` and higher are infinite.
    scale : float or array_like
        The least value.

    Examples
    --------
    >>> round(float(Pareto(2, scale=10).sf(20)), 4)
    0.25
    """

    _law, _domains = "pareto", (positive("a"), positive("scale"))

    def __init__(self, a: ArrayLike, scale: ArrayLike = 1.0) -> None:
        super().__init__(a, scale)

    def _mean(self, a: Values, scale: Values) -> Values:
        return np.where(a > 1, scale * (a / (a - 1)), np.inf)

    def _variance(self, a: Values, scale: Values) -> Values:
        return np.where(a > 2, (scale / (a - 1)) ** 2 * (a / (a - 2)), np.inf)

    def _entropy(self, a: Values, scale: Values) -> Values:
        return 1 + 1 / a + np.log(scale) - np.log(a)


class GeneralizedExtremeValue(Continuous):
    """The law of a maximum, with ``cdf(x) = exp(-(1 - c z) ** (1 / c))``, z = (x - loc) / scale.

    Parameters
    ----------
    c : float or array_like
        The shape, with SciPy's sign, which is the opposite of the usual ξ. A negative ``c`` gives
        a heavy upper tail, 0 Gumbel's law, and a positive one an upper end at ``loc + scale / c``.
    loc, scale : float or array_like

    Examples
    --------
    >>> floods = GeneralizedExtremeValue(-0.1, loc=30, scale=5)
    >>> round(float(floods.isf(1 / 100)), 1)
    59.2
    """

    _law, _domains = "generalized_extreme_value", (finite("c"), finite("loc"), positive("scale"))

    def __init__(self, c: ArrayLike, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0) -> None:
        super().__init__(c, loc, scale)

    # In standard units it is (1 − Eᶜ) / c, for an exponential variate E.

    def _mean(self, c: Values, loc: Values, scale: Values) -> Values:
        rate = exponential_powers(c)[0]
        return np.where(c > -1, loc - scale * rate * scipy.special.exprel(c * rate), np.inf)

    def _variance(self, c: Values, loc: Values, scale: Values) -> Values:
        rate, spread = exponential_powers(c)
        relative = spread * scipy.special.exprel(c * c * spread)
        return np.where((c > -0.5) & (c < 1e3), (scale * np.exp(c * rate)) ** 2 * relative, np.inf)

    def _entropy(self, c: Values, loc: Values, scale: Values) -> Values:
        return 1 + np.euler_gamma * (1 - c) + np.log(scale)
