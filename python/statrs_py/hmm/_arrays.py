"""Checks of parameter arrays, and the form in which the core takes a model."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from statrs_py._statrs import hmm as _core
from statrs_py._types import Array, Floats

_FLOAT = np.dtype(np.float64)


class Model(NamedTuple):
    kind: str
    start: Floats
    transitions: Floats
    emission: Sequence[Floats]


def as_floats(name: str, value: Any) -> Floats:
    if type(value) is np.ndarray and value.dtype is _FLOAT:
        return value
    try:
        array = np.asarray(value)
        if array.dtype.kind not in "biufO":
            raise TypeError(f"its dtype is {array.dtype}")
        return array.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of real numbers: {error}") from None


def check_shape(name: str, value: Any, shape: tuple[int | None, ...]) -> Floats:
    """``value`` as floats of that shape, where None stands for any positive size."""
    array = as_floats(name, value)
    if array.shape != shape and (
        array.ndim != len(shape)
        or any(n == 0 or size not in (n, None) for n, size in zip(array.shape, shape, strict=True))
    ):
        wanted = str(shape).replace("None", "n_features")
        raise ValueError(f"{name} must have shape {wanted}, got {array.shape}")
    return array


def check_values(name: str, array: Floats, valid: Array, wanted: str) -> Floats:
    if np.count_nonzero(valid) < valid.size:
        raise ValueError(f"{name} must be {wanted}, got {array[~valid].flat[0]}")
    return array


def check_probabilities(name: str, value: Any, shape: tuple[int | None, ...]) -> Floats:
    """A distribution, or one in each row."""
    array = check_shape(name, value, shape)
    row = _core.first_improper_row(array)
    if row is not None:
        check_values(name, array, array >= 0, "non-negative")
        total = np.atleast_2d(array)[row].sum()
        subject = name if array.ndim == 1 else f"each row of {name}"
        where = "" if array.ndim == 1 else f" in row {row}"
        raise ValueError(f"{subject} must sum to 1, got {total:.8g}{where}")
    return array


def check_prior(name: str, value: Any, shape: tuple[int, ...], low: float = 0.0) -> Floats:
    """A single number, or else the prior broadcast to ``shape``."""
    array = as_floats(name, value)
    wanted = "finite" if low == -np.inf else f"finite and at least {low:g}"
    check_values(name, array, np.isfinite(array) & (array >= low), wanted)
    if array.size == 1:
        return array.reshape(())
    try:
        return np.ascontiguousarray(np.broadcast_to(array, shape))
    except ValueError:
        raise ValueError(
            f"{name} must be a number or broadcast to shape {shape}, got shape {array.shape}"
        ) from None


def normalised(weights: Floats) -> Floats:
    return weights / weights.sum(axis=-1, keepdims=True)
