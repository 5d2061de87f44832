"""Finding points that lie on other peaks than those known, by Ursem's hill-valley test.

On the way from a point to the top of its own peak, a function does not fall. So a lower value on
the way shows that the two are on different peaks. From low down every way leads up, so each point
first takes a step along its gradient.
"""

from collections.abc import Callable

import numpy as np

from statrs_py._types import Array, Floats

# The steps that are tried, as shares of the distance to the nearest top.
_STEPS = np.array([0.15, 0.3, 0.6])

# How far along the way to a top the function is tried.
_STOPS = np.array([0.2, 0.5])

# A point is tested against so many tops, the nearest first.
_NEAREST = 3


class Candidates:
    """Points that no known peak accounts for, from the highest down.

    ``height`` is the function's logarithm, at rows of points. It gets at most ``calls`` of them in
    all, which limits the number of candidates.
    """

    def __init__(
        self, height: Callable[[Floats], Floats], points: Floats, heights: Floats, calls: int
    ) -> None:
        self._height, self._calls = height, calls
        self._points, self._heights = points, heights
        self._has_ascended = False
        cost = points.shape[1] + len(_STEPS) + 2 * len(_STOPS)
        order = np.argsort(-heights)[: min(len(points) // 4, calls // cost)]
        self._keep(order[heights[order] > -np.inf])

    def __len__(self) -> int:
        return len(self._points)

    @property
    def calls_left(self) -> int:
        return self._calls

    def new_peaks(self, tops: Floats, most: int) -> Floats:
        """A point on each of at most ``most`` peaks, other than those with these ``tops``."""
        if not self._has_ascended:
            self._ascend(self._distances(tops).min(axis=1))
        nearest = np.argsort(self._distances(tops), axis=1)[:, :_NEAREST]
        for rank in range(nearest.shape[1]):
            nearest = nearest[self._keep_apart_from(tops[nearest[:, rank]])]
        found: list[Floats] = []
        while len(self) and len(found) < most:
            found.append(self._points[0])
            self._keep(np.arange(1, len(self)))
            self._keep_apart_from(np.broadcast_to(found[-1], self._points.shape))
        return np.reshape(found, (-1, tops.shape[1]))

    def _ascend(self, lengths: Floats) -> None:
        """Moves each point along its gradient, for as long as the function rises."""
        count, d = self._points.shape
        nudged = self._points + 1e-3 * lengths[:, None] * np.eye(d)[:, None]
        slopes = np.nan_to_num(self._evaluate(nudged) - self._heights, neginf=0).T
        slopes *= (lengths / (np.linalg.norm(slopes, axis=1) + 1e-100))[:, None]
        way = self._points + np.r_[0, _STEPS][:, None, None] * slopes
        heights = np.vstack([self._heights, self._evaluate(way[1:])])
        best = np.cumprod(heights[1:] > heights[:-1], axis=0).sum(axis=0), np.arange(count)
        self._points, self._heights, self._has_ascended = way[best], heights[best], True
        self._keep(np.argsort(-self._heights))

    def _keep_apart_from(self, ends: Floats) -> Array:
        """Keeps the points that a valley parts from their ``ends``. Returns which those were."""
        # If calls run short, the lowest points go untried and are dropped.
        count = min(len(self), self._calls // (2 * len(_STOPS)))
        starts, kept = self._points[:count], np.arange(0)
        if count:
            way = self._evaluate(starts + _STOPS[:, None, None] * (ends[:count] - starts))
            # A dip of under 1 is a ripple, or the curve of one ridge.
            kept = np.flatnonzero(way.min(axis=0) < self._heights[:count] - 1)
        self._keep(kept)
        return kept

    def _evaluate(self, points: Floats) -> Floats:
        rows = points.reshape(-1, points.shape[-1])
        self._calls -= len(rows)
        return self._height(rows).reshape(points.shape[:-1])

    def _distances(self, tops: Floats) -> Floats:
        return np.transpose([np.linalg.norm(self._points - top, axis=1) for top in tops])

    def _keep(self, indices: Array) -> None:
        self._points, self._heights = self._points[indices], self._heights[indices]
