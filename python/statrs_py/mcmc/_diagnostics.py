"""R-hat, effective sample size and Monte Carlo error of any array of draws."""

import math
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from statrs_py._inputs.arrays import as_floats
from statrs_py._inputs.parameters import check_choice
from statrs_py._statrs import mcmc as _core


def rhat(draws: ArrayLike) -> Any:
    """The rank-normalised split R-hat: under 1.01 if the chains agree in location and spread.

    Parameters
    ----------
    draws : array of shape (chains, draws, parameters)
        Any further axes are parameters too. With two axes there is one parameter, and with one
        axis one chain.

    Returns
    -------
    ndarray of shape (parameters,), or float
        NaN for a parameter that is constant, has a NaN or has under four draws per chain. Infinite
        if its chains are constant but differ.

    Examples
    --------
    >>> import numpy as np
    >>> from statrs_py import mcmc
    >>> draws = np.random.default_rng(0).normal(size=(4, 1000, 2))
    >>> draws[0, :, 1] += 1
    >>> mcmc.rhat(draws).round(1)
    array([1. , 1.1])
    """
    return _per_parameter(draws, "rhat")


def ess(draws: ArrayLike, method: Literal["bulk", "tail"] = "bulk") -> Any:
    """The effective sample size: how many independent draws would be as informative.

    Parameters
    ----------
    draws : array of shape (chains, draws, parameters)
        As for :func:`rhat`.
    method : {"bulk", "tail"}, default "bulk"
        For the centre of the distribution, from split chains' ranks; or for its 5% and 95%
        quantiles.

    Returns
    -------
    ndarray of shape (parameters,), or float
        NaN for a parameter whose chains are constant, have a NaN or have under four draws.

    Examples
    --------
    >>> import numpy as np
    >>> from statrs_py import mcmc
    >>> draws = np.random.default_rng(0).normal(size=(4, 1000)).repeat(10, axis=1)
    >>> round(mcmc.ess(draws), -3)
    4000.0
    """
    return _per_parameter(draws, f"ess_{check_choice('method', method, ('bulk', 'tail'))}")


def mcse(draws: ArrayLike) -> Any:
    """The Monte Carlo standard error of the mean.

    Parameters
    ----------
    draws : array of shape (chains, draws, parameters)
        As for :func:`rhat`.

    Returns
    -------
    ndarray of shape (parameters,), or float
        NaN for a parameter whose chains are constant, are not finite or have under four draws.

    Examples
    --------
    >>> import numpy as np
    >>> from statrs_py import mcmc
    >>> round(mcmc.mcse(np.random.default_rng(0).normal(size=(4, 2500))), 3)
    0.01
    """
    return _per_parameter(draws, "mcse")


def _per_parameter(draws: ArrayLike, statistic: str) -> Any:
    array = as_floats("draws", draws)
    if array.ndim == 0:
        raise ValueError("draws must have the shape (chains, draws, parameters), got one number")
    chains, length, *shape = np.atleast_2d(array).shape
    values = _core.describe(array.reshape(chains, length, math.prod(shape)), [statistic])
    return values.reshape(shape) if shape else values.item()
