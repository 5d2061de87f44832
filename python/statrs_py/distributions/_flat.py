"""The form in which mixtures and truncated laws compute: a flat row of laws, one for each point.

Every constant of such a row is a flat array, of one element if all the laws share it. The callers
turn NumPy's warnings off.
"""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, Self

import numpy as np

from statrs_py._types import Array, Floats


class Flat(ABC):
    """A row of laws of one number."""

    is_discrete: bool
    is_one_law: bool

    is_periodic = False
    """Whether the density repeats beyond the support, as an angle's does."""

    ends: tuple[Floats, Floats]
    """The least and the greatest possible values."""

    @abstractmethod
    def at(self, function: str, x: Floats) -> Floats:
        """A density, tail or quantile, by the core's name for it. Levels are inside (0, 1)."""

    @abstractmethod
    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """One draw from each law, or ``count`` from the only one."""

    @abstractmethod
    def _picked(self, rows: Array) -> Self: ...

    def pick(self, rows: Array) -> Self:
        """The laws at these places of the row."""
        return self if self.is_one_law else self._picked(rows)

    def log_densities(self, rows: Array, x: Floats) -> Floats:
        """Of the law at each of ``rows``, at that row of ``x``."""
        return self.pick(rows.repeat(x.shape[1])).at("logpdf", x.ravel()).reshape(x.shape)

    def at_level(self, function: str, q: float) -> Floats:
        return self.at(function, np.array([q]))

    @cached_property
    def median(self) -> Floats:
        return self.at_level("ppf", 0.5)

    def at_either(self, functions: tuple[str, str], second: Array, x: Floats) -> Floats:
        """The first function at each point, or the other where ``second`` is true."""
        seconds = np.count_nonzero(second)
        if seconds in (0, len(second)):
            return self.at(functions[1 if seconds else 0], x)
        values = np.empty(len(second))
        for function, chosen in zip(functions, (~second, second), strict=True):
            (rows,) = chosen.nonzero()
            values[rows] = self.pick(rows).at(function, take(x, rows))
        return values


def take(values: Any, rows: Array) -> Any:
    """The elements at ``rows`` of the last axis, unless one element stands for all."""
    return values if values.shape[-1] == 1 else values.take(rows, axis=-1)


def log_add(a: Floats, b: Floats) -> Floats:
    """``np.logaddexp``, from functions that NumPy vectorises."""
    # `fmin` removes the NaN that two equal infinities make.
    return np.maximum(a, b) + np.log1p(np.exp(np.fmin(-abs(a - b), 0)))
