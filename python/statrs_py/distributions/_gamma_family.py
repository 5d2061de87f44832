"""The continuous laws that rest on the incomplete gamma and beta functions."""

from typing import Any

import numpy as np
import scipy
from numpy.typing import ArrayLike

from statrs_py.distributions._arguments import Domain, Values, concentration, finite, positive
from statrs_py.distributions._base import Continuous
from statrs_py.distributions._summaries import log_gamma_entropy, log_odds_entropy

# An entropy is that of a logarithm or a log-odds, plus the mean log-derivative of the way back.


class Gamma(Continuous):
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

    def _mean(self, shape: Values, scale: Values) -> Values:
        return shape * scale

    def _variance(self, shape: Values, scale: Values) -> Values:
        return shape * scale * scale

    def _entropy(self, shape: Values, scale: Values) -> Values:
        return log_gamma_entropy(shape) + scipy.special.digamma(shape) + np.log(scale)


class InverseGamma(Continuous):
    """The distribution of ``scale / G``, for a gamma variate G with scale 1.

    Its density is in proportion to ``x**(-shape - 1) exp(-scale / x)``.

    Parameters
    ----------
    shape : float or array_like
        Moments of this order and higher are infinite.
    scale : float or array_like

    Examples
    --------
    >>> float(InverseGamma(3, scale=4).mean())
    2.0
    """

    _law, _domains = "inverse_gamma", (concentration("shape"), positive("scale"))

    def __init__(self, shape: ArrayLike, scale: ArrayLike = 1.0) -> None:
        super().__init__(shape, scale)

    def _mean(self, shape: Values, scale: Values) -> Values:
        return np.where(shape > 1, scale / (shape - 1), np.inf)

    def _variance(self, shape: Values, scale: Values) -> Values:
        return np.where(shape > 2, (scale / (shape - 1)) ** 2 / (shape - 2), np.inf)

    def _entropy(self, shape: Values, scale: Values) -> Values:
        return log_gamma_entropy(shape) - scipy.special.digamma(shape) + np.log(scale)


class ChiSquared(Continuous):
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

    def _mean(self, df: Values) -> Values:
        return df

    def _variance(self, df: Values) -> Values:
        return 2 * df

    def _entropy(self, df: Values) -> Values:
        return log_gamma_entropy(df / 2) + scipy.special.digamma(df / 2) + np.log(2)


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

    def _mean(self, a: Values, b: Values) -> Values:
        return a / (a + b)

    def _variance(self, a: Values, b: Values) -> Values:
        return a / (a + b) * (b / (a + b)) / (a + b + 1)

    def _entropy(self, a: Values, b: Values) -> Values:
        digamma = scipy.special.digamma
        return log_odds_entropy(a, b) + digamma(a) + digamma(b) - 2 * digamma(a + b)


class F(Continuous):
    """The ratio of two independent chi-squared variates, each over its degrees of freedom.

    Parameters
    ----------
    dfnum, dfden : float or array_like
        The degrees of freedom of the numerator and of the denominator, which need not be whole.

    Examples
    --------
    >>> round(float(F(3, 20).isf(0.05)), 3)
    3.098
    """

    _law = "f"
    _domains = tuple(
        Domain(name, 1e-100, 1e100, "positive, from 1e-100 to 1e100") for name in ("dfnum", "dfden")
    )

    def __init__(self, dfnum: ArrayLike, dfden: ArrayLike) -> None:
        super().__init__(dfnum, dfden)

    def _mean(self, dfnum: Values, dfden: Values) -> Values:
        return np.where(dfden > 2, dfden / (dfden - 2), np.inf)

    def _variance(self, dfnum: Values, dfden: Values) -> Values:
        relative = 2 * (dfnum + dfden - 2) / dfnum / (dfden - 4)
        return np.where(dfden > 4, self._mean(dfnum, dfden) ** 2 * relative, np.inf)

    def _entropy(self, dfnum: Values, dfden: Values) -> Values:
        a, b, digamma = dfnum / 2, dfden / 2, scipy.special.digamma
        return log_odds_entropy(a, b) + digamma(a) - digamma(b) + np.log(b / a)


class StudentT(Continuous):
    """Student's t distribution.

    Parameters
    ----------
    df : float or array_like
        The degrees of freedom, which need not be whole.
    loc, scale : float or array_like
        A draw is ``loc + scale * t``, for a standard t variate.

    Examples
    --------
    >>> round(float(StudentT(10).ppf(0.975)), 3)
    2.228
    """

    _law, _domains = "student_t", (concentration("df"), finite("loc"), positive("scale"))

    def __init__(self, df: ArrayLike, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0) -> None:
        super().__init__(df, loc, scale)

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Older pickles hold only the degrees of freedom.
        vars(self).update(state, _values=(*state["_values"], 0.0, 1.0)[:3])

    def _mean(self, df: Values, loc: Values, scale: Values) -> Values:
        return np.where(df > 1, loc, np.nan)

    def _variance(self, df: Values, loc: Values, scale: Values) -> Values:
        return np.where(df > 2, df / (df - 2) * scale**2, np.where(df > 1, np.inf, np.nan))

    def _entropy(self, df: Values, loc: Values, scale: Values) -> Values:
        mean_log_square = np.log(df) + scipy.special.digamma(0.5) - scipy.special.digamma(df / 2)
        return log_odds_entropy(np.float64(0.5), df / 2) + mean_log_square / 2 + np.log(scale)
