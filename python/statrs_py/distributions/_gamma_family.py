"""The continuous laws that rest on the incomplete gamma and beta functions."""

import numpy as np
from numpy.typing import ArrayLike

from statrs_py.distributions._arguments import Values, concentration, positive
from statrs_py.distributions._base import Continuous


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

    def _mean(self, df: Values) -> Values:
        return np.where(df > 1, 0.0, np.nan)

    def _variance(self, df: Values) -> Values:
        return np.where(df > 2, df / (df - 2), np.where(df > 1, np.inf, np.nan))
