"""Many integrals, or sums over the integers, at once, by halving panels until they are accurate.

A function is interpolated at the Chebyshev-Lobatto points of a panel, which for a sum are moved to
integers. In polynomials that are orthonormal on the panel, the first coefficient is the function's
mean and the last two estimate the error. So a sum of 10¹² terms costs no more than an integral.
"""

import sys
from collections.abc import Callable
from functools import cache

import numpy as np

from statrs_py._types import Array, Floats

_NODES = 17
_LOBATTO = np.sin(np.linspace(0, np.pi / 2, _NODES)) ** 2

# The values of this many panels stay in the cache.
_PANELS_AT_ONCE = 768

# An integral may grow by this many panels, and in proportion to those that it starts with.
_SPARE_PANELS = 2000


def _coefficient_rows(shares: Floats, lengths: Floats) -> Floats:
    """The maps from values at these shares of a panel to the first and the last two coefficients.

    The polynomials are Gram's on ``lengths`` points, which for an infinite length are Legendre's.
    """
    z = 2 * shares - 1
    columns, link = [np.zeros_like(z), np.ones_like(z)], np.zeros(1)
    for k in range(1, _NODES):
        before, link = link, k * np.sqrt((1 - (k / lengths[:, None]) ** 2) / (4 * k * k - 1))
        columns.append((z * columns[-1] - before * columns[-2]) / link)
    return np.linalg.inv(np.stack(columns[1:], axis=-1))[:, [0, -2, -1]]


@cache
def _rows_for_integrals() -> Floats:
    return _coefficient_rows(_LOBATTO[None], np.array([np.inf]))


def _rule_for_sums(low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """The nodes and coefficient rows for the integers in (low, high]. A few are simply added."""
    lengths, which = np.unique(high - low, return_inverse=True)
    order, column = np.arange(_NODES), lengths[:, None]
    offsets = np.minimum(order + np.round(_LOBATTO * np.maximum(column - _NODES, 0)), column - 1)
    rows = np.zeros((len(lengths), 3, _NODES))
    rows[:, 0] = (order < column) / column
    if (long := lengths > _NODES).any():
        rows[long] = _coefficient_rows((offsets[long] + 0.5) / column[long], lengths[long])
    return low[:, None] + (offsets[which] + 1), rows[which]


def integrate(
    function: Callable[[Array, Floats], Floats],
    cuts: Floats,
    owners: Array,
    tolerance: Floats,
    on_integers: bool,
) -> Floats:
    """The totals of some functions, with a row for each function and a column for each integral.

    Row ``i`` of ``cuts`` rises across a range that counts toward integral ``owners[i]``. Given row
    numbers and a row of points for each, ``function`` stacks the values. Each integral has its own
    relative ``tolerance``, and does not depend on the others.
    """

    def measure(rows: Array, low: Floats, high: Floats) -> Floats:
        """Each function's total on each panel, and its error."""
        if len(rows) > _PANELS_AT_ONCE:
            runs = (slice(i, i + _PANELS_AT_ONCE) for i in range(0, len(rows), _PANELS_AT_ONCE))
            return np.concatenate(
                [measure(rows[run], low[run], high[run]) for run in runs], axis=-1
            )
        width, spacing = high - low, sys.float_info.epsilon * np.maximum(abs(low), abs(high))
        if on_integers:
            nodes, rule = _rule_for_sums(low, high)
            spacing[spacing < 1] = 0
        else:
            nodes, rule = low[:, None] + width[:, None] * _LOBATTO, _rows_for_integrals()
            nodes[:, -1] = high
        values = function(rows, nodes)
        mean, *last = (np.einsum("...j,...j->...", values, rule[:, i]) for i in range(3))
        # The rounding of the nodes is noise that no halving removes.
        noise = 2 * spacing * abs(values[..., -1] - values[..., 0])
        return np.stack([mean * width, (abs(last[0]) + abs(last[1])) * width - noise])

    def add_up(values: Floats) -> Floats:
        return np.stack([np.bincount(owners[rows], row, len(tolerance)) for row in values])

    rows, places = np.nonzero(cuts[:, :-1] < cuts[:, 1:])
    low, high = cuts[rows, places], cuts[rows, places + 1]
    found = measure(rows, low, high)
    most_panels = _SPARE_PANELS + 10 * np.bincount(owners[rows], minlength=len(tolerance))
    while True:
        allowed = (tolerance * add_up(abs(found[0])))[:, owners[rows]]
        if not (rough := (found[1] > allowed).any(axis=0)).any():
            break
        middle = np.floor(low / 2 + high / 2) if on_integers else low / 2 + high / 2
        has_room = np.bincount(owners[rows], minlength=len(tolerance)) < most_panels
        rough &= has_room[owners[rows]] & (low < middle) & (middle < high)
        if not rough.any():
            break
        halves = (
            np.concatenate([rows[rough], rows[rough]]),
            np.concatenate([low[rough], middle[rough]]),
            np.concatenate([middle[rough], high[rough]]),
        )
        rows, low, high, found = (
            np.concatenate([old[..., ~rough], new], axis=-1)
            for old, new in zip((rows, low, high, found), (*halves, measure(*halves)), strict=True)
        )
    return add_up(found[0])
