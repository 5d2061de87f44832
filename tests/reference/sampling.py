"""Inversion, rejection and importance sampling."""

import numpy as np


def integral(pdf, low, ends, panels=200):
    """The integral of a smooth pdf from low to each end, by composite Gauss-Legendre."""
    nodes, weights = np.polynomial.legendre.leggauss(10)
    shares = (np.arange(panels)[:, None] + (nodes + 1) / 2) / panels
    widths = np.atleast_1d(ends) - low
    return widths * (pdf(low + widths[:, None, None] * shares) @ weights).mean(axis=1) / 2


def cdf(pdf, low, high, x):
    return integral(pdf, low, x) / integral(pdf, low, high)


def discrete_quantiles(masses, uniforms):
    """The least k whose cumulative probability reaches each uniform."""
    return np.searchsorted(np.cumsum(masses) / np.sum(masses), uniforms)


def accepts(density, proposal_density, bound, uniforms):
    return uniforms * bound * proposal_density < density


def importance_weights(log_density, log_proposal):
    weights = np.exp(log_density - log_proposal)
    return weights / weights.sum()


def weighted_estimate(values, weights):
    """The self-normalised mean, and its standard error by the delta method."""
    mean = weights @ values
    count = len(values)
    return mean, np.sqrt(np.sum((weights * (values - mean)) ** 2) * count / (count - 1))
