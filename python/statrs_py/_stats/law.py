"""One face on our distributions and SciPy's frozen ones, for the samplers and estimators."""

import contextlib
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import special

from statrs_py._stats.density import Density
from statrs_py._types import Array, Floats
from statrs_py.distributions import (
    Cauchy,
    Continuous,
    Distribution,
    Laplace,
    MultivariateNormal,
    Normal,
    StudentT,
    Uniform,
)

# The laws that are symmetric about their first parameter.
_CENTRED = Normal, Cauchy, Laplace, MultivariateNormal


class Law:
    """A distribution of points, each a number or a vector.

    Array parameters of a univariate distribution make a vector of independent components.
    """

    def __init__(self, distribution: Any, name: str) -> None:
        if isinstance(distribution, type) or not _method(distribution, "sample", "rvs"):
            raise TypeError(
                f"{name} must be a distribution, such as statrs_py.distributions.Normal(0, 1) or "
                f"scipy.stats.norm(0, 1); got {distribution!r}"
            )
        self.distribution, self.name = distribution, name
        self.ppf = _method(distribution, "ppf", "icdf")
        self._isf = _method(distribution, "isf", "iccdf")
        if isinstance(distribution, Distribution):
            self.shape = distribution.batch_shape + distribution.event_shape
        elif self.ppf:
            self.shape = np.shape(self.ppf(0.5))
        else:
            self.shape = self._draw((2,), np.random.default_rng(0)).shape[1:]
        if len(self.shape) > 1:
            raise ValueError(f"{name} must draw numbers or vectors, not arrays of {self.shape}")

    @property
    def dimension(self) -> int:
        return self.shape[0] if self.shape else 1

    @cached_property
    def is_discrete(self) -> bool:
        if isinstance(self.distribution, Continuous):
            return False
        return self.draw(2, np.random.default_rng(0)).dtype.kind in "iu"

    def target(self, function: Any, vectorized: bool, name: str) -> Density:
        """A user's density, to be called on this law's points."""
        density = Density(function, vectorized=vectorized, name=name)
        if density.is_compiled or not self.is_discrete:
            return density
        return Density(partial(call_on_counts, function), vectorized=vectorized, name=name)

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """Shape (count,) or (count, dimension)."""
        shape = (count, *self.shape)
        return self._draw(shape if self.ppf else (count,), rng).reshape(shape)

    def draw_pairs(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Draws and their mirror images, which are at the opposite quantiles."""
        law = self.distribution
        if type(law) in (*_CENTRED, StudentT):
            centre = law._values[1 if type(law) is StudentT else 0]
            points = self.draw(count, rng)
            return points, (centre - points) + centre
        uniforms = Uniform(0, 1).sample((count, self.dimension), rng=rng)
        return self.from_uniforms(uniforms), self.from_uniforms(1 - uniforms)

    def _draw(self, size: tuple[int, ...], rng: np.random.Generator) -> Array:
        if hasattr(self.distribution, "rvs"):
            return np.asarray(self.distribution.rvs(size=size, random_state=rng))
        draws = np.asarray(self.distribution.sample(size, rng=rng))
        # SciPy's newer discrete laws draw floats.
        is_count = any(c.__name__ == "DiscreteDistribution" for c in type(self.distribution).mro())
        return draws.astype(np.int64) if is_count else draws

    def log_density(self, points: Array) -> Floats:
        """The logarithm of the density or mass at each point; −inf outside the support."""
        # SciPy's discrete laws raise an error in `logpdf`, and its newer continuous ones have both.
        names = ("logpmf", "logpdf") if points.dtype.kind in "iu" else ("logpdf", "logpmf")
        function = _method(self.distribution, *names)
        if function is None:
            raise TypeError(f"{self.name} must have a logpdf or logpmf method")
        kind = type(self.distribution).__name__
        if kind == "dirichlet_frozen":
            on_simplex = (points > 0).all(axis=1) & (np.abs(points.sum(axis=1) - 1) < 1e-10)
            return _only_inside(lambda rows: function(rows.T), points, on_simplex)
        if kind == "vonmises_fisher_frozen":
            on_sphere = np.abs(np.linalg.norm(points, axis=1) - 1) < 1e-10
            return _only_inside(function, points, on_sphere)
        values = np.asarray(function(points), dtype=np.float64)
        return np.einsum("ij->i", values) if values.ndim == 2 else values.reshape(len(points))

    def from_uniforms(self, uniforms: Floats) -> Array:
        """Maps rows of independent uniforms, shape (count, dimension), to draws."""
        law = self.distribution
        if type(law) is Uniform and not law.batch_shape and law._values == (0, 1):
            return uniforms.reshape(-1, *self.shape)
        if self.ppf:
            points = np.asarray(self.ppf(uniforms.reshape(-1, *self.shape)))
            return points.astype(np.int64) if self.is_discrete else points
        return self._correlate(Normal(0, 1).ppf(uniforms))

    @property
    def normal_reach(self) -> float:
        """How far out `from_normals` can be relied on."""
        if type(self.distribution) is Normal or not self.ppf:
            return 38.0
        return 12.0 if self._isf else 8.0

    def from_normals(self, normals: Floats) -> Array:
        """Maps rows of standard normals to the draws at their quantiles, far tails included."""
        law, z = self.distribution, normals.reshape(-1, *self.shape)
        if type(law) is Normal:
            mean, sd = law._values
            return z if not law.batch_shape and (mean, sd) == (0, 1) else mean + sd * z
        if not self.ppf:
            return self._correlate(normals)
        points = np.array(self.ppf(np.minimum(special.ndtr(z), 1 - 2**-53)), np.float64)
        # Near 1, a probability has lost the digits of its tail.
        rows = np.flatnonzero(z > 4) // self.dimension
        if self._isf and rows.size:
            far = self._isf(special.ndtr(-z[rows]))
            points[rows] = np.where((z[rows] > 4) & np.isfinite(far), far, points[rows])
        return points.astype(np.int64) if self.is_discrete else points

    def _correlate(self, normals: Floats) -> Array:
        """For a law without a ppf, which must be a multivariate normal."""
        if type(self.distribution).__name__ not in (
            "MultivariateNormal",
            "multivariate_normal_frozen",
        ):
            raise TypeError(
                f"antithetic, Sobol and adaptive points need a {self.name} with a ppf, or a "
                f"multivariate normal; got {self.distribution!r}"
            )
        mean, covariance = (
            value() if callable(value) else value
            for value in (self.distribution.mean, self.distribution.cov)
        )
        # Largest variance first, where Sobol points are most even. Singular covariances work too.
        # The axes are those of the correlations, or a small unit would be lost beside a large one.
        sds = np.sqrt(np.diagonal(covariance))
        units = np.where(sds > 0, sds, 1)
        variances, axes = np.linalg.eigh(covariance / units / units[:, None])
        factor = sds[:, None] * (axes * np.sqrt(variances.clip(0)))[:, ::-1]
        return (mean + normals @ factor.T).reshape(-1, *self.shape)


def _only_inside(log_density: Any, points: Array, inside: Array) -> Floats:
    """For SciPy's laws that refuse points outside their support."""
    values = np.full(len(points), -np.inf)
    if inside.any():
        values[inside] = log_density(points[inside])
    return values


def _method(distribution: Any, *names: str) -> Any:
    for name in names:
        if hasattr(distribution, name):
            return getattr(distribution, name)
    return None


def call_on_counts(function: Any, counts: Any) -> Any:
    """A user's function of a whole number, or of an array of them.

    An array is passed as floats, because ``k**3`` wraps round in int64 without a word. A function
    that needs integers, such as ``table[k]``, says so by an exception, and then gets them.
    """
    if not isinstance(counts, np.ndarray):
        return function(int(counts))
    if np.abs(counts).max(initial=0) <= 2**53:
        with contextlib.suppress(IndexError, TypeError):
            return function(counts.astype(np.float64))
    return function(counts.astype(np.int64))


def show_point(point: Any) -> str:
    """A point as a message shows it, with every digit."""
    return repr(np.asarray(point).tolist())
