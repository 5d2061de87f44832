"""Neighbour searches, without a target."""

from typing import Any, Self

from statrs_py._base.estimator import atomic
from statrs_py._types import Matrix
from statrs_py.neighbors._base import KNeighborsMixin, RadiusNeighborsMixin
from statrs_py.neighbors._distance import Metric


class NearestNeighbors(KNeighborsMixin, RadiusNeighborsMixin):
    """Exact searches for the nearest rows, or for those within a radius.

    Parameters
    ----------
    n_neighbors : int
        The default for :meth:`kneighbors`.
    radius : float
        The default for :meth:`radius_neighbors`.
    algorithm : {"auto", "kd_tree", "ball_tree", "brute"}
        The path, which changes no result. "auto" tries the data; "ball_tree" is the kd-tree.
    leaf_size : int
        Accepted for scikit-learn's sake. The tree chooses its own.
    p : float
        The Minkowski exponent, from 1 to infinity.
    metric : str, callable or sklearn.metrics.DistanceMetric
        "minkowski", "euclidean", "manhattan", "chebyshev" or an alias of one; "cosine",
        "haversine", "hamming", "nan_euclidean", "precomputed", or one of SciPy's names that
        scikit-learn takes. A function of two rows is called on every pair.
    metric_params : dict, optional
        Such as ``{"w": weights}``, the column weights of the Minkowski distance.
    n_jobs : int, optional
        The number of threads. None is all.

    Attributes
    ----------
    n_samples_fit_, n_features_in_ : int
    effective_metric_ : str or callable
    effective_metric_params_ : dict

    Examples
    --------
    >>> from statrs_py.neighbors import NearestNeighbors
    >>> NearestNeighbors(n_neighbors=1).fit([[0], [1], [1]]).kneighbors(return_distance=False)
    array([[1],
           [2],
           [1]])
    """

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Metric = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.radius = radius
        super().__init__(algorithm, leaf_size, p, metric, metric_params, n_jobs)

    @atomic
    def fit(self, X: Matrix, y: Any = None) -> Self:
        """Indexes ``X``. A dense one over 8 MB is not copied: reading a changed row is an error."""
        if self.radius is not None:
            self._check_radius()
        self._fit_rows(X, self._planned_k())
        return self
