"""Regression by the weighted mean of neighbours."""

import warnings
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array
from sklearn.utils import check_array

from statrs_py._base.estimator import atomic
from statrs_py._base.scoring import RegressorMixin
from statrs_py._inputs.frames import as_reals
from statrs_py._types import Floats, Matrix
from statrs_py.neighbors._base import (
    TYPICAL_K,
    KNeighborsMixin,
    NeighborsBase,
    RadiusNeighborsMixin,
)
from statrs_py.neighbors._distance import Metric
from statrs_py.neighbors._searcher import Lists
from statrs_py.neighbors._weights import Weights, is_uniform, weigh

# Up to this many targets are gathered. A sparse product needs no copy, but is slower to set up.
_MOST_GATHERED = 1 << 12


class AveragingRegressor(RegressorMixin, NeighborsBase):
    weights: Weights

    def _fit_means(self, X: Matrix, y: Any, k: int) -> None:
        is_uniform(self.weights)
        if y is None:
            raise ValueError("this estimator requires y to be passed, but the target y is None")
        y = as_reals("y", y)
        self._fit_rows(X, k)
        self._y = check_array(
            y, dtype=np.float64, order="C", copy=True, ensure_2d=False, input_name="y"
        )
        if len(self._y) != self.n_samples_fit_:
            raise ValueError(
                "X and y have inconsistent numbers of samples: "
                f"X has {self.n_samples_fit_} rows, y has {len(self._y)}"
            )

    def _join(self, chunks: list[Floats]) -> Floats:
        return np.concatenate(chunks).reshape(-1, *self._y.shape[1:])

    def _means(self, lists: Lists, _: slice) -> Floats:
        """NaN for a query whose neighbours have no weight."""
        targets = self._y.reshape(self._searcher.n_rows, -1)
        weights = weigh(self.weights, lists)
        if weights is None:
            weights = np.ones(lists.indices.shape)
        if lists.offsets is None and weights.size * targets.shape[1] <= _MOST_GATHERED:
            # Added in order, as the sparse product adds them.
            totals = (weights[:, :, None] * targets[lists.indices]).cumsum(axis=1)[:, -1]
            return totals / weights.cumsum(axis=1)[:, -1:]
        graph = csr_array(lists.as_csr(weights), shape=(lists.n_queries, len(targets)))
        with np.errstate(invalid="ignore"):
            return graph @ targets / (graph @ np.ones((len(targets), 1)))


class KNeighborsRegressor(KNeighborsMixin, AveragingRegressor):
    """Predicts the weighted mean of the nearest rows' targets.

    Parameters
    ----------
    n_neighbors, weights, algorithm, leaf_size, p, metric, metric_params, n_jobs
        As in :class:`KNeighborsClassifier`.

    Examples
    --------
    >>> from statrs_py.neighbors import KNeighborsRegressor
    >>> KNeighborsRegressor(n_neighbors=2).fit([[0], [1], [2]], [0, 10, 40]).predict([[1.4]])
    array([25.])
    """

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Weights = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: Metric = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        super().__init__(algorithm, leaf_size, p, metric, metric_params, n_jobs)

    @atomic
    def fit(self, X: Matrix, y: Any) -> Self:
        """Indexes ``X`` as :meth:`NearestNeighbors.fit` does. ``y`` has a column per output."""
        self._fit_means(X, y, self._planned_k())
        return self

    def predict(self, X: Matrix | None) -> Floats:
        """Each row's targets. None predicts each fitted row from the others."""
        return self._join(self._map_nearest(X, self._means))


class RadiusNeighborsRegressor(RadiusNeighborsMixin, AveragingRegressor):
    """Predicts the weighted mean of the targets within a radius.

    Parameters
    ----------
    radius, weights, algorithm, leaf_size, p, metric, metric_params, n_jobs
        As in :class:`RadiusNeighborsClassifier`.

    Examples
    --------
    >>> from statrs_py.neighbors import RadiusNeighborsRegressor
    >>> RadiusNeighborsRegressor(1.0).fit([[0], [1], [2]], [0, 10, 40]).predict([[1.4]])
    array([25.])
    """

    def __init__(
        self,
        radius: float = 1.0,
        *,
        weights: Weights = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: Metric = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.radius = radius
        self.weights = weights
        super().__init__(algorithm, leaf_size, p, metric, metric_params, n_jobs)

    @atomic
    def fit(self, X: Matrix, y: Any) -> Self:
        """Indexes ``X`` as :meth:`NearestNeighbors.fit` does. ``y`` has a column per output."""
        self._check_radius()
        self._fit_means(X, y, TYPICAL_K)
        return self

    def predict(self, X: Matrix | None) -> Floats:
        """Each row's targets; NaN, with a warning, for a row without neighbours."""
        means = self._join(self._map_within(X, self._means, not is_uniform(self.weights)))
        if np.isnan(means).any():
            message = "One or more samples have no neighbors within the radius; predicting NaN."
            warnings.warn(message, stacklevel=2)
        return means
