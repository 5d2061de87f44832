"""From scikit-learn's ``metric``, ``p`` and ``metric_params`` to one description of a distance."""

import math
import sys
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from statrs_py._parameters import check_choice, check_real
from statrs_py._points import check_points
from statrs_py._statrs import neighbors as _core
from statrs_py._types import Array, Floats, Matrix

Metric: TypeAlias = str | Callable[..., float]

_EXPONENTS = {
    "manhattan": 1.0,
    "cityblock": 1.0,
    "l1": 1.0,
    "euclidean": 2.0,
    "l2": 2.0,
    "chebyshev": math.inf,
    "infinity": math.inf,
}
_USUAL_NAMES = {1.0: "manhattan", 2.0: "euclidean", math.inf: "chebyshev"}
_IN_CORE = ("minkowski", "cosine", "haversine", "hamming", "precomputed")

# Left to SciPy's cdist, with the parameters that it would otherwise estimate from each batch.
_IN_SCIPY = {
    "braycurtis": None,
    "canberra": None,
    "correlation": None,
    "dice": None,
    "jaccard": None,
    "mahalanobis": "VI",
    "rogerstanimoto": None,
    "russellrao": None,
    "seuclidean": "V",
    "sokalsneath": None,
    "sqeuclidean": None,
    "yule": None,
}
_BOOLEAN = ("dice", "jaccard", "rogerstanimoto", "russellrao", "sokalsneath", "yule")
# These divide 0 by 0 for two rows of zeros.
_RATIOS = ("braycurtis", "dice", "sokalsneath")

# How far below 0 rounding may take a distance such as 1 - cos, in float32 too.
_ROUNDING = 1e-6

# Stands for an infinite distance in the core, which takes only finite ones.
FARTHEST = sys.float_info.max


@dataclass(frozen=True)
class Distance:
    """A checked metric. All of the Minkowski family have the name "minkowski"."""

    name: Metric
    p: float = 2.0
    weights: Array | None = None
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def in_core(self) -> bool:
        return self.name in _IN_CORE

    def describe(self) -> tuple[Metric, dict[str, Any]]:
        """scikit-learn's ``effective_metric_`` and ``effective_metric_params_``."""
        if self.name != "minkowski":
            return self.name, dict(self.options)
        if self.weights is None and self.p in _USUAL_NAMES:
            return _USUAL_NAMES[self.p], {}
        return self.name, {"p": self.p, "w": self.weights}

    def index(self, X: Matrix, algorithm: str, k: int, n_jobs: int | None) -> "_core.Index":
        """The core's index of ``X``, for a distance that it knows."""
        return _core.Index(X, str(self.name), self.p, self.weights, algorithm, k, n_jobs)

    def warn_of_degrees(self, X: Matrix) -> None:
        if self.name == "haversine" and (largest := abs(X[:, 0]).max()) > math.pi:
            warnings.warn(
                "the haversine distance takes (latitude, longitude) in radians, but X has a "
                f"latitude of magnitude {largest:g}: convert degrees with numpy.radians",
                stacklevel=3,
            )

    def pairwise(self, queries: Array, rows: Array) -> Floats:
        """All distances between two dense sets, for a distance that the core does not know.

        An infinite one is given as ``FARTHEST``.
        """
        from scipy.spatial.distance import cdist

        if self.name in _BOOLEAN:
            queries, rows = queries != 0, rows != 0
        distances = cdist(queries, rows, self.name, **self.options)
        if self.name in _RATIOS:
            distances[np.ix_(~queries.any(axis=1), ~rows.any(axis=1))] = 0
        if not (valid := distances >= -_ROUNDING).all():
            query, row = np.unravel_index(valid.argmin(), valid.shape)
            raise ValueError(
                f"metric={self.name!r} gives {distances[query, row]} between a query and fitted "
                f"row {row}, but a distance must be at least 0"
            )
        return distances.clip(0, FARTHEST, out=distances)

    def check_options(self, n_columns: int) -> None:
        """SciPy reads past the end of a ``VI`` that is too small."""
        if isinstance(self.name, str) and (name := _IN_SCIPY.get(self.name)):
            shape, needed = np.shape(self.options[name]), (n_columns,) * (2 if name == "VI" else 1)
            if shape != needed:
                raise ValueError(f"{name} has shape {shape}, but X has {n_columns} columns")


def check_distance(metric: Any, p: Any, params: Any) -> Distance:
    if params is not None and not isinstance(params, Mapping):
        raise TypeError(f"metric_params must be a dict or None, got {params!r}")
    options = dict(params or {})
    if callable(metric):
        return Distance(metric, options=options)
    name = check_choice("metric", metric, [*_IN_CORE, *_EXPONENTS, "p", *_IN_SCIPY])
    if name in _IN_SCIPY:
        if name == "mahalanobis" and "V" in options:
            options["VI"] = np.linalg.inv(options.pop("V"))
        if (needed := _IN_SCIPY[name]) and needed not in options:
            raise ValueError(f"metric={name!r} needs the parameter {needed!r} in metric_params")
        return Distance(name, options=options)
    distance = Distance(name)
    if name in ("minkowski", "p", *_EXPONENTS):
        p = _EXPONENTS[name] if name in _EXPONENTS else options.pop("p", p)
        weights = options.pop("w", None)
        if weights is not None:
            weights = check_points("w", weights).astype(np.float64)
            if weights.ndim != 1:
                raise ValueError(f"w must hold one weight per column, got shape {weights.shape}")
        distance = Distance("minkowski", check_real("p", p, 1, ends="[]"), weights)
    if options:
        raise ValueError(f"metric={name!r} does not take the parameter {next(iter(options))!r}")
    return distance
