"""The laws on the counts."""

from typing import Any

import numpy as np
import scipy
from numpy.typing import ArrayLike

from statrs_py._statrs import distributions as _core
from statrs_py._types import Floats, RandomSource
from statrs_py.distributions._arguments import (
    SMALLEST,
    Domain,
    Shape,
    Values,
    concentration,
    count,
    probability,
    require,
)
from statrs_py.distributions._base import Discrete
from statrs_py.distributions._closed_form import exponential_quantile
from statrs_py.distributions._search import take
from statrs_py.distributions._special import (
    beta_tail,
    full_runs,
    gamma_tail,
    ln_binomial,
    ln_poisson,
    normal_quantile,
)

# Draws with a larger mean might not fit int64.
_LARGEST_MEAN = 9.2e18


class _Recurrent(Discrete):
    """A law with P(k + 1) / P(k) = (mean − pk) / ((1 − p)(k + 1)) for some p."""

    def _recurrent_quantile(
        self,
        upper: bool,
        q: Floats,
        operands: tuple[Values, ...],
        mean: Values,
        p: Values,
        mirrored: Values = False,
    ) -> Floats:
        """Where ``mirrored``, the mean and p are those of the distance from the upper end."""
        from_above = mirrored ^ upper
        z = normal_quantile(False, q) * np.where(from_above, -1.0, 1.0)
        k = _core.screen_count_quantiles(*full_runs(mean, p, np.where(from_above, 1 - q, q), z))
        doubtful, high = np.isnan(k), self._ends(*operands)[1]
        k = np.where(mirrored, high - k, k)
        if doubtful.any():
            q, z, mean, p, mirrored, high = take(doubtful, q, z, mean, p, mirrored, high)
            # By Cornish and Fisher's expansion.
            guess = mean + np.sqrt(mean * (1 - p)) * z + (1 - 2 * p) * (z * z - 1) / 6 + 0.5
            guess = np.where(mirrored, high + 1 - guess, guess)
            k[doubtful] = self._search(upper, q, guess, *take(doubtful, *operands))
        return k


class Binomial(_Recurrent):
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

    _domains = count("n"), probability("p")

    def __init__(self, n: ArrayLike, p: ArrayLike) -> None:
        super().__init__(n, p)

    def _draw(self, shape: Shape | None, rng: RandomSource) -> Any:
        n, p = self._laid_over(shape)
        return _core.sample_binomial(n, p, shape, rng)

    def _ends(self, n: Values, p: Values) -> tuple[Values, Values]:
        return n * (p == 1), n * (p > 0)

    def _log_density(self, k: Floats, n: Values, p: Values) -> Floats:
        return ln_binomial(k, n - k, p)

    def _tail(self, upper: bool, k: Floats, n: Values, p: Values) -> Floats:
        return beta_tail(not upper, p, k + 1, n - k)

    def _quantile(self, upper: bool, q: Floats, n: Values, p: Values) -> Floats:
        rarer = np.minimum(p, 1 - p)
        return self._recurrent_quantile(upper, q, (n, p), n * rarer, rarer, mirrored=p > 0.5)

    def _mean(self, n: Values, p: Values) -> Values:
        return n * p

    def _variance(self, n: Values, p: Values) -> Values:
        return n * p * (1 - p)


class Poisson(_Recurrent):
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

    def _ends(self, lam: Values) -> tuple[Values, Values]:
        return 0.0, np.where(lam > 0, np.inf, 0.0)

    def _log_density(self, k: Floats, lam: Values) -> Floats:
        return ln_poisson(k, lam)

    def _tail(self, upper: bool, k: Floats, lam: Values) -> Floats:
        return gamma_tail(not upper, lam, k + 1)

    def _quantile(self, upper: bool, q: Floats, lam: Values) -> Floats:
        return self._recurrent_quantile(upper, q, (lam,), lam, 0.0)

    def _mean(self, lam: Values) -> Values:
        return lam

    def _variance(self, lam: Values) -> Values:
        return lam


class NegativeBinomial(_Recurrent):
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

    def _ends(self, n: Values, p: Values) -> tuple[Values, Values]:
        return 0.0, np.where(p < 1, np.inf, 0.0)

    def _log_density(self, k: Floats, n: Values, p: Values) -> Floats:
        return ln_binomial(n, k, p) + np.log(n / (n + k))

    def _tail(self, upper: bool, k: Floats, n: Values, p: Values) -> Floats:
        return beta_tail(upper, p, n, k + 1)

    def _quantile(self, upper: bool, q: Floats, n: Values, p: Values) -> Floats:
        return self._recurrent_quantile(upper, q, (n, p), self._mean(n, p), (p - 1) / p)

    def _mean(self, n: Values, p: Values) -> Values:
        return n * (1 - p) / p

    def _variance(self, n: Values, p: Values) -> Values:
        return n * (1 - p) / p**2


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

    def _ends(self, p: Values) -> tuple[Values, Values]:
        return 1.0, np.where(p < 1, np.inf, 1.0)

    def _log_density(self, k: Floats, p: Values) -> Floats:
        return scipy.special.xlog1py(k - 1, -p) + np.log(p)

    def _tail(self, upper: bool, k: Floats, p: Values) -> Floats:
        log_survival = k * np.log1p(-p)
        tail = np.exp(log_survival) if upper else -np.expm1(log_survival)
        # Powers keep the exact ties that decide quantiles.
        exact = 64 * p == np.floor(64 * p)
        if np.any(exact):
            tail = np.where(exact, (1 - p) ** k if upper else 1 - (1 - p) ** k, tail)
        return np.where(k == 1, 1 - p if upper else p, tail)

    def _quantile(self, upper: bool, q: Floats, p: Values) -> Floats:
        trials = exponential_quantile(upper, q) / -np.log1p(-p)
        k = np.ceil(trials)
        # The closed form stands unless rounding, of it or of the cdf, could move it past a step.
        margin = 1e-14 * (trials + (1 if upper else q / (1 - q)) / p)
        doubtful = ~((k - trials > margin) & (trials - (k - 1) > margin))
        if doubtful.any():
            k[doubtful] = self._search(upper, *take(doubtful, q, k, p))
        return k

    def _mean(self, p: Values) -> Values:
        return 1 / p

    def _variance(self, p: Values) -> Values:
        return (1 - p) / p**2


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

    def _ends(self, p: Values) -> tuple[Values, Values]:
        return np.floor(p), np.ceil(p)

    def _density(self, k: Floats, p: Values) -> Floats:
        return np.where(k == 1, p, 1 - p)

    def _log_density(self, k: Floats, p: Values) -> Floats:
        return np.where(k == 1, np.log(p), np.log1p(-p))

    def _tail(self, upper: bool, k: Floats, p: Values) -> Floats:
        return np.full(k.shape, p if upper else 1 - p)

    def _quantile(self, upper: bool, q: Floats, p: Values) -> Floats:
        return (p > q if upper else 1 - p < q).astype(np.float64)

    def _mean(self, p: Values) -> Values:
        return p

    def _variance(self, p: Values) -> Values:
        return p * (1 - p)
