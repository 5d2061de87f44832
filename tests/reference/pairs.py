"""Pairs of points in an open or a periodic box, by measuring them all."""

import numpy as np


def distances(first, second, p=2, boxsize=None):
    """The matrix of distances to the nearest image. A side of 0 is open."""
    gaps = abs(np.asarray(first, np.float64)[:, None] - np.asarray(second, np.float64))
    if boxsize is not None:
        sides = np.where(np.equal(boxsize, 0), np.inf, boxsize)
        gaps = np.minimum(gaps % sides, sides - gaps % sides)
    return np.linalg.norm(gaps, p, axis=2)


def counts(matrix, radii, first_weights=1, second_weights=1):
    """The weight of the pairs within each radius."""
    products = np.outer(first_weights, second_weights)
    return np.array([((matrix <= radius) * products).sum() for radius in radii])
