"""The continuous laws that rest on the incomplete gamma and beta functions."""

import numpy as np
import scipy
from numpy.typing import ArrayLike

from statrs_py._types import Floats
from statrs_py.distributions._arguments import Values, concentration, positive
from statrs_py.distributions._base import Continuous
from statrs_py.distributions._closed_form import Positive
from statrs_py.distributions._search import repair_quantiles, take
from statrs_py.distributions._special import (
    LARGE_SHAPE,
    LN_SQRT_2PI,
    beta_quantile,
    beta_tail,
    gamma_quantile,
    gamma_tail,
    ln_binomial,
    ln_poisson,
)


class _GammaLaw(Positive):
    """The gamma formulas, of a shape and a scale."""

    def _log_density(self, x: Floats, shape: Values, scale: Values) -> Floats:
        z = x / scale
        value = scipy.special.xlogy(shape - 1, z) - z - scipy.special.gammaln(shape)
        if np.any(shape > LARGE_SHAPE):
            value = np.where(shape > LARGE_SHAPE, ln_poisson(shape - 1, z), value)
        value[z == np.inf] = -np.inf
        return value - np.log(scale)

    def _tail(self, upper: bool, x: Floats, shape: Values, scale: Values) -> Floats:
        return gamma_tail(upper, x / scale, shape)

    def _quantile(self, upper: bool, q: Floats, shape: Values, scale: Values) -> Floats:
        return scale * gamma_quantile(upper, q, shape)

    def _mean(self, shape: Values, scale: Values) -> Values:
        return shape * scale

    def _variance(self, shape: Values, scale: Values) -> Values:
        return shape * scale * scale


class Gamma(_GammaLaw):
    """The gamma distribution, with density in proportion to ``x**(shape - 1) exp(-x / scale)``.

    Parameters
    ----------
    shape : float or array_like
    scale : float or array_like
        One over the rate.

    Examples
    --------
    >>> float(Gamma(3, scale=2).mean())
    6.0
    """

    _law, _domains = "gamma", (concentration("shape"), positive("scale"))

    def __init__(self, shape: ArrayLike, scale: ArrayLike = 1.0) -> None:
        super().__init__(shape, scale)


class ChiSquared(_GammaLaw):
    """The distribution of a sum of squared standard normals.

    Parameters
    ----------
    df : float or array_like
        The degrees of freedom, which need not be whole.

    Examples
    --------
    >>> round(float(ChiSquared(1).isf(0.05)), 3)
    3.841
    """

    _law, _domains = "chi_squared", (concentration("df"),)

    def __init__(self, df: ArrayLike) -> None:
        super().__init__(df)

    def _operands(self) -> tuple[Values, ...]:
        return self._values[0] / 2, 2.0


class Beta(Continuous):
    """The beta distribution, with density in proportion to ``x**(a - 1) (1 - x)**(b - 1)``.

    Parameters
    ----------
    a, b : float or array_like

    Examples
    --------
    >>> float(Beta(2, 6).mean())
    0.25
    """

    _law, _domains = "beta", (concentration("a"), concentration("b"))

    def __init__(self, a: ArrayLike, b: ArrayLike) -> None:
        super().__init__(a, b)

    def _ends(self, a: Values, b: Values) -> tuple[Values, Values]:
        return 0.0, 1.0

    def _log_density(self, x: Floats, a: Values, b: Values) -> Floats:
        special = scipy.special
        value = special.xlogy(a - 1, x) + special.xlog1py(b - 1, -x) - special.betaln(a, b)
        if np.any(a + b > LARGE_SHAPE):
            large = (a + b > LARGE_SHAPE) & (x > 0) & (x < 1)
            x, a, b = take(large, x, a, b)
            factor = np.log(a) + np.log(b) - np.log(a + b) - np.log(x) - np.log1p(-x)
            value[large] = ln_binomial(a, b, x) + factor
        return value

    def _tail(self, upper: bool, x: Floats, a: Values, b: Values) -> Floats:
        return beta_tail(upper, x, a, b)

    def _quantile(self, upper: bool, q: Floats, a: Values, b: Values) -> Floats:
        return beta_quantile(upper, q, a, b)

    def _mean(self, a: Values, b: Values) -> Values:
        return a / (a + b)

    def _variance(self, a: Values, b: Values) -> Values:
        return a / (a + b) * (b / (a + b)) / (a + b + 1)


class StudentT(Continuous):
    """Student's t distribution.

    Parameters
    ----------
    df : float or array_like
        The degrees of freedom, which need not be whole.

    Examples
    --------
    >>> round(float(StudentT(10).ppf(0.975)), 3)
    2.228
    """

    _law, _domains = "student_t", (concentration("df"),)

    def __init__(self, df: ArrayLike) -> None:
        super().__init__(df)

    def _log_density(self, x: Floats, df: Values) -> Floats:
        # ln Γ(h + ½) − ln Γ(h) − ½ ln(2πh), without the cancellation.
        h = df / 2
        peak = ln_poisson(h, h) - ln_poisson(h + 0.5, h) - np.log1p(0.5 / h) - LN_SQRT_2PI
        spread = np.log1p(x * x / df)
        overflowed = spread == np.inf
        if overflowed.any():
            spread = np.where(overflowed, np.logaddexp(0, 2 * np.log(abs(x)) - np.log(df)), spread)
        return peak - (h + 0.5) * spread

    def _tail(self, upper: bool, x: Floats, df: Values) -> Floats:
        x = -x if upper else x
        tail = scipy.special.stdtr(df, x)
        # SciPy's underflows along with df / x². Long before that the tail is a pure power.
        far = abs(x) > 1e50 * np.sqrt(df + 1)
        if far.any():
            x, df = take(far, x, df)
            beyond = np.exp(self._log_density(x, df) + np.log(abs(x)) - np.log(df))
            beyond[np.isinf(x)] = 0.0
            tail[far] = np.where(x < 0, beyond, 1 - beyond)
        return tail

    def _quantile(self, upper: bool, q: Floats, df: Values) -> Floats:
        x = scipy.special.stdtrit(df, q)
        x = -x if upper else x
        suspect = ~(abs(x) < 1e50) | (np.minimum(q, 1 - q) < 1e-6)
        return repair_quantiles(self._tail, upper, x, suspect, q, self._ends(), df)

    def _mean(self, df: Values) -> Values:
        return np.where(df > 1, 0.0, np.nan)

    def _variance(self, df: Values) -> Values:
        return np.where(df > 2, df / (df - 2), np.where(df > 1, np.inf, np.nan))
