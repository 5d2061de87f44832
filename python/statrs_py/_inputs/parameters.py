"""Checks of single arguments, with messages that name them. Does not load scikit-learn."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")


def check_integer(name: str, value: Any, low: int = 0, high: int = 2**62) -> int:
    """``value`` as an int in [low, high]."""
    if type(value) is not int and (isinstance(value, bool) or not isinstance(value, Integral)):
        raise TypeError(f"{name} must be an integer, got {value!r}")
    number = int(value)
    if number < low:
        raise ValueError(f"{name} must be at least {low}, got {number}")
    if number > high:
        raise ValueError(f"{name} must be at most {high}, got {number}")
    return number


def check_count(name: str, value: Any, low: int = 0, high: int = 2**62) -> int:
    """As :func:`check_integer`, for a number of draws, which people also write as ``1e6``."""
    is_whole_float = isinstance(value, float) and value.is_integer()
    return check_integer(name, int(value) if is_whole_float else value, low, high)


def check_real(
    name: str, value: Any, low: float = -math.inf, high: float = math.inf, ends: str = "()"
) -> float:
    """``value`` as a float between low and high. ``ends`` is "()", "[)", "(]" or "[]"."""
    if type(value) is not float and not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, got {value!r}")
    number = float(value)
    above = number >= low if ends[0] == "[" else number > low
    below = number <= high if ends[1] == "]" else number < high
    if not (above and below):
        raise ValueError(f"{name} must be in {ends[0]}{low:g}, {high:g}{ends[1]}, got {number}")
    return number


def check_flag(name: str, value: Any) -> bool:
    """``value`` as a bool. A string such as "False" is refused rather than taken as true."""
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, got {value!r}")
    return bool(value)


def check_choice(name: str, value: Any, choices: Collection[T]) -> T:
    """``value``, which must be one of the strings (or None) in ``choices``."""
    for choice in choices:
        if value is choice or (isinstance(value, str) and value == choice):
            return choice
    raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}")


def require_unmasked(name: str, value: Any) -> None:
    """Converting a masked array would silently uncover its masked entries."""
    if type(value) is not np.ndarray and np.ma.is_masked(value):
        raise ValueError(f"{name} has masked entries: fill or drop them")


def unless_unset(value: Any, default: Any = None) -> Any:
    """scikit-learn's ``get_params`` has a word for a default that is about to change or to go."""
    return default if isinstance(value, str) and value in ("warn", "deprecated") else value
