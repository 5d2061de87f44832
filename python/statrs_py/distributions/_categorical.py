"""The law on 0, 1, …, k − 1 with given probabilities."""

import math
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from statrs_py._statrs import distributions as _core
from statrs_py._types import Array, Floats, RandomSource
from statrs_py.distributions._arguments import (
    Shape,
    Values,
    check_probabilities,
    count,
    share,
)
from statrs_py.distributions._base import Discrete


def row_numbers(vectors: Floats) -> Values:
    """The number of each vector in a stack of them; 0 for a single vector."""
    stack = vectors.shape[:-1]
    return np.arange(math.prod(stack)).reshape(stack) if stack else 0


def _pick(table: Array, row: Values, column: Values = 0) -> Values:
    """Elements of a table by the floats that formulas get. A column out of range is clipped."""
    column = np.fmin(np.fmax(column, 0), table.shape[1] - 1)
    return table[row.astype(np.intp), column.astype(np.intp)]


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
    def _possible(self) -> Floats:
        """The first and last category of each law that can occur."""
        occurs = self._masses > 0
        last = occurs.shape[1] - 1.0 - occurs[:, ::-1].argmax(axis=1)
        return np.column_stack([occurs.argmax(axis=1), last])

    def _draw(self, shape: Shape | None, rng: RandomSource) -> Any:
        if not self._shape or shape is None:
            return self._alias_table.sample(shape, rng)
        rows = count("row").lay_over(*self._operands(), shape=shape)
        return _core.sample_categorical_rows(self._up_to, rows, shape, rng)

    def _operands(self) -> tuple[Values]:
        return (row_numbers(self._values[0]),)

    def _ends(self, row: Values) -> tuple[Values, Values]:
        return _pick(self._possible, row, 0), _pick(self._possible, row, 1)

    def _density(self, k: Floats, row: Values) -> Floats:
        return _pick(self._masses, row, k)

    def _log_density(self, k: Floats, row: Values) -> Floats:
        return np.log(self._density(k, row))

    def _tail(self, upper: bool, k: Floats, row: Values) -> Floats:
        return _pick(self._beyond if upper else self._up_to, row, k)

    def _quantile(self, upper: bool, q: Floats, row: Values) -> Floats:
        if self._shape:
            return self._search(upper, q, np.zeros(q.shape), row)
        steps, levels = (-self._beyond[0], -q) if upper else (self._up_to[0], q)
        return np.clip(np.searchsorted(steps, levels), *self._possible[0])

    def _mean(self, row: Values) -> Values:
        return self._masses[row.astype(np.intp)] @ np.arange(self._masses.shape[1])

    def _variance(self, row: Values) -> Values:
        deviations = np.arange(self._masses.shape[1]) - self._mean(row)[..., None]
        return (self._masses[row.astype(np.intp)] * deviations**2).sum(axis=-1)
