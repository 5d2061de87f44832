"""The laws on the counts."""

from typing import Any

import numpy as np
import scipy
from numpy.typing import ArrayLike

from statrs_py._inputs.arrays import Shape
from statrs_py._statrs import distributions as _core
from statrs_py._types import RandomSource
from statrs_py.distributions._arguments import (
    SMALLEST,
    Domain,
    Values,
    concentration,
    count,
    probability,
    require,
)
from statrs_py.distributions._base import Discrete

# Draws with a larger mean might not fit int64.
_LARGEST_MEAN = 9.2e18


def _trial_entropy(p: Values) -> Values:
    return scipy.special.entr(p) - scipy.special.xlog1py(1 - p, -p)


class Binomial(Discrete):
    """The number of successes in ``n`` independent trials.

    Parameters
    ----------
    n : int or array_like
        The number of trials, up to ``2**63 - 1``.
    p : float or array_like
        The probability of success in each.

    Examples
    --------
    >>> Binomial(10, 0.5).ppf([0.05, 0.5, 0.95])
    array([2., 5., 8.])
    """

    _law, _domains = "binomial", (count("n"), probability("p"))

    def __init__(self, n: ArrayLike, p: ArrayLike) -> None:
        super().__init__(n, p)

    def _draw(self, shape: Shape | None, rng: RandomSource) -> Any:
        n, p = self._laid_over(shape)
        return _core.sample_binomial(n, p, shape, rng)

    def _mean(self, n: Values, p: Values) -> Values:
        return n * p

    def _variance(self, n: Values, p: Values) -> Values:
        return n * p * (1 - p)

    def _entropy(self, n: Values, p: Values) -> Values:
        return self._summed_entropy(n, np.minimum(p, 1 - p))


class Poisson(Discrete):
    """The Poisson distribution.

    Parameters
    ----------
    lam : float or array_like
        The mean, up to 9.2e18.

    Examples
    --------
    >>> float(Poisson(3).isf(1e-20))
    30.0
    """

    _law, _domains = "poisson", (Domain("lam", 0.0, _LARGEST_MEAN, "from 0 to 9.2e18"),)

    def __init__(self, lam: ArrayLike = 1.0) -> None:
        super().__init__(lam)

    def _mean(self, lam: Values) -> Values:
        return lam

    def _variance(self, lam: Values) -> Values:
        return lam

    def _entropy(self, lam: Values) -> Values:
        return self._summed_entropy(lam)


class NegativeBinomial(Discrete):
    """The number of failures before the ``n``-th success.

    Parameters
    ----------
    n : float or array_like
        The number of successes, which is positive and need not be whole.
    p : float or array_like
        The probability of success in each trial.

    Examples
    --------
    >>> float(NegativeBinomial(5, 0.25).mean())
    15.0
    """

    _law = "negative_binomial"
    _domains = concentration("n"), Domain("p", SMALLEST, 1.0, "in (0, 1]")

    def __init__(self, n: ArrayLike, p: ArrayLike) -> None:
        super().__init__(n, p)
        successes, chance = self._values
        # A gamma variate of shape n stays below the first factor.
        fits = (2 * successes + 90) * (1 - chance) < _LARGEST_MEAN * chance
        require(fits, "n and p must give counts that fit int64", successes, chance)

    def _mean(self, n: Values, p: Values) -> Values:
        return n * (1 - p) / p

    def _variance(self, n: Values, p: Values) -> Values:
        return n * (1 - p) / p**2

    def _entropy(self, n: Values, p: Values) -> Values:
        return self._summed_entropy(n, p)


class Geometric(Discrete):
    """The number of trials up to and including the first success, from 1 on.

    Parameters
    ----------
    p : float or array_like
        The probability of success in each trial, at least 1e-17 so that draws fit int64.

    Examples
    --------
    >>> float(Geometric(0.5).cdf(2))
    0.75
    """

    _law, _domains = "geometric", (Domain("p", 1e-17, 1.0, "in (0, 1], and at least 1e-17"),)

    def __init__(self, p: ArrayLike) -> None:
        super().__init__(p)

    def _mean(self, p: Values) -> Values:
        return 1 / p

    def _variance(self, p: Values) -> Values:
        return (1 - p) / p**2

    def _entropy(self, p: Values) -> Values:
        return _trial_entropy(p) / p


class Bernoulli(Discrete):
    """1 with probability ``p``, and otherwise 0.

    Parameters
    ----------
    p : float or array_like

    Examples
    --------
    >>> Bernoulli([0.0, 1.0]).sample(rng=0)
    array([0, 1])
    """

    _law, _domains = "bernoulli", (probability("p"),)

    def __init__(self, p: ArrayLike) -> None:
        super().__init__(p)

    def _mean(self, p: Values) -> Values:
        return p

    def _variance(self, p: Values) -> Values:
        return p * (1 - p)

    def _entropy(self, p: Values) -> Values:
        return _trial_entropy(p)


class Hypergeometric(Discrete):
    """The number of good items in a sample drawn without replacement.

    Parameters
    ----------
    ngood, nbad : int or array_like
        The numbers of good and of bad items, each up to 1e9.
    nsample : int or array_like
        The number of items drawn, at most ``ngood + nbad``.

    Examples
    --------
    >>> aces = Hypergeometric(4, 48, 5)
    >>> round(float(aces.sf(1)), 4)
    0.0417
    """

    _law = "hypergeometric"
    _domains = (
        Domain("ngood", 0, 10**9, "a whole number from 0 to 1e9", int),
        Domain("nbad", 0, 10**9, "a whole number from 0 to 1e9", int),
        count("nsample"),
    )

    def __init__(self, ngood: ArrayLike, nbad: ArrayLike, nsample: ArrayLike) -> None:
        super().__init__(ngood, nbad, nsample)
        good, bad, drawn = self._values
        require(drawn <= good + bad, "nsample must be at most ngood + nbad", drawn, good + bad)

    def _draw(self, shape: Shape | None, rng: RandomSource) -> Any:
        good, bad, drawn = self._laid_over(shape)
        return _core.sample_hypergeometric(good, bad, drawn, shape, rng)

    def _mean(self, good: Values, bad: Values, drawn: Values) -> Values:
        return good * drawn / np.maximum(good + bad, 1)

    def _variance(self, good: Values, bad: Values, drawn: Values) -> Values:
        total = good + bad
        return good * bad * drawn * (total - drawn) / np.maximum(total * total * (total - 1), 1)

    def _entropy(self, good: Values, bad: Values, drawn: Values) -> Values:
        return self._summed_entropy(good, bad, drawn)
