"""The function whose mean is wanted: like a density, but it may have several outputs."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from statrs_py._inputs.arrays import as_numbers
from statrs_py._inputs.parameters import check_real
from statrs_py._stats.density import Density
from statrs_py._stats.law import call_on_counts, show_point
from statrs_py._types import Array

Control = tuple[Any, float]

_BATCH_HINT = "If it takes one point at a time, pass vectorized=False."


class Integrand:
    def __init__(self, function: Any, vectorized: bool, name: str) -> None:
        self._density = Density(function, vectorized=vectorized, name=name)

    def __call__(self, points: Array) -> Array:
        """Finite floats or booleans, one number or array per point."""
        return self.where_excused(points, None)[0]

    def where_excused(
        self, points: Array, excused: Callable[[], Array] | None
    ) -> tuple[Array, bool]:
        """The values, and whether the arithmetic failed. It may at the ``excused`` points, which
        then give 0."""
        density, name, function = self._density, self._density.name, self._density.function
        if points.dtype.kind in "iu":
            function = partial(call_on_counts, function)
        if density.is_compiled:
            result: Any = density(points)
        elif density.vectorized:
            try:
                result = function(points.copy())
            except (TypeError, ValueError) as error:
                error.add_note(f"{name} was called on a batch of points. {_BATCH_HINT}")
                raise
        else:
            each = points.tolist() if points.ndim == 1 else points.copy()
            result = (
                _map_excusing(function, each, excused()) if excused else list(map(function, each))
            )
        values = as_numbers(f"what {name} returns", result)
        if values.dtype.kind != "b":
            values = values.astype(np.float64, copy=False)
        if values.shape[:1] != (len(points),):
            raise ValueError(
                f"{name} must return one value per point, shape ({len(points)},), got shape "
                f"{values.shape}. {_BATCH_HINT}"
            )
        if has_failed := np.count_nonzero(is_finite := np.isfinite(values)) < values.size:
            rows = np.argwhere(~is_finite)[:, 0]
            if (rows := rows[~excused()[rows]] if excused else rows).size:
                raise ValueError(
                    f"{name} is {values[rows[0]]} at x = {show_point(points[rows[0]])}"
                )
            values = np.where(is_finite, values, 0)
        return values.reshape(-1) if values.size == len(points) else values, bool(has_failed)


def _map_excusing(function: Any, points: Any, is_excused: Array) -> list[Any]:
    """Python's own arithmetic raises where NumPy's gives inf or NaN."""
    results, failed = [], []
    for index, point in enumerate(points):
        try:
            results.append(function(point))
        except (ArithmeticError, ValueError):
            if not is_excused[index]:
                raise
            failed.append(index)
    undefined = np.full(np.shape(results[0]) if results else (), np.nan)
    for index in failed:
        results.insert(index, undefined)
    return results


def check_controls(controls: Any, vectorized: bool) -> list[tuple[Integrand, float]]:
    if not isinstance(controls, tuple | list):
        raise TypeError(
            f"controls must be a (function, mean) pair or a list of them, got {controls!r}"
        )
    if not controls:
        return []
    pairs = [controls] if len(controls) == 2 and np.isscalar(controls[1]) else controls
    if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
        raise TypeError(f"each of controls must be a (function, mean) pair, got {controls!r}")
    return [
        (Integrand(g, vectorized, f"control {i}"), check_real(f"the mean of control {i}", mean))
        for i, (g, mean) in enumerate(pairs)
    ]
