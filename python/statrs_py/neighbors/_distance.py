"""From scikit-learn's ``metric``, ``p`` and ``metric_params`` to one description of a distance."""

import math
import sys
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from scipy.sparse import issparse
from sklearn.metrics import DistanceMetric

from statrs_py._inputs.parameters import check_choice, check_real
from statrs_py._inputs.points import check_points
from statrs_py._statrs import neighbors as _core
from statrs_py._types import Array, Floats, Matrix
from statrs_py.neighbors import _images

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
_IN_CORE = ("minkowski", "cosine", "haversine", "hamming", "precomputed", "nan_euclidean")

# SciPy's distances that the core measures, on dense rows or their images, and its names for them.
# With the column weights w, they are left to SciPy's cdist.
_FROM_SCIPY = {
    "braycurtis": "braycurtis",
    "canberra": "canberra",
    "correlation": "cosine",
    "mahalanobis": "minkowski",
    "seuclidean": "minkowski",
    "sqeuclidean": "sqeuclidean",
}
_NEEDED = {"mahalanobis": "VI", "seuclidean": "V"}

# Each as a fraction, from the numbers of columns that are true in both rows, in only the first, in
# only the second, and in neither.
_BOOLEAN: dict[str, Callable[[Floats, Floats, Floats, Floats], tuple[Floats, Floats]]] = {
    "dice": lambda both, a, b, _: (a + b, a + b + 2 * both),
    "jaccard": lambda both, a, b, _: (a + b, a + b + both),
    "rogerstanimoto": lambda both, a, b, neither: (2 * (a + b), 2 * (a + b) + both + neither),
    "russellrao": lambda both, a, b, neither: (a + b + neither, a + b + both + neither),
    "sokalsneath": lambda both, a, b, _: (2 * (a + b), 2 * (a + b) + both),
    "yule": lambda both, a, b, neither: (2 * a * b, a * b + both * neither),
}
NAMES = (*_IN_CORE, *_EXPONENTS, "p", *_FROM_SCIPY, *_BOOLEAN, "sokalmichener")

# Those that can be measured on sparse rows, and those that a kd-tree takes.
SPARSE_NAMES = (
    *("minkowski", "p", *_EXPONENTS),
    *("seuclidean", "sqeuclidean", "cosine", "hamming", "precomputed"),
)
TREE_NAMES = {*SPARSE_NAMES, "haversine", "braycurtis", "canberra"} - {"precomputed"}

# These divide 0 by 0 for two rows of zeros.
_RATIOS = ("braycurtis", "dice", "sokalsneath")

# How far rounding may take an angle, or a distance such as 1 - cos, out of range. In float32 too.
_ROUNDING = 1e-6

_LARGEST_ANGLES = {"latitude": math.pi / 2, "longitude": 2 * math.pi}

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
        """Whether :meth:`index` serves. Any other distance is computed by :meth:`pairwise`."""
        if isinstance(self.name, str) and self.name in _FROM_SCIPY:
            return self.name in _NEEDED or not self.options
        return self.name in _IN_CORE

    @property
    def takes_sparse_rows(self) -> bool:
        return self.name in SPARSE_NAMES and self.in_core

    @property
    def takes_nan(self) -> bool:
        return self.name == "nan_euclidean"

    def mapper(self, X: Array) -> _images.Mapper | None:
        """The map from rows like ``X`` to the images that are measured in their place, if any."""
        if self.name in _IN_CORE:
            return None
        if self.name == "correlation" and self.in_core:
            return _images.centred
        if self.name == "mahalanobis":
            return _images.Whitener(self._parameter(X.shape[1]), X)
        return _images.truths if self.name in tuple(_BOOLEAN) else None

    def describe(self) -> tuple[Metric, dict[str, Any]]:
        """scikit-learn's ``effective_metric_`` and ``effective_metric_params_``."""
        if self.name != "minkowski":
            return self.name, dict(self.options)
        if self.weights is None and self.p in _USUAL_NAMES:
            return _USUAL_NAMES[self.p], {}
        return self.name, {"p": self.p, "w": self.weights}

    def index(
        self, X: Matrix, algorithm: str, k: int, n_jobs: int | None, may_change: bool = False
    ) -> "_core.Index":
        """The core's index of ``X``, which holds images if there is a :meth:`mapper`."""
        name, weights = _FROM_SCIPY.get(str(self.name), str(self.name)), self.weights
        if self.name == "seuclidean":
            variances = self._parameter(X.shape[1])
            if not (valid := (variances >= 1e-100) & (variances <= 1e100)).all():
                found = variances[~valid][0]
                raise ValueError(f"each variance in V must be from 1e-100 to 1e100, got {found}")
            weights = 1 / variances
        return _core.Index(X, name, self.p, weights, algorithm, k, n_jobs, may_change)

    def warn_unless_radians(self, X: Matrix) -> None:
        """Warns of rows or queries that the haversine distance would misread."""
        if self.name != "haversine" or issparse(X) or X.shape[1] != 2:
            return
        for (angle, limit), column in zip(_LARGEST_ANGLES.items(), X.T, strict=True):
            if limit * (1 + _ROUNDING) < (largest := abs(column).max()) < math.inf:
                warnings.warn(
                    "the haversine distance takes (latitude, longitude) in radians, but X has a "
                    f"{angle} of magnitude {largest:g}: check the order of the columns, and "
                    "convert degrees with numpy.radians",
                    stacklevel=3,
                )
                return

    def pairwise(self, queries: Array, rows: Array) -> Floats:
        """All distances between two dense sets, for a distance that the core does not know.

        An infinite one is given as ``FARTHEST``.
        """
        from scipy.spatial.distance import cdist

        if isinstance(self.name, str) and self.name in _BOOLEAN and not self.options:
            both, in_queries = queries @ rows.T, queries.sum(axis=1, keepdims=True)
            a, b = in_queries - both, rows @ np.ones(rows.shape[1]) - both
            part, whole = _BOOLEAN[self.name](both, a, b, (rows.shape[1] - in_queries) - b)
            return part / np.maximum(whole, 1)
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

    def _parameter(self, n_columns: int) -> Floats:
        """The ``V`` or ``VI`` that the distance needs."""
        name = _NEEDED[str(self.name)]
        values = check_points(name, self.options[name]).astype(np.float64)
        if values.shape != (n_columns,) * (2 if name == "VI" else 1):
            raise ValueError(f"{name} has shape {values.shape}, but X has {n_columns} columns")
        if not np.isfinite(values).all():
            raise ValueError(f"{name} contains NaN or infinity")
        return values


def check_distance(metric: Any, p: Any, params: Any) -> Distance:
    if params is not None and not isinstance(params, Mapping):
        raise TypeError(f"metric_params must be a dict or None, got {params!r}")
    options = dict(params or {})
    if isinstance(metric, DistanceMetric):
        if options:
            raise ValueError(f"a DistanceMetric holds its own parameters, but got {[*options]} too")
        metric, options = _name_and_parameters(metric)
    if isinstance(metric, str) and metric == "pyfunc":
        metric = options.pop("func", None)
        if not callable(metric):
            raise ValueError("metric='pyfunc' needs a function of two rows as its parameter 'func'")
    if callable(metric):
        return Distance(metric, options=options)
    name = check_choice("metric", metric, NAMES)
    if name == "sokalmichener":
        # The same formula, which SciPy now knows by this name alone.
        name = "rogerstanimoto"
    if name in _FROM_SCIPY or name in _BOOLEAN:
        if name == "mahalanobis" and "V" in options:
            options["VI"] = np.linalg.inv(options.pop("V"))
        needed = _NEEDED.get(name)
        if needed and needed not in options:
            raise ValueError(f"metric={name!r} needs the parameter {needed!r} in metric_params")
        if unknown := sorted(options.keys() - {needed or "w"}):
            raise ValueError(f"metric={name!r} does not take the parameter {unknown[0]!r}")
        # Copies, which the caller cannot change.
        return Distance(name, options={key: np.array(value) for key, value in options.items()})
    if name in ("minkowski", "p") or name in _EXPONENTS:
        p = _EXPONENTS[name] if name in _EXPONENTS else options.pop("p", p)
        weights = options.pop("w", None)
        if weights is not None:
            weights = check_points("w", weights).astype(np.float64)
            if weights.ndim != 1:
                raise ValueError(f"w must hold one weight per column, got shape {weights.shape}")
        distance = Distance("minkowski", check_real("p", p, 1, ends="[]"), weights)
    else:
        distance = Distance(name)
    if options:
        raise ValueError(f"metric={name!r} does not take the parameter {next(iter(options))!r}")
    return distance


def _name_and_parameters(metric: DistanceMetric) -> tuple[str, dict[str, Any]]:
    """What ``DistanceMetric.get_metric`` was given. Only the object's pickled form shows that."""
    name = type(metric).__name__.partition("Distance")[0].lower()
    p, vector, matrix, *rest = metric.__getstate__()
    if name == "pyfunc":
        function, arguments = rest
        return name, {"func": function, **arguments}
    return name, {
        "minkowski": {"p": p, "w": vector if len(vector) else None},
        "seuclidean": {"V": vector},
        "mahalanobis": {"VI": matrix},
    }.get(name, {})
