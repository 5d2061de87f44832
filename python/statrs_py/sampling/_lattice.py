"""From a mass function on the integers to a finite table that holds all its mass."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from statrs_py._stats.density import Density
from statrs_py._types import Floats

# A domain up to this long is tabulated whole, so nothing can be missed.
_WHOLE = 1 << 16
_LONGEST_TABLE = 1 << 24

# Past this, floats skip integers.
_FARTHEST = 2.0**53

# Every integer is probed up to this distance, which the anchors share; then each probe is this
# much further out than the last.
_DENSE_REACH = 1 << 15
_PROBE_RATIO = 1.001

# Where lone atoms are likely, every integer is tried up to this far from the mass found.
_SCAN_REACH = 1 << 21

_NEGLIGIBLE = 1e-14


class MassTable(NamedTuple):
    first: int
    masses: Floats
    """Of the consecutive integers from ``first``."""
    left_out: float = 0.0
    """About what share of the mass was seen, but is too far away to be in the table."""
    seems_partial: bool = False
    """Whether it looks like a normalised law, part of which was not found."""


def tabulate_pmf(pmf: Density, low: float, high: float, points: Sequence[float]) -> MassTable:
    low, high = math.ceil(max(low, -_FARTHEST)), math.floor(min(high, _FARTHEST))
    if low > high:
        raise ValueError("domain holds no integer between -2**53 and 2**53")
    if high - low < _WHOLE:
        return _tabulate(pmf, low, high)
    table = _tabulate(pmf, *_locate(pmf, low, high, points))
    if pmf.vectorized and (_is_mixture_weight(table) or _has_lone_atom(table)):
        atoms = _scan(pmf, low, high, table)
        if atoms:
            table = _tabulate(pmf, *_locate(pmf, low, high, [*points, *atoms]))
    # A domain that cuts a law short explains any sum.
    return table._replace(seems_partial=low <= 1 and _is_mixture_weight(table))


def _tabulate(pmf: Density, low: int, high: int, left_out: float = 0.0) -> MassTable:
    integers = np.arange(low, high + 1, dtype=np.float64)
    masses = _judge(integers, pmf(integers))
    held = np.flatnonzero(masses)
    return MassTable(int(low + held[0]), masses[held[0] : held[-1] + 1], left_out)


def _is_mixture_weight(table: MassTable) -> bool:
    """Whether the masses sum to a round number under 1, such as 0.9."""
    total = float(table.masses.sum())
    return 0.01 <= round(total, 6) < 1 and abs(total - round(total, 6)) < 1e-11


def _has_lone_atom(table: MassTable) -> bool:
    padded = np.pad(table.masses, 1)
    is_lone = table.masses > 1e8 * np.maximum(padded[:-2], padded[2:])
    return bool(np.any(is_lone & (table.masses > _NEGLIGIBLE * table.masses.max())))


def _scan(pmf: Density, low: int, high: int, table: MassTable) -> list[float]:
    """The least and greatest integer with mass on either side of the table, trying every one."""
    first, end, largest = table.first, table.first + len(table.masses), table.masses.max()
    found: list[float] = []
    for start, stop in [
        (max(first - _SCAN_REACH, low), first),
        (end, min(end + _SCAN_REACH, high + 1)),
    ]:
        for block in range(start, stop, _WHOLE):
            integers = np.arange(block, min(block + _WHOLE, stop), dtype=np.float64)
            values = pmf(integers)
            held = integers[(values > 100 * _NEGLIGIBLE * largest) & (values < math.inf)]
            found += [*held[:1], *held[-1:]]
    return [min(found), max(found)] if found else []


@lru_cache(maxsize=1)
def _round_numbers() -> Floats:
    """The positive numbers that people favour."""
    decimals = np.outer(np.arange(100, 1000), 10.0 ** np.arange(1, 14)).ravel()
    powers = np.add.outer(2.0 ** np.arange(1, 54), [-1, 0]).ravel()
    return np.union1d(decimals[decimals <= _FARTHEST], powers)


@lru_cache(maxsize=4)
def _distances(dense: int) -> Floats:
    """Each integer up to ``dense``, then a ladder, and round numbers."""
    count = math.ceil(math.log(_FARTHEST / 1000) / math.log(_PROBE_RATIO))
    ladder = np.round(np.geomspace(1000, _FARTHEST, count))
    return np.unique(np.concatenate([np.arange(dense + 1), ladder, _round_numbers()]))


def _locate(
    pmf: Density, low: float, high: float, points: Sequence[float]
) -> tuple[int, int, float]:
    """The stretch of integers that matters, from probes at growing distances from each anchor."""
    places = [a for a in (0, low, high, *points) if low <= a <= high and abs(a) < _FARTHEST]
    anchors = np.unique(np.round(places))
    distances = _distances(max(_DENSE_REACH // len(anchors), 1000))
    # Exact arithmetic, such as math.factorial(k), takes for ever on a huge k. So a scalar function
    # is probed only somewhat beyond the mass found so far.
    reach = _FARTHEST if pmf.vectorized or pmf.is_compiled else 1024.0
    # Round numbers count from 0 too, even if that is outside the domain.
    rounds = np.append(-_round_numbers()[::-1], _round_numbers())
    from_zero = np.abs(rounds - min(max(low, 0), high))
    while True:
        near = distances[distances <= reach]
        probes = np.add.outer(anchors, np.append(-near[::-1], near))
        probes = np.append(probes, rounds[from_zero <= reach]).clip(low, high)
        probes.sort(kind="stable")
        probes = probes[np.append(True, probes[1:] > probes[:-1])]
        values = pmf(probes)
        if reach == _FARTHEST:
            break
        found = probes[values > 0]
        wanted = (
            4 * np.abs(np.subtract.outer(found, anchors)).min(axis=1).max()
            if len(found)
            else 4 * reach
        )
        if reach >= min(wanted, _FARTHEST if len(found) else _LONGEST_TABLE):
            break
        reach *= 4

    values = _judge(probes, values)
    padded, widths = np.pad(values, 1), np.gradient(probes)
    lesser, greater = np.minimum(padded[:-2], padded[2:]), np.maximum(padded[:-2], padded[2:])
    # A probe stands for the integers around it, but one that stands out at a round number may be
    # a lone atom. Its neighbours then stand for them.
    odd = np.flatnonzero((values > 2 * lesser) & (widths > 1))
    odd = odd[np.isin(np.abs(probes[odd, None] - [0, *anchors]), _round_numbers()).any(axis=1)]
    levels = values.copy()
    if len(odd):
        beside = pmf(np.add.outer([-1, 1], probes[odd]).clip(low, high).ravel())
        levels[odd] = np.fmin(np.abs(beside).reshape(2, -1).min(axis=0), values[odd])
    spread = levels * widths
    masses = spread + (values - levels)
    shares = masses / masses.sum()
    runaway = spread[np.abs(probes) > _FARTHEST / 1000].sum() / masses.sum()
    if runaway > 1e-3 and not points:
        worst = np.abs(probes * (values > 0)).argmax()
        raise ValueError(
            f"pmf is not summable: {runaway:.0%} of the mass seen is far out, and it is still "
            f"{values[worst]} at k = {probes[worst]:.0f}; pass domain=, such as (0, math.inf)"
        )
    # However small, a value above both its neighbours may be the foot of a peak between probes.
    is_peak = (values > 1e8 * lesser) & (values > greater)
    matters = np.flatnonzero((shares > _NEGLIGIBLE) | is_peak)
    first, last = probes[max(matters[0] - 1, 0)], probes[min(matters[-1] + 1, len(probes) - 1)]
    if last - first < _LONGEST_TABLE:
        return int(first), int(last), 0.0
    first = min(
        max(first, probes[values.argmax()] - _LONGEST_TABLE // 2), last - _LONGEST_TABLE + 1
    )
    last = first + _LONGEST_TABLE - 1
    return int(first), int(last), float(shares[(probes < first) | (probes > last)].sum())


def _judge(integers: Floats, values: Floats) -> Floats:
    """The values, with 0 where the formula overflows after the mass has died away."""
    is_finite = np.isfinite(values)
    clean = np.where(is_finite, values, 0)
    matters = clean > _NEGLIGIBLE * clean.max()
    is_near_mass = np.convolve(matters, [1, 1, 1])[1:-1] > 0
    is_wrong = (values < 0) | (~is_finite & (is_near_mass | ~matters.any()))
    if is_wrong.any():
        index = np.flatnonzero(is_wrong)[np.abs(integers[is_wrong]).argmin()]
        value = "NaN" if np.isnan(values[index]) else values[index]
        raise ValueError(
            f"pmf is {value} at k = {integers[index]:.0f}; if that is outside its support, pass "
            "domain=, such as (0, math.inf)"
        )
    if not matters.any():
        raise ValueError(
            f"pmf is 0 at all {len(values)} integers tried; pass domain= or points= to say where "
            "its mass is"
        )
    return clean
