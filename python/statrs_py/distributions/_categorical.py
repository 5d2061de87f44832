"""The law on 0, 1, …, k − 1 with given probabilities."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import scipy
from numpy.typing import ArrayLike

from statrs_py._inputs.arrays import Shape
from statrs_py._statrs import distributions as _core
from statrs_py._types import Floats, RandomSource
from statrs_py.distributions._arguments import Values, check_probabilities, count, require, share
from statrs_py.distributions._base import Discrete
from statrs_py.distributions._fit_vectors import fit_categorical

# A guide table is made unless it has more steps than this for each quantile.
_STEPS_PER_SEARCH = 10

# Each function's table, and its value before the first category.
_TABLES = {
    "pdf": ("_masses", 0.0),
    "logpdf": ("_masses", 0.0),
    "cdf": ("_up_to", 0.0),
    "sf": ("_beyond", 1.0),
    "logcdf": ("_log_up_to", -math.inf),
    "logsf": ("_log_beyond", 0.0),
}


def row_numbers(vectors: Floats) -> Values:
    """The number of each vector in a stack of them; 0 for a single vector."""
    stack = vectors.shape[:-1]
    return np.arange(math.prod(stack)).reshape(stack) if stack else 0


def _log_tail(tail: Floats, other: Floats) -> Floats:
    """Near 1, the digits come from the other tail."""
    with np.errstate(divide="ignore"):
        return np.where(tail < 0.5, np.log(tail), np.log1p(0 - other))


class Categorical(Discrete):
    """The distribution on 0, 1, …, k − 1 with the given probabilities.

    Parameters
    ----------
    p : array_like of shape (..., k)
        Probabilities that sum to 1 along the last axis. Other axes hold separate laws.

    Examples
    --------
    >>> die = Categorical([0.5, 0.0, 0.5])
    >>> sorted(set(die.sample(100, rng=0).tolist()))
    [0, 2]
    """

    _domains = (share("p"),)
    _fit = staticmethod(fit_categorical)

    def __init__(self, p: ArrayLike) -> None:
        vectors = check_probabilities(self._domains[0], p)
        self._values, self._shape = (vectors,), vectors.shape[:-1]
        self._masses = vectors.reshape(-1, vectors.shape[-1])

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_alias_table"}

    @cached_property
    def _alias_table(self) -> "_core.AliasTable":
        return _core.AliasTable(self._masses[0])

    @cached_property
    def _up_to(self) -> Floats:
        sums = np.cumsum(self._masses, axis=1)
        # Exactly 1 from the last possible category on, and no greater before it.
        return np.where(sums < sums[:, -1:], np.minimum(sums, 1.0), 1.0)

    @cached_property
    def _beyond(self) -> Floats:
        sums = np.zeros(self._masses.shape)
        sums[:, -2::-1] = np.cumsum(self._masses[:, :0:-1], axis=1)
        return np.minimum(sums, 1.0)

    @cached_property
    def _log_up_to(self) -> Floats:
        return _log_tail(self._up_to, self._beyond)

    @cached_property
    def _log_beyond(self) -> Floats:
        return _log_tail(self._beyond, self._up_to)

    @cached_property
    def _possible(self) -> Floats:
        """The first and last category of each law that can occur."""
        occurs = self._masses > 0
        last = occurs.shape[1] - 1.0 - occurs[:, ::-1].argmax(axis=1)
        return np.column_stack([occurs.argmax(axis=1), last])

    def _draw(self, shape: Shape | None, rng: RandomSource) -> Any:
        if not self._shape or shape is None:
            return self._alias_table.sample(shape, rng)
        rows = count("row").lay_over(row_numbers(self._values[0]), shape)
        return _core.sample_categorical_rows(self._up_to, rows, shape, rng)

    def _evaluate(self, function: str, name: str, points: ArrayLike) -> Any:
        x, row = self._spread(name, points), row_numbers(self._values[0])
        if name == "q":
            return self._quantile(function == "isf", x, row)[()]
        if name == "log_q":
            return self._quantile_of_log(function == "isf_of_log", x, row)[()]
        table, outside = _TABLES[function]
        k = np.fmin(np.fmax(x, 0), self._masses.shape[1] - 1).astype(np.intp)
        values = np.asarray(getattr(self, table)[row, k])
        values[k != x if table == "_masses" else x < 0] = outside
        values[np.isnan(x)] = np.nan
        if function == "logpdf":
            with np.errstate(divide="ignore"):
                np.log(values, out=values)
        return values[()]

    def _quantile(self, upper: bool, q: Floats, row: Values) -> Floats:
        steps, (first, last) = self._beyond if upper else self._up_to, self._possible.T
        if not self._shape and steps.size < _STEPS_PER_SEARCH * (q.size + 100):
            ends = (last[0], first[0]) if upper else (first[0], last[0])
            x = _core.search_steps(steps[0], upper, ends, q)
            return np.maximum(x, first[0], out=x) if first[0] else x
        outside = q[(q < 0) | (q > 1)]
        require(outside.size == 0, "q must be in [0, 1]", *outside[:1])
        return self._search(steps, upper, q, q == 1 - upper, row)

    def _quantile_of_log(self, upper: bool, log_q: Floats, row: Values) -> Floats:
        outside = log_q[log_q > 0]
        require(outside.size == 0, "log_q must be in [-inf, 0]", *outside[:1])
        steps, end = (self._log_beyond, -math.inf) if upper else (self._log_up_to, 0)
        return self._search(steps, upper, log_q, log_q == end, row)

    def _search(self, steps: Floats, upper: bool, q: Floats, at_end: Values, row: Values) -> Floats:
        first, last = self._possible.T
        if self._shape or upper:
            # The count of steps that fall short of q, found a binary digit at a time.
            k, width = np.zeros(q.shape, np.intp), steps.shape[1]
            for digit in reversed(range(width.bit_length())):
                step = steps[row, np.minimum(k + (1 << digit), width) - 1]
                k += (step > q if upper else step < q) << digit
        else:
            k = np.asarray(steps[0].searchsorted(q))
        x = np.where(at_end, last[row], np.maximum(k, first[row]))
        return np.where(np.isnan(q), q, x)

    def _summary(self, formula: Callable[..., Values]) -> Values:
        return formula(self._values[0])

    def _mean(self, p: Floats) -> Values:
        return p @ np.arange(p.shape[-1])

    def _variance(self, p: Floats) -> Values:
        return (p * (np.arange(p.shape[-1]) - self._mean(p)[..., None]) ** 2).sum(axis=-1)

    def _entropy(self, p: Floats) -> Values:
        return scipy.special.entr(p).sum(axis=-1)
