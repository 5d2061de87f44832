"""Calling a user's function far out, where its formula may overflow."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from statrs_py._stats.density import Density
from statrs_py._types import Floats


@contextlib.contextmanager
def overflow_as_nan(density: Density) -> Iterator[Density]:
    """Yields the density for a search: overflow and division by zero give NaN or infinity, quietly.

    ``math.exp(800)`` raises where ``np.exp`` does not, as does a division by 0 in numba, and
    all must behave alike. If the search then fails, the caller sees the function's own exception.
    """
    raised: list[ArithmeticError] = []

    def guarded(x: Any) -> Any:
        try:
            return density.function(x)
        except ArithmeticError as error:
            raised[:] = raised or [error]
            return math.nan

    def guarded_batch(points: Floats) -> Floats:
        try:
            return density(points)
        except ArithmeticError as error:
            raised[:] = raised or [error]
        if len(points) == 1:
            return np.array([math.nan])
        return np.concatenate([guarded_batch(half) for half in np.array_split(points, 2)])

    probe = density
    if density.is_compiled:
        probe = Density(guarded_batch, vectorized=True, name=density.name)
    elif not density.vectorized:
        probe = Density(guarded, vectorized=False, name=density.name)
    try:
        with np.errstate(all="ignore"):
            yield probe
    except ValueError as failure:
        if raised and "NaN" in str(failure):
            raised[0].add_note(str(failure))
            raise raised[0] from None
        raise
