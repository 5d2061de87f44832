"""The table of a run's statistics."""

import math
from collections.abc import Sequence

from numpy.typing import ArrayLike

from statrs_py._base.summary import SummaryTable, rounded
from statrs_py._inputs.arrays import as_floats
from statrs_py._statrs import mcmc as _core

_STATISTICS = ("mean", "sd", "q5", "q50", "q95", "mcse", "ess_bulk", "ess_tail", "rhat")

# These are shown to the decimal place that the parameter's spread calls for.
_ROUNDED_BY_SPREAD = ("mean", "sd", "q5", "q50", "q95")
_FORMATS = {"mcse": ".2g", "ess_bulk": ".0f", "ess_tail": ".0f", "rhat": ".3f"}


class Summary(SummaryTable):
    """A dictionary with one array per statistic, which prints as a table.

    The keys are ``mean``, ``sd``, the quantiles ``q5``, ``q50`` and ``q95``, ``mcse`` (of the
    mean), ``ess_bulk``, ``ess_tail`` and ``rhat``.

    Parameters
    ----------
    draws : array of shape (chains, draws, parameters)
    names : sequence of str

    Attributes
    ----------
    names : tuple of str
        The parameters. `to_frame` makes them the index of a data frame.

    Examples
    --------
    >>> import numpy as np
    >>> from statrs_py import mcmc
    >>> mcmc.Summary(np.arange(8.0).reshape(2, 4, 1), ["a"])["q50"]
    array([3.5])
    """

    def __init__(self, draws: ArrayLike, names: Sequence[str]) -> None:
        array, self.names = as_floats("draws", draws), tuple(map(str, names))
        if array.shape[2:] != (len(self.names),):
            raise ValueError(
                f"draws must have the shape (chains, draws, {len(self.names)}), with a parameter "
                f"for each of names, got {array.shape}"
            )
        super().__init__(zip(_STATISTICS, _core.describe(array, list(_STATISTICS)).T, strict=True))

    def _format_row(self, row: dict[str, float]) -> list[str]:
        # Heavy tails inflate the sd, and a discrete parameter's quantiles may coincide.
        spreads = row.get("sd", 0), float(row.get("q95", 0)) - float(row.get("q5", 0))
        spread = min((spread for spread in spreads if 0 < spread < math.inf), default=0)
        return [
            rounded(value, spread)
            if key in _ROUNDED_BY_SPREAD
            else format(value, _FORMATS.get(key, ""))
            for key, value in row.items()
        ]
