"""Quantiles by inverting a tail, for many levels at once."""

import sys
from collections.abc import Callable

import numpy as np

from statrs_py._statrs import distributions as _core
from statrs_py._types import Array, Floats
from statrs_py.distributions._arguments import LARGEST
from statrs_py.distributions._flat import Flat

# One more Newton step leaves about the square of this miss.
_SETTLED = 2e-9

# After this many rounds, two in three halve the bracket.
_NEWTON_ROUNDS = 8

# Fewer levels than this are found sooner one by one than from a table.
_FEWEST_LEVELS = 256

Residual = Callable[[Array, Floats], tuple[Floats, Floats]]


def solve(residual: Residual, x: Floats, low: Floats, high: Floats) -> Floats:
    """The least root of each rising function in its bracket, by Newton's method from ``x``.

    ``residual(rows, x)`` gives the values and slopes of the functions that are still unsolved.
    """
    roots, rows = np.empty(len(x)), np.arange(len(x))
    x, rounds = x.clip(-LARGEST, LARGEST), 0
    while len(rows):
        miss, slope = residual(rows, x)
        step = miss / slope
        newton = x - step
        roots[rows] = np.minimum(np.maximum(newton, low), high)
        settled = (abs(miss) < _SETTLED) | (abs(step) < sys.float_info.epsilon * abs(x))
        (going,) = (~(settled & (slope > 0) & (slope < np.inf))).nonzero()
        if not len(going):
            break
        rows, x, newton, short = rows[going], x[going], newton[going], miss[going] < 0
        low, high = np.where(short, x, low[going]), np.where(short, high[going], x)
        roots[rows] = np.where(high == -LARGEST, -np.inf, high)
        rounds += 1
        may_step = rounds < _NEWTON_ROUNDS or rounds % 3 == 0
        middle = _middle_float(low, high) if rounds % 3 == 2 else low / 2 + high / 2
        x = np.where(may_step & (low < newton) & (newton < high), newton, middle)
        (going,) = (np.nextafter(low, high) < high).nonzero()
        rows, x, low, high = rows[going], x[going].clip(-LARGEST, LARGEST), low[going], high[going]
    return roots


def _middle_float(low: Floats, high: Floats) -> Floats:
    """The float with as many floats below it in the bracket as above: 64 halvings close any."""
    first, last = (abs(x).view(np.int64) * np.where(x < 0, -1, 1) for x in (low, high))
    middle = (first >> 1) + (last >> 1) + (first & last & 1)
    return np.copysign(abs(middle).view(np.float64), middle)


def search_counts(
    laws: Flat, upper: bool, q: Floats, guess: Callable[[Floats], tuple[Floats, Floats]]
) -> Floats:
    """The least count with ``cdf >= q``, or ``sf <= q`` if ``upper``, in exact agreement with them.

    ``guess(q)`` gives a range that the count is probably in.
    """
    tail = "sf" if upper else "cdf"
    if laws.is_one_law and len(q) >= _FEWEST_LEVELS:
        first, last = sorted(search_counts(laws, upper, np.array([q.min(), q.max()]), guess))
        if last - first < 4 * len(q) and last < 2**52:
            steps = laws.at(tail, np.arange(first, last + 1))
            return first + _core.search_steps(steps, upper, (0, 0), q)

    def reaches(rows: Array, k: Floats) -> Array:
        tails = laws.pick(rows).at(tail, k)
        return tails <= q[rows] if upper else tails >= q[rows]

    # The count is in (low, high] once each end has moved out far enough, in doubling strides.
    low, high = (np.array(end) for end in guess(q))
    low -= 1
    for end, other, direction in (low, high, -1), (high, low, 1):
        rows, stride = np.arange(len(q)), 1.0
        while len(rows := rows[reaches(rows, end[rows]) == (direction < 0)]):
            other[rows] = end[rows]
            end[rows] += direction * stride
            stride *= 2
    while True:
        middle = np.floor(low / 2 + high / 2)
        (rows,) = ((low < middle) & (middle < high)).nonzero()
        if not len(rows):
            return high
        reached = reaches(rows, middle[rows])
        high[rows[reached]], low[rows[~reached]] = middle[rows[reached]], middle[rows[~reached]]
