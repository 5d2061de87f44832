"""The laws of vectors with a fixed sum."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from statrs_py._inputs.arrays import Shape, as_numbers
from statrs_py._statrs import distributions as _core
from statrs_py._types import Floats, RandomSource
from statrs_py.distributions._arguments import (
    Values,
    check_points,
    check_probabilities,
    check_vectors,
    common_shape,
    concentration,
    count,
    finite,
    require,
    rounding_allowance,
    share,
)
from statrs_py.distributions._base import Distribution
from statrs_py.distributions._categorical import row_numbers
from statrs_py.distributions._fit_vectors import fit_dirichlet, fit_multinomial

# Past this sum of concentrations, a difference of log-gammas has lost three digits.
_LARGE_TOTAL = 100.0

_CONCENTRATION = "0, or positive from 1e-300 to 1e300"


def _sums(vectors: Floats) -> Values:
    """Along the last axis, which for short vectors is far quicker than ``sum``."""
    return np.einsum("...i->...", vectors)


def _log_densities(law: str, x: Values, first: Values, *rest: float) -> Floats:
    """Of a law of one variable, whose ``first`` parameter broadcasts to the shape of ``x``."""
    parameter = finite("first").lay_over(np.atleast_1d(first), np.shape(x) or (1,))
    return _core.evaluate(law, "logpdf", (parameter, *rest), np.asarray(x))


def _others(shares: Floats) -> Floats:
    """For each share the sum of the others, which keeps its digits when one has nearly all."""
    others = np.zeros(shares.shape)
    others[..., 1:] += np.cumsum(shares[..., :-1], axis=-1)
    others[..., -2::-1] += np.cumsum(shares[..., :0:-1], axis=-1)
    return others


def _share_covariance(shares: Floats) -> Floats:
    """diag(p) − p pᵀ"""
    covariance = -shares[..., :, None] * shares[..., None, :]
    diagonal = np.arange(shares.shape[-1])
    covariance[..., diagonal, diagonal] = shares * _others(shares)
    return covariance


class Dirichlet(Distribution):
    """The Dirichlet distribution, of shares that sum to 1.

    Parameters
    ----------
    alpha : array_like of shape (..., k)
        Concentrations. A category with 0 always has share 0, and the density is that of the others.
        Other axes than the last hold separate laws.

    Examples
    --------
    >>> Dirichlet([1, 1, 2]).mean()
    array([0.25, 0.25, 0.5 ])
    """

    _domains = (replace(concentration("alpha"), least=0.0, description=_CONCENTRATION),)
    _fit = staticmethod(fit_dirichlet)

    def __init__(self, alpha: ArrayLike) -> None:
        self._alpha = check_vectors(self._domains[0], alpha)
        if not _core.all_within(self._alpha, 1e-300, 1e300):
            is_valid = (self._alpha == 0) | (self._alpha >= 1e-300)
            require(is_valid, f"alpha must be {_CONCENTRATION}", self._alpha)
            totals = self._alpha.sum(axis=-1)
            require(totals > 0, "alpha must have a positive sum", totals)
        self._values, self._shape = (self._alpha,), self._alpha.shape[:-1]

    @property
    def event_shape(self) -> Shape:
        """``(k,)``"""
        return self._alpha.shape[-1:]

    def _draw(self, shape: Shape | None, rng: RandomSource) -> Any:
        shape = (shape or ()) + self.event_shape
        return _core.sample_dirichlet(self._domains[0].lay_over(self._alpha, shape), shape, rng)

    def logpdf(self, x: ArrayLike) -> Any:
        """The log-density at points along the last axis of ``x``; −inf off the simplex."""
        given, alpha = as_numbers("x", x), self._alpha
        points, total = check_points(given, alpha.shape[-1]), alpha.sum(axis=-1)
        shape = common_shape({"x": points.shape, "alpha": alpha.shape})
        with np.errstate(all="ignore"):
            off = abs(_sums(points) - 1) > rounding_allowance(given)
            is_inside = points.min(initial=1) > 0 and alpha.all()
            if is_inside and not self._shape and total <= _LARGE_TOTAL:
                peak = math.lgamma(total) - math.fsum(map(math.lgamma, alpha.tolist()))
                return np.where(off, -np.inf, _sums(np.log(points) * (alpha - 1)) + peak)[()]
            # Independent gamma variates, given their sum. At its mean, no term is large.
            size, absent = np.maximum(total, 1), alpha == 0
            terms = _log_densities("gamma", size[..., None] * points, alpha + absent, 1.0)
            free = shape[-1] - 1 - absent.sum(axis=-1)
            # An absent category stands in as an exponential, whose log-density at 0 is 0.
            value = _sums(terms) + (free * np.log(size) - _log_densities("gamma", size, total, 1.0))
        if not is_inside:
            # At a corner, a density that vanishes along one edge can be infinite along another.
            is_impossible = (points < 0) | ((points == 0) & (alpha > 1)) | ((points > 0) & absent)
            off = off | is_impossible.any(axis=-1)
        return np.where(off, -np.inf, value)[()]

    def pdf(self, x: ArrayLike) -> Any:
        """The density at points along the last axis of ``x``."""
        with np.errstate(over="ignore"):
            return np.exp(self.logpdf(x))

    def mean(self) -> Any:
        """The mean share of each category."""
        return self._alpha / self._alpha.sum(axis=-1, keepdims=True)

    def var(self) -> Any:
        """The variance of each share."""
        return self.mean() * _others(self.mean()) / (self._alpha.sum(axis=-1, keepdims=True) + 1)

    def cov(self) -> Any:
        """The covariance matrix."""
        return _share_covariance(self.mean()) / (self._alpha.sum(axis=-1)[..., None, None] + 1)


class Multinomial(Distribution):
    """The counts of each category in ``n`` independent trials.

    Parameters
    ----------
    n : int or array_like
        The number of trials.
    pvals : array_like of shape (..., k)
        Probabilities that sum to 1 along the last axis. The other axes broadcast with ``n``.

    Examples
    --------
    >>> Multinomial(20, [0.2, 0.3, 0.5]).sample(4, rng=0).sum(axis=1)
    array([20, 20, 20, 20])
    """

    _domains = count("n"), share("pvals")
    _fit = staticmethod(fit_multinomial)

    def __init__(self, n: ArrayLike, pvals: ArrayLike) -> None:
        self._n, self._p = self._domains[0].check(n), check_probabilities(self._domains[1], pvals)
        self._values = self._n, self._p
        if self._p.ndim > 1 or isinstance(self._n, np.ndarray):
            self._shape = common_shape(
                {"n": np.shape(self._n), "pvals[..., 0]": self._p.shape[:-1]}
            )

    @property
    def event_shape(self) -> Shape:
        """``(k,)``"""
        return self._p.shape[-1:]

    def _draw(self, shape: Shape | None, rng: RandomSource) -> Any:
        shape, width, counts = shape or (), self._p.shape[-1], self._domains[0]
        n, rows = self._n, 0
        if self._shape:
            n, rows = counts.lay_over(n, shape), counts.lay_over(row_numbers(self._p), shape)
        return _core.sample_multinomial(n, self._p.reshape(-1, width), rows, (*shape, width), rng)

    def logpmf(self, x: ArrayLike) -> Any:
        """The log-probability of counts along the last axis of ``x``."""
        counts, n = check_points(x, self._p.shape[-1]), np.asarray(self._n, np.float64)
        shape = common_shape({"x[..., 0]": counts.shape[:-1], "the parameters": self._shape})
        spread = np.broadcast_to(counts, shape + self.event_shape) if self._shape else counts
        # Independent Poisson counts, given their sum.
        value = _sums(_log_densities("poisson", spread, self.mean()))
        value -= _log_densities("poisson", n, n)
        with np.errstate(all="ignore"):
            impossible = abs(_sums(counts) - n) > 1e-15 * n
        return np.where(impossible, -np.inf, value)[()]

    def pmf(self, x: ArrayLike) -> Any:
        """The probability of counts along the last axis of ``x``."""
        return np.exp(self.logpmf(x))

    def mean(self) -> Any:
        """The mean count of each category."""
        return np.asarray(self._n)[..., None] * self._p

    def var(self) -> Any:
        """The variance of each count."""
        return self.mean() * _others(self._p)

    def cov(self) -> Any:
        """The covariance matrix."""
        return np.asarray(self._n)[..., None, None] * _share_covariance(self._p)
