"""How heavy a sample's upper tail is."""

import math

import numpy as np

from statrs_py._types import Floats


def tail_length(count: int) -> int:
    """How many of the largest values make the tail, as in Pareto smoothed importance sampling."""
    return math.ceil(min(count / 5, 3 * math.sqrt(count)))


def _largest(values: Floats, count: int) -> Floats:
    """The ``count`` largest values, in rising order."""
    if count > 256:
        # About twice as many reach a level that is cheap to find in a part of them.
        level = _largest(values[:: count // 32], 64)[0]
        if len(above := values[values >= level]) >= count:
            values = above
    return np.sort(np.partition(values, -count)[-count:])


def pareto_shape(values: Floats) -> float:
    """The shape k of a generalised Pareto law fitted to the tail of non-negative ``values``.

    Moments of order 1/k and above are infinite. It is −inf if the tail is flat, and +inf if too few
    values stand out to tell. The estimator is that of Zhang and Stephens (2009), with the weak
    prior of Vehtari and co-authors (2024).
    """
    fewest = 5
    largest = _largest(values, tail_length(len(values)) + 1)
    if largest[-1] - largest[0] <= 1e-9 * largest[-1]:
        return -math.inf
    excess = (largest[largest > largest[0]] - largest[0]) / (largest[-1] - largest[0])
    count = len(excess)
    if count < fewest:
        return math.inf
    # The posterior mean of θ = −k/σ, from its profile likelihood on a grid.
    grid = np.arange(0.5, 30 + math.isqrt(count))
    quartile = max(excess[int(count / 4 + 0.5) - 1], 1e-300)
    thetas = 1 + (1 - np.sqrt(len(grid) / grid)) / (3 * quartile)
    thetas = thetas[thetas != 0]
    shapes = np.log1p(-thetas[:, None] * excess).sum(axis=1) / count
    log_likelihoods = count * (np.log(-thetas / shapes) - shapes - 1)
    weights = np.exp(log_likelihoods - log_likelihoods.max())
    theta = (weights * thetas).sum() / weights.sum()
    shape = np.log1p(-theta * excess).sum() / count
    return float((count * shape + 10 * 0.5) / (count + 10))
