"""The targets of the MCMC rows, each written for NumPy or JAX and as a loop for numba."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from benchmarks import datasets


@dataclass(frozen=True)
class Posterior:
    """Every parameter is unbounded, so that all the samplers see the same density."""

    start: np.ndarray

    batched: Callable
    """``batched(x, xp)``, where ``xp`` is NumPy or ``jax.numpy`` and the parameters come last."""

    looped: Callable
    """The same as ``f(n, x, data)``, for ``numba.cfunc``."""

    with_gradient: Callable | None = None
    """As ``f(n, x, gradient, data)``."""


def correlated_normal(size):
    index, scales = np.arange(size), np.logspace(-1, 1, size)
    covariance = 0.8 ** np.abs(index[:, None] - index) * np.outer(scales, scales)
    whitener = np.ascontiguousarray(np.linalg.inv(np.linalg.cholesky(covariance)))

    def looped(n, x, data):
        total = 0.0
        for i in range(size):
            z = 0.0
            for j in range(i + 1):
                z += whitener[i, j] * x[j]
            total += z * z
        return -0.5 * total

    def with_gradient(n, x, gradient, data):
        total = 0.0
        for i in range(size):
            z = 0.0
            for j in range(i + 1):
                z += whitener[i, j] * x[j]
            for j in range(i + 1):
                gradient[j] -= whitener[i, j] * z
            total += z * z
        return -0.5 * total

    def batched(x, xp):
        return -0.5 * ((x @ whitener.T) ** 2).sum(-1)

    return Posterior(np.ones(size), batched, looped, with_gradient)


def logistic_regression():
    """Seven standardised columns and an intercept, on 304 rows of the telescope data."""
    X, _, y, _ = datasets.magic()
    rows = np.column_stack([np.ones(len(X)), X[:, :7]]) * (2.0 * y - 1)[:, None]
    columns = np.ascontiguousarray(rows[:15200:50].T)

    def batched(x, xp):
        return -xp.log1p(xp.exp(-(x @ columns))).sum(-1) - (x * x).sum(-1) / 50

    def looped(n, x, data):
        total = 0.0
        for row in range(columns.shape[1]):
            margin = 0.0
            for i in range(8):
                margin += columns[i, row] * x[i]
            total -= math.log(1 + math.exp(-margin))
        for i in range(8):
            total -= x[i] * x[i] / 50
        return total

    return Posterior(np.zeros(8), batched, looped)


def kid_scores():
    """Intercept, slope and the logarithm of sigma."""
    data = datasets.document("posterior_kidiq_momiq")["data"]
    score, iq = (np.array(data[key], dtype=float) for key in ("kid_score", "mom_iq"))

    def batched(x, xp):
        squares = ((score - x[..., :1] - x[..., 1:2] * iq) ** 2).sum(-1)
        variance = xp.exp(2 * x[..., 2])
        return -xp.log1p(variance / 6.25) - 433 * x[..., 2] - squares / (2 * variance)

    def looped(n, x, data):
        squares, variance = 0.0, math.exp(2 * x[2])
        for i in range(len(score)):
            squares += (score[i] - x[0] - x[1] * iq[i]) ** 2
        return -math.log1p(variance / 6.25) - 433 * x[2] - squares / (2 * variance)

    return Posterior(np.array([20.0, 0.5, 3.0]), batched, looped)


def eight_schools():
    """Non-centred: eight standardised effects, mu and the logarithm of tau."""
    data = datasets.document("posterior_eight_schools_noncentered")["data"]
    effect, error = (np.array(data[key], dtype=float) for key in ("y", "sigma"))

    def batched(x, xp):
        eta, mu, tau = x[..., :8], x[..., 8], xp.exp(x[..., 9])
        misses = (effect - mu[..., None] - tau[..., None] * eta) / error
        return x[..., 9] - mu**2 / 50 - xp.log1p(tau**2 / 25) - (eta**2 + misses**2).sum(-1) / 2

    def looped(n, x, data):
        tau = math.exp(x[9])
        total = x[9] - x[8] ** 2 / 50 - math.log1p(tau**2 / 25)
        for j in range(8):
            total -= (x[j] ** 2 + ((effect[j] - x[8] - tau * x[j]) / error[j]) ** 2) / 2
        return total

    return Posterior(np.zeros(10), batched, looped)


def log_gammas(size):
    """Skewed: the logarithms of gamma variables with shape 1.5."""

    def looped(n, x, data):
        total = 0.0
        for i in range(n):
            total += 1.5 * x[i] - math.exp(x[i])
        return total

    def with_gradient(n, x, gradient, data):
        total = 0.0
        for i in range(n):
            value = math.exp(x[i])
            gradient[i] = 1.5 - value
            total += 1.5 * x[i] - value
        return total

    def batched(x, xp):
        return (1.5 * x - xp.exp(x)).sum(-1)

    return Posterior(np.zeros(size), batched, looped, with_gradient)


def student(size):
    """Heavy-tailed: a multivariate t with four degrees of freedom."""
    power = (4 + size) / 2

    def looped(n, x, data):
        squares = 0.0
        for i in range(n):
            squares += x[i] * x[i]
        return -power * math.log1p(squares / 4)

    return Posterior(np.ones(size), lambda x, xp: -power * xp.log1p((x * x).sum(-1) / 4), looped)


def banana():
    def batched(x, xp):
        return -(x[..., 0] ** 2) / 2 - 2 * (x[..., 1] - x[..., 0] ** 2 / 2) ** 2

    def looped(n, x, data):
        return -(x[0] ** 2) / 2 - 2 * (x[1] - x[0] ** 2 / 2) ** 2

    return Posterior(np.zeros(2), batched, looped)
