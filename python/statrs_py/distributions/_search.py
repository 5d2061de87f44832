"""Inversion of monotone functions, for many points at once."""

from collections.abc import Callable

import numpy as np

from statrs_py._types import Array, Floats, Integers
from statrs_py.distributions._arguments import LARGEST, Values

_MAGNITUDE_BITS = np.int64(2**63 - 1)


def take(where: Array, *values: Values) -> list[Values]:
    """Each run's elements at a mask or indices; a number stands for itself."""
    return [x[where] if np.ndim(x) else x for x in values]


def first_count(
    reaches: Callable[..., Array], guess: Floats, low: Values, high: Values, *operands: Values
) -> Floats:
    """The least whole number in [low, high] at which ``reaches(k, *operands)`` holds.

    Steps from the guess double until they cross it, and then halve.
    """
    below = np.full(guess.shape, low - 1.0)
    above = np.full(guess.shape, np.minimum(high, LARGEST))
    probe = np.fmin(np.fmax(np.floor(guess), low), above)
    step = np.maximum(1.0, np.spacing(probe / 2) * 2)
    unsettled = np.arange(guess.size)
    while unsettled.size:
        reached = reaches(probe, *take(unsettled, *operands))
        above[unsettled[reached]], below[unsettled[~reached]] = probe[reached], probe[~reached]
        least, most = below[unsettled], above[unsettled]
        middle = np.floor(least / 2 + most / 2)
        probe = np.where(reached, np.maximum(most - step, middle), np.minimum(least + step, middle))
        going = (least < probe) & (probe < most)
        unsettled, probe, step = unsettled[going], probe[going], 2 * step[going]
    return above


def _ordinals(bits: Integers) -> Integers:
    """Between the bits of floats and integers in the same order; it is its own inverse."""
    return bits ^ ((bits >> 63) & _MAGNITUDE_BITS)


def repair_quantiles(
    tail: Callable[..., Floats],
    upper: bool,
    x: Floats,
    suspect: Array,
    q: Floats,
    ends: tuple[Values, Values],
    *operands: Values,
) -> Floats:
    """Checks the ``suspect`` x against ``tail(upper, x, *operands) = q``, and bisects if wrong."""
    if not suspect.any():
        return x
    # Each is judged on its smaller tail, which has the digits.
    for side, levels, on_side in (upper, q, q <= 0.5), (not upper, 1 - q, q > 0.5):
        at = np.flatnonzero(suspect & on_side)
        if at.size:
            x[at] = _repair(tail, side, x[at], levels[at], *take(at, *ends, *operands))
    return x


def _repair(
    tail: Callable[..., Floats],
    upper: bool,
    x: Floats,
    q: Floats,
    low: Values,
    high: Values,
    *operands: Values,
) -> Floats:
    sign, slack = (-1 if upper else 1), 4e-15 * abs(x)
    before, after = (
        sign * (tail(upper, np.clip(x + shift, low, high), *operands) / q - 1)
        for shift in (-slack, slack)
    )
    wrong = ~((before <= 1e-12) & (after >= -1e-12))
    if not wrong.any():
        return x
    q, low, high, *rest = take(wrong, q, low, high, *operands)
    below, above = (_ordinals(np.full(q.shape, end).view(np.int64)) for end in (low, high))
    for _ in range(64):
        middle = (below >> 1) + (above >> 1) + (below & above & 1)
        reached = sign * (tail(upper, _ordinals(middle).view(np.float64), *rest) - q) >= 0
        below, above = np.where(reached, below, middle), np.where(reached, middle, above)
    x[wrong] = _ordinals(above).view(np.float64)
    return x
