import warnings
from contextlib import contextmanager

import numpy as np

from statrs_py import mcmc


def standard_normal(x):
    return -0.5 * (x * x).sum(axis=-1)


def with_gradient(x):
    return standard_normal(x), -x


def normal_target(scales, correlation, centre=0.0):
    """A log-density with its gradient, and the map that makes its draws standard normal."""
    index = np.arange(len(scales))
    factor = np.linalg.cholesky(correlation ** np.abs(index[:, None] - index))
    whitener = np.linalg.inv(factor) / scales

    def whiten(x):
        return (x - centre) @ whitener.T

    def both(x):
        z = whiten(x)
        return standard_normal(z), -z @ whitener

    return both, whiten


def assert_mean(values, expected, error=0.0):
    """The draws' mean is within four Monte Carlo errors, those of the expected value included."""
    misses = (values.mean(axis=(0, 1)) - expected) / np.hypot(mcmc.mcse(values), error)
    assert np.abs(misses).max() < 4, misses


def assert_standard_normal(draws):
    assert_mean(draws, 0)
    assert_mean(draws**2, 1)


@contextmanager
def unchecked():
    """For runs too short to converge."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", mcmc.ConvergenceWarning)
        yield
