"""Adaptive importance sampling on the unit cube, with a normal law for the logits."""

import numpy as np
from scipy import special, stats


def axis_density(t, floor=0.002):
    """The core's stand-in for a standard normal: linear in v = t / (2 + |t|) between 65 knots."""
    knots = np.linspace(-1, 1, 65)
    room = 1 - abs(knots[1:-1])
    heights = np.r_[0, stats.norm.pdf(2 * knots[1:-1] / room) / room**2, 0]
    heights = (1 - floor) * heights / np.trapezoid(heights, knots) + floor / 2
    return np.interp(t / (2 + abs(t)), knots, heights) * 2 / (2 + abs(t)) ** 2


def mixture_density(y, centres, scales, shares):
    parts = zip(centres, scales, shares, strict=True)
    return sum(share * (axis_density((y - c) / s) / s).prod(axis=1) for c, s, share in parts)


def to_side(y, low, high):
    """x and dx/dy, with an interval's length as the unit."""
    if np.isfinite([low, high]).all():
        return low + (high - low) * special.expit(y), special.expit(y) * special.expit(-y)
    if np.isinf([low, high]).all():
        return y, np.ones_like(y)
    return (low + np.exp(y) if np.isfinite(low) else high - np.exp(y)), np.exp(y)


def integrate(f, d, size, rng, rounds=12):
    """The mean and its error. Each round fits the law to weights tempered to a fifth effective."""

    def draw(law, count):
        y = law.rvs(count, random_state=rng).reshape(count, d)
        x, slopes = to_side(y, 0, 1)
        return y, f(x) * slopes.prod(axis=1) / law.pdf(y)

    law = stats.multivariate_normal(np.zeros(d), 1.8**2)
    for _ in range(rounds):
        y, values = draw(law, size // (2 * rounds))
        weights = abs(values) / abs(values).max()
        while weights.sum() ** 2 / (weights @ weights) < np.count_nonzero(weights) / 5:
            weights **= 0.8
        mean, covariance = np.average(y, axis=0, weights=weights), np.cov(y.T, aweights=weights)
        law = stats.multivariate_normal(mean, 1.2 * covariance)
    _, values = draw(law, size // 2)
    return values.mean(), stats.sem(values)
