"""Kernel density estimates as sums over every pair."""

import numpy as np
from scipy import integrate, special

_LOG_KERNELS = {"gaussian": lambda u: -u * u / 2, "exponential": lambda u: -u}
_INSIDE_THE_EDGE = {
    "tophat": np.ones_like,
    "epanechnikov": lambda u: 1 - u * u,
    "linear": lambda u: 1 - u,
    "cosine": lambda u: np.cos(np.pi * u / 2),
}
KERNELS = [*_LOG_KERNELS, *_INSIDE_THE_EDGE]


def log_kernel(kernel, u):
    if kernel in _LOG_KERNELS:
        return _LOG_KERNELS[kernel](u)
    with np.errstate(divide="ignore"):
        return np.log(np.where(u < 1, _INSIDE_THE_EDGE[kernel](u), 0))


def log_volume(kernel, h, d):
    """The logarithm of the kernel's integral, taken numerically over spherical shells."""
    end = np.inf if kernel in _LOG_KERNELS else 1
    shells, _ = integrate.quad(
        lambda u: np.exp(log_kernel(kernel, u)) * u ** (d - 1), 0, end, epsabs=0, epsrel=1e-12
    )
    return np.log(2 * np.pi ** (d / 2) / special.gamma(d / 2) * shells) + d * np.log(h)


def log_densities(distances, d, kernel, h, weights=None):
    """From the matrix of distances between the queries and the points, in d dimensions."""
    weights = np.ones(distances.shape[1]) if weights is None else np.asarray(weights)
    terms = log_kernel(kernel, distances[:, weights > 0] / h) + np.log(weights[weights > 0])
    return np.logaddexp.reduce(terms, axis=1) - np.log(weights.sum()) - log_volume(kernel, h, d)
