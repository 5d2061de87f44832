"""Distances that are simpler ones between images of the rows. Equal rows get equal images."""

from collections.abc import Callable
from functools import partial

import numpy as np

from statrs_py._types import Array, Floats

Mapper = Callable[[Array], Floats]

# The rows whose median is taken as the origin.
_ROWS_SAMPLED = 64

# Values that are transformed together, and stay in cache.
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


def whitener(VI: Array, X: Array) -> Mapper:
    """The map, for rows like ``X``, that turns the Mahalanobis distance into the Euclidean one."""
    # With a unit diagonal, the columns' units cost the factors no precision.
    units = np.sqrt(abs(VI.diagonal()))
    units[units == 0] = 1
    values, vectors = np.linalg.eigh((VI + VI.T) / 2 / units / units[:, None])
    if values[0] < -1e-8 * values[-1]:
        raise ValueError("VI must be positive semi-definite, as the inverse of a covariance is")
    origin = np.median(X[:: len(X) // _ROWS_SAMPLED + 1].astype(np.float64), axis=0)
    return partial(_transform, origin, units[:, None] * vectors * np.sqrt(values.clip(0)))


def _transform(origin: Floats, matrix: Floats, X: Array) -> Floats:
    """``(X - origin) @ matrix``, summed in order: a product's bits would depend on the batch."""
    images, step = np.empty(X.shape), max(_VALUES_AT_ONCE // len(origin), 64)
    for start in range(0, len(X), step):
        columns = np.ascontiguousarray((X[start : start + step] - origin).T)
        sums = np.zeros(columns.shape)
        for column, factors in zip(columns, matrix, strict=True):
            sums += factors[:, None] * column
        images[start : start + step] = sums.T
    return images
