"""Calling a user's function far out, where its formula may overflow."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from statrs_py._density import Density


@contextlib.contextmanager
def overflow_as_nan(density: Density) -> Iterator[Density]:
    """Yields the density for a search: overflow and division by zero give NaN or infinity, quietly.

    ``math.exp(800)`` raises where ``np.exp`` does not, and the two must behave alike. If the search
    then fails, it is the function's own exception that the caller sees.
    """
    raised: list[ArithmeticError] = []

    def guarded(x: Any) -> Any:
        try:
            return density.function(x)
        except ArithmeticError as error:
            raised[:] = raised or [error]
            return math.nan

    can_raise = not (density.vectorized or density.is_compiled)
    try:
        with np.errstate(all="ignore"):
            yield Density(guarded, vectorized=False, name=density.name) if can_raise else density
    except ValueError as failure:
        if raised and "NaN" in str(failure):
            raised[0].add_note(str(failure))
            raise raised[0] from None
        raise
