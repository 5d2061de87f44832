"""Neighbour searches and graphs, without a target."""

from typing import Any, Self

from statrs_py._base.estimator import atomic
from statrs_py._inputs.parameters import check_flag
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
    metric : str or callable
        "minkowski", "euclidean", "manhattan", "chebyshev" or an alias of one; "cosine",
        "haversine", "hamming", "precomputed", or one of SciPy's names that scikit-learn takes. A
        function of two rows is called on every pair.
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


def kneighbors_graph(
    X: Matrix,
    n_neighbors: int,
    *,
    mode: str = "connectivity",
    include_self: bool | str = False,
    **search: Any,
) -> Any:
    """The CSR graph from each row of ``X`` to its nearest rows.

    ``include_self="auto"`` counts a row as its own neighbour in the connectivity mode only.
    ``search`` takes the parameters of :class:`NearestNeighbors`.

    Examples
    --------
    >>> from statrs_py.neighbors import kneighbors_graph
    >>> kneighbors_graph([[0], [3], [1]], 1).indices.tolist()
    [2, 2, 0]
    """
    model = NearestNeighbors(n_neighbors=n_neighbors, **search).fit(X)
    return model.kneighbors_graph(X if _includes(include_self, mode) else None, mode=mode)


def radius_neighbors_graph(
    X: Matrix,
    radius: float,
    *,
    mode: str = "connectivity",
    include_self: bool | str = False,
    **search: Any,
) -> Any:
    """As :func:`kneighbors_graph`, for the rows at most ``radius`` away.

    Examples
    --------
    >>> from statrs_py.neighbors import radius_neighbors_graph
    >>> radius_neighbors_graph([[0], [3], [1]], 1.5).indices.tolist()
    [2, 0]
    """
    model = NearestNeighbors(radius=radius, **search).fit(X)
    return model.radius_neighbors_graph(X if _includes(include_self, mode) else None, mode=mode)


def _includes(include_self: bool | str, mode: str) -> bool:
    if include_self == "auto":
        return mode == "connectivity"
    return check_flag("include_self", include_self)
