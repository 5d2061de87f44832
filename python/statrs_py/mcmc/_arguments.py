"""The arguments that all the samplers share, checked."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from statrs_py._inputs.arrays import as_floats
from statrs_py._inputs.parameters import check_count, check_integer
from statrs_py._types import Floats

MOST_CHAINS = 100_000
MOST_PARAMETERS = 1_000_000


@dataclass(frozen=True)
class Settings:
    initial: Floats
    """One row per chain."""

    bounds: Floats
    """One (low, high) row per parameter."""

    names: tuple[str, ...]
    draws: int | None
    warmup: int | None
    thin: int


def check_settings(
    initial: Any,
    *,
    draws: Any,
    warmup: Any,
    chains: Any,
    bounds: Any,
    thin: Any,
    names: Any,
    usual_chains: int,
) -> Settings:
    if chains is not None:
        chains = check_integer("chains", chains, 1, MOST_CHAINS)
    points = _starting_points(initial, chains, usual_chains)
    settings = Settings(
        initial=points,
        bounds=_bounds(bounds, points.shape[1]),
        names=_names(names, points.shape[1]),
        draws=None if draws is None else check_count("draws", draws, 1),
        warmup=None if warmup is None else check_count("warmup", warmup, 0, 2**48),
        thin=check_integer("thin", thin, 1),
    )
    # A request too large for memory is refused now, rather than after warm-up.
    try:
        np.empty((settings.draws or 0, points.size))
    except (MemoryError, ValueError):
        raise MemoryError(f"draws={draws} of {points.size} numbers do not fit in memory") from None
    return settings


def _starting_points(initial: Any, chains: int | None, usual_chains: int) -> Floats:
    with np.errstate(over="ignore"):
        points = np.atleast_1d(as_floats("initial", initial))
    if points.ndim > 2 or points.size == 0:
        raise ValueError(f"initial must be one point or one per chain, got shape {points.shape}")
    rows = np.atleast_2d(points)
    if rows.shape[1] > MOST_PARAMETERS:
        raise ValueError(
            f"initial has {rows.shape[1]:,} parameters, but a sampler takes at most "
            f"{MOST_PARAMETERS:,}"
        )
    _refuse_rounding(np.asarray(initial), points)
    if not np.isfinite(rows).all():
        raise ValueError(f"initial must be finite, got {rows[~np.isfinite(rows).all(axis=1)][0]}")
    if chains is None:
        chains = len(rows) if points.ndim == 2 else usual_chains
    if len(rows) not in (1, chains):
        raise ValueError(f"initial has {len(rows)} points, but chains={chains}")
    if chains > MOST_CHAINS:
        raise ValueError(f"initial may have at most {MOST_CHAINS} points, got {chains}")
    return np.broadcast_to(rows, (chains, rows.shape[1])).copy()


def _refuse_rounding(given: np.ndarray, points: Floats) -> None:
    """A long double or a huge integer would start the chains somewhere else."""
    if given.dtype.kind not in "fiu":
        return
    with np.errstate(invalid="ignore"):
        is_changed = (points.reshape(given.shape).astype(given.dtype) != given) & ~np.isnan(given)
    if is_changed.any():
        raise ValueError(
            f"initial has {given[is_changed][0]!s}, which float64 cannot hold, and the chains run "
            "in float64. Shift or rescale that parameter, or round it with astype(float)"
        )


def _bounds(bounds: Any, parameters: int) -> Floats:
    unbounded = (-math.inf, math.inf)
    if bounds is None:
        return np.tile(unbounded, (parameters, 1))
    if isinstance(bounds, list | tuple):
        bounds = [(None, None) if pair is None and parameters > 1 else pair for pair in bounds]
    pairs = np.atleast_2d(np.array(bounds, dtype=object))
    if pairs.shape != (parameters, 2):
        raise ValueError(
            f"bounds must be one (low, high) pair for each of the {parameters} parameters, "
            f"got shape {pairs.shape}"
        )
    is_open = np.array([[end is None for end in pair] for pair in pairs])
    return as_floats("bounds", np.where(is_open, unbounded, pairs))


def _names(names: Any, parameters: int) -> tuple[str, ...]:
    if names is None:
        return tuple(f"x[{index}]" for index in range(parameters))
    is_sequence = isinstance(names, Iterable) and not isinstance(names, str | set)
    given = list(names) if is_sequence else [names]
    if not all(isinstance(name, str) for name in given):
        raise TypeError(f"names must be a sequence of strings, got {names!r}")
    if len(given) != parameters or len(set(given)) != parameters:
        raise ValueError(f"names must be {parameters} different strings, got {given}")
    return tuple(map(str, given))
