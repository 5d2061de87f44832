"""The search for the largest ratio of a density to a proposal's.

It runs once for each sampler. Both densities are Python objects that take batches and may be
discrete, so it is a random search in batches, and not a SciPy optimiser or a loop in Rust.
"""

import math
from dataclasses import dataclass

import numpy as np

from statrs_py._stats.density import Density
from statrs_py._stats.law import Law
from statrs_py._types import Array, Floats

_DRAWS = 4096
_MOST_DRAWS = 1 << 20

# A ratio stands out from others when it is ten times as large.
_RISE = math.log(10)

# The best few places are climbed side by side, with this many tries each in a round.
_CLIMBERS = 16
_TRIES = 32
_ROUNDS = 30

# Far enough from 0 that SciPy's densities with a pole there do not raise an overflow.
_NEAR_ZERO = 1e-100

# A density this small has lost digits to underflow.
_LEAST_DENSITY = 1e-290


@dataclass(frozen=True)
class Maximum:
    """The point with the largest ratio found."""

    point: Array
    density: float
    log_ratio: float
    log_mean_ratio: float
    """Over the proposal's own draws: it estimates the logarithm of the density's integral."""


def find_maximum(pdf: Density, proposal: Law) -> Maximum:
    """Scans the proposal's support, far tails included, and climbs from the best places.

    The search has its own fixed seed, so the bound is the same on every run.
    """
    rng = np.random.default_rng(0)
    draws = proposal.draw(_DRAWS, rng)
    points = np.concatenate([draws, *_tail_points(proposal, draws, rng)])
    ratios = _log_ratios(pdf, proposal, points)
    drawn = ratios[:_DRAWS]
    # Beside an end, x / (exp(x) - 1) is infinite by rounding. A true pole rises on the way there.
    if points.ndim == 1 and ratios[ratios < np.inf].max(initial=-np.inf) < drawn.max() + _RISE:
        ratios[(ratios == np.inf) & ((points < draws.min()) | (points > draws.max()))] = -np.inf

    starts = _best_places(points, ratios)
    best, heights = points[starts], ratios[starts]
    climbers = np.arange(len(best))
    # Steps are differences of draws: they have the proposal's shape and keep its constraints.
    for _ in range(_ROUNDS * min(proposal.dimension, 10)):
        pairs = draws[rng.integers(_DRAWS, size=(2, len(best), _TRIES))]
        scales = 10 ** rng.uniform(-5, 0.3, (len(best), _TRIES, *(1,) * len(proposal.shape)))
        tries = best[:, None] + _like(draws, scales * (pairs[0] - pairs[1]))
        ratios = _log_ratios(pdf, proposal, tries.reshape(-1, *proposal.shape)).reshape(-1, _TRIES)
        winners = ratios.argmax(axis=1)
        rose = ratios[climbers, winners] > heights
        best[rose], heights[rose] = tries[climbers, winners][rose], ratios[climbers, winners][rose]
    top = heights.argmax()
    point, height = best[top : top + 1], float(heights[top])

    # If the proposal does visit the maximum, the draws may only have missed a narrow peak.
    log_sum, count = float(np.logaddexp.reduce(drawn)), _DRAWS
    if height < np.inf and proposal.log_density(point)[0] >= proposal.log_density(draws).min():
        while log_sum < height - _RISE and count < _MOST_DRAWS:
            more = _log_ratios(pdf, proposal, proposal.draw(_DRAWS, rng))
            log_sum, count = float(np.logaddexp.reduce(more, initial=log_sum)), count + _DRAWS
    return Maximum(point[0], float(pdf(point)[0]), height, log_sum - math.log(count))


def _tail_points(proposal: Law, draws: Array, rng: np.random.Generator) -> list[Array]:
    """Points that draws seldom reach: an even grid, the tails, and ever further out."""
    centre = np.median(draws, axis=0) if draws.dtype.kind == "f" else draws[0]
    stretch = 10 ** rng.uniform(0, 2, (_DRAWS, *(1,) * len(proposal.shape)))
    places = [
        _like(draws, draws[0] + stretch * (draws - draws[0])),
        _like(draws, centre + stretch * (draws - centre)),
    ]
    if proposal.ppf and not proposal.shape:
        tail = np.geomspace(1e-16, 1e-3, 512)
        grid = proposal.ppf(
            np.concatenate([[0], tail, np.linspace(0, 1, 16385)[1:-1], 1 - tail, [1]])
        )
        if not proposal.is_discrete:
            # A formula such as math.log(x) has no value at the very end, where no draw falls.
            for end, inward in ((grid[0], 1), (grid[-1], -1)):
                grid = np.where(grid == end, end + inward * max(math.ulp(end), _NEAR_ZERO), grid)
        places.append(_like(draws, grid[np.isfinite(grid)]))
    return places


def _like(draws: Array, points: Array) -> Array:
    """Rounded to whole numbers if the draws are."""
    return points if draws.dtype.kind == "f" else np.round(points).astype(draws.dtype)


def _log_ratios(pdf: Density, proposal: Law, points: Array) -> Floats:
    """−inf where there is nothing to learn. The density is called only where draws can fall.

    A NaN or negative value is passed over here: it matters, and is reported, if a draw meets it.
    """
    log_proposals = proposal.log_density(points)
    inside = np.isfinite(log_proposals)
    densities = np.zeros(len(points))
    densities[inside] = pdf(points[inside])
    known = (densities > _LEAST_DENSITY) & (np.isfinite(densities) | (log_proposals > -50))
    return np.where(known, np.log(densities) - log_proposals, -np.inf)


def _best_places(points: Array, ratios: Floats) -> Array:
    """The indices to climb from. On a line, each is the top of a different hill."""
    candidates = np.arange(len(points))
    if points.ndim == 1:
        candidates = np.unique(points, return_index=True)[1]
        row = np.pad(ratios[candidates], 1, constant_values=-np.inf)
        candidates = candidates[(row[1:-1] >= row[:-2]) & (row[1:-1] >= row[2:])]
    return candidates[np.argsort(ratios[candidates], kind="stable")[-_CLIMBERS:]]
