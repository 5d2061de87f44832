"""Sparse graphs of neighbours: in one call, or as a step of a pipeline."""

import warnings
from typing import Any, Self

from scipy.sparse import issparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import EfficiencyWarning

from statrs_py._base.estimator import atomic
from statrs_py._inputs.parameters import check_choice, check_flag
from statrs_py._inputs.sparse import checked_csr
from statrs_py._inputs.tables import require_fitted
from statrs_py._statrs import neighbors as _core
from statrs_py._types import Matrix
from statrs_py.neighbors._base import (
    GRAPH_MODES,
    TYPICAL_K,
    KNeighborsMixin,
    NeighborsBase,
    RadiusNeighborsMixin,
    check_graph_format,
)
from statrs_py.neighbors._distance import Metric
from statrs_py.neighbors._unsupervised import NearestNeighbors


class GraphTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, NeighborsBase):
    """Its output has a column for each fitted row."""

    mode: str

    @property
    def _n_features_out(self) -> int:
        return self.n_samples_fit_

    def _check_mode(self) -> str:
        return check_choice("mode", self.mode, GRAPH_MODES)


class KNeighborsTransformer(KNeighborsMixin, GraphTransformer):
    """Turns rows into the graph of their nearest fitted rows, for ``metric="precomputed"``.

    Parameters
    ----------
    mode : {"distance", "connectivity"}
        Whether the graph holds distances or ones.
    n_neighbors : int
        The neighbours of each row. A graph of distances has one more, since a fitted row is its own
        nearest.
    algorithm, leaf_size, metric, p, metric_params, n_jobs
        As in :class:`NearestNeighbors`, whose attributes it also has.

    Examples
    --------
    >>> from statrs_py.neighbors import KNeighborsTransformer
    >>> KNeighborsTransformer(n_neighbors=1).fit_transform([[0], [3], [1]]).toarray()
    array([[0., 0., 1.],
           [0., 0., 2.],
           [1., 0., 0.]])
    """

    def __init__(
        self,
        *,
        mode: str = "distance",
        n_neighbors: int = 5,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Metric = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.mode = mode
        self.n_neighbors = n_neighbors
        super().__init__(algorithm, leaf_size, p, metric, metric_params, n_jobs)

    @atomic
    def fit(self, X: Matrix, y: Any = None) -> Self:
        """Indexes ``X`` as :meth:`NearestNeighbors.fit` does."""
        self._check_mode()
        self._fit_rows(X, self._planned_k())
        return self

    def transform(self, X: Matrix) -> Any:
        """A CSR matrix of shape (n_queries, n_samples_fit), nearest first in each row."""
        require_fitted(self)
        mode = self._check_mode()
        return self.kneighbors_graph(X, self._default_k() + (mode == "distance"), mode)


class RadiusNeighborsTransformer(RadiusNeighborsMixin, GraphTransformer):
    """Turns rows into the graph of the fitted rows within a radius, for ``metric="precomputed"``.

    Parameters
    ----------
    mode : {"distance", "connectivity"}
        Whether the graph holds distances or ones.
    radius : float
        Rows at most this far away are neighbours.
    algorithm, leaf_size, metric, p, metric_params, n_jobs
        As in :class:`NearestNeighbors`, whose attributes it also has.

    Examples
    --------
    >>> from sklearn.cluster import DBSCAN
    >>> from statrs_py.neighbors import RadiusNeighborsTransformer
    >>> graph = RadiusNeighborsTransformer(radius=1.5).fit_transform([[0], [1], [5], [6], [9]])
    >>> DBSCAN(1.5, min_samples=2, metric="precomputed").fit_predict(graph)
    array([ 0,  0,  1,  1, -1])
    """

    def __init__(
        self,
        *,
        mode: str = "distance",
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Metric = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.mode = mode
        self.radius = radius
        super().__init__(algorithm, leaf_size, p, metric, metric_params, n_jobs)

    @atomic
    def fit(self, X: Matrix, y: Any = None) -> Self:
        """Indexes ``X`` as :meth:`NearestNeighbors.fit` does."""
        self._check_mode()
        self._check_radius()
        self._fit_rows(X, TYPICAL_K)
        return self

    def transform(self, X: Matrix) -> Any:
        """A CSR matrix of shape (n_queries, n_samples_fit). Distances rise along each row."""
        mode = self._check_mode()
        return self.radius_neighbors_graph(X, mode=mode, sort_results=mode == "distance")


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
    ``search`` takes the parameters of :class:`NearestNeighbors`. ``X`` may also be a fitted
    estimator of this module, whose rows and distance are then used.

    Examples
    --------
    >>> from statrs_py.neighbors import kneighbors_graph
    >>> kneighbors_graph([[0], [3], [1]], 1).indices.tolist()
    [2, 2, 0]
    """
    model = NearestNeighbors(n_neighbors=n_neighbors, **_settings(X, search)).fit(X)
    return model.kneighbors_graph(_queries(model, X, include_self, mode), mode=mode)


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
    model = NearestNeighbors(radius=radius, **_settings(X, search)).fit(X)
    return model.radius_neighbors_graph(_queries(model, X, include_self, mode), mode=mode)


def sort_graph_by_row_values(
    graph: Any, copy: bool = False, warn_when_not_sorted: bool = True
) -> Any:
    """Orders each row of a sparse graph by rising value, as scikit-learn's estimators want it.

    The estimators of this module take a graph in any order.

    Parameters
    ----------
    graph : sparse matrix
        In CSR format; or with ``copy`` in CSC, COO or LIL format.
    copy : bool
        Whether to leave ``graph`` as it is. One that is already sorted is never copied.
    warn_when_not_sorted : bool
        Whether to give an ``EfficiencyWarning`` if there is work to do.

    Examples
    --------
    >>> from scipy.sparse import csr_array
    >>> from statrs_py.neighbors import sort_graph_by_row_values
    >>> graph = csr_array([[3.0, 1.0, 2.0]])
    >>> sort_graph_by_row_values(graph, warn_when_not_sorted=False).indices.tolist()
    [1, 2, 0]
    """
    copy, warns = check_flag("copy", copy), check_flag("warn_when_not_sorted", warn_when_not_sorted)
    if not issparse(graph):
        raise TypeError(f"graph must be a sparse matrix, got a {type(graph).__name__}")
    check_graph_format(graph)
    is_csr = graph.format == "csr"
    if not (is_csr or copy):
        raise ValueError(
            f"a graph in {graph.format!r} format cannot be sorted in place. Use copy=True to allow "
            "the conversion to CSR"
        )
    rows = checked_csr("graph", graph)
    order = _core.order_by_value(rows.data, rows.indptr)
    if is_csr and (order[1:] > order[:-1]).all():
        return graph
    if warns:
        warnings.warn(
            "Precomputed sparse input was not sorted by row values: sort it once, with "
            "warn_when_not_sorted=False",
            EfficiencyWarning,
            stacklevel=2,
        )
    result = rows.copy() if copy else graph
    result.data, result.indices = rows.data[order], rows.indices[order]
    # SciPy remembers whether the columns rise, and its arithmetic trusts that.
    result.has_sorted_indices = result.has_canonical_format = False
    return result


def _settings(X: Matrix, search: dict[str, Any]) -> dict[str, Any]:
    """``search``, with the distance of ``X`` if that is an estimator."""
    if not isinstance(X, NeighborsBase):
        return search
    own = {name: getattr(X, name) for name in ("metric", "p", "metric_params")}
    for name in own.keys() & search.keys():
        if search[name] is not own[name] and search[name] != own[name]:
            raise ValueError(f"{name} is {search[name]!r}, but the estimator has {own[name]!r}")
    return search | own


def _queries(model: NeighborsBase, X: Matrix, include_self: bool | str, mode: str) -> Matrix | None:
    """None leaves each row out of its own list."""
    if include_self == "auto":
        include_self = mode == "connectivity"
    if not check_flag("include_self", include_self):
        return None
    return X if hasattr(X, "shape") else model._fit_X
