"""A kernel's weighted mean over a tree's points, scaled to be a density."""

import math
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import assert_all_finite

from statrs_py._inputs.parameters import check_choice, check_real
from statrs_py._statrs import kernel_density as _core
from statrs_py._types import Array, Floats
from statrs_py.neighbors._chunks import Chunk, in_chunks
from statrs_py.neighbors._distance import Distance

KERNELS = ("gaussian", "tophat", "epanechnikov", "exponential", "linear", "cosine")

# The distances under which the core walks a tree. Under any other, every pair is measured.
_BOUNDED_BY_BOXES = ("minkowski", "seuclidean", "haversine", "hamming", "mahalanobis")

_VALUES_AT_ONCE = 1 << 19


class Window(NamedTuple):
    kernel: str
    bandwidth: float

    def log_volume(self, d: int) -> float:
        """The logarithm of the kernel's integral over Euclidean space of ``d`` dimensions."""
        if self.kernel == "gaussian":
            return d * (math.log(self.bandwidth) + math.log(2 * math.pi) / 2)
        ball = d * (math.log(self.bandwidth) + math.log(math.pi) / 2) - math.lgamma(d / 2 + 1)
        if self.kernel == "exponential":
            return ball + math.lgamma(d + 1)
        return ball + math.log(_mean_in_ball(self.kernel, d))


class Tolerance(NamedTuple):
    """The error allowed to a density."""

    absolute: float
    relative: float


def check_kernel(kernel: Any) -> str:
    return check_choice("kernel", kernel, KERNELS)


def check_bandwidth(name: str, bandwidth: Any) -> float:
    return check_real(name, bandwidth, 0)


def check_tolerance(atol: Any, rtol: Any) -> Tolerance:
    return Tolerance(check_real("atol", atol, 0, ends="[)"), check_real("rtol", rtol, 0, ends="[)"))


def require_density_under(distance: Distance) -> None:
    if distance.takes_nan:
        raise ValueError(f"a density cannot use metric={distance.name!r}: impute the values first")


def _mean_in_ball(kernel: str, d: int) -> float:
    """``d ∫ K(u) uᵈ⁻¹ du`` from 0 to 1, for a kernel with an edge."""
    if kernel != "cosine":
        return {"tophat": 1.0, "epanechnikov": 2 / (d + 2), "linear": 1 / (d + 1)}[kernel]
    # The series of the cosine about u = 1, integrated term by term. The terms fall factorially.
    term, total = math.pi / 2 / (d + 1), 0.0
    for k in range(2, 30, 2):
        total += term
        term *= -((math.pi / 2) ** 2) / ((d + k) * (d + k + 1))
    return total


class KernelMeans:
    """Estimates densities from the points of a tree's ``index``."""

    def __init__(self, index: Any, distance: Distance, weights: Floats | None) -> None:
        require_density_under(distance)
        self._distance, self._mapper = distance, None
        self._estimate: _core.DensityEstimate | None = None
        shares = None if weights is None else _shares(weights)
        is_on_a_tree = distance.name in _BOUNDED_BY_BOXES
        if is_on_a_tree and distance.name != "mahalanobis" and (shares is None or shares.all()):
            self._estimate = _core.DensityEstimate(index, shares)
            return
        points = index.rows()
        if shares is not None:
            points, shares = points[shares > 0], shares[shares > 0]
        self._mapper = distance.mapper(points)
        images = self._images_of(points)
        if is_on_a_tree:
            self._estimate = _core.DensityEstimate(
                distance.index(images, "kd_tree", 1, None), shares
            )
        else:
            self._images = images
            self._shares = _shares(np.ones(len(images))) if shares is None else shares

    def log_densities(self, queries: Array, window: Window, tolerance: Tolerance) -> Floats:
        log_volume = window.log_volume(queries.shape[1])
        if self._estimate is None:
            log_means = self._from_all_distances(queries, window)
        else:
            log_atol = math.log(tolerance.absolute) if tolerance.absolute else -math.inf
            log_means = self._estimate.log_means(
                self._images_of(queries), *window, log_atol + log_volume, tolerance.relative
            )
        log_means -= log_volume
        return log_means

    def _images_of(self, points: Array) -> Array:
        return self._mapper(points) if self._mapper else points

    def _from_all_distances(self, queries: Array, window: Window) -> Floats:
        assert_all_finite(queries, input_name="X")

        def log_means(chunk: Chunk) -> Floats:
            distances = self._distance.pairwise(chunk.queries, self._images)
            return _core.log_means_of_distances(distances, self._shares, *window)

        length = max(_VALUES_AT_ONCE // self._images.size, 16)
        return np.concatenate(in_chunks(self._images_of(queries), None, lambda: length, log_means))


def _shares(weights: Floats) -> Floats:
    """The sum of the weights themselves could overflow."""
    shares: Floats = weights / weights.max()
    return shares / shares.sum()
