"""The normal law of a vector."""

import itertools
import math
import sys
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from statrs_py._inputs.arrays import Shape, as_numbers
from statrs_py._statrs import distributions as _core
from statrs_py._types import Floats, Integers, RandomSource
from statrs_py.distributions._arguments import (
    check_points,
    check_vectors,
    common_shape,
    finite,
    require,
    rounding_allowance,
)
from statrs_py.distributions._base import Distribution
from statrs_py.distributions._fit_vectors import fit_normal

_LN_SQRT_2PI = 0.5 * math.log(2 * math.pi)

# The products for this many coordinates at a time stay in the cache.
_RUN_LENGTH = 1 << 16


def _factorise(correlation: Floats, allowance: float) -> tuple[Floats, Integers, int]:
    """L with L Lᵀ = ``correlation``, the order in which its rows are triangular, and its rank."""
    width = len(correlation)
    # Rounding in a singular matrix is magnified by pivots as small as itself: then stop sooner.
    for tolerance in 4 * width * sys.float_info.epsilon, allowance:
        factor, order, rank = _core.pivoted_cholesky(correlation, tolerance)
        if rank == width:
            return factor, order, rank
        rest = order[rank:]
        with np.errstate(all="ignore"):
            residual = correlation[np.ix_(rest, rest)] - factor[rest] @ factor[rest].T
        if abs(residual).max() <= 2 * allowance:
            return factor, order, rank
    raise ValueError(
        "cov must be positive semidefinite, but as a correlation matrix it has the eigenvalue "
        f"{np.linalg.eigvalsh(correlation.clip(-1e300, 1e300))[0]:.6g}"
    )


class MultivariateNormal(Distribution):
    """The multivariate normal distribution.

    Parameters
    ----------
    mean : array_like of shape (..., d)
    cov : array_like of shape (..., d, d)
        Symmetric and positive semidefinite. A singular one can be drawn from, but has no density.
        The leading axes of ``mean`` and ``cov`` broadcast, and hold separate laws.

    Examples
    --------
    >>> pair = MultivariateNormal([0, 5], [[1, 0.8], [0.8, 4]])
    >>> pair.sample(1000, rng=0).shape
    (1000, 2)
    >>> pair.var()
    array([1., 4.])
    """

    _domains = finite("mean"), finite("cov")
    _fit = staticmethod(fit_normal)

    def __init__(self, mean: ArrayLike, cov: ArrayLike) -> None:
        given = as_numbers("cov", cov)
        centre = np.array(check_vectors(self._domains[0], mean), order="C")
        matrix = np.array(self._domains[1].check(given), order="C")
        width = centre.shape[-1]
        if matrix.shape[-2:] != (width, width):
            raise ValueError(f"cov must be {width} by {width}, as mean is long, got {matrix.shape}")
        self._shape = common_shape(
            {"mean[..., 0]": centre.shape[:-1], "cov[..., 0, 0]": matrix.shape[:-2]}
        )
        centre.flags.writeable = matrix.flags.writeable = False
        self._values = self._centre, self._matrix = centre, matrix

        # On the scale of correlations, no test depends on the variables' units.
        variances = matrix.diagonal(0, -2, -1)
        require(variances >= 0, "the variances in cov must not be negative", variances)
        self._sd = np.sqrt(variances)
        unit, allowance = self._sd + (self._sd == 0), rounding_allowance(given)
        with np.errstate(all="ignore"):
            correlation = matrix / unit[..., None] / unit[..., None, :]
            symmetric = ~(abs(correlation - correlation.mT) > allowance)
        require(symmetric, "cov must be symmetric", matrix, matrix.mT)

        self._root, self._order, self._singular = np.empty(matrix.shape), np.arange(width), False
        for index in itertools.product(*map(range, matrix.shape[:-2])):
            self._root[index], self._order, rank = _factorise(correlation[index], allowance)
            self._singular |= rank < width
        self._factor = self._root * self._sd[..., None]

    @property
    def event_shape(self) -> Shape:
        """``(d,)``"""
        return self._centre.shape[-1:]

    def _draw(self, shape: Shape | None, rng: RandomSource) -> Any:
        shape = (shape or ()) + self.event_shape
        if not self._shape:
            return _core.sample_normal_vectors(self._centre, self._factor, self._order, shape, rng)
        if self._factor.ndim == 2:
            origin = np.zeros(self.event_shape)
            draws = _core.sample_normal_vectors(origin, self._factor, self._order, shape, rng)
        else:
            normals = _core.sample("normal", (0.0, 1.0), shape, rng)
            draws = np.einsum("...ij,...j->...i", self._factor, normals)
        draws += self._centre
        return draws

    @cached_property
    def _whitening(self) -> tuple[Floats, Floats]:
        """W with (x − mean) W standard normal, and the log-density at the mean."""
        if self._singular:
            raise ValueError("cov is singular, so the distribution has no density")
        log_volume = np.linalg.slogdet(self._root)[1] + (np.log(self._sd) + _LN_SQRT_2PI).sum(-1)
        return np.linalg.inv(self._root).mT / self._sd[..., None], -log_volume

    def logpdf(self, x: ArrayLike) -> Any:
        """The log-density at points along the last axis of ``x``."""
        width = self._centre.shape[-1]
        points, (whitening, peak) = check_points(x, width), self._whitening
        common_shape({"x[..., 0]": points.shape[:-1], "the parameters": self._shape})
        with np.errstate(all="ignore"):
            if self._shape:
                z = np.einsum("...i,...ij->...j", points - self._centre, whitening)
                squares = np.einsum("...i,...i", z, z)
            else:
                rows, squares = points.reshape(-1, width), np.empty(points.shape[:-1])
                step = max(64, _RUN_LENGTH // width)
                for start in range(0, len(rows), step):
                    z = (rows[start : start + step] - self._centre) @ whitening
                    squares.reshape(-1)[start : start + step] = np.einsum("ij,ij->i", z, z)
        if np.isnan(squares).any():
            # An infinite coordinate makes NaN of the product.
            squares = np.where(np.isnan(squares) & ~np.isnan(points).any(axis=-1), np.inf, squares)
        return peak - squares / 2

    def pdf(self, x: ArrayLike) -> Any:
        """The density at points along the last axis of ``x``."""
        with np.errstate(over="ignore"):
            return np.exp(self.logpdf(x))

    def mean(self) -> Any:
        """The mean vector."""
        return np.broadcast_to(self._centre, self._shape + self.event_shape).copy()

    def var(self) -> Any:
        """The variance of each coordinate."""
        variances = np.diagonal(self._matrix, axis1=-2, axis2=-1)
        return np.broadcast_to(variances, self._shape + self.event_shape).copy()

    def cov(self) -> Any:
        """The covariance matrix."""
        return np.broadcast_to(self._matrix, self._shape + 2 * self.event_shape).copy()
