"""Distances that are simpler ones between images of the rows."""

from collections.abc import Callable
from functools import reduce

import numpy as np

from statrs_py._types import Array, Floats, Integers

Mapper = Callable[[Array], Floats]

# The rows whose median is taken as the origin.
_ROWS_SAMPLED = 64

# Values that are measured together, and stay in cache.
_VALUES_AT_ONCE = 1 << 15


def truths(X: Array) -> Floats:
    """Ones and zeros, whose products count the columns that two rows share."""
    return (X != 0).astype(np.float64)


def centred(X: Array) -> Floats:
    """Each row less its mean, which turns the correlation into the cosine."""
    rows = np.subtract(X, X[:, :1], dtype=np.float64, order="C")
    if not (varies := rows.any(axis=1)).all():
        raise ValueError(
            f"metric='correlation' is undefined for a constant row, such as {X[varies.argmin()]}"
        )
    rows -= rows.mean(axis=1, keepdims=True)
    return rows


class Whitener:
    """The map, for rows like ``X``, that turns the Mahalanobis distance into the Euclidean one.

    Images are rounded before they are subtracted, so they only find the candidates for `measure`.
    """

    def __init__(self, VI: Array, X: Array) -> None:
        # With a unit diagonal, the columns' units cost the factors no precision.
        units = np.sqrt(abs(VI.diagonal()))
        units[units == 0] = 1
        values, vectors = np.linalg.eigh((VI + VI.T) / 2 / units / units[:, None])
        if values[0] < -1e-8 * values[-1]:
            raise ValueError("VI must be positive semi-definite, as the inverse of a covariance is")
        self._matrix = units[:, None] * vectors * np.sqrt(values.clip(0))
        self._origin = np.median(X[:: len(X) // _ROWS_SAMPLED + 1].astype(np.float64), axis=0)
        self._rounding_of_rows = self._rounding(X).max()

    def __call__(self, X: Array) -> Floats:
        return (X - self._origin) @ self._matrix

    def slack(self, queries: Array) -> Floats:
        """How far each query's distances between images can be from the measured ones."""
        return self._rounding(queries) + self._rounding_of_rows

    def measure(self, queries: Array, rows: Array, owners: Integers, indices: Integers) -> Floats:
        """The distances from ``queries[owners]`` to ``rows[indices]``.

        They are summed in order, since a matrix product's bits would depend on the batch.
        """
        distances, step = np.empty(len(owners)), max(_VALUES_AT_ONCE // rows.shape[1], 64)
        for start in range(0, len(owners), step):
            pairs = slice(start, start + step)
            gaps = np.subtract(queries[owners[pairs]], rows[indices[pairs]], dtype=np.float64)
            sums = np.zeros(gaps.shape[::-1])
            for column, factors in zip(np.ascontiguousarray(gaps.T), self._matrix, strict=True):
                sums += factors[:, None] * column
            largest = abs(sums).max(axis=0)
            sums /= np.where(largest > 0, largest, 1)
            distances[pairs] = largest * np.sqrt(reduce(np.add, sums * sums))
        return distances

    def _rounding(self, X: Array) -> Floats:
        """A row's share of the error in both ways of measuring: some roundings of every term."""
        terms = abs(X - self._origin) @ abs(self._matrix).sum(axis=1)
        return 4 * (X.shape[1] + 2) * np.finfo(np.float64).eps * terms
