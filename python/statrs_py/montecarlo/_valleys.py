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
    """The highest of some points, each of which may lie on a peak that is not yet known.

    ``height`` is the function's logarithm, at rows of points. The first search takes about
    ``calls`` of them, which sets the number of candidates, and later ones take fewer.
    """

    def __init__(
        self, height: Callable[[Floats], Floats], points: Floats, heights: Floats, calls: int
    ) -> None:
        self._height, self._points, self._heights = height, points, heights
        self._has_ascended = False
        order = np.argsort(-heights)[: min(len(points) // 4, calls // self._calls_each)]
        self._keep(order[heights[order] > -np.inf])

    def __len__(self) -> int:
        return len(self._points)

    @property
    def calls_to_search(self) -> int:
        """An estimate."""
        return len(self) * self._calls_each

    @property
    def _calls_each(self) -> int:
        to_ascend = 0 if self._has_ascended else self._points.shape[1] + len(_STEPS)
        return int(to_ascend + 2 * len(_STOPS))

    def new_peaks(self, tops: Floats, most: int) -> Floats:
        """A point on each of at most ``most`` peaks, other than those with these ``tops``.

        Only those points stop being candidates: the peak of any other may yet be lost.
        """
        if not self._has_ascended:
            self._ascend(self._distances(tops).min(axis=1))
        apart = np.arange(len(self))
        for nearest in np.argsort(self._distances(tops), axis=1).T[:_NEAREST]:
            apart = self._apart_from(apart, tops[nearest[apart]])
        found: list[int] = []
        while apart.size and len(found) < most:
            found.append(apart[0])
            apart = self._apart_from(apart[1:], self._points[apart[0]])
        peaks = self._points[found]
        self._keep(np.setdiff1d(np.arange(len(self)), found))
        return peaks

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

    def _apart_from(self, indices: Array, ends: Floats) -> Array:
        """Those of these points that a valley parts from their ``ends``."""
        if not indices.size:
            return indices
        starts = self._points[indices]
        way = self._evaluate(starts + _STOPS[:, None, None] * (ends - starts))
        # A dip of under 1 is a ripple, or the curve of one ridge.
        apart: Array = indices[way.min(axis=0) < self._heights[indices] - 1]
        return apart

    def _evaluate(self, points: Floats) -> Floats:
        rows = points.reshape(-1, points.shape[-1])
        return self._height(rows).reshape(points.shape[:-1])

    def _distances(self, tops: Floats) -> Floats:
        return np.transpose([np.linalg.norm(self._points - top, axis=1) for top in tops])

    def _keep(self, indices: Array) -> None:
        self._points, self._heights = self._points[indices], self._heights[indices]
